/* Updates of the touched rows alone: that they are found, and that they give what the interpreter's whole ones do. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include "passes/passes.h"

#include <math.h>
#include <stdio.h>

enum { TEXT_BYTES = 2000, ELEMENTS = 6000 * 4 };

/* The made-up ids are 0, 1 and 2, so nearly all repeat. */
static const char *model(char text[TEXT_BYTES], const char *dtype, const char *rows, const char *update) {
    snprintf(
        text, TEXT_BYTES,
        "import optim\nparam w = %s(uniform([6000, 4]) - 0.5)\n"
        "step train(ids: i32[batch, 3], s: sparse %s[batch, 6000], x: %s[batch, 4], lr: f32 = 0.125) {\n"
        "  ids = ids * 2500 + arange(3)\n  loss = f32(sum(sin(%s) * x))\n  g = grads(loss)\n  %s\n  return loss\n}\n",
        dtype, dtype, dtype, rows, update);
    return text;
}

static const char one_lookup[] = "sum(take(w, ids), axis=1)",
                  three_lookups[] =
                      "take(w, ids[:, 0]) * sum(take(w, i64(ids)), axis=1) + sum(take(w, i32([7, 1])), axis=0)",
                  product[] = "s @ w";

/* What the optimizers in the library do, and what users might write. */
static const struct {
    const char *rows, *update;
    int tables; /* that are updated by rows */
} cases[] = {
    {one_lookup, "optim.sgd(g, 0.1)", 1},
    {three_lookups, "optim.adagrad(g, lr)", 2},
    {product, "optim.adagrad(optim.clip_by_global_norm(g, 0.5), lr)", 2},
    {one_lookup, "optim.adagrad(g, lr, initial=0, eps=lr / 8)", 2},
    {product, "optim.lazy_adam(g, lr, eps=0.01)", 3},
    {three_lookups,
     "g, finite = optim.scaled_grads(loss); if finite { optim.lazy_adam(optim.clip_by_global_norm(g, 1), lr, eps=0.01) "
     "}",
     3},
    {one_lookup, "state a = zeros([6000, 4]); a := a + g[w] ** 2; w := w - lr / (a ** 0.5 + 0.01) * g[w]", 2},
    {one_lookup, "state a = ones([6000]); a := a + mean(g[w] ** 2, axis=1); w := w - lr * g[w] * rsqrt(a)[:, None]", 2},
    {one_lookup, "w := w - sign(g[w]) * max(g[w] - 9) * mean(g[w] + 1, axis=0)[2] * lr", 1},
    {one_lookup, "state a = zeros([6000, 4]); a := a + g[w] ** 2; w := w - g[w] / sqrt(a + (lr - 0.125))", 2},
    /* These change the other rows too, or might. */
    {one_lookup, "optim.sgd(g, lr, momentum=0.9)", 0},
    {one_lookup, "optim.sgd(g, lr, weight_decay=0.1)", 0},
    {product, "optim.adam(optim.clip_by_global_norm(g, 1), lr, eps=0.01)", 0},
    {one_lookup, "state a = ones([6000, 4]); a := a - g[w] ** 2; w := w - lr * g[w] / a", 0},
    {one_lookup, "state a = ones([6000, 4]); a := a + g[w] ** 2; if isfinite(loss) { w := w - lr * g[w] / a }", 0},
    {one_lookup, "w := f32(bf16(w - lr * g[w]))", 0},
};

/* Those of f32 with the table's rows that are made where `op` is; not on the side of a branch that takes all rows. */
static int count_tables(const lks_block *block, lks_op op) {
    int count = 0;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (node->block_count > 0) count += count_tables(node->blocks[0], op);
        if (node->op != op) continue;
        const lks_type *type = &node->results[0]->type;
        count += type->rank > 0 && lks_dim_is(type->dims[0], 6000) && type->dtype == LKS_F32;
    }
    return count;
}

static const lks_block *lowered(test_run *run, lks_target target) {
    const lks_pass_options options = {
        .optimize = true, .fuse = true, .precision = LKS_F32, .capacity = 5, .target = target};
    return lks_run_passes(run->module->steps.items[0], LKS_STAGE_FUSED, &options)->graph->body;
}

