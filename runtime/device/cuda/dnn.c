/* Convolutions by cuDNN. A filter lies as [out, height, width, in] here, whatever its type says. */
#include "runtime/device/cuda/calls.h"

enum { MOST_CHOICES = 8, MOST_WORKSPACE_BYTES = 1 << 30 };

typedef struct {
    void *x, *y, *filter, *window;
    void *first, *second, *result; /* those three, in the order that the op's functions take them */
    int algorithm;                 /* -1 if there is none */
    size_t workspace_bytes;
} convolution;

static int type_code(lks_dtype dtype) {
    static const int codes[] = {
        [LKS_F16] = LKS_CUDNN_DATA_HALF, [LKS_BF16] = LKS_CUDNN_DATA_BFLOAT16, [LKS_F32] = LKS_CUDNN_DATA_FLOAT};
    return codes[dtype];
}

static void *describe_tensor(lks_gpu *gpu, const lks_type *type, const lks_sizes *sizes) {
    void *tensor = NULL;
    LKS_CU(gpu, cudnnCreateTensorDescriptor, &tensor);
    LKS_CU(gpu, cudnnSetTensor4dDescriptor, tensor, LKS_CUDNN_TENSOR_NHWC, type_code(type->dtype),
           (int)lks_dim_size(type->dims[0], sizes), (int)type->dims[3].offset, (int)type->dims[1].offset,
           (int)type->dims[2].offset);
    return tensor;
}

static void describe_filter(lks_gpu *gpu, const lks_type *w, convolution *c) {
    const int height = (int)w->dims[0].offset, width = (int)w->dims[1].offset, in = (int)w->dims[2].offset,
              out = (int)w->dims[3].offset;
    LKS_CU(gpu, cudnnCreateFilterDescriptor, &c->filter);
    LKS_CU(gpu, cudnnSetFilter4dDescriptor, c->filter, type_code(w->dtype), LKS_CUDNN_TENSOR_NHWC, out, in, height,
           width);
}

/* The fastest by cuDNN's reckoning that gives the same bits every time, and rounds no more than was asked for. */
static void choose(lks_gpu *gpu, const lks_convolution *conv, convolution *c, bool tensor_cores) {
    lks_dnn_choice choices[MOST_CHOICES];
    int count = 0;
    if (conv->kind == LKS_CONVOLVE_OUTPUT)
        LKS_CU(gpu, cudnnGetConvolutionForwardAlgorithm_v7, gpu->dnn, c->first, c->second, c->window, c->result,
               MOST_CHOICES, &count, choices);
    else if (conv->kind == LKS_CONVOLVE_INPUT)
        LKS_CU(gpu, cudnnGetConvolutionBackwardDataAlgorithm_v7, gpu->dnn, c->first, c->second, c->window, c->result,
               MOST_CHOICES, &count, choices);
    else
        LKS_CU(gpu, cudnnGetConvolutionBackwardFilterAlgorithm_v7, gpu->dnn, c->first, c->second, c->window, c->result,
               MOST_CHOICES, &count, choices);
    int(*const measure[]) LKS_DNN_SIZING = {gpu->api->cudnnGetConvolutionForwardWorkspaceSize,
                                            gpu->api->cudnnGetConvolutionBackwardDataWorkspaceSize,
                                            gpu->api->cudnnGetConvolutionBackwardFilterWorkspaceSize};
    for (const lks_dnn_choice *choice = choices; choice < choices + count && lks_gpu_ok(gpu) && c->algorithm < 0;
         choice++) {
        if (choice->status != 0 || choice->determinism != LKS_CUDNN_DETERMINISTIC) continue;
        LKS_CU(gpu, cudnnSetConvolutionMathType, c->window, tensor_cores ? choice->math : LKS_CUDNN_FMA_MATH);
        if (measure[conv->kind](gpu->dnn, c->first, c->second, c->window, c->result, choice->algorithm,
                                &c->workspace_bytes) == 0 &&
            c->workspace_bytes <= MOST_WORKSPACE_BYTES)
            c->algorithm = choice->algorithm;
    }
}

