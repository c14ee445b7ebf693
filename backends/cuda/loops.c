/* Any kernel as a grid-stride loop over its outer points. A group merges its accumulators by warp shuffles and then
 * through shared memory, and blocks merge theirs through the scratch. */
#include "backends/cuda/layout.h"

#include <inttypes.h>
#include <math.h>

/* For a card of some 100 multiprocessors; chosen, not tuned. */
enum {
    RESIDENT_THREADS = 1 << 17,
    CACHED_ROWS = 256, /* that are under way at once, if they are long and don't fit shared memory */
    SHORT_SWEEP = 40   /* expressions, up to which a sweep is unrolled, so that more of its loads are under way */
};

#define EACH_ACCUMULATOR(i, w, number)                            \
    for (int i = 0; (i) < (w)->kernel->accumulators.count; (i)++) \
        if ((w)->kernel->accumulators.items[i].sweep == (number))

static const char *state_type(const lks_cuda_writer *w, int accumulator) {
    return lks_cuda_type(w->kernel->accumulators.items[accumulator].item->dtype);
}

static const char *own(const lks_cuda_writer *w, int accumulator) {
    return TEXT(w->wide_state ? "own%d[l]" : "own%d", accumulator);
}

static bool accumulates(const lks_cuda_writer *w, int sweep) {
    EACH_ACCUMULATOR(i, w, sweep) return true;
    return false;
}

static bool stores_in(const lks_kernel *kernel, int sweep) {
    for (int i = 0; i < kernel->stores.count; i++)
        if (kernel->stores.items[i].sweep == sweep) return true;
    return false;
}

static void define_merge(lks_cuda_writer *w, int sweep) {
    lks_text parameters = {.arena = w->arena};
    EACH_ACCUMULATOR(i, w, sweep)
    lks_append(&parameters, "%s%s &own%d, %s incoming%d", parameters.length ? ", " : "", state_type(w, i), i,
               state_type(w, i), i);
    lks_cuda_open(w, "const auto merge%d = [](%s)", sweep, parameters.chars);
    EACH_ACCUMULATOR(i, w, sweep) lks_cuda_value(w, w->kernel->accumulators.items[i].merge);
    EACH_ACCUMULATOR(i, w, sweep)
    lks_cuda_line(w, "own%d = %s;", i, lks_cuda_value(w, w->kernel->accumulators.items[i].merge));
    lks_cuda_close_lambda(w);
}

/* `incoming` is by accumulator. */
static void merge(lks_cuda_writer *w, int sweep, const char *before, const char *const *incoming) {
    lks_text arguments = {.arena = w->arena};
    EACH_ACCUMULATOR(i, w, sweep)
    lks_append(&arguments, "%s%s, %s", arguments.length ? ", " : "", own(w, i), incoming[i]);
    lks_cuda_line(w, "%smerge%d(%s);", before, sweep, arguments.chars);
}

static const char **texts_by_accumulator(const lks_cuda_writer *w) {
    return LKS_NEW(w->arena, const char *, w->kernel->accumulators.count);
}

static int state_lanes(const lks_cuda_writer *w) {
    return w->wide_state ? w->lanes : 1;
}

static void start_accumulators(lks_cuda_writer *w, int sweep) {
    EACH_ACCUMULATOR(i, w, sweep) {
        const char *start = lks_cuda_value(w, w->kernel->accumulators.items[i].start);
        if (w->wide_state)
            lks_cuda_line(w, "%s own%d[%d]; EACH(%d) own%d[l] = %s;", state_type(w, i), i, w->lanes, w->lanes, i,
                          start);
        else
            lks_cuda_line(w, "%s own%d = %s;", state_type(w, i), i, start);
    }
}

/* Whether a thread adds up its terms in f32, before they join the sweep's totals in f64. */
static bool has_runs(const lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    EACH_ACCUMULATOR(i, w, sweep)
    if (w->kernel->accumulators.items[i].item->dtype != LKS_F64) return false;
    return layout->order.runs.length > 0 && !layout->held;
}

static const char *run_of(const lks_cuda_writer *w, int accumulator) {
    return TEXT("run%d[%s]", accumulator, w->wide_state ? "l" : "0");
}

