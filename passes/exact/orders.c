#include "passes/exact/orders.h"

/* Chosen, not tuned. To change any is to change every exact result. */
enum {
    MOST_LANE_TERMS = 16,    /* that a lane adds up in f32 */
    MOST_CHAIN_TERMS = 1024, /* and a sum without lanes */
    LONG_SUM = 16384,        /* from so many terms on, a few sums are cut into pieces that threads can share */
    FEW_SUMS = 16,
    LEAST_PIECE = 256,
    MOST_PIECE = 4096
};

static int64_t nominal_count(const lks_type *type, lks_axes axes) {
    const lks_type picked = lks_pick_axes(type, axes);
    const lks_sizes sizes = lks_nominal_sizes();
    return lks_element_count(&picked, &sizes);
}

static lks_axes without(lks_axes axes, int position) {
    for (int i = position + 1; i < axes.count; i++) axes.at[i - 1] = axes.at[i];
    axes.count--;
    return axes;
}

static lks_value *one_sum(lks_builder *b, lks_value *x, lks_axes axes, int lanes) {
    const lks_type terms = lks_pick_axes(&x->type, axes);
    const int most = lanes ? lanes * MOST_LANE_TERMS : MOST_CHAIN_TERMS;
    const bool wide = x->type.dtype == LKS_F32 && (!lks_is_fixed(&terms) || lks_element_count(&terms, NULL) > most);
    return lks_emit(b, LKS_OP_SUM, x, NULL, NULL, &(lks_attrs){.axes = axes, .step = lanes, .flag = wide});
}

/* Over the `first` of the axes, and then over the rest. */
static lks_value *in_two_stages(lks_builder *b, lks_value *x, lks_axes axes, lks_axes first) {
    const lks_axes kept = lks_other_axes(&first, x->type.rank);
    lks_axes rest = {0};
    for (int i = 0; i < kept.count; i++)
        if (lks_axes_find(&axes, kept.at[i]) >= 0) rest.at[rest.count++] = i;
    return lks_sum_in_order(b, lks_sum_in_order(b, x, first), rest);
}

/* How many of the axes are the last ones in memory. */
static int count_trailing(const lks_type *type, lks_axes axes) {
    const lks_axes all = lks_long_axes(type);
    int count = 0;
    while (count < axes.count && axes.at[axes.count - 1 - count] == all.at[all.count - 1 - count]) count++;
    return count;
}

/* 0 if the axis has no such divisor. */
static int64_t piece_of(lks_dim dim) {
    for (int64_t piece = MOST_PIECE; !dim.symbol && piece >= LEAST_PIECE; piece--)
        if (dim.offset % piece == 0) return piece;
    return 0;
}

static lks_value *in_pieces(lks_builder *b, lks_value *x, int axis, int64_t piece) {
    const lks_dim pieces = lks_fixed(x->type.dims[axis].offset / piece);
    x = lks_reshape(b, x, lks_insert_axis(lks_with_dim(x->type, axis, lks_fixed(piece)), axis, pieces));
    return in_two_stages(b, x, lks_axis_range(axis, axis + 2), lks_axis_range(axis + 1, axis + 2));
}

/* The axes are neighbours, and the last ones in memory. */
static lks_value *along_memory(lks_builder *b, lks_value *x, lks_axes axes) {
    const int last = axes.at[axes.count - 1];
    const lks_dim length = x->type.dims[last];
    const bool is_long = nominal_count(&x->type, axes) >= LONG_SUM &&
                         nominal_count(&x->type, lks_other_axes(&axes, x->type.rank)) < FEW_SUMS;
    if (!length.symbol && length.offset < LKS_EXACT_LANES)
        return axes.count > 1 && is_long ? in_two_stages(b, x, axes, without(axes, axes.count - 1))
                                         : one_sum(b, x, axes, 0);
    if (axes.count > 1 && (length.symbol || length.offset % LKS_EXACT_LANES != 0))
        return in_two_stages(b, x, axes, lks_axis_range(last, last + 1));
    if (axes.count > 1 && is_long) return in_two_stages(b, x, axes, without(axes, 0));
    const int64_t piece = is_long && x->type.rank < LKS_MAX_RANK ? piece_of(length) : 0;
    return piece ? in_pieces(b, x, last, piece) : one_sum(b, x, axes, LKS_EXACT_LANES);
}

/* Each row is summed by itself, so that replicas need to gather only those sums. */
static lks_value *over_long_axes(lks_builder *b, lks_value *x, lks_axes axes) {
    for (int i = 0; i < axes.count; i++)
        if (lks_counts_rows(x->type.dims[axes.at[i]].symbol))
            return axes.count > 1 ? in_two_stages(b, x, axes, without(axes, i)) : one_sum(b, x, axes, 0);
    const int trailing = count_trailing(&x->type, axes);
    if (trailing == 0) return one_sum(b, x, axes, 0);
    if (trailing == axes.count) return along_memory(b, x, axes);
    lks_axes leading = axes;
    leading.count -= trailing;
    return in_two_stages(b, x, axes, leading);
}

lks_value *lks_sum_in_order(lks_builder *b, lks_value *x, lks_axes axes) {
    const lks_type result = lks_pick_axes(&x->type, lks_other_axes(&axes, x->type.rank));
    for (int i = axes.count; i-- > 0;)
        if (lks_dim_is(x->type.dims[axes.at[i]], 1)) axes = without(axes, i);
    return lks_reshape(b, axes.count > 0 ? over_long_axes(b, x, axes) : x, result);
}

bool lks_is_plain_product(const lks_node *node) {
    if (node->op != LKS_OP_DOT) return false;
    const lks_dtype dtype = node->results[0]->type.dtype;
    int summed = 0;
    for (int i = 0; i < node->attrs.axes.count; i++) summed += node->attrs.axes.at[i] >= node->attrs.rank;
    return summed == 1 && lks_is_float(dtype) && !lks_is_half(dtype);
}

int64_t lks_choose_run(const lks_node *dot) {
    const lks_type *x = &dot->operands[0]->type, *w = &dot->operands[1]->type;
    if (!lks_is_plain_product(dot) || !lks_is_fixed(w) || dot->attrs.other_axes.at[0] < dot->attrs.rank) return 0;
    const lks_sizes sizes = lks_nominal_sizes();
    const int64_t depth = w->dims[0].offset;
    if (depth > LKS_EXACT_RUN && depth % LKS_EXACT_RUN != 0) return LKS_EXACT_RUN / 2;
    const int64_t rows = lks_element_count(x, &sizes) + 2 * lks_element_count(&dot->results[0]->type, &sizes);
    const bool is_short = depth == LKS_EXACT_RUN || depth == LKS_EXACT_RUN / 2;
    return is_short && lks_element_count(w, NULL) >= rows ? depth / 2 : 0;
}
