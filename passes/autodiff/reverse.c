/* The backward walk, through loops and branches. */
#include "passes/autodiff/reverse.h"

static void pull_back_nodes(lks_backward_frame *frame, lks_node *const *nodes, int count);

static lks_backward_frame open_frame(lks_backward_frame *parent, const lks_block *forward, lks_trips *trips) {
    lks_backward_frame frame = {
        .pass = parent->pass, .parent = parent, .forward = forward, .b = parent->b, .trips = trips};
    frame.cotangents.arena = frame.b.arena;
    lks_begin_block(&frame.b);
    return frame;
}

static void yield_sum(lks_backward_frame *frame, lks_value *value, lks_dtype dtype) {
    lks_value *sum = lks_or_zeros(&frame->b, lks_cotangent_so_far(frame, value), value->type);
    lks_yield(&frame->b, lks_cast(&frame->b, sum, dtype));
}

/* The backward branch takes the same side, and gives the new sums of the outer values that either side adds to. */
static void pull_back_branch(lks_backward_frame *frame, const lks_node *node, lks_value *const *cotangents) {
    lks_backward_frame sides[2];
    for (int k = 0; k < 2; k++) {
        const lks_block *block = node->blocks[k];
        sides[k] = open_frame(frame, block, NULL);
        for (int i = 0; i < node->result_count; i++)
            lks_add_cotangent(&sides[k], block->yields.items[i], cotangents[i]);
        pull_back_nodes(&sides[k], block->nodes.items, block->nodes.count);
    }
    for (int i = 0; i < sides[1].captured.count; i++) lks_cotangent_so_far(&sides[0], sides[1].captured.items[i]);
    const lks_values captured = sides[0].captured;
    if (captured.count == 0) return;
    for (int i = 0; i < captured.count; i++) {
        const lks_value *so_far = lks_cotangent_so_far(frame, captured.items[i]);
        const lks_dtype dtype = (so_far ? so_far : captured.items[i])->type.dtype;
        for (int k = 0; k < 2; k++) yield_sum(&sides[k], captured.items[i], dtype);
    }
    lks_value *condition = lks_recall(frame, node->operands[0]);
    const lks_node *back = lks_emit_control(&frame->b, LKS_OP_IF, &condition, 1, sides[0].b.block, sides[1].b.block);
    for (int i = 0; i < captured.count; i++) lks_set_cotangent(frame, captured.items[i], back->results[i]);
}

static lks_dim tape_room(const lks_node *loop) {
    const int64_t count = lks_constant_trips(loop);
    if (count > 0) return lks_fixed(count);
    /* A loop from a constant to a named size fills as many rows as that tells. */
    const lks_value *end = loop->op == LKS_OP_FOR ? loop->operands[1] : NULL;
    const lks_value *size = end && lks_made_by(end, LKS_OP_CAST) ? end->node->operands[0] : NULL;
    const void *begin = NULL;
    if (!size || !lks_made_by(size, LKS_OP_SIZE) || !lks_is_splat(loop->operands[0], &begin))
        return lks_symbolic(LKS_TRIPS);
    lks_dim room = size->node->attrs.size;
    room.offset -= lks_get_integer(LKS_I32, begin, 0);
    return lks_is_named(room.symbol) && room.scale > 0 ? room : lks_symbolic(LKS_TRIPS);
}

/* The backward loop counts over the same range as the forward one. */
static lks_values loop_bounds(lks_backward_frame *frame, lks_node *loop) {
    lks_builder *b = &frame->b;
    const bool counted = loop->op == LKS_OP_FOR;
    lks_values bounds = {0};
    LKS_PUSH(b->arena, bounds, counted ? loop->operands[0] : lks_integer(b, LKS_I32, 0));
    LKS_PUSH(b->arena, bounds, counted ? loop->operands[1] : lks_add_trip_count(*b, loop));
    return bounds;
}

static void count_down(lks_backward_frame *body, lks_value *begin, lks_value *end) {
    lks_builder *b = &body->b;
    lks_value *counter = lks_param(b, begin->type);
    lks_value *row = lks_binary(b, LKS_OP_SUB, lks_with_number(b, LKS_OP_SUB, end, 1), counter);
    body->pass->recalled[body->forward->params.items[0]->id] =
        lks_is_splat_of(begin, 0) ? row : lks_binary(b, LKS_OP_ADD, begin, row);
    /* Checked again, because a higher derivative may use this row after the forward tape has gone as dead code. */
    body->trips->row = lks_checked_row(b, body->trips->room, row);
}

/* Its parameters are the counter, the cotangents of the carried values, and the sums of the captured ones. */
static void pull_back_body(lks_backward_frame *body, const lks_carried_list *carried) {
    lks_builder *b = &body->b;
    for (int i = 0; i < carried->count; i++) lks_param(b, carried->items[i].param->type);
    for (int i = 0; i < carried->count; i++)
        lks_add_cotangent(body, carried->items[i].next, b->block->params.items[1 + i]);
    pull_back_nodes(body, body->forward->nodes.items, body->forward->nodes.count);
    for (int i = 0; i < carried->count; i++) {
        lks_value *param = carried->items[i].param;
        yield_sum(body, param, param->type.dtype);
    }
    for (int i = 0; i < body->captured.count; i++) {
        lks_value *value = body->captured.items[i];
        yield_sum(body, value, lks_sum_dtype(value->type.dtype));
    }
}

