/* Test cases that are steps in text files. */
#ifndef TESTS_HELPERS_FILES_H
#define TESTS_HELPERS_FILES_H

#include "support/arena.h"

/* A step of a `.mir` file: from a line that starts with "step" to the next such line. */
typedef struct test_case {
    const char *path;
    const char *text; /* the whole file */
    const char *step;
    const char *start; /* within `text` */
    int line, line_count;
} test_case;

typedef LKS_LIST(test_case) test_cases;

/* Every step of the files that match `pattern`, in order. It is called outside any test, so it aborts on failure. */
test_cases test_find_cases(lks_arena *arena, const char *pattern);

#endif
