/* Exact mode as a model's option: what it refuses, and that no earlier call, range or bundle decides a rounding. */
#include "model/steps/named_sizes.h"
#include "tests/helpers/api.h"
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"

#include <math.h>
#include <stdio.h>

enum { ROWS = 3, LONGEST = 40, T = 1, S = 2, F = 4 };

typedef struct {
    int64_t t, s;
} sizes;

/* `symbols` has, for each of these, the dimensions that are not numbers. */
static const sizes calls[] = {{7, 1}, {1, 1}, {1, 7}, {16, 16}, {2, 16}, {LONGEST, 3}};
static const struct {
    int symbols[LKS_COUNT(calls)];
    const char *body;
} programs[] = {
    {{T | S | F, T | S | F, T | S | F, T | S | F, T | S | F, T | S | F}, "y = mean(x / T, axis=1) + var(z) * (1 / S)"},
    {{T | S, S, S, T | S, T | S, T | S}, "y = sum(nn.dense(x[:, 1:] if T > 1 else x, 2), axis=1) * sqrt(S)"},
    {{F, F, F, F, F, F}, "y = mean(x, axis=1) if T <= S else x[:, 0] / T"},
    {{S | F, S | F, S | F, S | F, S | F, S | F}, "y = mean(x[:, T // 2:], axis=1) + mean(z)"},
    /* Only the passes need the number. */
    {{0}, "y = sum(cumsum(reshape(x, [batch * T, F]), 0), axis=0) / T"},
};

static void write_program(int number) {
    FILE *file = fopen("m.mir", "w");
    ck_assert_ptr_nonnull(file);
    fprintf(file, "import nn\nstep s(x: f32[batch, T, F], z: f32[S]) {\n%s\nreturn y\n}\n", programs[number].body);
    ck_assert_int_eq(fclose(file), 0);
}

static lks_model *open_file(const char *path, const char *const *options) {
    lks_model *model = NULL;
    ASSERT_OK(lks_model_open(path, options, &model, &err));
    return model;
}

static int symbols_of(const lks_model *model) {
    int symbols = 0;
    for (int dim = 0; dim < model->dims.count && !model->current->programs[0].specialised; dim++) {
        const char name = model->dims.items[dim].name[0];
        if (lks_varies(&model->current->dims[dim])) symbols |= name == 'T' ? T : name == 'S' ? S : F;
    }
    return symbols;
}

static lks_data *call(lks_model *model, sizes at) {
    static float numbers[ROWS * LONGEST * 2];
    for (int i = 0; i < LKS_COUNT(numbers); i++) numbers[i] = sinf((float)(i * i));
    lks_data *inputs = API_DATA({"x", LKS_F32, 3, {ROWS, at.t, 2}, .values = numbers},
                                {"z", LKS_F32, 1, {at.s}, .values = numbers}),
             *outputs = api_data();
    ASSERT_OK(lks_model_call(model, NULL, inputs, outputs, &err));
    lks_data_free(inputs);
    return outputs;
}

/* The truth is a model's first call. */
static void assert_as_if_first(lks_model *model, int program, int number) {
    lks_model *fresh = open_file("m.mir", OPTIONS("exact", "threads=1"));
    lks_data *wanted = call(fresh, calls[number]), *got = call(model, calls[number]);
    ck_assert_int_eq(symbols_of(fresh), programs[program].symbols[number]);
    ck_assert_int_eq(symbols_of(model), programs[program].symbols[number]);
    const lks_tensor *y = lks_data_find(wanted, "y");
    const size_t count = (size_t)(y->shape[0] * (y->rank > 1 ? y->shape[1] : 1));
    ck_assert_mem_eq(lks_data_find(got, "y")->values, y->values, count * sizeof(float));
    lks_data_free(wanted);
    lks_data_free(got);
    lks_model_close(fresh);
}

