#include "ir/builder.h"

#include "ir/infer.h"

lks_builder lks_new_graph(lks_module *module) {
    lks_builder b = {.arena = module->arena, .graph = LKS_NEW(module->arena, lks_graph, 1)};
    b.graph->module = module;
    b.graph->begun_at = b.arena->work;
    b.graph->body = lks_begin_block(&b);
    return b;
}

lks_block *lks_begin_block(lks_builder *b) {
    lks_block *block = LKS_NEW(b->arena, lks_block, 1);
    block->parent = b->block;
    b->block = block;
    return block;
}

void lks_end_block(lks_builder *b) {
    b->block = b->block->parent;
}

static lks_value *new_value(lks_builder *b, lks_type type, lks_node *node, int position) {
    lks_value *value = LKS_NEW(b->arena, lks_value, 1);
    *value =
        (lks_value){.id = b->graph->value_count++, .type = type, .node = node, .block = b->block, .position = position};
    return value;
}

lks_value *lks_param(lks_builder *b, lks_type type) {
    lks_value *value = new_value(b, type, NULL, b->block->params.count);
    LKS_PUSH(b->arena, b->block->params, value);
    return value;
}

void lks_yield(lks_builder *b, lks_value *value) {
    LKS_PUSH(b->arena, b->block->yields, value);
}

static void check_limits(const lks_builder *b) {
    const int factor = b->graph->is_early ? 1 : LKS_LOWERING_FACTOR;
    if (b->graph->op_count > factor * LKS_MAX_OPS)
        lks_raise_at(b->arena, b->where,
                     "the step has more than %d ops, with its calls inlined and its derivatives; use `for t in a..b`, "
                     "which is not unrolled",
                     factor * LKS_MAX_OPS);
    if (b->arena->work - b->graph->begun_at > (int64_t)factor * LKS_MAX_WORK)
        lks_raise_at(b->arena, b->where,
                     "the step is too large to compile; take fewer derivatives, as with one `grad` by a list, or use "
                     "`for t in a..b`, which is not unrolled");
}

/* Some ops become many. Counting them so from the start refuses a huge step before the passes have spent time on it. */
static int counts_as(const lks_node *node) {
    if (node->op == LKS_OP_CONCAT) return node->operand_count;
    const bool expands = lks_is_conv(node) || node->op == LKS_OP_BATCH_NORM;
    return expands ? LKS_OPS_IN_A_LAYER : 1;
}

static lks_node *append(lks_builder *b, const lks_node *draft, lks_value *const *operands) {
    b->graph->op_count += counts_as(draft);
    check_limits(b);
    lks_node *node = lks_duplicate(b->arena, draft, 1, sizeof *draft);
    node->operands =
        (lks_value **)lks_duplicate(b->arena, (const void *)operands, (size_t)node->operand_count, sizeof(lks_value *));
    node->where = b->where;
    lks_type room;
    const lks_types types = lks_infer(b->graph->module, node, &room);
    node->id = b->graph->node_count++;
    node->result_count = types.count;
    node->results = LKS_NEW(b->arena, lks_value *, types.count);
    for (int i = 0; i < types.count; i++) node->results[i] = new_value(b, types.items[i], node, i);
    for (int k = 0; k < node->block_count; k++) node->blocks[k]->owner = node;
    LKS_PUSH(b->arena, b->block->nodes, node);
    return node;
}

lks_node *lks_emit_node(lks_builder *b, lks_op op, lks_value *const *operands, int count, const lks_attrs *attrs) {
    lks_node draft = {.op = op, .operand_count = count};
    if (attrs) draft.attrs = *attrs;
    return append(b, &draft, operands);
}

lks_node *lks_emit_control(lks_builder *b, lks_op op, lks_value *const *operands, int count, lks_block *first,
                           lks_block *second) {
    return lks_emit_control_like(b, &(lks_node){.op = op}, operands, count, (lks_block *[]){first, second});
}

lks_node *lks_emit_control_like(lks_builder *b, const lks_node *like, lks_value *const *operands, int count,
                                lks_block *const blocks[2]) {
    const lks_node draft = {.op = like->op,
                            .attrs = like->attrs,
                            .operand_count = count,
                            .block_count = blocks[1] ? 2 : 1,
                            .blocks = {blocks[0], blocks[1]}};
    return append(b, &draft, operands);
}

lks_value *lks_emit(lks_builder *b, lks_op op, lks_value *x, lks_value *y, lks_value *z, const lks_attrs *attrs) {
    const lks_node *node = lks_emit_node(b, op, (lks_value *[]){x, y, z}, !!x + !!y + !!z, attrs);
    return node->result_count > 0 ? node->results[0] : NULL;
}

