/* Replicas that share no memory can't stop each other half way, and a GPU can't stop itself. So a check only notes its
 * failure and gives a harmless value. The replicas agree on the first failure before it matters: where a `while` might
 * never end, and before the stores, which then keep the old values. A `while` is a check too, which fails
 * once the call has been cancelled. */
#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"

typedef struct {
    lks_value *number, *culprit; /* i64 scalars */
    bool varies;                 /* between the replicas */
} failure;

typedef struct {
    lks_step *step;
    bool round_differently; /* so even a mirrored check may fail on only some replicas */
    bool is_alone, divergent;
    failure first;
    lks_value *cancellation;
    lks_value **loaded; /* by variable */
} deferral;

static bool holds_check(const deferral *d, const lks_node *node, bool varying) {
    if (node->op == LKS_OP_WHILE) return true;
    if (node->op == LKS_OP_CHECK)
        return !varying || d->round_differently || node->results[0]->placement != LKS_MIRRORED;
    for (int k = 0; k < node->block_count; k++)
        for (int i = 0; i < node->blocks[k]->nodes.count; i++)
            if (holds_check(d, node->blocks[k]->nodes.items[i], varying)) return true;
    return false;
}

static lks_value *all_is_well(lks_builder *b, const deferral *d) {
    return lks_binary(b, LKS_OP_EQ, d->first.number, lks_integer(b, LKS_I64, LKS_NO_FAILURE));
}

static lks_value *largest_where(lks_builder *b, lks_value *condition, lks_value *x) {
    return lks_reduce(b, LKS_OP_MAX, lks_where(b, condition, x, lks_integer(b, LKS_I64, INT64_MIN)),
                      lks_axis_range(0, x->type.rank));
}

static void agree(lks_builder *b, deferral *d) {
    if (!d->first.varies || d->divergent || d->is_alone) return;
    lks_value *const *each =
        lks_emit_node(b, LKS_OP_ALL_GATHER, (lks_value *[]){d->first.number, d->first.culprit}, 2, NULL)->results;
    lks_value *number = lks_reduce(b, LKS_OP_MIN, each[0], lks_axis_range(0, 1));
    d->first = (failure){number, largest_where(b, lks_binary(b, LKS_OP_EQ, each[0], number), each[1]), false};
}

static void defer(lks_rewriter *r, deferral *d, const lks_node *check) {
    lks_builder *b = &r->b;
    lks_value *x = lks_mapped(r, check->operands[0]), *wide = lks_cast(b, x, LKS_I64);
    const bool divisor = check->attrs.check == LKS_CHECK_DIVISOR;
    lks_value *bad = lks_with_number(b, divisor ? LKS_OP_EQ : LKS_OP_LT, wide, 0);
    if (!divisor)
        bad = lks_binary(b, LKS_OP_OR, bad, lks_binary(b, LKS_OP_GE, wide, lks_size(b, check->attrs.size, LKS_I64)));
    lks_bind(r, check->results[0], lks_where(b, bad, lks_integer(b, x->type.dtype, divisor), x));
    lks_value *any = lks_reduce(b, LKS_OP_MAX, bad, lks_axis_range(0, x->type.rank));
    lks_value *is_first = lks_binary(b, LKS_OP_AND, all_is_well(b, d), any);
    d->first.number = lks_where(b, is_first, lks_integer(b, LKS_I64, d->step->checks.count), d->first.number);
    d->first.culprit = lks_where(b, is_first, largest_where(b, bad, wide), d->first.culprit);
    d->first.varies |= holds_check(d, check, true);
    LKS_PUSH(b->arena, d->step->checks, check);
}

/* It reads memory that changes under it, so only the next trip may act on what it finds. Each replica reads at its own
 * time, and its number keeps the passes from thinking that they all find the same. */
static void watch_for_cancellation(lks_builder *b, deferral *d, const lks_node *loop, lks_value *counter) {
    lks_value *trip = lks_cast(b, counter, LKS_I64);
    if (!d->is_alone)
        trip = lks_binary(b, LKS_OP_ADD, trip,
                          lks_cast(b, lks_emit(b, LKS_OP_REPLICA_ID, NULL, NULL, NULL, NULL), LKS_I64));
    lks_value *is_first = lks_binary(b, LKS_OP_AND, all_is_well(b, d), lks_binary(b, LKS_OP_GE, trip, d->cancellation));
    d->first.number = lks_where(b, is_first, lks_integer(b, LKS_I64, d->step->checks.count), d->first.number);
    LKS_PUSH(b->arena, d->step->checks, loop);
}

