/* Gets a plan's native code: from the cache, or else from the generator, on every core. */
#ifndef LKS_RUNTIME_CPU_COMPILE_H
#define LKS_RUNTIME_CPU_COMPILE_H

#include "backends/llvm/generator.h"

/* It stays loaded for the life of the process, as LLVM can't be unloaded safely. */
lks_status lks_load_generator(const lks_generator **generator, lks_error *err);

typedef struct lks_compilation {
    const lks_plan *plan;
    const char *step_text; /* from lks_print_plan, without places */
    lks_code_format format;
    const char *cache; /* a folder for objects, or NULL */
    lks_blob *blobs;   /* zeroed room for each of the plan's codes, then for the step function */
    bool all_cached;
} lks_compilation;

/* The caller frees the blobs, even if this fails. */
lks_status lks_compile_plan(lks_compilation *compilation, lks_error *err);
void lks_free_blobs(const lks_compilation *compilation);

#endif
