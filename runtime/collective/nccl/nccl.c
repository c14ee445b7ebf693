/* Collectives through NCCL, on each GPU's side stream. The communicators never block, so every wait has a deadline, and
 * a replica that fails aborts its own, which frees its GPU. */
#include "runtime/collective/nccl/nccl.h"

#include "runtime/cluster/job.h"
#include "runtime/collective/meeting.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/group.h"

#include <stdlib.h>

typedef struct {
    lks_gpu *gpu;
    void *communicator;
    lks_error error;
} rank;

typedef struct {
    lks_communicator base;
    lks_job *job; /* may be NULL */
    double timeout;
    lks_meeting meeting; /* which is abandoned with the clique */
    lks_nccl_id id;
    int count, all; /* ranks in this process, and in the job */
    rank ranks[];
} clique;

#define NCCL(gpu, function, ...) (lks_gpu_ok(gpu) ? note((gpu), #function, (gpu)->api->function(__VA_ARGS__)) : (void)0)

static void note(lks_gpu *gpu, const char *function, int code) {
    lks_gpu_note(gpu, function, code == LKS_ncclInProgress ? 0 : code);
}

/* Whether NCCL is still busy on the host. */
static bool poll_state(const rank *own) {
    int state = 0;
    NCCL(own->gpu, ncclCommGetAsyncError, own->communicator, &state);
    note(own->gpu, "nccl, in a collective,", state);
    return state == LKS_ncclInProgress && lks_gpu_ok(own->gpu);
}

static lks_status keep_waiting(lks_communicator *base, lks_device_group *group, lks_waiting *waiting, lks_error *err) {
    clique *c = (clique *)base;
    const rank *own = &c->ranks[group->number];
    if (c->meeting.abandoned) return lks_fail_abandoned(err);
    poll_state(own);
    if (lks_wait_a_little(waiting) > c->timeout && lks_gpu_ok(own->gpu))
        return lks_fail_unanswered(err, "GPUs", c->timeout);
    return own->gpu->error.status;
}

static lks_status wait_for_nccl(clique *c, const rank *own) {
    for (lks_waiting waiting = {0}; poll_state(own);)
        keep_waiting(&c->base, &own->gpu->group, &waiting, &own->gpu->error);
    return own->gpu->error.status;
}

static void all_gather(const rank *own, const lks_exchange *wanted, int buffer) {
    lks_gpu *gpu = own->gpu;
    const uint64_t whole = wanted->buffers[buffer].address;
    const lks_byte_range mine = lks_part_of(wanted, buffer, gpu->group.first_replica, 1);
    bool even = true;
    for (int replica = 0; replica < wanted->replicas; replica++)
        even &= lks_part_of(wanted, buffer, replica, 1).bytes == mine.bytes;
    if (even) {
        if (mine.bytes > 0)
            NCCL(gpu, ncclAllGather, whole + mine.offset, whole, mine.bytes, LKS_ncclUint8, own->communicator,
                 gpu->side_stream);
        return;
    }
    for (int root = 0; root < wanted->replicas; root++) {
        const lks_byte_range part = lks_part_of(wanted, buffer, root, 1);
        if (part.bytes > 0)
            NCCL(gpu, ncclBroadcast, whole + part.offset, whole + part.offset, part.bytes, LKS_ncclUint8, root,
                 own->communicator, gpu->side_stream);
    }
}

static lks_status exchange(lks_communicator *base, lks_device_group *group, const lks_exchange *wanted,
                           lks_error *err) {
    static const int types[] = {[LKS_U8] = LKS_ncclUint8,
                                [LKS_I32] = LKS_ncclInt32,
                                [LKS_I64] = LKS_ncclInt64,
                                [LKS_F32] = LKS_ncclFloat32,
                                [LKS_F64] = LKS_ncclFloat64};
    clique *c = (clique *)base;
    const rank *own = &c->ranks[group->number];
    lks_gpu *gpu = own->gpu;
    if (c->meeting.abandoned) return lks_fail_abandoned(err);
    note(gpu, "ncclGroupStart", gpu->api->ncclGroupStart());
    if (!lks_gpu_ok(gpu)) return gpu->error.status;
    for (int i = 0; i < wanted->count; i++) {
        const lks_exchange_buffer *buffer = &wanted->buffers[i];
        if (!wanted->sums) all_gather(own, wanted, i);
        if (wanted->sums && buffer->elements > 0)
            NCCL(gpu, ncclAllReduce, buffer->address, buffer->address, (size_t)buffer->elements, types[buffer->dtype],
                 LKS_ncclSum, own->communicator, gpu->side_stream);
    }
    note(gpu, "ncclGroupEnd", gpu->api->ncclGroupEnd());
    return wait_for_nccl(c, own);
}