static void take_step(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    const char **items = texts_by_accumulator(w);
    const bool in_runs = has_runs(w, sweep, layout);
    EACH_ACCUMULATOR(i, w, sweep) {
        const lks_expr item = w->kernel->accumulators.items[i].item;
        items[i] = lks_cuda_value(w, in_runs ? item->args[0] : item);
        if (in_runs) lks_cuda_line(w, "EACH(%d) %s += %s;", w->lanes, run_of(w, i), items[i]);
    }
    if (accumulates(w, sweep) && !in_runs)
        merge(w, sweep, TEXT("EACH(%d) %s", w->lanes, w->lane_on ? TEXT("if (%s[l]) ", w->lane_on) : ""), items);
    lks_cuda_stores(w, sweep, NULL);
}

/* `distances` is the head of a loop over `apart`. */
static void merge_warp(lks_cuda_writer *w, int sweep, const char *distances) {
    const char **others = texts_by_accumulator(w);
    lks_cuda_open(w, "ROLLED for (int %s)", distances);
    EACH_ACCUMULATOR(i, w, sweep) {
        others[i] = TEXT("later%d", i);
        lks_cuda_line(w, "const %s later%d = trade(%s, apart);", state_type(w, i), i, own(w, i));
    }
    merge(w, sweep, "", others);
    lks_cuda_close(w);
}

/* Each warp stores its partial result for each of its `across` points. */
static void merge_warps(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout, int across) {
    const int stride = across > LKS_WARP_THREADS ? across : LKS_WARP_THREADS, rows = layout->block.threads / stride;
    const int count = layout->group / layout->order.threads.tree;
    const char **partials = texts_by_accumulator(w);
    const char *first = layout->contiguous ? TEXT("threadIdx.x / %d * %d", layout->group, count) : "0";
    EACH_ACCUMULATOR(i, w, sweep) {
        partials[i] = TEXT("partials%d[%s + k][threadIdx.x %% %d]", i, first, across);
        lks_cuda_line(w, "__shared__ %s partials%d[%d][%d];", state_type(w, i), i, rows, across);
        lks_cuda_line(w, "if (threadIdx.x %% %d < %d) partials%d[threadIdx.x / %d][threadIdx.x %% %d] = %s;", stride,
                      across, i, stride, across, own(w, i));
        lks_cuda_line(w, "%s = %s;", own(w, i), lks_cuda_value(w, w->kernel->accumulators.items[i].start));
    }
    lks_cuda_line(w, "__syncthreads();");
    merge(w, sweep, TEXT("ROLLED for (int k = 0; k < %d; k++) ", count), partials);
    lks_cuda_line(w, "__syncthreads();");
}

/* Afterwards all of a group's threads have the same bits. */
static void merge_group(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    if (layout->group == 1 || !accumulates(w, sweep)) return;
    const int across = layout->contiguous ? 1 : layout->block.threads / layout->group,
              tree = layout->order.threads.tree;
    const int lanes = layout->order.lanes.count;
    lks_cuda_open(w, "EACH(%d)", state_lanes(w));
    if (lanes > 1) merge_warp(w, sweep, TEXT("apart = %d; apart > 0; apart /= 2", lanes / 2));
    if (tree > 1) merge_warp(w, sweep, TEXT("apart = %d; apart < %d; apart *= 2", across, across * tree));
    if (tree < layout->order.threads.count) merge_warps(w, sweep, layout, across);
    lks_cuda_close(w);
}

static int64_t count_sums(const lks_thread_layout *layout) {
    return layout->points * (layout->contiguous ? 1 : layout->width);
}

/* Of the first `count` accumulators. Each has the blocks' partials, and then the totals. */
static int64_t partial_bytes(const lks_cuda_writer *w, const lks_thread_layout *layout, int count) {
    int64_t words = 0;
    for (int i = 0; i < count; i++) {
        const int64_t size = (int64_t)lks_dtype_bytes(w->kernel->accumulators.items[i].item->dtype);
        words += lks_divide_up(size * (layout->order.blocks.count + 1) * count_sums(layout), sizeof(double));
    }
    return words * (int64_t)sizeof(double);
}

