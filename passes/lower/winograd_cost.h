/* Where Winograd's algorithm pays. */
#ifndef LKS_PASSES_LOWER_WINOGRAD_COST_H
#define LKS_PASSES_LOWER_WINOGRAD_COST_H

#include "passes/passes.h"

/* The side of the tiles in which Winograd's algorithm takes a convolution, or 0 for the direct form. `sizes` are those
 * of the whole batch. */
int lks_winograd_tile(const lks_target *target, const lks_node *conv, const lks_sizes *sizes);
/* The same for any node, as the passes decide it. Exact mode decides for nominal sizes on a CPU without bf16. */
int lks_winograd_side(const lks_pass_options *options, const lks_node *node);

#endif
