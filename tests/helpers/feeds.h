/* Made-up inputs that are valid for their layout, and the same in every way that a step is run. */
#ifndef TESTS_HELPERS_FEEDS_H
#define TESTS_HELPERS_FEEDS_H

#include "ir/graph.h"
#include "tests/helpers/tensor.h"

test_tensor test_make_up_feed(const lks_step *step, int position, int64_t batch);

#endif
