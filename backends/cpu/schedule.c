#include "backends/cpu/schedule.h"

#include "backends/kernel/index.h"

#include <math.h>

/* These, and the counts of cycles below, are chosen for recent x86 cores, not tuned. */
enum {
    CYCLES_PER_THREAD = 2500,  /* less work than this does not pay for a barrier and the moved cache lines */
    STEALABLE_CYCLES = 300000, /* in a share: a shorter one does not pay for its second call */
    MERGE_LANES_CYCLES = 20,
    ADD_LATENCY = 2,
    SLOW_CYCLES = 8,
    LIBRARY_CALL_CYCLES = 40,
    BAND = 1024,            /* elements: a page */
    LEAST_BANDED = 32 << 10 /* fewer elements are all in the cache */
};

static int lanes_of(const lks_schedule *schedule) {
    return schedule->cpu->vector_bytes / (int)sizeof(float);
}

static double access_cost(const lks_schedule *schedule, lks_expr offset, int axis) {
    int64_t stride = 0;
    const bool whole = axis < 0 || (lks_stride_along(offset, axis, &stride) && stride >= 0 && stride <= 1);
    return whole ? 1 : 1.5 * lanes_of(schedule);
}

/* Of the expressions that depend on `moving`, and of the stores that do. */
static double cost_of(const lks_schedule *schedule, lks_expr_list exprs, int axis, uint32_t moving) {
    const lks_kernel *kernel = schedule->kernel;
    double cost = 1;
    for (int i = 0; i < exprs.count; i++) {
        const lks_expr x = exprs.items[i];
        if (!(x->axes & moving) || lks_primitives[x->op].cost == LKS_COST_FREE) continue;
        if (x->op == LKS_EXPR_LOAD)
            cost += access_cost(schedule, x->args[0], axis);
        else if (x->op == LKS_EXPR_CALL && lks_is_int(x->args[0], 1))
            cost += LIBRARY_CALL_CYCLES * (axis < 0 ? 1 : lanes_of(schedule));
        else if (lks_primitives[x->op].cost == LKS_COST_SLOW)
            cost += SLOW_CYCLES;
        else
            cost += lks_dtype_bytes(x->dtype) == 8 ? 1 : 0.5;
    }
    for (int i = 0; i < kernel->stores.count; i++) {
        const double store = access_cost(schedule, kernel->stores.items[i].offset, axis);
        if (kernel->stores.items[i].offset->axes & moving) cost += store > 1 ? 3 * store : store;
    }
    return cost;
}

double lks_vector_cost(const lks_schedule *schedule, lks_expr_list exprs, int axis) {
    const uint32_t inner = lks_axis_set(schedule->kernel, true) | LKS_RUNNING_BIT;
    return cost_of(schedule, exprs, axis, (axis < 0 ? ~UINT32_C(0) : LKS_AXIS_BIT(axis)) | inner);
}

/* For one step of the innermost loop. */
static double step_cost(const lks_schedule *schedule, lks_expr_list exprs, int axis) {
    const uint32_t inner = lks_axis_set(schedule->kernel, true);
    return inner ? cost_of(schedule, exprs, axis, inner | LKS_RUNNING_BIT) : lks_vector_cost(schedule, exprs, axis);
}

/* Several vectors at once hide the latency of a body. A very long one would only spill and compile slowly. */
int lks_unroll_for(double cost) {
    if (cost <= 10) return 4;
    return cost <= 48 ? 2 : 1;
}

static bool can_vectorise(const lks_kernel *kernel, int axis) {
    for (int i = 0; i < kernel->axis_count; i++)
        if (kernel->axes[i].extent->axes & LKS_AXIS_BIT(axis)) return false;
    /* A vector must hold neighbouring terms of a sum whose order is fixed. A product's chain has no use for them. */
    if (lks_has_fixed_order(&kernel->sum) && kernel->axes[axis].inner)
        return !kernel->product && axis == lks_last_axis(kernel->sum.axes);
    /* A check must find the first point that fails. */
    return !kernel->check || axis == kernel->axis_count - 1;
}

/* What a step takes besides, where the vector's lanes are not those of a fixed order. */
static double reordering_cost(const lks_schedule *schedule, int axis) {
    const lks_kernel *kernel = schedule->kernel;
    if (!lks_has_fixed_order(&kernel->sum)) return 0;
    if (axis < 0 || !kernel->axes[axis].inner) return kernel->sum.lanes > 1 ? kernel->accumulators.count : 0;
    return kernel->sum.lanes > 1 ? 0 : ADD_LATENCY * fmin(lanes_of(schedule), (double)kernel->axes[axis].capacity);
}

