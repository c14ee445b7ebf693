/* start:stop:step, with Python's meaning wherever the result's size has the form a * batch + b. */
#include "frontend/elaborate/tensors.h"

/* Positions low..high, before the step thins them. */
typedef struct {
    lks_dim low, high;
    int64_t step;
} span;

static lks_dim shifted(lks_dim dim, int64_t by) {
    dim.offset += by;
    return dim;
}

static lks_dim position(lks_elaborator *e, lks_object bound, lks_dim whole, int64_t shift, lks_dim otherwise) {
    if (bound.kind == LKS_KIND_NONE) return otherwise;
    lks_dim at = lks_to_size(e, bound, "a slice's bound");
    if (lks_always_at_most(e, at, lks_fixed(-1)) && !lks_dim_add(whole, at, &at))
        lks_reject(e, "this slice mixes batch and local_batch; use one of them");
    at = shifted(at, shift);
    /* A bound that just reaches an end stays as it is, and so holds for one more named size. */
    if (!lks_always_at_most(e, lks_fixed(0), at) && lks_always_at_most(e, at, lks_fixed(0))) return lks_fixed(0);
    return !lks_always_at_most(e, at, whole) && lks_always_at_most(e, whole, at) ? whole : at;
}

static int64_t step_of(lks_elaborator *e, const lks_slice_bounds *bounds) {
    const int64_t step = bounds->step.kind == LKS_KIND_NONE ? 1 : lks_to_integer(e, bounds->step, "a slice's step");
    if (step == 0) lks_reject(e, "a slice's step can't be 0; leave it out for 1");
    return step;
}

static span span_of(lks_elaborator *e, const lks_slice_bounds *bounds, lks_dim whole) {
    const int64_t step = step_of(e, bounds);
    return (span){.low = position(e, step > 0 ? bounds->start : bounds->stop, whole, step < 0, lks_fixed(0)),
                  .high = position(e, step > 0 ? bounds->stop : bounds->start, whole, step < 0, whole),
                  .step = step};
}

static lks_dim width_of(lks_elaborator *e, const span *s) {
    lks_dim width;
    if (lks_always_at_most(e, s->high, s->low)) return lks_fixed(0);
    if (!lks_dim_subtract(s->high, s->low, &width) || width.scale < 0)
        lks_reject(e, "the size of this slice is not of the form a * batch + b; count both bounds from the same end");
    return width;
}

static lks_dim count_of(lks_elaborator *e, const span *s) {
    const lks_dim width = width_of(e, s);
    const int64_t stride = s->step < 0 ? -s->step : s->step;
    if (width.scale % stride != 0)
        lks_reject(e,
                   "with this step, the size of a slice of %s items is not of the form a * batch + b; mask the rows "
                   "with where() instead",
                   lks_dim_text(e->arena, width));
    return (lks_dim){width.symbol, width.scale / stride, width.offset / stride + (width.offset % stride > 0)};
}

lks_object lks_slice_list(lks_elaborator *e, lks_list list, const lks_slice_bounds *bounds) {
    const span s = span_of(e, bounds, lks_fixed(list.count));
    if (s.low.symbol || s.high.symbol) lks_reject(e, "a list is sliced at compile time; cast it to a tensor first");
    const int count = (int)count_of(e, &s).offset;
    lks_object *items = LKS_NEW(e->arena, lks_object, count);
    for (int i = 0; i < count; i++) items[i] = list.items[(s.step > 0 ? s.low.offset : s.high.offset - 1) + i * s.step];
    return lks_of_list(e, items, count);
}

static lks_value *dynamic_slice(lks_elaborator *e, lks_value *x, int axis, lks_value *start, lks_dim size) {
    return lks_emit(&e->b, LKS_OP_DYNAMIC_SLICE, x, start, NULL, &(lks_attrs){.axis = axis, .size = size});
}

/* `start`, once an axis of size `whole` is found to have `needed` items. A failure names the last of them. */
static lks_value *start_after_check(lks_elaborator *e, int64_t start, int64_t needed, lks_dim whole) {
    lks_value *last = lks_to_index(e, lks_of_integer(needed - 1), whole);
    return lks_binary(&e->b, LKS_OP_SUB, last, lks_integer(&e->b, last->type.dtype, needed - 1 - start));
}

lks_value *lks_window_at(lks_elaborator *e, lks_value *x, int axis, lks_object start, lks_dim size) {
    const lks_dim whole = x->type.dims[axis];
    if (lks_is_negative(e, start)) start = lks_apply_binary(e, LKS_OP_ADD, start, lks_of_size(whole));
    lks_dim last;
    if (!lks_dim_subtract(whole, size, &last) || (!last.symbol && last.offset < 0))
        lks_reject(e, "%s has no %s items in a row on axis %d; take fewer", lks_type_of(e, x),
                   lks_dim_text(e->arena, size), axis);
    const bool begins_inside = start.kind == LKS_KIND_INTEGER && lks_always_at_most(e, lks_fixed(0), start.size);
    if (begins_inside && lks_always_at_most(e, start.size, last)) return lks_slice(&e->b, x, axis, start.size, size, 1);
    if (begins_inside && whole.symbol && !start.size.symbol && !size.symbol && size.offset > 0)
        return dynamic_slice(e, x, axis,
                             start_after_check(e, start.size.offset, start.size.offset + size.offset, whole), size);
    return dynamic_slice(e, x, axis, lks_to_index(e, start, shifted(last, 1)), size);
}

lks_value *lks_guard_size(lks_elaborator *e, lks_value *x, int axis) {
    const lks_dim size = x->type.dims[axis];
    if (lks_always_at_most(e, lks_fixed(0), size)) return x;
    return dynamic_slice(e, x, axis, start_after_check(e, 0, -size.offset, shifted(size, -size.offset)), size);
}

static bool waits_for_the_step(lks_object bound) {
    return bound.kind == LKS_KIND_QUANTITY ||
           (bound.kind == LKS_KIND_TENSOR && !lks_made_by(bound.value, LKS_OP_CONSTANT));
}

lks_value *lks_slice_axis(lks_elaborator *e, lks_value *x, int axis, const lks_slice_bounds *bounds) {
    span s = {.step = step_of(e, bounds)};
    if (waits_for_the_step(bounds->start) || waits_for_the_step(bounds->stop)) {
        int64_t width = 0;
        lks_specialise_for(e, bounds->start);
        if (s.step < 0 || !lks_constant_difference(e, bounds->stop, bounds->start, &width) || width < 0)
            lks_reject(e, "a slice's size must be known at compile time; with a run-time start, write x[t:t + n] or "
                          "slice(x, t, n, axis)");
        s.high = lks_fixed(width);
        x = lks_window_at(e, x, axis, bounds->start, s.high);
    } else {
        s = span_of(e, bounds, x->type.dims[axis]);
    }
    const lks_dim count = count_of(e, &s);
    if (lks_dim_is(count, 0)) return lks_slice(&e->b, x, axis, lks_fixed(0), count, 1);
    if (!lks_always_at_most(e, lks_fixed(0), s.low) || !lks_always_at_most(e, s.high, x->type.dims[axis])) {
        const lks_dim width = width_of(e, &s);
        x = lks_window_at(e, x, axis, lks_of_size(s.low), width);
        s = (span){.high = width, .step = s.step};
    }
    return lks_slice(&e->b, x, axis, s.step > 0 ? s.low : shifted(s.high, -1), count, s.step);
}
