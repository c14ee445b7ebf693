/* In exact mode the passes that save time or memory change no bit. They run for some capacities and modes and not for
 * others, so each test sees that one has done its work, and then compares with ways in which it has not. */
#include "ir/print.h"
#include "passes/passes.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { TEXT_BYTES = 2000 };

static test_way exactly(int64_t batch, int64_t capacity) {
    return (test_way){.engine = &test_compiled, .exact = true, .batch = batch, .capacity = capacity, .threads = 2};
}

static test_way unfused(test_way way) {
    way.unfused = true;
    return way;
}

static test_way on_replicas(test_way way, int replicas) {
    way.replicas = replicas;
    way.threads = 1;
    return way;
}

static test_run *lowered(const char *text, test_way way) {
    way.engine = NULL;
    way.stage = LKS_STAGE_FUSED;
    return test_open(text, way);
}

static int count_ops(const char *text, test_way way, lks_op op) {
    test_run *run = lowered(text, way);
    const int count = test_count_ops(run->step->graph->body, op);
    test_close(run);
    return count;
}

static bool has_node(const char *text, test_way way, lks_node_test *test, const void *context) {
    test_run *run = lowered(text, way);
    const bool found = lks_any_node(run->step->graph->body, test, context);
    test_close(run);
    return found;
}

typedef struct {
    int64_t capacity, elements;
} size_limit;

static bool stores_as_much(const lks_node *node, const void *context) {
    const size_limit *limit = context;
    const lks_sizes sizes = lks_batch_sizes(limit->capacity);
    for (int i = 0; i < node->result_count && node->op == LKS_OP_FUSION; i++)
        if (lks_element_count(&node->results[i]->type, &sizes) >= limit->elements) return true;
    return false;
}

/* Calls the step twice in each way, after `prepare`, which may be NULL. The list ends with a way without an engine. */
static void compare(const char *text, void (*prepare)(test_run *run, int call), const test_way *ways) {
    test_run *runs[4];
    int count = 0;
    for (; ways[count].engine; count++) runs[count] = test_open(text, ways[count]);
    for (int call = 0; call < 2; call++) {
        for (int i = 0; i < count; i++) {
            if (prepare) prepare(runs[i], call);
            test_call(runs[i]);
            if (i > 0) test_assert_same_bits(runs[i], runs[0]);
        }
    }
    for (int i = 0; i < count; i++) test_close(runs[i]);
}
#define COMPARE(text, prepare, ...) compare(text, prepare, (const test_way[]){__VA_ARGS__, {0}})

static const char *settled(test_run *run, lks_pass_options options) {
    options.optimize = true;
    options.last_pass = "fix_orders";
    lks_step *step = lks_run_passes(run->module->steps.items[0], LKS_STAGE_REPLICATED, &options);
    lks_text printed = {.arena = &run->arena};
    lks_print_stage(&printed, run->module, &step, 1);
    return strstr(printed.chars, "\nstep ");
}

START_TEST(every_way_settles_one_graph) {
    static const char text[] =
        "import nn, optim\nparam w = normal([16, 16])\nparam hot = normal([300, 16])\n"
        "step s(ids: i32[batch, 96], s: sparse f32[batch, 90000], trips: i32) {\n"
        "x = nn.embedding(ids, 90000, 16) + (nn.dense(s, 16) + one_hot(ids[:, 0], 300) @ hot)[:, None]\n"
        "h = nn.attention(x, x, x, causal=true)[:, 0]\n"
        "for t in 0..20 { h = tanh(h @ w) }\nfor t in 0..trips { h = sin(h @ w) }\n"
        "loss = sum(sort(h, axis=1)[:, :2])\n"
        "optim.adagrad(optim.clip_by_global_norm(grads(loss), 1), 0.1); return loss }";
    test_run *one = test_open(text, (test_way){.exact = true});
    test_run *five = test_open(text, (test_way){.exact = true, .replicas = 5});
    const char *wanted = settled(one, (lks_pass_options){.fuse = true, .capacity = 1});
    ck_assert(strstr(wanted, "step=32") && strstr(wanted, "scatter_set") && strstr(wanted, "partial_argsort"));
    const lks_target cluster = {.has_gpu = true, .distributed = true, .has_workers = true};
    ck_assert(strcmp(settled(one, (lks_pass_options){.capacity = 100000}), wanted) == 0);
    ck_assert(strcmp(settled(five, (lks_pass_options){.fuse = true, .capacity = 70, .target = cluster}), wanted) == 0);
    test_close(one);
    test_close(five);
}
END_TEST

