/* An axis of batch * T becomes the two that it was reshaped from. Rows then stay with their replicas, the reshapes
 * cancel, and no later pass meets a product of two symbols. An op that works along such an axis is refused, as is one
 * that no longer fits its operands; the model then compiles the step for each size. */
#include "passes/passes.h"

#include "ir/composite.h"
#include "ir/flat.h"
#include "passes/analysis/placement.h"

static _Noreturn void refuse(const lks_rewriter *r) {
    lks_raise_at(r->b.arena, r->b.where,
                 "this needs a named size at compile time, since it takes it together with the batch");
}

static lks_type unflattened(const lks_rewriter *r, lks_type type) {
    for (int axis = type.rank; axis-- > 0;) {
        if (!lks_is_flat(type.dims[axis])) continue;
        if (type.rank == LKS_MAX_RANK) refuse(r);
        type = lks_insert_axis(lks_with_dim(type, axis, lks_per_row(type.dims[axis])), axis, lks_symbolic(LKS_BATCH));
    }
    return type;
}

/* Each of `axes` moves up by the flat ones before it, and a flat one becomes two. `flat` has a bit for each of those.
 */
static lks_axes renumbered(const lks_rewriter *r, lks_axes axes, unsigned flat) {
    lks_axes result = {0};
    for (int i = 0; i < axes.count; i++) {
        const int first = axes.at[i] + __builtin_popcount(flat & ((1U << axes.at[i]) - 1));
        for (int half = 0; half <= (int)(flat >> axes.at[i] & 1); half++) {
            if (result.count == LKS_MAX_RANK) refuse(r);
            result.at[result.count++] = first + half;
        }
    }
    return result;
}

/* By their labels, if there are any. */
static unsigned flat_axes(const lks_type *type, const lks_axes *labels) {
    unsigned flat = 0;
    for (int axis = 0; axis < type->rank; axis++)
        flat |= (unsigned)lks_is_flat(type->dims[axis]) << (labels ? labels->at[axis] : axis);
    return flat;
}

static lks_attrs attributes_for(const lks_rewriter *r, const lks_node *node) {
    lks_attrs attrs = node->attrs;
    const bool stated = lks_op_has(node->op, LKS_ATTRIBUTE_TYPE);
    unsigned flat = stated                ? flat_axes(&attrs.type, NULL)
                    : node->operand_count ? flat_axes(&node->operands[0]->type, NULL)
                                          : 0;
    if (lks_is_flat(attrs.size) || lks_is_flat(attrs.start)) refuse(r);
    if (stated) attrs.type = unflattened(r, attrs.type);
    if (node->op == LKS_OP_DOT) {
        flat =
            flat_axes(&node->operands[0]->type, &attrs.axes) | flat_axes(&node->operands[1]->type, &attrs.other_axes);
        attrs.other_axes = renumbered(r, attrs.other_axes, flat);
        attrs.rank += __builtin_popcount(flat & ((1U << attrs.rank) - 1));
    }
    if (lks_op_has(node->op, LKS_ATTRIBUTE_AXES)) attrs.axes = renumbered(r, attrs.axes, flat);
    if (!lks_op_has(node->op, LKS_ATTRIBUTE_AXIS)) return attrs;
    const lks_axes along = renumbered(r, lks_axis_range(attrs.axis, attrs.axis + 1), flat);
    if (along.count > 1) refuse(r);
    attrs.axis = along.at[0];
    return attrs;
}

static bool is_flat(const lks_node *node, const void *context) {
    for (int i = 0; i < node->operand_count; i++)
        if (lks_has_flat_axis(&node->operands[i]->type)) return true;
    for (int i = 0; i < node->result_count; i++)
        if (lks_has_flat_axis(&node->results[i]->type)) return true;
    if (node->op == LKS_OP_COMPOSITE) return lks_any_node(node->attrs.composite->body->body, is_flat, context);
    return lks_is_flat(node->attrs.size) || lks_is_flat(node->attrs.start);
}

static bool visit(lks_rewriter *r, const lks_node *node);

static lks_graph *unflatten(const lks_graph *graph) {
    lks_rewriter r = lks_new_rewriter(graph, visit, NULL);
    const lks_values *params = &graph->body->params;
    for (int i = 0; i < params->count; i++)
        lks_bind(&r, params->items[i], lks_param(&r.b, unflattened(&r, params->items[i]->type)));
    lks_rewrite_nodes(&r, graph->body);
    lks_copy_yields(&r, graph->body);
    return r.b.graph;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (lks_sees_replicas(node, NULL)) refuse(r); /* `check_placement` took the flat values for mirrored */
    if (!is_flat(node, NULL) || node->block_count > 0) return false;
    if (node->op == LKS_OP_COMPOSITE) {
        lks_replace_body(r, node, unflatten(lks_body_of(r->b.graph, node)));
    } else if (node->op == LKS_OP_SIZE) {
        lks_value *rows = lks_size(&r->b, lks_symbolic(LKS_BATCH), LKS_I64);
        lks_bind(r, node->results[0],
                 lks_binary(&r->b, LKS_OP_MUL, rows, lks_size(&r->b, lks_per_row(node->attrs.size), LKS_I64)));
    } else {
        const lks_attrs attrs = attributes_for(r, node);
        const lks_node *copy =
            lks_emit_node(&r->b, node->op, lks_mapped_operands(r, node), node->operand_count, &attrs);
        for (int i = 0; i < node->result_count; i++) {
            const lks_type wanted = unflattened(r, node->results[i]->type);
            if (!lks_same_type(&copy->results[i]->type, &wanted)) refuse(r);
            lks_bind(r, node->results[i], copy->results[i]);
        }
    }
    return true;
}

lks_graph *lks_pass_unflatten(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    return lks_any_node(graph->body, is_flat, NULL) ? unflatten(graph) : (lks_graph *)graph;
}
