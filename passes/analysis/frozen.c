#include "passes/analysis/frozen.h"

typedef struct {
    lks_arena *arena;
    lks_constancy *of;  /* by value id */
    const bool *pinned; /* by node id */
    bool *stored;       /* by variable */
} finder;

static bool has_fixed_results(const lks_node *node) {
    for (int i = 0; i < node->result_count; i++)
        if (!lks_is_fixed(&node->results[i]->type)) return false;
    return true;
}

/* Even with the same operands. */
static bool follows_the_call(const lks_node *node, const void *context) {
    (void)context;
    const lks_op_class op_class = lks_ops[node->op].op_class;
    switch ((lks_source_op)node->op) {
    case LKS_OP_SIZE:
    case LKS_OP_SEED:
    case LKS_OP_CALL_COUNT:
    case LKS_OP_REPLICA_ID: return true;
    case LKS_OP_CONSTANT:
    case LKS_OP_IOTA:
    case LKS_OP_EMPTY:
    case LKS_OP_UNIFORM: break;
    }
    if (node->op == LKS_OP_FUSION) return lks_any_node(node->blocks[0], follows_the_call, NULL);
    return node->op == LKS_OP_CHECK || op_class >= LKS_CLASS_COLLECTIVE || !has_fixed_results(node) ||
           (lks_op_has(node->op, LKS_ATTRIBUTE_START) && node->attrs.start.symbol);
}

static lks_constancy constancy_of(const finder *f, const lks_node *node) {
    if (node->op == LKS_OP_LOAD) return f->stored[node->attrs.index] ? LKS_VARYING : LKS_FROZEN;
    if ((f->pinned && f->pinned[node->id]) || follows_the_call(node, NULL)) return LKS_VARYING;
    const lks_values inputs = lks_node_inputs(f->arena, node);
    lks_constancy most = LKS_CONSTANT;
    for (int i = 0; i < inputs.count; i++)
        if (most < f->of[inputs.items[i]->id]) most = f->of[inputs.items[i]->id];
    return most;
}

static void find_in(const finder *f, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_constancy constancy = constancy_of(f, node);
        for (int k = 0; k < node->result_count; k++) f->of[node->results[k]->id] = constancy;
        for (int k = 0; k < node->block_count && node->op != LKS_OP_FUSION; k++) find_in(f, node->blocks[k]);
    }
}

const lks_constancy *lks_find_constancy(const lks_graph *graph, const bool *pinned) {
    lks_arena *arena = graph->module->arena;
    const finder f = {arena, LKS_NEW(arena, lks_constancy, graph->value_count), pinned,
                      LKS_NEW(arena, bool, graph->module->variables.count)};
    for (int id = 0; id < graph->value_count; id++) f.of[id] = LKS_VARYING;
    for (int i = 0; i < graph->body->nodes.count; i++)
        if (graph->body->nodes.items[i]->op == LKS_OP_STORE) f.stored[graph->body->nodes.items[i]->attrs.index] = true;
    find_in(&f, graph->body);
    return f.of;
}
