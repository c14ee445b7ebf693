/* A few rows by a matrix that is stored by columns, if each sum must be one chain of FMAs. Each column then needs a
 * lane of its own, so a cache line of each is read, and squares of those are transposed in registers. Half types go
 * through that in pairs. The rows' terms are broadcast from a copy, which has them widened and filled up with zeros. */
#include "backends/cpu/llvm/skinny.h"

/* Where a line of each of the band's columns is. */
typedef struct {
    lks_ll corner;
    int64_t apart; /* 0 if they lie as the right factor's columns do */
} lines;

/* Of the right factor. */
static int terms_per_line(const skinny *k) {
    return LKS_LINE_BYTES / (int)lks_dtype_bytes(k->product->right.dtype);
}

static LLVMTypeRef stored_type(const skinny *k) {
    return lks_ll_type(k->w, k->product->right.dtype);
}

static bool has_tail(const skinny *k) {
    return !lks_extent_divides(&k->w->kernel->axes[k->s->depth_axis], terms_per_line(k));
}

static lks_ll whole_lines(const skinny *k, lks_ll terms) {
    return LLVMBuildAnd(k->w->b, terms, lks_ll_index(k->w, -terms_per_line(k)), "");
}

/* ---- The rows ---- */

static lks_ll copied_left(const skinny *k, lks_ll row, lks_ll term) {
    lks_writer *w = k->w;
    return lks_ll_advance(w, lks_ll_type(w, k->product->dtype),
                          lks_ll_advance(w, w->i8, w->scratch, lks_ll_index(w, k->s->left_offset)),
                          lks_ll_add(w, lks_ll_scale(w, row, k->s->left_stride), term));
}

static void copy_terms(const skinny *k, lks_ll row, lks_ll begin, lks_ll end, bool masked) {
    lks_writer *w = k->w;
    const lks_ll_loop term = lks_begin_loop(w, begin, end, w->width);
    lks_bind_axis(w, k->s->depth_axis, term.counter);
    w->mask = masked ? lks_ll_first_lanes(w, lks_ll_sub(w, end, term.counter), w->width) : NULL;
    lks_ll_store(w, lks_emit_expr(w, k->product->left.value), copied_left(k, row, term.counter), NULL);
    w->mask = NULL;
    lks_end_loop(w, &term);
}

void lks_copy_rows(const skinny *k) {
    lks_writer *w = k->w;
    w->vector_axis = k->s->depth_axis;
    w->width = terms_per_line(k);
    lks_ll rows = lks_ll_scale(w, lks_ll_divide_up(w, k->rows, k->s->rows), k->s->rows);
    const lks_ll_loop row = lks_begin_loop(w, lks_ll_index(w, 0), rows, 1);
    bind_point(k, k->product->row_axes, within(k, row.counter, k->rows));
    copy_terms(k, row.counter, lks_ll_index(w, 0), whole_lines(k, k->depth), false);
    if (has_tail(k)) copy_terms(k, row.counter, whole_lines(k, k->depth), k->depth, true);
    lks_end_loop(w, &row);
    w->vector_axis = k->s->column_axis;
    w->width = k->s->lanes;
}

/* ---- The columns ---- */

/* Where the band's first column has that term. */
static lks_ll corner_at(const skinny *k, lks_ll term) {
    lks_writer *w = k->w;
    lks_open_scope(w);
    lks_bind_axis(w, k->s->column_axis, k->first_column);
    lks_bind_axis(w, k->s->depth_axis, term);
    w->vector_axis = -1;
    lks_ll corner = lks_emit_address(w, k->product->right.buffer, k->product->right.offset);
    w->vector_axis = k->s->column_axis;
    lks_close_scope(w);
    return corner;
}

static lks_ll line_at(const skinny *k, lines all, lks_ll column, int64_t term) {
    lks_writer *w = k->w;
    lks_ll offset = all.apart
                        ? lks_ll_scale(w, column, all.apart)
                        : lks_ll_scale(w, within(k, column, k->columns), k->product->right.strides[k->s->column_axis]);
    return lks_ll_advance(w, stored_type(k), all.corner, plus(k, offset, term));
}

/* The first or the second of each lane's pair. A bf16 is widened in its lane; f16 needs a shuffle, which serves both.
 */
static lks_ll widen_half(const skinny *k, lks_ll pairs, int which) {
    lks_writer *w = k->w;
    const int lanes = k->s->lanes;
    if (k->product->right.dtype == LKS_BF16) {
        lks_ll shift = lks_ll_splat(w, LLVMConstInt(w->i32, 16ULL * (unsigned)which, false), lanes);
        lks_ll halves = LLVMBuildTrunc(w->b, LLVMBuildLShr(w->b, pairs, shift, ""), vector_of(k, LKS_BF16), "");
        return lks_emit_cast(w, halves, LKS_BF16, LKS_F32);
    }
    lks_ll both = LLVMBuildBitCast(w->b, pairs, lks_ll_vector(stored_type(k), 2 * lanes), "");
    lks_ll *picks = LKS_NEW(w->arena, lks_ll, 2LL * lanes);
    for (int i = 0; i < 2 * lanes; i++) picks[i] = LLVMConstInt(w->i32, (unsigned)(i % lanes * 2 + i / lanes), false);
    both = LLVMBuildShuffleVector(w->b, both, both, LLVMConstVector(picks, 2U * (unsigned)lanes), "");
    return lks_ll_lanes(w, lks_emit_cast(w, both, LKS_F16, LKS_F32), which * lanes, lanes);
}

