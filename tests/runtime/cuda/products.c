/* Products of half types on the simulated GPU against the interpreter, and which kernel or library takes each. */
#include "support/file.h"
#include "tests/helpers/command.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <stdlib.h>
#include <string.h>

enum { OUR_OWN = 1 << LKS_PART_CUBLAS | 1 << LKS_PART_CUDNN };

static const double F32_SUMS = 2e-5, BF16_RESULTS = 2e-2;

static lks_file program;

static void begin(void) {
    ck_assert_int_eq(lks_file_read("tests/runtime/cuda/products.mir", &program, NULL), LKS_OK);
    test_command_begin();
    test_start_log();
    test_knob("LEAKS", "report");
}

static void end(void) {
    test_command_end();
    lks_file_close(&program);
}

static test_way on_gpus(const char *step, test_way way) {
    way.step = step;
    way.engine = &test_compiled;
    if (!way.devices) way.devices = "gpu:0";
    if (!way.replicas) way.replicas = 1;
    return way;
}

/* Gives the simulator's log, which has two calls. */
static const char *compare(const char *step, test_way way, double tolerance) {
    test_compare(program.bytes, on_gpus(step, way), tolerance);
    return test_read_log();
}

START_TEST(tensor_cores_take_every_layout) {
    test_knob("ORDER", _i ? "backward" : "forward");
    test_knob("CAPABILITY", _i ? "8.6" : "9.0");
    const test_way way = {.batch = _i ? 3 : 70, .capacity = 72, .without = OUR_OWN};
    test_assert_holds(compare("layouts", way, F32_SUMS), "call cuFuncSetAttribute");
}

START_TEST(tensor_cores_take_stacks_and_split_a_deep_sum) {
    test_assert_holds(compare("stacked_and_deep", (test_way){.without = OUR_OWN}, F32_SUMS), "call cuFuncSetAttribute");
}

START_TEST(tiles_go_by_bands) {
    test_assert_holds(compare("many_tiles", (test_way){.without = OUR_OWN}, F32_SUMS), "call cuFuncSetAttribute");
}

START_TEST(an_old_card_has_plain_tiles) {
    test_knob("CAPABILITY", "7.5");
    const char *log = compare("activation", (test_way){.batch = 40}, BF16_RESULTS);
    ck_assert_int_eq(test_occurrences(log, "call cuFuncSetAttribute") + test_occurrences(log, "run gemm"), 0);
}

START_TEST(tensor_cores_convolve) {
    const test_way way = {.batch = 3, .capacity = 4, .precision = LKS_F16, .without = OUR_OWN};
    test_assert_holds(compare("convolutions", way, 1e-3), "call cuFuncSetAttribute");
}

/* Of the eight products, those of the filter of one item go to cuBLAS, but for its gradient in f32. */
START_TEST(cudnn_takes_filters_as_they_lie) {
    const test_way way = {
        .batch = 3, .precision = _i ? LKS_F16 : LKS_F32, .devices = _i ? "gpu:0,gpu:1" : "gpu:0", .replicas = 1 + _i};
    const char *log = compare("convolutions", way, _i ? 1e-3 : F32_SUMS);
    ck_assert_int_eq(test_occurrences(log, "run convolution"), _i ? 20 : 12);
}

/* In the last turn one product has nothing to sum. */
START_TEST(cublaslt_adds_a_bias_or_a_matrix) {
    if (_i == 1) test_knob("NO_ALGORITHM", "15");
    const char *log = compare("addends", (test_way){.batch = _i == 2 ? 1 : 5, .capacity = 8}, F32_SUMS);
    ck_assert_int_eq(test_occurrences(log, "run gemm lt"), _i == 0 ? 6 : _i == 1 ? 0 : 4);
    ck_assert_int_eq(test_occurrences(log, "run kernel"), 0);
}

START_TEST(cublaslt_adds_a_half_bias_and_rounds_once) {
    if (_i % 2) test_knob("NO_ALGORITHM", "15");
    test_run *run = test_open(
        program.bytes,
        on_gpus("half_bias", (test_way){.batch = 1, .capacity = 64, .precision = _i / 2 ? LKS_F16 : LKS_BF16}));
    /* 4097 is of neither type. */
    test_set(test_input(run, "x"), TEST_NUMBERS(4096, 1, 0, 4096));
    test_set(test_variable(run, "layer.w"), TEST_NUMBERS(1, 1, 1, 1, 0, 0, -1, 0));
    test_set(test_variable(run, "layer.b"), TEST_NUMBERS(2, -4096));
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(3, 1));
    ck_assert_int_eq(test_occurrences(test_read_log(), "run gemm lt"), !(_i % 2));
    test_close(run);
}

