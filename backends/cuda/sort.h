#ifndef LKS_BACKENDS_CUDA_SORT_H
#define LKS_BACKENDS_CUDA_SORT_H

#include "backends/cuda/writer.h"
#include "backends/plan/plan.h"

/* A sort instruction, with a block for each row. */
lks_cuda_parts lks_cuda_sort(const lks_plan *plan, const lks_instruction *sort);

#endif
