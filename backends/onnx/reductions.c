/* Reductions, running sums and sorting. ONNX does not say what a NaN does to a search, so those are found apart. */
#include "backends/onnx/rules.h"

#include <math.h>

typedef lks_onnx_ref ref;

static ref nan_marks(lks_onnx_writer *w, ref x) {
    return lks_onnx_cast(w, OP("IsNaN", x), LKS_F32);
}

static ref any_nan(lks_onnx_writer *w, ref x, ref axes) {
    const ref marks = nan_marks(w, x);
    return OP("Greater", OP("ReduceMax", marks, axes), LIKE(marks, 0));
}

static ref extreme(lks_onnx_writer *w, const char *op, ref x, ref axes) {
    const ref found = OP(op, lks_onnx_as_number(w, x), axes);
    if (x.dtype == LKS_BOOL) return OP("Greater", found, LIKE(found, 0));
    return lks_is_float(x.dtype) ? OP("Where", any_nan(w, x, axes), LIKE(x, NAN), found) : found;
}

static ref search(lks_onnx_writer *w, const char *op, ref x, int64_t axis) {
    const ref found = OP_ALONG(op, axis, lks_onnx_as_number(w, x));
    if (!lks_is_float(x.dtype)) return found;
    return OP("Where", any_nan(w, x, LIST(axis)), OP_ALONG("ArgMax", axis, nan_marks(w, x)), found);
}

/* The reduced axes stay, with size 1, since the result is so often broadcast along them. */
lks_onnx_view lks_onnx_write_reduction(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands) {
    const lks_axes kept = lks_other_axes(&node->attrs.axes, operands->type.rank);
    lks_axes layout = lks_onnx_full_layout(operands);
    ref x = lks_onnx_dense(w, operands, layout);
    int64_t axes[LKS_MAX_RANK] = {0};
    int count = 0;
    for (int i = 0; i < layout.count; i++) {
        layout.at[i] = lks_axes_find(&kept, layout.at[i]);
        if (layout.at[i] == LKS_ONNX_UNIT) axes[count++] = i;
    }
    switch ((lks_reduction_op)node->op) {
    case LKS_OP_SUM: x = OP("ReduceSum", x, lks_onnx_list(w, axes, count)); break;
    case LKS_OP_MAX: x = extreme(w, "ReduceMax", x, lks_onnx_list(w, axes, count)); break;
    case LKS_OP_MIN: x = extreme(w, "ReduceMin", x, lks_onnx_list(w, axes, count)); break;
    case LKS_OP_ARGMAX: x = search(w, "ArgMax", x, axes[0]); break;
    case LKS_OP_ARGMIN: x = search(w, "ArgMin", x, axes[0]); break;
    }
    const lks_type *type = &node->results[0]->type;
    return lks_onnx_view_of(*type, lks_onnx_narrow(w, x, type->dtype), layout);
}

/* TopK is stable. */
static ref order_of(lks_onnx_writer *w, const lks_node *sort, ref keys, int axis) {
    const ref count = lks_onnx_size(w, sort->operands[0]->type.dims[sort->attrs.axis]);
    ref order = lks_onnx_emit_many(
        w, "TopK", INPUTS(keys, count),
        ATTRIBUTES(lks_onnx_int(w, "axis", axis), lks_onnx_int(w, "largest", sort->attrs.flag)), 2)[1];
    order.dtype = LKS_I64;
    return order;
}

/* By the numbers, and then by being NaN. */
static ref argsort(lks_onnx_writer *w, const lks_node *sort, ref x, int axis) {
    if (!lks_is_float(x.dtype)) return order_of(w, sort, lks_onnx_as_number(w, x), axis);
    const ref first = order_of(w, sort, OP("Where", OP("IsNaN", x), LIKE(x, 0), x), axis);
    const ref second = order_of(w, sort, OP_ALONG("GatherElements", axis, nan_marks(w, x), first), axis);
    return OP_ALONG("GatherElements", axis, first, second);
}

lks_onnx_view lks_onnx_write_sequence(lks_onnx_writer *w, const lks_node *node, const lks_onnx_view *operands) {
    const lks_axes layout = lks_onnx_full_layout(operands);
    const int axis = lks_axes_find(&layout, node->attrs.axis);
    ref x = lks_onnx_dense(w, operands, layout);
    switch ((lks_sequence_op)node->op) {
    case LKS_OP_CUMSUM: x = OP("CumSum", x, lks_onnx_integer(w, LKS_I64, axis)); break;
    case LKS_OP_ARGSORT: x = argsort(w, node, x, axis); break;
    case LKS_OP_PARTIAL_ARGSORT: __builtin_unreachable(); /* legalize.c leaves none */
    }
    const lks_type *type = &node->results[0]->type;
    return lks_onnx_view_of(*type, lks_onnx_narrow(w, x, type->dtype), layout);
}