static const char *partial_of(const lks_cuda_writer *w, const lks_thread_layout *layout, int accumulator,
                              const char *split) {
    return TEXT("((%s *)(call.scratch + %" PRId64 "))[(%s * %" PRId64 " + point) * %d + l]", state_type(w, accumulator),
                partial_bytes(w, layout, accumulator), split, layout->points, state_lanes(w));
}

static void merge_blocks(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    const char **partials = texts_by_accumulator(w);
    EACH_ACCUMULATOR(i, w, sweep) partials[i] = partial_of(w, layout, i, "k");
    if (accumulates(w, sweep))
        merge(w, sweep,
              TEXT("%s for (u32 k = member; on && k < %d; k += %d) EACH(%d) ",
                   w->wide_state ? "ROLLED" : "PARTLY_UNROLLED", layout->order.blocks.count, layout->group,
                   state_lanes(w)),
              partials);
}

static void hoist_sweep(lks_cuda_writer *w, int sweep) {
    const uint32_t outer = lks_axis_set(w->kernel, false);
    EACH_ACCUMULATOR(i, w, sweep) lks_cuda_hoist(w, w->kernel->accumulators.items[i].item, outer, sweep);
    for (int i = 0; i < w->kernel->stores.count; i++)
        if (w->kernel->stores.items[i].sweep == sweep)
            lks_cuda_hoist(w, w->kernel->stores.items[i].value, outer, sweep);
}

static void sweep_in_order(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    const int depth = w->depth;
    for (int i = 0; i < w->kernel->axis_count; i++) {
        const lks_loop_axis *axis = &w->kernel->axes[i];
        if (!axis->inner) continue;
        const char *type = axis->size.symbol == LKS_ENTRIES || axis->capacity >= INT32_MAX ? "i64" : "int";
        lks_cuda_open(w, "for (%s a%d = 0; a%d < %s; a%d++)", type, i, i, lks_cuda_value(w, axis->extent), i);
    }
    if (layout->owners > 1) lks_cuda_open(w, "if (%s %% %d == owner)", lks_cuda_value(w, layout->row), layout->owners);
    take_step(w, sweep, layout);
    while (w->depth > depth) lks_cuda_close(w);
}

/* A thread reads back only what it has put there itself, in the stash as in a result. */
static void recall(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    int64_t offset = 0;
    for (int i = 0; i < layout->stashed.count; i++) {
        const lks_expr x = layout->stashed.items[i];
        const char *at = TEXT("(%s *)(stash + %" PRId64 ") + step * %d", lks_cuda_type(x->dtype), offset, w->width);
        const int first = lks_next_reader(w->kernel, layout->sweeps, x, 0);
        if (sweep == first)
            lks_cuda_line(w, "EVERY(%d, %d) store<%d>(%s, &%s);", w->width, w->lanes, w->width, at,
                          lks_cuda_value(w, x));
        else if (sweep > first)
            lks_cuda_define_loaded(w, x, at, w->width > 1);
        offset += lks_stash_bytes(w, x);
    }
    for (int i = 0; i < layout->sweeps[sweep].recalled.count; i++) {
        const lks_kernel_store *store = layout->sweeps[sweep].recalled.items[i];
        const lks_access access = {store->buffer, store->offset};
        lks_cuda_define_loaded(w, store->value, lks_cuda_address(w, access),
                               lks_cuda_is_packed(w, access, w->vector_axis, w->width));
    }
}

