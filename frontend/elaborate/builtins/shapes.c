/* Ops that rearrange elements. */
#include "frontend/elaborate/builtins/builtins.h"

#include <math.h>
#include <string.h>

enum { ANY_SIZE = 1021 }; /* that no offset cancels */

/* The element count, with `symbol` at `value` and any other symbol at that size. */
static double count_at(const lks_type *type, lks_symbol symbol, double value) {
    double count = 1;
    for (int i = 0; i < type->rank; i++) {
        const lks_dim dim = lks_is_flat(type->dims[i]) ? lks_per_row(type->dims[i]) : type->dims[i];
        count *= (double)dim.scale * (dim.symbol == symbol ? value : ANY_SIZE) + (double)dim.offset;
        if (lks_is_flat(type->dims[i])) count *= symbol == LKS_BATCH ? value : ANY_SIZE;
    }
    return count;
}

/* The size for -1 is affine in some symbol, so two points give it. `to` has a 1 in its place. */
static void solve_for_axis(const lks_type *from, lks_type *to, int axis) {
    const double low = 1009, high = 2 * low;
    for (lks_symbol symbol = LKS_BATCH; symbol <= LKS_LAST_FLAT; symbol++) {
        const lks_dim unit = lks_symbolic(symbol), varied = lks_is_flat(unit) ? lks_per_row(unit) : unit;
        const double rows = lks_is_flat(unit) ? ANY_SIZE : 1;
        const double first = count_at(from, varied.symbol, low) / count_at(to, varied.symbol, low) / rows;
        const double second = count_at(from, varied.symbol, high) / count_at(to, varied.symbol, high) / rows;
        const double scale = nearbyint((second - first) / low), offset = nearbyint(2 * first - second);
        if (!(scale >= 0 && scale + fabs(offset) <= (double)LKS_MAX_ELEMENTS)) continue;
        const lks_type solved =
            lks_with_dim(*to, axis, (lks_dim){scale > 0 ? symbol : LKS_FIXED, (int64_t)scale, (int64_t)offset});
        if (!lks_same_count(from, &solved)) continue;
        *to = solved;
        return;
    }
}

LKS_BUILTIN(reshape) {
    lks_value *x = lks_to_tensor(e, args[0]);
    const lks_list written = lks_one_or_many(e, args[1]);
    lks_object *sizes = LKS_NEW(e->arena, lks_object, written.count);
    int unknown = -1;
    for (int i = 0; i < written.count; i++) {
        const bool open = lks_identical(e, written.items[i], lks_of_integer(-1));
        if (open && unknown >= 0) lks_reject(e, "a shape can hold only one -1; state the other size");
        if (open) unknown = i;
        sizes[i] = open ? lks_of_integer(1) : written.items[i];
    }
    lks_type type = lks_to_shape(e, lks_of_list(e, sizes, written.count), x->type.dtype);
    if (unknown >= 0) solve_for_axis(&x->type, &type, unknown);
    if (!lks_same_count(&x->type, &type))
        lks_reject(e, "%s can't be reshaped to %s, which holds another number of elements; %s", lks_type_of(e, x),
                   lks_object_text(e, args[1]),
                   lks_is_fixed(&x->type) || !lks_is_fixed(&type)
                       ? "change a size, or write -1 for one"
                       : "it must fit every batch, so write `batch` for the rows");
    return lks_of_tensor(lks_reshape(&e->b, x, type));
}

LKS_BUILTIN(transpose) {
    lks_value *x = lks_to_tensor(e, args[0]);
    lks_axes order = {.count = x->type.rank};
    for (int i = 0; i < order.count; i++) order.at[i] = order.count - 1 - i;
    if (lks_is_given(args[1])) {
        const lks_list listed = lks_to_list(e, args[1], "`axes`");
        for (int i = 0; i < order.count && i < listed.count; i++)
            order.at[i] = lks_to_axis(e, listed.items[i], &x->type, 0);
        if (listed.count != order.count || lks_other_axes(&order, order.count).count > 0)
            lks_reject(e, "%s is not an order for the axes of %s; name each of the %d once",
                       lks_object_text(e, args[1]), lks_type_of(e, x), order.count);
    }
    return lks_of_tensor(lks_transpose(&e->b, x, order));
}

LKS_BUILTIN(broadcast_to) {
    lks_value *x = lks_to_tensor(e, args[0]);
    const lks_type type = lks_to_shape(e, args[1], x->type.dtype);
    return lks_of_tensor(lks_byte_range(e, x, &type, "the tensor"));
}

static lks_value **parts_of(lks_elaborator *e, const lks_builtin *self, lks_object list) {
    if (list.kind != LKS_KIND_LIST || list.list.count == 0)
        lks_reject(e, "%s takes a list of at least one tensor, not %s; write %s([a, b])", self->name,
                   lks_describe(e, list), self->name);
    const lks_dtype dtype = lks_common_dtype(e, &list, 1);
    lks_value **parts = LKS_NEW(e->arena, lks_value *, list.list.count);
    for (int i = 0; i < list.list.count; i++) parts[i] = lks_coerce(e, list.list.items[i], dtype);
    return parts;
}

