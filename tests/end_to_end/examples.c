/* Each example's script, with a small model and data that it can learn in a moment. */
#include "tests/helpers/command.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/workers.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *printed(test_outcome outcome) {
    ck_assert_msg(outcome.status == 0, "status %d: %.2000s", outcome.status, outcome.errors);
    return outcome.out;
}

/* Moves *text past the number. */
static double next_number(const char **text) {
    char *end = NULL;
    const double number = strtod(*text, &end);
    ck_assert_msg(end != *text, "no number at: %.200s", *text);
    *text = end;
    return number;
}

static const char *after(const char *text, const char *words) {
    test_assert_holds(text, words);
    return strstr(text, words) + strlen(words);
}

static double number_after(const char *text, const char *words) {
    text = after(text, words);
    return next_number(&text);
}

/* In place of Fashion-MNIST: noise, with a bright stripe whose height is the label. Files are told by their content. */
static void make_up_pictures(void) {
    TEST_DATA_SAVE("stripes.mir", "fn kinds() { return arange(200) % 10 }\n"
                                  "step labels() { label = kinds(); return label }\n"
                                  "step images() {\n"
                                  "  stripe = arange(28)[None, :, None] // 2 == kinds()[:, None, None]\n"
                                  "  image = u8(uniform([200, 28, 28], 0, 100) + 150 * f32(stripe))\n"
                                  "  return image\n"
                                  "}\n");
    static const char *const files[][2] = {{"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"},
                                           {"t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"}};
    for (int set = 0; set < 2; set++)
        for (int labels = 0; labels < 2; labels++) {
            test_command_text("run stripes.mir --interpret --step %s --seed %d -o made.npy",
                              labels ? "labels" : "images", set);
            ck_assert_int_eq(rename("made.npy", files[set][labels]), 0);
        }
    setenv("FASHION_MNIST", ".", 1);
}

START_TEST(the_cnn_sorts_new_pictures) {
    make_up_pictures();
    const char *out = printed(test_script("examples/cnn/run", "-D FILTERS=4 -D UNITS=32 --batch 20 --epochs 5"));
    ck_assert_double_ge(number_after(out, "accuracy = "), 0.9);
}

/* A constant must reach evaluating too, and a flag of training must not. */
START_TEST(the_quickstart_passes_each_flag_where_it_belongs) {
    make_up_pictures();
    const char *out = printed(test_script("tools/quickstart", "-D WIDTH=16 --checkpoint run --epochs 9 --batch=20"));
    ck_assert_double_ge(number_after(out, "accuracy = "), 0.9);
    test_assert_holds(test_command_text("inspect run"), "f32[784, 16]");
}

START_TEST(the_resnet_with_dropout_shows_its_replicas_only_without_sync) {
    make_up_pictures();
    const char *out =
        printed(test_script("examples/resnet/run", "-D FILTERS=4 -D DROPOUT=0.3 --epochs 2 --steps-per-epoch 3"));
    out = after(out, "difference\n");
    for (int epoch = 1; epoch <= 2; epoch++) {
        enum { EPOCH, ONE, EIGHT, EIGHT_LESS_ONE, INEXACT, INEXACT_LESS_ONE, APART, APART_LESS_ONE, COLUMNS };
        double row[COLUMNS];
        for (int column = 0; column < COLUMNS; column++) row[column] = next_number(&out);
        ck_assert_double_eq(row[EPOCH], epoch);
        ck_assert_double_eq(row[EIGHT_LESS_ONE], 0);
        ck_assert_double_eq_tol(row[INEXACT], row[ONE], 2e-5);
        ck_assert_double_gt(fabs(row[APART] - row[ONE]), 2e-3);
    }
}

static const char *const exact_checks[] = {
    "clicks", "--ways NEON resnet -D FILTERS=4", "--ways NEON seq2seq -D UNITS=24",
    "--ways NEON transformer -D CONTEXT=24 -D WIDTH=40 -D LAYERS=1", "--ways NEON onnx"};

/* One model in every way, and the others on AArch64. */
START_TEST(exact_weights_have_one_hash) {
    make_up_pictures();
    test_allow_mpi();
    const char *out = printed(test_script("tools/check-exact", "--steps 2 %s", exact_checks[_i]));
    ck_assert_uint_eq(strspn(after(out, "rows\n"), "0123456789abcdef"), 64);
    test_assert_holds(after(out, "  NEON\n"), " runs agree");
    char server[PATH_MAX];
    snprintf(server, sizeof server, "%s/tests/emulators/aarch64-server", getenv("LOCKSTEP_BUILD"));
    if (access(server, X_OK) == 0) ck_assert_msg(!strstr(out, "   NEON"), "%s", out);
}

START_TEST(the_check_of_exact_weights_fails_where_replicas_show) {
    make_up_pictures();
    const test_outcome outcome =
        test_script("tools/check-exact", "--steps 2 --ways ^2.replicas$ resnet -D FILTERS=4 -D SYNC=false");
    ck_assert_int_eq(outcome.status, 1);
    test_assert_holds(outcome.out, "2 replicas  OTHER WEIGHTS");
}

