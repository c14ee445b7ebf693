/* What the parts of a tiled product share: product.c has its loops, multiply.c their innermost step, runs.c adds up the
 * runs of the depth, pack.c copies the factors to the scratch, and prefetch.c asks for memory before it is needed. */
#ifndef LKS_BACKENDS_CPU_LLVM_PRODUCT_H
#define LKS_BACKENDS_CPU_LLVM_PRODUCT_H

#include "backends/cpu/llvm/emit.h"

typedef struct {
    lks_writer *w;
    const lks_tiling *t;
    const lks_sum_order *order;
    LLVMTypeRef element, vector; /* of sums */
    LLVMTypeRef term;            /* a factor's element, as the multiplier takes it */
    int64_t columns;             /* of a tile */
    int depth_axes[LKS_MAX_AXES], depth_count;
    lks_ll row_count, column_count;
    lks_ll has_full_tiles; /* if not, the call is short for a left factor in place, and tiles have one row */
    /* Where the loops are. */
    lks_ll first_tile, end_tile, depth_begin, depth_end, first_row;
    lks_ll done_rows, rows;        /* the strip's epilogue skips the first, and stops at the second */
    lks_ll goes_on;                /* this thread has another panel */
    lks_ll first_strip, end_strip; /* the rows of tiles whose left factor is packed, or else all of this thread's */
    struct {
        lks_ll slots, next, end; /* variables */
        lks_ll last;             /* the slot past the addresses */
        int64_t most, each;      /* lines for a tile, and for a trip of its loop */
    } queue;                     /* of the lines that the tile's loop prefetches */
} product;

/* A tile on its way through one block of the depth. */
typedef struct {
    lks_ll strip, number, kept;
    lks_ll *sums; /* the address of each vector of them, row by row */
    int rows, count;
} tile_state;

/* Where a step's terms are, for the tile's first row and column. */
typedef struct {
    lks_ll left, right;
    int64_t row_stride;
    int terms; /* fewer than the multiplier's only at the end of a factor that is read in place */
} tile_step;

/* multiply.c. A run clears the sums, takes its steps and settles them; only then does `sums` have them row by row. */
void lks_place_sums(const product *p, const tile_state *tile);
void lks_clear_sums(const product *p, const tile_state *tile);
void lks_add_step(const product *p, const tile_state *tile, const tile_step *step);
void lks_settle_sums(const product *p, const tile_state *tile);

/* The same for the matrix units, in mmla.c and amx.c. */
void lks_add_mmla_step(const product *p, const tile_state *tile, const tile_step *step);
void lks_settle_mmla_sums(const product *p, const tile_state *tile);
void lks_place_amx_sums(const product *p, const tile_state *tile);
void lks_clear_amx_sums(const product *p, const tile_state *tile);
void lks_add_amx_step(const product *p, const tile_state *tile, const tile_step *step);
void lks_settle_amx_sums(const product *p, const tile_state *tile);
/* Before a kernel's first tile, and after its last. */
void lks_configure_amx(const product *p);
void lks_release_amx(const product *p);

/* runs.c. Around a tile's way through a block of the depth. The second ends the last block, and leaves the totals in
 * the tile's `sums`; the third ends any other. */
void lks_resume_tile(const product *p, const tile_state *tile);
void lks_total_tile(const product *p, const tile_state *tile);
void lks_pause_tile(const product *p, const tile_state *tile);
/* A loop over the runs that meet the depth's axis number `level`. Its body adds the terms from `begin` to `end`. */
typedef struct {
    lks_ll_loop loop;
    lks_ll begin, end;
    lks_ll passed, all; /* the axis's items in all the depth: before this loop, and in total */
} tile_run;
tile_run lks_begin_runs(const product *p, const tile_state *tile, int level);
void lks_end_runs(const product *p, const tile_state *tile, const tile_run *run);

/* pack.c. The first of the strips is number `row_tile` along the row axis. */
void lks_pack_right(const product *p);
void lks_pack_left(const product *p, lks_ll row_tile);
/* Where the loops' current depth is, in the right factor's tile or the left one's strip. */
lks_ll lks_packed_right(const product *p, lks_ll tile);
lks_ll lks_packed_left(const product *p, lks_ll strip);
/* `width` elements, `stride` apart, in the multiplier's type. Those past a `count` that is not NULL are zeros. */
lks_ll lks_load_factor(const product *p, const lks_product_operand *factor, lks_ll address, int64_t stride, int width,
                       lks_ll count);
