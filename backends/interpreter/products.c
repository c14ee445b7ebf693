/* Dense, convolutional and sparse products. */
#include "backends/interpreter/evaluation.h"

/* sums += scale * row. */
static void add_scaled(bool real, lks_wide *restrict sums, lks_wide scale, const lks_wide *restrict row,
                       int64_t count) {
    if (real)
        for (int64_t i = 0; i < count; i++) sums[i].real += scale.real * row[i].real;
    else
        for (int64_t i = 0; i < count; i++)
            sums[i].whole = (int64_t)((uint64_t)sums[i].whole + (uint64_t)scale.whole * (uint64_t)row[i].whole);
}

/* Any dot is a stack of matrix products, once its labels are sorted into these groups. */
typedef enum { STACKED, ROWS, COLUMNS, SUMMED } label_group;

static label_group group_of(const lks_attrs *attrs, int label) {
    if (label >= attrs->rank) return SUMMED;
    if (lks_axes_find(&attrs->other_axes, label) < 0) return ROWS;
    return lks_axes_find(&attrs->axes, label) < 0 ? COLUMNS : STACKED;
}

typedef struct {
    lks_strided view;
    int64_t spans[3];
} matrix_stack;

static matrix_stack as_matrices(const lks_attrs *attrs, const lks_strided *x, const lks_axes *labels, label_group down,
                                label_group across) {
    const label_group groups[] = {STACKED, down, across};
    matrix_stack stack = {0};
    lks_axes order = {0};
    int ends[4] = {0};
    for (int g = 0; g < 3; g++) {
        for (int label = 0; label < 2 * LKS_MAX_RANK; label++) {
            const int axis = lks_axes_find(labels, label);
            if (axis >= 0 && group_of(attrs, label) == groups[g]) order.at[order.count++] = axis;
        }
        ends[g + 1] = order.count;
    }
    stack.view = lks_strided_permute(x, &order);
    for (int g = 0; g < 3; g++) stack.spans[g] = lks_strided_span(&stack.view, ends[g], ends[g + 1]);
    return stack;
}

static void dot(lks_evaluation *e) {
    enum { ROWS_AT_ONCE = 16 }; /* they share each cached row of the second matrix; chosen, not tuned */
    const lks_attrs *attrs = &e->node->attrs;
    const lks_strided x = lks_eval_operand(e, 0), y = lks_eval_operand(e, 1), result = lks_eval_result(e, 0);
    const lks_axes result_labels = lks_axis_range(0, result.rank);
    const matrix_stack left = as_matrices(attrs, &x, &attrs->axes, ROWS, SUMMED);
    const matrix_stack right = as_matrices(attrs, &y, &attrs->other_axes, SUMMED, COLUMNS);
    const matrix_stack product = as_matrices(attrs, &result, &result_labels, ROWS, COLUMNS);
    const int64_t rows = left.spans[1], depth = left.spans[2], columns = right.spans[2];
    const lks_wide *a = lks_strided_widen(e->heap, &left.view), *b = lks_strided_widen(e->heap, &right.view);
    lks_wide *sums = lks_heap_scratch(e->heap, lks_strided_count(&result), sizeof *sums);
    const bool real = lks_is_float(x.dtype);
    for (int64_t s = 0; s < product.spans[0]; s++) {
        const int64_t end = (s + 1) * rows;
        for (int64_t first = s * rows; first < end; first += ROWS_AT_ONCE)
            for (int64_t k = 0; k < depth; k++)
                for (int64_t i = first; i < end && i < first + ROWS_AT_ONCE; i++)
                    add_scaled(real, sums + i * columns, a[i * depth + k], b + (s * depth + k) * columns, columns);
    }
    lks_strided_narrow(e->heap, &product.view, sums);
}

/* The three tensors of a convolution, of which the op sums up one from the other two. */
enum { IMAGE, FILTER, OUTPUT };

typedef struct {
    const lks_window *window;
    int unknown;
    lks_strided views[3];
    lks_wide *numbers[3];
    lks_wide *padding; /* a pixel outside the image */
} convolution;

/* The terms that link one pixel of the image, one tap of the filter and one pixel of the output. */
static void add_tap(const convolution *c, lks_wide *pixel, lks_wide *tap, lks_wide *output) {
    const int64_t inputs = c->views[FILTER].dims[2], outputs = c->views[FILTER].dims[3];
    const int64_t width = outputs / c->window->groups;
    for (int64_t group = 0; group < c->window->groups; group++)
        for (int64_t i = 0; i < inputs; i++) {
            lks_wide *x = pixel + group * inputs + i, *w = tap + i * outputs + group * width;
            lks_wide *y = output + group * width;
            if (c->unknown == OUTPUT) add_scaled(true, y, *x, w, width);
            if (c->unknown == FILTER) add_scaled(true, w, *x, y, width);
            if (c->unknown != IMAGE) continue;
            double sum = x->real;
            for (int64_t o = 0; o < width; o++) sum += y[o].real * w[o].real;
            x->real = sum;
        }
}

static lks_wide *pixel_at(const convolution *c, int tensor, int64_t first, int64_t second, int64_t third) {
    const int64_t *strides = c->views[tensor].strides;
    return c->numbers[tensor] + first * strides[0] + second * strides[1] + third * strides[2];
}

