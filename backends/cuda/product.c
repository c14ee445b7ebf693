/* A product that no library takes, as an implicit GEMM. Rows, columns and depth may each span several axes, as in a
 * convolution. A block copies a tile of each factor to shared memory, and each thread sums a square of 4 by 4.
 * Half types go to tensor_product.c instead, where there are tensor cores.
 *
 * A product that is too thin for tiles is left to loops.c, unless it is exact: then each thread sums one result. */
#include "backends/cuda/product.h"

#include "passes/exact/orders.h"

#include <inttypes.h>
#include <math.h>

/* Chosen, not tuned. */
enum { SQUARE = 4, DEPTH = 16, TILE_SUMS = LKS_BLOCK_THREADS * SQUARE * SQUARE, LEAST_SIDE = 8, BAND = 8 };

/* A thread's way through the depth, in steps of `stride`. Its `count` sums are `sums0`. Each later level takes over
 * those of the level before, whenever `deep` comes to the end of its period. */
typedef struct {
    int count, levels;
    int64_t stride, periods[3];
    lks_dtype dtypes[3];
} descent;

static void add_level(descent *d, lks_dtype dtype, int64_t period) {
    d->dtypes[d->levels] = dtype;
    d->periods[d->levels++] = period;
}

static descent exact_descent(const lks_cuda_tiles *t, int count, int64_t stride, double terms) {
    descent d = {.count = count, .stride = stride};
    add_level(&d, t->product->dtype, 0);
    if (t->order.runs.length && terms > (double)t->order.runs.length)
        add_level(&d, t->product->dtype, t->order.runs.length);
    if (t->order.stretch && terms > (double)t->order.stretch) add_level(&d, LKS_F64, t->order.stretch);
    return d;
}

static void declare_sums(lks_cuda_writer *w, const descent *d) {
    for (int i = 0; i < d->levels; i++)
        lks_cuda_line(w, "%s sums%d[%d] = {};", lks_cuda_type(d->dtypes[i]), i, d->count);
}

/* Opens the loop over the terms that are this `split`'s, `step` at a time. */
static descent open_depth(lks_cuda_writer *w, const lks_cuda_tiles *t, int count, int step) {
    const int64_t splits = t->order.blocks.count, unit = t->order.blocks.unit;
    const bool one_piece = w->kernel->sum.exact && splits > 1;
    descent d = {.count = count, .stride = splits * step};
    if (w->kernel->sum.exact) {
        d = exact_descent(t, count, step, one_piece ? (double)unit : w->kernel->sum.terms);
    } else {
        add_level(&d, t->product->dtype, 0);
        if (t->order.runs.length) add_level(&d, t->product->total_dtype, splits * t->order.runs.length);
    }
    declare_sums(w, &d);
    lks_cuda_line(w, "const %s start = (%s)split * %" PRId64 ", end = %sdepth;", w->counter_type, w->counter_type, unit,
                  one_piece ? TEXT("start + %" PRId64 " < depth ? start + %" PRId64 " : ", unit, unit) : "");
    lks_cuda_open(w, "for (%s deep = start; deep < end; deep += %" PRId64 ")", w->counter_type, d.stride);
    return d;
}

/* Gives the total of sum `l`. */
static const char *close_depth(lks_cuda_writer *w, const descent *d) {
    const char *total = "sums0[l]";
    for (int i = 1; i < d->levels; i++) {
        const char *ends = TEXT("if (deep %% %" PRId64 " >= %" PRId64 ") ", d->periods[i], d->periods[i] - d->stride);
        lks_cuda_line(w, "%sEACH(%d) sums%d[l] += sums%d[l], sums%d[l] = 0;", d->periods[i] > d->stride ? ends : "",
                      d->count, i, i - 1, i - 1);
        total = TEXT("(sums%d[l] + %s)", i, total);
    }
    lks_cuda_close(w);
    return total;
}

