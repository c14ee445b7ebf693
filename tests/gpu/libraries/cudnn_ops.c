/* What each op of a cuDNN graph asks of its tensors, and what it means. It knows nothing of attention. */
#include "tests/gpu/libraries/cudnn_graph.h"

#include <math.h>

static int arity_of(int mode) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP:
    case CUDNN_POINTWISE_LOG:
    case CUDNN_POINTWISE_GEN_INDEX: return 1;
    case CUDNN_POINTWISE_ADD:
    case CUDNN_POINTWISE_SUB:
    case CUDNN_POINTWISE_MUL:
    case CUDNN_POINTWISE_DIV:
    case CUDNN_POINTWISE_CMP_GE: return 2;
    case CUDNN_POINTWISE_BINARY_SELECT: return 3;
    default: return 0;
    }
}

static bool broadcasts(const sim_graph_tensor *from, const sim_graph_tensor *to) {
    for (int axis = 0; axis < 4; axis++)
        if (from->size[axis] != 1 && from->size[axis] != to->size[axis]) return false;
    return true;
}

static int64_t count_of(const sim_graph_tensor *tensor) {
    return tensor->size[0] * tensor->size[1] * tensor->size[2] * tensor->size[3];
}

cudnnStatus_t sim_check_op(const sim_op_graph *graph, const sim_op *op) {
    const sim_graph_tensor *x = &graph->tensors[op->operands[0]], *y = &graph->tensors[op->result];
    REQUIRE_VALUE(!y->by_value, "a result is not passed by value");
    if (op->kind == SIM_MATMUL) {
        const int64_t *a = x->size, *b = graph->tensors[op->operands[1]].size, *c = y->size;
        REQUIRE_VALUE(a[0] == c[0] && b[0] == c[0] && a[1] == c[1] && c[1] % b[1] == 0 && a[2] == c[2] &&
                          a[3] == b[2] && b[3] == c[3],
                      "the sizes of a matmul do not fit");
    } else if (op->kind == SIM_POINTWISE) {
        REQUIRE_SUPPORT(arity_of(op->mode), "pointwise mode %d is not simulated", op->mode);
        REQUIRE_VALUE(op->mode != CUDNN_POINTWISE_GEN_INDEX || (op->axis >= 0 && op->axis < 4),
                      "an index needs an axis");
        for (int i = 0; i < 3; i++)
            REQUIRE_VALUE(i < arity_of(op->mode)
                              ? op->operands[i] >= 0 && broadcasts(&graph->tensors[op->operands[i]], y)
                              : op->operands[i] < 0,
                          "operand %d does not fit pointwise mode %d", i, op->mode);
        REQUIRE_VALUE(count_of(x) == count_of(y), "the first operand has the result's sizes");
    } else if (op->kind == SIM_REDUCTION) {
        REQUIRE_SUPPORT(op->mode == CUDNN_REDUCE_TENSOR_ADD || op->mode == CUDNN_REDUCE_TENSOR_MAX,
                        "reduction %d is not simulated", op->mode);
        REQUIRE_VALUE(x->size[1] % y->size[1] == 0 && x->size[0] == y->size[0] && x->size[2] == y->size[2] &&
                          (y->size[3] == 1 || y->size[3] == x->size[3]),
                      "the sizes of a reduction do not fit");
    } else {
        REQUIRE_VALUE(count_of(x) == count_of(y), "a reshape keeps the number of elements");
    }
    return CUDNN_STATUS_SUCCESS;
}

static sim_tensor in_memory(const sim_graph_tensor *tensor) {
    sim_tensor plain = {tensor->address, .dtype = tensor->type == CUDNN_DATA_HALF       ? LKS_F16
                                                  : tensor->type == CUDNN_DATA_BFLOAT16 ? LKS_BF16
                                                                                        : LKS_F32};
    memcpy(plain.size, tensor->size, sizeof plain.size);
    memcpy(plain.stride, tensor->stride, sizeof plain.stride);
    return plain;
}

static void place_of(const sim_graph_tensor *tensor, int64_t ordinal, int64_t place[4]) {
    for (int axis = 4; axis-- > 0; ordinal /= tensor->size[axis]) place[axis] = ordinal % tensor->size[axis];
}

/* Of the element that stands for that place in `whole`, whose sizes are multiples of its own. */
static int64_t ordinal_of(const sim_graph_tensor *tensor, const sim_graph_tensor *whole, const int64_t place[4]) {
    int64_t ordinal = 0;
    for (int axis = 0; axis < 4; axis++)
        ordinal = ordinal * tensor->size[axis] + place[axis] * tensor->size[axis] / whole->size[axis];
    return ordinal;
}

