/* Each math function of the op table is the C library's, and compiled in f32 is within 4 ulp of it, on each instruction
 * set. */
#include "backends/kernel/arithmetic.h"
#include "executable/thread.h"
#include "ir/elementwise.h"
#include "support/text.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/op_tables.h"
#include "tests/helpers/suite.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { POINTS = 1 << 18, MOST_ULP = 4 };

static const double extremes[] = {0, -0.0, 1, -1, FLT_MIN, -FLT_MIN, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};

static bool is_measured(lks_op op) {
    return op == LKS_OP_POW || (test_is_float_function(op) && lks_ops[op].accepts == LKS_ACCEPTS_FLOAT);
}

/* It returns the ops in the table's order. */
static const char *model(lks_arena *arena) {
    const char *body = "", *outputs = "";
    for (lks_op op = 0; op < LKS_OP_COUNT; op++) {
        if (!is_measured(op)) continue;
        const char *call = lks_format(arena, "%s(%s)", lks_ops[op].text, lks_ops[op].operand_count == 1 ? "a" : "a, b");
        body = lks_format(arena, "%s  y%d = %s\n", body, op, op == LKS_OP_POW ? "a ** b" : call);
        outputs = lks_format(arena, "%s%sy%d", outputs, *outputs ? ", " : "", op);
    }
    return lks_format(arena, "step s(a: f32[batch], b: f32[batch]) {\n%s  return %s\n}", body, outputs);
}

/* The extremes, and then in turn: any normal number, the span where exp is finite, the usual span, near 1 or -1, near a
 * zero of sin or cos. */
static double point(int64_t at) {
    if (at < LKS_COUNT(extremes)) return extremes[at];
    const double u = test_random("size", at), sign = test_random("sign", at) < 0.5 ? -1 : 1;
    switch (at % 5) {
    case 0: return sign * exp2(-126 + 254 * u);
    case 1: return sign * 105 * u;
    case 2: return sign * 6 * u;
    case 3: return sign * (1 + (test_random("side", at) - 0.5) * exp2(-23 * u));
    default: return sign * M_PI_2 * floor(exp2(20 * u));
    }
}

/* A result may be flushed to zero, or overflow, only where the exact one is that close to doing so. */
static double ulps_off(double got, double exact) {
    if (isnan(exact) || isnan(got)) return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (got == 0 && exact == 0) return !signbit(got) == !signbit(exact) ? 0 : INFINITY;
    if (got == 0 && fabs(exact) <= FLT_MIN * (1 + MOST_ULP * (double)FLT_EPSILON)) return 0;
    got = fmin(fmax(got, -0x1p128), 0x1p128);
    exact = fmin(fmax(exact, -0x1p128), 0x1p128);
    return fabs(got - exact) / ldexp(FLT_EPSILON, ilogb(fmin(fmax(fabs(exact), FLT_MIN), FLT_MAX)));
}

static void assert_accurate(lks_op op, const test_tensor *a, const test_tensor *b, const test_tensor *results) {
    for (int64_t i = 0; i < POINTS; i++) {
        const double x = test_get(a, i), got = test_get(results, i), exact = lks_compute_float(op, x, test_get(b, i));
        const double off = ulps_off(got, exact);
        if (off > MOST_ULP)
            ck_abort_msg("%s of %.9g is %.9g, not %.9g: %.3g ulp off", lks_ops[op].text, x, got, exact, off);
    }
}

/* Exact mode takes subnormal operands too. */
static void assert_all_accurate(const char *cpu, bool exact) {
    lks_arena arena = {0};
    test_run *run =
        test_open(model(&arena), (test_way){.engine = &test_compiled, .cpu = cpu, .batch = POINTS, .exact = exact});
    const test_tensor *a = test_input(run, "a"), *b = test_input(run, "b"), *results = run->outputs.items;
    test_fill(b, -20, 20);
    for (int64_t i = 0; i < POINTS; i++) {
        test_put(a, i, point(i));
        if (exact && i % 101 == 100) test_put(a, i, FLT_MIN * point(i) / 128);
        if (i % 3 == 0) test_put(b, i, floor(test_get(b, i)));
    }
    test_call(run);
    for (lks_op op = 0; op < LKS_OP_COUNT; op++)
        if (is_measured(op)) assert_accurate(op, a, b, results++);
    test_close(run);
    lks_arena_release(&arena);
}

START_TEST(functions_are_accurate_over_their_ranges) {
    assert_all_accurate(test_cpu(_i), false);
}

START_TEST(exact_functions_are_accurate_too) {
    assert_all_accurate(NULL, true);
}

typedef double unary_function(double), binary_function(double, double);

#define LIBRARY_FUNCTION(name)                                         \
    {#name, _Generic((name), unary_function *: (name), default: NULL), \
     _Generic((name), binary_function *: (name), default: NULL)},
static const struct {
    const char *name;
    unary_function *unary;
    binary_function *binary;
} library[] = {LKS_FUNCTIONS(LIBRARY_FUNCTION)};

/* One that was left out of the list would call the C library in exact mode. */
START_TEST(exact_f64_functions_call_only_our_own) {
    lks_arena arena = {0};
    lks_exprs pool = {.exact = true, .known.arena = &arena};
    const lks_expr x = lks_real(&pool, LKS_F64, 2);
    int calls = 0;
    for (lks_op op = 0; op < LKS_OP_COUNT; op++) {
        if (!is_measured(op)) continue;
        const lks_expr_list parts = lks_parts_of(&pool, lks_apply(&pool, op, (lks_expr[]){x, x}));
        for (int i = 0; i < parts.count; i++) {
            if (parts.items[i]->op != LKS_EXPR_CALL) continue;
            const char *name = lks_function_text(&pool, (lks_math_function)parts.items[i]->number);
            ck_assert_msg(strncmp(name, "lks_", 4) == 0, "%s calls %s", lks_ops[op].text, name);
            calls++;
        }
    }
    ck_assert_int_gt(calls, 0);
    lks_arena_release(&arena);
}

START_TEST(an_op_with_a_name_from_the_c_library_is_that_function) {
    int compared = 0;
    for (lks_op op = 0; op < LKS_OP_COUNT; op++)
        for (int f = 0; f < LKS_COUNT(library); f++) {
            if (strcmp(library[f].name, lks_ops[op].text) != 0) continue;
            compared++;
            for (int64_t i = 0; i < 1000; i++) {
                const double a = point(i), b = point(i + 2), got = lks_compute_float(op, a, b);
                const double wanted = library[f].unary ? library[f].unary(a) : library[f].binary(a, b);
                if (got != wanted && !(isnan(got) && isnan(wanted)))
                    ck_abort_msg("%s of %.17g is %.17g, not %.17g", library[f].name, a, got, wanted);
            }
        }
    ck_assert_int_gt(compared, 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("ops_math");
    TCase *cases = tcase_create("ops_math");
    tcase_add_test(cases, an_op_with_a_name_from_the_c_library_is_that_function);
    tcase_add_test(cases, exact_f64_functions_call_only_our_own);
    tcase_add_test(cases, exact_functions_are_accurate_too);
    for (int cpu = 0; test_cpu(cpu); cpu++)
        tcase_add_loop_test(cases, functions_are_accurate_over_their_ranges, cpu, cpu + 1);
    suite_add_tcase(suite, cases);
    return suite;
}
