/* The one interface to collectives between groups. Replicas within a group need none: they share memory. */
#ifndef LKS_RUNTIME_COLLECTIVE_COMMUNICATOR_H
#define LKS_RUNTIME_COLLECTIVE_COMMUNICATOR_H

#include "executable/program.h"
#include "runtime/collective/waiting.h"

struct lks_device_group;

/* A tensor in the group's own memory. */
typedef struct lks_exchange_buffer {
    uint64_t address;
    lks_dtype dtype;
    int64_t elements;             /* to sum */
    const lks_allocation *window; /* where each replica's part lies, to gather */
} lks_exchange_buffer;

typedef struct lks_exchange {
    bool sums;
    bool awaited_later; /* it may go on until `await` */
    void *ready;        /* if so, on a GPU: the event after which its buffers are */
    const lks_exchange_buffer *buffers;
    int command, count, replicas;
    const lks_call *call;
} lks_exchange;

typedef struct lks_byte_range {
    size_t offset, bytes;
} lks_byte_range;

/* Of an exchange command whose operands are at `addresses`. Fills `buffers`. */
lks_exchange lks_describe_exchange(const lks_device_program *program, const lks_command *command,
                                   const uint64_t *addresses, const lks_call *call, lks_exchange_buffer *buffers);
/* What `count` replicas from `first` bring to a gather. */
lks_byte_range lks_part_of(const lks_exchange *exchange, int buffer, int first, int count);

static inline size_t lks_summed_bytes(const lks_exchange_buffer *buffer) {
    return (size_t)buffer->elements * lks_dtype_bytes(buffer->dtype);
}

static inline void *lks_as_pointer(uint64_t address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): a buffer's address may be a device's */
}

/* Each group calls from its own thread. A GPU passes its own `error`. */
typedef struct lks_communicator {
    const char *name;
    bool sums;      /* if not, it only gathers */
    bool in_stream; /* it works on a GPU's side stream and needs no host, so a graph can hold it */
    lks_status (*exchange)(struct lks_communicator *, struct lks_device_group *, const lks_exchange *, lks_error *err);
    /* Unless it is `in_stream`: ends the exchanges that are under way, up to the command `last`. */
    lks_status (*await)(struct lks_communicator *, struct lks_device_group *, int last, lks_error *err);
    /* If it is: makes `*number` the least of all groups' in the job, through the hosts alone. */
    lks_status (*agree)(struct lks_communicator *, struct lks_device_group *, int *number, lks_error *err);
    /* While a GPU waits for its stream: fails if that is hopeless. */
    lks_status (*keep_waiting)(struct lks_communicator *, struct lks_device_group *, lks_waiting *, lks_error *err);
    /* After a failure: releases every group that waits now or later. */
    void (*abandon)(struct lks_communicator *, struct lks_device_group *);
    void (*close)(struct lks_communicator *);
} lks_communicator;

/* The error of a group that another's failure released. */
lks_status lks_fail_abandoned(lks_error *err);
/* The error of one whose deadline has passed. `others` are "GPUs" or "devices". */
lks_status lks_fail_unanswered(lks_error *err, const char *others, double timeout);
/* Of two groups' outcomes, the one that says best what went wrong, or NULL. `known` may be NULL. */
const lks_error *lks_likelier_cause(const lks_error *known, const lks_error *other);

#endif
