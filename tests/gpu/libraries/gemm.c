#include "tests/gpu/libraries/gemm.h"

#include "tests/gpu/libraries/tensor.h"

#include <math.h>

static lks_dtype dtype_of(cudaDataType type) {
    return type == CUDA_R_16F ? LKS_F16 : type == CUDA_R_16BF ? LKS_BF16 : type == CUDA_R_32F ? LKS_F32 : LKS_F64;
}

static sim_rounding rounding_of(cublasComputeType_t compute) {
    if (compute == CUBLAS_COMPUTE_32F_FAST_16F) return SIM_F16;
    if (sim_knobs.architecture < 80) return SIM_EXACT;
    return compute == CUBLAS_COMPUTE_32F_FAST_TF32   ? SIM_TF32
           : compute == CUBLAS_COMPUTE_32F_FAST_16BF ? SIM_BF16
                                                     : SIM_EXACT;
}

cudaDataType sim_scale_type(cublasComputeType_t compute) {
    if (compute == CUBLAS_COMPUTE_16F || compute == CUBLAS_COMPUTE_16F_PEDANTIC) return CUDA_R_16F;
    return compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC ? CUDA_R_64F : CUDA_R_32F;
}

/* The real floating-point rows of the table in cublasGemmEx's documentation. */
static bool is_supported(cublasComputeType_t compute, cudaDataType in, cudaDataType out) {
    switch (compute) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
        return (in == CUDA_R_16F || in == CUDA_R_16BF || in == CUDA_R_32F) && (out == in || out == CUDA_R_32F);
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return in == sim_scale_type(compute) && out == in;
    default: return false;
    }
}

cublasStatus_t sim_check_gemm(const sim_gemm *gemm) {
    const sim_matrix *matrices[] = {&gemm->a, &gemm->b, &gemm->c, &gemm->d};
    REQUIRE(gemm->batch >= 0, CUBLAS_STATUS_INVALID_VALUE, "the batch count is negative");
    for (int i = 0; i < COUNT(matrices); i++) {
        const sim_matrix *matrix = matrices[i];
        const int64_t stored_rows = matrix->transposed ? matrix->columns : matrix->rows;
        REQUIRE(matrix->rows >= 0 && matrix->columns >= 0, CUBLAS_STATUS_INVALID_VALUE, "%c has a negative size",
                'A' + i);
        REQUIRE(matrix->leading >= 1 && matrix->leading >= stored_rows, CUBLAS_STATUS_INVALID_VALUE,
                "the leading dimension of %c is %ld, below max(1, %ld)", 'A' + i, matrix->leading, stored_rows);
    }
    for (int i = 0; gemm->indirect && i < COUNT(matrices); i++)
        REQUIRE((uintptr_t)matrices[i]->address % 16 == 0, CUBLAS_STATUS_NOT_SUPPORTED,
                "the array of pointers to %c is not aligned to 16 bytes", 'A' + i);
    REQUIRE(gemm->a.type == gemm->b.type && gemm->c.type == gemm->d.type &&
                is_supported(gemm->compute, gemm->a.type, gemm->d.type),
            CUBLAS_STATUS_NOT_SUPPORTED, "compute type %d does not take types %d and %d to %d", gemm->compute,
            gemm->a.type, gemm->b.type, gemm->d.type);
    REQUIRE(gemm->a.type != CUDA_R_16BF || sim_knobs.architecture >= 80, CUBLAS_STATUS_NOT_SUPPORTED,
            "bf16 needs sm_80");
    REQUIRE(gemm->indirect || gemm->batch < 2 || gemm->d.stride || !gemm->d.rows || !gemm->d.columns,
            CUBLAS_STATUS_INVALID_VALUE, "the results of the batch overlap");
    return CUBLAS_STATUS_SUCCESS;
}

/* Pointers that only the device sees must have the alignment that the library infers from the sizes. */
static size_t assumed_alignment(const sim_gemm *gemm, const sim_matrix *matrix) {
    const int64_t k = gemm->a.columns, element = (int64_t)lks_dtype_bytes(dtype_of(matrix->type));
    for (int64_t bytes = 16; gemm->indirect && bytes >= 4; bytes /= 4)
        if (k * element % bytes == 0 && matrix->leading * element % bytes == 0) return (size_t)bytes;
    return 1;
}

