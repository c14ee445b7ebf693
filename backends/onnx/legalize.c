/* Rewrites the ops that ONNX lacks as those that it has, and a few others into forms that its runtimes are fast at. */
#include "backends/onnx/rules.h"

#include "ir/rewrite.h"
#include "passes/lower/expand.h"

enum { MOST_SLICES = 16 }; /* of a window that is reduced one position at a time; chosen, not tuned */

void lks_onnx_not_legal(lks_onnx_writer *w, const lks_node *node) {
    lks_raise(w->arena, LKS_INTERNAL, "a bug in Lockstep: a %s has reached the ONNX writer", lks_ops[node->op].text);
}

static lks_value *scaled(lks_builder *b, lks_value *x, int64_t factor) {
    return lks_binary(b, LKS_OP_MUL, x, lks_integer(b, x->type.dtype, factor));
}

static lks_value *length_of(lks_builder *b, const lks_type *type, int axis) {
    return lks_count(b, type, lks_axis_range(axis, axis + 1), LKS_I64);
}

static lks_value *take_on(lks_builder *b, lks_value *x, int axis, lks_value *ids) {
    x = lks_emit(b, LKS_OP_TAKE, lks_move_axis(b, x, axis, 0), ids, NULL, NULL);
    for (int i = ids->type.rank; i-- > 0;) x = lks_move_axis(b, x, i, axis + i);
    return x;
}

/* ---- Windows ---- */

/* Where on the whole axis each item of each window lies. */
static lks_value *window_places(lks_builder *b, const lks_attrs *attrs, const lks_type *windows) {
    const lks_type type = {LKS_I64, 2, {windows->dims[attrs->axis], windows->dims[attrs->axis + 1]}};
    return lks_binary(b, LKS_OP_ADD, scaled(b, lks_iota(b, type, 0), attrs->step),
                      scaled(b, lks_iota(b, type, 1), attrs->dilation));
}

static lks_value *fold(lks_builder *b, const lks_node *node, lks_value *x) {
    const int axis = node->attrs.axis;
    lks_value *zeros = lks_move_axis(b, lks_full(b, node->results[0]->type, 0), axis, 0);
    lks_value *rows = lks_move_axis(b, lks_move_axis(b, x, axis, 0), axis + 1, 1);
    return lks_move_axis(
        b, lks_emit(b, LKS_OP_SCATTER_ADD, zeros, rows, window_places(b, &node->attrs, &x->type), NULL), 0, axis);
}

static bool pools(lks_op op, const lks_value *x, const lks_axes *axes) {
    if (!lks_made_by(x, LKS_OP_UNFOLD) || (op == LKS_OP_SUM && lks_is_half(x->type.dtype))) return false;
    const lks_attrs *window = &x->node->attrs;
    return window->size.offset <= MOST_SLICES && lks_axes_find(axes, window->axis) < 0 &&
           lks_axes_find(axes, window->axis + 1) >= 0;
}

/* One axis after the other, by strided slices. MaxPool would lose a NaN. */
static lks_value *pool(lks_builder *b, lks_op op, lks_value *x, lks_axes axes) {
    if (!pools(op, x, &axes)) return lks_reduce(b, op, x, axes);
    const lks_attrs *window = &x->node->attrs;
    lks_axes others = {0};
    int axis = window->axis;
    for (int i = 0; i < axes.count; i++) {
        if (axes.at[i] != window->axis + 1) others.at[others.count++] = axes.at[i] - (axes.at[i] > window->axis);
        axis -= axes.at[i] < window->axis;
    }
    const lks_op combine = op == LKS_OP_SUM ? LKS_OP_ADD : op == LKS_OP_MAX ? LKS_OP_MAXIMUM : LKS_OP_MINIMUM;
    lks_value *whole = pool(b, op, x->node->operands[0], others), *total = NULL;
    for (int64_t k = 0; k < window->size.offset; k++) {
        lks_value *part =
            lks_slice(b, whole, axis, lks_fixed(k * window->dilation), x->type.dims[window->axis], window->step);
        total = total ? lks_binary(b, combine, total, part) : part;
    }
    return total;
}

/* ---- Padding ---- */

