/* A transposed convolution has no terms beyond its input, but its fast form multiplies the filter by zeros there. So
 * the product is given a finite filter, and the results that an infinity or a NaN is a term of are scaled afterwards.
 * Which those are does not depend on the input, so finding them takes one small product and no branch. */
#include "passes/lower/expand.h"

#include <float.h>
#include <math.h>

static const double LARGEST_BF16 = 0x1.FEp127;
static const double NAN_MARK = 0x1p60; /* more than all infinities together, which count 1 each */

/* The largest number stands in for an infinity, and gives its sign to the sums that it is in, unless their other terms
 * outweigh it. Only a second whole product could tell those apart. */
static lks_value *finite_stand_in(lks_builder *b, lks_value *w) {
    const double largest = w->type.dtype == LKS_F64 ? DBL_MAX : w->type.dtype == LKS_F32 ? FLT_MAX : LARGEST_BF16;
    lks_value *signed_largest = lks_where(b, lks_with_number(b, LKS_OP_LT, w, 0), lks_full(b, w->type, -largest),
                                          lks_full(b, w->type, largest));
    return lks_where(b, lks_unary(b, LKS_OP_ISFINITE, w), w, signed_largest);
}

/* Away from its edges, the result meets the same items of the filter every `stride` pixels. So a convolution with fewer
 * input pixels on this axis has every case. This shortens `conv` and its `input`, and gives each pixel's place there.
 */
static lks_value *shorten(lks_builder *b, lks_attrs *conv, lks_type *input, int64_t items, int i) {
    const int64_t stride = conv->window.stride[i], before = conv->window.before[i],
                  size = conv->type.dims[1 + i].offset;
    const int64_t edge =
        lks_divide_up((int64_t)fmax((double)((items - 1) * conv->window.dilation[i]), (double)before), stride);
    const int64_t cut = input->dims[1 + i].offset - (edge + 1);
    lks_value *pixel = lks_iota(b, (lks_type){LKS_I64, 1, {lks_fixed(size)}}, 0);
    if (cut <= 0) return pixel;
    input->dims[1 + i] = lks_fixed(edge + 1);
    conv->type.dims[1 + i] =
        lks_fixed((int64_t)fmax((double)(size - cut * stride), (double)((edge + 1) * stride - before)));
    lks_value *beyond = lks_with_number(b, LKS_OP_ADD, pixel, (double)(before - edge * stride));
    beyond = lks_with_number(b, LKS_OP_FLOOR_DIV, lks_with_number(b, LKS_OP_MAXIMUM, beyond, 0), (double)stride);
    return lks_binary(
        b, LKS_OP_SUB, pixel,
        lks_with_number(b, LKS_OP_MUL, lks_with_number(b, LKS_OP_MINIMUM, beyond, (double)cut), (double)stride));
}

/* For each element of the result: 1, or infinity or NaN if the filter gives it such a term. */
static lks_value *scales(lks_builder *b, const lks_node *conv, lks_value *w, bool for_cpu) {
    const int64_t groups = conv->attrs.window.groups;
    lks_value *marks = lks_cast(b, lks_unary(b, LKS_OP_NOT, lks_unary(b, LKS_OP_ISFINITE, w)), w->type.dtype);
    marks = lks_where(b, lks_unary(b, LKS_OP_ISNAN, w), lks_full(b, w->type, NAN_MARK), marks);
    marks = lks_reduce(b, LKS_OP_SUM, lks_split_axis(b, marks, 3, groups), lks_axis_range(4, 5));
    lks_type input = lks_with_dim(lks_with_dim(conv->operands[0]->type, 0, lks_fixed(1)), 3, lks_fixed(groups));
    lks_node single = *conv;
    single.attrs.type.dims[0] = lks_fixed(1);
    lks_value *places[2];
    for (int i = 0; i < 2; i++) {
        lks_value *along = shorten(b, &single.attrs, &input, w->type.dims[i].offset, i);
        places[i] =
            lks_broadcast(b, along, lks_remove_axis(lks_remove_axis(conv->attrs.type, 3), 0), lks_axis_range(i, i + 1));
    }
    lks_value *met = lks_expand_conv(b, &single, lks_full(b, lks_with_dtype(input, w->type.dtype), 1), marks, for_cpu);
    lks_value *unless_finite = lks_where(b, lks_with_number(b, LKS_OP_LT, met, NAN_MARK),
                                         lks_full(b, met->type, INFINITY), lks_full(b, met->type, NAN));
    met = lks_where(b, lks_with_number(b, LKS_OP_EQ, met, 0), lks_full(b, met->type, 1), unless_finite);
    const lks_dim *dims = met->type.dims;
    lks_value *place =
        lks_binary(b, LKS_OP_ADD, lks_with_number(b, LKS_OP_MUL, places[0], (double)dims[2].offset), places[1]);
    met = lks_reshape(b, met, (lks_type){.rank = 2, .dims = {lks_fixed(dims[1].offset * dims[2].offset), dims[3]}});
    place = lks_broadcast(b, place, lks_remove_axis(conv->attrs.type, 3), lks_axis_range(1, 3));
    return lks_emit(b, LKS_OP_TAKE, met, place, NULL, NULL);
}

lks_value *lks_expand_transposed_conv(lks_builder *b, const lks_node *conv, lks_value *y, lks_value *w, bool for_cpu) {
    if (lks_dim_is(w->type.dims[0], 1) && lks_dim_is(w->type.dims[1], 1))
        return lks_expand_conv(b, conv, y, w, for_cpu);
    if (w->type.dtype == LKS_F16) w = lks_widen(b, w); /* its largest number outweighs too little */
    lks_value *factors = scales(b, conv, lks_widen(b, w), for_cpu),
              *x = lks_expand_conv(b, conv, y, finite_stand_in(b, w), for_cpu);
    return lks_binary(b, LKS_OP_MUL, x, factors);
}
