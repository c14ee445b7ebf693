/* Products, reductions and scatters. Those that do little arithmetic become elementwise ops, which fuse. */
#include "passes/simplify/simplify.h"

static lks_value *make_dot(lks_simplifier *s, lks_value *const operands[2], const lks_axes labels[2], lks_attrs attrs) {
    attrs.axes = labels[0];
    attrs.other_axes = labels[1];
    return lks_make(s, LKS_OP_DOT, operands[0], operands[1], NULL, &attrs);
}

lks_value *lks_reorder_product(lks_simplifier *s, const lks_node *dot, lks_axes order) {
    lks_axes labels[2] = {dot->attrs.axes, dot->attrs.other_axes};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < labels[side].count; i++)
            if (labels[side].at[i] < order.count) labels[side].at[i] = lks_axes_find(&order, labels[side].at[i]);
    return make_dot(s, dot->operands, labels, dot->attrs);
}

static lks_value *absorb_transposes(lks_simplifier *s, const lks_draft *d) {
    lks_value *operands[2] = {d->operands[0], d->operands[1]};
    lks_axes labels[2] = {d->attrs.axes, d->attrs.other_axes};
    for (int side = 0; side < 2; side++) {
        if (!lks_made_by(operands[side], LKS_OP_TRANSPOSE)) continue;
        const lks_node *transpose = operands[side]->node;
        const lks_axes given = labels[side];
        for (int i = 0; i < given.count; i++) labels[side].at[transpose->attrs.axes.at[i]] = given.at[i];
        operands[side] = transpose->operands[0];
        return make_dot(s, operands, labels, d->attrs);
    }
    return NULL;
}

/* A tensor without its axes of size 1, and the label of each axis that is left. */
typedef struct {
    lks_type shape;
    lks_axes labels;
} labelled;

static labelled squeezed(const lks_type *type, const lks_axes *labels) {
    const lks_axes axes = lks_long_axes(type);
    labelled result = {.shape = lks_pick_axes(type, axes), .labels.count = axes.count};
    for (int i = 0; i < axes.count; i++) result.labels.at[i] = labels->at[axes.at[i]];
    return result;
}

/* Where each label of `part` stands in `whole`; false if one is missing. */
static bool place_in(const labelled *part, const labelled *whole, lks_axes *places) {
    places->count = part->labels.count;
    for (int i = 0; i < places->count; i++) places->at[i] = lks_axes_find(&whole->labels, part->labels.at[i]);
    return lks_axes_find(places, -1) < 0;
}

static bool has_windows(const lks_value *x) {
    const lks_node *node = x->node;
    if (!node || (node->op != LKS_OP_CAST && node->op != LKS_OP_RESHAPE && node->op != LKS_OP_SLICE &&
                  node->op != LKS_OP_UNFOLD))
        return false;
    return (node->op == LKS_OP_UNFOLD && node->attrs.size.offset > 1) || has_windows(node->operands[0]);
}

/* If one of the three tensors has every axis, as in an outer product or that of a matrix and a vector, each of its
 * elements takes part in just one multiplication, and a register tile gains nothing. */
static lks_value *multiply_and_sum(lks_simplifier *s, const lks_draft *d, const labelled parts[3], int widest) {
    lks_axes places[3];
    for (int i = 0; i < 3; i++)
        if (!place_in(&parts[i], &parts[widest], &places[i])) return NULL;
    const lks_type space = parts[widest].shape;
    const lks_axes summed = lks_other_axes(&places[2], space.rank), kept = lks_other_axes(&summed, space.rank);
    /* But a depthwise convolution uses each filter for many windows. */
    if (summed.count > 0 && s->for_cpu && has_windows(d->operands[widest])) return NULL;
    /* A product of halves is not rounded before it is summed. */
    if (summed.count > 0 && lks_is_half(d->type.dtype)) return NULL;
    lks_value *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = lks_make_broadcast(s, lks_make_reshape(s, d->operands[i], parts[i].shape), space, places[i]);
    lks_value *terms = lks_make_binary(s, LKS_OP_MUL, factors[0], factors[1]);
    lks_value *total = lks_make(s, LKS_OP_SUM, terms, NULL, NULL, &(lks_attrs){.axes = summed});
    lks_axes order = places[2];
    for (int i = 0; i < order.count; i++) order.at[i] = lks_axes_find(&kept, order.at[i]);
    return lks_make_reshape(s, lks_make_transpose(s, total, order), d->type);
}

