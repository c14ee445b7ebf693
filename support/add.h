#ifndef LKS_SUPPORT_ADD_H
#define LKS_SUPPORT_ADD_H

#include "lockstep_types.h"

#include <stddef.h>

/* Elementwise, for any number type but the halves. Integers wrap. `sum` may be `a` or `b`. */
void lks_add_arrays(lks_dtype dtype, void *sum, const void *a, const void *b, size_t count);

#endif
