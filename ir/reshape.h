/* How the axes on the two sides of a reshape correspond. */
#ifndef LKS_IR_RESHAPE_H
#define LKS_IR_RESHAPE_H

#include "ir/op.h"

/* Group g is the axes from[g]..from[g + 1] of one shape and to[g]..to[g + 1] of the other, which hold as many
 * elements. The groups are as small as they can be. Axes after the last group have size 1. */
typedef struct lks_axis_groups {
    int count;
    int from[LKS_MAX_RANK + 1], to[LKS_MAX_RANK + 1];
} lks_axis_groups;

lks_axis_groups lks_group_axes(const lks_type *from, const lks_type *to);

/* The transpose that undoes one by `order`. */
lks_axes lks_inverse_order(const lks_axes *order);

#endif
