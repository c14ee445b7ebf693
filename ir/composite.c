#include "ir/composite.h"

#include <string.h>

lks_value *lks_composite_operand(const lks_node *node, const char *name) {
    const lks_values *params = &node->attrs.composite->body->body->params;
    for (int i = 0; i < params->count; i++)
        if (strcmp(params->items[i]->name, name) == 0) return node->operands[i];
    return NULL;
}

const lks_argument *lks_composite_argument(const lks_node *node, const char *name) {
    const lks_composite *composite = node->attrs.composite;
    for (int i = 0; i < composite->arguments.count; i++)
        if (strcmp(composite->arguments.items[i].name, name) == 0) return &composite->arguments.items[i];
    return NULL;
}

static bool knows_of_replicas(const lks_node *node) {
    for (int i = 0; i < node->result_count; i++)
        if (lks_find_axis(&node->results[i]->type, LKS_LOCAL_BATCH) >= 0) return true;
    return node->attrs.size.symbol == LKS_LOCAL_BATCH;
}

bool lks_fits_in_body(const lks_node *node, lks_stage stage) {
    if (node->op == LKS_OP_CHECK || node->op == LKS_OP_REPLICA_ID) return false;
    if (stage < LKS_STAGE_REPLICATED && knows_of_replicas(node)) return false;
    switch (lks_ops[node->op].op_class) {
    case LKS_CLASS_SOURCE:
    case LKS_CLASS_ELEMENTWISE:
    case LKS_CLASS_VIEW:
    case LKS_CLASS_SCATTER:
    case LKS_CLASS_REDUCTION:
    case LKS_CLASS_SEQUENCE:
    case LKS_CLASS_CONTRACTION:
    case LKS_CLASS_NORM: return true;
    case LKS_CLASS_VARIABLE:
    case LKS_CLASS_DERIVATIVE:
    case LKS_CLASS_TRANSFORM:
    case LKS_CLASS_SPARSE:
    case LKS_CLASS_COLLECTIVE:
    case LKS_CLASS_PLACEMENT:
    case LKS_CLASS_CONTROL:
    case LKS_CLASS_COMPOSITE: break;
    }
    return false;
}

/* The driver may have given `outer` another module since the body was made. */
const lks_graph *lks_body_of(const lks_graph *outer, const lks_node *node) {
    lks_graph *body = lks_duplicate(outer->module->arena, node->attrs.composite->body, 1, sizeof *body);
    body->module = outer->module;
    return body;
}

const lks_composite *lks_with_body(lks_arena *arena, const lks_composite *like, const lks_graph *body) {
    lks_composite *composite = lks_duplicate(arena, like, 1, sizeof *like);
    composite->body = body;
    return composite;
}

lks_node *lks_emit_composite(lks_builder *b, const lks_composite *like, const lks_graph *body,
                             lks_value *const *operands) {
    const lks_attrs attrs = {.composite = lks_with_body(b->arena, like, body)};
    return lks_emit_node(b, LKS_OP_COMPOSITE, operands, body->body->params.count, &attrs);
}

void lks_replace_body(lks_rewriter *r, const lks_node *node, const lks_graph *body) {
    const lks_node *copy = lks_emit_composite(&r->b, node->attrs.composite, body, lks_mapped_operands(r, node));
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], copy->results[i]);
}
