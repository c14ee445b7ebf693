/* Which tiles leave every sum in its order of passes/exact/orders.h. */
#include "passes/analysis/axis_labels.h"
#include "passes/bulk/bulk.h"

lks_axes lks_summed_roles(const lks_bulks *all, const lks_node *sink) {
    const int position = lks_bulk_of(all, sink->operands[0]) ? 0 : 1;
    const lks_value *terms = sink->operands[position];
    const lks_axes roles = lks_align(all->of[sink->id], terms).roles;
    lks_axes summed = {0};
    for (int axis = 0; axis < roles.count; axis++)
        if (lks_axis_label(sink, position, axis) >= LKS_REDUCED && !lks_dim_is(terms->type.dims[axis], 1))
            summed.at[summed.count++] = roles.at[axis];
    return summed;
}

lks_sum_division lks_divide_sum(const lks_bulks *all, const lks_bulk *tiling, const lks_node *sink) {
    const lks_axes summed = lks_summed_roles(all, sink);
    const lks_dtype dtype = sink->results[0]->type.dtype;
    const bool cuts_rows = tiling->rows > 0 && lks_axes_find(&summed, lks_row_role(tiling)) >= 0;
    int places = 0;
    for (int i = 0; i < summed.count; i++) places += summed.at[i] >= 0 && summed.at[i] < tiling->cut;
    if (places == 0 && !cuts_rows) return LKS_SUM_IN_ONE_TILE;
    if (sink->op == LKS_OP_SUM)
        return places == summed.count && !sink->attrs.step ? LKS_SUM_BY_TERMS : LKS_SUM_REORDERED;
    const bool has_runs = lks_is_float(dtype) && (dtype == LKS_F64) == lks_is_one_stretch(tiling);
    return cuts_rows && summed.count == 1 && has_runs ? LKS_SUM_BY_RUNS : LKS_SUM_REORDERED;
}

bool lks_divides_any_sum(const lks_bulks *all, const lks_bulk *tiling, lks_bulk_nodes sinks, lks_sum_division how) {
    for (int i = 0; i < sinks.count; i++)
        if (lks_divide_sum(all, tiling, sinks.items[i]) == how) return true;
    return false;
}

/* The length of the runs that tiles would have, `otherwise` if there are none, or 0 if those differ. */
static int64_t common_run(const lks_bulks *all, const lks_bulk *tiling, lks_bulk_nodes sinks, int64_t otherwise) {
    int run = 0;
    for (int i = 0; i < sinks.count; i++) {
        if (lks_divide_sum(all, tiling, sinks.items[i]) != LKS_SUM_BY_RUNS) continue;
        if (run && run != lks_exact_run(sinks.items[i])) return 0;
        run = lks_exact_run(sinks.items[i]);
    }
    return run ? run : otherwise;
}

bool lks_tile_in_order(const lks_bulks *all, lks_bulk *tiling, lks_bulk_nodes sinks) {
    const int64_t wanted_rows = tiling->rows;
    const lks_axes long_axes = lks_long_axes(&tiling->shape);
    for (; tiling->cut >= 0; tiling->cut--) {
        tiling->rows = wanted_rows;
        tiling->rows = common_run(all, tiling, sinks, wanted_rows);
        if (tiling->rows > lks_dim_size(tiling->shape.dims[lks_row_role(tiling)], &all->sizes) ||
            lks_divides_any_sum(all, tiling, sinks, LKS_SUM_REORDERED))
            tiling->rows = 0;
        if (!lks_divides_any_sum(all, tiling, sinks, LKS_SUM_REORDERED))
            return tiling->rows > 0 || (long_axes.count > 0 && long_axes.at[0] < tiling->cut);
    }
    return false;
}

bool lks_may_leave_out_columns(const lks_bulks *all, lks_bulk_nodes sinks) {
    for (int i = 0; i < sinks.count; i++) {
        const lks_node *sink = sinks.items[i];
        const lks_axes summed = lks_summed_roles(all, sink);
        if (lks_axes_find(&summed, lks_column_role(all->of[sink->id])) >= 0 &&
            (summed.count > 1 || (sink->op == LKS_OP_DOT && lks_exact_run(sink) != LKS_EXACT_RUN)))
            return false;
    }
    return true;
}

lks_value *lks_first_column_in_order(lks_builder *b, lks_value *first, lks_value *end) {
    static const int units[] = {LKS_EXACT_LANES, LKS_EXACT_RUN, LKS_EXACT_STRETCH};
    lks_value *last = lks_with_number(b, LKS_OP_SUB, end, 1), *start = NULL;
    for (int i = 0; i < LKS_COUNT(units); i++) {
        lks_value *edge = lks_binary(b, LKS_OP_SUB, first, lks_with_number(b, LKS_OP_MOD, first, units[i]));
        lks_value *is_within = lks_with_number(b, LKS_OP_LT, lks_binary(b, LKS_OP_SUB, last, edge), units[i]);
        start = start ? lks_where(b, is_within, start, edge) : edge;
    }
    return start;
}
