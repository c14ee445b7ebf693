/* Expressions, loads and stores. Vectors are explicit, so nothing is left to LLVM's vectoriser. */
#include "backends/cpu/llvm/emit.h"
#include "backends/kernel/index.h"

static bool is_real(lks_dtype dtype) {
    return dtype == LKS_F32 || dtype == LKS_F64;
}

static bool is_signed(lks_dtype dtype) {
    return dtype == LKS_I32 || dtype == LKS_I64;
}

static bool has_lanes(const lks_writer *w, lks_expr x) {
    return w->vector_axis >= 0 && x->axes & LKS_AXIS_BIT(w->vector_axis);
}

static LLVMTypeRef stored_type(const lks_writer *w, lks_dtype dtype) {
    return dtype == LKS_BOOL ? w->i8 : lks_ll_type(w, dtype);
}

static lks_ll number_of(lks_writer *w, lks_expr x) {
    const int place = lks_place_in_table(w->kernel, x);
    return place < 0 ? lks_ll_index(w, x->number) : w->table[place];
}

/* With `first_lane`, the vector axis counts as its first lane. */
static lks_ll add_terms(lks_writer *w, lks_expr x, bool first_lane) {
    if (x->op == LKS_EXPR_AXIS) return w->counters[x->number];
    lks_ll scalars = number_of(w, x), vectors = NULL;
    for (int i = 0; i < x->count; i++) {
        const lks_expr atom = x->args[i];
        const bool ramps = atom->op == LKS_EXPR_AXIS && has_lanes(w, atom);
        lks_ll term = ramps ? w->counters[atom->number] : lks_emit_expr(w, atom);
        const int width = lks_ll_width(term);
        term = LLVMBuildMul(w->b, term, lks_ll_splat(w, lks_ll_index(w, x->factors[i]), width), "");
        if (width == 1) scalars = LLVMBuildAdd(w->b, scalars, term, "");
        if (ramps && !first_lane) term = lks_ll_ramp(w, w->i64, 0, x->factors[i], w->width);
        if (lks_ll_width(term) > 1) vectors = vectors ? LLVMBuildAdd(w->b, vectors, term, "") : term;
    }
    return vectors ? LLVMBuildAdd(w->b, lks_ll_splat(w, scalars, w->width), vectors, "") : scalars;
}

lks_ll lks_emit_address(lks_writer *w, int buffer, lks_expr offset) {
    LLVMTypeRef element = stored_type(w, w->kernel->buffers.items[buffer]->type.dtype);
    int64_t stride = 0;
    if (!has_lanes(w, offset) || !lks_stride_along(offset, w->vector_axis, &stride))
        return lks_ll_advance(w, element, w->buffers[buffer], lks_emit_expr(w, offset));
    lks_ll first = lks_ll_advance(w, element, w->buffers[buffer], add_terms(w, offset, true));
    return stride == 1 ? first : lks_ll_advance(w, element, first, lks_ll_ramp(w, w->i64, 0, stride, w->width));
}

static lks_ll both(lks_writer *w, lks_ll mask, lks_ll other) {
    return mask ? LLVMBuildAnd(w->b, mask, lks_ll_splat(w, other, lks_ll_width(mask)), "") : other;
}

/* An expression, with its arguments at one width. The functions up to `spell` are those that primitives.def names. */
typedef struct {
    lks_expr x;
    lks_ll *args;
} use;

static lks_ll constant(lks_writer *w, use u) {
    LLVMTypeRef type = lks_ll_type(w, u.x->dtype);
    if (!is_real(u.x->dtype)) return LLVMBuildIntCast2(w->b, number_of(w, u.x), type, false, "");
    return LLVMBuildFPCast(w->b, LLVMBuildBitCast(w->b, number_of(w, u.x), lks_ll_type(w, LKS_F64), ""), type, "");
}

static lks_ll counter(lks_writer *w, use u) {
    lks_ll first = w->counters[u.x->number];
    if (!has_lanes(w, u.x)) return first;
    return lks_ll_add(w, lks_ll_splat(w, first, w->width), lks_ll_ramp(w, w->i64, 0, 1, w->width));
}

static lks_ll scalar(lks_writer *w, use u) {
    return LLVMBuildLoad2(w->b, w->i64, lks_ll_field(w, (size_t)u.x->number * sizeof(int64_t)), "");
}

static lks_ll state(const lks_writer *w, use u) {
    return (u.x->sweeps ? w->results : w->own)[u.x->number];
}

static lks_ll incoming(const lks_writer *w, use u) {
    return w->incoming[u.x->number];
}

