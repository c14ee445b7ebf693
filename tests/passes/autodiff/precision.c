/* Mixed precision: what runs in the half type, what stays f32, and that training still works. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

static const lks_dtype halves[] = {LKS_BF16, LKS_F16};

static const char *const network = "import nn\n"
                                   "import optim\n"
                                   "step train(x: f32[batch, 6, 6, 2], y: i32[batch]) {\n"
                                   "  x = relu(nn.batch_norm(nn.conv(x, 4, 3, name=\"conv\"), true, name=\"bn\"))\n"
                                   "  outputs, h = nn.gru(reshape(x, [batch, 4, 16]), 8, name=\"gru\")\n"
                                   "  h = nn.layer_norm(tanh(nn.dense(h, 8, name=\"hidden\")), name=\"norm\")\n"
                                   "  loss = mean(nn.cross_entropy(nn.dense(h, 3, name=\"out\"), y))\n"
                                   "  g, finite = optim.scaled_grads(loss, initial=64)\n"
                                   "  if finite { optim.sgd(g, 0.01) }\n"
                                   "  return loss, finite\n"
                                   "}\n";

/* How many nodes of `op` take `dtype` first. */
static int count_taking(const lks_block *block, lks_op op, lks_dtype dtype) {
    int count = 0;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        count += node->op == op && node->operands[0]->type.dtype == dtype;
        for (int k = 0; k < node->block_count; k++) count += count_taking(node->blocks[k], op, dtype);
    }
    return count;
}

START_TEST(products_are_half_and_norms_losses_and_variables_are_not) {
    static const lks_op narrow[] = {LKS_OP_DOT, LKS_OP_CONV, LKS_OP_CONV_WEIGHT};
    static const lks_op wide[] = {LKS_OP_BATCH_NORM, LKS_OP_EXP, LKS_OP_LOG1P, LKS_OP_RSQRT, LKS_OP_MAX, LKS_OP_STORE};
    test_run *run = test_open(network, (test_way){.precision = halves[_i], .optimize = true});
    const lks_block *body = run->step->graph->body;
    for (int i = 0; i < LKS_COUNT(narrow); i++) {
        ck_assert_int_gt(count_taking(body, narrow[i], halves[_i]), 0);
        ck_assert_int_eq(count_taking(body, narrow[i], LKS_F32), 0);
    }
    for (int i = 0; i < LKS_COUNT(wide); i++) {
        ck_assert_int_gt(count_taking(body, wide[i], LKS_F32), 0);
        ck_assert_int_eq(count_taking(body, wide[i], halves[_i]), 0);
    }
    test_close(run);
}

START_TEST(training_stays_near_f32) {
    test_run *wanted = test_open(network, (test_way){0});
    test_run *got = test_open(network, (test_way){.precision = halves[_i], .replicas = 2, .engine = &test_compiled});
    for (int call = 0; call < 3; call++) {
        test_call(wanted);
        test_call(got);
        test_assert_same(got, wanted, halves[_i] == LKS_BF16 ? 0x1p-6 : 0x1p-9); /* four units in the last place */
    }
    ck_assert(test_get(test_output(got, "loss"), 0) != test_get(test_output(wanted, "loss"), 0));
    test_close(got);
    test_close(wanted);
}

START_TEST(sums_and_small_updates_keep_their_digits) {
    test_run *run = test_open("param w = ones([1, 1])\n"
                              "step s() {\n"
                              "  total = sum(full([70001, 1], 1.0) @ w)\n"
                              "  w := w + 1e-6 * sum(w @ w)\n"
                              "  return total\n"
                              "}",
                              (test_way){.precision = halves[_i]});
    test_call(run);
    test_assert_numbers(test_output(run, "total"), 0, TEST_NUMBERS(70001));
    test_assert_numbers(test_variable(run, "w"), 1e-7, TEST_NUMBERS(1.000001));
    test_close(run);
}

/* 1 + 2^-12 is 1 in both half types. */
START_TEST(a_chain_is_rounded_once) {
    test_run *run = test_open("step s() { one = ones([1, 1]); y = (one @ one + 1 / 4096 - 1) @ one; return y }",
                              (test_way){.precision = halves[_i]});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(0x1p-12));
    test_close(run);
}

