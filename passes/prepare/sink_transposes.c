/* Windows and norms take their channels last, so a channels-first model transposes before and after each. This moves
 * the transposes that follow one past the ops between, until they meet those before the next and cancel. Other
 * transposes stay where they are, since their author may have chosen a layout. */
#include "ir/reshape.h"
#include "ir/rewrite.h"
#include "passes/passes.h"

/* Of an old value. */
typedef struct {
    bool is_image;     /* a window or a norm has given it its layout */
    bool is_pinned;    /* a derivative is taken by it, so its uses must be just the ones that were written */
    lks_value *source; /* in the new graph: it is this, transposed by `order`; or NULL */
    lks_axes order;
} layout;

static layout *layout_of(const lks_rewriter *r, const lks_value *old) {
    return (layout *)r->context + old->id;
}

static bool gives_image(const lks_node *node) {
    return lks_is_conv(node) || node->op == LKS_OP_BATCH_NORM || node->op == LKS_OP_UNFOLD;
}

/* Gives whether an image is transposed. */
static bool survey(layout *layouts, const lks_block *block) {
    bool transposes = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        const bool keeps_layout =
            op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_VIEW || op_class == LKS_CLASS_REDUCTION;
        bool is_image = gives_image(node);
        for (int k = 0; k < node->operand_count; k++) {
            is_image |= keeps_layout && layouts[node->operands[k]->id].is_image;
            layouts[node->operands[k]->id].is_pinned |= op_class == LKS_CLASS_DERIVATIVE && k > 0;
        }
        if (is_image) layouts[node->results[0]->id].is_image = true;
        transposes |= is_image && node->op == LKS_OP_TRANSPOSE;
        for (int k = 0; k < node->block_count; k++) transposes |= survey(layouts, node->blocks[k]);
    }
    return transposes;
}

static lks_type permuted(const lks_type *type, const lks_axes *order) {
    lks_type result = *type;
    for (int i = 0; i < order->count; i++) result.dims[i] = type->dims[order->at[i]];
    return result;
}

/* Where the `axes` of a transposed value lie in its source, rising; and in `ranks`, each one's place among those. */
static lks_axes source_axes(const lks_axes *order, const lks_axes *axes, lks_axes *ranks) {
    lks_axes found = {.count = axes->count};
    *ranks = (lks_axes){.count = axes->count};
    for (int i = 0; i < axes->count; i++) {
        for (int k = 0; k < axes->count; k++) ranks->at[i] += order->at[axes->at[k]] < order->at[axes->at[i]];
        found.at[ranks->at[i]] = order->at[axes->at[i]];
    }
    return found;
}

/* Axes of size 1 may go anywhere. */
static bool moves_elements(const lks_type *source, const lks_axes *order) {
    for (int i = 0, last = -1; i < order->count; i++) {
        if (lks_dim_is(source->dims[order->at[i]], 1)) continue;
        if (order->at[i] < last) return true;
        last = order->at[i];
    }
    return false;
}

static bool bind_transposed(lks_rewriter *r, const lks_value *old, lks_value *source, lks_axes order) {
    lks_bind(r, old, lks_transpose(&r->b, source, order));
    if (!moves_elements(&source->type, &order)) return true;
    layout_of(r, old)->source = source;
    layout_of(r, old)->order = order;
    return true;
}

/* What gives the operand when it is transposed by `order`. A broadcast is made anew, so that its gradient is a plain
 * sum. */
static lks_value *untransposed(lks_rewriter *r, const lks_value *old, const lks_axes *order) {
    const layout *own = layout_of(r, old);
    lks_axes back = lks_inverse_order(order), ranks;
    if (own->source) {
        for (int i = 0; i < back.count; i++) back.at[i] = own->order.at[back.at[i]];
        return lks_transpose(&r->b, own->source, back);
    }
    if (!lks_made_by(old, LKS_OP_BROADCAST) || own->is_pinned) return lks_transpose(&r->b, lks_mapped(r, old), back);
    const lks_axes kept = source_axes(order, &old->node->attrs.axes, &ranks);
    return lks_broadcast(&r->b, untransposed(r, old->node->operands[0], &ranks), permuted(&old->type, &back), kept);
}

