/* Convolution as implicit GEMM. The windows are a strided view of the padded image, which the product tile reads in
 * place, so no matrix of patches is ever stored. */
#include "ir/reshape.h"
#include "passes/lower/expand.h"

/* As measured with AVX-512. */
enum { MOST_NARROW_CHANNELS = 4, LANEWISE_GROUPS = 16, LEAST_LANEWISE_TAPS = 5 };

lks_value *lks_split_axis(lks_builder *b, lks_value *x, int axis, int64_t outer) {
    const lks_type inner = lks_with_dim(x->type, axis, lks_fixed(x->type.dims[axis].offset / outer));
    return lks_reshape(b, x, lks_insert_axis(inner, axis, lks_fixed(outer)));
}

/* A half type stays half until here, as what is padded is stored. */
static lks_value *multiply(lks_builder *b, lks_value *x, lks_axes x_labels, lks_value *y, lks_axes y_labels, int rank) {
    return lks_dot(b, lks_widen(b, x), x_labels, lks_widen(b, y), y_labels, rank);
}

lks_value *lks_place_on_axis(lks_builder *b, lks_value *x, int axis, int64_t start, int64_t size, int64_t step) {
    if (step == 1 && start <= 0 && size - start <= x->type.dims[axis].offset)
        return lks_slice(b, x, axis, lks_fixed(-start), lks_fixed(size), 1);
    return lks_pad(b, x, 0, axis, lks_fixed(start), lks_fixed(size), step);
}

lks_value *lks_unfold_axis(lks_builder *b, lks_value *x, int axis, int64_t size, int64_t step, int64_t dilation) {
    return lks_emit(b, LKS_OP_UNFOLD, x, NULL, NULL,
                    &(lks_attrs){.axis = axis, .size = lks_fixed(size), .step = step, .dilation = dilation});
}

/* A narrow group fills little of a CPU's vector. So each lane takes a group, as in a depthwise convolution, if the
 * window is large enough to pay for the copies. */
static bool is_lanewise(const lks_type *w, int64_t groups) {
    const int64_t channels = w->dims[2].offset, filters = w->dims[3].offset / groups;
    return groups % LANEWISE_GROUPS == 0 && channels <= MOST_NARROW_CHANNELS && filters <= MOST_NARROW_CHANNELS &&
           channels * filters > 1 && w->dims[0].offset * w->dims[1].offset >= LEAST_LANEWISE_TAPS;
}

/* The same value. If `lanewise`, it is stored with its groups, which are on that axis, last. */
static lks_value *lay_out_groups(lks_builder *b, lks_value *x, int axis, bool lanewise) {
    if (!lanewise) return x;
    lks_axes order = {.count = x->type.rank};
    for (int i = 0; i < order.count; i++) order.at[i] = i + 1 == order.count ? axis : i + (i >= axis);
    return lks_transpose(b, lks_unary(b, LKS_OP_COPY, lks_transpose(b, x, order)), lks_inverse_order(&order));
}

/* The last axis of an image or a filter becomes [group, channel]. */
static lks_value *split_groups(lks_builder *b, lks_value *x, const lks_window *window, bool lanewise) {
    return lay_out_groups(b, lks_split_axis(b, x, 3, window->groups), 3, lanewise);
}

/* [image, row, tap row, column, tap column, group, channel] */
static lks_value *windows(lks_builder *b, lks_value *x, const lks_type *w, const lks_type *y, const lks_window *window,
                          bool lanewise) {
    for (int i = 0; i < 2; i++) {
        const int64_t span =
            (y->dims[1 + i].offset - 1) * window->stride[i] + (w->dims[i].offset - 1) * window->dilation[i];
        x = lks_place_on_axis(b, x, 1 + i, window->before[i], span + 1, 1);
    }
    x = split_groups(b, x, window, lanewise);
    for (int i = 2; i-- > 0;)
        x = lks_unfold_axis(b, x, 1 + i, w->dims[i].offset, window->stride[i], window->dilation[i]);
    return x;
}

