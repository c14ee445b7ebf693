#include "backends/cpu/llvm/writer.h"

#include <string.h>

void lks_add_attribute(lks_writer *w, lks_ll function, const char *name) {
    const unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(w->context, kind, 0));
}

LLVMBasicBlockRef lks_new_block(lks_writer *w) {
    return LLVMAppendBasicBlockInContext(w->context, w->function, "");
}

void lks_begin_entry(lks_writer *w, LLVMTypeRef result, int parameters) {
    LLVMTypeRef types[] = {w->pointer, w->pointer};
    w->function =
        LLVMAddFunction(w->module, LKS_ENTRY_SYMBOL, LLVMFunctionType(result, types, (unsigned)parameters, false));
    lks_add_attribute(w, w->function, "nounwind");
    w->thread = LLVMGetParam(w->function, 0);
    w->walk = lks_start_walk(w->arena, 0);
    LLVMBasicBlockRef variables = lks_new_block(w), start = lks_new_block(w);
    LLVMPositionBuilderAtEnd(w->b, variables);
    LLVMBuildBr(w->b, start);
    LLVMPositionBuilderAtEnd(w->b, start);
}

LLVMTypeRef lks_ll_type(const lks_writer *w, lks_dtype dtype) {
    if (dtype == LKS_F32) return LLVMFloatTypeInContext(w->context);
    if (dtype == LKS_F64) return LLVMDoubleTypeInContext(w->context);
    return dtype == LKS_BOOL ? w->i1 : LLVMIntTypeInContext(w->context, 8 * (unsigned)lks_dtype_bytes(dtype));
}

LLVMTypeRef lks_ll_vector(LLVMTypeRef type, int width) {
    return width > 1 ? LLVMVectorType(type, (unsigned)width) : type;
}

int lks_ll_width(lks_ll x) {
    return LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(LLVMTypeOf(x)) : 1;
}

lks_ll lks_ll_index(const lks_writer *w, int64_t number) {
    return LLVMConstInt(w->i64, (unsigned long long)number, true);
}

lks_ll lks_ll_add(lks_writer *w, lks_ll x, lks_ll y) {
    return LLVMBuildNSWAdd(w->b, x, y, "");
}

lks_ll lks_ll_sub(lks_writer *w, lks_ll x, lks_ll y) {
    return LLVMBuildNSWSub(w->b, x, y, "");
}

lks_ll lks_ll_scale(lks_writer *w, lks_ll x, int64_t factor) {
    return LLVMBuildNSWMul(w->b, x, lks_ll_index(w, factor), "");
}

lks_ll lks_ll_less(lks_writer *w, lks_ll x, lks_ll y) {
    return LLVMBuildICmp(w->b, LLVMIntSLT, x, y, "");
}

lks_ll lks_ll_min(lks_writer *w, lks_ll x, lks_ll y) {
    return LLVMBuildSelect(w->b, lks_ll_less(w, x, y), x, y, "");
}

lks_ll lks_ll_divide_up(lks_writer *w, lks_ll x, int64_t unit) {
    return LLVMBuildUDiv(w->b, lks_ll_add(w, x, lks_ll_index(w, unit - 1)), lks_ll_index(w, unit), "");
}

