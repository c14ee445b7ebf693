/* A product that no library takes, as an implicit GEMM. Rows, columns and depth may each span several axes, as in a
 * convolution. A block copies a tile of each factor to shared memory, and each thread sums a square of 4 by 4.
 *
 * A product that is too thin for tiles is left to loops.c, unless it is exact: then each thread sums one result. */
#include "backends/cuda/writer.h"

#include "passes/exact/orders.h"

#include <inttypes.h>
#include <math.h>

/* Chosen, not tuned. */
enum { SQUARE = 4, DEPTH = 16, TILE_SUMS = LKS_BLOCK_THREADS * SQUARE * SQUARE, LEAST_SIDE = 8 };

/* The left factor and the rows, or the right one and the columns. */
typedef struct {
    const char *name;
    const lks_product_operand *factor;
    uint32_t axes;
    int tile;
} side;

/* A thin product has only columns. */
typedef struct {
    const lks_product *product;
    uint32_t batch_axes;
    side sides[2];
    lks_sum_order order;
} tiles;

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

/* That of the sums that split blocks leave in the scratch. */
static lks_dtype partial_type(const lks_cuda_writer *w, const tiles *t) {
    return w->kernel->sum.exact ? t->product->dtype : t->product->total_dtype;
}

static descent exact_descent(const tiles *t, int count, int64_t stride, double terms) {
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
static descent open_depth(lks_cuda_writer *w, const tiles *t, int count, int step) {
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

static void fill_tile(lks_cuda_writer *w, const tiles *t, const side *s) {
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

static void count_all(lks_cuda_writer *w, const tiles *t) {
    lks_cuda_line(w, "const %s rows = %s, columns = %s;", w->counter_type, lks_cuda_count(w, t->sides[0].axes),
                  lks_cuda_count(w, t->sides[1].axes));
    lks_cuda_line(w, "const %s batches = %s, depth = %s;", w->counter_type, lks_cuda_count(w, t->batch_axes),
                  lks_cuda_count(w, t->product->depth_axes));
}

static void bind_sides(lks_cuda_writer *w, const tiles *t) {
    lks_cuda_bind(w, t->sides[0].axes, "row");
    lks_cuda_bind(w, t->sides[1].axes, "column");
}

static void run_epilogue(lks_cuda_writer *w, const tiles *t, const char *total) {
    lks_cuda_line(w, "const %s own0 = %s;", lks_cuda_type(t->product->total_dtype), total);
    lks_cuda_stores(w, 1, NULL);
}

static const char *partial_of(const lks_cuda_writer *w, const tiles *t) {
    return TEXT("((%s *)call.scratch)[((split * batches + matrix) * rows + row) * columns + column]",
                lks_cuda_type(partial_type(w, t)));
}

static void hand_on(lks_cuda_writer *w, const tiles *t, const char *total) {
    if (t->order.blocks.count > 1)
        lks_cuda_line(w, "%s = %s;", partial_of(w, t), total);
    else
        run_epilogue(w, t, total);
}

static void sum_tiles(lks_cuda_writer *w, const tiles *t, double count) {
    const char *index = w->counter_type;
    const int height = t->sides[0].tile, width = t->sides[1].tile, across = width / SQUARE;
    const int splits = t->order.blocks.count;
    lks_cuda_line(w, "__shared__ %s row_tile[%d][%d + 1], column_tile[%d][%d + 1];", lks_cuda_type(t->product->dtype),
                  DEPTH, height, DEPTH, width);
    count_all(w, t);
    lks_cuda_line(w, "const %s down = (rows + %d) / %d, across = (columns + %d) / %d;", index, height - 1, height,
                  width - 1, width);
    lks_cuda_line(w, "const u32 x = threadIdx.x %% %d, y = threadIdx.x / %d * %d, split = block %% %d;", across, across,
                  SQUARE, splits);
    lks_cuda_open(w, "for (%s tile = block / %d; tile < batches * down * across; tile += blocks / %d)", index, splits,
                  splits);
    lks_cuda_line(w, "const %s first_column = tile %% across * %d, first_row = tile / across %% down * %d;", index,
                  width, height);
    lks_cuda_line(w, "const %s matrix = tile / across / down;", index);
    lks_cuda_bind(w, t->batch_axes, "matrix");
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
    if (splits == 1) bind_sides(w, t);
    hand_on(w, t, total);
    lks_cuda_close(w);
    lks_cuda_close(w);
    lks_cuda_end_part(w, (int64_t)fmax(1, fmin(count, LKS_MOST_BLOCKS)) * splits);
}

static double count_results(const lks_kernel *kernel) {
    return lks_point_count(kernel, lks_axis_set(kernel, false));
}

/* A loop that gives each result to so many threads, which differ in their `split`. Gives the blocks that it wants. */
static int64_t open_results(lks_cuda_writer *w, const tiles *t, int splits) {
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

static void sum_singly(lks_cuda_writer *w, const tiles *t) {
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

static void sum_splits(lks_cuda_writer *w, const tiles *t) {
    const int splits = t->order.blocks.count;
    const int64_t blocks = open_results(w, t, 1);
    const descent plain = {.count = 1, .levels = 1, .dtypes = {partial_type(w, t)}};
    const descent d = w->kernel->sum.exact ? exact_descent(t, 1, t->order.blocks.unit, w->kernel->sum.terms) : plain;
    declare_sums(w, &d);
    lks_cuda_open(w, "for (u32 split = 0; split < %d; split++)", splits);
    if (d.levels > 1) lks_cuda_line(w, "const u64 deep = (u64)split * %" PRId64 ";", d.stride);
    lks_cuda_line(w, "sums0[0] += %s;", partial_of(w, t));
    const char *total = close_depth(w, &d);
    lks_cuda_open(w, "EACH(1)");
    run_epilogue(w, t, total);
    lks_cuda_close(w);
    lks_cuda_close(w);
    lks_cuda_end_part(w, blocks);
    w->parts.scratch_bytes = (int64_t)count_results(w->kernel) * splits * (int64_t)lks_dtype_bytes(partial_type(w, t));
}

const lks_product *lks_cuda_orient_product(const lks_kernel *kernel) {
    const int last = lks_last_axis(lks_axis_set(kernel, false));
    if (!kernel->product || last < 0) return NULL;
    return kernel->product->row_axes & LKS_AXIS_BIT(last) ? lks_swap_factors(kernel) : kernel->product;
}

/* Gives how many there are, or 0 if the product is too thin. */
static double choose_tiles(const lks_kernel *kernel, tiles *t) {
    const lks_product *product = lks_cuda_orient_product(kernel);
    if (!product) return 0;
    const double rows = lks_point_count(kernel, product->row_axes),
                 columns = lks_point_count(kernel, product->column_axes);
    if (rows < LEAST_SIDE || columns < LEAST_SIDE) return 0;
    int width = 64;
    while (width > 16 && width >= 2 * columns && rows * width > TILE_SUMS) width /= 2;
    const int height = TILE_SUMS / width;
    *t = (tiles){.product = product,
                 .batch_axes = product->batch_axes,
                 .sides = {{"row", &product->left, product->row_axes, height},
                           {"column", &product->right, product->column_axes, width}}};
    return ceil(rows / height) * ceil(columns / width) * lks_point_count(kernel, product->batch_axes);
}

bool lks_cuda_product(lks_cuda_writer *w) {
    const lks_kernel *kernel = w->kernel;
    tiles t = {.product = kernel->product, .sides[1].axes = lks_axis_set(kernel, false)};
    const double count = choose_tiles(kernel, &t), results = count_results(kernel);
    const bool is_tiled = t.sides[0].factor != NULL;
    if (!kernel->product || (!is_tiled && !kernel->sum.exact)) return false;
    t.order = kernel->sum.exact
                  ? lks_exact_order_for_gpu(&kernel->sum, is_tiled ? count : results / LKS_BLOCK_THREADS, results)
                  : lks_order_for_gpu_tiles(&kernel->sum, count, DEPTH);
    lks_cuda_line(w, "// %s", lks_sum_order_text(w->arena, &t.order));
    if (is_tiled)
        sum_tiles(w, &t, count);
    else
        sum_singly(w, &t);
    if (t.order.blocks.count > 1) sum_splits(w, &t);
    return true;
}