/* ---- Attention ---- */

enum { MANY_ROWS = 256 };

static const struct {
    const char *y, *type;
    int tokens;
    bool skips;
} attentions[] = {
    {"nn.attention(q, k, v, causal=true)", "f32", 70, true},
    {"nn.attention(q, k, v, causal=true, mask=present)", "f32", 600, true},
    {"nn.attention(q, k, v, mask=late >= 0 and late < 45, assume_finite=true)", "f32", 600, true},
    {"nn.attention(q, k[:, :1], v[:, :1], causal=true, dropout=0.25, training=true)", "f32", 300, true},
    {"nn.attention(q, k, v, causal=true, bias=bias)", "f32", 300, true},
    {"nn.attention(q, k, v, mask=present, bias=bias, dropout=0.25, training=true)", "f32", 300, true},
    {"nn.attention(q, k, v, causal=true, scale=scale)", "f32", 300, true},
    {"nn.attention(q[:, :, 6:], k, v)", "f32", 300, false},
    {"nn.attention(q, k, v, causal=true)", "f64", 300, true},
    {"nn.attention(q, k, v, causal=true)", "bf16", 300, true},
};

static const char *attention(char text[TEXT_BYTES], const char *y, const char *type, int tokens) {
    snprintf(text, TEXT_BYTES,
             "import nn\nconst T = %d\n"
             "step s(q: %s[batch, 2, T, 4], k: %s[batch, 2, T, 4], v: %s[batch, 2, T, 4], bias: f32[2, T, T],\n"
             "       scale: f32, first: i32[batch]) {\n"
             "late = arange(T)[:, None] - arange(T)[None]\n"
             "present = (arange(T)[None] >= 141 * first[:, None])[:, None, None]\n"
             "y = %s\ndq, dk, dv, db, ds = grad(sum(f32(y * y)), [q, k, v, bias, scale])\n"
             "return y, dq, dk, dv, db, ds }",
             tokens, type, type, type, y);
    return text;
}

static bool has_step(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_FOR && node->attrs.step > 0;
}

START_TEST(tiles_of_attention) {
    char text[TEXT_BYTES];
    const int64_t tokens = attentions[_i].tokens, capacity = MANY_ROWS;
    attention(text, attentions[_i].y, attentions[_i].type, (int)tokens);
    const test_way tiled = _i % 2 ? on_replicas(exactly(3, capacity), 3) : exactly(3, capacity);
    ck_assert(!has_node(text, tiled, stores_as_much, &(size_limit){capacity, capacity * tokens * tokens}));
    ck_assert_int_eq(has_node(text, tiled, has_step, NULL), attentions[_i].skips);
    COMPARE(text, NULL, unfused(exactly(3, 3)), tiled);
}
END_TEST

/* First a product that overflows in hidden columns alone, and then a value that only the guards keep hidden. */
static void spoil_the_last_key(test_run *run, int call) {
    const test_tensor *v = test_input(run, "v");
    for (int i = 1; i <= 4; i++) test_put(v, v->count - i, call ? NAN : 3e38);
}

START_TEST(hidden_numbers_that_are_not_finite) {
    char text[TEXT_BYTES];
    snprintf(text, sizeof text,
             "import nn\nstep s(q: f32[batch, 2, 300, 4], k: f32[batch, 2, 300, 4], v: f32[batch, 2, 300, 4]) {\n"
             "y = %s\ndq, dk, dv = grad(sum(y), [q, k, v])\nreturn y, dq, dk, dv }",
             _i ? "nn.attention(q, k, v, mask=arange(300) < 200)"
                : "nn.softmax(where(arange(300) < 200, q @ transpose(k, [0, 1, 3, 2]), -inf)) @ v");
    ck_assert(has_node(text, exactly(1, 16), has_step, NULL));
    COMPARE(text, spoil_the_last_key, unfused(exactly(1, 1)), exactly(1, 16));
}
END_TEST

