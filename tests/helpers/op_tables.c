#include "tests/helpers/op_tables.h"

#include "ir/elementwise.h"

#include <check.h>
#include <math.h>
#include <stdio.h>

bool test_is_approximate(lks_op op) {
    return lks_op_is(op, LKS_TRAIT_TRANSCENDENTAL) || op == LKS_OP_RSQRT;
}

bool test_is_float_function(lks_op op) {
    return lks_op_is(op, LKS_TRAIT_BUILTIN) && lks_op_accepts(op, LKS_F64) && !lks_op_is(op, LKS_TRAIT_PREDICATE);
}

static bool is_tame_within(lks_op op, test_interval interval) {
    enum { STEPS = 16, FAR = 1000 };
    const double low = fmax(interval.low, -FAR), step = (fmin(interval.high, FAR) - low) / STEPS;
    for (int i = 0; i <= STEPS; i++)
        for (int k = 0; k <= STEPS; k++)
            if (!(fabs(lks_compute_float(op, low + i * step, low + k * step)) <= 2 * FAR)) return false;
    return true;
}

test_interval test_domain(lks_op op) {
    static const test_interval widest_first[] = {{-INFINITY, INFINITY}, {-INFINITY, 2}, {0.25, INFINITY},
                                                 {1.25, INFINITY},      {-0.75, 0.75},  {0.25, 2}};
    int i = 0;
    while (i + 1 < LKS_COUNT(widest_first) && !is_tame_within(op, widest_first[i])) i++;
    return widest_first[i];
}

/* Whether the op's row is all that a case needs. `read` is for the passes alone. */
static bool follows_from_its_row(lks_op op) {
    const lks_op_info *row = &lks_ops[op];
    return row->op_class == LKS_CLASS_ELEMENTWISE && row->operand_count <= 2 &&
           !(row->attributes & ~(1U << LKS_ATTRIBUTE_FLAG)) && op != LKS_OP_READ;
}

static bool walks_exact(lks_op op) {
    return follows_from_its_row(op) && !test_is_approximate(op);
}

static bool walks_approximate(lks_op op) {
    return follows_from_its_row(op) && test_is_approximate(op);
}

static const char *const exact_elementwise[] = {
    "where(bool[19, 19], special T, special T)",
    "cast(special T, dtype=bool)",
    "cast(special T, dtype=u8)",
    "cast(special T, dtype=i32)",
    "cast(special T, dtype=i64)",
    "cast(special T, dtype=f16)",
    "cast(special T, dtype=bf16)",
    "cast(special T, dtype=f32)",
    "cast(special T, dtype=f64)",
    "bitcast(special f32, dtype=i32)",
    "bitcast(i64[batch, 37], dtype=f64)",
    "bitcast(special f16, dtype=bf16)",
    "bitcast(special bf16, dtype=f16)",
    "bitcast(i32[batch, 37], dtype=f32)",
    "bitcast(special f64, dtype=i64)",
    "bitcast(special u8, dtype=u8)",
    "bitwise_and(special u8, special u8)",
    "bitwise_or(special u8, special u8)",
    "bitwise_xor(special u8, special u8)",
    "left_shift(special u8, special u8)",
    "right_shift(special u8, special u8)",
    "maximum(T[batch, 37], T[batch, 37])",
    "maximum(T, T)",
    "add(N[batch, 37], N[batch, 37])",
    "check(I[batch, 3] < 7, check=index, size=7)",
    "check(I[3] = [-1, 1, 2], check=divisor)",
    "check(u8[batch, 3] < 7, check=index, size=7)",
    NULL,
};

static const char *const approximate[] = {"tanh(F[batch])", NULL};

static const char *const sources[] = {
    "constant(type=N[5], data=[1, 0, 7, 100, 3])",
    "constant(type=bool[3], data=[true, false, true])",
    "iota(type=T[batch, 3, 37], axis=2)",
    "iota(type=T[3, 2 * batch + 1], axis=1)",
    "update(empty(type=T[3, 5]), T[3, 5], i32 = 0, axis=0)",
    "size(size=3 * batch - 40)",
    "uniform(seed(), call_count(), type=f32[batch, 37])",
    "uniform(i64 = -5, i64 = 81985529216486895, type=f32[3, batch])",
    NULL,
};

