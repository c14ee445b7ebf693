/* Tiles a product. Either factor may be the one read in vectors, and any of its outer axes may be the columns, so one
 * search covers every transpose, batched product and convolution. */
#include "backends/cpu/schedule.h"
#include "support/parts.h"

#include <math.h>
#include <stdlib.h>

/* Like the counts of cycles below, these are chosen for x86 cores with 32 KB in 8 ways as their first level, not tuned.
 */
enum {
    MAX_VECTORS = 4,
    MAX_ROWS = 32,
    MOST_PACKED_STRIPS = 8,
    MASKED_STORE_CYCLES = 16,
    MOST_DIRECT_CYCLES = 12,      /* of an epilogue that is written out for each register of a tile */
    FIRST_CACHE_BYTES = 24 << 10, /* what a tile's share of the right factor may take of the first level */
    PAGE_BYTES = 4096,            /* addresses this far apart share a set of the first level */
    KEPT_BYTES = 10 << 10,        /* and what the sums of a strip may, or twice that with the widest vectors */
    KEPT_CACHES = 2,              /* how many times the second level the sums may take between blocks of the depth */
    SAFE_WAYS = 7,                /* of a set, for the left factor */
    STREAMED_PANEL = 512,         /* columns, whose runs of memory are long enough to prefetch well */
    WIDE_PANEL = 256              /* columns that make reading the left factor again cheap */
};

typedef struct {
    lks_schedule *schedule;
    const lks_kernel *kernel;
    lks_multiplier multiplier;
    int64_t sum_bytes, term_bytes; /* the second as the multiplier takes a factor's element */
    int first_inner, last_inner;
    double depth, steps; /* the first includes the zeros that fill the steps */
} search;

static int64_t round_up(int64_t count, int64_t unit) {
    return lks_divide_up(count, unit) * unit;
}

static search start_search(lks_schedule *schedule) {
    const lks_kernel *kernel = schedule->kernel;
    const uint32_t depth_axes = kernel->product->depth_axes;
    const lks_multiplier multiplier = lks_choose_multiplier(kernel, schedule->cpu);
    const int last = lks_last_axis(depth_axes);
    const int64_t length = kernel->axes[last].capacity;
    const double depth = kernel->sum.terms / (double)length * (double)round_up(length, multiplier.terms);
    return (search){.schedule = schedule,
                    .kernel = kernel,
                    .multiplier = multiplier,
                    .sum_bytes = (int64_t)lks_dtype_bytes(kernel->product->dtype),
                    .term_bytes = (int64_t)lks_dtype_bytes(multiplier.dtype),
                    .first_inner = __builtin_ctz(depth_axes),
                    .last_inner = last,
                    .depth = depth,
                    .steps = depth / multiplier.terms};
}

static int64_t capacity_of(const search *s, int axis) {
    return axis < 0 ? 1 : s->kernel->axes[axis].capacity;
}

static int64_t columns_of(const lks_tiling *t) {
    return (int64_t)t->vectors * t->lanes;
}

/* From one of a factor's elements to the next along the axis. */
static int64_t bytes_apart(const lks_product_operand *factor, int axis) {
    return axis < 0 ? 0 : llabs(factor->strides[axis]) * (int64_t)lks_dtype_bytes(factor->dtype);
}

static int terms_per_vector(const search *s) {
    return s->schedule->cpu->vector_bytes / (int)s->term_bytes;
}

/* How many tiles use each part of the right factor. */
static double row_tiles(const search *s, const lks_tiling *t) {
    return (double)lks_divide_up(capacity_of(s, t->row_axis), t->rows) * lks_point_count(s->kernel, t->row_axes);
}

/* A named size is seldom at its capacity, so its last tile is half empty on average, on an axis of half the length. */
static double expected_tiles(const search *s, int axis, int64_t unit) {
    const int64_t length = capacity_of(s, axis);
    const bool named = axis >= 0 && lks_is_named(s->kernel->axes[axis].size.symbol);
    return named ? (double)(length + unit - 1) / (double)unit : (double)lks_divide_up(length, unit);
}

static double batches(const search *s, const lks_tiling *t) {
    return lks_point_count(s->kernel, t->batch_axes);
}

