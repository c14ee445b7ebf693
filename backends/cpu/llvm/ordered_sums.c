/* The orders of exact mode in plain loops, where they are not what the vectors would do by themselves:
 *
 * - A vector of terms that is wider than the order's lanes is added a part at a time.
 * - Where each lane of a vector has a sum of its own, the order's lanes are an array of such vectors.
 * - A product is a chain of FMAs, which looks after each term whether a run has ended. */
#include "backends/cpu/llvm/emit.h"

bool lks_is_ordered_sum(const lks_writer *w, int accumulator) {
    const lks_expr merge = w->kernel->accumulators.items[accumulator].merge;
    const lks_sum_order *order = &w->schedule->order;
    const int swept = lks_swept_lanes(w);
    if (!lks_has_fixed_order(&w->kernel->sum) || merge->op != LKS_EXPR_ADD || !lks_is_float(merge->dtype)) return false;
    /* A narrower vector holds all the terms, and the lanes that it lacks would add only zeros. */
    return order->contracted || (swept > 1 ? swept > order->lanes.count : order->lanes.count > 1);
}

static lks_dtype total_type(const lks_writer *w, int accumulator) {
    return w->kernel->accumulators.items[accumulator].item->dtype;
}

static LLVMTypeRef vector_type(const lks_writer *w, lks_dtype dtype) {
    return lks_ll_vector(lks_ll_type(w, dtype), lks_swept_lanes(w) > 1 ? w->schedule->order.lanes.count : w->width);
}

static lks_ll read_sum(lks_writer *w, lks_dtype dtype, lks_ll variable) {
    return lks_ll_load(w, vector_type(w, dtype), variable, NULL);
}

static lks_ll clear(lks_writer *w, lks_dtype dtype, lks_ll variable) {
    lks_ll_store(w, LLVMConstNull(vector_type(w, dtype)), variable, NULL);
    return variable;
}

static lks_ll new_sum(lks_writer *w, lks_dtype dtype) {
    return clear(w, dtype, lks_ll_variable(w, vector_type(w, dtype)));
}

static lks_ll add(lks_writer *w, lks_dtype dtype, lks_ll x, lks_ll y) {
    return lks_emit_arithmetic(w, LKS_EXPR_ADD, dtype, (lks_ll[]){x, y});
}

static void add_to(lks_writer *w, lks_dtype dtype, lks_ll variable, lks_ll term) {
    term = LLVMBuildFPCast(w->b, term, vector_type(w, dtype), "");
    lks_ll_store(w, add(w, dtype, read_sum(w, dtype, variable), term), variable, NULL);
}

/* ---- Products ---- */

static void pass_on(lks_writer *w, lks_ll from, lks_dtype dtype, lks_ll to) {
    add_to(w, dtype, to, read_sum(w, w->kernel->product->dtype, from));
    clear(w, w->kernel->product->dtype, from);
}

/* How many terms there have been, with this one. */
static lks_ll count_terms(lks_writer *w) {
    lks_ll before = lks_ll_index(w, 0);
    for (int i = 0; i < w->kernel->axis_count; i++)
        if (w->kernel->axes[i].inner)
            before = lks_ll_add(w, LLVMBuildNSWMul(w->b, before, lks_emit_expr(w, w->kernel->axes[i].extent), ""),
                                w->counters[i]);
    return lks_ll_add(w, before, lks_ll_index(w, 1));
}

static LLVMBasicBlockRef begin_if_multiple(lks_writer *w, lks_ll count, int64_t unit) {
    return lks_begin_if(w, LLVMBuildIsNull(w->b, LLVMBuildURem(w->b, count, lks_ll_index(w, unit), ""), ""));
}

static void multiply_add(lks_writer *w, const lks_ordered_sum *sum) {
    const lks_product *product = w->kernel->product;
    const lks_sum_order *order = &w->schedule->order;
    lks_ll left = lks_ll_splat(w, lks_emit_expr(w, product->left.value), w->width);
    lks_ll right = lks_ll_splat(w, lks_emit_expr(w, product->right.value), w->width);
    lks_ll args[] = {left, right, read_sum(w, product->dtype, sum->lanes)};
    lks_ll_store(w, lks_emit_arithmetic(w, LKS_EXPR_FMA, product->dtype, args), sum->lanes, NULL);
    if (!order->runs.length) return;
    lks_ll terms = count_terms(w);
    LLVMBasicBlockRef in_run = begin_if_multiple(w, terms, order->runs.length);
    pass_on(w, sum->lanes, product->dtype, sum->stretch);
    if (order->stretch) {
        LLVMBasicBlockRef in_stretch = begin_if_multiple(w, terms, order->stretch);
        pass_on(w, sum->stretch, product->total_dtype, sum->total);
        lks_end_if(w, in_stretch);
    }
    lks_end_if(w, in_run);
}

