/* How the backward program gets at forward values. A branch computes them again. A loop either does that or reads a
 * tape, whichever keeps fewer bytes. Tapes are added to the forward loop in place, so that it runs only once. */
#include "passes/autodiff/reverse.h"

#include <math.h>

enum { LOOKAHEAD = 6 }; /* how many ops back the search for a smaller value to tape goes; chosen, not tuned */

/* Makes the loop carry one more value. `first` is made by the last node of the loop's block, which moves ahead of it.
 */
static lks_value *extend_loop(lks_builder *b, lks_node *loop, lks_value *first, lks_value *next) {
    lks_block *home = loop->blocks[0]->parent;
    int at = home->nodes.count - 1;
    for (; home->nodes.items[at] != loop; at--) home->nodes.items[at] = home->nodes.items[at - 1];
    home->nodes.items[at] = first->node;

    lks_value *last = LKS_NEW(b->arena, lks_value, 1);
    *last = (lks_value){.id = b->graph->value_count++,
                        .type = first->type,
                        .node = loop,
                        .block = home,
                        .position = loop->result_count};
    lks_values operands = {loop->operands, loop->operand_count, loop->operand_count};
    lks_values results = {loop->results, loop->result_count, loop->result_count};
    LKS_PUSH(b->arena, operands, first);
    LKS_PUSH(b->arena, results, last);
    LKS_PUSH(b->arena, loop->blocks[0]->yields, next);
    loop->operands = operands.items;
    loop->operand_count++;
    loop->results = results.items;
    loop->result_count++;
    return last;
}

lks_value *lks_checked_row(lks_builder *b, lks_dim room, lks_value *row) {
    if (room.symbol != LKS_TRIPS) return row;
    return lks_emit(b, LKS_OP_CHECK, row, NULL, NULL, &(lks_attrs){.check = LKS_CHECK_TRIPS, .size = room});
}

lks_value *lks_add_tape(lks_builder b, lks_node *loop, lks_dim room, lks_value *row, lks_value *value) {
    b.block = loop->blocks[0]->parent;
    lks_value *blank = lks_empty(&b, lks_insert_axis(value->type, 0, room));
    b.block = loop->blocks[0];
    lks_value *written = lks_update_index(&b, lks_param(&b, blank->type), 0, row, value);
    return extend_loop(&b, loop, blank, written);
}

lks_value *lks_add_trip_count(lks_builder b, lks_node *loop) {
    b.block = loop->blocks[0]->parent;
    lks_value *none = lks_integer(&b, LKS_I32, 0);
    b.block = loop->blocks[0];
    lks_param(&b, none->type);
    return extend_loop(&b, loop, none, lks_with_number(&b, LKS_OP_ADD, b.block->params.items[0], 1));
}

static lks_value *twin_of(const lks_backward_frame *frame, lks_value *value) {
    return frame->trips->loop == frame->forward->owner ? value : frame->pass->twins[value->id];
}

static lks_value *existing_tape(const lks_backward_frame *frame, lks_value *value) {
    const lks_value *twin = twin_of(frame, value);
    return lks_map_get(frame->pass->shared->tapes, &twin->id, sizeof twin->id);
}

lks_value *lks_tape(lks_backward_frame *frame, lks_value *value) {
    lks_value *tape = existing_tape(frame, value);
    if (tape) return tape;
    if (lks_find_axis(&value->type, LKS_TRIPS) >= 0)
        lks_raise(frame->b.arena, LKS_INTERNAL, "a gradient asks for a tape of tapes");
    lks_node *loop = frame->trips->loop;
    lks_builder b = frame->b;
    b.block = loop->blocks[0];
    b.where = loop->where;
    lks_value *row = b.block->params.items[0], *twin = twin_of(frame, value);
    if (loop->op == LKS_OP_FOR && !lks_is_splat_of(loop->operands[0], 0))
        row = lks_binary(&b, LKS_OP_SUB, row, loop->operands[0]);
    row = lks_checked_row(&b, frame->trips->room, row);
    tape = lks_add_tape(b, loop, frame->trips->room, row, twin);
    lks_map_put(frame->pass->shared->tapes, &twin->id, sizeof twin->id, tape);
    return tape;
}

bool lks_is_invariant(const lks_backward_frame *frame, const lks_value *value) {
    return value->block != frame->forward || frame->pass->invariant[value->id];
}

void lks_find_invariants(lks_backward_frame *frame) {
    for (int i = 0; i < frame->forward->nodes.count; i++) {
        const lks_node *node = frame->forward->nodes.items[i];
        const lks_values inputs = lks_node_inputs(frame->b.arena, node);
        bool invariant = true;
        for (int k = 0; k < inputs.count; k++) invariant &= lks_is_invariant(frame, inputs.items[k]);
        for (int k = 0; k < node->result_count; k++) frame->pass->invariant[node->results[k]->id] = invariant;
    }
}

