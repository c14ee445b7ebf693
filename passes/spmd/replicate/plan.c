/* Plans by two fixed points. The inner one joins what loops feed back. The outer one starts with every sum partial,
 * and settles each that some op needs whole, so that its other users share the one all-reduce. */
#include "passes/spmd/replicate/plan.h"

#include "ir/composite.h"
#include "passes/analysis/axis_labels.h"
#include "passes/analysis/placement.h"

#include <string.h>

typedef struct {
    lks_arena *arena;
    const lks_graph *graph;
    lks_replica_plan plan;
    lks_payoff *payoffs;
    const bool *common;
    bool is_body, fed_back, settled_more;
} planner;

static const lks_distribution whole = {LKS_HELD_WHOLE, 0}, partial = {LKS_HELD_PARTIAL, 0}, own = {LKS_HELD_OWN, 0};

static lks_distribution split(int axis) {
    return (lks_distribution){LKS_HELD_SPLIT, axis};
}

static lks_distribution held(const planner *p, const lks_value *value) {
    return lks_held(&p->plan, value);
}

static lks_distribution join(lks_distribution a, lks_distribution b) {
    return b.kind > a.kind ? b : a;
}

static void demand(planner *p, const lks_value *value, lks_distribution holding) {
    if (holding.kind == LKS_HELD_PARTIAL || held(p, value).kind != LKS_HELD_PARTIAL) return;
    p->plan.settled[value->id] = true;
    p->settled_more = true;
}

static void make_all(planner *p, const lks_node *node, lks_distribution holding) {
    for (int i = 0; i < node->result_count; i++) p->plan.made[node->results[i]->id] = holding;
}

static bool has_own_part(const planner *p, const lks_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (held(p, node->operands[i]).kind == LKS_HELD_OWN) return true;
    return lks_tells_replicas_apart(node) ||
           (node->result_count > 0 && lks_find_axis(&node->results[0]->type, LKS_LOCAL_BATCH) >= 0);
}

/* In exact mode no sum of floats is cut where the replicas' rows end, so it takes all the rows. */
static bool may_reduce_apart(const planner *p, const lks_node *node) {
    return !p->graph->module->exact || !lks_is_float(node->results[0]->type.dtype) || node->op == LKS_OP_MAX ||
           node->op == LKS_OP_MIN;
}

/* The elements that splitting `label` would gather, at a typical batch size. A reduced label costs an all-reduce too,
 * so it is only taken to spare an operand that is already split on it; if there is none, this gives -1. */
static double cost_of(const planner *p, const lks_node *node, int label) {
    /* Chosen, not tuned: the plan must not depend on the capacity. */
    const lks_sizes typical =
        lks_with_all_named((lks_sizes){{[LKS_BATCH] = 64, [LKS_LOCAL_BATCH] = 32, [LKS_TRIPS] = 16}}, 64);
    double cost = 0;
    bool spares = false;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_distribution has = held(p, node->operands[i]);
        if (has.kind != LKS_HELD_SPLIT) continue;
        if (lks_labelled_axis(node, i, label) == has.axis)
            spares = true;
        else
            cost += (double)lks_element_count(&node->operands[i]->type, &typical);
    }
    if (label < LKS_REDUCED) return cost;
    return spares && may_reduce_apart(p, node) ? cost + (double)lks_element_count(&node->results[0]->type, &typical)
                                               : -1;
}

static int cheapest_label(const planner *p, const lks_node *node) {
    int best = LKS_UNLABELLED;
    double least = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_type *type = &node->operands[i]->type;
        for (int axis = 0; axis < type->rank; axis++) {
            const int label = lks_is_shareable(type->dims[axis]) ? lks_axis_label(node, i, axis) : LKS_UNLABELLED;
            const double cost = label == LKS_UNLABELLED || label == best ? -1 : cost_of(p, node, label);
            if (cost < 0 || (best != LKS_UNLABELLED && cost >= least)) continue;
            best = label;
            least = cost;
        }
    }
    return best;
}

