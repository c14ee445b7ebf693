/* cuDNN has no op for causal attention. It knows it by a pattern of plain ops, which must be just the one that NVIDIA's
 * own front end makes. Wherever it declines, the command's own kernels run. */
#include "executable/attention.h"
#include "runtime/device/cuda/calls.h"
#include "runtime/device/cuda/dnn_graph.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A tensor's id is its role and one, and these follow. */
enum { TENSORS = LKS_ATTENTION_STATS + 1 };
enum { SCALE = TENSORS, HIDDEN, ONE, IDS };

typedef struct {
    lks_dnn_tensor tensors[TENSORS]; /* with an id of 0 if they are absent */
    bool causal;
    int64_t workspace_bytes;
} problem;

/* A CUDA graph may hold its kernels, so it lasts as long as the GPU is open. Layers of one shape share it. */
struct lks_attention_plan {
    struct lks_attention_plan *next;
    problem problem;
    lks_dnn_graph graph; /* without a plan if cuDNN has declined */
    bool has_run;
};

typedef struct {
    lks_dnn_graph *graph;
    const problem *problem;
    lks_dnn_tensor scale;
} pattern;

static lks_dnn_tensor wide_like(const lks_dnn_tensor *x) {
    return lks_dnn_virtual(LKS_CUDNN_DATA_FLOAT, x->sizes);
}

static lks_dnn_tensor resized(lks_dnn_tensor x, int type, int axis, int64_t size) {
    x.sizes[axis] = size;
    return lks_dnn_virtual(type, x.sizes);
}

/* `y` may be NULL. */
static lks_dnn_tensor apply(const pattern *p, int mode, const lks_dnn_tensor *x, const lks_dnn_tensor *y) {
    return lks_dnn_pointwise(p->graph, mode, (const lks_dnn_tensor *[3]){x, y}, wide_like(x));
}

static lks_dnn_tensor reduce_rows(const pattern *p, int mode, const lks_dnn_tensor *x) {
    return lks_dnn_reduce(p->graph, mode, x, resized(*x, LKS_CUDNN_DATA_FLOAT, 3, 1));
}

static lks_dnn_tensor scalar(const pattern *p, int which) {
    lks_dnn_tensor x = lks_dnn_virtual(LKS_CUDNN_DATA_FLOAT, (const int64_t[]){1, 1, 1, 1});
    x.id = which + 1;
    x.by_value = true;
    return lks_dnn_declare(p->graph, x);
}

static lks_dnn_tensor input(const pattern *p, lks_attention_role role, bool transposed) {
    const lks_dnn_tensor x = p->problem->tensors[role];
    return lks_dnn_declare(p->graph, transposed ? lks_dnn_transposed(x) : x);
}

/* Each query's product with each key, which are columns. */
static lks_dnn_tensor compare(const pattern *p, const lks_dnn_tensor *queries, const lks_dnn_tensor *keys) {
    return lks_dnn_multiply(p->graph, queries, keys, resized(*queries, LKS_CUDNN_DATA_FLOAT, 3, keys->sizes[3]));
}

static lks_dnn_tensor score(const pattern *p, const lks_dnn_tensor *q, const lks_dnn_tensor *k) {
    const lks_dnn_tensor products = compare(p, q, k), scores = apply(p, LKS_CUDNN_POINTWISE_MUL, &products, &p->scale);
    if (!p->problem->causal) return scores;
    const lks_dnn_tensor rows = lks_dnn_index(p->graph, &scores, 2), columns = lks_dnn_index(p->graph, &scores, 3);
    const lks_dnn_tensor seen =
        lks_dnn_pointwise(p->graph, LKS_CUDNN_POINTWISE_CMP_GE, (const lks_dnn_tensor *[3]){&rows, &columns},
                          lks_dnn_virtual(LKS_CUDNN_DATA_BOOLEAN, scores.sizes));
    const lks_dnn_tensor hidden = scalar(p, HIDDEN);
    return lks_dnn_pointwise(p->graph, LKS_CUDNN_POINTWISE_BINARY_SELECT,
                             (const lks_dnn_tensor *[3]){&scores, &hidden, &seen}, wide_like(&scores));
}

