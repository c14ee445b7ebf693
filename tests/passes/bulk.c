/* Attention's scores are computed a tile at a time, in a parallel loop, without the keys that a tile can't see. Tiles
 * are chosen at the capacity, so these tests have a large one, and small batches. */
#include "passes/passes.h"
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { CAPACITY = 256, TOKENS = 70, LONG = 512, WIDTH = 4 };

static const struct {
    const char *y;
    bool skips;
} forms[] = {
    {"nn.attention(q, k, v, causal=true)", true},
    {"nn.attention(q, k, v, causal=true, mask=present)", true},
    {"nn.attention(q, k, v, mask=present and late >= 0 and late < 20, assume_finite=true)", true},
    {"nn.attention(q, k[:, :1], v[:, :1], causal=true, dropout=0.25, training=true)", true},
    {"nn.attention(q, k, v, causal=true, bias=bias, scale=scale)", true},
    {"nn.attention(concat([q, 2 * q], 1), k, v, mask=present, bias=bias[0])[:, 1:3]", true},
    {"nn.attention(q[:, :1], k[:, :1], v[:, :1], causal=true, mask=present)", true},
    {"nn.attention(q[:, :, :T - 6], k, v)", false},
    {"nn.softmax(where(late < 0, -inf, 3 * tanh(q @ transpose(k, [0, 1, 3, 2])))) @ v", true},
    {"nn.softmax(where(late < 0, -3, q @ transpose(k, [0, 1, 3, 2]))) @ v", false},
    {"where(late >= 0, q @ transpose(k, [0, 1, 3, 2]), 0) @ v", true},
};

static test_run *open_form(const char *y, const char *type, int tokens, test_way way) {
    char text[1024];
    snprintf(text, sizeof text,
             "import nn\nconst T = %d\n"
             "step s(q: %s[batch, 2, T, 4], k: %s[batch, 2, T, 4], v: %s[batch, 2, T, 4], bias: f32[2, T, T],\n"
             "       scale: f32, first: i32[batch]) {\n"
             "late = arange(T)[:, None] - arange(T)[None]\n"
             "present = (arange(T)[None] >= 17 * first[:, None] and arange(T)[None] < 30 + 20 * first[:, None])[:, "
             "None, None]\n"
             "y = %s\ndq, dk, dv, db, ds = grad(sum(f32(y * y)), [q, k, v, bias, scale])\n"
             "return y, dq, dk, dv, db, ds }",
             tokens, type, type, type, y);
    return test_open(text, way);
}

static test_way compiled(int replicas, int threads) {
    return (test_way){
        .engine = &test_compiled, .batch = 3, .capacity = CAPACITY, .replicas = replicas, .threads = threads};
}

static void call_both(test_run *got, test_run *wanted, double tolerance) {
    test_call(got);
    test_call(wanted);
    test_assert_same(got, wanted, tolerance);
}

static void compare(const char *y, const char *type, test_way way, double tolerance) {
    test_run *got = open_form(y, type, TOKENS, way), *wanted = open_form(y, type, TOKENS, test_reference(way));
    call_both(got, wanted, tolerance);
    test_close(got);
    test_close(wanted);
}

static bool stores_scores(const lks_node *node, const void *unused) {
    (void)unused;
    const lks_sizes sizes = lks_batch_sizes(CAPACITY);
    for (int i = 0; i < node->result_count && node->op == LKS_OP_FUSION; i++)
        if (lks_element_count(&node->results[i]->type, &sizes) >= (int64_t)CAPACITY * LONG * LONG) return true;
    return false;
}

static bool is_parallel(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_FOR && node->attrs.flag;
}

static bool has_step(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_FOR && node->attrs.step > 0;
}

