/* A trial is a program and the settings to run it with. As a file it is the program under a line of settings, which has
 * the first configuration too. Further lines have the configurations that must give the same bits:
 *
 *     # random: batch=5 batch2=1 exact=1 replicas=3
 *     # versus: threads=2 cpu=1
 */
#ifndef TESTS_RANDOM_TRIAL_H
#define TESTS_RANDOM_TRIAL_H

#include "support/text.h"

/* SETTING(name, least): a setting that the line leaves out has its least value. */
#define RANDOM_SETTINGS(SETTING)                                                                   \
    SETTING(seed, 0)   /* of the inputs and the random ops */                                      \
    SETTING(batch, 1)  /* the rows of the first call */                                            \
    SETTING(batch2, 0) /* and of the next two; 0 for no such call */                               \
    SETTING(batch3, 0)                                                                             \
    SETTING(aware, 0)  /* the result depends on the replicas, so the reference has as many */      \
    SETTING(half, 0)   /* mixed precision: 1 for f16, 2 for bf16 */                                \
    SETTING(exact, 0)  /* exact mode */                                                            \
    SETTING(named, 0)  /* compiled code takes a size of the inputs at run time, if it can */       \
    SETTING(stages, 0) /* the ways to run it: each printed stage, read back, in the interpreter */ \
    SETTING(fused, 0)                                                                              \
    SETTING(onnx, 0)   /* exported, in ONNX Runtime */                                             \
    SETTING(judged, 0) /* several configurations are compared with the interpreter too */

/* What must not change a bit in exact mode. */
#define RANDOM_CONFIGURATION(SETTING)                                                               \
    SETTING(replicas, 1)                                                                            \
    SETTING(threads, 1)                                                                             \
    SETTING(groups, 1)   /* of CPU devices, which share no memory, as workers don't */              \
    SETTING(folded, 0)   /* threads may become replicas */                                          \
    SETTING(uneven, 0)   /* the first replicas take all the rows that they have room for */         \
    SETTING(spare, 0)    /* rows of capacity beyond the largest batch */                            \
    SETTING(room, 0)     /* and capacity beyond the named size */                                   \
    SETTING(trips, 0)    /* that the first tape holds; 0 for the default */                         \
    SETTING(cpu, 0)      /* as in test_cpu; the best instruction set if this machine has too few */ \
    SETTING(emulated, 0) /* in its place, test_emulated_cpu of one less */                          \
    SETTING(tuning, 0)   /* lks_cpu_tuning of one less; 0 for this machine's */                     \
    SETTING(cache, 0)    /* KiB of the second level; 0 for the tuning's */                          \
    SETTING(unlike, 0)   /* every other group has the next instruction set */                       \
    SETTING(unfused, 0)  /* with one configuration, this and the next are further ways to run it */ \
    SETTING(gpu, 0)      /* 1 for GPUs, 2 to have the last replica on a CPU */                      \
    SETTING(without, 0)  /* a bit for each lks_part that the GPUs do without */

/* An output whose name starts so must be 0, but for rounding. */
#define ZERO_PREFIX "zero"

enum { MOST_CALLS = 3, MOST_CONFIGURATIONS = 4, MOST_REPLICAS = 64, USUAL_REPLICAS = 8 };

#define SETTING(name, least) int name;
typedef struct configuration {
    RANDOM_CONFIGURATION(SETTING)
} configuration;

typedef struct trial {
    const char *program;
    RANDOM_SETTINGS(SETTING)
    configuration on[MOST_CONFIGURATIONS];
    int configurations;
} trial;
#undef SETTING

typedef struct setting {
    const char *name;
    int *value, least;
} setting;

/* Each setting in turn, those of all its configurations too, then one without a name. */
setting trial_setting(trial *t, int position);

/* The rows of a call, or 0 past the last. */
int trial_batch(const trial *t, int call);
int trial_capacity(const trial *t, const configuration *on);

/* Every setting has its least value. */
configuration plain_configuration(void);
/* As a file has it, but never empty. */
const char *configuration_text(lks_arena *arena, configuration on);
const char *trial_text(lks_arena *arena, trial t);
/* Raises if the text has no line of settings, or a wrong one. */
trial read_trial(lks_arena *arena, const char *text);

typedef enum trial_kind { ANY_TRIAL, LARGE, BF16_PRODUCTS } trial_kind;

/* The same seed gives the same trial, with `gpu` left at 0. One in 50 is large even if that is not asked for.
 * Only an exact one has several configurations. */
trial generate_trial(lks_arena *arena, int seed, trial_kind kind, bool exact);

/* Spreads the bits of two numbers over the result. */
static inline uint64_t scramble(uint64_t a, uint64_t b) {
    uint64_t bits = (a ^ a >> 29) * UINT64_C(0x9E3779B97F4A7C15) + b;
    bits = (bits ^ bits >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    bits = (bits ^ bits >> 32) * UINT64_C(0xD6E8FEB86659FD93);
    return bits ^ bits >> 32;
}

/* In [-1, 1). */
static inline double signed_fraction(uint64_t bits) {
    return (double)(bits >> 11) * 0x1p-52 - 1;
}

#endif
