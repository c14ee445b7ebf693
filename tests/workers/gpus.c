/* Workers with simulated GPUs, of which the machine has four. */
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

#include <signal.h>
#include <stdlib.h>

#define TRAIN "train model.mir --batch 8 --epochs 2 --json --no-shuffle "

static const struct {
    const char *line;
    bool by_nccl;
} layouts[] = {
    {TRAIN "--data all.csv", true},                  /* two each */
    {TRAIN "--data all.csv --devices gpu:0", false}, /* one for both */
    {TRAIN "--data all.csv --devices $(echo cpu:0 gpu:0,cpu:0,gpu:1 | cut -d\\  -f$((W + 1)))", false},
};

static void begin(void) {
    test_workers_begin();
    unsetenv("CUDA_VISIBLE_DEVICES");
    test_knob("DEVICES", "4");
    test_start_log();
}

START_TEST(the_history_is_that_of_one_cpu) {
    test_assert_alike(test_run_job(2, layouts[_i].line), test_command_text(TRAIN "--data all.csv --devices cpu:0"),
                      1e-4);
    const char *log = test_read_log();
    ck_assert_int_eq(test_occurrences(log, "call ncclCommInitRank"), layouts[_i].by_nccl ? 4 : 0);
    ck_assert_int_eq(test_occurrences(log, "call ncclGetUniqueId"), layouts[_i].by_nccl);
}

/* Batches of 8, 8, 5, 4, 4 and 2 rows, in which the second worker's GPUs run dry. */
START_TEST(uneven_shares_give_what_cpus_do) {
    test_write_rows("0.csv", 0, 22);
    test_write_rows("1.csv", 22, 31);
    const char *on_gpus = test_run_job(2, TRAIN "--data $W.csv --shard off");
    test_assert_alike(on_gpus, test_run_job(2, TRAIN "--data $W.csv --shard off --replicas 2"), 1e-4);
}

/* No rank of the simulated NCCL notices that another has gone, so only the timeout ends the wait. */
START_TEST(a_worker_lost_within_nccl_is_named) {
    test_run_job(2, TRAIN "--data all.csv"); /* so that compiling takes none of the time */
    test_job job = {.workers = 2};
    test_knob("STALL_RANK", "3");
    test_read_log();
    test_start_job(&job, TRAIN "--data all.csv --timeout 6");
    test_await_words("simulator.log", "call ncclGroupEnd gpu=3");
    test_signal_worker(1, SIGKILL);
    test_await_job(&job);
    ck_assert_int_eq(job.statuses[0], 1);
    test_assert_holds(test_worker_errors(0), "worker 1 (127.0.0.2:");
}

Suite *test_suite(void) {
    TCase *gpus = tcase_create("gpus");
    tcase_add_checked_fixture(gpus, begin, test_command_end);
    tcase_add_loop_test(gpus, the_history_is_that_of_one_cpu, 0, LKS_COUNT(layouts));
    tcase_add_test(gpus, uneven_shares_give_what_cpus_do);
    tcase_add_test(gpus, a_worker_lost_within_nccl_is_named);
    Suite *suite = suite_create("workers with GPUs");
    suite_add_tcase(suite, gpus);
    return suite;
}
