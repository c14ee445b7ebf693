/* How inputs reach a simulated GPU: on which stream, when, and in what type. */
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/simulator.h"
#include "tests/helpers/suite.h"

#include "support/dtype.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 11, WIDTH = 8193 };

/* The uploader's stream is the third of a lone GPU. */
#define UPLOAD "call cuMemcpyHtoDAsync_v2 gpu=0 stream=3"

static const char model_text[] = "state total = 0.0\n"
                                 "fn weigh(x) { return sum(x[:, ::64], axis=1) + x[:, -1] }\n"
                                 "step train(x: f32[batch, 8193]) {\n"
                                 "  loss = mean(weigh(x)) + total\n"
                                 "  total := loss / 2\n"
                                 "  return loss\n"
                                 "}\n"
                                 "step evaluate(x: f32[batch, 8193]) { loss = mean(weigh(x)); return loss }\n"
                                 "step predict(x: f32[batch, 8193]) { loss = weigh(x); return loss }\n";

static void begin(void) {
    test_command_begin();
    test_start_log();
}

/* Eager streams expose pinned memory or a landing that is filled too early, and lazy ones a missing wait. */
static int choose_order(int number) {
    test_knob("ORDER", number % 3 == 1 ? "backward" : "forward");
    test_knob("STREAMS", number % 3 == 2 ? "eager" : "lazy");
    return number / 3;
}

static lks_data *make_rows(lks_dtype dtype) {
    static double values[ROWS * WIDTH];
    for (size_t i = 0; i < (size_t)ROWS * WIDTH; i++) {
        if (dtype == LKS_U8) ((uint8_t *)values)[i] = (uint8_t)(i * i / 97);
        if (dtype != LKS_U8) lks_set_float(dtype, values, i, (uint8_t)(i * i / 97));
    }
    return API_DATA({"x", dtype, 2, {ROWS, WIDTH}, .values = values});
}

typedef enum { TRAIN, EVALUATE, PREDICT } loop;

/* In batches of 3, the last of which is short. */
static lks_data *run_loop(loop kind, lks_dtype dtype, const char *const *options) {
    lks_model *model = api_open_with(model_text, options);
    lks_data *rows = make_rows(dtype), *results = api_data();
    if (kind == TRAIN) ASSERT_OK(lks_model_train(model, rows, NULL, OPTIONS("batch=3", "epochs=2"), results, &err));
    if (kind == EVALUATE) ASSERT_OK(lks_model_evaluate(model, rows, OPTIONS("batch=3"), results, &err));
    if (kind == PREDICT) ASSERT_OK(lks_model_predict(model, rows, OPTIONS("batch=3"), results, &err));
    lks_model_close(model);
    lks_data_free(rows);
    return results;
}

static void assert_as_interpreted(loop kind, lks_dtype dtype, const char *const *options) {
    lks_data *got = run_loop(kind, dtype, options), *wanted = run_loop(kind, dtype, OPTIONS("mode=interpreted"));
    double numbers[ROWS];
    const int count = kind == TRAIN ? 2 : kind == EVALUATE ? 1 : ROWS;
    for (int i = 0; i < count; i++) numbers[i] = lks_tensor_number(lks_data_find(wanted, "loss"), i);
    api_assert_numbers(got, "loss", numbers, count);
    lks_data_free(got);
    lks_data_free(wanted);
}

/* The uploads that are issued after a step's graph is launched, and before the host waits for that step. */
static int count_uploads_in_steps(const char *log) {
    int count = 0;
    for (const char *launch = log; (launch = strstr(launch + 1, "call cuGraphLaunch"));) {
        const char *upload = strstr(launch, UPLOAD);
        count += upload && upload < strstr(launch, "call cuStreamSynchronize");
    }
    return count;
}

/* Only the first batch of a pass goes up when its step is due, and no batch goes twice. A first step has no graph. */
START_TEST(the_next_batch_goes_up_during_a_step) {
    const loop kind = (loop)choose_order(_i);
    const bool as_bytes = _i % 2;
    assert_as_interpreted(kind, as_bytes ? LKS_U8 : LKS_F32, OPTIONS("devices=gpu:0"));
    const char *log = test_read_log();
    ck_assert_int_eq(test_occurrences(log, UPLOAD), kind == TRAIN ? 8 : 4);
    ck_assert_int_eq(count_uploads_in_steps(log), kind == TRAIN ? 5 : 2);
    ck_assert_int_eq(test_occurrences(log, "call cuMemcpyDtoDAsync"), as_bytes ? 0 : kind == TRAIN ? 6 : 3);
}