/* One vector that takes a lane from each in turn. It overwrites the list, whose length is a power of 2. */
lks_ll lks_interleave(lks_writer *w, lks_ll *vectors, int count);

/* prefetch.c: before tile `tile` of strip `strip`, whose sums are `kept`. The thread's strips in this panel begin at
 * `first`. */
void lks_prefetch_for(product *p, lks_ll first, lks_ll strip, lks_ll tile, lks_ll kept);
/* In each trip of that tile's loop. */
void lks_prefetch_some(const product *p);

static inline lks_ll number(const product *p, int64_t value) {
    return lks_ll_index(p->w, value);
}

static inline lks_ll extent(const product *p, int axis) {
    return axis < 0 ? number(p, 1) : lks_emit_expr(p->w, p->w->kernel->axes[axis].extent);
}

static inline lks_ll after(const product *p, lks_ll address, int64_t elements) {
    return lks_ll_advance(p->w, p->element, address, number(p, elements));
}

static inline lks_ll after_terms(const product *p, lks_ll address, int64_t terms) {
    return lks_ll_advance(p->w, p->term, address, number(p, terms));
}

static inline lks_ll in_factor(const product *p, const lks_product_operand *factor, lks_ll address, lks_ll elements) {
    return lks_ll_advance(p->w, lks_ll_type(p->w, factor->dtype), address, elements);
}

static inline lks_ll scratch_at(const product *p, int64_t bytes) {
    return lks_ll_advance(p->w, p->w->i8, p->w->scratch, number(p, bytes));
}

/* The totals that go with the sums at `kept`. Only wider ones need a place of their own. */
static inline lks_ll totals_for(const product *p, lks_ll kept) {
    lks_writer *w = p->w;
    if (!w->kernel->sum.widened) return kept;
    lks_ll bytes = LLVMBuildPtrDiff2(w->b, w->i8, kept, scratch_at(p, p->t->sums_offset), "");
    return lks_ll_advance(w, w->i8, scratch_at(p, p->t->totals_offset), lks_ll_scale(w, bytes, 2));
}

/* And those of a run that goes on in the next block of the depth. */
static inline lks_ll carried_for(const product *p, lks_ll kept) {
    return lks_ll_advance(p->w, p->w->i8, kept, number(p, p->t->carried_offset - p->t->sums_offset));
}

/* A strip's sums are kept row by row. */
static inline lks_ll kept_vector(const product *p, LLVMTypeRef element, lks_ll kept, int position) {
    const int64_t row = position / p->t->vectors, vector = position % p->t->vectors;
    return lks_ll_advance(p->w, element, kept, number(p, row * p->t->kept_stride + vector * p->t->lanes));
}

static inline lks_ll pick(const product *p, lks_ll condition, lks_ll x, lks_ll y) {
    return LLVMBuildSelect(p->w->b, condition, x, y, "");
}

static inline lks_ll is_last_block(const product *p) {
    return LLVMBuildICmp(p->w->b, LLVMIntEQ, p->depth_end, extent(p, p->depth_axes[0]), "");
}

static inline int last_depth_axis(const product *p) {
    return p->depth_axes[p->depth_count - 1];
}

static inline lks_ll depth_begin(const product *p, int axis) {
    return axis == p->depth_axes[0] ? p->depth_begin : number(p, 0);
}

static inline lks_ll depth_end(const product *p, int axis) {
    return axis == p->depth_axes[0] ? p->depth_end : extent(p, axis);
}

static inline lks_ll_loop begin_depth(const product *p, int axis, int64_t step) {
    const lks_ll_loop loop = lks_begin_loop(p->w, depth_begin(p, axis), depth_end(p, axis), step);
    lks_bind_axis(p->w, axis, loop.counter);
    return loop;
}

static inline void set_vectors(lks_writer *w, int axis, int width, lks_ll mask) {
    w->vector_axis = axis;
    w->width = width;
    w->mask = mask;
}

static inline lks_ll factor_address(const product *p, const lks_product_operand *factor) {
    return lks_emit_address(p->w, factor->buffer, factor->offset);
}

#endif
