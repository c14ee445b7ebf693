/* Rules for loops, branches and derivatives. Those that write their own statements give a bare name. */
#include "tests/end_to_end/random/writer.h"

#include <inttypes.h>

enum { MOST_DEPTH = 2, MOST_CARRIED = 3 };

/* A loop or a branch under way. It is settled beforehand whether what it carries may be per-replica. */
typedef struct {
    binding *carried[MOST_CARRIED];
    int count, reach;
    bool per_replica, was_divergent, was_mirrored_only;
} region;

static region open_region(writer *w, term x) {
    region r = {
        .count = 1 + draw(w, MOST_CARRIED), .was_divergent = w->divergent, .was_mirrored_only = w->mirrored_only};
    r.per_replica = w->divergent || (w->replica_ops && one_in(w, 3));
    for (int i = 0; i < r.count; i++) {
        if (i > 0) x = one_in(w, 2) ? (term){operand(w, x.type), x.type} : mention(w, pick(w));
        r.carried[i] = bind_term(w, x);
        r.per_replica |= r.carried[i]->per_replica;
    }
    for (int i = 0; i < r.count; i++) r.carried[i]->per_replica = r.per_replica;
    r.reach = w->reach.count;
    w->mirrored_only = !r.per_replica || one_in(w, 2); /* for the condition or the bounds */
    return r;
}

static void enter_block(writer *w, const region *r) {
    w->divergent |= end_statement(w).per_replica;
    w->mirrored_only = r->was_mirrored_only;
    w->depth++;
}

/* Values that nothing has used come first. */
static binding *pick_result(writer *w, const region *r) {
    for (int i = w->reach.count; i-- > r->reach;) {
        binding *b = w->reach.items[i];
        if (!b->used && !(b->per_replica && w->mirrored_only)) return b;
    }
    return pick(w);
}

static const char *next_value(writer *w, const region *r, binding *carried) {
    const term old = mention(w, carried);
    const lks_type type = old.type;
    const int axis = draw(w, type.rank + 1);
    const term result = mention(w, pick_result(w, r));
    if (axis < type.rank && !may_be_empty(type.dims[axis]) && one_in(w, 3))
        return TEXT("update(%s, %s, %s, %d)", old.text, indices(w, lks_scalar_type(LKS_I32), type.dims[axis]),
                    fitted(w, result, lks_remove_axis(type, axis)).text, axis);
    const char *next = fitted(w, result, type).text;
    if (type.dtype == LKS_BOOL) return TEXT("%s != %s", old.text, next);
    if (!lks_is_float(type.dtype)) return one_in(w, 2) ? next : TEXT("%s + %s", old.text, next);
    switch (draw(w, 4)) {
    case 0: return TEXT("tanh(%s)", next);
    case 1: return TEXT("%s + %s / 8", old.text, w->wild ? next : TEXT("clip(%s, -4, 4)", next));
    case 2: return w->wild ? next : TEXT("clip(%s, -2, 2)", next);
    default: return TEXT("0.5 * %s + sigmoid(%s)", old.text, next);
    }
}

static void write_block(writer *w, const region *r) {
    write_statements(w, draw(w, 4));
    w->mirrored_only = !r->per_replica;
    for (int i = 0; i < r->count; i++) {
        binding *carried = r->carried[i], *other = r->carried[draw(w, r->count)];
        const char *name = carried->name.text;
        if (i > 0 && one_in(w, 6)) continue;
        if (other != carried && lks_same_type(&other->name.type, &carried->name.type))
            write_line(w, "%s, %s = %s, %s", name, other->name.text, mention(w, other).text, next_value(w, r, carried));
        else
            write_line(w, "%s = %s", name, next_value(w, r, carried));
        carried->sources |= end_statement(w).sources;
    }
    w->mirrored_only = r->was_mirrored_only;
    w->reach.count = r->reach;
    w->depth--;
}

static term close_region(writer *w, const region *r) {
    write_line(w, "}");
    w->divergent = r->was_divergent;
    for (int i = 0; i < r->count; i++) r->carried[i]->used = false;
    return mention(w, r->carried[0]);
}

static bool may_nest(writer *w) {
    return w->depth < MOST_DEPTH && (w->depth == 0 || one_in(w, 2));
}

/* Some loops are long enough to have their trips paired, or to outgrow their first tape. */
static int draw_trips(writer *w, term x) {
    return w->depth == 0 && largest_count(w, &x.type) < 300 && one_in(w, 6) ? 8 + draw(w, 12) : 1 + draw(w, 4);
}

static const char *small_count(writer *w, int most) {
    if (w->replica_ops && !w->mirrored_only && one_in(w, 2)) {
        w->per_replica = true;
        return TEXT("(replica_id() %% %d)", most + 1);
    }
    return one_in(w, 3) ? TEXT("(batch %% %d)", most + 1)
                        : TEXT("(%s %% %d)", operand(w, lks_scalar_type(LKS_I32)), most + 1);
}

term write_for(writer *w, term x) {
    if (!may_nest(w)) return NO_TERM;
    const region r = open_region(w, x);
    const int axis = draw(w, x.type.rank + 1);
    int64_t end = draw_trips(w, x);
    if (axis < x.type.rank && !x.type.dims[axis].symbol && x.type.dims[axis].offset <= 9)
        end = x.type.dims[axis].offset;
    const char *counter = new_name(w, "t"), *first = one_in(w, 6) ? small_count(w, 2) : one_in(w, 6) ? "1" : "0";
    write_line(w, "for %s in %s..%s {", counter, first,
               one_in(w, 4) ? small_count(w, (int)end) : TEXT("%" PRId64, end));
    enter_block(w, &r);
    introduce(
        w,
        (binding){.name = {counter, lks_scalar_type(LKS_I32)}, .end = end, .per_replica = w->divergent, .used = true});
    /* So that the body works on what the loop carries. */
    LKS_PUSH(w->arena, w->reach, r.carried[0]);
    write_block(w, &r);
    return close_region(w, &r);
}

