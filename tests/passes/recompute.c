/* What a step keeps for its backward pass and its updates. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <stdio.h>

enum { BATCH = 64, WIDTH = 512, LAYERS = 3 };

static const struct {
    const char *layer;
    int kept; /* tensors of each layer that the backward pass reads */
} layers[] = {
    {"h = nn.gelu(h @ down @ up, approximate=true)", 1},
    {"h = nn.silu(h @ down @ up) * (h @ sin(down) @ up)", 2},
    {"h += relu(nn.rms_norm(h, name=\"n{i}\") @ down @ up)", 2},
    {"h = nn.dropout(tanh(h @ down @ up), 0.25, true)", 2},
};

static const char *model(char *text, size_t size, const char *layer) {
    snprintf(text, size,
             "import nn, optim\nparam down = 0.03 * normal([%d, 4])\nparam up = 0.3 * normal([4, %d])\n"
             "param last = normal([%d, 2])\nstep s(x: f32[batch, 4]) {\nh = x @ up\nfor i in range(%d) { %s }\n"
             "loss = mean(tanh(h @ last / 20))\noptim.sgd(grads(loss), 0.01)\nreturn loss }",
             WIDTH, WIDTH, WIDTH, LAYERS, layer);
    return text;
}

static bool is_gradient(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_DOT && node->where && node->where->gradient_of;
}

/* The tensors of the layers' size that are written before the first product of the backward pass, and read after it. */
static int count_kept(test_run *run) {
    const lks_block *body = run->step->graph->body;
    bool *kept = LKS_NEW(&run->arena, bool, run->step->graph->value_count);
    int turn = 0, count = 0;
    while (body->nodes.items[turn]->block_count == 0 ||
           !lks_any_node(body->nodes.items[turn]->blocks[0], is_gradient, NULL))
        turn++;
    for (int i = turn; i < body->nodes.count; i++) {
        const lks_values inputs = lks_node_inputs(&run->arena, body->nodes.items[i]);
        for (int k = 0; k < inputs.count; k++) {
            const lks_value *x = inputs.items[k];
            if (!x->node || x->node->id >= body->nodes.items[turn]->id || kept[x->id]) continue;
            kept[x->id] = true;
            count += !lks_is_fixed(&x->type) && lks_dim_is(x->type.dims[1], WIDTH);
        }
    }
    return count;
}

START_TEST(few_tensors_are_kept) {
    char text[512];
    test_run *run = test_open(model(text, sizeof text, layers[_i].layer),
                              (test_way){.batch = BATCH, .optimize = true, .stage = LKS_STAGE_FUSED});
    /* The first layer's input and the last one's output may be kept as well. */
    ck_assert_int_le(count_kept(run), LAYERS * layers[_i].kept + 2);
    test_close(run);
    test_compare(
        text, (test_way){.engine = &test_compiled, .replicas = 1 + _i % 2, .batch = 5, .capacity = 2 * (int64_t)BATCH},
        1e-5);
}
END_TEST

static const char *const updated_layers[] = {"h = nn.dense(nn.dense(h, 8, name=\"a{i}\"), 512, name=\"b{i}\")",
                                             "h = nn.dense(h, 512, name=\"d{i}\")",
                                             "if deep { h = nn.dense(h, 512, name=\"d{i}\") }"};

/* A square weight takes as much as two activations. A branch makes its gradient apart from the update. */
START_TEST(an_update_frees_its_gradient_and_the_factors) {
    enum { DEPTH = 8, ROWS = 256 };
    char text[512];
    snprintf(text, sizeof text,
             "import nn, optim\nstep s(h: f32[batch, 512], deep: bool) {\nfor i in range(%d) { %s }\n"
             "loss = mean(h * h)\noptim.adam(grads(loss), 0.01)\nreturn loss }",
             DEPTH, updated_layers[_i]);
    test_run *run = test_open(text, (test_way){.engine = &test_compiled, .batch = ROWS});
    ck_assert_int_le(test_describe(run).arena_bytes, (DEPTH + 5) * (int64_t)sizeof(float) * ROWS * WIDTH);
    test_close(run);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("recomputing");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, few_tensors_are_kept, 0, LKS_COUNT(layers));
    tcase_add_loop_test(all, an_update_frees_its_gradient_and_the_factors, 0, LKS_COUNT(updated_layers));
    suite_add_tcase(suite, all);
    return suite;
}