/* Adds one term of the stream's columns to each row's sums. */
static void add_term(const skinny *k, int stream, lks_ll term, lks_ll right) {
    lks_writer *w = k->w;
    for (int r = 0; r < k->s->rows; r++) {
        lks_ll left =
            lks_ll_load(w, lks_ll_type(w, k->product->dtype), copied_left(k, plus(k, k->first_row, r), term), NULL);
        lks_ll at = k->sums[r * k->s->streams + stream], sum = lks_ll_load(w, LLVMTypeOf(right), at, NULL);
        lks_ll_store(w, multiply_add(k, lks_ll_splat(w, left, k->s->lanes), right, sum), at, NULL);
    }
}

/* Adds the lines that begin at `term`. Meanwhile it asks for those `ahead`, if they have a corner. */
static void add_lines(const skinny *k, lines from, lines ahead, lks_ll term) {
    lks_writer *w = k->w;
    const int lanes = k->s->lanes, group = lks_is_half(k->product->right.dtype) ? 2 : 1,
              pace = terms_per_line(k) / lanes;
    LLVMTypeRef vector = vector_of(k, group > 1 ? LKS_I32 : k->product->dtype);
    lks_ll *square = LKS_NEW(w->arena, lks_ll, lanes);
    for (int first = 0, turn = 0; first < terms_per_line(k); first += group * lanes) {
        for (int stream = 0; stream < k->s->streams; stream++) {
            for (int i = 0; i < lanes; i++)
                square[i] =
                    lks_ll_load(w, vector, line_at(k, from, lks_ll_index(w, (int64_t)stream * lanes + i), first), NULL);
            lks_transpose_square(w, square, lanes);
            for (int i = 0; i < group * lanes; i++, turn++) {
                if (ahead.corner && turn % pace == 0)
                    lks_ll_prefetch(w, line_at(k, ahead, lks_ll_index(w, turn / pace), 0), false, 1);
                add_term(k, stream, plus(k, term, first + i),
                         group > 1 ? widen_half(k, square[i / 2], i % 2) : square[i]);
            }
        }
    }
}

/* The next band is asked for in the order of the memory, if the columns follow each other there. */
static void add_whole_lines(const skinny *k, lks_ll term) {
    lks_writer *w = k->w;
    const int64_t stride = k->product->right.strides[k->s->column_axis];
    const bool dense = lks_dim_is(w->kernel->axes[k->s->depth_axis].size, stride);
    lks_ll next = plus(k, lks_ll_scale(w, term, dense ? k->s->band : 1), k->s->ahead * stride);
    const lines ahead = {lks_ll_advance(w, stored_type(k), corner_at(k, lks_ll_index(w, 0)), next),
                         dense ? terms_per_line(k) : stride};
    add_lines(k, (lines){corner_at(k, term), 0}, ahead, term);
}

/* What is left of each column is copied first, and filled up with zeros. */
static void add_tail(const skinny *k, lks_ll begin, lks_ll end) {
    lks_writer *w = k->w;
    LLVMBasicBlockRef none = lks_begin_if(w, lks_ll_less(w, begin, end));
    const lines from = {corner_at(k, begin), 0};
    const lines copy = {lks_ll_advance(w, w->i8, w->scratch, lks_ll_index(w, k->s->tail_offset)), terms_per_line(k)};
    LLVMTypeRef line = lks_ll_vector(stored_type(k), terms_per_line(k));
    lks_ll mask = lks_ll_first_lanes(w, lks_ll_sub(w, end, begin), terms_per_line(k));
    const lks_ll_loop column = lks_begin_loop(w, lks_ll_index(w, 0), lks_ll_index(w, k->s->band), 1);
    lks_ll_store(w, lks_ll_load(w, line, line_at(k, from, column.counter, 0), mask),
                 line_at(k, copy, column.counter, 0), NULL);
    lks_end_loop(w, &column);
    add_lines(k, copy, (lines){0}, begin);
    lks_end_if(w, none);
}

void lks_sum_squares(skinny *k, lks_ll begin, lks_ll end) {
    lks_writer *w = k->w;
    const lks_skinny *s = k->s;
    const lks_dtype dtype = k->product->dtype;
    k->sums = LKS_NEW(w->arena, lks_ll, (int64_t)s->rows * s->streams);
    for (int i = 0; i < s->rows * s->streams; i++)
        clear(k, dtype, k->sums[i] = lks_ll_variable(w, vector_of(k, dtype)));
    const lks_ll_loop line = lks_begin_loop(w, begin, whole_lines(k, end), terms_per_line(k));
    add_whole_lines(k, line.counter);
    lks_end_loop(w, &line);
    if (has_tail(k)) add_tail(k, whole_lines(k, end), end);
    for (int i = 0; i < s->rows * s->streams; i++) {
        lks_ll to = in_scratch(k, k->order->runs.length ? RUN : TOTAL, plus(k, k->first_row, i / s->streams),
                               lks_ll_index(w, (int64_t)(i % s->streams) * s->lanes));
        lks_ll_store(w, lks_ll_load(w, vector_of(k, dtype), k->sums[i], NULL), to, NULL);
    }
}
