/* A kernel as nested loops, with its vector axis innermost among the outer or the inner ones. */
#include "backends/cpu/llvm/emit.h"

typedef struct nest {
    int axes[LKS_MAX_AXES], count;
    void (*body)(lks_writer *w, const struct nest *n);
    int sweep;
    lks_ll *variables;     /* by accumulator, for those of the sweep */
    lks_ordered_sum *sums; /* likewise */
    lks_ll band_begin, band_end;
} nest;

/* Where the thread's piece begins, among `count` items. */
static lks_ll piece_start(lks_writer *w, lks_ll count, lks_ll piece, int64_t pieces) {
    lks_ll before = lks_ll_add(w, lks_ll_scale(w, w->thread_id, pieces), piece);
    return LLVMBuildUDiv(w->b, LLVMBuildMul(w->b, count, before, ""),
                         lks_ll_index(w, w->schedule->threads.count * pieces), "");
}

void lks_emit_share(lks_writer *w, lks_ll count, lks_ll *begin, lks_ll *end) {
    const bool cut = w->schedule->stealable;
    *begin = piece_start(w, count, cut ? LKS_THREAD_FIELD(w, w->i64, first_piece) : lks_ll_index(w, 0),
                         cut ? LKS_PIECES : 1);
    *end =
        piece_start(w, count, cut ? LKS_THREAD_FIELD(w, w->i64, end_piece) : lks_ll_index(w, 1), cut ? LKS_PIECES : 1);
}

lks_ll lks_emit_point_count(lks_writer *w, uint32_t axes) {
    lks_ll count = lks_ll_index(w, 1);
    for (int i = 0; i < LKS_MAX_AXES; i++)
        if (axes & LKS_AXIS_BIT(i))
            count = LLVMBuildNSWMul(w->b, count, lks_emit_expr(w, w->kernel->axes[i].extent), "");
    return count;
}

static void run_nest(lks_writer *w, const nest *n, int depth);
static void run_bands(lks_writer *w, lks_ll begin, lks_ll end);

static void run_loop(lks_writer *w, const nest *n, int depth, lks_ll begin, lks_ll end, bool masked) {
    const int axis = n->axes[depth];
    const lks_ll_loop loop = lks_begin_loop(w, begin, end, axis == w->vector_axis ? w->width : 1);
    lks_bind_axis(w, axis, loop.counter);
    if (masked) w->mask = lks_ll_first_lanes(w, lks_ll_sub(w, end, loop.counter), w->width);
    run_nest(w, n, depth + 1);
    if (masked) w->mask = NULL;
    lks_end_loop(w, &loop);
}

static void run_nest(lks_writer *w, const nest *n, int depth) {
    if (depth == n->count) {
        n->body(w, n);
        return;
    }
    const lks_loop_axis *axis = &w->kernel->axes[n->axes[depth]];
    const int step = n->axes[depth] == w->vector_axis ? w->width : 1;
    lks_ll extent = lks_emit_expr(w, axis->extent), begin = lks_ll_index(w, 0), end = extent;
    if (n->axes[depth] == w->schedule->split_axis) {
        const int64_t unit = axis->inner ? w->schedule->order.threads.unit : step;
        lks_emit_share(w, lks_ll_divide_up(w, extent, unit), &begin, &end);
        begin = lks_ll_scale(w, begin, unit);
        end = lks_ll_min(w, lks_ll_scale(w, end, unit), extent);
    }
    if (n->axes[depth] == w->vector_axis && w->schedule->band) {
        run_bands(w, begin, end);
        return;
    }
    const bool ragged = !lks_extent_divides(axis, step);
    if (ragged && w->schedule->peels_tail) {
        lks_ll whole = LLVMBuildAnd(w->b, end, lks_ll_index(w, -step), "");
        run_loop(w, n, depth, begin, whole, false);
        begin = LLVMBuildSelect(w->b, lks_ll_less(w, begin, whole), whole, begin, "");
    }
    run_loop(w, n, depth, begin, end, ragged);
}