static bool only_adds_edges(const lks_node *pad) {
    const lks_attrs *attrs = &pad->attrs;
    const lks_dim from = pad->operands[0]->type.dims[attrs->axis], to = attrs->size;
    return attrs->step == 1 && !attrs->start.symbol && from.symbol == to.symbol && from.scale == to.scale &&
           from.offset >= 0 && attrs->start.offset >= 0 && to.offset >= attrs->start.offset + from.offset;
}

/* Each item comes from x, or else from one more at its end that has the fill. */
static lks_value *pad_by_taking(lks_builder *b, const lks_attrs *attrs, lks_value *x, lks_value *fill) {
    lks_value *count = length_of(b, &x->type, attrs->axis), *step = lks_integer(b, LKS_I64, attrs->step);
    lks_value *place = lks_iota(b, (lks_type){LKS_I64, 1, {attrs->size}}, 0);
    place = lks_binary(b, LKS_OP_SUB, place, lks_size(b, attrs->start, LKS_I64));
    lks_value *item = lks_binary(b, LKS_OP_FLOOR_DIV, place, step);
    lks_value *met = lks_binary(b, LKS_OP_AND, lks_binary(b, LKS_OP_EQ, scaled(b, item, attrs->step), place),
                                lks_with_number(b, LKS_OP_GE, item, 0));
    lks_value *const pieces[] = {x, lks_splat(b, fill, lks_with_dim(x->type, attrs->axis, lks_fixed(1)))};
    lks_value *table =
        lks_emit_node(b, LKS_OP_CONCAT, pieces, LKS_COUNT(pieces), &(lks_attrs){.axis = attrs->axis})->results[0];
    return take_on(b, table, attrs->axis, lks_where(b, met, lks_binary(b, LKS_OP_MINIMUM, item, count), count));
}

/* ---- Reductions ---- */

/* ArgMax takes one axis. The least position of an extreme over several. */
static lks_value *search(lks_builder *b, lks_op op, lks_value *x, lks_axes axes) {
    const lks_type type = lks_with_dtype(x->type, LKS_I32);
    lks_value *best = lks_reduce(b, op == LKS_OP_ARGMAX ? LKS_OP_MAX : LKS_OP_MIN, x, axes);
    lks_value *hit = lks_binary(b, LKS_OP_EQ, x, lks_broadcast(b, best, type, lks_other_axes(&axes, type.rank)));
    if (lks_is_float(x->type.dtype)) hit = lks_binary(b, LKS_OP_OR, hit, lks_unary(b, LKS_OP_ISNAN, x));
    lks_value *position = lks_full(b, type, 0);
    for (int i = 0; i < axes.count; i++) {
        position = lks_binary(b, LKS_OP_MUL, position, lks_cast(b, length_of(b, &type, axes.at[i]), LKS_I32));
        position = lks_binary(b, LKS_OP_ADD, position, lks_iota(b, type, axes.at[i]));
    }
    return lks_reduce(b, LKS_OP_MIN, lks_where(b, hit, position, lks_integer(b, LKS_I32, INT32_MAX)), axes);
}

/* Undoes what `simplify` makes of the product of a matrix and a vector, which only pays where kernels fuse. */
static lks_value *as_product(lks_builder *b, lks_value *terms, lks_axes axes) {
    if (!lks_made_by(terms, LKS_OP_MUL) || axes.count != 1 || lks_is_half(terms->type.dtype)) return NULL;
    const int rank = terms->type.rank, summed = axes.at[0];
    lks_value *factors[2];
    lks_axes labels[2];
    for (int i = 0; i < 2; i++) {
        factors[i] = terms->node->operands[i];
        labels[i] = lks_made_by(factors[i], LKS_OP_BROADCAST) ? factors[i]->node->attrs.axes : lks_axis_range(0, rank);
        if (labels[i].count < rank) factors[i] = factors[i]->node->operands[0];
        if (lks_axes_find(&labels[i], summed) < 0) return NULL;
        for (int *label = labels[i].at; label < labels[i].at + labels[i].count; label++)
            *label = *label == summed ? rank - 1 : *label - (*label > summed);
    }
    if ((labels[0].count == rank) == (labels[1].count == rank)) return NULL;
    return lks_dot(b, factors[0], labels[0], factors[1], labels[1], rank - 1);
}

