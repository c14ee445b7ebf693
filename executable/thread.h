/* What generated code is given on each thread. It refers to nothing else but the math functions below. */
#ifndef LKS_EXECUTABLE_THREAD_H
#define LKS_EXECUTABLE_THREAD_H

#include "support/limits.h"

#include <stdbool.h>
#include <stdint.h>

/* The i64 values that a thread is given for a call. */
/* NOLINTNEXTLINE(cert-int09-c,readability-enum-initial-value): it ends in a run */
typedef enum lks_scalar {
    LKS_SCALAR_BATCH,
    LKS_SCALAR_LOCAL_BATCH,
    LKS_SCALAR_TRIPS,
    LKS_SCALAR_FIRST_ROW,
    LKS_SCALAR_REPLICA,
    LKS_SCALAR_MARGIN, /* which the step itself sets */
    LKS_SCALAR_SEED,
    LKS_SCALAR_CALL_COUNT,
    LKS_SCALAR_NAMED,
    LKS_SCALAR_LAST_NAMED = LKS_SCALAR_NAMED + LKS_MAX_NAMED - 1,
    LKS_SCALAR_COUNT
} lks_scalar;

/* The C library's functions that generated code may call, on f64: fmod, and the elementary and special functions of
 * C11's <math.h>, used or not, so that a new op changes nothing here or in a runtime. lgamma writes to a global. */
/* clang-format off */
#define LKS_FUNCTIONS(X)                                                                  \
    X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(pow) X(cbrt) X(hypot)      \
    X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(atan2)                                 \
    X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(erf) X(erfc) X(tgamma) X(fmod)
/* What exact mode calls in their place, with lks_ before each name: see support/portable_math.h. fmod never rounds. */
#define LKS_PORTABLE_FUNCTIONS(X) X(exp) X(expm1) X(log) X(log1p) X(pow) X(sin) X(cos) X(atan) X(tanh) X(erf)
/* clang-format on */

/* The threads that run something: the first `count` of each device, or of all the devices together. */
typedef struct lks_thread_set {
    int count;
    bool whole_group;
} lks_thread_set;

enum { LKS_LINE_BYTES = 64 };
enum { LKS_PIECES = 8 }; /* of a thread's share of a kernel, if others may steal from it; chosen, not tuned */

/* How a thread waits. Within a kernel or a command it must not steal, as its scratch is in use. */
enum { LKS_FOR_GROUP = 1, LKS_MAY_STEAL = 2 };

typedef struct lks_thread lks_thread;

/* Gives false if a check failed or the call was abandoned. */
typedef bool lks_kernel_fn(lks_thread *thread, void *const *buffers);
/* Gives -1, or the instruction at which it stopped. */
typedef int32_t lks_step_fn(lks_thread *thread);

#define LKS_ENTRY_SYMBOL "lks_entry"
enum { LKS_ZERO_BYTES = 2048 };

struct lks_thread {
    int64_t scalars[LKS_SCALAR_COUNT];
    int64_t in_device, in_group;    /* this thread's number */
    int64_t first_piece, end_piece; /* of its share, in a stealable kernel */
    void **arguments;               /* the address of each operand of each instruction */
    lks_kernel_fn *const *kernels;
    char *scratch;
    int64_t scratch_stride; /* to the next thread's */
    const void *zeros;      /* read in place of what a guard forbids */
    int64_t failed, culprit;
    bool (*wait)(lks_thread *thread, int32_t how);
    bool (*perform)(lks_thread *thread, int32_t instruction); /* a copy, a clear, a sort or an exchange */
    void (*clock)(lks_thread *thread, int32_t instruction);   /* -1 before a launch, then its number after it */
    bool (*goes_on)(lks_thread *thread, int32_t instruction); /* after each trip of a `while`, unless cancelled */
    void (*launch_stealable)(lks_thread *thread, void *const *buffers, lks_kernel_fn *kernel);
    /* The next of `count` numbers that no other thread has had, or -1. All of the device's threads, or of the group's,
     * must ask with the same count until they get -1. */
    int64_t (*claim)(lks_thread *thread, int32_t for_group, int64_t count);
};

#endif
