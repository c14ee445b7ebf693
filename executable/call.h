/* One call of a step, as every back end takes it. All tensors are dense, row-major and in host memory. */
#ifndef LKS_EXECUTABLE_CALL_H
#define LKS_EXECUTABLE_CALL_H

#include "support/type.h"

#include <stdatomic.h>

/* The trip at which a `while` must give up: INT64_MAX, until another thread cancels. As a bound, rather than a flag, it
 * can't be taken for something that a loop need read only once. */
typedef _Atomic int64_t lks_cancellation;

static inline void lks_set_cancelled(lks_cancellation *cancellation, bool cancelled) {
    atomic_store(cancellation, cancelled ? INT64_MIN : INT64_MAX);
}
static inline bool lks_is_cancelled(const lks_cancellation *cancellation) {
    return cancellation && atomic_load_explicit(cancellation, memory_order_relaxed) != INT64_MAX;
}

/* The call that will follow, for devices that can fetch its feeds meanwhile. */
typedef struct lks_next_call {
    /* From any thread, and more than once. Waits for the feeds, and gives NULL if they can't be had. Of the result only
     * the rows and the feeds count, and a feed that is not known yet is NULL. */
    const struct lks_call *(*await)(struct lks_next_call *next);
} lks_next_call;

typedef struct lks_call {
    int64_t batch; /* rows in the whole call; 1 if the step has no batch */
    uint64_t seed, call_count;
    const void *const *feeds; /* one for each of the step's feeds, with the rows of every replica */
    void *const *variables;   /* by index in the module; a failed call leaves them as they were */
    void *const *outputs;     /* the caller's room for each output, sized for `batch` */
    /* Where each replica's rows begin, and then `batch`; or NULL for the even split. A compiled step takes no more
     * rows on a replica than the even split of its capacity gives the first. */
    const int64_t *first_rows;
    int64_t first_fed; /* the row that the feeds begin with, where they hold only one worker's rows */
    /* It is that of the last call only if the variables of the step's prologue are as they were then. 0 says nothing.
     */
    uint64_t frozen_version;
    const lks_cancellation *cancellation; /* may be NULL */
    /* Within the capacity. A compiled step takes a feed that has one of these with the strides of the capacity. */
    lks_named_sizes named;
    /* Only as far as the executor's `lks_uploads` say. */
    const bool *as_bytes; /* by feed: it has a u8 for each of its numbers. May be NULL. */
    lks_next_call *next;  /* may be NULL */
    bool was_announced;   /* it is the `next` of its step's last call, with the same data behind the same pointers */
} lks_call;

/* `replica` may be `replicas`, for the end of the last share. */
static inline int64_t lks_share_start(const lks_call *call, int replicas, int replica) {
    return call->first_rows ? call->first_rows[replica] : lks_first_row(call->batch, replicas, replica);
}

static inline int64_t lks_share_rows(const lks_call *call, int replicas, int replica) {
    if (!call->first_rows) return lks_row_count(call->batch, replicas, replica);
    return call->first_rows[replica + 1] - call->first_rows[replica];
}

/* The least capacity that takes the call. */
int64_t lks_capacity_for(const lks_call *call, int replicas);

#endif
