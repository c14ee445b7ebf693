#include "backends/cuda/sweeps.h"

#include <math.h>

static bool is_streamed(const lks_kernel *kernel, lks_expr x) {
    const uint32_t inner = lks_axis_set(kernel, true), outer = lks_axis_set(kernel, false);
    return x->op == LKS_EXPR_LOAD && x->axes & inner && (!outer || x->axes & outer);
}

static double bytes_over(const lks_kernel *kernel, lks_expr x) {
    return lks_point_count(kernel, x->axes) * (double)lks_dtype_bytes(x->dtype);
}

/* Several loads of one buffer, such as the taps of a window, mostly meet in the cache. */
static double bytes_of_loads(const lks_kernel *kernel, lks_expr_list loads) {
    double *by_buffer = LKS_NEW(kernel->pool->known.arena, double, kernel->buffers.count), total = 0;
    for (int i = 0; i < loads.count; i++) by_buffer[loads.items[i]->number] += bytes_over(kernel, loads.items[i]);
    for (int i = 0; i < kernel->buffers.count; i++)
        total += fmin(by_buffer[i], (double)lks_byte_count(&kernel->buffers.items[i]->type, &kernel->capacity));
    return total;
}

/* Fills in all but what is `recalled`. */
static lks_sweep complete(const lks_kernel *kernel, int number, lks_sweep sweep) {
    lks_arena *arena = kernel->pool->known.arena;
    bool *seen = LKS_NEW(arena, bool, kernel->pool->count);
    sweep = (lks_sweep){.recalled = sweep.recalled};
    for (int i = 0; i < sweep.recalled.count; i++) {
        seen[sweep.recalled.items[i]->value->id] = true;
        sweep.bytes += bytes_over(kernel, sweep.recalled.items[i]->value);
    }
    for (int i = 0; i < kernel->accumulators.count; i++)
        if (kernel->accumulators.items[i].sweep == number)
            lks_collect(arena, kernel->accumulators.items[i].item, seen, &sweep.exprs);
    for (int i = 0; i < kernel->stores.count; i++)
        if (kernel->stores.items[i].sweep == number)
            lks_collect(arena, kernel->stores.items[i].value, seen, &sweep.exprs);
    for (int i = 0; i < sweep.exprs.count; i++)
        if (is_streamed(kernel, sweep.exprs.items[i])) LKS_PUSH(arena, sweep.streamed, sweep.exprs.items[i]);
    sweep.bytes += bytes_of_loads(kernel, sweep.streamed);
    return sweep;
}

const lks_sweep *lks_describe_sweeps(const lks_kernel *kernel, bool may_recall) {
    lks_arena *arena = kernel->pool->known.arena;
    lks_sweep *sweeps = LKS_NEW(arena, lks_sweep, kernel->sweep_count);
    for (int number = 0; number < kernel->sweep_count; number++) {
        sweeps[number] = complete(kernel, number, (lks_sweep){0});
        for (int i = 0; may_recall && i < kernel->stores.count; i++) {
            const lks_kernel_store *store = &kernel->stores.items[i];
            if (store->sweep >= number || !lks_is_computed(store->value) || store->value->axes != store->offset->axes)
                continue;
            lks_sweep other = sweeps[number];
            LKS_PUSH(arena, other.recalled, store);
            other = complete(kernel, number, other);
            if (other.bytes < sweeps[number].bytes) sweeps[number] = other;
        }
    }
    return sweeps;
}

int lks_next_reader(const lks_kernel *kernel, const lks_sweep *sweeps, lks_expr load, int first) {
    for (; first < kernel->sweep_count; first++)
        for (int i = 0; i < sweeps[first].streamed.count; i++)
            if (sweeps[first].streamed.items[i] == load) return first;
    return first;
}

/* Each load once, if it is streamed `again` or at all. */
static lks_expr_list list_loads(const lks_kernel *kernel, const lks_sweep *sweeps, bool again) {
    lks_expr_list loads = {0};
    for (int number = 0; number < kernel->sweep_count; number++) {
        for (int i = 0; i < sweeps[number].streamed.count; i++) {
            const lks_expr load = sweeps[number].streamed.items[i];
            if (lks_next_reader(kernel, sweeps, load, 0) == number &&
                (!again || lks_next_reader(kernel, sweeps, load, number + 1) < kernel->sweep_count))
                LKS_PUSH(kernel->pool->known.arena, loads, load);
        }
    }
    return loads;
}

lks_expr_list lks_repeated_loads(const lks_kernel *kernel, const lks_sweep *sweeps) {
    return list_loads(kernel, sweeps, true);
}

double lks_bytes_read_again(const lks_kernel *kernel, const lks_sweep *sweeps) {
    double bytes = 0;
    for (int number = 0; number < kernel->sweep_count; number++) bytes += sweeps[number].bytes;
    return bytes - bytes_of_loads(kernel, list_loads(kernel, sweeps, false));
}