static lks_block *thread_block(lks_rewriter *r, deferral *d, const lks_block *old, bool threaded) {
    lks_builder *b = &r->b;
    const bool is_while = old->owner->op == LKS_OP_WHILE;
    lks_block *block = lks_begin_block(b);
    lks_copy_params(r, old);
    if (threaded && lks_is_loop(old->owner)) {
        d->first.number = lks_param(b, d->first.number->type);
        d->first.culprit = lks_param(b, d->first.culprit->type);
    }
    lks_rewrite_nodes(r, old);
    lks_copy_yields(r, old);
    b->where = old->owner->where;
    if (threaded && is_while) {
        agree(b, d);
        block->yields.items[0] = lks_binary(b, LKS_OP_AND, block->yields.items[0], all_is_well(b, d));
        watch_for_cancellation(b, d, old->owner, block->params.items[0]);
    }
    if (threaded) {
        lks_yield(b, d->first.number);
        lks_yield(b, d->first.culprit);
    }
    lks_end_block(b);
    return block;
}

static void thread_control(lks_rewriter *r, deferral *d, const lks_node *node) {
    lks_builder *b = &r->b;
    const bool threaded = holds_check(d, node, false), adds_variety = holds_check(d, node, true);
    lks_values operands = {0};
    if (node->op == LKS_OP_WHILE) {
        agree(b, d);
        LKS_PUSH(b->arena, operands, lks_binary(b, LKS_OP_AND, lks_mapped(r, node->operands[0]), all_is_well(b, d)));
    }
    for (int i = operands.count; i < node->operand_count; i++)
        LKS_PUSH(b->arena, operands, lks_mapped(r, node->operands[i]));
    if (threaded && lks_is_loop(node)) {
        LKS_PUSH(b->arena, operands, d->first.number);
        LKS_PUSH(b->arena, operands, d->first.culprit);
    }
    const deferral before = *d;
    d->divergent |= lks_diverges(node);
    const bool varies = before.first.varies || adds_variety;
    lks_block *blocks[2] = {NULL, NULL};
    for (int k = 0; k < node->block_count; k++) {
        d->first = (failure){before.first.number, before.first.culprit, varies};
        blocks[k] = thread_block(r, d, node->blocks[k], threaded);
    }
    lks_value *const *results = lks_emit_control_like(b, node, operands.items, operands.count, blocks)->results;
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], results[i]);
    *d = before;
    if (threaded) d->first = (failure){results[node->result_count], results[node->result_count + 1], varies};
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    deferral *d = r->context;
    if (node->op == LKS_OP_LOAD) d->loaded[node->attrs.index] = lks_copy_node(r, node)->results[0];
    if (node->op == LKS_OP_CHECK) defer(r, d, node);
    if (node->block_count > 0) thread_control(r, d, node);
    return node->op == LKS_OP_CHECK || node->block_count > 0 || lks_ops[node->op].op_class == LKS_CLASS_VARIABLE;
}

static void store_if_well(lks_rewriter *r, const deferral *d, lks_value *is_well, const lks_node *store) {
    lks_builder *b = &r->b;
    b->where = store->where;
    lks_value *old = d->loaded[store->attrs.index];
    if (!old) old = lks_emit(b, LKS_OP_LOAD, NULL, NULL, NULL, &store->attrs);
    lks_value *kept = lks_where(b, is_well, lks_mapped(r, store->operands[0]), old);
    lks_emit(b, LKS_OP_STORE, kept, NULL, NULL, &store->attrs);
}

void lks_defer_checks(lks_step *step, const lks_pass_options *options) {
    if (!options->target.distributed) return;
    const lks_block *body = step->graph->body;
    lks_module *module = step->graph->module;
    deferral d = {.step = step,
                  .round_differently = options->target.mixed,
                  .is_alone = lks_is_alone(step->graph, options),
                  .loaded = LKS_NEW(module->arena, lks_value *, module->variables.count)};
    bool any = false;
    for (int i = 0; i < body->nodes.count; i++) any |= holds_check(&d, body->nodes.items[i], false);
    if (!any) return;
    lks_infer_placements(step->graph, step->stage);
    lks_rewriter r = lks_new_rewriter(step->graph, visit, &d);
    lks_copy_params(&r, body);
    d.cancellation = lks_param(&r.b, lks_scalar_type(LKS_I64));
    d.first = (failure){lks_integer(&r.b, LKS_I64, LKS_NO_FAILURE), lks_integer(&r.b, LKS_I64, 0), false};
    lks_rewrite_nodes(&r, body);
    agree(&r.b, &d);
    lks_value *is_well = all_is_well(&r.b, &d);
    for (int i = 0; i < body->nodes.count; i++)
        if (body->nodes.items[i]->op == LKS_OP_STORE) store_if_well(&r, &d, is_well, body->nodes.items[i]);
    lks_copy_yields(&r, body);
    lks_yield(&r.b, d.first.number);
    lks_yield(&r.b, d.first.culprit);
    step->graph = r.b.graph;
}
