/* Named sizes that vary at run time. The truth is the interpreter, for which every size is elaborated by itself. */
#include "model/steps/named_sizes.h"
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 4, MOST_ROWS = 5, LONGEST = 80 };

static lks_model *open_body(const char *body, const char *const *options) {
    char text[2048];
    snprintf(text, sizeof text, "import nn, optim\nstep s(x: f32[batch, T, 4]) {\n%s\nreturn y\n}\n", body);
    return api_open_with(text, options);
}

static const float *numbers(void) {
    static float all[MOST_ROWS * LONGEST * WIDTH];
    for (int i = 0; i < LKS_COUNT(all); i++) all[i] = sinf(0.7F * (float)(i * i % 1009));
    return all;
}

static lks_data *input_of(int64_t rows, int64_t length) {
    return API_DATA({"x", LKS_F32, 3, {rows, length, WIDTH}, .values = numbers()});
}

static void assert_alike(const lks_data *got, const lks_data *wanted, int64_t length) {
    const lks_tensor *truth = NULL;
    for (int i = 0; (truth = lks_data_at(wanted, i)); i++) {
        const lks_tensor *tensor = lks_data_find(got, truth->name);
        ck_assert(tensor && tensor->dtype == truth->dtype && tensor->rank == truth->rank);
        int64_t count = 1;
        for (int axis = 0; axis < truth->rank; axis++) {
            ck_assert_int_eq(tensor->shape[axis], truth->shape[axis]);
            count *= truth->shape[axis];
        }
        for (int64_t at = 0; at < count; at++) {
            const double a = lks_tensor_number(tensor, at), b = lks_tensor_number(truth, at);
            if (!(fabs(a - b) <= 2e-5 * (1 + fabs(b))))
                ck_abort_msg("at T = %d, %s[%d] is %g, not %g", (int)length, truth->name, (int)at, a, b);
        }
    }
}

/* Both give the same outputs, or the same error. It frees the inputs. */
static bool call_both(lks_model *model, lks_model *truth, lks_data *inputs, int64_t length) {
    lks_data *got = api_data(), *wanted = api_data();
    lks_error err = {0}, true_err = {0};
    const lks_status status = lks_model_call(model, NULL, inputs, got, &err);
    const lks_status true_status = lks_model_call(truth, NULL, inputs, wanted, &true_err);
    ck_assert_str_eq(err.message, true_err.message);
    ck_assert_int_eq(status, true_status);
    if (status == LKS_OK) assert_alike(got, wanted, length);
    lks_data_free(inputs);
    lks_data_free(got);
    lks_data_free(wanted);
    return status == LKS_OK;
}

/* What the last call's code has room for, or 0 if it is for one size. */
static int64_t capacity_of(const lks_model *model) {
    return model->current->programs[0].prepared->executable.named.of[0];
}

#define DESCEND "loss = mean(h * h)\noptim.sgd(grads(loss), 0.1)\ny = loss"

/* `general` has a mark for each of these lengths: + if code for a range takes it, - if code of its own does, and ! if
 * it is an error. */
