/* Each kind of device makes NaNs with a sign and a payload of its own. In exact mode, a NaN that is computed becomes
 * the positive, quiet one if its bits can reach an output, a variable or a `bitcast`. One that is only moved stays. */
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <math.h>

typedef struct {
    lks_arena *arena;
    bool *seen; /* by value id: its bits can be */
    LKS_LIST(const lks_value *) pending;
} search;

/* Whether the op's NaNs are settled if its operands' are. A scatter's kernel settles the sums that it makes. */
static bool only_moves(const lks_node *node) {
    switch (lks_ops[node->op].op_class) {
    case LKS_CLASS_SOURCE:
    case LKS_CLASS_VARIABLE:
    case LKS_CLASS_SCATTER:
    case LKS_CLASS_CONTROL: return true;
    case LKS_CLASS_VIEW: return node->op != LKS_OP_FOLD;
    default:
        return lks_op_is(node->op, LKS_TRAIT_IDENTITY) || node->op == LKS_OP_WHERE || node->op == LKS_OP_BITCAST ||
               node->op == LKS_OP_ALL_GATHER ||
               (node->op == LKS_OP_CAST && !lks_is_float(node->operands[0]->type.dtype));
    }
}

static void see(search *s, const lks_value *value) {
    if (!lks_is_float(value->type.dtype) || s->seen[value->id]) return;
    s->seen[value->id] = true;
    LKS_PUSH(s->arena, s->pending, value);
}

static void see_carried(search *s, const lks_node *loop, int position) {
    see(s, loop->operands[lks_loop_operands(loop) + position]);
    see(s, loop->blocks[0]->yields.items[lks_loop_yields(loop) + position]);
}

static void see_origins(search *s, const lks_value *value) {
    const lks_node *node = value->node;
    if (!node) {
        if (value->block->owner) see_carried(s, value->block->owner, value->position - 1);
    } else if (lks_is_loop(node)) {
        see_carried(s, node, value->position);
    } else if (node->block_count > 0) {
        for (int k = 0; k < node->block_count; k++) see(s, node->blocks[k]->yields.items[value->position]);
    } else if (node->op == LKS_OP_ALL_GATHER) {
        see(s, node->operands[value->position]);
    } else if (node->op == LKS_OP_SCATTER_ADD || node->op == LKS_OP_SCATTER_ALONG) {
        see(s, node->operands[0]);
    } else if (only_moves(node)) {
        for (int i = 0; i < node->operand_count; i++) see(s, node->operands[i]);
    }
}

static void see_readers_of_bits(search *s, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (node->op == LKS_OP_STORE || node->op == LKS_OP_BITCAST) see(s, node->operands[0]);
        for (int k = 0; k < node->block_count; k++) see_readers_of_bits(s, node->blocks[k]);
    }
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const search *s = r->context;
    if (only_moves(node)) return false;
    const lks_node *copy = lks_copy_node(r, node);
    for (int i = 0; i < node->result_count; i++) {
        if (!s->seen[node->results[i]->id]) continue;
        lks_value *x = copy->results[i], *nan = lks_number(&r->b, x->type.dtype, NAN);
        lks_bind(r, node->results[i], lks_where(&r->b, lks_unary(&r->b, LKS_OP_ISNAN, x), nan, x));
    }
    return true;
}

lks_graph *lks_pass_settle_nans(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    if (!graph->module->exact) return (lks_graph *)graph;
    search s = {.arena = graph->module->arena, .seen = LKS_NEW(graph->module->arena, bool, graph->value_count)};
    for (int i = 0; i < graph->body->yields.count; i++) see(&s, graph->body->yields.items[i]);
    see_readers_of_bits(&s, graph->body);
    for (int i = 0; i < s.pending.count; i++) see_origins(&s, s.pending.items[i]);
    return lks_rewrite(graph, visit, &s);
}
