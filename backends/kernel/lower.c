/* Chooses a fusion's loops from its hero, and writes its sweeps and stores. */
#include "backends/kernel/arithmetic.h"
#include "backends/kernel/element.h"
#include "backends/kernel/index.h"
#include "backends/kernel/notation.h"
#include "backends/kernel/product.h"
#include "passes/exact/orders.h"
#include "passes/fuse/fuse.h"

#include <math.h>

enum { ENTRIES_PER_ROW = 32 }; /* a guess, for weighing a sparse kernel's cost */

/* A shape, and the loops' current position in it. */
typedef struct {
    lks_type shape;
    lks_position position;
} domain;

static domain scalar_domain(lks_lowering *l) {
    return (domain){.position.guard = lks_int(l->pool, LKS_BOOL, 1)};
}

static lks_expr add_axis(lks_lowering *l, lks_dim size, bool inner) {
    lks_kernel *kernel = l->kernel;
    if (lks_dim_is(size, 1)) return lks_int(l->pool, LKS_I64, 0);
    kernel->axes[kernel->axis_count] = (lks_loop_axis){.size = size,
                                                       .extent = lks_dim_expr(l->pool, size, l->capacity, true),
                                                       .capacity = lks_dim_size(size, l->capacity),
                                                       .inner = inner};
    return lks_axis_counter(l->pool, kernel->axis_count++, lks_dim_limit(size, l->capacity));
}

static domain loop_over(lks_lowering *l, const lks_type *shape, lks_axes inner) {
    domain d = scalar_domain(l);
    d.shape = *shape;
    for (int i = 0; i < shape->rank; i++) d.position.at[i] = add_axis(l, shape->dims[i], lks_axes_find(&inner, i) >= 0);
    return d;
}

static domain without(domain d, lks_axes dropped) {
    for (int k = dropped.count; k-- > 0;) {
        d.shape = lks_remove_axis(d.shape, dropped.at[k]);
        for (int i = dropped.at[k]; i < d.shape.rank; i++) d.position.at[i] = d.position.at[i + 1];
    }
    return d;
}

static lks_position position_in(lks_lowering *l, const domain *d, const lks_value *value) {
    if (!lks_same_count(&d->shape, &value->type))
        lks_raise_at(l->pool->known.arena, l->kernel->fusion->where, "the ops of this fusion can't share their loops");
    return lks_reindex(l, &d->shape, &d->position, &value->type);
}

static lks_expr widened(lks_lowering *l, const lks_value *value, const lks_position *position) {
    const lks_expr element = lks_element(l, value, position);
    return lks_is_half(element->dtype) ? lks_cast_expr(l->pool, element, LKS_F32) : element;
}

static lks_expr leaf(lks_exprs *pool, lks_expr_op op, lks_dtype dtype, int accumulator, int sweeps) {
    return lks_intern(
        pool,
        (struct lks_expr_node){
            .op = op, .dtype = dtype, .number = accumulator, .sweeps = sweeps, .axes = sweeps ? 0 : LKS_RUNNING_BIT});
}

/* An accumulator as a merge sees it, and its result. */
typedef struct {
    int number;
    lks_expr own, incoming, result;
} accumulating;

static accumulating accumulate(lks_lowering *l, lks_expr start, lks_expr item, int sweep) {
    lks_kernel *kernel = l->kernel;
    const int number = kernel->accumulators.count;
    LKS_PUSH(l->pool->known.arena, kernel->accumulators,
             (lks_accumulator){.start = start, .item = item, .sweep = sweep});
    if (kernel->sweep_count <= sweep) kernel->sweep_count = sweep + 1;
    return (accumulating){.number = number,
                          .own = leaf(l->pool, LKS_EXPR_STATE, item->dtype, number, 0),
                          .incoming = leaf(l->pool, LKS_EXPR_INCOMING, item->dtype, number, 0),
                          .result = leaf(l->pool, LKS_EXPR_STATE, item->dtype, number, sweep + 1)};
}

static accumulating combine_with(lks_lowering *l, lks_op op, double start, lks_expr item) {
    const accumulating a = accumulate(l, lks_number_expr(l->pool, item->dtype, start), item, item->sweeps);
    l->kernel->accumulators.items[a.number].merge = lks_apply(l->pool, op, (lks_expr[]){a.own, a.incoming});
    return a;
}

static double search_start(bool largest, lks_dtype dtype) {
    if (!largest) return INFINITY;
    return dtype == LKS_BOOL ? 0 : -INFINITY;
}

