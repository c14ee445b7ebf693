/* Keeps what the outputs and the stores depend on. A branch, a loop or a collective keeps just its live results. */
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
    lks_arena *arena;
    bool *live_values, *live_nodes;
    LKS_LIST(const lks_value *) pending;
} liveness;

static bool pairs_operands(const lks_node *node) {
    return node->op == LKS_OP_ALL_REDUCE || node->op == LKS_OP_ALL_GATHER;
}

/* The node needs the operands before this one in any case. Each of the others belongs to one result. */
static int first_paired_operand(const lks_node *node) {
    if (lks_is_loop(node)) return lks_loop_operands(node);
    return pairs_operands(node) ? 0 : node->operand_count;
}

static void use_value(liveness *l, const lks_value *value) {
    if (l->live_values[value->id]) return;
    l->live_values[value->id] = true;
    LKS_PUSH(l->arena, l->pending, value);
}

static void use_node(liveness *l, const lks_node *node) {
    if (l->live_nodes[node->id]) return;
    l->live_nodes[node->id] = true;
    for (int i = 0; i < first_paired_operand(node); i++) use_value(l, node->operands[i]);
    if (node->op == LKS_OP_WHILE) use_value(l, node->blocks[0]->yields.items[0]);
}

static void use_sources(liveness *l, const lks_value *value) {
    const lks_node *node = value->node;
    if (!node) {
        if (value->block->owner && value->position > 0) use_value(l, value->block->owner->results[value->position - 1]);
        return;
    }
    use_node(l, node);
    const int paired = first_paired_operand(node) + value->position;
    if (paired < node->operand_count) use_value(l, node->operands[paired]);
    for (int k = 0; k < node->block_count; k++) {
        const lks_values *yields = &node->blocks[k]->yields;
        use_value(l, yields->items[yields->count - node->result_count + value->position]);
    }
}

static bool use_stores(liveness *l, const lks_block *block) {
    bool any = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        bool stores = node->op == LKS_OP_STORE;
        for (int k = 0; k < node->block_count; k++) stores |= use_stores(l, node->blocks[k]);
        if (stores) use_node(l, node);
        any |= stores;
    }
    return any;
}

static bool holds_dead(const liveness *l, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (!l->live_nodes[node->id]) return true;
        for (int k = 0; k < node->result_count; k++)
            if (!l->live_values[node->results[k]->id]) return true;
        for (int k = 0; k < node->block_count; k++)
            if (holds_dead(l, node->blocks[k])) return true;
    }
    return false;
}

static bool keeps(const lks_rewriter *r, const lks_node *node, int result) {
    return result < 0 || ((const liveness *)r->context)->live_values[node->results[result]->id];
}

static lks_block *thin_block(lks_rewriter *r, const lks_node *node, const lks_block *old) {
    lks_block *block = lks_begin_block(&r->b);
    for (int i = 0; i < old->params.count; i++)
        if (keeps(r, node, i - 1)) lks_bind(r, old->params.items[i], lks_param(&r->b, old->params.items[i]->type));
    lks_rewrite_nodes(r, old);
    for (int i = 0; i < old->yields.count; i++)
        if (keeps(r, node, i - old->yields.count + node->result_count))
            lks_yield(&r->b, lks_mapped(r, old->yields.items[i]));
    lks_end_block(&r->b);
    return block;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!((const liveness *)r->context)->live_nodes[node->id]) return true;
    if (node->block_count == 0 && !pairs_operands(node)) return false;
    lks_block *blocks[2] = {NULL, NULL};
    for (int k = 0; k < node->block_count; k++) blocks[k] = thin_block(r, node, node->blocks[k]);
    lks_value **operands = lks_mapped_operands(r, node);
    int count = 0;
    for (int i = 0; i < node->operand_count; i++)
        if (keeps(r, node, i - first_paired_operand(node))) operands[count++] = operands[i];
    r->b.where = node->where;
    const lks_node *thinned = blocks[0] ? lks_emit_control_like(&r->b, node, operands, count, blocks)
                                        : lks_emit_node(&r->b, node->op, operands, count, &node->attrs);
    for (int i = 0, kept = 0; i < node->result_count; i++)
        if (keeps(r, node, i)) lks_bind(r, node->results[i], thinned->results[kept++]);
    return true;
}

lks_graph *lks_pass_remove_dead(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    lks_arena *arena = graph->module->arena;
    liveness l = {.arena = arena,
                  .live_values = LKS_NEW(arena, bool, graph->value_count),
                  .live_nodes = LKS_NEW(arena, bool, graph->node_count)};
    use_stores(&l, graph->body);
    for (int i = 0; i < graph->body->yields.count; i++) use_value(&l, graph->body->yields.items[i]);
    while (l.pending.count > 0) use_sources(&l, l.pending.items[--l.pending.count]);
    return holds_dead(&l, graph->body) ? lks_rewrite(graph, visit, &l) : (lks_graph *)graph;
}