static void fill_tile(lks_cuda_writer *w, const lks_cuda_tiles *t, const lks_tile_side *s) {
    const bool down = s->factor->strides[lks_last_axis(t->product->depth_axes)] == 1;
    lks_cuda_open(w, "PARTLY_UNROLLED for (int part = 0; part < %d; part++)", s->tile * DEPTH / LKS_BLOCK_THREADS);
    lks_cuda_line(w, "const u32 at = part * %d + threadIdx.x, k = at %s %d, i = at %s %d;", LKS_BLOCK_THREADS,
                  down ? "%" : "/", down ? DEPTH : s->tile, down ? "/" : "%", down ? DEPTH : s->tile);
    lks_cuda_line(w, "%s item = 0;", lks_cuda_type(t->product->dtype));
    lks_cuda_open(w, "if (first_%s + i < %ss && deep + k < depth)", s->name, s->name);
    lks_cuda_bind(w, s->axes, TEXT("(first_%s + i)", s->name));
    lks_cuda_bind(w, t->product->depth_axes, "(deep + k)");
    lks_cuda_line(w, "item = %s;", lks_cuda_value(w, s->factor->value));
    lks_cuda_close(w);
    lks_cuda_line(w, "%s_tile[k][i] = item;", s->name);
    lks_cuda_close(w);
}

static void count_all(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    lks_cuda_line(w, "const %s rows = %s, columns = %s;", w->counter_type, lks_cuda_count(w, t->sides[0].axes),
                  lks_cuda_count(w, t->sides[1].axes));
    lks_cuda_line(w, "const %s batches = %s, depth = %s;", w->counter_type, lks_cuda_count(w, t->batch_axes),
                  lks_cuda_count(w, t->product->depth_axes));
}

static void bind_sides(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    lks_cuda_bind(w, t->sides[0].axes, "row");
    lks_cuda_bind(w, t->sides[1].axes, "column");
}

static void run_epilogue(lks_cuda_writer *w, const lks_cuda_tiles *t, const char *total) {
    lks_cuda_line(w, "const %s own0 = %s;", lks_cuda_type(t->product->total_dtype), total);
    lks_cuda_stores(w, 1, NULL);
}

const char *lks_partial_sum(const lks_cuda_writer *w, const lks_cuda_tiles *t) {
    return TEXT("((%s *)call.scratch)[((split * batches + matrix) * rows + row) * columns + column]",
                lks_cuda_type(t->partial_dtype));
}

static void hand_on(lks_cuda_writer *w, const lks_cuda_tiles *t, const char *total) {
    if (t->order.blocks.count > 1)
        lks_cuda_line(w, "%s = %s;", lks_partial_sum(w, t), total);
    else
        run_epilogue(w, t, total);
}

double lks_count_tiles(const lks_kernel *kernel, const lks_cuda_tiles *t) {
    double count = lks_point_count(kernel, t->batch_axes);
    for (int i = 0; i < 2; i++) count *= ceil(lks_point_count(kernel, t->sides[i].axes) / t->sides[i].tile);
    return count;
}

/* They go down a band of rows before they move right, so that the blocks under way share both factors in the cache. */
void lks_open_tiles(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    const char *index = w->counter_type;
    const int height = t->sides[0].tile, width = t->sides[1].tile, splits = t->order.blocks.count;
    count_all(w, t);
    lks_cuda_line(w, "const %s down = (rows + %d) / %d, across = (columns + %d) / %d;", index, height - 1, height,
                  width - 1, width);
    lks_cuda_line(w, "const u32 split = block %% %d;", splits);
    lks_cuda_open(w, "ROLLED for (%s tile = block / %d; tile < batches * down * across; tile += blocks / %d)", index,
                  splits, splits);
    lks_cuda_line(w, "const %s matrix = tile / across / down, band = tile / across %% down / %d * %d;", index, BAND,
                  BAND);
    lks_cuda_line(w,
                  "const %s tall = down - band < %d ? down - band : %d, rest = tile - (matrix * down + band) * across;",
                  index, BAND, BAND);
    lks_cuda_line(w, "const %s first_row = (band + rest %% tall) * %d, first_column = rest / tall * %d;", index, height,
                  width);
    lks_cuda_bind(w, t->batch_axes, "matrix");
}

