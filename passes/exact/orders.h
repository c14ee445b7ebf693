/* Exact mode: a step's bits follow from its program and its inputs alone. So no rounding may depend on the replicas,
 * the threads, the instruction set, the capacity or what was fused.
 *
 * The passes up to `fix_orders` see one device and no capacity, and so make one graph for all of those. From there on
 * every op has one result to the last bit, and every pass and kernel must keep it:
 *
 * - A `sum` takes its terms in row-major order. They are dealt in turn to `step` lanes, or with 0 to one. Each lane
 *   adds its own one by one to 0, in f64 if `flag` is set. Then the upper half of the lanes is added to the lower,
 *   until one is left. A sum with lanes has one axis, or else its last is a multiple of the lanes.
 * - A `dot` takes its terms in row-major order of the summed labels. A *run* of them is one chain of FMAs from 0. The
 *   runs of a *stretch* are added one by one, in the terms' type; and the stretches one by one, in f64. An f64 product
 *   is one stretch. A result of -0 becomes 0, so terms of 0 may be added at the end, or left out there.
 * - A `max` or `min` that is a zero gives 0, whichever zero it met first.
 * - A `cumsum` and a `sparse_dot` take their terms one by one, the second each as a rounded product. They add f32 up in
 *   f64 if the axis, or the sparse matrix's width, varies or is longer than a stretch.
 * - A scatter and a `sparse_dot_t` add one by one, in the order of the whole batch. They add f32 up in f64 if the call
 *   has more ids or rows than a stretch.
 *
 * None of these looks at a capacity. Some later passes replace an op by others, which then have the orders above. They
 * choose alike for all devices, by fixed or nominal sizes, so their rules and constants are a part of the definition:
 *
 * - passes/lower/sum_rows.c: which products over the batch go row by row, and in what parts and pairs.
 * - passes/lower/winograd_cost.c: which convolutions take Winograd's algorithm, and in what tiles.
 * - passes/lower/expand_conv.c, expand_transposed.c and expand_norm.c: the terms of convolutions and batch norm.
 * - passes/lower/expand.c: a reduction of a few items without `step` or `flag` becomes a chain of elementwise ops from
 *   its first item, which may leave a -0.
 *
 * So is every choice before `fix_orders`. Those for exact mode alone are in orders.c, passes/bulk/settle_bulk.c and
 * passes/sparse/sparse.h. The bits of an element are those of backends/kernel/functions.c and support/portable_math.c,
 * and of a NaN those of passes/lower/settle_nans.c. */
#ifndef LKS_PASSES_EXACT_ORDERS_H
#define LKS_PASSES_EXACT_ORDERS_H

#include "ir/builder.h"

enum {
    LKS_EXACT_LANES = 16,
    LKS_EXACT_RUN = 256,
    LKS_EXACT_AMPLIFIED_RUN = 32, /* of a `dot` with its `flag` */
    LKS_EXACT_STRETCH = 8192
};

/* The terms in one of its runs. A CPU's tiles heed that in the default mode too. */
static inline int lks_exact_run(const lks_node *dot) {
    if (dot->attrs.step > 0) return (int)dot->attrs.step;
    return dot->attrs.flag ? LKS_EXACT_AMPLIFIED_RUN : LKS_EXACT_RUN;
}

/* What a choice that changes rounding takes the symbols to be. */
static inline lks_sizes lks_nominal_sizes(void) {
    enum { ROWS = 64, LENGTH = 128 };
    lks_sizes sizes = lks_with_all_named(lks_batch_sizes(ROWS), LENGTH);
    sizes.of[LKS_TRIPS] = 1;
    return sizes;
}

/* Whether it is a `dot` of f32 or f64 over one axis. */
bool lks_is_plain_product(const lks_node *node);
/* The `step` for a product with a weight, or 0. Where the usual runs don't divide the depth, shorter ones err no more
 * than even ones would. And a few rows take a short depth in two, so that two cores can each keep half the weight. */
int64_t lks_choose_run(const lks_node *dot);

/* A sum of f32 or f64, as one or more `sum` ops whose attributes say their order. */
lks_value *lks_sum_in_order(lks_builder *b, lks_value *x, lks_axes axes);

#endif
