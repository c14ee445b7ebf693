/* Several workers give one device's results, on the engine that $LOCKSTEP_ENGINE names. */
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The last batch has one row, which leaves most replicas with none. */
#define TRAIN "train model.mir --data all.csv --validation-split 0.18 --batch 8 --epochs 3 --json"

static const struct {
    int workers;
    const char *line;
    bool unlike;
} layouts[] = {
    {2, TRAIN " --replicas 2 --threads 2", false},
    {3, TRAIN " --threads 1", false},
    {9, TRAIN " --threads 1", false}, /* more than a batch has rows, and enough to gather by sums */
    {2, TRAIN " --replicas $((1 + 2 * W)) --threads 2", true},
};

START_TEST(the_history_is_that_of_one_device) {
    test_assert_alike(test_run_job(layouts[_i].workers, layouts[_i].line), test_command_text(TRAIN " --threads 1"),
                      1e-5);
    ck_assert_int_eq(strstr(test_worker_errors(0), "may round differently") != NULL, layouts[_i].unlike);
}

START_TEST(a_compiled_loop_spans_the_job) {
    TEST_DATA_SAVE("loop.mir", "step s() {\n i = 0\n t = 1.0\n while i < 5 {\n t = all_reduce(t)\n i = i + 1\n }\n"
                               " ids = all_gather(replica_id())\n sum = all_reduce(i64(replica_id()))\n"
                               " return t, ids, sum\n}");
    test_assert_alike(test_run_job(2, "run loop.mir --json"), "{\"t\": 32, \"ids\": [0, 1], \"sum\": 1}", 0);
    test_assert_alike(test_run_job(2, "run loop.mir --json --replicas $((2 - W))"),
                      "{\"t\": 243, \"ids\": [0, 1, 2], \"sum\": 3}", 0);
}

START_TEST(large_gradients_go_while_the_backward_pass_runs) {
#define WIDE "run examples/mlp_bn.mir --random-inputs --batch 9 --repeat 3 --input lr=0.1 --json"
    test_assert_alike(test_run_job(2, WIDE " --replicas 2 --threads 2 --trace trace.json"),
                      test_command_text(WIDE " --threads 1"), 1e-5);
    test_assert_holds(test_file_text("trace.json"), "wait for the exchanges");
}

START_TEST(a_step_that_needs_all_rows_gets_the_other_workers) {
    TEST_DATA_SAVE("pairs.mir", "step predict(x: f32[batch, 2], y: i32[batch]) {\n"
                                " near = sum(tanh(x @ transpose(x)) * f32(y), axis=1)\n return near\n}");
#define PREDICT "predict pairs.mir --data all.csv --batch 7 --json --threads 1"
    test_assert_alike(test_run_job(3, PREDICT), test_command_text(PREDICT), 1e-5);
}

START_TEST(a_large_table_learns_from_the_rows_of_every_worker) {
    TEST_DATA_SAVE("ids.csv", "ids,y\n7,1\n29999,0\n7,3\n12,1\n29999,2\n7,0\n500,1\n");
    TEST_DATA_SAVE("table.mir", "import optim\nparam w = ones([30000, 4])\n"
                                "step train(ids: i32[batch], y: f32[batch]) {\n"
                                " loss = mean((mean(take(w, ids) * take(w, ids // 2), axis=1) - y) ** 2)\n"
                                " optim.lazy_adam(grads(loss), 0.1)\n return loss\n}");
#define TABLE "train table.mir --data ids.csv --batch 5 --epochs 3 --json --threads 1"
    test_assert_alike(test_run_job(2, TABLE), test_command_text(TABLE), 1e-5);
}

START_TEST(sparse_rows_are_shared_out_too) {
    TEST_DATA_SAVE("rows.svm", "1 1:0.5 4:2\n0 2:1\n1\n0 1:1 2:3 3:1\n1 4:1\n0 3:2\n1 2:1 4:1\n");
    TEST_DATA_SAVE("sparse.mir", "import optim\nparam w = ones([4, 64])\n"
                                 "step train(x: sparse f32[batch, 4], y: f32[batch]) {\n"
                                 " h = x @ w\n loss = mean((mean(h @ transpose(h), axis=1) / 64 - y) ** 2)\n"
                                 " optim.sgd(grads(loss), 0.1)\n return loss\n}");
#define SPARSE "train sparse.mir --data rows.svm --format libsvm --batch 5 --epochs 2 --json --threads 1"
    test_assert_alike(test_run_job(2, SPARSE), test_command_text(SPARSE), 1e-5);
}