lks_value *lks_constant(lks_builder *b, lks_type type, const void *data) {
    const void *copy = lks_duplicate(b->arena, data, (size_t)lks_byte_count(&type, NULL), 1);
    return lks_emit(b, LKS_OP_CONSTANT, NULL, NULL, NULL, &(lks_attrs){.type = type, .data = copy});
}

typedef union {
    uint8_t byte;
    uint16_t half;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} element;

lks_value *lks_number(lks_builder *b, lks_dtype dtype, double number) {
    element data = {.i64 = 0};
    lks_set_float(dtype, &data, 0, number);
    return lks_constant(b, lks_scalar_type(dtype), &data);
}

lks_value *lks_integer(lks_builder *b, lks_dtype dtype, int64_t number) {
    element data = {.i64 = 0};
    lks_set_integer(dtype, &data, 0, number);
    return lks_constant(b, lks_scalar_type(dtype), &data);
}

lks_value *lks_full(lks_builder *b, lks_type type, double number) {
    return lks_splat(b, lks_number(b, type.dtype, number), type);
}

lks_value *lks_iota(lks_builder *b, lks_type type, int axis) {
    return lks_emit(b, LKS_OP_IOTA, NULL, NULL, NULL, &(lks_attrs){.type = type, .axis = axis});
}

lks_value *lks_size(lks_builder *b, lks_dim dim, lks_dtype dtype) {
    if (!dim.symbol) return lks_integer(b, dtype, dim.offset);
    return lks_cast(b, lks_emit(b, LKS_OP_SIZE, NULL, NULL, NULL, &(lks_attrs){.size = dim}), dtype);
}

lks_value *lks_count(lks_builder *b, const lks_type *type, lks_axes axes, lks_dtype dtype) {
    lks_dim affine = lks_fixed(1);
    lks_value *rest = NULL;
    for (int i = 0; i < axes.count; i++) {
        const lks_dim dim = type->dims[axes.at[i]];
        if (dim.offset >= 0 && lks_dim_multiply(affine, dim, &affine)) continue;
        lks_value *size = lks_with_number(b, LKS_OP_MAXIMUM, lks_size(b, dim, LKS_I64), 0);
        rest = rest ? lks_binary(b, LKS_OP_MUL, rest, size) : size;
    }
    if (!rest) return lks_size(b, affine, dtype);
    return lks_cast(b, lks_binary(b, LKS_OP_MUL, rest, lks_size(b, affine, LKS_I64)), dtype);
}

lks_value *lks_unary(lks_builder *b, lks_op op, lks_value *x) {
    return lks_emit(b, op, x, NULL, NULL, NULL);
}

static lks_value *spread(lks_builder *b, lks_value *x, const lks_value *like) {
    return x->type.rank == 0 ? lks_splat(b, x, like->type) : x;
}

lks_value *lks_binary(lks_builder *b, lks_op op, lks_value *x, lks_value *y) {
    x = spread(b, x, y);
    return lks_emit(b, op, x, spread(b, y, x), NULL, NULL);
}

lks_value *lks_with_number(lks_builder *b, lks_op op, lks_value *x, double y) {
    return lks_binary(b, op, x, lks_number(b, x->type.dtype, y));
}

lks_value *lks_where(lks_builder *b, lks_value *condition, lks_value *x, lks_value *y) {
    condition = spread(b, condition, x->type.rank ? x : y);
    x = spread(b, x, condition);
    return lks_emit(b, LKS_OP_WHERE, condition, x, spread(b, y, condition), NULL);
}

lks_value *lks_cast(lks_builder *b, lks_value *x, lks_dtype dtype) {
    return x->type.dtype == dtype ? x : lks_emit(b, LKS_OP_CAST, x, NULL, NULL, &(lks_attrs){.dtype = dtype});
}

lks_value *lks_widen(lks_builder *b, lks_value *x) {
    return lks_is_half(x->type.dtype) && lks_find_axis(&x->type, LKS_ENTRIES) < 0 ? lks_cast(b, x, LKS_F32) : x;
}

lks_value *lks_broadcast(lks_builder *b, lks_value *x, lks_type shape, lks_axes kept) {
    if (lks_same_shape(&x->type, &shape)) return x;
    return lks_emit(b, LKS_OP_BROADCAST, x, NULL, NULL,
                    &(lks_attrs){.type = lks_with_dtype(shape, x->type.dtype), .axes = kept});
}

