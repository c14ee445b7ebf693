/* The shape rules of the op table. The builder and the verifier both use them. */
#ifndef LKS_IR_INFER_H
#define LKS_IR_INFER_H

#include "ir/graph.h"

typedef LKS_LIST(lks_type) lks_types;

/* The types of a node's results, from its op, attributes, operands and blocks. Raises at the node's place if they
 * don't fit together. A single result goes in `room`, and takes nothing from the arena. */
lks_types lks_infer(const lks_module *module, const lks_node *node, lks_type *room);

#endif
