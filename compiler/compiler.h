/* The compiler, as the rest of Lockstep sees it: from a source, options and a target to bytes, through the cache. It
 * never touches a device. liblockstep-runtime has none of it, and there these fail: see api/without_compiler.c.
 *
 * None of these needs a guard. The caller frees a blob's bytes. */
#ifndef LKS_COMPILER_COMPILER_H
#define LKS_COMPILER_COMPILER_H

#include "executable/blob.h"
#include "executable/executable.h"
#include "executable/request.h"

/* A model's source, with its options. Its steps are elaborated only if the cache lacks something. */
typedef struct lks_compilation {
    const char *path;
    lks_frontend_options options;
    const char *cache; /* a folder, made if need be, or NULL for none */
    lks_arena arena;   /* for the module; starts as {0}, and the owner releases it */
    struct lks_module *module;
    bool is_interpreted; /* so an executable refers to the module */
} lks_compilation;

bool lks_has_compiler(void);

/* A lks_manifest, from the model's file as it was saved, whose encoding `encodings` may name. Unless `options.archive`
 * has the sources already, it reads the imports. The functions after it read no source: their `options.archive` must be
 * the manifest's. */
lks_status lks_compile_manifest(const lks_compilation *source, lks_blob file, const char *const *encodings,
                                lks_blob *out, lks_error *err);
/* An lks_interface. */
lks_status lks_compile_interface(lks_compilation *source, lks_blob *out, lks_error *err);
/* An lks_executable. The options must have the interface's probes. `cached` says whether the cache had all its code. */
lks_status lks_compile_executable(lks_compilation *source, const lks_request *request, lks_blob *out, bool *cached,
                                  lks_error *err);

/* Gives the memory that compiling has left behind back to the system. The module is elaborated again if need be. */
void lks_release_compiler(lks_compilation *source);

/* Types, places and differentiates a step, without generating code. */
lks_status lks_check_step(lks_compilation *source, const lks_request *request, lks_error *err);

/* In place of lks_compile_executable, for LKS_MODE_INTERPRETED. The executable lies in `arena`, and refers to the
 * module. */
lks_status lks_prepare_interpreted(lks_compilation *source, const lks_request *request, lks_arena *arena,
                                   lks_executable *out, lks_error *err);
lks_status lks_call_interpreted(const lks_executable *executable, const lks_call *call, lks_error *err);
/* Repeats a call without changing anything, and fails with the op that first made what reaches the victim. */
lks_status lks_trace_non_finite(const lks_executable *interpreted, const lks_call *call, const lks_victim *victim,
                                lks_error *err);

/* Whether a file starts as what `compile --emit` prints of a graph. */
bool lks_starts_as_stage(const char *bytes, size_t size);

/* Loads the CPU code generator, and gives its LLVM's version. */
lks_status lks_generator_version(const char **version, lks_error *err);

#endif
