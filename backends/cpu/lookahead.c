/* Chooses what a tiled product prefetches, which is whatever is too large to be in the second-level cache already, and
 * how. */
#include "backends/cpu/schedule.h"
#include "backends/kernel/index.h"

#include <math.h>

/* Chosen, not tuned. */
enum { MOST_LINES_PER_RUN = 32, MOST_STREAMS = 6, FEW_ROWS = 128 /* up to which packing is much of a product */ };

typedef struct {
    bool paced;            /* a tile asks for a line or two in each trip of its loop, and not for all before it */
    int lines_per_tile;    /* at most */
    int cached_part;       /* a thread's share of a tensor is taken to be cached up to this part of the second level */
    int panel_part;        /* the part of that level for a panel */
    int packed_panel_part; /* and for one that is packed from memory for few rows */
} policy;

/* Where misses are slow, a burst stalls the core: on a Skylake server, for a tenth of a wide model's step. A paced
 * prefetch costs little even if the line is there, but the next panel's source must stay in the cache beside this one.
 * Elsewhere, pacing pays if the vectors are so wide that a trip has instructions to spare: by 2 to 10% of a
 * transformer's step on Zen 5. The numbers are chosen, not tuned. */
static const policy *policy_for(const lks_cpu *cpu) {
    static const policy burst = {.lines_per_tile = 48, .cached_part = 2, .panel_part = 2, .packed_panel_part = 2};
    static const policy paced = {
        .paced = true, .lines_per_tile = 96, .cached_part = 8, .panel_part = 3, .packed_panel_part = 6};
    static const policy wide = {
        .paced = true, .lines_per_tile = 96, .cached_part = 2, .panel_part = 2, .packed_panel_part = 2};
    return cpu->slow_misses ? &paced : cpu->vector_bytes >= LKS_LINE_BYTES ? &wide : &burst;
}

/* For one thread. */
static double most_cached_bytes(const lks_cpu *cpu) {
    return (double)cpu->cache_bytes / policy_for(cpu)->cached_part;
}

static bool is_large(const lks_schedule *schedule, int buffer, lks_expr offset) {
    const double bytes = (double)lks_dtype_bytes(schedule->kernel->buffers.items[buffer]->type.dtype);
    return bytes * lks_point_count(schedule->kernel, offset->axes) >
           most_cached_bytes(schedule->cpu) * schedule->threads.count;
}

int64_t lks_panel_budget(const lks_schedule *schedule, double rows) {
    const policy *chosen = policy_for(schedule->cpu);
    const lks_tiling *t = schedule->tiling;
    const bool streams =
        t->packed_right.group && is_large(schedule, t->right->buffer, t->right->offset) && rows <= FEW_ROWS;
    return schedule->cpu->cache_bytes / (streams ? chosen->packed_panel_part : chosen->panel_part);
}

/* The stride of the inner axes taken as one, or 0. */
static int64_t depth_stride(const lks_kernel *kernel, const lks_product_operand *factor) {
    int64_t stride = 0, expected = 0;
    for (int i = kernel->axis_count; i-- > 0;) {
        if (!kernel->axes[i].inner) continue;
        if (stride != 0 && factor->strides[i] != expected) return 0;
        if (stride == 0) stride = factor->strides[i];
        expected = factor->strides[i] * kernel->axes[i].capacity;
    }
    return stride;
}

/* A block has `count` items on the factor's own axis, and `tiles` are summed while it is fetched. */
static lks_lookahead look_ahead(const lks_schedule *schedule, const lks_product_operand *factor, int axis,
                                int64_t count, int64_t depth, double tiles) {
    const int64_t down = depth_stride(schedule->kernel, factor), across = axis < 0 ? 0 : factor->strides[axis];
    if (down <= 0 || across <= 0 || (down != 1 && across != 1) || !is_large(schedule, factor->buffer, factor->offset))
        return (lks_lookahead){0};
    const int64_t length = across == 1 ? count : depth, bytes = (int64_t)lks_dtype_bytes(factor->dtype);
    lks_lookahead ahead = {.runs = across == 1 ? depth : count,
                           .lines = lks_divide_up(length * bytes, LKS_LINE_BYTES),
                           .stride = across == 1 ? down : across};
    if (ahead.stride <= length) {
        /* It is all one run, which is best cut evenly. */
        const int64_t lines = lks_divide_up(ahead.runs * ahead.stride * bytes, LKS_LINE_BYTES);
        ahead.lines = (int64_t)fmin(ceil((double)lines / tiles), MOST_LINES_PER_RUN);
        ahead.runs = lks_divide_up(lines, ahead.lines);
        ahead.stride = ahead.lines * LKS_LINE_BYTES / bytes;
    }
    if (ahead.lines > MOST_LINES_PER_RUN) return (lks_lookahead){0};
    const double most_lines = policy_for(schedule->cpu)->lines_per_tile;
    ahead.runs_per_tile = (int64_t)fmax(1, fmin(ceil((double)ahead.runs / tiles), most_lines / (double)ahead.lines));
    return ahead;
}

