#ifndef LKS_IR_CASTS_H
#define LKS_IR_CASTS_H

#include "ir/graph.h"

/* Whether it is a half type as f32, which a product can read without that being stored. */
static inline bool lks_is_widening(const lks_value *value) {
    return lks_made_by(value, LKS_OP_CAST) && value->type.dtype == LKS_F32 &&
           lks_is_half(value->node->operands[0]->type.dtype);
}

#endif
