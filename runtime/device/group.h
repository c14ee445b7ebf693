/* A device group is replicas with one memory and one copy of the variables: a GPU, or CPU devices of one process. Each
 * kind of group embeds these structures at the start of its own. */
#ifndef LKS_RUNTIME_DEVICE_GROUP_H
#define LKS_RUNTIME_DEVICE_GROUP_H

#include "executable/executable.h"
#include "runtime/collective/communicator.h"
#include "runtime/device/devices.h"
#include "runtime/device/trace.h"

typedef struct lks_launch_time {
    int64_t launches, nanoseconds;
} lks_launch_time;

/* A program that a group is ready to run. */
typedef struct lks_loaded {
    lks_arena arena;
    const lks_executable *executable;
    const lks_device_program *program;
    lks_launch_time *times; /* by command */
    lks_tracing tracing;
    int64_t bytes; /* of working memory */
} lks_loaded;

typedef struct lks_failure {
    const lks_check *check; /* NULL if none failed */
    int64_t culprit;
    lks_sizes sizes;
} lks_failure;

typedef struct lks_device_group lks_device_group;

typedef struct lks_device_group_kind {
    void (*close)(lks_device_group *group);
    /* Its own copy of a variable. */
    lks_status (*allocate)(lks_device_group *group, size_t bytes, void **address, lks_error *err);
    void (*release)(lks_device_group *group, void *address);
    lks_status (*write)(lks_device_group *group, void *to, const void *from, size_t bytes, lks_error *err);
    lks_status (*read)(lks_device_group *group, void *to, const void *from, size_t bytes, lks_error *err);
    lks_status (*load)(lks_device_group *group, const lks_executable *executable, const lks_device_program *program,
                       lks_loaded **out, lks_error *err);
    void (*unload)(lks_device_group *group, lks_loaded *loaded);
    /* The call's variables are the group's own, and only the first group writes the outputs. A failed check is no
     * error here. An error abandons the communicator. */
    lks_status (*call)(lks_device_group *group, lks_loaded *loaded, const lks_call *call, lks_failure *failure,
                       lks_error *err);
} lks_device_group_kind;

struct lks_device_group {
    const lks_device_group_kind *kind;
    lks_group_target target;
    int number, first_replica, replicas;
    int neighbours;                 /* other workers that have the same cores */
    lks_communicator *communicator; /* NULL if it is the only group */
    bool may_have_moved; /* its memory, unlike the others': a step has been loaded or set up since they last compared */
    char note[LKS_NOTE_BYTES]; /* something that the user should hear, or "" */
};

#endif
