#ifndef LKS_BACKENDS_CUDA_ATTENTION_H
#define LKS_BACKENDS_CUDA_ATTENTION_H

#include "backends/cuda/writer.h"
#include "backends/plan/plan.h"

/* The launches of an LKS_DO_ATTEND. If cuDNN may take it, `task` says so, and they only run where that declines. */
lks_cuda_parts lks_cuda_attention(const lks_plan *plan, const lks_instruction *at, int capability, bool has_library,
                                  lks_cuda_task *task);

#endif
