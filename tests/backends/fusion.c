/* What fusion and memory planning achieve. tests/backends/programs.c checks that the results are right. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

static lks_executor_info describe(const char *text, test_way way) {
    way.engine = &test_compiled;
    test_run *run = test_open(text, way);
    const lks_executor_info info = test_describe(run);
    test_close(run);
    return info;
}

static const struct {
    int kernels;
    const char *text;
} counted[] = {
    {1, "step s(x: f32[batch, 40], b: f32[40]) { y = tanh(x * 2 + b) * sigmoid(x); return y }"},
    {1, "step s(x: f32[batch, 6, 8]) { y = exp(reshape(transpose(x, [0, 2, 1]), [batch, 48]))[:, ::2]; return y }"},
    {1, "step s(x: f32[batch, 40]) { a = sum(x * x, axis=1); b = max(x, axis=1); return a, b }"},
    {1, "import nn\nstep s(x: f32[batch, 40]) { y = nn.softmax(x); return y }"},
    {1, "import nn\nstep s(x: f32[batch, 40]) { y = nn.layer_norm(x); return y }"},
    {1, "import nn\nstep s(x: f32[batch, 40]) { y = relu(nn.dense(x, 50)); return y }"},
    {1, "import nn\nstep s(x: f32[batch, 9, 9, 4]) { y = relu(nn.conv(x, 16, 3)); return y }"},
    {2, "step s(x: f32[batch, 40], w: f32[40, 40]) { y = exp(x) @ w; return y }"},
};

START_TEST(chains_become_few_kernels) {
    ck_assert_int_eq(describe(counted[_i].text, (test_way){.batch = 32}).kernels, counted[_i].kernels);
}

static const char mlp[] = "import nn\nimport optim\n"
                          "step s(x: f32[batch, 100], y: f32[batch, 16]) {\n"
                          "  for i in [1, 2, 3] { x = relu(nn.dense(x, 256, name=\"d{i}\")) }\n"
                          "  loss = mean((nn.dense(nn.batch_norm(x, true), 16, name=\"out\") - y) ** 2)\n"
                          "  optim.sgd(grads(loss), 0.01, momentum=0.5)\n"
                          "  return loss\n"
                          "}";

START_TEST(a_training_step_needs_a_third_of_the_kernels) {
    const int fused = describe(mlp, (test_way){.replicas = 2, .batch = 32}).kernels;
    ck_assert_int_le(fused, describe(mlp, (test_way){.replicas = 2, .batch = 32, .unfused = true}).kernels / 3);
}

START_TEST(a_long_chain_reuses_its_memory) {
    const char *text = "step s(x: f32[batch, 4096]) { for i in range(30) { x = sin(x[:, ::-1]) }; return x }";
    const int64_t tensor = sizeof(float) * 8 * 4096;
    ck_assert_int_le(describe(text, (test_way){.batch = 8, .unfused = true}).arena_bytes, 2 * tensor);
}

START_TEST(variables_are_updated_in_place) {
    const char *text = "state v = zeros([100000])\nstep s(x: f32) { v := v * 0.5 + x; return x }";
    ck_assert_int_lt(describe(text, (test_way){.replicas = 2}).arena_bytes, 1000);
}

START_TEST(a_convolution_stores_no_patches) {
    const char *text = "step s(x: f32[batch, 32, 32, 16], w: f32[5, 5, 16, 16]) {\n"
                       "  y = conv2d(x, w)\n"
                       "  dx = grad(sum(y * y), x); dw = grad(sum(y * y), w)\n"
                       "  return dx, dw\n"
                       "}";
    const int64_t image = sizeof(float) * 32 * 32 * 16;
    ck_assert_int_lt(describe(text, (test_way){.batch = 64}).arena_bytes, 64 * image * 4);
}

START_TEST(attention_never_stores_its_scores) {
    const char *text = "import nn\nstep s(q: f32[batch, 4, 512, 8]) { dq = grad(sum(nn.attention(q, q * 2, q * 3) ** "
                       "2), q); return dq }";
    const int64_t scores = sizeof(float) * 4 * 4 * 512 * 512;
    ck_assert_int_lt(describe(text, (test_way){.batch = 4}).arena_bytes, scores / 3);
    test_compare(text, (test_way){.engine = &test_compiled, .replicas = 2, .batch = 1, .capacity = 2}, 1e-4);
}

static const char images[] = "import nn\n"
                             "step s(x: f32[batch, 32, 32, 2]) {\n"
                             "  h = tanh(nn.batch_norm(nn.conv(x, 16, 3, padding=\"same\", name=\"a\"), true))\n"
                             "  h = avg_pool(tanh(nn.conv(nn.dropout(h, 0.1, true), 8, 2, name=\"b\")), 2)\n"
                             "  g = grads(mean(h * h))\n"
                             "  first = g[\"a.w\"]; second = g[\"b.w\"]; bias = g[\"b.b\"]\n"
                             "  return h, first, second, bias\n"
                             "}";

START_TEST(images_go_through_the_layers_one_by_one) {
    const char *text = "import nn\nstep s(x: f32[batch, 32, 32, 1]) {\n"
                       "  for i in range(3) { x = relu(nn.conv(x, 16, 4, padding=\"same\", name=\"c{i}\")) }\n"
                       "  y = mean(x, axis=[1, 2])\n"
                       "  return y\n"
                       "}";
    const int64_t image = sizeof(float) * 32 * 32 * 16;
    ck_assert_int_lt(describe(text, (test_way){.batch = 64}).arena_bytes, 8 * image);
}

START_TEST(images_taken_one_by_one_give_the_same_results) {
    test_compare(images, (test_way){.engine = &test_compiled, .replicas = 1 + 2 * _i, .batch = 2, .capacity = 96},
                 1e-4);
}

START_TEST(wide_columns_are_swept_in_bands) {
    const char *text = "step s(x: f32[batch, 3, 2304], w: f32[2304]) {\n"
                       "  y = tanh(x * w); total = sum(y, axis=[0, 1]) + w\n"
                       "  first = argmax(reshape(x, [batch, 6912]), axis=0); some = any(x > 0.9, axis=0)\n"
                       "  return y, total, first, some\n"
                       "}";
    test_compare(text, (test_way){.engine = &test_compiled, .threads = 1 + 2 * _i, .batch = 5, .capacity = 16}, 1e-5);
}

/* Too large for the cache on any target: both factors are packed and prefetched, and the depth comes in blocks. */
START_TEST(large_products_are_right_in_blocks) {
    const char *text = "step s(x: f32[batch, 277], g: f32[batch, 290], w: f32[277, 290]) {\n"
                       "  y = w - (transpose(x) @ g) / 100\n"
                       "  return y\n"
                       "}";
    test_compare(text, (test_way){.engine = &test_compiled, .threads = 1 + _i, .batch = 530, .capacity = 1100}, 1e-5);
}

