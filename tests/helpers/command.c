#include "tests/helpers/command.h"

#include "support/file.h"
#include "support/text.h"
#include "tests/helpers/datasets.h"

#include <check.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static lks_arena strings;
static json_t *documents;

void test_command_begin(void) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1); /* so that the default device is the CPU on every machine */
    char *examples = realpath("examples", NULL);
    test_data_begin();
    ck_assert(examples && symlink(examples, "examples") == 0);
    free(examples);
    documents = json_array();
}

void test_command_end(void) {
    json_decref(documents);
    lks_arena_release(&strings);
    test_data_end();
}

const char *test_file_text(const char *path) {
    lks_file file = {0};
    lks_error err = {0};
    const lks_status status = lks_file_read(path, &file, &err);
    ck_assert_msg(status == LKS_OK, "%s", err.message);
    const char *text = lks_duplicate(&strings, file.bytes, file.size + 1, 1);
    lks_file_close(&file);
    return text;
}

void test_assert_holds(const char *text, const char *words) {
    ck_assert_msg(strstr(text, words), "no '%s' in: %.2000s", words, text);
}

void test_assert_refused(test_outcome outcome, int status, const char *words) {
    test_assert_holds(outcome.errors, words);
    ck_assert_int_eq(outcome.status, status);
}

void test_assert_same_files(const char *first, const char *second) {
    lks_file a, b;
    ck_assert(lks_file_read(first, &a, NULL) == LKS_OK && lks_file_read(second, &b, NULL) == LKS_OK);
    ck_assert_msg(a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0, "%s and %s differ", first, second);
    lks_file_close(&a);
    lks_file_close(&b);
}

static char *built(const char *program) {
    const char *build = getenv("LOCKSTEP_BUILD");
    ck_assert_msg(build, "LOCKSTEP_BUILD must name the build folder");
    return lks_format(&strings, "%s/%s", build, program);
}

static test_outcome run(char *program, const char *format, va_list args) {
    lks_text line = {.arena = &strings};
    lks_append_list(&line, format, args);
    LKS_LIST(char *) words = {0};
    LKS_PUSH(&strings, words, program);
    char *rest = lks_format(&strings, "%s", line.chars);
    do {
        LKS_PUSH(&strings, words, strtok_r(rest, " ", &rest));
    } while (words.items[words.count - 1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ".out", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, ".errors", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child = 0;
    int status = 0;
    ck_assert_int_eq(posix_spawn(&child, words.items[0], &actions, NULL, words.items, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    const test_outcome outcome = {WEXITSTATUS(status), test_file_text(".out"), test_file_text(".errors")};
    ck_assert_msg(WIFEXITED(status) && !strstr(outcome.errors, "Sanitizer"), "`%s` crashed: %.2000s", line.chars,
                  outcome.errors);
    return outcome;
}

static const char *run_to_success(const char *format, va_list args) {
    const test_outcome outcome = run(built("lockstep"), format, args);
    ck_assert_msg(outcome.status == 0, "`%s` gave status %d: %.2000s", format, outcome.status, outcome.errors);
    return outcome.out;
}

test_outcome test_command(const char *format, ...) {
    va_list args;
    va_start(args, format);
    const test_outcome outcome = run(built("lockstep"), format, args);
    va_end(args);
    return outcome;
}

test_outcome test_program(const char *program, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const test_outcome outcome = run(built(program), format, args);
    va_end(args);
    return outcome;
}

test_outcome test_script(const char *script, const char *format, ...) {
    setenv("LOCKSTEP_WORK", ".", 1);
    va_list args;
    va_start(args, format);
    const test_outcome outcome = run(lks_format(&strings, "examples/../%s", script), format, args);
    va_end(args);
    return outcome;
}

const char *test_command_text(const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = run_to_success(format, args);
    va_end(args);
    return text;
}

json_t *test_command_json(const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *text = run_to_success(format, args);
    va_end(args);
    json_t *document = json_loads(text, 0, NULL);
    ck_assert_msg(document, "not one JSON document: %.2000s", text);
    json_array_append_new(documents, document);
    return document;
}

double test_json_number(const json_t *object, const char *key) {
    ck_assert_msg(json_is_number(json_object_get(object, key)), "no number %s", key);
    return json_number_value(json_object_get(object, key));
}

void test_write_line_fit(void) {
    TEST_DATA_SAVE("line.mir", "import optim\n"
                               "param w = 0.0\n"
                               "fn error(x, y) { return mean((w * x - y) ** 2) }\n"
                               "step train(x: f32[batch], y: f32[batch], lr: f32 = 0) {\n"
                               "  loss = error(x, y); optim.sgd(grads(loss), lr); return loss\n"
                               "}\n"
                               "step evaluate(x: f32[batch], y: f32[batch]) { loss = error(x, y); return loss }\n");
    TEST_DATA_SAVE("train.tsv", "x\ty\n1\t2\n-1\t-2\n1\t2\n");
    TEST_DATA_SAVE("test.tsv", "x\ty\n3\t6\n");
}
