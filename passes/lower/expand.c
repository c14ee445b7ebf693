/* Leaves only ops that have a kernel form, shaped so that they fuse well. */
#include "passes/lower/expand.h"

#include "ir/casts.h"
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/sum_order.h"

/* A fused concat computes every piece for each element. Chosen, not tuned; masks were a tenth of an LSTM's step. */
enum { MAX_CONCAT_OPERANDS = 4, LONG_PIECE = 32 /* elements, a few vectors */ };

static lks_value *item_at(lks_builder *b, lks_value *x, lks_axes axes, int64_t position) {
    lks_type rest = x->type;
    for (int i = axes.count; i-- > 0;) {
        const int64_t size = rest.dims[axes.at[i]].offset;
        x = lks_slice(b, x, axes.at[i], lks_fixed(position % size), lks_fixed(1), 1);
        rest = lks_remove_axis(rest, axes.at[i]);
        position /= size;
    }
    return lks_reshape(b, x, rest);
}

static lks_value *unroll_with(lks_builder *b, lks_op combine, lks_value *x, lks_axes axes, int64_t items) {
    const lks_dtype dtype = x->type.dtype, wide = lks_is_half(dtype) ? LKS_F32 : dtype;
    lks_value *total = lks_cast(b, item_at(b, x, axes, 0), wide);
    for (int64_t i = 1; i < items; i++)
        total = lks_binary(b, combine, total, lks_cast(b, item_at(b, x, axes, i), wide));
    return lks_cast(b, total, dtype);
}

static lks_value *extreme_for(lks_builder *b, lks_op search, lks_value *x, lks_axes axes) {
    return lks_expand_reduction(b, search == LKS_OP_ARGMAX ? LKS_OP_MAX : LKS_OP_MIN, x, axes);
}

/* If any item is NaN, so is the extreme, which then equals none. */
static lks_value *is_extreme(lks_builder *b, lks_value *item, lks_value *extreme) {
    lks_value *equal = lks_binary(b, LKS_OP_EQ, item, extreme);
    return lks_is_float(item->type.dtype) ? lks_binary(b, LKS_OP_OR, equal, lks_unary(b, LKS_OP_ISNAN, item)) : equal;
}

static lks_value *unroll_search(lks_builder *b, lks_op op, lks_value *x, lks_axes axes, int64_t items,
                                lks_dtype dtype) {
    lks_value *extreme = extreme_for(b, op, x, axes);
    lks_value *position = lks_full(b, lks_with_dtype(extreme->type, dtype), (double)items - 1);
    for (int64_t i = items - 1; i-- > 0;)
        position = lks_where(b, is_extreme(b, item_at(b, x, axes, i), extreme), lks_integer(b, dtype, i), position);
    return position;
}

/* A window stays in the cache, so its search can follow the extreme, which a pool wants anyway, in the same kernel. */
static lks_value *search_windows(lks_builder *b, lks_op op, lks_value *x, lks_axes axes) {
    const lks_type type = lks_with_dtype(x->type, LKS_I32);
    lks_value *extreme = lks_broadcast(b, extreme_for(b, op, x, axes), type, lks_other_axes(&axes, type.rank));
    lks_value *position = lks_iota(b, type, axes.at[0]);
    for (int i = 1; i < axes.count; i++) {
        position = lks_with_number(b, LKS_OP_MUL, position, (double)type.dims[axes.at[i]].offset);
        position = lks_binary(b, LKS_OP_ADD, position, lks_iota(b, type, axes.at[i]));
    }
    position = lks_where(b, is_extreme(b, x, extreme), position, lks_integer(b, LKS_I32, INT32_MAX));
    return lks_reduce(b, LKS_OP_MIN, position, axes);
}

static lks_value *unroll(lks_builder *b, lks_op op, lks_value *x, lks_axes axes, int64_t items) {
    switch ((lks_reduction_op)op) {
    case LKS_OP_SUM: return unroll_with(b, LKS_OP_ADD, x, axes, items);
    case LKS_OP_MAX: return unroll_with(b, LKS_OP_MAXIMUM, x, axes, items);
    case LKS_OP_MIN: return unroll_with(b, LKS_OP_MINIMUM, x, axes, items);
    case LKS_OP_ARGMAX:
    case LKS_OP_ARGMIN: return unroll_search(b, op, x, axes, items, LKS_I32);
    }
    __builtin_unreachable();
}