/* It counts the uses of each row, and `spread` is how far any replica's counts are from the others'. */
static const char counter[] = "state uses = zeros([50])\n"
                              "step train(row: i32[batch]) {\n"
                              "  uses := uses + sum(one_hot(row, 50), axis=0)\n"
                              "  spread = max(abs(all_gather(uses) - uses))\n"
                              "  steps_sum = 1.0\n"
                              "  return spread, steps_sum\n"
                              "}\n"
                              "step count() { used = sum(f32(uses == 1)); total = sum(uses); return used, total }\n";

static void write_numbers(const char *path, int first, int end) {
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs("row\n", file);
    for (int row = first; row < end; row++) fprintf(file, "%d\n", row);
    ck_assert_int_eq(fclose(file), 0);
}

static void assert_used_once(int rows) {
    char wanted[64];
    snprintf(wanted, sizeof wanted, "{\"used\": %d, \"total\": %d}", rows, rows);
    test_assert_alike(test_command_text("run count.mir --step count --weights w.safetensors --json"), wanted, 0);
}

START_TEST(workers_with_8_and_9_rows_use_each_once) {
    TEST_DATA_SAVE("count.mir", counter);
    write_numbers("0.csv", 0, 8);
    write_numbers("1.csv", 8, 17);
    test_assert_alike(
        test_run_job(2, "train count.mir --data $W.csv --shard off --batch 4 --save w.safetensors --json"),
        "{\"history\": {\"spread\": [0], \"steps_sum\": [5]}}", 0);
    assert_used_once(17);
}

START_TEST(rows_of_their_own_train_as_the_same_batches_would) {
    test_write_rows("0.csv", 0, 8);
    test_write_rows("1.csv", 8, 17);
    test_write_rows("both.csv", 0, 17);
#define WHOLE "train model.mir --batch 20 --no-shuffle --epochs 3 --json --threads 1"
    test_assert_alike(test_run_job(2, WHOLE " --data $W.csv --shard off --replicas 2"),
                      test_command_text(WHOLE " --data both.csv"), 1e-5);
}

START_TEST(files_are_dealt_out) {
    TEST_DATA_SAVE("count.mir", counter);
    ck_assert_int_eq(mkdir("parts", 0700), 0);
    write_numbers("parts/0.csv", 0, 20);
    write_numbers("parts/1.csv", 20, 23);
    write_numbers("parts/2.csv", 23, 30);
    /* The first worker has 27 rows, and takes 4 at a time. */
    test_assert_alike(
        test_run_job(2, "train count.mir --data parts --shard files --batch 8 --save w.safetensors --json"),
        "{\"history\": {\"spread\": [0], \"steps_sum\": [7]}}", 0);
    assert_used_once(30);
}

START_TEST(only_the_first_worker_has_the_files) {
    test_command_text(TRAIN " --threads 1 --seed 3 --save 0.safetensors");
    ck_assert_str_eq(test_run_job(2, "predict model.mir --data all.csv --weights $W.safetensors -o got$W.npy"), "");
    ck_assert(access("got0.npy", F_OK) == 0 && access("got1.npy", F_OK) != 0);
#define EVALUATE "evaluate model.mir --data all.csv --json --threads 1 --weights "
    test_assert_alike(test_run_job(2, EVALUATE "$W.safetensors"), test_command_text(EVALUATE "0.safetensors"), 1e-5);
}

START_TEST(a_run_resumes_on_fewer_workers) {
    test_run_job(3, TRAIN " --threads 1 --epochs 1 --checkpoint run$W");
    ck_assert_int_ne(access("run1", F_OK), 0);
    test_assert_alike(test_run_job(2, TRAIN " --threads 1 --checkpoint run$W"), test_command_text(TRAIN " --threads 1"),
                      1e-5);
    test_assert_holds(test_worker_errors(0), "with 1 of 3 epochs done");
}

