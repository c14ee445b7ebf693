/* Compiled steps on CPU devices. The code generator is loaded only when the cache lacks the code. */
#ifndef LKS_RUNTIME_EXECUTOR_H
#define LKS_RUNTIME_EXECUTOR_H

#include "backends/call.h"
#include "runtime/team.h"

typedef struct lks_executable lks_executable;

typedef struct lks_compile_options {
    int64_t capacity;  /* the largest batch that it will be called with */
    int threads;       /* in each device; the replica count is the module's */
    bool profile;      /* time every kernel */
    const char *cpu;   /* an instruction set of backends/kernel/target.c, or NULL for this machine's */
    const char *cache; /* the code cache's folder, made if need be, or NULL for none */
} lks_compile_options;

typedef struct lks_executable_info {
    int kernels;         /* launches in the step's text; a loop's body counts once */
    int collectives;     /* likewise; combined ones count as one */
    int64_t arena_bytes; /* working memory of all replicas together, without the variables */
    bool from_cache;
} lks_executable_info;

typedef struct lks_kernel_profile {
    const char *ops;           /* such as "dot add relu" */
    const lks_location *where; /* may be NULL */
    int64_t launches;          /* so far, on the first thread */
    double seconds;            /* in all those launches */
    double flops, bytes;       /* of one launch on all replicas together, at the capacity */
} lks_kernel_profile;

/* `step` is at LKS_STAGE_FUSED. Its module must outlive the executable. Needs no guard. */
lks_status lks_executable_open(const lks_step *step, const lks_compile_options *options, lks_executable **out,
                               lks_error *err);
void lks_executable_close(lks_executable *executable);

/* The team has the executable's replicas and threads, and `call->batch` is within its capacity. All the CPU devices
 * share the one copy of the variables in `call`; it is fastest if each is aligned to 64 bytes. */
lks_status lks_executable_call(lks_executable *executable, lks_team *team, const lks_call *call, lks_error *err);

lks_executable_info lks_executable_describe(const lks_executable *executable);
/* For `kernel` below the info's count. The times are 0 unless it was compiled with `profile`. */
lks_kernel_profile lks_executable_profile(const lks_executable *executable, int kernel);

typedef enum lks_listing { LKS_LISTING_KERNELS, LKS_LISTING_LLVM, LKS_LISTING_ASM } lks_listing;

/* The generated code as text, which the caller frees. */
lks_status lks_list_code(const lks_step *step, const lks_compile_options *options, lks_listing listing, char **text,
                         lks_error *err);

/* Writes the generator's version and this machine's instruction set, or fails with why it can't be loaded. */
lks_status lks_describe_generator(char *text, size_t size, lks_error *err);

#endif
