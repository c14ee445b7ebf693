/* The commands that NVIDIA's libraries run. `operands` has the address of each of a command's operands. */
#ifndef LKS_RUNTIME_DEVICE_CUDA_CALLS_H
#define LKS_RUNTIME_DEVICE_CUDA_CALLS_H

#include "runtime/device/cuda/gpu.h"

/* blas.c. Gives false, having done nothing, if there is nothing to sum. */
bool lks_call_gemm(lks_gpu *gpu, const lks_gemm *gemm, const uint64_t *operands, uint64_t scratch,
                   const lks_sizes *sizes);

/* dnn.c. The same; and whether cuDNN has a way that gives the same bits every time. */
bool lks_call_convolution(lks_gpu *gpu, const lks_command *command, const uint64_t *operands, const lks_sizes *sizes);
bool lks_dnn_takes(lks_gpu *gpu, const lks_convolution *conv, const lks_sizes *sizes);

/* attention.c. Gives false, having done nothing, if cuDNN declines. */
bool lks_call_attention(lks_gpu *gpu, const struct lks_attention *attention, const uint64_t *operands, uint64_t scratch,
                        const lks_sizes *sizes);
void lks_forget_attention_plans(lks_gpu *gpu);

/* 1 and 0, as the libraries take them for tensors of that type. */
static inline const void *lks_scaling(lks_dtype dtype, bool one) {
    static const double wide[] = {0, 1};
    static const float narrow[] = {0, 1};
    return dtype == LKS_F64 ? (const void *)&wide[one] : &narrow[one];
}

#endif