START_TEST(earlier_calls_change_no_bit) {
    write_program(_i);
    lks_model *model = open_file("m.mir", OPTIONS("exact", "threads=1"));
    for (int i = 0; i < LKS_COUNT(calls); i++) assert_as_if_first(model, _i, i);
    lks_model_close(model);
    model = open_file("m.mir", OPTIONS("exact", "threads=1", "dim=T=1..20", "dim=S=7", "check-numerics", "profile"));
    ASSERT_OK(lks_model_check(model, &err));
    for (int i = LKS_COUNT(calls) - 1; i >= 0; i--) assert_as_if_first(model, _i, i);
    lks_model_close(model);
}

/* With one size, with a range, and with ranges that leave one size on either side of a question. */
START_TEST(a_bundle_has_the_symbols_of_its_source) {
    static const struct {
        const char *dims;
        int program, call;
    } cases[] = {{"--dim T=7 --dim S=1", 0, 0},       {"--dim T=1..40 --dim S=2..9", 0, 2},
                 {"--dim T=1..2 --dim S=16", 1, 4},   {"--dim T=1..2 --dim S=7", 1, 2},
                 {"--dim T=6..7 --dim S=1..2", 2, 0}, {"--dim T=6..7 --dim S=1", 4, 0}};
    write_program(cases[_i].program);
    test_command_text("export m.mir -o b --exact --replicas 2 --dim F=2 %s", cases[_i].dims);
    lks_model *model = open_file("b/libm.so", NULL);
    ck_assert(model->settings.frontend.exact);
    assert_as_if_first(model, cases[_i].program, cases[_i].call);
    lks_model_close(model);
}

/* If a later one took the place of one that is set apart, the steps that lack the latter would depend on its size. */
START_TEST(only_the_first_names_are_symbols) {
    lks_model *model = api_open_with("step a(x: f32[A, B, C, D]) { y = x[1:] if A > 1 else x; return y }\n"
                                     "step b(x: f32[E]) { y = x / E; return y }",
                                     OPTIONS("exact", "dim=A=1"));
    ASSERT_OK(lks_model_check(model, &err));
    for (int dim = 0; dim < 5; dim++) ck_assert_int_eq(lks_varies(&model->current->dims[dim]), dim > 0 && dim < 4);
    lks_model_close(model);
}

/* Even shares may line up with the parts of a sum, and these do not. */
START_TEST(a_caller_may_deal_the_rows_in_any_way) {
    enum { ALL = 128, REPLICAS = 4, ROW = 8 * 8 * 16 };
    static const int shares[][REPLICAS] = {{32, 32, 32, 32}, {1, 0, 100, 27}, {0, 0, 0, ALL}};
    static const char text[] = "import nn, optim\nstep s(x: f32[batch, 8, 8, 16]) {\n"
                               "h = relu(nn.batch_norm(nn.conv(x, 16, 3), true))\n"
                               "loss = mean(nn.dense(nn.dropout(h, 0.5, true), 24) ** 2)\n"
                               "optim.sgd(grads(loss), 0.5)\nreturn loss\n}";
    static float numbers[ALL * ROW];
    for (int i = 0; i < LKS_COUNT(numbers); i++) numbers[i] = sinf((float)(i % 9973));
    lks_model *one = api_open_with(text, OPTIONS("exact", "threads=1"));
    lks_model *four = api_open_with(text, OPTIONS("exact", "replicas=4"));
    lks_data *whole = API_DATA({"x", LKS_F32, 4, {ALL, 8, 8, 16}, .values = numbers});
    for (int way = 0; way < LKS_COUNT(shares); way++) {
        lks_data *parts[REPLICAS];
        for (size_t r = 0, first = 0; r < REPLICAS; first += (size_t)shares[way][r++])
            parts[r] = API_DATA({"x", LKS_F32, 4, {shares[way][r], 8, 8, 16}, .values = numbers + first * ROW});
        ASSERT_OK(lks_model_call(one, NULL, whole, NULL, &err));
        ASSERT_OK(lks_model_call_replicas(four, NULL, REPLICAS, (const lks_data *const *)parts, NULL, &err));
        for (int r = 0; r < REPLICAS; r++) lks_data_free(parts[r]);
    }
    ASSERT_OK(lks_model_save(one, "one.npz", NULL, &err));
    ASSERT_OK(lks_model_save(four, "four.npz", NULL, &err));
    test_assert_same_files("four.npz", "one.npz");
    lks_data_free(whole);
    lks_model_close(one);
    lks_model_close(four);
}

