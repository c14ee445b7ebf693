/* Kernels that differ only in their numbers share one code. */
#include "backends/plan/plan.h"
#include "tests/backends/only_kernel.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <stdio.h>

/* Each trip has offsets, guards, random keys and constants of its own. */
static const char *const unrolled[] = {
    "import nn\n"
    "step s(x: f32[batch, %d, 6]) {\n"
    "  h, c, kept = zeros([batch, 5]), zeros([batch, 5]), []\n"
    "  for t in range(shape(x)[1]) {\n"
    "    h, c = nn.lstm_cell(nn.dropout(x[:, t], 0.25, true), h, c, name=\"cell\")\n"
    "    kept = kept + [h]\n"
    "  }\n"
    "  y = stack(kept, axis=1)\n"
    "  dx = grad(sum(y * y), x)\n"
    "  return y, dx\n"
    "}",
    "step s(x: f32[batch, 4, 4], w: f64[4, 4], u: bf16[4, 4]) {\n"
    "  wide, half, ids = f64(x), bf16(x), i32(x * 9)\n"
    "  for t in range(%d) {\n"
    "    x = tanh(x @ transpose(x, [0, 2, 1]) / 8 - 1 / (t + 3))\n"
    "    wide = tanh(wide @ w / 8 + 1 / (t + 7))\n"
    "    half = where(half @ u > 1000, 0, bf16(t + 2.5))\n"
    "    ids = cumsum(ids %% 5 - t - 11, axis=1)\n"
    "  }\n"
    "  return x, wide, half, ids\n"
    "}",
};

static int count_codes(int model, int trips) {
    char text[1024];
    snprintf(text, sizeof text, unrolled[model], trips);
    test_run *run = test_open(text, (test_way){.optimize = true, .stage = LKS_STAGE_FUSED});
    const lks_plan_options options = {.cpu = cpu_called("avx2"), .capacity = 8, .replicas = 1, .threads = 1};
    const int count = lks_make_plan(&run->arena, run->step->graph, &options)->codes.count;
    test_close(run);
    return count;
}

START_TEST(more_trips_need_few_more_codes) {
    ck_assert_int_le(count_codes(_i, 120), count_codes(_i, 40) + 10);
}

START_TEST(each_launch_keeps_its_own_numbers) {
    char text[1024];
    snprintf(text, sizeof text, unrolled[_i], 9);
    test_compare(text, (test_way){.engine = &test_compiled, .replicas = 2, .threads = 2}, 1e-5);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("codes");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, more_trips_need_few_more_codes, 0, LKS_COUNT(unrolled));
    tcase_add_loop_test(all, each_launch_keeps_its_own_numbers, 0, LKS_COUNT(unrolled));
    suite_add_tcase(suite, all);
    return suite;
}
