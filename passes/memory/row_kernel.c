#include "passes/memory/row_kernel.h"

#include "passes/analysis/axis_labels.h"

static bool has_plain_size(const lks_module *module, const lks_value *value) {
    const int axis = lks_row_axis(module, value);
    if (axis < 0) return true;
    const lks_type rest = lks_remove_axis(value->type, axis);
    return lks_dim_equal(value->type.dims[axis], lks_symbolic(lks_row_symbol(module))) && lks_is_fixed(&rest);
}

static bool reads_rows(const lks_module *module, const lks_node *node) {
    for (int k = 0; k < node->operand_count; k++)
        if (lks_row_axis(module, node->operands[k]) >= 0) return true;
    return false;
}

static bool is_sum_of_rows(const lks_module *module, const lks_value *value, const lks_block *body) {
    if (value->block != body || lks_row_axis(module, value) >= 0) return false;
    return value->node->op == LKS_OP_RESHAPE ? is_sum_of_rows(module, value->node->operands[0], body)
                                             : reads_rows(module, value->node);
}

static bool reshapes_by_rows(const lks_module *module, const lks_node *reshape) {
    lks_type before = reshape->operands[0]->type, after = reshape->results[0]->type;
    before.rank = lks_row_axis(module, reshape->operands[0]);
    after.rank = lks_row_axis(module, reshape->results[0]);
    return after.rank >= 0 && lks_same_count(&before, &after);
}

static bool node_goes_by_rows(const lks_module *module, const lks_node *node, const lks_block *body) {
    const lks_value *result = node->results[0];
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (node->op == LKS_OP_CHECK || op_class == LKS_CLASS_SCATTER || op_class == LKS_CLASS_SEQUENCE ||
        op_class == LKS_CLASS_SPARSE || !has_plain_size(module, result))
        return false;
    if (node->op == LKS_OP_RESHAPE && reads_rows(module, node) && !reshapes_by_rows(module, node)) return false;
    int label = lks_row_axis(module, result);
    /* In exact mode a product's terms, and a total in f64, must go on from row to row. */
    const bool adds =
        ((node->op == LKS_OP_SUM || node->op == LKS_OP_DOT) && !lks_is_half(result->type.dtype) && !module->exact) ||
        (node->op == LKS_OP_MAX && result->type.dtype == LKS_BOOL);
    for (int k = 0; k < node->operand_count; k++) {
        const lks_value *operand = node->operands[k];
        if (!has_plain_size(module, operand)) return false;
        if (node->op == LKS_OP_RESHAPE) continue;
        if (is_sum_of_rows(module, operand, body)) return false;
        if (lks_row_axis(module, operand) < 0) continue;
        const int own = lks_axis_label(node, k, lks_row_axis(module, operand));
        if (label < 0 && adds && own >= LKS_REDUCED) label = own;
        if (label < 0 || own != label) return false;
    }
    return true;
}

static bool fusion_goes_by_rows(const lks_module *module, const lks_node *fusion) {
    const lks_block *body = fusion->blocks[0];
    for (int i = 0; i < body->nodes.count; i++)
        if (!node_goes_by_rows(module, body->nodes.items[i], body)) return false;
    for (int i = 0; i < body->yields.count; i++) {
        const lks_value *result = body->yields.items[i];
        if (result->block != body || (lks_row_axis(module, result) < 0 && !is_sum_of_rows(module, result, body)))
            return false;
    }
    return body->yields.count > 0;
}

/* What the value is within the fusion that gives it, or NULL. */
static const lks_value *fused(const lks_value *value) {
    return lks_made_by(value, LKS_OP_FUSION) ? value->node->blocks[0]->yields.items[value->position] : NULL;
}

static const lks_value *operand_of(const lks_value *value, lks_op op, int position) {
    return value && lks_made_by(value, op) ? value->node->operands[position] : NULL;
}

const lks_value *lks_repaired_by(const lks_node *node) {
    if (node->op != LKS_OP_IF || node->result_count != 1 || node->blocks[1]->nodes.count > 0) return NULL;
    const lks_value *x = node->blocks[1]->yields.items[0], *mended = fused(node->blocks[0]->yields.items[0]);
    const lks_value *spoilt = operand_of(fused(node->operands[0]), LKS_OP_MAX, 0);
    const bool matches = operand_of(operand_of(spoilt, LKS_OP_NOT, 0), LKS_OP_ISFINITE, 0) == x &&
                         operand_of(operand_of(mended, LKS_OP_WHERE, 0), LKS_OP_ISFINITE, 0) == x &&
                         operand_of(mended, LKS_OP_WHERE, 1) == x;
    return matches ? x : NULL;
}

static bool has_rows(const lks_node *node, const void *module) {
    for (int i = 0; i < node->result_count; i++)
        if (lks_row_axis(module, node->results[i]) >= 0) return true;
    return reads_rows(module, node);
}

static bool touches_rows(const lks_module *module, const lks_node *node) {
    return has_rows(node, module) || (node->block_count > 0 && lks_any_node(node->blocks[0], has_rows, module));
}

