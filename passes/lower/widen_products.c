/* Under mixed precision, a library's product of half types stays f32 for as long as the library can go on with it: to
 * add a bias before it rounds, to add to a running total, or to store what is wanted as f32 anyway. */
#include "ir/casts.h"
#include "ir/rewrite.h"
#include "passes/analysis/products.h"
#include "passes/passes.h"

typedef struct {
    lks_dtype half;
    /* By value id. */
    int *uses;
    bool *stored; /* whatever is fused */
    bool *widened;
} survey;

static void count_uses(const survey *s, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        for (int k = 0; k < node->operand_count; k++) {
            s->uses[node->operands[k]->id] += node->operands[k]->block == block ? 1 : 2;
            s->stored[node->operands[k]->id] |= op_class == LKS_CLASS_COLLECTIVE || node->op == LKS_OP_STORE ||
                                                (op_class == LKS_CLASS_SCATTER && k == 0);
        }
        for (int k = 0; k < node->block_count; k++) count_uses(s, node->blocks[k]);
    }
    for (int i = 0; i < block->yields.count; i++) {
        s->uses[block->yields.items[i]->id]++;
        s->stored[block->yields.items[i]->id] = true;
    }
}

static bool is_lone_product(const survey *s, const lks_value *x) {
    return lks_made_by(x, LKS_OP_DOT) && x->type.dtype == s->half && s->uses[x->id] == 1;
}

/* The product that need not be rounded for this node, or NULL. */
static const lks_value *product_for(const survey *s, const lks_node *node) {
    if (node->op != LKS_OP_ADD && node->op != LKS_OP_CAST) return NULL;
    const lks_value *result = node->results[0], *first = node->operands[0];
    if (node->op == LKS_OP_CAST)
        return lks_is_widening(result) && s->stored[result->id] && is_lone_product(s, first) ? first : NULL;
    if (is_lone_product(s, first))
        return lks_is_one_matrix(first->node) && lks_is_bias(node->operands[1]) ? first : NULL;
    for (int k = 0; k < 2 && s->stored[result->id]; k++) {
        const lks_value *x = node->operands[k], *total = node->operands[!k];
        if (lks_is_widening(x) && s->uses[x->id] == 1 && is_lone_product(s, x->node->operands[0]) &&
            lks_is_one_matrix(x->node->operands[0]->node) && (!total->node || total->node->op == LKS_OP_LOAD))
            return x->node->operands[0];
    }
    return NULL;
}

static bool mark_products(const survey *s, const lks_block *block) {
    bool any = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_value *product = product_for(s, node);
        if (product) any = s->widened[product->id] = true;
        for (int k = 0; k < node->block_count; k++) any |= mark_products(s, node->blocks[k]);
    }
    return any;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const survey *s = r->context;
    lks_builder *b = &r->b;
    if (node->op != LKS_OP_DOT && node->op != LKS_OP_ADD && node->op != LKS_OP_CAST) return false;
    const lks_value *result = node->results[0];
    if (!s->widened[result->id] && !s->widened[node->operands[0]->id]) return false;
    lks_value **operands = lks_mapped_operands(r, node), *made = operands[0];
    if (node->op == LKS_OP_DOT)
        made = lks_emit(b, LKS_OP_DOT, lks_widen(b, made), lks_widen(b, operands[1]), NULL, &node->attrs);
    if (node->op == LKS_OP_ADD) made = lks_cast(b, lks_binary(b, LKS_OP_ADD, made, lks_widen(b, operands[1])), s->half);
    lks_bind(r, result, made);
    return true;
}

lks_graph *lks_pass_widen_products(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->target.library_products || !lks_is_half(options->precision)) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    survey s = {.half = options->precision,
                .uses = LKS_NEW(arena, int, graph->value_count),
                .stored = LKS_NEW(arena, bool, graph->value_count),
                .widened = LKS_NEW(arena, bool, graph->value_count)};
    count_uses(&s, graph->body);
    return mark_products(&s, graph->body) ? lks_rewrite(graph, visit, &s) : (lks_graph *)graph;
}
