/* Lanes that lie a few elements apart, as one tap of many filters does. Shuffling whole vectors is several times as
 * fast as gathering or scattering them. */
#include "backends/cpu/llvm/emit.h"
#include "backends/kernel/index.h"

enum { MOST_STRIDE = 9 }; /* the taps of 3 by 3; at much more, a gather reads less */

/* 0 unless it is such a stride, and all lanes are used. */
static int short_stride(const lks_writer *w, lks_expr offset) {
    int64_t stride = 0;
    if (w->vector_axis < 0 || w->width == 1 || w->mask || !lks_stride_along(offset, w->vector_axis, &stride)) return 0;
    return stride > 1 && stride <= MOST_STRIDE ? (int)stride : 0;
}

static lks_ll first_lane(lks_writer *w, lks_ll addresses) {
    return LLVMBuildExtractElement(w->b, addresses, lks_ll_index(w, 0), "");
}

lks_ll lks_load_interleaved(lks_writer *w, lks_expr offset, LLVMTypeRef element, lks_ll addresses, lks_ll guard) {
    const int stride = short_stride(w, offset), count = (w->width - 1) * stride + 1;
    if (!stride || (guard && (lks_ll_width(guard) > 1 || count * (int)sizeof(double) > LKS_ZERO_BYTES))) return NULL;
    lks_ll first = first_lane(w, addresses);
    if (guard) first = LLVMBuildSelect(w->b, guard, first, w->zeros, "");
    lks_ll span = lks_ll_load(w, lks_ll_vector(element, count), first, NULL);
    return LLVMBuildShuffleVector(w->b, span, span, lks_ll_ramp(w, w->i32, 0, stride, w->width), "");
}

/* Whether it is at the next element, in every kernel that shares this code. */
static bool follows(const lks_kernel *kernel, const lks_kernel_store *before, const lks_kernel_store *store) {
    const lks_expr a = before->offset, b = store->offset;
    if (store->buffer != before->buffer || store->sweep != before->sweep || b->op != LKS_EXPR_LINEAR ||
        b->count != a->count || b->number != a->number + 1 || lks_place_in_table(kernel, a) >= 0 ||
        lks_place_in_table(kernel, b) >= 0)
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i] || a->factors[i] != b->factors[i]) return false;
    return true;
}

int lks_store_interleaved(lks_writer *w, int first, const lks_ll *values, lks_ll addresses) {
    const lks_kernel_store *stores = w->kernel->stores.items + first;
    const int stride = short_stride(w, stores->offset), width = w->width, span = stride * width;
    if (!stride || first + stride > w->kernel->stores.count) return 0;
    for (int k = 1; k < stride; k++)
        if (!follows(w->kernel, &stores[k - 1], &stores[k])) return 0;
    lks_ll *picks = LKS_NEW(w->arena, lks_ll, span), joined = NULL;
    for (int k = 0; k < stride; k++) {
        for (int i = 0; i < span; i++) picks[i] = LLVMConstInt(w->i32, (unsigned)(i / stride), false);
        lks_ll spread = LLVMBuildShuffleVector(w->b, values[k], values[k], LLVMConstVector(picks, (unsigned)span), "");
        for (int i = 0; i < span; i++)
            picks[i] = LLVMConstInt(w->i32, (unsigned)(i % stride == k ? span + i : i), false);
        joined = k ? LLVMBuildShuffleVector(w->b, joined, spread, LLVMConstVector(picks, (unsigned)span), "") : spread;
    }
    lks_ll_store(w, joined, first_lane(w, addresses), NULL);
    return stride;
}