void lks_end_tiles(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    lks_cuda_close(w);
    lks_cuda_end_part(w,
                      (int64_t)fmax(1, fmin(lks_count_tiles(w->kernel, t), LKS_MOST_BLOCKS)) * t->order.blocks.count);
}

static void sum_tiles(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    const char *index = w->counter_type;
    const int height = t->sides[0].tile, width = t->sides[1].tile, across = width / SQUARE;
    lks_cuda_line(w, "__shared__ %s row_tile[%d][%d + 1], column_tile[%d][%d + 1];", lks_cuda_type(t->product->dtype),
                  DEPTH, height, DEPTH, width);
    lks_cuda_line(w, "const u32 x = threadIdx.x %% %d, y = threadIdx.x / %d * %d;", across, across, SQUARE);
    lks_open_tiles(w, t);
    const descent d = open_depth(w, t, SQUARE * SQUARE, DEPTH);
    fill_tile(w, t, &t->sides[0]);
    fill_tile(w, t, &t->sides[1]);
    lks_cuda_line(w, "__syncthreads();");
    lks_cuda_line(w, "PARTLY_UNROLLED for (int k = 0; k < %d; k++) EACH(%d)", DEPTH, SQUARE * SQUARE);
    const char *const terms[] = {TEXT("row_tile[k][y + l / %d]", SQUARE),
                                 TEXT("column_tile[k][x + l %% %d * %d]", SQUARE, across), "sums0[l]"};
    lks_cuda_line(w, "  sums0[l] = %s;", lks_cuda_arithmetic(w, LKS_EXPR_FMA, t->product->dtype, terms));
    lks_cuda_line(w, "__syncthreads();");
    const char *total = close_depth(w, &d);
    lks_cuda_open(w, "EACH(%d)", SQUARE * SQUARE);
    lks_cuda_line(w, "const %s row = first_row + y + l / %d, column = first_column + x + l %% %d * %d;", index, SQUARE,
                  SQUARE, across);
    lks_cuda_line(w, "if (row >= rows || column >= columns) continue;");
    if (t->order.blocks.count == 1) bind_sides(w, t);
    hand_on(w, t, total);
    lks_cuda_close(w);
    lks_end_tiles(w, t);
}

static double count_results(const lks_kernel *kernel) {
    return lks_point_count(kernel, lks_axis_set(kernel, false));
}

/* A loop that gives each result to so many threads, which differ in their `split`. Gives the blocks that it wants. */
static int64_t open_results(lks_cuda_writer *w, const lks_cuda_tiles *t, int splits) {
    const char *index = w->counter_type;
    count_all(w, t);
    lks_cuda_open(w, "for (%s at = block * %d + threadIdx.x; at < batches * rows * columns * %d; at += blocks * %d)",
                  index, LKS_BLOCK_THREADS, splits, LKS_BLOCK_THREADS);
    lks_cuda_line(w, "const %s column = at %% columns, row = at / columns %% rows;", index);
    lks_cuda_line(w, "const %s matrix = at / columns / rows %% batches, split = %s;", index,
                  splits > 1 ? "at / columns / rows / batches" : "0");
    lks_cuda_bind(w, t->batch_axes, "matrix");
    bind_sides(w, t);
    return (int64_t)fmin(ceil(count_results(w->kernel) * splits / LKS_BLOCK_THREADS), LKS_MOST_BLOCKS);
}

static void sum_singly(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    const int64_t blocks = open_results(w, t, t->order.blocks.count);
    const descent d = open_depth(w, t, 1, t->order.runs.length ? (int)t->order.runs.length : LKS_EXACT_RUN);
    lks_cuda_open(w, "for (%s k = deep; k < deep + %" PRId64 " && k < end; k++)", w->counter_type, d.stride);
    lks_cuda_bind(w, t->product->depth_axes, "k");
    const char *const terms[] = {lks_cuda_value(w, t->product->left.value), lks_cuda_value(w, t->product->right.value),
                                 "sums0[0]"};
    lks_cuda_line(w, "sums0[0] = %s;", lks_cuda_arithmetic(w, LKS_EXPR_FMA, t->product->dtype, terms));
    lks_cuda_close(w);
    const char *total = close_depth(w, &d);
    lks_cuda_open(w, "EACH(1)");
    hand_on(w, t, total);
    lks_cuda_close(w);
    lks_cuda_close(w);
    lks_cuda_end_part(w, blocks);
}

