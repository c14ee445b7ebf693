/* Copies and fills. */
#include "tests/gpu/driver/driver.h"

typedef enum { ANYWHERE, ON_HOST, ON_DEVICE } place;

typedef struct {
    uintptr_t to, from; /* `from` is 0 where the bytes follow */
    size_t bytes;
    char staged[];
} copy;

typedef struct {
    uintptr_t to;
    size_t bytes;
    unsigned char value;
} fill;

/* A graph may outlive the memory that it copies. */
static bool is_still_there(uintptr_t address, size_t bytes) {
    const char *problem = sim_allocation_at(address) ? sim_range_problem(address, bytes) : NULL;
    return !problem || sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%p %s", (void *)address, problem);
}

static bool run_copy(void *data) {
    const copy *job = data;
    if (is_still_there(job->to, job->bytes) && is_still_there(job->from, job->bytes))
        memmove((void *)job->to, job->from ? (const void *)job->from : job->staged, job->bytes);
    return true;
}

static bool run_fill(void *data) {
    const fill *job = data;
    if (is_still_there(job->to, job->bytes)) memset((void *)job->to, job->value, job->bytes);
    return true;
}

static bool is_on_device(uintptr_t address) {
    const sim_allocation *allocation = sim_allocation_at(address);
    return allocation && !allocation->pinned;
}

static CUresult check_end(const char *end, uintptr_t address, size_t bytes, place expected) {
    REQUIRE_VALUE(address, "the %s is null", end);
    const char *problem =
        sim_allocation_at(address) || expected == ON_DEVICE ? sim_range_problem(address, bytes) : NULL;
    REQUIRE_VALUE(!problem, "the %s (%zu bytes at %p) %s", end, bytes, (void *)address, problem);
    REQUIRE_VALUE(expected != ON_HOST || !is_on_device(address), "the %s is device memory, not host memory", end);
    return CUDA_SUCCESS;
}

static CUresult enqueue_copy(uintptr_t to, place to_place, uintptr_t from, place from_place, size_t bytes,
                             CUstream stream) {
    CUcontext context = NULL;
    TRY(sim_current(&context));
    TRY(sim_resolve(&stream));
    if (!bytes) return CUDA_SUCCESS;
    TRY(check_end("destination", to, bytes, to_place));
    TRY(check_end("source", from, bytes, from_place));
    REQUIRE_VALUE(to == from || (to - from >= bytes && from - to >= bytes), "the source and the destination overlap");

    /* Outside a capture, pageable memory is done with when the call returns, and so is a copy within the host. */
    const bool waits = !stream->capture && (!sim_allocation_at(to) || (!is_on_device(to) && !is_on_device(from)));
    const size_t staged = !stream->capture && !waits && !sim_allocation_at(from) ? bytes : 0;
    copy *data = sim_zeroed(sizeof *data + staged);
    *data = (copy){to, staged ? 0 : from, bytes};
    memcpy(data->staged, (const void *)from, staged);
    static const char *const names[2][2] = {{"host-to-host", "host-to-device"}, {"device-to-host", "device-to-device"}};
    sim_job job = {"copy", names[is_on_device(from)][is_on_device(to)], run_copy, data, sizeof *data + staged, NULL,
                   NULL};
    if (!sim_can_reach(stream->object.context, to, bytes) || !sim_can_reach(stream->object.context, from, bytes))
        job.unfit_for_body = "a copy of pageable memory or of another device's";
    const CUresult status = sim_enqueue(stream, job);
    free(data);
    return status || !waits ? status : sim_finish_stream(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(stream);
    return enqueue_copy(to, ANYWHERE, from, ANYWHERE, bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER(stream);
    return enqueue_copy(to, ON_DEVICE, (uintptr_t)from, ON_HOST, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(stream);
    return enqueue_copy((uintptr_t)to, ON_HOST, from, ON_DEVICE, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(stream);
    return enqueue_copy(to, ON_DEVICE, from, ON_DEVICE, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
    ENTER(stream);
    TRY(sim_resolve(&stream));
    TRY(sim_break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a peer copy can't be captured"));
    REQUIRE(sim_is_active(to_context) && sim_is_active(from_context), CUDA_ERROR_INVALID_CONTEXT,
            "a context is not live");
    REQUIRE_VALUE(!bytes || (sim_can_reach(to_context, to, bytes) && sim_can_reach(from_context, from, bytes)),
                  "the memory does not belong to the context named with it");
    return enqueue_copy(to, ON_DEVICE, from, ON_DEVICE, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    ENTER(stream);
    TRY(sim_resolve(&stream));
    if (!bytes) return CUDA_SUCCESS;
    TRY(check_end("destination", to, bytes, ON_DEVICE));
    REQUIRE_VALUE(sim_can_reach(stream->object.context, to, bytes), "the destination lies on another device");
    const fill data = {to, bytes, value};
    return sim_enqueue(
        stream, (sim_job){.kind = "fill", .name = "bytes", .run = run_fill, .data = &data, .bytes = sizeof data});
}
