/* NumPy's broadcasting, made explicit. */
#include "frontend/elaborate/tensors.h"

/* The size at `axis` of a result of this rank. */
static lks_dim aligned_dim(const lks_type *type, int rank, int axis) {
    const int own = axis - (rank - type->rank);
    return own < 0 ? lks_fixed(1) : type->dims[own];
}

static bool follows_batch(lks_dim dim) {
    return dim.symbol && !lks_is_named(dim.symbol);
}

static int count_batch_axes(const lks_type *type) {
    int count = 0;
    for (int i = 0; i < type->rank; i++) count += follows_batch(type->dims[i]);
    return count;
}

/* [batch, 1] - [batch] is nearly always a slip, and would cost batch * batch. */
static bool adds_batch_axis(const lks_type *longer, const lks_type *shorter) {
    if (shorter->rank >= longer->rank || count_batch_axes(longer) == 0) return false;
    for (int axis = 0; axis < longer->rank; axis++)
        if (follows_batch(aligned_dim(shorter, longer->rank, axis)) && !follows_batch(longer->dims[axis])) return true;
    return false;
}

/* Gives the axis of the result at which they clash, or -1. */
static int merge_shapes(const lks_type *a, const lks_type *b, lks_type *result) {
    *result = (lks_type){.dtype = a->dtype, .rank = a->rank > b->rank ? a->rank : b->rank};
    for (int axis = result->rank; axis-- > 0;) {
        const lks_dim first = aligned_dim(a, result->rank, axis), second = aligned_dim(b, result->rank, axis);
        if (!lks_dim_equal(first, second) && !lks_dim_is(first, 1) && !lks_dim_is(second, 1)) return axis;
        result->dims[axis] = lks_dim_is(first, 1) ? second : first;
    }
    return -1;
}

/* Errors show the `whole` types, of which `a` and `b` may be the leading axes. */
static lks_type broadcast_pair(lks_elaborator *e, const lks_type *a, const lks_type *b, const lks_type *whole_a,
                               const lks_type *whole_b) {
    lks_type result;
    const int clash = merge_shapes(a, b, &result);
    if (clash >= 0)
        lks_reject(e,
                   "%s and %s don't broadcast: lined up from the last axis, %s meets %s; make those sizes equal, or "
                   "add an axis as in y[:, None]",
                   lks_type_text(e->arena, whole_a), lks_type_text(e->arena, whole_b),
                   lks_dim_text(e->arena, aligned_dim(a, result.rank, clash)),
                   lks_dim_text(e->arena, aligned_dim(b, result.rank, clash)));
    if (adds_batch_axis(a, b) || adds_batch_axis(b, a))
        lks_reject(e,
                   "broadcasting %s with %s would make a second batch axis; write y[:, None] to pair each row with "
                   "its own, or y[None] to pair it with every row",
                   lks_type_text(e->arena, whole_a), lks_type_text(e->arena, whole_b));
    return result;
}

/* The axes that broadcasting to `shape` keeps, as axes of `shape`; `x` loses the others, which have size 1. */
static lks_axes drop_stretched(lks_elaborator *e, lks_value **x, int count, const lks_type *shape) {
    lks_axes kept = {0};
    lks_type squeezed = (*x)->type;
    for (int i = 0; i < count; i++) {
        const int axis = shape->rank - count + i;
        if (lks_dim_equal((*x)->type.dims[i], shape->dims[axis]))
            kept.at[kept.count++] = axis;
        else
            squeezed = lks_remove_axis(squeezed, kept.count);
    }
    *x = lks_reshape(&e->b, *x, squeezed);
    return kept;
}

lks_value *lks_byte_range(lks_elaborator *e, lks_value *x, const lks_type *shape, const char *what) {
    lks_type merged;
    if (merge_shapes(&x->type, shape, &merged) >= 0 || !lks_same_shape(&merged, shape)) {
        const lks_type wanted = lks_with_dtype(*shape, x->type.dtype);
        lks_reject(e, "%s is %s, which does not broadcast to %s; give it that shape", what, lks_type_of(e, x),
                   lks_type_text(e->arena, &wanted));
    }
    const lks_axes kept = drop_stretched(e, &x, x->type.rank, shape);
    return lks_broadcast(&e->b, x, *shape, kept);
}

