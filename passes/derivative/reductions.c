/* The reductions that are not linear, in both modes: extremes and batch norm. */
#include "passes/derivative/rules.h"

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

lks_winners lks_find_winners(const lks_site *site, int position) {
    lks_builder *b = site->b;
    const lks_attrs *attrs = &site->node->attrs;
    lks_value *x = lks_operand(site, position);
    if (site->node->op == LKS_OP_ALL_REDUCE) {
        lks_value *mask = lks_binary(b, LKS_OP_EQ, x, lks_unary(b, LKS_OP_VARY, lks_result(site, position)));
        return (lks_winners){mask, lks_sum_replicas(b, lks_cast(b, mask, x->type.dtype))};
    }
    const lks_axes kept = lks_other_axes(&attrs->axes, x->type.rank);
    if (site->node->op == LKS_OP_MAX && attrs->flag) {
        lks_value *first = lks_broadcast(b, lks_reduce(b, LKS_OP_ARGMAX, x, attrs->axes), x->type, kept);
        return (lks_winners){lks_binary(b, LKS_OP_EQ, first, positions_within(b, x->type, &attrs->axes)), NULL};
    }
    lks_value *mask = lks_binary(b, LKS_OP_EQ, x, lks_broadcast(b, lks_result(site, 0), x->type, kept));
    return (lks_winners){mask, lks_reduce(b, LKS_OP_SUM, lks_cast(b, mask, lks_sum_dtype(x->type.dtype)), attrs->axes)};
}

lks_value *lks_share(lks_builder *b, const lks_winners *winners, lks_value *d) {
    if (!winners->count) return d;
    lks_value *wide = lks_cast(b, d, winners->count->type.dtype);
    return lks_cast(b, lks_binary(b, LKS_OP_CHAIN_DIV, wide, winners->count), d->type.dtype);
}

/* The parts of y = gamma * normal + beta, in f32 at least. */
typedef struct {
    lks_builder *b;
    lks_type shape;
    lks_value *count;   /* of elements in a channel, but at least 1 */
    lks_value *centred; /* x - mean */
    lks_value *inverse; /* by channel: 1 / sqrt(variance + eps) */
    lks_value *normal;  /* centred * inverse */
    lks_value *gain;    /* by channel: gamma * inverse */
} norm;

static lks_value *widened(const norm *n, lks_value *x) {
    return x ? lks_cast(n->b, x, n->shape.dtype) : NULL;
}

/* These pass NULL on as zero. A value by channel is spread over the other operand's shape. */
static lks_value *spread(const norm *n, lks_value *channels) {
    return channels ? lks_broadcast(n->b, channels, n->shape, lks_axis_range(n->shape.rank - 1, n->shape.rank)) : NULL;
}

static lks_value *times(const norm *n, lks_value *x, lks_value *y) {
    return x && y ? lks_binary(n->b, LKS_OP_MUL, x, y) : NULL;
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

static norm take_apart(const lks_site *site) {
    lks_builder *b = site->b;
    norm n = {.b = b, .shape = site->node->operands[0]->type};
    n.shape.dtype = lks_sum_dtype(n.shape.dtype);
    lks_value *x = widened(&n, lks_operand(site, 0)), *gamma = widened(&n, lks_operand(site, 1));
    lks_value *eps = widened(&n, lks_operand(site, 3));
    lks_value *mean = widened(&n, lks_result(site, 1)), *variance = widened(&n, lks_result(site, 2));
    n.count = lks_count(b, &n.shape, lks_axis_range(0, n.shape.rank - 1), n.shape.dtype);
    /* A replica without rows has NaN for its moments, which must not reach a higher derivative by gamma. */
    if (lks_find_axis(&n.shape, LKS_LOCAL_BATCH) >= 0) {
        lks_value *has_rows = lks_splat(b, lks_with_number(b, LKS_OP_GT, n.count, 0), variance->type);
        variance = lks_where(b, has_rows, variance, lks_number(b, n.shape.dtype, 1));
    }
    n.count = lks_with_number(b, LKS_OP_MAXIMUM, n.count, 1);
    n.centred = lks_binary(b, LKS_OP_SUB, x, spread(&n, mean));
    n.inverse = lks_unary(b, LKS_OP_RSQRT, lks_binary(b, LKS_OP_ADD, variance, eps));
    n.normal = lks_binary(b, LKS_OP_MUL, n.centred, spread(&n, n.inverse));
    n.gain = lks_binary(b, LKS_OP_MUL, gamma, n.inverse);
    return n;
}

/* gain * d + slope * centred + shift, where the last two factors are by channel. */
static lks_value *combine(const norm *n, lks_value *d, lks_value *slope, lks_value *shift) {
    lks_value *sum = times(n, d, spread(n, n->gain));
    sum = lks_add_derivatives(n->b, sum, times(n, n->centred, spread(n, slope)));
    return lks_add_derivatives(n->b, sum, spread(n, shift));
}

/* By channel: d times the derivative of y by the variance, over `normal`. */
static lks_value *through_variance(const norm *n, lks_value *d) {
    return scaled(n, times(n, times(n, d, n->gain), n->inverse), -0.5);
}

static void narrow(const lks_site *site, lks_value **derivatives, int count) {
    for (int i = 0; i < count; i++)
        if (derivatives[i]) derivatives[i] = lks_cast(site->b, derivatives[i], site->node->operands[0]->type.dtype);
}

void lks_batch_norm_tangents(const lks_site *site, lks_value *const *operands, lks_value **results) {
    const norm n = take_apart(site);
    lks_value *x = widened(&n, operands[0]), *gamma = widened(&n, operands[1]), *beta = widened(&n, operands[2]);
    lks_value *eps = operands[3] ? lks_splat(n.b, widened(&n, operands[3]), site->node->operands[1]->type) : NULL;
    lks_value *mean = per_element(&n, total(&n, x));
    lks_value *variance = scaled(&n, per_element(&n, total(&n, times(&n, x, n.centred))), 2);
    lks_value *slope = lks_add_derivatives(n.b, gamma, through_variance(&n, lks_add_derivatives(n.b, variance, eps)));
    lks_value *shift = lks_add_derivatives(n.b, beta, scaled(&n, times(&n, mean, n.gain), -1));
    results[0] = combine(&n, x, times(&n, slope, n.inverse), shift);
    results[1] = mean;
    results[2] = variance;
    narrow(site, results, 3);
}

/* The two sums don't depend on each other, so that across replicas they share one collective. */
void lks_batch_norm_gradients(const lks_site *site, lks_value *const *results, lks_value **operands) {
    const norm n = take_apart(site);
    lks_value *y = widened(&n, results[0]), *mean = widened(&n, results[1]), *variance = widened(&n, results[2]);
    lks_value *beta = total(&n, y), *gamma = total(&n, times(&n, y, n.normal));
    lks_value *eps = through_variance(&n, gamma);
    variance = lks_add_derivatives(n.b, variance, eps);
    mean = lks_add_derivatives(n.b, mean, scaled(&n, times(&n, beta, n.gain), -1));
    lks_value *slope = scaled(&n, per_element(&n, variance), 2);
    operands[0] = combine(&n, y, slope, per_element(&n, mean));
    operands[1] = gamma;
    operands[2] = beta;
    operands[3] = eps ? lks_reduce(n.b, LKS_OP_SUM, eps, lks_axis_range(0, 1)) : NULL;
    narrow(site, operands, 4);
}
