/* What exact mode says of single elements: their subnormals, zeros and NaNs, whatever the code that computes them. */
#include "compiler/formulas.h"
#include "tests/backends/hard_elements.h"
#include "tests/helpers/suite.h"

#include <float.h>

static const test_way exact = {.engine = &test_compiled, .exact = true, .threads = 2};

START_TEST(the_model_has_every_op) {
    lks_arena arena = {0};
    test_run *run = test_open(hard_model(&arena, LKS_F32), (test_way){0});
    for (lks_op op = 0; op < LKS_OP_COUNT; op++)
        if (lks_ops[op].op_class == LKS_CLASS_ELEMENTWISE && lks_op_accepts(op, LKS_F32) &&
            !lks_op_is(op, LKS_TRAIT_IDENTITY))
            ck_assert_msg(test_count_ops(run->step->graph->body, op) > 0, "no %s", lks_ops[op].text);
    test_close(run);
    lks_arena_release(&arena);
}

START_TEST(instruction_sets_agree) {
    for (int cpu = 1; test_cpu(cpu); cpu++) assert_hard_rows_agree(float_types[_i], (test_way){.cpu = test_cpu(cpu)});
}

START_TEST(unfused_ops_agree) {
    assert_hard_rows_agree(float_types[_i], (test_way){.unfused = true, .replicas = 3});
}

START_TEST(scalars_agree) {
    assert_hard_rows_agree(float_types[_i], (test_way){.batch = 1});
}

/* Enough elements for both threads. Each model in turn finds the caller's thread as the other left it. */
START_TEST(only_exact_mode_keeps_subnormals) {
    const char *text = "step s(x: f32[200000]) { y = x / 3; return y }";
    test_run *runs[] = {test_open(text, (test_way){.engine = &test_compiled, .threads = 2}), test_open(text, exact)};
    for (int turn = 0; turn < 3; turn++) {
        test_run *run = runs[turn % 2];
        test_fill(test_input(run, "x"), FLT_MIN, FLT_MIN);
        test_call(run);
        const test_tensor *y = test_output(run, "y");
        for (int64_t at = 0; at < y->count; at += 999) ck_assert(test_get(y, at) == (turn % 2 ? FLT_MIN / 3 : 0));
    }
    test_close(runs[0]);
    test_close(runs[1]);
}

static const struct {
    const char *formula;
    float x, y;
} boundaries[] = {
    {"x * 0.5", 0x1.fffffep-126F, 0x1p-126F}, /* it rounds up to a normal number, which Arm would flush and x86 keep */
    {"x * 0.5", 0x1.8p-148F, 0x1p-148F},
    {"x * 0.5", -0x1p-149F, -0.0F},
    {"x + x", 0x1p-149F, 0x1p-148F},
    {"f32(x > 0)", 0x1p-149F, 1},
    {"f32(bf16(x + x))", 0x1p-130F, 0x1p-129F},
    {"sqrt(x)", 0x1p-148F, 0x1p-74F},
    {"log(x)", 0x1p-149F, -103.278931F},
    {"f32(exp(x) > 0)", -87.33654F, 1},
    {"exp(x)", -87.33655F, 0},
    {"sigmoid(x)", -87.5F, 0},
    {"x * x - 1", 1 + 0x1p-12F, 0x1p-11F}, /* an FMA would add 2^-24 */
};

START_TEST(a_boundary_is_as_documented) {
    lks_arena arena = {0};
    test_run *run =
        test_open(lks_format(&arena, "step s(x: f32[64]) { y = %s; return y }", boundaries[_i].formula), exact);
    for (int at = 0; at < 64; at++) test_put(test_input(run, "x"), at, boundaries[_i].x);
    test_call(run);
    ck_assert_mem_eq(test_output(run, "y")->data, &boundaries[_i].y, sizeof(float));
    test_close(run);
    lks_arena_release(&arena);
}

