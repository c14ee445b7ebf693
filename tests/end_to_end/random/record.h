/* What a trial's calls leave. */
#ifndef TESTS_RANDOM_RECORD_H
#define TESTS_RANDOM_RECORD_H

#include "tests/end_to_end/random/trial.h"
#include "tests/helpers/tensor.h"

typedef struct record {
    int calls, count;
    bool failed[MOST_CALLS];          /* a check did, and so there are no outputs */
    test_tensor *tensors[MOST_CALLS]; /* the outputs, then the variables */
    int outputs;
} record;

/* The tensor that another record has at this position and under this name. Stages may number their variables in another
 * order. */
const test_tensor *counterpart(const record *got, int call, int position, const char *name);

/* Says where `got` first has other bits than `wanted`, and what both have there; or gives NULL. */
const char *first_difference(lks_arena *arena, const record *got, const record *wanted);

/* Of the statuses, outputs and variables after every call. */
uint64_t hash_of_record(const record *r);

#endif