/* Matrix `index` of the batch, with its columns as the tensor's rows. */
static bool view(sim_tensor *tensor, const char *what, const sim_gemm *gemm, const sim_matrix *matrix, int index) {
    const lks_dtype dtype = dtype_of(matrix->type);
    const bool planted = sim_knobs.wrong_leading_dimension && (matrix == &gemm->a || matrix == &gemm->b);
    *tensor = (sim_tensor){NULL, dtype, {1, 1, matrix->columns, matrix->rows}, {0, 0, 1, 1}};
    tensor->stride[2 + matrix->transposed] = matrix->leading - planted;
    if (!sim_count(tensor)) return true;
    if (gemm->indirect && !sim_reach("an array of pointers", matrix->address, (size_t)gemm->batch * sizeof(void *), 8))
        return false;
    tensor->address = gemm->indirect
                          ? ((const void *const *)matrix->address)[index]
                          : (const char *)matrix->address + index * matrix->stride * (int64_t)lks_dtype_bytes(dtype);
    return sim_reach_tensor(what, tensor, assumed_alignment(gemm, matrix));
}

static bool run_one(const sim_gemm *gemm, int index) {
    const int64_t m = gemm->d.rows, n = gemm->d.columns, k = gemm->a.columns;
    const size_t element = lks_dtype_bytes(dtype_of(gemm->d.type));
    sim_tensor a, b, c, d;
    if (!view(&a, "A", gemm, &gemm->a, index) || !view(&b, "B", gemm, &gemm->b, index) ||
        !view(&d, "the result", gemm, &gemm->d, index) || (gemm->beta != 0 && !view(&c, "C", gemm, &gemm->c, index)) ||
        (gemm->bias && !sim_reach("the bias", gemm->bias, (size_t)m * element, element)))
        return false;
    double *left = sim_load(&b, rounding_of(gemm->compute)), *right = sim_load(&a, rounding_of(gemm->compute));
    double *result = sim_zeroed(sim_count(&d) * sizeof *result);
    const int64_t first = gemm->rounds_parts ? k / 2 : 0, strides[] = {k, 1};
    const bool single = d.dtype != LKS_F64 && !gemm->sums_wide;
    if (gemm->alpha != 0 && first > 0) {
        sim_multiply(result, left, strides, right, n, m, first, single);
        for (int64_t i = 0; i < m * n; i++) {
            double rounded = 0;
            lks_set_float(d.dtype, &rounded, 0, result[i]);
            result[i] = lks_get_float(d.dtype, &rounded, 0);
        }
    }
    if (gemm->alpha != 0) sim_multiply(result, left + first, strides, right + first * m, n, m, k - first, single);
    sim_blend(result, gemm->alpha, gemm->beta, gemm->beta != 0 ? &c : &d);
    for (int64_t i = 0; gemm->bias && i < m * n; i++) result[i] += lks_get_float(d.dtype, gemm->bias, (size_t)(i % m));
    for (int64_t i = 0; gemm->relu && i < m * n; i++) result[i] = fmax(result[i], 0);
    sim_store(&d, result);
    free(left);
    free(right);
    free(result);
    return true;
}

static bool run_gemm(void *data) {
    const sim_gemm *gemm = data;
    bool sound = sim_use_workspace(gemm->workspace, gemm->workspace_bytes);
    for (int i = 0; sound && i < gemm->batch; i++) sound = run_one(gemm, i);
    return true;
}

cublasStatus_t sim_enqueue_gemm(sim_gemm gemm, const void *alpha, const void *beta, CUstream stream, bool allocates,
                                const char *name) {
    CUcontext context = NULL;
    TRY(sim_check_gemm(&gemm));
    REQUIRE(alpha && beta, CUBLAS_STATUS_INVALID_VALUE, "alpha or beta is null");
    if (sim_current(&context) || sim_resolve(&stream)) return CUBLAS_STATUS_EXECUTION_FAILED;
    REQUIRE(sim_context_of(stream) == context, CUBLAS_STATUS_EXECUTION_FAILED,
            "the stream is not of the current context");
    if (!gemm.batch || !gemm.d.rows || !gemm.d.columns) return CUBLAS_STATUS_SUCCESS;
    const int64_t traits[] = {gemm.d.rows,       gemm.d.columns,    gemm.a.columns, gemm.batch,   gemm.a.type,
                              gemm.a.transposed, gemm.b.transposed, gemm.indirect,  gemm.compute, gemm.bias != NULL};
    if (sim_set_up("cuBLAS", traits, COUNT(traits))) return CUBLAS_STATUS_EXECUTION_FAILED;
    gemm.alpha = lks_get_float(dtype_of(sim_scale_type(gemm.compute)), alpha, 0);
    gemm.beta = lks_get_float(dtype_of(sim_scale_type(gemm.compute)), beta, 0);
    const sim_job job = {"gemm",      name,
                         run_gemm,    &gemm,
                         sizeof gemm, allocates ? "the allocation nodes of a cuBLAS call that has no workspace" : NULL,
                         NULL};
    return sim_enqueue(stream, job) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
