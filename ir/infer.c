#include "ir/infer.h"

#include "ir/composite.h"

typedef struct {
    const lks_module *module;
    const lks_node *node;
    const lks_attrs *attrs;
    lks_types results;
} inference;

static const lks_type *operand(const inference *in, int position) {
    return &in->node->operands[position]->type;
}

static _Noreturn void refuse(const inference *in, const char *problem) {
    lks_arena *arena = in->module->arena;
    lks_text text = {.arena = arena};
    lks_append(&text, "%s(", lks_ops[in->node->op].text);
    for (int i = 0; i < in->node->operand_count; i++)
        lks_append(&text, "%s%s", i ? ", " : "", lks_type_text(arena, operand(in, i)));
    lks_raise_at(arena, in->node->where, "%s): %s", text.chars, problem);
}

static void require(const inference *in, bool holds, const char *problem) {
    if (!holds) refuse(in, problem);
}

static void require_sound(const inference *in, const lks_type *type) {
    require(in, type->rank >= 0 && type->rank <= LKS_MAX_RANK, "the result has too many axes; reshape to merge some");
    double count = 1;
    for (int i = 0; i < type->rank; i++) {
        const lks_dim dim = type->dims[i];
        require(in, dim.symbol ? dim.scale > 0 : dim.offset >= 0, "the result has a negative size");
        const double size = (double)dim.scale + (dim.offset < 0 ? -(double)dim.offset : (double)dim.offset);
        if (size > 1) count *= size;
    }
    require(in, count <= (double)LKS_MAX_ELEMENTS, "the result has more than 2^40 elements; make it smaller");
}

static void give(inference *in, lks_type type) {
    require_sound(in, &type);
    LKS_PUSH(in->module->arena, in->results, type);
}

static const lks_type *stated(const inference *in) {
    require_sound(in, &in->attrs->type);
    return &in->attrs->type;
}

static int axis_of(const inference *in, const lks_type *type) {
    require(in, in->attrs->axis >= 0 && in->attrs->axis < type->rank, "the axis is out of range");
    return in->attrs->axis;
}

static const lks_axes *rising_axes(const inference *in, int rank) {
    const lks_axes *axes = &in->attrs->axes;
    for (int i = 0; i < axes->count; i++)
        require(in, axes->at[i] > (i ? axes->at[i - 1] : -1) && axes->at[i] < rank,
                "the axes must rise within the rank");
    return axes;
}

static bool is_scalar(const lks_type *type, lks_dtype dtype) {
    return type->rank == 0 && type->dtype == dtype;
}

static void require_index(const inference *in, int position, bool scalar) {
    const lks_type *type = operand(in, position);
    require(in, type->dtype == LKS_I32 || type->dtype == LKS_I64, "an index must be i32 or i64");
    require(in, !scalar || type->rank == 0, "the start must be a scalar");
}

static void require_alike_but_for(const inference *in, const lks_type *a, const lks_type *b, int axis) {
    const lks_type resized = lks_with_dim(*b, axis, a->dims[axis]);
    require(in, lks_same_shape(a, &resized), "the shapes must agree on every other axis");
}

static void require_one_dtype(const inference *in, int count) {
    for (int i = 1; i < count; i++)
        require(in, operand(in, i)->dtype == operand(in, 0)->dtype, "the element types differ; cast one");
}

static void infer_stated(inference *in) {
    give(in, *stated(in));
}

static void infer_constant(inference *in) {
    require(in, lks_is_fixed(stated(in)) && in->attrs->data, "a constant needs a fixed shape and its elements");
    infer_stated(in);
}

static void infer_iota(inference *in) {
    axis_of(in, stated(in));
    infer_stated(in);
}

static void infer_counter(inference *in) {
    give(in, lks_scalar_type(in->node->op == LKS_OP_REPLICA_ID ? LKS_I32 : LKS_I64));
}

static void infer_uniform(inference *in) {
    require(in, is_scalar(operand(in, 0), LKS_I64) && is_scalar(operand(in, 1), LKS_I64), "it takes two i64 scalars");
    require(in, stated(in)->dtype == LKS_F32, "it gives f32");
    infer_stated(in);
}

static const lks_type *variable_type(const inference *in) {
    require(in, in->attrs->index >= 0 && in->attrs->index < in->module->variables.count, "there is no such variable");
    return &in->module->variables.items[in->attrs->index].type;
}

