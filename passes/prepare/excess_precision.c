/* Under mixed precision, a chain of elementwise ops is rounded only at its end. Nothing else sees the values along it,
 * so a kernel keeps them in registers, where rounding costs both time and digits. Loops and branches are left alone:
 * their gradients compute values again, which must come out the same. */
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
    lks_dtype half;
    /* By the old value's id. */
    int *uses;
    const lks_node **user;
} chains;

static void find_users(const chains *c, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->operand_count; k++) {
            c->uses[node->operands[k]->id]++;
            c->user[node->operands[k]->id] = node;
        }
        for (int k = 0; k < node->block_count; k++) find_users(c, node->blocks[k]);
    }
    for (int i = 0; i < block->yields.count; i++) c->uses[block->yields.items[i]->id] += 2;
}

static bool is_link(const chains *c, const lks_node *node) {
    return lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE && !lks_op_is(node->op, LKS_TRAIT_IDENTITY) &&
           node->op != LKS_OP_CAST && node->op != LKS_OP_BITCAST && node->results[0]->type.dtype == c->half &&
           !node->results[0]->block->parent;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const chains *c = r->context;
    if (!is_link(c, node)) return false;
    const lks_value *result = node->results[0];
    const bool goes_on = c->uses[result->id] == 1 && is_link(c, c->user[result->id]);
    bool follows = false;
    for (int k = 0; k < node->operand_count; k++)
        follows |= lks_mapped(r, node->operands[k])->type.dtype != node->operands[k]->type.dtype;
    if (!goes_on && !follows) return false;
    lks_value **operands = lks_mapped_operands(r, node);
    for (int k = 0; k < node->operand_count; k++) operands[k] = lks_widen(&r->b, operands[k]);
    lks_value *wide = lks_emit_node(&r->b, node->op, operands, node->operand_count, &node->attrs)->results[0];
    lks_bind(r, result, goes_on ? wide : lks_cast(&r->b, wide, c->half));
    return true;
}

lks_graph *lks_pass_excess_precision(const lks_graph *graph, const lks_pass_options *options) {
    if (!lks_is_half(options->precision)) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    chains c = {.half = options->precision,
                .uses = LKS_NEW(arena, int, graph->value_count),
                .user = LKS_NEW(arena, const lks_node *, graph->value_count)};
    find_users(&c, graph->body);
    return lks_rewrite(graph, visit, &c);
}
