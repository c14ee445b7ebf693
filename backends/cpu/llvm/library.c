/* Calls of math functions. The test and the loop over lanes sit in a function of their own, which is inlined later,
 * so that writing an expression never ends a block. */
#include "backends/cpu/llvm/emit.h"

static lks_ll declare(lks_writer *w, const char *name, LLVMTypeRef type) {
    lks_ll function = LLVMGetNamedFunction(w->module, name);
    if (function) return function;
    function = LLVMAddFunction(w->module, name, type);
    lks_add_attribute(w, function, "nounwind");
    return function;
}

static lks_ll call_scalar(lks_writer *w, lks_math_function which, lks_ll *args, int count) {
    LLVMTypeRef real = LLVMTypeOf(args[0]),
                type = LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, (unsigned)count, false);
    lks_ll function = declare(w, lks_function_text(w->kernel->pool, which), type);
    /* LLVM would turn some calls into others, which round differently. */
    lks_add_attribute(w, function, "nobuiltin");
    return LLVMBuildCall2(w->b, type, function, args, (unsigned)count, "");
}

static void define_lanes(const lks_writer *outer, lks_ll function, lks_math_function which, int count) {
    lks_writer own = *outer, *w = &own;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(w->b);
    w->function = function;
    w->walk = lks_start_walk(w->arena, 0);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    lks_add_attribute(w, function, "alwaysinline");
    LLVMPositionBuilderAtEnd(w->b, lks_new_block(w));
    lks_ll x = LLVMGetParam(function, 1), held[2] = {NULL}, args[2] = {NULL};
    LLVMTypeRef real = lks_ll_type(w, LKS_F64);
    for (int i = 0; i < count; i++) held[i] = LLVMBuildAlloca(w->b, LLVMTypeOf(x), "");
    lks_return_unless(w, lks_ll_any(w, LLVMGetParam(function, 0)), x);
    for (int i = 0; i < count; i++) LLVMBuildStore(w->b, LLVMGetParam(function, 1 + (unsigned)i), held[i]);
    const lks_ll_loop lanes = lks_begin_loop(w, lks_ll_index(w, 0), lks_ll_index(w, lks_ll_width(x)), 1);
    for (int i = 0; i < count; i++)
        args[i] = LLVMBuildLoad2(w->b, real, lks_ll_advance(w, real, held[i], lanes.counter), "");
    LLVMBuildStore(w->b, call_scalar(w, which, args, count), lks_ll_advance(w, real, held[0], lanes.counter));
    lks_end_loop(w, &lanes);
    LLVMBuildRet(w->b, LLVMBuildLoad2(w->b, LLVMTypeOf(x), held[0], ""));
    LLVMPositionBuilder(w->b, before, LLVMGetBasicBlockTerminator(before));
}

lks_ll lks_emit_library_call(lks_writer *w, lks_math_function function, lks_ll wanted, lks_ll x, lks_ll y) {
    const int count = y ? 2 : 1;
    LLVMTypeRef lanes = LLVMTypeOf(x);
    LLVMTypeRef type =
        LLVMFunctionType(lanes, (LLVMTypeRef[]){LLVMTypeOf(wanted), lanes, lanes}, 1 + (unsigned)count, false);
    lks_ll callee =
        declare(w, lks_format(w->arena, "%s.%d", lks_function_text(w->kernel->pool, function), lks_ll_width(x)), type);
    if (LLVMIsDeclaration(callee)) define_lanes(w, callee, function, count);
    return LLVMBuildCall2(w->b, type, callee, (lks_ll[]){wanted, x, y}, 1 + (unsigned)count, "");
}
