/* The reverse rule of each op that has no blocks. */
#include "passes/autodiff/reverse.h"

/* Gives what the cotangent `g` of the result adds to the operand's, or NULL if the rule has added it itself. */
typedef lks_value *reverse_rule(const lks_site *s, int position, lks_value *g);

static const lks_type *type_of(const lks_site *s, int position) {
    return &s->node->operands[position]->type;
}

static lks_value *emit_like(const lks_site *s, lks_op op, lks_value *x, lks_value *y, lks_value *z) {
    return lks_emit(s->b, op, x, y, z, &(lks_attrs){.axis = s->node->attrs.axis});
}

static lks_value *pull_elementwise(const lks_site *s, int position, lks_value *g) {
    lks_value *term = lks_scale_by_partial(s, position, g);
    return term ? lks_cast(s->b, term, type_of(s, position)->dtype) : NULL;
}

static lks_value *pull_broadcast(const lks_site *s, int position, lks_value *g) {
    (void)position;
    return lks_reduce(s->b, LKS_OP_SUM, g, lks_other_axes(&s->node->attrs.axes, g->type.rank));
}

static lks_value *pull_sum(const lks_site *s, int position, lks_value *g) {
    const lks_type *x = type_of(s, position);
    return lks_broadcast(s->b, g, *x, lks_other_axes(&s->node->attrs.axes, x->rank));
}

static lks_value *pull_reshape(const lks_site *s, int position, lks_value *g) {
    return lks_reshape(s->b, g, *type_of(s, position));
}

static lks_value *pull_transpose(const lks_site *s, int position, lks_value *g) {
    lks_axes inverse = {.count = type_of(s, position)->rank};
    for (int i = 0; i < inverse.count; i++) inverse.at[s->node->attrs.axes.at[i]] = i;
    return lks_transpose(s->b, g, inverse);
}

static lks_value *pull_slice(const lks_site *s, int position, lks_value *g) {
    (void)position;
    lks_add_slice_cotangent(s->frame, s->node, g);
    return NULL;
}

static lks_value *fill_gradient(const lks_site *s, lks_value *g) {
    lks_value *inside = lks_full(s->b, lks_with_dtype(*type_of(s, 0), LKS_BOOL), 0);
    lks_value *filled = lks_emit(s->b, LKS_OP_PAD, inside, lks_number(s->b, LKS_BOOL, 1), NULL, &s->node->attrs);
    return lks_reduce(s->b, LKS_OP_SUM, lks_masked(s->b, filled, g), lks_axis_range(0, g->type.rank));
}

/* Items that the pad dropped get zeros, from a margin put around `g`. */
static lks_value *pull_pad(const lks_site *s, int position, lks_value *g) {
    if (position == 1) return fill_gradient(s, g);
    const lks_attrs *attrs = &s->node->attrs;
    const lks_dim count = type_of(s, 0)->dims[attrs->axis];
    lks_dim start = attrs->start;
    if (!start.symbol && (count.symbol || attrs->size.symbol) && attrs->step == 1)
        return lks_pad(s->b, g, 0, attrs->axis, lks_fixed(-start.offset), count, 1);
    if (!start.symbol && !count.symbol && !attrs->size.symbol && count.offset > 0) {
        const int64_t span = (count.offset - 1) * attrs->step;
        const int64_t lowest = start.offset + (span < 0 ? span : 0), end = start.offset + (span > 0 ? span : 0) + 1;
        const int64_t before = lowest < 0 ? -lowest : 0, size = end > attrs->size.offset ? end : attrs->size.offset;
        g = lks_pad(s->b, g, 0, attrs->axis, lks_fixed(before), lks_fixed(before + size), 1);
        start.offset += before;
    }
    return lks_slice(s->b, g, attrs->axis, start, count, attrs->step);
}

static lks_value *pull_concat(const lks_site *s, int position, lks_value *g) {
    const int axis = s->node->attrs.axis;
    lks_dim start = lks_fixed(0);
    for (int i = 0; i < position; i++) lks_dim_add(start, type_of(s, i)->dims[axis], &start);
    return lks_slice(s->b, g, axis, start, type_of(s, position)->dims[axis], 1);
}

static lks_value *slice_at(const lks_site *s, lks_value *x, lks_value *start, const lks_type *slice) {
    const int axis = s->node->attrs.axis;
    return lks_emit(s->b, LKS_OP_DYNAMIC_SLICE, x, start, NULL, &(lks_attrs){.axis = axis, .size = slice->dims[axis]});
}