static nest nest_over(const lks_writer *w, bool inner) {
    nest n = {0};
    for (int i = 0; i < w->kernel->axis_count; i++)
        if (w->kernel->axes[i].inner == inner && i != w->vector_axis) n.axes[n.count++] = i;
    if (w->vector_axis >= 0 && w->kernel->axes[w->vector_axis].inner == inner) n.axes[n.count++] = w->vector_axis;
    return n;
}

/* The sweep's accumulators in turn: its `ordered` sums, or the others. */
static int next_of(const lks_writer *w, int sweep, bool ordered, int after) {
    for (int i = after + 1; i < w->kernel->accumulators.count; i++)
        if (w->kernel->accumulators.items[i].sweep == sweep && lks_is_ordered_sum(w, i) == ordered) return i;
    return -1;
}
#define EACH_OF(i, w, sweep, ordered) \
    for (int i = next_of((w), (sweep), (ordered), -1); (i) >= 0; (i) = next_of((w), (sweep), (ordered), (i)))
#define EACH_ACCUMULATOR(i, w, sweep) EACH_OF(i, w, sweep, false)
#define EACH_ORDERED_SUM(i, w, sweep) EACH_OF(i, w, sweep, true)

/* Merges `incoming` into `own`, in the lanes of `mask`. */
static void merge(lks_writer *w, int sweep, lks_ll mask) {
    lks_ll *merged = LKS_NEW(w->arena, lks_ll, w->kernel->accumulators.count);
    lks_open_scope(w);
    w->walk.scope->axes |= LKS_RUNNING_BIT;
    EACH_ACCUMULATOR(i, w, sweep) merged[i] = lks_emit_expr(w, w->kernel->accumulators.items[i].merge);
    EACH_ACCUMULATOR(i, w, sweep) w->own[i] = mask ? LLVMBuildSelect(w->b, mask, merged[i], w->own[i], "") : merged[i];
    lks_close_scope(w);
}

static void read_variables(lks_writer *w, const nest *n) {
    EACH_ACCUMULATOR(i, w, n->sweep) w->own[i] = lks_ll_load(w, LLVMTypeOf(w->own[i]), n->variables[i], NULL);
}

static void write_variables(lks_writer *w, const nest *n) {
    EACH_ACCUMULATOR(i, w, n->sweep) lks_ll_store(w, w->own[i], n->variables[i], NULL);
}

/* A stash has room for whole vectors, so it needs no mask. */
static void use_stashes(lks_writer *w, int sweep) {
    for (int earlier = 1; earlier >= 0; earlier--) {
        for (int i = 0; i < w->schedule->stashes.count; i++) {
            const lks_stash *stash = &w->schedule->stashes.items[i];
            if (earlier ? stash->sweep >= sweep : stash->sweep != sweep) continue;
            LLVMTypeRef type = lks_ll_type(w, LKS_F32);
            lks_ll row = lks_ll_advance(w, w->i8, w->scratch, lks_ll_index(w, stash->offset));
            const int swept = lks_last_axis(lks_axis_set(w->kernel, true));
            lks_ll at = lks_ll_advance(w, type, row,
                                       lks_ll_scale(w, w->counters[swept], swept == w->vector_axis ? 1 : w->width));
            if (!earlier) {
                lks_ll_store(w, lks_emit_expr(w, stash->value), at, NULL);
                continue;
            }
            lks_remember(&w->walk, stash->value, lks_ll_load(w, lks_ll_vector(type, w->width), at, NULL));
        }
    }
}

/* LLVM 19 can make a cycle of its instructions, and crash, where it knows that all the lanes of an extreme are equal.
 * A volatile load hides that. */
