/* A tiled product:
 *
 *     for each panel of this thread, and each block of the depth:
 *         pack the panel
 *         for each of its strips, which is a row of tiles:
 *             for each tile: prefetch a little of what comes next, sum the tile in registers, put it in the scratch
 *             after the last block, run the epilogue on the strip
 *
 * If the strips are many, the blocks take a part of them at a time, which bounds the sums that wait in the scratch.
 * A short epilogue runs on each tile instead, from the registers.
 * Where the rows don't divide, the first strips may each have one fewer. Failing that, the last overlaps the one
 * before, and its epilogue skips the rows that are done; or if it is packed, it runs past the end. */
#include "backends/cpu/llvm/product.h"

static lks_ll count_points(const product *p, uint32_t axes) {
    lks_ll count = number(p, 1);
    for (int i = 0; i < LKS_MAX_AXES; i++)
        if (axes & LKS_AXIS_BIT(i)) count = LLVMBuildNSWMul(p->w->b, count, extent(p, i), "");
    return count;
}

/* Binds `axes` to the leading digits of `ordinal`, and gives its last digit, which is below `base`. */
static lks_ll bind_digits(const product *p, lks_ll ordinal, uint32_t axes, lks_ll base) {
    if (!axes) return ordinal;
    LLVMBuilderRef b = p->w->b;
    lks_ll last = LLVMBuildURem(b, ordinal, base, "");
    for (int i = LKS_MAX_AXES; i-- > 0;) {
        if (!(axes & LKS_AXIS_BIT(i))) continue;
        ordinal = LLVMBuildUDiv(b, ordinal, base, "");
        base = extent(p, i);
        lks_bind_axis(p->w, i, axes & (LKS_AXIS_BIT(i) - 1) ? LLVMBuildURem(b, ordinal, base, "") : ordinal);
    }
    return last;
}

/* Along the last axis of the depth, `unroll` steps in a trip. Each has so many `terms`. */
static void take_steps(const product *p, const tile_state *tile, lks_ll begin, lks_ll end, int unroll, int terms) {
    const lks_tiling *t = p->t;
    const lks_packing *left = &t->packed_left, *right = &t->packed_right;
    const int axis = last_depth_axis(p);
    const lks_ll_loop loop = lks_begin_loop(p->w, begin, end, (int64_t)unroll * terms);
    lks_bind_axis(p->w, axis, loop.counter);
    tile_step step = {.left = left->group ? lks_packed_left(p, tile->strip) : factor_address(p, t->left),
                      .right = right->group ? lks_packed_right(p, tile->number) : factor_address(p, t->right),
                      .row_stride = left->group || t->row_axis < 0 ? left->group : t->left->strides[t->row_axis],
                      .terms = terms};
    const int64_t left_stride =
        left->group > t->multiplier.terms ? 1 : (left->group ? left->strides : t->left->strides)[axis];
    for (int k = 0; k < unroll; k++) {
        lks_add_step(p, tile, &step);
        step.left = left->group ? after_terms(p, step.left, terms * left_stride)
                                : in_factor(p, t->left, step.left, number(p, terms * left_stride));
        step.right = right->group ? after_terms(p, step.right, terms * right->strides[axis])
                                  : in_factor(p, t->right, step.right, number(p, terms * t->right->strides[axis]));
    }
    lks_prefetch_some(p);
    lks_end_loop(p->w, &loop);
}

/* Takes steps from `begin` while a whole trip is left, and gives where they stop. */
static lks_ll take_whole_trips(const product *p, const tile_state *tile, lks_ll begin, lks_ll end, int unroll) {
    lks_writer *w = p->w;
    const int terms = p->t->multiplier.terms;
    const int64_t trip = (int64_t)unroll * terms;
    if (!lks_extent_divides(&w->kernel->axes[last_depth_axis(p)], trip))
        end = lks_ll_sub(w, end, LLVMBuildURem(w->b, lks_ll_sub(w, end, begin), number(p, trip), ""));
    take_steps(p, tile, begin, end, unroll, terms);
    return end;
}

