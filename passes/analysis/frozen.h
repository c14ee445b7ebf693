/* Which values are the same in every call of a step, for as long as nothing else changes its variables. */
#ifndef LKS_PASSES_ANALYSIS_FROZEN_H
#define LKS_PASSES_ANALYSIS_FROZEN_H

#include "ir/graph.h"

/* Each may follow from those before it. */
typedef enum lks_constancy {
    LKS_CONSTANT,
    LKS_FROZEN, /* it follows from variables that the step does not store */
    LKS_VARYING
} lks_constancy;

/* By value id. What can fail, and what comes out of a loop or a branch, varies. So
 * do the results of the nodes that are `pinned`, by id, unless that is NULL. */
const lks_constancy *lks_find_constancy(const lks_graph *graph, const bool *pinned);

#endif
