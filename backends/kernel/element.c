#include "backends/kernel/element.h"

#include "backends/kernel/arithmetic.h"
#include "backends/kernel/index.h"
#include "backends/kernel/notation.h"
#include "ir/reshape.h"
#include "passes/fuse/fuse.h"

#include <stdlib.h>

enum { MAX_DEPTH = 1024 }; /* far more than the `fuse` pass inlines */

int64_t lks_dim_limit(lks_dim dim, const lks_sizes *capacity) {
    lks_sizes ample = *capacity;
    if (ample.of[dim.symbol] < 2 && dim.symbol != LKS_MARGIN) ample.of[dim.symbol] = 2;
    return dim.symbol == LKS_ENTRIES ? LKS_MAX_ELEMENTS : lks_dim_size(dim, &ample);
}

static lks_expr scalar(lks_exprs *pool, lks_scalar which, int64_t low, int64_t high) {
    return lks_intern(pool, (struct lks_expr_node){
                                .op = LKS_EXPR_SCALAR, .dtype = LKS_I64, .number = which, .low = low, .high = high});
}

lks_expr lks_dim_expr(lks_exprs *pool, lks_dim dim, const lks_sizes *capacity, bool clamped) {
    if (!dim.symbol) return I64(dim.offset);
    const lks_scalar which = lks_is_named(dim.symbol)  ? (lks_scalar)(LKS_SCALAR_NAMED + (dim.symbol - LKS_NAMED))
                             : dim.symbol == LKS_BATCH ? LKS_SCALAR_BATCH
                             : dim.symbol == LKS_TRIPS ? LKS_SCALAR_TRIPS
                                                       : LKS_SCALAR_LOCAL_BATCH;
    const lks_expr symbol = dim.symbol == LKS_MARGIN ? scalar(pool, LKS_SCALAR_MARGIN, -INT32_MAX, 0)
                                                     : scalar(pool, which, dim.symbol != LKS_LOCAL_BATCH,
                                                              lks_dim_limit(lks_symbolic(dim.symbol), capacity));
    const lks_expr size = lks_add_scaled(pool, I64(dim.offset), dim.scale, symbol);
    return clamped ? WHERE(BINARY(LT, size, I64(0)), I64(0), size) : size;
}

static lks_expr size_of(const lks_lowering *l, lks_dim dim) {
    return lks_dim_expr(l->pool, dim, l->capacity, true);
}

lks_expr lks_offset_of(lks_lowering *l, const lks_type *type, const lks_position *position) {
    lks_expr offset = lks_int(l->pool, LKS_I64, 0);
    for (int i = 0; i < type->rank; i++)
        offset = lks_add_scaled(l->pool, position->at[i], i ? lks_dim_size(type->dims[i], l->capacity) : 0, offset);
    return offset;
}

lks_expr lks_ordinal(lks_lowering *l, const lks_type *type, const lks_position *position, lks_axes axes) {
    lks_exprs *pool = l->pool;
    lks_expr ordinal = I64(0);
    int64_t limit = 1;
    for (int i = 0; i < axes.count; i++) {
        const lks_dim dim = type->dims[axes.at[i]];
        limit *= lks_dim_limit(dim, l->capacity);
        if (dim.symbol && !lks_is_int(ordinal, 0))
            ordinal = lks_as_index(pool, BINARY(MUL, ordinal, size_of(l, dim)), limit);
        ordinal = lks_add_scaled(pool, position->at[axes.at[i]], dim.symbol ? 1 : dim.offset, ordinal);
    }
    return ordinal;
}

static void spread_ordinal(lks_lowering *l, lks_expr ordinal, const lks_type *type, int first, int end,
                           lks_position *position) {
    lks_exprs *pool = l->pool;
    while (first < end - 1 && lks_dim_is(type->dims[first], 1)) first++;
    for (int i = end - 1; i > first; i--) {
        const lks_dim dim = type->dims[i];
        if (dim.symbol) {
            const lks_expr size = size_of(l, dim), divisor = WHERE(BINARY(LT, size, I64(1)), I64(1), size);
            position->at[i] = lks_as_index(pool, BINARY(REM, ordinal, divisor), lks_dim_limit(dim, l->capacity));
            ordinal = lks_as_index(pool, BINARY(DIV, ordinal, divisor), LKS_MAX_ELEMENTS);
        } else {
            position->at[i] = lks_remainder(pool, ordinal, dim.offset > 0 ? dim.offset : 1);
            ordinal = lks_quotient(pool, ordinal, dim.offset > 0 ? dim.offset : 1);
        }
    }
    if (first < end && !lks_dim_is(type->dims[first], 1)) position->at[first] = ordinal;
}

