#include "backends/cuda/layout.h"

#include "backends/kernel/index.h"
#include "support/parts.h"

#include <math.h>

/* Chosen, not tuned. */
enum {
    MOST_HELD_LANES = 16,
    HELD_REGISTERS = 96, /* of a thread's 255 */
    MOST_OWNERS = 64,
    ITEMS_PER_OWNER = 8,
    SPREAD = 16,               /* times over the loops, from which a tensor counts as cached */
    LONG_ROW_BYTES = 24 << 10, /* a thousand of which fill the cache */
    LONG_ROW_THREADS = 512,    /* so that the few blocks on a multiprocessor keep its memory busy */
    PARTIALS_BYTES = 4 << 10,  /* of shared memory, that are left for merging */
    LONG_BODY = 400            /* expressions, beyond which more lanes only cost registers */
};

/* The elements that are next to each other in memory along the axis. */
static double count_contiguous(const lks_kernel *kernel, lks_accesses all, int axis) {
    double elements = axis < 0 ? -1 : 0;
    for (int i = 0; i < all.count && axis >= 0; i++) {
        int64_t stride = 0;
        if (lks_stride_along(all.items[i].offset, axis, &stride) && (stride == 1 || stride == -1))
            elements += lks_point_count(kernel, all.items[i].offset->axes);
    }
    return elements;
}

/* What each lane of a loop computes, and has in registers at once. */
typedef struct {
    int exprs, arrays;
} burden;

/* Of the heaviest sweep. If the lanes go `across` the sums, each has accumulators and hoisted values of its own. */
static burden weigh_sweeps(const lks_cuda_writer *w, const lks_sweep *sweeps, bool across) {
    const lks_kernel *kernel = w->kernel;
    const uint32_t inner = lks_axis_set(kernel, true);
    burden most = {0};
    for (int number = 0; number < kernel->sweep_count; number++) {
        bool *counted = LKS_NEW(w->arena, bool, kernel->pool->count);
        burden own = {.arrays = sweeps[number].recalled.count};
        for (int i = 0; i < kernel->stores.count; i++) own.arrays += kernel->stores.items[i].sweep == number;
        for (int i = 0; across && i < kernel->accumulators.count; i++)
            own.arrays += kernel->accumulators.items[i].sweep == number;
        for (int i = 0; i < sweeps[number].exprs.count; i++) {
            const lks_expr x = sweeps[number].exprs.items[i];
            if (!(x->axes & inner)) continue;
            own.exprs++;
            own.arrays += x->op == LKS_EXPR_LOAD;
            for (int k = 0; across && lks_is_computed(x) && k < x->count; k++) {
                const lks_expr arg = x->args[k];
                own.arrays += !(arg->axes & inner) && (arg->axes || arg->sweeps) && !counted[arg->id];
                counted[arg->id] = true;
            }
        }
        if (most.exprs < own.exprs) most.exprs = own.exprs;
        if (most.arrays < own.arrays) most.arrays = own.arrays;
    }
    return most;
}

/* A tensor that is spread over the loops, as a bias is, comes from the cache, and may take two accesses. */
static int choose_width(const lks_cuda_writer *w, lks_accesses all, int axis, burden lane) {
    const lks_kernel *kernel = w->kernel;
    for (int i = 0; i < kernel->axis_count && axis >= 0; i++)
        if (kernel->axes[i].extent->axes & LKS_AXIS_BIT(axis)) return 1;
    const double large = lks_point_count(kernel, ~UINT32_C(0)) / SPREAD;
    for (int width = lane.exprs > LONG_BODY ? 2 : 8; width > 1 && axis >= 0; width /= 2) {
        if (lane.arrays * width > HELD_REGISTERS) continue; /* every load comes before the stores */
        size_t widest[2] = {0};                             /* of the spread tensors, and of the others */
        for (int i = 0; i < all.count; i++) {
            const size_t bytes = lks_dtype_bytes(kernel->buffers.items[all.items[i].buffer]->type.dtype);
            size_t *own = &widest[lks_point_count(kernel, all.items[i].offset->axes) > large];
            if (bytes > *own && lks_cuda_is_packed(w, all.items[i], axis, width)) *own = bytes;
        }
        const size_t bytes = (size_t)width * (widest[1] ? widest[1] : widest[0]);
        if (bytes > 0 && bytes <= LKS_ACCESS_BYTES && lks_extent_divides(&kernel->axes[axis], width)) return width;
    }
    return 1;
}