static const char *const views[] = {
    "broadcast(T[batch, 3], type=T[5, batch, 3, 19], axes=[1, 2])",
    "broadcast(T[19], type=T[batch, 19], axes=[1])",
    "reshape(T[batch, 3, 35], type=T[7 * batch, 15])",
    "reshape(transpose(T[7, 15], axes=[1, 0]), type=T[3, 35])",
    "transpose(T[batch, 19, 37], axes=[2, 0, 1])",
    "slice(T[batch, 67], axis=1, start=3, size=21, step=3)",
    "slice(T[batch, 37], axis=1, start=36, size=37, step=-1)",
    "slice(T[batch, 5], axis=0, start=batch - 1, size=batch - 1, step=-1)",
    "slice(T[3, 5], axis=1, start=0, size=0, step=1)",
    "pad(T[batch, 19], T, axis=1, start=-3, size=41, step=2)",
    "pad(T[batch, 19], T, axis=0, start=1, size=batch + 3, step=1)",
    "pad(T[19], T, axis=0, start=20, size=23, step=-1)",
    "concat(T[batch, 3], T[batch, 0], T[batch, 37], T[batch, 1], axis=1)",
    "concat(T[batch, 19], T[3, 19], T[batch, 19], axis=0)",
    "dynamic_slice(T[batch, 37], i32 = 11, axis=1, size=19)",
    "dynamic_slice(T[7, 19], i64 = 6, axis=0, size=1)",
    "take(T[7, 19], i32[batch, 3] < 7)",
    "take(T[37], i64[19] < 37)",
    "take_along(T[batch, 7, 19], i32[batch, 3, 19] < 7, axis=1)",
    "take_along(T[batch, 19], i64[batch, 37] < 19, axis=1)",
    "unfold(T[batch, 19, 5], axis=1, size=3, step=2, dilation=3)",
    "unfold(T[37], axis=0, size=19, step=1, dilation=1)",
    "update(T[batch, 37], T[batch, 19], i32 = 17, axis=1)",
    "scatter_set(T[3, 19], T[batch, 19], i32[batch] < 3)",
    "scatter_set(T[19], T[37], i64[37] < 19)",
    "update(copy(T[7, 19]), T[1, 19], i64 = 6, axis=0)",
    NULL,
};

static const char *const selections[] = {
    "max(T[batch, 37], axes=[1])",
    "max(T[batch, 3, 19], axes=[0, 1], flag=true)",
    "max(special T, axes=[0])",
    "max(T[3, 0], axes=[1])",
    "min(T[batch, 3, 19], axes=[0, 2])",
    "min(special T, axes=[1])",
    "min(T[3, 0], axes=[1])",
    "argmax(T[batch, 37], axes=[1])",
    "argmax(T[batch, 19], axes=[0])",
    "argmax(special T, axes=[0, 1])",
    "argmin(T[3, 7, 19], axes=[0, 2])",
    "argmin(special T, axes=[1])",
    "argsort(T[batch, 37], axis=1)",
    "argsort(T[batch, 3], axis=0, flag=true)",
    "argsort(special T, axis=1, flag=true)",
    "partial_argsort(T[batch, 131], axis=1, flag=true, start=0, size=5)",
    "partial_argsort(T[batch, 3], axis=0, start=1, size=9)",
    "partial_argsort(special T, axis=1, start=12, size=7)",
    NULL,
};

static const char *const sums[] = {
    "sum(N[batch, 131], axes=[1])",
    "sum(N[batch, 37], axes=[0])",
    "sum(N[batch, 3, 19], axes=[0, 2])",
    "sum(N[1031], axes=[0])",
    "sum(N[3, 0], axes=[1])",
    "sum(f32[3, 2] = [1, inf, inf, -inf, nan, 1], axes=[1])",
    "cumsum(N[batch, 37], axis=1)",
    "cumsum(N[batch, 19], axis=0)",
    "fold(F[batch, 7, 3, 5], axis=1, size=20, step=2, dilation=3)",
    "fold(F[19, 3], axis=0, size=21, step=1, dilation=1)",
    "scatter_add(N[7, 19], N[batch, 3, 19], i32[batch, 3] < 7)",
    "scatter_add(N[19], N[37], i64[37] < 19)",
    "scatter_along(N[batch, 7], N[batch, 19], i32[batch, 19] < 7, axis=1)",
    "scatter_along(N[3, 19], N[7, 19], i64[7, 19] < 3, axis=0)",
    "batch_norm_training(F[batch, 7, 19], F[19], F[19], F = 0.001)",
    "batch_norm_training(F[37, 3], F[3], F[3], F = 0.001)",
    NULL,
};

static const char *const dots[] = {
    "dot(N[batch, 37], N[37, 19], axes=[0, 2], other_axes=[2, 1], rank=2)",
    "dot(N[batch, 37], N[batch, 19], axes=[2, 0], other_axes=[2, 1], rank=2)",
    "dot(F[13, 37], F[67, 37], axes=[0, 2], other_axes=[1, 2], rank=2)",
    "dot(F[37, 13], F[19, 37], axes=[2, 1], other_axes=[0, 2], rank=2)",
    "dot(F[batch, 3, 7, 5], F[batch, 3, 5, 19], axes=[0, 1, 2, 4], other_axes=[0, 1, 4, 3], rank=4)",
    "dot(F[batch, 3, 7], F[7, 19, 3], axes=[0, 2, 3], other_axes=[3, 1, 2], rank=2)",
    "dot(F[batch, 37], F[37], axes=[0, 1], other_axes=[1], rank=1)",
    "dot(F[131], F[131], axes=[0], other_axes=[0], rank=0)",
    "dot(F[batch], F[19], axes=[0], other_axes=[1], rank=2)",
    "dot(F[3, 0], F[0, 5], axes=[0, 2], other_axes=[2, 1], rank=2)",
    "dot(f32[67, 531], f32[531, 131], axes=[0, 2], other_axes=[2, 1], rank=2)",
    "dot(f32[2, 2] = [0, 1, 1, 1], f32[2, 2] = [inf, 1, 1, nan], axes=[0, 2], other_axes=[2, 1], rank=2)",
    "sparse_dot(sparse N[batch, 11], N[11, 19])",
    "sparse_dot_t(sparse N[batch, 11], N[batch, 19], size=11)",
    "sparse_dense(sparse N[batch, 11], size=11)",
    NULL,
};