START_TEST(more_queries_than_a_stretch) {
    static const char text[] =
        "import nn\nstep s(q: f32[batch, 17000, 4], k: f32[batch, 40, 4], v: f32[batch, 40, 4]) {\n"
        "y = nn.attention(q, k, v); dk, dv = grad(sum(y * y), [k, v]); return dk, dv }";
    ck_assert(!has_node(text, exactly(1, 2), stores_as_much, &(size_limit){2, 17000LL * 40}));
    COMPARE(text, NULL, unfused(exactly(1, 1)), exactly(1, 2));
}
END_TEST

/* The window of some queries reaches from one stretch of keys into the next. */
START_TEST(more_keys_than_a_stretch) {
    static const char text[] =
        "import nn\nstep s(q: f32[batch, 128, 4], k: f32[batch, 9000, 4], v: f32[batch, 9000, 4]) {\n"
        "ahead = arange(9000)[None] - 64 * arange(128)[:, None]\n"
        "y = nn.attention(q, k, v, mask=ahead >= 0 and ahead < 870, assume_finite=true); return y }";
    ck_assert(has_node(text, exactly(1, 1), has_step, NULL));
    COMPARE(text, NULL, unfused(exactly(1, 1)), exactly(1, 1));
}
END_TEST

/* The capacity decides whether the guards are skipped. */
START_TEST(skipped_guards) {
    static const char text[] =
        "import nn\nstep s(q: f32[batch, 2, 9, 4], k: f32[batch, 2, 9, 4], v: f32[batch, 2, 9, 4]) {\n"
        "y = nn.attention(q, k, relu(v) * -1, mask=arange(9) < 2); dq = grad(sum(y * y), q); return y, dq }";
    ck_assert_int_gt(count_ops(text, exactly(3, MANY_ROWS), LKS_OP_IF), count_ops(text, exactly(3, 3), LKS_OP_IF));
    COMPARE(text, NULL, exactly(3, 3), exactly(3, MANY_ROWS));
}
END_TEST

/* ---- Output layers ---- */

static const struct {
    const char *rows;
    int words, width;
    int64_t batch, capacity, tokens;
    lks_dtype precision;
} heads[] = {
    {"batch", 515, 4, 700, 800, 1, LKS_F32},        /* blocks of one run, and a bias that is summed row by row */
    {"batch", 515, 4, 8700, 9000, 1, LKS_F32},      /* more than a stretch */
    {"batch, 16", 515, 4, 37, 600, 16, LKS_F32},    /* less than a stretch, in code for more */
    {"batch, 50", 515, 4, 170, 170, 50, LKS_F32},   /* runs that reach from block to block */
    {"batch, 87", 4099, 32, 7, 32, 87, LKS_BF16},   /* the same in a half type, and on replicas in common */
    {"batch, 512", 4099, 32, 2, 4, 512, LKS_F32},   /* blocks of two runs */
    {"batch, 2000", 4099, 32, 1, 1, 2000, LKS_F32}, /* blocks of one sequence */
};

START_TEST(blocks_of_an_output_layer) {
    char text[TEXT_BYTES];
    snprintf(text, sizeof text,
             "import nn, optim\nstep s(x: f32[%s, %d], next: i32[%s]) {\n"
             "loss = mean(nn.cross_entropy(nn.dense(nn.layer_norm(x), %d), next))\n"
             "optim.sgd(grads(loss), 3); return loss }",
             heads[_i].rows, heads[_i].width, heads[_i].rows, heads[_i].words);
    test_way blocked = exactly(heads[_i].batch, heads[_i].capacity), whole = unfused(exactly(blocked.batch, 0));
    blocked.precision = whole.precision = heads[_i].precision;
    if (blocked.precision != LKS_F32) blocked = on_replicas(blocked, 3);
    const size_limit half = {blocked.capacity, blocked.capacity * heads[_i].tokens * heads[_i].words / 2};
    ck_assert(!has_node(text, blocked, stores_as_much, &half));
    COMPARE(text, NULL, whole, blocked);
}
END_TEST

