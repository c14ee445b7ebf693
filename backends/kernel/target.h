/* What scheduling needs to know of a CPU. A new instruction set is a row of the table in target.c. */
#ifndef LKS_BACKENDS_KERNEL_TARGET_H
#define LKS_BACKENDS_KERNEL_TARGET_H

#include "support/error.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct lks_target {
    const char *name;
    const char *triple, *cpu, *features; /* as LLVM knows them */
    int vector_bytes, registers;
    bool cheap_masks;    /* a masked load or store costs no more than a plain one */
    bool slow_misses;    /* few lines can be on their way to the second level at once, and each takes long */
    int64_t cache_bytes; /* a core's second level */
} lks_target;

/* `name` may be NULL for the best that this machine runs. */
lks_status lks_find_target(const char *name, lks_target *target, lks_error *err);
bool lks_runs_here(const lks_target *target);

#endif
