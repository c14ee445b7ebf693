/* A `sum` or a `dot` whose terms come a block in each trip of a loop, added up in the order of passes/exact/orders.h.
 * What a run of a product still lacks at the end of a block comes with the next, so its factors wait in two rings. */
#ifndef LKS_PASSES_MEMORY_RUNNING_SUM_H
#define LKS_PASSES_MEMORY_RUNNING_SUM_H

#include "ir/builder.h"

typedef struct lks_running_sum {
    const lks_node *node; /* of the old graph */
    int64_t ring_terms;   /* 0 if the blocks are whole runs */
    bool has_stretches;
    int carried; /* how many values the loop carries for it */
} lks_running_sum;

/* Whether the blocks may be cut from the summed axis with this label of axis_labels.h. */
bool lks_can_run_along(const lks_node *node, int label, const lks_sizes *sizes);

/* A block has `length` items of that axis, which may have a LKS_MARGIN. Adds the first carried values to `starts`. */
lks_running_sum lks_begin_running_sum(lks_builder *b, const lks_node *node, int label, lks_dim length,
                                      const lks_sizes *sizes, lks_values *starts);
/* Takes one block of the node's operands, and replaces what is `carried`. */
void lks_add_block(lks_builder *b, const lks_running_sum *sum, lks_value *const *operands, lks_value **carried);
/* After the loop. It may have a wider type than the node. */
lks_value *lks_end_running_sum(lks_builder *b, const lks_running_sum *sum, lks_value **carried);

#endif