static void add_window(const convolution *c, int64_t image, int64_t i, int64_t j) {
    const lks_window *window = c->window;
    const int64_t *image_dims = c->views[IMAGE].dims, *filter_dims = c->views[FILTER].dims;
    for (int64_t h = 0; h < filter_dims[0]; h++)
        for (int64_t w = 0; w < filter_dims[1]; w++) {
            const int64_t row = i * window->stride[0] + h * window->dilation[0] - window->before[0];
            const int64_t column = j * window->stride[1] + w * window->dilation[1] - window->before[1];
            const bool inside = row >= 0 && row < image_dims[1] && column >= 0 && column < image_dims[2];
            add_tap(c, inside ? pixel_at(c, IMAGE, image, row, column) : c->padding, pixel_at(c, FILTER, h, w, 0),
                    pixel_at(c, OUTPUT, image, i, j));
        }
}

static void convolve(lks_evaluation *e, int unknown, int first, int second) {
    convolution c = {.window = &e->node->attrs.window, .unknown = unknown};
    c.views[unknown] = lks_eval_result(e, 0);
    c.views[first] = lks_eval_operand(e, 0);
    c.views[second] = lks_eval_operand(e, 1);
    c.numbers[unknown] = lks_heap_scratch(e->heap, lks_strided_count(&c.views[unknown]), sizeof(lks_wide));
    c.numbers[first] = lks_strided_widen(e->heap, &c.views[first]);
    c.numbers[second] = lks_strided_widen(e->heap, &c.views[second]);
    c.padding = lks_heap_scratch(e->heap, c.views[IMAGE].dims[3], sizeof(lks_wide));
    const int64_t *dims = c.views[OUTPUT].dims;
    for (int64_t image = 0; image < dims[0]; image++)
        for (int64_t i = 0; i < dims[1]; i++)
            for (int64_t j = 0; j < dims[2]; j++) add_window(&c, image, i, j);
    lks_strided_narrow(e->heap, &c.views[unknown], c.numbers[unknown]);
}

void lks_eval_contraction(lks_evaluation *e) {
    switch ((lks_contraction_op)e->node->op) {
    case LKS_OP_DOT: dot(e); break;
    case LKS_OP_CONV: convolve(e, OUTPUT, IMAGE, FILTER); break;
    case LKS_OP_CONV_INPUT: convolve(e, IMAGE, OUTPUT, FILTER); break;
    case LKS_OP_CONV_WEIGHT: convolve(e, FILTER, IMAGE, OUTPUT); break;
    }
}

typedef struct {
    lks_strided dense, result;
    lks_wide *sums, *dense_row;
} sparse_product;

/* Adds `value` times row `from` of the dense operand to row `to` of the result. */
static void add_row(const sparse_product *p, int64_t to, int64_t from, lks_wide value) {
    const int64_t width = p->result.dims[1];
    lks_strided_read(&p->dense, from * width, width, p->dense_row);
    add_scaled(lks_is_float(p->result.dtype), p->sums + to * width, value, p->dense_row, width);
}

static void add_entry(const lks_evaluation *e, const sparse_product *p, int64_t row, int64_t column, lks_wide value) {
    switch ((lks_sparse_op)e->node->op) {
    case LKS_OP_SPARSE_DOT: add_row(p, row, lks_eval_index(e, column, p->dense.dims[0]), value); break;
    case LKS_OP_SPARSE_DOT_T: add_row(p, lks_eval_index(e, column, p->result.dims[0]), row, value); break;
    case LKS_OP_SPARSE_DENSE: {
        lks_wide *sum = p->sums + row * p->result.dims[1] + lks_eval_index(e, column, p->result.dims[1]);
        *sum = lks_wide_add(lks_is_float(p->result.dtype), *sum, value);
        break;
    }
    }
}

void lks_eval_sparse(lks_evaluation *e) {
    const lks_strided values = lks_eval_operand(e, 2);
    const int64_t *spans = e->operands[0]->data, rows = lks_eval_operand(e, 0).dims[0];
    const int32_t *columns = e->operands[1]->data;
    sparse_product p = {.dense = lks_eval_operand(e, e->node->operand_count - 1), .result = lks_eval_result(e, 0)};
    p.sums = lks_heap_scratch(e->heap, lks_strided_count(&p.result), sizeof *p.sums);
    p.dense_row = lks_heap_scratch(e->heap, p.result.dims[1], sizeof *p.dense_row);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t entry = spans[2 * row]; entry < spans[2 * row + 1]; entry++) {
            lks_wide value = {0};
            lks_strided_read(&values, entry, 1, &value);
            add_entry(e, &p, row, columns[entry], value);
        }
    lks_strided_narrow(e->heap, &p.result, p.sums);
}

void lks_eval_transform(lks_evaluation *e) {
    const lks_attrs *attrs = &e->node->attrs;
    const int64_t rows = attrs->type.dims[0].offset, columns = attrs->type.dims[1].offset;
    const lks_strided x = lks_eval_operand(e, 0), result = lks_eval_result(e, 0);
    const lks_wide *items = lks_strided_widen(e->heap, &x);
    for (int k = 0; k < attrs->axes.count; k++) {
        const int axis = attrs->axes.at[k];
        const int64_t before = lks_strided_span(&result, 0, axis), after = lks_strided_span(&x, axis + 1, x.rank);
        lks_wide *sums = lks_heap_scratch(e->heap, before * rows * after, sizeof *sums);
        for (int64_t i = 0; i < before * rows; i++) {
            for (int64_t j = 0; j < columns; j++) {
                const lks_wide scale = {.real =
                                            lks_get_float(result.dtype, attrs->data, (size_t)(i % rows * columns + j))};
                if (scale.real != 0)
                    add_scaled(true, sums + i * after, scale, items + (i / rows * columns + j) * after, after);
            }
        }
        items = sums;
    }
    lks_strided_narrow(e->heap, &result, items);
}