/* Packing reads along the depth where a factor's elements are neighbours there, and not along its own `axis`. */
static lks_packing plan_packing(const search *s, const lks_product_operand *factor, int axis, int group) {
    lks_packing packing = {.group = group, .depth_axis = -1};
    if (axis >= 0 && factor->strides[axis] == 1) return packing;
    for (int i = group > 1 ? s->last_inner : s->first_inner; i <= s->last_inner; i++)
        if (s->kernel->axes[i].inner && factor->strides[i] == 1 && capacity_of(s, i) >= terms_per_vector(s) / 4)
            packing.depth_axis = i;
    return packing;
}

/* A few rows can't pay for packing a large matrix, nor hide the wait for a deep panel's scattered lines. They take it
 * in wide and shallow blocks, in nearly the order of the memory. Gives the most terms of such a block, or 0. */
static int64_t streamed_depth(const search *s, const lks_tiling *t) {
    if (s->multiplier.rows > 1 || s->first_inner != s->last_inner || t->right->strides[t->column_axis] != 1 ||
        lks_is_lanewise(t))
        return 0;
    const lks_product *product = s->kernel->product;
    const uint32_t rows =
        product->column_axes & LKS_AXIS_BIT(t->column_axis) ? product->row_axes : product->column_axes;
    return lks_streamed_depth(s->kernel, rows, t->column_axis, t->right->dtype);
}

static bool packs_right(const search *s, const lks_tiling *t) {
    if (s->multiplier.rows > 1 || !lks_extent_divides(&s->kernel->axes[t->column_axis], columns_of(t))) return true;
    if (lks_lies_in_groups(s->kernel, t) || streamed_depth(s, t)) return false;
    if (t->right->strides[t->column_axis] != 1) return true;
    const int64_t down = bytes_apart(t->right, s->last_inner);
    const bool scattered =
        llabs(t->right->strides[s->last_inner]) != columns_of(t) && s->depth * (double)down > FIRST_CACHE_BYTES;
    const bool crowds_sets = down >= PAGE_BYTES / 2 && s->depth >= 256;
    const bool converts = t->right->dtype != s->multiplier.dtype || s->multiplier.group > 1;
    return (scattered || converts) && row_tiles(s, t) >= (crowds_sets ? 2 : 8);
}

/* Whether each step of the depth would bring a new cache line of the left factor, and use little of it. */
static bool left_is_scattered(const search *s, const lks_tiling *t) {
    return !lks_is_lanewise(t) && s->depth >= 64 && bytes_apart(t->left, s->last_inner) > 2LL * LKS_LINE_BYTES;
}

/* A broadcast can't widen an element, or collect a step's terms. */
static bool packs_left(const search *s, const lks_tiling *t) {
    if (lks_is_lanewise(t)) return false;
    if (s->multiplier.rows > 1 || t->left->dtype != s->multiplier.dtype ||
        (s->multiplier.terms > 1 && t->left->strides[s->last_inner] != 1))
        return true;
    return left_is_scattered(s, t) && t->rows > 1 && t->left->strides[t->row_axis] == 1 && !t->row_axes &&
           capacity_of(s, t->column_axis) >= 4 * columns_of(t);
}

static void choose_packing(const search *s, lks_tiling *t) {
    t->packed_right = t->packed_left = (lks_packing){.depth_axis = -1};
    if (packs_right(s, t)) t->packed_right = plan_packing(s, t->right, t->column_axis, s->multiplier.group);
    if (!packs_left(s, t)) return;
    /* Rows that are broadcast need not be neighbours, so whole vectors of each are copied as they are. */
    const lks_packing whole = plan_packing(s, t->left, t->row_axis, terms_per_vector(s));
    t->packed_left = s->multiplier.rows == 1 && whole.depth_axis >= 0
                         ? whole
                         : plan_packing(s, t->left, t->row_axis, s->multiplier.terms);
    if (t->packed_left.group == 1) t->packed_left.depth_axis = -1;
}

/* For one step of `count` items of the factor's own `axis`. */
static double packing_cycles(const search *s, const lks_packing *packing, const lks_product_operand *factor, int axis,
                             int64_t count) {
    if (!packing->group) return 0;
    const int terms = s->multiplier.terms, width = terms_per_vector(s);
    if (packing->depth_axis < 0) {
        const bool gathers = axis < 0 || factor->strides[axis] != 1;
        return 1.5 * terms * (double)(gathers ? count : lks_divide_up(count * s->sum_bytes, width * s->term_bytes));
    }
    const int64_t length = capacity_of(s, packing->depth_axis);
    const double vectors = (double)(count * terms * lks_divide_up(length, width)) / (double)length;
    return (2 + log2((double)width / packing->group)) * vectors;
}

