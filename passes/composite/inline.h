#ifndef LKS_PASSES_COMPOSITE_INLINE_H
#define LKS_PASSES_COMPOSITE_INLINE_H

#include "ir/rewrite.h"
#include "passes/passes.h"

/* Whether a composite of `graph` may stay whole. */
typedef bool lks_stays_whole_fn(const lks_graph *graph, const lks_node *composite, const void *context);

/* Puts the bodies of all others in their places. Gives the same graph if there are none. A gradient's body computes
 * the forward pass again, so `simplify` should follow, which finds the values that are there already. */
lks_graph *lks_inline_composites(const lks_graph *graph, lks_stays_whole_fn *stays_whole, const void *context);

/* Copies a body to where `b` stands. What it gives maps the body's values. */
lks_rewriter lks_inline_body(lks_builder b, const lks_graph *body, lks_value *const *operands);
/* Whether the target has a kernel for it. */
bool lks_is_taken(const lks_node *composite, const lks_pass_options *options);

#endif
