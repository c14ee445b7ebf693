/* Exact mode's sum over the batch, with a product for each row. */
#ifndef LKS_PASSES_LOWER_SUM_ROWS_H
#define LKS_PASSES_LOWER_SUM_ROWS_H

#include "passes/passes.h"

/* The rows of two factors from `begin` to `end`. */
typedef struct lks_row_part {
    lks_builder *b;
    lks_value *factors[2];
    int axes[2]; /* where they have their rows */
    lks_value *begin, *end;
    bool is_long; /* it may be, at the capacity */
} lks_row_part;

/* Of one row of each factor. */
typedef lks_value *lks_row_term_fn(lks_builder *b, const void *context, lks_value *x, lks_value *y);
lks_value *lks_add_rows(const lks_row_part *part, lks_type type, lks_row_term_fn *term, const void *context);

typedef struct lks_row_sum {
    lks_value *factors[2];
    int axes[2];
    lks_type type;
    lks_value *(*of_part)(const lks_row_part *part, const void *context);
    const void *context;
} lks_row_sum;

/* Whether a product over those `rows` is to be such a sum, if a row gives so many `terms` to each of its `elements`. */
bool lks_sums_by_rows(const lks_pass_options *options, lks_dim rows, int64_t terms, int64_t elements);
/* It stands for `old`, in a graph whose placements are known. The caller must remove the gathers that this leaves dead,
 * or `simplify` would use them in place of ones that seldom run. */
lks_value *lks_sum_rows(lks_builder *b, const lks_node *old, const lks_row_sum *sum, const lks_pass_options *options);

#endif
