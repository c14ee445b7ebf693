/* A kernel as a matrix product, result[batch, row, column] = epilogue(sum over depth of left * right), where each of
 * the four may span any number of axes, as in a convolution. The CPU's tiles, the GPU's and cuBLAS all start here. */
#ifndef LKS_BACKENDS_KERNEL_PRODUCT_H
#define LKS_BACKENDS_KERNEL_PRODUCT_H

#include "backends/kernel/kernel.h"

typedef struct lks_product_operand {
    lks_expr value; /* as it is multiplied, added or stored */
    /* Where it is in memory, perhaps as a narrower type. The offset is NULL if it is computed in another way. */
    int buffer;
    lks_expr offset;
    lks_dtype dtype;
    int64_t strides[LKS_MAX_AXES]; /* 0 along an axis that has none */
    bool strided;                  /* every axis has a stride, and there is no guard */
    bool fixed;                    /* besides, no stride is negative, and the first element is at `start` in any call */
    int64_t start;
} lks_product_operand;

typedef enum lks_epilogue_kind {
    LKS_EPILOGUE_NONE, /* the one result is the sum */
    LKS_EPILOGUE_BIAS, /* or the sum plus an element from memory, rounded only then */
    LKS_EPILOGUE_OTHER
} lks_epilogue_kind;

struct lks_product {
    lks_dtype dtype, total_dtype; /* of a term, and of the accumulator */
    lks_product_operand left, right;
    /* The outer axes that the right factor doesn't depend on, that it alone does, and that both do; and the inner. */
    uint32_t row_axes, column_axes, batch_axes, depth_axes;
    lks_expr_list epilogue; /* all that the stored values need */
    lks_epilogue_kind epilogue_kind;
    lks_product_operand result, bias; /* where that kind has them */
};

/* For a kernel whose one accumulator is a `dot`. NULL if that is of integers, or has no depth. */
const lks_product *lks_describe_product(const lks_kernel *kernel);
/* The same product, with rows for columns. */
const lks_product *lks_swap_factors(const lks_kernel *kernel);

#endif
