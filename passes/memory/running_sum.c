#include "passes/memory/running_sum.h"

#include "ir/casts.h"
#include "ir/loop.h"
#include "passes/analysis/axis_labels.h"
#include "passes/exact/orders.h"

#include <string.h>

/* What a product carries: the sum of this stretch's runs, and how many terms have come. The f64 sum of the earlier
 * stretches follows if there may be any, and last come the rings, if there are any. */
enum { STRETCH, TERMS, TOTAL };

static const lks_axes *labels_of(const lks_node *dot, int side) {
    return side ? &dot->attrs.other_axes : &dot->attrs.axes;
}

/* A factor's summed axes in the order of their labels, and then the rest. */
static lks_axes terms_first(const lks_node *dot, int side, int *summed) {
    const lks_axes *labels = labels_of(dot, side);
    lks_axes order = {0};
    for (int label = dot->attrs.rank; label < 2 * LKS_MAX_RANK; label++)
        if (lks_axes_find(labels, label) >= 0) order.at[order.count++] = lks_axes_find(labels, label);
    *summed = order.count;
    for (int axis = 0; axis < labels->count; axis++)
        if (labels->at[axis] < dot->attrs.rank) order.at[order.count++] = axis;
    return order;
}

/* The summed axes in their order, and which of them has the label. */
static lks_type terms_of(const lks_node *dot, int label, int *place) {
    lks_type terms = {0};
    const lks_axes order = terms_first(dot, 0, &terms.rank);
    for (int i = 0; i < terms.rank; i++) {
        terms.dims[i] = dot->operands[0]->type.dims[order.at[i]];
        if (lks_axis_label(dot, 0, order.at[i]) == label) *place = i;
    }
    return terms;
}

bool lks_can_run_along(const lks_node *node, int label, const lks_sizes *sizes) {
    if (node->op == LKS_OP_SUM) return node->attrs.axes.count == 1 && !node->attrs.step;
    int place = 0;
    const lks_type terms = terms_of(node, label, &place);
    bool can = lks_exact_run(node) == LKS_EXACT_RUN;
    for (int i = 0; i < terms.rank; i++) {
        const lks_dim dim = terms.dims[i];
        if (i < place) can &= lks_dim_size(dim, sizes) <= 1;
        if (i > place) can &= !dim.symbol || lks_is_named(dim.symbol);
    }
    return can;
}

/* False unless the first `count` axes make one size that no batch can exceed. */
static bool flatten(const lks_type *type, int count, lks_dim *flat) {
    *flat = lks_fixed(1);
    for (int i = 0; i < count; i++) {
        const lks_dim dim = type->dims[i];
        if (lks_counts_rows(dim.symbol) || !lks_dim_multiply(*flat, dim, flat)) return false;
    }
    return true;
}

/* A product widens a half type as it reads it. */
static lks_dtype stored_type(const lks_value *factor) {
    return (lks_is_widening(factor) ? factor->node->operands[0] : factor)->type.dtype;
}

static lks_type with_terms(lks_type type, int summed, lks_dim terms) {
    for (int i = 0; i < summed; i++) type = lks_remove_axis(type, 0);
    return lks_insert_axis(type, 0, terms);
}

static lks_value *new_ring(lks_builder *b, const lks_running_sum *sum, int side) {
    const lks_value *factor = sum->node->operands[side];
    int summed = 0;
    const lks_type type = lks_pick_axes(&factor->type, terms_first(sum->node, side, &summed));
    const lks_type ring = lks_with_dtype(with_terms(type, summed, lks_fixed(sum->ring_terms)), stored_type(factor));
    return lks_empty(b, ring);
}

static void begin_product(lks_builder *b, lks_running_sum *sum, int label, lks_dim length, const lks_sizes *sizes,
                          lks_values *starts) {
    int place = 0;
    const lks_type terms = terms_of(sum->node, label, &place), block = lks_with_dim(terms, place, length);
    const lks_type total = starts->items[starts->count - 1]->type;
    const int64_t most = lks_element_count(&block, sizes);
    lks_dim flat;
    const bool has_whole_runs =
        flatten(&block, block.rank, &flat) &&
        (flat.symbol ? flat.symbol == LKS_MARGIN && most == LKS_EXACT_RUN : most % LKS_EXACT_RUN == 0);
    sum->ring_terms = has_whole_runs ? 0 : (lks_divide_up(most, LKS_EXACT_RUN) + 1) * LKS_EXACT_RUN;
    sum->has_stretches = total.dtype == LKS_F32 && lks_element_count(&terms, sizes) > LKS_EXACT_STRETCH;
    LKS_PUSH(b->arena, *starts, lks_integer(b, LKS_I32, 0));
    if (sum->has_stretches) LKS_PUSH(b->arena, *starts, lks_full(b, lks_with_dtype(total, LKS_F64), 0));
    for (int side = 0; side < 2 && sum->ring_terms; side++) LKS_PUSH(b->arena, *starts, new_ring(b, sum, side));
}

