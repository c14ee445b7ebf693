/* New tensors. */
#include "frontend/elaborate/builtins/builtins.h"

static lks_object filled(lks_elaborator *e, const lks_object *args, double number) {
    if (args[1].kind == LKS_KIND_INTEGER) lks_reject(e, "a shape is one list, as in [2, 3]; `dtype` follows it");
    return lks_of_tensor(lks_full(&e->b, lks_to_shape(e, args[0], lks_to_dtype(e, args[1], "`dtype`")), number));
}

LKS_BUILTIN(zeros) {
    return filled(e, args, 0);
}

LKS_BUILTIN(ones) {
    return filled(e, args, 1);
}

static lks_object filled_like(lks_elaborator *e, const lks_object *args, double number) {
    lks_type type = lks_object_type(e, args[0]);
    if (lks_is_given(args[1])) type.dtype = lks_to_dtype(e, args[1], "`dtype`");
    return lks_of_tensor(lks_full(&e->b, type, number));
}

LKS_BUILTIN(zeros_like) {
    return args[0].kind == LKS_KIND_SET ? lks_set_of_zeros(e, args[0]) : filled_like(e, args, 0);
}

LKS_BUILTIN(ones_like) {
    return filled_like(e, args, 1);
}

LKS_BUILTIN(full) {
    lks_value *value = lks_is_given(args[2]) ? lks_cast_object(e, args[1], lks_to_dtype(e, args[2], "`dtype`"))
                                             : lks_to_tensor(e, args[1]);
    const lks_type type = lks_to_shape(e, args[0], value->type.dtype);
    return lks_of_tensor(lks_byte_range(e, value, &type, "the value"));
}

typedef struct {
    lks_object start, step;
    lks_dim count;
} progression;

static progression progression_of(lks_elaborator *e, const lks_object *args) {
    const bool from_zero = !lks_is_given(args[1]);
    progression p = {.start = lks_of_size(from_zero ? lks_fixed(0) : lks_to_size(e, args[0], "the start"))};
    const lks_object stop = lks_of_size(lks_to_size(e, args[!from_zero], "the end"));
    p.step = lks_of_integer(lks_to_integer(e, args[2], "`step`"));
    if (lks_dim_is(p.step.size, 0)) lks_reject(e, "`step` can't be 0; leave it out for 1");
    const lks_object behind =
        lks_apply_binary(e, LKS_OP_FLOOR_DIV, lks_apply_binary(e, LKS_OP_SUB, p.start, stop), p.step);
    p.count = lks_to_size(e, lks_apply_unary(e, LKS_OP_NEG, behind), "the number of items");
    if (lks_always_at_most(e, p.count, lks_fixed(0))) p.count = lks_fixed(0);
    return p;
}

LKS_BUILTIN(arange) {
    const progression p = progression_of(e, args);
    lks_object items = lks_of_tensor(lks_iota(&e->b, lks_to_shape(e, lks_of_size(p.count), LKS_I32), 0));
    if (!lks_dim_is(p.step.size, 1)) items = lks_apply_binary(e, LKS_OP_MUL, items, p.step);
    return lks_dim_is(p.start.size, 0) ? items : lks_apply_binary(e, LKS_OP_ADD, items, p.start);
}

LKS_BUILTIN(range) {
    for (int i = 0; i < 2; i++)
        if (!lks_is_known(args[i]) && !(args[i].kind == LKS_KIND_TENSOR && lks_made_by(args[i].value, LKS_OP_CONSTANT)))
            lks_reject(e,
                       "range makes a list at compile time, so it can't take %s; write `for t in 0..n`, or arange(n)",
                       lks_describe(e, args[i]));
    const progression p = progression_of(e, args);
    lks_spend(e, p.count.offset);
    lks_object *items = LKS_NEW(e->arena, lks_object, p.count.offset);
    for (int i = 0; i < p.count.offset; i++) items[i] = lks_of_integer(p.start.size.offset + i * p.step.size.offset);
    return lks_of_list(e, items, (int)p.count.offset);
}

LKS_BUILTIN(one_hot) {
    lks_value *ids = lks_to_integers(e, args[0]);
    const int rank = ids->type.rank;
    const lks_dim n = lks_to_shape(e, lks_of_size(lks_to_size(e, args[1], "`n`")), LKS_I32).dims[0];
    lks_value *classes = lks_iota(&e->b, lks_insert_axis(ids->type, rank, n), rank);
    lks_value *hot =
        lks_binary(&e->b, LKS_OP_EQ, lks_broadcast(&e->b, ids, classes->type, lks_axis_range(0, rank)), classes);
    return lks_of_tensor(lks_cast(&e->b, hot, lks_to_dtype(e, args[2], "`dtype`")));
}

const lks_builtin lks_making_builtins[] = {
    {"zeros", "shape, dtype=f32", .apply = zeros},
    {"ones", "shape, dtype=f32", .apply = ones},
    {"full", "shape, value, dtype=None", .apply = full},
    {"zeros_like", "x, dtype=None", .apply = zeros_like},
    {"ones_like", "x, dtype=None", .apply = ones_like},
    {"arange", "n, stop=None, step=1", .apply = arange},
    {"range", "n, stop=None, step=1", .apply = range},
    {"one_hot", "ids, n, dtype=f32", .apply = one_hot},
    {0},
};
