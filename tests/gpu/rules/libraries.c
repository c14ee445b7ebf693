/* cuBLAS, cuBLASLt and cuDNN. */
#include "tests/gpu/rules/rules.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn.h>

static const float one = 1, zero = 0;
static cublasHandle_t blas;
static cudnnHandle_t dnn;

static void start_libraries(void) {
    start();
    OK(cublasCreate(&blas));
    OK(cublasSetStream(blas, stream));
    OK(cudnnCreate(&dnn));
    OK(cudnnSetStream(dnn, stream));
}

/* Small integers, whose sums are exact. */
static float *sample(float *values, int count, int seed) {
    for (int i = 0; i < count; i++) values[i] = (float)((i * i + seed * i) % 11 - 5);
    return upload(values, (size_t)count * sizeof *values);
}

static cublasStatus_t product_of_one(const void *a, cudaDataType in, void *c, cudaDataType out,
                                     cublasComputeType_t compute) {
    return cublasGemmStridedBatchedEx(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, a, in, 1, 0, a, in, 1, 0, &zero, c,
                                      out, 1, 0, 1, compute, CUBLAS_GEMM_DEFAULT);
}

START_TEST(products_follow_the_definition_unless_a_fault_is_planted) {
    enum { M = 3, N = 5, K = 70, LD = 72, SIZE = LD * LD };
    const bool turn_a = _i & 1, turn_b = _i & 2, planted = _i & 4;
    if (planted) KNOB("WRONG_LD", "1");
    start_libraries();
    static float a[2 * SIZE], b[SIZE], c[2 * SIZE], result[2 * SIZE];
    float *out = sample(c, 2 * SIZE, 3);
    OK(cublasGemmStridedBatchedEx(blas, turn_a, turn_b, M, N, K, &(float){2}, sample(a, 2 * SIZE, 1), CUDA_R_32F, LD,
                                  SIZE, sample(b, SIZE, 2), CUDA_R_32F, LD, 0, &one, out, CUDA_R_32F, LD, SIZE, 2,
                                  CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    download(result, out, sizeof result);
    int wrong = 0;
    for (int at = 0; at < 2 * SIZE; at++) {
        const int i = at % LD, j = at % SIZE / LD;
        for (int l = 0; i < M && j < N && l < K; l++)
            c[at] += 2 * a[at / SIZE * SIZE + (turn_a ? i * LD + l : l * LD + i)] * b[turn_b ? l * LD + j : j * LD + l];
        wrong += c[at] != result[at];
    }
    ck_assert_int_eq(wrong > 0, planted);
}

START_TEST(types_follow_the_table_and_tf32_rounds) {
    start_libraries();
    float *x = FLOATS(1 + 0x1p-11F + 0x1p-12F), *out = allocate(4);
    const void *three = upload(&(uint16_t){0x4040}, 2);
    OK(product_of_one(x, CUDA_R_32F, out, CUDA_R_32F, CUBLAS_COMPUTE_32F));
    ck_assert_float_lt(fetch(out), 1 + 0x1p-9F);
    OK(cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH));
    OK(product_of_one(x, CUDA_R_32F, out, CUDA_R_32F, CUBLAS_COMPUTE_32F));
    ck_assert_float_eq(fetch(out), 1 + 0x1p-9F + 0x1p-20F);
    OK(product_of_one(three, CUDA_R_16BF, out, CUDA_R_32F, CUBLAS_COMPUTE_32F));
    ck_assert_float_eq(fetch(out), 9);
    REFUSED(product_of_one(x, CUDA_R_32F, out, CUDA_R_16F, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_NOT_SUPPORTED,
            "does not take");
    REFUSED(product_of_one(x, CUDA_R_16F, out, CUDA_R_16F, CUBLAS_COMPUTE_32F_FAST_TF32), CUBLAS_STATUS_NOT_SUPPORTED,
            "does not take");
}

START_TEST(pointer_arrays_lie_on_the_device_and_are_aligned) {
    start_libraries();
    float *x = FLOATS(1, 2, 3, 4, 5), *out = allocate(4);
    _Alignas(16) const void *host[] = {x, NULL, x + 1, NULL, out};
    void *const *device = upload(host, sizeof host);
#define DOT(a, lda)                                                                                               \
    cublasGemmBatchedEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 4, &one, (const void *const *)(a), CUDA_R_32F, lda, \
                        (const void *const *)device, CUDA_R_32F, 4, &zero, device + 4, CUDA_R_32F, 1, 1,          \
                        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)
    OK(DOT(device, 4));
    ck_assert_float_eq(fetch(out), 30);
    REFUSED(DOT(device, 3), CUBLAS_STATUS_INVALID_VALUE, "leading dimension of A");
    REFUSED(DOT(device + 1, 4), CUBLAS_STATUS_NOT_SUPPORTED, "array of pointers to A");
    OK(DOT(_i ? (const void *)host : device + 2, 4));
    REFUSED(cuStreamSynchronize(stream), _i ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_ERROR_MISALIGNED_ADDRESS,
            _i ? "array of pointers (" : "A at");
}

static void any_product(void) {
    OK(product_of_one(NULL, CUDA_R_32F, NULL, CUDA_R_32F, CUBLAS_COMPUTE_32F));
}

START_TEST(a_body_needs_a_workspace_set_after_the_stream) {
    start_libraries();
    OK(cublasSetStream(blas, side));
    OK(cublasSetWorkspace(blas, allocate(4096), 4096));
    any_product();
    OK(instantiate_as_body(any_product));
    OK(cublasSetStream(blas, side));
    REFUSED(instantiate_as_body(any_product), CUDA_ERROR_NOT_SUPPORTED, "allocation nodes");
}

START_TEST(a_capture_takes_only_work_that_the_library_has_met) {
    start_libraries();
    any_product();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    any_product();
    REFUSED(product_of_one(NULL, CUDA_R_16F, NULL, CUDA_R_16F, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_EXECUTION_FAILED,
            "first meets this work");
    ck_assert_int_eq(cuStreamEndCapture(stream, &(CUgraph){NULL}), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

START_TEST(another_card_or_release_rounds_otherwise) {
    if (_i == 1) KNOB("SMALL_DEVICE", "0");
    if (_i == 2) KNOB("OLDER", "cublas");
    start_libraries();
    float *x = FLOATS(1, 0x1p-12F, 0x1p-12F), *out = allocate(4);
    OK(cublasGemmStridedBatchedEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 1, 1, 3, &one, x, CUDA_R_32F, 3, 0, x, CUDA_R_32F, 3,
                                  0, &zero, out, CUDA_R_32F, 1, 0, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    ck_assert_float_eq(fetch(out), _i ? 1 + 0x1p-23F : 1);
}

START_TEST(an_epilogue_holds_to_what_its_algorithm_was_chosen_for) {
    start();
    cublasLtHandle_t lt = NULL;
    cublasLtMatmulDesc_t op = NULL;
    cublasLtMatrixLayout_t column = NULL, scalar = NULL;
    cublasLtMatmulPreference_t preference = NULL;
    cublasLtMatmulHeuristicResult_t found;
    float *a = FLOATS(1, -2, 3, -4, 5), *bias = FLOATS(1, 1, 1, 20), *out = allocate(16), result[4] = {0};
    OK(cublasLtCreate(&lt));
    OK(cublasLtMatmulDescCreate(&op, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    OK(cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_EPILOGUE, &(uint32_t){CUBLASLT_EPILOGUE_RELU_BIAS}, 4));
    REFUSED(cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 4),
            CUBLAS_STATUS_INVALID_VALUE, "8 bytes");
    OK(cublasLtMatmulDescSetAttribute(op, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
    OK(cublasLtMatrixLayoutCreate(&column, CUDA_R_32F, 4, 1, 4));
    OK(cublasLtMatrixLayoutCreate(&scalar, CUDA_R_32F, 1, 1, 1));
    OK(cublasLtMatmulPreferenceCreate(&preference));
    if (_i)
        OK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &(uint32_t){4},
                                                4));
    OK(cublasLtMatmulAlgoGetHeuristic(lt, op, column, scalar, column, column, preference, 1, &found, &(int){0}));
#define MATMUL(a_at)                                                                                                 \
    cublasLtMatmul(lt, op, &one, a_at, column, a + 2, scalar, &zero, out, column, out, column, &found.algo, NULL, 0, \
                   stream)
    OK(MATMUL(a));
    download(result, out, sizeof result);
    for (int i = 0; i < 4; i++) ck_assert_float_eq(result[i], ((float[]){4, 0, 10, 8})[i]);
    ck_assert_int_eq(MATMUL(a + 1), _i ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED);
}

/* Two groups, with another padding, stride and dilation on each axis. */
enum {
    IMAGES = 3,
    CHANNELS = 4,
    HEIGHT = 6,
    WIDTH = 5,
    FILTERS = 6,
    ROWS = 3,
    COLUMNS = 2,
    OUT_HEIGHT = 3,
    OUT_WIDTH = 3
};
enum {
    X_COUNT = IMAGES * CHANNELS * HEIGHT * WIDTH,
    W_COUNT = FILTERS * 2 * ROWS * COLUMNS,
    Y_COUNT = IMAGES * FILTERS * 9
};

static cudnnTensorDescriptor_t x_shape, y_shape;
static cudnnFilterDescriptor_t w_shape;
static cudnnConvolutionDescriptor_t window;

static void describe_convolution(cudnnTensorFormat_t format) {
    start_libraries();
    OK(cudnnCreateTensorDescriptor(&x_shape));
    OK(cudnnCreateTensorDescriptor(&y_shape));
    OK(cudnnCreateFilterDescriptor(&w_shape));
    OK(cudnnCreateConvolutionDescriptor(&window));
    OK(cudnnSetTensor4dDescriptor(x_shape, format, CUDNN_DATA_FLOAT, IMAGES, CHANNELS, HEIGHT, WIDTH));
    OK(cudnnSetTensor4dDescriptor(y_shape, format, CUDNN_DATA_FLOAT, IMAGES, FILTERS, OUT_HEIGHT, OUT_WIDTH));
    OK(cudnnSetFilter4dDescriptor(w_shape, CUDNN_DATA_FLOAT, format, FILTERS, 2, ROWS, COLUMNS));
    OK(cudnnSetConvolution2dDescriptor(window, 1, 0, 2, 1, 1, 2, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    OK(cudnnSetConvolutionGroupCount(window, 2));
}

static int place(bool last, int n, int c, int channels, int spot, int spots) {
    return last ? (n * spots + spot) * channels + c : (n * channels + c) * spots + spot;
}

START_TEST(convolutions_follow_the_definition) {
    describe_convolution(_i ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW);
    static float x[X_COUNT], w[W_COUNT], dy[Y_COUNT], expected[3][X_COUNT], results[3][X_COUNT];
    const float *on_x = sample(x, X_COUNT, 1), *on_w = sample(w, W_COUNT, 2), *on_dy = sample(dy, Y_COUNT, 3);
    for (int i = 0; i < Y_COUNT * 2 * ROWS * COLUMNS; i++) {
        const int tap = i % 6, c = i / 6 % 2, spot = i / 12 % 9, k = i / 108 % FILTERS, n = i / 108 / FILTERS;
        const int row = spot / 3 * 2 + tap / COLUMNS - 1, column = spot % 3 + tap % COLUMNS * 2;
        if (row < 0 || row >= HEIGHT) continue;
        const int at_x = place(_i, n, k / 3 * 2 + c, CHANNELS, row * WIDTH + column, HEIGHT * WIDTH);
        const int at_w = place(_i, k, c, 2, tap, 6), at_y = place(_i, n, k, FILTERS, spot, 9);
        expected[0][at_y] += x[at_x] * w[at_w];
        expected[1][at_x] += dy[at_y] * w[at_w];
        expected[2][at_w] += dy[at_y] * x[at_x];
    }
    float(*out)[X_COUNT] = upload(results, sizeof results);
    void *space = allocate(4096);
    OK(cudnnConvolutionForward(dnn, &one, x_shape, on_x, w_shape, on_w, window, 1, space, 4096, &zero, y_shape,
                               out[0]));
    OK(cudnnConvolutionBackwardData(dnn, &one, w_shape, on_w, y_shape, on_dy, window, 1, space, 4096, &zero, x_shape,
                                    out[1]));
    OK(cudnnConvolutionBackwardFilter(dnn, &one, x_shape, on_x, y_shape, on_dy, window, 1, space, 4096, &zero, w_shape,
                                      out[2]));
    download(results, out, sizeof results);
    for (int i = 0; i < 3 * X_COUNT; i++)
        ck_assert_float_eq(results[i / X_COUNT][i % X_COUNT], expected[i / X_COUNT][i % X_COUNT]);
}

START_TEST(the_defaults_are_neither_exact_nor_repeatable) {
    describe_convolution(CUDNN_TENSOR_NHWC);
    float x[X_COUNT], runs[3][W_COUNT], *out = allocate(sizeof runs);
    for (int i = 0; i < X_COUNT; i++) x[i] = sinf((float)i);
    const float *in = upload(x, sizeof x);
    cudnnConvolutionBwdFilterAlgoPerf_t ranked[2];
    OK(cudnnGetConvolutionBackwardFilterAlgorithm_v7(dnn, x_shape, y_shape, window, w_shape, 2, &(int){0}, ranked));
    ck_assert(ranked[0].determinism == CUDNN_NON_DETERMINISTIC && ranked[1].determinism == CUDNN_DETERMINISTIC);
    for (size_t run = 0; run < 3; run++) {
        if (run == 1) OK(cudnnSetConvolutionMathType(window, CUDNN_FMA_MATH));
        OK(cudnnConvolutionBackwardFilter(dnn, &one, x_shape, in, y_shape, in, window, ranked[_i].algo, allocate(4096),
                                          ranked[_i].memory, &zero, w_shape, out + run * W_COUNT));
    }
    download(runs, out, sizeof runs);
    float from_tf32 = 0, from_order = 0;
    for (int i = 0; i < W_COUNT; i++) {
        from_tf32 = fmaxf(from_tf32, fabsf(runs[0][i] - runs[1][i]));
        from_order = fmaxf(from_order, fabsf(runs[1][i] - runs[2][i]));
    }
    ck_assert(from_tf32 > 1e-4 && from_order < 1e-5);
    ck_assert_int_eq(from_order == 0, _i);
}

START_TEST(convolutions_are_checked) {
    describe_convolution(CUDNN_TENSOR_NHWC);
    void *any = allocate(4096);
    size_t bytes = 0;
#define MEASURE() cudnnGetConvolutionForwardWorkspaceSize(dnn, x_shape, w_shape, window, y_shape, 1, &bytes)
    OK(MEASURE());
    REFUSED(
        cudnnConvolutionForward(dnn, &one, x_shape, any, w_shape, any, window, 1, any, bytes - 1, &zero, y_shape, any),
        CUDNN_STATUS_BAD_PARAM, "needs a workspace");
    REFUSED(cudnnSetTensor4dDescriptor(y_shape, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 0, 1, 1, 1),
            CUDNN_STATUS_BAD_PARAM, "positive");
    OK(cudnnSetTensor4dDescriptor(y_shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, IMAGES, FILTERS, OUT_HEIGHT,
                                  OUT_WIDTH));
    REFUSED(MEASURE(), CUDNN_STATUS_NOT_SUPPORTED, "packed NHWC");
    OK(cudnnSetTensor4dDescriptor(y_shape, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, IMAGES, FILTERS, OUT_HEIGHT + 1,
                                  OUT_WIDTH));
    REFUSED(MEASURE(), CUDNN_STATUS_BAD_PARAM, "height");
}

START_TEST(libraries_can_be_absent) {
    KNOB("ABSENT", "cublasLt,cudnn");
    start();
    OK(cublasCreate(&blas));
    ck_assert_int_eq(cublasLtCreate(&(cublasLtHandle_t){NULL}), CUBLAS_STATUS_NOT_INITIALIZED);
    ck_assert_int_eq(cudnnCreate(&dnn), CUDNN_STATUS_NOT_INITIALIZED);
}

TCase *library_rules(void) {
    TCase *rules = tcase_create("libraries");
    tcase_add_loop_test(rules, products_follow_the_definition_unless_a_fault_is_planted, 0, 8);
    tcase_add_test(rules, types_follow_the_table_and_tf32_rounds);
    tcase_add_loop_test(rules, pointer_arrays_lie_on_the_device_and_are_aligned, 0, 2);
    tcase_add_test(rules, a_body_needs_a_workspace_set_after_the_stream);
    tcase_add_test(rules, a_capture_takes_only_work_that_the_library_has_met);
    tcase_add_loop_test(rules, another_card_or_release_rounds_otherwise, 0, 3);
    tcase_add_loop_test(rules, an_epilogue_holds_to_what_its_algorithm_was_chosen_for, 0, 2);
    tcase_add_loop_test(rules, convolutions_follow_the_definition, 0, 2);
    tcase_add_loop_test(rules, the_defaults_are_neither_exact_nor_repeatable, 0, 2);
    tcase_add_test(rules, convolutions_are_checked);
    tcase_add_test(rules, libraries_can_be_absent);
    return rules;
}