static lks_ll end_product(lks_writer *w, const lks_ordered_sum *sum) {
    const lks_product *product = w->kernel->product;
    pass_on(w, sum->lanes, product->dtype, sum->stretch);
    pass_on(w, sum->stretch, product->total_dtype, sum->total);
    return read_sum(w, product->total_dtype, sum->total);
}

/* ---- Sums ---- */

static lks_ll lane_at(lks_writer *w, lks_dtype dtype, const lks_ordered_sum *sum, lks_ll lane) {
    return lks_ll_advance(w, vector_type(w, dtype), sum->lanes, lane);
}

/* What that lane of the array holds once the lanes have been folded to `count`. */
static lks_ll fold_array(lks_writer *w, lks_dtype dtype, const lks_ordered_sum *sum, int lane, int count) {
    if (count == w->schedule->order.lanes.count)
        return read_sum(w, dtype, lane_at(w, dtype, sum, lks_ll_index(w, lane)));
    lks_ll lower = fold_array(w, dtype, sum, lane, 2 * count);
    return add(w, dtype, lower, fold_array(w, dtype, sum, lane + count, 2 * count));
}

lks_ordered_sum lks_begin_ordered_sum(lks_writer *w, int accumulator) {
    const lks_dtype dtype = total_type(w, accumulator);
    if (w->schedule->order.contracted) {
        const lks_dtype term = w->kernel->product->dtype;
        return (lks_ordered_sum){new_sum(w, term), new_sum(w, term), new_sum(w, dtype)};
    }
    if (lks_swept_lanes(w) > 1) return (lks_ordered_sum){.lanes = new_sum(w, dtype)};
    const int lanes = w->schedule->order.lanes.count;
    const lks_ordered_sum sum = {.lanes = lks_ll_variable(w, LLVMArrayType2(vector_type(w, dtype), (uint64_t)lanes))};
    for (int i = 0; i < lanes; i++) clear(w, dtype, lane_at(w, dtype, &sum, lks_ll_index(w, i)));
    return sum;
}

void lks_add_ordered_term(lks_writer *w, int accumulator, const lks_ordered_sum *sum) {
    if (w->schedule->order.contracted) {
        multiply_add(w, sum);
        return;
    }
    const lks_dtype dtype = total_type(w, accumulator);
    const int lanes = w->schedule->order.lanes.count, last = lks_last_axis(w->kernel->sum.axes);
    lks_ll terms = lks_ll_splat(w, lks_emit_expr(w, w->kernel->accumulators.items[accumulator].item), w->width);
    if (lks_swept_lanes(w) == 1) {
        lks_ll lane = LLVMBuildURem(w->b, w->counters[last], lks_ll_index(w, lanes), "");
        add_to(w, dtype, lane_at(w, dtype, sum, lane), terms);
        return;
    }
    /* A sum that began at 0 is never -0, so adding 0 leaves it as it is. */
    if (w->mask) terms = LLVMBuildSelect(w->b, w->mask, terms, LLVMConstNull(LLVMTypeOf(terms)), "");
    const lks_dim size = w->kernel->axes[last].size;
    for (int first = 0; first < w->width && (size.symbol || first < size.offset); first += lanes)
        add_to(w, dtype, sum->lanes, lks_ll_lanes(w, terms, first, lanes));
}

lks_ll lks_end_ordered_sum(lks_writer *w, int accumulator, const lks_ordered_sum *sum) {
    const lks_dtype dtype = total_type(w, accumulator);
    if (w->schedule->order.contracted) return end_product(w, sum);
    if (lks_swept_lanes(w) == 1) return fold_array(w, dtype, sum, 0, 1);
    lks_ll lanes = read_sum(w, dtype, sum->lanes);
    for (int half = lks_ll_width(lanes) / 2; half > 0; half /= 2)
        lanes = add(w, dtype, lks_ll_lanes(w, lanes, 0, half), lks_ll_lanes(w, lanes, half, half));
    return lanes;
}
