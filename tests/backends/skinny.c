/* Products of a few rows, against the interpreter. */
#include "tests/backends/only_kernel.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *text;
    int64_t capacity, batch;
    bool dots;
    double tolerance;
} example;

/* Sizes fall on and beside the edges of vectors, tiles, bands and runs. */
static const example examples[] = {
    {"step s(x: f32[batch, 64], w: f32[48, 64]) { y = x @ transpose(w); return y }", 1, 1, true, 1e-5},
    {"step s(x: f32[batch, 77], w: f32[203, 77], b: f32[203]) { y = relu(x @ transpose(w) + b); return y }", 7, 6, true,
     1e-5},
    {"step s(x: f32[batch, 77], w: f32[77, 1203], b: f32[1203]) { y = relu(x @ w + b); return y }", 8, 5, false, 1e-5},
    {"step s(x: f32[batch, 531], w: f32[531, 160]) { y = x @ w / 9; return y }", 2, 1, false, 1e-5},
    {"step s(x: f32[batch, 4200], w: f32[5, 4200]) { y = x @ transpose(w) / 20; return y }", 3, 3, true, 1e-5},
    {"step s(x: f32[batch, 8300], w: f32[3, 8300]) { y = x @ transpose(w) / 30; return y }", 2, 2, true, 1e-5},
    {"step s(x: f32[batch, 8200], w: f32[8200, 128]) { y = x @ w / 30; return y }", 1, 1, false, 1e-5},
    {"step s(x: f32[batch, 2, 40], w: f32[2, 21, 40]) { y = transpose(x, [1, 0, 2]) @ transpose(w, [0, 2, 1])\n"
     "  z = transpose(y, [1, 0, 2]); return z }",
     5, 4, true, 1e-5},
    {"step s(x: f32[batch, 3, 40], w: f32[40, 130]) { y = x[:, 1:] @ w; return y }", 4, 3, false, 1e-5},
    {"step s(x: f32[batch, 50], v: f32[2, 50]) { y = x @ transpose(v); return y }", 100, 37, true, 1e-5},
    {"step s(x: f64[batch, 35], w: f64[19, 35]) { y = x @ transpose(w); return y }", 2, 2, true, 1e-12},
    {"step s(x: f64[batch, 35], w: f64[35, 131]) { y = x @ w; return y }", 2, 2, false, 1e-12},
};

START_TEST(they_give_the_product) {
    const example *e = &examples[_i];
    const only_kernel only = lower_only_kernel(e->text, e->capacity);
    for (int i = 0; test_cpu(i); i++) {
        const lks_cpu cpu = cpu_called(test_cpu(i));
        const lks_schedule schedule = schedule_on(only.kernel, &cpu, 2);
        ck_assert_ptr_nonnull(schedule.skinny);
        ck_assert_int_eq(schedule.order.lanes.count, e->dots ? 16 : 1);
        test_compare(e->text,
                     (test_way){.engine = &test_compiled,
                                .cpu = test_cpu(i),
                                .replicas = 1 + (_i + i) % 2,
                                .threads = 1 + (_i + i) % 3,
                                .batch = e->batch,
                                .capacity = e->capacity},
                     e->tolerance);
    }
    test_close(only.run);
}

/* With more rows, a large matrix is streamed in shallow blocks, or as dot products. The sums are exact. */
static const struct {
    const char *dtype;
    int capacity, batch, depth, columns;
    bool dots;
} large[] = {
    {"f32", 16, 9, 1030, 1088, false},  {"f32", 40, 13, 1025, 1031, false}, {"f32", 12, 3, 8200, 512, false},
    {"f16", 20, 10, 1001, 1088, false}, {"bf16", 16, 9, 1001, 1088, false}, {"f32", 12, 10, 1030, 1021, true},
    {"f16", 24, 13, 1030, 1021, true},
};

START_TEST(a_large_matrix_is_streamed_for_more_rows) {
    char text[256];
    const bool dots = large[_i].dots;
    const int depth = large[_i].depth, columns = large[_i].columns;
    snprintf(text, sizeof text, "step s(x: %s[batch, %d], w: %s[%d, %d]) { y = x @ %s; return y }", large[_i].dtype,
             depth, large[_i].dtype, dots ? columns : depth, dots ? depth : columns, dots ? "transpose(w)" : "w");
    const only_kernel only = lower_only_kernel(text, large[_i].capacity);
    const lks_cpu cpu = cpu_called("avx512_bf16-amd");
    const lks_schedule schedule = schedule_on(only.kernel, &cpu, 2);
    ck_assert_int_eq(schedule.order.lanes.count, dots ? 16 : 1);
    ck_assert(dots || (schedule.order.depth_block > 0 && schedule.order.depth_block <= 64));
    test_close(only.run);
    const test_way way = {.engine = &test_compiled,
                          .cpu = test_cpu(test_cpu(1) ? _i % 2 : 0),
                          .threads = 1 + _i % 3,
                          .batch = large[_i].batch,
                          .capacity = large[_i].capacity};
    test_run *runs[2];
    for (int i = 0; i < 2; i++) {
        runs[i] = test_open(text, i ? test_reference(way) : way);
        const test_tensor *x = test_input(runs[i], "x"), *w = test_input(runs[i], "w");
        for (int64_t k = 0; k < x->count; k++) test_put(x, k, (double)(k * k % 13 % 3 - 1));
        for (int64_t k = 0; k < w->count; k++) test_put(w, k, (double)(k * k % 1009 % 5 - 2));
        test_call(runs[i]);
    }
    test_assert_same(runs[0], runs[1], 0);
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

/* What is read in place of the lanes, rows and columns past the end must not reach a result. */
START_TEST(an_infinity_stays_in_its_own_sums) {
    test_run *runs[2];
    for (int i = 0; i < 2; i++) {
        const test_way way = {.engine = &test_compiled, .batch = 5, .capacity = 7};
        runs[i] = test_open(examples[1 + _i].text, i ? test_reference(way) : way);
        const test_tensor *x = test_input(runs[i], "x"), *w = test_input(runs[i], "w");
        test_put(x, 77, INFINITY);
        test_put(w, w->count - 1, NAN);
        test_call(runs[i]);
    }
    test_assert_same(runs[0], runs[1], 1e-5);
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

/* A replica's few rows of a large batch are summed as the whole batch would be. */
START_TEST(the_global_batch_decides) {
    const lks_cpu cpu = cpu_called("avx2");
    test_run *run = test_open(examples[0].text, (test_way){.optimize = true, .replicas = 4, .stage = LKS_STAGE_FUSED});
    const lks_sizes sizes = {.of = {[LKS_BATCH] = _i ? 8 : 32, [LKS_LOCAL_BATCH] = _i ? 2 : 8}};
    int skinny = 0;
    for (int i = 0; i < run->step->graph->body->nodes.count; i++) {
        const lks_node *node = run->step->graph->body->nodes.items[i];
        if (node->op == LKS_OP_FUSION)
            skinny += !!schedule_on(lks_lower_fusion(&run->arena, node, &sizes, false, false), &cpu, 1).skinny;
    }
    ck_assert_int_eq(skinny, _i);
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("skinny");
    TCase *all = tcase_create("all");
    test_add_costly_loop(all, they_give_the_product, LKS_COUNT(examples));
    test_add_costly_loop(all, a_large_matrix_is_streamed_for_more_rows, LKS_COUNT(large));
    tcase_add_loop_test(all, an_infinity_stays_in_its_own_sums, 0, 2);
    tcase_add_loop_test(all, the_global_batch_decides, 0, 2);
    suite_add_tcase(suite, all);
    return suite;
}
