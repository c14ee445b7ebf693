/* Exchanges between simulated GPUs: what adds gradients up, what they overlap, a stalled peer, and a graph that one
 * rank is refused. Each test's number chooses the simulator's order too. */
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

/* Three gradients of 288 KB each, as f32. So many rows keep copies from gathering the factors instead. */
static const char deep[] = "import optim\n"
                           "fn layer(x) {\n"
                           "  param w = 0.05 * normal([272, 272])\n"
                           "  return tanh(x @ w)\n"
                           "}\n"
                           "step train(x: f32[batch, 272]) {\n"
                           "  loss = mean(layer(layer(layer(x, name=\"a\"), name=\"b\"), name=\"c\") ** 2)\n"
                           "  optim.sgd(grads(loss), 10.0)\n"
                           "  return loss\n"
                           "}\n";
#define RUN_DEEP "run deep.mir --random-inputs --batch 138 --json --precision mixed_bf16 "

static void begin(void) {
    test_command_begin();
    test_start_log();
    TEST_DATA_SAVE("deep.mir", deep);
}

/* Gives the rest of the number. */
static int choose_order(int number) {
    test_knob("ORDER", number % 2 ? "backward" : "forward");
    return number / 2;
}

static const char *find_last(const char *text, const char *words) {
    test_assert_holds(text, words);
    const char *last = strstr(text, words);
    for (const char *next = NULL; (next = strstr(last + 1, words));) last = next;
    return last;
}

/* The parts are 256, 1 and 1, and then 256, 1 and 0. Adding in bf16 gives 256 for both, and one rounding for the
 * second. */
START_TEST(half_gradients_add_up_in_f32) {
    static const char *const devices[] = {"devices=gpu:0,gpu:1,gpu:2", "devices=gpu:0,gpu:0,gpu:0",
                                          "devices=gpu:0,cpu:0,gpu:1"};
    lks_model *model = api_open_with("param w = ones([2, 3])\n"
                                     "step s(x: f32[batch, 2]) { g = grad(sum(x @ w), w); return g }\n",
                                     OPTIONS(devices[choose_order(_i)], "precision=mixed_bf16"));
    const float x[6][2] = {{256, 256}, {0}, {1, 1}, {0}, {1, 0}};
    lks_data *inputs = API_DATA({"x", LKS_F32, 2, {6, 2}, .values = x}), *outputs = api_data();
    ASSERT_OK(lks_model_call(model, NULL, inputs, outputs, &err));
    api_assert_numbers(outputs, "g", NUMBERS(258, 258, 258, 257, 257, 257));
    ck_assert_int_eq(strstr(test_read_log(), "run collective all-reduce") != NULL, _i < 2);
    lks_data_free(inputs);
    lks_data_free(outputs);
    lks_model_close(model);
}

/* The log of three calls, whose last loss is checked against one CPU's. */
static const char *three_calls(const char *flags) {
    const double wanted = test_json_number(test_command_json(RUN_DEEP "--repeat 3 --devices cpu:0"), "loss");
    ck_assert_double_gt(fabs(test_json_number(test_command_json(RUN_DEEP "--devices cpu:0"), "loss") - wanted),
                        0.05 * wanted);
    ck_assert_double_eq_tol(test_json_number(test_command_json(RUN_DEEP "--repeat 3 %s", flags), "loss"), wanted,
                            2e-3 * wanted);
    return test_read_log();
}

/* The simulator runs a side stream as early as it may, or in its other order as late. So the first shows that a bucket
 * does not wait for the backward pass, and the second that the backward pass does not wait for a bucket. */
START_TEST(nccl_overlaps_the_backward_pass) {
    choose_order(_i);
    const char *log = three_calls("--devices gpu:0,gpu:1");
    ck_assert_ptr_null(strstr(log, "all-gather"));
    const char *launches[] = {find_last(log, "run graph launch gpu=0"), find_last(log, "run graph launch gpu=1")};
    const int gpu = launches[1] < launches[0];
    char product[40], bucket[40];
    snprintf(product, sizeof product, "run gemm strided gpu=%d", gpu);
    snprintf(bucket, sizeof bucket, "run collective all-reduce gpu=%d", gpu);
    test_assert_holds(launches[gpu], bucket);
    ck_assert_int_eq(strstr(launches[gpu], bucket) < find_last(log, product), _i == 0);
}

