/* Batch norm from sums about a centre. The centre is a first estimate of the mean, so nothing cancels when the mean is
 * far from zero, and the sum of the deviations corrects its rounding. The squares are summed twice, as they are and
 * shrunk, so that one of the two sums is in range.
 *
 * A half type has digits to spare in f32. So on a GPU, where an image does not stay in the cache, its centre is the
 * mean of a few pixels, and it is read once. */
#include "passes/lower/expand.h"
#include "passes/spmd/gather.h"

/* Chosen, not tuned. */
enum {
    LEAST_PIXELS = 64, /* of an image whose moments are worth taking by themselves */
    SAMPLED_PIXELS = 8
};

typedef struct {
    lks_value *count, *centre, *deviations, *squares, *shrunk_squares; /* one of each for every channel */
} moments;

static lks_value *add(lks_builder *b, lks_value *x, lks_value *y) {
    return lks_binary(b, LKS_OP_ADD, x, y);
}

static lks_value *multiply(lks_builder *b, lks_value *x, lks_value *y) {
    return lks_binary(b, LKS_OP_MUL, x, y);
}

static double shrinking(const lks_value *x) {
    return x->type.dtype == LKS_F64 ? 0x1p-640 : 0x1p-80;
}

static lks_value *shrunk(lks_builder *b, lks_value *x) {
    return lks_with_number(b, LKS_OP_MUL, x, shrinking(x));
}

static lks_value *restored(lks_builder *b, lks_value *x) {
    return lks_with_number(b, LKS_OP_MUL, x, 1 / shrinking(x));
}

/* A replica without rows has a count of 0. */
static lks_value *average(lks_builder *b, lks_value *sum, lks_value *count) {
    return lks_binary(b, LKS_OP_DIV, sum, lks_with_number(b, LKS_OP_MAXIMUM, count, 1));
}

static lks_value *over_rows(lks_builder *b, lks_value *channels, const lks_value *like) {
    return lks_broadcast(b, channels, like->type, lks_axis_range(like->type.rank - 1, like->type.rank));
}

static lks_value *sum_over(lks_builder *b, lks_value *x, lks_axes axes) {
    return b->graph->module->exact ? lks_sum_in_order(b, x, axes) : lks_expand_reduction(b, LKS_OP_SUM, x, axes);
}

static lks_value *sum_rows(lks_builder *b, lks_value *x) {
    return sum_over(b, x, lks_axis_range(0, x->type.rank - 1));
}

/* The mean of a few pixels along each image's diagonal. Their sum can't overflow. */
static lks_value *sample(lks_builder *b, lks_value *x) {
    lks_value *mean = NULL;
    for (int64_t i = 0; i < SAMPLED_PIXELS; i++) {
        lks_value *pixel = x;
        for (int axis = 1; axis < x->type.rank - 1; axis++) {
            const int64_t place = (2 * i + 1) * x->type.dims[axis].offset / SAMPLED_PIXELS / 2;
            pixel = lks_slice(b, pixel, axis, lks_fixed(place), lks_fixed(1), 1);
        }
        pixel = lks_reshape(b, pixel, lks_pick_axes(&x->type, (lks_axes){.count = 2, .at = {0, x->type.rank - 1}}));
        pixel = lks_with_number(b, LKS_OP_MUL, pixel, 1.0 / SAMPLED_PIXELS);
        mean = mean ? add(b, mean, pixel) : pixel;
    }
    return mean;
}

/* Over the axes from `first` up to the channels. `centre` may be NULL. */
static moments measure(lks_builder *b, lks_value *x, int first, lks_value *centre) {
    const lks_axes axes = lks_axis_range(first, x->type.rank - 1);
    moments m;
    lks_value *sum = centre ? centre : sum_over(b, x, axes);
    m.count = lks_splat(b, lks_count(b, &x->type, axes, x->type.dtype), sum->type);
    m.centre = centre ? centre : average(b, sum, m.count);
    lks_value *deviation =
        lks_binary(b, LKS_OP_SUB, x, lks_broadcast(b, m.centre, x->type, lks_other_axes(&axes, x->type.rank)));
    m.deviations = sum_over(b, deviation, axes);
    m.squares = sum_over(b, multiply(b, deviation, deviation), axes);
    lks_value *small = shrunk(b, deviation);
    m.shrunk_squares = sum_over(b, multiply(b, small, small), axes);
    return m;
}