lks_ll lks_ll_opaque(lks_writer *w, lks_ll x) {
    if (LLVMIsConstant(x)) return x;
    static const char constraints[] = "=r,0";
    LLVMTypeRef type = LLVMFunctionType(w->i64, &w->i64, 1, false);
    lks_ll nothing = LLVMGetInlineAsm(type, "", 0, constraints, sizeof constraints - 1, false, false,
                                      LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(w->b, type, nothing, &x, 1, "");
}

lks_ll lks_ll_splat(lks_writer *w, lks_ll x, int width) {
    if (width == 1 || lks_ll_width(x) > 1) return x;
    lks_ll nothing = LLVMGetPoison(lks_ll_vector(LLVMTypeOf(x), width));
    lks_ll first = LLVMBuildInsertElement(w->b, nothing, x, lks_ll_index(w, 0), "");
    return LLVMBuildShuffleVector(w->b, first, nothing, LLVMConstNull(lks_ll_vector(w->i32, width)), "");
}

lks_ll lks_ll_ramp(lks_writer *w, LLVMTypeRef type, int64_t first, int64_t step, int width) {
    lks_ll *lanes = LKS_NEW(w->arena, lks_ll, width);
    for (int i = 0; i < width; i++)
        lanes[i] =
            LLVMConstInt(type, (unsigned long long)first + (unsigned long long)i * (unsigned long long)step, true);
    return LLVMConstVector(lanes, (unsigned)width);
}

lks_ll lks_ll_lanes(lks_writer *w, lks_ll x, int first, int count) {
    if (count == 1) return LLVMBuildExtractElement(w->b, x, lks_ll_index(w, first), "");
    return LLVMBuildShuffleVector(w->b, x, x, lks_ll_ramp(w, w->i32, first, 1, count), "");
}

lks_ll lks_ll_first_lanes(lks_writer *w, lks_ll count, int width) {
    lks_ll few = LLVMBuildTrunc(w->b, lks_ll_min(w, count, lks_ll_index(w, width)), w->i32, "");
    return lks_ll_less(w, lks_ll_ramp(w, w->i32, 0, 1, width), lks_ll_splat(w, few, width));
}

lks_ll lks_ll_any(lks_writer *w, lks_ll mask) {
    if (lks_ll_width(mask) == 1) return mask;
    return lks_ll_intrinsic(w, "llvm.vector.reduce.or", (LLVMTypeRef[]){LLVMTypeOf(mask)}, 1, &mask, 1);
}

static lks_ll declare_intrinsic(lks_writer *w, const char *name, LLVMTypeRef *overloads, int count) {
    return LLVMGetIntrinsicDeclaration(w->module, LLVMLookupIntrinsicID(name, strlen(name)), overloads, (size_t)count);
}

lks_ll lks_ll_intrinsic(lks_writer *w, const char *name, LLVMTypeRef *overloads, int overload_count, lks_ll *args,
                        int count) {
    lks_ll function = declare_intrinsic(w, name, overloads, overload_count);
    return LLVMBuildCall2(w->b, LLVMGlobalGetValueType(function), function, args, (unsigned)count, "");
}

lks_ll lks_ll_variable(lks_writer *w, LLVMTypeRef type) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(w->b);
    LLVMPositionBuilderBefore(w->b, LLVMGetBasicBlockTerminator(LLVMGetEntryBasicBlock(w->function)));
    lks_ll variable = LLVMBuildAlloca(w->b, type, "");
    LLVMPositionBuilderAtEnd(w->b, here);
    return variable;
}

lks_ll lks_ll_advance(lks_writer *w, LLVMTypeRef element, lks_ll address, lks_ll count) {
    return LLVMBuildGEP2(w->b, element, address, &count, 1, "");
}

lks_ll lks_ll_field(lks_writer *w, size_t offset) {
    return lks_ll_advance(w, w->i8, w->thread, lks_ll_index(w, (int64_t)offset));
}

lks_ll lks_ll_call_back(lks_writer *w, size_t field, LLVMTypeRef result, int argument) {
    lks_ll function = LLVMBuildLoad2(w->b, w->pointer, lks_ll_field(w, field), "");
    LLVMTypeRef type = LLVMFunctionType(result, (LLVMTypeRef[]){w->pointer, w->i32}, 2, false);
    return LLVMBuildCall2(w->b, type, function, (lks_ll[]){w->thread, LLVMConstInt(w->i32, (unsigned)argument, false)},
                          2, "");
}

/* The alignment, at `position`, stopped being an argument in LLVM 22. */
static lks_ll masked_access(lks_writer *w, const char *name, LLVMTypeRef type, lks_ll *args, int position) {
    LLVMTypeRef overloads[] = {type, LLVMTypeOf(args[position - 1])};
    const int count = (int)LLVMCountParams(declare_intrinsic(w, name, overloads, 2));
    args[position] = LLVMConstInt(w->i32, 1, false);
    for (int i = position; i < count && count < 4; i++) args[i] = args[i + 1];
    return lks_ll_intrinsic(w, name, overloads, 2, args, count);
}

static lks_ll or_all_lanes(lks_writer *w, lks_ll mask, int width) {
    return mask ? mask : LLVMConstAllOnes(lks_ll_vector(w->i1, width));
}

/* For AVX2, LLVM 19 may find late that part of a mask is all false, and then load that part whole, past the tensor's
 * end. So it must know no lane of a mask that it doesn't know entirely. */
static lks_ll hide_lanes(lks_writer *w, lks_ll mask) {
    enum { AVX2_BYTES = 32 };
    if (LLVMIsConstant(mask) || w->schedule->cpu->vector_bytes != AVX2_BYTES) return mask;
    lks_ll never = LLVMBuildICmp(w->b, LLVMIntEQ, w->zeros, w->thread, "");
    return LLVMBuildXor(w->b, mask, lks_ll_splat(w, never, lks_ll_width(mask)), "");
}

lks_ll lks_ll_load(lks_writer *w, LLVMTypeRef type, lks_ll address, lks_ll mask) {
    const int width = lks_ll_width(address);
    if (mask && width == 1) mask = hide_lanes(w, mask);
    if (mask || width > 1)
        return masked_access(w, width > 1 ? "llvm.masked.gather" : "llvm.masked.load", type,
                             (lks_ll[]){address, NULL, or_all_lanes(w, mask, width), LLVMConstNull(type)}, 1);
    lks_ll load = LLVMBuildLoad2(w->b, type, address, "");
    LLVMSetAlignment(load, 1);
    return load;
}