/* An i32 that is larger for a better item, and the same for both zeros. */
static lks_expr search_key(lks_exprs *pool, bool largest, lks_expr item) {
    if (item->dtype != LKS_F32) return largest ? CAST(item, I32) : BINARY(XOR, CAST(item, I32), I32(-1));
    const lks_expr bits = BITS(item, I32), size = BINARY(AND, bits, I32(INT32_MAX)),
                   negated = BINARY(SUB, I32(0), size);
    const lks_expr key = WHERE(BINARY(LT, bits, I32(0)), largest ? negated : size, largest ? size : negated);
    return WHERE(BINARY(LT, I32(0x7F800000), size), I32(INT32_MAX), key);
}

/* An item of up to 4 bytes and its place make one number, whose maximum is far quicker to carry round a loop. */
static lks_expr search_by_key(lks_lowering *l, lks_op op, lks_expr item, lks_expr ordinal) {
    lks_exprs *pool = l->pool;
    const lks_expr key = BINARY(SHL, CAST(search_key(pool, op == LKS_OP_ARGMAX, item), I64), I64(32));
    const lks_expr both = BINARY(OR, key, BINARY(SUB, I64(INT32_MAX), ordinal));
    const accumulating best = accumulate(l, I64(INT64_MIN + INT32_MAX), both, item->sweeps);
    l->kernel->accumulators.items[best.number].merge =
        WHERE(BINARY(LT, best.own, best.incoming), best.incoming, best.own);
    return BINARY(SUB, I32(INT32_MAX), BITS(best.result, I32));
}

/* The first NaN wins, else the first extreme, whichever way the parts are merged. */
static lks_expr search(lks_lowering *l, lks_op op, lks_expr item, lks_expr ordinal) {
    lks_exprs *pool = l->pool;
    if (lks_dtype_bytes(item->dtype) <= 4) return search_by_key(l, op, item, ordinal);
    const accumulating best = accumulate(
        l, lks_number_expr(pool, item->dtype, search_start(op == LKS_OP_ARGMAX, item->dtype)), item, item->sweeps);
    const accumulating place = accumulate(l, I32(INT32_MAX), CAST(ordinal, I32), item->sweeps);
    const lks_expr was_nan = BINARY(NE, best.own, best.own), is_nan = BINARY(NE, best.incoming, best.incoming);
    const lks_expr beyond =
        op == LKS_OP_ARGMAX ? BINARY(LT, best.own, best.incoming) : BINARY(LT, best.incoming, best.own);
    const lks_expr better = BINARY(OR, beyond, BINARY(AND, is_nan, lks_not(pool, was_nan)));
    const lks_expr tied = BINARY(OR, BINARY(EQ, best.own, best.incoming), BINARY(AND, is_nan, was_nan));
    const lks_expr wins = BINARY(OR, better, BINARY(AND, tied, BINARY(LT, place.incoming, place.own)));
    l->kernel->accumulators.items[best.number].merge = WHERE(wins, best.incoming, best.own);
    l->kernel->accumulators.items[place.number].merge = WHERE(wins, place.incoming, place.own);
    return WHERE(BINARY(EQ, place.result, I32(INT32_MAX)), I32(0), place.result);
}

static double inner_points(const lks_lowering *l) {
    return lks_point_count(l->kernel, lks_axis_set(l->kernel, true));
}

static accumulating add_up(lks_lowering *l, lks_expr item, double most_terms) {
    return combine_with(l, LKS_OP_ADD, 0, lks_cast_expr(l->pool, item, lks_total_type(item->dtype, most_terms)));
}

/* In exact mode the capacity has no say in the type of a total, so a size that varies counts as long. */
static double terms_along(const lks_lowering *l, lks_dim size) {
    return l->pool->exact && size.symbol ? INFINITY : (double)lks_dim_size(size, l->capacity);
}

/* Which zero comes out can depend on the order, so in exact mode it is always the positive one. */
static lks_expr with_one_zero(lks_lowering *l, lks_expr x) {
    lks_exprs *pool = l->pool;
    return pool->exact && lks_is_float(x->dtype) ? BINARY(ADD, x, lks_real(pool, x->dtype, 0)) : x;
}

/* Whether the last inner axis alone says which of so many lanes a term goes to. */
static bool suits_lanes(const lks_kernel *kernel, int lanes) {
    const uint32_t inner = lks_axis_set(kernel, true);
    return __builtin_popcount(inner) <= 1 || lks_extent_divides(&kernel->axes[lks_last_axis(inner)], lanes);
}

