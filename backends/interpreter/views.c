/* The ops that move elements: views and scatters. Each one checks its own bounds, whatever the graph promises. */
#include "backends/interpreter/evaluation.h"

#include <string.h>

static const char too_few_rows[] = "the batch has too few rows for this op";

static void give_copy(lks_evaluation *e, const lks_strided *view) {
    const lks_strided result = lks_eval_result(e, 0);
    lks_strided_copy(&result, view);
}

/* Fills `result` from x, whose axis i is the result's axes[i]. */
static void spread(const lks_strided *result, const lks_strided *x, const lks_axes *axes) {
    lks_strided view = *result;
    view.data = x->data;
    for (int i = 0; i < view.rank; i++) view.strides[i] = 0;
    for (int i = 0; i < axes->count; i++) view.strides[axes->at[i]] = x->strides[i];
    lks_strided_copy(result, &view);
}

static void broadcast(lks_evaluation *e, const lks_strided *x) {
    const lks_strided result = lks_eval_result(e, 0);
    spread(&result, x, &e->node->attrs.axes);
}

static void reshape(lks_evaluation *e, const lks_strided *x) {
    if (lks_strided_count(x) != lks_element_count(&e->node->attrs.type, &e->sizes)) lks_eval_fail(e, too_few_rows);
    lks_eval_forward(e);
}

static void transpose(lks_evaluation *e, const lks_strided *x) {
    const lks_strided view = lks_strided_permute(x, &e->node->attrs.axes);
    give_copy(e, &view);
}

static lks_strided checked_slice(const lks_evaluation *e, const lks_strided *x, int axis, int64_t start, int64_t size,
                                 int64_t step) {
    if (size > 0) {
        int64_t last = 0;
        lks_eval_index(e, start, x->dims[axis]);
        if (__builtin_mul_overflow(size - 1, step, &last) || __builtin_add_overflow(last, start, &last))
            last = INT64_MAX;
        lks_eval_index(e, last, x->dims[axis]);
    }
    return lks_strided_slice(x, axis, start, size, step);
}

static void slice(lks_evaluation *e, const lks_strided *x, int64_t start, int64_t step) {
    const int64_t size = lks_dim_size(e->node->results[0]->type.dims[e->node->attrs.axis], &e->sizes);
    const lks_strided view = checked_slice(e, x, e->node->attrs.axis, start, size, step);
    give_copy(e, &view);
}

static int64_t first_local_item(const lks_evaluation *e) {
    const lks_dim whole = e->node->operands[0]->type.dims[e->node->attrs.axis];
    return whole.scale * lks_share_start(e->call, e->replicas, e->replica);
}

static uint64_t padded_place(const lks_evaluation *e, int64_t i) {
    return (uint64_t)lks_eval_dim(e, e->node->attrs.start) + (uint64_t)i * (uint64_t)e->node->attrs.step;
}

static void pad(lks_evaluation *e, const lks_strided *x) {
    const lks_strided fill = lks_eval_operand(e, 1), result = lks_eval_result(e, 0);
    spread(&result, &fill, &(lks_axes){0});
    const int axis = e->node->attrs.axis;
    const uint64_t size = (uint64_t)result.dims[axis];
    int64_t first = 0, count = 0;
    while (first < x->dims[axis] && padded_place(e, first) >= size) first++;
    while (first + count < x->dims[axis] && padded_place(e, first + count) < size) count++;
    const lks_strided to =
        lks_strided_slice(&result, axis, (int64_t)padded_place(e, first), count, e->node->attrs.step);
    const lks_strided from = lks_strided_slice(x, axis, first, count, 1);
    lks_strided_copy(&to, &from);
}

static void concat(lks_evaluation *e) {
    const lks_strided result = lks_eval_result(e, 0);
    const int axis = e->node->attrs.axis;
    int64_t start = 0;
    for (int i = 0; i < e->node->operand_count; i++) {
        const lks_strided part = lks_eval_operand(e, i);
        if (part.dims[axis] > result.dims[axis] - start) lks_eval_fail(e, too_few_rows);
        const lks_strided to = lks_strided_slice(&result, axis, start, part.dims[axis], 1);
        lks_strided_copy(&to, &part);
        start += part.dims[axis];
    }
}

/* Where the ids of a take or a scatter point in x: each at a run of `width` elements. */
typedef struct {
    lks_wide *starts;
    int64_t count, width;
} selection;

static selection select_rows(const lks_evaluation *e, const lks_strided *x, const lks_strided *ids) {
    const selection rows = {lks_strided_widen(e->heap, ids), lks_strided_count(ids), lks_strided_span(x, 1, x->rank)};
    /* Only its spans say how many entries a sparse input has. */
    const int64_t end = e->node->operands[0]->type.dims[0].symbol == LKS_ENTRIES ? LKS_MAX_ELEMENTS : x->dims[0];
    for (int64_t i = 0; i < rows.count; i++)
        rows.starts[i].whole = lks_eval_index(e, rows.starts[i].whole, end) * rows.width;
    return rows;
}

static selection select_along(const lks_evaluation *e, const lks_strided *x, const lks_strided *ids) {
    const int axis = e->node->attrs.axis;
    const int64_t inner = lks_strided_span(x, axis + 1, x->rank), block = lks_strided_span(ids, axis, ids->rank);
    const selection items = {lks_strided_widen(e->heap, ids), lks_strided_count(ids), 1};
    for (int64_t i = 0; i < items.count; i++) {
        const int64_t id = lks_eval_index(e, items.starts[i].whole, x->dims[axis]);
        items.starts[i].whole = (i / block * x->dims[axis] + id) * inner + i % inner;
    }
    return items;
}