/* Packing fills a last step with zeros. Where a factor is not packed, that step takes one term of a pair. */
static void take_all_steps(const product *p, const tile_state *tile, lks_ll begin, lks_ll end) {
    const lks_tiling *t = p->t;
    const lks_loop_axis *axis = &p->w->kernel->axes[last_depth_axis(p)];
    const int terms = t->multiplier.terms;
    const bool divides = lks_extent_divides(axis, (int64_t)t->unroll * terms);
    if (divides || (t->unroll > 1 && tile->rows > 1)) begin = take_whole_trips(p, tile, begin, end, t->unroll);
    if (divides) return;
    if (lks_extent_divides(axis, terms) || (t->packed_left.group && t->packed_right.group))
        take_steps(p, tile, begin, end, 1, terms);
    else
        take_steps(p, tile, take_whole_trips(p, tile, begin, end, 1), end, 1, 1);
}

/* Runs the epilogue on a vector of sums, with the row and column bound. */
static void finish_vector(const product *p, lks_ll sums, lks_ll mask) {
    lks_writer *w = p->w;
    set_vectors(w, w->schedule->vector_axis, lks_ll_width(sums), mask);
    w->walk.scope->sweeps = 1;
    LLVMTypeRef accumulator = lks_ll_type(w, w->kernel->product->total_dtype);
    w->results[0] = LLVMBuildFPCast(w->b, sums, lks_ll_vector(accumulator, w->width), "");
    lks_emit_stores(w, 1);
    set_vectors(w, -1, 1, NULL);
}

static void finish_tile(const product *p, lks_ll tile, const lks_ll *sums, int rows) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    const bool ragged = rows > 1 && (t->row_axis < 0 || !lks_extent_divides(&w->kernel->axes[t->row_axis], t->rows));
    for (int r = 0; r < rows; r++) {
        lks_ll wanted =
            t->packed_strips ? lks_ll_less(w, number(p, r), p->rows) : lks_ll_less(w, p->done_rows, number(p, r + 1));
        LLVMBasicBlockRef done = lks_begin_if(w, ragged ? wanted : LLVMConstAllOnes(w->i1));
        lks_bind_axis(w, t->row_axis, lks_ll_add(w, p->first_row, number(p, r)));
        for (int v = 0; v < t->vectors; v++) {
            lks_open_scope(w);
            lks_bind_axis(w, t->column_axis,
                          lks_ll_add(w, lks_ll_scale(w, tile, p->columns), number(p, (int64_t)v * t->lanes)));
            finish_vector(p, LLVMBuildLoad2(w->b, p->vector, sums[r * t->vectors + v], ""), NULL);
            lks_close_scope(w);
        }
        lks_end_if(w, done);
    }
}

static void sum_depth(const product *p, const tile_state *tile, int level);

/* Adds the terms from `begin` to `end` on the depth's axis number `level`. */
static void sum_range(const product *p, const tile_state *tile, int level, lks_ll begin, lks_ll end) {
    lks_writer *w = p->w;
    if (level + 1 == p->depth_count) {
        take_all_steps(p, tile, begin, end);
        return;
    }
    const lks_ll_loop loop = lks_begin_loop(w, begin, end, 1);
    lks_bind_axis(w, p->depth_axes[level], loop.counter);
    sum_depth(p, tile, level + 1);
    lks_end_loop(w, &loop);
}

static void sum_depth(const product *p, const tile_state *tile, int level) {
    const int axis = p->depth_axes[level];
    if (axis != p->t->runs.axis) {
        sum_range(p, tile, level, depth_begin(p, axis), depth_end(p, axis));
        return;
    }
    const tile_run run = lks_begin_runs(p, tile, level);
    sum_range(p, tile, level, run.begin, run.end);
    lks_end_runs(p, tile, &run);
}

static void end_tile(const product *p, const tile_state *tile) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    LLVMBasicBlockRef unfinished = lks_begin_if(w, is_last_block(p));
    lks_total_tile(p, tile);
    if (t->direct) finish_tile(p, tile->number, tile->sums, tile->rows);
    for (int i = 0; i < tile->count && !t->direct; i++)
        lks_ll_store(w, LLVMBuildLoad2(w->b, p->vector, tile->sums[i], ""), kept_vector(p, p->element, tile->kept, i),
                     NULL);
    unfinished = lks_begin_else(w, unfinished);
    lks_pause_tile(p, tile);
    lks_end_if(w, unfinished);
}

