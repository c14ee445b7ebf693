/* The ops that run along axes or across replicas: reductions, sequences, batch norm and the collectives. */
#include "backends/interpreter/evaluation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Whether `challenger` takes the place of `best`. The first NaN wins, and then the first extreme. */
static bool beats(bool real, bool largest, lks_wide challenger, lks_wide best) {
    if (!real) return largest ? challenger.whole > best.whole : challenger.whole < best.whole;
    if (isnan(best.real)) return false;
    return isnan(challenger.real) || (largest ? challenger.real > best.real : challenger.real < best.real);
}

static lks_wide combine(lks_op op, bool real, lks_wide a, lks_wide b) {
    if (op == LKS_OP_SUM) return lks_wide_add(real, a, b);
    return beats(real, op == LKS_OP_MAX, b, a) ? b : a;
}

static lks_wide identity(lks_op op, lks_dtype dtype) {
    static const int64_t ranges[][2] = {[LKS_BOOL] = {0, 1},
                                        [LKS_U8] = {0, UINT8_MAX},
                                        [LKS_I32] = {INT32_MIN, INT32_MAX},
                                        [LKS_I64] = {INT64_MIN, INT64_MAX}};
    if (op == LKS_OP_SUM) return (lks_wide){.whole = 0};
    if (lks_is_float(dtype)) return (lks_wide){.real = op == LKS_OP_MAX ? -INFINITY : INFINITY};
    return (lks_wide){.whole = ranges[dtype][op == LKS_OP_MIN]};
}

/* A sum, and what rounding took from it. Else a long sum of f64 would be less exact than the code that it judges. */
typedef struct {
    double sum, lost;
} compensated_sum;

static void add_term(compensated_sum *s, double term) {
    const double next = s->sum + term;
    if (isfinite(next)) s->lost += fabs(s->sum) >= fabs(term) ? s->sum - next + term : term - next + s->sum;
    s->sum = next;
}

static lks_wide sum_floats(const lks_wide *row, int64_t length) {
    compensated_sum s = {0};
    for (int64_t i = 0; i < length; i++) add_term(&s, row[i].real);
    return (lks_wide){.real = s.sum + s.lost};
}

static lks_wide combine_all(lks_op op, lks_dtype dtype, const lks_wide *row, int64_t length) {
    lks_wide total = identity(op, dtype);
    for (int64_t i = 0; i < length; i++) total = combine(op, lks_is_float(dtype), total, row[i]);
    return total;
}

static lks_wide find_extreme(bool real, bool largest, const lks_wide *row, int64_t length) {
    int64_t best = 0;
    for (int64_t i = 1; i < length; i++)
        if (beats(real, largest, row[i], row[best])) best = i;
    return (lks_wide){.whole = best};
}

static lks_wide reduce_row(lks_op op, lks_dtype dtype, const lks_wide *row, int64_t length) {
    const bool real = lks_is_float(dtype);
    switch ((lks_reduction_op)op) {
    case LKS_OP_SUM: return real ? sum_floats(row, length) : combine_all(op, dtype, row, length);
    case LKS_OP_MAX:
    case LKS_OP_MIN: return combine_all(op, dtype, row, length);
    case LKS_OP_ARGMAX: return find_extreme(real, true, row, length);
    case LKS_OP_ARGMIN: return find_extreme(real, false, row, length);
    }
    __builtin_unreachable();
}

static lks_strided with_axes_last(const lks_strided *x, const lks_axes *axes) {
    lks_axes order = lks_other_axes(axes, x->rank);
    for (int i = 0; i < axes->count; i++) order.at[order.count++] = axes->at[i];
    return lks_strided_permute(x, &order);
}

void lks_eval_reduction(lks_evaluation *e) {
    const lks_strided x = lks_eval_operand(e, 0), result = lks_eval_result(e, 0);
    const lks_strided rows = with_axes_last(&x, &e->node->attrs.axes);
    const int64_t count = lks_strided_count(&result), length = lks_strided_span(&rows, result.rank, rows.rank);
    const lks_wide *numbers = lks_strided_widen(e->heap, &rows);
    for (int64_t i = 0; i < count; i++) {
        const lks_wide total = reduce_row(e->node->op, x.dtype, numbers + i * length, length);
        lks_strided_write(&result, i, 1, &total, lks_is_float(result.dtype));
    }
}

