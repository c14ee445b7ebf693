/* The reductions that are not linear, in both modes: extremes and batch norm. */
#include "passes/autodiff/rules.h"

#include <math.h>

/* Each element's row-major position within `axes`, as `argmax` counts it. */
static lks_value *positions_within(lks_builder *b, lks_type shape, const lks_axes *axes) {
    shape.dtype = LKS_I32;
    lks_value *position = NULL;
    for (int i = 0; i < axes->count; i++) {
        if (position) position = lks_binary(b, LKS_OP_MUL, position, lks_size(b, shape.dims[axes->at[i]], LKS_I32));
        position = lks_add_derivatives(b, position, lks_iota(b, shape, axes->at[i]));
    }
    return lks_or_zeros(b, position, shape);
}

/* The extreme is found again. A backward loop may compute the operand anew, with other rounding, and then none of its
 * elements would equal a taped result. Elsewhere the two become one. */
lks_winners lks_find_winners(const lks_site *site, int position) {
    lks_builder *b = site->b;
    const lks_attrs *attrs = &site->node->attrs;
    lks_value *x = lks_operand(site, position);
    if (site->node->op == LKS_OP_ALL_REDUCE) {
        lks_value *best = lks_emit(b, LKS_OP_ALL_REDUCE, x, NULL, NULL, attrs);
        lks_value *mask = lks_binary(b, LKS_OP_EQ, x, lks_unary(b, LKS_OP_VARY, best));
        return (lks_winners){mask, lks_sum_replicas(b, lks_cast(b, mask, x->type.dtype))};
    }
    const lks_axes kept = lks_other_axes(&attrs->axes, x->type.rank);
    if (site->node->op == LKS_OP_MAX && attrs->flag) {
        lks_value *first = lks_broadcast(b, lks_reduce(b, LKS_OP_ARGMAX, x, attrs->axes), x->type, kept);
        return (lks_winners){lks_binary(b, LKS_OP_EQ, first, positions_within(b, x->type, &attrs->axes)), NULL};
    }
    lks_value *best = lks_reduce(b, site->node->op, x, attrs->axes);
    lks_value *mask = lks_binary(b, LKS_OP_EQ, x, lks_broadcast(b, best, x->type, kept));
    return (lks_winners){mask, lks_reduce(b, LKS_OP_SUM, lks_cast(b, mask, lks_sum_dtype(x->type.dtype)), attrs->axes)};
}

lks_value *lks_share(lks_builder *b, const lks_winners *winners, lks_value *d) {
    if (!winners->count) return d;
    lks_value *wide = lks_cast(b, d, winners->count->type.dtype);
    return lks_cast(b, lks_binary(b, LKS_OP_CHAIN_DIV, wide, winners->count), d->type.dtype);
}

/* The parts of y = gamma * normal + beta, in f32 at least. The normal is `unit * ratio`, where the ratio is 1 unless
 * the variance has overflowed. It is then measured again, by a sum that no other sum waits for. */
typedef struct {
    lks_builder *b;
    lks_type shape;
    lks_value *count;                      /* of elements in a channel, but at least 1 */
    lks_value *centred;                    /* x - mean */
    lks_value *unit;                       /* centred, and scaled to a size whose square is in range */
    lks_value *scale, *overflowed, *gamma; /* by channel */
    lks_value *ratio;                      /* by channel */
    lks_value *inverse;                    /* by channel: 1 / sqrt(variance + eps) */
    lks_value *gain;                       /* by channel: gamma * inverse */
} norm;

static lks_value *widened(const norm *n, lks_value *x) {
    return x ? lks_cast(n->b, x, n->shape.dtype) : NULL;
}

/* These pass NULL on as zero. A value by channel is spread over the other operand's shape. */
static lks_value *spread(const norm *n, lks_value *channels) {
    return channels ? lks_broadcast(n->b, channels, n->shape, lks_axis_range(n->shape.rank - 1, n->shape.rank)) : NULL;
}

/* A derivative of zero stays zero. */
static lks_value *times(const norm *n, lks_value *d, lks_value *factor) {
    return d ? lks_binary(n->b, LKS_OP_CHAIN_MUL, d, factor) : NULL;
}

static lks_value *scaled(const norm *n, lks_value *x, double factor) {
    return x ? lks_with_number(n->b, LKS_OP_MUL, x, factor) : NULL;
}

static lks_value *total(const norm *n, lks_value *x) {
    return x ? lks_reduce(n->b, LKS_OP_SUM, x, lks_axis_range(0, n->shape.rank - 1)) : NULL;
}

static lks_value *per_element(const norm *n, lks_value *x) {
    return x ? lks_binary(n->b, LKS_OP_DIV, x, n->count) : NULL;
}

/* Brings near 1 the deviations whose variance is too large for `dtype`. */
static double shrinking(lks_dtype dtype) {
    if (dtype == LKS_F16) return 0x1p-8;
    return dtype == LKS_F64 ? 0x1p-768 : 0x1p-96;
}

