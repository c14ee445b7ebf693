#ifndef TESTS_HELPERS_SUITE_H
#define TESTS_HELPERS_SUITE_H

#include <check.h>

/* Each test program defines this. It runs in the source root, and $LOCKSTEP_BUILD names the build folder. */
Suite *test_suite(void);

#endif