/* Not through NCCL, whose kernel would hold up a rank that is still making its graph. */
static lks_status agree(lks_communicator *base, lks_device_group *group, int *number, lks_error *err) {
    clique *c = (clique *)base;
    LKS_TRY(lks_meet(&c->meeting, number, err));
    if (!c->job) return LKS_OK;
    if (group->number == 0) {
        LKS_TRY(lks_job_barrier(c->job, "is making a CUDA graph", (uint64_t)*number, 0, err));
        for (int w = 0; w < c->job->workers; w++)
            if (*number > (int)c->job->arrivals[w].values[0]) *number = (int)c->job->arrivals[w].values[0];
    }
    return lks_meet(&c->meeting, number, err);
}

static void abandon(lks_communicator *base, lks_device_group *group) {
    clique *c = (clique *)base;
    rank *own = &c->ranks[group->number];
    lks_meeting_abandon(&c->meeting);
    LKS_CU_FREE(own->gpu, ncclCommAbort, own->communicator);
    own->communicator = NULL;
}

/* A collective ends here before its last sends have reached the other machines, and an abort would drop them. */
static bool flush(clique *c) {
    if (c->meeting.abandoned || (c->job && c->job->broken.status != LKS_OK)) return false;
    bool flushed = true;
    for (int waits = 0; waits < 2; waits++) { /* all must begin before any can end */
        for (const rank *own = c->ranks; own < c->ranks + c->count && flushed; own++) {
            lks_gpu_enter(own->gpu);
            if (own->communicator && !waits) NCCL(own->gpu, ncclCommFinalize, own->communicator);
            if (own->communicator && waits) wait_for_nccl(c, own);
            flushed = lks_gpu_leave(own->gpu, NULL) == LKS_OK;
        }
    }
    return flushed;
}

/* Destroying has no deadline, but once all is flushed it waits for nothing. */
static void close_clique(lks_communicator *base) {
    clique *c = (clique *)base;
    const bool flushed = flush(c);
    for (rank *own = c->ranks; own < c->ranks + c->count; own++) {
        lks_gpu_enter(own->gpu);
        if (flushed)
            LKS_CU_FREE(own->gpu, ncclCommDestroy, own->communicator);
        else
            LKS_CU_FREE(own->gpu, ncclCommAbort, own->communicator);
        lks_gpu_leave(own->gpu, NULL);
    }
    lks_meeting_close(&c->meeting);
    free(c);
}

static void init_rank(void *context, int number) {
    clique *c = context;
    rank *own = &c->ranks[number];
    lks_nccl_config config = LKS_NCCL_CONFIG;
    lks_gpu_enter(own->gpu);
    NCCL(own->gpu, ncclCommInitRankConfig, &own->communicator, c->all, c->id, own->gpu->group.first_replica, &config);
    if (wait_for_nccl(c, own) != LKS_OK) abandon(&c->base, &own->gpu->group);
    lks_gpu_leave(own->gpu, &own->error);
}

lks_status lks_open_nccl(lks_device_group *const *groups, int count, lks_thread_pool *hosts,
                         const lks_device_options *options, lks_communicator **out, lks_error *err) {
    clique *c = calloc(1, sizeof *c + (size_t)count * sizeof(rank));
    if (!c) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    c->base = (lks_communicator){.name = "NCCL",
                                 .sums = true,
                                 .in_stream = true,
                                 .agree = agree,
                                 .exchange = exchange,
                                 .keep_waiting = keep_waiting,
                                 .abandon = abandon,
                                 .close = close_clique};
    lks_job *job = options->job;
    c->job = job;
    c->timeout = job ? job->collective_timeout : options->timeout;
    c->all = job ? job->first_replicas[job->workers] : count;
    c->count = count;
    lks_meeting_open(&c->meeting, count, job ? job->timeout : options->timeout);
    for (int i = 0; i < count; i++) c->ranks[i].gpu = (lks_gpu *)groups[i];
    *out = &c->base;
    lks_gpu *first = (lks_gpu *)groups[0];
    lks_gpu_enter(first);
    if (lks_is_first_worker(job)) NCCL(first, ncclGetUniqueId, &c->id);
    LKS_TRY(lks_gpu_leave(first, err));
    if (job) LKS_TRY(lks_job_broadcast(job, &c->id, sizeof c->id, err));
    lks_pool_run(hosts, init_rank, c);
    const lks_error *cause = NULL;
    for (int i = 0; i < count; i++) cause = lks_likelier_cause(cause, &c->ranks[i].error);
    return cause ? lks_fail(err, cause->status, "%s; --without nccl uses copies instead", cause->message) : LKS_OK;
}
