#include "frontend/elaborate/named_sizes.h"

#include "frontend/elaborate/tensors.h"

#include <string.h>

void lks_list_named_sizes(lks_module *module, const lks_frontend_options *options) {
    for (int i = 0; i < options->dim_count && !options->signatures_only; i++)
        if (lks_varies(&options->dims[i]) && module->named.count < LKS_MAX_NAMED)
            LKS_PUSH(module->arena, module->named, options->dims[i]);
}

lks_dim lks_named_size(const lks_elaborator *e, const char *name) {
    const lks_frontend_options *options = e->shared->options;
    for (int i = 0; i < e->module->named.count; i++)
        if (strcmp(e->module->named.items[i].name, name) == 0) return lks_symbolic((lks_symbol)(LKS_NAMED + i));
    for (int i = 0; i < options->dim_count; i++)
        if (strcmp(options->dims[i].name, name) == 0) return lks_fixed(options->dims[i].size);
    return lks_fixed(LKS_DEFAULT_DIM);
}

static _Noreturn void specialise(lks_elaborator *e) {
    lks_reject(e, "this needs a named size at compile time");
}

/* ---- Questions ---- */

__extension__ typedef __int128 wide;

/* Whether scale * symbol + offset >= 0. */
static bool decide(lks_elaborator *e, lks_symbol symbol, wide scale, wide offset) {
    lks_dim_binding *range = &e->module->named.items[symbol - LKS_NAMED];
    const wide value = scale * range->size + offset;
    /* How far the size may move toward the other answer. */
    const wide slack = scale == 0 ? INT32_MAX : (value >= 0 ? value : -1 - value) / (scale < 0 ? -scale : scale);
    if ((value >= 0) == (scale > 0)) {
        if (range->size - slack > range->least) range->least = (int64_t)(range->size - slack);
    } else if (range->size + slack < range->most) {
        range->most = (int64_t)(range->size + slack);
    }
    return value >= 0;
}

static lks_dim size_at_hand(lks_elaborator *e, lks_dim dim) {
    const wide size = (wide)dim.scale * e->module->named.items[dim.symbol - LKS_NAMED].size + dim.offset;
    if (size != (int64_t)size) specialise(e);
    return lks_fixed((int64_t)size);
}

static wide extreme(const lks_elaborator *e, lks_dim dim, bool largest) {
    const lks_dim_binding *range = &e->module->named.items[dim.symbol - LKS_NAMED];
    return (wide)dim.scale * (largest == (dim.scale > 0) ? range->most : range->least) + dim.offset;
}

/* Narrows its symbol's range to the size at hand, and gives its value there. */
static wide set_apart(lks_elaborator *e, lks_dim dim) {
    lks_dim_binding *range = &e->module->named.items[dim.symbol - LKS_NAMED];
    range->least = range->most = range->size;
    return extreme(e, dim, true);
}

static int64_t least_of(lks_symbol symbol) {
    return symbol == LKS_BATCH;
}

/* At least one of them is named. */
static bool named_at_most(lks_elaborator *e, lks_dim a, lks_dim b) {
    if (lks_counts_rows(a.symbol))
        return a.scale < 0 &&
               decide(e, b.symbol, b.scale, (wide)b.offset - a.offset - (wide)a.scale * least_of(a.symbol));
    if (lks_counts_rows(b.symbol))
        return b.scale > 0 &&
               decide(e, a.symbol, -(wide)a.scale, (wide)b.offset - a.offset + (wide)b.scale * least_of(b.symbol));
    if (!a.symbol || !b.symbol || a.symbol == b.symbol)
        return decide(e, a.symbol ? a.symbol : b.symbol, (wide)b.scale - a.scale, (wide)b.offset - a.offset);
    if (extreme(e, a, true) <= extreme(e, b, false)) return true;
    if (extreme(e, a, false) > extreme(e, b, true)) return false;
    /* Such ranges depend on the sizes at hand, which exact mode's must not. So there both are set apart. */
    if (e->module->exact) return set_apart(e, a) <= set_apart(e, b);
    /* Each of two dimensions keeps to its side of a number between them. */
    const lks_dim between = size_at_hand(e, b);
    const bool holds = named_at_most(e, a, between);
    named_at_most(e, holds ? between : b, holds ? b : between);
    return holds;
}

bool lks_always_at_most(lks_elaborator *e, lks_dim a, lks_dim b) {
    if (!a.symbol && !b.symbol) return a.offset <= b.offset;
    if (lks_is_flat(b) && !a.symbol && lks_always_at_most(e, lks_fixed(a.offset > 0 ? a.offset : 0), lks_per_row(b)))
        return true;
    if (lks_is_flat(a) || lks_is_flat(b)) specialise(e);
    if (lks_is_named(a.symbol) || lks_is_named(b.symbol)) return named_at_most(e, a, b);
    lks_dim room;
    return lks_dim_subtract(b, a, &room) && room.scale >= 0 && room.offset >= -room.scale * least_of(room.symbol);
}

