#include "runtime/device/cuda/calls.h"

typedef struct {
    const lks_gemm *gemm;
    int m, n, k, type, result_type, compute;
    uint64_t a, b, c, addend;
} product;

static int plain_compute(lks_dtype dtype) {
    return dtype == LKS_F64 ? LKS_CUBLAS_COMPUTE_64F : LKS_CUBLAS_COMPUTE_32F;
}

static int operation(const lks_matrix *matrix) {
    return matrix->transposed ? LKS_CUBLAS_OP_T : LKS_CUBLAS_OP_N;
}

static uint64_t address_in(const lks_gemm *gemm, const lks_matrix *matrix, const uint64_t *operands, int64_t round) {
    const size_t bytes = lks_dtype_bytes(matrix == &gemm->c ? gemm->result_dtype : gemm->dtype);
    return operands[matrix->buffer] + (uint64_t)(matrix->offset + round * matrix->round_stride) * bytes;
}

static void *describe_matrix(lks_gpu *gpu, int type, const lks_matrix *matrix, int rows, int columns) {
    void *layout = NULL;
    LKS_CU(gpu, cublasLtMatrixLayoutCreate, &layout, type, (uint64_t)(matrix->transposed ? columns : rows),
           (uint64_t)(matrix->transposed ? rows : columns), matrix->leading);
    return layout;
}

/* cuBLASLt's C, where our c is its D. */
static uint64_t prior_of(const product *p) {
    return p->gemm->is_bias ? p->c : p->addend;
}

/* If it splits the depth, it may not round the parts to a half type. */
static void *describe_wishes(lks_gpu *gpu, const product *p) {
    const uint64_t addresses[] = {p->a, p->b, prior_of(p), p->c}, workspace = gpu->blas_workspace.bytes;
    const uint32_t schemes = LKS_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    void *wishes = NULL;
    LKS_CU(gpu, cublasLtMatmulPreferenceCreate, &wishes);
    LKS_CU(gpu, cublasLtMatmulPreferenceSetAttribute, wishes, LKS_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace,
           sizeof workspace);
    if (lks_is_half(p->gemm->result_dtype))
        LKS_CU(gpu, cublasLtMatmulPreferenceSetAttribute, wishes, LKS_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
               &schemes, sizeof schemes);
    for (int i = 0; i < LKS_COUNT(addresses); i++) {
        const uint32_t alignment = UINT32_C(1) << __builtin_ctzll(addresses[i] | 256);
        LKS_CU(gpu, cublasLtMatmulPreferenceSetAttribute, wishes, LKS_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i,
               &alignment, sizeof alignment);
    }
    return wishes;
}

/* Gives false, having done nothing, if cuBLASLt has no algorithm for it. */
static bool multiply_and_add(lks_gpu *gpu, const product *p) {
    const lks_gemm *gemm = p->gemm;
    const int epilogue = gemm->is_bias ? LKS_CUBLASLT_EPILOGUE_BIAS : LKS_CUBLASLT_EPILOGUE_DEFAULT;
    const int settings[][2] = {{LKS_CUBLASLT_MATMUL_DESC_TRANSA, operation(&gemm->a)},
                               {LKS_CUBLASLT_MATMUL_DESC_TRANSB, operation(&gemm->b)},
                               {LKS_CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue}};
    void *call = NULL, *wishes = describe_wishes(gpu, p), *a = describe_matrix(gpu, p->type, &gemm->a, p->m, p->k);
    void *b = describe_matrix(gpu, p->type, &gemm->b, p->k, p->n);
    void *c = describe_matrix(gpu, p->result_type, &gemm->c, p->m, p->n);
    LKS_CU(gpu, cublasLtMatmulDescCreate, &call, p->compute, gemm->dtype == LKS_F64 ? LKS_CUDA_R_64F : LKS_CUDA_R_32F);
    for (int i = 0; i < LKS_COUNT(settings); i++)
        LKS_CU(gpu, cublasLtMatmulDescSetAttribute, call, settings[i][0], &settings[i][1], sizeof(int));
    if (gemm->is_bias)
        LKS_CU(gpu, cublasLtMatmulDescSetAttribute, call, LKS_CUBLASLT_MATMUL_DESC_BIAS_POINTER, &p->addend,
               sizeof p->addend);
    lks_lt_choice choice = {0};
    int found = 0;
    const int code = lks_gpu_ok(gpu) ? gpu->api->cublasLtMatmulAlgoGetHeuristic(gpu->lt, call, a, b, c, c, wishes, 1,
                                                                                &choice, &found)
                                     : 0;
    if (code != LKS_CUBLAS_STATUS_NOT_SUPPORTED) lks_gpu_note(gpu, "cublasLtMatmulAlgoGetHeuristic", code);
    const bool usable = code == 0 && found > 0 && choice.state == 0;
    if (usable)
        LKS_CU(gpu, cublasLtMatmul, gpu->lt, call, lks_scaling(gemm->dtype, true), p->a, a, p->b, b,
               lks_scaling(gemm->dtype, !gemm->is_bias), prior_of(p), c, p->c, c, choice.algorithm,
               gpu->blas_workspace.address, gpu->blas_workspace.bytes, gpu->stream);
    LKS_CU_FREE(gpu, cublasLtMatmulDescDestroy, call);
    LKS_CU_FREE(gpu, cublasLtMatmulPreferenceDestroy, wishes);
    LKS_CU_FREE(gpu, cublasLtMatrixLayoutDestroy, a);
    LKS_CU_FREE(gpu, cublasLtMatrixLayoutDestroy, b);
    LKS_CU_FREE(gpu, cublasLtMatrixLayoutDestroy, c);
    return usable;
}

