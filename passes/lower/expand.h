/* The parts of the `expand` pass. Each builds its op's results from the operands given. */
#ifndef LKS_PASSES_LOWER_EXPAND_H
#define LKS_PASSES_LOWER_EXPAND_H

#include "ir/builder.h"
#include "passes/passes.h"

#define LKS_AXES(...) ((lks_axes){(int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), {__VA_ARGS__}})

/* An axis of n items becomes [outer, n / outer]. */
lks_value *lks_split_axis(lks_builder *b, lks_value *x, int axis, int64_t outer);
/* Puts item i at `start + i * step` on an axis of `size` zeros. */
lks_value *lks_place_on_axis(lks_builder *b, lks_value *x, int axis, int64_t start, int64_t size, int64_t step);
lks_value *lks_unfold_axis(lks_builder *b, lks_value *x, int axis, int64_t size, int64_t step, int64_t dilation);

/* Any of the three convolutions, as one product over windows. These give f32 for a half type. `for_cpu` allows copies
 * that suit its vectors. */
lks_value *lks_expand_conv(lks_builder *b, const lks_node *conv, lks_value *first, lks_value *second, bool for_cpu);

/* A `conv_weight` of one group, as [filters, height, width, channels]. */
lks_value *lks_expand_filters_first(lks_builder *b, const lks_node *conv, lks_value *x, lks_value *y);

/* Whether a filter's channels lie closer together in memory than its filters, as they do in ONNX's layout. */
bool lks_has_filters_first(const lks_value *w);

/* Any of them as a plain product in its own type, or NULL if it does more than mix each pixel's channels. */
lks_value *lks_conv_as_matrices(lks_builder *b, const lks_node *conv, lks_value *first, lks_value *second);

/* Any of them as one op for the target's library, or NULL if that does not take it. */
lks_value *lks_leave_conv(lks_builder *b, const lks_node *conv, lks_value *first, lks_value *second,
                          const lks_pass_options *options);

/* A `conv_input`, in which an infinity or a NaN of the filter reaches only the results that it is a term of. */
lks_value *lks_expand_transposed_conv(lks_builder *b, const lks_node *conv, lks_value *y, lks_value *w, bool for_cpu);

/* Gives y, the mean and the variance. With `in_one_pass`, the moments of images lose a few of the type's digits. */
void lks_expand_batch_norm(lks_builder *b, lks_value *const *operands, bool across_replicas, bool in_one_pass,
                           lks_value **results);

/* Like lks_reduce, but a few items along leading axes are combined by elementwise ops, which fuse into anything. */
lks_value *lks_expand_reduction(lks_builder *b, lks_op op, lks_value *x, lks_axes axes);

/* Under mixed precision a product takes its bias before it is rounded. NULL if `add` is no such sum. */
const lks_node *lks_product_before_bias(const lks_node *add, lks_dtype precision);

#endif
