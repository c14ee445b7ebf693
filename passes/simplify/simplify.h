/* The simplifier copies a graph through lks_make, which tries the rules on each op as it is built. Rules build with
 * lks_make too, so every operand that a rule sees is already as simple as it gets.
 *
 * No rule changes where a NaN or an infinity comes out. A zero may change its sign, as `x + 0` becomes `x`. */
#ifndef LKS_PASSES_SIMPLIFY_SIMPLIFY_H
#define LKS_PASSES_SIMPLIFY_SIMPLIFY_H

#include "ir/rewrite.h"
#include "support/map.h"

/* What is known of each element of an integer value. */
typedef struct lks_range {
    int64_t low, high; /* both included */
    lks_dim below;     /* if it has a symbol, every element is less than this too */
} lks_range;

typedef struct lks_simplifier {
    lks_rewriter r;
    lks_map made;   /* from an op, its attributes and its operands to the latest such node */
    lks_map ranges; /* from a new value's id to its range, where that is narrower than its type's */
    int *uses;      /* by the old value's id */
    bool for_cpu, keeps_bits;
} lks_simplifier;

/* Whether a rule may change the last bit of an op on `x`, or the sign of a zero. */
static inline bool lks_may_round_anew(const lks_simplifier *s, const lks_value *x) {
    return !s->keeps_bits || !lks_is_float(x->type.dtype);
}

/* An op that is about to be built. */
typedef struct lks_draft {
    lks_op op;
    lks_attrs attrs;
    lks_value *const *operands;
    int operand_count;
    lks_type type; /* of its result, if it has just one */
} lks_draft;

/* Gives what the op comes to, or NULL if no rule applies. */
typedef lks_value *lks_rules_fn(lks_simplifier *s, const lks_draft *d);
lks_rules_fn lks_fold, lks_simplify_elementwise, lks_simplify_view, lks_simplify_product, lks_simplify_reduction,
    lks_simplify_scatter;

/* These bind the results of an old node. */
void lks_simplify_branch(lks_simplifier *s, const lks_node *branch);
void lks_simplify_loop(lks_simplifier *s, const lks_node *loop);

/* Tries the rules, and else makes the node. */
lks_value *lks_make_draft(lks_simplifier *s, const lks_draft *d);
/* Finds an equal node within reach, or else builds one. */
const lks_node *lks_make_node(lks_simplifier *s, const lks_draft *d);

/* As lks_emit. */
lks_value *lks_make(lks_simplifier *s, lks_op op, lks_value *x, lks_value *y, lks_value *z, const lks_attrs *attrs);

lks_value *lks_make_binary(lks_simplifier *s, lks_op op, lks_value *x, lks_value *y);
lks_value *lks_make_full(lks_simplifier *s, lks_type type, double number);
/* These take the element type from `x`. The kept axes may come in any order. */
lks_value *lks_make_broadcast(lks_simplifier *s, lks_value *x, lks_type shape, lks_axes kept);
lks_value *lks_make_reshape(lks_simplifier *s, lks_value *x, lks_type shape);
lks_value *lks_make_transpose(lks_simplifier *s, lks_value *x, lks_axes order);

/* The product, giving its result's axes in `order`. */
lks_value *lks_reorder_product(lks_simplifier *s, const lks_node *dot, lks_axes order);

/* The least that a size can be in any call. */
int64_t lks_least_size(lks_dim dim);
void lks_note_range(lks_simplifier *s, const lks_value *result);
void lks_note_counter(lks_simplifier *s, const lks_value *counter, const lks_value *begin, const lks_value *end);
bool lks_check_must_pass(const lks_simplifier *s, const lks_draft *check);

#endif
