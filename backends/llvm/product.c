/* A tiled product:
 *
 *     for each panel of this worker, and each block of the depth:
 *         pack the panel
 *         for each of its rows of tiles, and each tile in the row:
 *             sum the tile in registers, and put it in the scratch
 *             after the last block, run the epilogue on it
 *
 * Where the rows don't divide, the last tile overlaps the one before, and its epilogue skips the rows that are done. */
#include "backends/llvm/emit.h"

typedef struct {
    lks_writer *w;
    const lks_tiling *t;
    LLVMTypeRef element, vector;
    int64_t columns; /* of a tile */
    int depth_axes[LKS_MAX_AXES], depth_count;
    lks_ll scratch, row_count, column_count;
    lks_ll has_full_tiles; /* if not, the call is short, and tiles have one row */
    /* Where the loops are. */
    lks_ll first_tile, end_tile, depth_begin, depth_end, first_row, done_rows;
} product;

static lks_ll number(const product *p, int64_t value) {
    return lks_ll_index(p->w, value);
}

static lks_ll extent(const product *p, int axis) {
    return axis < 0 ? number(p, 1) : lks_emit_expr(p->w, p->w->kernel->axes[axis].extent);
}

static lks_ll after(const product *p, lks_ll address, int64_t elements) {
    return lks_ll_advance(p->w, p->element, address, number(p, elements));
}

static lks_ll scratch_at(const product *p, int64_t bytes) {
    return lks_ll_advance(p->w, p->w->i8, p->scratch, number(p, bytes));
}

static lks_ll pick(const product *p, lks_ll condition, lks_ll x, lks_ll y) {
    return LLVMBuildSelect(p->w->b, condition, x, y, "");
}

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

static lks_ll depth_end(const product *p, int axis) {
    return axis == p->depth_axes[0] ? p->depth_end : extent(p, axis);
}

static lks_ll_loop begin_depth(const product *p, int axis, int64_t step) {
    const lks_ll_loop loop =
        lks_begin_loop(p->w, axis == p->depth_axes[0] ? p->depth_begin : number(p, 0), depth_end(p, axis), step);
    lks_bind_axis(p->w, axis, loop.counter);
    return loop;
}

static lks_ll packed_address(const product *p, lks_ll tile) {
    lks_writer *w = p->w;
    lks_ll offset = lks_ll_scale(w, lks_ll_sub(w, tile, p->first_tile), p->t->packed_tile);
    for (int i = 0; i < p->depth_count; i++) {
        const int axis = p->depth_axes[i];
        lks_ll counter = i == 0 ? lks_ll_sub(w, w->counters[axis], p->depth_begin) : w->counters[axis];
        offset = lks_ll_add(w, offset, lks_ll_scale(w, counter, p->t->packed_strides[axis]));
    }
    return lks_ll_advance(w, p->element, p->scratch, offset);
}

static void set_vectors(lks_writer *w, int axis, int width, lks_ll mask) {
    w->vector_axis = axis;
    w->width = width;
    w->mask = mask;
}

/* The lanes from `start` that are below `end`, or NULL if the axis always fills them. */
static lks_ll lanes_before(const product *p, int axis, int64_t unit, lks_ll start, lks_ll end, int width) {
    if (lks_extent_divides(&p->w->kernel->axes[axis], unit)) return NULL;
    return lks_ll_first_lanes(p->w, lks_ll_sub(p->w, end, lks_ll_min(p->w, start, end)), width);
}

/* A square of registers, by swapping ever larger blocks. */
static void transpose(lks_writer *w, lks_ll *rows, int lanes) {
    lks_ll *picks = LKS_NEW(w->arena, lks_ll, lanes);
    for (int block = 1; block < lanes; block *= 2) {
        lks_ll orders[2];
        for (int k = 0; k < 2; k++) {
            for (int i = 0; i < lanes; i++)
                picks[i] = LLVMConstInt(w->i32, (unsigned)((i & block ? lanes + i - block : i) + k * block), false);
            orders[k] = LLVMConstVector(picks, (unsigned)lanes);
        }
        for (int i = 0; i < lanes; i++) {
            if (i & block) continue;
            lks_ll upper = rows[i], lower = rows[i + block];
            rows[i] = LLVMBuildShuffleVector(w->b, upper, lower, orders[0], "");
            rows[i + block] = LLVMBuildShuffleVector(w->b, upper, lower, orders[1], "");
        }
    }
}

