/* Chooses the tiles of attention.cuh, and writes the calls of its kernels. */
#include "backends/cuda/attention.h"

#include "passes/composite/attention.h"

#include <inttypes.h>

enum {
    WARP_ROWS = 16,
    MOST_WARPS = 8,
    MOST_TILE = 64,            /* a lane has a bit for each of its scores */
    MOST_SUMS = 128,           /* of a thread, for its share of the results */
    SHARING_BYTES = 113 << 10, /* so that a multiprocessor with 228 KB holds two blocks */
    QUERY_BYTES = 12,
    LIBRARY_TILE = 128,      /* what cuDNN rounds its numbers of queries and keys up to */
    LIBRARY_BYTES = 64 << 10 /* of workspace, for what is not of a tensor's size; chosen, not measured */
};

typedef enum { FORWARD, BY_QUERIES, BY_KEYS, BY_BIAS } kernel_kind;

typedef struct {
    lks_arena *arena;
    const lks_plan *plan;
    const lks_instruction *at;
    lks_attention a;
    int capability;
    int64_t batch, queries, keys; /* at the capacity */
    int depth, values;            /* padded */
    bool aligned;
    lks_cuda_parts parts;
} writer;

typedef struct {
    int warps, tile;
    int resident; /* blocks that a multiprocessor has the registers for */
} tiling;

static bool is_aligned(const writer *w) {
    const int64_t vector = LKS_ACCESS_BYTES / (int64_t)lks_dtype_bytes(w->a.dtype);
    for (const lks_attention_view *view = w->a.views; view < w->a.views + LKS_ATTENTION_STATS; view++) {
        if (view->buffer < 0) continue;
        const lks_slot *slot = w->at->operands.items[view->buffer]->slot;
        if ((view->offset | view->batch | view->head | view->row) % vector != 0) return false;
        if ((slot->row_stride | slot->replica_stride) % LKS_ACCESS_BYTES != 0) return false;
    }
    return (w->a.depth | w->a.value_depth) % vector == 0;
}

/* As `Shared` in attention.cuh. */
static int shared_bytes(const writer *w, tiling t) {
    const int row = (w->depth + w->values) * (int)lks_dtype_bytes(w->a.dtype) + 2 * LKS_ACCESS_BYTES;
    return (t.warps * WARP_ROWS + 2 * t.tile) * row + 2 * t.tile * QUERY_BYTES + t.warps * (int)sizeof(int);
}

/* The largest that leave no register spilt; chosen by the assembler's reports, not by timing. */
static tiling choose_tiling(const writer *w, kernel_kind kind, int sums) {
    const bool halves = lks_is_half(w->a.dtype);
    const int least = halves ? 16 : 8, limit = lks_most_shared_bytes(w->capability);
    const int64_t own = kind == BY_KEYS ? w->keys : w->queries, others = kind == BY_KEYS ? w->queries : w->keys;
    const bool is_simple = w->aligned && !w->a.guarded && !lks_attention_has(&w->a, LKS_ATTENTION_MASK) &&
                           !lks_attention_has(&w->a, LKS_ATTENTION_BIAS) &&
                           !lks_attention_has(&w->a, LKS_ATTENTION_KEY);
    tiling t = {MOST_WARPS, MOST_TILE / 2, .resident = is_simple && sums <= MOST_SUMS / 4 ? 2 : 1};
    if (w->a.plain && (kind == FORWARD || (t.resident == 1 && sums <= MOST_SUMS / 2))) t.tile *= 2;
    if (sums > MOST_SUMS * 3 / 4 && (!w->a.plain || kind == FORWARD)) t.tile /= 2;
    if (!halves && t.resident == 2 && w->depth + w->values > MOST_SUMS / 2) t.tile /= 2;
    while (t.warps > 1 && (int64_t)t.warps / 2 * WARP_ROWS >= own) t.warps /= 2;
    while (t.tile > least && t.tile / 2 >= others) t.tile /= 2;
    while (shared_bytes(w, t) > (limit < SHARING_BYTES ? limit : SHARING_BYTES)) {
        if (t.tile > least && 4 * t.tile >= t.warps * WARP_ROWS)
            t.tile /= 2;
        else
            t.warps /= 2;
    }
    return t;
}

static const char *number_text(const writer *w, lks_attention_role role, double number) {
    if (lks_attention_has(&w->a, role)) return TEXT("*(float *)b[%d]", w->a.views[role].buffer);
    const union {
        float number;
        uint32_t bits;
    } narrow = {(float)number};
    return TEXT("__uint_as_float(%#" PRIx32 "U)", narrow.bits);
}

