/* Expressions of a wanted type: from what is within reach if possible, so that values meet again, else from new inputs.
 */
#include "tests/end_to_end/random/writer.h"

static bool is_open(const writer *w, const binding *b) {
    return !(b->per_replica && w->mirrored_only);
}

/* Mostly a recent one, so that chains grow long. */
binding *pick(writer *w) {
    for (;;) {
        const int bound = w->reach.count, all = bound + w->outer.count;
        int back = draw(w, one_in(w, 3) ? all : 1 + draw(w, 3));
        if (back >= all) back = 0;
        binding *b = back < bound ? w->reach.items[bound - 1 - back] : w->outer.items[back - bound];
        if (is_open(w, b)) return b;
    }
}

static binding *introduce_outside(writer *w, binding b) {
    binding *kept = introduce(w, b);
    w->reach.count--;
    kept->depth = 0;
    LKS_PUSH(w->arena, w->outer, kept);
    return kept;
}

binding *new_input_like(writer *w, lks_type type, const char *kind) {
    const char *name = new_name(w, kind);
    lks_append(&w->inputs, "  %s: %s,\n", name, lks_type_text(w->arena, &type));
    return introduce_outside(w, (binding){.name = {name, type}});
}

binding *new_input(writer *w, lks_type type) {
    return new_input_like(w, type, w->wild && one_in(w, 2) ? "n" : one_in(w, w->trial->exact ? 16 : 6) ? "q" : "x");
}

static const char *noise(writer *w, lks_type type) {
    const char *shape = shape_text(w, &type), *dtype = lks_dtype_text(type.dtype);
    if (type.dtype == LKS_BOOL) return TEXT("(uniform(%s) < 0.5)", shape);
    if (!lks_is_float(type.dtype)) return TEXT("%s(uniform(%s) * 8)", dtype, shape);
    return TEXT("%s(uniform(%s) - 0.5)", dtype, shape);
}

binding *new_variable(writer *w, lks_type type, bool trained) {
    const char *name = new_name(w, trained ? "p" : "s");
    lks_append(&w->variables, "%s %s = %s\n", trained ? "param" : "state", name, noise(w, type));
    w->has_params |= trained;
    return introduce_outside(w, (binding){.name = {name, type}, .is_variable = true});
}

const char *number(writer *w, lks_dtype dtype) {
    if (dtype == LKS_BOOL) return ONE_OF(w, "true", "false");
    if (dtype == LKS_U8) return ONE_OF(w, "0", "1", "2", "3", "7", "200", "255");
    if (!lks_is_float(dtype)) return ONE_OF(w, "0", "1", "(-1)", "2", "3", "(-3)", "8", "100");
    if (w->wild && one_in(w, 6)) return ONE_OF(w, "inf", "(-inf)", "nan");
    return ONE_OF(w, "0.0", "1.0", "(-1.0)", "2.0", "0.5", "0.3", "(-0.7)", "1.7");
}

term converted(writer *w, term x, lks_dtype dtype) {
    if (x.type.dtype == dtype) return x;
    const lks_type type = lks_with_dtype(x.type, dtype);
    if (!lks_is_float(x.type.dtype) || lks_is_float(dtype)) return TERM(type, "%s(%s)", lks_dtype_text(dtype), x.text);
    /* A plain cast would make most floats 0, or true. */
    return dtype == LKS_BOOL ? TERM(type, "(%s > 0.1)", x.text)
                             : TERM(type, "%s(%s * 7.3)", lks_dtype_text(dtype), x.text);
}

term as_float(writer *w, term x) {
    if (lks_is_float(x.type.dtype)) return x;
    if (x.type.dtype == LKS_BOOL) return converted(w, x, w->real);
    return TERM(lks_with_dtype(x.type, w->real), "(%s(%s %% 11) / 8)", lks_dtype_text(w->real), x.text);
}

term as_number(writer *w, term x) {
    return x.type.dtype == LKS_BOOL ? converted(w, x, one_in(w, 2) ? LKS_I32 : w->real) : x;
}

term transposed(writer *w, term x, lks_axes order) {
    lks_type type = x.type;
    bool moves = false;
    for (int i = 0; i < order.count; i++) {
        type.dims[i] = x.type.dims[order.at[i]];
        moves |= order.at[i] != i;
    }
    return moves ? TERM(type, "transpose(%s, %s)", x.text, axes_text(w, order)) : x;
}

static term without_axes(writer *w, term x, lks_axes axes) {
    if (axes.count == 0) return x;
    lks_type type = x.type;
    bool filled = true;
    for (int i = axes.count; i-- > 0;) {
        filled &= !may_be_empty(type.dims[axes.at[i]]);
        type = lks_remove_axis(type, axes.at[i]);
    }
    const char *how = lks_is_float(type.dtype) && filled ? ONE_OF(w, "mean", "mean", "mean", "max") : "sum";
    return TERM(type, "%s(%s, %s)", type.dtype == LKS_BOOL ? ONE_OF(w, "any", "all") : how, x.text, axes_text(w, axes));
}

