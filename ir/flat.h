/* The size of `batch` and a named axis reshaped into one, such as batch * (T - 1). Its scale and offset are those of
 * the named axis. Only the front end makes one, and the `unflatten` pass takes it apart again. */
#ifndef LKS_IR_FLAT_H
#define LKS_IR_FLAT_H

#include "support/type.h"

static inline bool lks_is_flat(lks_dim dim) {
    return dim.symbol >= LKS_FLAT;
}

static inline bool lks_has_flat_axis(const lks_type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (lks_is_flat(type->dims[axis])) return true;
    return false;
}

/* The named axis. */
static inline lks_dim lks_per_row(lks_dim flat) {
    return (lks_dim){(lks_symbol)(flat.symbol - LKS_FLAT + LKS_NAMED), flat.scale, flat.offset};
}

/* Gives false unless the first is a multiple of `batch` and the second is named. */
static inline bool lks_flatten_sizes(lks_dim rows, lks_dim named, lks_dim *flat) {
    if (rows.symbol != LKS_BATCH || rows.offset != 0 || !lks_is_named(named.symbol)) return false;
    named.symbol = (lks_symbol)(named.symbol - LKS_NAMED + LKS_FLAT);
    return lks_dim_multiply(named, lks_fixed(rows.scale), flat);
}

#endif
