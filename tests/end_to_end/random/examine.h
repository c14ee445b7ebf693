/* Runs a trial in every way that it asks for, in a process of its own, so that a crash or a hang is a finding too. */
#ifndef TESTS_RANDOM_EXAMINE_H
#define TESTS_RANDOM_EXAMINE_H

#include "tests/end_to_end/random/coverage.h"
#include "tests/end_to_end/random/reference.h"

typedef enum verdict {
    AGREED,
    ILL_CONDITIONED, /* it agreed, but rounding decides most of its outputs */
    REFUSED,         /* the reference found the program invalid */
    FAULTY,
    VERDICT_COUNT
} verdict;

typedef struct finding {
    verdict verdict;
    bool hung;
    char way[48];       /* the last that was begun */
    char on[200];       /* its configuration, if there are several */
    char message[1024]; /* of a refusal or a fault; up to its first colon, it names the kind */
    double sharpness[SHARPNESS_COUNT];
    bool reached[LKS_OP_COUNT]; /* the ops of the stages that were run, and of the source */
    bool features[FEATURE_COUNT];
    uint64_t hash; /* of what the configurations gave, if there are several */
} finding;

typedef struct examination {
    int cpu_seconds;
    bool shakes_fully;
} examination;

finding examine(const trial *t, examination how);

#endif
