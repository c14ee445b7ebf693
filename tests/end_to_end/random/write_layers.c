/* Rules for products, windows, norms and the library's layers. */
#include "tests/end_to_end/random/writer.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_TERMS_AN_ELEMENT = 60 }; /* of the largest value; this bounds the interpreter's time */

static bool affordable(const writer *w, const lks_type *result, int64_t terms) {
    return fits(w, result) && largest_count(w, result) * terms <= MOST_TERMS_AN_ELEMENT * w->most_elements;
}

/* Keeps the elements of a sum of so many terms near 1. */
static term scaled_down(writer *w, term x, int64_t terms) {
    if (!lks_is_float(x.type.dtype) || terms < 9 || one_in(w, 4)) return x;
    return TERM(x.type, "(%s) * %.3f", x.text, 1.5 / sqrt((double)terms));
}

static const char *matrices(writer *w, lks_type type) {
    if (type.rank < 2 || !one_in(w, 3)) return weights(w, type);
    lks_axes order = lks_axis_range(0, type.rank);
    order.at[type.rank - 2] = type.rank - 1;
    order.at[type.rank - 1] = type.rank - 2;
    const lks_type turned = transposed(w, (term){"", type}, order).type;
    return transposed(w, (term){weights(w, turned), turned}, order).text;
}

term write_product(writer *w, term x) {
    if (x.type.rank == 0) return NO_TERM;
    x = one_in(w, 4) ? as_number(w, x) : as_float(w, x);
    const int rank = x.type.rank;
    const bool left = rank == 1 || !one_in(w, 3), vector = one_in(w, 8);
    const int summed = left ? rank - 1 : rank - 2;
    const lks_dim inner = x.type.dims[summed], outer = draw_dim(w);
    lks_type other = {x.type.dtype, 2, {left ? inner : outer, left ? outer : inner}};
    lks_type type = lks_with_dim(x.type, summed, outer);
    if (vector) {
        other = (lks_type){x.type.dtype, 1, {inner}};
        type = lks_remove_axis(x.type, summed);
    } else if (one_in(w, 2)) {
        for (int i = rank - 2; i-- > 0;) other = lks_insert_axis(other, 0, one_in(w, 4) ? lks_fixed(1) : type.dims[i]);
    }
    const int64_t terms = largest_count(w, &(lks_type){LKS_F32, 1, {inner}});
    if (!fits(w, &other) || !affordable(w, &type, terms)) return NO_TERM;
    const char *y = matrices(w, other);
    return scaled_down(w, TERM(type, "%s @ %s", left ? x.text : y, left ? y : x.text), terms);
}

static bool is_fixed_from(const lks_type *type, int first) {
    if (first < 0) return false;
    for (int i = first; i < type->rank; i++)
        if (type->dims[i].symbol || type->dims[i].offset == 0) return false;
    return true;
}

/* `x`, if it has this rank and its later axes are fixed; else a new input that does, with `x` added. */
static term with_rank(writer *w, term x, int rank) {
    x = as_float(w, x);
    if (x.type.rank == rank && is_fixed_from(&x.type, 1)) return x;
    for (int tries = 0; tries < 20; tries++) {
        lks_type type = {x.type.dtype, rank, {one_in(w, 6) ? lks_fixed(2) : lks_symbolic(LKS_BATCH)}};
        for (int i = 1; i < rank; i++)
            type.dims[i] = lks_fixed(i + 1 < rank && one_in(w, 2) ? 2 + draw(w, 12) : draw_size(w));
        if (!fits(w, &type) || !is_fixed_from(&type, 1)) continue;
        if (one_in(w, 2)) return mention(w, new_input(w, type));
        return named(w, TERM(type, "%s + %s", mention(w, new_input(w, type)).text, fitted(w, x, type).text));
    }
    return NO_TERM;
}

typedef struct {
    int size[2], stride[2], dilation[2], padding[2][2];
    int kind; /* of padding */
} window;

enum { VALID, SAME, STATED };