static void sum_tile(const product *p, tile_state tile) {
    lks_writer *w = p->w;
    tile.count = tile.rows * p->t->vectors;
    tile.sums = LKS_NEW(w->arena, lks_ll, tile.count);
    lks_place_sums(p, &tile);
    lks_resume_tile(p, &tile);
    lks_open_scope(w);
    lks_bind_axis(w, p->t->row_axis, p->first_row);
    lks_bind_axis(w, p->t->column_axis, lks_ll_scale(w, tile.number, p->columns));
    sum_depth(p, &tile, 0);
    lks_close_scope(w);
    if (!p->order->runs.length) lks_settle_sums(p, &tile);
    end_tile(p, &tile);
}

static void store_vector(const product *p, lks_ll address, lks_ll mask) {
    finish_vector(p, lks_ll_load(p->w, lks_ll_vector(p->element, p->w->schedule->width), address, NULL), mask);
}

static lks_ll columns_in(const product *p, lks_ll first) {
    return lks_ll_sub(p->w, lks_ll_min(p->w, lks_ll_scale(p->w, p->end_tile, p->columns), p->column_count), first);
}

static void finish_columns(const product *p, lks_ll first, lks_ll sums, lks_ll begin, lks_ll end, bool masked) {
    lks_writer *w = p->w;
    const lks_ll_loop lane = lks_begin_loop(w, begin, end, w->schedule->width);
    lks_bind_axis(w, p->t->column_axis, lks_ll_add(w, first, lane.counter));
    store_vector(p, lks_ll_advance(w, p->element, sums, lane.counter),
                 masked ? lks_ll_first_lanes(w, lks_ll_sub(w, end, lane.counter), w->schedule->width) : NULL);
    lks_end_loop(w, &lane);
}

static void finish_by_columns(const product *p, lks_ll first, lks_ll kept) {
    lks_writer *w = p->w;
    const int width = w->schedule->width;
    lks_ll columns = columns_in(p, first);
    const lks_ll_loop row = lks_begin_loop(w, p->done_rows, p->rows, 1);
    lks_bind_axis(w, p->t->row_axis, lks_ll_add(w, p->first_row, row.counter));
    lks_ll sums = lks_ll_advance(w, p->element, kept, lks_ll_scale(w, row.counter, p->t->kept_stride));
    const bool ragged = !lks_extent_divides(&w->kernel->axes[p->t->column_axis], width);
    lks_ll whole = number(p, 0);
    if (w->schedule->peels_tail) {
        whole = LLVMBuildAnd(w->b, columns, number(p, -width), "");
        finish_columns(p, first, sums, number(p, 0), whole, false);
    }
    finish_columns(p, first, sums, whole, columns, ragged);
    lks_end_loop(w, &row);
}

static void finish_by_rows(const product *p, lks_ll first, lks_ll kept) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll columns = columns_in(p, first), transposed = scratch_at(p, t->transpose_offset),
           *square = LKS_NEW(w->arena, lks_ll, t->lanes);
    lks_ll done = lks_ll_first_lanes(w, p->done_rows, t->lanes);
    lks_ll mask = LLVMBuildAnd(w->b, lks_ll_first_lanes(w, p->rows, t->lanes), LLVMBuildNot(w->b, done, ""), "");
    const lks_ll_loop lane = lks_begin_loop(w, number(p, 0), columns, t->lanes);
    lks_ll corner = lks_ll_advance(w, p->element, kept, lane.counter);
    for (int r = 0; r < t->lanes; r++)
        square[r] = r < t->rows ? lks_ll_load(w, p->vector, after(p, corner, r * t->kept_stride), NULL)
                                : LLVMConstNull(p->vector);
    lks_transpose_square(w, square, t->lanes);
    for (int i = 0; i < t->lanes; i++) lks_ll_store(w, square[i], after(p, transposed, (int64_t)i * t->lanes), NULL);
    const lks_ll_loop column =
        lks_begin_loop(w, number(p, 0), lks_ll_min(w, number(p, t->lanes), lks_ll_sub(w, columns, lane.counter)), 1);
    lks_bind_axis(w, t->row_axis, p->first_row);
    lks_bind_axis(w, t->column_axis, lks_ll_add(w, lks_ll_add(w, first, lane.counter), column.counter));
    store_vector(p, lks_ll_advance(w, p->element, transposed, lks_ll_scale(w, column.counter, t->lanes)), mask);
    lks_end_loop(w, &column);
    lks_end_loop(w, &lane);
}

