/* Tiled attention on the simulated GPU, against the interpreter's run of its body. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *q, *k, *v; /* the sizes after the batch's */
    const char *inputs, *options;
    lks_dtype precision;
    const char *also_by; /* a gradient besides those by q, k and v */
    const char *devices, *capability;
    bool is_inlined;
} attention_case;

static const char *model_of(const attention_case *c) {
    static char text[2000];
    snprintf(text, sizeof text,
             "import nn\nparam shared = normal([2, 19, 19])\n"
             "step s(q: f32[batch, %s], k: f32[batch, %s], v: f32[batch, %s]%s%s) {\n"
             "  y = nn.attention(q, k, v%s%s)\n"
             "  loss = sum(y * cos(f32(arange(shape(y)[-2])[:, None] + 3 * arange(shape(y)[-1]))))\n"
             "  dq, dk, dv, more = grad(loss, [q, k, v, %s])\n"
             "  return y, dq, dk, dv, more\n}\n",
             c->q, c->k, c->v, *c->inputs ? ", " : "", c->inputs, *c->options ? ", " : "", c->options,
             c->also_by ? c->also_by : "q");
    return text;
}

static test_way way_of(const attention_case *c, int number) {
    test_knob("ORDER", number % 2 ? "backward" : "forward");
    test_knob("LEAKS", "report");
    if (c->capability) test_knob("CAPABILITY", c->capability);
    const char *devices = c->devices ? c->devices : "gpu:0";
    return (test_way){.engine = &test_compiled,
                      .devices = devices,
                      .replicas = 1 + test_occurrences(devices, ","),
                      .precision = c->precision,
                      .batch = c->devices ? 3 : 1,
                      .capacity = 4,
                      .without = 1 << LKS_PART_CUDNN};
}

/* A few roundings of the type; the body also rounds its scores and their cotangents, which the kernels do not. */
static double tolerance_of(lks_dtype precision) {
    return precision == LKS_BF16 ? 3e-2 : precision == LKS_F16 ? 3e-3 : 1e-5;
}

typedef void input_setter(test_run *run);

