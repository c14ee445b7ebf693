/* A tile's loop uses almost none of the memory's bandwidth, and packing and epilogues use it badly, as they go by short
 * runs that the hardware does not foresee. So before each tile, a few lines of what comes later are asked for. Where
 * so many at once would stall the core, their addresses wait in a queue, and each trip of the tile's loop takes some.
 */
#include "backends/cpu/llvm/product.h"

#include "backends/kernel/index.h"

enum {
    LEVEL = 2,         /* of the cache */
    QUEUE_LINES = 512, /* a page of addresses; chosen, not tuned */
    AT_ONCE = 8        /* addresses in a vector */
};

static void open_queue(product *p) {
    lks_writer *w = p->w;
    p->queue.slots = lks_ll_variable(w, LLVMArrayType2(w->pointer, 2ULL * QUEUE_LINES));
    p->queue.next = lks_ll_variable(w, w->pointer);
    p->queue.end = lks_ll_variable(w, w->i64);
    LLVMBuildStore(w->b, number(p, 0), p->queue.end);
}

static lks_ll queue_slot(const product *p, lks_ll position) {
    return lks_ll_advance(p->w, p->w->pointer, p->queue.slots, position);
}

static lks_ll line_offset(const product *p, int64_t line, int64_t lines, int64_t stride) {
    return number(p, line / lines * stride + line % lines * LKS_LINE_BYTES);
}

static void enqueue(product *p, lks_ll corner, int64_t count, int64_t lines, int64_t stride) {
    lks_writer *w = p->w;
    lks_ll offsets[AT_ONCE], end = LLVMBuildLoad2(w->b, w->i64, p->queue.end, "");
    for (int64_t first = 0; first < count; first += AT_ONCE) {
        for (int i = 0; i < AT_ONCE; i++)
            offsets[i] = line_offset(p, first + i < count ? first + i : count - 1, lines, stride);
        lks_ll_store(w, lks_ll_advance(w, w->i8, corner, LLVMConstVector(offsets, AT_ONCE)),
                     queue_slot(p, lks_ll_add(w, end, number(p, first))), NULL);
    }
    LLVMBuildStore(w->b, lks_ll_add(w, end, number(p, count)), p->queue.end);
}

/* Asks for `runs` of `lines`, `stride` bytes apart. A tile does that up to `times`. */
static void ask_for(product *p, lks_ll corner, int64_t runs, int64_t lines, int64_t stride, int64_t times,
                    bool writes) {
    const int64_t count = runs * lines;
    if (p->t->paced && !writes && p->queue.most + count * times <= QUEUE_LINES) {
        enqueue(p, corner, count, lines, stride);
        p->queue.most += count * times;
        return;
    }
    for (int64_t line = 0; line < count; line++)
        lks_ll_prefetch(p->w, lks_ll_advance(p->w, p->w->i8, corner, line_offset(p, line, lines, stride)), writes,
                        LEVEL);
}

/* The loop has no branch, which would upset LLVM's use of the registers. Once the queue is empty, it asks for the
 * queue's own address. */
static void close_queue(product *p) {
    lks_writer *w = p->w;
    p->queue.each = lks_divide_up(p->queue.most, p->t->paced);
    p->queue.last = queue_slot(p, LLVMBuildLoad2(w->b, w->i64, p->queue.end, ""));
    for (int64_t i = 0; i < p->queue.each; i++)
        LLVMBuildStore(w->b, p->queue.last, lks_ll_advance(w, w->pointer, p->queue.last, number(p, i)));
    LLVMBuildStore(w->b, p->queue.slots, p->queue.next);
}

void lks_prefetch_some(const product *p) {
    lks_writer *w = p->w;
    if (p->queue.most == 0) return;
    lks_ll next = LLVMBuildLoad2(w->b, w->pointer, p->queue.next, "");
    for (int64_t i = 0; i < p->queue.each; i++) {
        lks_ll_prefetch(w, LLVMBuildLoad2(w->b, w->pointer, next, ""), false, LEVEL);
        next = lks_ll_advance(w, w->pointer, next, number(p, 1));
    }
    LLVMBuildStore(w->b, pick(p, lks_ll_less(w, next, p->queue.last), next, p->queue.last), p->queue.next);
}

/* Share number `turn` of the factor's block that starts at that place on its own axis and in the depth. */
static void prefetch_block(product *p, const lks_product_operand *factor, const lks_lookahead *ahead, int axis,
                           lks_ll start, lks_ll depth, lks_ll turn) {
    lks_writer *w = p->w;
    lks_open_scope(w);
    lks_bind_axis(w, axis, start);
    for (int i = 0; i < p->depth_count; i++) lks_bind_axis(w, p->depth_axes[i], i == 0 ? depth : number(p, 0));
    lks_ll corner = factor_address(p, factor), first = lks_ll_scale(w, turn, ahead->runs_per_tile);
    const lks_ll_loop run = lks_begin_loop(
        w, first, lks_ll_min(w, lks_ll_add(w, first, number(p, ahead->runs_per_tile)), number(p, ahead->runs)), 1);
    lks_ll at = in_factor(p, factor, corner, lks_ll_scale(w, run.counter, ahead->stride));
    ask_for(p, at, 1, ahead->lines, 0, ahead->runs_per_tile, false);
    lks_end_loop(w, &run);
    lks_close_scope(w);
}