static lks_ll load_right(const product *p, lks_ll column, int vector_axis, lks_ll mask) {
    lks_writer *w = p->w;
    lks_open_scope(w);
    lks_bind_axis(w, p->t->column_axis, column);
    set_vectors(w, vector_axis, p->t->lanes, mask);
    lks_ll loaded = lks_ll_splat(w, lks_emit_expr(w, p->t->right.load), p->t->lanes);
    set_vectors(w, -1, 1, NULL);
    lks_close_scope(w);
    return loaded;
}

static void pack_straight(const product *p) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll_loop loops[LKS_MAX_AXES];
    for (int i = 0; i < p->depth_count; i++) loops[i] = begin_depth(p, p->depth_axes[i], 1);
    const lks_ll_loop tile = lks_begin_loop(w, p->first_tile, p->end_tile, 1);
    for (int64_t lane = 0; lane < p->columns; lane += t->lanes) {
        lks_ll column = lks_ll_add(w, lks_ll_scale(w, tile.counter, p->columns), number(p, lane));
        lks_ll mask = lanes_before(p, t->column_axis, p->columns, column, p->column_count, t->lanes);
        lks_ll loaded = load_right(p, column, t->column_axis, mask);
        lks_ll_store(w, loaded, after(p, packed_address(p, tile.counter), lane), NULL);
    }
    lks_end_loop(w, &tile);
    for (int i = p->depth_count; i-- > 0;) lks_end_loop(w, &loops[i]);
}

/* Columns past the end repeat the last one; their sums are never used. */
static void pack_transposed(const product *p) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    const int along = t->transposed_axis;
    const bool ragged = !lks_extent_divides(&w->kernel->axes[t->column_axis], p->columns);
    const lks_ll_loop tile = lks_begin_loop(w, p->first_tile, p->end_tile, 1);
    const lks_ll_loop lane = lks_begin_loop(w, number(p, 0), number(p, p->columns), t->lanes);
    lks_ll first = lks_ll_add(w, lks_ll_scale(w, tile.counter, p->columns), lane.counter),
           *rows = LKS_NEW(w->arena, lks_ll, t->lanes);
    lks_ll_loop loops[LKS_MAX_AXES];
    int open = 0;
    for (int i = 0; i < p->depth_count; i++)
        if (p->depth_axes[i] != along) loops[open++] = begin_depth(p, p->depth_axes[i], 1);
    loops[open++] = begin_depth(p, along, t->lanes);
    lks_ll mask = lanes_before(p, along, t->lanes, w->counters[along], depth_end(p, along), t->lanes);
    for (int i = 0; i < t->lanes; i++) {
        lks_ll column = lks_ll_add(w, first, number(p, i));
        rows[i] = load_right(p, ragged ? lks_ll_min(w, column, lks_ll_sub(w, p->column_count, number(p, 1))) : column,
                             along, mask);
    }
    transpose(w, rows, t->lanes);
    lks_ll packed = lks_ll_advance(w, p->element, packed_address(p, tile.counter), lane.counter);
    for (int i = 0; i < t->lanes; i++) lks_ll_store(w, rows[i], after(p, packed, i * t->packed_strides[along]), NULL);
    while (open-- > 0) lks_end_loop(w, &loops[open]);
    lks_end_loop(w, &lane);
    lks_end_loop(w, &tile);
}

