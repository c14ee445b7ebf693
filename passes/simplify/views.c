/* Merges chains of views. A broadcast goes last and keeps no axis of size 1, and a view that moves no element is a
 * reshape. */
#include "passes/simplify/simplify.h"

static bool same_long_axes(const lks_type *a, const lks_type *b) {
    const lks_type first = lks_pick_axes(a, lks_long_axes(a)), second = lks_pick_axes(b, lks_long_axes(b));
    return lks_same_shape(&first, &second);
}

/* Item i is `table` at `picks` item i. */
static lks_axes compose(const lks_axes *table, lks_axes picks) {
    for (int i = 0; i < picks.count; i++) picks.at[i] = table->at[picks.at[i]];
    return picks;
}

static lks_value *broadcast(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    if (lks_made_by(x, LKS_OP_BROADCAST))
        return lks_make_broadcast(s, x->node->operands[0], d->type, compose(&d->attrs.axes, x->node->attrs.axes));
    if (d->type.rank == x->type.rank) return x;
    const lks_axes real = lks_long_axes(&x->type);
    if (real.count < x->type.rank)
        return lks_make_broadcast(s, lks_make_reshape(s, x, lks_pick_axes(&x->type, real)), d->type,
                                  compose(&d->attrs.axes, real));
    return x->type.rank > 0 && same_long_axes(&x->type, &d->type) ? lks_make_reshape(s, x, d->type) : NULL;
}

static lks_value *reshape(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    if (lks_same_shape(&x->type, &d->type)) return x;
    if (x->type.rank == 0) return lks_make_broadcast(s, x, d->type, (lks_axes){0});
    if (lks_made_by(x, LKS_OP_RESHAPE)) return lks_make_reshape(s, x->node->operands[0], d->type);
    if (!lks_made_by(x, LKS_OP_BROADCAST)) return NULL;
    lks_axes kept = x->node->attrs.axes;
    if (kept.count > 0 && !same_long_axes(&x->type, &d->type)) return NULL;
    const lks_axes before = lks_long_axes(&x->type), after = lks_long_axes(&d->type);
    for (int i = 0; i < kept.count; i++) kept.at[i] = after.at[lks_axes_find(&before, kept.at[i])];
    return lks_make_broadcast(s, x->node->operands[0], d->type, kept);
}

static lks_value *transpose(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    const lks_axes *order = &d->attrs.axes;
    if (lks_made_by(x, LKS_OP_TRANSPOSE))
        return lks_make_transpose(s, x->node->operands[0], compose(&x->node->attrs.axes, *order));
    if (lks_made_by(x, LKS_OP_BROADCAST)) {
        lks_axes kept = x->node->attrs.axes;
        for (int i = 0; i < kept.count; i++) kept.at[i] = lks_axes_find(order, kept.at[i]);
        return lks_make_broadcast(s, x->node->operands[0], d->type, kept);
    }
    const lks_axes sources = compose(order, lks_long_axes(&d->type));
    for (int i = 1; i < sources.count; i++)
        if (sources.at[i] < sources.at[i - 1]) return NULL;
    return lks_make_reshape(s, x, d->type);
}

static lks_value *make_slice(lks_simplifier *s, lks_value *x, int axis, lks_dim start, lks_dim size, int64_t step) {
    return lks_make(s, LKS_OP_SLICE, x, NULL, NULL,
                    &(lks_attrs){.axis = axis, .start = start, .size = size, .step = step});
}

/* For the views that only pick items along one axis, where those are all alike. */
static lks_value *resized(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    if (lks_made_by(x, LKS_OP_IOTA) && x->node->attrs.axis != d->attrs.axis)
        return lks_make(s, LKS_OP_IOTA, NULL, NULL, NULL, &(lks_attrs){.type = d->type, .axis = x->node->attrs.axis});
    if (!lks_made_by(x, LKS_OP_BROADCAST) || lks_axes_find(&x->node->attrs.axes, d->attrs.axis) >= 0) return NULL;
    return lks_make_broadcast(s, x->node->operands[0], d->type, x->node->attrs.axes);
}

static bool is_fixed_run(const lks_attrs *attrs) {
    return !attrs->start.symbol && !attrs->size.symbol && attrs->size.offset > 0;
}

/* The part of `x` that `slice` takes, if `x` lies at `start` in what it slices and holds all of that part. */
static lks_value *slice_within(lks_simplifier *s, const lks_attrs *slice, lks_value *x, int64_t start) {
    const lks_dim size = x->type.dims[slice->axis];
    const int64_t first = slice->start.offset - start, last = first + (slice->size.offset - 1) * slice->step;
    if (size.symbol || first < 0 || last < 0 || first >= size.offset || last >= size.offset) return NULL;
    return make_slice(s, x, slice->axis, lks_fixed(first), slice->size, slice->step);
}

static lks_value *slice_of_concat(lks_simplifier *s, const lks_attrs *slice, const lks_node *concat) {
    int64_t start = 0;
    for (int i = 0; i < concat->operand_count; i++) {
        lks_value *part = slice_within(s, slice, concat->operands[i], start);
        if (part) return part;
        start += concat->operands[i]->type.dims[slice->axis].offset;
    }
    return NULL;
}