static void infer_load(inference *in) {
    give(in, *variable_type(in));
}

static void infer_store(inference *in) {
    require(in, lks_same_type(operand(in, 0), variable_type(in)), "the variable has another type");
}

static void infer_grad(inference *in) {
    require(in, in->node->operand_count > 0 && operand(in, 0)->rank == 0, "it needs a scalar to differentiate");
    for (int i = 1; i < in->node->operand_count; i++) {
        require(in, lks_is_float(operand(in, i)->dtype), "only floats have gradients");
        give(in, *operand(in, i));
    }
}

static void infer_jvp(inference *in) {
    require(in, lks_is_float(operand(in, 1)->dtype) && lks_same_type(operand(in, 1), operand(in, 2)),
            "the tangent must have the type of the float value that it moves");
    give(in, *operand(in, 0));
}

static void require_one_type(const inference *in) {
    require_one_dtype(in, in->node->operand_count);
    for (int i = 1; i < in->node->operand_count; i++)
        require(in, lks_same_shape(operand(in, 0), operand(in, i)), "the shapes differ");
}

static void infer_same(inference *in) {
    require_one_type(in);
    give(in, *operand(in, 0));
}

static void infer_test(inference *in) {
    require_one_type(in);
    give(in, lks_with_dtype(*operand(in, 0), LKS_BOOL));
}

static void infer_cast(inference *in) {
    give(in, lks_with_dtype(*operand(in, 0), in->attrs->dtype));
}

static void infer_bitcast(inference *in) {
    const lks_dtype dtype = in->attrs->dtype;
    require(in, dtype != LKS_BOOL && lks_dtype_bytes(dtype) == lks_dtype_bytes(operand(in, 0)->dtype),
            "it needs a number type of the same width");
    infer_cast(in);
}

static void infer_where(inference *in) {
    require(in, lks_same_shape(operand(in, 0), operand(in, 1)) && lks_same_type(operand(in, 1), operand(in, 2)),
            "the types differ");
    give(in, *operand(in, 1));
}

static void infer_broadcast(inference *in) {
    const lks_type *x = operand(in, 0), *result = stated(in);
    const lks_axes *axes = rising_axes(in, result->rank);
    require(in, axes->count == x->rank && x->dtype == result->dtype, "it needs a result axis for each operand axis");
    for (int i = 0; i < x->rank; i++)
        require(in, lks_dim_equal(x->dims[i], result->dims[axes->at[i]]), "a kept axis changes its size");
    infer_stated(in);
}

static void infer_reshape(inference *in) {
    require(in, operand(in, 0)->dtype == stated(in)->dtype && lks_same_count(operand(in, 0), stated(in)),
            "the result must hold as many elements, of the same type");
    infer_stated(in);
}

static void infer_transpose(inference *in) {
    const lks_type *x = operand(in, 0);
    const lks_axes *axes = &in->attrs->axes;
    require(in, axes->count == x->rank && lks_other_axes(axes, x->rank).count == 0, "it must name each axis once");
    lks_type result = *x;
    for (int i = 0; i < x->rank; i++) result.dims[i] = x->dims[axes->at[i]];
    give(in, result);
}

static void give_resized(inference *in) {
    give(in, lks_with_dim(*operand(in, 0), axis_of(in, operand(in, 0)), in->attrs->size));
}

static void require_steps(const inference *in) {
    const lks_attrs *attrs = in->attrs;
    require(in,
            attrs->step != 0 && attrs->step >= -LKS_MAX_ELEMENTS && attrs->step <= LKS_MAX_ELEMENTS &&
                attrs->start.offset >= -LKS_MAX_ELEMENTS && attrs->start.offset <= LKS_MAX_ELEMENTS,
            "the start or the step is out of range");
}

static void infer_slice(inference *in) {
    require_steps(in);
    const lks_attrs *attrs = in->attrs;
    const lks_dim whole = operand(in, 0)->dims[axis_of(in, operand(in, 0))];
    if (!whole.symbol && !attrs->start.symbol && !attrs->size.symbol && attrs->size.offset > 0) {
        const double first = (double)attrs->start.offset;
        const double last = first + ((double)attrs->size.offset - 1) * (double)attrs->step;
        require(in, first >= 0 && last >= 0 && first < (double)whole.offset && last < (double)whole.offset,
                "the slice reaches outside the axis");
    }
    give_resized(in);
}