static lks_value *solve_for_output(lks_builder *b, lks_value *x, lks_value *w, const lks_attrs *attrs, bool lanewise) {
    enum { IMAGE, ROW, COLUMN, GROUP, FILTER, TAP_ROW, TAP_COLUMN, CHANNEL };
    lks_value *patches = windows(b, x, &w->type, &attrs->type, &attrs->window, lanewise);
    lks_value *y = multiply(b, patches, LKS_AXES(IMAGE, ROW, TAP_ROW, COLUMN, TAP_COLUMN, GROUP, CHANNEL),
                            split_groups(b, w, &attrs->window, lanewise),
                            LKS_AXES(TAP_ROW, TAP_COLUMN, CHANNEL, GROUP, FILTER), FILTER + 1);
    return lks_reshape(b, lay_out_groups(b, y, GROUP, lanewise), attrs->type);
}

static lks_value *solve_for_weights(lks_builder *b, lks_value *x, lks_value *y, const lks_attrs *attrs, bool lanewise) {
    enum { TAP_ROW, TAP_COLUMN, CHANNEL, GROUP, FILTER, IMAGE, ROW, COLUMN };
    lks_value *patches = windows(b, x, &attrs->type, &y->type, &attrs->window, lanewise);
    lks_value *w =
        multiply(b, patches, LKS_AXES(IMAGE, ROW, TAP_ROW, COLUMN, TAP_COLUMN, GROUP, CHANNEL),
                 split_groups(b, y, &attrs->window, lanewise), LKS_AXES(IMAGE, ROW, COLUMN, GROUP, FILTER), FILTER + 1);
    return lks_reshape(b, lay_out_groups(b, w, GROUP, lanewise), attrs->type);
}

lks_value *lks_expand_filters_first(lks_builder *b, const lks_node *conv, lks_value *x, lks_value *y) {
    enum { FILTER, TAP_ROW, TAP_COLUMN, GROUP, CHANNEL, IMAGE, ROW, COLUMN };
    const lks_type *w = &conv->attrs.type;
    lks_value *patches = windows(b, x, w, &y->type, &conv->attrs.window, false);
    lks_value *product = multiply(b, patches, LKS_AXES(IMAGE, ROW, TAP_ROW, COLUMN, TAP_COLUMN, GROUP, CHANNEL), y,
                                  LKS_AXES(IMAGE, ROW, COLUMN, FILTER), CHANNEL + 1);
    return lks_reshape(b, product, lks_remove_axis(product->type, GROUP));
}

/* One axis of the input gradient. Padded position `cell * phases + phase` meets only the filter items
 * `tap * phases + phase`, so each phase is a convolution of y at stride 1 and no product meets a stride's gaps. The
 * axis has a stride or a dilation, but not both. */
typedef struct {
    int64_t phases, cells, taps;
    int64_t whole_phases; /* the first ones, which meet a filter item at every tap */
} phased_axis;

static phased_axis phase_axis(const lks_attrs *attrs, const lks_type *w, int i) {
    const lks_window *window = &attrs->window;
    const int64_t phases = window->stride[i];
    return (phased_axis){.phases = phases,
                         .cells = (window->before[i] % phases + attrs->type.dims[1 + i].offset + phases - 1) / phases,
                         .taps = (w->dims[i].offset + phases - 1) / phases,
                         .whole_phases = (w->dims[i].offset - 1) % phases + 1};
}

static lks_value *from(lks_builder *b, lks_value *x, int axis, int64_t start) {
    return lks_slice(b, x, axis, lks_fixed(start), lks_fixed(x->type.dims[axis].offset - start), 1);
}

/* The phases that lack their first tap, on the axes from `i` on, are a product of their own. */
static lks_value *multiply_phases(lks_builder *b, lks_value *y, lks_value *w, const phased_axis *axes, int i) {
    enum { IMAGE, ROW, ROW_PHASE, COLUMN, COLUMN_PHASE, GROUP, CHANNEL, TAP_ROW, TAP_COLUMN, FILTER };
    if (i == 2)
        return multiply(b, y, LKS_AXES(IMAGE, ROW, TAP_ROW, COLUMN, TAP_COLUMN, GROUP, FILTER), w,
                        LKS_AXES(TAP_ROW, ROW_PHASE, TAP_COLUMN, COLUMN_PHASE, CHANNEL, GROUP, FILTER), CHANNEL + 1);
    const int64_t whole = axes[i].whole_phases;
    const int tap_axis = 2 * i, phases = 2 * i + 1, result_axis = i ? COLUMN_PHASE : ROW_PHASE;
    lks_value *first = multiply_phases(b, y, lks_slice(b, w, phases, lks_fixed(0), lks_fixed(whole), 1), axes, i + 1);
    if (whole == axes[i].phases) return first;
    if (axes[i].taps == 1) return lks_place_on_axis(b, first, result_axis, 0, axes[i].phases, 1);
    w = from(b, from(b, w, phases, whole), tap_axis, 1);
    lks_value *const parts[] = {first, multiply_phases(b, from(b, y, 2 + tap_axis, 1), w, axes, i + 1)};
    return lks_emit_node(b, LKS_OP_CONCAT, parts, LKS_COUNT(parts), &(lks_attrs){.axis = result_axis})->results[0];
}

