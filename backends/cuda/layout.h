/* How a kernel's loops are laid on a GPU's threads. A group of threads takes each outer point and shares its inner
 * ones, as the order of its sums says. Where blocks share a point, each sweep is a launch of its own. */
#ifndef LKS_BACKENDS_CUDA_LAYOUT_H
#define LKS_BACKENDS_CUDA_LAYOUT_H

#include "backends/cuda/sweeps.h"
#include "backends/cuda/writer.h"

typedef struct lks_thread_layout {
    lks_sum_order order;
    int group;              /* so many threads share a point, as the order's threads or as its lanes */
    int vector_axis, width; /* -1 and 1 for single elements */
    bool contiguous;        /* memory runs along the inner axes, so a group's threads are neighbours */
    int held;               /* if not 0, a thread keeps this many vectors in registers through all the sweeps */
    lks_cuda_block block;
    const lks_sweep *sweeps;
    bool long_rows; /* a block takes one row through its sweeps, and the rows of a full GPU would not fit its cache */
    lks_expr_list stashed; /* the loads that it keeps in shared memory meanwhile, each in a part of it */
    /* A short scatter adds in order. It is shared out by the `row` that is hit, among this many threads. */
    int owners;
    lks_expr row;
    int64_t points; /* outer steps at the capacity */
} lks_thread_layout;

/* Of that load's part of the shared memory. */
int64_t lks_stash_bytes(const lks_cuda_writer *w, lks_expr load);

lks_thread_layout lks_lay_out_threads(const lks_cuda_writer *w);

#endif
