/* A fused kernel taken one row of the batch at a time. */
#ifndef LKS_PASSES_MEMORY_ROW_KERNEL_H
#define LKS_PASSES_MEMORY_ROW_KERNEL_H

#include "ir/rewrite.h"

/* What counts a replica's rows. */
static inline lks_symbol lks_row_symbol(const lks_module *module) {
    return module->replicas == 1 ? LKS_BATCH : LKS_LOCAL_BATCH;
}

/* The axis that has them, or -1. */
static inline int lks_row_axis(const lks_module *module, const lks_value *value) {
    return lks_find_axis(&value->type, lks_row_symbol(module));
}

/* The x of a *repair*, `if any(not isfinite(x)) { where(isfinite(x), x, ...) } else { x }`; NULL for any other node. A
 * repair gives the same if each row decides for itself. */
const lks_value *lks_repaired_by(const lks_node *node);

/* Whether the node is a fusion or a repair, and each result either has rows, each from that row of its inputs, or is a
 * sum or an `any` over the rows. */
bool lks_goes_by_rows(const lks_module *module, const lks_node *node);

/* Emits the node for one row. An input with rows may be mapped to all of them, or to just that one. Where `carried`
 * has a value for a result, the row is put into it or added to it. */
lks_value *const *lks_emit_for_row(lks_rewriter *r, const lks_node *node, lks_value *row, lks_value *const *carried);

#endif
