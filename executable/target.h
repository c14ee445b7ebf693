/* All that the compiler knows of the devices that will run a step. It is plain data: the runtime fills it in from
 * the devices that it has opened, and `export` and `compile` make one up for devices that need not exist. */
#ifndef LKS_EXECUTABLE_TARGET_H
#define LKS_EXECUTABLE_TARGET_H

#include "executable/convolution.h"
#include "executable/cpu.h"
#include "support/text.h"

typedef enum lks_device_kind { LKS_DEVICE_CPU, LKS_DEVICE_GPU } lks_device_kind;

/* A device group: replicas that share one memory. */
typedef struct lks_group_target {
    lks_device_kind kind;
    int replicas;
    lks_cpu cpu;
    int threads;           /* in each CPU device */
    int capability;        /* of a GPU: 90 for sm_90 */
    bool library_products; /* this GPU has cuBLAS */
} lks_group_target;

/* {0} is CPU devices in one process. */
typedef struct lks_target {
    LKS_LIST(lks_group_target) groups; /* of this process; each gets a program */

    /* The rest is the same on every worker of a job, since all must run one graph. */
    bool has_gpu;
    int cpu_threads;           /* of all the CPU devices of a process, unless there is a GPU */
    bool distributed;          /* a GPU is among the devices, or they don't all share memory */
    bool has_workers;          /* some are in other processes */
    bool lone_rank;            /* it is one GPU, which exchanges with itself as it would with others */
    bool mixed;                /* they round differently */
    bool sums;                 /* their communicator can all-reduce sums, and not only gather */
    bool overlaps;             /* they have one, and it works while they compute */
    bool library_products;     /* a library multiplies matrices, of half types too */
    bool library_convolutions; /* a library convolves, but for those below */
    LKS_LIST(lks_convolution) declined;
} lks_target;

/* Equal for groups that can run one program. Raises. */
const char *lks_group_text(lks_arena *arena, const lks_group_target *group);
/* Adds the group, unless the target has one like it. Raises. */
void lks_add_group(lks_arena *arena, lks_target *target, lks_group_target group);

/* Whether to leave a convolution, whose padding is the same on both sides, to the library. */
bool lks_library_convolves(const lks_target *target, const lks_convolution *convolution, const lks_sizes *sizes);

#endif
