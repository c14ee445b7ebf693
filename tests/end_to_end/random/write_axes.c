/* Rules for views, indexing, and the ops that run along axes. */
#include "tests/end_to_end/random/writer.h"

#include <inttypes.h>

static lks_dim plus(lks_dim dim, int64_t more) {
    dim.offset += more;
    return dim;
}

static const char *subscripted(writer *w, term x, int axis, const char *subscript) {
    return TEXT("%s[%.*s%s]", x.text, 3 * axis, ":, :, :, :, :, :, :, ", subscript);
}

/* An axis that always has items, or -1. */
static int filled_axis(writer *w, const lks_type *type) {
    const int axis = type->rank > 0 ? draw(w, type->rank) : -1;
    return axis < 0 || may_be_empty(type->dims[axis]) ? -1 : axis;
}

term write_transpose(writer *w, term x) {
    lks_axes order = lks_axis_range(0, x.type.rank);
    for (int i = 1; i < order.count; i++) {
        const int other = draw(w, i + 1);
        order.at[i] = order.at[other];
        order.at[other] = i;
    }
    const term result = transposed(w, x, order);
    return result.text == x.text ? NO_TERM : result;
}

static bool merge_axes(lks_type *type, int axis) {
    lks_dim merged;
    if (axis + 1 >= type->rank || (type->dims[axis].symbol && type->dims[axis].offset < 0) ||
        type->dims[axis + 1].offset < 0 || !lks_dim_multiply(type->dims[axis], type->dims[axis + 1], &merged))
        return false;
    *type = lks_with_dim(lks_remove_axis(*type, axis), axis, merged);
    return true;
}

static bool split_axis(writer *w, lks_type *type, int axis) {
    const lks_dim dim = type->dims[axis];
    for (int tries = 0; tries < 6; tries++) {
        const int factor = 2 + draw(w, 7);
        if (dim.scale % factor != 0 || dim.offset % factor != 0 || dim.offset < 0) continue;
        *type = lks_with_dim(*type, axis, (lks_dim){dim.symbol, dim.scale / factor, dim.offset / factor});
        *type = lks_insert_axis(*type, axis + draw(w, 2), lks_fixed(factor));
        return true;
    }
    return false;
}

/* Both a merge and a split make a reshape that keeps no axis whole. */
term write_reshape(writer *w, term x) {
    if (x.type.rank == 0) return NO_TERM;
    lks_type type = x.type;
    const int axis = draw(w, type.rank);
    const bool merged = !one_in(w, 3) && merge_axes(&type, axis);
    const bool split = (!merged || one_in(w, 2)) && split_axis(w, &type, axis);
    return merged || split ? TERM(type, "reshape(%s, %s)", x.text, shape_text(w, &type)) : NO_TERM;
}

term write_new_axis(writer *w, term x) {
    const int axis = draw(w, x.type.rank + 1);
    const term thin = {subscripted(w, x, axis, "None"), lks_insert_axis(x.type, axis, lks_fixed(1))};
    const lks_type type = lks_with_dim(thin.type, axis, draw_dim(w));
    if (!fits(w, &type)) return NO_TERM;
    switch (draw(w, 5)) {
    case 0: return thin;
    case 1: return TERM(type, "broadcast_to(%s, %s)", thin.text, shape_text(w, &type));
    case 2:
        return TERM(lks_insert_axis(lks_with_dtype(x.type, LKS_F32), x.type.rank, type.dims[axis]), "one_hot(%s, %s)",
                    converted(w, x, LKS_I32).text, size_text(w, type.dims[axis]));
    default: break;
    }
    lks_type line = type;
    for (int i = 0; i < line.rank; i++)
        if (i != axis && !one_in(w, 3)) line.dims[i] = lks_fixed(1);
    return TERM(type, "%s %s %s", thin.text, type.dtype == LKS_BOOL ? "!=" : ONE_OF(w, "+", "*"), operand(w, line));
}

