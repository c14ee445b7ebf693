/* An executable, loaded on a model's devices. */
#ifndef LKS_RUNTIME_EXECUTION_EXECUTOR_H
#define LKS_RUNTIME_EXECUTION_EXECUTOR_H

#include "runtime/device/devices.h"
#include "runtime/device/trace.h"

typedef struct lks_executor lks_executor;

typedef struct lks_executor_info {
    int kernels;             /* launches in the step's text; a loop's body counts once */
    int collectives;         /* likewise; combined ones count as one */
    int64_t arena_bytes;     /* working memory of all replicas together, without the variables */
    int64_t host_bytes;      /* the part of that which is not on a GPU */
    int64_t host_copy_bytes; /* of the variables, in CPU devices that keep their own */
    bool own_rows;           /* the feeds need only this worker's rows */
} lks_executor_info;

/* What it does to save time on the way to a GPU. */
typedef struct lks_uploads {
    bool ahead;    /* it makes use of a call's `next` */
    bool as_bytes; /* it takes dense feeds so */
} lks_uploads;

typedef struct lks_kernel_profile {
    const lks_launch *launch;
    int64_t launches; /* so far, on the first thread */
    double seconds;   /* in all those launches */
} lks_kernel_profile;

/* Fails with LKS_UNAVAILABLE if this machine can't run the code that its devices are described with. */
lks_status lks_check_runs_here(const lks_target *target, lks_error *err);
/* The first of the target's groups that the executable has no program for, or NULL. Raises. */
const char *lks_find_unserved_group(lks_arena *arena, const lks_executable *executable, const lks_target *target);

/* The executable must outlive the executor. `trace` is where to record the calls, or NULL. */
lks_status lks_executor_open(lks_devices *devices, const lks_executable *executable, lks_trace *trace,
                             lks_executor **out, lks_error *err);
void lks_executor_close(lks_executor *executor);

/* `call->batch` is within the capacity. Its variables are their homes, as devices.h describes, and the same in every
 * call; it is fastest if each is aligned to 64 bytes.
 *
 * If a differentiated loop outgrows its tape, the call fails and `more_trips` gets what to compile for instead; else 0.
 */
lks_status lks_executor_call(lks_executor *executor, const lks_call *call, int64_t *more_trips, lks_error *err);

/* Frees what it keeps from call to call, if that takes more than `most` bytes. Gives the bytes that it still keeps. */
int64_t lks_executor_trim(lks_executor *executor, int64_t most);

lks_uploads lks_executor_uploads(const lks_executor *executor);
lks_executor_info lks_executor_describe(const lks_executor *executor);
/* Gives false past the last kernel. The times are 0 unless it was compiled with `profile`. */
bool lks_executor_profile(const lks_executor *executor, int kernel, lks_kernel_profile *profile);

#endif