static const char *const convolutions[] = {
    ("conv(F[batch, 7, 5, 3], F[3, 3, 3, 19], type=F[batch, 7, 5, 19], window=(stride=[1, 1], dilation=[1, 1], "
     "before=[1, 1], groups=1))"),
    ("conv_input(F[batch, 7, 5, 19], F[3, 3, 3, 19], type=F[batch, 7, 5, 3], window=(stride=[1, 1], dilation=[1, 1], "
     "before=[1, 1], groups=1))"),
    ("conv_weight(F[batch, 7, 5, 3], F[batch, 7, 5, 19], type=F[3, 3, 3, 19], window=(stride=[1, 1], dilation=[1, 1], "
     "before=[1, 1], groups=1))"),
    ("conv(F[batch, 9, 11, 6], F[2, 3, 3, 10], type=F[batch, 4, 4, 10], window=(stride=[2, 3], dilation=[3, 1], "
     "before=[1, 0], groups=2))"),
    ("conv_input(F[batch, 4, 4, 10], F[2, 3, 3, 10], type=F[batch, 9, 11, 6], window=(stride=[2, 3], dilation=[3, 1], "
     "before=[1, 0], groups=2))"),
    ("conv_weight(F[batch, 9, 11, 6], F[batch, 4, 4, 10], type=F[2, 3, 3, 10], window=(stride=[2, 3], dilation=[3, 1],"
     " before=[1, 0], groups=2))"),
    NULL,
};

static const char *const replicas[] = {
    "replica_id()",
    "sharded(local(T[batch, 19], axis=0), axis=0)",
    "all_gather(take(T[8, 19], replica_id()), T[3])",
    "all_reduce(take(N[8, 37], replica_id()), N, reduction=sum)",
    "all_reduce(take(T[8, 37], replica_id()), reduction=max)",
    "all_reduce(min(local(T[batch, 19], axis=0), axes=[0]), reduction=min)",
    NULL,
};

const test_op_group test_op_groups[TEST_OP_GROUPS] = {
    {.name = "exact elementwise", .cases = exact_elementwise, .walks = walks_exact},
    {.name = "approximate", .cases = approximate, .walks = walks_approximate, .roundings = 8},
    {.name = "sources", .cases = sources},
    {.name = "views", .cases = views},
    {.name = "selections", .cases = selections},
    {.name = "sums", .cases = sums, .roundings = 500},
    {.name = "dots", .cases = dots, .roundings = 500},
    {.name = "convolutions", .cases = convolutions, .roundings = 500},
    {.name = "replicas", .cases = replicas, .roundings = 8, .sees_replicas = true},
};

/* The loops only move and compare, so every element type takes them. The last one outgrows its first tape. */
const char *test_op_program(char text[TEST_PROGRAM_BYTES], lks_dtype dtype) {
    const char *name = lks_dtype_text(dtype);
    const int length = snprintf(text, TEST_PROGRAM_BYTES,
                                "state kept = zeros([7], %s)\n"
                                "param w = f32([0.5, -0.25, 1])\n"
                                "step s(x: %s[batch, 7], n: i32 = 3, y: f32[batch, 3]) {\n"
                                "  before = kept\n"
                                "  for t in 1..n + 1 { x = update(x, t, maximum(x[:, t - 1], x[:, 6]), axis=1) }\n"
                                "  i = 0\n"
                                "  while i < n { x = x[:, ::-1]; i = i + 1 }\n"
                                "  if any(kept != zeros_like(kept)) { x = minimum(x, kept) } else { x = x[:, ::-1] }\n"
                                "  kept := max(x, axis=0)\n"
                                "  h = y\n"
                                "  j = 0\n"
                                "  while j < 25 * n { h = 0.98 * h + 0.02 * tanh(h * w); j = j + 1 }\n"
                                "  slope = grad(sum(h * h), w)\n"
                                "  moved = jvp(h, y, ones_like(y))\n"
                                "  return before, x, slope, moved\n"
                                "}\n",
                                name, name);
    ck_assert_int_lt(length, TEST_PROGRAM_BYTES);
    return text;
}