static void infer_pad(inference *in) {
    require_steps(in);
    require(in, is_scalar(operand(in, 1), operand(in, 0)->dtype), "the fill must be a scalar of the same element type");
    give_resized(in);
}

static void infer_concat(inference *in) {
    require(in, in->node->operand_count > 0, "there is nothing to join");
    require_one_dtype(in, in->node->operand_count);
    lks_type result = *operand(in, 0);
    const int axis = axis_of(in, &result);
    for (int i = 1; i < in->node->operand_count; i++) {
        require_alike_but_for(in, &result, operand(in, i), axis);
        require(in, lks_dim_add(result.dims[axis], operand(in, i)->dims[axis], &result.dims[axis]),
                "the joined size mixes batch and local_batch");
    }
    give(in, result);
}

static void infer_dynamic_slice(inference *in) {
    require_index(in, 1, true);
    give_resized(in);
}

static lks_type taken_type(const inference *in, int ids_position) {
    require_index(in, ids_position, false);
    const lks_type *table = operand(in, 0);
    require(in, table->rank > 0, "a scalar has no rows");
    lks_type result = lks_with_dtype(*operand(in, ids_position), table->dtype);
    for (int i = 1; i < table->rank; i++) result = lks_insert_axis(result, result.rank, table->dims[i]);
    return result;
}

static void infer_take(inference *in) {
    give(in, taken_type(in, 1));
}

static void infer_take_along(inference *in) {
    require_index(in, 1, false);
    require_alike_but_for(in, operand(in, 0), operand(in, 1), axis_of(in, operand(in, 0)));
    give(in, lks_with_dtype(*operand(in, 1), operand(in, 0)->dtype));
}

/* How many windows of `size` fit on an axis. */
static int64_t window_count(const inference *in, lks_dim whole, lks_dim size) {
    const lks_attrs *attrs = in->attrs;
    require(in, !whole.symbol && !size.symbol, "windows need an axis of a fixed size");
    require(in, size.offset > 0 && attrs->step > 0 && attrs->dilation > 0, "size, step and dilation must be positive");
    require(in, whole.offset > 0 && size.offset - 1 <= (whole.offset - 1) / attrs->dilation,
            "the window is larger than the axis");
    return (whole.offset - 1 - (size.offset - 1) * attrs->dilation) / attrs->step + 1;
}

static void infer_unfold(inference *in) {
    const lks_type *x = operand(in, 0);
    const int axis = axis_of(in, x);
    const lks_dim count = lks_fixed(window_count(in, x->dims[axis], in->attrs->size));
    give(in, lks_insert_axis(lks_with_dim(*x, axis, count), axis + 1, in->attrs->size));
}

static void infer_fold(inference *in) {
    const lks_type *x = operand(in, 0);
    const int axis = axis_of(in, x);
    require(in, axis + 1 < x->rank && lks_dim_is(x->dims[axis], window_count(in, in->attrs->size, x->dims[axis + 1])),
            "the windows don't match the result");
    give(in, lks_with_dim(lks_remove_axis(*x, axis + 1), axis, in->attrs->size));
}

static void infer_update(inference *in) {
    require(in, in->node->operand_count > 2, "wrong number of operands");
    require_one_dtype(in, 2);
    lks_type slice = *operand(in, 0);
    for (int k = 2, axis = axis_of(in, &slice); k < in->node->operand_count; k++, axis++) {
        require_index(in, k, true);
        require(in, axis < slice.rank, "there are more starts than axes");
        slice.dims[axis] = operand(in, 1)->dims[axis];
    }
    require(in, lks_same_shape(&slice, operand(in, 1)), "the shapes must agree on every other axis");
    give(in, *operand(in, 0));
}

static void infer_scatter_add(inference *in) {
    const lks_type rows = taken_type(in, 2);
    require(in, lks_same_type(&rows, operand(in, 1)), "it needs one row of the table's type for each id");
    give(in, *operand(in, 0));
}

static void infer_scatter_set(inference *in) {
    require(in, operand(in, 2)->rank == 1, "the ids must have one axis");
    infer_scatter_add(in);
}

static void infer_scatter_along(inference *in) {
    require_one_dtype(in, 2);
    require_index(in, 2, false);
    require(in, lks_same_shape(operand(in, 1), operand(in, 2)), "it needs one value for each id");
    require_alike_but_for(in, operand(in, 0), operand(in, 1), axis_of(in, operand(in, 0)));
    give(in, *operand(in, 0));
}

