/* Loops need not follow the shapes. Splitting an axis turns its divisions into strides, and merging two gives a longer
 * vector loop. Both keep the order of the points. */
#include "backends/kernel/element.h"
#include "backends/kernel/index.h"

static lks_loop_axis make_axis(lks_exprs *pool, lks_dim size, bool inner, const lks_sizes *capacity) {
    return (lks_loop_axis){size, lks_dim_expr(pool, size, capacity, true), lks_dim_size(size, capacity), inner};
}

static lks_expr counter_of(const lks_kernel *kernel, int axis, const lks_sizes *capacity) {
    return lks_axis_counter(kernel->pool, axis, lks_dim_limit(kernel->axes[axis].size, capacity));
}

/* `kernel` is a copy that already has its new axes, and gets lists of its own. */
static void substitute(lks_kernel *kernel, const lks_expr *counters) {
    lks_exprs *pool = kernel->pool;
    lks_arena *arena = pool->known.arena;
    lks_expr *memo = LKS_NEW(arena, lks_expr, pool->count);
    kernel->accumulators.items =
        lks_duplicate(arena, kernel->accumulators.items, (size_t)kernel->accumulators.count, sizeof(lks_accumulator));
    kernel->stores.items =
        lks_duplicate(arena, kernel->stores.items, (size_t)kernel->stores.count, sizeof(lks_kernel_store));
    kernel->accumulators.capacity = kernel->accumulators.count;
    kernel->stores.capacity = kernel->stores.count;
    for (int i = 0; i < kernel->axis_count; i++)
        kernel->axes[i].extent = lks_substitute(pool, kernel->axes[i].extent, counters, memo);
    for (int i = 0; i < kernel->accumulators.count; i++)
        kernel->accumulators.items[i].item = lks_substitute(pool, kernel->accumulators.items[i].item, counters, memo);
    for (int i = 0; i < kernel->stores.count; i++) {
        lks_kernel_store *store = &kernel->stores.items[i];
        store->offset = lks_substitute(pool, store->offset, counters, memo);
        store->value = lks_substitute(pool, store->value, counters, memo);
    }
    kernel->fails = lks_substitute(pool, kernel->fails, counters, memo);
    kernel->culprit = lks_substitute(pool, kernel->culprit, counters, memo);
}

static void split(lks_kernel *kernel, int axis, int64_t length, const lks_sizes *capacity) {
    const lks_loop_axis whole = kernel->axes[axis];
    const lks_dim runs = {whole.size.symbol, whole.size.scale / length, whole.size.offset / length};
    for (int i = kernel->axis_count++; i > axis; i--) kernel->axes[i] = kernel->axes[i - 1];
    kernel->axes[axis] = make_axis(kernel->pool, runs, whole.inner, capacity);
    kernel->axes[axis + 1] = make_axis(kernel->pool, lks_fixed(length), whole.inner, capacity);
    lks_expr counters[LKS_MAX_AXES];
    for (int i = 0; i < kernel->axis_count - 1; i++) counters[i] = counter_of(kernel, i + (i >= axis), capacity);
    counters[axis] = lks_add_scaled(kernel->pool, counters[axis], length, counter_of(kernel, axis, capacity));
    substitute(kernel, counters);
}

static bool split_one(lks_kernel *kernel, const lks_sizes *capacity) {
    const lks_expr_list exprs = lks_kernel_exprs(kernel);
    for (int i = 0; i < exprs.count && kernel->axis_count < LKS_MAX_AXES; i++) {
        const lks_expr x = exprs.items[i];
        if (!lks_is_division(x) || x->args[0]->op != LKS_EXPR_AXIS) continue;
        const int axis = (int)x->args[0]->number;
        const lks_dim size = kernel->axes[axis].size;
        if (size.symbol == LKS_ENTRIES || size.scale % x->number != 0 || size.offset % x->number != 0) continue;
        /* The last inner axis alone must go on saying which lane a term has. */
        if (kernel->sum.lanes > 1 && axis == lks_last_axis(lks_axis_set(kernel, true)) &&
            x->number % kernel->sum.lanes != 0)
            continue;
        split(kernel, axis, x->number, capacity);
        return true;
    }
    return false;
}

static bool try_merge(lks_kernel *kernel, int axis, const lks_sizes *capacity) {
    const lks_loop_axis *slow = &kernel->axes[axis], *fast = slow + 1;
    lks_dim size;
    if (slow->inner != fast->inner || slow->size.symbol == LKS_ENTRIES || fast->size.symbol || fast->size.offset == 0 ||
        !lks_dim_multiply(slow->size, fast->size, &size))
        return false;
    lks_kernel merged = *kernel;
    merged.axes[axis] = make_axis(kernel->pool, size, slow->inner, capacity);
    merged.axis_count--;
    for (int i = axis + 1; i < merged.axis_count; i++) merged.axes[i] = merged.axes[i + 1];
    lks_expr counters[LKS_MAX_AXES];
    for (int i = 0; i < kernel->axis_count; i++) counters[i] = counter_of(&merged, i - (i > axis), capacity);
    const lks_expr both = counter_of(&merged, axis, capacity);
    counters[axis] = lks_quotient(kernel->pool, both, fast->size.offset);
    counters[axis + 1] = lks_remainder(kernel->pool, both, fast->size.offset);
    substitute(&merged, counters);
    const lks_expr_list exprs = lks_kernel_exprs(&merged);
    for (int i = 0; i < exprs.count; i++)
        if (lks_is_division(exprs.items[i]) && exprs.items[i]->axes & both->axes) return false;
    *kernel = merged;
    return true;
}

void lks_normalise_axes(lks_kernel *kernel, const lks_sizes *capacity) {
    while (split_one(kernel, capacity)) {
    }
    for (int axis = kernel->axis_count - 2; axis >= 0; axis--) try_merge(kernel, axis, capacity);
}