static void run_sweep(lks_cuda_writer *w, int sweep, const lks_thread_layout *layout) {
    if (layout->held) {
        take_step(w, sweep, layout);
        return;
    }
    hoist_sweep(w, sweep);
    if (w->kernel->ordered) {
        sweep_in_order(w, sweep, layout);
        return;
    }
    const bool in_runs = has_runs(w, sweep, layout);
    const bool unrolled = layout->sweeps[sweep].exprs.count <= SHORT_SWEEP && !stores_in(w->kernel, sweep);
    EACH_ACCUMULATOR(i, w, sweep) if (in_runs) lks_cuda_line(w, "float run%d[%d] = {};", i, state_lanes(w));
    lks_cuda_open(w, "%sfor (%s step = %smember; on && step < steps; step += %d)", unrolled ? "PARTLY_UNROLLED " : "",
                  w->counter_type, layout->order.blocks.count > 1 ? TEXT("split * %d + ", layout->group) : "",
                  layout->group * layout->order.blocks.count);
    lks_cuda_bind(w, lks_axis_set(w->kernel, true), "step");
    recall(w, sweep, layout);
    take_step(w, sweep, layout);
    lks_cuda_close(w);
    EACH_ACCUMULATOR(i, w, sweep)
    if (in_runs) lks_cuda_line(w, "EACH(%d) %s = %s;", state_lanes(w), own(w, i), run_of(w, i));
}

static void set_lanes(lks_cuda_writer *w, const lks_thread_layout *layout) {
    w->vector_axis = layout->vector_axis;
    w->width = layout->width;
    w->lanes = layout->width * (layout->held ? layout->held : 1);
    w->lane_axes = layout->vector_axis < 0 ? 0 : LKS_AXIS_BIT(layout->vector_axis);
    w->wide_state = layout->width > 1 && !layout->contiguous;
    if (layout->held) w->lane_axes = lks_axis_set(w->kernel, true);
}

/* A thread without a point stays in the loop, as its group will wait for it. */
static void open_points(lks_cuda_writer *w, const lks_thread_layout *layout, int splits) {
    const char *type = w->counter_type;
    const uint32_t outer = lks_axis_set(w->kernel, false), inner = lks_axis_set(w->kernel, true);
    const int across = layout->block.threads / layout->group;
    lks_cuda_line(w, "const %s points = %s;", type, lks_cuda_count(w, outer));
    if (w->kernel->ordered || w->kernel->sweep_count == 0) {
        lks_cuda_open(w, "for (%s at = block * %d + threadIdx.x; at < points * %d; at += blocks * %d)", type, across,
                      layout->owners, across);
        if (layout->owners > 1) lks_cuda_line(w, "const int owner = at / points;");
        lks_cuda_bind(w, outer, layout->owners > 1 ? "at % points" : "at");
        return;
    }
    lks_cuda_line(w, "const %s steps = %s;", type, lks_cuda_count(w, inner));
    lks_cuda_line(w, "const u32 member = threadIdx.x %s %d, split = block %% %d;", layout->contiguous ? "%" : "/",
                  layout->contiguous ? layout->group : across, splits);
    lks_cuda_open(w, "ROLLED for (%s first = block / %d * %d; first < points; first += blocks / %d * %d)", type, splits,
                  across, splits, across);
    lks_cuda_line(w, "const %s point = first + threadIdx.x %s %d;", type, layout->contiguous ? "/" : "%",
                  layout->contiguous ? layout->group : across);
    lks_cuda_line(w, "const bool on = point < points;");
    lks_cuda_bind(w, outer, "point");
    w->active = "on";
    if (!layout->held) return;
    const char *step = TEXT("(member + l / %d * %d)", layout->width, layout->group);
    lks_cuda_line(w, "bool in[%d]; EACH(%d) in[l] = on && %s < steps;", w->lanes, w->lanes, step);
    lks_cuda_bind(w, inner, step);
    w->lane_on = "in";
}

/* A part takes the totals of the sweeps before `merged` from the scratch, and merges those before `first`. It then runs
 * those before `end`. */
typedef struct {
    int merged, first, end;
    bool last; /* it makes the remaining stores */
} stage;

static void keep_partials(lks_cuda_writer *w, const lks_thread_layout *layout, int sweep, const char *split) {
    EACH_ACCUMULATOR(i, w, sweep)
    lks_cuda_line(w, "if (on && member == 0) EACH(%d) %s = %s;", state_lanes(w), partial_of(w, layout, i, split),
                  own(w, i));
}