lks_running_sum lks_begin_running_sum(lks_builder *b, const lks_node *node, int label, lks_dim length,
                                      const lks_sizes *sizes, lks_values *starts) {
    lks_running_sum sum = {.node = node};
    const int before = starts->count;
    lks_type total = node->results[0]->type;
    if (lks_is_half(total.dtype)) total.dtype = LKS_F32;
    if (node->op == LKS_OP_SUM && node->attrs.flag) total.dtype = LKS_F64;
    LKS_PUSH(b->arena, *starts, lks_full(b, total, 0));
    if (node->op == LKS_OP_DOT) begin_product(b, &sum, label, length, sizes, starts);
    sum.carried = starts->count - before;
    return sum;
}

static lks_for begin_loop(lks_builder *b, lks_value *begin, lks_value *end, int64_t step, lks_value **carried,
                          int count) {
    return lks_begin_for(b, begin, end, (lks_attrs){.step = step}, (lks_values){.items = carried, .count = count});
}

static void end_loop(lks_builder *b, const lks_for *loop, lks_value **carried) {
    const lks_values results = lks_end_for(b, loop);
    memcpy((void *)carried, (void *)results.items, (size_t)results.count * sizeof *carried);
}

/* Where a stretch begins with the run at that term, the one before joins the total. */
static void close_stretch(lks_builder *b, lks_value *first_term, lks_value **carried) {
    lks_value *begins = lks_with_number(b, LKS_OP_EQ, lks_with_number(b, LKS_OP_MOD, first_term, LKS_EXACT_STRETCH), 0);
    lks_value *sums[] = {carried[STRETCH], carried[TOTAL]};
    const lks_for once = begin_loop(b, lks_integer(b, LKS_I32, 0), lks_cast(b, begins, LKS_I32), 0, sums, 2);
    lks_value **next = once.carried.items;
    next[1] = lks_binary(b, LKS_OP_ADD, next[1], lks_cast(b, next[0], LKS_F64));
    next[0] = lks_full(b, next[0]->type, 0);
    end_loop(b, &once, sums);
    carried[STRETCH] = sums[0];
    carried[TOTAL] = sums[1];
}

/* The factors have their terms on one first axis. */
static void add_run(lks_builder *b, const lks_running_sum *sum, lks_value *const *factors, lks_value *first_term,
                    lks_value **carried) {
    const int rank = sum->node->attrs.rank;
    lks_axes labels[2];
    for (int side = 0; side < 2; side++) {
        labels[side] = (lks_axes){.count = 1, .at = {rank}};
        const lks_axes *old = labels_of(sum->node, side);
        for (int i = 0; i < old->count; i++)
            if (old->at[i] < rank) labels[side].at[labels[side].count++] = old->at[i];
    }
    if (sum->has_stretches) close_stretch(b, first_term, carried);
    lks_value *run = lks_dot(b, lks_widen(b, factors[0]), labels[0], lks_widen(b, factors[1]), labels[1], rank);
    carried[STRETCH] = lks_binary(b, LKS_OP_ADD, carried[STRETCH], run);
}

/* Adds the runs from one term to another, which the factors hold modulo their length. Only the `last` may be short. */
static void add_runs(lks_builder *b, const lks_running_sum *sum, lks_value *const *factors, lks_value *begin,
                     lks_value *end, bool last, lks_value **carried) {
    const lks_for runs = last ? begin_loop(b, begin, end, LKS_EXACT_RUN, carried, TOTAL + sum->has_stretches)
                              : begin_loop(b, lks_with_number(b, LKS_OP_FLOOR_DIV, begin, LKS_EXACT_RUN),
                                           lks_with_number(b, LKS_OP_FLOOR_DIV, end, LKS_EXACT_RUN), 0, carried,
                                           TOTAL + sum->has_stretches);
    lks_value *first = last ? runs.counter : lks_with_number(b, LKS_OP_MUL, runs.counter, LKS_EXACT_RUN), *run[2];
    lks_value *start = lks_with_number(b, LKS_OP_MOD, first, (double)factors[0]->type.dims[0].offset);
    const lks_attrs attrs = {.size = last ? (lks_dim){LKS_MARGIN, 1, LKS_EXACT_RUN} : lks_fixed(LKS_EXACT_RUN)};
    for (int side = 0; side < 2; side++)
        run[side] = lks_emit(b, LKS_OP_DYNAMIC_SLICE, factors[side], start, NULL, &attrs);
    add_run(b, sum, run, first, runs.carried.items);
    end_loop(b, &runs, carried);
}