/* The norms give 1 and 2^-12, whose sum is 1 in both half types. Only a sum that goes on to a product is rounded. */
START_TEST(a_residual_sum_of_norms_is_rounded) {
    test_run *run = test_open("fn norm(x, shift) { return batch_norm_training(x, ones([1]), full([1], shift), 1)[0] }\n"
                              "step s() { one = ones([1, 1]); h = one @ one; a, b = norm(h, 1.0), norm(h, 1 / 4096)\n"
                              "stream = a + b; next = stream @ one; other = b + a; return stream, next, other }",
                              (test_way){.precision = halves[_i]});
    test_call(run);
    test_assert_numbers(test_output(run, "stream"), 0, TEST_NUMBERS(1));
    test_assert_numbers(test_output(run, "other"), 0, TEST_NUMBERS(1 + 0x1p-12));
    test_close(run);
}

START_TEST(a_product_takes_its_bias_before_it_is_rounded) {
    test_run *run = test_open("param w = concat([ones([1, 3]), full([1, 3], 1 / 4096)])\n"
                              "param bias = -ones([3])\n"
                              "step s() { y = (ones([3, 2]) @ w + bias)[0]; return y }",
                              (test_way){.precision = halves[_i], .engine = &test_compiled});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, TEST_NUMBERS(0x1p-12, 0x1p-12, 0x1p-12));
    test_close(run);
}

START_TEST(a_tied_weight_is_cast_once_and_never_transposed) {
    test_run *run = test_open("param w = normal([9, 7])\n"
                              "step s(x: f32[batch, 9]) { w := w - grad(sum(tanh(x @ w @ transpose(w))), w) }",
                              (test_way){.precision = halves[_i], .optimize = true});
    const lks_block *body = run->step->graph->body;
    int casts = 0;
    for (int i = 0; i < body->nodes.count; i++)
        casts += body->nodes.items[i]->op == LKS_OP_CAST && lks_made_by(body->nodes.items[i]->operands[0], LKS_OP_LOAD);
    ck_assert_int_eq(casts, 1);
    ck_assert_int_eq(test_count_ops(body, LKS_OP_TRANSPOSE), 0);
    test_close(run);
}

START_TEST(a_constant_beyond_f16_keeps_its_op_in_f32) {
    test_run *run = test_open("step s() { one = ones([1, 1]); y = (one @ one * 0.001 * 1e6) @ one; return y }",
                              (test_way){.precision = LKS_F16});
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 1e-3, TEST_NUMBERS(1000));
    test_close(run);
}

START_TEST(a_gradient_by_a_half_result_sees_every_use) {
    test_run *run = test_open("step s() { w = full([1, 1], 2.0); h = w @ w; g = grad(sum(h @ w + h), h); return g }",
                              (test_way){.precision = halves[_i]});
    test_call(run);
    test_assert_numbers(test_output(run, "g"), 0, TEST_NUMBERS(3));
    test_close(run);
}

START_TEST(every_replica_skips_a_step_that_overflows_on_one) {
    test_run *run =
        test_open("import optim\n"
                  "param w = ones([1, 1])\n"
                  "step s(x: f32[batch, 1]) {\n"
                  "  g, finite = optim.scaled_grads(sum(x @ w), initial=1024)\n"
                  "  if finite { optim.sgd(g, 0.01) }\n"
                  "  return finite\n"
                  "}",
                  (test_way){.precision = LKS_F16, .replicas = 2, .batch = 2, .engine = _i ? &test_compiled : NULL});
    test_set(test_input(run, "x"), TEST_NUMBERS(1, 99));
    test_call(run);
    test_assert_numbers(test_output(run, "finite"), 0, TEST_NUMBERS(0));
    test_assert_numbers(test_variable(run, "w"), 0, TEST_NUMBERS(1));
    test_call(run);
    test_assert_numbers(test_output(run, "finite"), 0, TEST_NUMBERS(1));
    test_assert_numbers(test_variable(run, "w"), 1e-6, TEST_NUMBERS(0));
    test_close(run);
}

Suite *test_suite(void) {
    TCase *cases = tcase_create("precision");
    tcase_add_loop_test(cases, products_are_half_and_norms_losses_and_variables_are_not, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, training_stays_near_f32, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, sums_and_small_updates_keep_their_digits, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, a_chain_is_rounded_once, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, a_residual_sum_of_norms_is_rounded, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, a_product_takes_its_bias_before_it_is_rounded, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, a_tied_weight_is_cast_once_and_never_transposed, 0, LKS_COUNT(halves));
    tcase_add_test(cases, a_constant_beyond_f16_keeps_its_op_in_f32);
    tcase_add_loop_test(cases, a_gradient_by_a_half_result_sees_every_use, 0, LKS_COUNT(halves));
    tcase_add_loop_test(cases, every_replica_skips_a_step_that_overflows_on_one, 0, 2);
    Suite *suite = suite_create("mixed precision");
    suite_add_tcase(suite, cases);
    return suite;
}
