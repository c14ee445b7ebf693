/* For filters that are stored as [filters, channels, height, width], as imported ones are. Transposing the usual
 * product for their gradient would take a cache line for each element. This makes a product whose first axis is the
 * filters, and keeps that order until the replicas' parts are added up, so that elements move only within their filter.
 */
#include "ir/rewrite.h"
#include "passes/lower/expand.h"

enum { CHANNELS = 2, FILTERS = 3, LEAST_CHANNELS = 32 }; /* the channels are the product's columns */

/* Marks the way from a convolution to the value, and gives whether there is one. */
static bool mark_gradient(bool *marked, const lks_value *value) {
    const lks_node *node = value->node;
    if (lks_made_by(value, LKS_OP_CAST) || lks_made_by(value, LKS_OP_ALL_REDUCE))
        marked[value->id] = mark_gradient(marked, node->operands[value->position]);
    if (lks_made_by(value, LKS_OP_CONV_WEIGHT))
        marked[value->id] = node->attrs.window.groups == 1 && value->type.dims[CHANNELS].offset >= LEAST_CHANNELS;
    return marked[value->id];
}

static bool survey(bool *marked, const lks_block *block) {
    bool found = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (node->op == LKS_OP_TRANSPOSE && node->attrs.axes.at[0] == FILTERS)
            found |= mark_gradient(marked, node->operands[0]);
        for (int k = 0; k < node->block_count; k++) found |= survey(marked, node->blocks[k]);
    }
    return found;
}

/* Each marked value is a transpose of what it was computed as, and the simplifier cancels those between. */
static bool visit(lks_rewriter *r, const lks_node *node) {
    const bool *marked = r->context;
    bool is_marked = false;
    for (int i = 0; i < node->result_count; i++) is_marked |= marked[node->results[i]->id];
    if (!is_marked) return false;
    lks_builder *b = &r->b;
    lks_value **operands = lks_mapped_operands(r, node);
    if (node->op == LKS_OP_CONV_WEIGHT) {
        lks_value *w = lks_expand_filters_first(b, node, operands[0], operands[1]);
        lks_bind(r, node->results[0], lks_move_axis(b, lks_cast(b, w, node->results[0]->type.dtype), 0, FILTERS));
        return true;
    }
    for (int i = 0; i < node->operand_count; i++)
        if (marked[node->results[i]->id]) operands[i] = lks_move_axis(b, operands[i], FILTERS, 0);
    const lks_node *made = lks_emit_node(b, node->op, operands, node->operand_count, &node->attrs);
    for (int i = 0; i < node->result_count; i++)
        lks_bind(r, node->results[i],
                 marked[node->results[i]->id] ? lks_move_axis(b, made->results[i], 0, FILTERS) : made->results[i]);
    return true;
}

lks_graph *lks_pass_filters_first(const lks_graph *graph, const lks_pass_options *options) {
    bool *marked = LKS_NEW(graph->module->arena, bool, graph->value_count);
    return !options->target.has_gpu && survey(marked, graph->body) ? lks_rewrite(graph, visit, marked)
                                                                   : (lks_graph *)graph;
}
