#include "backends/interpreter/strided.h"

#include <string.h>

static int64_t saturating_product(int64_t a, int64_t b) {
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t lks_strided_span(const lks_strided *x, int first, int end) {
    int64_t count = 1;
    for (int i = first; i < end; i++) count = saturating_product(count, x->dims[i]);
    return count;
}

int64_t lks_strided_count(const lks_strided *x) {
    return lks_strided_span(x, 0, x->rank);
}

/* An empty view gets strides of 0, so that no slice of it points anywhere else. */
static lks_strided row_major(lks_strided x, void *data) {
    int64_t stride = lks_strided_count(&x) > 0;
    for (int i = x.rank; i-- > 0;) {
        x.strides[i] = stride;
        stride = saturating_product(stride, x.dims[i]);
    }
    x.data = data;
    return x;
}

lks_strided lks_strided_of(const lks_type *type, const lks_sizes *sizes, void *data) {
    lks_strided x = {.dtype = type->dtype, .rank = type->rank};
    for (int i = 0; i < x.rank; i++) x.dims[i] = lks_dim_size(type->dims[i], sizes);
    return row_major(x, data);
}

lks_strided lks_strided_permute(const lks_strided *x, const lks_axes *order) {
    lks_strided result = *x;
    for (int i = 0; i < order->count; i++) {
        result.dims[i] = x->dims[order->at[i]];
        result.strides[i] = x->strides[order->at[i]];
    }
    return result;
}

lks_strided lks_strided_slice(const lks_strided *x, int axis, int64_t start, int64_t size, int64_t step) {
    lks_strided result = *x;
    result.dims[axis] = size;
    if (size > 0) result.data += start * x->strides[axis] * (int64_t)lks_dtype_bytes(x->dtype);
    if (size > 1) result.strides[axis] *= step;
    return result;
}

static inline void copy_each(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                             size_t bytes) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, bytes);
}

/* A constant size makes each copy one move. */
static void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, size_t bytes) {
    if (bytes == sizeof(float))
        copy_each(to, to_step, from, from_step, count, sizeof(float));
    else
        copy_each(to, to_step, from, from_step, count, bytes);
}

/* Below the first `rank` axes, both views are runs of `run` bytes. */
static void copy_axes(const lks_strided *to, char *target, const lks_strided *from, const char *source, int axis,
                      int rank, size_t run) {
    const int64_t bytes = (int64_t)lks_dtype_bytes(to->dtype);
    const int64_t to_step = to->strides[axis] * bytes, from_step = from->strides[axis] * bytes;
    if (axis + 1 == rank) {
        copy_row(target, to_step, source, from_step, to->dims[axis], run);
        return;
    }
    for (int64_t i = 0; i < to->dims[axis]; i++)
        copy_axes(to, target + i * to_step, from, source + i * from_step, axis + 1, rank, run);
}

/* How many first axes must go for the rest to be one run of memory. */
static int scattered_axes(const lks_strided *x) {
    int rank = x->rank;
    for (int64_t run = 1; rank > 0 && (x->dims[rank - 1] == 1 || x->strides[rank - 1] == run); rank--)
        run *= x->dims[rank - 1];
    return rank;
}

void lks_strided_copy(const lks_strided *to, const lks_strided *from) {
    if (lks_strided_count(to) == 0) return;
    const int to_rank = scattered_axes(to), from_rank = scattered_axes(from);
    const int rank = to_rank > from_rank ? to_rank : from_rank;
    const size_t run = (size_t)lks_strided_span(to, rank, to->rank) * lks_dtype_bytes(to->dtype);
    if (rank == 0)
        memcpy(to->data, from->data, run);
    else
        copy_axes(to, to->data, from, from->data, 0, rank, run);
}

void lks_strided_read(const lks_strided *x, int64_t first, int64_t count, lks_wide *numbers) {
    const void *data = x->data;
    if (x->dtype == LKS_F32)
        for (int64_t i = 0; i < count; i++) numbers[i].real = ((const float *)data)[first + i];
    else if (lks_is_float(x->dtype))
        for (int64_t i = 0; i < count; i++) numbers[i].real = lks_get_float(x->dtype, data, (size_t)(first + i));
    else
        for (int64_t i = 0; i < count; i++) numbers[i].whole = lks_get_integer(x->dtype, data, (size_t)(first + i));
}

void lks_strided_write(const lks_strided *x, int64_t first, int64_t count, const lks_wide *numbers, bool real) {
    void *data = x->data;
    if (real && x->dtype == LKS_F32)
        for (int64_t i = 0; i < count; i++) ((float *)data)[first + i] = (float)numbers[i].real;
    else if (real)
        for (int64_t i = 0; i < count; i++) lks_set_float(x->dtype, data, (size_t)(first + i), numbers[i].real);
    else
        for (int64_t i = 0; i < count; i++) lks_set_integer(x->dtype, data, (size_t)(first + i), numbers[i].whole);
}

/* x itself if it is row-major, or else scratch memory of its shape. */
static lks_strided packed_like(lks_heap *heap, const lks_strided *x) {
    const int64_t count = lks_strided_count(x);
    if (count == 0 || scattered_axes(x) == 0) return *x;
    return row_major(*x, lks_heap_scratch(heap, count, lks_dtype_bytes(x->dtype)));
}

lks_wide *lks_strided_widen(lks_heap *heap, const lks_strided *x) {
    const lks_strided packed = packed_like(heap, x);
    if (packed.data != x->data) lks_strided_copy(&packed, x);
    lks_wide *numbers = lks_heap_scratch(heap, lks_strided_count(x), sizeof *numbers);
    lks_strided_read(&packed, 0, lks_strided_count(x), numbers);
    return numbers;
}

void lks_strided_narrow(lks_heap *heap, const lks_strided *x, const lks_wide *numbers) {
    const lks_strided packed = packed_like(heap, x);
    lks_strided_write(&packed, 0, lks_strided_count(x), numbers, lks_is_float(x->dtype));
    if (packed.data != x->data) lks_strided_copy(x, &packed);
}
