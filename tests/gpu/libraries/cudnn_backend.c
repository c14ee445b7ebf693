/* cuDNN's backend descriptors. Attributes are set before a descriptor is finalized, and read after. */
#include "tests/gpu/libraries/cudnn_graph.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* the handles of graphs and plans */

#define KIND "backend descriptor"

enum { MOST_ITEMS = SIM_MOST_OPS, MOST_ATTRIBUTES = 7, ENGINES = 2 };

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int most;
    bool is_required;
    cudnnBackendDescriptorType_t holds; /* if its items are descriptors */
} attribute_rule;

#define NEEDS(name, type, most) {CUDNN_ATTR_##name, CUDNN_TYPE_##type, most, .is_required = true}
#define TAKES(name, type) {CUDNN_ATTR_##name, CUDNN_TYPE_##type, 1, .is_required = false}
#define PART(name, kind, required) \
    {CUDNN_ATTR_##name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, required, CUDNN_BACKEND_##kind##_DESCRIPTOR}
#define TENSOR(name) PART(OPERATION_##name, TENSOR, true)

/* An op's attributes are its result, its three operands, and its manner. */
static const attribute_rule rules[][MOST_ATTRIBUTES] = {
    [CUDNN_BACKEND_TENSOR_DESCRIPTOR] = {NEEDS(TENSOR_UNIQUE_ID, INT64, 1), NEEDS(TENSOR_BYTE_ALIGNMENT, INT64, 1),
                                         NEEDS(TENSOR_DATA_TYPE, DATA_TYPE, 1), NEEDS(TENSOR_DIMENSIONS, INT64, 8),
                                         NEEDS(TENSOR_STRIDES, INT64, 8), TAKES(TENSOR_IS_VIRTUAL, BOOLEAN),
                                         TAKES(TENSOR_IS_BY_VALUE, BOOLEAN)},
    [CUDNN_BACKEND_MATMUL_DESCRIPTOR] = {NEEDS(MATMUL_COMP_TYPE, DATA_TYPE, 1)},
    [CUDNN_BACKEND_POINTWISE_DESCRIPTOR] = {NEEDS(POINTWISE_MATH_PREC, DATA_TYPE, 1),
                                            NEEDS(POINTWISE_MODE, POINTWISE_MODE, 1), TAKES(POINTWISE_AXIS, INT64)},
    [CUDNN_BACKEND_REDUCTION_DESCRIPTOR] = {NEEDS(REDUCTION_COMP_TYPE, DATA_TYPE, 1),
                                            NEEDS(REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1)},
    [CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR] =
        {TENSOR(MATMUL_CDESC), TENSOR(MATMUL_ADESC),
         TENSOR(MATMUL_BDESC), [4] = PART(OPERATION_MATMUL_DESC, MATMUL, true)},
    [CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR] = {TENSOR(POINTWISE_YDESC), TENSOR(POINTWISE_XDESC),
                                                      PART(OPERATION_POINTWISE_BDESC, TENSOR, false),
                                                      PART(OPERATION_POINTWISE_TDESC, TENSOR, false),
                                                      PART(OPERATION_POINTWISE_PW_DESCRIPTOR, POINTWISE, true)},
    [CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR] =
        {TENSOR(REDUCTION_YDESC), TENSOR(REDUCTION_XDESC), [4] = PART(OPERATION_REDUCTION_DESC, REDUCTION, true)},
    [CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR] = {TENSOR(RESHAPE_YDESC), TENSOR(RESHAPE_XDESC)},
    [CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR] = {NEEDS(OPERATIONGRAPH_HANDLE, HANDLE, 1),
                                                 NEEDS(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, SIM_MOST_OPS)},
    [CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR] = {PART(ENGINEHEUR_OPERATION_GRAPH, OPERATIONGRAPH, true),
                                             NEEDS(ENGINEHEUR_MODE, HEUR_MODE, 1)},
    [CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR] = {NEEDS(EXECUTION_PLAN_HANDLE, HANDLE, 1),
                                                 PART(EXECUTION_PLAN_ENGINE_CONFIG, ENGINECFG, true)},
    [CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR] = {NEEDS(VARIANT_PACK_UNIQUE_IDS, INT64, MOST_ITEMS),
                                               NEEDS(VARIANT_PACK_DATA_POINTERS, VOID_PTR, MOST_ITEMS),
                                               NEEDS(VARIANT_PACK_WORKSPACE, VOID_PTR, 1)},
};

typedef union {
    int64_t number;
    void *pointer;
} item;

typedef struct {
    sim_object object;
    cudnnBackendDescriptorType_t type;
    bool is_final;
    int counts[MOST_ATTRIBUTES]; /* these two by the position of the rule */
    item *items[MOST_ATTRIBUTES];
    sim_op_graph *graph; /* of a graph, and of what is chosen for one */
} descriptor;

static void release(void *object) {
    descriptor *d = object;
    for (int i = 0; i < MOST_ATTRIBUTES; i++) free(d->items[i]);
    free(d->graph);
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *created) {
    ENTER();
    const bool is_chosen = type == CUDNN_BACKEND_ENGINE_DESCRIPTOR || type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR;
    REQUIRE_SUPPORT(is_chosen || ((int)type < COUNT(rules) && rules[type][0].most), "descriptor %d is not simulated",
                    type);
    CUcontext context = NULL;
    (void)sim_current(&context); /* so that it shows as a leak */
    descriptor *d = *created = sim_create(KIND, context, sizeof *d);
    d->object.release = release;
    d->type = type;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t old) {
    ENTER();
    REQUIRE_LIVE(old, KIND, CUDNN_STATUS_BAD_PARAM);
    sim_destroy(old);
    return CUDNN_STATUS_SUCCESS;
}

static item read_item(cudnnBackendAttributeType_t type, const void *values, int64_t at) {
    item read = {0};
    if (type == CUDNN_TYPE_BOOLEAN)
        read.number = ((const bool *)values)[at];
    else if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ||
             type == CUDNN_TYPE_BACKEND_DESCRIPTOR)
        memcpy(&read, (const item *)values + at, sizeof read);
    else
        read.number = ((const int *)values)[at];
    return read;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t which, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    ENTER();
    descriptor *d = which;
    REQUIRE_LIVE(d, KIND, CUDNN_STATUS_BAD_PARAM);
    REQUIRE(!d->is_final, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is finalized already");
    int at = 0;
    while (at < MOST_ATTRIBUTES && (!rules[d->type][at].most || rules[d->type][at].name != name)) at++;
    REQUIRE_VALUE(at < MOST_ATTRIBUTES, "descriptor %d has no attribute %d", d->type, name);
    const attribute_rule *rule = &rules[d->type][at];
    REQUIRE_VALUE(type == rule->type && values && count > 0 && count <= rule->most,
                  "attribute %d takes up to %d items of type %d", name, rule->most, rule->type);
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const descriptor *part = read_item(type, values, i).pointer;
        REQUIRE_VALUE(sim_is(part, KIND) && part->is_final && (rule->most > 1 || part->type == rule->holds),
                      "attribute %d takes a finalized descriptor of its own kind", name);
    }
    free(d->items[at]);
    d->items[at] = sim_zeroed((size_t)count * sizeof(item));
    d->counts[at] = (int)count;
    for (int64_t i = 0; i < count; i++) d->items[at][i] = read_item(type, values, i);
    return CUDNN_STATUS_SUCCESS;
}

