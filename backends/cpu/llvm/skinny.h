/* What the forms of a skinny product share: see skinny.c. */
#ifndef LKS_BACKENDS_CPU_LLVM_SKINNY_H
#define LKS_BACKENDS_CPU_LLVM_SKINNY_H

#include "backends/cpu/llvm/emit.h"

typedef struct {
    lks_writer *w;
    const lks_skinny *s;
    const lks_product *product;
    const lks_sum_order *order;
    lks_ll rows, depth;
    lks_ll first_column, columns; /* of the band */
    /* Where the loops are. */
    lks_ll first_row, column, first_term;
    lks_ll *sums; /* a variable for each dot product */
    lks_ll *left; /* or else the elements that are multiplied by the band: so many `terms` of each row */
    int terms;
} skinny;

/* squares.c. Once the rows are copied, the second gives the band's sums of one run, for a tile of them. */
void lks_copy_rows(const skinny *k);
void lks_sum_squares(skinny *k, lks_ll begin, lks_ll end);

static inline lks_ll plus(const skinny *k, lks_ll x, int64_t y) {
    return lks_ll_add(k->w, x, lks_ll_index(k->w, y));
}

static inline lks_ll extent(const skinny *k, int axis) {
    return lks_emit_expr(k->w, k->w->kernel->axes[axis].extent);
}

/* Binds the axes to the digits of `ordinal`. */
static inline void bind_point(const skinny *k, uint32_t axes, lks_ll ordinal) {
    for (int axis = lks_last_axis(axes); axis >= 0; axis = lks_last_axis(axes)) {
        axes &= ~LKS_AXIS_BIT(axis);
        lks_bind_axis(k->w, axis, axes ? LLVMBuildURem(k->w->b, ordinal, extent(k, axis), "") : ordinal);
        if (axes) ordinal = LLVMBuildUDiv(k->w->b, ordinal, extent(k, axis), "");
    }
}

static inline LLVMTypeRef vector_of(const skinny *k, lks_dtype dtype) {
    return lks_ll_vector(lks_ll_type(k->w, dtype), k->s->lanes);
}

/* The sums of a run, those of a stretch, and the totals. */
typedef enum { RUN, STRETCH, TOTAL } level;

static inline lks_dtype type_at(const skinny *k, level at) {
    return at == TOTAL ? k->product->total_dtype : k->product->dtype;
}

/* They lie row by row. `column` counts within the band. */
static inline lks_ll in_scratch(const skinny *k, level at, lks_ll row, lks_ll column) {
    lks_writer *w = k->w;
    const int64_t offsets[] = {0, k->s->stretches_offset, k->s->totals_offset};
    return lks_ll_advance(w, lks_ll_type(w, type_at(k, at)),
                          lks_ll_advance(w, w->i8, w->scratch, lks_ll_index(w, offsets[at])),
                          lks_ll_add(w, lks_ll_scale(w, row, k->s->band), column));
}

static inline lks_ll multiply_add(const skinny *k, lks_ll x, lks_ll y, lks_ll sum) {
    return lks_emit_arithmetic(k->w, LKS_EXPR_FMA, k->product->dtype, (lks_ll[]){x, y, sum});
}

/* Adds a vector of sums to one of that type. */
static inline void add_to(const skinny *k, lks_dtype dtype, lks_ll total, lks_ll sum) {
    lks_writer *w = k->w;
    LLVMTypeRef wide = vector_of(k, dtype);
    lks_ll args[] = {lks_ll_load(w, wide, total, NULL),
                     LLVMBuildFPCast(w->b, lks_ll_load(w, vector_of(k, k->product->dtype), sum, NULL), wide, "")};
    lks_ll_store(w, lks_emit_arithmetic(w, LKS_EXPR_ADD, dtype, args), total, NULL);
}

static inline void clear(const skinny *k, lks_dtype dtype, lks_ll address) {
    lks_ll_store(k->w, LLVMConstNull(vector_of(k, dtype)), address, NULL);
}

static inline lks_ll within(const skinny *k, lks_ll position, lks_ll count) {
    return lks_ll_min(k->w, position, plus(k, count, -1));
}

static inline lks_ll_loop begin_rows(skinny *k, int step) {
    const lks_ll_loop loop = lks_begin_loop(k->w, lks_ll_index(k->w, 0), k->rows, step);
    k->first_row = loop.counter;
    return loop;
}

#endif
