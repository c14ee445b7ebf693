/* Stable sorting and selection within one row, on one thread, with no allocation. */
#ifndef LKS_RUNTIME_DEVICE_CPU_RANKING_H
#define LKS_RUNTIME_DEVICE_CPU_RANKING_H

#include "support/dtype.h"

typedef struct lks_sort_item {
    int64_t key; /* in the order of the values, with the two zeros equal and NaN last */
    int64_t position;
} lks_sort_item;

typedef struct lks_sort_row {
    const void *data;
    lks_dtype dtype;
    int64_t begin, end; /* the positions that take part */
    bool descends;      /* the keys are inverted */
    bool backward;      /* of equal keys, the later position comes first */
} lks_sort_row;

/* The items of the ranks from `first` up to `end`, in order; there must be some, and the row must have them all. They
 * lie somewhere in `room`, which holds twice as many items as the row. */
const lks_sort_item *lks_rank(const lks_sort_row *row, int64_t first, int64_t end, lks_sort_item *room);

#endif
