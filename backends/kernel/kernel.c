#include "backends/kernel/kernel.h"

int lks_place_in_table(const lks_kernel *kernel, lks_expr x) {
    if (x->op != LKS_EXPR_CONSTANT && x->op != LKS_EXPR_LINEAR) return -1;
    int place = kernel->tabled.count - 1;
    while (place >= 0 && kernel->tabled.items[place] != x) place--;
    return place;
}

lks_expr_list lks_kernel_exprs(const lks_kernel *kernel) {
    lks_arena *arena = kernel->pool->known.arena;
    bool *seen = LKS_NEW(arena, bool, kernel->pool->count);
    lks_expr_list list = {0};
    for (int i = 0; i < kernel->axis_count; i++) lks_collect(arena, kernel->axes[i].extent, seen, &list);
    for (int i = 0; i < kernel->accumulators.count; i++) {
        const lks_accumulator *accumulator = &kernel->accumulators.items[i];
        lks_collect(arena, accumulator->start, seen, &list);
        lks_collect(arena, accumulator->item, seen, &list);
        lks_collect(arena, accumulator->merge, seen, &list);
    }
    for (int i = 0; i < kernel->stores.count; i++) {
        lks_collect(arena, kernel->stores.items[i].offset, seen, &list);
        lks_collect(arena, kernel->stores.items[i].value, seen, &list);
    }
    lks_collect(arena, kernel->fails, seen, &list);
    lks_collect(arena, kernel->culprit, seen, &list);
    return list;
}

lks_accesses lks_kernel_accesses(const lks_kernel *kernel) {
    lks_arena *arena = kernel->pool->known.arena;
    const lks_expr_list exprs = lks_kernel_exprs(kernel);
    lks_accesses all = {0};
    for (int i = 0; i < exprs.count; i++)
        if (exprs.items[i]->op == LKS_EXPR_LOAD) LKS_PUSH(arena, all, lks_access_of(exprs.items[i]));
    for (int i = 0; i < kernel->stores.count; i++)
        LKS_PUSH(arena, all, (lks_access){kernel->stores.items[i].buffer, kernel->stores.items[i].offset});
    return all;
}

bool lks_extent_divides(const lks_loop_axis *axis, int64_t unit) {
    return axis->size.scale % unit == 0 && axis->size.offset % unit == 0;
}

uint32_t lks_axis_set(const lks_kernel *kernel, bool inner) {
    uint32_t set = 0;
    for (int i = 0; i < kernel->axis_count; i++)
        if (kernel->axes[i].inner == inner) set |= LKS_AXIS_BIT(i);
    return set;
}

double lks_point_count(const lks_kernel *kernel, uint32_t axes) {
    double count = 1;
    for (int i = 0; i < kernel->axis_count; i++)
        if (axes & LKS_AXIS_BIT(i)) count *= (double)kernel->axes[i].capacity;
    return count;
}

double lks_global_point_count(const lks_kernel *kernel, uint32_t axes) {
    double count = 1;
    for (int i = 0; i < kernel->axis_count; i++)
        if (axes & LKS_AXIS_BIT(i)) count *= (double)kernel->sum.global_extents[i];
    return count;
}

/* What is evaluated after the given sweep. */
static lks_expr_list evaluated_after(const lks_kernel *kernel, int sweep) {
    lks_arena *arena = kernel->pool->known.arena;
    bool *seen = LKS_NEW(arena, bool, kernel->pool->count);
    lks_expr_list list = {0};
    for (int i = 0; i < kernel->accumulators.count; i++)
        if (kernel->accumulators.items[i].sweep > sweep)
            lks_collect(arena, kernel->accumulators.items[i].item, seen, &list);
    for (int i = 0; i < kernel->stores.count; i++) {
        if (kernel->stores.items[i].sweep <= sweep) continue;
        lks_collect(arena, kernel->stores.items[i].offset, seen, &list);
        lks_collect(arena, kernel->stores.items[i].value, seen, &list);
    }
    return list;
}

/* Whether `list` loads the input anywhere but at `offset`, which may be NULL. */
static bool loads_elsewhere(const lks_kernel *kernel, lks_expr_list list, const lks_value *input, lks_expr offset) {
    for (int i = 0; i < list.count; i++) {
        const lks_expr x = list.items[i];
        if (x->op == LKS_EXPR_LOAD && kernel->buffers.items[x->number] == input && x->args[0] != offset) return true;
    }
    return false;
}

bool lks_may_overwrite(const lks_kernel *kernel, int result, const lks_value *input) {
    const lks_kernel_store *store = &kernel->stores.items[result];
    const lks_kernel_result *start = &kernel->results[result];
    if (start->cleared || (start->base && start->base != input)) return false;
    if (lks_dtype_bytes(input->type.dtype) != lks_dtype_bytes(store->value->dtype)) return false;
    return !loads_elsewhere(kernel, lks_kernel_exprs(kernel), input, kernel->ordered ? NULL : store->offset) &&
           !loads_elsewhere(kernel, evaluated_after(kernel, store->sweep), input, NULL);
}