/* ONNX Runtime's ReduceSum adds integers as floats, which neither wraps nor keeps 64 bits. */
static lks_value *sum_integers(lks_builder *b, lks_value *x, lks_axes axes) {
    for (int i = axes.count; i-- > 0;) {
        const int last = x->type.rank - 1;
        lks_value *ones = lks_full(b, (lks_type){x->type.dtype, 1, {x->type.dims[axes.at[i]]}}, 1);
        x = lks_dot(b, lks_move_axis(b, x, axes.at[i], last), lks_axis_range(0, last + 1), ones, (lks_axes){1, {last}},
                    last);
    }
    return x;
}

static lks_value *reduce(lks_builder *b, lks_op op, lks_value *x, lks_axes axes) {
    if (op == LKS_OP_ARGMAX || op == LKS_OP_ARGMIN) return axes.count == 1 ? NULL : search(b, op, x, axes);
    if (axes.count == 0 || pools(op, x, &axes)) return pool(b, op, x, axes);
    if (op != LKS_OP_SUM) return NULL;
    return lks_is_float(x->type.dtype) ? as_product(b, x, axes) : sum_integers(b, x, axes);
}

/* ---- Arithmetic ---- */

/* Pow goes by way of floats. This squares and multiplies once for each bit of the exponent. */
static lks_value *integer_power(lks_builder *b, lks_value *base, lks_value *exponent) {
    const lks_type type = base->type;
    lks_value *const start[] = {lks_integer(b, LKS_I32, 0),
                                lks_integer(b, LKS_I32, 8 * (int64_t)lks_dtype_bytes(type.dtype)), lks_full(b, type, 1),
                                base, exponent};
    lks_block *body = lks_begin_block(b);
    lks_param(b, lks_scalar_type(LKS_I32));
    lks_value *power = lks_param(b, type), *square = lks_param(b, type), *bits = lks_param(b, type);
    lks_value *odd = lks_cast(b, lks_with_number(b, LKS_OP_MOD, bits, 2), LKS_BOOL);
    lks_yield(b, lks_where(b, odd, lks_binary(b, LKS_OP_MUL, power, square), power));
    lks_yield(b, lks_binary(b, LKS_OP_MUL, square, square));
    lks_yield(b, lks_with_number(b, LKS_OP_FLOOR_DIV, bits, 2));
    lks_end_block(b);
    power = lks_emit_control(b, LKS_OP_FOR, start, LKS_COUNT(start), body, NULL)->results[0];
    lks_value *fraction = lks_binary(b, LKS_OP_AND, lks_with_number(b, LKS_OP_LT, exponent, 0),
                                     lks_with_number(b, LKS_OP_NE, lks_unary(b, LKS_OP_ABS, base), 1));
    return lks_where(b, fraction, lks_full(b, type, 0), power);
}

/* Runtimes fold an Add after a Conv into its bias, but not the Sub that a batch norm starts with. */
static lks_value *subtract_by_adding(lks_builder *b, lks_value *x, lks_value *y) {
    if (!lks_made_by(y, LKS_OP_BROADCAST) || !lks_made_by(y->node->operands[0], LKS_OP_LOAD)) return NULL;
    return lks_binary(b, LKS_OP_ADD, x, lks_unary(b, LKS_OP_NEG, y));
}

/* ONNX does not say which of equal ids wins. So each row of the table finds its last writer, counted from 1. */
static lks_value *set_by_taking(lks_builder *b, lks_value *table, lks_value *rows, lks_value *ids) {
    lks_dim count = ids->type.dims[0];
    lks_value *order = lks_emit(b, LKS_OP_ARGSORT, ids, NULL, NULL, NULL), *sorted = lks_take_rows(b, ids, order);
    lks_value *is_last = lks_binary(b, LKS_OP_NE, sorted, lks_pad(b, sorted, -1, 0, lks_fixed(-1), count, 1));
    lks_value *numbers = lks_where(b, is_last, lks_with_number(b, LKS_OP_ADD, order, 1), lks_number(b, LKS_I32, 0));
    lks_value *none = lks_full(b, (lks_type){LKS_I32, 1, {table->type.dims[0]}}, 0);
    lks_value *writers = lks_emit(b, LKS_OP_SCATTER_ADD, none, numbers, sorted, NULL);
    count.offset++;
    lks_value *written = lks_take_rows(b, lks_pad(b, rows, 0, 0, lks_fixed(1), count, 1), writers);
    lks_value *is_written = lks_with_number(b, LKS_OP_GT, writers, 0);
    return lks_where(b, lks_broadcast(b, is_written, table->type, lks_axis_range(0, 1)), written, table);
}