static window draw_window(writer *w, bool dilates) {
    window win = {.kind = draw(w, 3)};
    const bool square = one_in(w, 2), common = one_in(w, 3);
    for (int i = 0; i < 2; i++) {
        win.size[i] = common ? 3 : 1 + draw(w, 4);
        win.stride[i] = one_in(w, 2) ? 1 : 1 + draw(w, 3);
        win.dilation[i] = dilates && one_in(w, 5) ? 2 : 1;
        for (int k = 0; k < 2 && win.kind == STATED; k++) win.padding[i][k] = draw(w, win.size[i] + dilates);
    }
    if (square) {
        win.size[1] = win.size[0];
        win.stride[1] = win.stride[0];
        for (int k = 0; k < 3; k++) win.padding[k / 2][1 - k % 2] = win.padding[0][0];
        win.padding[1][0] = win.padding[0][0];
    }
    return win;
}

static const char *window_text(writer *w, const window *win) {
    const char *stated =
        TEXT("[[%d, %d], [%d, %d]]", win->padding[0][0], win->padding[0][1], win->padding[1][0], win->padding[1][1]);
    const char *const paddings[] = {[VALID] = "\"valid\"", [SAME] = "\"same\"", [STATED] = stated};
    return TEXT("[%d, %d], %s", win->stride[0], win->stride[1], paddings[win->kind]);
}

/* Sets the height and width to those after the window, or before it. False if nothing is left. */
static bool slide(const window *win, lks_type *type, bool backward) {
    for (int i = 0; i < 2; i++) {
        const int64_t length = type->dims[1 + i].offset, stride = win->stride[i];
        const int64_t overhang = (win->size[i] - 1) * win->dilation[i] + 1 - win->padding[i][0] - win->padding[i][1];
        int64_t result = length < overhang ? 0 : (length - overhang) / stride + 1;
        if (win->kind == SAME) result = (length + stride - 1) / stride;
        if (backward)
            result = length * stride +
                     (win->kind == SAME || (win->kind == VALID && overhang < stride) ? 0 : overhang - stride);
        if (result < 1) return false;
        type->dims[1 + i] = lks_fixed(result);
    }
    return true;
}

term write_convolution(writer *w, term x) {
    x = with_rank(w, x, 4);
    if (!x.text) return NO_TERM;
    const int64_t channels = x.type.dims[3].offset;
    for (int tries = 0; tries < 10; tries++) {
        const window win = draw_window(w, true);
        const bool backward = one_in(w, 5);
        int64_t groups = one_in(w, 3) ? 2 + draw(w, 3) : 1;
        if (channels % groups != 0) groups = one_in(w, 3) ? channels : 1;
        const int64_t each = groups > 1 ? 1 + draw(w, 3) : draw_size(w);
        lks_type type = lks_with_dim(x.type, 3, lks_fixed(each * groups));
        const lks_type filters = {type.dtype,
                                  4,
                                  {lks_fixed(win.size[0]), lks_fixed(win.size[1]),
                                   lks_fixed(backward ? each : channels / groups),
                                   lks_fixed(backward ? channels : each * groups)}};
        const int64_t terms = channels / groups * win.size[0] * win.size[1];
        if (each == 0 || !slide(&win, &type, backward) || !fits(w, &filters) || !affordable(w, &type, terms)) continue;
        return scaled_down(w,
                           TERM(type, "conv2d%s(%s, %s, %s, [%d, %d], %" PRId64 ")", backward ? "_transpose" : "",
                                x.text, weights(w, filters), window_text(w, &win), win.dilation[0], win.dilation[1],
                                groups),
                           terms);
    }
    return NO_TERM;
}

/* With enough pixels and channels for Winograd's algorithm, or enough groups for one in each lane. That is more than
 * fits, so only a sample of it is kept. */