static lks_expr sum_items(lks_lowering *l, const lks_node *sum, lks_expr item) {
    lks_kernel *kernel = l->kernel;
    if (!l->pool->exact) return add_up(l, item, inner_points(l)).result;
    const int lanes = lks_lanes_of(sum);
    if (lanes && ((kernel->sum.lanes && kernel->sum.lanes != lanes) || !suits_lanes(kernel, lanes) ||
                  (lanes != 1 && lanes != LKS_EXACT_LANES)))
        lks_raise_at(l->pool->known.arena, sum->where, "the loops of this fusion can't deal a sum to %d lanes", lanes);
    if (lanes) kernel->sum.lanes = lanes;
    return add_up(l, item, sum->attrs.flag ? INFINITY : 0).result;
}

/* In words, since vectors of truths are slow to carry round a loop. */
static lks_expr any_or_all(lks_lowering *l, bool all, lks_expr truth) {
    lks_exprs *pool = l->pool;
    const accumulating a = accumulate(l, I32(-all), WHERE(truth, I32(-1), I32(0)), truth->sweeps);
    l->kernel->accumulators.items[a.number].merge =
        lks_calc(pool, all ? LKS_EXPR_AND : LKS_EXPR_OR, a.own, a.incoming, NULL);
    return BINARY(NE, a.result, I32(0));
}

static lks_expr extreme(lks_lowering *l, bool largest, lks_expr item) {
    if (item->dtype == LKS_BOOL) return any_or_all(l, !largest, item);
    const lks_op op = largest ? LKS_OP_MAXIMUM : LKS_OP_MINIMUM;
    return with_one_zero(l, combine_with(l, op, search_start(largest, item->dtype), item).result);
}

static void reduce(lks_lowering *l, const lks_node *node, const domain *full) {
    const lks_value *x = node->operands[0];
    const lks_position position = position_in(l, full, x);
    const lks_expr item = widened(l, x, &position);
    lks_expr result = NULL;
    switch ((lks_reduction_op)node->op) {
    case LKS_OP_SUM: result = sum_items(l, node, item); break;
    case LKS_OP_MAX: result = extreme(l, true, item); break;
    case LKS_OP_MIN: result = extreme(l, false, item); break;
    case LKS_OP_ARGMAX:
    case LKS_OP_ARGMIN: result = search(l, node->op, item, lks_ordinal(l, &x->type, &position, node->attrs.axes));
    }
    lks_define_swept(l, node->results[0], lks_cast_expr(l->pool, result, node->results[0]->type.dtype));
}

static void sum_products(lks_lowering *l, const lks_node *node, lks_expr first, lks_expr second, double most_terms) {
    const lks_expr item = lks_apply(l->pool, LKS_OP_MUL, (lks_expr[]){first, second});
    const lks_expr total = with_one_zero(l, lks_cast_expr(l->pool, add_up(l, item, most_terms).result, item->dtype));
    if (l->pool->exact && lks_is_float(item->dtype)) l->kernel->sum.lanes = 1;
    lks_define_swept(l, node->results[0], lks_cast_expr(l->pool, total, node->results[0]->type.dtype));
}

static domain multiply(lks_lowering *l, const lks_node *dot) {
    const domain outer = loop_over(l, &dot->results[0]->type, (lks_axes){0});
    const lks_axes *labels[] = {&dot->attrs.axes, &dot->attrs.other_axes};
    lks_expr counters[2 * LKS_MAX_RANK] = {NULL}, factors[2];
    for (int label = 0; label < LKS_COUNT(counters); label++) {
        const int axis = lks_axes_find(labels[0], label);
        if (label < dot->attrs.rank)
            counters[label] = outer.position.at[label];
        else if (axis >= 0)
            counters[label] = add_axis(l, dot->operands[0]->type.dims[axis], true);
    }
    for (int side = 0; side < 2; side++) {
        lks_position position = {.guard = outer.position.guard};
        for (int i = 0; i < labels[side]->count; i++) position.at[i] = counters[labels[side]->at[i]];
        factors[side] = widened(l, dot->operands[side], &position);
    }
    sum_products(l, dot, factors[0], factors[1], inner_points(l));
    return outer;
}

