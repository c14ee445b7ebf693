/* One call of a step, as every back end takes it. All tensors are dense, row-major and in host memory. */
#ifndef LKS_BACKENDS_CALL_H
#define LKS_BACKENDS_CALL_H

#include "ir/graph.h"

typedef struct lks_call {
    int64_t batch; /* rows in the whole call; 1 if the step has no batch */
    uint64_t seed, call_count;
    const void *const *feeds; /* one for each of the step's feeds, with the rows of every replica */
    void *const *variables;   /* by index in the module; a failed call leaves them as they were */
    void *const *outputs;     /* the caller's room for each output, sized for `batch` */
} lks_call;

/* The error of a `check` op that met `value`, worded alike on every back end. Gives LKS_FAILED. */
lks_status lks_fail_check(lks_error *err, const lks_node *check, int64_t value, const lks_sizes *sizes);

#endif