lks_position lks_reindex(lks_lowering *l, const lks_type *from, const lks_position *position, const lks_type *to) {
    if (lks_same_shape(from, to)) return *position;
    lks_position result = {.guard = position->guard};
    for (int i = 0; i < to->rank; i++) result.at[i] = lks_int(l->pool, LKS_I64, 0);
    const lks_axis_groups groups = lks_group_axes(from, to);
    for (int g = 0; g < groups.count; g++) {
        const lks_expr ordinal = lks_ordinal(l, from, position, lks_axis_range(groups.from[g], groups.from[g + 1]));
        spread_ordinal(l, ordinal, to, groups.to[g], groups.to[g + 1], &result);
    }
    return result;
}

lks_expr lks_index_element(lks_lowering *l, const lks_value *ids, const lks_position *position, lks_dim size) {
    return lks_as_index(l->pool, lks_element(l, ids, position), lks_dim_limit(size, l->capacity));
}

static lks_expr load(lks_lowering *l, const lks_value *value, const lks_position *position) {
    lks_arena *arena = l->pool->known.arena;
    int *buffer = lks_map_get(&l->buffers, &value->id, sizeof value->id);
    if (!buffer) {
        buffer = lks_duplicate(arena, &l->kernel->buffers.count, 1, sizeof(int));
        lks_map_put(&l->buffers, &value->id, sizeof value->id, buffer);
        LKS_PUSH(arena, l->kernel->buffers, value);
    }
    const lks_expr offset = lks_offset_of(l, &value->type, position);
    const bool harmless = lks_is_fixed(&value->type) && !offset->reads && offset->low >= 0 &&
                          offset->high < lks_element_count(&value->type, NULL);
    const lks_expr args[] = {offset, harmless ? lks_int(l->pool, LKS_BOOL, 1) : position->guard};
    return lks_intern(
        l->pool, (struct lks_expr_node){
                     .op = LKS_EXPR_LOAD, .dtype = value->type.dtype, .number = *buffer, .count = 2, .args = args});
}

static lks_expr source(lks_lowering *l, const lks_node *node, const lks_position *position) {
    lks_exprs *pool = l->pool;
    const lks_type *type = &node->results[0]->type;
    const lks_position nowhere = {.guard = lks_int(pool, LKS_BOOL, 1)};
    switch ((lks_source_op)node->op) {
    case LKS_OP_CONSTANT:
        if (lks_element_count(type, NULL) != 1) return NULL;
        return lks_literal(pool, type->dtype, node->attrs.data);
    case LKS_OP_IOTA: return lks_cast_expr(pool, position->at[node->attrs.axis], type->dtype);
    case LKS_OP_SIZE: return lks_dim_expr(pool, node->attrs.size, l->capacity, false);
    case LKS_OP_SEED: return scalar(pool, LKS_SCALAR_SEED, 0, 0);
    case LKS_OP_CALL_COUNT: return scalar(pool, LKS_SCALAR_CALL_COUNT, 0, 0);
    case LKS_OP_REPLICA_ID: return CAST(scalar(pool, LKS_SCALAR_REPLICA, 0, 0), I32);
    case LKS_OP_UNIFORM:
        return lks_uniform_at(pool, lks_element(l, node->operands[0], &nowhere),
                              lks_element(l, node->operands[1], &nowhere),
                              lks_ordinal(l, type, position, lks_axis_range(0, type->rank)));
    case LKS_OP_EMPTY: return lks_number_expr(pool, type->dtype, 0);
    }
    return NULL;
}

static lks_expr within(const lks_lowering *l, lks_expr index, lks_dim size) {
    lks_exprs *pool = l->pool;
    return BINARY(AND, BINARY(LE, I64(0), index), BINARY(LT, index, size_of(l, size)));
}

/* The element at `position` where `holds`, and `otherwise` elsewhere. */
static lks_expr element_if(lks_lowering *l, lks_expr holds, const lks_value *value, lks_position position,
                           lks_expr otherwise) {
    lks_exprs *pool = l->pool;
    if (lks_is_int(holds, 0)) return otherwise;
    position.guard = BINARY(AND, position.guard, holds);
    return WHERE(holds, lks_element(l, value, &position), otherwise);
}