static lks_ll in_every_lane(lks_writer *w, lks_expr item) {
    lks_ll value = lks_emit_expr(w, item), lanes = lks_ll_splat(w, value, w->width);
    if (lanes == value || !lks_is_float(item->dtype)) return lanes;
    lks_ll variable = lks_ll_variable(w, LLVMTypeOf(lanes));
    LLVMBuildStore(w->b, lanes, variable);
    lanes = LLVMBuildLoad2(w->b, LLVMTypeOf(lanes), variable, "");
    LLVMSetVolatile(lanes, true);
    return lanes;
}

static void take_step(lks_writer *w, const nest *n) {
    use_stashes(w, n->sweep);
    EACH_ORDERED_SUM(i, w, n->sweep) lks_add_ordered_term(w, i, &n->sums[i]);
    EACH_ACCUMULATOR(i, w, n->sweep)
    w->incoming[i] = in_every_lane(w, w->kernel->accumulators.items[i].item);
    read_variables(w, n);
    merge(w, n->sweep, lks_swept_lanes(w) > 1 ? w->mask : NULL);
    write_variables(w, n);
    lks_open_scope(w);
    w->walk.scope->axes |= LKS_RUNNING_BIT;
    lks_emit_stores(w, n->sweep);
    lks_close_scope(w);
}

static void merge_lanes(lks_writer *w, int sweep) {
    for (int half = lks_swept_lanes(w) / 2; half > 0; half /= 2) {
        EACH_ACCUMULATOR(i, w, sweep) {
            w->incoming[i] = lks_ll_lanes(w, w->own[i], half, half);
            w->own[i] = lks_ll_lanes(w, w->own[i], 0, half);
        }
        merge(w, sweep, NULL);
    }
}

static void wait_for_threads(lks_writer *w) {
    lks_return_unless(w, lks_ll_call_back(w, offsetof(lks_thread, wait), w->i1, w->schedule->threads.whole_group),
                      LLVMConstNull(w->i1));
}

static lks_ll partial_of(lks_writer *w, lks_ll thread, int accumulator) {
    lks_ll away =
        LLVMBuildMul(w->b, lks_ll_sub(w, thread, w->thread_id), LKS_THREAD_FIELD(w, w->i64, scratch_stride), "");
    away = lks_ll_add(w, away, lks_ll_index(w, (int64_t)accumulator * LKS_MAX_VECTOR_BYTES));
    return lks_ll_advance(w, w->i8, w->scratch, away);
}

/* Each thread stores its partial result, and then merges them all in one order, so that all have the same bits. */
static void merge_threads(lks_writer *w, nest *n) {
    EACH_ACCUMULATOR(i, w, n->sweep) {
        lks_ll_store(w, w->own[i], partial_of(w, w->thread_id, i), NULL);
        n->variables[i] = lks_ll_variable(w, LLVMTypeOf(w->own[i]));
        w->own[i] = lks_ll_splat(w, lks_emit_expr(w, w->kernel->accumulators.items[i].start), lks_ll_width(w->own[i]));
    }
    write_variables(w, n);
    wait_for_threads(w);
    const lks_ll_loop each =
        lks_begin_loop(w, lks_ll_index(w, 0), lks_ll_index(w, w->schedule->order.threads.count), 1);
    read_variables(w, n);
    EACH_ACCUMULATOR(i, w, n->sweep)
    w->incoming[i] = lks_ll_load(w, LLVMTypeOf(w->own[i]), partial_of(w, each.counter, i), NULL);
    merge(w, n->sweep, NULL);
    write_variables(w, n);
    lks_end_loop(w, &each);
    read_variables(w, n);
}

static bool cooperates(const lks_writer *w) {
    return w->schedule->order.threads.count > 1;
}

static nest start_sweep(lks_writer *w, int sweep, void (*body)(lks_writer *w, const nest *n)) {
    nest n = nest_over(w, true);
    n.body = body;
    n.sweep = sweep;
    n.variables = LKS_NEW(w->arena, lks_ll, w->kernel->accumulators.count);
    EACH_ACCUMULATOR(i, w, sweep)
    w->own[i] = lks_ll_splat(w, lks_emit_expr(w, w->kernel->accumulators.items[i].start), w->width);
    return n;
}