bool lks_always_equal(lks_elaborator *e, lks_dim a, lks_dim b) {
    if ((lks_is_flat(a) || lks_is_flat(b)) && a.symbol && b.symbol && !lks_dim_equal(a, b)) specialise(e);
    if (!lks_is_comparable(lks_of_size(a)) || !lks_is_comparable(lks_of_size(b))) return lks_dim_equal(a, b);
    /* The question that fails narrows the range least. */
    const lks_dim first = a.symbol ? size_at_hand(e, a) : a, second = b.symbol ? size_at_hand(e, b) : b;
    return first.offset < second.offset ? lks_always_at_most(e, b, a)
                                        : lks_always_at_most(e, a, b) && lks_always_at_most(e, b, a);
}

bool lks_is_negative(lks_elaborator *e, lks_object x) {
    return lks_is_comparable(x) && lks_always_at_most(e, x.size, lks_fixed(-1));
}

static void keep_positive(lks_elaborator *e, lks_dim dim) {
    if (lks_is_flat(dim)) dim = lks_per_row(dim);
    if (lks_is_named(dim.symbol) && !lks_always_at_most(e, lks_fixed(1), dim)) specialise(e);
}

static void keep_axes(lks_elaborator *e, const lks_type *type) {
    for (int axis = 0; axis < type->rank; axis++) keep_positive(e, type->dims[axis]);
}

static bool keep_results(const lks_node *node, const void *context) {
    lks_elaborator *e = (lks_elaborator *)context;
    e->b.where = node->where;
    if (node->op == LKS_OP_CHECK) keep_positive(e, node->attrs.size);
    for (int i = 0; i < node->result_count; i++) keep_axes(e, &node->results[i]->type);
    return false;
}

void lks_keep_sizes_positive(lks_elaborator *e) {
    if (e->module->named.count == 0) return;
    for (int i = 0; i < e->step->inputs.count; i++) keep_axes(e, &e->step->inputs.items[i].type);
    lks_any_node(e->b.graph->body, keep_results, e);
    for (int i = 0; i < e->b.graph->body->yields.count; i++)
        if (lks_has_flat_axis(&e->b.graph->body->yields.items[i]->type)) specialise(e);
}

/* ---- Numbers that wait for the step ---- */

/* What `quantities` has for one. A sum or a quotient of sizes fits i32, but a product may not. */
static const bool modest = true, unbounded = false;

static const bool *quantity_of(const lks_elaborator *e, lks_object x) {
    return x.kind == LKS_KIND_QUANTITY ? lks_map_get(&e->quantities, &x.value->id, sizeof x.value->id) : NULL;
}

bool lks_follows_named(const lks_elaborator *e, lks_object x) {
    if (e->module->named.count == 0) return false;
    for (int i = 0; x.kind == LKS_KIND_LIST && i < x.list.count; i++)
        if (lks_follows_named(e, x.list.items[i])) return true;
    if (x.kind == LKS_KIND_STRING) return strstr(x.text, LKS_NAMED_MARK) != NULL;
    return x.kind == LKS_KIND_INTEGER ? x.size.symbol >= LKS_NAMED : quantity_of(e, x) != NULL;
}

void lks_specialise_for(lks_elaborator *e, lks_object x) {
    if (lks_follows_named(e, x)) specialise(e);
}

static bool is_within(lks_elaborator *e, lks_dim size, int64_t least, int64_t most) {
    return lks_always_at_most(e, lks_fixed(least), size) && lks_always_at_most(e, size, lks_fixed(most));
}

static bool is_modest(lks_elaborator *e, lks_object x) {
    enum { MODEST = 1 << 24 };
    if (lks_is_comparable(x)) return is_within(e, x.size, -MODEST, MODEST);
    return quantity_of(e, x) != &unbounded;
}

void lks_note_quantity(lks_elaborator *e, lks_object result, lks_op op, lks_object a, lks_object b) {
    if (!lks_follows_named(e, a) && !lks_follows_named(e, b)) return;
    /* A comparison with the batch waits for the step in any case. Any other may choose what is elaborated. */
    const bool with_rows = a.kind == LKS_KIND_INTEGER && b.kind == LKS_KIND_INTEGER &&
                           (lks_counts_rows(a.size.symbol) || lks_counts_rows(b.size.symbol));
    if (result.kind != LKS_KIND_QUANTITY) {
        if (!with_rows) specialise(e);
        return;
    }
    const bool integer = !lks_is_fraction(result);
    if (integer && (op == LKS_OP_POW || op == LKS_OP_LEFT_SHIFT)) specialise(e);
    const bool fits = integer && op != LKS_OP_MUL && is_modest(e, a) && is_modest(e, b);
    lks_map_put(&e->quantities, &result.value->id, sizeof result.value->id, (void *)(fits ? &modest : &unbounded));
}

void lks_require_room(lks_elaborator *e, lks_object x, lks_dtype dtype) {
    if (!lks_follows_named(e, x) || dtype == LKS_I64) return;
    const bool fits = !lks_is_comparable(x) ? dtype == LKS_I32 && is_modest(e, x)
                      : dtype == LKS_I32    ? is_within(e, x.size, INT32_MIN, INT32_MAX)
                                            : is_within(e, x.size, 0, UINT8_MAX);
    if (!fits) specialise(e);
}