LKS_BUILTIN(concat) {
    lks_value **parts = parts_of(e, self, args[0]);
    const lks_type first = parts[0]->type;
    if (first.rank == 0) lks_reject(e, "scalars have no axis to join along; use stack()");
    const int axis = lks_to_axis(e, args[1], &first, 0);
    for (int i = 0; i < args[0].list.count; i++) {
        const lks_type resized = lks_with_dim(parts[i]->type, axis, first.dims[axis]);
        if (!lks_same_shape(&first, &resized))
            lks_reject(e, "%s and %s can't be joined along axis %d; their other sizes must be equal, so check `axis`",
                       lks_type_text(e->arena, &first), lks_type_of(e, parts[i]), axis);
        parts[i] = lks_guard_size(e, parts[i], axis);
    }
    return lks_of_tensor(
        lks_emit_node(&e->b, LKS_OP_CONCAT, parts, args[0].list.count, &(lks_attrs){.axis = axis})->results[0]);
}

LKS_BUILTIN(stack) {
    lks_value **parts = parts_of(e, self, args[0]);
    return lks_of_tensor(lks_stack(e, parts, args[0].list.count, lks_to_axis(e, args[1], &parts[0]->type, 1)));
}

typedef enum { CONSTANT, EDGE, WRAP, REFLECT, SYMMETRIC, PAD_MODES } pad_mode;

static pad_mode read_pad_mode(lks_elaborator *e, lks_object mode) {
    static const char *const names[PAD_MODES] = {"constant", "edge", "wrap", "reflect", "symmetric"};
    for (pad_mode i = 0; i < PAD_MODES; i++)
        if (strcmp(lks_to_string(e, mode, "`mode`"), names[i]) == 0) return i;
    lks_reject(e, "`mode` must be \"constant\", \"edge\", \"wrap\", \"reflect\" or \"symmetric\", not %s",
               lks_describe(e, mode));
}

/* The items that stand at `places`, which may lie beyond either end of an axis of this size. */
static lks_value *items_at(lks_builder *b, lks_value *places, lks_value *size, pad_mode mode) {
    lks_value *last = lks_with_number(b, LKS_OP_SUB, size, 1);
    if (mode == EDGE) return lks_binary(b, LKS_OP_MINIMUM, lks_with_number(b, LKS_OP_MAXIMUM, places, 0), last);
    if (mode == WRAP) return lks_binary(b, LKS_OP_MOD, places, size);
    lks_value *half = mode == REFLECT ? last : size, *period = lks_binary(b, LKS_OP_ADD, half, half);
    lks_value *phase = lks_binary(b, LKS_OP_MOD, places, period);
    lks_value *mirrored = lks_binary(b, LKS_OP_SUB, lks_binary(b, LKS_OP_ADD, half, last), phase);
    return lks_binary(b, LKS_OP_MINIMUM, phase, mirrored);
}

/* `attrs` are those of a `pad` op. */
static lks_value *pad_with_items(lks_elaborator *e, lks_value *x, const lks_attrs *attrs, pad_mode mode) {
    lks_builder *b = &e->b;
    const lks_dim size = x->type.dims[attrs->axis];
    if (lks_dim_is(size, 0)) lks_reject(e, "axis %d of %s has no items to pad with", attrs->axis, lks_type_of(e, x));
    lks_value *places = lks_iota(b, (lks_type){LKS_I64, 1, {attrs->size}}, 0);
    places = lks_binary(b, LKS_OP_SUB, places, lks_size(b, attrs->start, LKS_I64));
    return lks_take(e, x, lks_of_tensor(items_at(b, places, lks_size(b, size, LKS_I64), mode)), attrs->axis);
}

LKS_BUILTIN(pad) {
    const pad_mode mode = read_pad_mode(e, args[3]);
    lks_value *x = lks_to_tensor(e, args[0]);
    const lks_type scalar = lks_scalar_type(x->type.dtype);
    lks_value *fill = lks_coerce_to(e, args[2], &scalar, "`value`");
    const lks_list widths = lks_to_list(e, args[1], "`widths`");
    bool paired = widths.count == x->type.rank;
    for (int i = 0; i < widths.count; i++)
        paired &= widths.items[i].kind == LKS_KIND_LIST && widths.items[i].list.count == 2;
    if (!paired)
        lks_reject(e, "%s does not fit %s; give [before, after] for each of its axes", lks_object_text(e, args[1]),
                   lks_type_of(e, x));
    for (int axis = 0; axis < widths.count; axis++) {
        const lks_type pair = lks_to_shape(e, widths.items[axis], LKS_I32);
        if (lks_dim_is(pair.dims[0], 0) && lks_dim_is(pair.dims[1], 0)) continue;
        lks_attrs attrs = {.axis = axis, .start = pair.dims[0], .step = 1};
        if (!lks_always_at_most(e, lks_fixed(0), pair.dims[0]) || !lks_always_at_most(e, lks_fixed(0), pair.dims[1]) ||
            !lks_dim_add(pair.dims[0], pair.dims[1], &attrs.size) ||
            !lks_dim_add(attrs.size, x->type.dims[axis], &attrs.size))
            lks_reject(e, "axis %d of %s can't be padded by %s for every batch; give sizes of 0 or more", axis,
                       lks_type_of(e, x), lks_object_text(e, widths.items[axis]));
        x = lks_guard_size(e, x, axis);
        x = mode == CONSTANT ? lks_emit(&e->b, LKS_OP_PAD, x, fill, NULL, &attrs) : pad_with_items(e, x, &attrs, mode);
    }
    return lks_of_tensor(x);
}

const lks_builtin lks_shape_builtins[] = {
    {"reshape", "x, shape", .apply = reshape},
    {"transpose", "x, axes=None", .apply = transpose},
    {"broadcast_to", "x, shape", .apply = broadcast_to},
    {"concat", "list, axis=0", .apply = concat},
    {"stack", "list, axis=0", .apply = stack},
    {"pad", "x, widths, value=0, mode=\"constant\"", .apply = pad},
    {0},
};