static void infer_reduce(inference *in) {
    lks_type result = *operand(in, 0);
    const lks_axes *axes = rising_axes(in, result.rank);
    for (int i = axes->count; i-- > 0;) result = lks_remove_axis(result, axes->at[i]);
    const int64_t lanes = in->node->op == LKS_OP_SUM ? in->node->attrs.step : 0;
    require(in, lanes == 0 || lanes == 16, "a sum's step, its number of lanes, must be 0 or 16");
    if (in->node->op == LKS_OP_ARGMAX || in->node->op == LKS_OP_ARGMIN) result.dtype = LKS_I32;
    give(in, result);
}

static void infer_along(inference *in) {
    const lks_type *x = operand(in, 0);
    axis_of(in, x);
    give(in, lks_with_dtype(*x, in->node->op == LKS_OP_ARGSORT ? LKS_I32 : x->dtype));
}

static void infer_transform(inference *in) {
    enum { MOST_POINTS = 256 }; /* of the operand or the result along `axes`; a kernel has code for each */
    const lks_type *matrix = stated(in);
    lks_type x = *operand(in, 0);
    if (lks_is_half(x.dtype)) x.dtype = LKS_F32;
    require(in, matrix->rank == 2 && lks_is_fixed(matrix) && matrix->dtype == x.dtype && in->attrs->data,
            "it needs a matrix of the result's element type");
    const lks_axes *axes = rising_axes(in, x.rank);
    const int64_t rows = matrix->dims[0].offset, columns = matrix->dims[1].offset;
    int64_t points = 1;
    for (int i = 0; i < axes->count; i++) {
        require(in, lks_dim_is(x.dims[axes->at[i]], columns), "the matrix needs a column for each item");
        points *= rows > columns ? rows : columns;
        require(in, rows > 0 && points <= MOST_POINTS, "the matrix is empty or too large");
        x.dims[axes->at[i]] = lks_fixed(rows);
    }
    give(in, x);
}

static void infer_partial_argsort(inference *in) {
    const lks_dim start = in->attrs->start, size = in->attrs->size;
    require(in, !start.symbol && !size.symbol && start.offset >= 0 && start.offset <= INT32_MAX,
            "the start and the size must be fixed, and in range");
    give(in, lks_with_dim(lks_with_dtype(*operand(in, 0), LKS_I32), axis_of(in, operand(in, 0)), size));
}

static void infer_dot(inference *in) {
    enum { LABELS = 2 * LKS_MAX_RANK };
    require_one_dtype(in, 2);
    const int64_t run = in->attrs->step;
    require(in, run == 0 || run == 32 || run == 64 || run == 128 || run == 256,
            "a product's step, the length of its runs, must be 0, 32, 64, 128 or 256");
    lks_dim sizes[LABELS] = {0};
    unsigned sides[LABELS] = {0};
    for (int side = 0; side < 2; side++) {
        const lks_axes *labels = side ? &in->attrs->other_axes : &in->attrs->axes;
        const lks_type *x = operand(in, side);
        require(in, labels->count == x->rank, "it needs a label for each axis");
        for (int i = 0; i < x->rank; i++) {
            const int label = labels->at[i];
            require(in, label >= 0 && label < LABELS && lks_axes_find(labels, label) == i, "a label is repeated");
            require(in, !sides[label] || lks_dim_equal(sizes[label], x->dims[i]), "the inner sizes differ");
            sizes[label] = x->dims[i];
            sides[label] |= 1U << side;
        }
    }
    lks_type result = lks_scalar_type(operand(in, 0)->dtype);
    for (int label = 0; label < LABELS; label++) {
        const bool kept = label < in->attrs->rank;
        require(in, kept ? sides[label] != 0 : sides[label] == 0 || sides[label] == 3, "a label has no partner");
        if (kept) result = lks_insert_axis(result, result.rank, sizes[label]);
    }
    give(in, result);
}