/* For one step of one tile. Lines a page apart share a set in every level, so they come from far away. */
static double left_cycles(const search *s, const lks_tiling *t) {
    if (lks_is_lanewise(t)) return 0.2 * t->rows * t->vectors;
    const bool scattered = left_is_scattered(s, t);
    if (!t->packed_left.group) return !scattered ? 0 : bytes_apart(t->left, s->last_inner) >= PAGE_BYTES / 2 ? 6 : 2;
    const double cycles = packing_cycles(s, &t->packed_left, t->left, t->row_axis, t->rows) + (scattered ? 3.5 : 0);
    return cycles * fmin(1, (double)columns_of(t) / fmin(WIDE_PANEL, (double)capacity_of(s, t->column_axis)));
}

static double step_cycles(const search *s, const lks_tiling *t) {
    const double bytes = (double)(columns_of(t) * s->multiplier.terms * s->term_bytes);
    const double from_second_level = s->steps * bytes > FIRST_CACHE_BYTES ? bytes / 24 : 0;
    const double busy = fmax(s->multiplier.step_cycles(s->schedule->cpu, t->rows, t->vectors), from_second_level);
    const int64_t apart = t->packed_left.group ? 0 : bytes_apart(t->left, t->row_axis);
    const int64_t sets = apart == 0 ? MAX_ROWS : PAGE_BYTES / (apart % PAGE_BYTES ? apart & -apart : PAGE_BYTES);
    return (busy + 0.1 * from_second_level) * (t->rows > sets * SAFE_WAYS + 1 ? 1.5 : 1);
}

static double average_step_cycles(const search *s, lks_tiling *t) {
    const double rows = (double)capacity_of(s, t->row_axis), tiles = expected_tiles(s, t->row_axis, t->rows);
    const double shorter = fmin(1, (tiles * t->rows - rows) / tiles), full = step_cycles(s, t);
    lks_tiling lower = *t;
    lower.rows--;
    const double saved = t->rows > 2 && !t->packed_left.group ? shorter * (full - step_cycles(s, &lower)) : 0;
    t->uneven = saved > 0.025 * full;
    return t->uneven ? full - saved : full;
}

/* `straight` and `transposed` are the epilogue's cycles for a vector along the columns and along the rows. */
static double tiled_cycles(const search *s, lks_tiling *t, double straight, double transposed) {
    choose_packing(s, t);
    const double columns = expected_tiles(s, t->column_axis, columns_of(t)) * batches(s, t);
    const double strips = expected_tiles(s, t->row_axis, t->rows) * lks_point_count(s->kernel, t->row_axes);
    const double by_columns = (double)capacity_of(s, t->row_axis) /
                              (double)lks_divide_up(capacity_of(s, t->row_axis), t->rows) * t->vectors * straight;
    const double by_rows = t->rows <= t->lanes ? (double)columns_of(t) * (transposed + 1 + log2(t->lanes)) : INFINITY;
    t->by_rows = by_rows < by_columns;
    const double restarts = s->kernel->sum.terms / (double)capacity_of(s, s->last_inner);
    const double tile = s->steps * (average_step_cycles(s, t) + left_cycles(s, t)) + 4 * restarts + 30 +
                        t->rows * t->vectors + fmin(by_rows, by_columns);
    return columns *
           (strips * tile + s->steps * packing_cycles(s, &t->packed_right, t->right, t->column_axis, columns_of(t)));
}

