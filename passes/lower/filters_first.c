/* For filters that are stored as [filters, channels, height, width], as imported ones are. Transposing the usual
 * product for their gradient would take a cache line for each element. This makes a product whose first axis is the
 * filters, and keeps that order until the replicas' parts are added up, so that elements move only within their filter.
 * A direct convolution would gather such a filter each time that it packs it, so it is given a copy. */
#include "ir/reshape.h"
#include "ir/rewrite.h"
#include "passes/lower/expand.h"
#include "passes/lower/winograd_cost.h"

enum { HEIGHT, WIDTH, CHANNELS, FILTERS };
enum { LEAST_CHANNELS = 32 }; /* the channels are the product's columns */

typedef struct {
    const lks_pass_options *options;
    lks_axes *orders; /* by value id: that in which it is to be computed, if it has any axes */
} marker;

/* Winograd's algorithm transforms the earlier axis first, and in exact mode a GPU must round as a CPU does. */
static bool may_give(const marker *m, const lks_axes *order) {
    return !m->options->keeps_bits || lks_axes_find(order, HEIGHT) < lks_axes_find(order, WIDTH);
}

/* Marks the way from a convolution to a value that is wanted in that order. Winograd's algorithm can give any. */
static lks_axes mark_gradient(const marker *m, const lks_value *value, lks_axes wanted) {
    const lks_node *node = value->node;
    lks_axes *order = &m->orders[value->id];
    if (lks_made_by(value, LKS_OP_CAST) || lks_made_by(value, LKS_OP_ALL_REDUCE))
        *order = mark_gradient(m, node->operands[value->position], wanted);
    if (!lks_made_by(value, LKS_OP_CONV_WEIGHT) || order->count > 0) return *order;
    if (lks_winograd_side(m->options, node))
        *order = may_give(m, &wanted) ? wanted : (lks_axes){0};
    else if (node->attrs.window.groups == 1 && value->type.dims[CHANNELS].offset >= LEAST_CHANNELS)
        *order = LKS_AXES(FILTERS, HEIGHT, WIDTH, CHANNELS);
    return *order;
}

bool lks_has_filters_first(const lks_value *w) {
    const lks_node *node = w->node;
    if (lks_made_by(w, LKS_OP_CAST) || lks_made_by(w, LKS_OP_DYNAMIC_SLICE))
        return lks_has_filters_first(node->operands[0]);
    return lks_made_by(w, LKS_OP_TRANSPOSE) && node->attrs.axes.at[FILTERS] < node->attrs.axes.at[CHANNELS];
}

/* A filter of one item is a matrix, which packing transposes well. */
static bool needs_copy(const marker *m, const lks_node *node) {
    if (node->op != LKS_OP_CONV || !lks_has_filters_first(node->operands[1])) return false;
    const lks_dim *dims = node->operands[1]->type.dims;
    return dims[0].offset * dims[1].offset > 1 && !lks_winograd_side(m->options, node);
}

static bool survey(const marker *m, const lks_block *block) {
    bool found = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        found |= needs_copy(m, node);
        if (node->op == LKS_OP_TRANSPOSE && node->attrs.axes.at[0] == FILTERS)
            found |= mark_gradient(m, node->operands[0], node->attrs.axes).count > 0;
        for (int k = 0; k < node->block_count; k++) found |= survey(m, node->blocks[k]);
    }
    return found;
}

/* Each marked value is a transpose of what it was computed as, and only the last one's is used. */
static bool visit(lks_rewriter *r, const lks_node *node) {
    const marker *m = r->context;
    bool is_marked = false;
    for (int i = 0; i < node->result_count; i++) is_marked |= m->orders[node->results[i]->id].count > 0;
    if (!is_marked && !needs_copy(m, node)) return false;
    lks_builder *b = &r->b;
    lks_value **operands = lks_mapped_operands(r, node);
    if (node->op == LKS_OP_CONV_WEIGHT) {
        const lks_axes *order = &m->orders[node->results[0]->id];
        lks_value *w = lks_winograd_side(m->options, node)
                           ? lks_transpose(b, lks_copy_node(r, node)->results[0], *order)
                           : lks_expand_filters_first(b, node, operands[0], operands[1]);
        lks_bind(r, node->results[0],
                 lks_transpose(b, lks_cast(b, w, node->results[0]->type.dtype), lks_inverse_order(order)));
        return true;
    }
    if (node->op == LKS_OP_CONV) {
        lks_value *w = lks_unary(b, LKS_OP_COPY, operands[1]);
        lks_bind(r, node->results[0], lks_emit(b, LKS_OP_CONV, operands[0], w, NULL, &node->attrs));
        return true;
    }
    for (int i = 0; i < node->operand_count; i++)
        if (m->orders[node->results[i]->id].count > 0) operands[i] = operands[i]->node->operands[0];
    const lks_node *made = lks_emit_node(b, node->op, operands, node->operand_count, &node->attrs);
    for (int i = 0; i < node->result_count; i++) {
        const lks_axes *order = &m->orders[node->results[i]->id];
        lks_bind(r, node->results[i],
                 order->count > 0 ? lks_transpose(b, made->results[i], lks_inverse_order(order)) : made->results[i]);
    }
    return true;
}

lks_graph *lks_pass_filters_first(const lks_graph *graph, const lks_pass_options *options) {
    marker m = {options, LKS_NEW(graph->module->arena, lks_axes, graph->value_count)};
    return !options->target.has_gpu && survey(&m, graph->body) ? lks_rewrite(graph, visit, &m) : (lks_graph *)graph;
}
