/* Where the ranks of a communicator meet: shared memory, so that they may be threads or processes. Nothing here blocks.
 */
#ifndef TESTS_GPU_LIBRARIES_MEETING_H
#define TESTS_GPU_LIBRARIES_MEETING_H

#include "tests/gpu/sim.h"

#include <nccl.h>

typedef struct {
    struct sim_room *room;
    ncclUniqueId id;
    int rank, ranks;
} sim_seat;

typedef enum { SIM_ALL_REDUCE, SIM_ALL_GATHER, SIM_BROADCAST } sim_pattern;

/* What all ranks must agree on. */
typedef struct {
    uint64_t count;
    sim_pattern pattern;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int root;
    long capture; /* 0 outside a graph; else 1 more than the collectives that its rank had made when it was captured */
} sim_terms;

typedef struct {
    sim_terms terms;
    const char *send;
    char *receive;
    uint64_t done; /* elements so far */
} sim_collective;

ncclResult_t sim_take_seat(sim_seat *seat, int card);
/* ncclInProgress until all ranks are there. */
ncclResult_t sim_attendance(const sim_seat *seat);
/* Whether all that this rank has sent has arrived. What has not when it leaves its seat is lost. */
bool sim_has_delivered(const sim_seat *seat);
void sim_leave_seat(sim_seat *seat);

/* 0 for a type that is not simulated. */
size_t sim_element_bytes(ncclDataType_t type);
const char *sim_pattern_name(sim_pattern pattern);
bool sim_is_awaited(const sim_seat *seat);
/* For a running job: takes the collective as far as the other ranks allow. ncclInProgress if that is not its end. */
ncclResult_t sim_take_part(const sim_seat *seat, sim_collective *collective);

#endif