static lks_value *solve_for_input(lks_builder *b, lks_value *y, lks_value *w, const lks_attrs *attrs, bool lanewise) {
    const lks_window *window = &attrs->window;
    const phased_axis axes[2] = {phase_axis(attrs, &w->type, 0), phase_axis(attrs, &w->type, 1)};
    lks_type padded = attrs->type;
    for (int i = 0; i < 2; i++) {
        const int64_t reach = (axes[i].taps - 1) * window->dilation[i];
        y = lks_place_on_axis(b, y, 1 + i, reach - window->before[i] / axes[i].phases, axes[i].cells + reach, 1);
        w = lks_place_on_axis(b, w, i, 0, axes[i].taps * axes[i].phases, 1);
        padded.dims[1 + i] = lks_fixed(axes[i].cells * axes[i].phases);
    }
    y = split_groups(b, y, window, lanewise);
    w = split_groups(b, w, window, lanewise);
    for (int i = 2; i-- > 0;) {
        y = lks_unfold_axis(b, y, 1 + i, axes[i].taps, 1, window->dilation[i]);
        w = lks_slice(b, lks_split_axis(b, w, i, axes[i].taps), i, lks_fixed(axes[i].taps - 1), lks_fixed(axes[i].taps),
                      -1);
    }
    lks_value *x = lks_reshape(b, lay_out_groups(b, multiply_phases(b, y, w, axes, 0), 5, lanewise), padded);
    for (int i = 0; i < 2; i++)
        x = lks_slice(b, x, 1 + i, lks_fixed(window->before[i] % axes[i].phases), attrs->type.dims[1 + i], 1);
    return x;
}

static lks_value *solve_by_taps(lks_builder *b, lks_value *y, lks_value *w, lks_attrs attrs, bool lanewise, int i);

/* For a filter whose items all meet the same phase of axis `i`. The gradient there is solved at stride 1, and then
 * spread out. */
static lks_value *solve_and_spread(lks_builder *b, lks_value *y, lks_value *w, lks_attrs attrs, bool lanewise, int i) {
    lks_window *window = &attrs.window;
    const int64_t stride = window->stride[i], size = attrs.type.dims[1 + i].offset;
    const bool has_one_item = w->type.dims[i].offset == 1;
    const int64_t cropped = has_one_item || window->before[i] < 0 ? 0 : window->before[i] / stride;
    const int64_t start = cropped * stride - window->before[i];
    const int64_t cells = has_one_item   ? y->type.dims[1 + i].offset
                          : start < size ? lks_divide_up(size - start, stride)
                                         : 1;
    attrs.type.dims[1 + i] = lks_fixed(cells);
    window->dilation[i] = has_one_item ? 1 : window->dilation[i] / stride;
    window->stride[i] = 1;
    window->before[i] = cropped;
    return lks_place_on_axis(b, solve_by_taps(b, y, w, attrs, lanewise, i + 1), 1 + i, start, size, stride);
}

/* With both a stride and a dilation, the filter's items meet the phases in a cycle. Those that meet the same one are a
 * filter of their own. This takes the axes from `i` on. */
static lks_value *solve_by_taps(lks_builder *b, lks_value *y, lks_value *w, lks_attrs attrs, bool lanewise, int i) {
    if (i == 2) return solve_for_input(b, y, w, &attrs, lanewise);
    lks_window *window = &attrs.window;
    if (y->type.dims[1 + i].offset == 1) window->stride[i] = 1; /* never taken, and it may dwarf the image */
    const int64_t items = w->type.dims[i].offset, stride = window->stride[i], dilation = window->dilation[i];
    if (items > 1 && (stride == 1 || dilation == 1)) return solve_by_taps(b, y, w, attrs, lanewise, i + 1);
    int64_t cycle = 1;
    while (cycle < items && cycle * dilation % stride != 0) cycle++;
    window->dilation[i] *= cycle;
    lks_value *x = NULL;
    for (int64_t first = 0; first < cycle; first++, window->before[i] -= dilation) {
        lks_value *own = lks_slice(b, w, i, lks_fixed(first), lks_fixed(lks_divide_up(items - first, cycle)), cycle);
        lks_value *part = solve_and_spread(b, y, own, attrs, lanewise, i);
        x = x ? lks_binary(b, LKS_OP_ADD, x, part) : part;
    }
    return x;
}