static convolution describe(lks_gpu *gpu, const lks_convolution *conv, const lks_sizes *sizes) {
    const lks_window *window = &conv->window;
    const lks_dtype dtype = conv->x.dtype;
    const bool tensor_cores = gpu->tf32 || lks_is_half(dtype);
    convolution c = {
        .x = describe_tensor(gpu, &conv->x, sizes), .y = describe_tensor(gpu, &conv->y, sizes), .algorithm = -1};
    describe_filter(gpu, &conv->w, &c);
    LKS_CU(gpu, cudnnCreateConvolutionDescriptor, &c.window);
    LKS_CU(gpu, cudnnSetConvolution2dDescriptor, c.window, (int)window->before[0], (int)window->before[1],
           (int)window->stride[0], (int)window->stride[1], (int)window->dilation[0], (int)window->dilation[1],
           LKS_CUDNN_CROSS_CORRELATION, LKS_CUDNN_DATA_FLOAT);
    LKS_CU(gpu, cudnnSetConvolutionGroupCount, c.window, (int)window->groups);
    LKS_CU(gpu, cudnnSetConvolutionMathType, c.window, tensor_cores ? LKS_CUDNN_TENSOR_OP_MATH : LKS_CUDNN_FMA_MATH);
    c.first = conv->kind == LKS_CONVOLVE_INPUT ? c.filter : c.x;
    c.second = conv->kind == LKS_CONVOLVE_OUTPUT ? c.filter : c.y;
    c.result = conv->kind == LKS_CONVOLVE_OUTPUT ? c.y : conv->kind == LKS_CONVOLVE_INPUT ? c.x : c.filter;
    choose(gpu, conv, &c, tensor_cores);
    return c;
}

static void forget(lks_gpu *gpu, const convolution *c) {
    LKS_CU_FREE(gpu, cudnnDestroyTensorDescriptor, c->x);
    LKS_CU_FREE(gpu, cudnnDestroyTensorDescriptor, c->y);
    LKS_CU_FREE(gpu, cudnnDestroyFilterDescriptor, c->filter);
    LKS_CU_FREE(gpu, cudnnDestroyConvolutionDescriptor, c->window);
}

bool lks_dnn_takes(lks_gpu *gpu, const lks_convolution *conv, const lks_sizes *sizes) {
    const convolution c = describe(gpu, conv, sizes);
    forget(gpu, &c);
    return c.algorithm >= 0;
}

static uint64_t find_room(lks_gpu *gpu, size_t bytes) {
    const lks_gpu_buffer last = gpu->dnn_workspaces[gpu->dnn_workspace];
    if (bytes <= last.bytes) return last.address;
    lks_gpu_buffer next = {.bytes = bytes > 2 * last.bytes ? bytes : 2 * last.bytes};
    next.address = lks_gpu_allocate(gpu, next.bytes, "cuDNN");
    if (next.address) gpu->dnn_workspaces[++gpu->dnn_workspace] = next;
    return next.address;
}

bool lks_call_convolution(lks_gpu *gpu, const lks_command *command, const uint64_t *operands, const lks_sizes *sizes) {
    const lks_convolution *conv = command->convolution;
    if (lks_element_count(&conv->x, sizes) == 0) return false;
    const convolution c = describe(gpu, conv, sizes);
    if (c.algorithm < 0 && lks_gpu_ok(gpu))
        lks_fail_at(&gpu->error, LKS_UNAVAILABLE, command->where,
                    "cuDNN can't run this at this batch size; add --without cudnn");
    const uint64_t workspace = find_room(gpu, c.workspace_bytes);
    const void *one = lks_scaling(conv->x.dtype, true), *zero = lks_scaling(conv->x.dtype, false);
    if (conv->kind == LKS_CONVOLVE_OUTPUT) {
        LKS_CU(gpu, cudnnConvolutionForward, gpu->dnn, one, c.x, operands[1], c.filter, operands[2], c.window,
               c.algorithm, workspace, c.workspace_bytes, zero, c.y, operands[0]);
    } else if (conv->kind == LKS_CONVOLVE_INPUT) {
        LKS_CU(gpu, cudnnConvolutionBackwardData, gpu->dnn, one, c.filter, operands[2], c.y, operands[1], c.window,
               c.algorithm, workspace, c.workspace_bytes, zero, c.x, operands[0]);
    } else {
        LKS_CU(gpu, cudnnConvolutionBackwardFilter, gpu->dnn, one, c.x, operands[1], c.y, operands[2], c.window,
               c.algorithm, workspace, c.workspace_bytes, zero, c.filter, operands[0]);
    }
    forget(gpu, &c);
    return true;
}