static void infer_conv(inference *in) {
    const lks_op op = in->node->op;
    const lks_type *x = op == LKS_OP_CONV_INPUT ? stated(in) : operand(in, 0);
    const lks_type *w = op == LKS_OP_CONV_WEIGHT ? stated(in) : operand(in, 1);
    const lks_type *y = op == LKS_OP_CONV ? stated(in) : operand(in, op == LKS_OP_CONV_WEIGHT);
    const lks_window *window = &in->attrs->window;
    require(in, x->rank == 4 && w->rank == 4 && y->rank == 4, "images and filters have four axes");
    require(in, x->dtype == w->dtype && x->dtype == y->dtype, "the element types differ; cast one");
    require(in, lks_is_fixed(w) && lks_dim_equal(x->dims[0], y->dims[0]), "the image counts differ");
    for (int i = 1; i < 4; i++)
        require(in, !x->dims[i].symbol && !y->dims[i].symbol, "only an image's first axis may depend on batch");
    for (int i = 0; i < 2; i++)
        require(in,
                window->stride[i] > 0 && window->stride[i] <= INT32_MAX && window->dilation[i] > 0 &&
                    window->dilation[i] <= INT32_MAX && window->before[i] >= 0 && window->before[i] <= INT32_MAX &&
                    w->dims[i].offset > 0 && y->dims[i + 1].offset > 0,
                "a stride, dilation, padding or size is out of range");
    require(in,
            window->groups > 0 && w->dims[3].offset % window->groups == 0 && x->dims[3].offset % window->groups == 0 &&
                x->dims[3].offset / window->groups == w->dims[2].offset && y->dims[3].offset == w->dims[3].offset,
            "the channels don't match the filters");
    infer_stated(in);
}

static void infer_sparse(inference *in) {
    const lks_type *spans = operand(in, 0), *columns = operand(in, 1), *values = operand(in, 2);
    require(in,
            spans->dtype == LKS_I64 && spans->rank == 2 && lks_dim_is(spans->dims[1], 2) && columns->rank == 1 &&
                columns->dtype == LKS_I32 && columns->dims[0].symbol == LKS_ENTRIES && lks_same_shape(columns, values),
            "these are not the parts of a sparse matrix");
    lks_type result = {.dtype = values->dtype, .rank = 2, .dims = {spans->dims[0], in->attrs->size}};
    if (in->node->op != LKS_OP_SPARSE_DENSE) {
        const lks_type *dense = operand(in, 3);
        const bool widens = in->node->op == LKS_OP_SPARSE_DOT_T && lks_is_float(values->dtype) &&
                            lks_is_float(dense->dtype) &&
                            lks_dtype_bytes(dense->dtype) > lks_dtype_bytes(values->dtype);
        require(in, dense->rank == 2 && (dense->dtype == values->dtype || widens),
                "it needs a matrix of the same element type");
        result.dtype = dense->dtype;
        result.dims[1] = dense->dims[1];
        if (in->node->op == LKS_OP_SPARSE_DOT_T) {
            require(in, lks_dim_equal(dense->dims[0], spans->dims[0]), "the row counts differ");
            result.dims[0] = in->attrs->size;
        }
    }
    give(in, result);
}

static void infer_batch_norm(inference *in) {
    const lks_type *x = operand(in, 0), *gamma = operand(in, 1);
    require_one_dtype(in, 4);
    require(in,
            x->rank > 0 && gamma->rank == 1 && lks_dim_equal(gamma->dims[0], x->dims[x->rank - 1]) &&
                lks_same_type(gamma, operand(in, 2)) && operand(in, 3)->rank == 0,
            "gamma and beta need the size of the last axis, and eps is a scalar");
    give(in, *x);
    give(in, *gamma);
    give(in, *gamma);
}

static void infer_all_reduce(inference *in) {
    const lks_op reduction = in->attrs->reduction;
    require(in, reduction == LKS_OP_SUM || reduction == LKS_OP_MAX || reduction == LKS_OP_MIN,
            "it takes sum, max or min");
    for (int i = 0; i < in->node->operand_count; i++) {
        require(in, lks_op_accepts(reduction, operand(in, i)->dtype), "bool can't be summed; cast it");
        require(in, lks_find_axis(operand(in, i), LKS_LOCAL_BATCH) < 0,
                "the replicas hold different numbers of rows; reduce over local_batch first");
        give(in, *operand(in, i));
    }
}

static lks_type with_symbol(const inference *in, lks_type type, int axis, lks_symbol from, lks_symbol to) {
    require(in, type.dims[axis].symbol == from && type.dims[axis].offset == 0,
            lks_format(in->module->arena, "the axis must be a multiple of %s", lks_symbol_text(from)));
    type.dims[axis].symbol = to;
    return type;
}

