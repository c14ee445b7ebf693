/* Every op's derivative rule, against finite differences. Each case is the body of `fn f(x, w, s)`. */
#include "ir/op.h"
#include "support/text.h"
#include "tests/helpers/differences.h"
#include "tests/helpers/op_tables.h"
#include "tests/helpers/suite.h"

#include <math.h>

/* The operators, and some special cases. The functions have their cases from the op table. */
static const char *const elementwise[] = {
    "return -x",
    "return x + w[0] - w[1]",
    "return x * w[0]",
    "return x / (w[0] + 2) + x / 3",
    "return (5 * x) % (w[0] + 2) + x // (w[1] + 2)",
    "return x ** 0 + x ** 1 + x ** 2 + x ** 3 + (x + 2) ** -0.5",
    "return (x + 2) ** w[0] + 2 ** x",
    "return maximum(x, x) + clip(x, -0.5, 0.5)",
    "return where(x > w[0], x * x, w[1])",
    "return where(x > 0, sqrt(x) + log(x) + rsqrt(x + x) + x ** 1.5, 0) * x ** 4",
    "return x * f64(i32(3 * x))",
};

static const char *const views[] = {
    "return broadcast_to(w, [3, 4, 4]) * sum(x)",
    "return reshape(x, [batch * 2, 2]) * w[0, :2]",
    "return transpose(reshape(x, [batch, 2, 2]), [2, 0, 1]) * w[0, :2]",
    "return x[:, 1:3] * x[:, :2] * x[:, 2:]",
    "return x[:, :1] * x[:, 1:3] * x[:, 1:3] * x[:, 3:]",
    "return x[:, ::-1] * w[0] + sum(w[::2, 3:0:-2] ** 2)",
    "return w[:2, :] @ w[:, 2:] * w[1:3, 1:3]",
    "return x[1:] * x[:-1] + x[0] * x[-1]",
    "return x[::-1] * x",
    "return pad(x, [[0, 0], [2, 1]]) + sum(pad(w, [[1, 0], [0, 3]]) ** 2)",
    "return pad(x, [[1, 2], [0, 0]]) * w[0]",
    "return concat([x, x * x, x[:, :1]], axis=1)",
    "return concat([x, w, 2 * x])",
    "return stack([x, x * w[0]], axis=1)",
    "i = argmax(w[0]); return x[:, i] * x[:, 3 - i] * w[i, 0] + sum(x)",
    "return take(w, argmax(x, axis=1)) * x",
    "return take(x, i32([1, 0, 1])) * w[0]",
    "return take_along_axis(x, i32(x > 0) * 3, 1) * x",
    "return update(x, argmin(w[0]), x[:, 0] * x[:, 1], axis=1) * x",
    "return scatter_add(w, argmax(x, axis=1), x * x)",
    "return scatter(w * w, argmax(x, axis=1), x * x) * w",
    "return sort(x * w[0]) * w[1]",
};

static const char *const reductions[] = {
    "return sum(x, axis=0) * sum(w, axis=1) + sum(x * x)",
    "return mean(x, axis=0) + var(x, axis=0) * var(w)",
    "return max(x, axis=1) * min(x, axis=1)",
    "return max(x, axis=0) * min(x) * max(w, axis=1)",
    "return max(concat([x, x], axis=1), axis=1)",
    "return cumsum(x, 1) * cumsum(x, 0) + cumsum(w, 0)[2]",
    "y, m, v = batch_norm_training(x, w[0], w[1], 0.1); return y",
    "y, m, v = batch_norm_training(x, w[0], w[1], 0.1); return m * v",
    "y, m, v = batch_norm_training(image(x, w), w[0, :2], w[1, :2], 0.1 + w[2, 2] ** 2); return y * m + v",
    "return nn.softmax(x @ w) + nn.log_softmax(x) + nn.gelu(x) + nn.silu(x)",
    "return nn.softmax(x * w[0], axis=0) + sum(nn.softmax(w, axis=[0, 1]) ** 2)",
    "p = exp(x); return p / sum(p, axis=1, keepdims=true) + p + sum(exp(w) / sum(exp(w), axis=1))",
    "p = exp(w); return p / sum(p, axis=1) * sum(x)",
    "p = exp(x * w[0]); return grad(sum(sin(p / sum(p, axis=1, keepdims=true))), p)",
    "p = exp(x * w[0]); t = sum(p, axis=1); return grad(sum(sin(p / t[:, None])), t)",
    "return nn.cross_entropy(x @ w, argmax(x, axis=1), smoothing=0.1)",
};

