/* Tiles of Arm's bfmmla. It takes four terms of two rows and of two columns, and adds to their 2 by 2 sums in one
 * register. So until a run is settled, the two variables of a pair of rows hold the left and the right half of both. */
#include "backends/cpu/llvm/product.h"

enum { PAIR_TERMS = 8 }; /* of two rows or columns */

static lks_ll load_pair(const product *p, lks_ll first, int pair) {
    LLVMTypeRef type = lks_ll_vector(LLVMBFloatTypeInContext(p->w->context), PAIR_TERMS);
    return lks_ll_load(p->w, type, after_terms(p, first, (int64_t)pair * PAIR_TERMS), NULL);
}

void lks_add_mmla_step(const product *p, const tile_state *tile, const tile_step *step) {
    lks_writer *w = p->w;
    const int vectors = p->t->vectors;
    lks_ll *columns = LKS_NEW(w->arena, lks_ll, 2LL * vectors);
    for (int c = 0; c < 2 * vectors; c++) columns[c] = load_pair(p, step->right, c);
    for (int r = 0; r < tile->rows; r += 2) {
        lks_ll rows = load_pair(p, step->left, r / 2);
        for (int c = 0; c < 2 * vectors; c++) {
            lks_ll at = tile->sums[(r + c % 2) * vectors + c / 2];
            lks_ll args[] = {LLVMBuildLoad2(w->b, p->vector, at, ""), rows, columns[c]};
            LLVMBuildStore(w->b, lks_ll_intrinsic(w, "llvm.aarch64.neon.bfmmla", NULL, 0, args, LKS_COUNT(args)), at);
        }
    }
}

void lks_settle_mmla_sums(const product *p, const tile_state *tile) {
    lks_writer *w = p->w;
    LLVMTypeRef halves = lks_ll_vector(w->i64, 2);
    for (int r = 0; r < tile->rows; r += 2) {
        for (int v = 0; v < p->t->vectors; v++) {
            lks_ll at[2], square[2];
            for (int i = 0; i < 2; i++) {
                at[i] = tile->sums[(r + i) * p->t->vectors + v];
                square[i] = LLVMBuildBitCast(w->b, LLVMBuildLoad2(w->b, p->vector, at[i], ""), halves, "");
            }
            lks_transpose_square(w, square, 2);
            for (int i = 0; i < 2; i++) LLVMBuildStore(w->b, LLVMBuildBitCast(w->b, square[i], p->vector, ""), at[i]);
        }
    }
}
