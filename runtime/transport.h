/* The one interface to collectives between parties. Replicas within a party need none: they share memory. */
#ifndef LKS_RUNTIME_TRANSPORT_H
#define LKS_RUNTIME_TRANSPORT_H

#include "backends/plan/plan.h"
#include "runtime/waiting.h"

struct lks_party;

/* A tensor in the party's own memory. */
typedef struct lks_parcel {
    uint64_t address;
    lks_dtype dtype;
    int64_t elements;       /* to sum */
    const lks_slot *window; /* where each replica's part lies, to gather */
} lks_parcel;

typedef struct lks_exchange {
    bool sums;
    bool awaited_later; /* it may go on until `await` */
    const lks_parcel *parcels;
    int count, replicas;
    const lks_call *call;
} lks_exchange;

typedef struct lks_stretch {
    size_t offset, bytes;
} lks_stretch;

/* Of an exchange instruction whose cells are at `addresses`. Fills `parcels`. */
lks_exchange lks_describe_exchange(const lks_plan *plan, const lks_instruction *instruction, const uint64_t *addresses,
                                   const lks_call *call, lks_parcel *parcels);
/* What `count` replicas from `first` bring to a gather. */
lks_stretch lks_part_of(const lks_exchange *exchange, int parcel, int first, int count);

static inline void *lks_as_pointer(uint64_t address) {
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): a parcel's address may be a device's */
}

/* Each party calls from its own thread. A GPU passes its own `error`. */
typedef struct lks_transport {
    const char *name;
    bool sums;     /* if not, it only gathers */
    bool overlaps; /* it works on a GPU's side stream, and needs no host */
    lks_status (*exchange)(struct lks_transport *, struct lks_party *, const lks_exchange *, lks_error *err);
    /* Ends the exchanges that a CPU party has left under way. NULL if each ends before it returns. */
    lks_status (*await)(struct lks_transport *, struct lks_party *, lks_error *err);
    /* While a GPU waits for its stream: fails if that is hopeless. May be NULL. */
    lks_status (*keep_waiting)(struct lks_transport *, struct lks_party *, lks_waiting *, lks_error *err);
    /* After a failure: releases every party that waits now or later. */
    void (*abandon)(struct lks_transport *, struct lks_party *);
    void (*close)(struct lks_transport *);
} lks_transport;

/* The error of a party that another's failure released. */
lks_status lks_fail_abandoned(lks_error *err);
/* Of two parties' outcomes, the one that says best what went wrong, or NULL. `known` may be NULL. */
const lks_error *lks_likelier_cause(const lks_error *known, const lks_error *other);

#endif