static const int64_t lengths[] = {37, 9, 2, 1, 40, 16};
static const struct {
    const char *general, *body;
} programs[] = {
    {"++++++", "param p = normal([40, 4])\n"
               "q = transpose(reshape(nn.dense(nn.layer_norm(x + p[:T]), 8), [batch, T, 2, 4]), [0, 2, 1, 3])\n"
               "h = nn.dropout(nn.attention(q, q, q, causal=true), 0.25, true)\n" DESCEND},
    {"+++-++", "flat = reshape(nn.dense(x, 6, name=\"a\")[:, 1:], [-1, 6])\n"
               "labels = reshape(argmax(x[:, :-1], axis=-1), [batch * (T - 1)])\n"
               "loss = sum(nn.cross_entropy(nn.dense(flat, 4, name=\"b\"), labels)) / (batch * T)\n"
               "optim.sgd(grads(loss), 0.1)\ny = loss"},
    {"++++++", "param w = normal([4, 4])\nh = x[:, 0]\nfor t in 0..T { h = tanh(h @ w + x[:, t]) }\n" DESCEND},
    {"++++++",
     "y = pad(x, [[0, 0], [0, 3], [0, 0]])\nfor t in 0..3 { y = update(y, T + t, 2 * y[:, T + t - 1], axis=1) }"},
    {"++++++", "y = x @ transpose(x, [0, 2, 1]) * f32(arange(T)[:, None] >= arange(T)) / sqrt(T) + uniform([T, T])"},
    {"++++++", "y = concat([cumsum(flip(x, 1), 1), sort(x, axis=1), x[:, -1:]], axis=1) - mean(x, axis=[0, 1])"},
    {"++++++", "y = reshape(transpose(x, [1, 0, 2]), [4, T, batch])"},
    {"++++++", "h = sin(nn.embedding(argmax(x, axis=-1) * 9000, 90000, 2) + x[..., :2])\n"
               "optim.adagrad(optim.clip_by_global_norm(grads(sum(h)), 2), 0.5)\ny = h"},
    /* A question about T splits the range. */
    {"+++-++", "y = x[:, 1:] - x[:, :-1] if T > 1 else x"},
    {"++++++", "assert(T <= inf, \"{T} is too long\")\ny = x if 15.5 < T else -x"},
    {"++++++", "y = x[:, -minimum(T, 12):]"},
    {"++!!++", "y = x[:, 4] + x[:, -3]"},
    {"++!!++", "y, _ = top_k(x, 3, axis=1)"},
    {"!+++!+", "param p = normal([20, 4])\ny = x + p[:T]"},
    {"+!++++", "y = (arange(T) + 50) // (T - 9)"},
    {"!+++!+", "y = u8(arange(T)) + 10 * T"},
    {"++++++", "y = x[:, T - 12] if T > 5 else x[:, 0]"},
    {"++++++", "y = take(x, i32(arange(T) // 2), axis=1) * f32(arange(T) < T // 2)[:, None]"},
    /* These need the number. */
    {"------", "y = uniform([2]) + (uniform([2]) if T % 2 == 0 else 0) + uniform([2])"},
    {"------", "y = sum([x[:, t] for t in range(minimum(T, 50) // 8 + 1)][-1])"},
    {"------", "y = x[:, T // 2:T // 2 + 4]"},
    {"------", "y = x * f32(len(\"{T}\"))"},
    {"------", "y = f64(x) * [0.1, 0.2, 0.3][T % 3]"},
    {"------", "y = reshape(x, [batch * T, 4])"},
    {"------", "y = sum(cumsum(reshape(x, [batch * T, 4]), 0), axis=0) / 1000"},
};

