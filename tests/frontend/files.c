/* Model files as people save them, their imports, and the options that the front end takes. */
#include "frontend/frontend.h"
#include "tests/helpers/datasets.h"
#include "tests/helpers/run.h"
#include "tests/helpers/suite.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
    const char *bytes;
    size_t length;
    lks_frontend_options options;
} model_file;

#define SAVED(literal) .bytes = (literal), .length = sizeof(literal) - 1

static void read_model(lks_module *module, const void *context) {
    const model_file *file = context;
    const lks_module *read =
        lks_read_module(module->arena, "home/model.mir", file->bytes, file->length, &file->options);
    module->variables = read->variables;
    module->steps = read->steps;
}

static test_run *try_model(model_file file) {
    return test_try_open_made(read_model, &file, (test_way){0});
}

static void assert_gives(model_file file, const double *y, int count) {
    test_run *run = try_model(file);
    test_call(run);
    test_assert_numbers(test_output(run, "y"), 0, y, count);
    test_close(run);
}

static void assert_refused(model_file file, const char *words) {
    test_run *run = try_model(file);
    ck_assert_msg(run->err.status == LKS_INVALID && strstr(run->err.message, words), "%.500s", run->err.message);
    test_close(run);
}

static const model_file spellings[] = {
    {SAVED("mir 1\nstep main() {\n  y = 3\n  return y\n}\n")},
    {SAVED("\xEF\xBB\xBFmir 1\r\nstep main() {\r\n\ty = 3 # three\r\n\treturn y\r\n}")},
    {SAVED("# caf\xC3\xA9\n\nmir 1\rstep main() {\r  y = 3\r  return y\r}\r")},
    {SAVED("# café\nstep main(\n)\n{\n  y = sum([1,  # one\n           2,\n  ])\n  return y;\n}")},
    {SAVED("step main() { µ\u00A0= 1;\u3000重み = 2\u200B\r\r\n y = µ + 重み; return y }\x1A")},
    {SAVED("step main() {\n  if false {\n    y = 0\n  }\n  else { y = (1 +\n 2) };; return y }")},
};

START_TEST(a_saved_file_reads_like_a_clean_one) {
    assert_gives(spellings[_i], TEST_NUMBERS(3));
}

START_TEST(utf16_reads_in_either_byte_order) {
    static const char text[] = "step main() { y = 3; return y }";
    char bytes[2 * sizeof text] = {0};
    bytes[_i] = '\xFF';
    bytes[!_i] = '\xFE';
    for (size_t i = 0; text[i]; i++) bytes[2 + 2 * i + (size_t)_i] = text[i];
    assert_gives((model_file){.bytes = bytes, .length = sizeof bytes}, TEST_NUMBERS(3));
}

START_TEST(what_is_not_utf8_is_refused_at_its_place) {
    assert_refused((model_file){SAVED("step main() { }\r\n# é caf\xE9\r\n")},
                   "home/model.mir:2:8: error: the byte 0xE9");
    assert_refused((model_file){SAVED("s\0t\0")}, "needs --encoding home/model.mir=utf-16le");
}

START_TEST(a_later_version_is_refused) {
    assert_refused((model_file){SAVED("mir 2\nstep main() { }")}, "reads version 1");
}

static const char *const library_path[] = {"library"};

static void make_folders(void) {
    test_data_begin();
    ck_assert(mkdir("home", 0700) == 0 && mkdir("library", 0700) == 0);
}

START_TEST(an_import_is_beside_the_file_or_on_a_path_or_built_in) {
    const model_file model = {SAVED("import nn\nstep main() { y = nn.silu(0.0); return y }"),
                              .options = {.import_paths = library_path, .import_path_count = 1}};
    assert_gives(model, TEST_NUMBERS(0));
    TEST_DATA_SAVE("library/nn.mir", "fn silu(x) { return 1 }");
    assert_gives(model, TEST_NUMBERS(1));
    TEST_DATA_SAVE("home/nn.mir", "fn silu(x) { return 2 }");
    assert_gives(model, TEST_NUMBERS(2));
}

