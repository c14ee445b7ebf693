/* Large uploads, on a stream of their own. Several threads copy a piece into pinned memory while the pieces before it
 * travel. */
#ifndef LKS_RUNTIME_DEVICE_CUDA_UPLOADER_H
#define LKS_RUNTIME_DEVICE_CUDA_UPLOADER_H

#include "runtime/device/cuda/gpu.h"

/* Gives the GPU its `uploader`, unless it has one, or this fails. */
void lks_uploader_open(lks_gpu *gpu, int threads);
/* Not between lks_gpu_enter and lks_gpu_leave. */
void lks_uploader_close(lks_gpu *gpu);

/* `from` is free again on return. */
void lks_uploader_send(lks_gpu *gpu, uint64_t to, const void *from, size_t bytes);
/* Makes the main stream wait for all that has been sent. */
void lks_uploader_join(lks_gpu *gpu);
/* What is sent from now on comes after what is in the main stream now. */
void lks_uploader_follow(lks_gpu *gpu);

#endif
