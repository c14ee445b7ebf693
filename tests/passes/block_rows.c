/* Wide rows, such as an output layer's logits, go through their ops a block at a time. */
#include "tests/helpers/compiled.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

/* The least sizes that make two blocks, on one replica or on each of two. */
enum { BATCH = 6, WORDS = 515, TOKENS = 87, COMMON_WORDS = 4099 };

#define PLAIN "loss = mean(nn.cross_entropy(x @ transpose(table), next))"
#define TRAIN "; optim.sgd(grads(loss), 3)"

static const struct {
    const char *body;
    int products; /* in all */
} heads[] = {
    {PLAIN, 1},
    {PLAIN TRAIN, 3},
    {PLAIN "; optim.sgd(grads(loss, only=[\"scale\"]), 3)", 2},
    {"each = nn.cross_entropy(x @ transpose(table) + bias, next, ignore=1, smoothing=0.1, class_weights=1 + bias * "
     "bias)\n"
     "loss = sum(each) / f32(sum(i32(next != 1)))" TRAIN,
     3},
    {PLAIN "; g, finite = optim.scaled_grads(loss); if finite { optim.sgd(g, 3) }", 3},
    {"z = 3 * tanh(nn.dense(x, WORDS)); z -= log(sum(exp(z), axis=-1, keepdims=true))\n"
     "loss = -mean(take_along_axis(z, next[..., None], -1))" TRAIN "; loss += max(z) + min(z) + f32(any(z > -1))",
     3},
    {"z = reshape(x @ transpose(table), [batch * T, WORDS]); next = reshape(next, [batch * T])\n"
     "loss = mean(nn.cross_entropy(z, next))" TRAIN "; loss += nn.accuracy(z + 9 * f32(arange(WORDS) == 2), next)",
     3},
    {"loss = mean(nn.cross_entropy((x @ transpose(table))[:, :-1], next[:, 1:]))" TRAIN, 3},
    {"taught = nn.softmax(stop_gradient(sin(x) @ transpose(table)))\n"
     "loss = -mean(sum(taught * nn.log_softmax(x @ transpose(table)), axis=-1))" TRAIN,
     4},
    {"loss = mean(sigmoid(mean(nn.cross_entropy(x @ transpose(table), next), axis=1) - 6))" TRAIN, 3},
    {"loss = f32(0); for t in 0..2 { next += 1; " PLAIN TRAIN " }", 3},
    {PLAIN " + mean(nn.cross_entropy(nn.dense(x, WORDS), ids))" TRAIN, 6},
};

static test_run *open_head(const char *body, int words, int tokens, test_way way) {
    char text[1024];
    snprintf(text, sizeof text,
             "import nn, optim\nconst WORDS = %d\nconst T = %d\n"
             "param table = normal([WORDS, 4])\nparam bias = normal([WORDS])\nparam scale = ones([4])\n"
             "step s(ids: i32[batch, T], next: i32[batch, T], shift: f32[batch, T, 4]) {\n"
             "x = take(table, ids * 250) * scale + shift\n%s\nreturn loss }",
             words, tokens, body);
    return test_open(text, way);
}

static bool is_whole(const lks_node *node, const void *count) {
    const lks_sizes sizes = {.of = {[LKS_BATCH] = BATCH, [LKS_LOCAL_BATCH] = BATCH}};
    for (int i = 0; i < node->result_count && node->op == LKS_OP_FUSION; i++)
        if (lks_element_count(&node->results[i]->type, &sizes) >= *(const int64_t *)count * 3 / 4) return true;
    return false;
}

static test_run *fuse_head(const char *body, int words, int tokens, int replicas) {
    return open_head(body, words, tokens,
                     (test_way){.batch = BATCH, .replicas = replicas, .optimize = true, .stage = LKS_STAGE_FUSED});
}

static bool stores_logits(const test_run *run, int64_t words, int64_t tokens) {
    return lks_any_node(run->step->graph->body, is_whole, &(int64_t){BATCH * tokens * words});
}

static void call_both(test_run *got, test_run *wanted, double tolerance) {
    test_call(got);
    test_call(wanted);
    test_assert_same(got, wanted, tolerance);
    test_close(got);
    test_close(wanted);
}

static void compare(const char *body, int words, int tokens, test_way way, double tolerance) {
    call_both(open_head(body, words, tokens, way), open_head(body, words, tokens, test_reference(way)), tolerance);
}

START_TEST(the_logits_are_made_once_and_never_whole) {
    test_run *run = fuse_head(heads[_i].body, WORDS, TOKENS, 1);
    ck_assert(!stores_logits(run, WORDS, TOKENS));
    ck_assert_int_eq(test_count_ops(run->step->graph->body, LKS_OP_DOT), heads[_i].products);
    test_close(run);
    /* The last block is short. */
    compare(heads[_i].body, WORDS, TOKENS,
            (test_way){.engine = &test_compiled, .batch = 4, .capacity = BATCH, .threads = 2}, 2e-5);
}
END_TEST