term write_slice(writer *w, term x) {
    const int axis = filled_axis(w, &x.type);
    if (axis < 0) return NO_TERM;
    lks_dim size = x.type.dims[axis];
    const char *range = "::-1";
    if (!size.symbol) {
        const int64_t first = draw(w, (size.offset + 1) / 2), last = size.offset - 1 - draw(w, (size.offset + 1) / 2);
        const int step = one_in(w, 2) ? 1 : 1 + draw(w, 3);
        range = TEXT("%" PRId64 ":%" PRId64 ":%d", first, last + 1, step);
        if (one_in(w, 4)) range = TEXT("%" PRId64 ":%s:-%d", last, first ? TEXT("%" PRId64, first - 1) : "", step);
        size = lks_fixed((last - first) / step + 1);
    } else if (size.scale % 2 == 0 && size.offset == 0) {
        range = ONE_OF(w, "::2", "1::2", TEXT(":%s // 2", size_text(w, size)), TEXT("%s // 2:", size_text(w, size)));
        size.scale /= 2;
    } else if (one_in(w, 4)) {
        range = ONE_OF(w, ":1", "-1:");
        size = lks_fixed(1);
    } else if (!one_in(w, 3)) {
        range = ONE_OF(w, "1:", ":-1");
        size = plus(size, -1);
    }
    return (term){subscripted(w, x, axis, range), lks_with_dim(x.type, axis, size)};
}

term write_pad(writer *w, term x) {
    if (x.type.rank == 0) return NO_TERM;
    lks_type type = x.type;
    const char *widths = "";
    for (int i = 0; i < type.rank; i++) {
        const int most = one_in(w, type.dims[i].symbol ? 4 : 2) ? 4 : 1, before = draw(w, most), after = draw(w, most);
        type.dims[i] = plus(type.dims[i], before + after);
        widths = TEXT("%s%s[%d, %d]", widths, i ? ", " : "", before, after);
    }
    const char *fill = one_in(w, 4) ? operand(w, lks_scalar_type(type.dtype)) : number(w, type.dtype);
    return TERM(type, "pad(%s, [%s], %s)", x.text, widths, fill);
}

term write_concat(writer *w, term x) {
    const bool stacks = x.type.rank == 0 || one_in(w, 4);
    const int axis = draw(w, x.type.rank + stacks), count = one_in(w, 8) ? 5 : 2 + draw(w, 2);
    lks_type type = stacks ? lks_insert_axis(x.type, axis, lks_fixed(count)) : x.type;
    const char *parts = x.text;
    for (int i = 1; i < count; i++) {
        lks_type part = x.type;
        if (!stacks && one_in(w, 2)) part.dims[axis] = draw_dim(w);
        if (!stacks && !lks_dim_add(type.dims[axis], part.dims[axis], &type.dims[axis])) return NO_TERM;
        if (!fits(w, &type)) return NO_TERM;
        const char *next = operand(w, part);
        parts = one_in(w, 2) ? TEXT("%s, %s", parts, next) : TEXT("%s, %s", next, parts);
    }
    return TERM(type, "%s([%s], %d)", stacks ? "stack" : "concat", parts, axis);
}

term write_index(writer *w, term x) {
    const int axis = filled_axis(w, &x.type);
    if (axis < 0) return NO_TERM;
    const lks_dim whole = x.type.dims[axis];
    const lks_type scalar = lks_scalar_type(LKS_I32), rest = lks_remove_axis(x.type, axis);
    if (one_in(w, 4)) return (term){subscripted(w, x, axis, ONE_OF(w, "0", "-1")), rest};
    if (whole.symbol || !one_in(w, 3)) return (term){subscripted(w, x, axis, indices(w, scalar, whole)), rest};
    const int size = 1 + draw(w, whole.offset);
    return TERM(lks_with_dim(x.type, axis, lks_fixed(size)), "slice(%s, %s, %d, %d)", x.text,
                indices(w, scalar, plus(whole, 1 - size)), size, axis);
}

term write_take(writer *w, term x) {
    const int axis = filled_axis(w, &x.type);
    if (axis < 0) return NO_TERM;
    const lks_dim whole = x.type.dims[axis];
    const lks_type line = {LKS_I32, 1, {draw_dim(w)}};
    lks_type type = lks_with_dim(x.type, axis, one_in(w, 4) ? lks_fixed(1) : line.dims[0]);
    if (!fits(w, &type)) return NO_TERM;
    if (one_in(w, 2)) return TERM(type, "take_along_axis(%s, %s, %d)", x.text, indices(w, type, whole), axis);
    type.dims[axis] = line.dims[0];
    if (axis + 1 < type.rank && !type.dims[axis + 1].symbol && type.dims[axis + 1].offset > 0 && one_in(w, 3)) {
        const char *both = TEXT("%s, %s", indices(w, line, whole), indices(w, line, type.dims[axis + 1]));
        return (term){subscripted(w, x, axis, both), lks_remove_axis(type, axis + 1)};
    }
    if (one_in(w, 2)) return TERM(type, "take(%s, %s, %d)", x.text, indices(w, line, whole), axis);
    const lks_type grid = lks_insert_axis(line, 1, lks_fixed(1 + draw(w, 4)));
    return (term){subscripted(w, x, axis, indices(w, grid, whole)), lks_insert_axis(type, axis + 1, grid.dims[1])};
}

