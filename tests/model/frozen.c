/* A step's prologue is kept for as long as its variables are, and a step gives values only to those that it uses. */
#include "model/model.h"
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/suite.h"

static const char source[] = "param w = [1.0, 2.0, 3.0]\n"
                             "param b = 10.0\n"
                             "state average = w * 2\n"
                             "state noise = uniform([3])\n"
                             "state momentum = zeros([1000])\n"
                             "step predict(x: f32[batch, 3]) { y = x * exp(w - 1) + b; return y }\n"
                             "step grow() { w := w + 1 }\n"
                             "step shift() { b := b + 1 }\n"
                             "step rest() { momentum := momentum + sum(average + noise) }\n";

static const char *const ways[] = {"threads=1", "replicas=2", "threads=3"};

static void assert_predicts(lks_model *model, double first) {
    lks_data *inputs = API_DATA({"x", LKS_F32, 2, {1, 3}, .values = (const float[]){1, 0, 0}}), *outputs = api_data();
    ASSERT_OK(lks_model_call(model, "predict", inputs, outputs, &err));
    ck_assert_double_eq_tol(lks_tensor_number(lks_data_find(outputs, "y"), 0), first, 1e-4);
    lks_data_free(inputs);
    lks_data_free(outputs);
}

static void set_w(lks_model *model, float first) {
    lks_data *variables = API_DATA({"w", LKS_F32, 1, {3}, .values = (const float[]){first, 2, 3}});
    ASSERT_OK(lks_model_set(model, variables, NULL, &err));
    lks_data_free(variables);
}

#define E 2.718281828

START_TEST(it_follows_each_change) {
    lks_model *model = api_open_with(source, OPTIONS(ways[_i]));
    assert_predicts(model, 11);
    ck_assert_int_eq(model->current->programs[0].prepared->executable.prologues.count, 1);
    ASSERT_OK(lks_model_save(model, "first.safetensors", NULL, &err));
    ASSERT_OK(lks_model_call(model, "grow", NULL, NULL, &err));
    assert_predicts(model, E + 10);
    set_w(model, 3);
    assert_predicts(model, E * E + 10);
    ASSERT_OK(lks_model_load(model, "first.safetensors", NULL, &err));
    assert_predicts(model, 11);
    lks_model_close(model);
}

/* Nothing may write a variable as this does, so the result shows whether the prologue ran. */
START_TEST(it_runs_only_when_its_own_variables_change) {
    lks_model *model = api_open_with(source, OPTIONS(ways[_i]));
    assert_predicts(model, 11);
    *(float *)lks_slot_values(lks_store_find(&model->store, "w")) = 2;
    ASSERT_OK(lks_model_call(model, "shift", NULL, NULL, &err));
    assert_predicts(model, 12);
    lks_model_close(model);
}

START_TEST(a_bundle_has_it) {
    lks_model *model = api_open_with(source, OPTIONS(ways[0]));
    ASSERT_OK(lks_model_export(model, "out", OPTIONS("name=kept"), &err));
    lks_model_close(model);
    ASSERT_OK(lks_model_open("out/libkept.so", NULL, &model, &err));
    assert_predicts(model, 11);
    ck_assert_int_gt(model->current->programs[0].prepared->executable.prologues.count, 0);
    set_w(model, 2);
    assert_predicts(model, E + 10);
    lks_model_close(model);
}

static bool has_value(const lks_model *model, const char *name) {
    return lks_store_find(&model->store, name)->buffer.bytes != NULL;
}

START_TEST(unused_variables_wait_and_then_start_as_ever) {
    lks_model *model = api_open(source, _i % API_WAYS), *eager = api_open(source, _i % API_WAYS);
    assert_predicts(model, 11);
    ck_assert(!has_value(model, "average") && !has_value(model, "noise"));
    if (_i / API_WAYS)
        set_w(model, 5);
    else
        ASSERT_OK(lks_model_call(model, "grow", NULL, NULL, &err));
    ck_assert(!has_value(model, "momentum"));
    api_assert_variable(model, "average", NUMBERS(2, 4, 6));
    const lks_data *wanted = NULL;
    ASSERT_OK(lks_model_get(eager, &wanted, &err));
    const float *noise = lks_data_find(wanted, "noise")->values;
    api_assert_variable(model, "noise", NUMBERS(noise[0], noise[1], noise[2]));
    ck_assert(has_value(model, "momentum"));
    lks_model_close(model);
    lks_model_close(eager);
}

START_TEST(an_unused_variable_need_not_fit) {
    lks_model *model =
        api_open("param w = 2.0\n"
                 "step big() { state a = zeros([2000000000], f64); state b = a; state c = a; state d = a\n"
                 "  a := b + c + d }\n"
                 "step predict(x: f32[batch, 3]) { y = x * w; return y }\n",
                 _i);
    assert_predicts(model, 2);
    lks_model_close(model);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("frozen");
    TCase *all = tcase_create("all");
    tcase_add_checked_fixture(all, test_command_begin, test_command_end);
    tcase_add_loop_test(all, it_follows_each_change, 0, LKS_COUNT(ways));
    tcase_add_loop_test(all, it_runs_only_when_its_own_variables_change, 0, LKS_COUNT(ways));
    tcase_add_test(all, a_bundle_has_it);
    tcase_add_loop_test(all, unused_variables_wait_and_then_start_as_ever, 0, 2 * API_WAYS);
    tcase_add_loop_test(all, an_unused_variable_need_not_fit, 0, API_WAYS);
    suite_add_tcase(suite, all);
    return suite;
}
