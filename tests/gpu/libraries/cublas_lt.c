/* cuBLASLt: a product with an epilogue, described by attributes and held to what its algorithm was chosen for. */
#include "tests/gpu/libraries/gemm.h"

#include <cublasLt.h>

#define ENTER(stream) SIM_ENTER("cublasLt", stream, CUBLAS_STATUS_INTERNAL_ERROR)
#define REQUIRE_VALUE(condition, ...) REQUIRE(condition, CUBLAS_STATUS_INVALID_VALUE, __VA_ARGS__)
#define REQUIRE_SUPPORT(condition, ...) REQUIRE(condition, CUBLAS_STATUS_NOT_SUPPORTED, __VA_ARGS__)

typedef struct {
    sim_object object;
    cublasComputeType_t compute;
    cudaDataType scale;
    int32_t op_a, op_b, epilogue, bias_type;
    const void *bias;
} operation;

typedef struct {
    sim_object object;
    uint32_t type, order;
    int32_t batch;
    int64_t rows, columns, leading, stride;
} layout;

typedef struct {
    sim_object object;
    uint64_t workspace_bytes;
    uint32_t alignment[4], reduction_schemes;
} preference;

/* Lives in a cublasLtMatmulAlgo_t. */
typedef struct {
    uint64_t signature, workspace_bytes;
    uint32_t alignment[4], bias_alignment;
    bool rounds_parts;
} algorithm;

