/* Each stretch of commands that needs nothing from the host is one graph, with its loops and branches as
 * conditional nodes. The host drives the rest: a conditional node can't hold NCCL's work, nor a graph an exchange
 * by the host.
 *
 * The libraries set themselves up when they first meet a piece of work, which a capture forbids. So a stretch first
 * runs launch by launch, and the library calls that it skips on the way are rehearsed before its capture.
 *
 * NCCL needs all ranks to capture a collective together, or none. Whatever else they put in graphs, they find the same
 * collectives in one stretch, and vote on each such graph. No rank drops a graph alone. */
#include "runtime/device/cuda/step.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* A conditional node's graph, which is filled once its parent's capture has ended. */
typedef struct {
    void *graph;
    int opening;
    uint64_t handle;
} body;

typedef struct {
    lks_gpu_step *step;
    lks_gpu *gpu;
    const lks_command *all;
    lks_graph_set *set;
    bool uses_graphs;
    body *bodies; /* while capturing */
    int body_count;
    bool lost_body;
} driver;

/* Whether there are exchanges that a graph can hold. */
static bool exchanges_in_stream(const lks_gpu *gpu) {
    return gpu->group.communicator && gpu->group.communicator->in_stream;
}

static bool is_control(const lks_command *at) {
    return at->action >= LKS_DO_FOR;
}

/* The command after this one, with its task or its regions. */
static int after(const driver *d, int command) {
    const lks_command *at = &d->all[command];
    if (!is_control(at)) return command + d->all[command].task.instructions;
    return (at->action == LKS_DO_IF ? d->all[at->partner].partner : at->partner) + 1;
}

static bool fits_graph(const driver *d, int command) {
    if (d->gpu->graphing == LKS_GRAPH_NOTHING) return false;
    if (d->all[command].action == LKS_DO_EXCHANGE) return exchanges_in_stream(d->gpu);
    for (int i = command + 1; i < after(d, command); i++)
        if (d->all[i].action == LKS_DO_EXCHANGE) return false;
    return !is_control(&d->all[command]) || d->gpu->graphing == LKS_GRAPH_LOOPS;
}

/* A graph with conditional nodes may have to be leaked, and NCCL can't close while a graph holds its work. So the two
 * never share one. Nor can a graph wait for the host's exchanges half way. */
static int end_of_stretch(const driver *d, int first, int end) {
    const bool by_host = !exchanges_in_stream(d->gpu);
    bool steers = false, exchanges = false;
    int next = first;
    for (; next < end && fits_graph(d, next); next = after(d, next)) {
        if (next > first && (d->set->graphs[next] || (by_host && d->all[next].task.awaits_large >= 0))) break;
        steers |= is_control(&d->all[next]);
        exchanges |= d->all[next].action == LKS_DO_EXCHANGE;
        if (steers && exchanges) break;
    }
    return next;
}

/* Where the capture stands. */
typedef struct {
    void *graph;
    void *const *last;
    const void *edges;
    size_t count;
} frontier;

static frontier find_frontier(lks_gpu *gpu) {
    frontier f = {0};
    int status = 0;
    LKS_CU(gpu, cuStreamGetCaptureInfo_v3, gpu->stream, &status, NULL, &f.graph, &f.last, &f.edges, &f.count);
    return f;
}

static void add_conditional(driver *d, int opening, uint64_t handle) {
    lks_gpu *gpu = d->gpu;
    const bool loops = d->all[opening].action == LKS_DO_FOR || d->all[opening].action == LKS_DO_WHILE;
    const frontier f = find_frontier(gpu);
    lks_conditional_node wanted = {.type = LKS_CU_GRAPH_NODE_TYPE_CONDITIONAL,
                                   .handle = handle,
                                   .kind = loops ? LKS_CU_GRAPH_COND_TYPE_WHILE : LKS_CU_GRAPH_COND_TYPE_IF,
                                   .bodies = 1,
                                   .context = gpu->context};
    void *node = NULL;
    LKS_CU(gpu, cuGraphAddNode_v2, &node, f.graph, f.last, f.edges, f.count, &wanted);
    LKS_CU(gpu, cuStreamUpdateCaptureDependencies_v2, gpu->stream, &node, NULL, 1,
           LKS_CU_STREAM_SET_CAPTURE_DEPENDENCIES);
    if (lks_gpu_ok(gpu) && wanted.graphs) d->bodies[d->body_count++] = (body){wanted.graphs[0], opening, handle};
}

