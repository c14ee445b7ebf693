/* What the plain tiles of product.c and the tensor cores' of tensor_product.c share. */
#ifndef LKS_BACKENDS_CUDA_PRODUCT_H
#define LKS_BACKENDS_CUDA_PRODUCT_H

#include "backends/cuda/writer.h"

/* The left factor and the rows, or the right one and the columns. */
typedef struct lks_tile_side {
    const char *name;
    const lks_product_operand *factor;
    uint32_t axes;
    int tile;
} lks_tile_side;

/* A thin product has only columns. */
typedef struct lks_cuda_tiles {
    const lks_product *product;
    uint32_t batch_axes;
    lks_tile_side sides[2];
    lks_sum_order order;
    lks_dtype partial_dtype; /* of the sums that split blocks leave in the scratch */
} lks_cuda_tiles;

/* How many there are at the capacity. */
double lks_count_tiles(const lks_kernel *kernel, const lks_cuda_tiles *t);
/* Declares `rows`, `columns`, `depth` and this block's `split`, and opens the loop over its tiles, which start at
 * `first_row` and `first_column`. */
void lks_open_tiles(lks_cuda_writer *w, const lks_cuda_tiles *t);
/* Closes that loop, and ends the part. */
void lks_end_tiles(lks_cuda_writer *w, const lks_cuda_tiles *t);
/* The place in the scratch for this split's sum at `row` and `column`. */
const char *lks_partial_sum(const lks_cuda_writer *w, const lks_cuda_tiles *t);

/* Whether tensor cores can take it. */
bool lks_suits_tensor_cores(const lks_cuda_writer *w, const lks_product *product);
/* Chooses the sizes and the order, and writes the first part. */
void lks_sum_on_tensor_cores(lks_cuda_writer *w, lks_cuda_tiles *t);

#endif
