/* The maximum or the mean of each window. */
#include "frontend/elaborate/builtins/windows.h"

#include <math.h>

/* For the gradient, each pixel looks at the taps of every window that may hold it. Past so many, a pool goes along one
 * axis at a time, and a window is put together from blocks. So the work grows only with the logarithm of its size. */
enum { MOST_JOINT_TAPS = 4, MOST_TAPS = 16, BLOCK = 8 };

/* So many windows on one axis of a tensor. What lies outside that is padding. */
typedef struct {
    int axis;
    lks_window_axis window;
    int64_t count;
} sliding;

static int64_t taps_at_a_pixel(const lks_window_axis *a) {
    return a->dilation == 1 ? lks_divide_up(a->size, a->stride) : a->size;
}

static lks_value *scale_and_add(lks_builder *b, lks_value *x, int64_t factor, lks_value *y) {
    return x ? lks_binary(b, LKS_OP_ADD, lks_with_number(b, LKS_OP_MUL, x, (double)factor), y) : y;
}

/* The gradient goes to the first of a tie. Padding ties only where all is -inf, and then the first pixel must win. */
static lks_value *pass_over_padding(lks_builder *b, lks_value *maxima, lks_value *windows, lks_axes within,
                                    const sliding *along) {
    const lks_type places = lks_with_dtype(maxima->type, LKS_I32), taps = lks_with_dtype(windows->type, LKS_I32);
    lks_value *first_pixel = NULL, *tap = NULL;
    int64_t count = 1;
    for (int i = 0; i < within.count; i++) {
        const lks_window_axis *a = &along[i].window;
        lks_value *start = lks_with_number(b, LKS_OP_MUL, lks_iota(b, places, along[i].axis), (double)a->stride);
        lks_value *skipped = lks_binary(b, LKS_OP_SUB, lks_integer(b, LKS_I32, a->before + a->dilation - 1), start);
        if (a->dilation > 1) skipped = lks_with_number(b, LKS_OP_FLOOR_DIV, skipped, (double)a->dilation);
        first_pixel = scale_and_add(b, first_pixel, a->size, lks_unary(b, LKS_OP_RELU, skipped));
        count *= a->size;
        tap = scale_and_add(b, tap, a->size, lks_iota(b, taps, within.at[i]));
    }
    lks_value *winner = lks_binary(b, LKS_OP_MAXIMUM, lks_reduce(b, LKS_OP_ARGMAX, windows, within), first_pixel);
    /* This is what the backward pass keeps. */
    if (count <= UINT8_MAX) {
        winner = lks_cast(b, winner, LKS_U8);
        tap = lks_cast(b, tap, LKS_U8);
    }
    lks_value *wins = lks_binary(b, LKS_OP_EQ, lks_broadcast(b, winner, taps, lks_other_axes(&within, taps.rank)), tap);
    lks_value *picked = lks_where(b, wins, windows, lks_number(b, windows->type.dtype, 0));
    return lks_binary(b, LKS_OP_READ, maxima, lks_reduce(b, LKS_OP_SUM, picked, within));
}

/* The axes rise. */
static lks_value *reduce_jointly(lks_builder *b, lks_op op, lks_value *x, const sliding *along, int count) {
    bool starts_in_padding = false;
    for (const sliding *s = along; s < along + count; s++) {
        const int64_t covered = (s->count - 1) * s->window.stride + lks_reach(&s->window);
        const int64_t whole = s->window.before + x->type.dims[s->axis].offset;
        const int64_t length = whole > covered && whole < covered + s->window.stride ? whole : covered;
        x = lks_pad(b, x, op == LKS_OP_MAX ? -INFINITY : 0, s->axis, lks_fixed(s->window.before), lks_fixed(length), 1);
        starts_in_padding |= s->window.before > 0;
    }
    lks_axes within = {.count = count};
    for (int i = 0; i < count; i++) {
        x = lks_unfold(b, x, along[i].axis + i, &along[i].window);
        within.at[i] = along[i].axis + i + 1;
    }
    lks_value *result = lks_emit(b, op, x, NULL, NULL, &(lks_attrs){.axes = within, .flag = op == LKS_OP_MAX});
    const bool may_tie = op == LKS_OP_MAX && starts_in_padding && lks_is_float(x->type.dtype);
    return may_tie ? pass_over_padding(b, result, x, within, along) : result;
}

static lks_value *reduce_along(lks_builder *b, lks_op op, lks_value *x, sliding s);

/* Reduces every run of `size` taps that holds a pixel, and leaves in `s` the padding that is still before those. */
static lks_value *reduce_runs(lks_builder *b, lks_op op, lks_value *x, sliding *s, int64_t size) {
    sliding runs = {s->axis, .window = {.size = size, .stride = 1, .dilation = s->window.dilation}};
    const int64_t overhang = lks_reach(&runs.window) - 1;
    runs.window.before = s->window.before < overhang ? s->window.before : overhang;
    runs.count = runs.window.before + x->type.dims[s->axis].offset;
    s->window.before -= runs.window.before;
    return reduce_along(b, op, x, runs);
}

static lks_value *reduce_along(lks_builder *b, lks_op op, lks_value *x, sliding s) {
    lks_window_axis *a = &s.window;
    if (taps_at_a_pixel(a) <= MOST_TAPS) return reduce_jointly(b, op, x, &s, 1);
    const int64_t rest = a->size % BLOCK, most = a->size - rest;
    if (rest > 0 && op == LKS_OP_SUM) {
        sliding tail = s;
        tail.window.size = rest;
        tail.window.before -= most * a->dilation;
        a->size = most;
        lks_value *head = reduce_along(b, op, x, s);
        return lks_binary(b, LKS_OP_ADD, head, reduce_along(b, op, x, tail));
    }
    /* A maximum may take two runs that overlap. */
    x = reduce_runs(b, op, x, &s, rest > 0 ? most : BLOCK);
    a->size = rest > 0 ? 2 : most / BLOCK;
    a->dilation *= rest > 0 ? rest : BLOCK;
    return reduce_along(b, op, x, s);
}