/* Sets the strip's first row, and which of its rows count. Gives how many its tiles have. */
static lks_ll place_strip(product *p, lks_ll row_tile, lks_ll row_tiles) {
    lks_writer *w = p->w;
    lks_ll rows = pick(p, p->has_full_tiles, number(p, p->t->rows), number(p, 1));
    lks_ll start = LLVMBuildNSWMul(w->b, row_tile, rows, "");
    if (p->t->uneven) {
        lks_ll excess = lks_ll_sub(w, LLVMBuildNSWMul(w->b, row_tiles, rows, ""), p->row_count);
        start = lks_ll_sub(w, start, lks_ll_min(w, row_tile, excess));
        rows = lks_ll_sub(w, rows, LLVMBuildZExt(w->b, lks_ll_less(w, row_tile, excess), w->i64, ""));
    }
    p->rows = p->t->packed_strips ? lks_ll_min(w, rows, lks_ll_sub(w, p->row_count, start)) : rows;
    p->first_row = p->t->packed_strips ? start : lks_ll_min(w, start, lks_ll_sub(w, p->row_count, rows));
    p->done_rows = lks_ll_sub(w, start, p->first_row);
    return rows;
}

/* There is code for each number of rows that a tile can have. */
static void sum_any_tile(const product *p, lks_ll strip, lks_ll tile, lks_ll kept, lks_ll rows) {
    lks_writer *w = p->w;
    int counts[3] = {p->t->rows}, count = 1;
    if (p->t->uneven) counts[count++] = p->t->rows - 1;
    if (!LLVMIsConstant(p->has_full_tiles)) counts[count++] = 1;
    for (int i = 0; i < count; i++) {
        LLVMBasicBlockRef other = lks_begin_if(w, LLVMBuildICmp(w->b, LLVMIntEQ, rows, number(p, counts[i]), ""));
        sum_tile(p, (tile_state){.strip = strip, .number = tile, .kept = kept, .rows = counts[i]});
        lks_end_if(w, other);
    }
}

/* `ordinal` counts all the strips, of which this thread's begin at `first`. */
static void run_strip(product *p, lks_ll first, lks_ll ordinal, lks_ll row_tiles) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll rows = place_strip(p, bind_digits(p, ordinal, t->row_axes, row_tiles), row_tiles);
    lks_ll most_rows = pick(p, p->has_full_tiles, number(p, t->rows), number(p, 1));
    lks_ll strip = scratch_at(p, t->sums_offset);
    if (p->order->depth_block)
        strip = lks_ll_advance(
            w, p->element, strip,
            lks_ll_scale(w, LLVMBuildNSWMul(w->b, lks_ll_sub(w, ordinal, first), most_rows, ""), t->kept_stride));
    const lks_ll_loop tile = lks_begin_loop(w, p->first_tile, p->end_tile, 1);
    lks_ll at = lks_ll_opaque(w, tile.counter);
    lks_ll kept = lks_ll_advance(w, p->element, strip, lks_ll_scale(w, lks_ll_sub(w, at, p->first_tile), p->columns));
    lks_prefetch_for(p, first, ordinal, at, kept);
    sum_any_tile(p, ordinal, at, kept, rows);
    lks_end_loop(w, &tile);
    if (t->direct) return;
    LLVMBasicBlockRef skipped = lks_begin_if(w, is_last_block(p));
    (t->by_rows ? finish_by_rows : finish_by_columns)(p, lks_ll_scale(w, p->first_tile, p->columns), strip);
    lks_end_if(w, skipped);
}

static void run_blocks(product *p, lks_ll first_row, lks_ll end_row, lks_ll row_tiles) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll depth = extent(p, p->depth_axes[0]), one = number(p, 1);
    /* Without any depth there is still one block, whose sums are 0. */
    const lks_ll_loop block =
        lks_begin_loop(w, number(p, 0), p->order->depth_block ? pick(p, lks_ll_less(w, depth, one), one, depth) : one,
                       p->order->depth_block ? p->order->depth_block : 1);
    p->depth_begin = block.counter;
    p->depth_end = p->order->depth_block
                       ? lks_ll_min(w, lks_ll_add(w, block.counter, number(p, p->order->depth_block)), depth)
                       : depth;
    if (t->packed_right.group) lks_pack_right(p);
    const lks_ll_loop group = t->packed_strips ? lks_begin_loop(w, first_row, end_row, t->packed_strips)
                                               : lks_begin_loop(w, number(p, 0), one, 1);
    p->first_strip = t->packed_strips ? group.counter : first_row;
    p->end_strip =
        t->packed_strips ? lks_ll_min(w, lks_ll_add(w, group.counter, number(p, t->packed_strips)), end_row) : end_row;
    if (t->packed_strips) {
        lks_open_scope(w);
        lks_pack_left(p, bind_digits(p, p->first_strip, t->row_axes, row_tiles));
        lks_close_scope(w);
    }
    const lks_ll_loop strip = lks_begin_loop(w, p->first_strip, p->end_strip, 1);
    run_strip(p, first_row, lks_ll_opaque(w, strip.counter), row_tiles);
    lks_end_loop(w, &strip);
    lks_end_loop(w, &group);
    lks_end_loop(w, &block);
}