/* 0 if that varies. */
static int64_t count_items(const lks_value *x, lks_axes axes) {
    const lks_type reduced = lks_pick_axes(&x->type, axes);
    return lks_is_fixed(&reduced) ? lks_element_count(&reduced, NULL) : 0;
}

static bool unrolls(const lks_value *x, lks_axes axes) {
    const int64_t items = count_items(x, axes);
    /* Slices of the last axis would be read with a stride. */
    const bool strided = x->type.rank > 1 && lks_axes_find(&axes, x->type.rank - 1) >= 0;
    return items == 1 || (items > 1 && lks_may_unroll_sum(items) && !strided);
}

/* A GPU keeps the winners of a pool as bytes, and finds them along with the maxima: `simplify` drops this first search,
 * or takes it for the gradient's. NULL for any other reduction. */
static lks_value *pool_on_gpu(lks_builder *b, const lks_node *node, lks_value *x) {
    const lks_axes axes = node->attrs.axes;
    const bool searches = node->op == LKS_OP_ARGMAX;
    if (!(searches || (node->op == LKS_OP_MAX && node->attrs.flag)) || !unrolls(x, axes)) return NULL;
    lks_value *winners = unroll_search(b, LKS_OP_ARGMAX, x, axes, count_items(x, axes), LKS_U8);
    return searches ? lks_cast(b, winners, LKS_I32) : NULL;
}

lks_value *lks_expand_reduction(lks_builder *b, lks_op op, lks_value *x, lks_axes axes) {
    const int64_t items = count_items(x, axes);
    if (unrolls(x, axes)) return unroll(b, op, x, axes, items);
    const bool of_windows = lks_made_by(lks_made_by(x, LKS_OP_CAST) ? x->node->operands[0] : x, LKS_OP_UNFOLD);
    if (items > 1 && of_windows && (op == LKS_OP_ARGMAX || op == LKS_OP_ARGMIN)) return search_windows(b, op, x, axes);
    return lks_reduce(b, op, x, axes);
}

/* Along a CPU's vectors each piece also costs masks. */
static bool has_many_pieces(const lks_node *concat, const lks_pass_options *options) {
    const lks_type *type = &concat->results[0]->type;
    const bool masked = !options->target.has_gpu && concat->attrs.axis == type->rank - 1 &&
                        type->dims[type->rank - 1].offset >= (int64_t)LONG_PIECE * concat->operand_count;
    return concat->operand_count > (masked ? 2 : MAX_CONCAT_OPERANDS);
}

static lks_value *concat_by_updates(lks_builder *b, lks_value *const *pieces, int count, int axis, lks_type type) {
    lks_value *whole = lks_empty(b, type);
    lks_dim start = lks_fixed(0);
    for (int i = 0; i < count; i++) {
        whole = lks_emit(b, LKS_OP_UPDATE, whole, pieces[i], lks_size(b, start, LKS_I64), &(lks_attrs){.axis = axis});
        lks_dim_add(start, pieces[i]->type.dims[axis], &start);
    }
    return whole;
}

/* A product is made in f32 or f64, so that later passes may divide its sum. It widens its factors as it reads them. */
static lks_value *contract(lks_builder *b, const lks_node *node, lks_value *const *operands,
                           const lks_pass_options *options) {
    if (node->op == LKS_OP_DOT && options->target.library_products) return NULL;
    if (options->target.library_products) {
        lks_value *product = lks_conv_as_matrices(b, node, operands[0], operands[1]);
        if (product) return product;
    }
    if (node->op != LKS_OP_DOT && options->target.library_convolutions) {
        lks_value *by_library = lks_leave_conv(b, node, operands[0], operands[1], options);
        if (by_library) return by_library;
    }
    lks_value *first = operands[0], *second = operands[1];
    lks_value *result = NULL;
    switch ((lks_contraction_op)node->op) {
    case LKS_OP_DOT:
        result = lks_emit(b, LKS_OP_DOT, lks_widen(b, first), lks_widen(b, second), NULL, &node->attrs);
        break;
    case LKS_OP_CONV:
    case LKS_OP_CONV_WEIGHT: result = lks_expand_conv(b, node, first, second, !options->target.has_gpu); break;
    case LKS_OP_CONV_INPUT:
        result = lks_expand_transposed_conv(b, node, first, second, !options->target.has_gpu);
        break;
    }
    return lks_cast(b, result, operands[0]->type.dtype);
}

