/* Forward mode. Plain ops get their tangents after the fact; a loop or a branch runs again with tangents alongside. */
#include "passes/autodiff/derivative.h"
#include "passes/autodiff/flow.h"
#include "passes/autodiff/rules.h"

typedef struct {
    lks_flow_path path;
    lks_value **tangents; /* by the id of the value on the path */
} forward;

/* From the tangents of a node's operands to those of its results. */
typedef void forward_rule(const lks_site *s, lks_value *const *tangents, lks_value **results);

static lks_value *reapply(const lks_site *s, lks_value *const *operands) {
    return lks_emit_node(s->b, s->node->op, operands, s->node->operand_count, &s->node->attrs)->results[0];
}

static void push_elementwise(const lks_site *s, lks_value *const *tangents, lks_value **results) {
    lks_value *sum = NULL;
    for (int i = 0; i < s->node->operand_count; i++)
        if (tangents[i]) sum = lks_add_derivatives(s->b, sum, lks_scale_by_partial(s, i, tangents[i]));
    if (sum) results[0] = lks_cast(s->b, sum, s->node->results[0]->type.dtype);
}

/* An op that is linear in all its float operands together. */
static void push_linear(const lks_site *s, lks_value *const *tangents, lks_value **results) {
    lks_value **operands = LKS_NEW(s->b->arena, lks_value *, s->node->operand_count);
    for (int i = 0; i < s->node->operand_count; i++) {
        lks_value *operand = s->node->operands[i];
        operands[i] = lks_is_float(operand->type.dtype) ? lks_or_zeros(s->b, tangents[i], operand->type) : operand;
    }
    results[0] = reapply(s, operands);
}

/* An op that is linear in each operand alone. */
static void push_product(const lks_site *s, lks_value *const *tangents, lks_value **results) {
    for (int i = 0; i < s->node->operand_count; i++) {
        if (!tangents[i]) continue;
        lks_value *operands[4];
        for (int k = 0; k < s->node->operand_count; k++) operands[k] = k == i ? tangents[i] : s->node->operands[k];
        results[0] = lks_add_derivatives(s->b, results[0], reapply(s, operands));
    }
}

static lks_value *push_extreme(const lks_site *s, int position, lks_value *tangent) {
    const lks_winners winners = lks_find_winners(s, position);
    lks_value *won = lks_masked(s->b, winners.mask, tangent);
    const bool across = s->node->op == LKS_OP_ALL_REDUCE;
    won = across ? lks_sum_replicas(s->b, won) : lks_reduce(s->b, LKS_OP_SUM, won, s->node->attrs.axes);
    return lks_share(s->b, &winners, won);
}

/* A collective or an extreme, which gives one result for each operand. */
static void push_each(const lks_site *s, lks_value *const *tangents, lks_value **results) {
    const lks_node *node = s->node;
    const bool linear =
        node->op == LKS_OP_ALL_GATHER || (node->op == LKS_OP_ALL_REDUCE && node->attrs.reduction == LKS_OP_SUM);
    for (int i = 0; i < node->operand_count; i++) {
        if (!tangents[i]) continue;
        results[i] =
            linear ? lks_emit(s->b, node->op, tangents[i], NULL, NULL, &node->attrs) : push_extreme(s, i, tangents[i]);
    }
}

/* NULL for an op that no tangent passes through. */
static forward_rule *rule_for(lks_op op) {
    switch ((lks_scatter_op)op) {
    case LKS_OP_UPDATE:
    case LKS_OP_SCATTER_ADD:
    case LKS_OP_SCATTER_SET:
    case LKS_OP_SCATTER_ALONG: return push_linear;
    }
    switch ((lks_reduction_op)op) {
    case LKS_OP_SUM: return push_linear;
    case LKS_OP_MAX:
    case LKS_OP_MIN: return push_each;
    case LKS_OP_ARGMAX:
    case LKS_OP_ARGMIN: return NULL;
    }
    switch ((lks_sequence_op)op) {
    case LKS_OP_CUMSUM: return push_linear;
    case LKS_OP_ARGSORT:
    case LKS_OP_PARTIAL_ARGSORT: return NULL;
    }
    switch ((lks_norm_op)op) {
    case LKS_OP_BATCH_NORM: return lks_batch_norm_tangents;
    }
    switch ((lks_collective_op)op) {
    case LKS_OP_ALL_REDUCE:
    case LKS_OP_ALL_GATHER: return push_each;
    case LKS_OP_CROSS_REPLICA_BATCH_NORM: return NULL;
    }
    /* These rules follow from what the class means. */
    const lks_op_class op_class = lks_ops[op].op_class;
    if (op_class == LKS_CLASS_ELEMENTWISE) return push_elementwise;
    if (op_class == LKS_CLASS_VIEW || op_class == LKS_CLASS_PLACEMENT) return push_linear;
    return op_class == LKS_CLASS_CONTRACTION || op_class == LKS_CLASS_SPARSE ? push_product : NULL;
}

