/* Tiled attention on the simulated GPU, against the interpreter's run of its body. */
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/datasets.h"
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
    /* The tiled composites' own bodies, which is what a printed stage means on other devices. */
    runs[0]->way.engine = NULL;
    runs[0]->call_count = 0;
    test_call(runs[0]);
    test_assert_same(runs[0], runs[1], tolerance_of(way.precision));
    runs[0]->way.engine = way.engine;
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}

#define DROPS "dropout=0.3, training=true"

static const attention_case cases[] = {
    {"1, 150, 16", "1, 150, 16", "1, 150, 16", "", "causal=true, scale=2", .precision = LKS_F16},
    {"4, 21, 24", "2, 70, 24", "2, 70, 40", "mask: bool[batch, 1, 1, 70]", "mask=mask, " DROPS, .precision = LKS_BF16,
     .devices = "gpu:0,gpu:1"},
    {"2, 19, 5", "1, 19, 5", "1, 19, 3", "", "causal=true, bias=shared, " DROPS, .also_by = "shared",
     .devices = "gpu:0,gpu:1"},
    {"2, 140, 8", "2, 37, 8", "2, 37, 8", "t: bool", "causal=true, scale=-1.5, dropout=0, training=t",
     .precision = LKS_F32},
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

enum { ALWAYS = 3 }; /* of those cases, in a sample too */

static void try_case(int number) {
    const attention_case *c = &cases[number];
    compare(model_of(c), way_of(c, number), c->is_inlined ? 0 : 2, NULL);
}

START_TEST(kernels_match_the_body) {
    try_case(_i);
}

START_TEST(more_kernels_match_the_body) {
    try_case(ALWAYS + _i);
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

/* One projection, with four heads of queries and two of keys. */
static const char packed[] = "import nn, transformer\n"
                             "step s(x: f32[batch, 64, 256], go: bool) {\n"
                             "  x = f16(x)\n"
                             "  y, dx = zeros([batch, 4, 64, 32], f16), zeros(shape(x), f16)\n"
                             "  if go {\n"
                             "    z = x * 2\n"
                             "    q, k, v = [transformer.split_heads(z[..., a:b], (b - a) // 32) for a, b in [[0, "
                             "128], [128, 192], [192, 256]]]\n"
                             "    y = nn.attention(q, k, v, causal=true)\n"
                             "    dx = grad(sum(f32(y) * f32(y)) / 4, z)\n"
                             "  }\n"
                             "  return y, dx\n"
                             "}\n";

static const struct {
    const char *knob, *value;
    int forwards, backwards;
} libraries[] = {
    {"ORDER", "forward", 1, 1},
    {"NO_ATTENTION", "0", 0, 1},
    {"NO_ATTENTION", "1", 1, 0},
    {"CUDNN_VERSION", "8907", 0, 0},
    {"CUDNN_VERSION", "91001", 0, 0},
    {"CUDNN_VERSION", "91400", 1, 0},
    {"FAIL", "cudnnBackendFinalize:9", 0, 1},
    {"CAPABILITY", "8.0", 1, 0},
};

/* The branch first runs in a graph, and then twice more to the same bits. */
START_TEST(cudnn_takes_what_it_can) {
    test_way way = way_of(&(attention_case){0}, 0);
    way.without = 0;
    test_knob(libraries[_i].knob, libraries[_i].value);
    test_start_log();
    test_run *run = test_open(packed, way), *truth = test_open(packed, test_reference(way));
    test_put(test_input(truth, "go"), 0, true);
    test_call(truth);
    const test_tensor *dx = test_output(run, "dx"), before = test_new_tensor(&run->arena, "dx", dx->type, NULL);
    for (int call = 0; call < 3; call++) {
        test_put(test_input(run, "go"), 0, call > 0);
        memcpy(before.data, dx->data, (size_t)lks_byte_count(&dx->type, NULL));
        test_read_log();
        test_call(run);
    }
    const char *log = test_read_log();
    ck_assert_int_eq(test_occurrences(log, "run graph launch"), 1);
    ck_assert_int_eq(test_occurrences(log, "run attention forward"), libraries[_i].forwards);
    ck_assert_int_eq(test_occurrences(log, "run attention backward"), libraries[_i].backwards);
    test_assert_close(dx, &before, 0);
    test_assert_same(run, truth, 2 * tolerance_of(LKS_F16)); /* its sums are of f16 too */
    test_close(run);
    test_close(truth);
}

static const struct {
    const char *version, *causal, *result;
    int queries, keys, backwards; /* the last in two calls */
} faults[] = {
    {"91900", "false", "y", 16, 64, 0},
    {"91900", "true", "y", 72, 64, 0},
    {"90500", "false", "reshape(transpose(y, [0, 2, 1, 3]), [batch, 16, 128])", 16, 128, 2},
    {"90500", "false", "y", 16, 128, 0},
};

START_TEST(cudnn_gets_no_gradient_that_it_is_known_to_spoil) {
    char text[500];
    snprintf(text, sizeof text,
             "import nn\nstep s(q: f16[batch, 2, %d, 64], k: f16[batch, 2, %d, 64], v: f16[batch, 2, %d, 64]) {\n"
             "  y = nn.attention(q, k, v, causal=%s)\n"
             "  dq, dk, dv = grad(sum(f32(%s) ** 2), [q, k, v])\n  return dq, dk, dv\n}\n",
             faults[_i].queries, faults[_i].keys, faults[_i].keys, faults[_i].causal, faults[_i].result);
    test_way way = way_of(&(attention_case){0}, 0);
    way.without = 0;
    test_knob("CUDNN_VERSION", faults[_i].version);
    test_start_log();
    test_compare(text, way, tolerance_of(LKS_F16));
    const char *log = test_read_log();
    ck_assert_int_eq(test_occurrences(log, "run attention forward"), 2);
    ck_assert_int_eq(test_occurrences(log, "run attention backward"), faults[_i].backwards);
}

/* It frees the inputs. */
static void assert_calls_agree(lks_model *model, lks_model *truth, lks_data *inputs, double tolerance) {
    lks_data *got = api_data(), *wanted = api_data();
    ASSERT_OK(lks_model_call(model, NULL, inputs, got, &err));
    ASSERT_OK(lks_model_call(truth, NULL, inputs, wanted, &err));
    for (const char *const *name = OPTIONS("y", "dx"); *name; name++) {
        const lks_tensor *x = lks_data_find(got, *name), *y = lks_data_find(wanted, *name);
        int64_t count = 1;
        for (int axis = 0; axis < y->rank; axis++) count *= y->shape[axis];
        for (int64_t at = 0; at < count; at++) {
            const double a = lks_tensor_number(x, at), b = lks_tensor_number(y, at);
            if (!(fabs(a - b) <= tolerance * (1 + fabs(b)))) ck_abort_msg("%s[%d] is %g, not %g", *name, (int)at, a, b);
        }
    }
    lks_data_free(inputs);
    lks_data_free(got);
    lks_data_free(wanted);
}

START_TEST(our_kernel_stands_in_for_a_call_that_fails) {
    test_knob("FAIL", "cudnnBackendExecute");
    test_start_log();
    lks_model *model = api_open_with(packed, OPTIONS("devices=gpu:0")), *truth = api_open(packed, 0);
    static float x[64 * 256];
    for (int i = 0; i < LKS_COUNT(x); i++) x[i] = (float)test_random("x", i) - 0.5F;
    lks_data *inputs =
        API_DATA({"x", LKS_F32, 3, {1, 64, 256}, .values = x}, {"go", LKS_BOOL, .values = &(bool){true}});
    assert_calls_agree(model, truth, inputs, tolerance_of(LKS_F16));
    ck_assert_int_eq(test_occurrences(test_read_log(), "call cudnnBackendExecute"), 2);
    lks_model_close(model);
    lks_model_close(truth);
}

/* The dropout's numbers follow the length of the call, and not that of the buffers. */
START_TEST(the_length_may_vary) {
    const char *text = "import nn\nstep s(x: f32[batch, T, 24]) {\n"
                       "  all = transpose(reshape(x, [batch, T, 3, 2, 4]), [2, 0, 3, 1, 4])\n"
                       "  y = nn.attention(all[0], all[1], all[2], causal=true, " DROPS ")\n"
                       "  dx = grad(sum(y * y), x)\n  return y, dx\n}\n";
    lks_model *model = api_open_with(text, OPTIONS("devices=gpu:0,gpu:1", "dim=T=1..40")), *truth = api_open(text, 0);
    static float x[3 * 37 * 24];
    for (int i = 0; i < LKS_COUNT(x); i++) x[i] = 2 * (float)test_random("x", i) - 1;
    static const int64_t sizes[][2] = {{3, 37}, {1, 1}, {2, 17}};
    for (int i = 0; i < LKS_COUNT(sizes); i++)
        assert_calls_agree(model, truth, API_DATA({"x", LKS_F32, 3, {sizes[i][0], sizes[i][1], 24}, .values = x}),
                           1e-5);
    char *code = NULL;
    ASSERT_OK(lks_model_emit(model, NULL, "cuda", NULL, &code, &err));
    ck_assert(strstr(code, "attention::Kernel<C>::by_keys"));
    lks_free(code);
    lks_model_close(model);
    lks_model_close(truth);
}

/* Of 8 heads over 4,096 tokens, one half for each score would be 268 MB. */
START_TEST(a_long_text_stores_no_scores) {
    static const char *const options[] = {"causal=true", "mask=x[:, :1, None, :, 0] > 0, " DROPS};
    char text[400];
    snprintf(text, sizeof text,
             "import nn\nstep s(x: f32[batch, 8, 4096, 64]) {\n"
             "  dx = grad(sum(nn.attention(x, 2 * x, 3 * x, %s) * x), x)\n  return dx\n}\n",
             options[_i]);
    test_data_save("m.mir", text, strlen(text));
    const json_t *plan =
        test_command_json("compile m.mir --emit plan --json --batch 1 --precision mixed_bf16 --arch sm_90");
    ck_assert_double_lt(json_number_value(json_object_get(plan, "arena_bytes")), 80e6);
    /* Two products forward and seven back, with the scores made twice more. */
    const double all = 9 * 2.0 * 8 * 4096 * 4096 * 64, flops = json_number_value(json_object_get(plan, "flops"));
    ck_assert_double_eq_tol(flops / all, _i ? 1 : 0.5, 0.01);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_attention");
    TCase *own = tcase_create("kernels"), *library = tcase_create("cudnn");
    tcase_add_loop_test(own, kernels_match_the_body, 0, ALWAYS);
    test_add_costly_loop(own, more_kernels_match_the_body, LKS_COUNT(cases) - ALWAYS);
    test_add_costly_loop(own, guards_keep_strays_to_the_queries_that_see_them, 2);
    tcase_add_test(own, a_bias_may_be_extreme);
    test_add_costly_loop(own, heads_are_read_and_written_in_place, LKS_COUNT(projections));
    tcase_add_test(own, the_length_may_vary);
    suite_add_tcase(suite, own);
    tcase_add_checked_fixture(library, test_command_begin, test_command_end);
    tcase_add_loop_test(library, cudnn_takes_what_it_can, 0, LKS_COUNT(libraries));
    tcase_add_loop_test(library, cudnn_gets_no_gradient_that_it_is_known_to_spoil, 0, LKS_COUNT(faults));
    tcase_add_test(library, our_kernel_stands_in_for_a_call_that_fails);
    tcase_add_loop_test(library, a_long_text_stores_no_scores, 0, 2);
    suite_add_tcase(suite, library);
    return suite;
}
