/* How large a graph's tensors become once its symbols have sizes. */
#ifndef LKS_IR_SIZES_H
#define LKS_IR_SIZES_H

#include "ir/graph.h"

/* Raises at the first tensor with more than LKS_MAX_ELEMENTS. After that, no offset into one can overflow. */
void lks_check_sizes(lks_arena *arena, const lks_graph *graph, const lks_sizes *sizes);

/* The most bytes that one op takes and gives, without variables and inputs: the least that interpreting needs. */
double lks_widest_op_bytes(const lks_block *block, const lks_sizes *sizes);

#endif
