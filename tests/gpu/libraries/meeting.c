/* Data moves in rounds: each rank posts a piece on its own desk, and reads all desks once every rank has posted. */
#include "tests/gpu/libraries/meeting.h"

#include "support/dtype.h"

#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 19 };

typedef struct {
    atomic_int ranks; /* as this rank counts them; 0 until it is here */
    atomic_int card;
    atomic_ulong posted, read; /* rounds */
    _Atomic double arrival;    /* of the piece at the other ranks */
    sim_terms terms;
    _Alignas(16) char piece[PIECE_BYTES];
} desk;

struct sim_room {
    atomic_int arrived;
    desk desks[SIM_MOST_DEVICES];
};

static const struct {
    size_t bytes;
    lks_dtype dtype;
} types[ncclNumTypes] = {
    [ncclInt8] = {1, LKS_U8},       [ncclUint8] = {1, LKS_U8},    [ncclInt32] = {4, LKS_I32},
    [ncclUint32] = {4, LKS_I32},    [ncclInt64] = {8, LKS_I64},   [ncclUint64] = {8, LKS_I64},
    [ncclFloat16] = {2, LKS_F16},   [ncclFloat32] = {4, LKS_F32}, [ncclFloat64] = {8, LKS_F64},
    [ncclBfloat16] = {2, LKS_BF16},
};

size_t sim_element_bytes(ncclDataType_t type) {
    return type < ncclNumTypes ? types[type].bytes : 0;
}

const char *sim_pattern_name(sim_pattern pattern) {
    return (const char *[]){"all-reduce", "all-gather", "broadcast"}[pattern];
}

