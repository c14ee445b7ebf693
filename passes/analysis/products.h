/* A `dot` as a product of matrices. */
#ifndef LKS_PASSES_ANALYSIS_PRODUCTS_H
#define LKS_PASSES_ANALYSIS_PRODUCTS_H

#include "ir/graph.h"

/* The rows are the first factor's own axes, and the columns the second's. */
typedef struct lks_product_sizes {
    double batches, rows, columns, depth;
} lks_product_sizes;

lks_product_sizes lks_measure_product(const lks_node *dot, const lks_sizes *sizes);

/* The type of both factors before any widening, if that is one half type; else the product's own. */
lks_dtype lks_factor_type(const lks_node *dot);
/* Whether its result is one matrix, with the last axis alone from one of the factors. */
bool lks_is_one_matrix(const lks_node *dot);
/* Whether `addend` repeats one vector along that axis. */
bool lks_is_bias(const lks_value *addend);

#endif