START_TEST(imports_may_form_a_circle_and_hold_variables) {
    TEST_DATA_SAVE("home/a.mir", "import b\nconst N = 2\nfn f() { return b.g() }");
    TEST_DATA_SAVE("home/b.mir", "import a\nstate s = 10\nfn g() { return s + a.N }");
    model_file model = {SAVED("import a\nstep main() { y = [a.f(), variable(\"b.s\")]; return y }")};
    assert_gives(model, TEST_NUMBERS(12, 10));
    model.options = (lks_frontend_options){.defines = &(lks_define){_i ? "N" : "a.N", "5"}, .define_count = 1};
    assert_gives(model, TEST_NUMBERS(15, 10));
}

START_TEST(a_fault_in_an_import_names_that_file) {
    TEST_DATA_SAVE("home/a.mir", "fn f() {\n  return nothing\n}");
    assert_refused((model_file){SAVED("import a\nstep main() { a.f() }")}, "home/a.mir:2:10: error");
    assert_refused((model_file){SAVED("import optin\nstep main() { }")}, "did you mean `optim`?");
}

START_TEST(a_vocabulary_is_beside_the_model_or_in_the_working_folder) {
    TEST_DATA_SAVE("words.txt", "a\n");
    if (_i) TEST_DATA_SAVE("home/words.txt", "a\n");
    test_run *run =
        try_model((model_file){SAVED("step main(s: str[batch]) { y = lookup(s, \"words.txt\"); return y }")});
    ck_assert_int_eq(run->err.status, LKS_OK);
    ck_assert_str_eq(run->step->feeds.items[0].file.path, _i ? "home/words.txt" : "words.txt");
    test_close(run);
}

START_TEST(constants_are_overridden) {
    model_file model = {SAVED("const N = 1; const M = N + 1; const KIND = \"a\"; const SIZES = [0]; const ON = false\n"
                              "step main() { y = [M, i32(KIND == \"b\"), len(SIZES), i32(ON)]; return y }")};
    const lks_define defines[] = {{"N", "2 * 3"}, {"KIND", "b"}, {"SIZES", "[1, 2]"}, {"ON", "true"}};
    model.options = (lks_frontend_options){.defines = defines, .define_count = LKS_COUNT(defines)};
    assert_gives(model, TEST_NUMBERS(7, 1, 2, 1));
    model.options = (lks_frontend_options){.defines = &(lks_define){"SIZE", "1"}, .define_count = 1};
    assert_refused(model, "did you mean `SIZES`?");
    model.options.defines = &(lks_define){"N", "many"};
    assert_refused(model, "give a number");
}

START_TEST(named_dimensions_are_bound) {
    const model_file model = {
        SAVED("step main(a: f32[T + 1], b: f32[batch, T, U], k: i32[2] = 4) { y = [len(a), T, U, k[1]]; return y }"),
        .options = {.dims = &(lks_dim_binding){"T", .size = 3}, .dim_count = 1}};
    assert_gives(model, TEST_NUMBERS(4, 3, LKS_DEFAULT_DIM, 4));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("frontend_files");
    TCase *cases = tcase_create("files");
    tcase_add_checked_fixture(cases, make_folders, test_data_end);
    tcase_add_loop_test(cases, a_saved_file_reads_like_a_clean_one, 0, LKS_COUNT(spellings));
    tcase_add_loop_test(cases, utf16_reads_in_either_byte_order, 0, 2);
    tcase_add_test(cases, what_is_not_utf8_is_refused_at_its_place);
    tcase_add_test(cases, a_later_version_is_refused);
    tcase_add_test(cases, an_import_is_beside_the_file_or_on_a_path_or_built_in);
    tcase_add_loop_test(cases, imports_may_form_a_circle_and_hold_variables, 0, 2);
    tcase_add_test(cases, a_fault_in_an_import_names_that_file);
    tcase_add_loop_test(cases, a_vocabulary_is_beside_the_model_or_in_the_working_folder, 0, 2);
    tcase_add_test(cases, constants_are_overridden);
    tcase_add_test(cases, named_dimensions_are_bound);
    suite_add_tcase(suite, cases);
    return suite;
}
