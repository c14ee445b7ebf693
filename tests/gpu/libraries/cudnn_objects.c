/* cuDNN: handles and descriptors. */
#include "tests/gpu/libraries/cudnn_objects.h"

size_t sim_dnn_version(void) {
    return (size_t)((sim_knobs.dnn_version ? sim_knobs.dnn_version : CUDNN_VERSION) - sim_is_older("cudnn"));
}

size_t cudnnGetVersion(void) {
    SIM_ENTER("cudnn", NULL, 0);
    return sim_dnn_version();
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    switch (status) {
    case CUDNN_STATUS_SUCCESS: return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_NOT_INITIALIZED: return "CUDNN_STATUS_NOT_INITIALIZED";
    case CUDNN_STATUS_BAD_PARAM: return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH: return "CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH";
    case CUDNN_STATUS_NOT_SUPPORTED: return "CUDNN_STATUS_NOT_SUPPORTED";
    case CUDNN_STATUS_EXECUTION_FAILED: return "CUDNN_STATUS_EXECUTION_FAILED";
    default: return "CUDNN_STATUS_INTERNAL_ERROR";
    }
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    SIM_ENTER("cudnn", NULL, CUDNN_STATUS_NOT_INITIALIZED);
    CUcontext context = NULL;
    if (sim_current(&context) || sim_unsafe_call()) return CUDNN_STATUS_NOT_INITIALIZED;
    *handle = sim_create("cuDNN handle", context, sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    ENTER_WITH(handle);
    sim_destroy(handle);
    return sim_unsafe_call() ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    ENTER_WITH(handle);
    REQUIRE(!sim_is(stream, "stream") || sim_context_of(stream) == handle->object.context,
            CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH, "the stream and the handle belong to different contexts");
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t sim_enqueue_cudnn(cudnnHandle_t handle, sim_job job) {
    CUcontext context = NULL;
    CUstream stream = handle->stream;
    if (sim_current(&context) || sim_resolve(&stream)) return CUDNN_STATUS_EXECUTION_FAILED;
    REQUIRE(context == handle->object.context, CUDNN_STATUS_EXECUTION_FAILED,
            "the handle is not of the current context");
    return sim_enqueue(stream, job) ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

#define DESCRIPTOR(Name, kind)                                                        \
    cudnnStatus_t cudnnCreate##Name##Descriptor(cudnn##Name##Descriptor_t *created) { \
        ENTER();                                                                      \
        *created = sim_create(kind, NULL, sizeof **created);                          \
        return CUDNN_STATUS_SUCCESS;                                                  \
    }                                                                                 \
    cudnnStatus_t cudnnDestroy##Name##Descriptor(cudnn##Name##Descriptor_t old) {     \
        ENTER();                                                                      \
        if (!old) return CUDNN_STATUS_SUCCESS;                                        \
        REQUIRE_LIVE(old, kind, CUDNN_STATUS_BAD_PARAM);                              \
        sim_destroy(old);                                                             \
        return CUDNN_STATUS_SUCCESS;                                                  \
    }

DESCRIPTOR(Tensor, "tensor descriptor")
DESCRIPTOR(Filter, "filter descriptor")
DESCRIPTOR(Convolution, "convolution descriptor")

static cudnnStatus_t set_strided(sim_tensor *tensor, bool *is_set, cudnnDataType_t type, const int64_t size[4],
                                 const int64_t stride[4]) {
    REQUIRE_SUPPORT(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE || type == CUDNN_DATA_HALF ||
                        type == CUDNN_DATA_BFLOAT16,
                    "data type %d is not simulated", type);
    sim_tensor described = {.dtype = type == CUDNN_DATA_FLOAT    ? LKS_F32
                                     : type == CUDNN_DATA_DOUBLE ? LKS_F64
                                     : type == CUDNN_DATA_HALF   ? LKS_F16
                                                                 : LKS_BF16};
    double span = 1;
    for (int axis = 0; axis < 4; axis++) {
        REQUIRE_VALUE(size[axis] > 0 && stride[axis] > 0, "sizes and strides must be positive");
        described.size[axis] = size[axis];
        described.stride[axis] = stride[axis];
        span += (double)(size[axis] - 1) * (double)stride[axis];
    }
    REQUIRE_SUPPORT(span <= 0x1p31, "a tensor spans at most 2^31 elements");
    *tensor = described;
    *is_set = true;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t set_packed(sim_tensor *tensor, bool *is_set, cudnnDataType_t type, cudnnTensorFormat_t format,
                                int64_t n, int64_t c, int64_t h, int64_t w) {
    REQUIRE_VALUE(format == CUDNN_TENSOR_NCHW || format == CUDNN_TENSOR_NHWC, "format %d is invalid or not simulated",
                  format);
    const int64_t planar[] = {c * h * w, h * w, w, 1}, interleaved[] = {c * h * w, 1, w * c, c};
    return set_strided(tensor, is_set, type, (int64_t[]){n, c, h, w},
                       format == CUDNN_TENSOR_NCHW ? planar : interleaved);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t target, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
    ENTER();
    REQUIRE_LIVE(target, "tensor descriptor", CUDNN_STATUS_BAD_PARAM);
    return set_packed(&target->tensor, &target->is_set, type, format, n, c, h, w);
}

cudnnStatus_t cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t target, cudnnDataType_t type, int n, int c, int h,
                                           int w, int n_stride, int c_stride, int h_stride, int w_stride) {
    ENTER();
    REQUIRE_LIVE(target, "tensor descriptor", CUDNN_STATUS_BAD_PARAM);
    return set_strided(&target->tensor, &target->is_set, type, (int64_t[]){n, c, h, w},
                       (int64_t[]){n_stride, c_stride, h_stride, w_stride});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t target, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    ENTER();
    REQUIRE_LIVE(target, "filter descriptor", CUDNN_STATUS_BAD_PARAM);
    target->channels_last = format == CUDNN_TENSOR_NHWC;
    return set_packed(&target->tensor, &target->is_set, type, format, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t target, int pad_h, int pad_w, int stride_h,
                                              int stride_w, int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
    ENTER();
    REQUIRE_LIVE(target, "convolution descriptor", CUDNN_STATUS_BAD_PARAM);
    REQUIRE_VALUE(pad_h >= 0 && pad_w >= 0 && stride_h > 0 && stride_w > 0 && dilation_h > 0 && dilation_w > 0 &&
                      mode <= CUDNN_CROSS_CORRELATION,
                  "a padding, stride, dilation or mode is out of range");
    target->window = (sim_window){{pad_h, pad_w},
                                  {stride_h, stride_w},
                                  {dilation_h, dilation_w},
                                  target->window.groups ? target->window.groups : 1,
                                  mode == CUDNN_CONVOLUTION};
    target->compute = compute;
    target->is_set = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t target, int groups) {
    ENTER();
    REQUIRE_LIVE(target, "convolution descriptor", CUDNN_STATUS_BAD_PARAM);
    REQUIRE_VALUE(groups > 0, "there must be a group");
    target->window.groups = groups;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t target, cudnnMathType_t math) {
    ENTER();
    REQUIRE_LIVE(target, "convolution descriptor", CUDNN_STATUS_BAD_PARAM);
    REQUIRE_VALUE(math <= CUDNN_FMA_MATH, "unknown math type %d", math);
    target->math = math;
    return CUDNN_STATUS_SUCCESS;
}

double sim_scale(const void *factor, const sim_tensor *tensor) {
    return lks_get_float(tensor->dtype == LKS_F64 ? LKS_F64 : LKS_F32, factor, 0);
}