static const char *const products[] = {
    "return x @ w @ w",
    "return x @ w[0] + w[1] @ w[2]",
    "return x @ transpose(x)",
    "return transpose(x) @ x @ w",
    "a = reshape(x, [batch, 2, 2]); return a @ a @ w[:2]",
    "return (s @ w) * x + to_dense(s)",
    "return conv2d(image(x, w), reshape(w, [2, 2, 2, 2]))",
    "return conv2d(image(x, w), reshape(w, [2, 2, 2, 2]), stride=2, padding=\"same\")",
    "return conv2d(image(x, w), reshape(w, [2, 2, 1, 4]), dilation=2, groups=2)",
    "return conv2d_transpose(image(x, w), reshape(w, [2, 2, 2, 2]), stride=2)",
    "return max_pool(image(x, w), 2)",
    "return max_pool(image(x, w), 3, stride=2, padding=\"same\")",
    "return avg_pool(image(x, w), 3, stride=2, padding=\"same\")",
};

static const char *const replicas[] = {
    "return all_reduce(sin(w * f64(replica_id() + 1)))",
    "return all_reduce(sum(local(x) @ w, axis=0) ** 2, op=\"mean\")",
    "return all_reduce(sin(w * f64(replica_id() + 1)), op=\"max\") * all_reduce(w + f64(replica_id()), op=\"min\")",
    "return all_reduce(w, op=\"max\") + all_reduce(w * w)",
    "return all_gather(w * sum(local(x)))",
    "return broadcast(w * sum(local(x)))",
    "return sharded(local(x) * sum(local(x) @ w)) * x",
    "y, m, v = batch_norm_training(local(x), w[0], w[1], 0.1); return sharded(y)",
};

static void check_case(const char *body) {
    test_derivatives(body);
    test_compiled_derivatives(body);
}

static const char *call_of(lks_arena *arena, lks_op op, const char *a, const char *b) {
    if (lks_ops[op].operand_count == 1) return lks_format(arena, "%s(%s)", lks_ops[op].text, a);
    return lks_format(arena, "%s(%s, %s)", lks_ops[op].text, a, b);
}

/* Moves the inputs, which lie in -1..1, into the function's domain. The added x keeps a flat function's case steep. */
static const char *function_case(lks_arena *arena, lks_op op) {
    const test_interval domain = test_domain(op);
    const double low = fmax(domain.low, -2), high = fmin(domain.high, low + 4);
    const char *moved = lks_format(arena, "%g + %g * ", (high + low) / 2, (high - low) / 2);
    return lks_format(arena, "return x + %s",
                      call_of(arena, op, lks_format(arena, "%sx", moved), lks_format(arena, "%sw[0]", moved)));
}

START_TEST(functions) {
    lks_arena arena = {0};
    check_case(function_case(&arena, (lks_op)_i));
    lks_arena_release(&arena);
}

/* A zero derivative stays zero whatever it meets, and a function that is finite at a finite point has a slope there. */
START_TEST(functions_at_extreme_values) {
    const lks_op op = (lks_op)_i;
    const bool unary = lks_ops[op].operand_count == 1;
    lks_arena arena = {0};
    const char *text = lks_format(&arena,
                                  "step s(x: f64[7] = [1e300, -1e300, 1e-300, -1e-300, inf, -inf, nan], d: f64 = 0) {\n"
                                  "  y = %s + %s\n"
                                  "  reverse = grad(sum(where(d != 0, y, 0)), x); forward = jvp(y, x, d)\n"
                                  "  lost = isfinite(x) and isfinite(y) and isnan(grad(sum(y), x))\n"
                                  "  return reverse, forward, lost\n"
                                  "}",
                                  call_of(&arena, op, "x", "0.5"), call_of(&arena, op, unary ? "x" : "0.5", "x"));
    test_run *run = test_open(text, (test_way){.optimize = true});
    test_call(run);
    for (int i = 0; i < run->outputs.count; i++) {
        run->outputs.items[i].name = lks_format(&arena, "%s of %s", run->outputs.items[i].name, lks_ops[op].text);
        test_assert_numbers(&run->outputs.items[i], 0, TEST_NUMBERS(0, 0, 0, 0, 0, 0, 0));
    }
    test_close(run);
    lks_arena_release(&arena);
}

