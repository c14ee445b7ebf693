/* Tiles of AMX. Each of its eight registers has 16 rows of 64 bytes: 16 by 16 sums, 32 terms of 16 rows, or 16 pairs of
 * terms of 16 columns. The sums take the first registers, the left factor the next, and then the right. Both factors
 * are packed to whole registers, so one configuration serves the edges and short calls too. */
#include "backends/cpu/llvm/product.h"

enum { REGISTERS = 8, REGISTER_ROWS = 16, ROW_BYTES = 64 };

static void call(const product *p, const char *name, lks_ll *args, int count) {
    lks_ll_intrinsic(p->w, lks_format(p->w->arena, "llvm.x86.%s", name), NULL, 0, args, count);
}

static lks_ll tmm(const product *p, int which) {
    return LLVMConstInt(p->w->i8, (unsigned)which, false);
}

static void move(const product *p, const char *name, int which, lks_ll address, int64_t row_bytes) {
    call(p, name, (lks_ll[]){tmm(p, which), address, number(p, row_bytes)}, 3);
}

void lks_configure_amx(const product *p) {
    enum { PALETTE_AT = 0, ROW_BYTES_AT = 16, ROWS_AT = 48 };
    char bytes[64] = {[PALETTE_AT] = 1};
    for (int i = 0; i < REGISTERS; i++) {
        bytes[ROW_BYTES_AT + 2 * i] = ROW_BYTES;
        bytes[ROWS_AT + i] = REGISTER_ROWS;
    }
    lks_ll value = LLVMConstStringInContext(p->w->context, bytes, sizeof bytes, true);
    lks_ll configuration = LLVMAddGlobal(p->w->module, LLVMTypeOf(value), "tile_configuration");
    LLVMSetInitializer(configuration, value);
    LLVMSetGlobalConstant(configuration, true);
    LLVMSetLinkage(configuration, LLVMPrivateLinkage);
    call(p, "ldtilecfg", &configuration, 1);
}

/* Else the system would save the registers at each switch of threads, and the core could not sleep deeply. */
void lks_release_amx(const product *p) {
    call(p, "tilerelease", NULL, 0);
}

/* Between the rows of the sums in memory. With runs, the kept ones are the totals, so a run needs room of its own. */
static int64_t sums_stride(const product *p) {
    return p->order->runs.length ? p->columns : p->t->kept_stride;
}

void lks_place_amx_sums(const product *p, const tile_state *tile) {
    lks_ll first = tile->kept;
    if (p->order->runs.length) first = lks_ll_variable(p->w, LLVMArrayType2(p->vector, (uint64_t)tile->count));
    for (int i = 0; i < tile->count; i++)
        tile->sums[i] =
            after(p, first, i / p->t->vectors * sums_stride(p) + (int64_t)(i % p->t->vectors) * p->t->lanes);
}

void lks_clear_amx_sums(const product *p, const tile_state *tile) {
    for (int i = 0; i < tile->count / REGISTER_ROWS; i++) call(p, "tilezero", (lks_ll[]){tmm(p, i)}, 1);
}

/* The registers are not renamed, so each is loaded just before its first use, while others are still being read. */
void lks_add_amx_step(const product *p, const tile_state *tile, const tile_step *step) {
    const int vectors = p->t->vectors, group = p->t->multiplier.group;
    const int left = tile->count / REGISTER_ROWS, right = left + tile->rows / REGISTER_ROWS;
    for (int r = 0; r < tile->rows / REGISTER_ROWS; r++) {
        move(p, "tileloadd64", left + r, after_terms(p, step->left, step->row_stride * REGISTER_ROWS * r), ROW_BYTES);
        for (int v = 0; v < vectors; v++) {
            if (r == 0)
                move(p, "tileloadd64", right + v, after_terms(p, step->right, (int64_t)v * p->t->lanes * group),
                     (int64_t)vectors * ROW_BYTES);
            call(p, "tdpbf16ps", (lks_ll[]){tmm(p, r * vectors + v), tmm(p, left + r), tmm(p, right + v)}, 3);
        }
    }
}

void lks_settle_amx_sums(const product *p, const tile_state *tile) {
    const int vectors = p->t->vectors;
    for (int i = 0; i < tile->count / REGISTER_ROWS; i++)
        move(p, "tilestored64", i, tile->sums[i / vectors * REGISTER_ROWS * vectors + i % vectors],
             sums_stride(p) * (int64_t)sizeof(float));
}