/* ---- Tables ---- */

static const char lookup[] = "sum(take(w, ids), axis=1)", product[] = "s @ w";

static const struct {
    const char *rows, *update;
} updates[] = {
    {lookup, "w := w + lr * g[w]"},
    {lookup, "optim.adagrad(optim.clip_by_global_norm(g, 0.5), lr)"},
    {lookup, "state a = ones([60000]); a := a + mean(g[w] ** 2, axis=1); w := w - lr * g[w] * rsqrt(a)[:, None]"},
    {product, "optim.lazy_adam(optim.clip_by_global_norm(g, 0.5), lr)"},
    {product, "g, finite = optim.scaled_grads(loss); if finite { optim.sgd(g, -lr) }"},
};

static bool sets_rows(const lks_node *node, const void *rows) {
    const lks_type *type = node->op == LKS_OP_SCATTER_SET ? &node->results[0]->type : NULL;
    return type && type->dtype == LKS_F32 && lks_dim_is(type->dims[0], *(const int *)rows);
}

static void put_a_negative_zero(test_run *run, int call) {
    test_put(test_variable(run, "w"), 45 + call, -0.0);
}

static const char *table_model(char text[TEXT_BYTES], int table_rows, const char *rows, const char *update) {
    snprintf(text, TEXT_BYTES,
             "import optim\nparam w = uniform([%d, 2]) - 0.5\n"
             "step train(ids: i32[batch, 3], s: sparse f32[batch, %d], x: f32[batch, 2], lr: f32 = 0.125) {\n"
             "  ids = ids * 2500 + arange(3)\n  loss = sum(sin(%s) * x)\n  g = grads(loss)\n  %s\n  return loss\n}\n",
             table_rows, table_rows, rows, update);
    return text;
}

START_TEST(touched_rows) {
    char text[TEXT_BYTES];
    table_model(text, 60000, updates[_i].rows, updates[_i].update);
    const test_way few = exactly(40, 40), many = exactly(40, 2000);
    ck_assert_int_gt(count_ops(text, few, LKS_OP_SCATTER_SET), count_ops(text, many, LKS_OP_SCATTER_SET));
    ck_assert(has_node(text, few, sets_rows, &(int){60000}));
    COMPARE(text, put_a_negative_zero, many, few, on_replicas(unfused(few), 3));
}
END_TEST

static void share_few_columns(test_run *run, int call) {
    (void)call;
    test_fill(test_input(run, "columns(s)"), 0, 5);
}

/* With a weight decay of 0 no row can be left out. Only the second batch is added up in f64. */
START_TEST(many_entries_in_touched_rows) {
    char texts[2][TEXT_BYTES];
    test_run *runs[2];
    const test_way way = exactly(_i ? 8500 : 900, 9000);
    for (int i = 0; i < 2; i++) {
        table_model(texts[i], 1100000, product, i ? "w := w * (lr * 8) - g[w]" : "w := w - g[w]");
        ck_assert_int_eq(has_node(texts[i], way, sets_rows, &(int){1100000}), !i);
        runs[i] = test_open(texts[i], way);
        share_few_columns(runs[i], 0);
        test_call(runs[i]);
    }
    test_assert_same_bits(runs[0], runs[1]);
    for (int i = 0; i < 2; i++) test_close(runs[i]);
}
END_TEST

static bool scatters_f64(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_SCATTER_ADD && node->results[0]->type.dtype == LKS_F64;
}