START_TEST(elementwise_ops) {
    check_case(elementwise[_i]);
}

START_TEST(views_and_scatters) {
    check_case(views[_i]);
}

START_TEST(reductions_and_norms) {
    check_case(reductions[_i]);
}

START_TEST(products_and_windows) {
    check_case(products[_i]);
}

START_TEST(replica_ops) {
    check_case(replicas[_i]);
}

static void mark_ops(const char *const *bodies, int count, bool *seen) {
    for (int i = 0; i < count; i++) test_mark_differentiated_ops(bodies[i], seen);
}

START_TEST(every_op_that_gives_floats_has_a_case) {
    bool seen[LKS_OP_COUNT] = {/* These are gone after differentiation, and the suite for meaning has them. */
                               [LKS_OP_STOP_GRADIENT] = true,
                               [LKS_OP_READ] = true,
                               /* No derivative passes through it. */
                               [LKS_OP_BITCAST] = true,
                               /* Later passes make these. */
                               [LKS_OP_TRANSFORM] = true,
                               [LKS_OP_PARTIAL_ARGSORT] = true,
                               [LKS_OP_CROSS_REPLICA_BATCH_NORM] = true};
    lks_arena arena = {0};
    for (lks_op op = 0; op < LKS_OP_COUNT; op++) {
        if (test_is_float_function(op)) test_mark_differentiated_ops(function_case(&arena, op), seen);
        seen[op] |= lks_ops[op].accepts == LKS_ACCEPTS_INTEGER || lks_op_is(op, LKS_TRAIT_PREDICATE) ||
                    (lks_ops[op].accepts == LKS_ACCEPTS_BOOLEAN && op != LKS_OP_WHERE);
    }
    lks_arena_release(&arena);
    mark_ops(elementwise, LKS_COUNT(elementwise), seen);
    mark_ops(views, LKS_COUNT(views), seen);
    mark_ops(reductions, LKS_COUNT(reductions), seen);
    mark_ops(products, LKS_COUNT(products), seen);
    mark_ops(replicas, LKS_COUNT(replicas), seen);
    for (int op = 0; op < LKS_OP_COUNT; op++) {
        const lks_op_class op_class = lks_ops[op].op_class;
        const bool has_rule = op_class != LKS_CLASS_SOURCE && op_class != LKS_CLASS_VARIABLE &&
                              op_class != LKS_CLASS_DERIVATIVE && op_class != LKS_CLASS_CONTROL &&
                              op_class != LKS_CLASS_COMPOSITE;
        ck_assert_msg(seen[op] || !has_rule, "no case has the op %s", lks_ops[op].text);
    }
}

Suite *test_suite(void) {
    TCase *cases = tcase_create("rules");
    for (int op = 0; op < LKS_OP_COUNT; op++) {
        if (!test_is_float_function((lks_op)op)) continue;
        tcase_add_loop_test(cases, functions, op, op + 1);
        tcase_add_loop_test(cases, functions_at_extreme_values, op, op + 1);
    }
    tcase_add_loop_test(cases, elementwise_ops, 0, LKS_COUNT(elementwise));
    tcase_add_loop_test(cases, views_and_scatters, 0, LKS_COUNT(views));
    tcase_add_loop_test(cases, reductions_and_norms, 0, LKS_COUNT(reductions));
    tcase_add_loop_test(cases, products_and_windows, 0, LKS_COUNT(products));
    tcase_add_loop_test(cases, replica_ops, 0, LKS_COUNT(replicas));
    tcase_add_test(cases, every_op_that_gives_floats_has_a_case);
    Suite *suite = suite_create("derivative rules");
    suite_add_tcase(suite, cases);
    return suite;
}
