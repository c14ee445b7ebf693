/* Where the interpreter lets go of each value. */
#ifndef LKS_BACKENDS_INTERPRETER_LIFETIMES_H
#define LKS_BACKENDS_INTERPRETER_LIFETIMES_H

#include "ir/graph.h"

typedef struct lks_last_uses {
    lks_values on_entry; /* operands that nothing needs once the node has taken them */
    lks_values on_exit;  /* unused results, and outer values that only the node's blocks still needed */
} lks_last_uses;

/* By node id. A block's own yields and unused parameters are not listed: they go when it ends. */
lks_last_uses *lks_eval_last_uses(lks_arena *arena, const lks_graph *graph);

#endif
