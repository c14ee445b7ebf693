/* NCCL: communicators, groups, and the way of a collective into its stream. */
#include "tests/gpu/libraries/meeting.h"

#include <stdio.h>
#include <unistd.h>

#define ID_PREFIX "/lockstep-sim-"
#define ENTER(stream) SIM_ENTER("nccl", stream, ncclSystemError)
#define ENTER_WITH(comm, stream) \
    ENTER(stream);               \
    REQUIRE_LIVE(comm, "communicator", ncclInvalidArgument)

/* nccl.h declares these without prototypes. */
ncclResult_t ncclGroupStart(void), ncclGroupEnd(void); // NOLINT(readability-redundant-declaration)

typedef struct {
    ncclComm_t comm;
    CUstream stream;
    sim_collective collective;
} call;

struct ncclComm {
    sim_object object;
    sim_link link;
    sim_seat seat;
    ncclResult_t state;
    enum { JOINING, OPEN, FINALIZED } phase;
    bool blocking, closing, aborted;
    call *unsent; /* made, but not yet in their streams */
    int unsent_count;
    long finished;
    const void *running; /* the collective that it has begun */
};

static _Thread_local struct {
    int depth, count;
    ncclComm_t comms[4 * SIM_MOST_DEVICES];
} group;

ncclResult_t ncclGetVersion(int *version) {
    ENTER(NULL);
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t status) {
    static const char *const texts[] = {"no error",       "unhandled cuda error", "unhandled system error",
                                        "internal error", "invalid argument",     "invalid usage",
                                        "remote error",   "operation in progress"};
    return status < (unsigned)COUNT(texts) ? texts[status] : "unknown result code";
}

const char *ncclGetLastError(ncclComm_t comm) {
    (void)comm;
    return sim_last_refusal();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    ENTER(NULL);
    static int count;
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, ID_PREFIX "%d-%d-%.6f", getpid(), count++, sim_now());
    return ncclSuccess;
}

static bool is_stalled(ncclComm_t comm) {
    return comm->seat.rank == sim_knobs.stalled_rank && comm->finished + 1 >= sim_knobs.stalled_from;
}

/* Nothing tells a rank that a peer has aborted or died: it waits until it is aborted itself. */
static bool run_call(void *data) {
    call *job = data;
    ncclComm_t comm = job->comm;
    if (comm->aborted) return true;
    if (!comm->object.kind) return sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "its communicator has been destroyed");
    if (is_stalled(comm) || (comm->running && comm->running != job)) return false;
    const ncclResult_t status = sim_take_part(&comm->seat, &job->collective);
    comm->running = status == ncclInProgress ? job : NULL;
    if (status == ncclInProgress) return false;
    if (status) comm->state = status;
    comm->finished++;
    return true;
}

static bool is_awaited(const sim_link *link) {
    const struct ncclComm *comm = (const void *)((const char *)link - offsetof(struct ncclComm, link));
    return comm->closing || sim_is_awaited(&comm->seat);
}

static ncclResult_t send_calls(ncclComm_t comm) {
    ncclResult_t status = ncclSuccess;
    for (call *next = comm->unsent; !status && next < comm->unsent + comm->unsent_count; next++) {
        const sim_job job = {"collective", sim_pattern_name(next->collective.terms.pattern), run_call,   next,
                             sizeof *next, "the host and event nodes of an NCCL call",       &comm->link};
        if (sim_resolve(&next->stream) || sim_enqueue(next->stream, job)) status = ncclUnhandledCudaError;
    }
    comm->unsent_count = 0;
    return status;
}

static bool is_flushed(ncclComm_t comm) {
    return sim_poll(comm->link.last) && sim_has_delivered(&comm->seat) && !comm->link.graph_nodes;
}

/* Does what NCCL's own thread would. Without blocking, that happens only when the caller asks how things stand. */
static ncclResult_t carry_on(ncclComm_t comm) {
    if (comm->state != ncclInProgress) return comm->state;
    if (comm->phase == FINALIZED) return comm->state = is_flushed(comm) ? ncclSuccess : ncclInProgress;
    if (comm->phase == OPEN) return comm->state = comm->unsent_count ? send_calls(comm) : ncclSuccess;
    comm->state = sim_attendance(&comm->seat);
    if (comm->state == ncclSuccess) comm->phase = OPEN;
    return comm->state;
}

