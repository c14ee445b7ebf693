/* A schedule as text: what `--emit kernels` shows, and with the kernel's text the key of its code in the cache. */
#include "backends/cpu/schedule.h"

#include <inttypes.h>

static void print_lookahead(lks_text *text, const lks_product_operand *factor, const lks_lookahead *next) {
    if (next->runs > 0)
        lks_append(text,
                   "  prefetched: buffer %d, %" PRId64 " of %" PRId64 " runs of %" PRId64 " lines, %" PRId64 " apart\n",
                   factor->buffer, next->runs_per_tile, next->runs, next->lines, next->stride);
}

static void print_prefetches(lks_text *text, const lks_tiling *t) {
    print_lookahead(text, t->left, &t->next_left);
    print_lookahead(text, t->right, &t->next_right);
    for (int i = 0; i < t->streams.count; i++)
        lks_append(text, "  prefetched: buffer %d%s\n", t->streams.items[i].access.buffer,
                   t->streams.items[i].writes ? ", to write" : "");
    if (t->fetches_sums) lks_append(text, "  prefetched: the sums\n");
    if (t->paced) lks_append(text, "  prefetches paced over %" PRId64 " trips\n", t->paced);
}

static void print_packing(lks_text *text, const lks_kernel *kernel, const char *side, const lks_packing *packing,
                          int axis) {
    if (!packing->group) return;
    lks_append(text, "  %s packed: at %" PRId64 ", in groups of %d, along axis %d, strides %" PRId64, side,
               packing->offset, packing->group, packing->depth_axis < 0 ? axis : packing->depth_axis, packing->size);
    for (int i = 0; i < kernel->axis_count; i++)
        if (kernel->axes[i].inner) lks_append(text, " %" PRId64, packing->strides[i]);
    lks_append(text, "\n");
}

static void print_tiling(lks_text *text, const lks_kernel *kernel, const lks_tiling *t) {
    lks_append(text, "  tile: %d of axis %d by %d x %d of axis %d, unrolled by %d%s%s%s\n", t->rows, t->row_axis,
               t->vectors, t->lanes, t->column_axis, t->unroll, t->by_rows ? ", transposed" : "",
               t->direct ? ", direct" : "", t->uneven ? ", uneven" : "");
    lks_append(text, "  panel: %" PRId64 " tiles of buffer %d\n", t->panel_tiles, t->right->buffer);
    lks_append(text,
               "  scratch: sums at %" PRId64 " by %" PRId64 ", transposes at %" PRId64 ", totals at %" PRId64 "\n",
               t->sums_offset, t->kept_stride, t->transpose_offset, t->totals_offset);
    if (t->runs.axis >= 0)
        lks_append(text, "  a run: %" PRId64 " of axis %d%s\n", t->runs.length, t->runs.axis,
                   t->runs.straddle ? ", across its loop's ends" : "");
    if (t->runs.carried) lks_append(text, "  unfinished runs at %" PRId64 "\n", t->carried_offset);
    print_prefetches(text, t);
    if (t->kept_strips) lks_append(text, "  strips summed at a time: %" PRId64 "\n", t->kept_strips);
    if (t->packed_strips) lks_append(text, "  strips packed at a time: %d\n", t->packed_strips);
    print_packing(text, kernel, "left", &t->packed_left, t->row_axis);
    print_packing(text, kernel, "right", &t->packed_right, t->column_axis);
}

static void print_skinny(lks_text *text, const lks_skinny *s) {
    lks_append(text,
               "  skinny: %d rows by %d streams of buffer %d, in bands of %" PRId64 ", prefetched %" PRId64 " on\n",
               s->rows, s->streams, s->product->right.buffer, s->band, s->ahead);
    lks_append(text, "  scratch: stretches at %" PRId64 ", totals at %" PRId64 "\n", s->stretches_offset,
               s->totals_offset);
    if (s->form == LKS_SKINNY_SQUARES)
        lks_append(text, "  in squares, with the rows at %" PRId64 " by %" PRId64 "\n", s->left_offset, s->left_stride);
}

void lks_print_schedule(lks_text *text, const lks_schedule *schedule) {
    if (schedule->kernel->sweep_count > 0)
        lks_append(text, "  %s\n", lks_sum_order_text(text->arena, &schedule->order));
    lks_append(text, "  threads: %d of the %s", schedule->threads.count,
               schedule->threads.whole_group ? "group" : "device");
    if (schedule->split_axis >= 0) lks_append(text, ", splitting axis %d", schedule->split_axis);
    if (schedule->stealable) lks_append(text, ", stealable");
    if (schedule->vector_axis >= 0)
        lks_append(text, "\n  vectors: %d along axis %d", schedule->width, schedule->vector_axis);
    if (schedule->peels_tail) lks_append(text, ", the last one peeled");
    if (schedule->band) lks_append(text, ", in bands of %d", schedule->band);
    lks_append(text, "\n");
    for (int i = 0; i < schedule->stashes.count; i++)
        lks_append(text, "  stashed: a value of sweep %d, at %" PRId64 "\n", schedule->stashes.items[i].sweep,
                   schedule->stashes.items[i].offset);
    if (schedule->skinny) print_skinny(text, schedule->skinny);
    if (schedule->tiling) print_tiling(text, schedule->kernel, schedule->tiling);
}
