/* What the two halves of the stand-in for cuDNN share. */
#ifndef TESTS_GPU_LIBRARIES_CUDNN_OBJECTS_H
#define TESTS_GPU_LIBRARIES_CUDNN_OBJECTS_H

#include "tests/gpu/libraries/convolution.h"

#include <cudnn.h>

#define ENTER() SIM_ENTER("cudnn", NULL, CUDNN_STATUS_INTERNAL_ERROR)
#define ENTER_WITH(handle)                                                                                     \
    SIM_ENTER("cudnn", sim_is(handle, "cuDNN handle") ? (handle)->stream : NULL, CUDNN_STATUS_INTERNAL_ERROR); \
    REQUIRE_LIVE(handle, "cuDNN handle", CUDNN_STATUS_BAD_PARAM)
#define REQUIRE_VALUE(condition, ...) REQUIRE(condition, CUDNN_STATUS_BAD_PARAM, __VA_ARGS__)
#define REQUIRE_SUPPORT(condition, ...) REQUIRE(condition, CUDNN_STATUS_NOT_SUPPORTED, __VA_ARGS__)
#define REQUIRE_SET(descriptor, kind) \
    REQUIRE_VALUE(sim_is(descriptor, kind) && (descriptor)->is_set, "a %s is null, destroyed or never set", kind)

struct cudnnContext {
    sim_object object;
    CUstream stream;
};

struct cudnnTensorStruct {
    sim_object object;
    bool is_set;
    sim_tensor tensor;
};

struct cudnnFilterStruct {
    sim_object object;
    bool is_set, channels_last;
    sim_tensor tensor;
};

struct cudnnConvolutionStruct {
    sim_object object;
    bool is_set;
    sim_window window;
    cudnnDataType_t compute;
    cudnnMathType_t math;
};

size_t sim_dnn_version(void);
/* Reads alpha or beta, which is a double for f64 tensors and a float for all others. */
double sim_scale(const void *factor, const sim_tensor *tensor);
cudnnStatus_t sim_enqueue_cudnn(cudnnHandle_t handle, sim_job job);

#endif