START_TEST(a_product_of_halves_is_added_to_a_variable_in_place) {
    if (_i) test_knob("NO_ALGORITHM", "15");
    const char *log = compare("running_total", (test_way){.precision = LKS_F16}, 2e-3);
    ck_assert_int_eq(test_occurrences(log, "run gemm"), 2);
    ck_assert_int_eq(test_occurrences(log, "run gemm lt"), _i ? 0 : 2);
}

START_TEST(a_shallow_product_takes_its_activation) {
    const char *log = compare("activation", (test_way){.batch = 40}, BF16_RESULTS);
    ck_assert_int_eq(test_occurrences(log, "run gemm"), 0);
    ck_assert_int_eq(test_occurrences(log, "run kernel"), 2);
}

START_TEST(padding_changes_no_result) {
    const test_way way = {.batch = 9,
                          .capacity = 128,
                          .precision = LKS_F16,
                          .without = _i ? OUR_OWN : 0,
                          .devices = _i ? "gpu:0" : "gpu:0,gpu:1",
                          .replicas = 2 - _i};
    compare("odd_words", way, 2e-3);
}

START_TEST(padding_counts_nowhere) {
    compare("odd_sides", (test_way){.batch = 1, .capacity = 2, .precision = LKS_F16}, 2e-3);
}

static const char *plan_of_output_layer(int words, int depth, const char *step, int replicas) {
    TEST_DATA_SAVE("m.mir",
                   "import nn, optim\nconst WORDS = 8\nconst DEPTH = 8\n"
                   "param table = normal([WORDS, DEPTH])\n"
                   "step train(tokens: i32[batch], next: i32[batch]) {\n"
                   "  logits = nn.linear(take(table, tokens), table)\n"
                   "  optim.adam(grads(mean(nn.cross_entropy(logits, next))), 1e-3)\n"
                   "}\n"
                   "step activate(x: bf16[batch, DEPTH], w: bf16[DEPTH, WORDS]) { y = tanh(x @ w); return y }");
    return test_command_text("compile m.mir --emit plan --arch sm_90 --batch 8192 --precision mixed_bf16 -D WORDS=%d "
                             "-D DEPTH=%d --step %s --replicas %d",
                             words, depth, step, replicas);
}

static double gigabytes(const char *plan) {
    test_assert_holds(plan, "launches move ");
    return strtod(strstr(plan, "launches move ") + strlen("launches move "), NULL);
}

START_TEST(an_odd_vocabulary_costs_what_an_even_one_does) {
    const char *odd = plan_of_output_layer(50257, 768, "train", 1 + _i),
               *even = plan_of_output_layer(50304, 768, "train", 1 + _i);
    ck_assert_int_eq(test_occurrences(odd, "cuBLAS"), test_occurrences(even, "cuBLAS"));
    ck_assert_int_eq(test_occurrences(odd, "50257] @") + test_occurrences(odd, ", 50257];"), 0);
    ck_assert_double_le(gigabytes(odd), gigabytes(even));
}

START_TEST(a_deep_product_stays_with_cublas) {
    ck_assert_int_eq(test_occurrences(plan_of_output_layer(3072, 768, "activate", 1), "cuBLAS"), 1);
    ck_assert_int_eq(test_occurrences(plan_of_output_layer(3072, 256, "activate", 1), "cuBLAS"), 0);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_products");
    TCase *products = tcase_create("products");
    tcase_add_checked_fixture(products, begin, end);
    tcase_add_loop_test(products, tensor_cores_take_every_layout, 0, 2);
    tcase_add_test(products, tensor_cores_take_stacks_and_split_a_deep_sum);
    tcase_add_test(products, tiles_go_by_bands);
    tcase_add_test(products, an_old_card_has_plain_tiles);
    tcase_add_test(products, tensor_cores_convolve);
    tcase_add_loop_test(products, cudnn_takes_filters_as_they_lie, 0, 2);
    tcase_add_loop_test(products, cublaslt_adds_a_bias_or_a_matrix, 0, 3);
    tcase_add_loop_test(products, cublaslt_adds_a_half_bias_and_rounds_once, 0, 4);
    tcase_add_loop_test(products, a_product_of_halves_is_added_to_a_variable_in_place, 0, 2);
    tcase_add_test(products, a_shallow_product_takes_its_activation);
    tcase_add_loop_test(products, padding_changes_no_result, 0, 2);
    tcase_add_test(products, padding_counts_nowhere);
    tcase_add_loop_test(products, an_odd_vocabulary_costs_what_an_even_one_does, 0, 2);
    tcase_add_test(products, a_deep_product_stays_with_cublas);
    suite_add_tcase(suite, products);
    return suite;
}
