/* cuDNN's graph API, for tensors of four axes. Once cuDNN refuses a call, the later ones do nothing. */
#ifndef LKS_RUNTIME_DEVICE_CUDA_DNN_GRAPH_H
#define LKS_RUNTIME_DEVICE_CUDA_DNN_GRAPH_H

#include "support/nvidia/libraries.h"

enum { LKS_MOST_DNN_OPS = 32, LKS_MOST_DNN_DESCRIPTORS = 160 };

typedef struct lks_dnn_tensor {
    int type; /* cuDNN's */
    int64_t sizes[4], strides[4];
    int64_t id;    /* that its address is given under, from 1; 0 if it only passes between ops */
    bool by_value; /* a scalar in the host's memory */
    void *descriptor;
} lks_dnn_tensor;

/* Starts as zeros but for the first two. */
typedef struct lks_dnn_graph {
    const lks_nvidia *api;
    void *handle;
    int status;
    void *descriptors[LKS_MOST_DNN_DESCRIPTORS], *ops[LKS_MOST_DNN_OPS], *plan;
    int descriptor_count, op_count;
} lks_dnn_graph;

/* One that only passes between ops. */
lks_dnn_tensor lks_dnn_virtual(int type, const int64_t sizes[4]);
/* With its last two axes swapped, and no descriptor yet. */
lks_dnn_tensor lks_dnn_transposed(lks_dnn_tensor tensor);
lks_dnn_tensor lks_dnn_declare(lks_dnn_graph *graph, lks_dnn_tensor tensor);

/* An op takes declared operands, and declares and gives its result. */
lks_dnn_tensor lks_dnn_multiply(lks_dnn_graph *graph, const lks_dnn_tensor *a, const lks_dnn_tensor *b,
                                lks_dnn_tensor result);
/* `operands` ends with NULL, unless it has three. It computes in the type of its result, or else in f32. */
lks_dnn_tensor lks_dnn_pointwise(lks_dnn_graph *graph, int mode, const lks_dnn_tensor *const operands[3],
                                 lks_dnn_tensor result);
/* Each element's index along the axis. */
lks_dnn_tensor lks_dnn_index(lks_dnn_graph *graph, const lks_dnn_tensor *like, int axis);
lks_dnn_tensor lks_dnn_reduce(lks_dnn_graph *graph, int mode, const lks_dnn_tensor *x, lks_dnn_tensor result);
lks_dnn_tensor lks_dnn_reshape(lks_dnn_graph *graph, const lks_dnn_tensor *x, lks_dnn_tensor result);

/* Takes the best engine that gives the same bits every time, and needs no more workspace. False if there is none. */
bool lks_dnn_plan(lks_dnn_graph *graph, int64_t workspace_bytes);
/* Gives cuDNN's status. */
int lks_dnn_execute(const lks_dnn_graph *graph, const int64_t *ids, const uint64_t *addresses, int count,
                    uint64_t workspace);
void lks_dnn_release(lks_dnn_graph *graph);

#endif
