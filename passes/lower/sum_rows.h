/* Exact mode's sum over the batch, with a product for each row. */
#ifndef LKS_PASSES_LOWER_SUM_ROWS_H
#define LKS_PASSES_LOWER_SUM_ROWS_H

#include "passes/passes.h"

typedef struct lks_row_sum {
    lks_value *factors[2];
    int axes[2]; /* where they have their rows */
    lks_type type;
    /* Of one row of each factor. */
    lks_value *(*term)(lks_builder *b, const void *context, lks_value *x, lks_value *y);
    const void *context;
} lks_row_sum;

/* Whether a product over those `rows` is to be such a sum, if a row gives so many `terms` to each of its `elements`. */
bool lks_sums_by_rows(const lks_pass_options *options, lks_dim rows, int64_t terms, int64_t elements);
/* It stands for `old`, in a graph whose placements are known. */
lks_value *lks_sum_rows(lks_builder *b, const lks_node *old, const lks_row_sum *sum, const lks_pass_options *options);

#endif