void lks_ll_store(lks_writer *w, lks_ll value, lks_ll address, lks_ll mask) {
    const int width = lks_ll_width(address);
    if (mask || width > 1)
        masked_access(w, width > 1 ? "llvm.masked.scatter" : "llvm.masked.store", LLVMTypeOf(value),
                      (lks_ll[]){value, address, NULL, or_all_lanes(w, mask, width)}, 2);
    else
        LLVMSetAlignment(LLVMBuildStore(w->b, value, address), 1);
}

void lks_ll_prefetch(lks_writer *w, lks_ll address, bool writes, int level) {
    enum { LEVELS = 4 }; /* llvm.prefetch's locality counts the other way */
    lks_ll args[] = {address, LLVMConstInt(w->i32, writes, false),
                     LLVMConstInt(w->i32, (unsigned)(LEVELS - level), false), LLVMConstInt(w->i32, 1, false)};
    lks_ll_intrinsic(w, "llvm.prefetch", &w->pointer, 1, args, 4);
}

/* The current block has just been ended, by a branch that can reach `first`. */
static void enter_scope(lks_writer *w, LLVMBasicBlockRef first) {
    lks_enter_scope(&w->walk, LLVMGetInsertBlock(w->b));
    LLVMPositionBuilderAtEnd(w->b, first);
}

void lks_open_scope(lks_writer *w) {
    LLVMBasicBlockRef first = lks_new_block(w);
    LLVMBuildBr(w->b, first);
    enter_scope(w, first);
}

void lks_close_scope(lks_writer *w) {
    lks_leave_scope(&w->walk);
}

void lks_bind_axis(lks_writer *w, int axis, lks_ll counter) {
    if (axis < 0) return;
    w->counters[axis] = counter;
    w->walk.scope->axes |= LKS_AXIS_BIT(axis);
}

lks_ll_loop lks_begin_loop(lks_writer *w, lks_ll begin, lks_ll end, int64_t step) {
    if (LLVMIsAConstantInt(begin) && LLVMIsAConstantInt(end)) {
        const int64_t length = LLVMConstIntGetSExtValue(end) - LLVMConstIntGetSExtValue(begin);
        if (length > 0 && length <= step) {
            lks_open_scope(w);
            return (lks_ll_loop){.counter = begin};
        }
    }
    lks_ll_loop loop = {.end = end, .step = step, .body = lks_new_block(w), .exit = lks_new_block(w)};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(w->b);
    LLVMBuildCondBr(w->b, lks_ll_less(w, begin, end), loop.body, loop.exit);
    enter_scope(w, loop.body);
    loop.counter = LLVMBuildPhi(w->b, w->i64, "");
    LLVMAddIncoming(loop.counter, &begin, &before, 1);
    return loop;
}

void lks_end_loop(lks_writer *w, const lks_ll_loop *loop) {
    lks_close_scope(w);
    if (!loop->body) return;
    lks_ll next = lks_ll_add(w, loop->counter, lks_ll_index(w, loop->step));
    LLVMBasicBlockRef last = LLVMGetInsertBlock(w->b);
    LLVMAddIncoming(loop->counter, &next, &last, 1);
    LLVMBuildCondBr(w->b, lks_ll_less(w, next, loop->end), loop->body, loop->exit);
    LLVMPositionBuilderAtEnd(w->b, loop->exit);
}

LLVMBasicBlockRef lks_begin_if(lks_writer *w, lks_ll condition) {
    LLVMBasicBlockRef taken = lks_new_block(w), skipped_to = lks_new_block(w);
    LLVMBuildCondBr(w->b, condition, taken, skipped_to);
    enter_scope(w, taken);
    return skipped_to;
}

LLVMBasicBlockRef lks_begin_else(lks_writer *w, LLVMBasicBlockRef skipped_to) {
    LLVMBasicBlockRef joined = lks_new_block(w);
    lks_end_if(w, joined);
    LLVMPositionBuilderAtEnd(w->b, w->walk.scope->landing);
    enter_scope(w, skipped_to);
    return joined;
}

void lks_end_if(lks_writer *w, LLVMBasicBlockRef skipped_to) {
    lks_close_scope(w);
    LLVMBuildBr(w->b, skipped_to);
    LLVMPositionBuilderAtEnd(w->b, skipped_to);
}

void lks_return_unless(lks_writer *w, lks_ll condition, lks_ll result) {
    LLVMBasicBlockRef leave = lks_new_block(w), stay = lks_new_block(w);
    LLVMBuildCondBr(w->b, condition, stay, leave);
    LLVMPositionBuilderAtEnd(w->b, leave);
    LLVMBuildRet(w->b, result);
    LLVMPositionBuilderAtEnd(w->b, stay);
}
