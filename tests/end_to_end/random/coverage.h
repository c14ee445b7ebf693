/* What a program has that could show an order of summation. The program is linked so that some passes report here. */
#ifndef TESTS_RANDOM_COVERAGE_H
#define TESTS_RANDOM_COVERAGE_H

#include "tests/end_to_end/random/trial.h"

typedef enum feature {
    PAST_LANES,
    PAST_A_RUN,
    PAST_A_STRETCH,
    WINOGRAD,
    SLICED_ROWS,
    SLICED_BULK,
    BLOCKED_ROWS,
    SPARSE_UPDATES,
    FEATURE_COUNT
} feature;

extern const char *const feature_names[FEATURE_COUNT];

/* From now on, sets those of `features` that the passes find in the trial's program. */
void note_features(const trial *t, bool features[FEATURE_COUNT]);

#endif