static void add_outer_product(const product *p, const lks_ll *sums, int rows, lks_ll left, lks_ll right) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll *columns = LKS_NEW(w->arena, lks_ll, t->vectors);
    LLVMTypeRef vector = p->vector;
    for (int v = 0; v < t->vectors; v++)
        columns[v] = lks_ll_load(w, vector, after(p, right, (int64_t)v * t->lanes), NULL);
    for (int r = 0; r < rows; r++) {
        lks_ll scalar = lks_ll_load(w, p->element, after(p, left, r ? r * t->left.strides[t->row_axis] : 0), NULL);
        lks_ll row = lks_ll_splat(w, scalar, t->lanes);
        for (int v = 0; v < t->vectors; v++) {
            lks_ll sum = sums[r * t->vectors + v], args[] = {row, columns[v], LLVMBuildLoad2(w->b, vector, sum, "")};
            LLVMBuildStore(w->b, lks_ll_intrinsic(w, "llvm.fmuladd", &vector, 1, args, 3), sum);
        }
    }
}

static lks_ll factor_address(const product *p, const lks_factor *factor) {
    return lks_emit_address(p->w, (int)factor->load->number, factor->load->args[0]);
}

static void sum_tile(const product *p, lks_ll tile, lks_ll kept, int rows) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    const int count = rows * t->vectors, last = p->depth_axes[p->depth_count - 1], unroll = t->unroll;
    lks_ll *sums = LKS_NEW(w->arena, lks_ll, count);
    lks_ll so_far = t->depth_block ? pick(p, LLVMBuildIsNull(w->b, p->depth_begin, ""), w->zeros, kept) : NULL;
    for (int i = 0; i < count; i++) {
        sums[i] = lks_ll_variable(w, p->vector);
        LLVMBuildStore(w->b,
                       so_far ? lks_ll_load(w, p->vector, after(p, so_far, (int64_t)i * t->lanes), NULL)
                              : LLVMConstNull(p->vector),
                       sums[i]);
    }
    lks_open_scope(w);
    lks_bind_axis(w, t->row_axis, p->first_row);
    lks_bind_axis(w, t->column_axis, lks_ll_scale(w, tile, p->columns));
    lks_ll_loop loops[LKS_MAX_AXES];
    for (int i = 0; i < p->depth_count; i++)
        loops[i] = begin_depth(p, p->depth_axes[i], p->depth_axes[i] == last ? unroll : 1);
    lks_ll left = factor_address(p, &t->left),
           right = t->packed ? packed_address(p, tile) : factor_address(p, &t->right);
    const int64_t right_stride = (t->packed ? t->packed_strides : t->right.strides)[last];
    for (int k = 0; k < unroll; k++)
        add_outer_product(p, sums, rows, after(p, left, k * t->left.strides[last]), after(p, right, k * right_stride));
    for (int i = p->depth_count; i-- > 0;) lks_end_loop(w, &loops[i]);
    lks_close_scope(w);
    for (int i = 0; i < count; i++)
        lks_ll_store(w, LLVMBuildLoad2(w->b, p->vector, sums[i], ""), after(p, kept, (int64_t)i * t->lanes), NULL);
}

/* Runs the epilogue on the sums at `address`, with the row and column bound. */
static void store_vector(const product *p, lks_ll address, lks_ll mask) {
    lks_writer *w = p->w;
    set_vectors(w, w->schedule->vector_axis, w->schedule->width, mask);
    w->scope->sweeps = 1;
    w->results[0] = lks_ll_load(w, lks_ll_vector(p->element, w->width), address, NULL);
    lks_emit_stores(w, 1);
    set_vectors(w, -1, 1, NULL);
}

static lks_ll columns_in(const product *p, lks_ll first) {
    if (lks_extent_divides(&p->w->kernel->axes[p->t->column_axis], p->columns)) return number(p, p->columns);
    return lks_ll_min(p->w, number(p, p->columns), lks_ll_sub(p->w, p->column_count, first));
}

