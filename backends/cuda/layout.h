/* How a kernel's loops are laid on a GPU's threads. A group of threads takes each outer point and shares its inner
 * ones. It depends only on the capacity, so a sum has one order on every card. */
#ifndef LKS_BACKENDS_CUDA_LAYOUT_H
#define LKS_BACKENDS_CUDA_LAYOUT_H

#include "backends/cuda/writer.h"

typedef struct lks_layout_of_threads {
    int vector_axis, width; /* -1 and 1 for single elements */
    int group;              /* a power of 2 */
    bool side_by_side;      /* a group's threads are neighbours, since memory runs along the inner axes */
    int held;               /* if not 0, a thread keeps this many vectors in registers through all the sweeps */
    int splits;             /* blocks that share one point; each sweep is then a launch of its own */
    /* A scatter adds in order. It is shared out by the row that is hit, `target`, among this many threads. */
    int owners;
    lks_expr target;
    int64_t points; /* outer steps at the capacity */
} lks_layout_of_threads;

lks_layout_of_threads lks_lay_out_threads(const lks_cuda_writer *w);

#endif