static void store(lks_lowering *l, int result, const lks_position *position, lks_expr value, bool inner) {
    lks_kernel *kernel = l->kernel;
    const lks_expr offset = lks_offset_of(l, &kernel->buffers.items[result]->type, position);
    const int sweep = value->sweeps > offset->sweeps ? value->sweeps : offset->sweeps;
    if (inner && kernel->sweep_count <= sweep) kernel->sweep_count = sweep + 1;
    LKS_PUSH(l->pool->known.arena, kernel->stores,
             (lks_kernel_store){.buffer = result, .offset = offset, .value = value, .sweep = inner ? sweep : -1});
}

/* Adds to the one result from the inner loops. */
static void add_to(lks_lowering *l, const lks_position *position, lks_expr item) {
    const lks_expr args[] = {lks_offset_of(l, &l->kernel->buffers.items[0]->type, position), position->guard};
    const lks_expr before = lks_intern(
        l->pool, (struct lks_expr_node){
                     .op = LKS_EXPR_LOAD, .dtype = item->dtype, .count = 2, .args = args, .axes = LKS_RUNNING_BIT});
    store(l, 0, position, lks_settled(l->pool, lks_apply(l->pool, LKS_OP_ADD, (lks_expr[]){before, item})), true);
}

static void start_from_base(lks_lowering *l, int result, const lks_node *scatter) {
    if (scatter->operands[0]->block == scatter->results[0]->block)
        lks_raise_at(l->pool->known.arena, scatter->where, "what %s changes must come from outside its fusion",
                     lks_ops[scatter->op].text);
    l->kernel->results[result].base = scatter->operands[0];
}

/* Stores each result from the inner loops if it has the full domain's size, and otherwise after them. */
static void store_results(lks_lowering *l, const domain *full, const domain *outer) {
    const lks_block *body = l->kernel->fusion->blocks[0];
    for (int i = 0; i < body->yields.count; i++) {
        const lks_value *value = body->yields.items[i];
        const lks_node *update = value->block == body && lks_made_by(value, LKS_OP_UPDATE) ? value->node : NULL;
        if (update) value = update->operands[1];
        const bool is_reduced = value->block == body && lks_ops[value->node->op].op_class == LKS_CLASS_REDUCTION;
        const bool inner = full && !is_reduced && lks_same_count(&full->shape, &value->type);
        lks_position position = position_in(l, inner ? full : outer, value);
        const lks_expr element = lks_element(l, value, &position);
        for (int k = 2; update && k < update->operand_count; k++) {
            const int axis = update->attrs.axis + k - 2;
            const lks_expr start =
                lks_index_element(l, update->operands[k], &position, update->results[0]->type.dims[axis]);
            position.at[axis] = lks_add_scaled(l->pool, position.at[axis], 1, start);
        }
        if (update) start_from_base(l, i, update);
        store(l, i, &position, element, inner);
    }
}

static void scatter(lks_lowering *l, const lks_node *node) {
    const lks_value *items = node->operands[1], *ids = node->operands[2];
    const bool rows = node->op != LKS_OP_SCATTER_ALONG;
    const int axis = rows ? 0 : node->attrs.axis;
    const domain d =
        loop_over(l, &items->type, rows ? lks_axis_range(0, ids->type.rank) : lks_axis_range(axis, axis + 1));
    lks_position target = d.position;
    for (int i = 1; rows && i < node->results[0]->type.rank; i++) target.at[i] = d.position.at[ids->type.rank + i - 1];
    target.at[axis] = lks_index_element(l, ids, &d.position, node->results[0]->type.dims[axis]);
    start_from_base(l, 0, node);
    if (node->op == LKS_OP_SCATTER_SET)
        store(l, 0, &target, lks_element(l, items, &d.position), true);
    else
        add_to(l, &target, lks_element(l, items, &d.position));
}

static void run_total(lks_lowering *l, const lks_node *node) {
    const lks_value *x = node->operands[0];
    const domain d = loop_over(l, &x->type, lks_axis_range(node->attrs.axis, node->attrs.axis + 1));
    const accumulating total = add_up(l, widened(l, x, &d.position), terms_along(l, x->type.dims[node->attrs.axis]));
    store(l, 0, &d.position, lks_cast_expr(l->pool, total.own, x->type.dtype), true);
}

static void transform(lks_lowering *l, const lks_node *node) {
    lks_type others = node->results[0]->type;
    for (int i = 0; i < node->attrs.axes.count; i++) others.dims[node->attrs.axes.at[i]] = lks_fixed(1);
    lks_store_transform(l, node, loop_over(l, &others, (lks_axes){0}).position);
}

