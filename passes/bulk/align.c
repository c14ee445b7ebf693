/* Which axes of the values around some bulk run along its own. */
#include "passes/analysis/axis_labels.h"
#include "passes/bulk/bulk.h"

static lks_aligned unaligned(const lks_value *value) {
    lks_aligned x = {value, {.count = value->type.rank}};
    for (int i = 0; i < x.roles.count; i++) x.roles.at[i] = -1;
    return x;
}

lks_aligned lks_align(const lks_bulk *bulk, const lks_value *value) {
    lks_aligned x = unaligned(value);
    const int shared = bulk->by_rows && lks_same_shape(&value->type, &bulk->shape) ? bulk->shape.rank : bulk->axes;
    for (int i = 0; i < shared; i++) x.roles.at[i] = i;
    return x;
}

/* The role that a node's bulk operand gives a label. */
static int role_of_label(const lks_bulks *all, const lks_node *node, int label) {
    for (int k = 0; k < node->operand_count; k++) {
        const lks_bulk *bulk = lks_bulk_of(all, node->operands[k]);
        if (!bulk) continue;
        const lks_axes roles = lks_align(bulk, node->operands[k]).roles;
        for (int axis = 0; axis < roles.count; axis++)
            if (lks_axis_label(node, k, axis) == label) return roles.at[axis];
    }
    return -1;
}

lks_aligned lks_align_sink(const lks_bulks *all, const lks_node *sink) {
    lks_aligned x = unaligned(sink->results[0]);
    for (int i = 0; i < x.roles.count; i++) x.roles.at[i] = role_of_label(all, sink, i);
    return x;
}

bool lks_only_nests(const lks_node *reshape) {
    const lks_type *from = &reshape->operands[0]->type, *to = &reshape->results[0]->type;
    if (from->rank < 2 || to->rank < 2) return false;
    for (int i = from->rank, k = to->rank; i > 0 || k > 0; i--, k--) {
        while (i > 0 && i < from->rank - 1 && lks_dim_is(from->dims[i - 1], 1)) i--;
        while (k > 0 && k < to->rank - 1 && lks_dim_is(to->dims[k - 1], 1)) k--;
        if (i == 0 || k == 0) return i == k;
        if (!lks_dim_equal(from->dims[i - 1], to->dims[k - 1])) return false;
    }
    return true;
}

/* The axes that are not 1 pair up in order. */
static lks_aligned before_nesting(lks_aligned x) {
    lks_aligned operand = unaligned(x.value->node->operands[0]);
    for (int i = 0, k = 0; i < operand.roles.count; i++) {
        if (lks_dim_is(operand.value->type.dims[i], 1)) continue;
        while (lks_dim_is(x.value->type.dims[k], 1)) k++;
        operand.roles.at[i] = x.roles.at[k++];
    }
    return operand;
}

lks_aligned lks_align_operand(const lks_bulks *all, lks_aligned x, int position) {
    const lks_node *node = x.value->node;
    const lks_value *value = node->operands[position];
    if (lks_bulk_of(all, value)) return lks_align(lks_bulk_of(all, value), value);
    if (node->op == LKS_OP_RESHAPE) return before_nesting(x);
    lks_aligned operand = unaligned(value);
    for (int axis = 0; axis < value->type.rank; axis++) {
        const int label = lks_axis_label(node, position, axis);
        operand.roles.at[axis] = label >= LKS_REDUCED ? role_of_label(all, node, label) : x.roles.at[label];
    }
    return operand;
}

lks_aligned lks_before_broadcast(const lks_bulks *all, lks_aligned x) {
    while (lks_made_by(x.value, LKS_OP_BROADCAST)) x = lks_align_operand(all, x, 0);
    return x;
}