static void write_forward(const pattern *p) {
    const lks_dnn_tensor *tensors = p->problem->tensors;
    const lks_dnn_tensor q = input(p, LKS_ATTENTION_Q, false), k = input(p, LKS_ATTENTION_K, true);
    const lks_dnn_tensor v = input(p, LKS_ATTENTION_V, false), scores = score(p, &q, &k);
    const lks_dnn_tensor top = reduce_rows(p, LKS_CUDNN_REDUCE_TENSOR_MAX, &scores);
    const lks_dnn_tensor shifted = apply(p, LKS_CUDNN_POINTWISE_SUB, &scores, &top);
    const lks_dnn_tensor powers = apply(p, LKS_CUDNN_POINTWISE_EXP, &shifted, NULL);
    const lks_dnn_tensor total = reduce_rows(p, LKS_CUDNN_REDUCE_TENSOR_ADD, &powers);
    const lks_dnn_tensor logarithm = apply(p, LKS_CUDNN_POINTWISE_LOG, &total, NULL);
    lks_dnn_pointwise(p->graph, LKS_CUDNN_POINTWISE_ADD, (const lks_dnn_tensor *[3]){&top, &logarithm},
                      tensors[LKS_ATTENTION_STATS].id ? tensors[LKS_ATTENTION_STATS] : wide_like(&top));
    const lks_dnn_tensor weights =
        lks_dnn_pointwise(p->graph, LKS_CUDNN_POINTWISE_DIV, (const lks_dnn_tensor *[3]){&powers, &total},
                          lks_dnn_virtual(q.type, powers.sizes));
    lks_dnn_multiply(p->graph, &weights, &v, tensors[LKS_ATTENTION_Y]);
}

/* A gradient by keys or values: the sum of the queries' `rows` with those weights, over each group's heads too. */
static void gather(const pattern *p, const lks_dnn_tensor *weights, const lks_dnn_tensor *rows,
                   lks_attention_role role) {
    const lks_dnn_tensor result = p->problem->tensors[role];
    const lks_dnn_tensor by_keys =
        lks_dnn_reshape(p->graph, weights, lks_dnn_transposed(lks_dnn_virtual(result.type, weights->sizes)));
    const bool is_grouped = result.sizes[1] != rows->sizes[1];
    const lks_dnn_tensor by_heads = lks_dnn_multiply(
        p->graph, &by_keys, rows, is_grouped ? resized(result, result.type, 1, rows->sizes[1]) : result);
    if (is_grouped) lks_dnn_reduce(p->graph, LKS_CUDNN_REDUCE_TENSOR_ADD, &by_heads, result);
}

/* That the last product goes straight to dq, and not to an f32 tensor, asks for the engine without atomic sums. */
static void write_backward(const pattern *p) {
    const lks_dnn_tensor q = input(p, LKS_ATTENTION_Q, false), k = input(p, LKS_ATTENTION_K, true);
    const lks_dnn_tensor v = input(p, LKS_ATTENTION_V, true), y = input(p, LKS_ATTENTION_Y, false);
    const lks_dnn_tensor dy = input(p, LKS_ATTENTION_DY, false), stats = input(p, LKS_ATTENTION_STATS, false);
    const lks_dnn_tensor terms = apply(p, LKS_CUDNN_POINTWISE_MUL, &dy, &y), one = scalar(p, ONE);
    const lks_dnn_tensor sums = reduce_rows(p, LKS_CUDNN_REDUCE_TENSOR_ADD, &terms);
    const lks_dnn_tensor deltas = apply(p, LKS_CUDNN_POINTWISE_MUL, &sums, &one), scores = score(p, &q, &k);
    const lks_dnn_tensor shifted = apply(p, LKS_CUDNN_POINTWISE_SUB, &scores, &stats);
    const lks_dnn_tensor weights = apply(p, LKS_CUDNN_POINTWISE_EXP, &shifted, NULL);
    gather(p, &weights, &dy, LKS_ATTENTION_DV);
    const lks_dnn_tensor cotangents = compare(p, &dy, &v);
    const lks_dnn_tensor centred = apply(p, LKS_CUDNN_POINTWISE_SUB, &cotangents, &deltas);
    const lks_dnn_tensor by_scores = apply(p, LKS_CUDNN_POINTWISE_MUL, &centred, &weights);
    const lks_dnn_tensor by_products = apply(p, LKS_CUDNN_POINTWISE_MUL, &by_scores, &p->scale);
    gather(p, &by_products, &q, LKS_ATTENTION_DK);
    lks_dnn_tensor keys = lks_dnn_transposed(k);
    keys.id = 0;
    keys = lks_dnn_reshape(p->graph, &k, keys);
    lks_dnn_multiply(p->graph, &by_products, &keys, p->problem->tensors[LKS_ATTENTION_DQ]);
}

