/* Stream capture, and what it forbids. */
#include "tests/gpu/driver/driver.h"

#include <pthread.h>
#include <xxhash.h>

enum { MOST_STREAMS = 64 };

struct sim_capture {
    sim_object object;
    sim_capture *next;
    uint64_t number;
    CUgraph graph;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool owns_graph, invalidated;
    CUstream streams[MOST_STREAMS]; /* the first began it */
    int stream_count;
};

static sim_capture *unfinished;

CUresult sim_break_capture(sim_capture *capture, CUresult status, const char *why) {
    if (!capture) return CUDA_SUCCESS;
    capture->invalidated = true;
    return sim_refuse(status, "%s", why);
}

CUresult sim_unsafe_call(void) {
    CUresult status = CUDA_SUCCESS;
    for (sim_capture *capture = unfinished; capture; capture = capture->next) {
        const bool own = pthread_equal(capture->thread, pthread_self());
        if (own ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
            status = sim_break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture");
    }
    return status;
}

typedef struct sim_setup {
    sim_object object;
    struct sim_setup *next;
    uint64_t work;
} sim_setup;

CUresult sim_set_up(const char *library, const int64_t *traits, int count) {
    CUcontext context = NULL;
    TRY(sim_current(&context));
    const uint64_t work =
        XXH3_64bits_withSeed(traits, (size_t)count * sizeof *traits, XXH3_64bits(library, strlen(library)));
    for (const sim_setup *setup = context->setups; setup; setup = setup->next)
        if (setup->work == work) return CUDA_SUCCESS;
    REQUIRE(!sim_unsafe_call(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s first meets this work in a capture",
            library);
    sim_setup *setup = sim_create("setup", NULL, sizeof *setup);
    *setup = (sim_setup){setup->object, context->setups, work};
    context->setups = setup;
    return CUDA_SUCCESS;
}

static CUresult check_valid(const sim_capture *capture) {
    return capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult sim_capture_work(CUstream stream, sim_work *work) {
    sim_capture *capture = stream->capture;
    if (capture->invalidated) {
        sim_release(work);
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    }
    work->after = stream->captured;
    sim_link *link = work->job.link;
    if (link) {
        if (link->last_capture == capture->number) sim_add(&work->after, link->last_captured);
        link->last_captured = work;
        link->last_capture = capture->number;
    }
    sim_add_node(capture->graph, work);
    stream->captured = (sim_works){0};
    sim_add(&stream->captured, work);
    return CUDA_SUCCESS;
}

CUresult sim_capture_record(CUstream stream, CUevent event) {
    event->capture = stream->capture;
    sim_add_all(&event->captured, stream->captured);
    return check_valid(stream->capture);
}

CUresult sim_capture_wait(CUstream stream, CUevent event) {
    sim_capture *capture = event->capture;
    if (!capture && !event->record) return check_valid(stream->capture);
    if (!capture)
        return sim_break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                                 "a capturing stream waits for an event from outside the capture");
    REQUIRE_VALUE(capture->object.kind, "the event was last recorded in a capture that has ended");
    if (!stream->number)
        return sim_break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the null stream can't capture");
    if (stream->capture && stream->capture != capture) {
        capture->invalidated = true;
        return sim_break_capture(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                                 "the event belongs to another capture");
    }
    if (!stream->capture) {
        REQUIRE_VALUE(capture->stream_count < MOST_STREAMS, "captures of over %d streams are not simulated",
                      MOST_STREAMS);
        capture->streams[capture->stream_count++] = stream;
        stream->capture = capture;
    }
    sim_add_all(&stream->captured, event->captured);
    return check_valid(capture);
}

static void end(void *object) {
    sim_capture *capture = object, **link = &unfinished;
    while (*link != capture) link = &(*link)->next;
    *link = capture->next;
    for (int i = 0; i < capture->stream_count; i++) {
        capture->streams[i]->capture = NULL;
        sim_clear(&capture->streams[i]->captured);
    }
    for (CUgraph graph = capture->graph; graph; graph = graph->parent) graph->captures--;
    if (capture->owns_graph && capture->invalidated) sim_destroy(capture->graph);
    if (!capture->owns_graph && capture->invalidated) sim_lose_body(capture->graph);
}

void sim_abandon_capture(CUstream stream) {
    if (!stream->capture) return;
    stream->capture->invalidated = true;
    if (stream == stream->capture->streams[0]) sim_destroy(stream->capture);
}

static CUresult begin(CUstream stream, CUgraph graph, sim_works after, CUstreamCaptureMode mode) {
    static uint64_t count;
    TRY(sim_resolve(&stream));
    REQUIRE(stream->number, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the null stream can't capture");
    REQUIRE(!stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    REQUIRE_VALUE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, "unknown mode %d", mode);
    sim_capture *capture = stream->capture = sim_create("capture", NULL, sizeof *capture);
    capture->object.release = end;
    capture->next = unfinished;
    capture->number = ++count;
    capture->graph = graph ? graph : sim_new_graph(NULL);
    capture->owns_graph = !graph;
    capture->mode = mode;
    capture->thread = pthread_self();
    capture->streams[capture->stream_count++] = stream;
    for (graph = capture->graph; graph; graph = graph->parent) graph->captures++;
    sim_add_all(&stream->captured, after);
    unfinished = capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER(stream);
    return begin(stream, NULL, (sim_works){0}, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count, CUstreamCaptureMode mode) {
    ENTER(stream);
    TRY(sim_check_nodes(graph, after, edges, count));
    return begin(stream, graph, (sim_works){(sim_work **)after, (int)count}, mode);
}

static bool is_joined(const sim_capture *capture) {
    const sim_works nodes = capture->graph->nodes, last = capture->streams[0]->captured;
    bool *reached = sim_zeroed((size_t)nodes.count), joined = true;
    for (int i = 0; i < last.count; i++) reached[last.at[i]->index] = true;
    for (int i = nodes.count - 1; i >= 0; i--)
        for (int j = 0; reached[i] && j < nodes.at[i]->after.count; j++)
            reached[nodes.at[i]->after.at[j]->index] = true;
    for (int i = 1; i < capture->stream_count; i++)
        for (int j = 0; j < capture->streams[i]->captured.count; j++)
            joined &= reached[capture->streams[i]->captured.at[j]->index];
    free(reached);
    return joined;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    __attribute__((cleanup(sim_leave))) const bool admitted = sim_enter("cuda", __func__, stream);
    if (graph) *graph = NULL;
    REQUIRE_LIVE(stream, "stream", CUDA_ERROR_INVALID_HANDLE);
    sim_capture *capture = stream->capture;
    REQUIRE(capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (stream != capture->streams[0])
        return sim_break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began in another stream");
    REQUIRE(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || pthread_equal(capture->thread, pthread_self()),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread");
    /* A planted failure ends the capture, as a real one does. */
    CUresult status = admitted ? check_valid(capture) : CUDA_ERROR_UNKNOWN;
    if (!status && !is_joined(capture))
        status = sim_break_capture(capture, CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a forked stream was never joined");
    if (!status && graph) *graph = capture->graph;
    capture->invalidated = status != CUDA_SUCCESS;
    sim_destroy(capture);
    return status;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *number, CUgraph *graph,
                                const CUgraphNode **after, const CUgraphEdgeData **edges, size_t *count) {
    ENTER(stream);
    static const CUgraphEdgeData plain_edges[1024];
    TRY(sim_resolve(&stream));
    REQUIRE_VALUE(status && (after || !edges), "the status is required, and edges need their nodes");
    const sim_capture *capture = stream->capture;
    *status = capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_NONE;
    if (!capture || capture->invalidated) return CUDA_SUCCESS;
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (number) *number = capture->number;
    if (graph) *graph = capture->graph;
    if (after) *after = stream->captured.at;
    if (edges) *edges = plain_edges;
    if (count) *count = (size_t)stream->captured.count;
    return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *after, const CUgraphEdgeData *edges,
                                           size_t count, unsigned flags) {
    ENTER(stream);
    TRY(sim_resolve(&stream));
    REQUIRE(stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    REQUIRE_VALUE(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES, "unknown flags %#x", flags);
    TRY(sim_check_nodes(stream->capture->graph, after, edges, count));
    sim_works frontier = {0};
    if (flags == CU_STREAM_ADD_CAPTURE_DEPENDENCIES) sim_add_all(&frontier, stream->captured);
    sim_add_all(&frontier, (sim_works){after, (int)count});
    sim_clear(&stream->captured);
    stream->captured = frontier;
    return check_valid(stream->capture);
}
