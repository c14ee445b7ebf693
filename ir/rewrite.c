#include "ir/rewrite.h"

lks_rewriter lks_new_rewriter(const lks_graph *old, lks_visit_fn *visit, void *context) {
    const lks_builder b = lks_new_graph(old->module);
    b.graph->is_early = old->is_early;
    return (lks_rewriter){
        .b = b, .map = LKS_NEW(old->module->arena, lks_value *, old->value_count), .visit = visit, .context = context};
}

void lks_bind(lks_rewriter *r, const lks_value *old, lks_value *replacement) {
    r->map[old->id] = replacement;
    if (replacement && !replacement->name) replacement->name = old->name;
}

lks_value **lks_mapped_operands(lks_rewriter *r, const lks_node *node) {
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) operands[i] = lks_mapped(r, node->operands[i]);
    return operands;
}

void lks_copy_params(lks_rewriter *r, const lks_block *old) {
    for (int i = 0; i < old->params.count; i++)
        lks_bind(r, old->params.items[i], lks_param(&r->b, old->params.items[i]->type));
}

void lks_rewrite_nodes(lks_rewriter *r, const lks_block *old) {
    for (int i = 0; i < old->nodes.count; i++) {
        const lks_node *node = old->nodes.items[i];
        r->b.where = node->where;
        if (!r->visit || !r->visit(r, node)) lks_copy_node(r, node);
    }
}

void lks_copy_yields(lks_rewriter *r, const lks_block *old) {
    for (int i = 0; i < old->yields.count; i++) lks_yield(&r->b, lks_mapped(r, old->yields.items[i]));
}

static void fill_block(lks_rewriter *r, const lks_block *old) {
    lks_copy_params(r, old);
    lks_rewrite_nodes(r, old);
    lks_copy_yields(r, old);
}

lks_node *lks_copy_node(lks_rewriter *r, const lks_node *node) {
    lks_block *blocks[2] = {NULL, NULL};
    for (int k = 0; k < node->block_count; k++) {
        blocks[k] = lks_begin_block(&r->b);
        fill_block(r, node->blocks[k]);
        lks_end_block(&r->b);
    }
    r->b.where = node->where;
    lks_value **operands = lks_mapped_operands(r, node);
    lks_node *copy = blocks[0] ? lks_emit_control_like(&r->b, node, operands, node->operand_count, blocks)
                               : lks_emit_node(&r->b, node->op, operands, node->operand_count, &node->attrs);
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], copy->results[i]);
    return copy;
}

/* The entries of a sparse matrix stay as they are, since no kernel can loop over them alone. */
static bool widens_to(const lks_type *type, lks_dtype wide) {
    return lks_is_float(type->dtype) && lks_dtype_bytes(type->dtype) < lks_dtype_bytes(wide) &&
           lks_find_axis(type, LKS_ENTRIES) < 0;
}

void lks_copy_widened(lks_rewriter *r, const lks_node *node, lks_dtype wide) {
    lks_value **operands = lks_mapped_operands(r, node);
    for (int i = 0; i < node->operand_count; i++)
        if (widens_to(&operands[i]->type, wide)) operands[i] = lks_cast(&r->b, operands[i], wide);
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_TYPE) && widens_to(&attrs.type, wide)) attrs.type.dtype = wide;
    lks_value *result = lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0];
    lks_bind(r, node->results[0], lks_cast(&r->b, result, node->results[0]->type.dtype));
}

lks_graph *lks_rewrite(const lks_graph *old, lks_visit_fn *visit, void *context) {
    lks_rewriter r = lks_new_rewriter(old, visit, context);
    fill_block(&r, old->body);
    return r.b.graph;
}

lks_graph *lks_rewrite_if(const lks_graph *old, lks_node_test *matters, lks_visit_fn *visit, void *context) {
    return lks_any_node(old->body, matters, context) ? lks_rewrite(old, visit, context) : (lks_graph *)old;
}
