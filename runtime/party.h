/* A party is replicas with one memory and one copy of the variables: a GPU, or CPU devices of one process. Each kind
 * of party embeds these structures at the start of its own. */
#ifndef LKS_RUNTIME_PARTY_H
#define LKS_RUNTIME_PARTY_H

#include "backends/call.h"
#include "runtime/devices.h"
#include "runtime/trace.h"
#include "runtime/transport.h"

typedef struct lks_launch_time {
    int64_t launches, nanoseconds;
} lks_launch_time;

/* A step that a party is ready to run. */
typedef struct lks_loaded {
    lks_arena arena;
    const lks_step *step;
    const lks_plan *plan;
    lks_launch_time *times; /* by instruction */
    lks_tracing tracing;
    int kernels;
    int64_t bytes; /* of working memory */
    bool from_cache;
} lks_loaded;

/* Makes the plan and the times. Raises on the arena. */
static inline const lks_plan *lks_plan_loaded(lks_loaded *loaded, const lks_plan_options *options) {
    loaded->plan = lks_make_plan(&loaded->arena, loaded->step->graph, options);
    loaded->times = LKS_NEW(&loaded->arena, lks_launch_time, loaded->plan->instructions.count);
    return loaded->plan;
}

typedef struct lks_failure {
    const lks_node *check; /* NULL if none failed */
    int64_t culprit;
    lks_sizes sizes;
} lks_failure;

typedef struct lks_party lks_party;

typedef struct lks_party_kind {
    void (*close)(lks_party *party);
    /* Its own copy of a variable. */
    lks_status (*allocate)(lks_party *party, size_t bytes, void **address, lks_error *err);
    void (*release)(lks_party *party, void *address);
    lks_status (*write)(lks_party *party, void *to, const void *from, size_t bytes, lks_error *err);
    lks_status (*read)(lks_party *party, void *to, const void *from, size_t bytes, lks_error *err);
    /* `step` is fused, and `cache` may be NULL. */
    lks_status (*load)(lks_party *party, const lks_step *step, const lks_plan_options *options, const char *cache,
                       lks_loaded **out, lks_error *err);
    void (*unload)(lks_party *party, lks_loaded *loaded);
    /* The call's variables are the party's own, and only the first party writes the outputs. A failed check is no
     * error here. An error abandons the transport. */
    lks_status (*call)(lks_party *party, lks_loaded *loaded, const lks_call *call, lks_failure *failure,
                       lks_error *err);
} lks_party_kind;

struct lks_party {
    const lks_party_kind *kind;
    int number, first_replica, replicas;
    int threads;                   /* in each device, or 0 for a GPU */
    int neighbours;                /* other workers that have the same cores */
    lks_transport *transport;      /* NULL if it is the only party */
    const lks_shelf *shelf;        /* the bundle that has all its code, or NULL */
    char remark[LKS_REMARK_BYTES]; /* something that the user should hear, or "" */
};

#endif
