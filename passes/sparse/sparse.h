/* A lookup's gradient is zero but for the rows that it touched, and so is that of a sparse input's product. What is
 * computed from it row by row can be computed for those rows alone (touched.c), if what happens to all the others can
 * be told from scalars (untouched.c). sparse_updates.c does so for stores and reductions.
 *
 * That changes the order of a sum, and may leave a zero with the sign that it had. So in exact mode a first pass
 * *settles* both, for all devices and capacities alike, and the usual one then keeps every bit. */
#ifndef LKS_PASSES_SPARSE_SPARSE_H
#define LKS_PASSES_SPARSE_SPARSE_H

#include "ir/rewrite.h"
#include "support/map.h"

/* The rows that some ops add to: any number of `scatter_add`, or one `sparse_dot_t`. */
typedef struct lks_touched {
    LKS_LIST(const lks_node *) sources;
    struct lks_row_index *index; /* made on first use */
} lks_touched;

/* Of a value of the old graph's outermost block. */
typedef struct lks_row_role {
    bool by_rows;         /* its op makes each row from that row of the operands that have rows */
    lks_touched *touched; /* by the sources that it is so made from; or NULL */
    int depth;
    bool needed_whole;
} lks_row_role;

typedef struct lks_sparsity {
    lks_rewriter r;
    lks_sizes sizes;          /* with every replica's rows */
    lks_row_role *roles;      /* by old value id */
    const lks_value **loads;  /* by variable, or NULL */
    const lks_value **stored; /* likewise */
    bool settles, keeps_bits;
} lks_sparsity;

/* Of an op that goes by rows. It takes its other operands whole. */
static inline bool lks_takes_rows(const lks_node *node, int position) {
    if (node->op == LKS_OP_BROADCAST) return lks_axes_find(&node->attrs.axes, 0) >= 0;
    return node->op == LKS_OP_SCATTER_ADD ? position == 0 : node->op != LKS_OP_SPARSE_DOT_T;
}

/* touched.c */

/* Whether the sources touch so few rows that it pays to take those alone. */
bool lks_touches_few(const lks_sparsity *s, const lks_touched *touched);
/* Readies the rows for visits. Gives a scalar that says whether they are few in this call; if not, none may be made. */
lks_value *lks_index_rows(lks_sparsity *s, lks_touched *touched);

/* A visit to the touched rows, all at once or a piece in each trip of a loop. A row may come up several times, and only
 * the last of those counts. */
typedef struct lks_visit {
    lks_sparsity *s;
    const lks_touched *touched; /* NULL for all rows of the table */
    lks_value *ids, *is_last;
    lks_map rows;    /* by old value id */
    lks_block *loop; /* or NULL */
    lks_values loop_operands;
} lks_visit;

/* Between these two, the `carried` values are those of one piece. */
lks_visit lks_begin_visit(lks_sparsity *s, const lks_touched *touched, lks_values carried);
void lks_end_visit(const lks_visit *visit, lks_values carried);
lks_value *lks_visited_rows(lks_visit *visit, const lks_value *old);

/* untouched.c. Both give a scalar, or NULL if they can't tell. */

/* What every element is, on the untouched rows. */
lks_value *lks_untouched_element(lks_sparsity *s, const lks_value *old);
/* A condition under which a variable's store leaves the untouched rows as they were. Unless the pass keeps bits, that
 * is but for the signs of zeros and the bits of NaNs. */
lks_value *lks_keeps_untouched(lks_sparsity *s, int variable);

/* `next`, but `old` where the two are equal, as 0 and -0 are, or both NaN. A store of this gives an untouched row the
 * same bits whether that is computed or left alone. */
lks_value *lks_unless_equal(lks_builder *b, lks_value *next, lks_value *old);

#endif