/* Whether all its totals are f64 sums of f32 terms, and some come from a half tensor. */
static bool sums_halves(const lks_kernel *kernel, const lks_sweep *sweeps) {
    bool halves = false;
    for (int i = 0; i < kernel->accumulators.count; i++) {
        const lks_accumulator *total = &kernel->accumulators.items[i];
        const bool widens = total->item->op == LKS_EXPR_CAST && total->item->args[0]->dtype == LKS_F32;
        if (total->item->dtype != LKS_F64) continue;
        if (!widens || total->merge->op != LKS_EXPR_ADD) return false;
        const lks_expr_list loads = sweeps[total->sweep].streamed;
        for (int k = 0; k < loads.count; k++) halves |= lks_is_half(loads.items[k]->dtype);
    }
    for (int i = 0; i < kernel->fusion->blocks[0]->nodes.count; i++) {
        const lks_node *node = kernel->fusion->blocks[0]->nodes.items[i];
        if (node->op == LKS_OP_SUM && node->results[0]->type.dtype == LKS_F64) return false;
    }
    return halves && !kernel->product;
}

/* `threads` may be 0. */
static lks_thread_layout share_points(const lks_cuda_writer *w, lks_thread_layout layout, int axis, int width,
                                      int threads) {
    lks_sum sum = w->kernel->sum;
    sum.of_halves = sums_halves(w->kernel, layout.sweeps);
    layout.points =
        (int64_t)lks_point_count(w->kernel, lks_axis_set(w->kernel, false)) / (layout.contiguous ? 1 : width);
    layout.order = lks_order_for_gpu_loops(&sum, layout.points, layout.contiguous, width, threads);
    layout.group = layout.order.threads.count * layout.order.lanes.count;
    layout.width = layout.contiguous ? (int)layout.order.threads.unit : width;
    layout.vector_axis = layout.width > 1 ? axis : -1;
    layout.block.threads = layout.group > LKS_BLOCK_THREADS ? layout.group : LKS_BLOCK_THREADS;
    return layout;
}

/* More threads share a row if they can then hold it. */
static void choose_holding(const lks_cuda_writer *w, lks_thread_layout *layout, lks_accesses all) {
    const lks_kernel *kernel = w->kernel;
    int arrays = 2;
    for (int i = 0; i < all.count - kernel->stores.count; i++)
        arrays += (all.items[i].offset->axes & lks_axis_set(kernel, true)) != 0;
    for (int threads = layout->group; threads <= LKS_BLOCK_THREADS && w->exprs.count <= LONG_BODY; threads *= 2) {
        const lks_thread_layout other = share_points(w, *layout, layout->vector_axis, layout->width, threads);
        const double held = ceil(kernel->sum.terms / other.width / other.group), lanes = held * other.width;
        if (other.order.blocks.count > 1 || lanes > MOST_HELD_LANES || lanes * arrays > HELD_REGISTERS) continue;
        *layout = other;
        layout->held = (int)held;
        return;
    }
}

int64_t lks_stash_bytes(const lks_cuda_writer *w, lks_expr load) {
    return lks_divide_up((int64_t)w->kernel->sum.terms * (int64_t)lks_dtype_bytes(load->dtype), LKS_ACCESS_BYTES) *
           LKS_ACCESS_BYTES;
}