static ncclResult_t complete(ncclComm_t comm) {
    comm->state = ncclInProgress;
    for (const double since = sim_now(); comm->blocking && carry_on(comm) == ncclInProgress;)
        if (!sim_pause(since, sim_knobs.patience))
            comm->state =
                sim_refuse(ncclSystemError, "a rank has not come for %g s; NCCL would hang", sim_knobs.patience);
    return comm->state;
}

static ncclResult_t complete_or_group(ncclComm_t comm) {
    if (!group.depth) return complete(comm);
    for (int i = 0; i < group.count; i++)
        if (group.comms[i] == comm) return ncclSuccess;
    REQUIRE(group.count < COUNT(group.comms), ncclInternalError, "the group has too many communicators");
    group.comms[group.count++] = comm;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) {
    ENTER(NULL);
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    ENTER(NULL);
    REQUIRE(group.depth, ncclInvalidUsage, "no group is open");
    if (--group.depth) return ncclSuccess;
    ncclResult_t status = ncclSuccess;
    for (int i = 0; i < group.count; i++) {
        const ncclResult_t own = group.comms[i]->object.kind ? complete(group.comms[i]) : ncclInvalidUsage;
        if (own && (!status || status == ncclInProgress)) status = own;
    }
    group.count = 0;
    return status;
}

static void close_comm(void *object) {
    ncclComm_t comm = object;
    sim_leave_seat(&comm->seat);
    free(comm->unsent);
    comm->closing = true;
    comm->state = ncclInvalidUsage;
}

static ncclResult_t join(ncclComm_t *handle, int ranks, ncclUniqueId id, int rank, bool blocking) {
    CUcontext context = NULL;
    *handle = NULL;
    if (sim_current(&context) || sim_unsafe_call()) return ncclUnhandledCudaError;
    REQUIRE(rank >= 0 && rank < ranks && ranks <= SIM_MOST_DEVICES, ncclInvalidArgument, "there is no rank %d of %d",
            rank, ranks);
    REQUIRE(strncmp(id.internal, ID_PREFIX, strlen(ID_PREFIX)) == 0 && !id.internal[sizeof id.internal - 1],
            ncclInvalidArgument, "the id does not come from ncclGetUniqueId");
    ncclComm_t comm = sim_create("communicator", context, sizeof *comm);
    comm->object.release = close_comm;
    comm->link.awaited = is_awaited;
    comm->seat = (sim_seat){NULL, id, rank, ranks};
    comm->blocking = blocking;
    ncclResult_t status = sim_take_seat(&comm->seat, sim_card_of(context));
    if (!status) status = complete_or_group(comm);
    if (status && status != ncclInProgress)
        sim_destroy(comm);
    else
        *handle = comm;
    return status;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) {
    ENTER(NULL);
    return join(comm, ranks, id, rank, true);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t *config) {
    ENTER(NULL);
    const ncclConfig_t usual = NCCL_CONFIG_INITIALIZER;
    REQUIRE(!config || config->magic == usual.magic, ncclInvalidArgument,
            "the config does not start from NCCL_CONFIG_INITIALIZER");
    return join(comm, ranks, id, rank, !config || config->blocking);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    ENTER_WITH(comm, NULL);
    *state = carry_on(comm);
    return ncclSuccess;
}

static ncclResult_t check_ready(ncclComm_t comm) {
    REQUIRE(comm->state != ncclInProgress && comm->phase != JOINING, ncclInvalidArgument,
            "ncclCommGetAsyncError has not yet reported the end of the previous call");
    return comm->state;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    ENTER_WITH(comm, NULL);
    TRY(check_ready(comm));
    REQUIRE(comm->phase == OPEN, ncclInvalidArgument, "the communicator is already finalized");
    comm->phase = FINALIZED;
    return complete(comm);
}