/* The three ops that pick elements by index add to the running cotangent in place, at the cost of what they picked. */
static lks_value *pull_picked(const lks_site *s, int position, lks_value *g) {
    lks_value *x = s->node->operands[position], *ids = lks_operand(s, 1);
    lks_value *so_far = lks_cotangent_so_far(s->frame, x);
    lks_value *sum = lks_or_zeros(s->b, so_far, x->type);
    g = lks_cast(s->b, g, sum->type.dtype);
    if (s->node->op == LKS_OP_DYNAMIC_SLICE) {
        if (so_far) g = lks_binary(s->b, LKS_OP_ADD, slice_at(s, so_far, ids, &g->type), g);
        sum = emit_like(s, LKS_OP_UPDATE, sum, g, ids);
    } else if (s->node->op == LKS_OP_TAKE) {
        sum = lks_emit(s->b, LKS_OP_SCATTER_ADD, sum, g, ids, NULL);
    } else {
        sum = emit_like(s, LKS_OP_SCATTER_ALONG, sum, g, ids);
    }
    lks_set_cotangent(s->frame, x, sum);
    return NULL;
}

static lks_value *pull_windows(const lks_site *s, int position, lks_value *g) {
    const bool folds = s->node->op == LKS_OP_FOLD;
    lks_attrs attrs = s->node->attrs;
    attrs.size = type_of(s, position)->dims[attrs.axis + folds];
    return lks_emit(s->b, folds ? LKS_OP_UNFOLD : LKS_OP_FOLD, g, NULL, NULL, &attrs);
}

/* Whether each trip writes the next slice of a carried value that starts off the path, as a recurrent layer collects
 * its outputs. Nothing reads that slice's cotangent again, so it need not be cleared. */
static bool collects_trips(const lks_site *s) {
    const lks_block *body = s->frame->forward;
    const lks_value *whole = s->node->operands[0];
    const lks_dim size = type_of(s, 1)->dims[s->node->attrs.axis];
    if (!s->frame->trips || whole->node || whole->block != body || size.symbol || size.offset != 1) return false;
    const lks_value *start = s->node->operands[2];
    if (lks_made_by(start, LKS_OP_CHECK)) start = start->node->operands[0];
    const lks_carried carried = lks_carried_at(body->owner, whole->position - 1);
    return start == body->params.items[0] && carried.next == s->node->results[0] &&
           !lks_on_path(&s->frame->pass->path, carried.first);
}

static lks_value *pull_update(const lks_site *s, int position, lks_value *g) {
    lks_value *start = lks_operand(s, 2);
    if (collects_trips(s)) return position == 0 ? g : slice_at(s, g, start, type_of(s, 1));
    if (position == 0) return emit_like(s, LKS_OP_UPDATE, g, lks_full(s->b, *type_of(s, 1), 0), start);
    /* A mere view of `g` would keep it from being cleared in place. */
    lks_value *slice = slice_at(s, g, start, type_of(s, 1));
    return lks_on_path(&s->frame->pass->path, s->node->operands[0]) ? lks_unary(s->b, LKS_OP_COPY, slice) : slice;
}

static lks_value *pull_scatter(const lks_site *s, int position, lks_value *g) {
    if (position == 0) return g;
    if (s->node->op == LKS_OP_SCATTER_ADD) return lks_emit(s->b, LKS_OP_TAKE, g, lks_operand(s, 2), NULL, NULL);
    return emit_like(s, LKS_OP_TAKE_ALONG, g, lks_operand(s, 2), NULL);
}

static lks_value *pull_set(const lks_site *s, int position, lks_value *g) {
    lks_builder *b = s->b;
    lks_value *ids = lks_operand(s, 2);
    if (position == 0) return lks_emit(b, LKS_OP_SCATTER_SET, g, lks_full(b, *type_of(s, 1), 0), ids, NULL);
    lks_value *last = lks_last_occurrences(b, ids, g->type.dims[0]);
    lks_value *stays = lks_binary(b, LKS_OP_EQ, last, lks_iota(b, last->type, 0));
    return lks_masked(b, lks_broadcast(b, stays, *type_of(s, 1), lks_axis_range(0, 1)), lks_take_rows(b, g, ids));
}

static lks_value *pull_extreme(const lks_site *s, int position, lks_value *g) {
    const lks_winners winners = lks_find_winners(s, position);
    lks_value *share = lks_share(s->b, &winners, g);
    const bool across = s->node->op == LKS_OP_ALL_REDUCE;
    return lks_masked(s->b, winners.mask, across ? lks_unary(s->b, LKS_OP_VARY, share) : pull_sum(s, position, share));
}

static lks_value *reversed(lks_builder *b, lks_value *x, int axis) {
    const lks_dim size = x->type.dims[axis];
    lks_dim last = size;
    last.offset--;
    return lks_slice(b, x, axis, last, size, -1);
}

static lks_value *pull_cumsum(const lks_site *s, int position, lks_value *g) {
    (void)position;
    const int axis = s->node->attrs.axis;
    return reversed(s->b, emit_like(s, LKS_OP_CUMSUM, reversed(s->b, g, axis), NULL, NULL), axis);
}