static void choose_stash(const lks_cuda_writer *w, lks_thread_layout *layout) {
    const lks_expr_list loads = lks_repeated_loads(w->kernel, layout->sweeps);
    const lks_thread_layout other = share_points(w, *layout, layout->vector_axis, layout->width, LONG_ROW_THREADS);
    int64_t bytes = 0;
    bool alike = true;
    for (int i = 0; i < loads.count; i++) {
        bytes += lks_stash_bytes(w, loads.items[i]);
        alike &= layout->vector_axis < 0 || loads.items[i]->axes & LKS_AXIS_BIT(layout->vector_axis);
    }
    if (bytes <= LONG_ROW_BYTES || other.group != LONG_ROW_THREADS || other.order.blocks.count > 1) return;
    const burden lane = weigh_sweeps(w, layout->sweeps, false);
    if (lane.exprs > LONG_BODY / 2 || 2 * lane.arrays * layout->width > HELD_REGISTERS) return;
    *layout = other;
    layout->long_rows = true;
    if (!alike || bytes + PARTIALS_BYTES > lks_most_shared_bytes(w->capability)) return;
    layout->stashed = loads;
    layout->block.shared_bytes = (int)bytes;
}

static void choose_owners(const lks_cuda_writer *w, lks_thread_layout *layout, double steps) {
    const lks_expr offset = w->kernel->stores.items[0].offset;
    for (int i = -1; i < (offset->op == LKS_EXPR_LINEAR ? offset->count : 0); i++) {
        const lks_expr term = i < 0 ? offset : offset->args[i];
        if (term->op == LKS_EXPR_INDEX && !lks_cuda_is_wide(w, term)) layout->row = term;
    }
    if (!layout->row || w->kernel->accumulators.count > 0) return;
    if (layout->vector_axis >= 0 && layout->row->axes & LKS_AXIS_BIT(layout->vector_axis)) return;
    const double idle = LKS_BUSY_THREADS / fmax(1, (double)layout->points);
    layout->owners = lks_power_of_2(fmin(steps / ITEMS_PER_OWNER, idle), MOST_OWNERS);
}

lks_thread_layout lks_lay_out_threads(const lks_cuda_writer *w) {
    const lks_kernel *kernel = w->kernel;
    const lks_accesses all = lks_kernel_accesses(kernel);
    const int inner = lks_last_axis(lks_axis_set(kernel, true)), outer = lks_last_axis(lks_axis_set(kernel, false));
    lks_thread_layout layout = {.owners = 1, .sweeps = lks_describe_sweeps(kernel, !kernel->ordered)};
    layout.contiguous =
        !kernel->ordered && inner >= 0 &&
        (kernel->sum.lanes > 1 || count_contiguous(kernel, all, inner) >= count_contiguous(kernel, all, outer));
    const int axis = layout.contiguous ? inner : outer;
    layout = share_points(w, layout, axis,
                          choose_width(w, all, axis, weigh_sweeps(w, layout.sweeps, !layout.contiguous)), 0);
    /* Then the lanes also go through all that follows the sweeps. */
    if (!layout.contiguous && layout.order.blocks.count == 1)
        layout = share_points(w, layout, axis, choose_width(w, all, axis, (burden){w->exprs.count, all.count}), 0);
    if (kernel->ordered) choose_owners(w, &layout, kernel->sum.terms);
    if (layout.contiguous && kernel->sweep_count > 1 && layout.order.blocks.count == 1) {
        choose_holding(w, &layout, all);
        if (!layout.held) choose_stash(w, &layout);
    }
    /* Given no number, the assembler may spill a few registers to fit one more block. */
    if (kernel->sweep_count > 0 && w->exprs.count <= LONG_BODY) {
        const bool is_heavy = layout.long_rows && weigh_sweeps(w, layout.sweeps, false).exprs > LONG_BODY / 8;
        layout.block.resident = layout.held || is_heavy ? 1 : 2;
    }
    return layout;
}