/* A bucket's thread waits for it, and so has it run as early as it may, in both orders. */
START_TEST(copies_overlap_the_backward_pass) {
    const bool has_cpu = choose_order(_i);
    const char *log = three_calls(has_cpu ? "--devices gpu:0,cpu:0" : "--devices gpu:0,gpu:1 --without nccl");
    const char *bucket =
        has_cpu ? "run copy device-to-host gpu=0 stream=2" : "run copy device-to-device gpu=0 stream=2";
    const char *last = find_last(log, "run gemm strided gpu=0");
    ck_assert_int_eq(test_occurrences(log, bucket) % 3, 0);
    ck_assert_int_gt(test_occurrences(log, bucket) / 3, test_occurrences(last, bucket));
    test_assert_holds(log, "run graph launch gpu=0");
}

/* No bucket ever arrives, and yet the healthy GPU is given its whole backward pass. */
START_TEST(copies_have_a_deadline) {
    const bool has_cpu = choose_order(_i);
    const char *product = "call cublasGemmStridedBatchedEx gpu=0";
    test_command_text(RUN_DEEP "--without nccl --devices gpu:0,%s", has_cpu ? "cpu:0" : "gpu:1");
    const int products = test_occurrences(test_read_log(), product);
    ck_assert_int_ge(products, 3);
    test_knob("STALL_DEVICE", has_cpu ? "0" : "1");
    test_knob("PATIENCE", "20");
    const test_outcome outcome =
        test_command(RUN_DEEP "--timeout 1 --without nccl --devices gpu:0,%s", has_cpu ? "cpu:0" : "gpu:1");
    ck_assert_int_eq(outcome.status, 1);
    test_assert_holds(outcome.errors, "no answer from the other devices within 1 s");
    ck_assert_msg(!strstr(outcome.errors, "simulated GPU:"), "%s", outcome.errors);
    ck_assert_int_eq(test_occurrences(test_read_log(), product), products);
}

/* The CPU's loop would never end. The error must outlast the cancellation that ends it. */
START_TEST(a_peer_in_an_endless_loop_is_stopped) {
    lks_model *model = api_open_with("step s(x: f32[batch]) {\n"
                                     "  n = f32(replica_id())\n"
                                     "  while n > 0 { n = n + 1 }\n"
                                     "  y = all_reduce(n) + sum(x)\n"
                                     "  return y\n"
                                     "}\n",
                                     OPTIONS("devices=gpu:0,cpu:0", "timeout=1"));
    lks_data *inputs = API_DATA({"x", LKS_F32, 1, {2}, .values = (const float[]){1, 2}});
    ASSERT_FAILS(lks_model_call(model, NULL, inputs, NULL, &err), LKS_UNAVAILABLE, "no answer from the other devices");
    ASSERT_FAILS(lks_model_call(model, NULL, inputs, NULL, &err), LKS_UNAVAILABLE, "open the model again");
    lks_data_free(inputs);
    lks_model_close(model);
}

/* Each rank has a graph with a collective, one with a loop, and another with a collective. */
START_TEST(a_graph_that_one_rank_is_refused_stalls_none) {
    static const char *const calls[] = {"cuStreamBeginCapture", "cuGraphInstantiateWithFlags"};
    const char *call = calls[choose_order(_i)];
    TEST_DATA_SAVE("m.mir", "state w = 1.0\n"
                            "step s(x: f32[batch, 3]) {\n"
                            "  n = 50 + sum(x * x)\n"
                            "  while n > 10 { n = n / 2 }\n"
                            "  y = sum(x * n) + w\n"
                            "  w := y\n"
                            "  return y\n"
                            "}\n");
    const char *run = "run m.mir --input x=[[1,2,3],[4,5,6]] --repeat 4 --json --timeout 20";
    const char *wanted = test_command_text("%s --interpret", run);
    int refused = 0;
    for (int nth = 1; nth == refused + 1; nth++) {
        char failure[64];
        snprintf(failure, sizeof failure, "%s:%d", call, nth);
        test_knob("FAIL", failure);
        const test_outcome outcome = test_command("%s --devices gpu:0,gpu:1", run);
        ck_assert_msg(strcmp(outcome.out, wanted) == 0, "%s: %s%s", failure, outcome.out, outcome.errors);
        ck_assert_msg(test_occurrences(outcome.errors, "simulated GPU:") <= 1, "%s", outcome.errors);
        refused += strstr(outcome.errors, "goes on without") != NULL;
    }
    ck_assert_int_ge(refused, 6);
}