static void write_problem(const writer *w, lks_text *body) {
    const lks_attention *a = &w->a;
    lks_append(body, "  attention::Problem p = {};\n");
    for (int role = 0; role < LKS_ATTENTION_KEY; role++) {
        const lks_attention_view *view = &a->views[role];
        if (view->buffer < 0) continue;
        lks_append(body, "  p.%s = {(%s *)b[%d] + %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "};\n",
                   lks_attention_roles[role].name, lks_cuda_type(w->at->operands.items[view->buffer]->type.dtype),
                   view->buffer, view->offset, view->batch, view->head, view->row, view->column);
    }
    lks_append(body, "  p.deltas = {call.scratch, %" PRId64 ", %" PRId64 ", 1};\n", a->heads * w->queries, w->queries);
    lks_append(body, "  p.batch = %s, p.queries = %s, p.keys = %s;\n", lks_cuda_size(w->arena, a->batch),
               lks_cuda_size(w->arena, a->queries), lks_cuda_size(w->arena, a->keys));
    lks_append(body, "  p.scale = %s;\n", number_text(w, LKS_ATTENTION_SCALE, a->scale));
    if (!lks_attention_has(a, LKS_ATTENTION_KEY)) return;
    lks_append(body, "  p.rate = %s, p.key = *(u64 *)b[%d], p.tick = *(u64 *)b[%d];\n",
               number_text(w, LKS_ATTENTION_DROPOUT, a->dropout), a->views[LKS_ATTENTION_KEY].buffer,
               a->views[LKS_ATTENTION_TICK].buffer);
    if (a->batch.symbol == LKS_LOCAL_BATCH)
        lks_append(body, "  p.first_row = %" PRId64 " * call.first_row;\n", a->batch.scale);
}

static void write_traits(const writer *w, lks_text *body) {
    const lks_attention *a = &w->a;
    const int bias = a->views[LKS_ATTENTION_BIAS].buffer;
    lks_append(body, "    typedef %s Half;\n    typedef %s Bias;\n",
               a->dtype == LKS_F32   ? "void"
               : a->dtype == LKS_F16 ? "F16"
                                     : "BF16",
               lks_cuda_type(bias < 0 ? LKS_F32 : w->at->operands.items[bias]->type.dtype));
    lks_append(body,
               "    enum { HEADS = %" PRId64 ", GROUP = %" PRId64 ", DEPTH = %" PRId64 ", VALUES = %" PRId64
               ", PADDED_DEPTH = %d, PADDED_VALUES = %d };\n",
               a->heads, a->heads / a->groups, a->depth, a->value_depth, w->depth, w->values);
    lks_append(body, "    enum { PLAIN = %d, CAUSAL = %d, MASKED = %d, BIASED = %d, DROPS = %d, GUARDED = %d };\n",
               a->plain, a->causal, lks_attention_has(a, LKS_ATTENTION_MASK), bias >= 0,
               lks_attention_has(a, LKS_ATTENTION_KEY), a->guarded);
    lks_append(body, "    enum { ALIGNED = %d, ASYNCHRONOUS = %d, KEEPS_STATS = %d, BY_Q = %d };\n", w->aligned,
               w->capability >= LKS_TENSOR_CORE_CAPABILITY, lks_attention_has(a, LKS_ATTENTION_STATS),
               lks_attention_has(a, LKS_ATTENTION_DQ));
}

static void write_kernel(writer *w, kernel_kind kind, bool by_k, bool by_v) {
    static const char *const names[] = {"forward", "by_queries", "by_keys", "by_bias"};
    const lks_attention *a = &w->a;
    const lks_attention_view *dbias = &a->views[LKS_ATTENTION_DBIAS];
    const int sums = (kind == FORWARD      ? w->values
                      : kind == BY_QUERIES ? w->depth
                                           : by_k * w->depth + by_v * w->values) /
                     2;
    const tiling t = choose_tiling(w, kind, sums);
    const int64_t blocks = lks_divide_up(kind == BY_KEYS ? w->keys : w->queries, (int64_t)t.warps * WARP_ROWS);
    const int64_t tiles = lks_divide_up(w->keys, t.tile);
    const int64_t grid = kind == BY_BIAS ? (dbias->batch ? w->batch : 1) * (dbias->head ? a->heads : 1) * blocks * tiles
                                         : w->batch * (kind == BY_KEYS ? a->groups : a->heads) * blocks;
    lks_text body = {.arena = w->arena};
    lks_append(&body, "  struct C {\n");
    write_traits(w, &body);
    lks_append(&body,
               "    enum { BY_K = %d, BY_V = %d, WARPS = %d, TILE = %d, BLOCKS = %" PRId64 ", TILES = %" PRId64
               ", SHARED_BYTES = %d };\n  };\n",
               by_k, by_v, t.warps, t.tile, blocks, tiles, shared_bytes(w, t));
    write_problem(w, &body);
    lks_append(&body, "  attention::Kernel<C>::%s(p, block);\n", names[kind]);
    const lks_cuda_block block = {t.warps * LKS_WARP_THREADS, shared_bytes(w, t), t.resident};
    LKS_PUSH(w->arena, w->parts.list, (lks_cuda_part){body.chars, grid > 1 ? (int)grid : 1, block});
}