term write_wide_convolution(writer *w, term x) {
    x = as_float(w, x);
    if (w->longest < 100 && !one_in(w, 3)) return NO_TERM;
    lks_type type = {x.type.dtype, 4, {one_in(w, 6) ? lks_fixed(3) : lks_symbolic(LKS_BATCH)}};
    for (int i = 1; i < 4; i++)
        type.dims[i] = lks_fixed(i < 3 ? 7 + draw(w, w->longest < 100 ? 6 : 14) : 16 + draw(w, 18));
    lks_type filters = {type.dtype, 4, {lks_fixed(3), lks_fixed(3), type.dims[3], lks_fixed(16 + draw(w, 18))}};
    const int groups = type.dims[3].offset % 4 == 0 ? 16 : 1;
    if (groups > 1) {
        filters.dims[2] = lks_fixed(1 + draw(w, 4));
        filters.dims[3] = lks_fixed(groups * (int64_t)(1 + draw(w, 4)));
        type.dims[3] = lks_fixed(groups * filters.dims[2].offset);
    }
    const char *image = mention(w, new_input(w, type)).text;
    const int before = draw(w, 4), after = draw(w, 3), step = 2 + draw(w, 3);
    for (int i = 1; i < 3; i++) type.dims[i] = lks_fixed(lks_divide_up(type.dims[i].offset + before + after - 2, step));
    type.dims[3] = lks_fixed(lks_divide_up(filters.dims[3].offset, 7));
    const char *y = TEXT("conv2d(%s, %s, 1, [[%d, %d], [%d, %d]], groups=%d)", image, weights(w, filters), before,
                         after, after, before, groups);
    return scaled_down(w, TERM(type, "%s[:, ::%d, ::%d, ::7]", y, step, step), 9 * filters.dims[2].offset);
}

/* Wide pools go along one axis at a time, and the widest by blocks. */
static void widen(writer *w, window *win) {
    if (win->kind == VALID) win->kind = SAME;
    for (int i = 0; i < 2; i++) {
        win->size[i] += draw(w, one_in(w, 2) ? 40 : 8);
        for (int k = 0; k < 2 && win->kind == STATED; k++) win->padding[i][k] = draw(w, win->size[i]);
    }
}

/* With a weight that a few rows stream, or in a large program one that is worth packing. A sample of it is kept. */
term write_wide_dense(writer *w, term x) {
    x = as_float(w, x);
    const bool packed = w->longest >= 100 && one_in(w, 2), turned = one_in(w, 2);
    const int64_t depth = packed ? 256 + draw(w, 4) : 32 + draw(w, 50);
    const int64_t columns = packed ? 256 + 16 * draw(w, 3) : turned ? 1 + draw(w, 40) : 128 + draw(w, 40);
    const lks_dim rows = one_in(w, 2) ? lks_symbolic(LKS_BATCH) : lks_fixed(packed ? 9 + draw(w, 4) : 2 + draw(w, 7));
    lks_type type = {x.type.dtype, 2, {rows, lks_fixed(depth)}};
    const char *left = mention(w, new_input(w, type)).text;
    const lks_type matrix = {type.dtype, 2, {lks_fixed(turned ? columns : depth), lks_fixed(turned ? depth : columns)}};
    const char *right = packed ? mention(w, new_variable(w, matrix, true)).text : weights(w, matrix);
    type.dims[1] = lks_fixed(lks_divide_up(columns, 13));
    return scaled_down(w, TERM(type, "(%s @ %s(%s))[:, ::-13]", left, turned ? "transpose" : "", right), depth);
}

term write_pool(writer *w, term x) {
    const bool whole = lks_is_integer(x.type.dtype) && x.type.rank == 4 && is_fixed_from(&x.type, 1);
    if (!whole) x = with_rank(w, x, 4);
    window win = draw_window(w, false);
    if (one_in(w, 3)) widen(w, &win);
    lks_type type = x.type;
    if (!x.text || !slide(&win, &type, false)) return NO_TERM;
    return TERM(type, "%s_pool(%s, [%d, %d], %s)", whole || !one_in(w, 3) ? "max" : "avg", x.text, win.size[0],
                win.size[1], window_text(w, &win));
}

static const char *layer_name(writer *w) {
    w->has_params = true;
    return TEXT("name=\"%s\"", new_name(w, "layer"));
}