static void locate_gradient(lks_backward_frame *frame, const lks_node *node) {
    lks_location *where = node->where ? lks_duplicate(frame->b.arena, node->where, 1, sizeof *where) : NULL;
    if (where && !where->gradient_of) where->gradient_of = lks_ops[node->op].text;
    frame->b.where = where;
}

static void form_late_products(lks_backward_frame *frame, const lks_trips *trips, lks_node *back) {
    for (int i = 0; i < trips->late_products.count; i++) {
        const lks_late_product *late = &trips->late_products.items[i];
        locate_gradient(frame, late->dot);
        lks_value *tape = lks_add_tape(frame->b, back, trips->room, trips->row, late->cotangent);
        lks_add_cotangent(frame, late->dot->operands[late->position],
                          lks_dot_gradient(&frame->b, late->dot, late->position, late->other_tape, tape, true));
    }
}

static void pull_back_loop(lks_backward_frame *frame, lks_node *loop, lks_value *const *cotangents) {
    lks_builder *b = &frame->b;
    const lks_carried_list carried = lks_carried_on_path(b->arena, &frame->pass->path, loop);
    if (carried.count == 0) return;
    lks_trips trips = {.loop = lks_recompute(frame, loop), .room = tape_room(loop)};
    lks_backward_frame body = open_frame(frame, loop->blocks[0], &trips);
    lks_find_invariants(&body);
    lks_values operands = loop_bounds(frame, trips.loop);
    count_down(&body, operands.items[0], operands.items[1]);
    pull_back_body(&body, &carried);

    for (int i = 0; i < carried.count; i++) {
        const lks_value *last = carried.items[i].last;
        LKS_PUSH(b->arena, operands, lks_or_zeros(b, cotangents[last->position], last->type));
    }
    for (int i = 0; i < body.captured.count; i++) {
        lks_value *value = body.captured.items[i];
        lks_value *sum = lks_or_zeros(b, lks_cotangent_so_far(frame, value), value->type);
        LKS_PUSH(b->arena, operands, lks_cast(b, sum, lks_sum_dtype(value->type.dtype)));
    }
    lks_node *back = lks_emit_control(b, LKS_OP_FOR, operands.items, operands.count, body.b.block, NULL);
    for (int i = 0; i < body.captured.count; i++)
        lks_set_cotangent(frame, body.captured.items[i], back->results[carried.count + i]);
    for (int i = 0; i < carried.count; i++) lks_add_cotangent(frame, carried.items[i].first, back->results[i]);
    form_late_products(frame, &trips, back);
}

static void pull_back_node(lks_backward_frame *frame, lks_node *node) {
    if (!lks_gives_path_value(&frame->pass->path, node)) return;
    locate_gradient(frame, node);
    lks_value **cotangents = LKS_NEW(frame->b.arena, lks_value *, node->result_count);
    bool reached = false;
    for (int i = 0; i < node->result_count; i++) {
        cotangents[i] = lks_cotangent(frame, node->results[i]);
        reached |= cotangents[i] != NULL;
    }
    if (!reached) return;
    if (lks_is_loop(node))
        pull_back_loop(frame, node, cotangents);
    else if (node->op == LKS_OP_IF)
        pull_back_branch(frame, node, cotangents);
    else if (node->op == LKS_OP_COMPOSITE)
        lks_pull_back_composite(frame, node, cotangents);
    else if (!lks_pull_back_softmax(frame, node, cotangents[0]))
        lks_pull_back_op(frame, node, cotangents);
}

/* Tapes add nodes to the end of a forward body meanwhile; the arena keeps the array that is being walked. */
static void pull_back_nodes(lks_backward_frame *frame, lks_node *const *nodes, int count) {
    for (int i = count; i-- > 0;) pull_back_node(frame, nodes[i]);
}

void lks_pull_back(const lks_differentiation *shared, lks_builder b, const lks_values *ys, lks_value *const *cotangents,
                   const lks_values *xs, lks_value **gradients) {
    const int values = b.graph->value_count;
    lks_reversal pass = {.shared = shared,
                         .path = lks_find_path(&b, ys, xs),
                         .asked = LKS_NEW(b.arena, bool, values),
                         .recalled = LKS_NEW(b.arena, lks_value *, values),
                         .recomputed = LKS_NEW(b.arena, lks_node *, b.graph->node_count),
                         .twins = LKS_NEW(b.arena, lks_value *, values),
                         .invariant = LKS_NEW(b.arena, bool, values),
                         .scratch = LKS_NEW(b.arena, lks_value *, values)};
    for (int i = 0; i < xs->count; i++) pass.asked[xs->items[i]->id] = true;
    lks_backward_frame frame = {.pass = &pass, .b = b, .cotangents.arena = b.arena};
    for (int i = 0; i < ys->count; i++) lks_add_cotangent(&frame, ys->items[i], cotangents[i]);
    pull_back_nodes(&frame, pass.path.nodes.items, pass.path.nodes.count);
    frame.b.where = b.where;
    for (int i = 0; i < xs->count; i++) gradients[i] = lks_cotangent(&frame, xs->items[i]);
}