/* Each kernel computes the scores again, and reads the operands again. */
static void write_gradient(writer *w) {
    const lks_attention *a = &w->a;
    const bool by_k = lks_attention_has(a, LKS_ATTENTION_DK), by_v = lks_attention_has(a, LKS_ATTENTION_DV);
    const bool together = !by_k || !by_v || w->depth + w->values <= 2 * MOST_SUMS;
    w->parts.scratch_bytes = w->batch * a->heads * w->queries * (int64_t)sizeof(float);
    write_kernel(w, BY_QUERIES, false, false);
    if (by_k || by_v) write_kernel(w, BY_KEYS, by_k, by_v && together);
    if (!together) write_kernel(w, BY_KEYS, false, true);
    if (lks_attention_has(a, LKS_ATTENTION_DBIAS)) write_kernel(w, BY_BIAS, false, false);
    const double rows = (double)w->batch * (double)(a->heads * w->queries + a->groups * w->keys);
    const double again = w->parts.list.count - 1, width = (double)(a->depth + a->value_depth);
    w->parts.cost.extra_bytes = again * rows * width * (double)lks_dtype_bytes(a->dtype);
    w->parts.cost.extra_flops = again * 2 * lks_attention_scores(a, &w->plan->capacity) * width;
}

/* For each head of each row. */
static int64_t library_score_bytes(const writer *w) {
    return 2 * lks_divide_up(w->queries, LIBRARY_TILE) * lks_divide_up(w->keys, LIBRARY_TILE) * LIBRARY_TILE *
           LIBRARY_TILE;
}

/* cuDNN compiles for each size, so only the batch may vary. Its dropout has other numbers than ours. */
static bool suits_library(const writer *w) {
    const lks_attention *a = &w->a;
    if (!a->plain || !w->aligned || a->queries.symbol || a->keys.symbol || lks_attention_has(a, LKS_ATTENTION_SCALE))
        return false;
    for (int i = 0; i < w->at->operands.count; i++)
        if (lks_element_count(&w->at->operands.items[i]->type, &w->plan->capacity) > INT32_MAX) return false;
    if (!lks_attention_has(a, LKS_ATTENTION_DY)) return true;
    for (int role = LKS_ATTENTION_DQ; role <= LKS_ATTENTION_DV; role++)
        if (!lks_attention_has(a, role)) return false;
    /* It does not hide the keys that fill up half a tile, and gives NaN if all of a query's scores are below -88. */
    if (w->keys % LIBRARY_TILE == LIBRARY_TILE / 2 && (!a->causal || w->queries > w->keys)) return false;
    /* Its only gradient that is deterministic and that its heuristic offers is Hopper's, which stores a half for each
     * score. So it gets only texts so short that those take no more room than the command's own tensors. */
    const int64_t own_bytes = 4 * (w->queries + w->keys) * (a->depth + a->value_depth);
    return w->capability / 10 == 9 && a->depth <= 128 && a->value_depth <= 128 && library_score_bytes(w) <= own_bytes;
}

static void offer_to_library(writer *w, lks_cuda_task *task) {
    lks_attention *a = lks_duplicate(w->arena, &w->a, 1, sizeof *a);
    a->workspace_bytes = LIBRARY_BYTES;
    if (lks_attention_has(a, LKS_ATTENTION_DY)) { /* also the deltas, and the gradients of each head of a group */
        const int64_t sums =
            w->queries + LIBRARY_TILE + (a->groups < a->heads ? w->keys * (a->depth + a->value_depth) : 0);
        a->workspace_bytes += w->batch * a->heads * (library_score_bytes(w) + sums * (int64_t)sizeof(float));
    }
    w->parts.scratch_bytes = a->workspace_bytes;
    w->parts.cost = (lks_cuda_cost){.library = "cuDNN"};
    task->attention = a;
}

lks_cuda_parts lks_cuda_attention(const lks_plan *plan, const lks_instruction *at, int capability, bool has_library,
                                  lks_cuda_task *task) {
    const lks_attention a = lks_attention_of(plan->arena, at->node, &plan->capacity);
    const int64_t unit = lks_is_half(a.dtype) ? 16 : 8;
    writer w = {plan->arena,
                plan,
                at,
                a,
                capability,
                .batch = lks_dim_size(a.batch, &plan->capacity),
                .queries = lks_dim_size(a.queries, &plan->capacity),
                .keys = lks_dim_size(a.keys, &plan->capacity),
                .depth = (int)(lks_divide_up(a.depth, unit) * unit),
                .values = (int)(lks_divide_up(a.value_depth, unit) * unit),
                .parts.cost.tensor_cores = lks_is_half(a.dtype)};
    w.aligned = is_aligned(&w);
    if (lks_attention_has(&a, LKS_ATTENTION_DY))
        write_gradient(&w);
    else
        write_kernel(&w, FORWARD, false, false);
    if (has_library && suits_library(&w)) offer_to_library(&w, task);
    return w.parts;
}