START_TEST(the_interpreter_runs_the_blocks_too) {
    compare(PLAIN TRAIN, WORDS, 4 * TOKENS / 3 + 1, (test_way){.batch = 5, .optimize = true, .stage = LKS_STAGE_FUSED},
            2e-5);
}
END_TEST

START_TEST(a_long_sequence_is_cut_too) {
    compare(PLAIN TRAIN, WORDS, 771, (test_way){.engine = &test_compiled, .batch = 1, .cpu = test_cpu(1)}, 2e-5);
}
END_TEST

/* The second replica has no rows. */
START_TEST(each_replica_takes_its_own_narrower_rows) {
    compare(PLAIN TRAIN, WORDS, TOKENS,
            (test_way){.engine = &test_compiled, .replicas = 2, .batch = _i ? 1 : 7, .capacity = 2 * (int64_t)BATCH},
            2e-5);
}
END_TEST

static bool is_partial_table(const lks_node *node, const void *unused) {
    (void)unused;
    const lks_value *result = node->result_count > 0 ? node->results[0] : NULL;
    return result && result->placement != LKS_MIRRORED && lks_dim_is(result->type.dims[0], COMMON_WORDS);
}

START_TEST(replicas_share_one_sum_for_a_large_table) {
    test_run *run = fuse_head(PLAIN TRAIN, COMMON_WORDS, TOKENS, 3);
    ck_assert(!stores_logits(run, COMMON_WORDS, TOKENS));
    ck_assert(!lks_any_node(run->step->graph->body, is_partial_table, NULL));
    test_close(run);
    compare(PLAIN TRAIN, COMMON_WORDS, TOKENS,
            (test_way){.engine = &test_compiled, .replicas = 3, .batch = 1, .capacity = BATCH}, 2e-5);
}
END_TEST

START_TEST(half_products_add_up_in_f32) {
    compare(PLAIN TRAIN, WORDS, TOKENS, (test_way){.engine = &test_compiled, .batch = BATCH, .precision = LKS_BF16},
            8e-3);
}
END_TEST

START_TEST(what_is_not_finite_spreads_no_further) {
    const char *body =
        "each = nn.cross_entropy(x @ transpose(table), next); loss = grad(mean(each), shift) + each[..., None]";
    test_run *runs[] = {open_head(body, WORDS, TOKENS, (test_way){.engine = &test_compiled, .batch = BATCH}),
                        open_head(body, WORDS, TOKENS, (test_way){.batch = BATCH})};
    for (int i = 0; i < 2; i++) {
        test_put(test_input(runs[i], "shift"), 5, NAN);
        test_put(test_input(runs[i], "shift"), 2000, INFINITY);
    }
    call_both(runs[0], runs[1], 2e-5);
}
END_TEST

#define SQUARED PLAIN " ** 2 / 10" TRAIN

START_TEST(small_logits_are_not_worth_a_second_product) {
    test_run *run = fuse_head(_i ? SQUARED : "loss = x @ transpose(table)", WORDS, TOKENS, 1);
    ck_assert(stores_logits(run, WORDS, TOKENS));
    ck_assert_int_eq(test_count_ops(run->step->graph->body, LKS_OP_DOT), _i ? 3 : 1);
    test_close(run);
}
END_TEST

START_TEST(large_logits_are_made_again_for_a_late_cotangent) {
    enum { MANY_WORDS = 33000 };
    test_run *run = fuse_head(SQUARED, MANY_WORDS, TOKENS, 1);
    ck_assert(!stores_logits(run, MANY_WORDS, TOKENS));
    ck_assert_int_eq(test_count_ops(run->step->graph->body, LKS_OP_DOT), 4);
    test_close(run);
    compare(SQUARED, MANY_WORDS, 2 * TOKENS, (test_way){.engine = &test_compiled, .batch = 1, .capacity = 3}, 2e-5);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("blocks of rows");
    TCase *all = tcase_create("all");
    tcase_set_timeout(all, 120);
    test_add_costly_loop(all, the_logits_are_made_once_and_never_whole, LKS_COUNT(heads));
    tcase_add_test(all, the_interpreter_runs_the_blocks_too);
    tcase_add_test(all, a_long_sequence_is_cut_too);
    tcase_add_loop_test(all, each_replica_takes_its_own_narrower_rows, 0, 2);
    tcase_add_test(all, replicas_share_one_sum_for_a_large_table);
    tcase_add_test(all, half_products_add_up_in_f32);
    tcase_add_test(all, what_is_not_finite_spreads_no_further);
    tcase_add_loop_test(all, small_logits_are_not_worth_a_second_product, 0, 2);
    tcase_add_test(all, large_logits_are_made_again_for_a_late_cotangent);
    suite_add_tcase(suite, all);
    return suite;
}