const lks_node *lks_product_before_bias(const lks_node *add, lks_dtype precision) {
    if (add->op != LKS_OP_ADD || !lks_is_half(precision)) return NULL;
    const lks_value *product = add->operands[0], *bias = add->operands[1];
    if (lks_made_by(product, LKS_OP_CAST)) product = product->node->operands[0];
    const bool matches = product->type.dtype == precision && product->node &&
                         lks_ops[product->node->op].op_class == LKS_CLASS_CONTRACTION &&
                         lks_made_by(bias, LKS_OP_BROADCAST) &&
                         (bias->type.dtype == LKS_F32 || bias->type.dtype == precision);
    return matches ? product->node : NULL;
}

/* NULL unless the product is one of ours. In exact mode `fix_orders` has done this. */
static lks_value *add_bias(lks_rewriter *r, const lks_node *add, lks_value *bias) {
    const lks_pass_options *options = r->context;
    const lks_node *product = options->keeps_bits ? NULL : lks_product_before_bias(add, options->precision);
    const lks_value *made = product ? lks_mapped(r, product->results[0]) : NULL;
    if (!made || !lks_made_by(made, LKS_OP_CAST)) return NULL;
    return lks_cast(&r->b, lks_binary(&r->b, LKS_OP_ADD, made->node->operands[0], lks_widen(&r->b, bias)),
                    bias->type.dtype);
}

static void normalise(lks_rewriter *r, const lks_node *node, lks_value **operands) {
    const lks_pass_options *options = r->context;
    const bool is_half = lks_is_half(operands[0]->type.dtype) || lks_is_widening(operands[0]);
    lks_value *results[3];
    for (int i = 0; i < node->operand_count; i++) operands[i] = lks_widen(&r->b, operands[i]);
    lks_expand_batch_norm(&r->b, operands, node->op == LKS_OP_CROSS_REPLICA_BATCH_NORM,
                          is_half && options->target.has_gpu && !options->keeps_bits, results);
    for (int i = 0; i < LKS_COUNT(results); i++)
        lks_bind(r, node->results[i], lks_cast(&r->b, results[i], node->results[i]->type.dtype));
}

static bool adds_in_memory(lks_op op) {
    return op == LKS_OP_SCATTER_ADD || op == LKS_OP_SCATTER_ALONG || op == LKS_OP_SPARSE_DOT_T;
}

/* The runtime sorts along the last axis. */
static lks_value *sort_last(lks_builder *b, const lks_node *node, lks_value *x) {
    const int axis = node->attrs.axis, last = x->type.rank - 1;
    lks_attrs attrs = node->attrs;
    attrs.axis = last;
    lks_value *order = lks_emit(b, node->op, lks_move_axis(b, x, axis, last), NULL, NULL, &attrs);
    return lks_move_axis(b, order, last, axis);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    lks_value **operands = lks_mapped_operands(r, node);
    switch ((lks_norm_op)(node->op == LKS_OP_CROSS_REPLICA_BATCH_NORM ? LKS_OP_BATCH_NORM : node->op)) {
    case LKS_OP_BATCH_NORM: normalise(r, node, operands); return true;
    }
    if (adds_in_memory(node->op)) { /* where a half type would be rounded after each addition */
        lks_copy_widened(r, node, LKS_F32);
        return true;
    }
    lks_builder *b = &r->b;
    const lks_op_class op_class = lks_ops[node->op].op_class;
    lks_value *result = NULL;
    if (op_class == LKS_CLASS_CONTRACTION) result = contract(b, node, operands, r->context);
    const bool has_order = node->op == LKS_OP_SUM && (node->attrs.step || node->attrs.flag);
    const lks_pass_options *options = r->context;
    if (op_class == LKS_CLASS_REDUCTION && options->target.has_gpu) result = pool_on_gpu(b, node, operands[0]);
    if (op_class == LKS_CLASS_REDUCTION && !has_order && !result)
        result = lks_expand_reduction(b, node->op, operands[0], node->attrs.axes);
    if (node->op == LKS_OP_ADD) result = add_bias(r, node, operands[1]);
    if (lks_is_sort(node)) result = sort_last(b, node, operands[0]);
    if (node->op == LKS_OP_CONCAT && has_many_pieces(node, r->context))
        result = concat_by_updates(b, operands, node->operand_count, node->attrs.axis, node->results[0]->type);
    if (result) lks_bind(r, node->results[0], result);
    return result != NULL;
}

lks_graph *lks_pass_expand(const lks_graph *graph, const lks_pass_options *options) {
    return lks_rewrite(graph, visit, (void *)options);
}