/* Next-token prediction has T - 1 positions. */
START_TEST(shifted_tokens_store_no_logits) {
    enum { SEQUENCES = 32, TOKENS = 101, WORDS = 4099 };
    static const char text[] = "import nn, optim\nstep s(ids: i32[batch, T]) {\n"
                               "logits = nn.dense(nn.embedding(ids[:, :-1], 4099, 32), 4099)\n"
                               "loss = mean(nn.cross_entropy(logits, ids[:, 1:]))\n"
                               "optim.sgd(grads(loss), 3)\nreturn loss\n}";
    static int32_t ids[SEQUENCES * TOKENS];
    for (int i = 0; i < LKS_COUNT(ids); i++) ids[i] = i * i % WORDS;
    lks_model *models[] = {api_open_with(text, OPTIONS("exact", "threads=1")),
                           api_open_with(text, OPTIONS("exact", "mode=unfused"))};
    for (int i = 0; i < 2; i++) {
        for (int tokens = TOKENS; tokens > 1; tokens /= 7) {
            lks_data *inputs = API_DATA({"ids", LKS_I32, 2, {SEQUENCES, tokens}, .values = ids});
            ASSERT_OK(lks_model_call(models[i], NULL, inputs, NULL, &err));
            lks_data_free(inputs);
        }
        ASSERT_OK(lks_model_save(models[i], i ? "whole.npz" : "blocks.npz", NULL, &err));
    }
    test_assert_same_files("blocks.npz", "whole.npz");
    lks_model_info *info = NULL;
    ASSERT_OK(lks_model_query(models[0], NULL, &info, &err));
    ck_assert(info->steps->compiled);
    ck_assert_int_lt(info->steps->arena_bytes, sizeof(float) * SEQUENCES * TOKENS * WORDS / 2);
    lks_info_free(info);
    for (int i = 0; i < 2; i++) lks_model_close(models[i]);
}

START_TEST(a_bundle_is_as_exact_as_it_was_made) {
    test_write_line_fit();
    test_command_text("export line.mir -o exact --exact");
    test_command_text("export line.mir -o plain");
    lks_model *model = NULL;
    ASSERT_FAILS(lks_model_open("exact/libline.so", OPTIONS("exact=false"), &model, &err), LKS_MISUSE,
                 "can't be turned off");
    ASSERT_FAILS(lks_model_open("plain/libline.so", OPTIONS("exact"), &model, &err), LKS_MISUSE,
                 "needs a bundle that was exported with it");
    for (int exact = 0; exact < 2; exact++) {
        lks_model_info *info = NULL;
        model = open_file(exact ? "exact/libline.so" : "plain/libline.so", NULL);
        ASSERT_OK(lks_model_query(model, NULL, &info, &err));
        ck_assert_int_eq(info->exact, exact);
        lks_info_free(info);
        lks_model_close(model);
    }
}

START_TEST(a_bundle_gives_no_step_the_numbers_that_another_needs) {
    TEST_DATA_SAVE("m.mir", "step a(x: f32[batch, T]) { y = x / T; return y }\n"
                            "step b(x: f32[batch, T]) { y = sum(cumsum(reshape(x, [batch * T]), 0)); return y }\n");
    test_assert_refused(test_command("export m.mir -o b --exact"), 1, "can't hold both step 'a'");
    test_command_text("export m.mir -o b --exact --step b");
    test_assert_holds(test_command_text("compile m.mir --exact --step a --emit ir"), "f32[batch, T]");
    test_assert_holds(test_command_text("compile m.mir --exact --step b --emit ir"), "f32[batch, 16]");
}

START_TEST(a_size_is_shown_by_its_name) {
    TEST_DATA_SAVE("m.mir", "import nn\nstep s(x: f32[batch, S, T]) { y = nn.dense(x[:, 1:, :2], 3); return y }\n");
    test_assert_holds(test_command_text("summary m.mir --exact"), "f32[batch, S - 1, 3]");
    test_assert_holds(test_command_text("compile m.mir --exact --emit dot"), "f32[batch, S, T]");
    test_command_text("compile m.mir --exact --emit ir -o stage.mir");
    test_assert_holds(test_file_text("stage.mir"), "size=S - 1");
    test_assert_refused(test_command("run stage.mir --exact --random-inputs"), 1, "sizes vary can't be read back");
}