/* Numbers the operand's own labels from 0, so that they become the result's axes, and the others after them. */
static lks_axes relabel(const lks_axes *labels, const lks_axes *own, const lks_axes *summed, bool stacked) {
    lks_axes renamed = {0};
    if (stacked) renamed.at[renamed.count++] = own->count + summed->count;
    for (int i = 0; i < labels->count; i++) {
        const int kept = lks_axes_find(own, labels->at[i]);
        renamed.at[renamed.count++] = kept >= 0 ? kept : own->count + lks_axes_find(summed, labels->at[i]);
    }
    return renamed;
}

lks_value *lks_dot_gradient(lks_builder *b, const lks_node *dot, int position, lks_value *other, lks_value *cotangent,
                            bool stacked) {
    const lks_attrs *attrs = &dot->attrs;
    const lks_axes *own = position == 0 ? &attrs->axes : &attrs->other_axes;
    const lks_axes result = lks_axis_range(0, attrs->rank), summed = lks_other_axes(own, attrs->rank);
    const lks_axes g_labels = relabel(&result, own, &summed, stacked);
    const lks_axes other_labels = relabel(position == 0 ? &attrs->other_axes : &attrs->axes, own, &summed, stacked);
    return position == 0 ? lks_dot(b, cotangent, g_labels, other, other_labels, own->count)
                         : lks_dot(b, other, other_labels, cotangent, g_labels, own->count);
}

/* Whether taping both factors moves less memory than reading and writing a weight's running sum on every trip. */
static bool can_wait(const lks_site *s, int position, const lks_value *g) {
    const lks_backward_frame *frame = s->frame;
    const lks_value *weight = s->node->operands[position], *other = s->node->operands[1 - position];
    if (!frame->trips || frame->trips->room.symbol == LKS_TRIPS || weight->block == frame->forward ||
        lks_is_invariant(frame, other))
        return false;
    return other->type.rank < LKS_MAX_RANK && g->type.rank < LKS_MAX_RANK && weight->type.rank < LKS_MAX_RANK &&
           lks_typical_bytes(frame, other) + lks_typical_bytes(frame, g) <= 2 * lks_typical_bytes(frame, weight);
}

static lks_value *pull_dot(const lks_site *s, int position, lks_value *g) {
    if (!can_wait(s, position, g))
        return lks_dot_gradient(s->b, s->node, position, lks_operand(s, 1 - position), g, false);
    lks_value *other_tape = lks_tape(s->frame, s->node->operands[1 - position]);
    LKS_PUSH(s->b->arena, s->frame->trips->late_products, (lks_late_product){s->node, position, other_tape, g});
    return NULL;
}

/* The three convolution ops each give one of x, w and y from the other two. */
static lks_value *pull_conv(const lks_site *s, int position, lks_value *g) {
    enum { X, W, Y };
    static const struct {
        lks_op op;
        int operands[2];
    } giving[] = {[X] = {LKS_OP_CONV_INPUT, {Y, W}}, [W] = {LKS_OP_CONV_WEIGHT, {X, Y}}, [Y] = {LKS_OP_CONV, {X, W}}};
    int given = X;
    while (given < Y && giving[given].op != s->node->op) given++;
    lks_value *parts[3] = {NULL, NULL, NULL};
    parts[given] = g;
    parts[giving[given].operands[1 - position]] = lks_operand(s, 1 - position);
    const int wanted = giving[given].operands[position];
    return lks_emit(s->b, giving[wanted].op, parts[giving[wanted].operands[0]], parts[giving[wanted].operands[1]], NULL,
                    &(lks_attrs){.type = *type_of(s, position), .window = s->node->attrs.window});
}

static lks_value *pull_sparse(const lks_site *s, int position, lks_value *g) {
    lks_value *operands[4] = {[3] = g};
    for (int i = 0; i < 3; i++) operands[i] = lks_operand(s, i);
    if (s->node->op == LKS_OP_SPARSE_DOT_T)
        return lks_emit_node(s->b, LKS_OP_SPARSE_DOT, operands, 4, NULL)->results[0];
    const lks_attrs attrs = {.size = type_of(s, position)->dims[0]};
    return lks_emit_node(s->b, LKS_OP_SPARSE_DOT_T, operands, 4, &attrs)->results[0];
}

static lks_value *pull_all_reduce(const lks_site *s, int position, lks_value *g) {
    return s->node->attrs.reduction == LKS_OP_SUM ? lks_unary(s->b, LKS_OP_VARY, g) : pull_extreme(s, position, g);
}