static void sparse(lks_lowering *l, const lks_node *node) {
    lks_exprs *pool = l->pool;
    lks_kernel *kernel = l->kernel;
    const lks_value *spans = node->operands[0], *dense = node->op == LKS_OP_SPARSE_DENSE ? NULL : node->operands[3];
    const lks_expr always = lks_int(pool, LKS_BOOL, 1);
    const lks_expr row = add_axis(l, spans->type.dims[0], node->op == LKS_OP_SPARSE_DOT_T);
    const lks_expr first =
        lks_index_element(l, spans, &(lks_position){{row, I64(0)}, always}, lks_symbolic(LKS_ENTRIES));
    const lks_expr end = lks_index_element(l, spans, &(lks_position){{row, I64(1)}, always}, lks_symbolic(LKS_ENTRIES));
    kernel->axes[kernel->axis_count] = (lks_loop_axis){.size = lks_symbolic(LKS_ENTRIES),
                                                       .extent = lks_add_scaled(pool, end, -1, first),
                                                       .capacity = ENTRIES_PER_ROW,
                                                       .inner = true};
    const lks_expr counter = lks_axis_counter(pool, kernel->axis_count++, LKS_MAX_ELEMENTS);
    const lks_position entry = {{lks_add_scaled(pool, first, 1, counter)}, always};
    const lks_dim width = dense && node->op == LKS_OP_SPARSE_DOT ? dense->type.dims[0] : node->attrs.size;
    const lks_expr column = lks_index_element(l, node->operands[1], &entry, width);
    const lks_expr value = lks_element(l, node->operands[2], &entry);
    kernel->results[0].cleared = node->op != LKS_OP_SPARSE_DOT;
    if (!dense) {
        add_to(l, &(lks_position){{row, column}, always}, value);
        return;
    }
    const lks_expr unit = add_axis(l, dense->type.dims[1], false);
    const lks_position by_row = {{row, unit}, always}, by_column = {{column, unit}, always};
    if (node->op == LKS_OP_SPARSE_DOT_T) {
        add_to(l, &by_column,
               BINARY(MUL, lks_cast_expr(pool, value, dense->type.dtype), lks_element(l, dense, &by_row)));
        return;
    }
    sum_products(l, node, widened(l, node->operands[2], &entry), widened(l, dense, &by_column), terms_along(l, width));
    store(l, 0, &by_row, lks_element(l, node->results[0], &by_row), false);
}

static void check(lks_lowering *l, const lks_node *node) {
    lks_exprs *pool = l->pool;
    lks_kernel *kernel = l->kernel;
    const domain d = loop_over(l, &node->results[0]->type, (lks_axes){0});
    kernel->check = node;
    const lks_expr x = kernel->culprit = CAST(lks_element(l, node->operands[0], &d.position), I64);
    if (node->attrs.check == LKS_CHECK_DIVISOR)
        kernel->fails = BINARY(EQ, x, I64(0));
    else
        kernel->fails =
            BINARY(OR, BINARY(LT, x, I64(0)), BINARY(LE, lks_dim_expr(pool, node->attrs.size, l->capacity, true), x));
    store_results(l, NULL, &d);
}

/* The fusion's hero: a sum in lanes, whose axes suit those, or else the first op that needs loops of its own kind. */
static const lks_node *find_hero(const lks_block *body) {
    for (int i = 0; i < body->nodes.count; i++)
        if (lks_lanes_of(body->nodes.items[i]) > 1) return body->nodes.items[i];
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        const bool pointwise = op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_VIEW ||
                               op_class == LKS_CLASS_SOURCE || node->op == LKS_OP_UPDATE;
        if (!pointwise || node->op == LKS_OP_CHECK) return node;
    }
    return NULL;
}

typedef void closed_rule(lks_lowering *l, const lks_node *node);

/* The rule of an op that must be its fusion's one result, or NULL. */
static closed_rule *closed_rule_for(lks_op op) {
    switch ((lks_scatter_op)op) {
    case LKS_OP_SCATTER_ADD:
    case LKS_OP_SCATTER_SET:
    case LKS_OP_SCATTER_ALONG: return scatter;
    case LKS_OP_UPDATE: return NULL; /* it only moves a store */
    }
    switch ((lks_sparse_op)op) {
    case LKS_OP_SPARSE_DOT:
    case LKS_OP_SPARSE_DOT_T:
    case LKS_OP_SPARSE_DENSE: return sparse;
    }
    switch ((lks_transform_op)op) {
    case LKS_OP_TRANSFORM: return transform;
    }
    switch ((lks_sequence_op)op) {
    case LKS_OP_CUMSUM: return run_total;
    case LKS_OP_ARGSORT:
    case LKS_OP_PARTIAL_ARGSORT: return NULL; /* an instruction of its own */
    }
    return NULL;
}

