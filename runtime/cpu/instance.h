/* One plan, with its code loaded and its memory in place. */
#ifndef LKS_RUNTIME_CPU_INSTANCE_H
#define LKS_RUNTIME_CPU_INSTANCE_H

#include "backends/call.h"
#include "runtime/cpu/loader.h"
#include "runtime/team.h"

typedef struct lks_launch_time {
    int64_t launches, nanoseconds;
} lks_launch_time;

typedef struct lks_instance {
    lks_arena arena;
    const lks_plan *plan;
    lks_loaded_code code;
    lks_entry_fn **entries; /* the kernels, then the step */
    bool from_cache;
    char *memory; /* one mapping, for all that the threads work on */
    size_t memory_bytes;
    struct lks_member *members;
    LKS_LIST(struct lks_binding) bindings; /* the arguments that move with the call */
    lks_launch_time *times;                /* by instruction */
} lks_instance;

/* `cache` may be NULL. */
lks_status lks_instance_open(const lks_graph *graph, const lks_plan_options *options, const char *cache,
                             lks_instance **out, lks_error *err);
void lks_instance_close(lks_instance *instance);

typedef struct lks_failure {
    const lks_node *check; /* NULL if the call succeeded */
    int64_t culprit;
    lks_sizes sizes;
} lks_failure;

lks_failure lks_instance_run(lks_instance *instance, lks_team *team, const lks_call *call);

#endif