bool lks_goes_by_rows(const lks_module *module, const lks_node *node) {
    if (node->op == LKS_OP_FUSION) return fusion_goes_by_rows(module, node);
    if (!lks_repaired_by(node) || !has_rows(node, module)) return false;
    for (int i = 0; i < node->blocks[0]->nodes.count; i++) {
        const lks_node *step = node->blocks[0]->nodes.items[i];
        if (step->op == LKS_OP_CONSTANT) continue;
        if (step->op != LKS_OP_FUSION || lks_holds_check(step)) return false;
        if (!touches_rows(module, step)) continue;
        for (int k = 0; k < step->result_count; k++)
            if (lks_row_axis(module, step->results[k]) < 0) return false;
        if (!fusion_goes_by_rows(module, step)) return false;
    }
    return true;
}

static lks_value *one_row(lks_rewriter *r, const lks_value *old, lks_value *row) {
    lks_value *x = lks_mapped(r, old);
    const int axis = lks_row_axis(r->b.graph->module, x);
    if (axis < 0) return x;
    return lks_emit(&r->b, LKS_OP_DYNAMIC_SLICE, x, row, NULL, &(lks_attrs){.axis = axis, .size = lks_fixed(1)});
}

/* What makes rows from nothing, as `iota` and `local` do, is left whole and then read at the row. */
static void copy_for_row(lks_rewriter *r, const lks_node *node, lks_value *row) {
    const int axis = lks_row_axis(r->b.graph->module, node->results[0]);
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    lks_attrs attrs = node->attrs;
    r->b.where = node->where;
    for (int k = 0; k < node->operand_count; k++) operands[k] = one_row(r, node->operands[k], row);
    if (axis >= 0 && (node->op == LKS_OP_BROADCAST || node->op == LKS_OP_RESHAPE)) attrs.type.dims[axis] = lks_fixed(1);
    lks_bind(r, node->results[0], lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0]);
}

static lks_value *carry(lks_builder *b, lks_value *carried, lks_value *result, lks_value *row) {
    if (!carried) return result;
    const int axis = lks_row_axis(b->graph->module, carried);
    if (axis >= 0) return lks_emit(b, LKS_OP_UPDATE, carried, result, row, &(lks_attrs){.axis = axis});
    return lks_binary(b, result->type.dtype == LKS_BOOL ? LKS_OP_OR : LKS_OP_ADD, carried,
                      lks_cast(b, result, carried->type.dtype));
}

static lks_value *const *fusion_for_row(lks_rewriter *r, const lks_node *fusion, lks_value *row,
                                        lks_value *const *carried) {
    lks_builder *b = &r->b;
    const lks_block *old = fusion->blocks[0];
    lks_block *body = lks_begin_block(b);
    for (int i = 0; i < old->nodes.count; i++) copy_for_row(r, old->nodes.items[i], row);
    for (int i = 0; i < old->yields.count; i++)
        lks_yield(b, carry(b, carried ? carried[i] : NULL, one_row(r, old->yields.items[i], row), row));
    lks_end_block(b);
    b->where = fusion->where;
    return lks_emit_control(b, LKS_OP_FUSION, NULL, 0, body, NULL)->results;
}

static lks_value *const *repair_for_row(lks_rewriter *r, const lks_node *repair, lks_value *row) {
    lks_builder *b = &r->b;
    lks_block *blocks[2];
    for (int k = 0; k < 2; k++) {
        blocks[k] = lks_begin_block(b);
        for (int i = 0; i < repair->blocks[k]->nodes.count; i++) {
            const lks_node *step = repair->blocks[k]->nodes.items[i];
            lks_value *const *results = touches_rows(b->graph->module, step) ? fusion_for_row(r, step, row, NULL)
                                                                             : lks_copy_node(r, step)->results;
            for (int n = 0; n < step->result_count; n++) lks_bind(r, step->results[n], results[n]);
        }
        lks_copy_yields(r, repair->blocks[k]);
        lks_end_block(b);
    }
    b->where = repair->where;
    return lks_emit_control(b, LKS_OP_IF, lks_mapped_operands(r, repair), 1, blocks[0], blocks[1])->results;
}

/* A repair and a transform can't put their row in its place themselves. */
lks_value *const *lks_emit_for_row(lks_rewriter *r, const lks_node *node, lks_value *row, lks_value *const *carried) {
    lks_builder *b = &r->b;
    const bool repairs = node->op == LKS_OP_IF;
    if (!repairs && !lks_made_by(fused(node->results[0]), LKS_OP_TRANSFORM))
        return fusion_for_row(r, node, row, carried);
    lks_value *const *results = repairs ? repair_for_row(r, node, row) : fusion_for_row(r, node, row, NULL);
    if (!carried[0]) return results;
    lks_block *body = lks_begin_block(b);
    lks_yield(b, carry(b, carried[0], results[0], row));
    lks_end_block(b);
    return lks_emit_control(b, LKS_OP_FUSION, NULL, 0, body, NULL)->results;
}