static void try_program(int number, const char *const *options) {
    lks_model *model = open_body(programs[number].body, options);
    lks_model *truth = open_body(programs[number].body, OPTIONS("mode=interpreted"));
    char general[LKS_COUNT(lengths) + 1] = "";
    for (int i = 0; i < LKS_COUNT(lengths); i++) {
        const bool ran = call_both(model, truth, input_of(i % 2 ? 1 : MOST_ROWS, lengths[i]), lengths[i]);
        general[i] = "!-+"[ran ? 1 + (capacity_of(model) > 0) : 0];
    }
    ck_assert_str_eq(general, programs[number].general);
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(a_range_gives_what_each_size_would) {
    try_program(_i, OPTIONS("dim=T=1..40", _i % 2 ? "replicas=3" : "threads=2"));
}

/* The depth is long enough to be taken in blocks. */
START_TEST(a_product_takes_every_number_of_rows) {
    const char *body = "y = nn.dense(nn.dense(x, 4100, name=\"a\") / 8, 96, name=\"b\")";
    lks_model *model = open_body(body, OPTIONS("dim=T=1..64")), *truth = open_body(body, OPTIONS("mode=interpreted"));
    for (int64_t length = 1; length <= 15; length++) ck_assert(call_both(model, truth, input_of(2, length), length));
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(gpus_take_a_range) {
    try_program(_i ? 5 : 4, OPTIONS("dim=T=1..40", _i ? "devices=gpu:0,gpu:1" : "devices=gpu:0"));
}

START_TEST(a_second_size_is_the_last_to_compile) {
    static const struct {
        int64_t length, capacity;
    } calls[] = {{20, 0}, {21, 32}, {32, 32}, {1, 32}, {20, 0}, {33, 64}, {21, 64}};
    const char *body = "h = nn.dense(x, 3)\n" DESCEND;
    lks_model *model = open_body(body, NULL), *truth = open_body(body, OPTIONS("mode=interpreted"));
    for (int i = 0; i < LKS_COUNT(calls); i++) {
        ck_assert(call_both(model, truth, input_of(2, calls[i].length), calls[i].length));
        ck_assert_int_eq(capacity_of(model), calls[i].capacity);
    }
    ck_assert_ptr_null(model->elaborations->next->next);
    lks_model_close(model);
    lks_model_close(truth);
}

/* A block is 64 of the 128 positions that there is room for. */
START_TEST(an_output_layer_takes_any_length_in_blocks) {
    const char *body = "loss = mean(nn.cross_entropy(nn.dense(x, 515), argmax(x, axis=-1)))\n"
                       "optim.sgd(grads(loss), 1)\ny = loss + grad(loss, x)";
    lks_model *model = open_body(body, OPTIONS("dim=T=1..128", "replicas=1"));
    lks_model *truth = open_body(body, OPTIONS("mode=interpreted"));
    for (int64_t length = LONGEST; length > 0; length -= 16 + (LONGEST - length) / 4)
        ck_assert(call_both(model, truth, input_of(MOST_ROWS, length), length));
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(one_dimension_varies_beside_one_that_cannot) {
    const char *text =
        "step s(a: f32[batch, N], r: ragged f32[batch, T], b: f32[T + 1]) {\n"
        "y = r * b[1:] + sum(stack([a[:, i] for i in range(N)]), axis=0)[:, None] * f32(lengths(r))[:, None]\n"
        "return y\n}\n";
    lks_model *model = api_open_with(text, OPTIONS("replicas=2")), *truth = api_open(text, 0);
    for (int64_t i = 0; i < 5; i++) {
        const int64_t length = 3 + 2 * i, offsets[] = {0, 2, 2 + length, 3 + length};
        ck_assert(call_both(model, truth,
                            API_DATA({"a", LKS_F32, 2, {3, i < 1 ? 2 : 3}, .values = numbers()},
                                     {"r", LKS_F32, 2, {3, length}, numbers(), .offsets = offsets},
                                     {"b", LKS_F32, 1, {length + 1}, .values = numbers()}),
                            length));
        ck_assert_int_eq(capacity_of(model), i ? 16 : 0);
    }
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(a_step_is_not_compiled_again_for_the_size_of_another) {
    lks_model *model = api_open_with("step s() { y = 1; return y }\nstep t(x: f32[T]) { y = sum(x); return y }", NULL);
    const lks_prepared *first = NULL;
    for (int64_t length = 2; length < LONGEST; length *= 3) {
        lks_data *inputs = API_DATA({"x", LKS_F32, 1, {length}, .values = numbers()});
        ASSERT_OK(lks_model_call(model, "t", inputs, NULL, &err));
        ASSERT_OK(lks_model_call(model, "s", NULL, NULL, &err));
        if (length == 6) first = model->current->programs[0].prepared;
        if (first) ck_assert_ptr_eq(model->current->programs[0].prepared, first);
        lks_data_free(inputs);
    }
    lks_model_close(model);
}

START_TEST(only_the_last_sizes_are_kept) {
    const char *body = "state calls = 0\ncalls := calls + 1\ny = calls + len(range(T))";
    lks_model *model = open_body(body, OPTIONS("mode=interpreted"));
    for (int call = 1; call <= 2 * LONGEST; call++) {
        lks_data *inputs = input_of(1, 1 + call % LONGEST), *outputs = api_data();
        ASSERT_OK(lks_model_call(model, NULL, inputs, outputs, &err));
        api_assert_numbers(outputs, "y", NUMBERS(call + 1 + call % LONGEST));
        lks_data_free(inputs);
        lks_data_free(outputs);
    }
    int kept = 0;
    for (const lks_elaboration *e = model->elaborations; e; e = e->next) kept++;
    ck_assert_int_eq(kept, LKS_MAX_ELABORATIONS + 1); /* the store holds the first */
    lks_model_close(model);
}

START_TEST(only_the_latest_sizes_keep_large_frozen_values) {
    const char *text = "param w = ones([4200, 4096])\nstep s(x: f32[batch, T, 4]) {\n"
                       "rows = ones([12 + len(range(T)), 4096]) + 0 * sum(x)\n"
                       "y = sum(rows @ transpose(sqrt(w))) / 4096 / 4200\nreturn y\n}\n";
    lks_model *model = api_open_with(text, NULL);
    for (int call = 0; call < 4; call++) {
        lks_data *inputs = input_of(1, 1 + call % 3), *outputs = api_data();
        ASSERT_OK(lks_model_call(model, NULL, inputs, outputs, &err));
        api_assert_numbers(outputs, "y", NUMBERS(13 + call % 3));
        lks_data_free(inputs);
        lks_data_free(outputs);
    }
    int count = 0;
    for (const lks_elaboration *e = model->elaborations; e; e = e->next)
        ck_assert_int_eq(lks_executor_trim(e->programs[0].prepared->executor, INT64_MAX) > 0, ++count <= 2);
    lks_model_close(model);
}

static int supply(void *context, int64_t epoch, int64_t step, lks_data *batch) {
    (void)context;
    const lks_tensor x = {"x", LKS_F32, 3, {2, 3 * step + epoch, WIDTH}, .values = numbers()};
    return step <= 4 && lks_data_put(batch, &x, NULL) == LKS_OK;
}

START_TEST(a_stream_may_change_its_length) {
    const char *text = "import nn, optim\n"
                       "step train(x: f32[batch, T, 4]) { loss = mean(nn.dense(x, 2) ** 2); optim.sgd(grads(loss), "
                       "0.1); return loss }\n"
                       "step evaluate(x: f32[batch, T, 4]) { loss = mean(nn.dense(x, 2) ** 2); return loss }\n"
                       "step predict(x: f32[batch, T, 4]) { y = nn.dense(x, 2); return y }\n";
    lks_data *histories[] = {api_data(), api_data()}, *predictions[] = {api_data(), api_data()}, *rows = input_of(5, 6);
    for (int way = 0; way < 2; way++) {
        lks_model *model = api_open_with(text, OPTIONS(way == 0 ? "mode=interpreted"
                                                       : _i     ? "dim=T=2..20"
                                                                : "replicas=2"));
        ASSERT_OK(lks_model_train_from(model, supply, NULL, rows, OPTIONS("epochs=2"), histories[way], &err));
        ck_assert_int_eq(capacity_of(model), way == 0 ? 0 : _i ? 20 : 16);
        ASSERT_OK(lks_model_train(model, rows, NULL, NULL, NULL, &err));
        ck_assert_int_eq(capacity_of(model), 0);
        ASSERT_OK(lks_model_predict(model, rows, OPTIONS("batch=2"), predictions[way], &err));
        lks_model_close(model);
    }
    for (int epoch = 0; epoch < 2; epoch++)
        for (int i = 0; i < 2; i++)
            ck_assert_double_eq_tol(lks_tensor_number(lks_data_find(histories[1], i ? "val_loss" : "loss"), epoch),
                                    lks_tensor_number(lks_data_find(histories[0], i ? "val_loss" : "loss"), epoch),
                                    1e-5);
    assert_alike(predictions[1], predictions[0], 6);
    for (int way = 0; way < 2; way++) lks_data_free(histories[way]), lks_data_free(predictions[way]);
    lks_data_free(rows);
}

START_TEST(a_bundle_takes_a_range) {
    const char *body = "y = nn.dense(x[:, 1:] - x[:, :-1] if T > 1 else x, 2) * (1 if T < 20 else 2)";
    lks_model *model = open_body(body, OPTIONS("dim=T=1..50")), *truth = open_body(body, OPTIONS("mode=interpreted"));
    ASSERT_OK(lks_model_export(model, "b", OPTIONS("name=m", "batch=5"), &err));
    lks_model_close(model);
    test_assert_holds(test_file_text("b/m.h"), "#define M_DIM_T 50\n#define M_LEAST_T 1\n");
    ASSERT_OK(lks_model_open("b/libm.so", NULL, &model, &err));
    for (int64_t length = 1; length <= 50; length++)
        ck_assert(call_both(model, truth, input_of(1 + length % MOST_ROWS, length), length));
    lks_data *inputs = input_of(1, 51);
    ASSERT_FAILS(lks_model_call(model, NULL, inputs, NULL, &err), LKS_INVALID, "T is 51, but the bundle takes 1 to 50");
    lks_data_free(inputs);
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(an_export_has_the_last_size) {
    lks_model *model = open_body("y = sum(x, 1)", OPTIONS("replicas=1")), *bundle = NULL;
    lks_model *truth = open_body("y = sum(x, 1)", OPTIONS("mode=interpreted"));
    for (int64_t length = 5; length <= 7; length++) ck_assert(call_both(model, truth, input_of(2, length), length));
    ASSERT_OK(lks_model_export(model, "b", OPTIONS("name=m"), &err));
    ASSERT_OK(lks_model_open("b/libm.so", NULL, &bundle, &err));
    ck_assert(call_both(bundle, truth, input_of(2, 7), 7));
    lks_model_close(bundle);
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(a_bundle_has_each_size_that_the_passes_need) {
    const char *body = "y = sort(reshape(x, [-1]))[1]";
    lks_model *model = open_body(body, OPTIONS("dim=T=2..3")), *truth = open_body(body, OPTIONS("mode=interpreted"));
    ASSERT_OK(lks_model_export(model, "b", OPTIONS("name=m"), &err));
    lks_model_close(model);
    ASSERT_OK(lks_model_open("b/libm.so", NULL, &model, &err));
    for (int64_t length = 2; length <= 3; length++) ck_assert(call_both(model, truth, input_of(2, length), length));
    lks_model_close(model);
    lks_model_close(truth);
}

START_TEST(a_range_that_cannot_be_had_is_refused) {
    lks_model *model = open_body("y = stack([x[:, t] for t in range(T)])", OPTIONS("dim=T=1..50"));
    ASSERT_FAILS(lks_model_export(model, "b", NULL, &err), LKS_INVALID, "give --dim a narrower range");
    ASSERT_FAILS(lks_model_export(model, "m.onnx", NULL, &err), LKS_MISUSE, "an ONNX file takes one size");
    lks_model_close(model);
    model = open_body("y = x[:, 3]", OPTIONS("dim=T=1..50"));
    ASSERT_FAILS(lks_model_export(model, "b", NULL, &err), LKS_INVALID, "with T = 3");
    lks_model_close(model);
    ASSERT_FAILS(lks_model_open_text("", NULL, OPTIONS("dim=T=5..2"), &model, &err), LKS_MISUSE,
                 "the least size first");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("named sizes");
    TCase *all = tcase_create("all");
    tcase_set_timeout(all, 300);
    if (getenv("TEST_ON_GPU")) {
        tcase_add_loop_test(all, gpus_take_a_range, 0, 2);
        suite_add_tcase(suite, all);
        return suite;
    }
    tcase_add_checked_fixture(all, test_command_begin, test_command_end);
    test_add_costly_loop(all, a_range_gives_what_each_size_would, LKS_COUNT(programs));
    tcase_add_test(all, a_product_takes_every_number_of_rows);
    tcase_add_test(all, a_second_size_is_the_last_to_compile);
    tcase_add_test(all, an_output_layer_takes_any_length_in_blocks);
    tcase_add_test(all, one_dimension_varies_beside_one_that_cannot);
    tcase_add_test(all, a_step_is_not_compiled_again_for_the_size_of_another);
    tcase_add_test(all, only_the_last_sizes_are_kept);
    tcase_add_test(all, only_the_latest_sizes_keep_large_frozen_values);
    tcase_add_loop_test(all, a_stream_may_change_its_length, 0, 2);
    tcase_add_test(all, a_bundle_takes_a_range);
    tcase_add_test(all, an_export_has_the_last_size);
    tcase_add_test(all, a_bundle_has_each_size_that_the_passes_need);
    tcase_add_test(all, a_range_that_cannot_be_had_is_refused);
    suite_add_tcase(suite, all);
    return suite;
}