static lks_value *pull_all_gather(const lks_site *s, int position, lks_value *g) {
    const int axis = lks_find_axis(type_of(s, position), LKS_LOCAL_BATCH);
    if (axis >= 0) return lks_emit(s->b, LKS_OP_LOCAL, g, NULL, NULL, &(lks_attrs){.axis = axis});
    lks_value *own = lks_unary(s->b, LKS_OP_VARY, g);
    return lks_index(s->b, own, 0, lks_emit(s->b, LKS_OP_REPLICA_ID, NULL, NULL, NULL, NULL));
}

static lks_value *pull_placement(const lks_site *s, int position, lks_value *g) {
    (void)position;
    if (s->node->op == LKS_OP_VARY) return lks_sum_replicas(s->b, g);
    return emit_like(s, s->node->op == LKS_OP_LOCAL ? LKS_OP_SHARDED : LKS_OP_LOCAL, g, NULL, NULL);
}

/* NULL for an op that no cotangent passes through. */
static reverse_rule *rule_for(lks_op op) {
    switch ((lks_view_op)op) {
    case LKS_OP_BROADCAST: return pull_broadcast;
    case LKS_OP_RESHAPE: return pull_reshape;
    case LKS_OP_TRANSPOSE: return pull_transpose;
    case LKS_OP_SLICE: return pull_slice;
    case LKS_OP_PAD: return pull_pad;
    case LKS_OP_CONCAT: return pull_concat;
    case LKS_OP_DYNAMIC_SLICE:
    case LKS_OP_TAKE:
    case LKS_OP_TAKE_ALONG: return pull_picked;
    case LKS_OP_UNFOLD:
    case LKS_OP_FOLD: return pull_windows;
    case LKS_OP_LOCAL: return pull_placement;
    }
    switch ((lks_scatter_op)op) {
    case LKS_OP_UPDATE: return pull_update;
    case LKS_OP_SCATTER_SET: return pull_set;
    case LKS_OP_SCATTER_ADD:
    case LKS_OP_SCATTER_ALONG: return pull_scatter;
    }
    switch ((lks_reduction_op)op) {
    case LKS_OP_SUM: return pull_sum;
    case LKS_OP_MAX:
    case LKS_OP_MIN: return pull_extreme;
    case LKS_OP_ARGMAX:
    case LKS_OP_ARGMIN: return NULL;
    }
    switch ((lks_sequence_op)op) {
    case LKS_OP_CUMSUM: return pull_cumsum;
    case LKS_OP_ARGSORT:
    case LKS_OP_PARTIAL_ARGSORT: return NULL;
    }
    switch ((lks_contraction_op)op) {
    case LKS_OP_DOT: return pull_dot;
    case LKS_OP_CONV:
    case LKS_OP_CONV_INPUT:
    case LKS_OP_CONV_WEIGHT: return pull_conv;
    }
    switch ((lks_sparse_op)op) {
    case LKS_OP_SPARSE_DOT:
    case LKS_OP_SPARSE_DOT_T: return pull_sparse;
    case LKS_OP_SPARSE_DENSE: return NULL;
    }
    switch ((lks_collective_op)op) {
    case LKS_OP_ALL_REDUCE: return pull_all_reduce;
    case LKS_OP_ALL_GATHER: return pull_all_gather;
    case LKS_OP_CROSS_REPLICA_BATCH_NORM: return NULL;
    }
    switch ((lks_placement_op)op) {
    case LKS_OP_SHARDED:
    case LKS_OP_VARY: return pull_placement;
    }
    return lks_ops[op].op_class == LKS_CLASS_ELEMENTWISE ? pull_elementwise : NULL;
}

static void pull_batch_norm(const lks_site *s, lks_value *const *cotangents) {
    lks_value *terms[4];
    lks_batch_norm_gradients(s, cotangents, terms);
    for (int i = 0; i < LKS_COUNT(terms); i++) lks_add_cotangent(s->frame, s->node->operands[i], terms[i]);
}

void lks_pull_back_op(lks_backward_frame *frame, const lks_node *node, lks_value *const *cotangents) {
    const lks_site site = {.b = &frame->b, .node = node, .frame = frame};
    switch ((lks_norm_op)node->op) {
    case LKS_OP_BATCH_NORM: pull_batch_norm(&site, cotangents); return;
    }
    reverse_rule *rule = rule_for(node->op);
    /* Last operand first: an update's slice is read before the rest is cleared. */
    for (int i = node->operand_count; i-- > 0;) {
        lks_value *g = cotangents[lks_ops[node->op].op_class == LKS_CLASS_COLLECTIVE ? i : 0];
        if (!g || !lks_op_differentiable(node->op, i) || !lks_on_path(&frame->pass->path, node->operands[i])) continue;
        if (!rule) lks_raise_at(frame->b.arena, node->where, "%s has no gradient", lks_ops[node->op].text);
        lks_add_cotangent(frame, node->operands[i], rule(&site, i, g));
    }
}
