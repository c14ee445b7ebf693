/* Chooses what a row's sweeps keep rather than compute again, such as a softmax's exponentials. */
#include "backends/cpu/schedule.h"

/* Chosen, not tuned. */
enum {
    LEAST_OPS = 10,        /* that cost more than a store and a load */
    MOST_BYTES = 512 << 10 /* that stay in the second-level cache */
};

typedef struct {
    lks_schedule *schedule;
    lks_arena *arena;
    int *first_sweep; /* by expression id: one more than the first sweep that evaluates it, or 0 */
    int sweep, swept; /* the one under way, and the one inner axis */
} chooser;

static int count_ops(const chooser *c, lks_expr x) {
    const lks_expr_list parts = lks_parts_of(c->schedule->kernel->pool, x);
    int count = 0;
    for (int i = 0; i < parts.count; i++)
        count += lks_is_computed(parts.items[i]) && parts.items[i]->axes & LKS_AXIS_BIT(c->schedule->vector_axis);
    return count;
}

static void visit(chooser *c, lks_expr x, bool *seen) {
    lks_schedule *schedule = c->schedule;
    if (seen[x->id] || !(x->axes & LKS_AXIS_BIT(schedule->vector_axis)) || !(x->axes & LKS_AXIS_BIT(c->swept))) return;
    seen[x->id] = true;
    for (int i = 0; i < schedule->stashes.count; i++)
        if (schedule->stashes.items[i].value == x) return;
    const int64_t steps = lks_divide_up(schedule->kernel->axes[c->swept].capacity,
                                        c->swept == schedule->vector_axis ? schedule->width : 1);
    const int64_t bytes = steps * schedule->width * (int64_t)sizeof(float);
    if (c->first_sweep[x->id] && x->dtype == LKS_F32 && schedule->scratch_bytes + bytes <= MOST_BYTES &&
        count_ops(c, x) >= LEAST_OPS) {
        LKS_PUSH(c->arena, schedule->stashes, (lks_stash){x, c->first_sweep[x->id] - 1, schedule->scratch_bytes});
        schedule->scratch_bytes += bytes;
        return;
    }
    if (!c->first_sweep[x->id]) c->first_sweep[x->id] = c->sweep + 1;
    for (int i = 0; i < x->count; i++) visit(c, x->args[i], seen);
}

void lks_choose_stashes(lks_schedule *schedule) {
    const lks_kernel *kernel = schedule->kernel;
    const uint32_t inner = lks_axis_set(kernel, true);
    if (kernel->sweep_count < 2 || schedule->vector_axis < 0 || __builtin_popcount(inner) != 1) return;
    chooser c = {.schedule = schedule, .arena = kernel->pool->known.arena, .swept = lks_last_axis(inner)};
    c.first_sweep = LKS_NEW(c.arena, int, kernel->pool->count);
    for (; c.sweep < kernel->sweep_count; c.sweep++) {
        bool *seen = LKS_NEW(c.arena, bool, kernel->pool->count);
        for (int i = 0; i < kernel->accumulators.count; i++)
            if (kernel->accumulators.items[i].sweep == c.sweep) visit(&c, kernel->accumulators.items[i].item, seen);
        for (int i = 0; i < kernel->stores.count; i++)
            if (kernel->stores.items[i].sweep == c.sweep) visit(&c, kernel->stores.items[i].value, seen);
    }
}
