/* Which axes of the values around some bulk run along its own. */
#include "passes/analysis/axis_labels.h"
#include "passes/bulk/bulk.h"
#include "passes/simplify/simplify.h"

static lks_aligned unaligned(const lks_value *value) {
    lks_aligned x = {value, {.count = value->type.rank}};
    for (int i = 0; i < x.roles.count; i++) x.roles.at[i] = -1;
    return x;
}

lks_aligned lks_align(const lks_bulk *bulk, const lks_value *value) {
    if (bulk->by_rows && lks_same_shape(&value->type, &bulk->shape))
        return (lks_aligned){value, lks_axis_range(0, bulk->shape.rank)};
    lks_aligned x = unaligned(value);
    const lks_axes own = lks_long_axes(&value->type), roles = lks_long_axes(&bulk->shape);
    for (int i = 0; i < bulk->axes; i++) x.roles.at[own.at[i]] = roles.at[i];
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
    const lks_type before = lks_pick_axes(from, lks_long_axes(from)), after = lks_pick_axes(to, lks_long_axes(to));
    return from->rank >= 2 && to->rank >= 2 && lks_same_shape(&before, &after) &&
           lks_dim_equal(from->dims[from->rank - 1], to->dims[to->rank - 1]) &&
           lks_dim_equal(from->dims[from->rank - 2], to->dims[to->rank - 2]);
}

static lks_aligned before_nesting(lks_aligned x) {
    lks_aligned operand = unaligned(x.value->node->operands[0]);
    const lks_axes before = lks_long_axes(&operand.value->type), after = lks_long_axes(&x.value->type);
    for (int i = 0; i < before.count; i++) operand.roles.at[before.at[i]] = x.roles.at[after.at[i]];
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