/* A quote and a letter of two bytes are among the characters, and the lines end as on Windows. */
START_TEST(seq2seq_reverses_words_that_it_has_not_seen) {
    static const char *const letters[] = {"a", "b", "\"", "é"}, *const names[] = {"A", "B", "QUOTE", "E"};
    FILE *pairs = fopen("pairs.tsv", "w");
    ck_assert_ptr_nonnull(pairs);
    for (int length = 2; length <= 4; length++)
        for (int word = 0; word < 1 << (2 * length); word++) {
            for (int i = 0; i < length; i++) fputs(letters[(word >> (2 * i)) % 4], pairs);
            for (int i = length - 1; i >= 0; i--)
                fprintf(pairs, "%c%s", i == length - 1 ? '\t' : ' ', names[(word >> (2 * i)) % 4]);
            fputs("\r\n", pairs);
        }
    ck_assert_int_eq(fclose(pairs), 0);
    setenv("SOURCE_SPLIT", "characters", 1);
    const test_outcome outcome = test_script(
        "examples/seq2seq/run", "pairs.tsv -D WIDTH=8 -D UNITS=32 --batch 16 --epochs 20 --input lr=0.01 --replicas 2");
    ck_assert_double_ge(number_after(printed(outcome), "exact = "), 0.9);
    test_assert_holds(outcome.out, "\nb\"éé | E E QUOTE B | E E QUOTE B\n");
    test_assert_holds(after(outcome.errors, "epoch 20/20"), "val_loss");
}

START_TEST(seq2seq_names_a_line_that_is_no_pair) {
    TEST_DATA_SAVE("pairs.tsv", "one\tun\ntwo deux\n");
    const test_outcome outcome = test_script("examples/seq2seq/run", "pairs.tsv");
    ck_assert_int_eq(outcome.status, 1);
    test_assert_holds(outcome.errors, "pairs.tsv:2: expected a source, a tab and a target");
}

/* What follows "the " depends on the word before it, and the sample is longer than the context. */
START_TEST(the_transformer_recites_its_text) {
    FILE *text = fopen("text.txt", "w");
    ck_assert_ptr_nonnull(text);
    for (int i = 0; i < 400; i++) fputs("left the cat, right the dog; ", text);
    ck_assert_int_eq(fclose(text), 0);
    const char *out =
        printed(test_script("examples/transformer/run", "text.txt -D CONTEXT=16 -D WIDTH=32 -D LAYERS=1 -D WARM_UP=10 "
                                                        "-D HALF_LIFE=200 -D SAMPLE=40 --input lr=0.01 --epochs 8"));
    ck_assert_str_eq(out, "\nleft the cat, right the dog; left the cat, r\n");
}

START_TEST(the_click_model_comes_near_the_true_odds) {
    setenv("ROWS", "60000", 1);
    const char *out = printed(test_script("examples/clicks/run", "--replicas 3"));
    const double blind = number_after(out, "click rate alone: "), best = number_after(out, "true odds: ");
    ck_assert_double_lt(number_after(out, "loss = "), (blind + best) / 2);
}

/* Made dense, the input would take 3,815 MiB. */
START_TEST(a_sparse_input_stays_sparse) {
    setenv("NON_ZEROS", "10", 1);
    const char *out = after(printed(test_script("examples/sparse/run", "-D UNITS=1 --repeat 1")), "MiB\n");
    enum { A_ROW, IN_ALL, MS, NS, PEAK_MIB, COLUMNS };
    double row[COLUMNS];
    for (int column = 0; column < COLUMNS; column++) row[column] = next_number(&out);
    ck_assert_double_eq(row[IN_ALL], 10000);
    ck_assert_double_lt(row[PEAK_MIB], 1000);
}

Suite *test_suite(void) {
    TCase *tests = tcase_create("examples");
    tcase_add_checked_fixture(tests, test_command_begin, test_command_end);
    tcase_add_test(tests, the_cnn_sorts_new_pictures);
    tcase_add_test(tests, the_quickstart_passes_each_flag_where_it_belongs);
    tcase_add_test(tests, the_resnet_with_dropout_shows_its_replicas_only_without_sync);
    test_add_costly_loop(tests, exact_weights_have_one_hash, LKS_COUNT(exact_checks));
    tcase_add_test(tests, the_check_of_exact_weights_fails_where_replicas_show);
    tcase_add_test(tests, seq2seq_reverses_words_that_it_has_not_seen);
    tcase_add_test(tests, seq2seq_names_a_line_that_is_no_pair);
    tcase_add_test(tests, the_transformer_recites_its_text);
    tcase_add_test(tests, the_click_model_comes_near_the_true_odds);
    tcase_add_test(tests, a_sparse_input_stays_sparse);
    Suite *suite = suite_create("examples");
    suite_add_tcase(suite, tests);
    return suite;
}
