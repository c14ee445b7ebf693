/* Reading and writing at run-time indices. */
#include "frontend/elaborate/builtins/builtins.h"

LKS_BUILTIN(take) {
    lks_value *table = lks_to_tensor(e, args[0]);
    return lks_of_tensor(lks_take(e, table, args[1], lks_to_axis(e, args[2], &table->type, 0)));
}

static lks_value *indices_along(lks_elaborator *e, const lks_value *x, lks_object indices, int axis) {
    lks_value *ids = lks_to_indices(e, indices, x->type.dims[axis]);
    if (ids->type.rank != x->type.rank)
        lks_reject(e, "this needs as many axes in the ids as in %s, and they are %s; add one as in ids[:, None]",
                   lks_type_of(e, x), lks_type_of(e, ids));
    return ids;
}

LKS_BUILTIN(take_along_axis) {
    lks_value *x = lks_to_tensor(e, args[0]);
    const int axis = lks_to_axis(e, args[2], &x->type, 0);
    lks_value *ids = indices_along(e, x, args[1], axis);
    lks_type shape = x->type;
    for (int i = 0; i < shape.rank; i++)
        if (i != axis && lks_dim_is(shape.dims[i], 1)) shape.dims[i] = ids->type.dims[i];
    x = lks_byte_range(e, x, &shape, "the tensor");
    shape.dims[axis] = ids->type.dims[axis];
    ids = lks_byte_range(e, ids, &shape, "`ids`");
    return lks_of_tensor(lks_emit(&e->b, LKS_OP_TAKE_ALONG, x, ids, NULL, &(lks_attrs){.axis = axis}));
}

LKS_BUILTIN(add_along_axis) {
    lks_value *x = lks_coerce(e, args[0], lks_common_dtype(e, (lks_object[]){args[0], args[2]}, 2));
    lks_require_accepted(e, LKS_OP_ADD, &x->type);
    const int axis = lks_to_axis(e, args[3], &x->type, 0);
    lks_value *ids = indices_along(e, x, args[1], axis);
    const lks_type type = lks_with_dim(x->type, axis, ids->type.dims[axis]);
    ids = lks_byte_range(e, ids, &type, "`ids`");
    lks_value *values = lks_coerce_to(e, args[2], &type, "`values`");
    return lks_of_tensor(lks_emit(&e->b, LKS_OP_SCATTER_ALONG, x, values, ids, &(lks_attrs){.axis = axis}));
}

LKS_BUILTIN(scatter) {
    lks_value *table = lks_coerce(e, args[0], lks_common_dtype(e, (lks_object[]){args[0], args[2]}, 2));
    lks_require_accepted(e, self->op, &table->type);
    lks_value *ids = lks_to_indices(e, args[1], table->type.dims[lks_to_axis(e, lks_of_integer(0), &table->type, 0)]);
    lks_type type = lks_with_dtype(ids->type, table->type.dtype);
    for (int i = 1; i < table->type.rank; i++) type = lks_insert_axis(type, type.rank, table->type.dims[i]);
    if (type.rank < 0) lks_reject(e, "a tensor has at most %d axes; merge some", LKS_MAX_RANK);
    lks_value *rows = lks_coerce_to(e, args[2], &type, "`rows`");
    return lks_of_tensor(lks_emit(&e->b, self->op, table, rows, ids, NULL));
}

LKS_BUILTIN(update) {
    lks_value *x = lks_coerce(e, args[0], lks_common_dtype(e, (lks_object[]){args[0], args[2]}, 2));
    const int axis = lks_to_axis(e, args[3], &x->type, 0);
    const lks_type type = lks_remove_axis(x->type, axis);
    lks_value *index = lks_to_index(e, args[1], x->type.dims[axis]);
    return lks_of_tensor(lks_update_index(&e->b, x, axis, index, lks_coerce_to(e, args[2], &type, "the new slice")));
}

LKS_BUILTIN(slice) {
    lks_value *x = lks_to_tensor(e, args[0]);
    const lks_dim size = lks_to_shape(e, lks_of_size(lks_to_size(e, args[2], "`size`")), LKS_I32).dims[0];
    return lks_of_tensor(lks_window_at(e, x, lks_to_axis(e, args[3], &x->type, 0), args[1], size));
}

const lks_builtin lks_gathering_builtins[] = {
    {"take", "table, ids, axis=0", .apply = take},
    {"take_along_axis", "x, ids, axis", .apply = take_along_axis},
    {"_add_along_axis", "x, ids, values, axis", .apply = add_along_axis},
    {"scatter_add", "table, ids, rows", scatter, LKS_OP_SCATTER_ADD},
    {"_scatter_set", "table, ids, rows", scatter, LKS_OP_SCATTER_SET},
    {"update", "x, t, value, axis=0", .apply = update},
    {"slice", "x, start, size, axis=0", .apply = slice},
    {0},
};