START_TEST(a_filter_of_one_item_has_gradients_at_any_stride) {
    const char *text =
        "step s(x: f32[batch, 7, 8, 3], w: f32[1, 1, 3, 5], v: f32[1, 2, 3, 4]) {\n"
        "  dx = grad(sum(conv2d(x, w, stride=2) ** 2) + sum(conv2d(x, v, stride=3, padding=\"same\") ** 2), x)\n"
        "  return dx\n"
        "}";
    test_compare(text, (test_way){.engine = &test_compiled, .batch = 2}, 1e-5);
}

START_TEST(a_stride_beyond_the_image_costs_nothing) {
    const char *text = "step s(x: f32[batch, 4, 5, 2], w: f32[3, 3, 2, 2]) {\n"
                       "  dx = grad(sum(conv2d(x, w, stride=2000, padding=\"same\") ** 2), x)\n"
                       "  return dx\n"
                       "}";
    ck_assert_int_lt(describe(text, (test_way){.batch = 2}).arena_bytes, 10000);
    test_compare(text, (test_way){.engine = &test_compiled, .batch = 2}, 1e-5);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("fusion");
    TCase *all = tcase_create("fusion");
    tcase_add_loop_test(all, chains_become_few_kernels, 0, LKS_COUNT(counted));
    tcase_add_test(all, a_training_step_needs_a_third_of_the_kernels);
    tcase_add_test(all, a_long_chain_reuses_its_memory);
    tcase_add_test(all, variables_are_updated_in_place);
    tcase_add_test(all, a_convolution_stores_no_patches);
    tcase_add_test(all, attention_never_stores_its_scores);
    tcase_add_test(all, images_go_through_the_layers_one_by_one);
    tcase_add_loop_test(all, images_taken_one_by_one_give_the_same_results, 0, 2);
    tcase_add_loop_test(all, wide_columns_are_swept_in_bands, 0, 2);
    test_add_costly_loop(all, large_products_are_right_in_blocks, 2);
    tcase_add_test(all, a_filter_of_one_item_has_gradients_at_any_stride);
    tcase_add_test(all, a_stride_beyond_the_image_costs_nothing);
    suite_add_tcase(suite, all);
    return suite;
}
