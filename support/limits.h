/* How large a program, a tensor or a job may be. docs/limits.md lists the same. LKS_MAX_RANK is in lockstep_types.h. */
#ifndef LKS_SUPPORT_LIMITS_H
#define LKS_SUPPORT_LIMITS_H

#include <stdint.h>

enum {
    LKS_MAX_SOURCE_BYTES = 1 << 20, /* of a model and its imports together */
    LKS_MAX_STAGE_BYTES = 32 << 20, /* of a printed stage */
    LKS_MAX_BUNDLE_BYTES = 512 << 20,
    LKS_MAX_FILES = 1000,
    LKS_MAX_STEPS = 1000,
    LKS_MAX_NAME_BYTES = 255,
    LKS_MAX_NESTING = 200, /* of brackets and blocks */
    LKS_MAX_DEPTH = 1000,  /* of expressions, blocks and calls together */

    LKS_MAX_STRING_BYTES = 4096,
    LKS_MAX_LIST_ITEMS = 1 << 20, /* with those of the lists inside it */
    LKS_MAX_LIST_DEPTH = 32,
    LKS_MAX_OPS = 250000,            /* in a step, up to and including its differentiation */
    LKS_MAX_WORK = 640 << 20,        /* as arena.h counts it: to elaborate a step, or to differentiate it */
    LKS_MAX_MODEL_WORK = 1600 << 20, /* to elaborate all of a model's steps */
    LKS_OPS_IN_A_LAYER = 25,         /* what a convolution or a batch norm counts as */
    LKS_LOWERING_FACTOR = 4,         /* by which later passes may exceed the ops and the work */

    LKS_MAX_BATCH = INT32_MAX,
    LKS_MAX_NAMED = 4,      /* named dimensions that vary within one executable */
    LKS_MAX_THREADS = 1024, /* or replicas, in one process */
    LKS_MAX_WORKERS = 1 << 14,
    LKS_MAX_CACHE_BYTES = 512 << 20,
};

/* In a tensor. It keeps size arithmetic far from overflow. */
#define LKS_MAX_ELEMENTS (INT64_C(1) << 40)

#endif
