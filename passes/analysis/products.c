#include "passes/analysis/products.h"

#include "ir/casts.h"

lks_product_sizes lks_measure_product(const lks_node *dot, const lks_sizes *sizes) {
    const lks_attrs *attrs = &dot->attrs;
    lks_product_sizes found = {1, 1, 1, 1};
    for (int i = 0; i < attrs->axes.count; i++) {
        const int label = attrs->axes.at[i];
        const bool is_shared = lks_axes_find(&attrs->other_axes, label) >= 0;
        double *size = label >= attrs->rank ? &found.depth : is_shared ? &found.batches : &found.rows;
        *size *= (double)lks_dim_size(dot->operands[0]->type.dims[i], sizes);
    }
    for (int i = 0; i < attrs->other_axes.count; i++)
        if (lks_axes_find(&attrs->axes, attrs->other_axes.at[i]) < 0)
            found.columns *= (double)lks_dim_size(dot->operands[1]->type.dims[i], sizes);
    return found;
}

lks_dtype lks_factor_type(const lks_node *dot) {
    const lks_value *left = dot->operands[0], *right = dot->operands[1];
    if (!lks_is_widening(left) || !lks_is_widening(right)) return left->type.dtype;
    const lks_dtype half = left->node->operands[0]->type.dtype;
    return right->node->operands[0]->type.dtype == half ? half : LKS_F32;
}

bool lks_is_one_matrix(const lks_node *dot) {
    const int last = dot->attrs.rank - 1;
    if (last < 0) return false;
    const bool is_first = lks_axes_find(&dot->attrs.axes, last) >= 0;
    const lks_axes *with = is_first ? &dot->attrs.axes : &dot->attrs.other_axes;
    for (int label = 0; label < last; label++)
        if (lks_axes_find(with, label) >= 0) return false;
    return !is_first || lks_axes_find(&dot->attrs.other_axes, last) < 0;
}

bool lks_is_bias(const lks_value *addend) {
    return lks_made_by(addend, LKS_OP_BROADCAST) && addend->node->attrs.axes.count == 1 &&
           addend->node->attrs.axes.at[0] == addend->type.rank - 1;
}
