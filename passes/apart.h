/* What a replicated step needs before it can run on devices that share no memory. */
#ifndef LKS_PASSES_APART_H
#define LKS_PASSES_APART_H

#include "ir/graph.h"

/* Takes a fused step back to LKS_STAGE_REPLICATED. */
void lks_dissolve_fusions(lks_step *step);
/* Moves the step's checks to its `checks`. Its placements must be set. With `distrust`, mirrored values may differ in
 * their rounding. */
void lks_defer_checks(lks_step *step, bool distrust);

#endif
