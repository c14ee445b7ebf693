/* One program, with its code loaded and its memory in place. */
#ifndef LKS_RUNTIME_DEVICE_CPU_INSTANCE_H
#define LKS_RUNTIME_DEVICE_CPU_INSTANCE_H

#include "runtime/device/cpu/loader.h"
#include "runtime/device/cpu/workspace.h"
#include "runtime/device/group.h"
#include "runtime/device/thread_pool.h"

typedef struct lks_instance {
    lks_loaded loaded;
    lks_device_group *group;
    lks_loaded_code code;
    lks_entry_fn **entries;   /* the kernels, then the step */
    lks_workspace *workspace; /* the group's */
    int64_t generation;       /* of the workspace, when the members got their addresses */
    struct lks_offers *offers;
    struct lks_member *members;
    LKS_LIST(struct lks_argument_binding) bindings; /* the arguments that move with the call */
    void **outputs;                                 /* room of its own, unless it is the first group */
    const lks_call *call;                           /* that is under way */
    lks_exchange_buffer *buffers;
    lks_error error; /* of an exchange */
} lks_instance;

/* As lks_device_group_kind has them. */
lks_status lks_instance_open(lks_device_group *group, lks_workspace *workspace, const lks_executable *executable,
                             const lks_device_program *program, lks_loaded **out, lks_error *err);
void lks_instance_close(lks_device_group *group, lks_loaded *loaded);
lks_status lks_instance_run(lks_instance *instance, lks_thread_pool *pool, const lks_call *call, lks_failure *failure,
                            lks_error *err);

#endif
