/* The words and literals of a printed stage, shared by its printer and its reader. */
#ifndef LKS_IR_SPELLING_H
#define LKS_IR_SPELLING_H

#include "ir/graph.h"

/* Each list is indexed by its enum, and ends with NULL. */
extern const char *const lks_stage_words[],
    *const lks_placement_words[], *const lks_feed_words[], *const lks_check_words[], *const lks_attribute_words[];

/* In double quotes, with escapes. */
void lks_print_string(lks_text *text, const char *string);
/* The shortest text that reads back as the same element, whatever the locale. */
void lks_print_element(lks_text *text, lks_dtype dtype, const void *data, size_t at);

/* Whether the text leaves the attribute out where it is 0. */
static inline bool lks_is_optional(lks_op op, lks_attribute attribute) {
    return (op == LKS_OP_FOR || op == LKS_OP_SUM || op == LKS_OP_DOT ||
            lks_ops[op].op_class == LKS_CLASS_ELEMENTWISE) &&
           (attribute == LKS_ATTRIBUTE_STEP || attribute == LKS_ATTRIBUTE_FLAG);
}

#endif
