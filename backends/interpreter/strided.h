/* Strided views of memory, and the wide numbers that the interpreter computes with. */
#ifndef LKS_BACKENDS_INTERPRETER_STRIDED_H
#define LKS_BACKENDS_INTERPRETER_STRIDED_H

#include "backends/interpreter/heap.h"
#include "ir/op.h"

typedef struct lks_strided {
    lks_dtype dtype;
    int rank;
    int64_t dims[LKS_MAX_RANK], strides[LKS_MAX_RANK]; /* strides count elements */
    char *data;
} lks_strided;

/* An element of a float type is held as `real`, and any other as `whole`. */
typedef union lks_wide {
    double real;
    int64_t whole;
} lks_wide;

/* A row-major view. */
lks_strided lks_strided_of(const lks_type *type, const lks_sizes *sizes, void *data);
/* The elements that the axes from `first` up to `end` span, and that all of them span. */
int64_t lks_strided_span(const lks_strided *x, int first, int end);
int64_t lks_strided_count(const lks_strided *x);

/* Axis i of the result is axis order[i] of x. */
lks_strided lks_strided_permute(const lks_strided *x, const lks_axes *order);
/* x[start + i * step] for i < size, which the caller knows to be in range. */
lks_strided lks_strided_slice(const lks_strided *x, int axis, int64_t start, int64_t size, int64_t step);
/* Between views of one shape and element type. */
void lks_strided_copy(const lks_strided *to, const lks_strided *from);

/* A run of elements of a row-major view. Writing converts as `cast` does; `real` says what the numbers are. */
void lks_strided_read(const lks_strided *x, int64_t first, int64_t count, lks_wide *numbers);
void lks_strided_write(const lks_strided *x, int64_t first, int64_t count, const lks_wide *numbers, bool real);

/* All the elements of any view, in row-major order, in scratch memory; and the way back. */
lks_wide *lks_strided_widen(lks_heap *heap, const lks_strided *x);
void lks_strided_narrow(lks_heap *heap, const lks_strided *x, const lks_wide *numbers);

/* Integers wrap. */
static inline lks_wide lks_wide_add(bool real, lks_wide a, lks_wide b) {
    return real ? (lks_wide){.real = a.real + b.real}
                : (lks_wide){.whole = (int64_t)((uint64_t)a.whole + (uint64_t)b.whole)};
}

#endif
