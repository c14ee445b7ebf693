/* The stand-in for cuDNN's graph API. cudnn_backend.c keeps the descriptors, cudnn_ops.c checks and runs single ops,
 * and cudnn_attention.c is the one engine: fused attention. */
#ifndef TESTS_GPU_LIBRARIES_CUDNN_GRAPH_H
#define TESTS_GPU_LIBRARIES_CUDNN_GRAPH_H

#include "tests/gpu/libraries/cudnn_objects.h"

enum { SIM_MOST_OPS = 40, SIM_MOST_GRAPH_TENSORS = 64 };

typedef struct {
    int64_t id, alignment, size[4], stride[4];
    cudnnDataType_t type;
    bool is_virtual, by_value;
    void *address; /* these two in a job */
    float value;
} sim_graph_tensor;

typedef enum { SIM_MATMUL, SIM_POINTWISE, SIM_REDUCTION, SIM_RESHAPE } sim_op_kind;

/* Tensors are positions in the graph's, or -1. */
typedef struct {
    sim_op_kind kind;
    int mode;
    cudnnDataType_t compute;
    int64_t axis;
    int operands[3], result;
} sim_op;

/* Its ops are in an order in which they can run. */
typedef struct {
    sim_graph_tensor tensors[SIM_MOST_GRAPH_TENSORS];
    sim_op ops[SIM_MOST_OPS];
    int tensor_count, op_count;
    void *workspace; /* from here on, in a plan or a job */
    size_t workspace_bytes;
    bool is_backward, is_repeatable;
    bool goes_wrong; /* the release has a known fault with it, which here gives NaN */
} sim_op_graph;

cudnnStatus_t sim_check_op(const sim_op_graph *graph, const sim_op *op);
/* A job whose data is a graph. */
bool sim_run_op_graph(void *graph);

/* Whether an engine serves it on this GPU and in this release. If so, it sets what a plan has. */
bool sim_serves_attention(sim_op_graph *graph);

#endif