double lks_typical_bytes(const lks_backward_frame *frame, const lks_value *value) {
    if (lks_find_axis(&value->type, LKS_TRIPS) >= 0) return INFINITY;
    return (double)lks_byte_count(&value->type, &frame->pass->shared->typical);
}

/* Whether fusion makes the op all but free to repeat. */
static bool is_light(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    return op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_VIEW || op_class == LKS_CLASS_PLACEMENT;
}

/* The bytes that a trip must add to the tapes so that `node` can be computed again. */
static double cost_to_recompute(const lks_backward_frame *frame, const lks_node *node, int depth) {
    if (!node || !is_light(node) || depth == 0) return INFINITY;
    double cost = 0;
    for (int i = 0; i < node->operand_count; i++) {
        lks_value *operand = node->operands[i];
        if (lks_is_invariant(frame, operand) || frame->pass->recalled[operand->id] || existing_tape(frame, operand) ||
            (i > 0 && operand == node->operands[i - 1]))
            continue;
        const int reach = node->operand_count > 3 ? (depth - 1) / 2 : depth - 1; /* bounds the search at a wide join */
        cost += fmin(lks_typical_bytes(frame, operand), cost_to_recompute(frame, operand->node, reach));
    }
    return cost;
}

static bool reads_tape(const lks_backward_frame *frame, lks_value *value) {
    if (!frame->trips || lks_is_invariant(frame, value)) return false;
    const lks_node *node = value->node;
    if (!node || existing_tape(frame, value)) return true;
    const double bytes = lks_typical_bytes(frame, value);
    /* An inner loop on the path runs again in any case, to fill its own tapes. */
    if (isinf(bytes) || (lks_is_loop(node) && lks_gives_path_value(&frame->pass->path, node))) return false;
    const double cost = cost_to_recompute(frame, node, LOOKAHEAD);
    return lks_op_is(node->op, LKS_TRAIT_TRANSCENDENTAL) ? bytes <= cost : bytes < cost;
}

static void note_twins(lks_reversal *pass, lks_value *const *values, int count) {
    for (int i = 0; i < count; i++) pass->twins[values[i]->id] = pass->scratch[values[i]->id];
}

lks_node *lks_recompute(lks_backward_frame *frame, lks_node *node) {
    lks_reversal *pass = frame->pass;
    if (!frame->parent) return node;
    if (pass->recomputed[node->id]) return pass->recomputed[node->id];
    const lks_values inputs = lks_node_inputs(frame->b.arena, node);
    lks_value **recalled = LKS_NEW(frame->b.arena, lks_value *, inputs.count);
    for (int i = 0; i < inputs.count; i++) recalled[i] = lks_recall(frame, inputs.items[i]);
    for (int i = 0; i < inputs.count; i++) pass->scratch[inputs.items[i]->id] = recalled[i];
    lks_node *copy = lks_copy_node(&(lks_rewriter){.b = frame->b, .map = pass->scratch}, node);
    for (int i = 0; i < node->result_count; i++) pass->recalled[node->results[i]->id] = copy->results[i];
    if (lks_is_loop(node)) {
        const lks_block *body = node->blocks[0];
        note_twins(pass, body->params.items, body->params.count);
        for (int i = 0; i < body->nodes.count; i++)
            note_twins(pass, body->nodes.items[i]->results, body->nodes.items[i]->result_count);
    }
    return pass->recomputed[node->id] = copy;
}

/* Pushes the inputs of `node` that the frame has yet to recall, and gives whether there are any. */
static bool push_missing(lks_backward_frame *frame, const lks_node *node, lks_values *stack) {
    const int before = stack->count;
    const lks_values inputs = lks_node_inputs(frame->b.arena, node);
    for (int i = inputs.count; i-- > 0;)
        if (inputs.items[i]->block == frame->forward && !frame->pass->recalled[inputs.items[i]->id])
            LKS_PUSH(frame->b.arena, *stack, inputs.items[i]);
    return stack->count > before;
}

/* Keeps a stack of its own, because an unrolled chain of ops can be deeper than the C stack. */
lks_value *lks_recall(lks_backward_frame *frame, lks_value *value) {
    while (frame && frame->parent && value->block != frame->forward) frame = frame->parent;
    if (!frame || !frame->parent) return value;
    lks_value **recalled = frame->pass->recalled;
    lks_values stack = {0};
    if (!recalled[value->id]) LKS_PUSH(frame->b.arena, stack, value);
    while (stack.count > 0) {
        lks_value *top = stack.items[stack.count - 1];
        if (recalled[top->id])
            stack.count--;
        else if (reads_tape(frame, top))
            recalled[top->id] = lks_index(&frame->b, lks_tape(frame, top), 0, frame->trips->row);
        else if (!push_missing(frame, top->node, &stack))
            lks_recompute(frame, top->node);
    }
    return recalled[value->id];
}

lks_value *lks_operand(const lks_site *site, int position) {
    return lks_recall(site->frame, site->node->operands[position]);
}

lks_value *lks_result(const lks_site *site, int position) {
    return lks_recall(site->frame, site->node->results[position]);
}