static void lower_closed(lks_lowering *l, const lks_node *hero) {
    const lks_values *yields = &l->kernel->fusion->blocks[0]->yields;
    closed_rule *rule = closed_rule_for(hero->op);
    if (!rule || yields->count != 1 || yields->items[0]->node != hero)
        lks_raise_at(l->pool->known.arena, hero->where, "%s can't be fused here", lks_ops[hero->op].text);
    l->kernel->ordered = true;
    rule(l, hero);
}

static void lower(lks_lowering *l, const lks_block *body, const lks_node *hero) {
    if (!hero) {
        const lks_value *first = body->yields.items[0];
        if (first->block == body && lks_made_by(first, LKS_OP_UPDATE)) first = first->node->operands[1];
        const domain d = loop_over(l, &first->type, (lks_axes){0});
        store_results(l, NULL, &d);
    } else if (lks_ops[hero->op].op_class == LKS_CLASS_REDUCTION) {
        const domain full = loop_over(l, &hero->operands[0]->type, hero->attrs.axes);
        const domain outer = without(full, hero->attrs.axes);
        for (int i = 0; i < body->nodes.count; i++)
            if (lks_ops[body->nodes.items[i]->op].op_class == LKS_CLASS_REDUCTION)
                reduce(l, body->nodes.items[i], &full);
        store_results(l, &full, &outer);
    } else if (hero->op == LKS_OP_DOT) {
        const domain outer = multiply(l, hero);
        store_results(l, NULL, &outer);
    } else if (hero->op == LKS_OP_CHECK) {
        check(l, hero);
    } else {
        lower_closed(l, hero);
    }
}

static void describe_sum(lks_kernel *kernel, lks_sizes global) {
    const uint32_t inner = lks_axis_set(kernel, true);
    kernel->sum = (lks_sum){.axes = inner,
                            .terms = lks_point_count(kernel, inner),
                            .accumulators = kernel->accumulators.count,
                            .sequential = kernel->ordered,
                            .exact = kernel->pool->exact,
                            .lanes = kernel->sum.lanes,
                            .widened = kernel->product && kernel->product->total_dtype != kernel->product->dtype};
    global.of[LKS_LOCAL_BATCH] = global.of[LKS_BATCH];
    for (int i = 0; i < kernel->axis_count; i++) {
        kernel->sum.extents[i] = kernel->axes[i].capacity;
        kernel->sum.global_extents[i] = lks_dim_size(kernel->axes[i].size, &global);
    }
}

lks_kernel *lks_lower_fusion(lks_arena *arena, const lks_node *fusion, const lks_sizes *capacity, bool exact,
                             bool for_gpu) {
    lks_kernel *kernel = LKS_NEW(arena, lks_kernel, 1);
    kernel->pool = LKS_NEW(arena, lks_exprs, 1);
    kernel->pool->known.arena = arena;
    kernel->pool->exact = exact;
    kernel->pool->for_gpu = for_gpu;
    kernel->fusion = fusion;
    kernel->capacity = *capacity;
    kernel->results = LKS_NEW(arena, lks_kernel_result, fusion->result_count);
    for (int i = 0; i < fusion->result_count; i++) LKS_PUSH(arena, kernel->buffers, fusion->results[i]);
    lks_lowering l = {
        .kernel = kernel, .pool = kernel->pool, .capacity = capacity, .elements.arena = arena, .buffers.arena = arena};
    const lks_node *hero = find_hero(fusion->blocks[0]);
    if (fusion->result_count > 0) lower(&l, fusion->blocks[0], hero);
    for (int i = 0; i < kernel->stores.count; i++)
        if (kernel->stores.items[i].sweep < 0) kernel->stores.items[i].sweep = kernel->sweep_count;
    lks_normalise_axes(kernel, capacity);
    if (kernel->accumulators.count > 0 && hero && hero->op == LKS_OP_DOT)
        kernel->product = lks_describe_product(kernel);
    describe_sum(kernel, *capacity);
    kernel->sum.amplified = hero && hero->op == LKS_OP_DOT && hero->attrs.flag;
    kernel->sum.run = hero && hero->op == LKS_OP_DOT ? lks_exact_run(hero) : LKS_EXACT_RUN;
    return kernel;
}