lks_value *lks_simplify_product(lks_simplifier *s, const lks_draft *d) {
    const lks_axes result_labels = lks_axis_range(0, d->type.rank);
    const labelled parts[3] = {squeezed(&d->operands[0]->type, &d->attrs.axes),
                               squeezed(&d->operands[1]->type, &d->attrs.other_axes),
                               squeezed(&d->type, &result_labels)};
    lks_value *result = absorb_transposes(s, d);
    if (!lks_may_round_anew(s, d->operands[0])) return result;
    for (int widest = 2; widest >= 0 && !result; widest--) result = multiply_and_sum(s, d, parts, widest);
    return result;
}

lks_value *lks_simplify_reduction(lks_simplifier *s, const lks_draft *d) {
    lks_value *x = d->operands[0];
    if (d->op != LKS_OP_SUM && d->op != LKS_OP_MAX && d->op != LKS_OP_MIN) return NULL;
    if (d->op == LKS_OP_SUM && lks_is_splat_of(x, 0)) return lks_make_full(s, d->type, 0);
    if (d->op == LKS_OP_MIN && x->type.dtype == LKS_BOOL && lks_is_splat_of(x, 1)) return lks_make_full(s, d->type, 1);
    const lks_type reduced = lks_pick_axes(&x->type, d->attrs.axes);
    return lks_long_axes(&reduced).count == 0 ? lks_make_reshape(s, x, d->type) : NULL;
}

/* One item for each row, spread along that row. */
static lks_value *spread_along(lks_simplifier *s, lks_value *x, const lks_type *shape, int axis) {
    const lks_axes along = lks_axis_range(axis, axis + 1);
    return lks_make_broadcast(s, lks_make_reshape(s, x, lks_remove_axis(x->type, axis)), *shape,
                              lks_other_axes(&along, shape->rank));
}

/* The gradient of a slice of a sort. Its padding adds nothing, and would make the sort find every rank. */
static lks_value *skip_padding(lks_simplifier *s, const lks_draft *d) {
    const lks_node *pad = d->operands[1]->node;
    if (!lks_made_by(d->operands[1], LKS_OP_PAD) || !lks_made_by(d->operands[2], LKS_OP_ARGSORT)) return NULL;
    lks_attrs run = pad->attrs;
    const lks_dim whole = run.size;
    run.size = pad->operands[0]->type.dims[run.axis];
    if (run.axis != d->attrs.axis || !lks_is_splat_of(pad->operands[1], 0) || whole.symbol || run.start.symbol ||
        run.size.symbol || run.step != 1 || run.start.offset < 0 || run.start.offset + run.size.offset > whole.offset)
        return NULL;
    lks_value *ids = lks_make(s, LKS_OP_SLICE, d->operands[2], NULL, NULL, &run);
    return lks_make(s, LKS_OP_SCATTER_ALONG, d->operands[0], pad->operands[0], ids, &d->attrs);
}

/* The gradient of picking a label's logit. It pays where every element of the target has to be computed anyway. */
static lks_value *compare_with_places(lks_simplifier *s, const lks_draft *d) {
    lks_value *target = d->operands[0], *values = d->operands[1], *ids = d->operands[2];
    const int axis = d->attrs.axis;
    if (!lks_dim_is(ids->type.dims[axis], 1)) return NULL;
    const bool computed = target->node && target->block == s->r.b.block && target->node->op != LKS_OP_COPY &&
                          lks_ops[target->node->op].op_class == LKS_CLASS_ELEMENTWISE;
    if (!computed && !lks_made_by(target, LKS_OP_BROADCAST)) return NULL;
    const lks_attrs counting = {.type = lks_with_dtype(d->type, ids->type.dtype), .axis = axis};
    lks_value *places = lks_make(s, LKS_OP_IOTA, NULL, NULL, NULL, &counting);
    lks_value *hit = lks_make_binary(s, LKS_OP_EQ, places, spread_along(s, ids, &d->type, axis));
    lks_value *spread = spread_along(s, values, &d->type, axis);
    lks_value *added = lks_make(s, LKS_OP_WHERE, hit, spread, lks_make_full(s, d->type, 0), NULL);
    return lks_make_binary(s, LKS_OP_ADD, target, added);
}

lks_value *lks_simplify_scatter(lks_simplifier *s, const lks_draft *d) {
    if (d->op != LKS_OP_SCATTER_ALONG || !lks_may_round_anew(s, d->operands[0])) return NULL;
    lks_value *result = skip_padding(s, d);
    return result ? result : compare_with_places(s, d);
}