const char *condition(writer *w) {
    if (one_in(w, 3)) return TEXT("%s != 1", small_count(w, 2));
    return fitted(w, mention(w, pick(w)), lks_scalar_type(LKS_BOOL)).text;
}

/* The counter rises on the loop's own line, so that dropping lines can't make the loop endless. */
term write_while(writer *w, term x) {
    if (!may_nest(w)) return NO_TERM;
    const region r = open_region(w, x);
    const char *counter = new_name(w, "k");
    const int trips = draw_trips(w, x);
    write_line(w, "%s = i32(0)", counter);
    const char *bound = one_in(w, 3) ? small_count(w, trips) : TEXT("%d", trips);
    const char *more = one_in(w, 2) ? "" : TEXT(" and (%s < 1 or %s)", counter, condition(w));
    write_line(w, "while %s < %s%s { %s = %s + 1", counter, bound, more, counter, counter);
    enter_block(w, &r);
    write_block(w, &r);
    return close_region(w, &r);
}

term write_if(writer *w, term x) {
    if (!may_nest(w)) return NO_TERM;
    const region r = open_region(w, x);
    write_line(w, "if %s {", condition(w));
    enter_block(w, &r);
    write_block(w, &r);
    if (!one_in(w, 3)) {
        write_line(w, "} else {");
        enter_block(w, &r);
        write_block(w, &r);
    }
    return close_region(w, &r);
}

/* A float value that `y` was computed from, or NULL. */
static binding *pick_source(writer *w, const binding *y) {
    binding *found = NULL;
    for (int i = 0, seen = 0; i < w->outer.count + w->reach.count; i++) {
        binding *b = i < w->outer.count ? w->outer.items[i] : w->reach.items[i - w->outer.count];
        if (b != y && b->bit & y->sources && lks_is_float(b->name.type.dtype) && one_in(w, ++seen)) found = b;
    }
    return found;
}

static const char *loss_of(writer *w, term y) {
    const char *loss = one_in(w, 6) ? TEXT("sum(%s)", y.text)
                                    : TEXT("sum(%s * %s)", y.text, one_in(w, 3) ? y.text : weights(w, y.type));
    return is_per_replica(w) ? TEXT("all_reduce(%s)", loss) : loss;
}

/* The reference shares its derivatives with every other way, so here the two modes check each other. One takes half
 * the tangent, since equal numbers would be shaken alike. */
static term write_both_modes(writer *w, term y, term x) {
    const term loss = named(w, (term){loss_of(w, y), lks_scalar_type(y.type.dtype)});
    const term tangent = named(w, (term){weights(w, x.type), x.type});
    const term gradient = named(w, TERM(x.type, "grad(%s, %s)", loss.text, x.text));
    const char *name = new_name(w, ZERO_PREFIX);
    write_line(w, "%s: f64 = f64(jvp(%s, %s, %s / 2)) * 2 - sum(f64(%s) * f64(%s))", name, loss.text, x.text,
               tangent.text, gradient.text, tangent.text);
    w->outputs = TEXT("%s, %s", w->outputs, name);
    return gradient;
}

term write_gradient(writer *w, term y) {
    binding *result = w->mentioned.items[0], *x = pick_source(w, result), *also = pick_source(w, result);
    if (!x || !lks_is_float(y.type.dtype)) return NO_TERM;
    /* A derivative may not pass through earlier trips that used its own result. */
    if (w->depth > 0 && (x->depth < w->depth || also->depth < w->depth) && (w->trial->exact || !one_in(w, 8)))
        return NO_TERM;
    const term by = mention(w, x);
    if (w->divergent || one_in(w, 5)) return TERM(y.type, "jvp(%s, %s, %s)", y.text, by.text, weights(w, by.type));
    if (w->depth == 0 && !w->wild && !is_per_replica(w) && one_in(w, 3)) return write_both_modes(w, y, by);
    if (also == x) return TERM(by.type, "grad(%s, %s)", loss_of(w, y), by.text);
    const char *first = new_name(w, "g"), *second = new_name(w, "g");
    write_line(w, "%s, %s = grad(%s, [%s, %s])", first, second, loss_of(w, y), by.text, mention(w, also).text);
    binding gradient = end_statement(w);
    gradient.name = (term){first, by.type};
    introduce(w, gradient);
    gradient.name = (term){second, also->name.type};
    return mention(w, introduce(w, gradient));
}

term write_training(writer *w, term y) {
    if (!w->has_params || w->depth > 0 || w->mentioned.items[0]->per_replica || !lks_is_float(y.type.dtype) ||
        !pick_source(w, w->mentioned.items[0]))
        return NO_TERM;
    const term loss = named(w, TERM(lks_scalar_type(y.type.dtype), "sum(tanh(%s) ** 2) / %" PRId64, y.text,
                                    1 + largest_count(w, &y.type) / 64));
    const char *set = TEXT(one_in(w, 6) ? "optim.clip_by_global_norm(grads(%s), 1)" : "grads(%s)", loss.text);
    static const char *const optimizers[][2] = {
        {"sgd", ""}, {"sgd", ""}, {"sgd", ", 0.9"}, {"adam", ", eps=0.01"}, {"rmsprop", ", eps=0.01"}, {"adagrad", ""}};
    const char *const *optimizer = optimizers[draw(w, LKS_COUNT(optimizers))];
    write_line(w, "optim.%s(%s, 0.1%s, name=\"%s\")", optimizer[0], set, optimizer[1], new_name(w, "optimizer"));
    return loss;
}
