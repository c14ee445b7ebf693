/* A product can make rows far wider than those that it takes, as an output layer's logits are. If every op that needs
 * them works row by row, or adds the rows up, a loop can take a block of rows through all of those ops, and the wide
 * rows never exist together. The ops that take them and give something small are their *sinks*.
 *
 * A sink that needs a sum over all the rows first, as the gradient of `mean(loss) ** 2` does, is left to a second loop,
 * which makes the wide rows again. */
#ifndef LKS_PASSES_MEMORY_WIDE_ROWS_H
#define LKS_PASSES_MEMORY_WIDE_ROWS_H

#include "ir/graph.h"

enum { LKS_MOST_ROW_LOOPS = 2 };

typedef enum lks_row_kind { LKS_ROWS_NARROW, LKS_ROWS_WIDE, LKS_ROWS_SINK } lks_row_kind;

typedef struct lks_block_role {
    lks_row_kind kind;
    bool follows;   /* it comes from the wide rows, row by row */
    int label;      /* of the rows in its op, as axis_labels.h has them; only if it follows, or is in a loop */
    int loop;       /* the first in which a block of it can be had */
    int after;      /* how many loops must end before all of it can */
    unsigned loops; /* a bit for each that computes it */
} lks_block_role;

typedef struct lks_wide_rows {
    const lks_node *product; /* NULL if there are none */
    lks_dim extent;          /* of its axis that is cut into blocks */
    int64_t length;          /* of a block on that axis */
    int loop_count;
    lks_block_role *roles; /* by value id */
} lks_wide_rows;

/* The largest in the graph, outside loops that go by blocks. */
lks_wide_rows lks_find_wide_rows(const lks_graph *graph, const lks_sizes *sizes);

/* Whether an op whose rows have that label is a sum over them that must be a running one: see running_sum.h. */
bool lks_keeps_order_of(const lks_graph *graph, const lks_node *node, int label);

/* The axis of an operand that has the rows of an op in a loop, or -1. */
int lks_operand_rows(const lks_wide_rows *rows, const lks_node *node, int position);
/* How many items of `dim` go with each of `extent`, or 0 if it is no multiple of that. */
int64_t lks_items_per_row(lks_dim dim, lks_dim extent);

/* By node id: the ops that replicas with one memory had better do together, on all their rows. Else each would keep a
 * sum of its own as large as the weight, and a block of its own. */
const bool *lks_find_common_ops(const lks_graph *graph, const lks_sizes *sizes);

#endif
