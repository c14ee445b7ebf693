#include "ir/op.h"

#define A(id) (1U << LKS_ATTRIBUTE_##id)

const lks_op_info lks_ops[LKS_OP_COUNT] = {
#define LKS_OP(id, text, operands, op_class, accepts, attributes, rule) \
    {text, operands, LKS_CLASS_##op_class, LKS_ACCEPTS_##accepts, attributes},
#include "ir/ops.def"
#undef LKS_OP
};

bool lks_op_accepts(lks_op op, lks_dtype dtype) {
    switch (lks_ops[op].accepts) {
    case LKS_ACCEPTS_NUMBER: return dtype != LKS_BOOL;
    case LKS_ACCEPTS_FLOAT: return lks_is_float(dtype);
    case LKS_ACCEPTS_INTEGER: return lks_is_integer(dtype);
    case LKS_ACCEPTS_BOOLEAN: return dtype == LKS_BOOL;
    default: return true;
    }
}

bool lks_op_differentiable(lks_op op, int position) {
    switch (op) {
    case LKS_OP_STOP_GRADIENT:
    case LKS_OP_STORE: return false;
    case LKS_OP_READ: return position == 1;
    default: return lks_ops[op].op_class != LKS_CLASS_SPARSE || position == 3;
    }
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

bool lks_op_is_transcendental(lks_op op) {
    switch (op) {
    case LKS_OP_EXP:
    case LKS_OP_EXPM1:
    case LKS_OP_LOG:
    case LKS_OP_LOG1P:
    case LKS_OP_SIN:
    case LKS_OP_COS:
    case LKS_OP_TANH:
    case LKS_OP_SIGMOID:
    case LKS_OP_ERF:
    case LKS_OP_POW: return true;
    default: return false;
    }
}
