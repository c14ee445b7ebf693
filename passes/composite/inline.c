#include "passes/composite/inline.h"

#include "ir/composite.h"

typedef struct {
    const lks_graph *graph;
    lks_stays_whole_fn *stays_whole;
    const void *context;
    bool *inlined; /* by node id */
} inlining;

/* Gives whether it marks any. */
static bool choose(const inlining *in, const lks_block *block) {
    bool any = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) any |= choose(in, node->blocks[k]);
        if (node->op == LKS_OP_COMPOSITE && !in->stays_whole(in->graph, node, in->context))
            any = in->inlined[node->id] = true;
    }
    return any;
}

lks_rewriter lks_inline_body(lks_builder b, const lks_graph *body, lks_value *const *operands) {
    lks_rewriter inner = {.b = b, .map = LKS_NEW(b.arena, lks_value *, body->value_count)};
    for (int i = 0; i < body->body->params.count; i++) inner.map[body->body->params.items[i]->id] = operands[i];
    lks_rewrite_nodes(&inner, body->body);
    return inner;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!((const inlining *)r->context)->inlined[node->id]) return false;
    const lks_graph *graph = node->attrs.composite->body;
    const lks_block *body = graph->body;
    const lks_rewriter inner = lks_inline_body(r->b, graph, lks_mapped_operands(r, node));
    for (int i = 0; i < node->result_count; i++)
        lks_bind(r, node->results[i], lks_mapped(&inner, body->yields.items[i]));
    return true;
}

lks_graph *lks_inline_composites(const lks_graph *graph, lks_stays_whole_fn *stays_whole, const void *context) {
    inlining in = {graph, stays_whole, context, LKS_NEW(graph->module->arena, bool, graph->node_count)};
    return choose(&in, graph->body) ? lks_rewrite(graph, visit, &in) : (lks_graph *)graph;
}

/* The one place that asks the target. */
bool lks_is_taken(const lks_node *composite, const lks_pass_options *options) {
    return options->takes_composite && options->takes_composite(&options->target, composite);
}

static bool is_taken(const lks_graph *graph, const lks_node *composite, const void *options) {
    (void)graph;
    return lks_is_taken(composite, options);
}

bool lks_holds_declined_composite(const lks_graph *graph, const lks_pass_options *options) {
    return choose(&(inlining){graph, is_taken, options, LKS_NEW(graph->module->arena, bool, graph->node_count)},
                  graph->body);
}

lks_graph *lks_pass_inline_composites(const lks_graph *graph, const lks_pass_options *options) {
    lks_graph *inlined = lks_inline_composites(graph, is_taken, options);
    return inlined == graph ? inlined : lks_pass_simplify(lks_pass_remove_dead(inlined, options), options);
}