/* Gives the results of `node` their tangents. `twin` is the same op on values that are in reach. */
static void push_node(lks_rewriter *r, const lks_node *node, const lks_node *twin) {
    const forward *pass = r->context;
    lks_value **tangents = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    bool moves = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (lks_op_differentiable(node->op, i)) tangents[i] = pass->tangents[node->operands[i]->id];
        moves |= tangents[i] != NULL;
    }
    if (!moves) return;
    lks_value **results = LKS_NEW(r->b.arena, lks_value *, node->result_count);
    forward_rule *rule = rule_for(node->op);
    if (!rule) lks_raise_at(r->b.arena, node->where, "%s has no gradient", lks_ops[node->op].text);
    rule(&(lks_site){.b = &r->b, .node = twin}, tangents, results);
    for (int i = 0; i < node->result_count; i++) pass->tangents[node->results[i]->id] = results[i];
}

static lks_value *tangent_or_zeros(lks_rewriter *r, const lks_value *value) {
    const forward *pass = r->context;
    return lks_or_zeros(&r->b, pass->tangents[value->id], value->type);
}

static const lks_node *push_loop(lks_rewriter *r, const lks_node *loop) {
    const forward *pass = r->context;
    const lks_carried_list moving = lks_carried_on_path(r->b.arena, &pass->path, loop);
    const int count = loop->operand_count + moving.count;
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, count);
    for (int i = 0; i < loop->operand_count; i++) operands[i] = lks_mapped(r, loop->operands[i]);
    for (int i = 0; i < moving.count; i++)
        operands[loop->operand_count + i] = tangent_or_zeros(r, moving.items[i].first);

    lks_block *body = lks_begin_block(&r->b);
    lks_copy_params(r, loop->blocks[0]);
    for (int i = 0; i < moving.count; i++)
        pass->tangents[moving.items[i].param->id] = lks_param(&r->b, moving.items[i].param->type);
    lks_rewrite_nodes(r, loop->blocks[0]);
    lks_copy_yields(r, loop->blocks[0]);
    for (int i = 0; i < moving.count; i++) lks_yield(&r->b, tangent_or_zeros(r, moving.items[i].next));
    lks_end_block(&r->b);

    r->b.where = loop->where;
    const lks_node *copy = lks_emit_control(&r->b, loop->op, operands, count, body, NULL);
    for (int i = 0; i < moving.count; i++)
        pass->tangents[moving.items[i].last->id] = copy->results[loop->result_count + i];
    return copy;
}

static const lks_node *push_branch(lks_rewriter *r, const lks_node *node) {
    const forward *pass = r->context;
    LKS_LIST(int) moving = {0};
    for (int i = 0; i < node->result_count; i++)
        if (lks_on_path(&pass->path, node->results[i]) && !pass->tangents[node->results[i]->id])
            LKS_PUSH(r->b.arena, moving, i);

    lks_block *blocks[2];
    for (int k = 0; k < 2; k++) {
        const lks_block *old = node->blocks[k];
        blocks[k] = lks_begin_block(&r->b);
        lks_rewrite_nodes(r, old);
        lks_copy_yields(r, old);
        for (int i = 0; i < moving.count; i++)
            lks_yield(&r->b, tangent_or_zeros(r, old->yields.items[moving.items[i]]));
        lks_end_block(&r->b);
    }
    r->b.where = node->where;
    const lks_node *copy = lks_emit_control(&r->b, LKS_OP_IF, lks_mapped_operands(r, node), 1, blocks[0], blocks[1]);
    for (int i = 0; i < moving.count; i++)
        pass->tangents[node->results[moving.items[i]]->id] = copy->results[node->result_count + i];
    return copy;
}

static const lks_node *push_control(lks_rewriter *r, const lks_node *node) {
    return lks_is_loop(node) ? push_loop(r, node) : push_branch(r, node);
}

static bool copy_with_tangents(lks_rewriter *r, const lks_node *node) {
    const forward *pass = r->context;
    if (!lks_gives_path_value(&pass->path, node)) return false;
    if (node->block_count == 0) {
        push_node(r, node, lks_copy_node(r, node));
        return true;
    }
    const lks_node *copy = push_control(r, node);
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], copy->results[i]);
    return true;
}

lks_value *lks_tangent(lks_builder b, lks_value *y, lks_value *x, lks_value *x_tangent) {
    forward pass = {.path = lks_find_path(&b, &(lks_values){&y, .count = 1}, &(lks_values){&x, .count = 1})};
    pass.tangents = LKS_NEW(b.arena, lks_value *, pass.path.value_count);
    pass.tangents[x->id] = x_tangent;
    lks_rewriter r = {.b = b, .visit = copy_with_tangents, .context = &pass};
    r.map = LKS_NEW(b.arena, lks_value *, pass.path.value_count);
    for (int i = 0; i < pass.path.nodes.count; i++) {
        const lks_node *node = pass.path.nodes.items[i];
        if (node == x->node || !lks_gives_path_value(&pass.path, node)) continue;
        r.b.where = node->where;
        if (node->block_count == 0) {
            push_node(&r, node, node);
            continue;
        }
        const lks_values inputs = lks_node_inputs(b.arena, node);
        for (int k = 0; k < inputs.count; k++) r.map[inputs.items[k]->id] = inputs.items[k];
        push_control(&r, node);
    }
    return pass.tangents[y->id];
}