static double pointwise(int mode, const double *x, double index) {
    switch (mode) {
    case CUDNN_POINTWISE_EXP: return exp(x[0]);
    case CUDNN_POINTWISE_LOG: return log(x[0]);
    case CUDNN_POINTWISE_ADD: return x[0] + x[1];
    case CUDNN_POINTWISE_SUB: return x[0] - x[1];
    case CUDNN_POINTWISE_MUL: return x[0] * x[1];
    case CUDNN_POINTWISE_DIV: return x[0] / x[1];
    case CUDNN_POINTWISE_CMP_GE: return x[0] >= x[1];
    case CUDNN_POINTWISE_BINARY_SELECT: return x[2] != 0 ? x[0] : x[1];
    default: return index;
    }
}

static void run_op(const sim_op_graph *graph, const sim_op *op, double *const *values) {
    const sim_graph_tensor *x = &graph->tensors[op->operands[0]], *y = &graph->tensors[op->result];
    const double *from = values[op->operands[0]];
    double *to = values[op->result];
    int64_t place[4];
    if (op->kind == SIM_MATMUL) {
        const int64_t m = y->size[2], n = y->size[3], k = x->size[3];
        const int64_t sharing = y->size[1] / graph->tensors[op->operands[1]].size[1];
        for (int64_t i = 0; i < y->size[0] * y->size[1]; i++)
            sim_multiply(to + i * m * n, from + i * m * k, (const int64_t[]){k, 1},
                         values[op->operands[1]] + i / sharing * k * n, m, n, k, true);
        return;
    }
    for (int64_t i = 0; op->kind == SIM_REDUCTION && op->mode == CUDNN_REDUCE_TENSOR_MAX && i < count_of(y); i++)
        to[i] = -INFINITY;
    for (int64_t i = 0; i < count_of(x); i++) {
        place_of(x, i, place);
        if (op->kind == SIM_REDUCTION) {
            double *total = &to[ordinal_of(y, x, place)];
            *total = op->mode == CUDNN_REDUCE_TENSOR_MAX ? fmax(*total, from[i]) : *total + from[i];
        } else if (op->kind == SIM_RESHAPE) { /* the engine takes none but that which swaps the last two axes */
            to[ordinal_of(y, y, (const int64_t[]){place[0], place[1], place[3], place[2]})] = from[i];
        } else {
            double operands[3] = {0};
            for (int k = 0; k < arity_of(op->mode); k++)
                operands[k] = values[op->operands[k]][ordinal_of(&graph->tensors[op->operands[k]], y, place)];
            to[i] = pointwise(op->mode, operands, op->axis >= 0 ? (double)place[op->axis] : 0);
        }
    }
}

static void round_to_type(const sim_graph_tensor *tensor, double *values, double factor) {
    const lks_dtype dtype = in_memory(tensor).dtype;
    for (int64_t i = 0; i < count_of(tensor); i++) {
        uint32_t bits = 0;
        lks_set_float(dtype, &bits, 0, values[i] * factor);
        values[i] = lks_get_float(dtype, &bits, 0);
    }
}

bool sim_run_op_graph(void *data) {
    static int runs;
    const sim_op_graph *graph = data;
    double *values[SIM_MOST_GRAPH_TENSORS] = {0};
    bool reached = !graph->workspace_bytes || sim_use_workspace(graph->workspace, graph->workspace_bytes);
    for (int i = 0; i < graph->tensor_count && reached; i++) {
        const sim_graph_tensor *tensor = &graph->tensors[i];
        const sim_tensor plain = in_memory(tensor);
        const bool is_stored = !tensor->is_virtual && !tensor->by_value;
        reached = !is_stored || sim_reach_tensor("a tensor of the graph", &plain, (size_t)tensor->alignment);
        values[i] = is_stored && reached ? sim_load(&plain, SIM_EXACT) : sim_zeroed(sim_count(&plain) * sizeof(double));
        if (tensor->by_value) values[i][0] = tensor->value;
    }
    const double drift = graph->goes_wrong ? NAN : graph->is_repeatable ? 1 : 1 + 0x1p-9 * (++runs % 3);
    for (const sim_op *op = graph->ops; op < graph->ops + graph->op_count && reached; op++) {
        const sim_graph_tensor *result = &graph->tensors[op->result];
        const sim_tensor plain = in_memory(result);
        memset(values[op->result], 0, sim_count(&plain) * sizeof(double));
        run_op(graph, op, values);
        round_to_type(result, values[op->result], result->is_virtual ? 1 : drift);
        if (!result->is_virtual) sim_store(&plain, values[op->result]);
    }
    for (int i = 0; i < graph->tensor_count; i++) free(values[i]);
    return true;
}
