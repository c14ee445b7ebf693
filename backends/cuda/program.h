/* A plan as work for one GPU: CUDA C for its kernels, and what to launch or call for each instruction. */
#ifndef LKS_BACKENDS_CUDA_PROGRAM_H
#define LKS_BACKENDS_CUDA_PROGRAM_H

#include "backends/cuda/gemm.h"
#include "backends/plan/plan.h"

/* Kernel n is `kernel_n`, in the source that holds `first <= n < end`. */
typedef struct lks_cuda_source {
    const char *text;
    int first, end;
} lks_cuda_source;

typedef struct lks_cuda_program {
    const lks_plan *plan;
    lks_cuda_task *tasks; /* by instruction */
    lks_cuda_cost *costs; /* likewise */
    LKS_LIST(lks_cuda_source) sources;
    int kernel_count, launch_count, widening_kernel;
    int64_t scratch_bytes;
} lks_cuda_program;

typedef struct lks_cuda_options {
    bool library_products, library_attention, share_launches;
    int capability;
    int kernels_per_source; /* 0 for all in one */
} lks_cuda_options;

/* Raises on the plan's arena. */
lks_cuda_program *lks_make_cuda_program(const lks_plan *plan, const lks_cuda_options *options);

/* As lks_export_plan, with the tasks and the layout of memory. */
lks_device_program lks_export_cuda_program(const lks_cuda_program *cuda);

/* The source of `steer`, for a loop that the host drives or for one in a graph. */
const char *lks_steering_source(bool in_graph);

#endif