void lks_byte_range_together(lks_elaborator *e, lks_value **values, int count) {
    lks_type shape = values[0]->type;
    for (int i = 1; i < count; i++)
        if (values[i]->type.rank > shape.rank) shape = values[i]->type;
    for (int i = 0; i < count; i++) {
        const lks_type *own = &values[i]->type;
        shape = i ? broadcast_pair(e, &shape, own, &shape, own) : broadcast_pair(e, own, &shape, own, &shape);
    }
    for (int i = 0; i < count; i++) values[i] = lks_byte_range(e, values[i], &shape, "an operand");
}

static void require_inner_sizes(lks_elaborator *e, const lks_type *a, const lks_type *b) {
    const char *left = lks_type_text(e->arena, a), *right = lks_type_text(e->arena, b);
    if (a->rank == 0 || b->rank == 0)
        lks_reject(e, "%s @ %s: a scalar is not a matrix; multiply with `*`", left, right);
    const lks_dim columns = a->dims[a->rank - 1], rows = b->dims[b->rank > 1 ? b->rank - 2 : 0];
    if (!lks_dim_equal(columns, rows))
        lks_reject(e, "%s @ %s: the inner sizes %s and %s differ; make them equal, or transpose one side", left, right,
                   lks_dim_text(e->arena, columns), lks_dim_text(e->arena, rows));
    if (a->dtype == LKS_BOOL) lks_reject(e, "`@` takes numbers, not %s; cast it, as in f32(x)", left);
}

static lks_value *sparse_matmul(lks_elaborator *e, lks_object sparse, lks_object dense) {
    const lks_type type = lks_object_type(e, sparse);
    lks_value *operands[LKS_SPARSE_PARTS + 1], *w = lks_coerce(e, dense, type.dtype);
    require_inner_sizes(e, &type, &w->type);
    if (w->type.rank > 2)
        lks_reject(e, "a sparse input multiplies a matrix or a vector, not %s; reshape it", lks_type_of(e, w));
    const bool vector = w->type.rank == 1;
    lks_sparse_parts(e, sparse.index, operands);
    operands[LKS_SPARSE_PARTS] = vector ? lks_reshape(&e->b, w, lks_insert_axis(w->type, 1, lks_fixed(1))) : w;
    lks_value *product = lks_emit_node(&e->b, LKS_OP_SPARSE_DOT, operands, LKS_COUNT(operands), NULL)->results[0];
    return vector ? lks_reshape(&e->b, product, lks_remove_axis(product->type, 1)) : product;
}

static lks_type leading_axes(lks_type type) {
    type.rank = type.rank > 2 ? type.rank - 2 : 0;
    return type;
}

lks_value *lks_matmul(lks_elaborator *e, lks_object a, lks_object b) {
    if (a.kind == LKS_KIND_SPARSE) return sparse_matmul(e, a, b);
    const lks_dtype dtype = lks_common_dtype(e, (lks_object[]){a, b}, 2);
    lks_value *x = lks_coerce(e, a, dtype), *y = lks_coerce(e, b, dtype);
    require_inner_sizes(e, &x->type, &y->type);
    const lks_type x_stack = leading_axes(x->type), y_stack = leading_axes(y->type);
    const lks_type stack = broadcast_pair(e, &x_stack, &y_stack, &x->type, &y->type);
    const bool has_rows = x->type.rank > 1, has_columns = y->type.rank > 1;
    const int rank = stack.rank + has_rows + has_columns;
    lks_axes x_labels = drop_stretched(e, &x, x_stack.rank, &stack);
    lks_axes y_labels = drop_stretched(e, &y, y_stack.rank, &stack);
    if (has_rows) x_labels.at[x_labels.count++] = stack.rank;
    x_labels.at[x_labels.count++] = rank;
    y_labels.at[y_labels.count++] = rank;
    if (has_columns) y_labels.at[y_labels.count++] = rank - 1;
    return lks_dot(&e->b, x, x_labels, y, y_labels, rank);
}