/* Opens a scope in which its results are known. */
static void finish_sweep(lks_writer *w, int sweep) {
    lks_open_scope(w);
    w->walk.scope->sweeps = sweep + 1;
    EACH_ACCUMULATOR(i, w, sweep) w->results[i] = w->own[i];
}

/* Runs `body` for each vector of the band, with the sweep's variables in the scratch. */
static void cross_band(lks_writer *w, const nest *n, void (*body)(lks_writer *w, const nest *n)) {
    const lks_ll_loop loop = lks_begin_loop(w, n->band_begin, n->band_end, w->width);
    lks_bind_axis(w, w->vector_axis, loop.counter);
    EACH_ACCUMULATOR(i, w, n->sweep) {
        lks_ll band = lks_ll_advance(w, w->i64, w->scratch, lks_ll_index(w, (int64_t)i * w->schedule->band));
        n->variables[i] = lks_ll_advance(w, lks_ll_type(w, w->kernel->accumulators.items[i].start->dtype), band,
                                         lks_ll_sub(w, loop.counter, n->band_begin));
    }
    body(w, n);
    lks_end_loop(w, &loop);
}

static void step_across_band(lks_writer *w, const nest *n) {
    cross_band(w, n, take_step);
}

static void store_totals(lks_writer *w, const nest *n) {
    read_variables(w, n);
    finish_sweep(w, n->sweep);
    lks_emit_stores(w, n->sweep + 1);
    lks_close_scope(w);
}

static void run_bands(lks_writer *w, lks_ll begin, lks_ll end) {
    const lks_ll_loop band = lks_begin_loop(w, begin, end, w->schedule->band);
    nest n = start_sweep(w, 0, step_across_band);
    n.band_begin = band.counter;
    n.band_end = lks_ll_min(w, lks_ll_add(w, band.counter, lks_ll_index(w, w->schedule->band)), end);
    cross_band(w, &n, write_variables);
    run_nest(w, &n, 0);
    cross_band(w, &n, store_totals);
    lks_end_loop(w, &band);
}

/* Leaves a scope open, in which its results are known. */
static void run_sweep(lks_writer *w, int sweep) {
    nest n = start_sweep(w, sweep, take_step);
    EACH_ACCUMULATOR(i, w, sweep) n.variables[i] = lks_ll_variable(w, LLVMTypeOf(w->own[i]));
    write_variables(w, &n);
    n.sums = LKS_NEW(w->arena, lks_ordered_sum, w->kernel->accumulators.count);
    EACH_ORDERED_SUM(i, w, sweep) n.sums[i] = lks_begin_ordered_sum(w, i);
    run_nest(w, &n, 0);
    EACH_ORDERED_SUM(i, w, sweep) w->results[i] = lks_end_ordered_sum(w, i, &n.sums[i]);
    read_variables(w, &n);
    merge_lanes(w, sweep);
    if (cooperates(w) && next_of(w, sweep, false, -1) >= 0) merge_threads(w, &n);
    /* After this barrier the partial results may be written again, and so may what the sweep read. */
    if (cooperates(w)) wait_for_threads(w);
    finish_sweep(w, sweep);
}

static void fail_if_due(lks_writer *w) {
    lks_ll fails = lks_ll_splat(w, lks_emit_expr(w, w->kernel->fails), w->width);
    lks_ll culprit = lks_ll_splat(w, lks_emit_expr(w, w->kernel->culprit), w->width);
    if (w->mask) fails = LLVMBuildAnd(w->b, fails, w->mask, "");
    lks_ll due = lks_ll_any(w, fails);
    LLVMBasicBlockRef passed = lks_begin_if(w, due);
    if (w->width > 1) {
        LLVMTypeRef bits = LLVMIntTypeInContext(w->context, (unsigned)w->width);
        lks_ll args[] = {LLVMBuildBitCast(w->b, fails, bits, ""), LLVMConstNull(w->i1)};
        culprit = LLVMBuildExtractElement(w->b, culprit, lks_ll_intrinsic(w, "llvm.cttz", &bits, 1, args, 2), "");
    }
    LLVMBuildStore(w->b, culprit, lks_ll_field(w, offsetof(lks_thread, culprit)));
    LLVMBuildStore(w->b, lks_ll_index(w, 1), lks_ll_field(w, offsetof(lks_thread, failed)));
    lks_end_if(w, passed);
    lks_return_unless(w, LLVMBuildNot(w->b, due, ""), LLVMConstNull(w->i1));
}

