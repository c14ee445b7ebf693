/* The element of a fusion's value at an index, as an expression. Views only change the index. */
#ifndef LKS_BACKENDS_KERNEL_ELEMENT_H
#define LKS_BACKENDS_KERNEL_ELEMENT_H

#include "backends/kernel/kernel.h"

typedef struct lks_position {
    lks_expr at[LKS_MAX_RANK];
    lks_expr guard; /* where it fails, the index may be out of range and the element is not used */
} lks_position;

typedef struct lks_lowering {
    lks_kernel *kernel;
    lks_exprs *pool;
    const lks_sizes *capacity;
    lks_map elements; /* by value and position; by value alone for the result of a sweep */
    lks_map buffers;  /* by value */
    int depth;
} lks_lowering;

lks_expr lks_element(lks_lowering *l, const lks_value *value, const lks_position *position);
/* Says that `value` is `result` at whichever position the rest of the fusion asks for it. */
void lks_define_swept(lks_lowering *l, const lks_value *value, lks_expr result);

/* transform.c: stores the fusion's one result, at `position` and every point of the transformed axes. */
void lks_store_transform(lks_lowering *l, const lks_node *transform, lks_position position);

/* The same row-major position in a shape with as many elements. */
lks_position lks_reindex(lks_lowering *l, const lks_type *from, const lks_position *position, const lks_type *to);
/* In a buffer of that type. */
lks_expr lks_offset_of(lks_lowering *l, const lks_type *type, const lks_position *position);
/* The element of integer `ids` as an index on an axis of `size`. */
lks_expr lks_index_element(lks_lowering *l, const lks_value *ids, const lks_position *position, lks_dim size);
/* Row-major at this call's sizes, over the given axes of `type`. */
lks_expr lks_ordinal(lks_lowering *l, const lks_type *type, const lks_position *position, lks_axes axes);

/* With `clamped` it is a size, which is never negative. */
lks_expr lks_dim_expr(lks_exprs *pool, lks_dim dim, const lks_sizes *capacity, bool clamped);
/* A bound on the size for ranges, at which no run-time axis looks as if it had one item. */
int64_t lks_dim_limit(lks_dim dim, const lks_sizes *capacity);

#endif
