/* In exact mode a sum over the batch has one order however the replicas share the rows. */
#include "passes/passes.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

enum { TEXT_BYTES = 1000, LONG_BATCH = 1100 };

/* Each takes `x` of that shape to `y`, with parameters. */
static const struct {
    const char *shape, *y;
    bool by_rows;
} layers[] = {
    {"300", "nn.dense(x, 20)", false},
    {"256", "nn.dense(nn.dense(x, 256, name=\"a\"), 256, name=\"b\")", false},
    {"70, 6", "nn.layer_norm(nn.dense(x, 20))", true},
    {"70, 6", "transpose(nn.dense(transpose(x, [1, 0, 2]), 5), [1, 0, 2])", true},
    {"9, 9, 3", "nn.batch_norm(nn.conv(x, 5, 3, padding=\"same\"), true)", true},
    {"3, 3, 3", "nn.batch_norm(nn.conv(x, 5, 2), true)", false},
    {"16, 16, 16", "nn.conv(x, 16, 3, padding=\"same\")", true},
    {"4, 4, 32", "nn.conv(x, 32, 3, padding=\"same\")", false},
};

static const char *layer(char text[TEXT_BYTES], int which) {
    snprintf(text, TEXT_BYTES,
             "import nn\nimport optim\nstep s(x: f32[batch, %s]) {\ny = %s\n"
             "loss = mean(sin(y))\noptim.sgd(grads(loss), 0.5)\nreturn loss }",
             layers[which].shape, layers[which].y);
    return text;
}

static test_way exactly(int replicas, int64_t batch) {
    return (test_way){.engine = &test_compiled, .exact = true, .replicas = replicas, .batch = batch};
}

static void assert_same_bits(const char *text, const test_run *wanted, test_way way) {
    test_run *run = test_open(text, way);
    test_call(run);
    test_assert_same_bits(run, wanted);
    test_close(run);
}

static int count_loops(const char *text, bool exact) {
    test_run *run =
        test_open(text, (test_way){.exact = exact, .optimize = true, .unfused = true, .stage = LKS_STAGE_FUSED});
    const int count = test_count_ops(run->step->graph->body, LKS_OP_FOR);
    test_close(run);
    return count;
}

/* Of 14 rows, two replicas have those of their parts, and four don't. Three can't, and eleven outnumber the parts. */
START_TEST(any_replicas) {
    char text[TEXT_BYTES];
    layer(text, _i);
    ck_assert_int_eq(count_loops(text, true) > count_loops(text, false), layers[_i].by_rows);
    test_compare(text, exactly(4, 16), 2e-5);
    test_run *wanted = test_open(text, exactly(1, 14));
    test_call(wanted);
    static const int counts[] = {2, 3, 4, 11};
    for (int i = 0; i < LKS_COUNT(counts); i++) {
        test_way way = exactly(counts[i], 14);
        way.capacity = counts[i] == 3 ? 600 : 0;
        way.unfused = counts[i] == 11;
        assert_same_bits(text, wanted, way);
    }
    test_close(wanted);
}
END_TEST

START_TEST(fewer_rows_than_parts) {
    char text[TEXT_BYTES];
    test_run *wanted = test_open(layer(text, 4), exactly(1, 3));
    test_call(wanted);
    assert_same_bits(text, wanted, exactly(8, 3));
    test_close(wanted);
}
END_TEST

START_TEST(parts_of_several_stretches) {
    char text[TEXT_BYTES];
    test_run *wanted = test_open(layer(text, 2), exactly(1, LONG_BATCH));
    test_call(wanted);
    assert_same_bits(text, wanted, exactly(2, LONG_BATCH));
    assert_same_bits(text, wanted, exactly(3, LONG_BATCH));
    test_close(wanted);
    test_compare(text, exactly(2, LONG_BATCH), 2e-5);
}
END_TEST

/* Winograd's transforms would spread it over the whole filter. */
START_TEST(an_infinity_in_one_image) {
    static const char text[] = "import nn\nstep s(x: f32[batch, 16, 16, 16]) {\n"
                               "w = nn.conv(x, 16, 3, bias=false)\ng = grads(sum(w))\nd = g[\"conv.w\"]\nreturn d }";
    test_run *runs[] = {test_open(text, (test_way){.batch = 6}), test_open(text, exactly(1, 6)),
                        test_open(text, exactly(4, 6))};
    for (int i = 0; i < LKS_COUNT(runs); i++) {
        test_put(test_input(runs[i], "x"), 5LL * 16 * 16 * 16, INFINITY);
        test_call(runs[i]);
    }
    ck_assert(isinf(test_get(test_output(runs[0], "d"), 0)));
    test_assert_same(runs[1], runs[0], 1e-3);
    test_assert_same_bits(runs[2], runs[1]);
    for (int i = 0; i < LKS_COUNT(runs); i++) test_close(runs[i]);
}
END_TEST

static bool has_many_rows(const lks_node *node, const void *unused) {
    (void)unused;
    for (int i = 0; i < node->result_count && node->op == LKS_OP_ALL_GATHER; i++) {
        const lks_value *x = node->results[i];
        if (!x->block->owner && x->type.rank == 4 && x->type.dims[0].symbol == LKS_BATCH) return true;
    }
    return false;
}

static const lks_graph *distributed(const test_run *run) {
    const lks_pass_options options = {
        .optimize = true, .fuse = true, .precision = LKS_F32, .capacity = run->way.batch, .target.distributed = true};
    return lks_run_passes(run->step, LKS_STAGE_FUSED, &options)->graph;
}

/* They would cost workers far more than the gradient does. */
START_TEST(images_are_gathered_only_where_they_must_be) {
    char text[TEXT_BYTES];
    for (int replicas = 2; replicas <= 3; replicas++) {
        test_run *run = test_open(layer(text, 6), (test_way){.exact = true, .replicas = replicas, .optimize = true});
        ck_assert_int_eq(lks_any_node(distributed(run)->body, has_many_rows, NULL), replicas == 3);
        test_close(run);
    }
}
END_TEST

static bool makes_a_third(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_DOT && lks_dim_is(node->results[0]->type.dims[0], 100);
}

START_TEST(distributed_replicas_split_a_long_product) {
    static const char text[] = "step s(x: f32[batch, 299], g: f32[batch, 100]) { d = transpose(x) @ g; return d }";
    test_run *run = test_open(text, (test_way){.exact = true, .replicas = 3, .optimize = true, .batch = 600});
    test_run *wanted = test_open(text, (test_way){.exact = true, .batch = 600});
    run->step->graph = (lks_graph *)distributed(run);
    ck_assert(lks_any_node(run->step->graph->body, makes_a_third, NULL));
    test_call(run);
    test_call(wanted);
    test_assert_same_bits(run, wanted);
    test_close(run);
    test_close(wanted);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exact_batch");
    TCase *cases = tcase_create("all");
    test_add_costly_loop(cases, any_replicas, LKS_COUNT(layers));
    tcase_add_test(cases, fewer_rows_than_parts);
    tcase_add_test(cases, parts_of_several_stretches);
    tcase_add_test(cases, an_infinity_in_one_image);
    tcase_add_test(cases, images_are_gathered_only_where_they_must_be);
    tcase_add_test(cases, distributed_replicas_split_a_long_product);
    suite_add_tcase(suite, cases);
    return suite;
}