static void sum_splits(lks_cuda_writer *w, const lks_cuda_tiles *t) {
    const int splits = t->order.blocks.count;
    const int64_t blocks = open_results(w, t, 1);
    const descent plain = {.count = 1, .levels = 1, .dtypes = {t->product->total_dtype}};
    const descent d = w->kernel->sum.exact ? exact_descent(t, 1, t->order.blocks.unit, w->kernel->sum.terms) : plain;
    declare_sums(w, &d);
    lks_cuda_open(w, "for (u32 split = 0; split < %d; split++)", splits);
    if (d.levels > 1) lks_cuda_line(w, "const u64 deep = (u64)split * %" PRId64 ";", d.stride);
    lks_cuda_line(w, "sums0[0] += %s;", lks_partial_sum(w, t));
    const char *total = close_depth(w, &d);
    lks_cuda_open(w, "EACH(1)");
    run_epilogue(w, t, total);
    lks_cuda_close(w);
    lks_cuda_close(w);
    lks_cuda_end_part(w, blocks);
    w->parts.scratch_bytes = (int64_t)count_results(w->kernel) * splits * (int64_t)lks_dtype_bytes(t->partial_dtype);
}

const lks_product *lks_cuda_orient_product(const lks_kernel *kernel) {
    const int last = lks_last_axis(lks_axis_set(kernel, false));
    if (!kernel->product || last < 0) return NULL;
    return kernel->product->row_axes & LKS_AXIS_BIT(last) ? lks_swap_factors(kernel) : kernel->product;
}

/* Gives false if the product is too thin. */
static bool choose_tiles(const lks_kernel *kernel, lks_cuda_tiles *t) {
    const lks_product *product = lks_cuda_orient_product(kernel);
    if (!product) return false;
    const double rows = lks_point_count(kernel, product->row_axes),
                 columns = lks_point_count(kernel, product->column_axes);
    if (rows < LEAST_SIDE || columns < LEAST_SIDE) return false;
    int width = 64;
    while (width > 16 && width >= 2 * columns && rows * width > TILE_SUMS) width /= 2;
    *t = (lks_cuda_tiles){.product = product,
                          .batch_axes = product->batch_axes,
                          .sides = {{"row", &product->left, product->row_axes, TILE_SUMS / width},
                                    {"column", &product->right, product->column_axes, width}}};
    return true;
}

static void sum_plainly(lks_cuda_writer *w, lks_cuda_tiles *t, bool is_tiled) {
    const lks_sum *sum = &w->kernel->sum;
    const double results = count_results(w->kernel);
    const double blocks = is_tiled ? lks_count_tiles(w->kernel, t) : results / LKS_BLOCK_THREADS;
    t->order = sum->exact ? lks_exact_order_for_gpu(sum, blocks, results) : lks_order_for_gpu_tiles(sum, blocks, DEPTH);
    t->partial_dtype = sum->exact ? t->product->dtype : t->product->total_dtype;
    lks_cuda_line(w, "// %s", lks_sum_order_text(w->arena, &t->order));
    (is_tiled ? sum_tiles : sum_singly)(w, t);
}

bool lks_cuda_product(lks_cuda_writer *w) {
    const lks_kernel *kernel = w->kernel;
    lks_cuda_tiles t = {.product = kernel->product, .sides[1].axes = lks_axis_set(kernel, false)};
    const bool is_tiled = choose_tiles(kernel, &t);
    if (!kernel->product || (!is_tiled && !kernel->sum.exact)) return false;
    if (is_tiled && lks_suits_tensor_cores(w, t.product))
        lks_sum_on_tensor_cores(w, &t);
    else
        sum_plainly(w, &t, is_tiled);
    if (t.order.blocks.count > 1) sum_splits(w, &t);
    return true;
}