/* The last batch leaves one of three GPUs without rows. A CPU takes no bytes, and f64 is narrowed on the host. */
START_TEST(each_device_gets_its_own_rows) {
    static const char *const devices[] = {"devices=gpu:0,gpu:1,gpu:2", "devices=gpu:0,gpu:0", "devices=gpu:0,cpu:0"};
    const char *chosen = devices[choose_order(_i)];
    assert_as_interpreted(TRAIN, (const lks_dtype[]){LKS_U8, LKS_F64}[_i % 2], OPTIONS(chosen));
}

START_TEST(the_search_for_nans_still_gets_numbers) {
    assert_as_interpreted(EVALUATE, LKS_U8, OPTIONS("devices=gpu:0", "check-numerics=true"));
}

static int count_notes(void *context, const lks_event *event) {
    *(int *)context += event->kind == LKS_EVENT_NOTE && strstr(event->note, "without uploading the next batch");
    return 0;
}

/* The step's 96 KB fit, but not twice. */
START_TEST(without_room_each_batch_goes_up_in_its_turn) {
    test_knob("MEMORY", "150K");
    lks_model *model = api_open_with(model_text, OPTIONS("devices=gpu:0", "without=cublas", "without=cudnn"));
    lks_data *rows = make_rows(LKS_F32), *results = api_data();
    int notes = 0;
    lks_model_observe(model, count_notes, &notes);
    ASSERT_OK(lks_model_evaluate(model, rows, OPTIONS("batch=3"), results, &err));
    ck_assert_int_eq(notes, 1);
    const char *log = test_read_log();
    ck_assert_int_eq(test_occurrences(log, UPLOAD), 4);
    ck_assert_int_eq(count_uploads_in_steps(log), 0);
    lks_model_close(model);
    lks_data_free(rows);
    lks_data_free(results);
}

START_TEST(bytes_become_every_type_on_the_device) {
    enum { COUNT = 16387 };
    static const char *const types[] = {"f16", "bf16", "f32", "f64", "i32", "i64"};
    static uint8_t bytes[COUNT];
    for (int i = 0; i < COUNT; i++) bytes[i] = (uint8_t)(i + i / 256);
    char text[100];
    snprintf(text, sizeof text, "step s(x: %s[batch]) { return x }", types[_i]);
    lks_model *model = api_open_with(text, OPTIONS("devices=gpu:0"));
    lks_data *inputs = API_DATA({"x", LKS_U8, 1, {COUNT}, .values = bytes}), *outputs = api_data();
    ASSERT_OK(lks_model_call(model, NULL, inputs, outputs, &err));
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += lks_tensor_number(lks_data_find(outputs, "x"), i) != bytes[i];
    ck_assert_int_eq(wrong, 0);
    const char *log = test_read_log();
    ck_assert_int_eq(test_occurrences(log, UPLOAD), 1);
    ck_assert_int_eq(test_occurrences(log, "run kernel"), 1);
    lks_model_close(model);
    lks_data_free(inputs);
    lks_data_free(outputs);
}

/* It is larger than the pinned memory, and the caller changes it between the calls. */
START_TEST(a_plain_call_sends_a_large_input_in_pieces) {
    enum { COUNT = 7 << 20, STRIDE = 65521 };
    choose_order(_i);
    int32_t *numbers = malloc(COUNT * sizeof *numbers);
    ck_assert_ptr_nonnull(numbers);
    for (int i = 0; i < COUNT; i++) numbers[i] = i;
    lks_model *model = api_open_with("step s(x: i32[7340032]) { y = x[::65521]; return y }", OPTIONS("devices=gpu:0"));
    lks_data *inputs = API_DATA({"x", LKS_I32, 1, {COUNT}, .values = numbers}), *outputs = api_data();
    for (int call = 0; call < 2; call++) {
        ASSERT_OK(lks_model_call(model, NULL, inputs, outputs, &err));
        for (int i = 0; i * STRIDE < COUNT; i++)
            ck_assert_double_eq(lks_tensor_number(lks_data_find(outputs, "y"), i), numbers[(size_t)i * STRIDE]++);
        ck_assert_int_eq(test_occurrences(test_read_log(), UPLOAD), 4);
    }
    lks_model_close(model);
    lks_data_free(inputs);
    lks_data_free(outputs);
    free(numbers);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_uploads");
    TCase *all = tcase_create("uploads");
    tcase_add_checked_fixture(all, begin, test_command_end);
    tcase_add_loop_test(all, the_next_batch_goes_up_during_a_step, 0, 9);
    tcase_add_loop_test(all, each_device_gets_its_own_rows, 0, 9);
    tcase_add_test(all, the_search_for_nans_still_gets_numbers);
    tcase_add_test(all, without_room_each_batch_goes_up_in_its_turn);
    tcase_add_loop_test(all, bytes_become_every_type_on_the_device, 0, 6);
    tcase_add_loop_test(all, a_plain_call_sends_a_large_input_in_pieces, 0, 3);
    suite_add_tcase(suite, all);
    return suite;
}