static lks_ll load(lks_writer *w, use u) {
    const lks_expr x = u.x;
    const int width = has_lanes(w, x->args[0]) ? w->width : 1;
    lks_ll address = lks_emit_address(w, (int)x->number, x->args[0]), mask = width > 1 ? w->mask : NULL;
    lks_ll guard = lks_is_int(x->args[1], 1) ? NULL : lks_emit_expr(w, x->args[1]);
    lks_ll value = lks_load_interleaved(w, x->args[0], stored_type(w, x->dtype), address, guard);
    if (guard && !value) {
        if (width == 1 && lks_ll_width(guard) > 1) guard = lks_ll_any(w, both(w, w->mask, guard));
        if (lks_ll_width(guard) == 1 && lks_ll_width(address) == 1)
            address = LLVMBuildSelect(w->b, guard, address, w->zeros, "");
        else
            mask = both(w, mask, lks_ll_splat(w, guard, width));
    }
    if (!value) value = lks_ll_load(w, lks_ll_vector(stored_type(w, x->dtype), width), address, mask);
    if (x->dtype == LKS_BOOL) value = LLVMBuildIsNotNull(w->b, value, "");
    return lks_ll_splat(w, value, has_lanes(w, x) ? w->width : 1);
}

static lks_ll linear(lks_writer *w, use u) {
    return add_terms(w, u.x, false);
}

/* Vectors divide far faster in 32 bits. */
static lks_ll divide(lks_writer *w, use u, LLVMOpcode opcode) {
    const int width = lks_ll_width(u.args[0]);
    LLVMTypeRef type = lks_divides_in_32_bits(u.x) ? w->i32 : w->i64;
    lks_ll narrow = LLVMBuildIntCast2(w->b, u.args[0], lks_ll_vector(type, width), false, "");
    lks_ll divisor = lks_ll_splat(w, LLVMConstInt(type, (unsigned long long)u.x->number, false), width);
    return LLVMBuildIntCast2(w->b, LLVMBuildBinOp(w->b, opcode, narrow, divisor, ""), LLVMTypeOf(u.args[0]), false, "");
}

static LLVMTypeRef result_type(const lks_writer *w, use u) {
    return lks_ll_vector(lks_ll_type(w, u.x->dtype), lks_ll_width(u.args[0]));
}

/* For AArch64, LLVM 19 converts a vector of i64 to f32 by way of f64, which would round twice. So where f64 has no room
 * for the lowest bits, one above them says whether any is set. */
static lks_ll fitted_to_f64(lks_writer *w, lks_ll x) {
    const int width = lks_ll_width(x);
    lks_ll lowest = lks_ll_splat(w, lks_ll_index(w, 0x7FF), width);
    lks_ll limit = lks_ll_splat(w, lks_ll_index(w, INT64_C(1) << 53), width);
    lks_ll sticky = LLVMBuildAdd(w->b, LLVMBuildAnd(w->b, x, lowest, ""), lowest, "");
    lks_ll fitted = LLVMBuildAnd(w->b, LLVMBuildOr(w->b, x, sticky, ""), LLVMBuildNot(w->b, lowest, ""), "");
    lks_ll fits =
        LLVMBuildICmp(w->b, LLVMIntULT, LLVMBuildAdd(w->b, x, limit, ""), LLVMBuildAdd(w->b, limit, limit, ""), "");
    return LLVMBuildSelect(w->b, fits, x, fitted, "");
}

static lks_ll cast(lks_writer *w, use u) {
    const lks_dtype from = u.x->args[0]->dtype, to = u.x->dtype;
    LLVMTypeRef type = result_type(w, u);
    if (is_real(from) && is_real(to)) return LLVMBuildFPCast(w->b, u.args[0], type, "");
    if (is_real(from)) return LLVMBuildCast(w->b, is_signed(to) ? LLVMFPToSI : LLVMFPToUI, u.args[0], type, "");
    const bool is_long = u.x->args[0]->low == -LKS_UNBOUNDED || u.x->args[0]->high == LKS_UNBOUNDED;
    if (from == LKS_I64 && to == LKS_F32 && is_long && lks_is_aarch64(w->schedule->cpu))
        return LLVMBuildSIToFP(w->b, fitted_to_f64(w, u.args[0]), type, "");
    if (is_real(to)) return LLVMBuildCast(w->b, is_signed(from) ? LLVMSIToFP : LLVMUIToFP, u.args[0], type, "");
    return LLVMBuildIntCast2(w->b, u.args[0], type, is_signed(from), "");
}

static lks_ll reinterpret(lks_writer *w, use u) {
    if (is_real(u.x->args[0]->dtype) || is_real(u.x->dtype))
        return LLVMBuildBitCast(w->b, u.args[0], result_type(w, u), "");
    return LLVMBuildIntCast2(w->b, u.args[0], result_type(w, u), false, "");
}

static lks_ll convert(lks_writer *w, use u) {
    return lks_emit_conversion(w, u.x);
}

static lks_ll call(lks_writer *w, use u) {
    return lks_emit_library_call(w, (lks_math_function)u.x->number, u.args[0], u.args[1], u.args[2]);
}

/* A CPU without the instruction rounds twice; or in exact mode, it calls the C library's slow `fma` for each lane. */
static lks_ll multiply_add(lks_writer *w, use u) {
    const char *name = w->kernel->pool->exact ? "llvm.fma" : "llvm.fmuladd";
    return lks_ll_intrinsic(w, name, (LLVMTypeRef[]){result_type(w, u)}, 1, u.args, 3);
}

