#ifndef TESTS_HELPERS_SUITE_H
#define TESTS_HELPERS_SUITE_H

#include <check.h>
#include <stdbool.h>

/* Each test program defines this. It runs in the source root, and $LOCKSTEP_BUILD names the build folder. */
Suite *test_suite(void);

/* Adds a loop test for _i from 0 to count - 1. If $LOCKSTEP_TEST_SAMPLE is set, it adds one turn in three. */
void test_add_costly_loop(TCase *tests, const TTest *test, int count);

/* Whether `tools/test --all` asked for what takes too long to run every time. */
bool test_wants_all(void);

#endif