static lks_expr pad(lks_lowering *l, const lks_node *node, lks_position position) {
    lks_exprs *pool = l->pool;
    const lks_attrs *attrs = &node->attrs;
    const lks_expr fill = lks_element(l, node->operands[1], &(lks_position){.guard = lks_int(pool, LKS_BOOL, 1)});
    const lks_expr past =
        lks_add_scaled(pool, position.at[attrs->axis], -1, lks_dim_expr(pool, attrs->start, l->capacity, false));
    const lks_expr distance = lks_add_scaled(pool, NULL, attrs->step < 0 ? -1 : 1, past);
    const lks_expr index = position.at[attrs->axis] = lks_quotient(pool, distance, llabs(attrs->step));
    const lks_expr on_step = BINARY(EQ, lks_remainder(pool, distance, llabs(attrs->step)), I64(0));
    const lks_expr holds = BINARY(AND, within(l, index, node->operands[0]->type.dims[attrs->axis]), on_step);
    return element_if(l, holds, node->operands[0], position, fill);
}

static lks_expr concat(lks_lowering *l, const lks_node *node, lks_position position) {
    const int axis = node->attrs.axis;
    lks_expr result = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_value *piece = node->operands[i];
        const lks_expr holds = within(l, position.at[axis], piece->type.dims[axis]);
        if (result) {
            result = element_if(l, holds, piece, position, result);
        } else if (!lks_is_int(holds, 0)) {
            lks_position guarded = position;
            guarded.guard = lks_calc(l->pool, LKS_EXPR_AND, position.guard, holds, NULL);
            result = lks_element(l, piece, &guarded);
        }
        position.at[axis] = lks_add_scaled(l->pool, position.at[axis], -1, size_of(l, piece->type.dims[axis]));
    }
    return result ? result : lks_number_expr(l->pool, node->results[0]->type.dtype, 0);
}

/* Adds up the windows that cover the position. Without dilation only every step-th tap can. */
static lks_expr fold(lks_lowering *l, const lks_node *node, const lks_position *position) {
    lks_exprs *pool = l->pool;
    const lks_attrs *attrs = &node->attrs;
    const lks_value *x = node->operands[0];
    const int axis = attrs->axis;
    const lks_dim windows = x->type.dims[axis], taps = x->type.dims[axis + 1];
    const bool dense = attrs->dilation == 1;
    const lks_dtype wide = lks_is_half(x->type.dtype) ? LKS_F32 : x->type.dtype;
    lks_position inner = *position;
    for (int i = x->type.rank - 1; i > axis + 1; i--) inner.at[i] = position->at[i - 1];
    lks_expr total = NULL;
    for (int64_t tap = 0; tap < taps.offset; tap += dense ? attrs->step : 1) {
        const lks_expr distance = lks_offset_by(pool, position->at[axis], -tap * attrs->dilation);
        const lks_expr rest = lks_remainder(pool, distance, attrs->step);
        inner.at[axis] = lks_quotient(pool, distance, attrs->step);
        inner.at[axis + 1] = dense ? lks_offset_by(pool, rest, tap) : I64(tap);
        const lks_expr on_tap = dense ? within(l, inner.at[axis + 1], taps) : BINARY(EQ, rest, I64(0));
        const lks_expr holds = BINARY(AND, within(l, inner.at[axis], windows), on_tap);
        const lks_expr item =
            lks_cast_expr(pool, element_if(l, holds, x, inner, lks_number_expr(pool, x->type.dtype, 0)), wide);
        total = total ? BINARY(ADD, total, item) : item;
    }
    return total ? lks_cast_expr(pool, total, x->type.dtype) : lks_number_expr(pool, x->type.dtype, 0);
}