START_TEST(the_scores_are_never_whole) {
    test_run *run = open_form(
        forms[_i].y, "f32", LONG,
        (test_way){.batch = 1, .capacity = CAPACITY, .replicas = 1, .optimize = true, .stage = LKS_STAGE_FUSED});
    const lks_block *body = run->step->graph->body;
    ck_assert(!lks_any_node(body, stores_scores, NULL));
    int loops = 0;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        if (!is_parallel(node, NULL)) continue;
        loops++;
        ck_assert_int_eq(lks_any_node(node->blocks[0], has_step, NULL), forms[_i].skips);
    }
    ck_assert_int_ge(loops, 2);
    test_close(run);
}
END_TEST

/* Each of Sinkhorn's products needs the one before, so each would compute all the tiles again. */
START_TEST(what_is_wanted_again_and_again_is_stored) {
    char text[512];
    snprintf(text, sizeof text,
             "step s(x: f32[batch, 512, 4], v: f32[batch, 512, 2]) {\n"
             "kernel = exp(x @ transpose(x, [0, 2, 1]))\n"
             "for i in range(%d) { v = 1 / (kernel @ v) }\nreturn v }",
             _i ? 10 : 2);
    test_run *run = test_open(
        text, (test_way){.batch = 1, .capacity = CAPACITY, .replicas = 1, .optimize = true, .stage = LKS_STAGE_FUSED});
    ck_assert_int_eq(lks_any_node(run->step->graph->body, is_parallel, NULL), !_i);
    test_close(run);
}
END_TEST

START_TEST(tiles_agree_with_the_interpreter) {
    compare(forms[_i].y, "f32", compiled(1 + _i % 2, 3 - _i % 2), 2e-5);
}
END_TEST

START_TEST(in_other_types) {
    static const char *const types[] = {"f64", "bf16", "f16"};
    compare(forms[3].y, types[_i], compiled(1, 2), (const double[]){1e-12, 2e-2, 2e-3}[_i]);
}
END_TEST

/* The last replica has no rows. */
START_TEST(on_every_instruction_set) {
    test_way way = compiled(4, 1);
    for (int i = 1; (way.cpu = test_cpu(i)); i++)
        if (!strstr(way.cpu, "avx512")) compare(forms[0].y, "f32", way, 2e-5);
}
END_TEST

/* A tile would pass over each of these, though the definition may not. */
START_TEST(numbers_that_are_not_finite_go_as_far_as_without_tiles) {
    static const char *const names[] = {"q", "k", "v", "bias"};
    const char *y = forms[(const int[]){0, 1, 4}[_i]].y;
    const test_way way = compiled(1, 2);
    test_run *got = open_form(y, "f32", TOKENS, way), *wanted = open_form(y, "f32", TOKENS, test_reference(way));
    for (int i = 0; i < 3 * LKS_COUNT(names); i++) {
        const test_tensor *ours = test_input(got, names[i / 3]), *theirs = test_input(wanted, names[i / 3]);
        const int64_t at = i / 3 == 3 ? 5 * TOKENS + 2 : (i / 3 == 0 ? 5 : TOKENS - 2) * WIDTH;
        const double before = test_get(ours, at), stray = (const double[]){NAN, INFINITY, -INFINITY}[i % 3];
        test_put(ours, at, stray);
        test_put(theirs, at, stray);
        call_both(got, wanted, 2e-5);
        test_put(ours, at, before);
        test_put(theirs, at, before);
    }
    test_close(got);
    test_close(wanted);
}
END_TEST

/* One head of one row has too few trips, so its keys' gradients are added up in parts. */
START_TEST(threads_change_no_bit) {
    static const char text[] = "import nn\nstep s(q: f32[1, 1100, 4], k: f32[1, 1100, 4], v: f32[1, 1100, 4]) {\n"
                               "y = nn.attention(q, k, v, causal=true); dq, dk, dv = grad(sum(y * y), [q, k, v])\n"
                               "return y, dq, dk, dv }";
    test_run *one = test_open(text, (test_way){.optimize = true, .stage = LKS_STAGE_FUSED});
    ck_assert(lks_any_node(one->step->graph->body, has_step, NULL));
    test_close(one);
    one = test_open(text, compiled(1, 1));
    for (int i = 0; i < 3; i++) {
        test_way way = i == 1 ? compiled(2, 2) : compiled(1, 5);
        way.unfused = i == 2;
        test_run *other = test_open(text, way);
        call_both(other, one, way.unfused ? 2e-5 : 0);
        test_close(other);
    }
    test_close(one);
}
END_TEST

