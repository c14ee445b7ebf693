#ifndef LKS_PASSES_LOWER_WIDEN_SCATTERS_H
#define LKS_PASSES_LOWER_WIDEN_SCATTERS_H

#include "ir/builder.h"

/* A scalar that says whether exact mode adds up this scatter of f32 in f64, in this call. */
lks_value *lks_is_long_scatter(lks_builder *b, const lks_node *scatter);

#endif