/* For a product to be added to. A bias goes to each column as its product with 1, and never in TF32. */
static void start_with_addend(lks_gpu *gpu, const product *p) {
    static const size_t ones[] = {[LKS_F16] = offsetof(lks_ones, f16),
                                  [LKS_BF16] = offsetof(lks_ones, bf16),
                                  [LKS_F32] = offsetof(lks_ones, f32),
                                  [LKS_F64] = offsetof(lks_ones, f64)};
    const lks_dtype dtype = p->gemm->result_dtype;
    const int64_t leading = p->gemm->c.leading;
    if (p->gemm->is_bias)
        LKS_CU(gpu, cublasGemmStridedBatchedEx, gpu->blas, LKS_CUBLAS_OP_N, LKS_CUBLAS_OP_N, p->m, 1, 1,
               lks_scaling(dtype, true), p->addend, p->result_type, p->m, 0, gpu->ones + ones[dtype], p->result_type, 1,
               0, lks_scaling(dtype, false), p->c, p->result_type, p->m, leading, p->n, plain_compute(dtype),
               LKS_CUBLAS_GEMM_DEFAULT);
    else if (p->addend != p->c)
        LKS_CU(gpu, cuMemcpyDtoDAsync_v2, p->c, p->addend,
               (size_t)((p->n - 1) * leading + p->m) * lks_dtype_bytes(dtype), gpu->stream);
}

bool lks_call_gemm(lks_gpu *gpu, const lks_gemm *gemm, const uint64_t *operands, uint64_t scratch,
                   const lks_sizes *sizes) {
    static const int types[] = {[LKS_F16] = LKS_CUDA_R_16F,
                                [LKS_BF16] = LKS_CUDA_R_16BF,
                                [LKS_F32] = LKS_CUDA_R_32F,
                                [LKS_F64] = LKS_CUDA_R_64F};
    const lks_matrix *a = &gemm->a, *b = &gemm->b, *c = &gemm->c;
    const int64_t rounds = lks_dim_size(gemm->rounds, sizes);
    const uint64_t list_bytes = (uint64_t)gemm->capacity * sizeof(void *);
    const bool adds = gemm->addend >= 0;
    product p = {.gemm = gemm,
                 .m = (int)lks_dim_size(gemm->m, sizes),
                 .n = (int)lks_dim_size(gemm->n, sizes),
                 .k = (int)lks_dim_size(gemm->k, sizes),
                 .type = types[gemm->dtype],
                 .result_type = types[gemm->result_dtype],
                 .compute = plain_compute(gemm->dtype),
                 .c = address_in(gemm, c, operands, 0),
                 .addend = adds ? operands[gemm->addend] : 0};
    if (gpu->tf32 && gemm->dtype == LKS_F32) p.compute = LKS_CUBLAS_COMPUTE_32F_FAST_TF32;
    int count = 1;
    for (int i = 0; i < gemm->batch_axes; i++) count *= (int)lks_dim_size(gemm->batches[i], sizes);
    if (p.m == 0 || p.n == 0 || count == 0) return true;
    if (adds && (rounds == 0 || p.k == 0)) start_with_addend(gpu, &p);
    for (int64_t round = 0; round < rounds && p.k > 0; round++) {
        const void *alpha = lks_scaling(gemm->dtype, true), *beta = lks_scaling(gemm->dtype, adds || round > 0);
        p.a = address_in(gemm, a, operands, round);
        p.b = address_in(gemm, b, operands, round);
        if (adds && round == 0) {
            if (multiply_and_add(gpu, &p)) continue;
            start_with_addend(gpu, &p);
        }
        if (gemm->batch_axes > 1)
            LKS_CU(gpu, cublasGemmBatchedEx, gpu->blas, operation(a), operation(b), p.m, p.n, p.k, alpha, scratch,
                   p.type, (int)a->leading, scratch + list_bytes, p.type, (int)b->leading, beta,
                   scratch + 2 * list_bytes, p.result_type, (int)c->leading, count, p.compute, LKS_CUBLAS_GEMM_DEFAULT);
        else
            LKS_CU(gpu, cublasGemmStridedBatchedEx, gpu->blas, operation(a), operation(b), p.m, p.n, p.k, alpha, p.a,
                   p.type, (int)a->leading, a->batch_stride, p.b, p.type, (int)b->leading, b->batch_stride, beta, p.c,
                   p.result_type, (int)c->leading, c->batch_stride, count, p.compute, LKS_CUBLAS_GEMM_DEFAULT);
    }
    return adds || (rounds > 0 && p.k > 0);
}
