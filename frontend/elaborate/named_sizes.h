/* A named dimension that varies must mean what each of its sizes would. So a question about it gets the answer for the
 * size at hand, and the module's range narrows to the sizes with that answer. Whatever needs the number itself raises,
 * as does any error: the caller then elaborates for that size alone, and so learns the true error. */
#ifndef LKS_FRONTEND_ELABORATE_NAMED_SIZES_H
#define LKS_FRONTEND_ELABORATE_NAMED_SIZES_H

#include "frontend/elaborate/elaborator.h"
#include "ir/flat.h"

/* Starts the module's `named`. */
void lks_list_named_sizes(lks_module *module, const lks_frontend_options *options);
/* What a name in an input's type stands for. */
lks_dim lks_named_size(const lks_elaborator *e, const char *name);

/* Whether a <= b for every batch, and whether a == b. */
bool lks_always_at_most(lks_elaborator *e, lks_dim a, lks_dim b);
bool lks_always_equal(lks_elaborator *e, lks_dim a, lks_dim b);
/* Narrows the ranges until none of the step's tensors is empty for want of a named size. No output may be flat. */
void lks_keep_sizes_positive(lks_elaborator *e);

/* An integer that would be known for one size, so that it can be compared. */
static inline bool lks_is_comparable(lks_object x) {
    return x.kind == LKS_KIND_INTEGER && (!x.size.symbol || lks_is_named(x.size.symbol));
}
bool lks_is_negative(lks_elaborator *e, lks_object x);

/* Whether it is or holds a number or a string that follows from a named size, such as T or 1 / T. */
bool lks_follows_named(const lks_elaborator *e, lks_object x);
/* Raises if so. */
void lks_specialise_for(lks_elaborator *e, lks_object x);
/* Notes what a quantity was computed from. `b` is None for a unary op. */
void lks_note_quantity(lks_elaborator *e, lks_object result, lks_op op, lks_object a, lks_object b);
/* Raises unless the number keeps its value in this integer type, for all sizes that are left. */
void lks_require_room(lks_elaborator *e, lks_object x, lks_dtype dtype);

/* Ends the text of such a number in a string. That is good only for the message of an `assert`. */
#define LKS_NAMED_MARK "\1"

#endif
