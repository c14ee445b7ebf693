#include "runtime/device/cuda/dnn_graph.h"

#include <string.h>

enum { ALIGNMENT = 16, FIRST_VIRTUAL_ID = 1000, MOST_ENGINES = 8, MOST_NOTES = 32 };

/* A graph that outgrows its arrays counts as one that cuDNN declines. */
static bool has_room(lks_dnn_graph *graph, int count, int most) {
    enum { NOT_SUPPORTED = 3000 };
    if (graph->status == 0 && count == most) graph->status = NOT_SUPPORTED;
    return graph->status == 0;
}

static void *create(lks_dnn_graph *graph, int kind) {
    void *made = NULL;
    if (has_room(graph, graph->descriptor_count, LKS_MOST_DNN_DESCRIPTORS))
        graph->status = graph->api->cudnnBackendCreateDescriptor(kind, &made);
    if (graph->status == 0) graph->descriptors[graph->descriptor_count++] = made;
    return made;
}

static void set(lks_dnn_graph *graph, void *descriptor, int name, int type, int64_t count, const void *values) {
    if (graph->status == 0) graph->status = graph->api->cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

static void link(lks_dnn_graph *graph, void *descriptor, int name, void *other) {
    set(graph, descriptor, name, LKS_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&other);
}

/* Gives how many there are. */
static int64_t get(lks_dnn_graph *graph, void *descriptor, int name, int type, int64_t room, void *values) {
    int64_t count = 0;
    if (graph->status == 0)
        graph->status = graph->api->cudnnBackendGetAttribute(descriptor, name, type, room, &count, values);
    return graph->status != 0 ? 0 : count < room ? count : room;
}

static void finalize(lks_dnn_graph *graph, void *descriptor) {
    if (graph->status == 0) graph->status = graph->api->cudnnBackendFinalize(descriptor);
}

lks_dnn_tensor lks_dnn_virtual(int type, const int64_t sizes[4]) {
    lks_dnn_tensor tensor = {type, .strides = {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}};
    memcpy(tensor.sizes, sizes, sizeof tensor.sizes);
    return tensor;
}

lks_dnn_tensor lks_dnn_transposed(lks_dnn_tensor tensor) {
    lks_dnn_tensor turned = tensor;
    for (int axis = 2; axis < 4; axis++) {
        turned.sizes[axis] = tensor.sizes[5 - axis];
        turned.strides[axis] = tensor.strides[5 - axis];
    }
    turned.descriptor = NULL;
    return turned;
}

lks_dnn_tensor lks_dnn_declare(lks_dnn_graph *graph, lks_dnn_tensor tensor) {
    const int64_t id = tensor.id ? tensor.id : FIRST_VIRTUAL_ID + graph->descriptor_count;
    void *made = tensor.descriptor = create(graph, LKS_CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(graph, made, LKS_CUDNN_ATTR_TENSOR_DATA_TYPE, LKS_CUDNN_TYPE_DATA_TYPE, 1, &tensor.type);
    set(graph, made, LKS_CUDNN_ATTR_TENSOR_DIMENSIONS, LKS_CUDNN_TYPE_INT64, 4, tensor.sizes);
    set(graph, made, LKS_CUDNN_ATTR_TENSOR_STRIDES, LKS_CUDNN_TYPE_INT64, 4, tensor.strides);
    set(graph, made, LKS_CUDNN_ATTR_TENSOR_UNIQUE_ID, LKS_CUDNN_TYPE_INT64, 1, &id);
    set(graph, made, LKS_CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, LKS_CUDNN_TYPE_INT64, 1, &(int64_t){ALIGNMENT});
    if (!tensor.id) set(graph, made, LKS_CUDNN_ATTR_TENSOR_IS_VIRTUAL, LKS_CUDNN_TYPE_BOOLEAN, 1, &(bool){true});
    if (tensor.by_value) set(graph, made, LKS_CUDNN_ATTR_TENSOR_IS_BY_VALUE, LKS_CUDNN_TYPE_BOOLEAN, 1, &(bool){true});
    finalize(graph, made);
    return tensor;
}

static lks_dnn_tensor end_op(lks_dnn_graph *graph, void *op, int result_name, lks_dnn_tensor result) {
    result = lks_dnn_declare(graph, result);
    link(graph, op, result_name, result.descriptor);
    finalize(graph, op);
    if (has_room(graph, graph->op_count, LKS_MOST_DNN_OPS)) graph->ops[graph->op_count++] = op;
    return result;
}

lks_dnn_tensor lks_dnn_multiply(lks_dnn_graph *graph, const lks_dnn_tensor *a, const lks_dnn_tensor *b,
                                lks_dnn_tensor result) {
    void *manner = create(graph, LKS_CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    set(graph, manner, LKS_CUDNN_ATTR_MATMUL_COMP_TYPE, LKS_CUDNN_TYPE_DATA_TYPE, 1, &(int){LKS_CUDNN_DATA_FLOAT});
    finalize(graph, manner);
    void *op = create(graph, LKS_CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_MATMUL_DESC, manner);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_MATMUL_ADESC, a->descriptor);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_MATMUL_BDESC, b->descriptor);
    return end_op(graph, op, LKS_CUDNN_ATTR_OPERATION_MATMUL_CDESC, result);
}

/* `axis` is -1 for all modes but one. */
static lks_dnn_tensor pointwise(lks_dnn_graph *graph, int mode, int64_t axis, const lks_dnn_tensor *const operands[3],
                                lks_dnn_tensor result) {
    static const int names[] = {LKS_CUDNN_ATTR_OPERATION_POINTWISE_XDESC, LKS_CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                LKS_CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    const bool is_float = result.type != LKS_CUDNN_DATA_INT32 && result.type != LKS_CUDNN_DATA_BOOLEAN;
    void *manner = create(graph, LKS_CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    set(graph, manner, LKS_CUDNN_ATTR_POINTWISE_MODE, LKS_CUDNN_TYPE_POINTWISE_MODE, 1, &mode);
    set(graph, manner, LKS_CUDNN_ATTR_POINTWISE_MATH_PREC, LKS_CUDNN_TYPE_DATA_TYPE, 1,
        &(int){is_float ? LKS_CUDNN_DATA_FLOAT : result.type});
    if (axis >= 0) set(graph, manner, LKS_CUDNN_ATTR_POINTWISE_AXIS, LKS_CUDNN_TYPE_INT64, 1, &axis);
    finalize(graph, manner);
    void *op = create(graph, LKS_CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, manner);
    for (int i = 0; i < 3 && operands[i]; i++) link(graph, op, names[i], operands[i]->descriptor);
    return end_op(graph, op, LKS_CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result);
}

lks_dnn_tensor lks_dnn_pointwise(lks_dnn_graph *graph, int mode, const lks_dnn_tensor *const operands[3],
                                 lks_dnn_tensor result) {
    return pointwise(graph, mode, -1, operands, result);
}

lks_dnn_tensor lks_dnn_index(lks_dnn_graph *graph, const lks_dnn_tensor *like, int axis) {
    return pointwise(graph, LKS_CUDNN_POINTWISE_GEN_INDEX, axis, (const lks_dnn_tensor *[3]){like},
                     lks_dnn_virtual(LKS_CUDNN_DATA_INT32, like->sizes));
}

lks_dnn_tensor lks_dnn_reduce(lks_dnn_graph *graph, int mode, const lks_dnn_tensor *x, lks_dnn_tensor result) {
    void *manner = create(graph, LKS_CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    set(graph, manner, LKS_CUDNN_ATTR_REDUCTION_OPERATOR, LKS_CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &mode);
    set(graph, manner, LKS_CUDNN_ATTR_REDUCTION_COMP_TYPE, LKS_CUDNN_TYPE_DATA_TYPE, 1, &(int){LKS_CUDNN_DATA_FLOAT});
    finalize(graph, manner);
    void *op = create(graph, LKS_CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_REDUCTION_DESC, manner);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x->descriptor);
    return end_op(graph, op, LKS_CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result);
}

lks_dnn_tensor lks_dnn_reshape(lks_dnn_graph *graph, const lks_dnn_tensor *x, lks_dnn_tensor result) {
    void *op = create(graph, LKS_CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
    link(graph, op, LKS_CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x->descriptor);
    return end_op(graph, op, LKS_CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result);
}

static bool is_deterministic(lks_dnn_graph *graph, void *configuration) {
    void *engine = create(graph, LKS_CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    int notes[MOST_NOTES];
    get(graph, configuration, LKS_CUDNN_ATTR_ENGINECFG_ENGINE, LKS_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (void *)&engine);
    const int64_t count =
        get(graph, engine, LKS_CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, LKS_CUDNN_TYPE_NUMERICAL_NOTE, MOST_NOTES, notes);
    for (int64_t i = 0; i < count; i++)
        if (notes[i] == LKS_CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) return false;
    return graph->status == 0;
}

/* Making a plan compiles the engine's kernels, and only then may it turn out not to serve. */
static void try_engine(lks_dnn_graph *graph, void *configuration, int64_t workspace_bytes) {
    int64_t needed = 0;
    if (!is_deterministic(graph, configuration)) return;
    void *plan = create(graph, LKS_CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    link(graph, plan, LKS_CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    set(graph, plan, LKS_CUDNN_ATTR_EXECUTION_PLAN_HANDLE, LKS_CUDNN_TYPE_HANDLE, 1, (const void *)&graph->handle);
    finalize(graph, plan);
    get(graph, plan, LKS_CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, LKS_CUDNN_TYPE_INT64, 1, &needed);
    if (graph->status == 0 && needed <= workspace_bytes) graph->plan = plan;
}

bool lks_dnn_plan(lks_dnn_graph *graph, int64_t workspace_bytes) {
    void *ops = create(graph, LKS_CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR), *configurations[MOST_ENGINES];
    set(graph, ops, LKS_CUDNN_ATTR_OPERATIONGRAPH_OPS, LKS_CUDNN_TYPE_BACKEND_DESCRIPTOR, graph->op_count,
        (const void *)graph->ops);
    set(graph, ops, LKS_CUDNN_ATTR_OPERATIONGRAPH_HANDLE, LKS_CUDNN_TYPE_HANDLE, 1, (const void *)&graph->handle);
    finalize(graph, ops);
    void *heuristic = create(graph, LKS_CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    link(graph, heuristic, LKS_CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, ops);
    set(graph, heuristic, LKS_CUDNN_ATTR_ENGINEHEUR_MODE, LKS_CUDNN_TYPE_HEUR_MODE, 1, &(int){LKS_CUDNN_HEUR_MODE_A});
    finalize(graph, heuristic);
    for (int i = 0; i < MOST_ENGINES; i++) configurations[i] = create(graph, LKS_CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const int64_t count = get(graph, heuristic, LKS_CUDNN_ATTR_ENGINEHEUR_RESULTS, LKS_CUDNN_TYPE_BACKEND_DESCRIPTOR,
                              MOST_ENGINES, (void *)configurations);
    for (int64_t i = 0; i < count && !graph->plan; i++) {
        graph->status = 0;
        try_engine(graph, configurations[i], workspace_bytes);
    }
    return graph->plan != NULL;
}

int lks_dnn_execute(const lks_dnn_graph *graph, const int64_t *ids, const uint64_t *addresses, int count,
                    uint64_t workspace) {
    lks_dnn_graph call = {graph->api, .handle = graph->handle};
    void *pack = create(&call, LKS_CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(&call, pack, LKS_CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, LKS_CUDNN_TYPE_VOID_PTR, count, addresses);
    set(&call, pack, LKS_CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, LKS_CUDNN_TYPE_INT64, count, ids);
    set(&call, pack, LKS_CUDNN_ATTR_VARIANT_PACK_WORKSPACE, LKS_CUDNN_TYPE_VOID_PTR, 1, &workspace);
    finalize(&call, pack);
    if (call.status == 0) call.status = graph->api->cudnnBackendExecute(graph->handle, graph->plan, pack);
    lks_dnn_release(&call);
    return call.status;
}

void lks_dnn_release(lks_dnn_graph *graph) {
    while (graph->descriptor_count > 0)
        graph->api->cudnnBackendDestroyDescriptor(graph->descriptors[--graph->descriptor_count]);
    graph->plan = NULL;
}