/* NCCL waits until every graph that captured the communicator is gone. Another thread gets a moment to see to that. */
static ncclResult_t destroy(ncclComm_t comm) {
    const double since = sim_now(), grace = sim_knobs.patience < 2 ? sim_knobs.patience : 2;
    comm->closing = true;
    while (comm->link.graph_nodes && sim_pause(since, grace)) continue;
    if (comm->object.kind) sim_destroy(comm);
    REQUIRE(!comm->link.graph_nodes, ncclInvalidUsage,
            "a graph still holds the communicator; NCCL would hang until it is destroyed");
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    if (!comm) return ncclSuccess;
    ENTER_WITH(comm, NULL);
    if (comm->state == ncclInProgress) TRY(check_ready(comm));
    sim_wait(comm->link.last);
    for (const double since = sim_now(); !sim_has_delivered(&comm->seat);)
        REQUIRE(sim_pause(since, sim_knobs.patience), ncclSystemError, "a send never arrives; NCCL would hang");
    return destroy(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (!comm) return ncclSuccess;
    ENTER_WITH(comm, NULL);
    comm->aborted = true;
    return destroy(comm);
}

static ncclResult_t issue(ncclComm_t comm, CUstream stream, sim_collective collective) {
    const sim_terms *terms = &collective.terms;
    TRY(check_ready(comm));
    REQUIRE(comm->phase == OPEN, ncclInvalidArgument, "the communicator is finalized");
    REQUIRE(sim_element_bytes(terms->type) && terms->reduction <= ncclMin, ncclInvalidArgument,
            "type %d or reduction %d is invalid or not simulated", terms->type, terms->reduction);
    REQUIRE(terms->root >= 0 && terms->root < comm->seat.ranks, ncclInvalidArgument, "there is no rank %d",
            terms->root);
    if (sim_resolve(&stream)) return ncclUnhandledCudaError;
    REQUIRE(sim_context_of(stream) == comm->object.context, ncclUnhandledCudaError, "the stream is on another device");
    const size_t bytes = terms->count * sim_element_bytes(terms->type), gathers = terms->pattern == SIM_ALL_GATHER;
    const uintptr_t send = (uintptr_t)collective.send, receive = (uintptr_t)collective.receive;
    REQUIRE(send == receive + gathers * bytes * (size_t)comm->seat.rank || send + bytes <= receive ||
                send >= receive + bytes * (gathers ? (size_t)comm->seat.ranks : 1),
            ncclInvalidArgument, "the buffers overlap, but not in the way that counts as in place");
    if (!bytes) return ncclSuccess;
    collective.terms.capture = sim_is_capturing(stream) ? comm->finished + 1 : 0;
    const int64_t traits[] = {terms->pattern, (int64_t)bytes};
    if (sim_set_up("NCCL", traits, COUNT(traits))) return ncclUnhandledCudaError;
    call *unsent = realloc(comm->unsent, (size_t)(comm->unsent_count + 1) * sizeof *unsent);
    if (!unsent) abort();
    unsent[comm->unsent_count++] = (call){comm, stream, collective};
    comm->unsent = unsent;
    return complete_or_group(comm);
}

ncclResult_t ncclAllReduce(const void *send, void *receive, size_t count, ncclDataType_t type, ncclRedOp_t reduction,
                           ncclComm_t comm, cudaStream_t stream) {
    ENTER_WITH(comm, stream);
    return issue(comm, stream, (sim_collective){{count, SIM_ALL_REDUCE, type, reduction, 0, 0}, send, receive, 0});
}

ncclResult_t ncclAllGather(const void *send, void *receive, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
    ENTER_WITH(comm, stream);
    return issue(comm, stream, (sim_collective){{count, SIM_ALL_GATHER, type, ncclSum, 0, 0}, send, receive, 0});
}

ncclResult_t ncclBroadcast(const void *send, void *receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
    ENTER_WITH(comm, stream);
    return issue(comm, stream, (sim_collective){{count, SIM_BROADCAST, type, ncclSum, root, 0}, send, receive, 0});
}