static lks_value **rings_in(const lks_running_sum *sum, lks_value **carried) {
    return carried + TOTAL + sum->has_stretches;
}

static void add_flat_terms(lks_builder *b, const lks_running_sum *sum, lks_value *const *factors, lks_value **carried) {
    const lks_dim count = factors[0]->type.dims[0];
    lks_value *begin = carried[TERMS], *end = lks_binary(b, LKS_OP_ADD, begin, lks_size(b, count, LKS_I32));
    if (sum->ring_terms) {
        lks_value **rings = rings_in(sum, carried);
        lks_value *numbers = lks_binary(b, LKS_OP_ADD, lks_iota(b, (lks_type){LKS_I32, 1, {count}}, 0), begin);
        lks_value *places = lks_with_number(b, LKS_OP_MOD, numbers, (double)sum->ring_terms);
        for (int side = 0; side < 2; side++)
            rings[side] = lks_emit(b, LKS_OP_SCATTER_SET, rings[side],
                                   lks_cast(b, factors[side], rings[side]->type.dtype), places, NULL);
        add_runs(b, sum, rings, begin, end, false, carried);
    } else if (count.offset == LKS_EXACT_RUN) {
        add_run(b, sum, factors, begin, carried);
    } else {
        add_runs(b, sum, factors, begin, end, false, carried);
    }
    carried[TERMS] = end;
}

/* The factors have their terms on so many first axes. */
static void add_terms(lks_builder *b, const lks_running_sum *sum, lks_value *const *factors, int axes,
                      lks_value **carried) {
    lks_value *parts[2];
    lks_dim flat;
    if (flatten(&factors[0]->type, axes, &flat)) {
        for (int side = 0; side < 2; side++)
            parts[side] = lks_reshape(b, factors[side], with_terms(factors[side]->type, axes, flat));
        add_flat_terms(b, sum, parts, carried);
        return;
    }
    lks_value *count = lks_size(b, factors[0]->type.dims[0], LKS_I32);
    const lks_for items = begin_loop(b, lks_integer(b, LKS_I32, 0), count, 0, carried, sum->carried);
    for (int side = 0; side < 2; side++) parts[side] = lks_index(b, factors[side], 0, items.counter);
    add_terms(b, sum, parts, axes - 1, items.carried.items);
    end_loop(b, &items, carried);
}

/* The total joins the first term, to which a sum adds only 0. */
static lks_value *continue_sum(lks_builder *b, const lks_node *sum, lks_value *terms, lks_value *total) {
    const lks_axes *axes = &sum->attrs.axes;
    terms = lks_cast(b, terms, total->type.dtype);
    lks_value *places = lks_iota(b, lks_with_dtype(terms->type, LKS_I32), axes->at[0]);
    lks_value *before = lks_broadcast(b, total, terms->type, lks_other_axes(axes, terms->type.rank));
    terms = lks_where(b, lks_with_number(b, LKS_OP_EQ, places, 0), lks_binary(b, LKS_OP_ADD, before, terms), terms);
    return lks_reduce(b, LKS_OP_SUM, terms, *axes);
}

void lks_add_block(lks_builder *b, const lks_running_sum *sum, lks_value *const *operands, lks_value **carried) {
    if (sum->node->op == LKS_OP_SUM) {
        carried[0] = continue_sum(b, sum->node, operands[0], carried[0]);
        return;
    }
    lks_value *factors[2];
    int summed = 0;
    for (int side = 0; side < 2; side++) {
        lks_value *stored = lks_is_widening(operands[side]) ? operands[side]->node->operands[0] : operands[side];
        factors[side] = lks_transpose(b, stored, terms_first(sum->node, side, &summed));
    }
    add_terms(b, sum, factors, summed, carried);
}

lks_value *lks_end_running_sum(lks_builder *b, const lks_running_sum *sum, lks_value **carried) {
    if (sum->ring_terms) {
        lks_value *end = carried[TERMS];
        lks_value *begin = lks_binary(b, LKS_OP_SUB, end, lks_with_number(b, LKS_OP_MOD, end, LKS_EXACT_RUN));
        add_runs(b, sum, rings_in(sum, carried), begin, end, true, carried);
    }
    if (!sum->has_stretches) return carried[STRETCH];
    lks_value *total = lks_binary(b, LKS_OP_ADD, carried[TOTAL], lks_cast(b, carried[STRETCH], LKS_F64));
    return lks_cast(b, total, LKS_F32);
}
