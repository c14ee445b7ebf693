/* `--emit plan` against sums done by hand and against what the simulated GPU is given, and the note that shares its
 * rates. */
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"

#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <string.h>

static const json_t *event_of_kind(const json_t *plan, const char *kind, int ordinal) {
    const json_t *events = json_object_get(plan, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (strcmp(json_string_value(json_object_get(event, "kind")), kind) == 0 && ordinal-- == 0) return event;
    }
    return NULL;
}

START_TEST(a_product_by_hand) {
    TEST_DATA_SAVE("m.mir", "param w = ones([2048, 4096])\nstep s(x: f32[batch, 2048]) { y = x @ w; return y }");
    const json_t *plan = test_command_json("compile m.mir --emit plan --json --batch 1024 --arch sm_90");
    const double flops = 2.0 * 1024 * 2048 * 4096, x = 4.0 * 1024 * 2048, w = 4.0 * 2048 * 4096, y = 4.0 * 1024 * 4096;
    ck_assert_double_eq(test_json_number(plan, "launches"), 1);
    ck_assert_double_eq(test_json_number(plan, "flops"), flops);
    ck_assert_double_eq(test_json_number(plan, "bytes"), x + w + y);
    ck_assert_double_eq(test_json_number(plan, "variable_bytes"), w);
    ck_assert_double_ge(test_json_number(plan, "arena_bytes"), x + y);
    ck_assert_double_eq_tol(test_json_number(plan, "estimate_ms"), flops / 50e9 + 0.0015, 1e-6);
    ck_assert_ptr_nonnull(event_of_kind(plan, "library", 0));
    plan = test_command_json("compile m.mir --emit plan --json --batch 1024 --card a100 --precision tf32");
    ck_assert_double_eq_tol(test_json_number(plan, "estimate_ms"), flops / 125e9 + 0.0015, 1e-6);
    plan = test_command_json("compile m.mir --emit plan --json --batch 1024 --without cublas");
    ck_assert_ptr_null(event_of_kind(plan, "library", 0));
}
END_TEST

START_TEST(a_loop_counts_its_trips) {
    TEST_DATA_SAVE("m.mir", "step s(x: f32[batch, 1000]) { for i in 0..50 { x = sin(x) }; return x }");
    const json_t *plan = test_command_json("compile m.mir --emit plan --json --batch 1000");
    ck_assert_double_ge(test_json_number(plan, "bytes"), 50 * 8e6);
    ck_assert_double_le(test_json_number(plan, "bytes"), 53 * 8e6);
}
END_TEST

/* The third call's work, less that of two. */
START_TEST(launches_are_those_that_run) {
    TEST_DATA_SAVE("m.mir", "import nn, optim\nstep train(x: f32[batch, 6, 6, 2], y: i32[batch]) {\n"
                            "h = reshape(relu(nn.batch_norm(nn.conv(x, 4, 3), true)), [batch, 64])\n"
                            "optim.adam(grads(mean(nn.cross_entropy(nn.dense(h, 8), y))), 0.1) }");
    test_start_log();
    int runs[2];
    for (int i = 0; i < 2; i++) {
        test_command_text("run m.mir --random-inputs --batch 6 --devices gpu:0 --repeat %d", 2 + i);
        const char *log = test_read_log();
        runs[i] = test_occurrences(log, "run kernel") + test_occurrences(log, "run gemm") +
                  test_occurrences(log, "run convolution");
    }
    const json_t *plan = test_command_json("compile m.mir --emit plan --json --batch 6 --arch sm_90");
    int copies = 0;
    for (int i = 0; event_of_kind(plan, "copy", i); i++)
        copies += (int)test_json_number(event_of_kind(plan, "copy", i), "launches");
    ck_assert_int_eq((int)test_json_number(plan, "launches") - copies, runs[1] - runs[0]);
}
END_TEST

START_TEST(a_collective_that_is_needed_at_once_is_waited_for) {
    TEST_DATA_SAVE("m.mir", "step s(x: f32[batch, 1000000]) { y = sin(sum(x, axis=0)); return y }");
    const json_t *plan = test_command_json("compile m.mir --emit plan --json --replicas 4 --card h100");
    const json_t *collective = event_of_kind(plan, "collective", 0);
    ck_assert(json_is_false(json_object_get(collective, "overlapped")));
    ck_assert_double_eq(test_json_number(plan, "exchanged_bytes"), 4e6);
    ck_assert_double_eq_tol(test_json_number(plan, "waiting_ms"), 0.01 + 2 * 0.75 * 4e6 / 370e6, 1e-6);
    ck_assert_double_eq_tol(test_json_number(event_of_kind(plan, "wait", 0), "estimate_ms"),
                            test_json_number(plan, "waiting_ms"), 1e-6);
}
END_TEST

START_TEST(text_files_and_refusals) {
    TEST_DATA_SAVE("\"\x1b\xff.mir", "step s(x: f32[batch]) { y = sin(x); return y }");
    const char *text = test_command_text("compile \"\x1b\xff.mir --emit plan");
    test_assert_holds(text, "estimates, not measurements");
    test_assert_holds(text, "\"\\x1B\\xFF.mir:1");
    ck_assert_double_eq(test_json_number(test_command_json("compile \"\x1b\xff.mir --emit plan --json"), "launches"),
                        1);
    for (int i = 0; i < 3; i++)
        test_command_text("compile examples/mlp_bn.mir --emit plan -o plan %s", i == 1 ? "--json" : "");
    test_assert_refused(test_command("compile examples/mlp_bn.mir --emit plan --card v100"), 2, "a100, h100");
    test_assert_refused(test_command("compile examples/mlp_bn.mir --emit cuda --json"), 2, "only for the stage 'plan'");
}
END_TEST

static const struct {
    const char *capability, *flags, *words;
} advice[] = {
    {"9.0", "--batch 16384", "--precision mixed_bf16 or tf32"},
    {"7.5", "--batch 16384", "--precision mixed_f16"},
    {"9.0", "--batch 16", NULL},
    {"9.0", "--batch 16384 --precision tf32", NULL},
    {"9.0", "--batch 16384 --precision mixed_bf16", NULL},
};

START_TEST(a_note_names_the_precision) {
    TEST_DATA_SAVE("m.mir", "param w = ones([2048, 2048])\nstep s(x: f32[batch, 2048]) { y = x @ w; return y }");
    test_knob("CAPABILITY", advice[_i].capability);
    const test_outcome outcome = test_command("summary m.mir --devices gpu:0 %s", advice[_i].flags);
    ck_assert_msg(outcome.status == 0, "%s", outcome.errors);
    ck_assert_int_eq(test_occurrences(outcome.errors, "tensor cores"), advice[_i].words != NULL);
    if (advice[_i].words) test_assert_holds(outcome.errors, advice[_i].words);
}
END_TEST

/* A plan is for every GPU that there is, unless it is told otherwise. */
static void begin(void) {
    test_command_begin();
    test_knob("DEVICES", "1");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_plan");
    TCase *cases = tcase_create("all");
    tcase_add_checked_fixture(cases, begin, test_command_end);
    tcase_add_test(cases, a_product_by_hand);
    tcase_add_test(cases, a_loop_counts_its_trips);
    tcase_add_test(cases, launches_are_those_that_run);
    tcase_add_test(cases, a_collective_that_is_needed_at_once_is_waited_for);
    tcase_add_test(cases, text_files_and_refusals);
    tcase_add_loop_test(cases, a_note_names_the_precision, 0, LKS_COUNT(advice));
    suite_add_tcase(suite, cases);
    return suite;
}