static item first(const descriptor *d, int attribute) {
    return d->counts[attribute] ? d->items[attribute][0] : (item){0};
}

static cudnnStatus_t read_tensor(const descriptor *d, sim_graph_tensor *tensor) {
    REQUIRE_LIVE(d, KIND, CUDNN_STATUS_BAD_PARAM);
    *tensor = (sim_graph_tensor){first(d, 0).number, first(d, 1).number, .type = (cudnnDataType_t)first(d, 2).number,
                                 .is_virtual = first(d, 5).number, .by_value = first(d, 6).number};
    REQUIRE_VALUE(d->counts[3] == d->counts[4], "a tensor has as many strides as sizes");
    REQUIRE_SUPPORT(d->counts[3] == 4, "only tensors of four axes are simulated");
    REQUIRE_VALUE(tensor->alignment > 0 && !(tensor->is_virtual && tensor->by_value),
                  "a tensor has an alignment, and is not both virtual and passed by value");
    for (int axis = 0; axis < 4; axis++) {
        tensor->size[axis] = d->items[3][axis].number;
        tensor->stride[axis] = d->items[4][axis].number;
        REQUIRE_VALUE(tensor->size[axis] > 0 && tensor->stride[axis] > 0, "sizes and strides must be positive");
        REQUIRE_VALUE(!tensor->by_value || tensor->size[axis] == 1, "only a scalar is passed by value");
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t add_tensor(sim_op_graph *graph, const descriptor *d, int *position) {
    sim_graph_tensor tensor;
    *position = -1;
    if (!d) return CUDNN_STATUS_SUCCESS;
    TRY(read_tensor(d, &tensor));
    for (*position = 0; *position < graph->tensor_count; ++*position) {
        const sim_graph_tensor *known = &graph->tensors[*position];
        if (known->id != tensor.id) continue;
        REQUIRE_VALUE(known->type == tensor.type && memcmp(known->size, tensor.size, sizeof tensor.size) == 0 &&
                          memcmp(known->stride, tensor.stride, sizeof tensor.stride) == 0,
                      "two different tensors have the id %lld", (long long)tensor.id);
        return CUDNN_STATUS_SUCCESS;
    }
    REQUIRE_SUPPORT(graph->tensor_count < SIM_MOST_GRAPH_TENSORS, "too many tensors");
    graph->tensors[graph->tensor_count++] = tensor;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t add_op(sim_op_graph *graph, const descriptor *d) {
    static const cudnnBackendDescriptorType_t types[] = {
        CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
        CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR};
    REQUIRE_LIVE(d, KIND, CUDNN_STATUS_BAD_PARAM);
    sim_op *op = &graph->ops[graph->op_count++];
    while (op->kind < SIM_RESHAPE && types[op->kind] != d->type) op->kind++;
    REQUIRE_VALUE(types[op->kind] == d->type, "a graph is made of operations");
    const descriptor *manner = first(d, 4).pointer;
    if (manner) {
        REQUIRE_LIVE(manner, KIND, CUDNN_STATUS_BAD_PARAM);
        op->compute = (cudnnDataType_t)first(manner, 0).number;
        op->mode = (int)first(manner, 1).number;
        op->axis = manner->counts[2] ? first(manner, 2).number : -1;
    }
    for (int i = 0; i < 3; i++) TRY(add_tensor(graph, first(d, 1 + i).pointer, &op->operands[i]));
    const int known = graph->tensor_count;
    TRY(add_tensor(graph, first(d, 0).pointer, &op->result));
    REQUIRE_SUPPORT(op->result == known, "only ops that come in order, and write each tensor once, are simulated");
    return sim_check_op(graph, op);
}

static sim_op_graph *copy_graph(const sim_op_graph *graph) {
    return memcpy(sim_zeroed(sizeof *graph), graph, sizeof *graph);
}

static cudnnStatus_t check(descriptor *d) {
    const descriptor *part = first(d, d->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR).pointer;
    switch (d->type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR: return read_tensor(d, &(sim_graph_tensor){0});
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return add_op(&(sim_op_graph){0}, d);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        REQUIRE_LIVE(first(d, 0).pointer, "cuDNN handle", CUDNN_STATUS_BAD_PARAM);
        d->graph = sim_zeroed(sizeof *d->graph);
        for (int i = 0; i < d->counts[1]; i++) TRY(add_op(d->graph, d->items[1][i].pointer));
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        REQUIRE_LIVE(part, KIND, CUDNN_STATUS_BAD_PARAM);
        d->graph = copy_graph(part->graph);
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        REQUIRE_LIVE(first(d, 0).pointer, "cuDNN handle", CUDNN_STATUS_BAD_PARAM);
        REQUIRE_LIVE(part, KIND, CUDNN_STATUS_BAD_PARAM);
        d->graph = copy_graph(part->graph);
        return sim_unsafe_call() ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS; /* it loads code */
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        REQUIRE_VALUE(d->counts[0] == d->counts[1], "a variant pack has an address for each id");
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR: REQUIRE_SUPPORT(false, "only the heuristic's engines are simulated");
    default: return CUDNN_STATUS_SUCCESS;
    }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t which) {
    ENTER();
    descriptor *d = which;
    REQUIRE_LIVE(d, KIND, CUDNN_STATUS_BAD_PARAM);
    REQUIRE_VALUE(!d->is_final && !d->graph, "a descriptor is finalized once");
    for (int i = 0; i < MOST_ATTRIBUTES; i++)
        REQUIRE_VALUE(d->counts[i] || !rules[d->type][i].is_required, "attribute %d is not set",
                      rules[d->type][i].name);
    TRY(check(d));
    d->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* The caller has created the descriptors that it gets. */
static cudnnStatus_t hand_out(descriptor *d, cudnnBackendDescriptorType_t type, const sim_op_graph *graph) {
    REQUIRE_VALUE(sim_is(d, KIND) && d->type == type && !d->is_final, "the array must hold new descriptors of type %d",
                  type);
    d->graph = copy_graph(graph);
    d->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* The best-ranked engine of a gradient differs from run to run. */
static cudnnStatus_t rank_engines(sim_op_graph *graph, int64_t room, int64_t *count, descriptor **configurations) {
    const int engines = !sim_serves_attention(graph) ? 0 : graph->is_backward ? ENGINES : 1;
    *count = room > 0 && room < engines ? room : engines;
    for (int64_t i = 0; i < *count && i < room; i++) {
        graph->is_repeatable = i == engines - 1;
        TRY(hand_out(configurations[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, graph));
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t which, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t *count, void *values) {
    ENTER();
    const descriptor *d = which;
    REQUIRE_LIVE(d, KIND, CUDNN_STATUS_BAD_PARAM);
    REQUIRE(d->is_final, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is not finalized");
#define ASKS(kind, attribute, of) \
    (d->type == CUDNN_BACKEND_##kind##_DESCRIPTOR && name == CUDNN_ATTR_##kind##_##attribute && type == CUDNN_TYPE_##of)
    if (ASKS(ENGINEHEUR, RESULTS, BACKEND_DESCRIPTOR))
        return rank_engines(d->graph, room, count, (descriptor **)values);
    REQUIRE_VALUE(room > 0 && count && values, "there is no room for the answer");
    *count = 1;
    if (ASKS(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR))
        return hand_out(*(descriptor **)values, CUDNN_BACKEND_ENGINE_DESCRIPTOR, d->graph);
    if (ASKS(EXECUTION_PLAN, WORKSPACE_SIZE, INT64)) {
        *(int64_t *)values = (int64_t)d->graph->workspace_bytes;
        return CUDNN_STATUS_SUCCESS;
    }
    REQUIRE_VALUE(ASKS(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE), "descriptor %d can't tell attribute %d", d->type, name);
    const cudnnBackendNumericalNote_t notes[] = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
                                                 CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
    *count = d->graph->is_repeatable || room < 2 ? 1 : 2;
    memcpy(values, notes, (size_t)*count * sizeof *notes);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t which,
                                  cudnnBackendDescriptor_t given) {
    ENTER_WITH(handle);
    const descriptor *plan = which, *pack = given;
    REQUIRE_VALUE(sim_is(plan, KIND) && plan->is_final && plan->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
                      sim_is(pack, KIND) && pack->is_final && pack->type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                  "it takes a finalized plan and a finalized variant pack");
    sim_op_graph job = *plan->graph;
    int used = 0;
    for (sim_graph_tensor *tensor = job.tensors; tensor < job.tensors + job.tensor_count; tensor++) {
        if (tensor->is_virtual) continue;
        for (int i = 0; i < pack->counts[0]; i++)
            if (pack->items[0][i].number == tensor->id) tensor->address = pack->items[1][i].pointer;
        REQUIRE_VALUE(tensor->address, "tensor %lld has no address", (long long)tensor->id);
        REQUIRE_VALUE(tensor->by_value || (uintptr_t)tensor->address % (uintptr_t)tensor->alignment == 0,
                      "tensor %lld lacks the alignment that it was declared with", (long long)tensor->id);
        if (tensor->by_value) memcpy(&tensor->value, tensor->address, sizeof tensor->value);
        used++;
    }
    REQUIRE_VALUE(used == pack->counts[0], "the variant pack has an id that is no tensor's in memory");
    job.workspace = first(pack, 2).pointer;
    REQUIRE_VALUE(job.workspace || !job.workspace_bytes, "the plan needs a workspace");
    const int64_t traits[] = {(intptr_t)plan};
    if (sim_set_up("cuDNN", traits, COUNT(traits))) return CUDNN_STATUS_EXECUTION_FAILED;
    return sim_enqueue_cudnn(handle, (sim_job){"attention", job.is_backward ? "backward" : "forward", sim_run_op_graph,
                                               &job, sizeof job, NULL, NULL});
}
