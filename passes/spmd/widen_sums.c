/* A half type adds up in f32 and rounds once. Replicas would each round their own part of a sum over the batch, so such
 * a sum is made in f32, all-reduce included. Loops and mixed precision keep their half parts: there the parts are
 * gradients, and rounding only the total would take an all-reduce in every trip. */
#include "ir/composite.h"
#include "passes/passes.h"

static int batch_axes(const lks_type *type) {
    int count = 0;
    for (int i = 0; i < type->rank; i++) count += type->dims[i].symbol == LKS_BATCH;
    return count;
}

/* What a scatter adds to may have rows of its own. */
static bool sums_rows(const lks_node *node) {
    if (node->op == LKS_OP_SCATTER_ADD) return batch_axes(&node->operands[2]->type) > 0;
    if (node->op == LKS_OP_SCATTER_ALONG) return node->operands[2]->type.dims[node->attrs.axis].symbol == LKS_BATCH;
    if (node->op != LKS_OP_SUM && node->op != LKS_OP_SPARSE_DOT_T &&
        lks_ops[node->op].op_class != LKS_CLASS_CONTRACTION)
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (batch_axes(&node->operands[i]->type) > batch_axes(&node->results[0]->type)) return true;
    return false;
}

static bool may_need_widening(const lks_node *node, const void *context) {
    (void)context;
    const bool sums = node->op == LKS_OP_COMPOSITE || (sums_rows(node) && lks_is_half(node->results[0]->type.dtype));
    return sums && !lks_is_in_loop(node->results[0]->block);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!may_need_widening(node, NULL)) return false;
    if (node->op == LKS_OP_COMPOSITE)
        lks_replace_body(r, node, lks_rewrite(lks_body_of(r->b.graph, node), visit, NULL));
    else
        lks_copy_widened(r, node, LKS_F32);
    return true;
}

lks_graph *lks_pass_widen_sums(const lks_graph *graph, const lks_pass_options *options) {
    if (graph->module->replicas == 1 || graph->module->exact || lks_is_half(options->precision))
        return (lks_graph *)graph;
    return lks_rewrite_if(graph, may_need_widening, visit, NULL);
}