static void run_point(lks_writer *w, const nest *n) {
    (void)n;
    if (w->kernel->check) fail_if_due(w);
    for (int sweep = 0; sweep < w->kernel->sweep_count; sweep++) run_sweep(w, sweep);
    LLVMBasicBlockRef others = cooperates(w) ? lks_begin_if(w, LLVMBuildIsNull(w->b, w->thread_id, "")) : NULL;
    lks_emit_stores(w, w->kernel->sweep_count);
    if (others) lks_end_if(w, others);
    for (int sweep = 0; sweep < w->kernel->sweep_count; sweep++) lks_close_scope(w);
}

void lks_begin_kernel(lks_writer *w, const lks_schedule *schedule) {
    const lks_kernel *kernel = w->kernel = schedule->kernel;
    w->schedule = schedule;
    w->vector_axis = schedule->vector_axis;
    w->width = schedule->width;
    w->walk = lks_start_walk(w->arena, kernel->pool->count);
    w->buffers = LKS_NEW(w->arena, lks_ll, kernel->buffers.count);
    w->own = LKS_NEW(w->arena, lks_ll, kernel->accumulators.count);
    w->incoming = LKS_NEW(w->arena, lks_ll, kernel->accumulators.count);
    w->results = LKS_NEW(w->arena, lks_ll, kernel->accumulators.count);
}

static lks_ll item_of(lks_writer *w, LLVMTypeRef type, lks_ll array, int position) {
    return LLVMBuildLoad2(w->b, type, lks_ll_advance(w, type, array, lks_ll_index(w, position)), "");
}

static void read_arguments(lks_writer *w) {
    const int buffers = w->kernel->buffers.count;
    lks_ll arguments = LLVMGetParam(w->function, 1);
    for (int i = 0; i < buffers; i++) w->buffers[i] = item_of(w, w->pointer, arguments, i);
    w->table = LKS_NEW(w->arena, lks_ll, w->kernel->tabled.count);
    for (int i = 0; i < w->kernel->tabled.count; i++)
        w->table[i] = item_of(w, w->i64, item_of(w, w->pointer, arguments, buffers), i);
}

void lks_emit_kernel(lks_writer *w, const lks_schedule *schedule) {
    lks_ll done = LLVMConstAllOnes(w->i1);
    lks_begin_entry(w, w->i1, 2);
    lks_begin_kernel(w, schedule);
    w->thread_id =
        schedule->threads.whole_group ? LKS_THREAD_FIELD(w, w->i64, in_group) : LKS_THREAD_FIELD(w, w->i64, in_device);
    lks_return_unless(w, lks_ll_less(w, w->thread_id, lks_ll_index(w, schedule->threads.count)), done);
    if (schedule->threads.count == 1) w->thread_id = lks_ll_index(w, 0);
    w->scratch = LKS_THREAD_FIELD(w, w->pointer, scratch);
    w->zeros = LKS_THREAD_FIELD(w, w->pointer, zeros);
    read_arguments(w);
    if (schedule->tiling) {
        lks_emit_product(w);
    } else if (schedule->skinny) {
        lks_emit_skinny_product(w);
    } else {
        nest outer = nest_over(w, false);
        outer.body = run_point;
        run_nest(w, &outer, 0);
    }
    LLVMBuildRet(w->b, done);
}
