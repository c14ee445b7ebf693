/* Workers with simulated GPUs, of which the machine has four. */
#include "tests/helpers/datasets.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

/* The second worker's GPUs are of two models. */
START_TEST(exact_weights_are_those_of_one_cpu) {
    test_knob("SMALL_DEVICE", "3");
    test_command_text(TRAIN "--data all.csv --devices cpu:0 --exact --save wanted.safetensors");
    char line[200];
    snprintf(line, sizeof line, "%s --exact --save got.safetensors", layouts[_i].line);
    test_run_job(2, line);
    test_assert_same_files("got.safetensors", "wanted.safetensors");
    ck_assert_ptr_null(strstr(test_worker_errors(0), "may round differently"));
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

/* The knob is for the second worker alone; "NVRTC" stands for that of CUDA 12. Gives what the first printed. */
static const char *run_unlike_pair(const char *line, const char *knob, const char *value) {
    test_job job = {.workers = 2};
    test_start_task(&job, 0, line);
    if (strcmp(knob, "NVRTC") == 0) {
        test_hide_library("nvrtc");
        test_offer_cuda_12();
    }
    test_knob(knob, value);
    test_start_task(&job, 1, line);
    test_await_job(&job);
    ck_assert_msg(job.statuses[0] == 0 && job.statuses[1] == 0, "%s%s", test_worker_errors(0), test_worker_errors(1));
    return test_file_text("out.0");
}

/* As under Slurm's --gpus-per-task, each sees its own GPUs from 0 on. */
static const struct {
    const char *each, *slices;
    int ranks;
} confined[] = {{"1", "1", 2}, {"2", "1", 4}, {"1", "2", 0}};

START_TEST(gpus_are_told_apart_by_what_they_are) {
    setenv("CUDA_VISIBLE_DEVICES", *confined[_i].each == '1' ? "0" : "0,1", 1);
    test_knob("DEVICES", confined[_i].each);
    test_knob("SLICES", confined[_i].slices);
    test_assert_alike(run_unlike_pair(TRAIN "--data all.csv", "FIRST_DEVICE", confined[_i].each),
                      test_command_text(TRAIN "--data all.csv --devices cpu:0"), 1e-4);
    ck_assert_int_eq(test_occurrences(test_read_log(), "call ncclCommInitRank"), confined[_i].ranks);
    ck_assert_int_eq(strstr(test_worker_errors(0), "slices of one card") != NULL, confined[_i].ranks == 0);
}

/* The second worker has GPUs 2 and 3. */
static const char *const unlike[][2] = {{"OLDER", "none"},   {"SMALL_DEVICE", "2"}, {"SMALL_DEVICE", "3"},
                                        {"OLDER", "cublas"}, {"OLDER", "cublasLt"}, {"OLDER", "cudnn"},
                                        {"NVRTC", "12"}};

START_TEST(unlike_gpus_and_libraries_keep_the_same_bits) {
    test_write_drift_model();
    test_assert_alike(run_unlike_pair("run drift.mir --repeat 3 --json", unlike[_i][0], unlike[_i][1]),
                      "{\"drift\": 0}", 0);
    ck_assert_int_eq(strstr(test_worker_errors(0), "may round differently") != NULL, _i > 0);
}

#define SUM "run m.mir --input x=[1,2] --json --devices gpu:$W"

static void write_sum(void) {
    TEST_DATA_SAVE("m.mir", "step s(x: f32[batch]) { y = sum(x); return y }");
    test_run_job(2, SUM); /* so that compiling takes none of the time */
}

START_TEST(a_worker_that_closes_first_delivers_what_it_sent) {
    write_sum();
    test_knob("DELAY_RANK", "1:0.5");
    test_assert_alike(test_run_job(2, SUM " --timeout 20"), "{\"y\": 3}", 0);
}

START_TEST(a_send_that_never_arrives_does_not_hang_the_close) {
    write_sum();
    test_job job = {.workers = 2};
    test_knob("DELAY_RANK", "1:1000");
    test_knob("PATIENCE", "1000");
    test_start_job(&job, SUM " --timeout 3");
    test_await_job(&job);
    ck_assert_int_eq(job.statuses[0], 1);
    ck_assert_int_ge(job.statuses[1], 0);
}

Suite *test_suite(void) {
    TCase *gpus = tcase_create("gpus");
    tcase_add_checked_fixture(gpus, begin, test_command_end);
    tcase_add_loop_test(gpus, the_history_is_that_of_one_cpu, 0, LKS_COUNT(layouts));
    test_add_costly_loop(gpus, exact_weights_are_those_of_one_cpu, LKS_COUNT(layouts));
    tcase_add_test(gpus, uneven_shares_give_what_cpus_do);
    tcase_add_test(gpus, a_worker_lost_within_nccl_is_named);
    Suite *suite = suite_create("workers with GPUs");
    suite_add_tcase(suite, gpus);
    TCase *kinds = tcase_create("kinds"), *closing = tcase_create("closing");
    tcase_add_checked_fixture(kinds, begin, test_command_end);
    tcase_add_loop_test(kinds, gpus_are_told_apart_by_what_they_are, 0, LKS_COUNT(confined));
    tcase_add_loop_test(kinds, unlike_gpus_and_libraries_keep_the_same_bits, 0, LKS_COUNT(unlike));
    suite_add_tcase(suite, kinds);
    tcase_add_checked_fixture(closing, begin, test_command_end);
    tcase_add_test(closing, a_worker_that_closes_first_delivers_what_it_sent);
    tcase_add_test(closing, a_send_that_never_arrives_does_not_hang_the_close);
    suite_add_tcase(suite, closing);
    return suite;
}
