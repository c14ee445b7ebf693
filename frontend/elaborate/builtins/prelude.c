/* What the functions of library/prelude need of the elaborator. No other file sees a name that begins with `_`. */
#include "frontend/elaborate/builtins/builtins.h"

LKS_BUILTIN(is_list) {
    return lks_of_bool(args[0].kind == LKS_KIND_LIST);
}

LKS_BUILTIN(is_number) {
    return lks_of_bool(lks_is_number(args[0]));
}

/* The items as tensors of one element type, unless all are compile-time numbers. */
LKS_BUILTIN(operands) {
    const lks_list list = args[0].list;
    bool numbers = true;
    for (int i = 0; i < list.count; i++)
        numbers &=
            lks_is_known_number(list.items[i]) || (lks_is_number(list.items[i]) && lks_follows_named(e, list.items[i]));
    if (numbers) return args[0];
    const lks_dtype dtype = lks_common_dtype(e, args, 1);
    lks_value **values = LKS_NEW(e->arena, lks_value *, list.count);
    for (int i = 0; i < list.count; i++) values[i] = lks_coerce(e, list.items[i], dtype);
    return lks_of_values(e, values, list.count);
}

/* Floats to compute in. A number stays one. */
LKS_BUILTIN(wide) {
    lks_specialise_for(e, args[0]);
    if (lks_is_known_number(args[0])) return lks_of_float(lks_known_number(args[0]));
    return lks_of_tensor(lks_widen(&e->b, lks_to_float_tensor(e, args[0], "this")));
}

/* The way back from _wide(like). */
LKS_BUILTIN(narrow) {
    if (lks_is_known_number(args[1])) return args[0];
    return lks_of_tensor(lks_cast_object(e, args[0], lks_common_float_dtype(e, args + 1, 1, "this")));
}

LKS_BUILTIN(axis) {
    const lks_type type = lks_object_type(e, args[0]);
    return lks_of_integer(lks_to_axis(e, args[1], &type, 0));
}

LKS_BUILTIN(axes) {
    const lks_type type = lks_object_type(e, args[0]);
    const lks_axes axes = lks_to_axes(e, args[1], &type, (int)args[2].size.offset);
    lks_object items[LKS_MAX_RANK];
    for (int i = 0; i < axes.count; i++) items[i] = lks_of_integer(axes.at[i]);
    return lks_of_list(e, items, axes.count);
}

LKS_BUILTIN(indices) {
    return lks_of_tensor(lks_to_indices(e, args[0], args[1].size));
}

LKS_BUILTIN(slice_axis) {
    lks_value *x = lks_to_tensor(e, args[0]);
    const lks_slice_bounds bounds = {args[2], args[3], args[4]};
    return lks_of_tensor(lks_slice_axis(e, x, lks_to_axis(e, args[1], &x->type, 0), &bounds));
}

const lks_builtin lks_prelude_builtins[] = {
    {"_is_list", "x", .apply = is_list},
    {"_is_number", "x", .apply = is_number},
    {"_operands", "list", .apply = operands},
    {"_wide", "x", .apply = wide},
    {"_narrow", "y, like", .apply = narrow},
    {"_axis", "x, axis", .apply = axis},
    {"_axes", "x, axis, added=0", .apply = axes},
    {"_indices", "ids, size", .apply = indices},
    {"_slice_axis", "x, axis, start=None, stop=None, step=None", .apply = slice_axis},
    {0},
};
