/* Settles the roundings that later passes would decide from what they find on one replica: see orders.h. */
#include "ir/composite.h"
#include "passes/exact/orders.h"
#include "passes/lower/expand.h"
#include "passes/passes.h"

static lks_value *with_bias(lks_rewriter *r, const lks_node *add, const lks_node *product) {
    lks_builder *b = &r->b;
    lks_attrs attrs = product->attrs;
    if (lks_op_has(product->op, LKS_ATTRIBUTE_TYPE)) attrs.type.dtype = LKS_F32;
    lks_value *const *factors = lks_mapped_operands(r, product);
    lks_value *wide = lks_emit(b, product->op, lks_widen(b, factors[0]), lks_widen(b, factors[1]), NULL, &attrs);
    lks_value *sum = lks_binary(b, LKS_OP_ADD, wide, lks_widen(b, lks_mapped(r, add->operands[1])));
    return lks_cast(b, sum, add->results[0]->type.dtype);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const lks_pass_options *options = r->context;
    lks_builder *b = &r->b;
    if (node->op == LKS_OP_COMPOSITE) {
        lks_replace_body(r, node, lks_pass_fix_orders(lks_body_of(b->graph, node), options));
        return true;
    }
    const lks_node *product = lks_product_before_bias(node, options->precision);
    if (product) {
        lks_bind(r, node->results[0], with_bias(r, node, product));
        return true;
    }
    if (node->op == LKS_OP_DOT && !node->attrs.step) {
        lks_attrs attrs = node->attrs;
        attrs.step = lks_choose_run(node);
        lks_bind(r, node->results[0], lks_emit_node(b, node->op, lks_mapped_operands(r, node), 2, &attrs)->results[0]);
        return true;
    }
    if (node->op != LKS_OP_SUM || !lks_is_float(node->results[0]->type.dtype)) return false;
    lks_value *x = lks_mapped(r, node->operands[0]);
    lks_bind(r, node->results[0], lks_cast(b, lks_sum_in_order(b, lks_widen(b, x), node->attrs.axes), x->type.dtype));
    return true;
}

lks_graph *lks_pass_fix_orders(const lks_graph *graph, const lks_pass_options *options) {
    if (!graph->module->exact) return (lks_graph *)graph;
    return lks_pass_remove_dead(lks_rewrite(graph, visit, (void *)options), options);
}
