#include "passes/composite/heads.h"

#include "ir/casts.h"
#include "ir/reshape.h"

enum { BATCH = -1, TOKENS = -2 };

/* For each axis of a view: which of the buffer's first two it is, or else its stride within a token's row. Those of
 * size 1 mean nothing. */
typedef struct {
    int64_t strides[LKS_MAX_RANK], column;
} layout;

static bool is_view(const lks_value *x) {
    return lks_made_by(x, LKS_OP_RESHAPE) || lks_made_by(x, LKS_OP_TRANSPOSE) || lks_made_by(x, LKS_OP_SLICE);
}

static bool lay_out(const lks_type *type, layout *out) {
    *out = (layout){.strides = {BATCH, TOKENS}};
    int64_t stride = 1;
    for (int i = type->rank; i-- > 2; stride *= type->dims[i].offset) {
        if (type->dims[i].symbol) return false;
        out->strides[i] = stride;
    }
    return type->rank > 2 && stride <= INT32_MAX;
}

static bool follow_reshape(const lks_type *from, const lks_type *to, const layout *in, layout *out) {
    const lks_axis_groups groups = lks_group_axes(from, to);
    for (int g = 0; g < groups.count; g++) {
        int64_t stride = 0, next = 0;
        for (int i = groups.from[g + 1]; i-- > groups.from[g];) {
            if (lks_dim_is(from->dims[i], 1)) continue;
            if (stride && (stride < 0 || in->strides[i] != next)) return false;
            if (!stride) stride = in->strides[i];
            next = in->strides[i] * from->dims[i].offset;
        }
        int long_axes = 0;
        for (int i = groups.to[g + 1]; i-- > groups.to[g];) {
            if (lks_dim_is(to->dims[i], 1)) continue;
            if (stride < 0 && ++long_axes > 1) return false;
            out->strides[i] = stride;
            if (stride > 0) stride *= to->dims[i].offset;
        }
    }
    return true;
}

static bool follow(const lks_value *x, const lks_value *buffer, layout *out) {
    if (x == buffer) return lay_out(&x->type, out);
    const lks_attrs *attrs = &x->node->attrs;
    const lks_value *source = x->node->operands[0];
    layout in;
    if (!follow(source, buffer, &in)) return false;
    *out = in;
    if (x->node->op == LKS_OP_RESHAPE) return follow_reshape(&source->type, &x->type, &in, out);
    if (x->node->op == LKS_OP_TRANSPOSE) {
        for (int i = 0; i < x->type.rank; i++) out->strides[i] = in.strides[attrs->axes.at[i]];
        return true;
    }
    if (in.strides[attrs->axis] < 0 || attrs->start.symbol || attrs->size.symbol || attrs->step < 1) return false;
    out->column += attrs->start.offset * in.strides[attrs->axis];
    out->strides[attrs->axis] *= attrs->step;
    return true;
}

static bool has_stride(const lks_value *x, const layout *found, int axis, int64_t stride) {
    return lks_dim_is(x->type.dims[axis], 1) || found->strides[axis] == stride;
}

lks_heads lks_find_heads(lks_value *x) {
    lks_heads best = {.buffer = x};
    const lks_dim *dims = x->type.dims;
    for (lks_value *buffer = x; is_view(buffer);) {
        buffer = buffer->node->operands[0];
        layout found;
        if (!follow(x, buffer, &found) || !lks_dim_equal(buffer->type.dims[0], dims[0]) ||
            !lks_dim_equal(buffer->type.dims[1], dims[2]))
            continue;
        const int64_t step = lks_dim_is(dims[1], 1) ? dims[3].offset : found.strides[1];
        if (has_stride(x, &found, 0, BATCH) && has_stride(x, &found, 2, TOKENS) && has_stride(x, &found, 3, 1) &&
            step > 0)
            best = (lks_heads){buffer, true, found.column, step};
    }
    return best;
}

lks_value *lks_view_alike(lks_builder *b, const lks_value *x, const lks_value *buffer, lks_value *other) {
    if (x == buffer) return other;
    lks_value *source = lks_view_alike(b, x->node->operands[0], buffer, other);
    if (x->node->op == LKS_OP_RESHAPE) return lks_reshape(b, source, x->type);
    return lks_emit(b, x->node->op, source, NULL, NULL, &x->node->attrs);
}

lks_value *lks_uncast(lks_builder *b, lks_value *x, lks_dtype dtype) {
    const lks_value *source = x;
    while (is_view(source)) source = source->node->operands[0];
    if (!lks_is_widening(source) || source->node->operands[0]->type.dtype != dtype) return lks_cast(b, x, dtype);
    return lks_view_alike(b, x, source, source->node->operands[0]);
}