static void capture_control(driver *d, int opening) {
    const int otherwise = d->all[opening].partner;
    const int count = d->all[opening].action == LKS_DO_IF && d->all[otherwise].partner > otherwise + 1 ? 2 : 1;
    uint64_t handles[2] = {0};
    lks_join_exchanges(d->step);
    void *graph = find_frontier(d->gpu).graph;
    for (int i = 0; i < count; i++)
        LKS_CU(d->gpu, cuGraphConditionalHandleCreate, &handles[i], graph, d->gpu->context, 0, 0);
    lks_issue_steering(d->step, opening, true, handles, count);
    for (int i = 0; i < count; i++) add_conditional(d, i ? otherwise : opening, handles[i]);
}

/* Into the `inside` of a conditional node, or else into a new graph, which it gives. */
static void *capture(driver *d, int first, int end, const body *inside) {
    lks_gpu *gpu = d->gpu;
    if (inside)
        LKS_CU(gpu, cuStreamBeginCaptureToGraph, gpu->stream, inside->graph, NULL, NULL, 0,
               LKS_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    else
        LKS_CU(gpu, cuStreamBeginCapture_v2, gpu->stream, LKS_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    if (!lks_gpu_ok(gpu)) return NULL;
    for (int i = first; i < end; i = after(d, i)) {
        if (is_control(&d->all[i]))
            capture_control(d, i);
        else
            lks_issue(d->step, i);
    }
    lks_join_exchanges(d->step);
    if (inside && d->all[inside->opening].action <= LKS_DO_WHILE)
        lks_issue_steering(d->step, inside->opening, false, &inside->handle, 1);
    void *graph = NULL;
    const int code = gpu->api->cuStreamEndCapture(gpu->stream, &graph);
    lks_gpu_note(gpu, "cuStreamEndCapture", code);
    d->lost_body |= inside && code != 0;
    return code == 0 ? graph : NULL;
}

static bool needs_rehearsal(const driver *d, int command) {
    return !d->set->has_run[command] &&
           (d->all[command].action == LKS_DO_CONVOLVE || d->all[command].task.gemm || d->all[command].task.attention);
}

static void note_less_graphing(lks_gpu *gpu) {
    lks_gpu_do_without(gpu, gpu->graphing == LKS_GRAPH_NOTHING ? "CUDA graphs" : "loops in CUDA graphs");
}

/* Nothing of the stretch has run, so if the driver refuses its graph, the step goes on with less in graphs. */
static void *make_graph(driver *d, int first, int end) {
    lks_gpu *gpu = d->gpu;
    d->body_count = 0;
    d->lost_body = false;
    d->bodies = calloc((size_t)(end - first), sizeof *d->bodies);
    if (!d->bodies) {
        lks_set_error(&gpu->error, LKS_NO_MEMORY, "out of memory for a graph");
        return NULL;
    }
    for (int i = first; i < end && lks_gpu_ok(gpu); i++) {
        if (!needs_rehearsal(d, i)) continue;
        lks_rehearse(d->step, i);
        d->set->has_run[i] = lks_gpu_ok(gpu);
    }
    void *graph = capture(d, first, end, NULL), *runnable = NULL;
    for (int i = 0; i < d->body_count; i++)
        capture(d, d->bodies[i].opening + 1, d->all[d->bodies[i].opening].partner, &d->bodies[i]);
    LKS_CU(gpu, cuGraphInstantiateWithFlags, &runnable, graph, LKS_CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
    /* After a failure of its own, a communicator can only be aborted. */
    const bool refused = !lks_gpu_ok(gpu) && strncmp(gpu->error.message, "nccl", strlen("nccl")) != 0;
    /* The driver frees a body whose capture has failed, and then crashes if the graph around it is destroyed. */
    if (!d->lost_body) LKS_CU_FREE(gpu, cuGraphDestroy, graph);
    free(d->bodies);
    if (!refused) return runnable;
    gpu->graphing--;
    note_less_graphing(gpu);
    return NULL;
}

/* Gives whether all ranks have the `graphing` that is `expected`. If not, all go on with the least. */
static bool all_graph_alike(lks_gpu *gpu, lks_graphing expected) {
    lks_communicator *communicator = gpu->group.communicator;
    int least = (int)gpu->graphing;
    if (!lks_gpu_ok(gpu) || communicator->agree(communicator, &gpu->group, &least, &gpu->error) != LKS_OK) return false;
    const bool yields = least < (int)gpu->graphing;
    gpu->graphing = gpu->agreed_graphing = (lks_graphing)least;
    if (yields && gpu->group.number == 0) {
        lks_set_error(&gpu->error, LKS_UNAVAILABLE, "another GPU does, and NCCL needs them all to do the same");
        note_less_graphing(gpu);
    }
    return gpu->graphing == expected;
}

/* The first vote keeps a rank from capturing NCCL's calls while another has given up. */
static void *make_graph_together(driver *d, int first, int end) {
    lks_gpu *gpu = d->gpu;
    all_graph_alike(gpu, gpu->graphing);
    const lks_graphing agreed = gpu->graphing;
    if (agreed == LKS_GRAPH_NOTHING || !lks_gpu_ok(gpu)) return NULL;
    void *runnable = make_graph(d, first, end);
    if (all_graph_alike(gpu, agreed)) return runnable;
    LKS_CU_FREE(gpu, cuGraphExecDestroy, runnable);
    return NULL;
}

static void run(driver *d, int first, int end);

static void run_first_time(driver *d, int first, int end) {
    d->uses_graphs = false;
    d->step->is_first = true;
    run(d, first, end);
    d->uses_graphs = true;
    d->step->is_first = false;
}

static bool has_exchange(const driver *d, int first, int end) {
    for (int i = first; i < end; i++)
        if (d->all[i].action == LKS_DO_EXCHANGE) return true;
    return false;
}

/* Gives false, having run nothing, if the graph was refused. */
static bool run_as_graph(driver *d, int first, int end) {
    void **slot = &d->set->graphs[first];
    if (*slot && !exchanges_in_stream(d->gpu))
        lks_join_for(d->step, first);
    else
        lks_join_exchanges(d->step);
    /* A rehearsal allocates, which must not wait for a collective. */
    if (!*slot && d->gpu->group.communicator) lks_gpu_wait(d->gpu);
    if (!*slot && lks_gpu_ok(d->gpu))
        *slot = (has_exchange(d, first, end) ? make_graph_together : make_graph)(d, first, end);
    d->set->ends[first] = end;
    if (*slot) LKS_CU(d->gpu, cuGraphLaunch, *slot, d->gpu->stream);
    return *slot != NULL;
}

/* A rank that makes no graphs must say so where the others would capture this command. */
static bool must_decline(const driver *d, int command) {
    return d->uses_graphs && d->all[command].action == LKS_DO_EXCHANGE && exchanges_in_stream(d->gpu) &&
           d->set->has_run[command] && d->gpu->agreed_graphing != LKS_GRAPH_NOTHING;
}

static int64_t read_scalar(const driver *d, int command, int position) {
    const lks_command *at = &d->all[command];
    const lks_operand *operand = &at->operands.items[position];
    if (at->action == LKS_DO_FOR && at->bounds[position - 1]) return *at->bounds[position - 1];
    int32_t read = 0;
    lks_gpu_download(d->gpu, &read, lks_allocation_address(d->step, operand->allocation),
                     lks_dtype_bytes(operand->type->dtype));
    return read;
}

static void run_control(driver *d, int opening) {
    const lks_command *at = &d->all[opening];
    lks_join_exchanges(d->step);
    if (at->action == LKS_DO_IF) {
        const int branch = read_scalar(d, opening, 0) ? opening : at->partner;
        run(d, branch + 1, d->all[branch].partner);
        return;
    }
    const bool counted = at->action == LKS_DO_FOR;
    int64_t left = counted ? read_scalar(d, opening, 2) - read_scalar(d, opening, 1) : read_scalar(d, opening, 1);
    for (bool starts = true; left > 0 && lks_gpu_ok(d->gpu); starts = false) {
        lks_issue_steering(d->step, opening, starts, NULL, 0);
        run(d, opening + 1, at->partner);
        left = counted ? left - 1 : read_scalar(d, at->partner, 0);
    }
}

static void run(driver *d, int first, int end) {
    for (int i = first, next = 0; i < end && lks_gpu_ok(d->gpu); i = next) {
        next = !d->uses_graphs ? i : d->set->graphs[i] ? d->set->ends[i] : end_of_stretch(d, i, end);
        if (next > i) {
            if (!d->set->has_run[i])
                run_first_time(d, i, next);
            else if (!run_as_graph(d, i, next))
                next = i;
            continue;
        }
        if (must_decline(d, i)) all_graph_alike(d->gpu, LKS_GRAPH_NOTHING);
        next = after(d, i);
        d->set->has_run[i] = true;
        if (is_control(&d->all[i]))
            run_control(d, i);
        else
            lks_issue(d->step, i);
    }
    lks_join_exchanges(d->step);
}

void lks_drop_graphs(lks_gpu_step *step, lks_graph_set *set) {
    for (int i = 0; set->graphs && i < step->loaded.program->commands.count; i++) {
        LKS_CU_FREE(step->gpu, cuGraphExecDestroy, set->graphs[i]);
        set->graphs[i] = NULL;
    }
    set->generation = step->gpu->generation;
}

static bool has_own_entries(const lks_device_program *program) {
    for (int i = 0; i < program->transfers.count && program->own_rows; i++)
        if (lks_find_axis(program->transfers.items[i].type, LKS_ENTRIES) >= 0) return true;
    return false;
}

/* If one rank's memory has moved, all capture again. They compare only when it may have, which all know alike. */
static void age_together(const lks_gpu_step *step) {
    lks_gpu *gpu = step->gpu;
    lks_communicator *communicator = gpu->group.communicator;
    const lks_device_program *program = step->loaded.program;
    if (!exchanges_in_stream(gpu) || program->collectives == 0 || !lks_gpu_ok(gpu)) return;
    gpu->group.may_have_moved |= has_own_entries(program);
    if (!gpu->group.may_have_moved) return;
    int is_current = gpu->generation == gpu->agreed_generation;
    communicator->agree(communicator, &gpu->group, &is_current, &gpu->error);
    gpu->generation += !is_current;
    gpu->agreed_generation = gpu->generation;
    gpu->group.may_have_moved = false;
}

void lks_drive(lks_gpu_step *step) {
    const lks_device_program *program = step->loaded.program;
    const int64_t *first_rows = step->call->first_rows;
    const uint64_t rows = first_rows ? XXH3_64bits(first_rows, ((size_t)program->all_replicas + 1) * sizeof *first_rows)
                                     : (uint64_t)step->call->batch;
    const uint64_t split = XXH3_64bits_withSeed(&step->call->named, sizeof step->call->named, rows);
    lks_graph_set *set = step->sets;
    for (lks_graph_set *other = set + 1; other < step->sets + LKS_KEPT_BATCHES && set->split != split; other++)
        if (other->split == split || other->last_call < set->last_call) set = other;
    const bool seen = set->split == split;
    age_together(step);
    if (!seen || set->generation != step->gpu->generation) lks_drop_graphs(step, set);
    if (!seen) memset(set->has_run, 0, (size_t)program->commands.count * sizeof *set->has_run);
    set->split = split;
    set->last_call = ++step->calls;
    step->is_first = !seen;
    step->started = step->joined = -1;
    driver d = {.step = step, .gpu = step->gpu, .all = program->commands.items, .set = set};
    d.uses_graphs = seen;
    run(&d, 0, program->commands.count);
    step->gpu->group.may_have_moved |= !seen;
}
