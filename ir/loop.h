/* Builds a `for`. */
#ifndef LKS_IR_LOOP_H
#define LKS_IR_LOOP_H

#include "ir/builder.h"

/* Whether a pass has made it to divide work, which no other should divide again. */
static inline bool lks_is_lowered_loop(const lks_node *node) {
    return node->op == LKS_OP_FOR && (node->attrs.step || node->attrs.flag);
}

typedef struct lks_for {
    lks_value *counter;
    lks_values carried; /* the body's parameters, which the caller replaces by what it yields */
    lks_values operands;
    lks_attrs attrs;
} lks_for;

/* Leaves the builder in the body. */
lks_for lks_begin_for(lks_builder *b, lks_value *begin, lks_value *end, lks_attrs attrs, lks_values starts);
/* Gives the loop's results. */
lks_values lks_end_for(lks_builder *b, const lks_for *loop);

#endif
