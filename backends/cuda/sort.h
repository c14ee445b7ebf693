/* The launches of sort.cuh. */
#ifndef LKS_BACKENDS_CUDA_SORT_H
#define LKS_BACKENDS_CUDA_SORT_H

#include "backends/cuda/writer.h"
#include "backends/plan/plan.h"

/* Rows to be sorted. The texts are CUDA C. */
typedef struct lks_cuda_rows {
    int64_t count, length; /* at the capacity */
    int64_t keep;          /* the ranks from this on are not needed */
    bool wide;             /* the keys have 64 bits, and else 32 */
    const char *sizes;     /* statements that define `rows` and `length`, for the call at hand */
    const char *get;       /* those that define `get(row, i)`, which gives an item */
    const char *put;       /* and `put(row, rank, item)`. With NULL, the rows are left at the start of the scratch */
} lks_cuda_rows;

/* Adds the launches to `parts`, and makes room in the scratch. */
void lks_cuda_sort_rows(lks_arena *arena, const lks_cuda_rows *rows, lks_cuda_parts *parts);

/* A sort instruction. */
lks_cuda_parts lks_cuda_sort(const lks_plan *plan, const lks_instruction *sort);

#endif
