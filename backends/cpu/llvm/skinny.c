/* A product of a few rows, which reads its right factor once and in order:
 *
 *     for each of this thread's bands of columns:
 *         if the factor lies by columns: for each few of them, take their dot products with the rows
 *         or, where those would break the sum's order: for each run of the depth, sum the band by squares.c
 *         else: for each few terms of the depth, add them to the sums of the whole band
 *         run the epilogue on the band's totals, which are in the scratch
 *
 * Rows and columns past the end repeat the last one, and their totals are never used. */
#include "backends/cpu/llvm/skinny.h"

typedef void vectors_fn(skinny *k, lks_ll at, int count, lks_ll mask);

static lks_ll read_left(const skinny *k, int row, lks_ll term, lks_ll mask) {
    lks_writer *w = k->w;
    lks_open_scope(w);
    bind_point(k, k->product->row_axes, within(k, plus(k, k->first_row, row), k->rows));
    lks_bind_axis(w, k->s->depth_axis, term);
    w->mask = mask;
    lks_ll value = lks_ll_splat(w, lks_emit_expr(w, k->product->left.value), k->s->lanes);
    w->mask = NULL;
    lks_close_scope(w);
    return value;
}

/* The hardware's own prefetching stops at the end of each page, and of each stream. */
static lks_ll read_right(const skinny *k, lks_ll column, lks_ll term, lks_ll mask, bool prefetches) {
    lks_writer *w = k->w;
    const lks_product_operand *right = &k->product->right;
    lks_open_scope(w);
    lks_bind_axis(w, k->s->column_axis, lks_ll_add(w, k->first_column, column));
    lks_bind_axis(w, k->s->depth_axis, term);
    w->mask = mask;
    lks_ll value = lks_emit_expr(w, right->value);
    w->mask = NULL;
    const bool dots = w->vector_axis == k->s->depth_axis;
    lks_ll ahead = lks_ll_index(w, k->s->ahead * right->strides[dots ? k->s->column_axis : k->s->depth_axis]);
    lks_ll here = lks_emit_address(w, right->buffer, right->offset);
    /* A band's sums fill the first level. */
    if (prefetches)
        lks_ll_prefetch(w, lks_ll_advance(w, lks_ll_type(w, right->dtype), here, ahead), false, dots ? 1 : 2);
    lks_close_scope(w);
    return value;
}

/* Runs `body` on so many vectors at a time as fill a cache line of the right factor, and then on what is left. */
static void for_vectors(skinny *k, lks_ll begin, lks_ll end, vectors_fn *body) {
    lks_writer *w = k->w;
    const int lanes = k->s->lanes, count = lks_dtype_bytes(k->product->right.dtype) * lanes < LKS_LINE_BYTES ? 2 : 1;
    lks_ll length = LLVMBuildAnd(w->b, lks_ll_sub(w, end, begin), lks_ll_index(w, (int64_t)-count * lanes), "");
    lks_ll whole = lks_ll_add(w, begin, length);
    const lks_ll_loop lines = lks_begin_loop(w, begin, whole, (int64_t)count * lanes);
    body(k, lines.counter, count, NULL);
    lks_end_loop(w, &lines);
    const lks_loop_axis *along = &w->kernel->axes[w->vector_axis];
    if (lks_extent_divides(along, (int64_t)count * lanes)) return;
    const lks_ll_loop rest = lks_begin_loop(w, whole, end, lanes);
    body(k, rest.counter, 1,
         lks_extent_divides(along, lanes) ? NULL : lks_ll_first_lanes(w, lks_ll_sub(w, end, rest.counter), lanes));
    lks_end_loop(w, &rest);
}

/* A loop over the runs of the depth, which is one run if the order has none. */
static lks_ll_loop begin_runs(const skinny *k, lks_ll *end) {
    lks_writer *w = k->w;
    const int64_t length = k->order->runs.length * k->order->lanes.count;
    const lks_ll_loop run =
        lks_begin_loop(w, lks_ll_index(w, 0), length ? k->depth : lks_ll_index(w, 1), length ? length : 1);
    *end = length ? lks_ll_min(w, plus(k, run.counter, length), k->depth) : k->depth;
    return run;
}