static const json_t *plan_for_eight(const char *model, int batch) {
    return test_command_json("compile %s --emit plan --json --replicas 8 --batch %d --precision mixed_bf16 --card h100",
                             model, batch);
}

static bool is(const json_t *event, const char *key, const char *text) {
    const char *value = json_string_value(json_object_get(event, key));
    return value && strcmp(value, text) == 0;
}

typedef struct {
    int buckets, waited_for;
    double last_bytes, longest_wait_ms;
} traffic;

static traffic add_up(const json_t *plan) {
    traffic t = {0};
    const json_t *events = json_object_get(plan, "events");
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (is(event, "kind", "wait"))
            t.longest_wait_ms = fmax(t.longest_wait_ms, test_json_number(event, "estimate_ms"));
        if (!is(event, "kind", "collective")) continue;
        t.last_bytes = test_json_number(event, "bytes");
        if (t.last_bytes < 256 << 10 || is(event, "what", "all_gather")) continue;
        t.buckets++;
        t.waited_for += json_is_false(json_object_get(event, "overlapped"));
    }
    return t;
}

/* A small collective takes 0.01 ms by itself. */
START_TEST(no_batch_norm_waits_for_a_bucket) {
    const json_t *plan = plan_for_eight("examples/../tools/benchmarks/gpu/resnet50.mir", 2048);
    const traffic t = add_up(plan);
    ck_assert_int_ge(t.buckets, 4);
    ck_assert_int_eq(t.waited_for, 0);
    ck_assert_double_lt(t.longest_wait_ms, 0.015);
    ck_assert_double_lt(t.last_bytes, 1e6);
}

/* With many rows the whole table travels, once. With few its dense part goes first, and only the rows are left. */
START_TEST(a_tied_table_travels_once) {
    TEST_DATA_SAVE("m.mir", "import nn, optim\n"
                            "param table = 0.1 * normal([4096, 64])\n"
                            "step train(ids: i32[batch], next: i32[batch]) {\n"
                            "  h = tanh(nn.dense(take(table, ids), 64))\n"
                            "  optim.sgd(grads(mean(nn.cross_entropy(h @ transpose(table, [1, 0]), next))), 0.1)\n"
                            "}\n");
    const double table = 4096 * 64 * 4;
    const json_t *plan = plan_for_eight("m.mir", _i ? 64 : 8192);
    ck_assert_double_eq_tol(test_json_number(plan, "exchanged_bytes"), table, 0.05 * table);
    ck_assert_int_eq(add_up(plan).last_bytes < 0.05 * table, _i);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_exchanges");
    TCase *all = tcase_create("exchanges");
    tcase_add_checked_fixture(all, begin, test_command_end);
    tcase_add_loop_test(all, half_gradients_add_up_in_f32, 0, 6);
    tcase_add_loop_test(all, nccl_overlaps_the_backward_pass, 0, 2);
    tcase_add_loop_test(all, copies_overlap_the_backward_pass, 0, 4);
    tcase_add_loop_test(all, copies_have_a_deadline, 1, 3);
    tcase_add_test(all, a_peer_in_an_endless_loop_is_stopped);
    tcase_add_loop_test(all, a_graph_that_one_rank_is_refused_stalls_none, 1, 3);
    tcase_add_test(all, no_batch_norm_waits_for_a_bucket);
    tcase_add_loop_test(all, a_tied_table_travels_once, 0, 2);
    suite_add_tcase(suite, all);
    return suite;
}
