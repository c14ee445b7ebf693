/* In shared memory a gather takes one barrier. As a loop's only one it takes a second, before the next trip writes over
 * what the others are reading. So such a loop is unrolled by two, and each trip of a pair has memory of its own: this
 * is double buffering. Of several gathers in a trip, each one's barrier already guards the others. */
#include "ir/rewrite.h"
#include "passes/passes.h"

/* Chosen, not tuned: beside more ops a barrier is cheap, and so are fewer trips beside the code that pairing adds. */
enum { MOST_NODES = 48, LEAST_TRIPS = 8 };

static bool gains_by_pairing(const lks_node *node, const void *unused) {
    (void)unused;
    if (node->op != LKS_OP_FOR || node->attrs.step) return false;
    const lks_block *body = node->blocks[0];
    int gathers = 0;
    for (int i = 0; i < body->nodes.count; i++) {
        if (body->nodes.items[i]->block_count > 0) return false;
        gathers += body->nodes.items[i]->op == LKS_OP_ALL_GATHER;
    }
    const int64_t trips = lks_constant_trips(node);
    return gathers == 1 && body->nodes.count <= MOST_NODES && (trips < 0 || trips >= LEAST_TRIPS);
}

/* No `simplify` follows, so this adds constants itself. */
static lks_value *add(lks_builder *b, lks_value *x, lks_value *y) {
    const void *first = NULL, *second = NULL;
    if (!lks_is_splat(x, &first) || !lks_is_splat(y, &second)) return lks_binary(b, LKS_OP_ADD, x, y);
    return lks_integer(b, LKS_I32, lks_get_integer(LKS_I32, first, 0) + lks_get_integer(LKS_I32, second, 0));
}

/* Runs `count` groups of `size` trips, 1 or 2, from `begin` on, and replaces `carried` by what they leave. */
static void run_groups(lks_rewriter *r, const lks_node *loop, lks_value *begin, lks_value *count, int size,
                       lks_value **carried) {
    lks_builder *b = &r->b;
    const lks_block *trip = loop->blocks[0];
    lks_value **operands = LKS_NEW(b->arena, lks_value *, loop->operand_count);
    operands[0] = lks_integer(b, LKS_I32, 0);
    operands[1] = count;
    lks_block *body = lks_begin_block(b);
    lks_value *group = lks_param(b, count->type);
    for (int i = 0; i < loop->result_count; i++) {
        operands[2 + i] = carried[i];
        carried[i] = lks_param(b, carried[i]->type);
    }
    for (int k = 0; k < size; k++) {
        lks_value *offset = add(b, begin, lks_integer(b, LKS_I32, k));
        lks_bind(r, trip->params.items[0], add(b, size == 2 ? add(b, group, group) : group, offset));
        for (int i = 0; i < loop->result_count; i++) lks_bind(r, trip->params.items[1 + i], carried[i]);
        lks_rewrite_nodes(r, trip);
        for (int i = 0; i < loop->result_count; i++) carried[i] = lks_mapped(r, trip->yields.items[i]);
    }
    for (int i = 0; i < loop->result_count; i++) lks_yield(b, carried[i]);
    lks_end_block(b);
    b->where = loop->where;
    const lks_node *groups = lks_emit_control(b, LKS_OP_FOR, operands, loop->operand_count, body, NULL);
    for (int i = 0; i < loop->result_count; i++) carried[i] = groups->results[i];
}

/* How many pairs there are with FLOOR_DIV, and how many odd trips with MOD. In i64, where the difference can't wrap. */
static lks_value *by_two(lks_builder *b, lks_op op, const lks_node *loop, lks_value *const *bounds) {
    const int64_t known = lks_constant_trips(loop);
    if (known >= 0) return lks_integer(b, LKS_I32, op == LKS_OP_MOD ? known % 2 : known / 2);
    lks_value *trips = lks_binary(b, LKS_OP_SUB, lks_cast(b, bounds[1], LKS_I64), lks_cast(b, bounds[0], LKS_I64));
    return lks_cast(b, lks_with_number(b, op, lks_with_number(b, LKS_OP_MAXIMUM, trips, 0), 2), LKS_I32);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!gains_by_pairing(node, NULL)) return false;
    lks_builder *b = &r->b;
    lks_value **operands = lks_mapped_operands(r, node), **carried = operands + 2, *begin = operands[0];
    lks_value *odd = by_two(b, LKS_OP_MOD, node, operands), *pairs = by_two(b, LKS_OP_FLOOR_DIV, node, operands);
    if (!lks_is_splat_of(odd, 0)) {
        run_groups(r, node, begin, odd, 1, carried);
        begin = add(b, begin, odd);
    }
    run_groups(r, node, begin, pairs, 2, carried);
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], carried[i]);
    return true;
}

lks_graph *lks_pass_pair_trips(const lks_graph *graph, const lks_pass_options *options) {
    if (graph->module->replicas == 1 || options->target.distributed) return (lks_graph *)graph;
    lks_graph *paired = lks_rewrite_if(graph, gains_by_pairing, visit, NULL);
    return paired == graph ? paired : lks_pass_remove_dead(paired, options);
}
