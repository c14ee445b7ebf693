/* Runs the built `lockstep` as a user would, in an empty folder in which `examples` leads to the project's. */
#ifndef TESTS_HELPERS_COMMAND_H
#define TESTS_HELPERS_COMMAND_H

#include "support/error.h"

#include <jansson.h>

/* A checked fixture. What the functions below give lasts until the test ends. */
void test_command_begin(void);
void test_command_end(void);

typedef struct test_outcome {
    int status;
    const char *out, *errors;
} test_outcome;

/* The line is split at spaces. A crash fails the test. */
LKS_PRINTF(1) test_outcome test_command(const char *format, ...);
/* The same for a script of the project, such as examples/cnn/run, which leaves its files here. */
LKS_PRINTF(2) test_outcome test_script(const char *script, const char *format, ...);
/* The same for another program in the build folder. */
LKS_PRINTF(2) test_outcome test_program(const char *program, const char *format, ...);
/* These two fail the test unless the status is 0. */
LKS_PRINTF(1) const char *test_command_text(const char *format, ...);
LKS_PRINTF(1) json_t *test_command_json(const char *format, ...);
/* Fails the test unless there is such a number. */
double test_json_number(const json_t *object, const char *key);

/* line.mir, which fits y = w x, with train.tsv and test.tsv, in which w is 2. */
void test_write_line_fit(void);

const char *test_file_text(const char *path);
void test_assert_holds(const char *text, const char *words);
void test_assert_refused(test_outcome outcome, int status, const char *words);
void test_assert_same_files(const char *first, const char *second);

#endif