/* x86 gives inf - inf a sign, and passes a payload on. */
START_TEST(a_computed_nan_is_canonical_and_a_moved_one_stays) {
    const uint32_t canonical = 0x7FC00000, odd = 0xFFC12345;
    test_run *run = test_open("state v = zeros([2, 2])\n"
                              "step s(x: f32[2, 2], ids: i32[2]) {\n"
                              "  v := transpose(x - x)\n"
                              "  product = x @ (x - x)\n"
                              "  carried = x\n"
                              "  for i in 0..ids[1] { if i >= 0 { carried = carried - x } }\n"
                              "  scattered = scatter_add(-x, ids, x)\n"
                              "  constant = zeros([4]) + (1e308 * 10 - 1e308 * 10)\n"
                              "  bits = bitcast(x - x, i32)\n"
                              "  moved = where(x != 0, x, x - x)\n"
                              "  return moved, product, carried, scattered, constant, bits\n"
                              "}",
                              exact);
    test_set(test_input(run, "x"), TEST_NUMBERS(0, INFINITY, INFINITY, INFINITY));
    memcpy(test_input(run, "x")->data, &odd, sizeof odd);
    test_set(test_input(run, "ids"), TEST_NUMBERS(0, 1));
    test_call(run);
    ck_assert_uint_eq(bits_at(test_output(run, "moved"), 0), odd);
    for (int64_t at = 0; at < 4; at++) {
        ck_assert_uint_eq(bits_at(test_variable(run, "v"), at), canonical);
        for (int i = 1; i < run->outputs.count; i++)
            ck_assert_msg(bits_at(&run->outputs.items[i], at) == canonical, "%s", run->outputs.items[i].name);
    }
    test_close(run);
}

START_TEST(an_extreme_of_zeros_has_one_sign) {
    for (int replicas = 1; replicas <= 3; replicas++) {
        test_way way = exact;
        way.replicas = replicas;
        way.batch = 37;
        test_run *run = test_open("step s(x: f32[batch]) { high, low = max(x), min(x); return high, low }", way);
        for (int at = 0; at < way.batch; at++) test_put(test_input(run, "x"), at, at == 20 ? 0 : -0.0);
        test_call(run);
        ck_assert(bits_at(test_output(run, "high"), 0) == 0 && bits_at(test_output(run, "low"), 0) == 0);
        test_close(run);
    }
}

/* A C library would differ from the kernels in some of these. The front end folds the first kind, and a pass the next.
 */
START_TEST(constants_are_made_as_kernels_make_them) {
    test_run *run = test_open("const N = 200\n"
                              "const STEPS = [i / N for i in range(N)]\n"
                              "step s(x: f64[N]) {\n"
                              "  computed, known, folded = erf(x), f64([erf(u) for u in STEPS]), erf(f64(STEPS))\n"
                              "  return computed, known, folded\n"
                              "}",
                              exact);
    const test_tensor *x = test_input(run, "x");
    for (int at = 0; at < x->count; at++) test_put(x, at, at / (double)x->count);
    test_call(run);
    for (int i = 1; i < run->outputs.count; i++) test_assert_close(&run->outputs.items[i], &run->outputs.items[0], 0);
    test_close(run);
}

/* Both are small enough for the interpreter. On x86 it gives these NaNs a sign. */
START_TEST(initial_values_owe_nothing_to_the_host) {
    test_run *run = test_open("state wave = sin(f32(arange(4)))\n"
                              "state undefined = f32(arange(4)) * 0 / 0\n"
                              "step s() { y = wave + undefined; return y }",
                              exact);
    const lks_initial_value *initial = lks_plan_initial_values(&run->arena, run->module);
    ck_assert(!initial[0].data && initial[1].data);
    ck_assert_mem_eq(initial[1].data, &(uint32_t){0x7FC00000}, sizeof(uint32_t));
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("exact_elements");
    TCase *ways = tcase_create("ways"), *rules = tcase_create("rules");
    tcase_add_test(ways, the_model_has_every_op);
    test_add_costly_loop(ways, instruction_sets_agree, LKS_COUNT(float_types));
    test_add_costly_loop(ways, unfused_ops_agree, LKS_COUNT(float_types));
    test_add_costly_loop(ways, scalars_agree, LKS_COUNT(float_types));
    tcase_add_test(rules, only_exact_mode_keeps_subnormals);
    tcase_add_loop_test(rules, a_boundary_is_as_documented, 0, LKS_COUNT(boundaries));
    tcase_add_test(rules, a_computed_nan_is_canonical_and_a_moved_one_stays);
    tcase_add_test(rules, an_extreme_of_zeros_has_one_sign);
    tcase_add_test(rules, constants_are_made_as_kernels_make_them);
    tcase_add_test(rules, initial_values_owe_nothing_to_the_host);
    suite_add_tcase(suite, ways);
    suite_add_tcase(suite, rules);
    return suite;
}
