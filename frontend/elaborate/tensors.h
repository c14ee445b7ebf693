/* How objects become tensors, and the operators and indexing of the language. */
#ifndef LKS_FRONTEND_ELABORATE_TENSORS_H
#define LKS_FRONTEND_ELABORATE_TENSORS_H

#include "frontend/elaborate/named_sizes.h"

/* convert.c */
/* The element type in which these meet: that of the tensors among them, else f32, i32 or bool. */
lks_dtype lks_common_dtype(lks_elaborator *e, const lks_object *objects, int count);
/* The same where floats are needed, so integers become f32. `what` names the op in the error. */
lks_dtype lks_common_float_dtype(lks_elaborator *e, const lks_object *objects, int count, const char *what);
/* Whether a known number keeps its value in this type, rounding of floats aside. */
bool lks_holds_number(lks_dtype dtype, lks_object x);
/* Numbers and lists take the element type; a tensor must have it already. */
lks_value *lks_coerce(lks_elaborator *e, lks_object x, lks_dtype dtype);
/* The same, broadcast to `type`. `what` names it in the error. */
lks_value *lks_coerce_to(lks_elaborator *e, lks_object x, const lks_type *type, const char *what);
lks_value *lks_to_tensor(lks_elaborator *e, lks_object x);
lks_value *lks_to_float_tensor(lks_elaborator *e, lks_object x, const char *what);
lks_value *lks_cast_object(lks_elaborator *e, lks_object x, lks_dtype dtype);
/* Of a sparse or str input too. */
lks_type lks_object_type(lks_elaborator *e, lks_object x);
/* Lets a loop's parameter that began as a number take its element type from the first tensor that it meets. */
void lks_leave_untyped(lks_elaborator *e, lks_value *param);
bool lks_is_untyped(const lks_elaborator *e, lks_object x);
/* Joins tensors of one shape along a new axis. */
lks_value *lks_stack(lks_elaborator *e, lks_value *const *values, int count, int axis);

/* broadcast.c */
lks_value *lks_byte_range(lks_elaborator *e, lks_value *x, const lks_type *shape, const char *what);
/* Stretches values to their common shape, in place. */
void lks_byte_range_together(lks_elaborator *e, lks_value **values, int count);
lks_value *lks_matmul(lks_elaborator *e, lks_object a, lks_object b);

/* operators.c */
void lks_require_accepted(lks_elaborator *e, lks_op op, const lks_type *type);
lks_object lks_apply_unary(lks_elaborator *e, lks_op op, lks_object x);
lks_object lks_apply_binary(lks_elaborator *e, lks_op op, lks_object a, lks_object b);

/* numbers.c: these give false if the result is not a compile-time value. */
bool lks_fold_unary(lks_elaborator *e, lks_op op, lks_object x, lks_object *result);
bool lks_fold_binary(lks_elaborator *e, lks_op op, lks_object a, lks_object b, lks_object *result);
bool lks_dim_subtract(lks_dim a, lks_dim b, lks_dim *difference);

/* Whether an op on two numbers works in floats. */
static inline bool lks_gives_fraction(lks_op op, lks_object a, lks_object b) {
    return lks_is_fraction(a) || lks_is_fraction(b) || lks_ops[op].accepts == LKS_ACCEPTS_FLOAT ||
           (op == LKS_OP_POW && lks_is_known_integer(b) && b.size.offset < 0);
}

/* difference.c: whether a - b, of two run-time integer scalars, is sure to be one number. */
bool lks_constant_difference(lks_elaborator *e, lks_object a, lks_object b, int64_t *difference);

/* indexing.c */
lks_object lks_evaluate_index(lks_elaborator *e, const lks_expression *index);
/* A string for each character. */
lks_list lks_characters(lks_elaborator *e, const char *text);
/* As i32 or i64. */
lks_value *lks_to_integers(lks_elaborator *e, lks_object ids);
/* Indices, or one index, into an axis of this size, checked now or when the step runs. */
lks_value *lks_to_indices(lks_elaborator *e, lks_object ids, lks_dim size);
lks_value *lks_to_index(lks_elaborator *e, lks_object index, lks_dim size);
/* x at one index of `axis`, without that axis. */
lks_value *lks_pick(lks_elaborator *e, lks_value *x, int axis, lks_object index);
lks_value *lks_take(lks_elaborator *e, lks_value *table, lks_object ids, int axis);

/* slicing.c. A bound that was left out is None. */
typedef struct lks_slice_bounds {
    lks_object start, stop, step;
} lks_slice_bounds;
lks_object lks_slice_list(lks_elaborator *e, lks_list list, const lks_slice_bounds *bounds);
lks_value *lks_slice_axis(lks_elaborator *e, lks_value *x, int axis, const lks_slice_bounds *bounds);
/* `size` items from `start`, which may be a run-time scalar; the call fails if they are not all there. */
lks_value *lks_window_at(lks_elaborator *e, lks_value *x, int axis, lks_object start, lks_dim size);
/* A size such as batch - 2 stops at 0, so sums with it hold only from some batch on. The call fails below that. */
lks_value *lks_guard_size(lks_elaborator *e, lks_value *x, int axis);

/* sets.c */
lks_object lks_new_set(lks_elaborator *e, const lks_object *entries, int count);
lks_object lks_new_entry(lks_elaborator *e, int variable, lks_value *gradient);
lks_object lks_set_entry(lks_elaborator *e, lks_object set, lks_object key);
lks_object lks_set_with_entry(lks_elaborator *e, lks_object set, lks_object key, lks_object gradient);
lks_object lks_set_arithmetic(lks_elaborator *e, lks_op op, lks_object a, lks_object b);
lks_object lks_set_of_zeros(lks_elaborator *e, lks_object like);

/* The type that a half type adds up in. */
static inline lks_dtype lks_wide_dtype(lks_dtype dtype) {
    return lks_is_half(dtype) ? LKS_F32 : dtype;
}

#endif
