#include "ir/op.h"

/* The short names that the rows use. */
#define A(id) (1U << LKS_ATTRIBUTE_##id)
#define TRAIT_BIT(id) id = 1U << LKS_TRAIT_##id,
enum { LKS_TRAITS(TRAIT_BIT) };

const lks_op_info lks_ops[LKS_OP_COUNT] = {
#define LKS_OP(id, text, operands, op_class, accepts, attributes, shape_rule, traits) \
    {text, operands, LKS_CLASS_##op_class, LKS_ACCEPTS_##accepts, attributes, traits},
#include "ir/ops.def"
};

bool lks_op_accepts(lks_op op, lks_dtype dtype) {
    switch (lks_ops[op].accepts) {
    case LKS_ACCEPTS_NUMBER: return dtype != LKS_BOOL;
    case LKS_ACCEPTS_FLOAT: return lks_is_float(dtype);
    case LKS_ACCEPTS_INTEGER: return lks_is_integer(dtype);
    case LKS_ACCEPTS_BOOLEAN: return dtype == LKS_BOOL;
    case LKS_ACCEPTS_ANY: break;
    }
    return true;
}

bool lks_op_differentiable(lks_op op, int position) {
    if (lks_op_is(op, LKS_TRAIT_GRADIENT_TO_LAST)) return position == lks_ops[op].operand_count - 1;
    return !lks_op_is(op, LKS_TRAIT_NO_GRADIENT);
}

lks_axes lks_axis_range(int first, int end) {
    lks_axes axes = {0};
    for (int axis = first; axis < end; axis++) axes.at[axes.count++] = axis;
    return axes;
}

int lks_axes_find(const lks_axes *axes, int axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->at[i] == axis) return i;
    return -1;
}

lks_axes lks_other_axes(const lks_axes *axes, int rank) {
    lks_axes others = {0};
    for (int axis = 0; axis < rank; axis++)
        if (lks_axes_find(axes, axis) < 0) others.at[others.count++] = axis;
    return others;
}

lks_axes lks_long_axes(const lks_type *type) {
    lks_axes axes = {0};
    for (int axis = 0; axis < type->rank; axis++)
        if (!lks_dim_is(type->dims[axis], 1)) axes.at[axes.count++] = axis;
    return axes;
}

lks_type lks_pick_axes(const lks_type *type, lks_axes axes) {
    lks_type picked = lks_scalar_type(type->dtype);
    for (int i = 0; i < axes.count; i++) picked.dims[picked.rank++] = type->dims[axes.at[i]];
    return picked;
}
