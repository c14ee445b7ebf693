/* The graphs that cuDNN's engine of fused attention serves. The patterns and limits are those of NVIDIA's front end.
 * Of the optional parts only the scale and the causal mask are simulated, and of the gradients only the form that asks
 * for a deterministic one. */
#include "tests/gpu/libraries/cudnn_graph.h"

typedef struct {
    const sim_op_graph *graph;
    bool matched[SIM_MOST_OPS];
    bool failed, goes_wrong;
} matcher;

/* The op that makes a tensor, if it is of that kind and mode. */
static const sim_op *maker(const matcher *m, int tensor, sim_op_kind kind, int mode) {
    for (const sim_op *op = m->graph->ops; op < m->graph->ops + m->graph->op_count; op++)
        if (op->result == tensor && op->kind == kind && op->mode == mode) return op;
    return NULL;
}

/* Gives its operands, which are -1 after a failure. */
static const int *expect(matcher *m, int tensor, sim_op_kind kind, int mode) {
    static const int none[] = {-1, -1, -1};
    const sim_op *op = maker(m, tensor, kind, mode);
    const bool counts = kind == SIM_POINTWISE && (mode == CUDNN_POINTWISE_GEN_INDEX || mode == CUDNN_POINTWISE_CMP_GE);
    m->failed |= !op || (!counts && op->compute != CUDNN_DATA_FLOAT);
    if (op) m->matched[op - m->graph->ops] = true;
    return op ? op->operands : none;
}

#define POINTWISE(tensor, mode) expect(m, tensor, SIM_POINTWISE, CUDNN_POINTWISE_##mode)
#define REDUCTION(tensor, mode) expect(m, tensor, SIM_REDUCTION, CUDNN_REDUCE_TENSOR_##mode)
#define MATMUL(tensor) expect(m, tensor, SIM_MATMUL, 0)

static const sim_graph_tensor *tensor_at(const matcher *m, int position) {
    static const sim_graph_tensor none = {.size = {1, 1, 1, 1}};
    return position < 0 ? &none : &m->graph->tensors[position];
}

static void require(matcher *m, bool holds) {
    m->failed |= !holds;
}

static int unscaled(matcher *m, int x) {
    if (!maker(m, x, SIM_POINTWISE, CUDNN_POINTWISE_MUL) || !tensor_at(m, POINTWISE(x, MUL)[1])->by_value) return x;
    require(m, tensor_at(m, POINTWISE(x, MUL)[1])->type == CUDNN_DATA_FLOAT);
    return POINTWISE(x, MUL)[0];
}

static int untransposed(matcher *m, int x) {
    const int source = expect(m, x, SIM_RESHAPE, 0)[0];
    const sim_graph_tensor *to = tensor_at(m, x), *from = tensor_at(m, source);
    for (int axis = 0; axis < 4; axis++) {
        const int other = axis < 2 ? axis : 5 - axis;
        require(m, to->size[axis] == from->size[other] && to->stride[axis] == from->stride[other]);
    }
    return source;
}

/* Gives q and the transposed k. */
static const int *match_scores(matcher *m, int scores) {
    if (maker(m, scores, SIM_POINTWISE, CUDNN_POINTWISE_BINARY_SELECT)) {
        const int *choice = POINTWISE(scores, BINARY_SELECT), *indices = POINTWISE(choice[2], CMP_GE);
        scores = choice[0];
        require(m, tensor_at(m, choice[1])->by_value && tensor_at(m, choice[2])->type == CUDNN_DATA_BOOLEAN);
        for (int i = 0; i < 2; i++) {
            require(m, POINTWISE(indices[i], GEN_INDEX)[0] == scores);
            require(m, !m->failed && maker(m, indices[i], SIM_POINTWISE, CUDNN_POINTWISE_GEN_INDEX)->axis == 2 + i);
        }
    }
    return MATMUL(unscaled(m, scores));
}

/* `depth` is the axis of a head's features, which lie side by side. Rows start at multiples of 16 bytes. */
static void require_heads(matcher *m, int position, int depth, cudnnDataType_t type, int64_t most_depth) {
    const sim_graph_tensor *x = tensor_at(m, position);
    require(m, position >= 0 && !x->is_virtual && !x->by_value && x->type == type && x->alignment % 16 == 0);
    require(m, x->size[depth] % 8 == 0 && x->size[depth] <= most_depth);
    for (int axis = 0; axis < 4; axis++) require(m, axis == depth ? x->stride[axis] == 1 : x->stride[axis] % 8 == 0);
}

static void require_stats(matcher *m, int position) {
    const sim_graph_tensor *x = tensor_at(m, position);
    require(m, x->type == CUDNN_DATA_FLOAT && x->size[3] == 1 && x->stride[2] == 1 && x->stride[1] == x->size[2] &&
                   x->stride[0] == x->size[1] * x->size[2]);
}