static lks_ll compare(lks_writer *w, use u, LLVMRealPredicate real, LLVMIntPredicate with_sign,
                      LLVMIntPredicate without_sign) {
    const lks_dtype dtype = u.x->args[0]->dtype;
    if (is_real(dtype)) return LLVMBuildFCmp(w->b, real, u.args[0], u.args[1], "");
    return LLVMBuildICmp(w->b, is_signed(dtype) ? with_sign : without_sign, u.args[0], u.args[1], "");
}

static lks_ll spell(lks_writer *w, use u) {
#define X u.args[0]
#define Y u.args[1]
#define Z u.args[2]
#define OWN(name) (name)(w, u)
#define BY_NUMBER(opcode) divide(w, u, LLVM##opcode)
#define INTRINSIC(name) lks_ll_intrinsic(w, "llvm." name, (LLVMTypeRef[]){result_type(w, u)}, 1, u.args, u.x->count)
#define BUILD(instruction, ...) LLVMBuild##instruction(w->b, __VA_ARGS__, "")
#define BINARY(real, integer) BUILD(BinOp, is_real(u.x->dtype) ? LLVM##real : LLVM##integer, X, Y)
#define COMPARE(real, with_sign, without_sign) compare(w, u, LLVMReal##real, LLVMInt##with_sign, LLVMInt##without_sign)
#define LKS_PRIMITIVE(id, text, arity, primitive_class, cost, cuda, llvm) \
    case LKS_EXPR_##id: return llvm;
    switch (u.x->op) {
#include "backends/kernel/primitives.def"
    }
    __builtin_unreachable();
}

lks_ll lks_emit_arithmetic(lks_writer *w, lks_expr_op op, lks_dtype dtype, lks_ll *args) {
    return spell(w, (use){lks_pattern(w->arena, op, dtype), args});
}

static bool implies(lks_expr guard, lks_expr condition) {
    return guard == condition ||
           (guard->op == LKS_EXPR_AND && (implies(guard->args[0], condition) || implies(guard->args[1], condition)));
}

/* A load gives zeros where its guard fails, so padding it with zeros takes nothing more. Gives that load, or NULL. */
static lks_expr padded_load(const lks_writer *w, lks_expr x) {
    if (x->op != LKS_EXPR_WHERE || !lks_is_int(x->args[2], 0) || lks_place_in_table(w->kernel, x->args[2]) >= 0)
        return NULL;
    const lks_expr read = x->args[1]->op == LKS_EXPR_LOAD ? x->args[1] : padded_load(w, x->args[1]);
    const bool by_lane = read && (has_lanes(w, read->args[0]) || !has_lanes(w, read->args[1]));
    return by_lane && implies(read->args[1], x->args[0]) ? read : NULL;
}

static const void *write_expr(void *writer, lks_expr x, void *landing) {
    lks_writer *w = writer;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(w->b);
    if (landing) LLVMPositionBuilderBefore(w->b, LLVMGetBasicBlockTerminator(landing));
    /* These see to their own arguments: an address needs no vector of counters, and an instruction no formula. */
    const int count = x->op == LKS_EXPR_LOAD || x->op == LKS_EXPR_LINEAR || x->op == LKS_EXPR_CONVERT ? 0 : x->count;
    lks_ll args[3] = {NULL};
    int width = 1;
    for (int i = 0; i < count; i++) {
        args[i] = lks_emit_expr(w, x->args[i]);
        if (width < lks_ll_width(args[i])) width = lks_ll_width(args[i]);
    }
    for (int i = 0; i < count; i++) args[i] = lks_ll_splat(w, args[i], width);
    lks_ll value = spell(w, (use){x, args});
    LLVMPositionBuilder(w->b, here, LLVMGetBasicBlockTerminator(here));
    return value;
}

lks_ll lks_emit_expr(lks_writer *w, lks_expr x) {
    const lks_expr read = padded_load(w, x);
    return (lks_ll)lks_walk_to(&w->walk, read ? read : x, write_expr, w);
}

void lks_emit_stores(lks_writer *w, int sweep) {
    const int count = w->kernel->stores.count;
    const lks_kernel_store *stores = w->kernel->stores.items;
    lks_ll *values = LKS_NEW(w->arena, lks_ll, count), *addresses = LKS_NEW(w->arena, lks_ll, count);
    for (int i = 0; i < count; i++) {
        if (stores[i].sweep != sweep) continue;
        values[i] = lks_ll_splat(w, lks_emit_expr(w, stores[i].value), has_lanes(w, stores[i].offset) ? w->width : 1);
        addresses[i] = lks_emit_address(w, stores[i].buffer, stores[i].offset);
    }
    for (int i = 0; i < count; i++) {
        if (!values[i]) continue;
        const int together = lks_store_interleaved(w, i, values + i, addresses[i]);
        i += together ? together - 1 : 0;
        if (together) continue;
        const int width = lks_ll_width(values[i]);
        if (stores[i].value->dtype == LKS_BOOL)
            values[i] = LLVMBuildZExt(w->b, values[i], lks_ll_vector(w->i8, width), "");
        lks_ll_store(w, values[i], addresses[i], width > 1 ? w->mask : NULL);
    }
}
