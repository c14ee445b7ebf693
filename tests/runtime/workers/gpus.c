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

/* The second worker is refused a graph with a collective, or makes none. */
START_TEST(workers_agree_on_graphs) {
    test_knob("ORDER", _i % 2 ? "backward" : "forward");
    const char *line = _i == 2 ? TRAIN "--data all.csv $([ $W = 1 ] && echo --without graphs)" : TRAIN "--data all.csv";
    test_assert_alike(
        run_unlike_pair(line, "FAIL",
                        (const char *[]){"cuGraphInstantiateWithFlags:1", "cuStreamBeginCapture", "0"}[_i]),
        test_command_text(TRAIN "--data all.csv --devices cpu:0"), 1e-4);
    test_assert_holds(test_worker_errors(0), "NCCL needs them all to do the same");
    ck_assert_int_eq(strstr(test_read_log(), "run graph launch") != NULL, _i == 0);
}

/* The second worker's entries outgrow their room in the fourth batch, which moves them, and the first one's never do.
 */
START_TEST(workers_capture_again_together) {
    TEST_DATA_SAVE("m.mir", "import optim\nparam w = ones([200, 1])\n"
                            "step train(x: sparse f32[batch, 200]) {\n"
                            "  loss = mean((x @ w) ** 2)\n  optim.sgd(grads(loss), 0.001)\n  return loss\n}\n");
    TEST_DATA_SAVE("x.svm", "0 1:1\n0 2:1\n0 3:1\n0 4:1\n0 5:1\n0 6:1\n0 7:1\n0 1:1 2:1 3:1 4:1 5:1\n");
    const char *line = "train m.mir --data x.svm --batch 2 --json --no-shuffle --devices";
    char on_gpus[100];
    snprintf(on_gpus, sizeof on_gpus, "%s gpu:$W", line);
    test_assert_alike(test_run_job(2, on_gpus), test_command_text("%s cpu:0", line), 1e-5);
    ck_assert_int_eq(test_occurrences(test_read_log(), "call cuGraphInstantiateWithFlags gpu=0"), 2);
}

/* Without NCCL a bucket leaves by the side stream before the last product runs. Batches of 138 rows and then 8 go up as
 * bytes during the step before. */
START_TEST(buckets_through_the_engine_overlap) {
    test_knob("ORDER", _i ? "backward" : "forward");
    TEST_DATA_SAVE("m.mir", "import nn, optim\n"
                            "step train(x: f32[batch, 272]) {\n"
                            "  x = x / 255\n"
                            "  for i in [1, 2, 3] { x = tanh(nn.dense(x, 272, name=\"d{i}\")) }\n"
                            "  loss = mean(x * x)\n  optim.sgd(grads(loss), 1.0)\n  return loss\n}\n");
    FILE *rows = fopen("x.npy", "wbe");
    ck_assert_ptr_nonnull(rows);
    fprintf(rows, "\x93NUMPY%c%c%c%c%-117s\n", 1, 0, 118, 0,
            "{'descr': '|u1', 'fortran_order': False, 'shape': (284, 272)}");
    for (int i = 0; i < 284 * 272; i++) fputc(i * 7 % 251, rows);
    ck_assert_int_eq(fclose(rows), 0);
    const char *line = "train m.mir --data x=x.npy --batch 138 --json --precision mixed_bf16";
    char on_gpus[200];
    snprintf(on_gpus, sizeof on_gpus, "%s --without nccl --devices %s", line, _i ? "gpu:$W,gpu:$((W + 2))" : "gpu:$W");
    test_assert_alike(test_run_job(2, on_gpus), test_command_text("%s --devices cpu:0", line), 1e-3);
    const char *log = test_read_log(), *bucket = strstr(log, "run copy device-to-host gpu=0 stream=2");
    ck_assert_ptr_nonnull(bucket);
    ck_assert_int_lt(
        test_occurrences(log, "run gemm strided gpu=0") - test_occurrences(bucket, "run gemm strided gpu=0"), 8);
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
    TCase *together = tcase_create("together");
    tcase_add_checked_fixture(together, begin, test_command_end);
    tcase_add_loop_test(together, workers_agree_on_graphs, 0, 3);
    tcase_add_test(together, workers_capture_again_together);
    tcase_add_loop_test(together, buckets_through_the_engine_overlap, 0, 2);
    suite_add_tcase(suite, together);
    tcase_add_checked_fixture(closing, begin, test_command_end);
    tcase_add_test(closing, a_worker_that_closes_first_delivers_what_it_sent);
    tcase_add_test(closing, a_send_that_never_arrives_does_not_hang_the_close);
    suite_add_tcase(suite, closing);
    return suite;
}