/* Most views only move the position at which their first operand is read. */
static lks_expr view(lks_lowering *l, const lks_node *node, const lks_position *outer) {
    lks_exprs *pool = l->pool;
    const lks_attrs *attrs = &node->attrs;
    const lks_type *type = &node->operands[0]->type;
    const int axis = attrs->axis;
    lks_position inner = *outer;
    lks_expr *moved = &inner.at[axis];
    switch ((lks_view_op)node->op) {
    case LKS_OP_PAD: return pad(l, node, *outer);
    case LKS_OP_CONCAT: return concat(l, node, *outer);
    case LKS_OP_FOLD: return fold(l, node, outer);
    case LKS_OP_RESHAPE: inner = lks_reindex(l, &attrs->type, outer, type); break;
    case LKS_OP_BROADCAST:
        for (int i = 0; i < type->rank; i++) inner.at[i] = outer->at[attrs->axes.at[i]];
        break;
    case LKS_OP_TRANSPOSE:
        for (int i = 0; i < type->rank; i++) inner.at[attrs->axes.at[i]] = outer->at[i];
        break;
    case LKS_OP_SLICE:
        *moved = lks_add_scaled(pool, lks_dim_expr(pool, attrs->start, l->capacity, false), attrs->step, *moved);
        break;
    case LKS_OP_DYNAMIC_SLICE:
        *moved = lks_add_scaled(pool, *moved, 1, lks_index_element(l, node->operands[1], outer, type->dims[axis]));
        break;
    case LKS_OP_LOCAL: {
        const int64_t rows = lks_dim_limit(lks_symbolic(LKS_BATCH), l->capacity);
        *moved = lks_add_scaled(pool, *moved, type->dims[axis].scale, scalar(pool, LKS_SCALAR_FIRST_ROW, 0, rows));
        break;
    }
    case LKS_OP_UNFOLD:
        *moved =
            lks_add_scaled(pool, lks_add_scaled(pool, NULL, attrs->step, *moved), attrs->dilation, outer->at[axis + 1]);
        for (int i = axis + 1; i < type->rank; i++) inner.at[i] = outer->at[i + 1];
        break;
    case LKS_OP_TAKE:
        inner.at[0] = lks_index_element(l, node->operands[1], outer, type->dims[0]);
        for (int i = 1; i < type->rank; i++) inner.at[i] = outer->at[node->operands[1]->type.rank + i - 1];
        break;
    case LKS_OP_TAKE_ALONG: *moved = lks_index_element(l, node->operands[1], outer, type->dims[axis]); break;
    }
    return lks_element(l, node->operands[0], &inner);
}

/* NULL if the op has no element of its own. */
static lks_expr compute(lks_lowering *l, const lks_node *node, const lks_position *position) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_SOURCE) return source(l, node, position);
    if (op_class == LKS_CLASS_VIEW) return view(l, node, position);
    if (op_class != LKS_CLASS_ELEMENTWISE || (node->op == LKS_OP_CHECK && node != l->kernel->check)) return NULL;
    const int product = l->pool->exact ? -1 : lks_contracted_operand(node);
    if (product >= 0) {
        lks_value *const *factors = node->operands[product]->node->operands;
        const lks_expr first = lks_element(l, factors[0], position), second = lks_element(l, factors[1], position);
        return lks_calc(l->pool, LKS_EXPR_FMA, first, second, lks_element(l, node->operands[!product], position));
    }
    lks_expr operands[3] = {NULL};
    for (int i = 0; i < node->operand_count; i++) operands[i] = lks_element(l, node->operands[i], position);
    if (node->op == LKS_OP_CAST) return lks_cast_expr(l->pool, operands[0], node->attrs.dtype);
    if (node->op == LKS_OP_BITCAST) return lks_retype(l->pool, LKS_EXPR_BITS, operands[0], node->attrs.dtype);
    const bool estimated =
        l->pool->for_gpu && !l->pool->exact && lks_op_has(node->op, LKS_ATTRIBUTE_FLAG) && node->attrs.flag;
    return (estimated ? lks_apply_estimated : lks_apply)(l->pool, node->op, operands);
}

static bool holds_nothing(const lks_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (lks_dim_is(type->dims[i], 0)) return true;
    return false;
}

void lks_define_swept(lks_lowering *l, const lks_value *value, lks_expr result) {
    lks_map_put(&l->elements, &value->id, sizeof value->id, (void *)result);
}

lks_expr lks_element(lks_lowering *l, const lks_value *value, const lks_position *position) {
    if (holds_nothing(&value->type)) return lks_number_expr(l->pool, value->type.dtype, 0);
    if (value->block != l->kernel->fusion->blocks[0]) return load(l, value, position);
    int key[LKS_MAX_RANK + 2] = {value->id, position->guard->id};
    for (int i = 0; i < value->type.rank && position->at[i]; i++) key[2 + i] = position->at[i]->id;
    const size_t length = (size_t)(2 + value->type.rank) * sizeof *key;
    lks_expr element = lks_map_get(&l->elements, key, sizeof *key);
    if (!element) element = lks_map_get(&l->elements, key, length);
    if (element) return element;
    if (++l->depth < MAX_DEPTH) element = compute(l, value->node, position);
    l->depth--;
    if (!element)
        lks_raise_at(l->pool->known.arena, value->node->where, "%s can't be fused here", lks_ops[value->node->op].text);
    lks_map_put(&l->elements, key, length, (void *)element);
    return element;
}
