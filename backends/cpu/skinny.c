/* Schedules a product of a few rows. Each element of the other factor is then used only a few times, so its speed is
 * that of the memory, and it is read once, as it lies. */
#include "backends/cpu/schedule.h"
#include "support/parts.h"

#include <math.h>

/* Chosen, not tuned. */
enum {
    MOST_STREAMS = 4,        /* they hide the latency of an FMA, and memory is fastest with few */
    BAND_BYTES = 16 << 10,   /* of sums, which stay in the first level */
    AHEAD_BYTES = 4 << 10,   /* about what arrives while a miss is served */
    LEAST_BYTES_A_CYCLE = 8, /* from memory */
    SPARE_REGISTERS = 4,     /* while a square is transposed */
    MOST_SQUARE_ROWS = 12,
    LEAST_COLUMNS = 128 /* of a matrix that is stored by rows: a tile reads a narrower one in order too */
};

/* Where a few rows meet a matrix that comes from memory, as measured on Zen 5. */
enum {
    LARGE_MATRIX = 1 << 20, /* elements */
    MOST_DOT_ROWS = 12,     /* for which dot products beat a tile, which has to transpose the matrix */
    MOST_F16_DOT_ROWS = 24, /* and to widen it */
    MOST_STREAMED_ROWS = 64,
    MOST_STREAMED_BF16_ROWS = 24, /* each strip pairs its terms again */
    LEAST_STREAMED_BYTES = 2048,  /* of its rows: a narrower matrix is read nearly in order anyway */
    STREAMED_TERMS = 64
};

static int64_t row_count(const lks_kernel *kernel, const lks_product *product) {
    return (int64_t)lks_point_count(kernel, product->row_axes);
}

static bool has_large_matrix(const lks_kernel *kernel, int column_axis) {
    return lks_global_point_count(kernel, kernel->sum.axes | LKS_AXIS_BIT(column_axis)) >= LARGE_MATRIX;
}

int64_t lks_streamed_depth(const lks_kernel *kernel, uint32_t row_axes, int column_axis, lks_dtype matrix) {
    const bool few =
        lks_global_point_count(kernel, row_axes) <= (matrix == LKS_BF16 ? MOST_STREAMED_BF16_ROWS : MOST_STREAMED_ROWS);
    const bool wide =
        kernel->sum.global_extents[column_axis] * (int64_t)lks_dtype_bytes(matrix) >= LEAST_STREAMED_BYTES;
    return few && wide && has_large_matrix(kernel, column_axis) ? STREAMED_TERMS : 0;
}

/* With `dots`, both factors have their terms side by side in memory. */
static bool beats_tiles(const lks_kernel *kernel, const lks_skinny *s, bool dots) {
    const int64_t depth = kernel->sum.global_extents[s->depth_axis],
                  columns = kernel->sum.global_extents[s->column_axis];
    const int most_rows = !dots || !has_large_matrix(kernel, s->column_axis) ? LKS_SKINNY_ROWS
                          : s->product->right.dtype == LKS_F16               ? MOST_F16_DOT_ROWS
                                                                             : MOST_DOT_ROWS;
    if (lks_global_point_count(kernel, s->product->row_axes) > most_rows || kernel->sum.amplified) return false;
    return dots ? depth >= 2LL * LKS_DOT_LANES : columns >= LEAST_COLUMNS && depth >= LKS_DOT_LANES;
}

/* Gives false if the factors suit no form. */
static bool choose_form(lks_schedule *schedule, const lks_product *product, lks_skinny *s) {
    const int depth = lks_last_axis(product->depth_axes);
    *s = (lks_skinny){.product = product, .depth_axis = depth, .column_axis = lks_last_axis(product->column_axes)};
    if (s->column_axis < 0 || depth < 0 || product->depth_axes != LKS_AXIS_BIT(depth)) return false;
    const bool dots = product->left.strides[depth] == 1 && product->right.strides[depth] == 1;
    if ((!dots && product->right.strides[s->column_axis] != 1) || !beats_tiles(schedule->kernel, s, dots)) return false;
    schedule->order = (dots ? lks_order_for_dots : lks_order_of_product)(&schedule->kernel->sum);
    s->form = !dots ? LKS_SKINNY_TERMS : schedule->order.lanes.count > 1 ? LKS_SKINNY_DOTS : LKS_SKINNY_SQUARES;
    return s->form != LKS_SKINNY_SQUARES || product->right.dtype == product->dtype ||
           (lks_is_half(product->right.dtype) && product->dtype == LKS_F32);
}