static double loop_cycles(const lks_schedule *schedule, lks_expr_list exprs, int axis) {
    const lks_kernel *kernel = schedule->kernel;
    const double inner = fmax(1, lks_point_count(kernel, lks_axis_set(kernel, true))),
                 step = step_cost(schedule, exprs, axis) + reordering_cost(schedule, axis);
    const bool across = axis < 0 || !kernel->axes[axis].inner;
    const double rest =
        lks_vector_cost(schedule, exprs, across ? axis : -1) - step_cost(schedule, exprs, across ? axis : -1);
    const double cost = across ? step + rest / inner : step;
    if (axis < 0) return cost * lks_point_count(kernel, ~UINT32_C(0));
    const double vectors = (double)lks_divide_up(kernel->axes[axis].capacity, lanes_of(schedule));
    const double after = across ? 0 : rest + kernel->accumulators.count * MERGE_LANES_CYCLES;
    return (cost * vectors + 1) * lks_point_count(kernel, ~LKS_AXIS_BIT(axis)) +
           after * lks_point_count(kernel, lks_axis_set(kernel, false));
}

/* Sweeps down columns take only a vector's worth of each row, so that should be whole cache lines or more. */
static int width_for_columns(const lks_schedule *schedule, lks_expr_list exprs) {
    const uint32_t inner = lks_axis_set(schedule->kernel, true);
    int ops = 0;
    for (int i = 0; i < exprs.count; i++) ops += exprs.items[i]->axes & inner && lks_is_computed(exprs.items[i]);
    const int lines = ops <= 4 && schedule->kernel->accumulators.count <= 2 ? 2 : 1;
    return lines * LKS_LINE_BYTES / (int)sizeof(float);
}

static int choose_width(const lks_schedule *schedule, lks_expr_list exprs) {
    const lks_kernel *kernel = schedule->kernel;
    const lks_loop_axis *axis = &kernel->axes[schedule->vector_axis];
    const int lanes = lanes_of(schedule);
    int width = lanes * lks_unroll_for(step_cost(schedule, exprs, schedule->vector_axis));
    if (!axis->inner && kernel->sweep_count > 0) width = (int)fmax(width, width_for_columns(schedule, exprs));
    /* Wider vectors would waste lanes, or need a second copy of the body for their tail. */
    while (width > lanes && !lks_extent_divides(axis, width) && axis->capacity < 16 * (int64_t)width) width /= 2;
    if (axis->inner && lks_has_fixed_order(&kernel->sum))
        width = kernel->sum.lanes == 1 ? lanes : (int)fmax(width, kernel->sum.lanes);
    while (width > 2 && width / 2 >= axis->capacity) width /= 2;
    return width;
}

static void choose_vectors(lks_schedule *schedule, lks_expr_list exprs, uint32_t axes) {
    schedule->vector_axis = -1;
    schedule->cycles = loop_cycles(schedule, exprs, -1);
    for (int axis = schedule->kernel->axis_count; axis-- > 0;) {
        if (!(axes & LKS_AXIS_BIT(axis)) || !can_vectorise(schedule->kernel, axis)) continue;
        const double cycles = loop_cycles(schedule, exprs, axis);
        if (cycles >= schedule->cycles) continue;
        schedule->cycles = cycles;
        schedule->vector_axis = axis;
    }
    schedule->width = schedule->vector_axis < 0 ? 1 : choose_width(schedule, exprs);
}

lks_schedule lks_schedule_kernel(const lks_kernel *kernel, const lks_cpu *cpu) {
    lks_schedule schedule = {.kernel = kernel, .cpu = cpu, .threads.count = 1, .split_axis = -1};
    if (lks_choose_skinny(&schedule)) return schedule;
    const lks_expr_list exprs = lks_kernel_exprs(kernel);
    choose_vectors(&schedule, exprs, ~UINT32_C(0));
    schedule.order = lks_order_for_lanes(&kernel->sum, schedule.vector_axis, schedule.width);
    if (lks_has_fixed_order(&kernel->sum)) {
        if (kernel->product) schedule.order = lks_order_of_product(&kernel->sum);
    } else if (schedule.order.lanes.count > 1) {
        schedule.vector_axis = schedule.order.lanes.axis;
        schedule.width = schedule.order.lanes.count;
    } else if (schedule.vector_axis >= 0 && kernel->axes[schedule.vector_axis].inner) {
        choose_vectors(&schedule, exprs, lks_axis_set(kernel, false));
    }
    lks_choose_tiles(&schedule);
    return schedule;
}

static int64_t step_count(const lks_schedule *schedule, int axis) {
    return lks_divide_up(schedule->kernel->axes[axis].capacity, axis == schedule->vector_axis ? schedule->width : 1);
}

/* The share of the threads' time that is not spent waiting. */
static double evenness(const lks_schedule *schedule, int axis, int threads) {
    const int64_t steps = step_count(schedule, axis);
    return steps == 0 ? 0 : (double)steps / (double)(lks_divide_up(steps, threads) * threads);
}

