/* What every back end is tested on. */
#ifndef TESTS_HELPERS_OP_TABLES_H
#define TESTS_HELPERS_OP_TABLES_H

#include "tests/helpers/op_case.h"

enum { TEST_KNOWN_GROUPS = 6, TEST_OP_GROUPS = 9 };

/* Small cases that state their results, for three replicas and a batch of 4. */
extern const test_op_group test_known_groups[TEST_KNOWN_GROUPS];
/* Every op without blocks or variables, with every element type that it takes. */
extern const test_op_group test_op_groups[TEST_OP_GROUPS];

/* The other ops, as the text of a model over `dtype`, which lives in `text`. */
enum { TEST_PROGRAM_BYTES = 2048 };
const char *test_op_program(char text[TEST_PROGRAM_BYTES], lks_dtype dtype);

#endif