/* ---- Dot products ---- */

static void add_to_dots(skinny *k, lks_ll term, int count, lks_ll mask) {
    lks_writer *w = k->w;
    const lks_skinny *s = k->s;
    lks_ll *right = LKS_NEW(w->arena, lks_ll, s->streams);
    for (int v = 0; v < count; v++, term = plus(k, term, s->lanes)) {
        for (int c = 0; c < s->streams; c++)
            right[c] = read_right(k, within(k, plus(k, k->column, c), k->columns), term, mask, v == 0);
        for (int r = 0; r < s->rows; r++) {
            lks_ll left = read_left(k, r, term, mask);
            for (int c = 0; c < s->streams; c++) {
                lks_ll sum = k->sums[r * s->streams + c];
                lks_ll_store(w, multiply_add(k, left, right[c], lks_ll_load(w, LLVMTypeOf(left), sum, NULL)), sum,
                             NULL);
            }
        }
    }
}

static lks_ll add_totals(const skinny *k, lks_ll x, lks_ll y) {
    return lks_emit_arithmetic(k->w, LKS_EXPR_ADD, k->product->total_dtype, (lks_ll[]){x, y});
}

/* The lower or upper half of each group of `lanes` in x, and then in y if there is one. */
static lks_ll halves_of(lks_writer *w, lks_ll x, lks_ll y, int lanes, bool upper) {
    const int half = lanes / 2, count = lks_ll_width(x) / (y ? 1 : 2);
    lks_ll *picks = LKS_NEW(w->arena, lks_ll, count);
    for (int i = 0; i < count; i++)
        picks[i] = LLVMConstInt(w->i32, (unsigned)(i / half * lanes + i % half + upper * half), false);
    return LLVMBuildShuffleVector(w->b, x, y ? y : x, LLVMConstVector(picks, (unsigned)count), "");
}

/* A vector with the sum of each one's lanes. Two share each addition, for as long as there are two. */
static lks_ll add_lanes(const skinny *k, lks_ll *vectors, int count) {
    for (int lanes = k->s->lanes; lanes > 1; lanes /= 2, count = (count + 1) / 2) {
        for (int i = 0; i < count; i += 2) {
            lks_ll x = vectors[i], y = count > 1 ? vectors[i + 1] : NULL;
            vectors[i / 2] = add_totals(k, halves_of(k->w, x, y, lanes, false), halves_of(k->w, x, y, lanes, true));
        }
    }
    return vectors[0];
}

static void sum_dots(skinny *k) {
    lks_writer *w = k->w;
    const int streams = k->s->streams, count = k->s->rows * streams;
    const lks_dtype term = k->product->dtype, total = k->product->total_dtype;
    k->sums = LKS_NEW(w->arena, lks_ll, count);
    lks_ll *totals = k->order->runs.length ? LKS_NEW(w->arena, lks_ll, count) : k->sums, end = NULL;
    for (int i = 0; i < count && totals != k->sums; i++)
        clear(k, total, totals[i] = lks_ll_variable(w, vector_of(k, total)));
    const lks_ll_loop run = begin_runs(k, &end);
    for (int i = 0; i < count; i++) clear(k, term, k->sums[i] = lks_ll_variable(w, vector_of(k, term)));
    for_vectors(k, run.counter, end, add_to_dots);
    for (int i = 0; i < count && totals != k->sums; i++) add_to(k, total, totals[i], k->sums[i]);
    lks_end_loop(w, &run);
    for (int i = 0; i < count; i++) totals[i] = lks_ll_load(w, vector_of(k, total), totals[i], NULL);
    for (int r = 0; r < k->s->rows; r++)
        lks_ll_store(w, add_lanes(k, totals + (ptrdiff_t)r * streams, streams),
                     in_scratch(k, TOTAL, plus(k, k->first_row, r), k->column), NULL);
}