START_TEST(what_can_not_be_exact_is_refused) {
    static const char *const cases[][2] = {
        {"run line.mir --random-inputs --interpret", "--exact needs compiled code"},
        {"run line.mir --random-inputs --precision tf32", "--exact can't go with the precision tf32"},
        {"compile line.mir --emit fused --skip-pass simplify", "--skip-pass simplify would change"},
        {"compile line.mir --emit fused --skip-pass one_hot_products", "one_hot_products would change"},
        {"compile line.mir --emit fused --skip-pass winograd", "winograd would change"},
        {"train line.mir --data train.tsv --micro-batch 3 --replicas 2", "give the whole batch, which here is 6"},
        {"export line.mir -o line.onnx --step train", "--exact can't hold for an ONNX file"},
        {"run plain.mir --random-inputs", "--exact needs a stage that was printed with it"},
    };
    test_write_line_fit();
    test_command_text("compile line.mir --emit ir -o plain.mir");
    test_assert_refused(test_command("%s --exact", cases[_i][0]), 2, cases[_i][1]);
}

START_TEST(a_printed_stage_gives_the_bits_of_its_source) {
    const char *flags = "--exact --replicas 3 --step train --batch 20";
    test_command_text("compile examples/mlp_bn.mir %s --emit fused --skip-pass simplify.3 -o stage.mir", flags);
    test_assert_holds(test_file_text("stage.mir"), "stage fused, replicas 3, exact, batch 20\n");
    test_command_text("run stage.mir %s --random-inputs --save stage.npz", flags);
    test_command_text("run examples/mlp_bn.mir %s --random-inputs --save source.npz", flags);
    test_assert_same_files("stage.npz", "source.npz");
    test_assert_refused(test_command("run stage.mir --exact --replicas 3 --batch 21 --random-inputs"), 1,
                        "up to 20 rows");
}

/* That pass is for CPUs alone. Here it would have a filter's gradient made with its width before its height. */
START_TEST(filters_first_changes_no_bit) {
    TEST_DATA_SAVE("m.mir", "step s(x: f32[batch, 16, 16, 16], w: f32[16, 16, 3, 3]) {\n"
                            "k = transpose(w, [3, 2, 1, 0])\n"
                            "dw, dk = grad(sum(sin(conv2d(x, k))), [w, k]); return dw, dk }\n");
    test_command_text("compile m.mir --exact --batch 2 --emit fused --skip-pass filters_first -o stage.mir");
    test_command_text("run stage.mir --exact --batch 2 --random-inputs -o stage.npz");
    test_command_text("run m.mir --exact --batch 2 --random-inputs -o source.npz");
    test_assert_same_files("stage.npz", "source.npz");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("exact");
    TCase *tests = tcase_create("exact");
    tcase_add_checked_fixture(tests, test_command_begin, test_command_end);
    tcase_add_loop_test(tests, earlier_calls_change_no_bit, 0, LKS_COUNT(programs));
    tcase_add_loop_test(tests, a_bundle_has_the_symbols_of_its_source, 0, 6);
    tcase_add_test(tests, only_the_first_names_are_symbols);
    tcase_add_test(tests, a_caller_may_deal_the_rows_in_any_way);
    tcase_add_test(tests, shifted_tokens_store_no_logits);
    tcase_add_test(tests, a_bundle_is_as_exact_as_it_was_made);
    tcase_add_test(tests, a_bundle_gives_no_step_the_numbers_that_another_needs);
    tcase_add_test(tests, a_size_is_shown_by_its_name);
    tcase_add_loop_test(tests, what_can_not_be_exact_is_refused, 0, 8);
    tcase_add_test(tests, a_printed_stage_gives_the_bits_of_its_source);
    tcase_add_test(tests, filters_first_changes_no_bit);
    suite_add_tcase(suite, tests);
    return suite;
}