static norm take_apart(const lks_site *site) {
    lks_builder *b = site->b;
    norm n = {.b = b, .shape = site->node->operands[0]->type};
    const double shrink = shrinking(n.shape.dtype);
    n.shape.dtype = lks_sum_dtype(n.shape.dtype);
    lks_value *x = widened(&n, lks_operand(site, 0));
    n.gamma = widened(&n, lks_operand(site, 1));
    lks_value *eps = widened(&n, lks_operand(site, 3)), *one = lks_number(b, n.shape.dtype, 1);
    lks_value *mean = widened(&n, lks_result(site, 1)), *variance = widened(&n, lks_result(site, 2));
    n.count = lks_count(b, &n.shape, lks_axis_range(0, n.shape.rank - 1), n.shape.dtype);
    /* A replica without rows has NaN for its moments, which must not reach a higher derivative by gamma. */
    if (lks_find_axis(&n.shape, LKS_LOCAL_BATCH) >= 0)
        variance = lks_where(b, lks_splat(b, lks_with_number(b, LKS_OP_GT, n.count, 0), variance->type), variance, one);
    n.count = lks_with_number(b, LKS_OP_MAXIMUM, n.count, 1);
    n.centred = lks_binary(b, LKS_OP_SUB, x, spread(&n, mean));

    n.overflowed = lks_with_number(b, LKS_OP_EQ, variance, INFINITY);
    lks_value *scale = lks_unary(b, LKS_OP_RSQRT, lks_binary(b, LKS_OP_ADD, variance, eps));
    n.scale = lks_where(b, n.overflowed, lks_number(b, n.shape.dtype, shrink), scale);
    n.unit = lks_binary(b, LKS_OP_MUL, n.centred, spread(&n, n.scale));
    return n;
}

/* By channel: the sum of d * normal. It also completes `n`, by a sum that can then share the loops of this one. */
static lks_value *along_normal(norm *n, lks_value *d) {
    lks_builder *b = n->b;
    lks_value *along_unit = total(n, times(n, d, n->unit));
    lks_value *unit_variance = per_element(n, total(n, lks_binary(b, LKS_OP_MUL, n->unit, n->unit)));
    lks_value *inverse_spread = lks_unary(b, LKS_OP_RSQRT, unit_variance);
    n->ratio = lks_where(b, n->overflowed, inverse_spread, lks_number(b, n->shape.dtype, 1));
    n->inverse = lks_binary(b, LKS_OP_MUL, n->scale, n->ratio);
    n->gain = lks_binary(b, LKS_OP_MUL, n->gamma, n->inverse);
    return times(n, along_unit, n->ratio);
}

/* gain * d + slope * normal + shift, where the last two factors are by channel. */
static lks_value *combine(const norm *n, lks_value *d, lks_value *slope, lks_value *shift) {
    lks_value *sum = times(n, d, spread(n, n->gain));
    sum = lks_add_derivatives(n->b, sum, times(n, spread(n, times(n, slope, n->ratio)), n->unit));
    return lks_add_derivatives(n->b, sum, spread(n, shift));
}

/* By channel: d times the derivative of y by eps, over the normal. */
static lks_value *through_eps(const norm *n, lks_value *d) {
    return scaled(n, times(n, times(n, d, n->gain), n->inverse), -0.5);
}

/* By channel: how y moves with a moment, which it is normalised by. */
static lks_value *against(const norm *n, lks_value *d) {
    return scaled(n, times(n, per_element(n, d), n->gain), -1);
}

static void narrow(const lks_site *site, lks_value **derivatives, int count) {
    for (int i = 0; i < count; i++)
        if (derivatives[i]) derivatives[i] = lks_cast(site->b, derivatives[i], site->node->operands[0]->type.dtype);
}

void lks_batch_norm_tangents(const lks_site *site, lks_value *const *operands, lks_value **results) {
    norm n = take_apart(site);
    lks_value *x = widened(&n, operands[0]), *gamma = widened(&n, operands[1]), *beta = widened(&n, operands[2]);
    lks_value *eps = operands[3] ? lks_splat(n.b, widened(&n, operands[3]), site->node->operands[1]->type) : NULL;
    lks_value *sum = total(&n, x), *along = along_normal(&n, x);
    lks_value *slope = lks_add_derivatives(n.b, against(&n, along), through_eps(&n, eps));
    results[0] =
        combine(&n, x, lks_add_derivatives(n.b, gamma, slope), lks_add_derivatives(n.b, beta, against(&n, sum)));
    results[1] = per_element(&n, sum);
    results[2] = scaled(&n, per_element(&n, total(&n, times(&n, x, n.centred))), 2);
    narrow(site, results, 3);
}

/* The sums don't depend on each other, so that across replicas they share one collective. */
void lks_batch_norm_gradients(const lks_site *site, lks_value *const *results, lks_value **operands) {
    norm n = take_apart(site);
    lks_value *y = widened(&n, results[0]), *mean = widened(&n, results[1]), *variance = widened(&n, results[2]);
    lks_value *beta = total(&n, y), *gamma = along_normal(&n, y), *eps = through_eps(&n, gamma);
    lks_value *shift = lks_add_derivatives(n.b, per_element(&n, mean), against(&n, beta));
    lks_value *by_variance = times(&n, spread(&n, scaled(&n, per_element(&n, variance), 2)), n.centred);
    operands[0] = lks_add_derivatives(n.b, combine(&n, y, against(&n, gamma), shift), by_variance);
    operands[1] = gamma;
    operands[2] = beta;
    operands[3] = eps ? lks_reduce(n.b, LKS_OP_SUM, eps, lks_axis_range(0, 1)) : NULL;
    narrow(site, operands, 4);
}