static void sum_by_columns(skinny *k) {
    lks_writer *w = k->w;
    w->vector_axis = k->s->depth_axis;
    const lks_ll_loop column = lks_begin_loop(w, lks_ll_index(w, 0), k->columns, k->s->streams);
    k->column = column.counter;
    const lks_ll_loop row = begin_rows(k, k->s->rows);
    sum_dots(k);
    lks_end_loop(w, &row);
    lks_end_loop(w, &column);
    w->vector_axis = k->s->column_axis;
}

/* ---- Terms that are added to a whole band ---- */

static void add_to_band(skinny *k, lks_ll column, int count, lks_ll mask) {
    lks_writer *w = k->w;
    lks_ll *right = LKS_NEW(w->arena, lks_ll, k->terms);
    for (int v = 0; v < count; v++, column = plus(k, column, k->s->lanes)) {
        for (int t = 0; t < k->terms; t++) right[t] = read_right(k, column, plus(k, k->first_term, t), mask, v == 0);
        for (int r = 0; r < k->s->rows; r++) {
            lks_ll at = in_scratch(k, k->order->runs.length ? RUN : TOTAL, plus(k, k->first_row, r), column);
            lks_ll sum = lks_ll_load(w, LLVMTypeOf(right[0]), at, NULL);
            for (int t = 0; t < k->terms; t++) sum = multiply_add(k, k->left[r * k->terms + t], right[t], sum);
            lks_ll_store(w, sum, at, NULL);
        }
    }
}

static void add_terms(skinny *k, lks_ll begin, lks_ll end, int terms) {
    lks_writer *w = k->w;
    const lks_ll_loop term = lks_begin_loop(w, begin, end, terms), row = begin_rows(k, k->s->rows);
    k->first_term = term.counter;
    k->terms = terms;
    k->left = LKS_NEW(w->arena, lks_ll, (int64_t)k->s->rows * terms);
    for (int i = 0; i < k->s->rows * terms; i++)
        k->left[i] = read_left(k, i / terms, plus(k, term.counter, i % terms), NULL);
    for_vectors(k, lks_ll_index(w, 0), k->columns, add_to_band);
    lks_end_loop(w, &row);
    lks_end_loop(w, &term);
}

/* Runs `body` on each vector of each row of the band. */
static void cross_band(skinny *k, void (*body)(skinny *k)) {
    lks_writer *w = k->w;
    const lks_ll_loop row = begin_rows(k, 1);
    const lks_ll_loop column = lks_begin_loop(w, lks_ll_index(w, 0), k->columns, k->s->lanes);
    k->column = column.counter;
    body(k);
    lks_end_loop(w, &column);
    lks_end_loop(w, &row);
}

static void start_sums(skinny *k) {
    for (level at = RUN; at <= TOTAL; at++)
        if (at != STRETCH || k->order->stretch) clear(k, type_at(k, at), in_scratch(k, at, k->first_row, k->column));
}

static void pass_on(skinny *k, level from, level to) {
    lks_ll sums = in_scratch(k, from, k->first_row, k->column);
    add_to(k, type_at(k, to), in_scratch(k, to, k->first_row, k->column), sums);
    clear(k, k->product->dtype, sums);
}

static void end_run(skinny *k) {
    pass_on(k, RUN, k->order->stretch ? STRETCH : TOTAL);
}

static void end_stretch(skinny *k) {
    pass_on(k, STRETCH, TOTAL);
}

/* After a run that goes up to `end`. */
static void add_up_run(skinny *k, lks_ll end) {
    lks_writer *w = k->w;
    if (k->order->runs.length) cross_band(k, end_run);
    if (!k->order->stretch) return;
    lks_ll whole = LLVMBuildIsNull(w->b, LLVMBuildURem(w->b, end, lks_ll_index(w, k->order->stretch), ""), "");
    LLVMBasicBlockRef within =
        lks_begin_if(w, LLVMBuildOr(w->b, whole, LLVMBuildICmp(w->b, LLVMIntEQ, end, k->depth, ""), ""));
    cross_band(k, end_stretch);
    lks_end_if(w, within);
}