typedef struct {
    int64_t key, position;
} sort_item;

/* An integer that sorts as the number does, with NaN last and the two zeros equal. */
static int64_t sort_key(bool real, lks_wide number) {
    if (!real) return number.whole;
    if (isnan(number.real)) return INT64_MAX;
    return number.whole < 0 ? -(number.whole & INT64_MAX) : number.whole;
}

static int compare_items(const void *first, const void *second) {
    const sort_item *a = first, *b = second;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void argsort_row(bool real, bool descending, lks_wide *row, int64_t length, sort_item *items) {
    for (int64_t i = 0; i < length; i++) {
        const int64_t key = sort_key(real, row[i]);
        items[i] = (sort_item){.key = descending ? ~key : key, .position = i};
    }
    qsort(items, (size_t)length, sizeof *items, compare_items);
    for (int64_t i = 0; i < length; i++) row[i].whole = items[i].position;
}

static lks_wide *part_of_rows(const lks_evaluation *e, const lks_wide *rows, int64_t length, int64_t count) {
    const int64_t start = e->node->attrs.start.offset, size = e->node->attrs.size.offset;
    lks_wide *part = lks_heap_scratch(e->heap, count, sizeof *part);
    for (int64_t i = 0; i < count; i++)
        if (start + i % size < length) part[i] = rows[i / size * length + start + i % size];
    return part;
}

void lks_eval_sequence(lks_evaluation *e) {
    const int axis = e->node->attrs.axis;
    const lks_axes along = lks_axis_range(axis, axis + 1);
    const lks_strided x = lks_eval_operand(e, 0), result = lks_eval_result(e, 0);
    const lks_strided from = with_axes_last(&x, &along), to = with_axes_last(&result, &along);
    const bool real = lks_is_float(x.dtype), sorts = lks_is_sort(e->node);
    const int64_t length = x.dims[axis], count = lks_strided_count(&x);
    lks_wide *numbers = lks_strided_widen(e->heap, &from);
    sort_item *items = lks_heap_scratch(e->heap, sorts ? length : 0, sizeof *items);
    for (lks_wide *row = numbers; row < numbers + count; row += length) {
        switch ((lks_sequence_op)e->node->op) {
        case LKS_OP_CUMSUM:
            for (int64_t i = 1; i < length; i++) row[i] = lks_wide_add(real, row[i - 1], row[i]);
            break;
        case LKS_OP_ARGSORT:
        case LKS_OP_PARTIAL_ARGSORT: argsort_row(real, e->node->attrs.flag, row, length, items); break;
        }
    }
    if (e->node->op == LKS_OP_PARTIAL_ARGSORT) numbers = part_of_rows(e, numbers, length, lks_strided_count(&to));
    lks_strided_narrow(e->heap, &to, numbers);
}

typedef struct {
    lks_wide *numbers;
    int64_t count;
} share;

/* Each channel's mean over all the shares; or, given those means, the variance of its deviations times `scale`. */
static lks_wide *channel_moments(lks_heap *heap, const share *shares, int count, int64_t channels,
                                 const lks_wide *means, double scale) {
    lks_wide *moments = lks_heap_scratch(heap, channels, sizeof *moments);
    compensated_sum *sums = lks_heap_scratch(heap, channels, sizeof *sums);
    int64_t rows = 0;
    for (int r = 0; r < count; r++)
        for (int64_t first = 0; first < shares[r].count; first += channels, rows++)
            for (int64_t c = 0; c < channels; c++) {
                const double x = shares[r].numbers[first + c].real;
                const double deviation = means ? (x - means[c].real) * scale : 0;
                add_term(&sums[c], means ? deviation * deviation : x);
            }
    for (int64_t c = 0; c < channels; c++) moments[c].real = (sums[c].sum + sums[c].lost) / (double)rows;
    return moments;
}

static lks_wide *widen_operand(const lks_evaluation *e, int position) {
    const lks_strided x = lks_eval_operand(e, position);
    return lks_strided_widen(e->heap, &x);
}

static void give_numbers(lks_evaluation *e, int position, const lks_wide *numbers) {
    const lks_strided result = lks_eval_result(e, position);
    lks_strided_narrow(e->heap, &result, numbers);
}

static int64_t operand_count(const lks_evaluation *e, int position) {
    return lks_element_count(&e->node->operands[position]->type, &e->sizes);
}

void lks_eval_batch_norm(lks_evaluation *e, int count) {
    const int64_t channels = operand_count(e, 1);
    share *shares = lks_heap_scratch(e->heap, count, sizeof *shares);
    for (int r = 0; r < count; r++) {
        if (operand_count(&e[r], 1) != channels) lks_eval_fail(e, "the replicas have different numbers of channels");
        shares[r] = (share){widen_operand(&e[r], 0), operand_count(&e[r], 0)};
    }
    const lks_wide *means = channel_moments(e->heap, shares, count, channels, NULL, 1);
    const double shrink = 0x1p-640; /* brings the square of any f64 into range */
    lks_wide *variances = channel_moments(e->heap, shares, count, channels, means, 1);
    bool overflowed = false;
    for (int64_t c = 0; c < channels; c++) overflowed |= isinf(variances[c].real) != 0;
    const lks_wide *shrunk = overflowed ? channel_moments(e->heap, shares, count, channels, means, shrink) : NULL;
    for (int64_t c = 0; shrunk && c < channels; c++)
        if (isinf(variances[c].real)) variances[c].real = shrunk[c].real / shrink / shrink;
    for (int r = 0; r < count; r++) {
        lks_wide *scales = widen_operand(&e[r], 1);
        const lks_wide *beta = widen_operand(&e[r], 2), *eps = widen_operand(&e[r], 3);
        for (int64_t c = 0; c < channels; c++)
            scales[c].real /= shrunk && isinf(variances[c].real) ? sqrt(shrunk[c].real) / shrink
                                                                 : sqrt(variances[c].real + eps->real);
        for (lks_wide *row = shares[r].numbers; row < shares[r].numbers + shares[r].count; row += channels)
            for (int64_t c = 0; c < channels; c++)
                row[c].real = (row[c].real - means[c].real) * scales[c].real + beta[c].real;
        give_numbers(&e[r], 0, shares[r].numbers);
        give_numbers(&e[r], 1, means);
        give_numbers(&e[r], 2, variances);
    }
}

static void share_result(lks_evaluation *e, int count, int position) {
    for (int r = 1; r < count; r++) e[r].results[position] = lks_heap_hold(e->results[position]);
}

void lks_eval_all_reduce(lks_evaluation *e, int count) {
    for (int k = 0; k < e->node->operand_count; k++) {
        const int64_t length = operand_count(e, k);
        lks_wide *totals = widen_operand(e, k), *next = lks_heap_scratch(e->heap, length, sizeof *next);
        for (int r = 1; r < count; r++) {
            const lks_strided x = lks_eval_operand(&e[r], k);
            lks_strided_read(&x, 0, length, next);
            for (int64_t i = 0; i < length; i++)
                totals[i] = combine(e->node->attrs.reduction, lks_is_float(x.dtype), totals[i], next[i]);
        }
        give_numbers(e, k, totals);
        share_result(e, count, k);
        lks_heap_release_scratch(e->heap);
    }
}

static void join_rows(const lks_evaluation *e, int count, int position, const lks_strided *result, int axis) {
    if (lks_find_axis(&e->node->results[position]->type, LKS_LOCAL_BATCH) >= 0)
        lks_eval_fail(e, "only one axis may be local");
    int64_t start = 0;
    for (int r = 0; r < count; r++) {
        const lks_strided part = lks_eval_operand(&e[r], position);
        const lks_strided to = lks_strided_slice(result, axis, start, part.dims[axis], 1);
        lks_strided_copy(&to, &part);
        start += part.dims[axis];
    }
}

static void stack_copies(const lks_evaluation *e, int count, int position, const lks_strided *result) {
    const size_t bytes = (size_t)operand_count(e, position) * lks_dtype_bytes(result->dtype);
    for (int r = 0; r < count; r++) memcpy(result->data + (size_t)r * bytes, e[r].operands[position]->data, bytes);
}

void lks_eval_all_gather(lks_evaluation *e, int count) {
    for (int k = 0; k < e->node->operand_count; k++) {
        const lks_strided result = lks_eval_result(e, k);
        const int axis = lks_find_axis(&e->node->operands[k]->type, LKS_LOCAL_BATCH);
        if (axis < 0)
            stack_copies(e, count, k, &result);
        else
            join_rows(e, count, k, &result, axis);
        share_result(e, count, k);
    }
}