/* `first` is the first axis of x that has windows, and `result` says how many there are. The last axis goes first, so
 * that the first of a tie is the first in row-major order. */
static lks_value *reduce_windows(lks_builder *b, const lks_geometry *g, lks_op op, lks_value *x, int first,
                                 const lks_type *result) {
    sliding along[LKS_MOST_WINDOW_AXES];
    double taps = 1;
    for (int i = 0; i < g->rank; i++) {
        along[i] = (sliding){first + i, g->axes[i], result->dims[1 + i].offset};
        if (along[i].count == 1) along[i].window.stride = lks_reach(&g->axes[i]);
        taps *= (double)taps_at_a_pixel(&along[i].window);
    }
    if (taps <= MOST_JOINT_TAPS) return reduce_jointly(b, op, x, along, g->rank);
    for (int i = g->rank; i-- > 0;) x = reduce_along(b, op, x, along[i]);
    return x;
}

/* How many elements of each window are pixels of x, or are pixels or padding. What hangs over the padding is neither.
 */
static lks_value *window_counts(lks_builder *b, lks_geometry g, const lks_type *x, const lks_type *result,
                                bool with_padding) {
    lks_type counted = {.dtype = result->dtype, .rank = g.rank};
    bool all_whole = !g.rounds_up;
    double whole = 1;
    for (int i = 0; i < g.rank; i++) {
        lks_window_axis *a = &g.axes[i];
        counted.dims[i] = lks_fixed(x->dims[1 + i].offset + (with_padding ? a->before + a->after : 0));
        if (with_padding) a->before = a->after = 0;
        all_whole &= a->before + a->after == 0;
        whole *= (double)a->size;
    }
    if (all_whole) return lks_number(b, result->dtype, whole);
    lks_value *counts = reduce_windows(b, &g, LKS_OP_SUM, lks_full(b, counted, 1), 0, result);
    return lks_broadcast(b, counts, *result, lks_axis_range(1, 1 + g.rank));
}

static bool holds_a_pixel(const lks_window_axis *a, int64_t window, int64_t length) {
    const int64_t start = window * a->stride - a->before;
    const int64_t skipped = start < 0 ? (a->dilation - 1 - start) / a->dilation : 0;
    return skipped < a->size && start + skipped * a->dilation < length;
}

static void require_pixels_in_windows(lks_elaborator *e, const lks_geometry *g, const lks_value *x,
                                      const lks_type *result) {
    for (int i = 0; i < g->rank; i++) {
        const lks_window_axis *a = &g->axes[i];
        const int64_t length = x->type.dims[1 + i].offset, count = result->dims[1 + i].offset;
        bool all_hold = holds_a_pixel(a, 0, length) && holds_a_pixel(a, count - 1, length);
        /* Those between can only miss the images if these fit in a gap. */
        for (int64_t window = 1; all_hold && length < a->dilation && window < count; window++) {
            lks_spend(e, 1);
            all_hold = holds_a_pixel(a, window, length);
        }
        if (!all_hold)
            lks_reject(e,
                       "a window of %s would hold only padding, and no pixel of the images %s; make the padding "
                       "smaller than the window",
                       lks_window_text(e, g), lks_type_of(e, x));
    }
}

/* A lone number means images, so that one without its channels is not taken for a sequence. */
static int window_rank(lks_object size) {
    const bool listed = size.kind == LKS_KIND_LIST && size.list.count > 0 && size.list.count <= LKS_MOST_WINDOW_AXES;
    return listed ? size.list.count : 2;
}

LKS_BUILTIN(pool) {
    const bool averages = self->op == LKS_OP_SUM;
    lks_value *x = averages ? lks_to_float_tensor(e, args[0], self->name) : lks_to_tensor(e, args[0]);
    const int rank = window_rank(args[1]);
    lks_require_images(e, self->name, x, rank);
    if (x->type.dtype == LKS_BOOL)
        lks_reject(e, "max_pool takes numbers, not %s; cast it, as in u8(x)", lks_type_of(e, x));
    lks_geometry g = lks_read_geometry(e, rank, args[1], lks_is_given(args[2]) ? args[2] : args[1], args[3], args[4]);
    g.rounds_up = lks_to_bool(e, args[5], "`ceil_mode`");
    const bool counts_padding = averages && lks_to_bool(e, args[6], "`count_padding`");
    const lks_type type = lks_with_dtype(lks_windowed_type(e, &g, x), lks_wide_dtype(x->type.dtype));
    if (!counts_padding) require_pixels_in_windows(e, &g, x, &type);
    lks_builder *b = &e->b;
    if (!averages) return lks_of_tensor(reduce_windows(b, &g, LKS_OP_MAX, x, 1, &type));
    lks_value *sums = reduce_windows(b, &g, LKS_OP_SUM, lks_cast(b, x, type.dtype), 1, &type);
    lks_value *means = lks_binary(b, LKS_OP_DIV, sums, window_counts(b, g, &x->type, &type, counts_padding));
    return lks_of_tensor(lks_cast(b, means, x->type.dtype));
}

const lks_builtin lks_pooling_builtins[] = {
    {"max_pool", "x, size, stride=None, padding=\"valid\", dilation=1, ceil_mode=false", pool, LKS_OP_MAX},
    {"avg_pool", "x, size, stride=None, padding=\"valid\", dilation=1, ceil_mode=false, count_padding=false", pool,
     LKS_OP_SUM},
    {0},
};
