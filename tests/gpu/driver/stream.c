/* Streams, which put their work in order. */
#include "tests/gpu/driver/driver.h"

enum { QUEUE_LENGTH = 1024 };

static void close_stream(void *object) {
    CUstream stream = object;
    CUcontext context = stream->object.context;
    CUstream *link = &context->streams;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    sim_hold_all(&context->abandoned, stream->frontier);
    sim_release_all(&stream->frontier);
    sim_release(stream->checkpoint);
    sim_abandon_capture(stream);
}

CUstream sim_new_stream(CUcontext context, bool blocking) {
    static int count;
    CUstream stream = sim_create("stream", context, sizeof *stream);
    stream->object.release = close_stream;
    stream->number = context->null_stream ? ++count : 0;
    stream->blocking = blocking;
    stream->next = context->streams;
    return context->streams = stream;
}

CUresult sim_resolve(CUstream *stream) {
    if (!*stream || *stream == CU_STREAM_LEGACY) {
        CUcontext context = NULL;
        TRY(sim_current(&context));
        *stream = context->null_stream;
        for (CUstream other = context->streams; other; other = other->next)
            TRY(sim_break_capture(other->blocking ? other->capture : NULL, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                                  "the null stream is used while a blocking stream is capturing"));
    }
    REQUIRE_LIVE(*stream, "stream", CUDA_ERROR_INVALID_HANDLE);
    return (*stream)->object.context->fault;
}

bool sim_is_capturing(CUstream stream) {
    return stream->capture != NULL;
}

/* Takes over the caller's reference. */
CUresult sim_submit(CUstream stream, sim_work *work) {
    if (stream->capture) return sim_capture_work(stream, work);
    sim_works after = stream->frontier;
    sim_hold_all(&after, work->after);
    sim_release_all(&work->after);
    /* The null stream and the blocking streams wait for each other. */
    for (CUstream other = work->context->streams; other && stream->blocking; other = other->next)
        if (other != stream && other->blocking && (!stream->number || !other->number))
            sim_hold_all(&after, other->frontier);
    sim_link *link = work->job.link;
    if (link) {
        if (link->last) sim_add(&after, link->last);
        link->last = sim_retain(work);
    }
    work->after = after;
    stream->frontier = (sim_works){0};
    sim_add(&stream->frontier, work);
    sim_offer_to_peers(work);
    if (sim_knobs.eager) sim_poll(work);
    if (++stream->issued % QUEUE_LENGTH == 0) {
        sim_poll(stream->checkpoint);
        sim_release(stream->checkpoint);
        stream->checkpoint = sim_retain(work);
    }
    return CUDA_SUCCESS;
}

CUresult sim_enqueue(CUstream stream, sim_job job) {
    return sim_submit(stream, sim_new_work(job, stream->object.context, stream->number));
}

/* Work that is done when the stream is. */
static sim_work *end_of(CUstream stream) {
    if (stream->frontier.count != 1 || stream->frontier.at[0]->stream != stream->number || !stream->number)
        sim_enqueue(stream, (sim_job){0});
    return stream->frontier.at[0];
}

CUresult sim_finish_stream(CUstream stream) {
    return sim_wait(end_of(stream));
}

CUresult sim_finish_context(CUcontext context) {
    sim_work *end = sim_new_work((sim_job){0}, context, -1);
    sim_hold_all(&end->after, context->abandoned);
    sim_release_all(&context->abandoned);
    for (CUstream stream = context->streams; stream; stream = stream->next) sim_hold_all(&end->after, stream->frontier);
    const CUresult status = sim_wait(end);
    sim_release(end);
    return status;
}

static CUresult create(CUstream *stream, unsigned flags) {
    CUcontext context = NULL;
    TRY(sim_current(&context));
    REQUIRE_VALUE(flags <= CU_STREAM_NON_BLOCKING, "unknown flags %#x", flags);
    *stream = sim_new_stream(context, flags == CU_STREAM_DEFAULT);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(NULL);
    return create(stream, flags);
}

/* A priority is a hint that promises no order. */
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    ENTER(NULL);
    (void)priority;
    return create(stream, flags);
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER(NULL);
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(stream);
    REQUIRE_LIVE(stream, "stream", CUDA_ERROR_INVALID_HANDLE);
    sim_destroy(stream);
    return stream->object.context->fault;
}

static CUresult check_waitable(CUstream *stream) {
    TRY(sim_resolve(stream));
    TRY(sim_break_capture((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing"));
    return sim_unsafe_call();
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(stream);
    TRY(check_waitable(&stream));
    return sim_finish_stream(stream);
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER(stream);
    TRY(check_waitable(&stream));
    sim_work *end = end_of(stream);
    end->queried |= !end->job.run;
    return sim_query(end);
}