term write_norm(writer *w, term x) {
    if (x.type.rank < 2 || !is_fixed_from(&x.type, x.type.rank - 1)) return NO_TERM;
    x = as_float(w, x);
    const lks_type channels = {x.type.dtype, 1, {x.type.dims[x.type.rank - 1]}};
    const bool may_split =
        w->replica_ops && lks_dim_equal(x.type.dims[0], lks_symbolic(LKS_BATCH)) && is_fixed_from(&x.type, 1);
    if (one_in(w, 4)) return TERM(x.type, "nn.layer_norm(%s, 0.01, %s)", x.text, layer_name(w));
    if (!w->divergent && !is_per_replica(w) && one_in(w, 2))
        return TERM(x.type, "nn.batch_norm(%s, true, 0.5, 0.01, %s, %s)", x.text,
                    may_split && one_in(w, 2) ? "false" : "true", layer_name(w));
    const int result = one_in(w, 4) ? 1 + draw(w, 2) : 0;
    return TERM(result ? channels : x.type, "batch_norm_training(%s, %s, %s, 0.01)[%d]", x.text, weights(w, channels),
                weights(w, channels), result);
}

term write_layer(writer *w, term x) {
    const int last = x.type.rank - 1;
    if (!is_fixed_from(&x.type, last)) return NO_TERM;
    x = as_float(w, x);
    const int axis = draw(w, x.type.rank);
    const lks_type dense = lks_with_dim(x.type, last, lks_fixed(1 + draw_size(w))),
                   rows = lks_remove_axis(x.type, last);
    switch (draw(w, 8)) {
    case 0:
    case 1:
        if (may_be_empty(x.type.dims[axis])) return NO_TERM;
        return TERM(x.type, "nn.%s(%s, %d)", ONE_OF(w, "softmax", "softmax", "log_softmax"), x.text, axis);
    case 2: return TERM(x.type, "nn.%s(%s)", ONE_OF(w, "gelu", "silu"), x.text);
    case 3: return TERM(x.type, "nn.dropout(%s, 0.25, true)", x.text);
    case 4: return TERM(rows, "nn.cross_entropy(%s, %s)", x.text, indices(w, rows, x.type.dims[last]));
    default:
        if (!affordable(w, &dense, x.type.dims[last].offset)) return NO_TERM;
        return TERM(dense, "%s(nn.dense(%s, %" PRId64 ", %s))", ONE_OF(w, "relu", "tanh", ""), x.text,
                    dense.dims[last].offset, layer_name(w));
    }
}

/* Queries whose scores are just large enough to be computed a tile at a time. */
static term long_queries(writer *w, term x) {
    enum { LEAST_SCORES = 1 << 18, LEAST_TOKENS = 91 };
    x = as_float(w, x);
    lks_type type = {
        x.type.dtype, 2, {one_in(w, 4) ? lks_fixed(1) : lks_symbolic(LKS_BATCH), lks_fixed(1 + draw(w, 4))}};
    const int64_t tokens =
        (int64_t)fmax(LEAST_TOKENS, sqrt(LEAST_SCORES / (double)largest_count(w, &type))) + 1 + draw(w, 32);
    type = lks_insert_axis(lks_insert_axis(type, 2, lks_fixed(tokens)), 3, lks_fixed(1 + draw(w, 12)));
    return named(w, TERM(type, "%s + %s", mention(w, new_input(w, type)).text, fitted(w, x, type).text));
}

static const char *attention_options(writer *w, lks_type scores) {
    const lks_dim queries = scores.dims[scores.rank - 2], keys = scores.dims[scores.rank - 1];
    const char *options = one_in(w, 2) ? "true" : number(w, LKS_BOOL);
    lks_type part = scores;
    for (int i = 0; i + 1 < part.rank; i++)
        if (!one_in(w, 3) || !fits(w, &part)) part.dims[i] = lks_fixed(1);
    if (one_in(w, 3))
        options = TEXT("%s, mask=abs(arange(%s)[:, None] - arange(%s)[None] - %d) < %d", options, size_text(w, queries),
                       size_text(w, keys), draw(w, 40), draw(w, 60));
    else if (one_in(w, 3))
        options = TEXT("%s, mask=%s > 0", options, weights(w, part));
    if (one_in(w, 4)) options = TEXT("%s, bias=%s", options, weights(w, part));
    if (one_in(w, 5)) options = TEXT("%s, dropout=0.25, training=true", options);
    return one_in(w, 3) ? TEXT("%s, assume_finite=true", options) : options;
}