ncclResult_t sim_take_seat(sim_seat *seat, int card) {
    const int file = shm_open(seat->id.internal, O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0, ncclSystemError, "can't open the shared memory %s", seat->id.internal);
    struct sim_room *room = MAP_FAILED;
    if (ftruncate(file, sizeof *room) == 0)
        room = mmap(NULL, sizeof *room, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    REQUIRE(room != MAP_FAILED, ncclSystemError, "can't map the shared memory %s", seat->id.internal);
    seat->room = room;
    int vacant = 0;
    REQUIRE(atomic_compare_exchange_strong(&room->desks[seat->rank].ranks, &vacant, seat->ranks), ncclInvalidUsage,
            "rank %d joins twice", seat->rank);
    room->desks[seat->rank].card = card;
    if (++room->arrived == seat->ranks) shm_unlink(seat->id.internal);
    return ncclSuccess;
}

ncclResult_t sim_attendance(const sim_seat *seat) {
    const desk *desks = seat->room->desks;
    const bool complete = seat->room->arrived >= seat->ranks;
    for (int i = 0; i < SIM_MOST_DEVICES; i++)
        REQUIRE(!desks[i].ranks || desks[i].ranks == seat->ranks, ncclInvalidUsage, "rank %d counts %d ranks, not %d",
                i, desks[i].ranks, seat->ranks);
    for (int i = 0; complete && i < seat->ranks; i++)
        for (int j = 0; j < i; j++)
            REQUIRE(desks[i].card != desks[j].card, ncclInvalidUsage, "ranks %d and %d are both on gpu %d", j, i,
                    desks[i].card);
    return complete ? ncclSuccess : ncclInProgress;
}

bool sim_has_delivered(const sim_seat *seat) {
    return seat->room->desks[seat->rank].arrival <= sim_now();
}

void sim_leave_seat(sim_seat *seat) {
    if (!seat->room) return;
    if (!sim_has_delivered(seat)) seat->room->desks[seat->rank].arrival = INFINITY;
    shm_unlink(seat->id.internal);
    munmap(seat->room, sizeof *seat->room);
    seat->room = NULL;
}

bool sim_is_awaited(const sim_seat *seat) {
    for (int i = 0; i < seat->ranks; i++)
        if (i != seat->rank && seat->room->desks[i].posted > seat->room->desks[seat->rank].read) return true;
    return false;
}

static void combine(const sim_terms *terms, void *total, const void *more, size_t at) {
    const lks_dtype dtype = types[terms->type].dtype;
    const ncclRedOp_t op = terms->reduction;
    if (lks_is_float(dtype)) {
        const double a = lks_get_float(dtype, total, at), b = lks_get_float(dtype, more, at);
        lks_set_float(dtype, total, at,
                      op == ncclSum    ? a + b
                      : op == ncclProd ? a * b
                      : op == ncclMax  ? fmax(a, b)
                                       : fmin(a, b));
        return;
    }
    const int64_t a = lks_get_integer(dtype, total, at), b = lks_get_integer(dtype, more, at);
    const uint64_t x = (uint64_t)a, y = (uint64_t)b;
    const bool less = terms->type == ncclUint32 || terms->type == ncclUint64 ? x < y
                      : terms->type == ncclInt8                              ? (int8_t)a < (int8_t)b
                                                                             : a < b;
    lks_set_integer(dtype, total, at,
                    (int64_t)(op == ncclSum             ? x + y
                              : op == ncclProd          ? x * y
                              : less == (op == ncclMin) ? x
                                                        : y));
}

/* As in a ring, all ranks get the same bits, but the rank that a sum starts from depends on the element's place. */
static void reduce(const sim_seat *seat, const sim_terms *terms, char *out, size_t count) {
    const size_t element = types[terms->type].bytes, ranks = (size_t)seat->ranks;
    for (size_t first = 0; first < ranks; first++) {
        const size_t start = count * first / ranks, end = count * (first + 1) / ranks;
        memcpy(out + start * element, seat->room->desks[first].piece + start * element, (end - start) * element);
        for (size_t step = 1; step < ranks; step++)
            for (size_t at = start; at < end; at++)
                combine(terms, out, seat->room->desks[(first + step) % ranks].piece, at);
    }
}

static bool check_terms(const sim_seat *seat, const sim_terms *own) {
    for (int i = 0; i < seat->ranks; i++) {
        const sim_terms *other = &seat->room->desks[i].terms;
        if (memcmp(other, own, sizeof *own) == 0) continue;
        if (other->capture != own->capture)
            return sim_fault(CUDA_ERROR_LAUNCH_FAILED, "ranks %d and %d did not capture it together; NCCL may hang",
                             seat->rank, i);
        return sim_fault(
            CUDA_ERROR_LAUNCH_FAILED,
            "rank %d (count %lu, type %d, op %d, root %d) meets the %s of rank %d (count %lu, type %d, op %d, root %d)",
            seat->rank, own->count, own->type, own->reduction, own->root, sim_pattern_name(other->pattern), i,
            other->count, other->type, other->reduction, other->root);
    }
    return true;
}

ncclResult_t sim_take_part(const sim_seat *seat, sim_collective *collective) {
    const sim_terms *terms = &collective->terms;
    desk *desks = seat->room->desks, *own = &desks[seat->rank];
    const size_t element = types[terms->type].bytes, total = terms->count * element;
    const bool sends = terms->pattern != SIM_BROADCAST || terms->root == seat->rank;
    const size_t parts = terms->pattern == SIM_ALL_GATHER ? (size_t)seat->ranks : 1;
    if ((sends && !sim_reach("the send buffer", collective->send, total, element)) ||
        !sim_reach("the receive buffer", collective->receive, total * parts, element))
        return ncclUnhandledCudaError;
    while (collective->done < terms->count) {
        const size_t offset = collective->done * element,
                     bytes = total - offset < PIECE_BYTES ? total - offset : PIECE_BYTES;
        if (own->posted == own->read) {
            for (int i = 0; i < seat->ranks; i++)
                if (desks[i].read < own->read) return ncclInProgress;
            if (sends) memcpy(own->piece, collective->send + offset, bytes);
            own->terms = *terms;
            own->arrival = seat->rank == sim_knobs.delayed_rank ? sim_now() + sim_knobs.delay : 0;
            own->posted++;
            sim_progress();
        }
        for (int i = 0; i < seat->ranks; i++)
            if (desks[i].posted < own->posted || (i != seat->rank && desks[i].arrival > sim_now()))
                return ncclInProgress;
        if (!check_terms(seat, terms)) return ncclInvalidUsage;
        char *out = collective->receive + offset;
        if (terms->pattern == SIM_ALL_REDUCE) reduce(seat, terms, out, bytes / element);
        if (terms->pattern == SIM_BROADCAST) memcpy(out, desks[terms->root].piece, bytes);
        for (size_t i = 0; terms->pattern == SIM_ALL_GATHER && i < parts; i++)
            memcpy(out + i * total, desks[i].piece, bytes);
        collective->done += bytes / element;
        own->read++;
        sim_progress();
    }
    collective->done = 0;
    return ncclSuccess;
}