static selection select_by_ids(const lks_evaluation *e, const lks_strided *x) {
    const lks_strided ids = lks_eval_operand(e, e->node->operand_count - 1);
    return lks_op_has(e->node->op, LKS_ATTRIBUTE_AXIS) ? select_along(e, x, &ids) : select_rows(e, x, &ids);
}

static void take(lks_evaluation *e, const lks_strided *x) {
    const selection taken = select_by_ids(e, x);
    const lks_strided result = lks_eval_result(e, 0);
    const int64_t bytes = (int64_t)lks_dtype_bytes(x->dtype), run = taken.width * bytes;
    for (int64_t i = 0; i < taken.count; i++)
        memcpy(result.data + i * run, x->data + taken.starts[i].whole * bytes, (size_t)run);
}

static void unfold(lks_evaluation *e, const lks_strided *x) {
    const lks_attrs *attrs = &e->node->attrs;
    lks_strided view = lks_strided_of(&e->node->results[0]->type, &e->sizes, x->data);
    for (int i = 0; i < view.rank; i++) view.strides[i] = x->strides[i - (i > attrs->axis)];
    view = lks_strided_slice(&view, attrs->axis, 0, view.dims[attrs->axis], attrs->step);
    view = lks_strided_slice(&view, attrs->axis + 1, 0, view.dims[attrs->axis + 1], attrs->dilation);
    give_copy(e, &view);
}

static void fold(lks_evaluation *e, const lks_strided *x) {
    const lks_attrs *attrs = &e->node->attrs;
    const lks_strided result = lks_eval_result(e, 0);
    const int axis = attrs->axis;
    const int64_t outer = lks_strided_span(x, 0, axis), inner = lks_strided_span(x, axis + 2, x->rank);
    const lks_wide *next = lks_strided_widen(e->heap, x);
    lks_wide *sums = lks_heap_scratch(e->heap, lks_strided_count(&result), sizeof *sums);
    for (int64_t o = 0; o < outer; o++)
        for (int64_t p = 0; p < x->dims[axis]; p++)
            for (int64_t k = 0; k < x->dims[axis + 1]; k++) {
                lks_wide *sum = sums + (o * result.dims[axis] + p * attrs->step + k * attrs->dilation) * inner;
                for (int64_t i = 0; i < inner; i++) sum[i].real += next++->real;
            }
    lks_strided_narrow(e->heap, &result, sums);
}

void lks_eval_view(lks_evaluation *e) {
    const lks_attrs *attrs = &e->node->attrs;
    const lks_strided x = lks_eval_operand(e, 0);
    switch ((lks_view_op)e->node->op) {
    case LKS_OP_BROADCAST: broadcast(e, &x); break;
    case LKS_OP_RESHAPE: reshape(e, &x); break;
    case LKS_OP_TRANSPOSE: transpose(e, &x); break;
    case LKS_OP_SLICE: slice(e, &x, lks_eval_dim(e, attrs->start), attrs->step); break;
    case LKS_OP_DYNAMIC_SLICE: slice(e, &x, lks_eval_scalar(e, 1), 1); break;
    case LKS_OP_LOCAL: slice(e, &x, first_local_item(e), 1); break;
    case LKS_OP_PAD: pad(e, &x); break;
    case LKS_OP_CONCAT: concat(e); break;
    case LKS_OP_UNFOLD: unfold(e, &x); break;
    case LKS_OP_FOLD: fold(e, &x); break;
    case LKS_OP_TAKE:
    case LKS_OP_TAKE_ALONG: take(e, &x); break;
    }
}

static void update(const lks_evaluation *e, const lks_strided *x) {
    const lks_strided part = lks_eval_operand(e, 1);
    lks_strided to = *x;
    for (int k = 2, axis = e->node->attrs.axis; k < e->node->operand_count; k++, axis++)
        to = checked_slice(e, &to, axis, lks_eval_scalar(e, k), part.dims[axis], 1);
    lks_strided_copy(&to, &part);
}

/* Only what the ids point at is widened, so the time follows them and not the table. */
static void scatter(const lks_evaluation *e, const lks_strided *x) {
    const selection s = select_by_ids(e, x);
    const lks_strided values = lks_eval_operand(e, 1);
    const bool real = lks_is_float(x->dtype);
    const lks_wide *next = lks_strided_widen(e->heap, &values);
    lks_wide *sums = lks_heap_scratch(e->heap, lks_strided_count(x), sizeof *sums);
    for (int64_t i = 0; i < s.count; i++) lks_strided_read(x, s.starts[i].whole, s.width, sums + s.starts[i].whole);
    for (int64_t i = 0; i < s.count; i++) {
        lks_wide *sum = sums + s.starts[i].whole;
        for (int64_t k = 0; k < s.width; k++) sum[k] = lks_wide_add(real, sum[k], *next++);
    }
    for (int64_t i = 0; i < s.count; i++)
        lks_strided_write(x, s.starts[i].whole, s.width, sums + s.starts[i].whole, real);
}

static void set_rows(const lks_evaluation *e, const lks_strided *x) {
    const selection s = select_by_ids(e, x);
    const lks_strided rows = lks_eval_operand(e, 1);
    const int64_t bytes = (int64_t)lks_dtype_bytes(x->dtype), run = s.width * bytes;
    for (int64_t i = 0; i < s.count; i++) memcpy(x->data + s.starts[i].whole * bytes, rows.data + i * run, (size_t)run);
}

void lks_eval_scatter(lks_evaluation *e) {
    const lks_strided x = lks_eval_changed(e);
    switch ((lks_scatter_op)e->node->op) {
    case LKS_OP_UPDATE: update(e, &x); break;
    case LKS_OP_SCATTER_SET: set_rows(e, &x); break;
    case LKS_OP_SCATTER_ADD:
    case LKS_OP_SCATTER_ALONG: scatter(e, &x); break;
    }
}