lks_value *lks_expand_conv(lks_builder *b, const lks_node *conv, lks_value *first, lks_value *second, bool for_cpu) {
    const lks_type *w = conv->op == LKS_OP_CONV_WEIGHT ? &conv->attrs.type : &second->type;
    const bool lanewise = for_cpu && is_lanewise(w, conv->attrs.window.groups);
    if (conv->op == LKS_OP_CONV) return solve_for_output(b, first, second, &conv->attrs, lanewise);
    if (conv->op == LKS_OP_CONV_INPUT) return solve_by_taps(b, first, second, conv->attrs, lanewise, 0);
    return solve_for_weights(b, first, second, &conv->attrs, lanewise);
}

lks_value *lks_conv_as_matrices(lks_builder *b, const lks_node *conv, lks_value *first, lks_value *second) {
    enum { IMAGE, ROW, COLUMN, KEPT, SUMMED };
    const lks_conv_types types = lks_types_of_conv(conv);
    const lks_window *window = &conv->attrs.window;
    for (int i = 0; i < 2; i++)
        if (window->groups > 1 || window->stride[i] > 1 || window->before[i] != 0 || types.w->dims[i].offset > 1 ||
            types.x->dims[1 + i].offset != types.y->dims[1 + i].offset)
            return NULL;
    /* Of so deep a sum, only our tensor cores are sure to be as fast as the library's convolution. */
    if (conv->op == LKS_OP_CONV_WEIGHT && !lks_is_half(types.w->dtype)) return NULL;
    if (conv->op == LKS_OP_CONV_WEIGHT)
        return lks_reshape(b, lks_dot(b, first, LKS_AXES(2, 3, 4, 0), second, LKS_AXES(2, 3, 4, 1), 2), *types.w);
    lks_value *w = lks_reshape(b, second, lks_remove_axis(lks_remove_axis(*types.w, 0), 0));
    return lks_dot(b, first, LKS_AXES(IMAGE, ROW, COLUMN, SUMMED), w,
                   conv->op == LKS_OP_CONV ? LKS_AXES(SUMMED, KEPT) : LKS_AXES(KEPT, SUMMED), KEPT + 1);
}

lks_value *lks_leave_conv(lks_builder *b, const lks_node *conv, lks_value *first, lks_value *second,
                          const lks_pass_options *options) {
    const lks_conv_types types = lks_types_of_conv(conv);
    const bool for_input = conv->op == LKS_OP_CONV_INPUT;
    lks_attrs attrs = conv->attrs;
    lks_window *window = &attrs.window;
    bool padded[2];
    for (int i = 0; i < 2; i++) {
        const int64_t span =
            (types.y->dims[1 + i].offset - 1) * window->stride[i] + (types.w->dims[i].offset - 1) * window->dilation[i];
        const int64_t spare = types.x->dims[1 + i].offset + 2 * window->before[i] - (span + 1);
        padded[i] = window->before[i] < 0 || spare < 0 || spare >= window->stride[i];
        if (padded[i] && for_input) attrs.type.dims[1 + i] = lks_fixed(span + 1);
        if (padded[i] && !for_input) first = lks_place_on_axis(b, first, 1 + i, window->before[i], span + 1, 1);
        if (padded[i]) window->before[i] = 0;
    }
    lks_value *result = lks_emit(b, conv->op, first, second, NULL, &attrs);
    const lks_convolution wanted = lks_convolution_of(result->node);
    const lks_sizes sizes = lks_tuning_sizes(b->graph, options);
    if (!lks_library_convolves(&options->target, &wanted, &sizes)) return NULL;
    for (int i = 0; i < 2 && for_input; i++)
        if (padded[i])
            result = lks_place_on_axis(b, result, 1 + i, -conv->attrs.window.before[i], types.x->dims[1 + i].offset, 1);
    return result;
}
