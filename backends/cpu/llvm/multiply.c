/* One step of a tile: its multiplier's instruction for each register of sums. */
#include "backends/cpu/llvm/product.h"

lks_ll lks_emit_bf16_pairs(lks_writer *w, lks_ll sums, lks_ll x, lks_ll y) {
    LLVMTypeRef pairs = lks_ll_vector(LLVMBFloatTypeInContext(w->context), 2 * lks_ll_width(sums));
    lks_ll args[] = {sums, LLVMBuildBitCast(w->b, x, pairs, ""), LLVMBuildBitCast(w->b, y, pairs, "")};
    return lks_ll_intrinsic(w, "llvm.x86.avx512bf16.dpbf16ps.512", NULL, 0, args, LKS_COUNT(args));
}

/* The step's terms for the columns of register `v`. What is not packed is converted here. */
static lks_ll read_columns(const product *p, const tile_step *step, int v) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    const int group = t->multiplier.group;
    if (t->packed_right.group || lks_lies_in_groups(w->kernel, t))
        return lks_ll_load(w, lks_ll_vector(p->term, t->lanes * group),
                           after_terms(p, step->right, (int64_t)v * t->lanes * group), NULL);
    lks_ll *terms = LKS_NEW(w->arena, lks_ll, group);
    for (int i = 0; i < group; i++) {
        lks_ll offset = number(p, (int64_t)v * t->lanes + i * t->right->strides[last_depth_axis(p)]);
        terms[i] = i < step->terms
                       ? lks_load_factor(p, t->right, in_factor(p, t->right, step->right, offset), 1, t->lanes, NULL)
                       : LLVMConstNull(lks_ll_vector(p->term, t->lanes));
    }
    return lks_interleave(w, terms, group);
}

/* The step's terms for row `r`, in every lane. */
static lks_ll broadcast_row(const product *p, const tile_step *step, int r) {
    lks_writer *w = p->w;
    const bool pair = p->t->multiplier.terms == 2;
    lks_ll terms =
        lks_ll_load(w, step->terms == 2 ? w->i32 : p->term, after_terms(p, step->left, r * step->row_stride), NULL);
    return lks_ll_splat(w, pair ? LLVMBuildZExt(w->b, terms, w->i32, "") : terms, p->t->lanes);
}

/* The step's terms for row `r`, where each column of register `v` has its own. */
static lks_ll read_lanes(const product *p, const tile_step *step, int r, int v) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    const int64_t lane = (int64_t)v * t->lanes;
    lks_ll column = lks_ll_add(w, w->counters[t->column_axis], number(p, lane));
    lks_ll count = lks_extent_divides(&w->kernel->axes[t->column_axis], p->columns)
                       ? NULL
                       : lks_ll_sub(w, p->column_count, lks_ll_min(w, column, p->column_count));
    return lks_load_factor(p, t->left, in_factor(p, t->left, step->left, number(p, r * step->row_stride + lane)), 1,
                           t->lanes, count);
}

static void add_broadcast_step(const product *p, const tile_state *tile, const tile_step *step) {
    lks_writer *w = p->w;
    const lks_tiling *t = p->t;
    lks_ll *columns = LKS_NEW(w->arena, lks_ll, t->vectors);
    for (int v = 0; v < t->vectors; v++) columns[v] = read_columns(p, step, v);
    for (int r = 0; r < tile->rows; r++) {
        lks_ll broadcast = lks_is_lanewise(t) ? NULL : broadcast_row(p, step, r);
        for (int v = 0; v < t->vectors; v++) {
            lks_ll row = broadcast ? broadcast : read_lanes(p, step, r, v);
            lks_ll at = tile->sums[r * t->vectors + v], sums = LLVMBuildLoad2(w->b, p->vector, at, "");
            sums = t->multiplier.unit == LKS_BF16_DOT
                       ? lks_emit_bf16_pairs(w, sums, columns[v], row)
                       : lks_emit_arithmetic(w, LKS_EXPR_FMA, t->multiplier.dtype, (lks_ll[]){row, columns[v], sums});
            LLVMBuildStore(w->b, sums, at);
        }
    }
}

static void place_in_registers(const product *p, const tile_state *tile) {
    for (int i = 0; i < tile->count; i++) tile->sums[i] = lks_ll_variable(p->w, p->vector);
}

static void clear_registers(const product *p, const tile_state *tile) {
    for (int i = 0; i < tile->count; i++) LLVMBuildStore(p->w->b, LLVMConstNull(p->vector), tile->sums[i]);
}

typedef void tile_fn(const product *p, const tile_state *tile);

static const struct {
    tile_fn *place, *clear;
    void (*add_step)(const product *p, const tile_state *tile, const tile_step *step);
    tile_fn *settle;
} units[] = {
    [LKS_NO_BF16_UNIT] = {place_in_registers, clear_registers, add_broadcast_step, NULL},
    [LKS_BF16_DOT] = {place_in_registers, clear_registers, add_broadcast_step, NULL},
    [LKS_BF16_MMLA] = {place_in_registers, clear_registers, lks_add_mmla_step, lks_settle_mmla_sums},
    [LKS_BF16_AMX] = {lks_place_amx_sums, lks_clear_amx_sums, lks_add_amx_step, lks_settle_amx_sums},
};

void lks_place_sums(const product *p, const tile_state *tile) {
    units[p->t->multiplier.unit].place(p, tile);
}

void lks_clear_sums(const product *p, const tile_state *tile) {
    units[p->t->multiplier.unit].clear(p, tile);
}

void lks_add_step(const product *p, const tile_state *tile, const tile_step *step) {
    units[p->t->multiplier.unit].add_step(p, tile, step);
}

void lks_settle_sums(const product *p, const tile_state *tile) {
    if (units[p->t->multiplier.unit].settle) units[p->t->multiplier.unit].settle(p, tile);
}
