/* Conversions between f32 and the half types, by the CPU's instructions where those give what the formulas do. */
#include "backends/cpu/llvm/emit.h"
#include "backends/kernel/arithmetic.h"

enum { BF16_LANES = 16, MOST_LOOKED_BACK = 6 /* expressions; bounds the search */ };

/* Whether `x` is never subnormal, as no result of arithmetic is outside exact mode. */
static bool is_flushed(const lks_writer *w, lks_expr x, int budget) {
    if (budget == 0 || w->kernel->pool->exact) return false;
    switch (x->op) {
    case LKS_EXPR_ADD:
    case LKS_EXPR_SUB:
    case LKS_EXPR_MUL:
    case LKS_EXPR_DIV:
    case LKS_EXPR_FMA:
    case LKS_EXPR_SQRT:
    case LKS_EXPR_CAST: return true;
    case LKS_EXPR_CONSTANT: return x->number == 0 && lks_place_in_table(w->kernel, x) < 0;
    case LKS_EXPR_STATE: return w->kernel->accumulators.items[x->number].merge->op == LKS_EXPR_ADD;
    case LKS_EXPR_NEG:
    case LKS_EXPR_ABS:
    case LKS_EXPR_CONVERT: return is_flushed(w, x->args[0], budget - 1);
    case LKS_EXPR_WHERE: return is_flushed(w, x->args[1], budget - 1) && is_flushed(w, x->args[2], budget - 1);
    default: return false;
    }
}

static lks_ll lanes_of(lks_writer *w, lks_ll x, lks_ll y, int first, int count) {
    return LLVMBuildShuffleVector(w->b, x, y, lks_ll_ramp(w, w->i32, first, 1, count), "");
}

static lks_ll round_to_bf16(lks_writer *w, lks_ll x) {
    const int width = lks_ll_width(x);
    LLVMTypeRef bits = lks_ll_vector(lks_ll_type(w, LKS_BF16), width);
    if (width == BF16_LANES)
        return LLVMBuildBitCast(w->b, lks_ll_intrinsic(w, "llvm.x86.avx512bf16.cvtneps2bf16.512", NULL, 0, &x, 1), bits,
                                "");
    lks_ll parts[] = {lanes_of(w, x, x, width / 2, width / 2), lanes_of(w, x, x, 0, width / 2)};
    if (width > 2 * BF16_LANES) return lanes_of(w, round_to_bf16(w, parts[1]), round_to_bf16(w, parts[0]), 0, width);
    return LLVMBuildBitCast(w->b, lks_ll_intrinsic(w, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", NULL, 0, parts, 2), bits,
                            "");
}

/* The fence keeps LLVM from doing the arithmetic around a conversion in f16. */
static lks_ll convert_f16(lks_writer *w, lks_ll x, lks_dtype to) {
    const int width = lks_ll_width(x);
    LLVMTypeRef half = lks_ll_vector(LLVMHalfTypeInContext(w->context), width);
    LLVMTypeRef wide = lks_ll_vector(lks_ll_type(w, LKS_F32), width);
    if (to == LKS_F32) x = LLVMBuildFPExt(w->b, LLVMBuildBitCast(w->b, x, half, ""), wide, "");
    x = lks_ll_intrinsic(w, "llvm.arithmetic.fence", &wide, 1, &x, 1);
    if (to == LKS_F32) return x;
    return LLVMBuildBitCast(w->b, LLVMBuildFPTrunc(w->b, x, half, ""), lks_ll_vector(lks_ll_type(w, to), width), "");
}

lks_ll lks_emit_conversion(lks_writer *w, lks_expr x) {
    const lks_cpu *cpu = w->schedule->cpu;
    const lks_expr source = x->args[0];
    lks_ll value = lks_emit_expr(w, source);
    if (cpu->converts_f16 && (x->dtype == LKS_F16 || source->dtype == LKS_F16)) return convert_f16(w, value, x->dtype);
    /* The instruction would take a subnormal number for 0. */
    if (x->dtype == LKS_BF16 && (cpu->bf16 == LKS_BF16_DOT || cpu->bf16 == LKS_BF16_AMX) &&
        lks_ll_width(value) >= BF16_LANES && is_flushed(w, source, MOST_LOOKED_BACK))
        return round_to_bf16(w, value);
    return lks_emit_expr(w, x->args[1]);
}

lks_ll lks_emit_cast(lks_writer *w, lks_ll value, lks_dtype from, lks_dtype to) {
    if (from == to) return value;
    lks_exprs pool = {.known.arena = w->arena};
    const lks_expr given = lks_intern(&pool, (struct lks_expr_node){.op = LKS_EXPR_INCOMING, .dtype = from});
    const lks_expr wanted = lks_cast_expr(&pool, given, to);
    lks_writer own = *w;
    own.walk = lks_start_walk(w->arena, pool.count);
    own.incoming = &value;
    return lks_emit_expr(&own, wanted);
}
