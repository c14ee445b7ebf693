/* An exact training's metrics, best weights and predictions, however it is split, watched, stopped and resumed. */
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"

#include <string.h>

/* 50 rows less the split leave a last batch of one row. Each row has 37 items, so that their sums have lanes. */
#define ROWS "m.mir --data rows.npz --batch 8"
#define TRAIN "train " ROWS " --validation-split 0.18 --keep-best --schedule lr=cosine:0.5,warmup=3,over=4e --json"

static void begin(void) {
    test_command_begin();
    TEST_DATA_SAVE("rows.mir", "step s() { x = normal([50, 37, 3]); y = arange(50) % 4; return x, y }");
    test_command_text("run rows.mir --interpret -o rows.npz");
    TEST_DATA_SAVE("m.mir", "import nn, optim\n"
                            "fn net(x, training) {\n"
                            "  h = relu(nn.batch_norm(nn.dense(x, 20, name=\"a\"), training))\n"
                            "  return nn.dense(mean(nn.dropout(h, 0.2, training), axis=1), 4, name=\"b\")\n"
                            "}\n"
                            "step train(x: f32[batch, T, 3], y: i32[batch], lr: f32 = 0.1) {\n"
                            "  loss = mean(nn.cross_entropy(net(x, true), y))\n"
                            "  optim.sgd(optim.clip_by_global_norm(grads(loss), 0.3), lr)\n"
                            "  return loss\n"
                            "}\n"
                            "step evaluate(x: f32[batch, T, 3], y: i32[batch]) {\n"
                            "  losses = nn.cross_entropy(net(x, false), y)\n"
                            "  loss, all_sum = mean(losses), sum(losses)\n"
                            "  return loss, all_sum\n"
                            "}\n"
                            "step predict(x: f32[batch, T, 3]) { p = nn.softmax(net(x, false)); return p }\n");
}

static const char *const ways[] = {"--replicas 3 --dim T=1..64", "--replicas 11 --no-fuse",
                                   "--replicas 2 --threads 4 --check-numerics", "--threads 2 --trace trace.json"};

START_TEST(every_result_has_the_same_bits) {
    static const char *const commands[] = {TRAIN " --epochs 4 --save",
                                           "evaluate " ROWS " --weights 0.npz --json --save",
                                           "predict " ROWS " --weights 0.npz --json --save"};
    for (int i = 0; i < LKS_COUNT(commands); i++) {
        const char *wanted = test_command_text("%s %s --exact --threads 1", commands[i], i ? "1.npz" : "0.npz");
        ck_assert_str_eq(test_command_text("%s other.npz --exact %s", commands[i], ways[_i]), wanted);
        test_assert_same_files("other.npz", i ? "1.npz" : "0.npz");
    }
}

START_TEST(a_resumed_run_ends_on_the_same_bits) {
    const char *wanted = test_command_text(TRAIN " --exact --epochs 4 --threads 1 --save whole.npz");
    test_command_text(TRAIN " --exact --epochs 2 --replicas 2 --checkpoint run");
    const test_outcome resumed = test_command(TRAIN " --exact --epochs 4 --checkpoint run --save parts.npz %s",
                                              _i ? "--replicas 2 --dim T=1..64" : "--replicas 3 --dim T=1..64");
    test_assert_holds(resumed.errors, "resumed from");
    ck_assert_msg(!strstr(resumed.errors, "changed since"), "%s", resumed.errors);
    ck_assert_str_eq(resumed.out, wanted);
    test_assert_same_files("parts.npz", "whole.npz");
}

START_TEST(a_resumed_run_can_gain_the_option_but_not_lose_it) {
    test_command_text(TRAIN " --epochs 1 --threads 1 --checkpoint run");
    const test_outcome gained = test_command(TRAIN " --exact --epochs 2 --threads 1 --checkpoint run");
    ck_assert_int_eq(gained.status, 0);
    test_assert_holds(gained.errors, "changed since the checkpoint: --exact was not given, and is now given\n");
    test_assert_refused(test_command(TRAIN " --epochs 3 --threads 1 --checkpoint run"), 1,
                        "its run is exact, and this one is not; give --exact");
}

/* Its graph has a symbol for the source's number, which is no change, in either mode. */
START_TEST(a_bundle_for_a_range_resumes_its_source) {
    const char *mode = _i ? "--exact" : "";
    test_command_text("train " ROWS " --threads 1 --checkpoint run %s", mode);
    test_command_text("export m.mir -o b --step train --batch 8 --dim T=2..64 %s", mode);
    const test_outcome resumed = test_command("train b/libm.so --data rows.npz --checkpoint run --epochs 2");
    test_assert_holds(resumed.errors, "resumed from");
    ck_assert_msg(!strstr(resumed.errors, "changed since"), "%s", resumed.errors);
}

START_TEST(a_program_may_still_see_its_replicas) {
    TEST_DATA_SAVE("seen.mir", "step s(x: f32[batch]) {\n"
                               "  y = all_gather(sum(local(x)) + f32(replica_id() * num_replicas()))\n"
                               "  return y\n"
                               "}");
    test_assert_holds(test_command_text("run seen.mir --exact --replicas 2 --input x=[1,2,4]"), "[3, 6]");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("exact training");
    TCase *tests = tcase_create("exact");
    tcase_add_checked_fixture(tests, begin, test_command_end);
    tcase_add_loop_test(tests, every_result_has_the_same_bits, 0, LKS_COUNT(ways));
    tcase_add_loop_test(tests, a_resumed_run_ends_on_the_same_bits, 0, 2);
    tcase_add_test(tests, a_resumed_run_can_gain_the_option_but_not_lose_it);
    tcase_add_loop_test(tests, a_bundle_for_a_range_resumes_its_source, 0, 2);
    tcase_add_test(tests, a_program_may_still_see_its_replicas);
    suite_add_tcase(suite, tests);
    return suite;
}