/* The scores may be larger than any other value. */
term write_attention(writer *w, term x) {
    const bool is_long = w->longest > 100 && !one_in(w, 4);
    x = is_long ? long_queries(w, x) : with_rank(w, x, 3 + draw(w, 2));
    if (!x.text) return NO_TERM;
    const int along = x.type.rank - 2;
    lks_type keys = is_long || one_in(w, 2) ? x.type : lks_with_dim(x.type, along, lks_fixed(1 + draw_size(w)));
    if (along == 2 && keys.dims[1].offset % 2 == 0 && one_in(w, 2)) keys.dims[1].offset /= 2;
    const int64_t scores = largest_count(w, &x.type) / x.type.dims[along + 1].offset * keys.dims[along].offset;
    if (!fits(w, &keys) || scores > 3 * w->most_elements || !affordable(w, &x.type, keys.dims[along].offset))
        return NO_TERM;
    return TERM(x.type, "nn.attention(%s, %s, %s, %s)", x.text, weights(w, keys), weights(w, keys),
                attention_options(w, lks_with_dim(x.type, along + 1, keys.dims[along])));
}

/* Just enough logits to be taken in blocks of rows, or else to be computed again by the backward pass. */
term write_output_layer(writer *w, term x) {
    const int64_t batch = trial_capacity(w->trial, w->trial->on),
                  length = lks_divide_up(w->trial->on->replicas * (512 + (int64_t)draw(w, 40)), batch);
    const lks_type rows = {.rank = 2, .dims = {lks_symbolic(LKS_BATCH), lks_fixed(length)}};
    const lks_type table = {
        .dtype = w->real, .rank = 2, .dims = {lks_fixed(512 + draw(w, 9)), lks_fixed(2 + draw(w, 5))}};
    const lks_type features = lks_with_dtype(lks_insert_axis(rows, 2, table.dims[1]), w->real);
    if (w->depth > 0 || w->replica_ops || w->trial->on->replicas > 2 || w->most_elements < 512 * INT64_C(512))
        return NO_TERM;
    x = named(w, TERM(features, "tanh(%s) + %s", fitted(w, x, features).text, operand(w, features)));
    const term weight = named(w, TERM(table, "%s * 1", weights(w, table)));
    const char *logits = TEXT("%s(%s @ transpose(%s))", ONE_OF(w, "", "", "tanh", "nn.gelu"), x.text, weight.text);
    const char *each = one_in(w, 3) ? TEXT("%s(nn.softmax(%s) @ %s)", ONE_OF(w, "sin", "sum"), logits, weight.text)
                                    : TEXT("nn.cross_entropy(%s, %s%s)", logits, indices(w, rows, table.dims[0]),
                                           ONE_OF(w, "", "", ", ignore=1", ", smoothing=0.25"));
    const term loss = named(w, TERM(lks_scalar_type(w->real), "%s(mean(%s))", ONE_OF(w, "", "", "sin"), each));
    bind_term(w, TERM(table, "grad(%s, %s)", loss.text, weight.text));
    return TERM(features, "%s + grad(%s, %s)", loss.text, loss.text, x.text);
}

term write_recurrence(writer *w, term x) {
    if (w->depth > 0 || !one_in(w, 3)) return NO_TERM;
    x = with_rank(w, x, 3);
    const lks_type type = lks_with_dim(x.type, 2, lks_fixed(1 + draw_size(w)));
    if (!x.text || type.dims[1].offset > 13 || !affordable(w, &type, 4 * (type.dims[2].offset + x.type.dims[2].offset)))
        return NO_TERM;
    return TERM(type, "nn.%s(%s, %" PRId64 ", %s)[0]", ONE_OF(w, "gru", "lstm"), x.text, type.dims[2].offset,
                layer_name(w));
}
