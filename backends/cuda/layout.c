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
    LONG_BODY = 400 /* expressions, beyond which more lanes only cost registers */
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

static int choose_width(const lks_cuda_writer *w, lks_accesses all, int axis) {
    for (int i = 0; i < w->kernel->axis_count && axis >= 0; i++)
        if (w->kernel->axes[i].extent->axes & LKS_AXIS_BIT(axis)) return 1;
    for (int width = w->exprs.count > LONG_BODY ? 2 : 8; width > 1 && axis >= 0; width /= 2) {
        if (all.count * width > HELD_REGISTERS) continue; /* every load comes before the stores */
        size_t widest = 0;
        for (int i = 0; i < all.count; i++) {
            const size_t bytes = lks_dtype_bytes(w->kernel->buffers.items[all.items[i].buffer]->type.dtype);
            if (bytes > widest && lks_cuda_is_packed(w, all.items[i], axis, width)) widest = bytes;
        }
        if (widest > 0 && widest * (size_t)width <= LKS_ACCESS_BYTES &&
            lks_extent_divides(&w->kernel->axes[axis], width))
            return width;
    }
    return 1;
}

static void choose_holding(const lks_cuda_writer *w, lks_thread_layout *layout, lks_accesses all, double steps) {
    const double held = ceil(steps / layout->group), lanes = held * layout->width;
    int arrays = 2;
    for (int i = 0; i < all.count; i++) arrays += (all.items[i].offset->axes & lks_axis_set(w->kernel, true)) != 0;
    if (layout->order.blocks.count == 1 && w->kernel->sweep_count > 1 && lanes <= MOST_HELD_LANES &&
        lanes * arrays <= HELD_REGISTERS && w->exprs.count <= LONG_BODY)
        layout->held = (int)held;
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
    lks_thread_layout layout = {.owners = 1};
    layout.contiguous =
        !kernel->ordered && inner >= 0 &&
        (kernel->sum.lanes > 1 || count_contiguous(kernel, all, inner) >= count_contiguous(kernel, all, outer));
    const int axis = layout.contiguous ? inner : outer;
    layout.width = choose_width(w, all, axis);
    layout.points =
        (int64_t)lks_point_count(kernel, lks_axis_set(kernel, false)) / (layout.contiguous ? 1 : layout.width);
    layout.order = lks_order_for_gpu_loops(&kernel->sum, layout.points, layout.contiguous, layout.width);
    layout.group = layout.order.threads.count * layout.order.lanes.count;
    if (layout.contiguous) layout.width = (int)layout.order.threads.unit;
    layout.vector_axis = layout.width > 1 ? axis : -1;
    const double steps = kernel->sum.terms / (double)layout.order.threads.unit;
    if (kernel->ordered) choose_owners(w, &layout, steps);
    if (layout.contiguous) choose_holding(w, &layout, all, steps);
    return layout;
}