/* The sums have the registers that a square leaves. Each is one chain of FMAs, so a few of them hide the latency. */
static void choose_squares(const lks_schedule *schedule, lks_skinny *s) {
    const lks_cpu *cpu = schedule->cpu;
    s->lanes = cpu->vector_bytes / (int)lks_dtype_bytes(s->product->dtype);
    const int held = (int)fmin(cpu->registers - s->lanes - SPARE_REGISTERS, MOST_SQUARE_ROWS);
    s->rows = (int)lks_even_part(row_count(schedule->kernel, s->product), held, 1);
    s->streams = lks_power_of_2((double)LKS_LINE_BYTES / cpu->vector_bytes / s->rows, MOST_STREAMS);
}

/* Half of the registers hold the sums of dot products, or else elements of the left factor. */
static void choose_tile(const lks_schedule *schedule, lks_skinny *s) {
    const lks_cpu *cpu = schedule->cpu;
    const int element_bytes = (int)lks_dtype_bytes(s->product->dtype);
    const bool dots = s->form == LKS_SKINNY_DOTS;
    s->lanes = dots ? schedule->order.lanes.count : LKS_LINE_BYTES / element_bytes;
    const int held = cpu->registers / 2 / (dots ? s->lanes * element_bytes / cpu->vector_bytes : 1);
    s->rows = (int)lks_even_part(row_count(schedule->kernel, s->product), (int64_t)sqrt(held), 1);
    s->streams = MOST_STREAMS;
    while (s->streams * s->rows > held) s->streams /= 2;
}

bool lks_choose_skinny(lks_schedule *schedule) {
    const lks_kernel *kernel = schedule->kernel;
    const lks_product *product = kernel->product;
    if (!product || !product->left.strided || !product->right.strided || lks_point_count(kernel, ~UINT32_C(0)) == 0)
        return false;
    const lks_product *swapped = lks_swap_factors(kernel);
    lks_skinny s;
    if (!choose_form(schedule, row_count(kernel, swapped) < row_count(kernel, product) ? swapped : product, &s))
        return false;
    (s.form == LKS_SKINNY_SQUARES ? choose_squares : choose_tile)(schedule, &s);
    schedule->skinny = lks_duplicate(kernel->pool->known.arena, &s, 1, sizeof s);
    schedule->vector_axis = s.column_axis;
    schedule->width = s.lanes;
    const double read = lks_point_count(kernel, ~s.product->row_axes) * (double)lks_dtype_bytes(s.product->right.dtype);
    schedule->cycles = fmax(read / LEAST_BYTES_A_CYCLE, lks_point_count(kernel, ~UINT32_C(0)) / s.lanes);
    return true;
}

void lks_choose_skinny_bands(lks_schedule *schedule) {
    const lks_kernel *kernel = schedule->kernel;
    lks_skinny *s = schedule->skinny;
    const lks_product *product = s->product;
    const bool dots = s->form != LKS_SKINNY_TERMS, squares = s->form == LKS_SKINNY_SQUARES;
    const int64_t rows = lks_divide_up(row_count(kernel, product), s->rows) * s->rows;
    const int64_t columns = kernel->axes[s->column_axis].capacity, threads = schedule->threads.count;
    const int64_t column_bytes = rows * (int64_t)lks_dtype_bytes(product->dtype);
    const double matrices = lks_point_count(kernel, product->batch_axes | product->column_axes) / (double)columns;
    int64_t bands = lks_divide_up(columns * column_bytes, BAND_BYTES);
    if (matrices < (double)threads) bands = lks_divide_up(bands, threads) * threads;
    const int64_t line = LKS_LINE_BYTES / (int64_t)lks_dtype_bytes(product->right.dtype);
    s->band = squares ? (int64_t)s->streams * s->lanes : dots ? s->lanes : lks_divide_up(columns, bands * line) * line;
    const int64_t stream_bytes =
        (dots ? kernel->axes[s->depth_axis].capacity : s->band) * (int64_t)lks_dtype_bytes(product->right.dtype);
    s->ahead = s->streams * lks_divide_up(AHEAD_BYTES, s->streams * stream_bytes);
    s->stretches_offset = s->band * column_bytes;
    s->totals_offset = s->stretches_offset * (schedule->order.stretch ? 2 : 1);
    schedule->scratch_bytes = s->totals_offset + s->band * rows * (int64_t)lks_dtype_bytes(product->total_dtype);
    if (!squares) return;
    s->ahead = s->band;
    s->tail_offset = schedule->scratch_bytes;
    s->left_offset = s->tail_offset + s->band * LKS_LINE_BYTES;
    /* An odd number of lines keeps the rows out of each other's sets. */
    s->left_stride = (lks_divide_up(kernel->axes[s->depth_axis].capacity, line) | 1) * line;
    schedule->scratch_bytes = s->left_offset + s->left_stride * column_bytes;
}
