/* Events, which tie streams to each other and to the host. */
#include "tests/gpu/driver/driver.h"

static void forget(void *object) {
    CUevent event = object;
    sim_release(event->record);
    sim_clear(&event->captured);
    event->record = NULL;
    event->capture = NULL;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(NULL);
    CUcontext context = NULL;
    TRY(sim_current(&context));
    REQUIRE_VALUE(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), "flags %#x are not simulated", flags);
    *event = sim_create("event", context, sizeof **event);
    (*event)->object.release = forget;
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(NULL);
    REQUIRE_LIVE(event, "event", CUDA_ERROR_INVALID_HANDLE);
    sim_destroy(event);
    return event->object.context->fault;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(stream);
    TRY(sim_resolve(&stream));
    REQUIRE_LIVE(event, "event", CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(event->object.context == stream->object.context, CUDA_ERROR_INVALID_HANDLE,
            "the event and the stream belong to different contexts");
    forget(event);
    if (stream->capture) return sim_capture_record(stream, event);
    event->record = sim_new_work((sim_job){0}, stream->object.context, stream->number);
    return sim_submit(stream, sim_retain(event->record));
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(stream);
    static long count;
    TRY(sim_resolve(&stream));
    REQUIRE_LIVE(event, "event", CUDA_ERROR_INVALID_HANDLE);
    REQUIRE_VALUE(flags == CU_EVENT_WAIT_DEFAULT, "flags %#x are not simulated", flags);
    if (++count == sim_knobs.drop_wait || sim_knobs.drop_wait == SIM_EVERY) return CUDA_SUCCESS;
    if (stream->capture || event->capture) return sim_capture_wait(stream, event);
    sim_hold_all(&stream->frontier, (sim_works){&event->record, 1});
    return CUDA_SUCCESS;
}

static CUresult check_waitable(CUevent event) {
    REQUIRE_LIVE(event, "event", CUDA_ERROR_INVALID_HANDLE);
    TRY(sim_break_capture(event->capture, CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"));
    TRY(sim_unsafe_call());
    return event->object.context->fault;
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(NULL);
    TRY(check_waitable(event));
    return sim_wait(event->record);
}

CUresult cuEventQuery(CUevent event) {
    ENTER(NULL);
    TRY(check_waitable(event));
    return sim_query(event->record);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NULL);
    TRY(check_waitable(start));
    TRY(check_waitable(end));
    REQUIRE(start->timed && end->timed && start->record && end->record && start->object.context == end->object.context,
            CUDA_ERROR_INVALID_HANDLE, "both events must be timed, recorded and of one context");
    if (!start->record->done || !end->record->done) return CUDA_ERROR_NOT_READY;
    *milliseconds = (float)(1e3 * (end->record->finished_at - start->record->finished_at));
    return CUDA_SUCCESS;
}

/* The name that drivers before CUDA 12.8 know it by. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
    __attribute__((alias("cuEventElapsedTime_v2")));