/* For the ops whose result has its operands' axes. */
static bool sink_through(lks_rewriter *r, const lks_node *node, lks_axes order) {
    lks_value **operands = lks_mapped_operands(r, node);
    for (int k = 0; k < node->operand_count; k++)
        if (operands[k]->type.rank > 0) operands[k] = untransposed(r, node->operands[k], &order);
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_AXIS)) attrs.axis = order.at[attrs.axis];
    lks_value *result = lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0];
    return bind_transposed(r, node->results[0], result, order);
}

/* The first of a tie depends on the order of the reduced axes. */
static bool sink_through_reduction(lks_rewriter *r, const lks_node *node, const layout *x) {
    lks_attrs attrs = node->attrs;
    lks_axes ranks;
    attrs.axes = source_axes(&x->order, &node->attrs.axes, &ranks);
    for (int i = 0; i < ranks.count; i++)
        if (ranks.at[i] != i && node->op != LKS_OP_SUM) return false;
    const lks_axes others = lks_other_axes(&node->attrs.axes, x->order.count);
    source_axes(&x->order, &others, &ranks);
    return bind_transposed(r, node->results[0], lks_emit(&r->b, node->op, x->source, NULL, NULL, &attrs), ranks);
}

static lks_type axes_between(const lks_type *type, int first, int end) {
    lks_type part = {type->dtype, .rank = end - first};
    for (int i = first; i < end; i++) part.dims[i - first] = type->dims[i];
    return part;
}

/* Each run of axes that lie together in the source too must become a run of the result's. */
static bool sink_through_reshape(lks_rewriter *r, const lks_node *node, const layout *x) {
    const lks_type *from = &node->operands[0]->type, *to = &node->results[0]->type;
    int homes[LKS_MAX_RANK] = {0}, taken = 0; /* for each of the result's axes, where its run begins in the source */
    for (int first = 0, end = 1; first < from->rank; first = end++) {
        while (end < from->rank && x->order.at[end] == x->order.at[end - 1] + 1) end++;
        const lks_type run = axes_between(from, first, end);
        const int start = taken;
        for (lks_type part = axes_between(to, start, taken);
             !lks_same_count(&run, &part) || (end == from->rank && taken < to->rank);) {
            if (taken == to->rank) return false;
            homes[taken++] = x->order.at[first];
            part = axes_between(to, start, taken);
        }
    }
    lks_axes order = {.count = to->rank};
    for (int i = 0; i < to->rank; i++)
        for (int k = 0; k < to->rank; k++) order.at[i] += homes[k] < homes[i] || (homes[k] == homes[i] && k < i);
    const lks_axes back = lks_inverse_order(&order);
    return bind_transposed(r, node->results[0], lks_reshape(&r->b, x->source, permuted(to, &back)), order);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (node->result_count != 1 || !layout_of(r, node->results[0])->is_image ||
        layout_of(r, node->results[0])->is_pinned)
        return false;
    const layout *x = layout_of(r, node->operands[0]);
    if (node->op == LKS_OP_TRANSPOSE) {
        lks_axes order = node->attrs.axes;
        for (int i = 0; x->source && i < order.count; i++) order.at[i] = x->order.at[order.at[i]];
        return bind_transposed(r, node->results[0], x->source ? x->source : lks_mapped(r, node->operands[0]), order);
    }
    for (int k = 1; !x->source && k < node->operand_count; k++) x = layout_of(r, node->operands[k]);
    if (!x->source) return false;
    if (node->op == LKS_OP_RESHAPE) return sink_through_reshape(r, node, x);
    if (lks_ops[node->op].op_class == LKS_CLASS_REDUCTION) return sink_through_reduction(r, node, x);
    const bool keeps_axes = lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE || node->op == LKS_OP_SLICE ||
                            node->op == LKS_OP_PAD || node->op == LKS_OP_CONCAT;
    return keeps_axes && node->op != LKS_OP_CHECK && sink_through(r, node, x->order);
}

lks_graph *lks_pass_sink_transposes(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    layout *layouts = LKS_NEW(graph->module->arena, layout, graph->value_count);
    return survey(layouts, graph->body) ? lks_rewrite(graph, visit, layouts) : (lks_graph *)graph;
}