/* The inner or outer axis on which `threads` beat `speed`, or -1. An early one is best, as each thread then has memory
 * of its own, so a later one must be a tenth faster. */
static int find_split(const lks_schedule *schedule, bool inner, int threads, double *speed) {
    int best = -1;
    for (int axis = 0; axis < schedule->kernel->axis_count; axis++) {
        const double own = threads * evenness(schedule, axis, threads);
        if (schedule->kernel->axes[axis].inner != inner || own <= *speed * 1.1) continue;
        *speed = own;
        best = axis;
    }
    return best;
}

static void choose_split(lks_schedule *schedule, int threads, int available) {
    const lks_kernel *kernel = schedule->kernel;
    double speed = 1;
    schedule->split_axis = find_split(schedule, false, threads, &speed);
    if (schedule->split_axis >= 0) schedule->threads.count = threads;
    const double barriers =
        2.0 * kernel->sweep_count * lks_point_count(kernel, lks_axis_set(kernel, false)) /
        (schedule->vector_axis >= 0 && !kernel->axes[schedule->vector_axis].inner ? schedule->width : 1);
    /* A barrier counts all the threads, so all of them would share a sum. */
    const bool pays = schedule->cycles > (barriers + 1) * CYCLES_PER_THREAD * available;
    const int axis = pays ? find_split(schedule, true, available, &speed) : -1;
    schedule->order = lks_order_for_threads(&kernel->sum, schedule->order, axis, available);
    if (schedule->order.threads.count == 1) return;
    schedule->split_axis = schedule->order.threads.axis;
    schedule->threads.count = schedule->order.threads.count;
    schedule->scratch_bytes = (int64_t)kernel->accumulators.count * LKS_MAX_VECTOR_BYTES;
}

/* A sweep down the columns of a wide matrix would touch a new page at every step, which no prefetcher follows. So it
 * goes along the rows, and keeps a band of accumulators in the scratch. */
static void choose_band(lks_schedule *schedule) {
    const lks_kernel *kernel = schedule->kernel;
    if (schedule->tiling || schedule->vector_axis < 0 || kernel->sweep_count != 1 || kernel->ordered ||
        schedule->order.threads.count > 1 || schedule->order.lanes.count > 1 || schedule->order.contracted)
        return;
    const lks_loop_axis *axis = &kernel->axes[schedule->vector_axis];
    const uint32_t swept = lks_axis_set(kernel, true) | LKS_AXIS_BIT(schedule->vector_axis);
    if (axis->inner || axis->capacity < 4LL * schedule->width || !lks_extent_divides(axis, schedule->width) ||
        lks_point_count(kernel, swept) < LEAST_BANDED)
        return;
    schedule->band = BAND;
    schedule->scratch_bytes = (int64_t)kernel->accumulators.count * BAND * (int64_t)sizeof(double);
}

static void choose_tail(lks_schedule *schedule) {
    if (schedule->vector_axis < 0 || schedule->cpu->cheap_masks) return;
    const lks_loop_axis *axis = &schedule->kernel->axes[schedule->vector_axis];
    schedule->peels_tail = axis->capacity > schedule->width && !lks_extent_divides(axis, schedule->width);
}

void lks_share_work(lks_schedule *schedule, lks_thread_set available, int least) {
    const int threads = (int)fmin(available.count, fmax(least, schedule->cycles / CYCLES_PER_THREAD));
    schedule->threads.whole_group = available.whole_group;
    if (schedule->skinny) {
        schedule->threads.count = threads;
        lks_choose_skinny_bands(schedule);
        return;
    }
    if (schedule->tiling) {
        schedule->threads.count = threads;
        lks_choose_blocks(schedule);
    } else if (threads > 1 && !schedule->kernel->check) {
        choose_split(schedule, threads, available.count);
    }
    choose_band(schedule);
    choose_tail(schedule);
    lks_choose_stashes(schedule);
}

void lks_allow_stealing(lks_schedule *schedule) {
    const int threads = schedule->threads.count;
    if (schedule->cycles < (double)STEALABLE_CYCLES * threads || schedule->kernel->check ||
        schedule->order.threads.count > 1)
        return;
    const int axis = threads > 1 ? schedule->split_axis : find_split(schedule, false, LKS_PIECES, &(double){1});
    /* A sweep down fewer columns would use less of each page. */
    const bool narrows = axis == schedule->vector_axis && schedule->kernel->sweep_count > 0;
    schedule->stealable =
        schedule->tiling || (schedule->skinny ? schedule->skinny->form != LKS_SKINNY_TERMS : axis >= 0 && !narrows);
    if (schedule->stealable && !schedule->tiling) schedule->split_axis = axis;
}
