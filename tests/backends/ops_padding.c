/* An infinity or a NaN reaches only the results that it is a term of, whatever padding lies around it. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include "passes/analysis/flops.h"
#include "support/text.h"

#include <math.h>

static const struct {
    const char *filter, *options;
} windows[] = {
    {"3, 3, 2, 2", "1, \"same\""},
    {"3, 3, 2, 2", "2, \"same\""},
    {"1, 4, 2, 2", "[2, 3], \"valid\""},
    {"2, 2, 1, 2", "3, [[1, 2], [0, 1]], groups=2"},
    {"2, 3, 1, 2", "2, 2, dilation=2, groups=2"},
    {"1, 1, 2, 2", "2, 1"},
};

static const char *const operands[] = {"x", "w", "dy"};

static void set_extremes(test_run *run, const char *operand) {
    test_tensor *tensor = test_input(run, operand);
    test_put(tensor, 0, INFINITY);
    test_put(tensor, tensor->count - 1, operand[0] == 'w' ? -INFINITY : NAN);
}

START_TEST(compiled_gradients_have_the_terms_of_the_interpreter) {
    lks_arena arena = {0};
    const char *text = lks_format(&arena,
                                  "step s(x: f32[batch, 5, 6, 2], w: f32[%s], dy: f32[batch, 7, 7, 2]) {\n"
                                  "  y = conv2d(x, w, %s)\n"
                                  "  dx, dw = grad(sum(y * dy[:, :shape(y)[1], :shape(y)[2]]), [x, w])\n"
                                  "  up = conv2d_transpose(x, w, %s)\n"
                                  "  return y, dx, dw, up\n"
                                  "}",
                                  windows[_i].filter, windows[_i].options, windows[_i].options);
    test_run *wanted = test_open(text, (test_way){.batch = 3});
    test_run *got = test_open(
        text, (test_way){.batch = 3, .replicas = 1 + _i % 2, .threads = 2 - _i % 2, .engine = &test_compiled});
    for (int k = 0; k < LKS_COUNT(operands); k++) {
        test_run *const runs[] = {wanted, got};
        for (int i = 0; i < LKS_COUNT(runs); i++) {
            if (k > 0) test_fill(test_input(runs[i], operands[k - 1]), 0.1, 1);
            set_extremes(runs[i], operands[k]);
            test_call(runs[i]);
        }
        test_assert_same(got, wanted, 1e-5);
    }
    test_close(got);
    test_close(wanted);
    lks_arena_release(&arena);
}

static test_run *open_input_gradient(int size, int stride, int dilation, int padding, int length, test_way way) {
    lks_arena arena = {0};
    const char *text =
        lks_format(&arena,
                   "step s(x: f32[batch, %d, 2, 16], w: f32[%d, 1, 16, 16], dy: f32[batch, 999, 2, 16]) {\n"
                   "  y = conv2d(x, w, [%d, 1], [[%d, 1], [0, 0]], [%d, 1])\n"
                   "  dx = grad(sum(y * dy[:, :shape(y)[1]]), x)\n"
                   "  return dx\n"
                   "}",
                   length, size, stride, padding, dilation);
    test_run *run = test_open(text, way);
    lks_arena_release(&arena);
    return run;
}

/* Strides and dilations from 1 to 4. Each item of the filter is NaN in one channel. */
START_TEST(every_stride_and_dilation_has_those_terms) {
    for (int size = 1; size <= 5; size++) {
        test_run *runs[2];
        for (int i = 0; i < 2; i++) {
            const test_way way = {.batch = 1, .optimize = i, .stage = i ? LKS_STAGE_FUSED : LKS_STAGE_IR};
            runs[i] = open_input_gradient(size, 1 + _i % 4, 1 + _i / 4, size * _i % 7, 29 + size, way);
            for (int item = 0; item < size; item++) test_put(test_input(runs[i], "w"), item * 17LL * 16, NAN);
            test_call(runs[i]);
        }
        test_assert_same(runs[1], runs[0], 1e-5);
        for (int i = 0; i < 2; i++) test_close(runs[i]);
    }
}

START_TEST(no_product_meets_the_gaps_of_a_stride) {
    double flops[2];
    for (int i = 0; i < 2; i++) {
        const test_way way = {.optimize = true, .stage = i ? LKS_STAGE_FUSED : LKS_STAGE_IR};
        test_run *run = open_input_gradient(5, 2 + _i % 2, 1 + _i / 2, 0, 900, way);
        const lks_sizes sizes = lks_batch_sizes(5);
        flops[i] = lks_count_flops(run->step->graph, &sizes);
        test_close(run);
    }
    ck_assert_double_lt(flops[1], 1.3 * flops[0]);
}

START_TEST(only_the_terms_of_an_infinity_are_infinite) {
    test_run *run =
        test_open("fn infinite(x) { return sum(i32(x == inf)) + 100 * sum(i32(isnan(x))) }\n"
                  "step s(far: f32 = inf) {\n"
                  "  x, w = ones([1, 2, 2, 1]), ones([3, 3, 1, 1])\n"
                  "  far_x, far_w = where(reshape(arange(4), shape(x)) == 0, far, x), where(reshape(arange(9), "
                  "shape(w)) == 0, far, w)\n"
                  "  y = [infinite(conv2d_transpose(far_x, w, 2)), infinite(conv2d_transpose(x, far_w, 2)),\n"
                  "       infinite(conv2d_transpose(x, far_w)), infinite(grad(sum(conv2d(x, far_w, 1, 1)), x))]\n"
                  "  return y\n"
                  "}",
                  (test_way){.engine = _i ? &test_compiled : NULL});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(9, 4, 4, 1));
    test_close(run);
}

START_TEST(a_window_of_padding_is_refused) {
    static const char *const texts[] = {
        "step s(x: f32[batch, 2, 2, 1]) { y = avg_pool(x, 2, 2, [[2, 0], [0, 0]]); return y }",
        "step s(x: f32[batch, 2, 2, 1]) { y = max_pool(x, 2, 1, [[0, 0], [0, 2]]); return y }"};
    test_assert_fails(texts[_i], (test_way){0}, "only padding");
}

Suite *test_suite(void) {
    TCase *cases = tcase_create("padding");
    tcase_add_loop_test(cases, compiled_gradients_have_the_terms_of_the_interpreter, 0, LKS_COUNT(windows));
    tcase_add_loop_test(cases, every_stride_and_dilation_has_those_terms, 0, 16);
    tcase_add_loop_test(cases, no_product_meets_the_gaps_of_a_stride, 0, 6);
    tcase_add_loop_test(cases, only_the_terms_of_an_infinity_are_infinite, 0, 2);
    tcase_add_loop_test(cases, a_window_of_padding_is_refused, 0, 2);
    Suite *suite = suite_create("padding");
    suite_add_tcase(suite, cases);
    return suite;
}