static void try_shapes(const search *s, lks_tiling t) {
    lks_schedule *schedule = s->schedule;
    const double straight = lks_vector_cost(schedule, s->kernel->product->epilogue, t.column_axis);
    const double masking = schedule->cpu->cheap_masks ? 0 : MASKED_STORE_CYCLES * s->kernel->stores.count;
    const double transposed =
        t.row_axis < 0 ? INFINITY : lks_vector_cost(schedule, s->kernel->product->epilogue, t.row_axis) + masking;
    const int unit = s->multiplier.rows;
    for (t.vectors = 1; t.vectors <= MAX_VECTORS; t.vectors++) {
        for (t.rows = unit; t.rows <= MAX_ROWS && t.rows - unit < capacity_of(s, t.row_axis); t.rows += unit) {
            if (isinf(s->multiplier.step_cycles(schedule->cpu, t.rows, t.vectors))) break;
            const double cycles = tiled_cycles(s, &t, straight, transposed);
            /* Plain loops have one chain of sums and no FMA, which their own count leaves out. */
            if (cycles >= schedule->cycles * (schedule->tiling ? 1 : 1.5)) continue;
            if (!schedule->tiling) schedule->tiling = LKS_NEW(s->kernel->pool->known.arena, lks_tiling, 1);
            t.direct = !t.by_rows && straight <= MOST_DIRECT_CYCLES && s->multiplier.unit != LKS_BF16_AMX &&
                       lks_extent_divides(&s->kernel->axes[t.column_axis], columns_of(&t));
            *schedule->tiling = t;
            schedule->cycles = cycles;
            schedule->vector_axis = t.by_rows ? t.row_axis : t.column_axis;
            schedule->width = t.lanes * (t.by_rows ? 1 : (int)fmin(t.vectors & -t.vectors, lks_unroll_for(straight)));
        }
    }
}

static void try_axes(const search *s, const lks_product *product) {
    lks_tiling t = {.multiplier = s->multiplier,
                    .left = &product->left,
                    .right = &product->right,
                    .lanes = s->schedule->cpu->vector_bytes / (int)s->sum_bytes};
    for (t.column_axis = 0; t.column_axis < s->kernel->axis_count; t.column_axis++) {
        const bool lanewise = s->multiplier.terms == 1 && product->left.strides[t.column_axis] == 1;
        if (!((product->column_axes | (lanewise ? product->batch_axes : 0)) & LKS_AXIS_BIT(t.column_axis))) continue;
        for (t.row_axis = s->kernel->axis_count - 1; t.row_axis >= -1; t.row_axis--) {
            if (t.row_axis < 0 ? product->row_axes != 0 : !(product->row_axes & LKS_AXIS_BIT(t.row_axis))) continue;
            t.row_axes = t.row_axis < 0 ? 0 : product->row_axes & ~LKS_AXIS_BIT(t.row_axis);
            t.batch_axes = (product->batch_axes | product->column_axes) & ~LKS_AXIS_BIT(t.column_axis);
            try_shapes(s, t);
            /* A scattered left factor can be packed only if it has one row axis. */
            if (!t.row_axes || !left_is_scattered(s, &t)) continue;
            t.batch_axes |= t.row_axes;
            t.row_axes = 0;
            try_shapes(s, t);
        }
    }
}

/* A tile takes its factors straight from memory, and at most widens them. */
static bool suits_tiles(const lks_product_operand *factor) {
    return factor->strided && (factor->dtype == factor->value->dtype || lks_is_half(factor->dtype));
}

void lks_choose_tiles(lks_schedule *schedule) {
    const lks_kernel *kernel = schedule->kernel;
    const lks_product *product = kernel->product;
    if (!product || lks_point_count(kernel, ~UINT32_C(0)) == 0 || !suits_tiles(&product->left) ||
        !suits_tiles(&product->right))
        return;
    const search s = start_search(schedule);
    try_axes(&s, product);
    try_axes(&s, lks_swap_factors(kernel));
}

/* Flat runs take whole axes from the last on, for as long as they hold a whole number of those. */
static lks_tile_runs find_runs(const search *s, const lks_sum_order *order) {
    lks_tile_runs runs = {.axis = order->runs.axis, .length = order->runs.length};
    if (runs.axis >= 0 || !runs.length) return runs;
    for (runs.axis = s->last_inner; runs.axis > s->first_inner; runs.axis--) {
        const lks_loop_axis *axis = &s->kernel->axes[runs.axis];
        if (!axis->inner) continue;
        if (axis->size.symbol || runs.length % axis->capacity != 0) break;
        runs.length /= axis->capacity;
    }
    runs.straddle = runs.axis == s->first_inner ? order->depth_block % runs.length != 0
                                                : !lks_extent_divides(&s->kernel->axes[runs.axis], runs.length);
    runs.carried = runs.straddle && order->depth_block;
    return runs;
}

/* Those that don't depend on the blocks and the unrolling, which must suit them. */
static lks_tile_runs fixed_runs(const search *s) {
    const lks_sum_order order =
        s->multiplier.terms == 1 ? lks_order_of_product(&s->kernel->sum) : lks_sequential_order();
    return find_runs(s, &order);
}

/* A long depth is worth a second loop for what is left over. A trip must stay within a run, and within a group of the
 * left factor. */
