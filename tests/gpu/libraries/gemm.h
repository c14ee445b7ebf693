/* The matrix product that cuBLAS and cuBLASLt share. */
#ifndef TESTS_GPU_LIBRARIES_GEMM_H
#define TESTS_GPU_LIBRARIES_GEMM_H

#include "tests/gpu/sim.h"

#include <cublas_v2.h>

/* A batch of column-major matrices. `rows` and `columns` are those of the matrix as the product sees it. */
typedef struct {
    const void *address;
    cudaDataType type;
    bool transposed;
    int64_t rows, columns, leading, stride;
} sim_matrix;

/* d = relu(alpha a b + beta c + bias) */
typedef struct {
    sim_matrix a, b, c, d;
    int batch;
    bool indirect; /* the addresses are those of arrays of pointers */
    cublasComputeType_t compute;
    double alpha, beta;
    const void *bias;
    bool relu;
    bool sums_wide;    /* which rounds otherwise */
    bool rounds_parts; /* it splits the depth, and keeps the first sum in the type of d */
    void *workspace;
    size_t workspace_bytes;
} sim_gemm;

cudaDataType sim_scale_type(cublasComputeType_t compute);
cublasStatus_t sim_check_gemm(const sim_gemm *gemm);
/* alpha and beta are on the host. `allocates` if the library would have to find a workspace of its own. */
cublasStatus_t sim_enqueue_gemm(sim_gemm gemm, const void *alpha, const void *beta, CUstream stream, bool allocates,
                                const char *name);

#endif
