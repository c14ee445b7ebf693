/* What the sweeps of a kernel evaluate, and read from memory. */
#ifndef LKS_BACKENDS_CUDA_SWEEPS_H
#define LKS_BACKENDS_CUDA_SWEEPS_H

#include "backends/kernel/kernel.h"

typedef struct lks_sweep {
    lks_expr_list exprs;                         /* each after its arguments, with those that its loop can do without */
    lks_expr_list streamed;                      /* its loads of tensors that are as large as the loops */
    LKS_LIST(const lks_kernel_store *) recalled; /* it reads these back, rather than more that they were made of */
    double bytes;                                /* of both, over all the outer points */
} lks_sweep;

/* One for each sweep. */
const lks_sweep *lks_describe_sweeps(const lks_kernel *kernel, bool may_recall);

/* The first sweep from `first` on that streams `load`, or the kernel's sweep count. */
int lks_next_reader(const lks_kernel *kernel, const lks_sweep *sweeps, lks_expr load, int first);
/* The loads that several sweeps stream. */
lks_expr_list lks_repeated_loads(const lks_kernel *kernel, const lks_sweep *sweeps);
/* What the sweeps read beyond one pass over each operand, if no load is kept. */
double lks_bytes_read_again(const lks_kernel *kernel, const lks_sweep *sweeps);

#endif