static bool plan_split(planner *p, const lks_node *node, lks_distribution *wanted) {
    const int label = cheapest_label(p, node);
    if (label == LKS_UNLABELLED) return false;
    for (int i = 0; i < node->operand_count; i++) {
        const int axis = lks_labelled_axis(node, i, label);
        if (axis >= 0) wanted[i] = split(axis);
    }
    make_all(p, node, label < LKS_REDUCED ? split(label) : partial);
    if (label < LKS_REDUCED) return true;
    if (lks_ops[node->op].op_class == LKS_CLASS_SCATTER) wanted[0] = partial;
    if (node->op == LKS_OP_MAX || node->op == LKS_OP_MIN) p->plan.settled[node->results[0]->id] = true;
    return true;
}

static bool plan_partial(planner *p, const lks_node *node, lks_distribution *wanted) {
    if (node->result_count != 1 || !lks_is_fixed(&node->results[0]->type)) return false;
    lks_payoff needed = lks_payoff_needed(node);
    bool any = false;
    for (int i = 0; i < node->operand_count; i++) {
        if (!lks_is_linear_in(node, i)) continue;
        if (held(p, node->operands[i]).kind == LKS_HELD_PARTIAL)
            any = true;
        else if (!lks_is_splat_of(node->operands[i], 0))
            needed = LKS_PAYOFF_CARRY;
    }
    if (!any || p->payoffs[node->results[0]->id] < needed) return false;
    for (int i = 0; i < node->operand_count; i++)
        if (lks_is_linear_in(node, i)) wanted[i] = partial;
    make_all(p, node, partial);
    return true;
}

static void plan_batch_norm(planner *p, const lks_node *node, lks_distribution *wanted) {
    const lks_distribution rows = held(p, node->operands[0]);
    if (rows.kind != LKS_HELD_SPLIT || rows.axis == node->operands[0]->type.rank - 1) return;
    wanted[0] = rows;
    p->plan.made[node->results[0]->id] = rows;
}

static lks_distribution by_rows(const lks_value *value) {
    const int axis = lks_find_axis(&value->type, LKS_BATCH);
    return axis < 0 ? whole : split(axis);
}

lks_distribution lks_held_by_body(const lks_replica_plan *plan, const lks_value *yield) {
    return lks_held(plan, yield).kind == LKS_HELD_PARTIAL ? partial : by_rows(yield);
}

static void plan_composite(planner *p, const lks_node *node, lks_distribution *wanted) {
    const lks_graph *body = lks_body_of(p->graph, node);
    const lks_replica_plan inner = lks_plan_replicas(body, true, NULL);
    for (int i = 0; i < node->operand_count; i++) wanted[i] = by_rows(node->operands[i]);
    for (int i = 0; i < node->result_count; i++)
        p->plan.made[node->results[i]->id] = lks_held_by_body(&inner, body->body->yields.items[i]);
}

/* Unless this says otherwise, an op takes its operands whole and gives its results whole. */
static void plan_op(planner *p, const lks_node *node, lks_distribution *wanted, bool divergent) {
    make_all(p, node, whole);
    if (node->op == LKS_OP_LOCAL) {
        wanted[0] = split(node->attrs.axis);
        make_all(p, node, own);
    } else if (node->op == LKS_OP_SHARDED) {
        make_all(p, node, split(node->attrs.axis));
    } else if (lks_ops[node->op].op_class == LKS_CLASS_COLLECTIVE) {
        if (node->op == LKS_OP_ALL_REDUCE && node->attrs.reduction == LKS_OP_SUM) make_all(p, node, partial);
    } else if (divergent || has_own_part(p, node)) {
        make_all(p, node, own);
    } else if (node->op == LKS_OP_COMPOSITE) {
        plan_composite(p, node, wanted);
    } else if (node->op == LKS_OP_BATCH_NORM) {
        plan_batch_norm(p, node, wanted);
    } else if (!(p->common && p->common[node->id]) && !plan_split(p, node, wanted)) {
        plan_partial(p, node, wanted);
    }
}

static void plan_block(planner *p, const lks_block *block, bool divergent);

