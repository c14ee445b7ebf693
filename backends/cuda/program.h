/* A plan as work for one GPU: CUDA C for its kernels, and what to launch or call for each instruction. */
#ifndef LKS_BACKENDS_CUDA_PROGRAM_H
#define LKS_BACKENDS_CUDA_PROGRAM_H

#include "backends/cuda/gemm.h"
#include "backends/plan/plan.h"

/* A kernel's one parameter is this, then the address of each of its buffers. */
typedef struct lks_cuda_call {
    int64_t batch, local_batch, trips, first_row, replica;
    uint64_t random, scratch; /* the addresses of the seed and the call count, and of the scratch */
} lks_cuda_call;

/* The parameter of `steer`, in steer.cuh. */
typedef struct lks_cuda_steering {
    uint64_t counter, begin, end, go, handles[2];
    int32_t handle_count, starts;
} lks_cuda_steering;

enum { LKS_MOST_BUFFERS = 4000 }; /* a parameter may have 32,764 bytes */

typedef struct lks_cuda_launch {
    int kernel, blocks;
} lks_cuda_launch;

typedef struct lks_cuda_task {
    LKS_LIST(lks_cuda_launch) launches;
    const lks_gemm *gemm; /* after the launches; may be NULL */
    int instructions;     /* how many the launches cover, from this one; 0 if an earlier task covers it */
    int buffers;
    int awaits; /* the exchange that must end first, or -1 */
} lks_cuda_task;

/* Kernel n is `kernel_n`, in the source that holds `first <= n < end`. */
typedef struct lks_cuda_source {
    const char *text;
    int first, end;
} lks_cuda_source;

typedef struct lks_cuda_program {
    const lks_plan *plan;
    lks_cuda_task *tasks; /* by instruction */
    LKS_LIST(lks_cuda_source) sources;
    int kernel_count, launch_count;
    int64_t scratch_bytes;
} lks_cuda_program;

typedef struct lks_cuda_options {
    bool library_products, share_launches;
    int kernels_per_source; /* 0 for all in one */
} lks_cuda_options;

/* Raises on the plan's arena. */
lks_cuda_program *lks_make_cuda_program(const lks_plan *plan, const lks_cuda_options *options);

/* The source of `steer`, for a loop that the host drives or for one in a graph. */
const char *lks_steering_source(bool in_graph);

#endif
