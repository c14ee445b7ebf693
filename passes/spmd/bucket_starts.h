/* When to send what a step has ready. */
#ifndef LKS_PASSES_SPMD_BUCKET_STARTS_H
#define LKS_PASSES_SPMD_BUCKET_STARTS_H

#include "support/arena.h"

#include <stdbool.h>

/* One node of the step. */
typedef struct lks_node_load {
    double work; /* that a collective can overlap, in any unit */
    bool drains; /* it waits for every collective that has started */
} lks_node_load;

/* One tensor to send. Places are those of nodes, and mean just after them. */
typedef struct lks_parcel {
    int ready, start;
    double bytes;
} lks_parcel;

/* Sets each `start`, none of them after the last `ready`. Gives false instead if all are best sent at once. Raises. */
bool lks_choose_bucket_starts(lks_arena *arena, const lks_node_load *nodes, lks_parcel *parcels, int count);

#endif