static void infer_all_gather(inference *in) {
    for (int i = 0; i < in->node->operand_count; i++) {
        const lks_type *x = operand(in, i);
        const int axis = lks_find_axis(x, LKS_LOCAL_BATCH);
        const lks_type result = axis < 0 ? lks_insert_axis(*x, 0, lks_fixed(in->module->replicas))
                                         : with_symbol(in, *x, axis, LKS_LOCAL_BATCH, LKS_BATCH);
        require(in, lks_find_axis(&result, LKS_LOCAL_BATCH) < 0, "only one axis may be local");
        give(in, result);
    }
}

static void infer_local(inference *in) {
    const lks_type *x = operand(in, 0);
    const bool splits = in->node->op == LKS_OP_LOCAL;
    give(in, with_symbol(in, *x, axis_of(in, x), splits ? LKS_BATCH : LKS_LOCAL_BATCH,
                         splits ? LKS_LOCAL_BATCH : LKS_BATCH));
}

static void infer_branch(inference *in) {
    const lks_node *node = in->node;
    require(in, node->op == LKS_OP_FUSION || operand(in, 0)->rank == 0, "the condition must be a scalar");
    const lks_block *first = node->blocks[0], *last = node->blocks[node->block_count - 1];
    require(in, first->params.count + last->params.count == 0, "its blocks take no parameters");
    require(in, first->yields.count == last->yields.count, "the branches yield different numbers of values");
    for (int i = 0; i < first->yields.count; i++) {
        require(in, lks_same_type(&first->yields.items[i]->type, &last->yields.items[i]->type),
                "the branches yield different types");
        give(in, first->yields.items[i]->type);
    }
}

static void infer_loop(inference *in) {
    const lks_node *node = in->node;
    const lks_block *body = node->blocks[0];
    const int bounds = lks_loop_operands(node), extra = lks_loop_yields(node), carried = node->operand_count - bounds;
    require(in, carried >= 0 && body->params.count == carried + 1 && body->yields.count == carried + extra,
            "the block must take and yield each carried value");
    require(in, is_scalar(&body->params.items[0]->type, LKS_I32), "the counter must be an i32 scalar");
    require(in, in->attrs->step >= 0 && in->attrs->step <= INT32_MAX, "the step is out of range");
    for (int i = 0; i < bounds; i++)
        require(in, is_scalar(operand(in, i), extra ? LKS_BOOL : LKS_I32), "a bound or condition has the wrong type");
    require(in, !extra || is_scalar(&body->yields.items[0]->type, LKS_BOOL), "the condition must be a bool scalar");
    for (int i = 0; i < carried; i++) {
        const lks_type *type = operand(in, bounds + i);
        require(in,
                lks_same_type(type, &body->params.items[1 + i]->type) &&
                    lks_same_type(type, &body->yields.items[extra + i]->type),
                "a carried value changes its type");
        give(in, *type);
    }
}

static void infer_composite(inference *in) {
    const lks_block *body = in->attrs->composite->body->body;
    require(in, body->params.count == in->node->operand_count && body->yields.count > 0,
            "its body must take each operand, and yield something");
    for (int i = 0; i < body->params.count; i++)
        require(in, lks_same_type(operand(in, i), &body->params.items[i]->type), "its body takes other types");
    for (int i = 0; i < body->yields.count; i++) give(in, body->yields.items[i]->type);
}

static void (*const rules[LKS_OP_COUNT])(inference *) = {
#define LKS_OP(id, text, operands, op_class, accepts, attributes, shape_rule, traits) infer_##shape_rule,
#include "ir/ops.def"
};

lks_types lks_infer(const lks_module *module, const lks_node *node, lks_type *room) {
    inference in = {.module = module, .node = node, .attrs = &node->attrs, .results = {.items = room, .capacity = 1}};
    const lks_op_info *info = &lks_ops[node->op];
    require(&in, info->operand_count < 0 || info->operand_count == node->operand_count, "wrong number of operands");
    require(&in, node->block_count == (info->op_class == LKS_CLASS_CONTROL) + (node->op == LKS_OP_IF),
            "wrong number of blocks");
    require(&in, node->operand_count == 0 || lks_op_accepts(node->op, operand(&in, 0)->dtype),
            "it does not take this element type; cast it");
    rules[node->op](&in);
    return in.results;
}