/* The sums of several parts move to a common centre, and add up. */
static moments merge(lks_builder *b, moments each) {
    moments m;
    m.count = sum_rows(b, each.count);
    m.centre = average(b, sum_rows(b, multiply(b, each.count, each.centre)), m.count);
    lks_value *shift = lks_binary(b, LKS_OP_SUB, each.centre, over_rows(b, m.centre, each.centre));
    lks_value *moved = add(b, each.deviations, multiply(b, each.count, shift));
    m.deviations = sum_rows(b, moved);
    lks_value *both = add(b, each.deviations, moved);
    m.squares = sum_rows(b, add(b, each.squares, multiply(b, shift, both)));
    m.shrunk_squares = sum_rows(b, add(b, each.shrunk_squares, multiply(b, shrunk(b, shift), shrunk(b, both))));
    return m;
}

static moments gather(lks_builder *b, moments own) {
    lks_value *const parts[] = {own.count, own.centre, own.deviations, own.squares, own.shrunk_squares};
    lks_value *const *all = lks_emit_node(b, LKS_OP_ALL_GATHER, parts, LKS_COUNT(parts), NULL)->results;
    return (moments){all[0], all[1], all[2], all[3], all[4]};
}

/* An image is measured by itself, so that `slice_rows` can do it while the image is still in the cache. */
static bool has_images(const lks_type *type) {
    if (type->rank < 3) return false;
    const lks_type pixels = lks_remove_axis(lks_remove_axis(*type, type->rank - 1), 0);
    return lks_is_fixed(&pixels) && lks_element_count(&pixels, NULL) >= LEAST_PIXELS;
}

/* In exact mode the replicas gather each image's moments, or else the rows, and go on as one device does. */
static moments moments_of(lks_builder *b, lks_value *x, bool across_replicas, bool in_one_pass) {
    const bool as_one = across_replicas && b->graph->module->exact;
    if (as_one && !has_images(&x->type)) return measure(b, lks_gather(b, x), 0, NULL);
    if (as_one) return merge(b, gather(b, measure(b, x, 1, NULL)));
    const moments own =
        has_images(&x->type) ? merge(b, measure(b, x, 1, in_one_pass ? sample(b, x) : NULL)) : measure(b, x, 0, NULL);
    return across_replicas ? merge(b, gather(b, own)) : own;
}

static lks_value *variance_of(lks_builder *b, lks_value *squares, lks_value *count, lks_value *correction) {
    lks_value *spread = lks_binary(b, LKS_OP_SUB, average(b, squares, count), multiply(b, correction, correction));
    return lks_with_number(b, LKS_OP_MAXIMUM, spread, 0);
}

void lks_expand_batch_norm(lks_builder *b, lks_value *const *operands, bool across_replicas, bool in_one_pass,
                           lks_value **results) {
    lks_value *x = operands[0], *gamma = operands[1], *beta = operands[2], *eps = operands[3];
    const moments m = moments_of(b, x, across_replicas, in_one_pass);
    /* The moments of no rows at all are NaN. */
    lks_value *correction = lks_binary(b, LKS_OP_DIV, m.deviations, m.count);
    lks_value *corrected = add(b, m.centre, correction);
    lks_value *mean = lks_where(b, lks_unary(b, LKS_OP_ISFINITE, m.centre), corrected, m.centre);
    lks_value *variance = variance_of(b, m.squares, m.count, correction);
    lks_value *small = variance_of(b, m.shrunk_squares, m.count, shrunk(b, correction));
    lks_value *fits = lks_unary(b, LKS_OP_ISFINITE, m.squares);
    variance = lks_where(b, fits, variance, restored(b, restored(b, small)));
    /* The deviations are shrunk with a variance that is out of range, whose inverse root could be subnormal. */
    lks_value *in_range = lks_unary(b, LKS_OP_ISFINITE, variance), *one = lks_full(b, variance->type, 1);
    lks_value *scale =
        multiply(b, gamma, lks_unary(b, LKS_OP_RSQRT, lks_where(b, in_range, add(b, variance, eps), small)));
    lks_value *centred = lks_binary(b, LKS_OP_SUB, x, over_rows(b, mean, x));
    centred = multiply(b, centred, over_rows(b, lks_where(b, in_range, one, shrunk(b, one)), x));
    lks_value *scaled = multiply(b, centred, over_rows(b, scale, x));
    results[0] = add(b, scaled, over_rows(b, beta, x));
    results[1] = mean;
    results[2] = variance;
}
