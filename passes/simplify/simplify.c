#include "passes/simplify/simplify.h"

#include "ir/composite.h"
#include "passes/passes.h"

enum { MAX_ROUNDS = 4 }; /* bounds the time to compile; chosen, not tuned */

/* Gives whether the block holds control flow. */
static bool count_uses(int *uses, const lks_block *block) {
    bool nests = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->operand_count; k++) uses[node->operands[k]->id]++;
        for (int k = 0; k < node->block_count; k++) count_uses(uses, node->blocks[k]);
        nests |= node->block_count > 0;
    }
    for (int i = 0; i < block->yields.count; i++) uses[block->yields.items[i]->id]++;
    return nests;
}

/* Whether the value is a product, or casts of one, and has only one use on the way. With another, a transposed product
 * would be computed twice. */
static bool is_lone_product(const lks_simplifier *s, const lks_value *old) {
    if (s->uses[old->id] != 1) return false;
    return lks_made_by(old, LKS_OP_CAST) ? is_lone_product(s, old->node->operands[0]) : lks_made_by(old, LKS_OP_DOT);
}

/* NULL if it is no product any more. */
static lks_value *transposed_product(lks_simplifier *s, const lks_value *x, lks_axes order) {
    if (lks_made_by(x, LKS_OP_DOT)) return lks_reorder_product(s, x->node, order);
    lks_value *product = lks_made_by(x, LKS_OP_CAST) ? transposed_product(s, x->node->operands[0], order) : NULL;
    return product ? lks_make(s, LKS_OP_CAST, product, NULL, NULL, &x->node->attrs) : NULL;
}

static void simplify_op(lks_simplifier *s, const lks_node *node) {
    lks_draft d = {.op = node->op,
                   .attrs = node->attrs,
                   .operands = lks_mapped_operands(&s->r, node),
                   .operand_count = node->operand_count};
    const bool reorders = node->op == LKS_OP_TRANSPOSE && is_lone_product(s, node->operands[0]);
    lks_value *product = reorders ? transposed_product(s, d.operands[0], d.attrs.axes) : NULL;
    if (product) {
        lks_bind(&s->r, node->results[0], product);
    } else if (node->result_count == 1) {
        d.type = node->results[0]->type;
        lks_bind(&s->r, node->results[0], lks_make_draft(s, &d));
    } else {
        const lks_node *made = lks_make_node(s, &d);
        for (int i = 0; i < node->result_count; i++) lks_bind(&s->r, node->results[i], made->results[i]);
    }
}

static lks_graph *simplify(const lks_graph *graph, bool for_cpu, bool keeps_bits);

static bool visit(lks_rewriter *r, const lks_node *node) {
    lks_simplifier *s = r->context;
    if (node->op == LKS_OP_FOR && node->attrs.step) /* of a printed stage; nothing with its margin may leave it */
        lks_copy_node(&(lks_rewriter){.b = r->b, .map = r->map}, node);
    else if (node->op == LKS_OP_IF)
        lks_simplify_branch(s, node);
    else if (lks_is_loop(node))
        lks_simplify_loop(s, node);
    else if (node->op == LKS_OP_COMPOSITE)
        lks_replace_body(r, node, simplify(lks_body_of(r->b.graph, node), false, s->keeps_bits));
    else
        simplify_op(s, node);
    return true;
}

/* The rules for control flow judge a block before they simplify it, so they may find more in another round. */
static lks_graph *simplify(const lks_graph *graph, bool for_cpu, bool keeps_bits) {
    lks_arena *arena = graph->module->arena;
    for (int round = 1;; round++) {
        lks_simplifier s = {.made.arena = arena,
                            .ranges.arena = arena,
                            .uses = LKS_NEW(arena, int, graph->value_count),
                            .for_cpu = for_cpu,
                            .keeps_bits = keeps_bits};
        const bool nests = count_uses(s.uses, graph->body);
        s.r = lks_new_rewriter(graph, visit, &s);
        lks_copy_params(&s.r, graph->body);
        lks_rewrite_nodes(&s.r, graph->body);
        lks_copy_yields(&s.r, graph->body);
        lks_graph *simpler = lks_pass_remove_dead(s.r.b.graph, NULL);
        if (!nests || simpler->value_count == graph->value_count || round == MAX_ROUNDS) return simpler;
        graph = simpler;
    }
}

lks_graph *lks_pass_simplify(const lks_graph *graph, const lks_pass_options *options) {
    if (!options) return simplify(graph, false, false);
    return simplify(graph, !options->target.has_gpu || graph->module->exact, options->keeps_bits);
}
