/* Workers with simulated GPUs, of which the machine has four. */
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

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

Suite *test_suite(void) {
    TCase *gpus = tcase_create("gpus");
    tcase_add_checked_fixture(gpus, begin, test_command_end);
    tcase_add_loop_test(gpus, the_history_is_that_of_one_cpu, 0, LKS_COUNT(layouts));
    tcase_add_test(gpus, uneven_shares_give_what_cpus_do);
    Suite *suite = suite_create("workers with GPUs");
    suite_add_tcase(suite, gpus);
    return suite;
}