/* At the largest capacity the whole table is widened, and at the one before only the rows that have ids. */
START_TEST(long_scatters) {
    static const char text[] = "step s(table: f32[40000, 2], x: f32[batch, 2], ids: i32[batch]) {\n"
                               "y = scatter_add(table, ids, x); return y }";
    const int64_t batch = _i ? 8193 : 8192;
    ck_assert_int_eq(has_node(text, exactly(batch, batch), scatters_f64, NULL), _i);
    ck_assert_int_eq(count_ops(text, exactly(batch, 9000), LKS_OP_SCATTER_SET), 2);
    ck_assert_int_eq(count_ops(text, exactly(batch, 20000), LKS_OP_SCATTER_SET), 0);
    COMPARE(text, NULL, exactly(batch, batch), exactly(batch, 9000), on_replicas(exactly(batch, 20000), 3));
}
END_TEST

/* Some ways compute every row of a table, and others leave the untouched ones where they are. */
START_TEST(a_table_keeps_its_own_nans) {
    static const uint32_t payload = 0xFFC01234;
    char text[TEXT_BYTES] = "param w = uniform([40000, 2])\n"
                            "step s(x: f32[batch, 2], ids: i32[batch]) { w := scatter_add(w, ids, x) }";
    if (_i) table_model(text, 60000, lookup, "optim.sgd(g, lr)");
    const int64_t batch = _i ? 40 : 9000, capacities[] = {20000, batch};
    for (int i = 0; i < LKS_COUNT(capacities); i++) {
        test_run *run = test_open(text, exactly(batch, capacities[i]));
        uint32_t *w = test_variable(run, "w")->data;
        w[0] = w[45] = payload;
        test_call(run);
        ck_assert_uint_eq(w[45], payload);
        ck_assert_uint_eq(w[0], payload);
        test_close(run);
    }
}
END_TEST

START_TEST(one_hot_products) {
    static const char text[] = "step s(w: f32[300, 5], x: f32[batch, 5], ids: i32[batch]) {\n"
                               "dw = grad(sum(sin(one_hot(ids, 300) @ w) * x), w); return dw }";
    ck_assert_int_eq(count_ops(text, exactly(50, 50), LKS_OP_SCATTER_ADD), 1);
    COMPARE(text, NULL, exactly(50, 50), on_replicas(exactly(50, 500), 3));
}
END_TEST

/* ---- Loops ---- */

/* The capacity decides whether the weight is packed and the loop is cut into chunks. Replicas pair its trips. The
 * product has short runs. */
START_TEST(packed_weights_and_regrouped_trips) {
    static const char text[] = "param w = normal([256, 256]) / 16\n"
                               "step s(x: f32[batch, 256]) { for t in 0..61 { x = tanh(x @ w) }; return x }";
    const test_way few = on_replicas(exactly(9, 9), 1), many = exactly(9, 4096), paired = on_replicas(few, 2);
    ck_assert_int_gt(count_ops(text, few, LKS_OP_COPY), count_ops(text, many, LKS_OP_COPY));
    ck_assert_int_gt(count_ops(text, many, LKS_OP_WHILE), count_ops(text, few, LKS_OP_WHILE));
    COMPARE(text, NULL, many, few, paired);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("exact_savings");
    TCase *cases = tcase_create("all");
    tcase_add_test(cases, every_way_settles_one_graph);
    tcase_add_loop_test(cases, tiles_of_attention, 0, LKS_COUNT(attentions));
    tcase_add_loop_test(cases, hidden_numbers_that_are_not_finite, 0, 2);
    tcase_add_test(cases, more_queries_than_a_stretch);
    tcase_add_test(cases, more_keys_than_a_stretch);
    tcase_add_test(cases, skipped_guards);
    tcase_add_loop_test(cases, blocks_of_an_output_layer, 0, LKS_COUNT(heads));
    tcase_add_loop_test(cases, touched_rows, 0, LKS_COUNT(updates));
    tcase_add_loop_test(cases, many_entries_in_touched_rows, 0, 2);
    tcase_add_loop_test(cases, long_scatters, 0, 2);
    tcase_add_loop_test(cases, a_table_keeps_its_own_nans, 0, 2);
    tcase_add_test(cases, one_hot_products);
    tcase_add_test(cases, packed_weights_and_regrouped_trips);
    suite_add_tcase(suite, cases);
    return suite;
}