lks_value *lks_splat(lks_builder *b, lks_value *scalar, lks_type shape) {
    return lks_broadcast(b, scalar, shape, (lks_axes){0});
}

lks_value *lks_reshape(lks_builder *b, lks_value *x, lks_type shape) {
    if (lks_same_shape(&x->type, &shape)) return x;
    return lks_emit(b, LKS_OP_RESHAPE, x, NULL, NULL, &(lks_attrs){.type = lks_with_dtype(shape, x->type.dtype)});
}

lks_value *lks_transpose(lks_builder *b, lks_value *x, lks_axes order) {
    bool moves = order.count != x->type.rank;
    for (int i = 0; i < order.count; i++) moves |= order.at[i] != i;
    return moves ? lks_emit(b, LKS_OP_TRANSPOSE, x, NULL, NULL, &(lks_attrs){.axes = order}) : x;
}

lks_value *lks_move_axis(lks_builder *b, lks_value *x, int from, int to) {
    lks_axes order = {.count = x->type.rank};
    for (int i = 0, next = 0; i < order.count; i++) {
        if (next == from) next++;
        order.at[i] = i == to ? from : next++;
    }
    return lks_transpose(b, x, order);
}

static bool keeps_all(const lks_value *x, const lks_attrs *attrs) {
    return attrs->axis >= 0 && attrs->axis < x->type.rank && attrs->step == 1 && lks_dim_is(attrs->start, 0) &&
           lks_dim_equal(attrs->size, x->type.dims[attrs->axis]);
}

lks_value *lks_slice(lks_builder *b, lks_value *x, int axis, lks_dim start, lks_dim size, int64_t step) {
    const lks_attrs attrs = {.axis = axis, .start = start, .size = size, .step = step};
    return keeps_all(x, &attrs) ? x : lks_emit(b, LKS_OP_SLICE, x, NULL, NULL, &attrs);
}

lks_value *lks_pad(lks_builder *b, lks_value *x, double fill, int axis, lks_dim start, lks_dim size, int64_t step) {
    const lks_attrs attrs = {.axis = axis, .start = start, .size = size, .step = step};
    return keeps_all(x, &attrs) ? x : lks_emit(b, LKS_OP_PAD, x, lks_number(b, x->type.dtype, fill), NULL, &attrs);
}

lks_value *lks_index(lks_builder *b, lks_value *x, int axis, lks_value *index) {
    lks_value *slice =
        lks_emit(b, LKS_OP_DYNAMIC_SLICE, x, index, NULL, &(lks_attrs){.axis = axis, .size = lks_fixed(1)});
    return lks_reshape(b, slice, lks_remove_axis(x->type, axis));
}

lks_value *lks_update_index(lks_builder *b, lks_value *x, int axis, lks_value *index, lks_value *slice) {
    slice = lks_reshape(b, slice, lks_with_dim(x->type, axis, lks_fixed(1)));
    return lks_emit(b, LKS_OP_UPDATE, x, slice, index, &(lks_attrs){.axis = axis});
}

lks_value *lks_take_rows(lks_builder *b, lks_value *table, lks_value *ids) {
    return lks_emit(b, LKS_OP_TAKE, table, ids, NULL, NULL);
}

lks_value *lks_empty(lks_builder *b, lks_type type) {
    return lks_emit(b, LKS_OP_EMPTY, NULL, NULL, NULL, &(lks_attrs){.type = type});
}

lks_value *lks_last_occurrences(lks_builder *b, lks_value *ids, lks_dim end) {
    lks_value *by_id = lks_empty(b, (lks_type){LKS_I32, 1, {end}});
    lks_value *positions = lks_iota(b, lks_with_dtype(ids->type, LKS_I32), 0);
    return lks_take_rows(b, lks_emit(b, LKS_OP_SCATTER_SET, by_id, positions, ids, NULL), ids);
}

lks_value *lks_reduce(lks_builder *b, lks_op op, lks_value *x, lks_axes axes) {
    if (axes.count == 0 && op != LKS_OP_ARGMAX && op != LKS_OP_ARGMIN) return x;
    return lks_emit(b, op, x, NULL, NULL, &(lks_attrs){.axes = axes});
}

lks_value *lks_dot(lks_builder *b, lks_value *x, lks_axes x_labels, lks_value *y, lks_axes y_labels, int rank) {
    return lks_emit(b, LKS_OP_DOT, x, y, NULL, &(lks_attrs){.axes = x_labels, .other_axes = y_labels, .rank = rank});
}