/* A result, or a variable that one will replace. */
static bool is_written(const lks_kernel *kernel, int buffer) {
    const lks_value *value = kernel->buffers.items[buffer];
    for (int i = 0; i < kernel->stores.count; i++)
        if (i == buffer || (lks_made_by(value, LKS_OP_LOAD) && lks_may_overwrite(kernel, i, value))) return true;
    return false;
}

/* Rather than on a loop's counter, which is the same for the whole kernel. */
static bool depends_on_elements(lks_expr offset) {
    if (offset->op != LKS_EXPR_LINEAR) return offset->reads;
    for (int i = 0; i < offset->count; i++)
        if (offset->args[i]->reads && offset->args[i]->axes) return true;
    return false;
}

static void add_stream(lks_schedule *schedule, lks_access access) {
    const int buffer = access.buffer;
    const lks_expr offset = access.offset;
    /* What threads write together, the others have read since. */
    const bool travels = schedule->threads.count > 1 && buffer < schedule->kernel->stores.count;
    lks_tiling *t = schedule->tiling;
    const int vector_axis = schedule->vector_axis, other_axis = t->by_rows ? t->column_axis : t->row_axis;
    int64_t down = 0;
    if (depends_on_elements(offset) || offset->sweeps || offset->axes & lks_axis_set(schedule->kernel, true) ||
        t->row_axis < 0 || !lks_is_contiguous(offset, vector_axis) || !lks_stride_along(offset, other_axis, &down) ||
        down <= (t->by_rows ? t->rows : t->vectors * t->lanes) || !(travels || is_large(schedule, buffer, offset)) ||
        t->streams.count == MOST_STREAMS)
        return;
    LKS_PUSH(schedule->kernel->pool->known.arena, t->streams,
             (lks_stream_access){access, !schedule->cpu->slow_misses && is_written(schedule->kernel, buffer)});
}

void lks_choose_prefetches(lks_schedule *schedule, int64_t depth, double strips) {
    const lks_kernel *kernel = schedule->kernel;
    lks_tiling *t = schedule->tiling;
    const int64_t columns = t->panel_tiles * t->vectors * t->lanes, group = t->packed_strips ? t->packed_strips : 1;
    t->paced = policy_for(schedule->cpu)->paced ? lks_divide_up(depth, (int64_t)t->unroll * t->multiplier.terms) : 0;
    t->fetches_sums = t->paced && (double)(t->transpose_offset - t->sums_offset) > most_cached_bytes(schedule->cpu);
    if (schedule->order.depth_block || columns < kernel->axes[t->column_axis].capacity)
        t->next_right =
            look_ahead(schedule, t->right, t->column_axis, columns, depth, fmax(1, strips) * (double)t->panel_tiles);
    /* Rows that lie side by side share their lines with the next strips', unless many strips are packed at once. */
    if (!t->row_axes && t->panel_tiles > 1 &&
        (t->packed_strips || t->row_axis < 0 || t->left->strides[t->row_axis] != 1))
        t->next_left =
            look_ahead(schedule, t->left, t->row_axis, group * t->rows, depth, (double)(group * t->panel_tiles));
    const lks_accesses all = lks_kernel_accesses(kernel);
    const int loads = all.count - kernel->stores.count;
    for (int i = 0; i < loads; i++) add_stream(schedule, all.items[i]);
    /* With something to read, the results mostly replace that. */
    if (t->streams.count > 0) return;
    for (int i = loads; i < all.count; i++) add_stream(schedule, all.items[i]);
}
