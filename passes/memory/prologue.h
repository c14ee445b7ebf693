/* Takes what follows from frozen variables alone out of a fused step, so that it is computed once for many calls. */
#ifndef LKS_PASSES_MEMORY_PROLOGUE_H
#define LKS_PASSES_MEMORY_PROLOGUE_H

#include "passes/passes.h"

/* The two have a module of their own, in which each value that is kept is one more variable. */
typedef struct lks_split_step {
    const lks_step *prologue; /* stores those; NULL if nothing is worth keeping */
    const lks_step *body;     /* loads them */
} lks_split_step;

lks_split_step lks_split_off_prologue(const lks_step *fused, const lks_pass_options *options);

#endif
