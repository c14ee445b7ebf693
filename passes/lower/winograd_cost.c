#include "passes/lower/winograd_cost.h"

#include <math.h>

/* In multiplications, as measured with AVX-512. To change any is to change exact results. */
enum {
    LEAST_WINOGRAD_CHANNELS = 16, /* a transform's vectors run along them */
    TRANSFORM_COST = 10           /* of each element of a transformed tile or filter */
};
static const double WINOGRAD_PRODUCT_COST = 1.2; /* its sums are short */

/* On several replicas, `widen_sums` has cast it. */
static bool is_bf16(const lks_value *x) {
    return (lks_made_by(x, LKS_OP_CAST) && x->type.dtype == LKS_F32 ? x->node->operands[0] : x)->type.dtype == LKS_BF16;
}

/* Over that of f32, in which Winograd's algorithm multiplies. Those of the matrix units are estimates. Unlike workers
 * must still run one graph. */
static double direct_speed(const lks_target *target, const lks_node *conv) {
    static const double speeds[] = {
        [LKS_NO_BF16_UNIT] = 1, [LKS_BF16_DOT] = 1.5, [LKS_BF16_MMLA] = 3, [LKS_BF16_AMX] = 8};
    if (!is_bf16(conv->operands[0]) || !is_bf16(conv->operands[1]) || target->mixed || target->groups.count == 0)
        return 1;
    return speeds[target->groups.items[0].cpu.bf16];
}

int lks_winograd_tile(const lks_target *target, const lks_node *conv, const lks_sizes *sizes) {
    const lks_conv_types types = lks_types_of_conv(conv);
    const lks_window *window = &conv->attrs.window;
    const double channels = (double)types.w->dims[2].offset, filters = (double)types.w->dims[3].offset;
    if (target->has_gpu || types.w->dtype == LKS_F64 || window->groups > 1 ||
        fmin(channels, filters) < LEAST_WINOGRAD_CHANNELS)
        return 0;
    for (int i = 0; i < 2; i++)
        if (!lks_dim_is(types.w->dims[i], 3) || window->stride[i] > 1 || window->dilation[i] > 1) return 0;
    const lks_dim *dims = (conv->op == LKS_OP_CONV_INPUT ? types.x : types.y)->dims;
    const double images = (double)lks_dim_size(dims[0], sizes), weights = channels * filters;
    double least = 9 * images * (double)(dims[1].offset * dims[2].offset) * weights / direct_speed(target, conv);
    int best = 0;
    for (int side = 2; side <= 4; side += 2) {
        const double tiles =
            images * (double)(lks_divide_up(dims[1].offset, side) * lks_divide_up(dims[2].offset, side));
        const double transformed = tiles * (channels + filters) + weights;
        const double cost =
            (side + 2) * (side + 2) * (WINOGRAD_PRODUCT_COST * tiles * weights + TRANSFORM_COST * transformed);
        if (cost >= least) continue;
        least = cost;
        best = side;
    }
    return best;
}

int lks_winograd_side(const lks_pass_options *options, const lks_node *node) {
    const lks_sizes sizes = options->keeps_bits ? lks_nominal_sizes() : lks_global_sizes(options);
    const lks_target any_cpu = {0};
    return lks_is_conv(node) ? lks_winograd_tile(options->keeps_bits ? &any_cpu : &options->target, node, &sizes) : 0;
}