static void plan_branch(planner *p, const lks_node *node, bool divergent) {
    divergent |= held(p, node->operands[0]).kind == LKS_HELD_OWN;
    for (int k = 0; k < node->block_count; k++) plan_block(p, node->blocks[k], divergent);
    for (int i = 0; i < node->result_count; i++) {
        const lks_value *first = node->blocks[0]->yields.items[i], *second = node->blocks[1]->yields.items[i];
        lks_distribution result = divergent ? own : join(held(p, first), held(p, second));
        /* If it is all-reduced at once, only the branch that makes a sum should pay for that. */
        const bool one_sided = held(p, first).kind != held(p, second).kind;
        if (result.kind == LKS_HELD_PARTIAL && one_sided && p->plan.settled[node->results[i]->id]) result = whole;
        p->plan.made[node->results[i]->id] = result;
        demand(p, first, result);
        demand(p, second, result);
    }
}

static bool widen(planner *p, const lks_value *param, lks_distribution holding) {
    const lks_distribution before = held(p, param);
    p->plan.made[param->id] = join(p->plan.made[param->id], holding);
    return held(p, param).kind != before.kind;
}

static void plan_loop(planner *p, const lks_node *loop, lks_distribution *wanted, bool divergent) {
    const lks_block *body = loop->blocks[0];
    const lks_value *counter = body->params.items[0];
    const int bounds = lks_loop_operands(loop), extra = lks_loop_yields(loop);
    for (int i = 0; i < bounds; i++) divergent |= held(p, loop->operands[i]).kind == LKS_HELD_OWN;
    divergent |= held(p, counter).kind == LKS_HELD_OWN;
    if (divergent) widen(p, counter, own);
    for (int i = 0; i < loop->result_count; i++)
        widen(p, body->params.items[i + 1], divergent ? own : held(p, loop->operands[bounds + i]));
    plan_block(p, body, divergent);
    if (extra) p->fed_back |= widen(p, counter, held(p, body->yields.items[0]));
    for (int i = 0; i < loop->result_count; i++) {
        const lks_value *param = body->params.items[i + 1], *yield = body->yields.items[extra + i];
        p->fed_back |= widen(p, param, held(p, yield));
        wanted[bounds + i] = p->plan.made[loop->results[i]->id] = held(p, param);
        demand(p, yield, held(p, param));
    }
}

static void plan_block(planner *p, const lks_block *block, bool divergent) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (!p->plan.wanted[node->id])
            p->plan.wanted[node->id] = LKS_NEW(p->arena, lks_distribution, node->operand_count);
        lks_distribution *wanted = p->plan.wanted[node->id];
        for (int k = 0; k < node->operand_count; k++) wanted[k] = whole;
        if (lks_is_loop(node))
            plan_loop(p, node, wanted, divergent);
        else if (node->op == LKS_OP_IF)
            plan_branch(p, node, divergent);
        else
            plan_op(p, node, wanted, divergent);
        for (int k = 0; k < node->operand_count; k++) demand(p, node->operands[k], wanted[k]);
    }
}

static void plan_graph(planner *p) {
    const lks_graph *graph = p->graph;
    const lks_block *body = graph->body;
    lks_find_payoffs(graph, p->plan.settled, p->is_body ? LKS_PAYOFF_SUM : LKS_PAYOFF_NONE, p->payoffs);
    memset(p->plan.made, 0, (size_t)graph->value_count * sizeof *p->plan.made);
    for (int i = 0; i < body->params.count; i++)
        p->plan.made[body->params.items[i]->id] = by_rows(body->params.items[i]);
    do {
        p->fed_back = false;
        plan_block(p, body, false);
    } while (p->fed_back);
    for (int i = 0; i < body->yields.count && !p->is_body; i++) demand(p, body->yields.items[i], whole);
}

lks_replica_plan lks_plan_replicas(const lks_graph *graph, bool is_body, const bool *common) {
    lks_arena *arena = graph->module->arena;
    planner p = {.arena = arena,
                 .graph = graph,
                 .common = common,
                 .is_body = is_body,
                 .plan = {.made = LKS_NEW(arena, lks_distribution, graph->value_count),
                          .settled = LKS_NEW(arena, bool, graph->value_count),
                          .wanted = LKS_NEW(arena, lks_distribution *, graph->node_count)},
                 .payoffs = LKS_NEW(arena, lks_payoff, graph->value_count)};
    do {
        p.settled_more = false;
        plan_graph(&p);
    } while (p.settled_more);
    return p.plan;
}
