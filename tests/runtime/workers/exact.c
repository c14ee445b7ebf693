/* In exact mode several workers give one device's bits, on the engine that $LOCKSTEP_ENGINE names. */
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

#include <stdio.h>
#include <string.h>

/* The last batch has one row, which leaves most replicas with none. */
#define ROWS "model.mir --exact --data all.csv --batch 8 --json"
#define TRAIN "train " ROWS " --validation-split 0.18"

static const struct {
    int workers;
    const char *flags;
    int commands;
} layouts[] = {{3, "--threads 1", 3}, {2, "--replicas $((1 + 8 * W)) --threads 2", 1}};

START_TEST(every_result_has_the_bits_of_one_device) {
    static const char *const commands[] = {TRAIN " --epochs 3", "evaluate " ROWS, "predict " ROWS};
    for (int i = 0; i < LKS_COUNT(commands) && i < layouts[_i].commands; i++) {
        char line[256];
        snprintf(line, sizeof line, "%s %s --save job%d.npz", commands[i], layouts[_i].flags, i);
        ck_assert_str_eq(test_run_job(layouts[_i].workers, line),
                         test_command_text("%s --threads 1 --save one%d.npz", commands[i], i));
        ck_assert_msg(!strstr(test_worker_errors(0), "round differently"), "%s", test_worker_errors(0));
    }
    test_assert_same_files("job0.npz", "one0.npz");
}

START_TEST(a_job_resumes_on_fewer_workers) {
    test_run_job(3, TRAIN " --epochs 1 --threads 1 --checkpoint run");
    ck_assert_str_eq(test_run_job(2, TRAIN " --epochs 3 --threads 1 --checkpoint run --save job.npz"),
                     test_command_text(TRAIN " --epochs 3 --threads 1 --save one.npz"));
    ck_assert_msg(!strstr(test_worker_errors(0), "changed since"), "%s", test_worker_errors(0));
    test_assert_same_files("job.npz", "one.npz");
}

START_TEST(a_job_that_can_not_be_exact_is_refused) {
    static const char *const cases[][2] = {
        {"run count.mir $(test $W = 1 && echo --exact)", "the option exact"},
        {TRAIN " --shard off", "must be rows in exact mode"},
        {"evaluate " ROWS " --data all.csv --shard files", "must be rows in exact mode"},
    };
    test_job job = {.workers = 2};
    test_start_job(&job, cases[_i][0]);
    test_await_job(&job);
    ck_assert_int_gt(job.statuses[0], 0);
    ck_assert_msg(strstr(test_worker_errors(0), cases[_i][1]) || strstr(test_worker_errors(1), cases[_i][1]), "%s",
                  test_worker_errors(0));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("exact workers");
    TCase *tests = tcase_create("exact");
    tcase_add_checked_fixture(tests, test_workers_begin, test_command_end);
    tcase_add_loop_test(tests, every_result_has_the_bits_of_one_device, 0, LKS_COUNT(layouts));
    tcase_add_test(tests, a_job_resumes_on_fewer_workers);
    tcase_add_loop_test(tests, a_job_that_can_not_be_exact_is_refused, 0, 3);
    suite_add_tcase(suite, tests);
    return suite;
}