/* The guards would copy the cache. Here nothing but the two products reads it, unless it holds a NaN. */
START_TEST(one_query_reads_its_cache_once) {
    static const char text[] =
        "import nn\nstep s(q: f32[batch, 4, 1, 16], k: f32[batch, 2, 200, 16], v: f32[batch, 2, 200, 16]) {\n"
        "y = nn.attention(q, k, v, mask=arange(200) < 90); return y }";
    const test_way way = {.engine = &test_compiled, .batch = 3, .replicas = 2, .threads = 2};
    test_run *got = test_open(text, way), *wanted = test_open(text, test_reference(way));
    for (int i = 0; i < 5; i++) {
        const int64_t at = 16LL * (i > 2 ? 400 + 7 : 150);
        if (i > 0) test_put(test_input(got, i % 2 ? "k" : "v"), at * (i == 4 ? 2 : 1), i % 2 ? NAN : INFINITY);
        if (i > 0) test_put(test_input(wanted, i % 2 ? "k" : "v"), at * (i == 4 ? 2 : 1), i % 2 ? NAN : INFINITY);
        call_both(got, wanted, 1e-5);
    }
    test_close(got);
    test_close(wanted);
    test_run *run = test_open(text, (test_way){.replicas = 1, .optimize = true, .stage = LKS_STAGE_FUSED});
    const lks_block *body = run->step->graph->body;
    int reads = 0;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_values inputs = lks_node_inputs(&run->arena, body->nodes.items[i]);
        for (int k = 0; k < inputs.count && body->nodes.items[i]->op == LKS_OP_FUSION; k++)
            reads += !inputs.items[k]->node && inputs.items[k]->position > 0;
    }
    ck_assert_int_eq(reads, 2);
    test_close(run);
}
END_TEST

/* As when a stage that was dumped after `slice_bulk` is read back. */
START_TEST(the_loops_survive_the_passes_before_them) {
    const test_way way = {.batch = 2, .capacity = CAPACITY, .replicas = 1, .optimize = true, .stage = LKS_STAGE_FUSED};
    test_run *got = open_form(forms[0].y, "f32", TOKENS, way);
    test_run *wanted = open_form(forms[0].y, "f32", TOKENS, test_reference(way));
    const lks_pass_options options = {.optimize = true, .fuse = true, .precision = LKS_F32, .capacity = CAPACITY};
    lks_dissolve_fusions(got->step);
    got->step = lks_run_passes(got->step, LKS_STAGE_FUSED, &options);
    ck_assert(lks_any_node(got->step->graph->body, has_step, NULL));
    call_both(got, wanted, 2e-5);
    test_close(got);
    test_close(wanted);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("bulk");
    TCase *cases = tcase_create("all");
    tcase_add_loop_test(cases, the_scores_are_never_whole, 0, LKS_COUNT(forms));
    tcase_add_loop_test(cases, what_is_wanted_again_and_again_is_stored, 0, 2);
    tcase_add_loop_test(cases, tiles_agree_with_the_interpreter, 0, LKS_COUNT(forms));
    tcase_add_loop_test(cases, in_other_types, 0, 3);
    tcase_add_test(cases, on_every_instruction_set);
    tcase_add_loop_test(cases, numbers_that_are_not_finite_go_as_far_as_without_tiles, 0, 3);
    tcase_add_test(cases, threads_change_no_bit);
    tcase_add_test(cases, one_query_reads_its_cache_once);
    tcase_add_test(cases, the_loops_survive_the_passes_before_them);
    suite_add_tcase(suite, cases);
    return suite;
}