static void sum_by_terms(skinny *k) {
    lks_writer *w = k->w;
    const int terms = k->s->streams;
    lks_ll end = NULL;
    cross_band(k, start_sums);
    const lks_ll_loop run = begin_runs(k, &end);
    lks_ll whole = LLVMBuildAnd(w->b, end, lks_ll_index(w, -terms), "");
    add_terms(k, run.counter, whole, terms);
    if (!lks_extent_divides(&w->kernel->axes[k->s->depth_axis], terms)) add_terms(k, whole, end, 1);
    add_up_run(k, end);
    lks_end_loop(w, &run);
}

static void sum_by_squares(skinny *k) {
    lks_ll end = NULL;
    cross_band(k, start_sums);
    const lks_ll_loop run = begin_runs(k, &end), row = begin_rows(k, k->s->rows);
    lks_sum_squares(k, run.counter, end);
    lks_end_loop(k->w, &row);
    add_up_run(k, end);
    lks_end_loop(k->w, &run);
}

/* ---- The bands ---- */

static void finish_vector(skinny *k) {
    lks_writer *w = k->w;
    bind_point(k, k->product->row_axes, k->first_row);
    lks_bind_axis(w, k->s->column_axis, lks_ll_add(w, k->first_column, k->column));
    if (!lks_extent_divides(&w->kernel->axes[k->s->column_axis], k->s->lanes))
        w->mask = lks_ll_first_lanes(w, lks_ll_sub(w, k->columns, k->column), k->s->lanes);
    w->walk.scope->sweeps = 1;
    w->results[0] =
        lks_ll_load(w, vector_of(k, k->product->total_dtype), in_scratch(k, TOTAL, k->first_row, k->column), NULL);
    lks_emit_stores(w, 1);
    w->mask = NULL;
}

void lks_emit_skinny_product(lks_writer *w) {
    const lks_skinny *s = w->schedule->skinny;
    skinny state = {.w = w, .s = s, .product = s->product, .order = &w->schedule->order}, *k = &state;
    const uint32_t batch_axes = (s->product->batch_axes | s->product->column_axes) & ~LKS_AXIS_BIT(s->column_axis);
    k->rows = lks_emit_point_count(w, s->product->row_axes);
    k->depth = extent(k, s->depth_axis);
    lks_ll columns = extent(k, s->column_axis), bands = lks_ll_divide_up(w, columns, s->band), begin = NULL, end = NULL;
    lks_emit_share(w, LLVMBuildNSWMul(w->b, lks_emit_point_count(w, batch_axes), bands, ""), &begin, &end);
    const lks_ll_loop band = lks_begin_loop(w, begin, end, 1);
    k->first_column =
        lks_ll_scale(w, batch_axes ? LLVMBuildURem(w->b, band.counter, bands, "") : band.counter, s->band);
    k->columns = lks_ll_index(w, s->band);
    if (!lks_extent_divides(&w->kernel->axes[s->column_axis], s->band))
        k->columns = lks_ll_min(w, k->columns, lks_ll_sub(w, columns, k->first_column));
    if (batch_axes) bind_point(k, batch_axes, LLVMBuildUDiv(w->b, band.counter, bands, ""));
    if (s->form == LKS_SKINNY_SQUARES) {
        lks_ll is_first = LLVMBuildICmp(w->b, LLVMIntEQ, band.counter, begin, "");
        LLVMBasicBlockRef same_rows =
            lks_begin_if(w, LLVMBuildOr(w->b, is_first, LLVMBuildIsNull(w->b, k->first_column, ""), ""));
        lks_copy_rows(k);
        lks_end_if(w, same_rows);
    }
    (s->form == LKS_SKINNY_TERMS ? sum_by_terms : s->form == LKS_SKINNY_DOTS ? sum_by_columns : sum_by_squares)(k);
    cross_band(k, finish_vector);
    lks_end_loop(w, &band);
}
