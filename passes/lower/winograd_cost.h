/* Where Winograd's algorithm pays. */
#ifndef LKS_PASSES_LOWER_WINOGRAD_COST_H
#define LKS_PASSES_LOWER_WINOGRAD_COST_H

#include "executable/target.h"
#include "ir/graph.h"

/* The side of the tiles in which Winograd's algorithm takes a convolution, or 0 for the direct form. `sizes` are those
 * of the whole batch. */
int lks_winograd_tile(const lks_target *target, const lks_node *conv, const lks_sizes *sizes);

#endif