static lks_ll tiles_since(const product *p, lks_ll first_strip, lks_ll strip, lks_ll tile) {
    lks_writer *w = p->w;
    return lks_ll_add(w, lks_ll_scale(w, lks_ll_sub(w, strip, first_strip), p->t->panel_tiles),
                      lks_ll_sub(w, tile, p->first_tile));
}

/* `runs` of `length` elements, from the corner that is bound. */
static void prefetch_streams(product *p, int64_t runs, int64_t length) {
    lks_writer *w = p->w;
    for (int i = 0; i < p->t->streams.count; i++) {
        const lks_access *stream = &p->t->streams.items[i].access;
        const int64_t bytes = (int64_t)lks_dtype_bytes(w->kernel->buffers.items[stream->buffer]->type.dtype);
        int64_t stride = 0;
        lks_stride_along(stream->offset, p->t->by_rows ? p->t->column_axis : p->t->row_axis, &stride);
        lks_ll corner = lks_emit_address(w, stream->buffer, stream->offset);
        ask_for(p, corner, runs, lks_divide_up(length * bytes, LKS_LINE_BYTES), stride * bytes, 1,
                p->t->streams.items[i].writes);
    }
}

/* If the epilogue waits for the whole strip, each tile asks for a piece of one row: lines from many pages at once are
 * often dropped. */
static void prefetch_epilogue(product *p, lks_ll tile) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    const int64_t pieces = t->direct ? 0 : t->panel_tiles / t->rows;
    LLVMBasicBlockRef not_yet = lks_begin_if(w, is_last_block(p));
    if (t->by_rows) {
        /* The line that the strip begins in was the last strip's. */
        lks_bind_axis(w, t->row_axis, lks_ll_add(w, p->first_row, number(p, t->rows - 1)));
        lks_bind_axis(w, t->column_axis, lks_ll_scale(w, tile, p->columns));
        prefetch_streams(p, p->columns, 1);
    } else if (pieces == 0) {
        lks_bind_axis(w, t->row_axis, p->first_row);
        lks_bind_axis(w, t->column_axis, lks_ll_scale(w, tile, p->columns));
        prefetch_streams(p, t->rows, p->columns);
    } else {
        const int64_t length = lks_divide_up(t->panel_tiles, pieces) * p->columns;
        lks_ll turn = lks_ll_sub(w, tile, p->first_tile), row = LLVMBuildUDiv(w->b, turn, number(p, pieces), "");
        LLVMBasicBlockRef done = lks_begin_if(w, lks_ll_less(w, row, number(p, t->rows)));
        lks_bind_axis(w, t->row_axis, lks_ll_add(w, p->first_row, row));
        lks_bind_axis(w, t->column_axis,
                      lks_ll_add(w, lks_ll_scale(w, p->first_tile, p->columns),
                                 lks_ll_scale(w, LLVMBuildURem(w->b, turn, number(p, pieces), ""), length)));
        prefetch_streams(p, 1, length);
        lks_end_if(w, done);
    }
    lks_end_if(w, not_yet);
}

void lks_prefetch_for(product *p, lks_ll first, lks_ll strip, lks_ll tile, lks_ll kept) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    if (t->paced) open_queue(p);
    lks_ll last = is_last_block(p);
    lks_ll next_depth = pick(p, last, number(p, 0), p->depth_end);
    if (t->next_right.runs > 0) {
        /* Another thread's panel would only be pulled out of its cache. */
        LLVMBasicBlockRef none = lks_begin_if(w, LLVMBuildOr(w->b, p->goes_on, LLVMBuildNot(w->b, last, ""), ""));
        prefetch_block(p, t->right, &t->next_right, t->column_axis,
                       lks_ll_scale(w, pick(p, last, p->end_tile, p->first_tile), p->columns), next_depth,
                       tiles_since(p, first, strip, tile));
        lks_end_if(w, none);
    }
    if (t->next_left.runs > 0) {
        lks_ll next_row =
            t->packed_strips ? lks_ll_scale(w, p->end_strip, t->rows) : lks_ll_add(w, p->first_row, number(p, t->rows));
        lks_ll in_block = lks_ll_less(w, next_row, p->row_count);
        prefetch_block(p, t->left, &t->next_left, t->row_axis, pick(p, in_block, next_row, number(p, 0)),
                       pick(p, in_block, p->depth_begin, next_depth),
                       tiles_since(p, t->packed_strips ? p->first_strip : strip, strip, tile));
    }
    if (t->fetches_sums) {
        const bool to_totals = p->order->runs.length && !p->order->stretch;
        const int64_t bytes =
            (int64_t)lks_dtype_bytes(to_totals ? w->kernel->product->total_dtype : w->kernel->product->dtype);
        lks_ll next = after(p, kept, t->rows * t->kept_stride);
        ask_for(p, to_totals ? totals_for(p, next) : next, t->rows, lks_divide_up(p->columns * bytes, LKS_LINE_BYTES),
                t->kept_stride * bytes, 1, false);
    }
    if (t->streams.count > 0) prefetch_epilogue(p, tile);
    if (t->paced && p->queue.most > 0) close_queue(p);
}