/* An epoch of two steps ends partway through a pass. */
START_TEST(rows_of_their_own_resume_in_place_or_start_the_pass_again) {
#define OWN "train model.mir --data $W.csv --shard off --batch 8 --steps-per-epoch 2 --json --threads 1 "
    test_write_rows("0.csv", 0, 22);
    test_write_rows("1.csv", 22, 31);
    test_run_job(2, OWN "--checkpoint run");
    const char *resumed = test_run_job(2, OWN "--checkpoint run --epochs 4");
    ck_assert_str_eq(resumed, test_run_job(2, OWN "--epochs 4"));
    const test_outcome alone = test_command("train model.mir --data all.csv --epochs 5 --checkpoint run");
    ck_assert_int_eq(alone.status, 0);
    test_assert_holds(alone.errors, "the pass over them starts again");
}

/* Under MPI the launcher's status stands for all, and a worker may be ended before it says why. */
static void assert_refused(const char *line, const char *words) {
    test_job job = {.workers = 2};
    test_start_job(&job, line);
    test_await_job(&job);
    ck_assert(job.statuses[0] == 1 && job.statuses[1] == 1);
    ck_assert_msg(strstr(test_worker_errors(0), words) || strstr(test_worker_errors(1), words), "%.900s",
                  test_worker_errors(0));
}

static const char *const other_rows[][2] = {
    {"train model.mir --data $W.csv", "rows for step 'train': those of worker 1 ("},
    {"train model.mir --data $W.csv --data $((1 - W)).csv --checkpoint run", "in their order"},
    {"train model.mir --data all.csv --data $W.csv --validation-split 0.285", "rows for step 'evaluate'"},
    {"train model.mir --data 0.csv --data 1.csv --shard files --validation-data $W.csv", "rows for step 'evaluate'"},
    {"evaluate model.mir --data $W.csv", "in the values of x;"},
    {"predict model.mir --data $W.csv --column x=a,b", "rows for step 'predict'"},
};

START_TEST(workers_with_other_rows_are_refused) {
    test_write_rows("0.csv", 0, 20);
    test_write_rows("1.csv", 20, 40);
    assert_refused(other_rows[_i][0], other_rows[_i][1]);
}

START_TEST(the_same_rows_may_come_in_other_files) {
    test_write_rows("0a.csv", 0, 20);
    test_write_rows("0b.csv", 20, 50);
    test_write_rows("1a.csv", 0, 35);
    test_write_rows("1b.csv", 35, 50);
    test_assert_alike(test_run_job(2, "evaluate model.mir --data ${W}a.csv --data ${W}b.csv --json --threads 1"),
                      test_command_text("evaluate model.mir --data all.csv --json --threads 1"), 1e-5);
}

START_TEST(dealt_files_are_the_same_rows_but_split_elsewhere) {
#define DEALT "train model.mir --data 0.csv --data 1.csv --shard files --threads 1 "
    test_write_rows("0.csv", 0, 20);
    test_write_rows("1.csv", 20, 50);
    test_run_job(2, DEALT "--checkpoint whole");
    const test_outcome alone = test_command(DEALT "--checkpoint whole");
    ck_assert_msg(alone.status == 0 && !strstr(alone.errors, "changed"), "%s", alone.errors);
    test_run_job(2, DEALT "--checkpoint split --validation-split 0.2");
    test_run_job(2, DEALT "--checkpoint split --validation-split 0.2 --epochs 2");
    test_assert_holds(test_command(DEALT "--checkpoint split --validation-split 0.2 --epochs 3").errors,
                      "trained on at least 4 of the rows");
    assert_refused(DEALT "--checkpoint split --validation-split 0.4 --epochs 3", "trained on at least 10 of the rows");
}

START_TEST(no_worker_succeeds_if_the_results_are_not_written) {
    ck_assert_int_eq(symlink("/dev/full", "full.npy"), 0);
    assert_refused(_i ? "predict model.mir --data all.csv --column x=a,b -o full.npy" : TRAIN " --save /dev/full",
                   "No space left");
}

