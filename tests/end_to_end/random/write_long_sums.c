/* Rules for sums that are long enough for their order to show. Their operands may be more than fits, so they are new
 * inputs, and gradients go straight to the outputs. */
#include "passes/simplify/simplify.h"
#include "tests/end_to_end/random/writer.h"

#include <inttypes.h>

enum { MOST_INPUT_ELEMENTS = 150000 };

/* On, beside or between the edges of lanes, runs, stretches and pieces. */
static int64_t long_size(writer *w) {
    static const int edges[] = {256, 256, 512, 1024, 1024, 4096, 8192, 8192, 16384};
    const int edge = edges[draw(w, LKS_COUNT(edges))];
    return edge + (one_in(w, 2) ? draw(w, edge) : one_in(w, 3) ? 16 * draw(w, 20) : draw(w, 5) - 1);
}

static int64_t rows_of(const writer *w) {
    return trial_capacity(w->trial, w->trial->on);
}

static bool is_affordable(const writer *w, const lks_type *type) {
    return largest_count(w, type) <= MOST_INPUT_ELEMENTS;
}

/* No later statement takes it up. */
static term private_input(writer *w, lks_type type) {
    const term input = new_input(w, type)->name;
    w->outer.count--;
    return input;
}

static void output_gradient(writer *w, const char *loss, term x) {
    const char *name = new_name(w, "v");
    write_line(w, "%s: %s = grad(%s, %s)", name, lks_type_text(w->arena, &x.type), loss, x.text);
    w->outputs = TEXT("%s, %s", w->outputs, name);
}

/* Some axes that have about `terms` elements together, the batch at times among them, and some others. */
static lks_type draw_summed(writer *w, int64_t terms, lks_axes *summed) {
    lks_type type = {.dtype = w->real};
    if (!one_in(w, 3)) type.dims[type.rank++] = lks_symbolic(LKS_BATCH);
    if (type.rank > 0 && !one_in(w, 3)) {
        summed->at[summed->count++] = 0;
        terms = lks_divide_up(terms, rows_of(w));
    }
    for (int left = 1 + draw(w, 2); left > 0; left--) {
        if (one_in(w, 4)) type.dims[type.rank++] = lks_fixed(1 + draw(w, 6));
        const int64_t length = left == 1      ? terms
                               : one_in(w, 2) ? 2 + draw(w, 40)
                                              : lks_divide_up(terms, INT64_C(4) << draw(w, 5));
        terms = lks_divide_up(terms, length);
        summed->at[summed->count++] = type.rank;
        type.dims[type.rank++] = lks_fixed(length);
    }
    if (one_in(w, 3)) type.dims[type.rank++] = lks_fixed(1 + draw(w, one_in(w, 2) ? 5 : 40));
    return type;
}

term write_long_sum(writer *w, term x) {
    for (;;) {
        lks_axes axes = {0};
        const lks_type type = draw_summed(w, long_size(w), &axes);
        if (!is_affordable(w, &type)) continue;
        const lks_type result = lks_pick_axes(&type, lks_other_axes(&axes, type.rank));
        const char *terms = private_input(w, type).text, *along = axes_text(w, axes);
        if (one_in(w, 3))
            terms = TEXT("%s * %s", terms, one_in(w, 2) ? private_input(w, type).text : fitted(w, x, type).text);
        else if (one_in(w, 3))
            terms = TEXT("%s(%s)", ONE_OF(w, "exp", "tanh", "relu"), terms);
        if (one_in(w, 6))
            terms = TEXT(one_in(w, 2) ? "cumsum(%s, %d)" : "nn.softmax(%s, %d)", terms, axes.at[draw(w, axes.count)]);
        return TERM(result, "%s(%s, %s)", ONE_OF(w, "sum", "sum", "mean", "var"), terms, along);
    }
}

/* Over the first axis, which is mostly the batch, and some others. A sum may hide a bit, so `x` stays unused. */
term write_total(writer *w, term x) {
    if (x.type.rank == 0 || !lks_is_float(x.type.dtype)) return NO_TERM;
    lks_axes axes = {0};
    for (int axis = 0; axis < x.type.rank; axis++)
        if (axis == 0 || !one_in(w, 3)) axes.at[axes.count++] = axis;
    const lks_type result = lks_pick_axes(&x.type, lks_other_axes(&axes, x.type.rank));
    w->mentioned.count = 0;
    return TERM(result, "sum(%s, %s)", x.text, axes_text(w, axes));
}

static term matrix(writer *w, lks_dim rows, lks_dim columns) {
    const bool turned = !rows.symbol && one_in(w, 2);
    const lks_type type = {w->real, 2, {turned ? columns : rows, turned ? rows : columns}};
    const term x = private_input(w, type);
    return turned ? transposed(w, x, (lks_axes){.count = 2, .at = {1, 0}}) : x;
}

term write_long_product(writer *w, term x) {
    for (;;) {
        const lks_dim rows = one_in(w, 3) ? lks_fixed(1 + draw(w, 30)) : lks_symbolic(LKS_BATCH),
                      depth = lks_fixed(long_size(w)), columns = lks_fixed(1 + draw(w, one_in(w, 3) ? 200 : 18));
        if (!is_affordable(w, &(lks_type){w->real, 2, {rows, depth}}) ||
            !is_affordable(w, &(lks_type){w->real, 2, {depth, columns}}))
            continue;
        const lks_type type = {w->real, 2, {rows, columns}};
        const char *left = matrix(w, rows, depth).text, *right = matrix(w, depth, columns).text;
        if (one_in(w, 2)) return TERM(type, "%s @ %s / 16", left, right);
        return TERM(type, "%s @ %s + %s", left, right, fitted(w, x, type).text);
    }
}