static problem describe(const lks_attention *a, const lks_sizes *sizes) {
    problem p = {.causal = a->causal, .workspace_bytes = a->workspace_bytes};
    const int half = a->dtype == LKS_F16 ? LKS_CUDNN_DATA_HALF : LKS_CUDNN_DATA_BFLOAT16;
    for (int role = 0; role < TENSORS; role++) {
        const lks_attention_view *view = &a->views[role];
        const bool of_keys = lks_is_of_keys(role), is_stats = role == LKS_ATTENTION_STATS;
        if (view->buffer < 0) continue;
        p.tensors[role] = (lks_dnn_tensor){is_stats ? LKS_CUDNN_DATA_FLOAT : half,
                                           {lks_dim_size(a->batch, sizes), of_keys ? a->groups : a->heads,
                                            lks_dim_size(of_keys ? a->keys : a->queries, sizes),
                                            is_stats ? 1 : lks_depth_of(a, role)},
                                           {view->batch, view->head, view->row, view->column},
                                           .id = role + 1};
    }
    return p;
}

static bool is_same(const problem *a, const problem *b) {
    for (int role = 0; role < TENSORS; role++) {
        const lks_dnn_tensor *x = &a->tensors[role], *y = &b->tensors[role];
        if (x->type != y->type || memcmp(x->sizes, y->sizes, sizeof x->sizes) != 0 ||
            memcmp(x->strides, y->strides, sizeof x->strides) != 0)
            return false;
    }
    return a->causal == b->causal && a->workspace_bytes == b->workspace_bytes;
}

/* These releases would take it and go wrong, which NVIDIA's front end or PyTorch prevents too. */
static bool is_sound(const problem *p, size_t version) {
    const lks_dnn_tensor *y = &p->tensors[LKS_ATTENTION_Y], *dy = &p->tensors[LKS_ATTENTION_DY];
    if (version < 90000 || version == 91000 || version == 91001) return false;
    if (!dy->id) return true;
    if (version < 90501 && memcmp(y->strides, dy->strides, sizeof y->strides) != 0) return false;
    return version > 91500 || p->tensors[LKS_ATTENTION_K].sizes[2] % 128 == 0;
}

/* NULL for want of memory. */
static struct lks_attention_plan *plan_for(lks_gpu *gpu, const problem *wanted) {
    struct lks_attention_plan *plan = gpu->attention_plans;
    while (plan && !is_same(&plan->problem, wanted)) plan = plan->next;
    if (plan) return plan;
    plan = malloc(sizeof *plan);
    if (!plan) return NULL;
    *plan = (struct lks_attention_plan){gpu->attention_plans, *wanted, .graph = {gpu->api, .handle = gpu->dnn}};
    gpu->attention_plans = plan;
    if (!is_sound(wanted, gpu->api->cudnnGetVersion())) return plan;
    pattern p = {&plan->graph, .problem = wanted};
    p.scale = scalar(&p, SCALE);
    (wanted->tensors[LKS_ATTENTION_DY].id ? write_backward : write_forward)(&p);
    if (lks_dnn_plan(&plan->graph, wanted->workspace_bytes)) return plan;
    lks_gpu_log(gpu, "attention declined", plan->graph.status);
    lks_dnn_release(&plan->graph);
    return plan;
}

bool lks_call_attention(lks_gpu *gpu, const lks_attention *attention, const uint64_t *operands, uint64_t scratch,
                        const lks_sizes *sizes) {
    if (!gpu->dnn || !lks_gpu_ok(gpu) || lks_dim_size(attention->batch, sizes) == 0) return false;
    const problem p = describe(attention, sizes);
    struct lks_attention_plan *plan = plan_for(gpu, &p);
    if (!plan || !plan->graph.plan) return false;
    const float scalars[IDS] = {[SCALE] = (float)attention->scale,
                                [HIDDEN] = gpu->api->cudnnGetVersion() < 91000 ? -FLT_MAX : -INFINITY,
                                [ONE] = 1};
    int64_t ids[IDS];
    uint64_t addresses[IDS];
    int count = 0;
    for (int i = 0; i < IDS; i++) {
        if (i == HIDDEN ? !p.causal : i != SCALE && !p.tensors[i == ONE ? LKS_ATTENTION_DY : i].id) continue;
        const lks_attention_view *view = &attention->views[i];
        ids[count] = i + 1;
        addresses[count++] = i < TENSORS
                                 ? operands[view->buffer] + (uint64_t)view->offset * lks_dtype_bytes(attention->dtype)
                                 : (uintptr_t)&scalars[i];
    }
    lks_gpu_note(gpu, "cudnnBackendExecute", lks_dnn_execute(&plan->graph, ids, addresses, count, scratch));
    plan->has_run |= lks_gpu_ok(gpu);
    if (plan->has_run) return true;
    lks_dnn_release(&plan->graph);
    lks_gpu_do_without(gpu, "cuDNN's attention");
    return false;
}

void lks_forget_attention_plans(lks_gpu *gpu) {
    while (gpu->attention_plans) {
        struct lks_attention_plan *plan = gpu->attention_plans;
        gpu->attention_plans = plan->next;
        lks_dnn_release(&plan->graph);
        free(plan);
    }
}
