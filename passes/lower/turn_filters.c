/* cuDNN wants a filter as [out, height, width, in]. So each convolution that is left to it reads a transpose of a copy
 * in that order, which the weight's cast writes, and its gradient is transposed into that order and back. The inner
 * transposes are then fused with the convolutions, where they cost nothing, and the outer ones with their neighbours.
 */

#include "ir/rewrite.h"
#include "passes/passes.h"

static const lks_axes to_library = {4, {3, 0, 1, 2}}, from_library = {4, {1, 2, 3, 0}};

typedef struct {
    bool *is_filter; /* by value id */
    lks_value **copies;
} turner;

static bool find_filters(const turner *t, const lks_block *block) {
    bool any = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        any |= lks_is_conv(node);
        if (lks_is_conv(node) && node->op != LKS_OP_CONV_WEIGHT) t->is_filter[node->operands[1]->id] = true;
        for (int k = 0; k < node->block_count; k++) any |= find_filters(t, node->blocks[k]);
    }
    return any;
}

static lks_value *copy_of(lks_rewriter *r, const lks_value *w) {
    lks_value **copy = &((const turner *)r->context)->copies[w->id];
    if (!*copy || !lks_block_within(r->b.block, (*copy)->block))
        *copy = lks_unary(&r->b, LKS_OP_COPY, lks_transpose(&r->b, lks_mapped(r, w), to_library));
    return *copy;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const turner *t = r->context;
    lks_builder *b = &r->b;
    if (node->op == LKS_OP_CONV_WEIGHT) {
        lks_value *w = lks_emit_node(b, node->op, lks_mapped_operands(r, node), 2, &node->attrs)->results[0];
        lks_bind(r, node->results[0], lks_transpose(b, lks_transpose(b, w, to_library), from_library));
    } else if (lks_is_conv(node)) {
        lks_value *w = lks_transpose(b, copy_of(r, node->operands[1]), from_library);
        lks_bind(r, node->results[0], lks_emit(b, node->op, lks_mapped(r, node->operands[0]), w, NULL, &node->attrs));
    } else if (node->result_count == 1 && t->is_filter[node->results[0]->id]) {
        /* Where it is made, so that no loop copies it in each trip. */
        lks_copy_node(r, node);
        copy_of(r, node->results[0]);
    } else {
        return false;
    }
    return true;
}

lks_graph *lks_pass_turn_filters(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->target.library_convolutions) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    turner t = {LKS_NEW(arena, bool, graph->value_count), LKS_NEW(arena, lks_value *, graph->value_count)};
    return find_filters(&t, graph->body) ? lks_rewrite(graph, visit, &t) : (lks_graph *)graph;
}