#define FOLLOWED "train model.mir --data all.csv --validation-split 0.2 --threads 1 --checkpoint run "

START_TEST(an_interrupted_job_fails_on_every_task) {
    static const char line[] = FOLLOWED "--epochs 1000000 --steps-per-epoch 20 --save w.safetensors";
    test_job job = {.workers = 3};
    test_start_job(&job, line);
    test_await_words("errors.0", "epoch 1/");
    test_signal_worker(1, SIGTERM);
    test_await_job(&job);
    ck_assert(job.statuses[0] == 1 && job.statuses[1] == -1 && job.statuses[2] == 1);
    test_assert_holds(test_worker_errors(0), "the run is saved in run");
    test_assert_holds(test_worker_errors(2), "did not finish: worker 1 (");
    ck_assert_int_eq(access("w.safetensors", F_OK), 0);
    test_start_task(&job, 3, FOLLOWED "--epochs 1000000 --timeout 1");
    test_await_job(&job);
    ck_assert_int_eq(job.statuses[3], 1);
    test_assert_holds(test_worker_errors(3), "did not finish: it broke off after");
}

static const struct {
    const char *trained, *followed;
    int status;
    const char *words;
} endings[] = {{"--epochs 99 --patience 1 --min-delta 9", FOLLOWED "--epochs 99 --timeout 1", 0, "ended after 2 of 99"},
               {"--epochs 2", FOLLOWED "--epochs 3 --timeout 1", 1, "broke off after 2 of 3"},
               {"--epochs 2", FOLLOWED "--epochs 2 --validation-split 0.4", 1, "trained on at least 10 of the rows"}};

START_TEST(the_evaluator_succeeds_only_with_the_training) {
    test_command_text(FOLLOWED "%s", endings[_i].trained);
    test_job job = {.workers = 2};
    test_start_task(&job, 2, endings[_i].followed);
    test_await_job(&job);
    ck_assert_int_eq(job.statuses[2], endings[_i].status);
    test_assert_holds(test_worker_errors(2), endings[_i].words);
}

Suite *test_suite(void) {
    TCase *results = tcase_create("results");
    tcase_add_checked_fixture(results, test_workers_begin, test_command_end);
    tcase_add_loop_test(results, the_history_is_that_of_one_device, 0, LKS_COUNT(layouts));
    tcase_add_test(results, a_compiled_loop_spans_the_job);
    tcase_add_test(results, large_gradients_go_while_the_backward_pass_runs);
    tcase_add_test(results, a_step_that_needs_all_rows_gets_the_other_workers);
    tcase_add_test(results, a_large_table_learns_from_the_rows_of_every_worker);
    tcase_add_test(results, sparse_rows_are_shared_out_too);
    tcase_add_test(results, workers_with_8_and_9_rows_use_each_once);
    tcase_add_test(results, rows_of_their_own_train_as_the_same_batches_would);
    tcase_add_test(results, files_are_dealt_out);
    tcase_add_test(results, only_the_first_worker_has_the_files);
    tcase_add_test(results, a_run_resumes_on_fewer_workers);
    tcase_add_test(results, rows_of_their_own_resume_in_place_or_start_the_pass_again);
    tcase_add_loop_test(results, workers_with_other_rows_are_refused, 0, test_uses_mpi() ? 1 : LKS_COUNT(other_rows));
    tcase_add_test(results, the_same_rows_may_come_in_other_files);
    tcase_add_test(results, dealt_files_are_the_same_rows_but_split_elsewhere);
    tcase_add_loop_test(results, no_worker_succeeds_if_the_results_are_not_written, 0, 2);
    if (!test_uses_mpi()) {
        tcase_add_test(results, an_interrupted_job_fails_on_every_task);
        tcase_add_loop_test(results, the_evaluator_succeeds_only_with_the_training, 0, LKS_COUNT(endings));
    }
    Suite *suite = suite_create("workers");
    suite_add_tcase(suite, results);
    return suite;
}