static void finish_by_columns(const product *p, lks_ll first, lks_ll kept, lks_ll rows) {
    lks_writer *w = p->w;
    const int width = w->schedule->width;
    lks_ll columns = columns_in(p, first);
    const lks_ll_loop row = lks_begin_loop(w, p->done_rows, rows, 1);
    lks_bind_axis(w, p->t->row_axis, lks_ll_add(w, p->first_row, row.counter));
    const lks_ll_loop lane = lks_begin_loop(w, number(p, 0), columns, width);
    lks_bind_axis(w, p->t->column_axis, lks_ll_add(w, first, lane.counter));
    store_vector(
        p, lks_ll_advance(w, p->element, kept, lks_ll_add(w, lks_ll_scale(w, row.counter, p->columns), lane.counter)),
        lanes_before(p, p->t->column_axis, width, lane.counter, columns, width));
    lks_end_loop(w, &lane);
    lks_end_loop(w, &row);
}

static void finish_by_rows(const product *p, lks_ll first, lks_ll kept, lks_ll rows) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll columns = columns_in(p, first), turned = scratch_at(p, t->turn_offset),
           *square = LKS_NEW(w->arena, lks_ll, t->lanes);
    lks_ll done = lks_ll_first_lanes(w, p->done_rows, t->lanes);
    lks_ll mask = LLVMBuildAnd(w->b, lks_ll_first_lanes(w, rows, t->lanes), LLVMBuildNot(w->b, done, ""), "");
    const lks_ll_loop lane = lks_begin_loop(w, number(p, 0), columns, t->lanes);
    lks_ll corner = lks_ll_advance(w, p->element, kept, lane.counter);
    for (int r = 0; r < t->lanes; r++)
        square[r] =
            r < t->rows ? lks_ll_load(w, p->vector, after(p, corner, r * p->columns), NULL) : LLVMConstNull(p->vector);
    transpose(w, square, t->lanes);
    for (int i = 0; i < t->lanes; i++) lks_ll_store(w, square[i], after(p, turned, (int64_t)i * t->lanes), NULL);
    const lks_ll_loop column =
        lks_begin_loop(w, number(p, 0), lks_ll_min(w, number(p, t->lanes), lks_ll_sub(w, columns, lane.counter)), 1);
    lks_bind_axis(w, t->row_axis, p->first_row);
    lks_bind_axis(w, t->column_axis, lks_ll_add(w, lks_ll_add(w, first, lane.counter), column.counter));
    store_vector(p, lks_ll_advance(w, p->element, turned, lks_ll_scale(w, column.counter, t->lanes)), mask);
    lks_end_loop(w, &column);
    lks_end_loop(w, &lane);
}

static void run_row_of_tiles(product *p, lks_ll ordinal, lks_ll row_tile) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll rows = pick(p, p->has_full_tiles, number(p, t->rows), number(p, 1)),
           start = LLVMBuildNSWMul(w->b, row_tile, rows, "");
    p->first_row = lks_ll_min(w, start, lks_ll_sub(w, p->row_count, rows));
    p->done_rows = lks_ll_sub(w, start, p->first_row);
    const lks_ll_loop tile = lks_begin_loop(w, p->first_tile, p->end_tile, 1);
    lks_ll kept = scratch_at(p, t->sums_offset);
    if (t->depth_block) {
        lks_ll earlier =
            lks_ll_add(w, lks_ll_scale(w, ordinal, t->panel_tiles), lks_ll_sub(w, tile.counter, p->first_tile));
        kept =
            lks_ll_advance(w, p->element, kept, lks_ll_scale(w, LLVMBuildNSWMul(w->b, earlier, rows, ""), p->columns));
    }
    LLVMBasicBlockRef skipped = lks_begin_if(w, p->has_full_tiles);
    sum_tile(p, tile.counter, kept, t->rows);
    if (!LLVMIsConstant(p->has_full_tiles)) {
        skipped = lks_begin_else(w, skipped);
        sum_tile(p, tile.counter, kept, 1);
    }
    lks_end_if(w, skipped);
    lks_ll is_last = LLVMBuildICmp(w->b, LLVMIntEQ, p->depth_end, extent(p, p->depth_axes[0]), "");
    skipped = lks_begin_if(w, is_last);
    (t->turned ? finish_by_rows : finish_by_columns)(p, lks_ll_scale(w, tile.counter, p->columns), kept, rows);
    lks_end_if(w, skipped);
    lks_end_loop(w, &tile);
}

