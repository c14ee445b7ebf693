/* What a GPU's program holds besides its commands, and what its kernels are given. */
#ifndef LKS_EXECUTABLE_CUDA_H
#define LKS_EXECUTABLE_CUDA_H

#include "support/type.h"

enum { LKS_BLOCK_THREADS = 256, LKS_WARP_THREADS = 32, LKS_GPU_ALIGNMENT = 256, LKS_MOST_BATCH_AXES = 30 };

typedef struct lks_matrix {
    int buffer;
    int64_t offset, leading, batch_stride, round_stride; /* in elements */
    bool transposed;
} lks_matrix;

/* In BLAS's column-major terms: c[m, n] = a[m, k] @ b[k, n], summed over the rounds, plus the addend. */
typedef struct lks_gemm {
    lks_dtype dtype, result_dtype; /* of the factors, and of c and the addend */
    lks_matrix a, b, c;
    lks_dim m, n, k, rounds;
    lks_dim batches[LKS_MOST_BATCH_AXES];
    int batch_axes;   /* with more than one, a kernel lists the matrices' addresses in the scratch */
    int64_t capacity; /* in matrices: the length of each of those three lists, which is even */
    int addend;       /* a buffer, or -1. It lies as c does, and may be c */
    bool is_bias;     /* or else it has one column, which is added to all */
} lks_gemm;

/* A kernel's one parameter is this, then the address of each of its buffers. */
typedef struct lks_cuda_call {
    int64_t batch, local_batch, trips, first_row, replica;
    lks_named_sizes named;
    uint64_t random, scratch; /* the addresses of the seed and the call count, and of the scratch */
    int64_t launch;           /* its number among those of its task, which may then share a kernel */
} lks_cuda_call;

/* The parameter of `steer`, in steer.cuh. */
typedef struct lks_cuda_steering {
    uint64_t counter, begin, end, go, handles[2];
    int32_t handle_count, starts;
} lks_cuda_steering;

/* The parameter of the kernel in widen.cuh. */
typedef struct lks_cuda_widening {
    uint64_t to, from;
    int64_t count;
    int32_t bytes, is_float, is_bfloat; /* of the numbers */
} lks_cuda_widening;

enum { LKS_MOST_BUFFERS = 4000 }; /* a parameter may have 32,764 bytes */

/* A feed of this size is uploaded on a stream of its own, and may come as bytes. Chosen, not tuned. */
enum { LKS_LARGE_FEED_BYTES = 32 << 10 };

typedef struct lks_cuda_launch {
    int kernel, blocks, threads, shared_bytes; /* the last is dynamic */
} lks_cuda_launch;

typedef struct lks_cuda_task {
    LKS_LIST(lks_cuda_launch) launches;
    const lks_gemm *gemm;                  /* after the launches; may be NULL */
    const struct lks_attention *attention; /* for cuDNN, in place of the launches unless it declines; may be NULL */
    int instructions; /* how many the launches cover, from this one; 0 if an earlier task covers it */
    int buffers;
    int awaits;       /* the exchange that must end first, or -1 */
    int awaits_large; /* the same among those that are `awaited_later`, where they have a queue of their own */
} lks_cuda_task;

/* Where things lie in a program's one allocation, which begins with its tensors. */
typedef struct lks_cuda_memory {
    int64_t counters, scratch, random, first_output, bytes;
} lks_cuda_memory;

#endif