static int64_t count_blocks(const lks_thread_layout *layout) {
    const int64_t blocks = lks_divide_up(layout->points * layout->group * layout->owners, layout->block.threads);
    const int64_t most = layout->long_rows && !layout->stashed.count ? CACHED_ROWS : LKS_MOST_BLOCKS;
    return blocks < 1 ? 1 : blocks < most ? blocks : most;
}

static void write_part(lks_cuda_writer *w, const lks_thread_layout *layout, stage s) {
    const int sweeps = w->kernel->sweep_count, splits = s.first < s.end ? layout->order.blocks.count : 1;
    const char *totals = TEXT("%d", layout->order.blocks.count);
    w->block = layout->block;
    if (sweeps > 0) lks_cuda_line(w, "// %s", lks_sum_order_text(w->arena, &layout->order));
    if (layout->stashed.count > 0) lks_cuda_line(w, "extern __shared__ __align__(16) char stash[];");
    for (int sweep = s.merged; sweep < s.end; sweep++)
        if (accumulates(w, sweep)) define_merge(w, sweep);
    set_lanes(w, layout);
    open_points(w, layout, splits);
    for (int sweep = 0; sweep < s.merged; sweep++) {
        start_accumulators(w, sweep);
        EACH_ACCUMULATOR(i, w, sweep)
        lks_cuda_line(w, "if (on) EACH(%d) %s = %s;", state_lanes(w), own(w, i), partial_of(w, layout, i, totals));
    }
    for (int sweep = s.merged; sweep < s.end; sweep++) {
        start_accumulators(w, sweep);
        (sweep < s.first ? merge_blocks : run_sweep)(w, sweep, layout);
        merge_group(w, sweep, layout);
    }
    if (!s.last) {
        keep_partials(w, layout, s.end - 1, splits > 1 ? "split" : totals);
    } else if (stores_in(w->kernel, sweeps)) {
        /* They may replace what the others have yet to read. */
        if (layout->group > 1 && !accumulates(w, sweeps - 1)) lks_cuda_line(w, "__syncthreads();");
        lks_cuda_stores(w, sweeps, layout->group > 1 ? "member == 0" : NULL);
    }
    lks_cuda_close(w);
    lks_cuda_end_part(w, count_blocks(layout) * splits);
}

/* Every block of the next sweep would merge all the partials again, so where those are many a launch does it once. */
static void write_split_parts(lks_cuda_writer *w, const lks_thread_layout *layout) {
    const int sweeps = w->kernel->sweep_count;
    lks_thread_layout merging = *layout;
    merging.points = count_sums(layout);
    merging.width = 1;
    merging.vector_axis = -1;
    int merged = 0;
    for (int sweep = 0; sweep < sweeps; sweep++) {
        write_part(w, layout, (stage){merged, sweep, sweep + 1, false});
        if (sweep + 1 == sweeps || layout->order.blocks.count <= layout->group) continue;
        write_part(w, &merging, (stage){merged, sweep + 1, sweep + 1, false});
        merged = sweep + 1;
    }
    if (stores_in(w->kernel, sweeps)) write_part(w, &merging, (stage){merged, sweeps, sweeps, true});
    w->parts.scratch_bytes = partial_bytes(w, layout, w->kernel->accumulators.count);
}

static void count_rereading(lks_cuda_writer *w, const lks_thread_layout *layout) {
    if (w->kernel->sweep_count < 2 || layout->held || layout->stashed.count > 0) return;
    const double resident = layout->long_rows ? CACHED_ROWS : (double)RESIDENT_THREADS / layout->group;
    const double share = layout->order.blocks.count > 1 ? 1 : fmin(1, resident / fmax(1, (double)layout->points));
    w->parts.cost.reread_bytes = lks_bytes_read_again(w->kernel, layout->sweeps);
    w->parts.cost.between_reads = share * layout->sweeps[0].bytes;
}

void lks_cuda_loops(lks_cuda_writer *w) {
    const lks_thread_layout layout = lks_lay_out_threads(w);
    if (layout.order.blocks.count > 1)
        write_split_parts(w, &layout);
    else
        write_part(w, &layout, (stage){.end = w->kernel->sweep_count, .last = true});
    w->parts.shareable = w->kernel->sweep_count == 0;
    count_rereading(w, &layout);
}