static cublasStatus_t destroy(void *object, const char *kind) {
    REQUIRE_LIVE(object, kind, CUBLAS_STATUS_INVALID_VALUE);
    sim_destroy(object);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(void *field, size_t field_bytes, const void *value, size_t bytes) {
    REQUIRE_VALUE(value && bytes == field_bytes, "the attribute takes %zu bytes, not %zu", field_bytes, bytes);
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define ATTRIBUTE(name, field) \
    if (attribute == CUBLASLT_##name) return set(&(field), sizeof(field), value, bytes)

size_t cublasLtGetVersion(void) {
    SIM_ENTER("cublasLt", NULL, 0);
    return (size_t)(CUBLAS_VERSION - sim_is_older("cublasLt"));
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    SIM_ENTER("cublasLt", NULL, CUBLAS_STATUS_NOT_INITIALIZED);
    CUcontext context = NULL;
    if (sim_current(&context)) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = sim_create("cuBLASLt handle", context, sizeof(sim_object));
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    ENTER(NULL);
    return destroy(handle, "cuBLASLt handle");
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    ENTER(NULL);
    operation *created = sim_create("matmul descriptor", NULL, sizeof *created);
    *created = (operation){created->object, compute, scale, .epilogue = CUBLASLT_EPILOGUE_DEFAULT, .bias_type = -1};
    *handle = (void *)created;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    ENTER(NULL);
    operation *target = (void *)handle;
    REQUIRE_LIVE(target, "matmul descriptor", CUBLAS_STATUS_INVALID_VALUE);
    ATTRIBUTE(MATMUL_DESC_TRANSA, target->op_a);
    ATTRIBUTE(MATMUL_DESC_TRANSB, target->op_b);
    ATTRIBUTE(MATMUL_DESC_EPILOGUE, target->epilogue);
    ATTRIBUTE(MATMUL_DESC_BIAS_POINTER, target->bias);
    ATTRIBUTE(MATMUL_DESC_BIAS_DATA_TYPE, target->bias_type);
    return sim_refuse(CUBLAS_STATUS_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
    ENTER(NULL);
    return destroy(handle, "matmul descriptor");
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    ENTER(NULL);
    layout *created = sim_create("matrix layout", NULL, sizeof *created);
    *created = (layout){created->object, type, CUBLASLT_ORDER_COL, 1, (int64_t)rows, (int64_t)columns, leading, 0};
    *handle = (void *)created;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *value,
                                                size_t bytes) {
    ENTER(NULL);
    layout *target = (void *)handle;
    REQUIRE_LIVE(target, "matrix layout", CUBLAS_STATUS_INVALID_VALUE);
    ATTRIBUTE(MATRIX_LAYOUT_TYPE, target->type);
    ATTRIBUTE(MATRIX_LAYOUT_ORDER, target->order);
    ATTRIBUTE(MATRIX_LAYOUT_ROWS, target->rows);
    ATTRIBUTE(MATRIX_LAYOUT_COLS, target->columns);
    ATTRIBUTE(MATRIX_LAYOUT_LD, target->leading);
    ATTRIBUTE(MATRIX_LAYOUT_BATCH_COUNT, target->batch);
    ATTRIBUTE(MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, target->stride);
    return sim_refuse(CUBLAS_STATUS_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
    ENTER(NULL);
    return destroy(handle, "matrix layout");
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *handle) {
    ENTER(NULL);
    preference *created = sim_create("matmul preference", NULL, sizeof *created);
    *created = (preference){created->object, .alignment = {256, 256, 256, 256},
                            .reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK};
    *handle = (void *)created;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t bytes) {
    ENTER(NULL);
    preference *target = (void *)handle;
    REQUIRE_LIVE(target, "matmul preference", CUBLAS_STATUS_INVALID_VALUE);
    ATTRIBUTE(MATMUL_PREF_MAX_WORKSPACE_BYTES, target->workspace_bytes);
    ATTRIBUTE(MATMUL_PREF_REDUCTION_SCHEME_MASK, target->reduction_schemes);
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, target->alignment[0]);
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, target->alignment[1]);
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, target->alignment[2]);
    ATTRIBUTE(MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, target->alignment[3]);
    return sim_refuse(CUBLAS_STATUS_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
    ENTER(NULL);
    return destroy(handle, "matmul preference");
}

static cublasStatus_t describe(sim_gemm *gemm, cublasLtHandle_t handle, const operation *op,
                               const void *const layouts[4]) {
    REQUIRE_LIVE(handle, "cuBLASLt handle", CUBLAS_STATUS_NOT_INITIALIZED);
    REQUIRE_LIVE(op, "matmul descriptor", CUBLAS_STATUS_INVALID_VALUE);
    *gemm = (sim_gemm){.compute = op->compute, .relu = op->epilogue & CUBLASLT_EPILOGUE_RELU};
    sim_matrix *matrices[] = {&gemm->a, &gemm->b, &gemm->c, &gemm->d};
    for (int i = 0; i < 4; i++) {
        const layout *given = layouts[i];
        REQUIRE_LIVE(given, "matrix layout", CUBLAS_STATUS_INVALID_VALUE);
        REQUIRE_VALUE(given->rows > 0 && given->columns > 0, "%c is empty", 'A' + i);
        REQUIRE_VALUE(i == 0 || given->batch == gemm->batch, "the batch counts differ");
        REQUIRE_SUPPORT(given->order == CUBLASLT_ORDER_COL ||
                            (given->order == CUBLASLT_ORDER_ROW && op->epilogue == CUBLASLT_EPILOGUE_DEFAULT),
                        "%c has an order that this epilogue does not take", 'A' + i);
        const bool turned = (i == 0 && op->op_a != CUBLAS_OP_N) || (i == 1 && op->op_b != CUBLAS_OP_N);
        *matrices[i] = (sim_matrix){NULL,
                                    given->type,
                                    turned != (given->order == CUBLASLT_ORDER_ROW),
                                    turned ? given->columns : given->rows,
                                    turned ? given->rows : given->columns,
                                    given->leading,
                                    given->stride};
        gemm->batch = given->batch;
    }
    REQUIRE_VALUE(gemm->a.columns == gemm->b.rows && gemm->a.rows == gemm->d.rows &&
                      gemm->b.columns == gemm->d.columns && gemm->c.rows == gemm->d.rows &&
                      gemm->c.columns == gemm->d.columns,
                  "the shapes of the matrices do not fit together");
    REQUIRE_SUPPORT(op->scale == sim_scale_type(op->compute), "the scale type does not go with the compute type");
    REQUIRE_SUPPORT(op->epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
                        (op->epilogue && !(op->epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS)),
                    "epilogue %d is not simulated", op->epilogue);
    REQUIRE_SUPPORT(!(op->epilogue & CUBLASLT_EPILOGUE_BIAS) || op->bias_type == -1 ||
                        op->bias_type == (int)gemm->d.type,
                    "the bias must have the type of D");
    return sim_check_gemm(gemm);
}

/* What an algorithm is tied to. The sizes are free. */
static uint64_t signature_of(const sim_gemm *gemm, const operation *op) {
    const uint8_t parts[8] = {
        1, gemm->compute, gemm->a.type, gemm->d.type, gemm->a.transposed, gemm->b.transposed, op->epilogue};
    uint64_t signature = 0;
    memcpy(&signature, parts, sizeof signature);
    return signature;
}

/* The widest access, up to 16 bytes, that an address and the steps from it allow. */
static uint32_t alignment_of(uint64_t address, const sim_matrix *matrix) {
    const uint64_t element = !matrix ? 0 : matrix->type == CUDA_R_64F ? 8 : matrix->type == CUDA_R_32F ? 4 : 2;
    const uint64_t bits = 16 | address | (matrix ? (uint64_t)(matrix->leading | matrix->stride) * element : 0);
    return (uint32_t)(bits & -bits);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preferences, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int *returned) {
    ENTER(NULL);
    const operation *op = (void *)descriptor;
    const preference *wish = (void *)preferences;
    sim_gemm gemm;
    *returned = 0;
    TRY(describe(&gemm, handle, op, (const void *[]){a, b, c, d}));
    REQUIRE_LIVE(wish, "matmul preference", CUBLAS_STATUS_INVALID_VALUE);
    REQUIRE_VALUE(requested > 0, "no algorithm is requested");
    if (sim_knobs.heuristic_status >= 0) return (cublasStatus_t)sim_knobs.heuristic_status;
    /* It takes all that it is offered. */
    const algorithm chosen = {signature_of(&gemm, op),
                              wish->workspace_bytes,
                              {alignment_of(wish->alignment[0], &gemm.a), alignment_of(wish->alignment[1], &gemm.b),
                               alignment_of(wish->alignment[2], &gemm.c), alignment_of(wish->alignment[3], &gemm.d)},
                              alignment_of((uintptr_t)op->bias, NULL),
                              (gemm.d.type == CUDA_R_16F || gemm.d.type == CUDA_R_16BF) &&
                                  wish->reduction_schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE};
    results[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = chosen.workspace_bytes, .wavesCount = 1};
    memcpy(&results[0].algo, &chosen, sizeof chosen);
    *returned = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *given, void *workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
    ENTER(stream);
    const operation *op = (void *)descriptor;
    sim_gemm gemm;
    TRY(describe(&gemm, handle, op, (const void *[]){a_layout, b_layout, c_layout, d_layout}));
    REQUIRE_VALUE(a && b && d, "a matrix is null");
    REQUIRE_VALUE(c != d || (gemm.c.leading == gemm.d.leading && gemm.c.stride == gemm.d.stride),
                  "in place, C and D need one layout");
    REQUIRE_VALUE(op->bias || !(op->epilogue & CUBLASLT_EPILOGUE_BIAS), "the epilogue lacks its bias");
    REQUIRE_VALUE((uintptr_t)workspace % 256 == 0, "the workspace is not aligned to 256 bytes");
    gemm.a.address = a, gemm.b.address = b, gemm.c.address = c, gemm.d.address = d;
    gemm.bias = op->epilogue & CUBLASLT_EPILOGUE_BIAS ? op->bias : NULL;
    gemm.workspace = workspace;
    gemm.workspace_bytes = workspace_bytes;
    gemm.sums_wide = sim_rounds_otherwise("cublasLt");
    REQUIRE_SUPPORT(given || sim_knobs.heuristic_status < 0, "there is no algorithm for this product");
    algorithm chosen = {.signature = signature_of(&gemm, op)};
    if (given) memcpy(&chosen, given, sizeof chosen);
    REQUIRE_SUPPORT(chosen.signature == signature_of(&gemm, op),
                    "the algorithm was chosen for another kind of product");
    REQUIRE_VALUE(workspace_bytes >= chosen.workspace_bytes, "the algorithm needs a workspace of %lu bytes",
                  chosen.workspace_bytes);
    const sim_matrix *matrices[] = {&gemm.a, &gemm.b, &gemm.c, &gemm.d};
    for (int i = 0; i < 4; i++)
        REQUIRE_SUPPORT(alignment_of((uintptr_t)matrices[i]->address, matrices[i]) >= chosen.alignment[i],
                        "the algorithm was chosen for %c aligned to %u bytes", 'A' + i, chosen.alignment[i]);
    REQUIRE_SUPPORT(alignment_of((uintptr_t)gemm.bias, NULL) >= chosen.bias_alignment,
                    "the algorithm was chosen for a bias aligned to %u bytes", chosen.bias_alignment);
    gemm.rounds_parts = chosen.rounds_parts;
    return sim_enqueue_gemm(gemm, alpha, beta, stream, false, "lt");
}
