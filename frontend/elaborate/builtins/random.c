/* Random ops keep no state: each is a function of a key, a tick and the element's index. */
#include "frontend/elaborate/builtins/builtins.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

lks_value *lks_random_key(lks_builder *b, const char *owner, int ordinal) {
    const XXH64_hash_t hash = XXH3_64bits_withSeed(owner, strlen(owner), (XXH64_hash_t)ordinal);
    lks_value *seed = lks_emit(b, LKS_OP_SEED, NULL, NULL, NULL, NULL);
    return lks_binary(b, LKS_OP_ADD, seed, lks_integer(b, LKS_I64, (int64_t)hash));
}

/* The call count and the loops' counters, as the digits of one number in a large odd base, modulo 2^64. */
static lks_value *tick_within(lks_elaborator *e, const lks_open_loop *loop) {
    if (!loop) return lks_emit(&e->b, LKS_OP_CALL_COUNT, NULL, NULL, NULL, NULL);
    lks_value *outer = tick_within(e, loop->outer);
    outer = lks_binary(&e->b, LKS_OP_MUL, outer, lks_integer(&e->b, LKS_I64, INT64_C(0x5851F42D4C957F2D)));
    return lks_binary(&e->b, LKS_OP_ADD, outer, lks_cast(&e->b, loop->counter, LKS_I64));
}

static lks_value *draw(lks_elaborator *e, lks_object shape) {
    const lks_attrs attrs = {.type = lks_to_shape(e, shape, LKS_F32)};
    lks_value *key =
        lks_random_key(&e->b, lks_format(e->arena, "step %s", e->step ? e->step->name : ""), e->random_count++);
    return lks_emit(&e->b, LKS_OP_UNIFORM, key, tick_within(e, e->loop), NULL, &attrs);
}

LKS_BUILTIN(uniform) {
    const lks_dtype dtype = lks_common_float_dtype(e, args + 1, 2, self->name);
    lks_value *x = lks_cast(&e->b, draw(e, args[0]), dtype);
    const lks_object low = args[1].kind == LKS_KIND_LIST ? lks_of_tensor(lks_coerce(e, args[1], dtype)) : args[1];
    const lks_object high = args[2].kind == LKS_KIND_LIST ? lks_of_tensor(lks_coerce(e, args[2], dtype)) : args[2];
    const lks_object width = lks_apply_binary(e, LKS_OP_SUB, high, low);
    if (!lks_identical(e, width, lks_of_integer(1)))
        x = lks_binary(&e->b, LKS_OP_MUL, x, lks_coerce_to(e, width, &x->type, "the range"));
    if (!lks_identical(e, low, lks_of_integer(0)))
        x = lks_binary(&e->b, LKS_OP_ADD, x, lks_coerce_to(e, low, &x->type, "`lo`"));
    return lks_of_tensor(x);
}

/* Box and Muller's method. 1 - u is exact and never 0. */
LKS_BUILTIN(normal) {
    lks_builder *b = &e->b;
    lks_value *u = draw(e, args[0]), *v = draw(e, args[0]);
    lks_value *logarithm = lks_unary(b, LKS_OP_LOG, lks_binary(b, LKS_OP_SUB, lks_number(b, LKS_F32, 1), u));
    lks_value *radius = lks_unary(b, LKS_OP_SQRT, lks_with_number(b, LKS_OP_MUL, logarithm, -2));
    return lks_of_tensor(
        lks_binary(b, LKS_OP_MUL, radius, lks_unary(b, LKS_OP_COS, lks_with_number(b, LKS_OP_MUL, v, 2 * M_PI))));
}

const lks_builtin lks_random_builtins[] = {
    {"uniform", "shape, lo=0, hi=1", .apply = uniform},
    {"normal", "shape", .apply = normal},
    {0},
};