static lks_value *cut_from_argsort(lks_builder *b, const lks_attrs *attrs, lks_value *x) {
    lks_value *order =
        lks_emit(b, LKS_OP_ARGSORT, x, NULL, NULL, &(lks_attrs){.axis = attrs->axis, .flag = attrs->flag});
    return lks_pad(b, order, 0, attrs->axis, lks_fixed(-attrs->start.offset), attrs->size, 1);
}

/* NULL if the node stays. */
static lks_value *replacement(lks_builder *b, const lks_node *node, lks_value *const *x) {
    const lks_attrs *attrs = &node->attrs;
    if (lks_ops[node->op].op_class == LKS_CLASS_REDUCTION) return reduce(b, node->op, x[0], attrs->axes);
    if (lks_is_conv(node) && !lks_onnx_convolves(node))
        return node->op == LKS_OP_CONV_INPUT && attrs->type.dtype == LKS_F64
                   ? lks_expand_transposed_conv(b, node, x[0], x[1], false)
                   : lks_cast(b, lks_expand_conv(b, node, x[0], x[1], false), attrs->type.dtype);
    switch (node->op) {
    case LKS_OP_FOLD: return fold(b, node, x[0]);
    case LKS_OP_SCATTER_SET: return set_by_taking(b, x[0], x[1], x[2]);
    case LKS_OP_PARTIAL_ARGSORT: return cut_from_argsort(b, attrs, x[0]);
    case LKS_OP_PAD: return only_adds_edges(node) ? NULL : pad_by_taking(b, attrs, x[0], x[1]);
    case LKS_OP_POW: return lks_is_float(x[0]->type.dtype) ? NULL : integer_power(b, x[0], x[1]);
    case LKS_OP_SUB: return subtract_by_adding(b, x[0], x[1]);
    default: return NULL;
    }
}

static void normalise(lks_rewriter *r, const lks_node *node, lks_value **operands) {
    lks_value *results[3];
    for (int i = 0; i < node->operand_count; i++) operands[i] = lks_widen(&r->b, operands[i]);
    lks_expand_batch_norm(&r->b, operands, false, false, results);
    for (int i = 0; i < LKS_COUNT(results); i++)
        lks_bind(r, node->results[i], lks_cast(&r->b, results[i], node->results[i]->type.dtype));
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    bool *changed = r->context;
    lks_value **operands = lks_mapped_operands(r, node);
    switch ((lks_norm_op)node->op) {
    case LKS_OP_BATCH_NORM: normalise(r, node, operands); return *changed = true;
    }
    lks_value *result = replacement(&r->b, node, operands);
    if (result) lks_bind(r, node->results[0], result);
    *changed |= result != NULL;
    return result != NULL;
}

static bool gather_windows(lks_rewriter *r, const lks_node *node) {
    if (node->op != LKS_OP_UNFOLD) return false;
    lks_value *places = window_places(&r->b, &node->attrs, &node->results[0]->type);
    lks_bind(r, node->results[0], take_on(&r->b, lks_mapped(r, node->operands[0]), node->attrs.axis, places));
    return true;
}

/* A replacement may need replacing in its turn. Windows go last, since pooling looks for them. */
lks_graph *lks_onnx_legalize(const lks_graph *graph) {
    for (bool changed = true; changed;) {
        changed = false;
        graph = lks_rewrite(graph, visit, &changed);
    }
    return lks_pass_remove_dead(lks_rewrite(graph, gather_windows, NULL), NULL);
}
