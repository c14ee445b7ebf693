/* A `cumsum` as the launches of scan.cuh. */
#include "backends/cuda/writer.h"
#include "backends/kernel/index.h"
#include "support/parts.h"

#include <inttypes.h>
#include <math.h>

enum { OWN = 8 }; /* a thread's neighbouring terms, as in scan.cuh */

/* Chosen, not tuned. */
enum {
    FEW_TERMS = 64, /* which a plain loop takes */
    BUSY_BLOCKS = 512,
    LEAST_PIECE_STEPS = 2,
    LEAST_PIECES = 4 /* that pay for a second launch */
};

typedef struct {
    int group, apart; /* the threads that share a row, and how far they lie from each other */
    int64_t row_blocks, pieces, span;
} scan_layout;

/* In exact mode floats are added one by one, so a row is one thread's. */
static scan_layout lay_out(const lks_kernel *kernel, int64_t rows) {
    const int64_t length = (int64_t)kernel->sum.terms;
    const bool in_order = kernel->sum.exact && lks_is_float(kernel->accumulators.items[0].item->dtype);
    const bool contiguous = lks_is_contiguous(kernel->stores.items[0].offset, lks_last_axis(kernel->sum.axes));
    scan_layout layout = {.group = 1, .apart = 1, .pieces = 1};
    if (!in_order && contiguous) layout.group = lks_power_of_2((double)length / OWN, LKS_BLOCK_THREADS);
    if (!in_order && !contiguous && rows < LKS_BUSY_THREADS) {
        layout.apart = lks_power_of_2((double)rows, LKS_WARP_THREADS);
        layout.group = LKS_BLOCK_THREADS / layout.apart;
    }
    const int64_t step = (int64_t)layout.group * OWN, steps = lks_divide_up(length, step);
    layout.row_blocks = (int64_t)fmin(LKS_MOST_BLOCKS, ceil(fmax(1, (double)rows) * layout.group / LKS_BLOCK_THREADS));
    const int64_t pieces = (int64_t)fmin(BUSY_BLOCKS / (double)layout.row_blocks, (double)steps / LEAST_PIECE_STEPS);
    layout.span = lks_divide_up(steps, in_order || pieces < LEAST_PIECES ? 1 : pieces) * step;
    layout.pieces = lks_divide_up(length, layout.span);
    return layout;
}

static void bind(lks_cuda_writer *w) {
    lks_cuda_bind(w, lks_axis_set(w->kernel, false), "row");
    lks_cuda_bind(w, lks_axis_set(w->kernel, true), "i");
}

static void write_part(lks_cuda_writer *w, const scan_layout *layout, bool finishes) {
    const lks_expr item = w->kernel->accumulators.items[0].item;
    const char *count = w->counter_type;
    /* Unsigned sums wrap. */
    const char *type = lks_is_float(item->dtype) ? lks_cuda_type(item->dtype) : item->dtype == LKS_I64 ? "u64" : "u32";
    lks_cuda_open(w, "const auto get = [&](%s row, %s i) -> %s", count, count, type);
    bind(w);
    lks_cuda_line(w, "return %s;", lks_cuda_value(w, item));
    lks_cuda_close_lambda(w);
    lks_cuda_open(w, "const auto put = [&](%s row, %s i, %s own0)", count, count, lks_cuda_type(item->dtype));
    if (finishes) {
        bind(w);
        lks_cuda_stores(w, 0, NULL);
    }
    lks_cuda_close_lambda(w);
    const char *rows = lks_cuda_count(w, lks_axis_set(w->kernel, false));
    lks_cuda_line(w,
                  "scanning::run_totals<%s, %d, %d, %s, %s>(block, blocks, %s, %s, %" PRId64 ", %" PRId64
                  ", (%s *)call.scratch, get, put);",
                  type, layout->group, layout->apart, finishes ? "true" : "false", count, rows,
                  lks_cuda_count(w, w->kernel->sum.axes), layout->pieces, layout->span, type);
    lks_cuda_end_part(w, layout->row_blocks * layout->pieces);
}

bool lks_cuda_scan(lks_cuda_writer *w) {
    const lks_kernel *kernel = w->kernel;
    if (!kernel->ordered || kernel->accumulators.count != 1 || kernel->stores.items[0].sweep != 0 ||
        kernel->sum.terms <= FEW_TERMS)
        return false;
    const double rows = lks_point_count(kernel, lks_axis_set(kernel, false));
    const scan_layout layout = lay_out(kernel, (int64_t)rows);
    if (layout.pieces > 1) {
        write_part(w, &layout, false);
        w->parts.scratch_bytes = (int64_t)sizeof(double) * (int64_t)rows * layout.pieces;
        const lks_dtype stored = kernel->stores.items[0].value->dtype;
        w->parts.cost.extra_bytes = rows * kernel->sum.terms * (double)lks_dtype_bytes(stored);
    }
    write_part(w, &layout, true);
    return true;
}