static void run_panel(product *p, lks_ll first_row, lks_ll end_row, lks_ll row_tiles) {
    const int64_t strips = p->t->kept_strips;
    if (strips == 0) {
        run_blocks(p, first_row, end_row, row_tiles);
        return;
    }
    const lks_ll_loop part = lks_begin_loop(p->w, first_row, end_row, strips);
    run_blocks(p, part.counter, lks_ll_min(p->w, lks_ll_add(p->w, part.counter, number(p, strips)), end_row),
               row_tiles);
    lks_end_loop(p->w, &part);
}

void lks_emit_product(lks_writer *w) {
    const lks_tiling *t = w->schedule->tiling;
    product state = {.w = w,
                     .t = t,
                     .order = &w->schedule->order,
                     .element = lks_ll_type(w, w->kernel->product->dtype),
                     .term = lks_ll_type(w, t->multiplier.dtype),
                     .columns = (int64_t)t->vectors * t->lanes},
            *p = &state;
    set_vectors(w, -1, 1, NULL);
    for (int i = 0; i < w->kernel->axis_count; i++)
        if (w->kernel->axes[i].inner) p->depth_axes[p->depth_count++] = i;
    p->vector = lks_ll_vector(p->element, t->lanes);
    p->row_count = extent(p, t->row_axis);
    p->column_count = extent(p, t->column_axis);
    p->has_full_tiles = t->rows == 1 || t->packed_strips ? LLVMConstAllOnes(w->i1)
                                                         : lks_ll_less(w, number(p, t->rows - 1), p->row_count);
    lks_ll row_tiles = pick(p, p->has_full_tiles, lks_ll_divide_up(w, p->row_count, t->rows), p->row_count);
    lks_ll rows = LLVMBuildNSWMul(w->b, row_tiles, count_points(p, t->row_axes), "");
    lks_ll tiles = lks_ll_divide_up(w, p->column_count, p->columns),
           panels = lks_ll_divide_up(w, tiles, t->panel_tiles);
    lks_ll begin = NULL, end = NULL;
    lks_emit_share(w,
                   LLVMBuildNSWMul(w->b, LLVMBuildNSWMul(w->b, panels, rows, ""), count_points(p, t->batch_axes), ""),
                   &begin, &end);
    lks_return_unless(w, lks_ll_less(w, begin, end), LLVMConstAllOnes(w->i1));
    if (t->multiplier.unit == LKS_BF16_AMX) lks_configure_amx(p);
    lks_ll last_panel = LLVMBuildUDiv(w->b, lks_ll_sub(w, end, number(p, 1)), rows, "");
    const lks_ll_loop panel =
        lks_begin_loop(w, LLVMBuildUDiv(w->b, begin, rows, ""), lks_ll_add(w, last_panel, number(p, 1)), 1);
    lks_ll passed = LLVMBuildNSWMul(w->b, panel.counter, rows, "");
    p->goes_on = lks_ll_less(w, panel.counter, last_panel);
    p->first_tile = lks_ll_scale(w, bind_digits(p, panel.counter, t->batch_axes, panels), t->panel_tiles);
    p->end_tile = lks_ll_min(w, lks_ll_add(w, p->first_tile, number(p, t->panel_tiles)), tiles);
    run_panel(p, lks_ll_sub(w, begin, lks_ll_min(w, begin, passed)), lks_ll_min(w, lks_ll_sub(w, end, passed), rows),
              row_tiles);
    lks_end_loop(w, &panel);
    if (t->multiplier.unit == LKS_BF16_AMX) lks_release_amx(p);
}