term fitted(writer *w, term x, lks_type type) {
    lks_axes dropped = {0}, places = {0}, order = {0};
    for (int axis = 0; axis < x.type.rank; axis++) {
        int place = -1;
        for (int i = 0; i < type.rank; i++)
            if (lks_axes_find(&places, i) < 0 && lks_dim_equal(type.dims[i], x.type.dims[axis]) &&
                (place < 0 || one_in(w, 3)))
                place = i;
        if (place < 0)
            dropped.at[dropped.count++] = axis;
        else
            places.at[places.count++] = place;
    }
    if (lks_is_float(type.dtype)) x = as_float(w, x);
    x = without_axes(w, x, dropped);
    const char *subscripts = "";
    for (int place = 0; place < type.rank; place++) {
        const int axis = lks_axes_find(&places, place);
        if (axis >= 0) order.at[order.count++] = axis;
        subscripts = TEXT("%s%s%s", subscripts, place ? ", " : "", axis >= 0 ? ":" : "None");
    }
    x = converted(w, transposed(w, x, order), type.dtype);
    if (order.count == type.rank)
        return type.rank > 0 && one_in(w, 12) ? TERM(type, "%s[%s::-1]", x.text, ONE_OF(w, "", "..., ")) : x;
    w->per_replica |= lks_find_axis(&type, LKS_LOCAL_BATCH) >= 0;
    return TERM(type, "broadcast_to(%s[%s], %s)", x.text, subscripts, shape_text(w, &type));
}

static const char *literal(writer *w, lks_type type) {
    if (type.rank == 0) return number(w, type.dtype);
    const char *items = "";
    for (int i = 0; i < type.dims[0].offset; i++)
        items = TEXT("%s%s%s", items, i ? ", " : "", literal(w, lks_remove_axis(type, 0)));
    return TEXT("[%s]", items);
}

static const char *constant(writer *w, lks_type type) {
    const char *dtype = lks_dtype_text(type.dtype);
    const int64_t count = largest_count(w, &type);
    if (lks_is_fixed(&type) && count > 0 && count <= 18 && !one_in(w, 4))
        return TEXT("%s(%s)", dtype, literal(w, type));
    w->per_replica |= lks_find_axis(&type, LKS_LOCAL_BATCH) >= 0;
    if (one_in(w, 2)) return TEXT("zeros(%s, %s)", shape_text(w, &type), dtype);
    return TEXT("full(%s, %s, %s)", shape_text(w, &type), number(w, type.dtype), dtype);
}

static const char *fresh(writer *w, lks_type type) {
    if (lks_is_fixed(&type)) {
        if (one_in(w, 3)) return mention(w, new_variable(w, type, lks_is_float(type.dtype))).text;
        return mention(w, new_input(w, type)).text;
    }
    const int axis = lks_find_axis(&type, LKS_BATCH);
    const lks_type rest = lks_remove_axis(type, axis < 0 ? 0 : axis);
    if (axis >= 0 && lks_dim_equal(type.dims[axis], lks_symbolic(LKS_BATCH)) && lks_is_fixed(&rest)) {
        lks_axes order = lks_axis_range(0, type.rank);
        for (int i = 0; i <= axis; i++) order.at[i] = i == axis ? 0 : i + 1;
        return transposed(w, mention(w, new_input(w, lks_insert_axis(rest, 0, type.dims[axis]))), order).text;
    }
    w->per_replica |= lks_find_axis(&type, LKS_LOCAL_BATCH) >= 0;
    return noise(w, type);
}

const char *operand(writer *w, lks_type type) {
    for (int tries = 0; tries < 4; tries++) {
        binding *b = pick(w);
        const bool just_used = w->mentioned.count > 0 && w->mentioned.items[0] == b;
        if (lks_same_shape(&b->name.type, &type) && (!just_used || one_in(w, 8)))
            return fitted(w, mention(w, b), type).text;
    }
    if (one_in(w, 3)) return fitted(w, mention(w, pick(w)), type).text;
    if (one_in(w, 7)) return constant(w, type);
    return fresh(w, type);
}

const char *partner(writer *w, lks_type type) {
    if (one_in(w, 5)) return number(w, type.dtype);
    if (one_in(w, 2)) return operand(w, type);
    for (int i = 0; i < type.rank; i++)
        if (one_in(w, 2)) type.dims[i] = lks_fixed(1);
    while (type.rank > 0 && lks_dim_is(type.dims[0], 1) && !one_in(w, 4)) type = lks_remove_axis(type, 0);
    return operand(w, type);
}

const char *weights(writer *w, lks_type type) {
    return one_in(w, 4) ? operand(w, type) : fresh(w, type);
}

const char *indices(writer *w, lks_type shape, lks_dim end) {
    for (int i = w->reach.count; i-- > 0 && shape.rank == 0;) {
        binding *counter = w->reach.items[i];
        if (counter->end == 0 || end.symbol || !is_open(w, counter) || one_in(w, 4)) continue;
        const char *t = mention(w, counter).text;
        if (counter->end > end.offset) return TEXT("(%s %% %s)", t, size_text(w, end));
        return one_in(w, 4) ? TEXT("(%s - 1 - %s)", size_text(w, end), t) : t;
    }
    w->per_replica |= end.symbol == LKS_LOCAL_BATCH;
    return TEXT("(%s %% %s)", operand(w, lks_with_dtype(shape, one_in(w, 4) ? LKS_I64 : LKS_I32)), size_text(w, end));
}