static bool keeps_all(const lks_draft *d, const lks_value *x) {
    return d->attrs.step == 1 && lks_dim_is(d->attrs.start, 0) && lks_same_shape(&x->type, &d->type);
}

static bool is_sorted_along(const lks_value *x, int axis) {
    return lks_made_by(x, LKS_OP_TAKE_ALONG) && x->node->attrs.axis == axis &&
           lks_made_by(x->node->operands[1], LKS_OP_ARGSORT);
}

/* Cuts the order rather than the sorted values, so that the sort can tell which ranks are wanted. */
static lks_value *cut_order(lks_simplifier *s, const lks_draft *d, const lks_node *sorted) {
    lks_value *start = d->operand_count > 1 ? d->operands[1] : NULL;
    lks_value *ids = lks_make(s, d->op, sorted->operands[1], start, NULL, &d->attrs);
    return lks_make(s, LKS_OP_TAKE_ALONG, sorted->operands[0], ids, NULL, &sorted->attrs);
}

static lks_value *slice(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    const lks_attrs *outer = &d->attrs;
    if (keeps_all(d, x)) return x;
    if (is_sorted_along(x, outer->axis)) return cut_order(s, d, x->node);
    const bool joins = lks_made_by(x, LKS_OP_SLICE) || lks_made_by(x, LKS_OP_PAD) || lks_made_by(x, LKS_OP_CONCAT);
    if (!joins || x->node->attrs.axis != outer->axis || !is_fixed_run(outer) || x->type.dims[outer->axis].symbol)
        return resized(s, d, x);
    const lks_attrs *inner = &x->node->attrs;
    if (x->node->op == LKS_OP_CONCAT) return slice_of_concat(s, outer, x->node);
    if (!is_fixed_run(inner)) return NULL;
    lks_value *source = x->node->operands[0];
    if (x->node->op == LKS_OP_PAD) return inner->step == 1 ? slice_within(s, outer, source, inner->start.offset) : NULL;
    if (source->type.dims[outer->axis].symbol) return NULL;
    const lks_dim start = lks_fixed(inner->start.offset + outer->start.offset * inner->step);
    return make_slice(s, source, outer->axis, start, outer->size,
                      outer->size.offset > 1 ? outer->step * inner->step : 1);
}

static lks_value *pad(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    if (keeps_all(d, x)) return x;
    if (!lks_made_by(x, LKS_OP_BROADCAST) || x->node->operands[0] != d->operands[1]) return NULL;
    return lks_make_broadcast(s, d->operands[1], d->type, (lks_axes){0});
}

/* Slices that follow each other are one slice. */
static lks_value *concat(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    if (d->operand_count == 1) return x;
    if (!lks_made_by(x, LKS_OP_SLICE)) return NULL;
    lks_value *source = x->node->operands[0];
    const int axis = d->attrs.axis;
    int64_t next = x->node->attrs.start.offset;
    for (int i = 0; i < d->operand_count; i++) {
        if (!lks_made_by(d->operands[i], LKS_OP_SLICE) || d->operands[i]->node->operands[0] != source) return NULL;
        const lks_attrs *part = &d->operands[i]->node->attrs;
        if (part->axis != axis || part->step != 1 || !is_fixed_run(part) || part->start.offset != next) return NULL;
        next += part->size.offset;
    }
    return make_slice(s, source, axis, x->node->attrs.start, d->type.dims[axis], 1);
}

/* A start that is not constant is kept even if the items are all alike, for its check must still run. */
static lks_value *dynamic_slice(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    const void *element = NULL;
    if (is_sorted_along(x, d->attrs.axis)) return cut_order(s, d, x->node);
    if (!lks_is_splat(d->operands[1], &element)) return NULL;
    const int64_t start = lks_get_integer(d->operands[1]->type.dtype, element, 0);
    const lks_dim size = d->attrs.size;
    if (size.symbol || start < 0 || start > lks_least_size(x->type.dims[d->attrs.axis]) - size.offset) return NULL;
    return make_slice(s, x, d->attrs.axis, lks_fixed(start), size, 1);
}

lks_value *lks_simplify_view(lks_simplifier *s, const lks_draft *d) {
    lks_value *x = d->operands[0];
    switch (d->op) {
    case LKS_OP_BROADCAST: return broadcast(s, d, x);
    case LKS_OP_RESHAPE: return reshape(s, d, x);
    case LKS_OP_TRANSPOSE: return transpose(s, d, x);
    case LKS_OP_SLICE: return slice(s, d, x);
    case LKS_OP_PAD: return pad(s, d, x);
    case LKS_OP_CONCAT: return concat(s, d, x);
    case LKS_OP_DYNAMIC_SLICE: return dynamic_slice(s, d, x);
    case LKS_OP_LOCAL: return resized(s, d, x);
    default: return NULL;
    }
}