static void match_forward(matcher *m, int y, cudnnDataType_t type) {
    const bool is_recent = sim_dnn_version() > 90900;
    const int64_t most_depth = sim_knobs.architecture / 10 == 9 || is_recent ? 256 : 128;
    const int *mixing = MATMUL(y), *division = POINTWISE(mixing[0], DIV);
    const int *shift = POINTWISE(POINTWISE(division[0], EXP)[0], SUB), *factors = match_scores(m, shift[0]);
    require(m, REDUCTION(division[1], ADD)[0] == division[0] && REDUCTION(shift[1], MAX)[0] == shift[0]);
    require(m, tensor_at(m, mixing[0])->type == type);
    int stats = -1;
    for (int i = 0; i < m->graph->tensor_count; i++)
        if (maker(m, i, SIM_POINTWISE, CUDNN_POINTWISE_ADD)) stats = i;
    const int *terms = POINTWISE(stats, ADD);
    require(m, terms[0] == shift[1] && POINTWISE(terms[1], LOG)[0] == division[1]);
    require_stats(m, stats);
    require_heads(m, factors[0], 3, type, most_depth);
    require_heads(m, factors[1], 2, type, most_depth);
    require_heads(m, mixing[1], 3, type, most_depth);
    require_heads(m, y, 3, type, most_depth);
}

/* Gives the factors of a gradient by keys or values, which may be summed over each group's heads. */
static const int *match_gathered(matcher *m, int gradient, size_t *workspace_bytes) {
    if (!maker(m, gradient, SIM_REDUCTION, CUDNN_REDUCE_TENSOR_ADD)) return MATMUL(gradient);
    const int by_heads = REDUCTION(gradient, ADD)[0];
    const int64_t *size = tensor_at(m, by_heads)->size;
    *workspace_bytes += (size_t)(2 * size[0] * size[1] * size[2] * size[3]);
    return MATMUL(by_heads);
}

/* The results are dv, dk and dq. It keeps the scores' gradient in the workspace. */
static size_t match_backward(matcher *m, const int results[3], cudnnDataType_t type) {
    size_t bytes = 0;
    const int *for_v = match_gathered(m, results[0], &bytes), *for_k = match_gathered(m, results[1], &bytes);
    const int *for_q = MATMUL(results[2]), weights = untransposed(m, for_v[0]), dy = for_v[1];
    const int *shift = POINTWISE(POINTWISE(weights, EXP)[0], SUB), *factors = match_scores(m, shift[0]);
    const int *weighing = POINTWISE(unscaled(m, for_q[0]), MUL), *centring = POINTWISE(weighing[0], SUB);
    const int *cotangents = MATMUL(centring[0]), sums = unscaled(m, centring[1]);
    const int *terms = POINTWISE(REDUCTION(sums, ADD)[0], MUL);
    require(m,
            untransposed(m, for_k[0]) == for_q[0] && for_k[1] == factors[0] && untransposed(m, for_q[1]) == factors[1]);
    require(m, weighing[1] == weights && cotangents[0] == dy && terms[0] == dy && sums != centring[1]);
    require(m, tensor_at(m, for_v[0])->type == type && tensor_at(m, for_k[0])->type == type);
    const int by_rows[] = {factors[0], dy, terms[1], results[0], results[1], results[2]};
    for (int i = 0; i < COUNT(by_rows); i++) require_heads(m, by_rows[i], 3, type, 128);
    require_heads(m, factors[1], 2, type, 128);
    require_heads(m, cotangents[1], 2, type, 128);
    require_stats(m, shift[1]);
    const int64_t *size = tensor_at(m, weights)->size;
    m->goes_wrong |= sim_dnn_version() <= 91500 && size[3] % 128 != 0;
    /* The keys that fill up the last tile get a weight, unless the causal mask hides them. A real one overflows only
     * where all of a query's scores are below -88. */
    const bool is_causal = maker(m, shift[0], SIM_POINTWISE, CUDNN_POINTWISE_BINARY_SELECT);
    m->goes_wrong |= size[3] % 128 == 64 && (!is_causal || size[2] > size[3]);
    for (int axis = 0; axis < 4 && sim_dnn_version() < 90501; axis++) /* it reads dy with the strides of y */
        m->goes_wrong |= tensor_at(m, dy)->stride[axis] != tensor_at(m, terms[1])->stride[axis];
    return bytes + (size_t)(size[0] * size[1] * ((size[2] + 63) / 64 * 64) * ((size[3] + 63) / 64 * 128 + 4));
}

bool sim_serves_attention(sim_op_graph *graph) {
    matcher m = {.graph = graph};
    int results[SIM_MOST_OPS] = {0}, count = 0;
    for (int i = 0; i < graph->op_count; i++) {
        const sim_graph_tensor *result = &graph->tensors[graph->ops[i].result];
        if (!result->is_virtual && result->type != CUDNN_DATA_FLOAT) results[count++] = graph->ops[i].result;
    }
    const cudnnDataType_t type = graph->tensors[results[0]].type;
    const size_t version = sim_dnn_version();
    if ((count != 1 && count != 3) || (type != CUDNN_DATA_HALF && type != CUDNN_DATA_BFLOAT16)) return false;
    if (sim_knobs.architecture < 80 || version < 90000) return false;
    graph->is_backward = count == 3;
    graph->workspace_bytes = graph->is_backward ? match_backward(&m, results, type) : 256;
    if (!graph->is_backward) match_forward(&m, results[0], type);
    for (int i = 0; i < graph->op_count; i++) require(&m, m.matched[i]);
    graph->goes_wrong = m.goes_wrong || version == 91000 || version == 91001;
    return !m.failed && sim_knobs.refused_attention != graph->is_backward;
}