static void choose_unroll(const search *s, lks_tiling *t) {
    const lks_loop_axis *axis = &s->kernel->axes[s->last_inner];
    const int terms = s->multiplier.terms;
    t->unroll = 1;
    /* On AArch64 a row's term takes a register. LLVM loads later steps' early, and would spill a large tile's sums. */
    const lks_cpu *cpu = s->schedule->cpu;
    if (lks_is_aarch64(cpu) && s->multiplier.rows == 1 && 2 * t->rows * t->vectors > cpu->registers) return;
    const lks_tile_runs runs = fixed_runs(s);
    const bool cut = runs.axis == s->last_inner;
    for (int unroll = 2; unroll <= 4 && t->unroll * t->rows * t->vectors < 32; unroll++) {
        const bool starts_anywhere = cut && runs.straddle && !lks_extent_divides(axis, unroll);
        if (cut && runs.length % unroll != 0) continue;
        if (t->packed_left.group > terms && (starts_anywhere || t->packed_left.group % (unroll * terms) != 0)) continue;
        if (lks_extent_divides(axis, (int64_t)unroll * terms) ||
            (t->unroll == 1 && unroll == 4 && axis->capacity >= 16LL * terms))
            t->unroll = unroll;
    }
}

/* How much of the first inner axis a panel may have. */
static int64_t fitting_depth(const search *s, const lks_tiling *t, int64_t budget) {
    const int64_t columns = round_up(capacity_of(s, t->column_axis), columns_of(t));
    const int64_t wide = columns < WIDE_PANEL ? columns : WIDE_PANEL, first = capacity_of(s, s->first_inner);
    const double column_bytes = s->depth * (double)s->term_bytes;
    const double sums_bytes = row_tiles(s, t) * (double)(t->rows * wide * s->sum_bytes);
    /* A narrow panel reads the left factor more often, but keeps no sums of all the rows. */
    const bool narrow = !t->packed_left.group && sums_bytes > 2 * (double)budget &&
                        column_bytes * (double)(2 * columns_of(t)) <= (double)budget;
    const int64_t wanted = narrow ? columns_of(t) : wide;
    if (column_bytes * (double)wanted <= (double)budget) return first;
    return (int64_t)((double)budget / (column_bytes / (double)first * (double)wanted));
}

/* Of the first inner axis, or 0 to take it whole. */
static int64_t choose_depth_block(const search *s, const lks_tiling *t, int64_t budget) {
    const int64_t first = capacity_of(s, s->first_inner), streamed = streamed_depth(s, t);
    const int64_t most = streamed ? streamed : fitting_depth(s, t, budget);
    if (most >= first) return 0;
    const bool in_vectors = s->first_inner == t->packed_right.depth_axis || s->first_inner == t->packed_left.depth_axis;
    const bool is_last = s->first_inner == s->last_inner;
    int64_t unit = in_vectors ? terms_per_vector(s) : is_last ? s->multiplier.terms : 1;
    if (is_last) unit *= t->unroll;
    const lks_tile_runs runs = fixed_runs(s);
    if (runs.axis == s->first_inner && runs.length <= most && runs.length % unit == 0) unit = runs.length;
    const int64_t block = lks_even_part(first, most, unit);
    return block < first ? block : 0;
}

/* For `width` columns or rows. Gives the terms that each has in a block of the depth. */
static int64_t lay_out(const search *s, lks_packing *packing, int64_t width) {
    const int64_t block = s->schedule->order.depth_block;
    int64_t terms = 1;
    for (int i = s->last_inner; i >= s->first_inner; i--) {
        if (!s->kernel->axes[i].inner) continue;
        const int unit = i == packing->depth_axis ? terms_per_vector(s) : i == s->last_inner ? s->multiplier.terms : 1;
        packing->strides[i] = terms * width;
        terms *= round_up(i == s->first_inner && block ? block : capacity_of(s, i), unit);
    }
    /* A strip's last vector may run over. And packing writes to each tile in turn, so they must not share sets. */
    const int64_t line = LKS_LINE_BYTES / s->term_bytes, lanes = s->schedule->tiling->lanes;
    packing->size = round_up(terms * width + (width % lanes ? lanes * packing->group : 0), line);
    if (packing->size * s->term_bytes % (PAGE_BYTES / 4) == 0) packing->size += round_up(width, line);
    return terms;
}