/* Rows of so many tokens that the batch has about a long sum's. */
static lks_type draw_tokens(writer *w) {
    for (;;) {
        const lks_type type = {w->real,
                               3,
                               {lks_symbolic(LKS_BATCH), lks_fixed(lks_divide_up(long_size(w), rows_of(w))),
                                lks_fixed(1 + draw(w, one_in(w, 3) ? 70 : 10))}};
        if (is_affordable(w, &type)) return type;
    }
}

/* A lookup's gradient, in which many tokens meet in each row of the table. */
term write_long_scatter(writer *w, term x) {
    const lks_type tokens = draw_tokens(w), type = {w->real, 2, {lks_fixed(1 + draw(w, 12)), tokens.dims[2]}};
    const term table = named(w, TERM(type, "%s + %s", private_input(w, type).text, fitted(w, x, type).text));
    const term ids = private_input(w, lks_with_dtype(lks_remove_axis(tokens, 2), LKS_I32));
    return TERM(type, "grad(sum(take(%s, %s %% %s) * %s), %s)", table.text, ids.text, size_text(w, type.dims[0]),
                private_input(w, tokens).text, table.text);
}

/* A weight's gradient is a sum over all the tokens of the batch. */
term write_token_layer(writer *w, term x) {
    const term tokens = private_input(w, draw_tokens(w));
    const lks_type type = {w->real, 2, {tokens.type.dims[2], lks_fixed(1 + draw(w, 20))}};
    const term weight = private_input(w, type);
    const term bias = named(w, fitted(w, x, lks_remove_axis(type, 0)));
    const char *y = TEXT("%s @ %s + %s", tokens.text, weight.text, bias.text);
    if (one_in(w, 4))
        y = TEXT("nn.%s, name=\"%s\")", TEXT(one_in(w, 2) ? "layer_norm(%s" : "batch_norm(%s, true", y),
                 new_name(w, "layer"));
    const term loss = named(w, TERM(lks_scalar_type(w->real), "mean(%s(%s) ** 2)", ONE_OF(w, "relu", "tanh", ""), y));
    if (one_in(w, 2)) output_gradient(w, loss.text, one_in(w, 4) ? tokens : bias);
    return TERM(type, "%s + grad(%s, %s)", loss.text, loss.text, weight.text);
}

/* One that replicas share out rather than each read, or that is streamed, or whose gradient is worth splitting. */
term write_large_weight(writer *w, term x) {
    const lks_dim depth = lks_fixed(one_in(w, 3) ? 200 + draw(w, 900) : 128 * (1 + draw(w, 8)));
    const lks_dim width = lks_fixed(one_in(w, 3) ? 130 + draw(w, 1000) : 128 << draw(w, 4));
    lks_type type = {w->real, 2, {lks_symbolic(LKS_BATCH), depth}};
    if (one_in(w, 2)) type = lks_insert_axis(type, 1, lks_fixed(1 + draw(w, 1 + 800 / rows_of(w))));
    const term rows = private_input(w, type), weight = named(w, matrix(w, depth, width));
    const char *y = TEXT("%s @ %s / 8 + %s", rows.text, weight.text, fitted(w, x, lks_scalar_type(w->real)).text);
    const term loss = named(w, TERM(lks_scalar_type(w->real), "mean(sin(%s))", y));
    if (one_in(w, 2)) output_gradient(w, loss.text, rows);
    if (!one_in(w, 3)) output_gradient(w, loss.text, weight);
    return loss;
}

static term filters(writer *w, int side, lks_dim channels, int64_t count) {
    return private_input(w, (lks_type){w->real, 4, {lks_fixed(side), lks_fixed(side), channels, lks_fixed(count)}});
}

/* Images that are large enough to go through their layers one at a time, if there is capacity for a few. */
term write_image_layers(writer *w, term x) {
    const int channels = one_in(w, 4) ? 16 + draw(w, 3) : 1 + draw(w, 8), side = one_in(w, 3) ? 1 : 3;
    const lks_type type = {
        w->real,
        4,
        {lks_symbolic(LKS_BATCH), lks_fixed(20 + draw(w, 16)), lks_fixed(24 + draw(w, 12)), lks_fixed(channels)}};
    if (largest_count(w, &type) > INT64_C(3) * MOST_INPUT_ELEMENTS) return NO_TERM;
    const term images = private_input(w, type), first = filters(w, side, type.dims[3], 16 + draw(w, 18));
    const term bias = named(w, fitted(w, x, lks_pick_axes(&first.type, lks_axis_range(3, 4))));
    const char *y = TEXT("conv2d(%s, %s, 1, \"same\") / 4 + %s", images.text, first.text, bias.text);
    if (one_in(w, 4)) y = TEXT("nn.batch_norm(%s, true, name=\"%s\")", y, new_name(w, "layer"));
    y = TEXT("%s(%s)", ONE_OF(w, "relu", "tanh"), y);
    if (one_in(w, 3))
        y = TEXT("conv2d(%s, %s, %d)", y, filters(w, 1 + draw(w, 2), first.type.dims[3], 1 + draw(w, 16)).text,
                 1 + draw(w, 2));
    else if (one_in(w, 3))
        y = TEXT("%s_pool(%s, 2, 2)", ONE_OF(w, "max", "avg"), y);
    const term loss = named(w, TERM(lks_scalar_type(w->real), "mean(%s ** 2)", y));
    if (one_in(w, 2)) output_gradient(w, loss.text, one_in(w, 2) ? images : bias);
    return TERM(first.type, "%s + grad(%s, %s)", loss.text, loss.text, first.text);
}