static void compare(const char *text, test_way way, int composites, input_setter *set) {
    test_run *runs[] = {test_open(text, way), test_open(text, test_reference(way))};
    ck_assert_int_eq(test_count_ops(runs[0]->step->graph->body, LKS_OP_COMPOSITE), composites);
    for (int i = 0; i < 2; i++) {
        if (set) set(runs[i]);
        test_call(runs[i]);
    }
    test_assert_same(runs[0], runs[1], tolerance_of(way.precision));
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

#define DROPS "dropout=0.3, training=true"

static const attention_case cases[] = {
    {"1, 150, 16", "1, 150, 16", "1, 150, 16", "", "causal=true, scale=2", .precision = LKS_F16},
    {"4, 21, 24", "2, 70, 24", "2, 70, 40", "mask: bool[batch, 1, 1, 70]", "mask=mask, " DROPS, .precision = LKS_BF16,
     .devices = "gpu:0,gpu:1"},
    {"2, 19, 5", "1, 19, 5", "1, 19, 3", "", "causal=true, bias=shared, " DROPS, .also_by = "shared",
     .devices = "gpu:0,gpu:1"},
    {"2, 140, 8", "2, 37, 8", "2, 37, 8", "", "causal=true, scale=-1.5", .precision = LKS_F32},
    {"17, 7", "75, 7", "75, 9", "", "causal=true, scale=3", .precision = LKS_F16},
    {"1, 150, 8", "1, 150, 8", "1, 150, 8", "",
     "mask=abs(arange(150)[:, None] - arange(150)) < 9, assume_finite=true, scale=2", .precision = LKS_F16},
    {"2, 2, 18, 8", "2, 1, 18, 8", "2, 1, 18, 8", "s: f32, rate: f32 = 0.5", "scale=s, dropout=rate, training=true",
     .devices = "gpu:0,gpu:1"},
    {"2, 18, 16", "2, 40, 16", "2, 40, 16", "b: f32[batch, 1, 18, 40]", "bias=3 * b", .precision = LKS_F16,
     .also_by = "b"},
    {"1, 40, 128", "1, 40, 128", "1, 40, 128", "", "causal=true", .precision = LKS_F16},
    {"1, 35, 256", "1, 35, 256", "1, 35, 256", "", "causal=true", .precision = LKS_F16},
    {"1, 20, 200", "1, 20, 200", "1, 20, 200", "", "", .precision = LKS_F32},
    {"2, 33, 16", "2, 33, 16", "2, 33, 16", "", "causal=true", .precision = LKS_F16, .capability = "7.5"},
    {"1, 16, 4", "1, 16, 4", "1, 16, 4", "", "dropout=1, training=true", .precision = LKS_F32},
    {"2, 1, 8", "2, 30, 8", "2, 30, 8", "", "", .is_inlined = true},
    {"1, 16, 4", "1, 16, 4", "1, 16, 4", "s: f32", "scale=s", .also_by = "s", .is_inlined = true},
    {"1, 16, 4", "1, 16, 4", "1, 16, 4", "", "", .devices = "gpu:0,cpu:0", .is_inlined = true},
};

START_TEST(kernels_match_the_body) {
    const attention_case *c = &cases[_i];
    compare(model_of(c), way_of(c, _i), c->is_inlined ? 0 : 2, NULL);
}

enum { TOKENS = 20, DEPTH = 8 };

/* Query i sees keys up to i, but for keys 0 and 7; so the first sees none. */
static void set_strays(test_run *run) {
    const test_tensor *q = test_input(run, "q"), *k = test_input(run, "k"), *v = test_input(run, "v");
    for (int i = 0; i < TOKENS; i++) test_put(test_input(run, "mask"), i, i != 0 && i != 7);
    test_put(q, 1, NAN);
    test_put(q, 3 * DEPTH + 2, INFINITY);
    test_put(k, 7 * DEPTH + 1, NAN);
    test_put(v, 7 * DEPTH + 4, INFINITY);
    test_put(v, 10 * DEPTH + 5, INFINITY);
    test_put(v, 12 * DEPTH + 5, -INFINITY);
    test_put(v, 11 * DEPTH + 6, -INFINITY);
    test_put(v, 14 * DEPTH + 0, NAN);
    test_put(k, 18 * DEPTH + 3, -INFINITY);
}

START_TEST(guards_keep_strays_to_the_queries_that_see_them) {
    const attention_case c = {"1, 20, 8",
                              "1, 20, 8",
                              "1, 20, 8",
                              "mask: bool[batch, 20]",
                              "causal=true, mask=mask[:, None, None]",
                              .precision = _i ? LKS_F16 : LKS_F32};
    compare(model_of(&c), way_of(&c, _i), 2, set_strays);
}

/* By rows: all hidden, all near the lowest float, a tie of infinities, and some hidden. */
static void set_extreme_bias(test_run *run) {
    const test_tensor *bias = test_input(run, "bias");
    for (int key = 0; key < TOKENS; key++) {
        test_put(bias, key, -INFINITY);
        test_put(bias, TOKENS + key, -3.4e38);
        if (key % 9 == 1) test_put(bias, 2 * TOKENS + key, INFINITY);
        if (key < 17) test_put(bias, 3 * TOKENS + key, -INFINITY);
    }
}

/* The root's gradient is not finite at the zeros of the first row. */
START_TEST(a_bias_may_be_extreme) {
    compare("import nn\nstep s(q: f32[batch, 20, 8], k: f32[batch, 20, 8], v: f32[batch, 20, 8], bias: f32[20, 20]) {\n"
            "  y = nn.attention(q, k, v, bias=bias)\n"
            "  dq, dk, dv = grad(sum(sqrt(sum(y * y, -1))), [q, k, v])\n  return y, dq, dk, dv\n}\n",
            way_of(&(attention_case){0}, 0), 2, set_extreme_bias);
}

static const char *const projections[] = {
    "all = transpose(reshape(qkv, [batch, 20, 3, 2, 8]), [2, 0, 3, 1, 4]); q, k, v = all[0], all[1], all[2]",
    "q, k, v = [transformer.split_heads(part, 2) for part in split(qkv, 3, axis=-1)]",
    "v, q, k = [transformer.split_heads(qkv[..., a:b], (b - a) // 8) for a, b in [[0, 8], [8, 40], [40, 48]]]",
};

/* Between the products and attention there is no kernel. */
START_TEST(heads_are_read_and_written_in_place) {
    char text[1000];
    snprintf(text, sizeof text,
             "import nn, transformer\nparam w = 0.3 * normal([16, 48])\nparam u = 0.3 * normal([%d, 16])\n"
             "step s(x: f32[batch, 20, 16]) {\n  qkv = x @ w\n  %s\n"
             "  y = transformer.join_heads(nn.attention(q, k, v, causal=true)) @ u\n"
             "  dx = grad(sum(y * x), x)\n  return y, dx\n}\n",
             _i == 2 ? 32 : 16, projections[_i]);
    const test_way way = way_of(&(attention_case){.devices = "gpu:0"}, _i);
    test_run *run = test_open(text, way);
    const lks_block *body = run->step->graph->body;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        if (node->op != LKS_OP_FUSION) continue;
        ck_assert_int_gt(test_count_ops(node->blocks[0], LKS_OP_DOT) + test_count_ops(node->blocks[0], LKS_OP_ADD), 0);
    }
    test_close(run);
    compare(text, way, 2, NULL);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_attention");
    TCase *all = tcase_create("kernels");
    tcase_add_loop_test(all, kernels_match_the_body, 0, LKS_COUNT(cases));
    tcase_add_loop_test(all, guards_keep_strays_to_the_queries_that_see_them, 0, 2);
    tcase_add_test(all, a_bias_may_be_extreme);
    tcase_add_loop_test(all, heads_are_read_and_written_in_place, 0, LKS_COUNT(projections));
    suite_add_tcase(suite, all);
    return suite;
}
