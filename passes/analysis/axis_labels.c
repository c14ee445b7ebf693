#include "passes/analysis/axis_labels.h"

/* A share of a reshape's operand is a share of its result when as many elements come before the axis in both. */
static int reshaped_label(const lks_node *node, int axis) {
    lks_type before = node->operands[0]->type, after = node->attrs.type;
    before.rank = axis;
    for (after.rank = 0; after.rank < node->attrs.type.rank; after.rank++)
        if (lks_is_shareable(after.dims[after.rank]) && lks_same_count(&before, &after)) return after.rank;
    return LKS_UNLABELLED;
}

static int reduced_label(const lks_node *node, int axis) {
    const lks_axes kept = lks_other_axes(&node->attrs.axes, node->operands[0]->type.rank);
    const int label = lks_axes_find(&kept, axis);
    if (label >= 0) return label;
    switch ((lks_reduction_op)node->op) {
    case LKS_OP_SUM:
    case LKS_OP_MAX:
    case LKS_OP_MIN: return LKS_REDUCED + axis; /* an all-reduce can finish these */
    case LKS_OP_ARGMAX:
    case LKS_OP_ARGMIN: break;
    }
    return LKS_UNLABELLED;
}

static int dot_label(const lks_node *node, int position, int axis) {
    const int label = (position ? node->attrs.other_axes : node->attrs.axes).at[axis];
    return label < node->attrs.rank ? label : LKS_REDUCED + label;
}

static int scattered_label(const lks_node *node, int position, int axis) {
    if (position == 0) return axis > 0 ? axis : LKS_UNLABELLED;
    const int id_axes = node->operands[2]->type.rank;
    if (axis >= id_axes) return axis - id_axes + 1;
    return node->op == LKS_OP_SCATTER_ADD ? LKS_REDUCED + axis : LKS_UNLABELLED;
}

static int sparse_label(const lks_node *node, int position, int axis) {
    if (position == 3 && axis == 1) return 1;
    if (node->op == LKS_OP_SPARSE_DOT_T)
        return axis == 0 && (position == 0 || position == 3) ? LKS_REDUCED : LKS_UNLABELLED;
    return axis == 0 && position == 0 ? 0 : LKS_UNLABELLED;
}

/* For an op that works along one axis, and leaves the others as they are. */
static int along_label(const lks_node *node, int axis) {
    return axis == node->attrs.axis ? LKS_UNLABELLED : axis;
}

int lks_axis_label(const lks_node *node, int position, int axis) {
    const int along = node->attrs.axis;
    switch ((lks_view_op)node->op) {
    case LKS_OP_BROADCAST: return node->attrs.axes.at[axis];
    case LKS_OP_RESHAPE: return reshaped_label(node, axis);
    case LKS_OP_TRANSPOSE: return lks_axes_find(&node->attrs.axes, axis);
    case LKS_OP_SLICE:
    case LKS_OP_PAD:
    case LKS_OP_CONCAT:
    case LKS_OP_DYNAMIC_SLICE:
    case LKS_OP_LOCAL: return along_label(node, axis);
    case LKS_OP_TAKE:
        if (position == 1) return axis;
        return axis > 0 ? node->operands[1]->type.rank + axis - 1 : LKS_UNLABELLED;
    case LKS_OP_TAKE_ALONG: return position == 1 ? axis : along_label(node, axis);
    case LKS_OP_UNFOLD: return axis > along ? axis + 1 : along_label(node, axis);
    case LKS_OP_FOLD: return axis < along ? axis : axis > along + 1 ? axis - 1 : LKS_UNLABELLED;
    }
    switch ((lks_scatter_op)node->op) {
    case LKS_OP_UPDATE: return axis >= along && axis < along + node->operand_count - 2 ? LKS_UNLABELLED : axis;
    case LKS_OP_SCATTER_ADD:
    case LKS_OP_SCATTER_SET: return scattered_label(node, position, axis);
    case LKS_OP_SCATTER_ALONG: return axis == along && position > 0 ? LKS_REDUCED : along_label(node, axis);
    }
    switch ((lks_contraction_op)node->op) {
    case LKS_OP_DOT: return dot_label(node, position, axis);
    case LKS_OP_CONV:
    case LKS_OP_CONV_INPUT: return position == 0 && axis == 0 ? 0 : LKS_UNLABELLED;
    case LKS_OP_CONV_WEIGHT: return axis == 0 ? LKS_REDUCED : LKS_UNLABELLED;
    }
    switch ((lks_sparse_op)node->op) {
    case LKS_OP_SPARSE_DOT:
    case LKS_OP_SPARSE_DOT_T:
    case LKS_OP_SPARSE_DENSE: return sparse_label(node, position, axis);
    }
    /* These labels follow from what the class means. To leave an axis unlabelled is always safe. */
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_ELEMENTWISE) return axis;
    if (op_class == LKS_CLASS_REDUCTION) return reduced_label(node, axis);
    if (op_class == LKS_CLASS_TRANSFORM) return lks_axes_find(&node->attrs.axes, axis) < 0 ? axis : LKS_UNLABELLED;
    return op_class == LKS_CLASS_SEQUENCE ? along_label(node, axis) : LKS_UNLABELLED;
}

int lks_labelled_axis(const lks_node *node, int position, int label) {
    const lks_type *type = &node->operands[position]->type;
    for (int axis = 0; axis < type->rank; axis++)
        if (lks_is_shareable(type->dims[axis]) && lks_axis_label(node, position, axis) == label) return axis;
    return -1;
}

bool lks_keeps_rows_apart(const lks_node *node) {
    const lks_type *result = &node->results[0]->type;
    const int label = lks_find_axis(result, LKS_BATCH);
    bool follows = node->op == LKS_OP_BROADCAST || lks_ops[node->op].op_class == LKS_CLASS_SOURCE;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_type *type = &node->operands[i]->type;
        const int axis = lks_find_axis(type, LKS_BATCH);
        if (axis < 0) continue;
        if (lks_labelled_axis(node, i, label) != axis || lks_find_axis(type, LKS_LOCAL_BATCH) >= 0) return false;
        follows = true;
    }
    return follows && lks_is_shareable(result->dims[label]);
}