START_TEST(only_touched_rows_are_updated_and_exchanged) {
    char text[TEXT_BYTES];
    test_run *run = test_open(model(text, "f32", cases[_i].rows, cases[_i].update), (test_way){.replicas = 3});
    const int cleared = cases[_i].rows == product; /* the gradient's rows */
    for (int distributed = 0; distributed < 2; distributed++) {
        const lks_block *body = lowered(run, (lks_target){.distributed = distributed, .sums = distributed});
        ck_assert_int_eq(count_tables(body, LKS_OP_SCATTER_SET), cases[_i].tables + cleared);
        ck_assert_int_eq(count_tables(body, LKS_OP_ALL_REDUCE), 0);
        if (cases[_i].tables > 0) ck_assert_int_eq(count_tables(body, LKS_OP_BROADCAST), 0);
    }
    test_close(run);
}

/* With plain numbers, then with an infinite input, and last with a rate that spoils every row. */
static void compare(const char *text, test_way way, double tolerance) {
    test_run *runs[] = {test_open(text, way), test_open(text, test_reference(way))};
    for (int call = 0; call < 5; call++) {
        for (int i = 0; i < LKS_COUNT(runs); i++) {
            test_put(test_input(runs[i], "x"), 1, call == 2 ? INFINITY : 0.5);
            test_put(test_input(runs[i], "lr"), 0, call == 4 ? INFINITY : 0.125);
            test_call(runs[i]);
        }
        test_assert_same(runs[0], runs[1], tolerance);
    }
    for (int i = 0; i < LKS_COUNT(runs); i++) test_close(runs[i]);
}

START_TEST(the_result_is_that_of_the_whole_update) {
    char text[TEXT_BYTES];
    model(text, "f32", cases[_i].rows, cases[_i].update);
    compare(text, (test_way){.replicas = 3, .batch = 2 + _i % 4, .optimize = true, .stage = LKS_STAGE_FUSED}, 1e-5);
}

START_TEST(compiled_code_agrees) {
    char text[TEXT_BYTES];
    model(text, "f32", cases[_i].rows, cases[_i].update);
    compare(text, (test_way){.engine = &test_compiled, .replicas = 1 + _i % 3, .threads = 2, .batch = 2, .capacity = 5},
            1e-5);
}

START_TEST(a_table_of_a_half_type) {
    char text[TEXT_BYTES];
    model(text, "bf16", _i ? product : one_lookup, "optim.adagrad(g, lr)");
    const test_way way = {.replicas = 2, .optimize = true, .stage = LKS_STAGE_FUSED};
    test_run *run = test_open(text, way);
    ck_assert_int_eq(count_tables(run->step->graph->body, LKS_OP_SCATTER_SET), 1 + _i);
    test_close(run);
    compare(text, way, 1e-2);
}

/* So there is neither a whole gradient nor a copy. */
START_TEST(a_step_needs_less_memory_than_its_table) {
    char text[TEXT_BYTES];
    test_run *run = test_open(model(text, "f32", three_lookups, "optim.adagrad(g, 0.1)"),
                              (test_way){.engine = &test_compiled, .replicas = 2});
    ck_assert_int_lt(test_describe(run).arena_bytes, ELEMENTS * sizeof(float));
    test_close(run);
}

START_TEST(another_step_may_spoil_an_accumulator) {
    char text[TEXT_BYTES];
    model(text, "f32", one_lookup,
          "optim.adagrad(g, lr)\n  return loss\n}\nstep restart() {\n  w := zeros_like(w)\n  loss = 0");
    test_run *run = test_open(text, (test_way){.optimize = true, .stage = LKS_STAGE_FUSED});
    ck_assert_int_eq(count_tables(run->step->graph->body, LKS_OP_SCATTER_SET), 0);
    test_close(run);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("sparse_updates");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, only_touched_rows_are_updated_and_exchanged, 0, LKS_COUNT(cases));
    tcase_add_loop_test(all, the_result_is_that_of_the_whole_update, 0, LKS_COUNT(cases));
    test_add_costly_loop(all, compiled_code_agrees, 6);
    tcase_add_loop_test(all, a_table_of_a_half_type, 0, 2);
    tcase_add_test(all, a_step_needs_less_memory_than_its_table);
    tcase_add_test(all, another_step_may_spoil_an_accumulator);
    suite_add_tcase(suite, all);
    return suite;
}