static void choose_panel(const search *s, lks_tiling *t, int64_t budget) {
    const int64_t tiles = lks_divide_up(capacity_of(s, t->column_axis), columns_of(t));
    const int64_t fitting = budget * 17 / 16 / (t->packed_right.size * s->term_bytes),
                  kept = KEPT_BYTES * lks_divide_up(s->schedule->cpu->vector_bytes, 32) /
                         (t->rows * columns_of(t) * s->sum_bytes);
    /* Each panel packs the left factor again, which costs more than sums in the second level do. */
    const int64_t most = streamed_depth(s, t) ? STREAMED_PANEL / columns_of(t) : t->packed_left.group ? 4 * kept : kept;
    int64_t panels = lks_divide_up(tiles, lks_even_part(tiles, fitting < most ? fitting : most, 1));
    /* The threads divide the largest of the three matrices, so that each needs only a part of it. */
    const double columns = (double)capacity_of(s, t->column_axis), rows = row_tiles(s, t) * t->rows;
    if (batches(s, t) == 1 && columns > rows && s->depth > rows) panels = round_up(panels, s->schedule->threads.count);
    t->panel_tiles = lks_divide_up(tiles, panels);
    t->kept_stride = t->panel_tiles * columns_of(t) | (t->panel_tiles > 1 ? LKS_LINE_BYTES / s->sum_bytes : 0);
}

/* Strips whose rows lie side by side are packed together, so that whole cache lines are used. */
static int count_packed_strips(const search *s, const lks_tiling *t, int64_t budget) {
    if (t->row_axes || t->packed_left.depth_axis >= 0) return 1;
    const double most = MOST_PACKED_STRIPS * (double)s->sum_bytes / (double)lks_dtype_bytes(t->left->dtype);
    const double fitting = (double)budget / 2 / (double)(t->packed_left.size * s->term_bytes);
    return (int)fmax(1, fmin(fmin(most, row_tiles(s, t)), fitting));
}

static void lay_out_scratch(const search *s, lks_tiling *t) {
    lks_schedule *schedule = s->schedule;
    const int64_t strips = (int64_t)row_tiles(s, t), strip_bytes = t->rows * t->kept_stride * s->sum_bytes;
    const int64_t most_strips = lks_divide_up(KEPT_CACHES * schedule->cpu->cache_bytes, strip_bytes);
    if (schedule->order.depth_block && strips > most_strips) t->kept_strips = lks_even_part(strips, most_strips, 1);
    const int64_t sums_bytes = (t->kept_strips                ? t->kept_strips
                                : schedule->order.depth_block ? strips
                                                              : 1) *
                               strip_bytes;
    t->packed_left.offset = t->packed_right.group ? t->panel_tiles * t->packed_right.size * s->term_bytes : 0;
    t->sums_offset = t->packed_left.offset + t->packed_strips * t->packed_left.size * s->term_bytes;
    t->transpose_offset = t->sums_offset + sums_bytes;
    t->totals_offset = t->transpose_offset + (int64_t)t->lanes * schedule->cpu->vector_bytes;
    t->carried_offset = t->totals_offset + (s->kernel->sum.widened ? 2 * sums_bytes : 0);
    schedule->scratch_bytes = t->carried_offset + (t->runs.carried ? sums_bytes : 0);
}

void lks_choose_blocks(lks_schedule *schedule) {
    const search s = start_search(schedule);
    lks_tiling *t = schedule->tiling;
    const int64_t budget = lks_panel_budget(schedule, row_tiles(&s, t) * t->rows), threads = schedule->threads.count;
    choose_unroll(&s, t);
    schedule->order =
        lks_order_for_cpu_tiles(&s.kernel->sum, choose_depth_block(&s, t, budget), s.multiplier.terms, t->unroll);
    t->runs = find_runs(&s, &schedule->order);
    const int64_t depth = lay_out(&s, &t->packed_right, columns_of(t));
    lay_out(&s, &t->packed_left, t->rows);
    choose_panel(&s, t, budget);
    t->packed_strips = t->packed_left.group ? count_packed_strips(&s, t, budget) : 0;
    lay_out_scratch(&s, t);
    const int64_t panels = lks_divide_up(capacity_of(&s, t->column_axis), t->panel_tiles * columns_of(t));
    lks_choose_prefetches(schedule, depth, row_tiles(&s, t) / (double)(panels % threads ? threads : 1));
}