static void run_panel(product *p, lks_ll first_row, lks_ll end_row, lks_ll row_tiles) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll depth = extent(p, p->depth_axes[0]), one = number(p, 1);
    /* Without any depth there is still one block, whose sums are 0. */
    const lks_ll_loop block =
        lks_begin_loop(w, number(p, 0), t->depth_block ? pick(p, lks_ll_less(w, depth, one), one, depth) : one,
                       t->depth_block ? t->depth_block : 1);
    p->depth_begin = block.counter;
    p->depth_end =
        t->depth_block ? lks_ll_min(w, lks_ll_add(w, block.counter, number(p, t->depth_block)), depth) : depth;
    if (t->packed) (t->transposed_axis < 0 ? pack_straight : pack_transposed)(p);
    const lks_ll_loop row = lks_begin_loop(w, first_row, end_row, 1);
    run_row_of_tiles(p, row.counter, bind_digits(p, row.counter, t->row_axes, row_tiles));
    lks_end_loop(w, &row);
    lks_end_loop(w, &block);
}

void lks_emit_product(lks_writer *w) {
    const lks_tiling *t = w->schedule->tiling;
    product state = {.w = w,
                     .t = t,
                     .element = lks_ll_type(w, t->left.load->dtype),
                     .columns = (int64_t)t->vectors * t->lanes},
            *p = &state;
    set_vectors(w, -1, 1, NULL);
    for (int i = 0; i < w->kernel->axis_count; i++)
        if (w->kernel->axes[i].inner) p->depth_axes[p->depth_count++] = i;
    p->vector = lks_ll_vector(p->element, t->lanes);
    p->scratch = LKS_THREAD_FIELD(w, w->pointer, scratch);
    p->row_count = extent(p, t->row_axis);
    p->column_count = extent(p, t->column_axis);
    p->has_full_tiles = t->rows == 1 ? LLVMConstAllOnes(w->i1) : lks_ll_less(w, number(p, t->rows - 1), p->row_count);
    lks_ll row_tiles = pick(p, p->has_full_tiles, lks_ll_divide_up(w, p->row_count, t->rows), p->row_count);
    lks_ll rows = LLVMBuildNSWMul(w->b, row_tiles, count_points(p, t->row_axes), "");
    lks_ll tiles = lks_ll_divide_up(w, p->column_count, p->columns),
           panels = lks_ll_divide_up(w, tiles, t->panel_tiles);
    lks_ll begin = NULL, end = NULL;
    lks_emit_share(w,
                   LLVMBuildNSWMul(w->b, LLVMBuildNSWMul(w->b, panels, rows, ""), count_points(p, t->batch_axes), ""),
                   &begin, &end);
    lks_return_unless(w, lks_ll_less(w, begin, end), LLVMConstAllOnes(w->i1));
    lks_ll last_panel = LLVMBuildUDiv(w->b, lks_ll_sub(w, end, number(p, 1)), rows, "");
    const lks_ll_loop panel =
        lks_begin_loop(w, LLVMBuildUDiv(w->b, begin, rows, ""), lks_ll_add(w, last_panel, number(p, 1)), 1);
    lks_ll passed = LLVMBuildNSWMul(w->b, panel.counter, rows, "");
    p->first_tile = lks_ll_scale(w, bind_digits(p, panel.counter, t->batch_axes, panels), t->panel_tiles);
    p->end_tile = lks_ll_min(w, lks_ll_add(w, p->first_tile, number(p, t->panel_tiles)), tiles);
    run_panel(p, lks_ll_sub(w, begin, lks_ll_min(w, begin, passed)), lks_ll_min(w, lks_ll_sub(w, end, passed), rows),
              row_tiles);
    lks_end_loop(w, &panel);
}