term write_update(writer *w, term x) {
    const int axis = filled_axis(w, &x.type);
    if (axis < 0) return NO_TERM;
    return TERM(x.type, "update(%s, %s, %s, %d)", x.text, indices(w, lks_scalar_type(LKS_I32), x.type.dims[axis]),
                operand(w, lks_remove_axis(x.type, axis)), axis);
}

term write_scatter(writer *w, term x) {
    if (x.type.rank == 0) return NO_TERM;
    x = as_number(w, x);
    const bool is_table = one_in(w, 2);
    const lks_type other = lks_with_dim(x.type, 0, draw_dim(w));
    const lks_type table = is_table ? x.type : other, ids = {LKS_I32, 1, {(is_table ? other : x.type).dims[0]}};
    if (may_be_empty(table.dims[0]) || !fits(w, &other)) return NO_TERM;
    const char *second = operand(w, other);
    return TERM(table, "%s(%s, %s, %s)", ONE_OF(w, "scatter_add", "scatter_add", "scatter"), is_table ? x.text : second,
                indices(w, ids, table.dims[0]), is_table ? second : x.text);
}

static const char *reduction_for(writer *w, lks_dtype dtype) {
    if (dtype == LKS_BOOL) return ONE_OF(w, "any", "all", "max");
    if (!lks_is_float(dtype)) return ONE_OF(w, "sum", "sum", "max", "min");
    return ONE_OF(w, "sum", "sum", "mean", "mean", "var", "max", "min");
}

term write_reduction(writer *w, term x) {
    const bool keeps = one_in(w, 3), searches = one_in(w, 7);
    lks_axes axes = {0};
    for (int axis = 0; axis < x.type.rank; axis++)
        if (one_in(w, 2)) axes.at[axes.count++] = axis;
    if (axes.count == 0) return NO_TERM;
    lks_type type = searches ? lks_with_dtype(x.type, LKS_I32) : x.type;
    for (int i = axes.count; i-- > 0;) {
        const lks_dim dim = type.dims[axes.at[i]];
        if (lks_dim_is(dim, 0) || (may_be_empty(dim) && !w->wild))
            return TERM(lks_scalar_type(as_float(w, x).type.dtype), "sum(%s)", as_float(w, x).text);
        type = keeps ? lks_with_dim(type, axes.at[i], lks_fixed(1)) : lks_remove_axis(type, axes.at[i]);
    }
    const char *how = searches ? ONE_OF(w, "argmax", "argmin") : reduction_for(w, type.dtype);
    const term reduced = TERM(type, "%s(%s, %s%s)", how, x.text, axes_text(w, axes), keeps ? ", keepdims=true" : "");
    if (searches || type.dtype == LKS_BOOL || one_in(w, 2)) return reduced;
    /* Back along the same axes, or along others of the same sizes. */
    return TERM(x.type, "%s %s %s", x.text, ONE_OF(w, "-", "*"),
                keeps ? reduced.text : fitted(w, reduced, x.type).text);
}

term write_sequence(writer *w, term x) {
    if (x.type.rank == 0) return NO_TERM;
    x = as_number(w, x);
    const int axis = draw(w, x.type.rank), sorted = draw(w, 2);
    const lks_dim whole = x.type.dims[axis];
    const lks_type type = sorted ? x.type : lks_with_dtype(x.type, LKS_I32);
    if (one_in(w, 2)) return TERM(x.type, "cumsum(%s, %d)", x.text, axis);
    if (may_be_empty(whole) || !one_in(w, 3)) {
        const term all = TERM(type, "%s(%s, %d, %s)", sorted ? "sort" : "argsort", x.text, axis, number(w, LKS_BOOL));
        if (whole.symbol || whole.offset == 0 || one_in(w, 2)) return all;
        const int first = draw(w, whole.offset), count = 1 + draw(w, whole.offset - first);
        return (term){subscripted(w, all, axis, TEXT("%d:%d", first, first + count)),
                      lks_with_dim(type, axis, lks_fixed(count))};
    }
    const int k = whole.symbol ? 1 : 1 + draw(w, whole.offset);
    return TERM(lks_with_dim(type, axis, lks_fixed(k)), "top_k(%s, %d, %d)[%d]", x.text, k, axis, !sorted);
}
