/* How objects become tensors, and the operators and indexing of the language. */
#ifndef LKS_FRONTEND_TENSORS_H
#define LKS_FRONTEND_TENSORS_H

#include "frontend/elaborator.h"

/* convert.c */
/* The element type in which these meet: that of the tensors among them, else f32, i32 or bool. */
lks_dtype lks_common_dtype(lks_elaborator *e, const lks_object *objects, int count);
/* Numbers and lists take the element type; a tensor must have it already. */
lks_value *lks_convert(lks_elaborator *e, lks_object x, lks_dtype dtype);
/* The same, broadcast to `type`. `what` names it in the error. */
lks_value *lks_convert_to(lks_elaborator *e, lks_object x, const lks_type *type, const char *what);
lks_value *lks_to_tensor(lks_elaborator *e, lks_object x);
lks_value *lks_to_float_tensor(lks_elaborator *e, lks_object x, const char *what);
lks_value *lks_cast_object(lks_elaborator *e, lks_object x, lks_dtype dtype);
/* Lets a loop's parameter that began as a number take its element type from the first tensor that it meets. */
void lks_leave_untyped(lks_elaborator *e, lks_value *param);
bool lks_is_untyped(const lks_elaborator *e, lks_object x);
/* Joins tensors of one shape along a new axis. */
lks_value *lks_stack(lks_elaborator *e, lks_value *const *values, int count, int axis);

/* broadcast.c */
/* The shape that NumPy would broadcast them to, with the first one's element type. */
lks_type lks_common_shape(lks_elaborator *e, const lks_type *types, int count);
lks_value *lks_stretch(lks_elaborator *e, lks_value *x, const lks_type *shape, const char *what);
/* Stretches up to three values to their common shape, in place. */
void lks_stretch_together(lks_elaborator *e, lks_value **values, int count);
lks_value *lks_matmul(lks_elaborator *e, lks_object a, lks_object b);

/* operators.c */
lks_object lks_apply_unary(lks_elaborator *e, lks_op op, lks_object x);
lks_object lks_apply_binary(lks_elaborator *e, lks_op op, lks_object a, lks_object b);

/* numbers.c: these give false if the result is not a compile-time value. */
bool lks_fold_unary(lks_elaborator *e, lks_op op, lks_object x, lks_object *result);
bool lks_fold_binary(lks_elaborator *e, lks_op op, lks_object a, lks_object b, lks_object *result);

/* indexing.c */
lks_object lks_evaluate_index(lks_elaborator *e, const lks_expression *index);
/* Indices into an axis of this size, as i32 or i64, checked now or when the step runs. */
lks_value *lks_to_indices(lks_elaborator *e, lks_object ids, lks_dim size);
lks_value *lks_take(lks_elaborator *e, lks_value *table, lks_object ids, int axis);

/* slicing.c. A bound that was left out is None. */
typedef struct lks_bounds {
    lks_object start, stop, step;
} lks_bounds;
lks_object lks_slice_list(lks_elaborator *e, lks_list list, const lks_bounds *bounds);
lks_value *lks_slice_axis(lks_elaborator *e, lks_value *x, int axis, const lks_bounds *bounds);
/* `size` items from `start`, which may be a run-time scalar; the call fails if they are not all there. */
lks_value *lks_window_at(lks_elaborator *e, lks_value *x, int axis, lks_object start, lks_dim size);
/* Whether a <= b for every batch. */
bool lks_always_at_most(lks_dim a, lks_dim b);

/* sets.c */
lks_object lks_new_set(lks_elaborator *e, const lks_object *entries, int count);
lks_object lks_new_entry(lks_elaborator *e, int variable, lks_value *gradient);
lks_object lks_set_entry(lks_elaborator *e, lks_object set, lks_object key);
lks_object lks_set_with_entry(lks_elaborator *e, lks_object set, lks_object key, lks_object gradient);
lks_object lks_set_arithmetic(lks_elaborator *e, lks_op op, lks_object a, lks_object b);

#endif
