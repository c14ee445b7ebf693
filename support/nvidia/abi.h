/* As much of NVIDIA's binary interfaces as we use, so that the project builds without the toolkit. Handles are
 * pointers, enumerations are ints, and a device address is 64 bits. tests/runtime/cuda/abi.c holds this against the
 * headers. */
#ifndef LKS_SUPPORT_NVIDIA_ABI_H
#define LKS_SUPPORT_NVIDIA_ABI_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define LKS_NVIDIA_CONSTANTS(X)                                                                                        \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2) X(CUDA_ERROR_NO_DEVICE, 100) X(CUDA_ERROR_NOT_READY, 600)                           \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)            \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)            \
    X(CU_STREAM_NON_BLOCKING, 1) X(CU_EVENT_DISABLE_TIMING, 2) X(CU_MEMHOSTALLOC_PORTABLE, 1)                          \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) X(CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)                                 \
    X(CU_GRAPH_NODE_TYPE_CONDITIONAL, 13) X(CU_GRAPH_COND_TYPE_IF, 0) X(CU_GRAPH_COND_TYPE_WHILE, 1)                   \
    X(CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY, 8)                                                                \
    X(CUDA_R_32F, 0) X(CUDA_R_64F, 1) X(CUDA_R_16F, 2) X(CUDA_R_16BF, 14)                                              \
    X(CUBLAS_OP_N, 0) X(CUBLAS_OP_T, 1) X(CUBLAS_GEMM_DEFAULT, -1) X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                  \
    X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)                                                            \
    X(CUBLAS_COMPUTE_32F, 68) X(CUBLAS_COMPUTE_64F, 70) X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                            \
    X(CUBLASLT_MATMUL_DESC_TRANSA, 3) X(CUBLASLT_MATMUL_DESC_TRANSB, 4) X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)            \
    X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8) X(CUBLASLT_EPILOGUE_DEFAULT, 1) X(CUBLASLT_EPILOGUE_BIAS, 4)               \
    X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                      \
    X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1) X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)                    \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6) X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)                  \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)                                                                   \
    X(CUDNN_DATA_FLOAT, 0) X(CUDNN_DATA_HALF, 2) X(CUDNN_DATA_BFLOAT16, 9)                                             \
    X(CUDNN_TENSOR_NHWC, 1) X(CUDNN_CROSS_CORRELATION, 1) X(CUDNN_DETERMINISTIC, 1)                                    \
    X(CUDNN_TENSOR_OP_MATH, 1) X(CUDNN_FMA_MATH, 3)                                                                    \
    X(CUDNN_ATTR_ENGINECFG_ENGINE, 300) X(CUDNN_ATTR_ENGINEHEUR_MODE, 200)                                             \
    X(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201) X(CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                                \
    X(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303) X(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)                          \
    X(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400) X(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)                          \
    X(CUDNN_ATTR_MATMUL_COMP_TYPE, 1500) X(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                                      \
    X(CUDNN_ATTR_OPERATIONGRAPH_OPS, 801) X(CUDNN_ATTR_OPERATION_MATMUL_ADESC, 1520)                                   \
    X(CUDNN_ATTR_OPERATION_MATMUL_BDESC, 1521) X(CUDNN_ATTR_OPERATION_MATMUL_CDESC, 1522)                              \
    X(CUDNN_ATTR_OPERATION_MATMUL_DESC, 1523) X(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, 752)                             \
    X(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750) X(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, 758)                  \
    X(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, 751) X(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, 753)                          \
    X(CUDNN_ATTR_OPERATION_REDUCTION_DESC, 1612) X(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, 1610)                         \
    X(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, 1611) X(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, 2200)                          \
    X(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, 2201) X(CUDNN_ATTR_POINTWISE_AXIS, 9) X(CUDNN_ATTR_POINTWISE_MATH_PREC, 1)   \
    X(CUDNN_ATTR_POINTWISE_MODE, 0) X(CUDNN_ATTR_REDUCTION_COMP_TYPE, 1601) X(CUDNN_ATTR_REDUCTION_OPERATOR, 1600)     \
    X(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900) X(CUDNN_ATTR_TENSOR_DATA_TYPE, 901) X(CUDNN_ATTR_TENSOR_DIMENSIONS, 902)  \
    X(CUDNN_ATTR_TENSOR_IS_BY_VALUE, 908) X(CUDNN_ATTR_TENSOR_IS_VIRTUAL, 907) X(CUDNN_ATTR_TENSOR_STRIDES, 903)       \
    X(CUDNN_ATTR_TENSOR_UNIQUE_ID, 906) X(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)                                 \
    X(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000) X(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)                             \
    X(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3) X(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                                 \
    X(CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2) X(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                                \
    X(CUDNN_BACKEND_MATMUL_DESCRIPTOR, 18) X(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                              \
    X(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, 19) X(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)               \
    X(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, 22) X(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, 31)              \
    X(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, 0) X(CUDNN_BACKEND_REDUCTION_DESCRIPTOR, 21)                                 \
    X(CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17) X(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16) X(CUDNN_DATA_BOOLEAN, 11)      \
    X(CUDNN_DATA_INT32, 4) X(CUDNN_HEUR_MODE_A, 3) X(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)                         \
    X(CUDNN_POINTWISE_ADD, 0) X(CUDNN_POINTWISE_BINARY_SELECT, 601) X(CUDNN_POINTWISE_CMP_GE, 303)                     \
    X(CUDNN_POINTWISE_DIV, 6) X(CUDNN_POINTWISE_EXP, 13) X(CUDNN_POINTWISE_GEN_INDEX, 501) X(CUDNN_POINTWISE_LOG, 15)  \
    X(CUDNN_POINTWISE_MUL, 1) X(CUDNN_POINTWISE_SUB, 9) X(CUDNN_REDUCE_TENSOR_ADD, 0) X(CUDNN_REDUCE_TENSOR_MAX, 3)    \
    X(CUDNN_TYPE_BACKEND_DESCRIPTOR, 15) X(CUDNN_TYPE_BOOLEAN, 2) X(CUDNN_TYPE_DATA_TYPE, 1) X(CUDNN_TYPE_HANDLE, 0)   \
    X(CUDNN_TYPE_HEUR_MODE, 8) X(CUDNN_TYPE_INT64, 3) X(CUDNN_TYPE_NUMERICAL_NOTE, 11)                                 \
    X(CUDNN_TYPE_POINTWISE_MODE, 14) X(CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 18) X(CUDNN_TYPE_VOID_PTR, 6)               \
    X(ncclInProgress, 7) X(ncclSum, 0) X(ncclUint8, 1) X(ncclInt32, 2) X(ncclInt64, 4) X(ncclFloat32, 7)               \
    X(ncclFloat64, 8)

enum {
#define LKS_NVIDIA_CONSTANT(name, value) LKS_##name = (value),
    LKS_NVIDIA_CONSTANTS(LKS_NVIDIA_CONSTANT)
#undef LKS_NVIDIA_CONSTANT
};

typedef struct lks_uuid {
    char bytes[16];
} lks_uuid;

/* CUgraphNodeParams, for a conditional node. */
typedef struct lks_conditional_node {
    int type, unused[3];
    unsigned long long handle;
    int kind;
    unsigned bodies;
    void **graphs, *context;
    long long padding[26];
} lks_conditional_node;

/* cublasLtMatmulHeuristicResult_t. */
typedef struct lks_lt_choice {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int state, unused[5];
} lks_lt_choice;

/* cudnnConvolutionFwdAlgoPerf_t and its two siblings. */
typedef struct lks_dnn_choice {
    int algorithm, status;
    float time;
    size_t workspace_bytes;
    int determinism, math, unused[3];
} lks_dnn_choice;

typedef struct lks_nccl_id {
    char bytes[128];
} lks_nccl_id;

/* ncclConfig_t as of version 2.17. Later versions take it by its size and number. */
typedef struct lks_nccl_config {
    size_t size;
    unsigned magic, version;
    int blocking, cluster_size, least_blocks, most_blocks;
    const char *network;
} lks_nccl_config;

/* For a communicator that never blocks, with NCCL's own choice of the rest. */
#define LKS_NCCL_CONFIG {sizeof(lks_nccl_config), 0xcafebeef, 21700, 0, INT_MIN, INT_MIN, INT_MIN, NULL}

/* X(result, name, parameters). Each name is the one that the library exports, with its version. */
#define LKS_DRIVER_FUNCTIONS(X)                                                                                        \
    X(int, cuInit, (unsigned))                                                                                         \
    X(int, cuDriverGetVersion, (int *))                                                                                \
    X(int, cuGetErrorName, (int, const char **))                                                                       \
    X(int, cuGetErrorString, (int, const char **))                                                                     \
    X(int, cuDeviceGetCount, (int *))                                                                                  \
    X(int, cuDeviceGet, (int *, int))                                                                                  \
    X(int, cuDeviceGetName, (char *, int, int))                                                                        \
    X(int, cuDeviceGetUuid_v2, (lks_uuid *, int))                                                                      \
    X(int, cuDeviceGetPCIBusId, (char *, int, int))                                                                    \
    X(int, cuDeviceGetAttribute, (int *, int, int))                                                                    \
    X(int, cuDeviceTotalMem_v2, (size_t *, int))                                                                       \
    X(int, cuDevicePrimaryCtxRetain, (void **, int))                                                                   \
    X(int, cuDevicePrimaryCtxRelease_v2, (int))                                                                        \
    X(int, cuCtxPushCurrent_v2, (void *))                                                                              \
    X(int, cuCtxPopCurrent_v2, (void **))                                                                              \
    X(int, cuMemAlloc_v2, (uint64_t *, size_t))                                                                        \
    X(int, cuMemFree_v2, (uint64_t))                                                                                   \
    X(int, cuMemGetInfo_v2, (size_t *, size_t *))                                                                      \
    X(int, cuMemHostAlloc, (void **, size_t, unsigned))                                                                \
    X(int, cuMemFreeHost, (void *))                                                                                    \
    X(int, cuMemcpyAsync, (uint64_t, uint64_t, size_t, void *))                                                        \
    X(int, cuMemcpyHtoDAsync_v2, (uint64_t, const void *, size_t, void *))                                             \
    X(int, cuMemcpyDtoHAsync_v2, (void *, uint64_t, size_t, void *))                                                   \
    X(int, cuMemcpyDtoDAsync_v2, (uint64_t, uint64_t, size_t, void *))                                                 \
    X(int, cuMemsetD8Async, (uint64_t, unsigned char, size_t, void *))                                                 \
    X(int, cuModuleLoadData, (void **, const void *))                                                                  \
    X(int, cuModuleUnload, (void *))                                                                                   \
    X(int, cuModuleGetFunction, (void **, void *, const char *))                                                       \
    X(int, cuFuncSetAttribute, (void *, int, int))                                                                     \
    X(int, cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,      \
                            void **, void **))                                                                         \
    X(int, cuStreamCreateWithPriority, (void **, unsigned, int))                                                       \
    X(int, cuStreamDestroy_v2, (void *))                                                                               \
    X(int, cuStreamSynchronize, (void *))                                                                              \
    X(int, cuStreamQuery, (void *))                                                                                    \
    X(int, cuStreamWaitEvent, (void *, void *, unsigned))                                                              \
    X(int, cuEventCreate, (void **, unsigned))                                                                         \
    X(int, cuEventRecord, (void *, void *))                                                                            \
    X(int, cuEventQuery, (void *))                                                                                     \
    X(int, cuEventSynchronize, (void *))                                                                               \
    X(int, cuEventElapsedTime, (float *, void *, void *))                                                              \
    X(int, cuEventDestroy_v2, (void *))                                                                                \
    X(int, cuStreamBeginCapture_v2, (void *, int))                                                                     \
    X(int, cuStreamBeginCaptureToGraph, (void *, void *, void *const *, const void *, size_t, int))                    \
    X(int, cuStreamEndCapture, (void *, void **))                                                                      \
    X(int, cuStreamGetCaptureInfo_v3, (void *, int *, uint64_t *, void **, void *const **, const void **, size_t *))   \
    X(int, cuStreamUpdateCaptureDependencies_v2, (void *, void **, const void *, size_t, unsigned))                    \
    X(int, cuGraphConditionalHandleCreate, (uint64_t *, void *, void *, unsigned, unsigned))                           \
    X(int, cuGraphAddNode_v2, (void **, void *, void *const *, const void *, size_t, lks_conditional_node *))          \
    X(int, cuGraphInstantiateWithFlags, (void **, void *, unsigned long long))                                         \
    X(int, cuGraphLaunch, (void *, void *))                                                                            \
    X(int, cuGraphExecDestroy, (void *))                                                                               \
    X(int, cuGraphDestroy, (void *))

#define LKS_NVRTC_FUNCTIONS(X)                                                                                         \
    X(int, nvrtcVersion, (int *, int *))                                                                               \
    X(int, nvrtcGetNumSupportedArchs, (int *))                                                                         \
    X(int, nvrtcGetSupportedArchs, (int *))                                                                            \
    X(const char *, nvrtcGetErrorString, (int))                                                                        \
    X(int, nvrtcCreateProgram, (void **, const char *, const char *, int, const char *const *, const char *const *))   \
    X(int, nvrtcCompileProgram, (void *, int, const char *const *))                                                    \
    X(int, nvrtcGetProgramLogSize, (void *, size_t *))                                                                 \
    X(int, nvrtcGetProgramLog, (void *, char *))                                                                       \
    X(int, nvrtcGetCUBINSize, (void *, size_t *))                                                                      \
    X(int, nvrtcGetCUBIN, (void *, char *))                                                                            \
    X(int, nvrtcGetPTXSize, (void *, size_t *))                                                                        \
    X(int, nvrtcGetPTX, (void *, char *))                                                                              \
    X(int, nvrtcDestroyProgram, (void **))

#define LKS_BLAS_FUNCTIONS(X)                                                                                          \
    X(const char *, cublasGetStatusString, (int))                                                                      \
    X(int, cublasCreate_v2, (void **))                                                                                 \
    X(int, cublasDestroy_v2, (void *))                                                                                 \
    X(int, cublasGetVersion_v2, (void *, int *))                                                                       \
    X(int, cublasSetStream_v2, (void *, void *))                                                                       \
    X(int, cublasSetWorkspace_v2, (void *, uint64_t, size_t))                                                          \
    X(int, cublasSetMathMode, (void *, int))                                                                           \
    X(int, cublasGemmStridedBatchedEx, (void *, int, int, int, int, int, const void *, uint64_t, int, int, long long,  \
                                        uint64_t, int, int, long long, const void *, uint64_t, int, int, long long,    \
                                        int, int, int))                                                                \
    X(int, cublasGemmBatchedEx, (void *, int, int, int, int, int, const void *, uint64_t, int, int, uint64_t, int,     \
                                 int, const void *, uint64_t, int, int, int, int, int))

#define LKS_LT_FUNCTIONS(X)                                                                                            \
    X(size_t, cublasLtGetVersion, (void))                                                                              \
    X(int, cublasLtCreate, (void **))                                                                                  \
    X(int, cublasLtDestroy, (void *))                                                                                  \
    X(int, cublasLtMatmulDescCreate, (void **, int, int))                                                              \
    X(int, cublasLtMatmulDescSetAttribute, (void *, int, const void *, size_t))                                        \
    X(int, cublasLtMatmulDescDestroy, (void *))                                                                        \
    X(int, cublasLtMatrixLayoutCreate, (void **, int, uint64_t, uint64_t, int64_t))                                    \
    X(int, cublasLtMatrixLayoutDestroy, (void *))                                                                      \
    X(int, cublasLtMatmulPreferenceCreate, (void **))                                                                  \
    X(int, cublasLtMatmulPreferenceSetAttribute, (void *, int, const void *, size_t))                                  \
    X(int, cublasLtMatmulPreferenceDestroy, (void *))                                                                  \
    X(int, cublasLtMatmulAlgoGetHeuristic, (void *, void *, void *, void *, void *, void *, void *, int,               \
                                            lks_lt_choice *, int *))                                                   \
    X(int, cublasLtMatmul, (void *, void *, const void *, uint64_t, void *, uint64_t, void *, const void *, uint64_t,  \
                            void *, uint64_t, void *, const void *, uint64_t, size_t, void *))

#define LKS_DNN_RANKING (void *, void *, void *, void *, void *, int, int *, lks_dnn_choice *)
#define LKS_DNN_SIZING (void *, void *, void *, void *, void *, int, size_t *)
#define LKS_DNN_CONVOLVING                                                                                             \
    (void *, const void *, void *, uint64_t, void *, uint64_t, void *, int, uint64_t, size_t, const void *, void *,    \
     uint64_t)
#define LKS_DNN_FUNCTIONS(X)                                                                                           \
    X(const char *, cudnnGetErrorString, (int))                                                                        \
    X(size_t, cudnnGetVersion, (void))                                                                                 \
    X(int, cudnnCreate, (void **))                                                                                     \
    X(int, cudnnDestroy, (void *))                                                                                     \
    X(int, cudnnSetStream, (void *, void *))                                                                           \
    X(int, cudnnBackendCreateDescriptor, (int, void **))                                                               \
    X(int, cudnnBackendDestroyDescriptor, (void *))                                                                    \
    X(int, cudnnBackendSetAttribute, (void *, int, int, int64_t, const void *))                                        \
    X(int, cudnnBackendGetAttribute, (void *, int, int, int64_t, int64_t *, void *))                                   \
    X(int, cudnnBackendFinalize, (void *))                                                                             \
    X(int, cudnnBackendExecute, (void *, void *, void *))                                                              \
    X(int, cudnnCreateTensorDescriptor, (void **))                                                                     \
    X(int, cudnnSetTensor4dDescriptor, (void *, int, int, int, int, int, int))                                         \
    X(int, cudnnDestroyTensorDescriptor, (void *))                                                                     \
    X(int, cudnnCreateFilterDescriptor, (void **))                                                                     \
    X(int, cudnnSetFilter4dDescriptor, (void *, int, int, int, int, int, int))                                         \
    X(int, cudnnDestroyFilterDescriptor, (void *))                                                                     \
    X(int, cudnnCreateConvolutionDescriptor, (void **))                                                                \
    X(int, cudnnSetConvolution2dDescriptor, (void *, int, int, int, int, int, int, int, int))                          \
    X(int, cudnnSetConvolutionGroupCount, (void *, int))                                                               \
    X(int, cudnnSetConvolutionMathType, (void *, int))                                                                 \
    X(int, cudnnDestroyConvolutionDescriptor, (void *))                                                                \
    X(int, cudnnGetConvolutionForwardAlgorithm_v7, LKS_DNN_RANKING)                                                    \
    X(int, cudnnGetConvolutionBackwardDataAlgorithm_v7, LKS_DNN_RANKING)                                               \
    X(int, cudnnGetConvolutionBackwardFilterAlgorithm_v7, LKS_DNN_RANKING)                                             \
    X(int, cudnnGetConvolutionForwardWorkspaceSize, LKS_DNN_SIZING)                                                    \
    X(int, cudnnGetConvolutionBackwardDataWorkspaceSize, LKS_DNN_SIZING)                                               \
    X(int, cudnnGetConvolutionBackwardFilterWorkspaceSize, LKS_DNN_SIZING)                                             \
    X(int, cudnnConvolutionForward, LKS_DNN_CONVOLVING)                                                                \
    X(int, cudnnConvolutionBackwardData, LKS_DNN_CONVOLVING)                                                           \
    X(int, cudnnConvolutionBackwardFilter, LKS_DNN_CONVOLVING)

#define LKS_NCCL_FUNCTIONS(X)                                                                                          \
    X(int, ncclGetVersion, (int *))                                                                                    \
    X(const char *, ncclGetErrorString, (int))                                                                         \
    X(int, ncclGetUniqueId, (lks_nccl_id *))                                                                           \
    X(int, ncclCommInitRankConfig, (void **, int, lks_nccl_id, int, lks_nccl_config *))                                \
    X(int, ncclCommGetAsyncError, (void *, int *))                                                                     \
    X(int, ncclCommFinalize, (void *))                                                                                 \
    X(int, ncclCommDestroy, (void *))                                                                                  \
    X(int, ncclCommAbort, (void *))                                                                                    \
    X(int, ncclGroupStart, (void))                                                                                     \
    X(int, ncclGroupEnd, (void))                                                                                       \
    X(int, ncclAllReduce, (uint64_t, uint64_t, size_t, int, int, void *, void *))                                      \
    X(int, ncclAllGather, (uint64_t, uint64_t, size_t, int, void *, void *))                                           \
    X(int, ncclBroadcast, (uint64_t, uint64_t, size_t, int, int, void *, void *))
/* clang-format on */

#endif
