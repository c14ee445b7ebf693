/* What becomes of the rows that no source touches. Their gradient is one number, so each fact about them is a scalar
 * that the step computes: a learning rate of NaN makes the condition false, and the update is then made on all rows. */
#include "passes/sparse/sparse.h"

#include <float.h>
#include <math.h>

enum { SEARCH_BUDGET = 256 }; /* ops; far more than an optimizer has */

/* Of all the elements of a value's untouched rows. Each is a scalar, or NULL if nothing is known. Only `element` need
 * hold where the variable that is being updated is NaN, since an update keeps it so. */
typedef struct {
    lks_value *element, *least;
    lks_value *if_zero, *if_finite;
    lks_value *if_unchanged; /* they are the variable's old ones */
} facts;

typedef struct {
    lks_sparsity *s;
    lks_builder *b;
    int variable; /* or -1 */
    lks_map known;
} prover;

/* ---- Accumulators ---- */

static bool is_positive_constant(const lks_value *x) {
    const void *element = NULL;
    return lks_is_splat(x, &element) && lks_get_float(x->type.dtype, element, 0) > 0;
}

static bool is_never_negative(const lks_value *x) {
    while (x->node && lks_is_float(x->type.dtype)) {
        lks_value *const *operands = x->node->operands;
        const lks_op op = x->node->op;
        if (op == LKS_OP_ABS || (op == LKS_OP_MUL && operands[0] == operands[1])) return true;
        const bool scales = (op == LKS_OP_MUL || op == LKS_OP_DIV) && is_positive_constant(operands[1]);
        if (!scales && op != LKS_OP_SUM && op != LKS_OP_RESHAPE && op != LKS_OP_CAST) return false;
        x = operands[0];
    }
    return false;
}

/* Whether a NaN in a row of `from` makes that row of `to` NaN, in each element that is computed from it. */
static bool spreads_nan(const lks_value *from, const lks_value *to, int *budget) {
    const lks_node *node = to->node;
    if (to == from) return true;
    if (!node || !lks_is_float(to->type.dtype) || --*budget < 0) return false;
    switch (node->op) {
    case LKS_OP_ADD:
    case LKS_OP_SUB:
    case LKS_OP_MUL:
    case LKS_OP_DIV:
        return spreads_nan(from, node->operands[1], budget) || spreads_nan(from, node->operands[0], budget);
    case LKS_OP_NEG:
    case LKS_OP_SQRT:
    case LKS_OP_RSQRT:
    case LKS_OP_CAST:
    case LKS_OP_RESHAPE:
    case LKS_OP_BROADCAST: return spreads_nan(from, node->operands[0], budget);
    case LKS_OP_WHERE: /* as `simplify` writes x ** 0.5 */
        return lks_made_by(node->operands[0], LKS_OP_EQ) &&
               spreads_nan(from, node->operands[0]->node->operands[0], budget) &&
               spreads_nan(from, node->operands[2], budget);
    default: return false;
    }
}

/* The scalar on which a store of `value` depends, as in `if finite`; or NULL. */
static const lks_value *guard_of(const lks_value *value, const lks_value *load) {
    if (!lks_made_by(value, LKS_OP_WHERE) || value->node->operands[2] != load) return NULL;
    const lks_value *condition = value->node->operands[0];
    if (!lks_made_by(condition, LKS_OP_BROADCAST)) return NULL;
    return condition->node->operands[0]->type.rank == 0 ? condition->node->operands[0] : NULL;
}

lks_value *lks_unless_equal(lks_builder *b, lks_value *next, lks_value *old) {
    lks_value *both_nan = lks_binary(b, LKS_OP_AND, lks_unary(b, LKS_OP_ISNAN, next), lks_unary(b, LKS_OP_ISNAN, old));
    return lks_where(b, lks_binary(b, LKS_OP_OR, lks_binary(b, LKS_OP_EQ, next, old), both_nan), old, next);
}

/* The operand of a `lks_unless_equal`'s condition that is made by `op`, or NULL. `simplify` may swap the two. */
static const lks_node *alternative(const lks_value *condition, lks_op op) {
    for (int k = 0; k < 2 && lks_made_by(condition, LKS_OP_OR); k++)
        if (lks_made_by(condition->node->operands[k], op)) return condition->node->operands[k]->node;
    return NULL;
}

/* The `next` of such a value, or else the value. */
static const lks_value *before_comparing(const lks_value *value, const lks_value *load) {
    if (!lks_made_by(value, LKS_OP_WHERE) || value->node->operands[1] != load) return value;
    const lks_value *condition = value->node->operands[0], *next = value->node->operands[2];
    const lks_node *equal = alternative(condition, LKS_OP_EQ), *nans = alternative(condition, LKS_OP_AND);
    if (!equal || !nans || !lks_made_by(nans->operands[0], LKS_OP_ISNAN) ||
        !lks_made_by(nans->operands[1], LKS_OP_ISNAN))
        return value;
    const int old = equal->operands[1] == load;
    return equal->operands[old] == load && equal->operands[!old] == next ? next : value;
}

static bool stores_either(const lks_node *node, const void *variables) {
    const int *pair = variables;
    return node->op == LKS_OP_STORE && (node->attrs.index == pair[0] || node->attrs.index == pair[1]);
}

/* Adagrad divides by a sum of squares. That never falls below its start, and turns NaN only together with the variable
 * that it scales, provided that no other step stores either. Gives that start, or NULL. */
static lks_value *accumulator_start(const prover *p, int accumulator) {
    const lks_sparsity *s = p->s;
    const lks_module *module = p->b->graph->module;
    const lks_graph *initializer = module->variables.items[accumulator].initializer;
    const lks_value *sum = s->stored[accumulator], *load = s->loads[accumulator], *updated = s->stored[p->variable];
    const void *start = NULL;
    if (!sum || !initializer || !lks_is_splat(initializer->body->yields.items[0], &start)) return NULL;
    for (;;) {
        sum = before_comparing(sum, load);
        updated = before_comparing(updated, s->loads[p->variable]);
        if (!guard_of(sum, load) || guard_of(sum, load) != guard_of(updated, s->loads[p->variable])) break;
        sum = sum->node->operands[1];
        updated = updated->node->operands[1];
    }
    if (!lks_made_by(sum, LKS_OP_ADD)) return NULL;
    const int added = sum->node->operands[0] == load;
    int budget = SEARCH_BUDGET, writers = 0;
    if (sum->node->operands[!added] != load || !is_never_negative(sum->node->operands[added]) ||
        !spreads_nan(sum, updated, &budget))
        return NULL;
    for (int i = 0; i < module->steps.count; i++)
        writers += lks_any_node(module->steps.items[i]->graph->body, stores_either, (int[]){accumulator, p->variable});
    return writers == 1 ? lks_constant(p->b, lks_scalar_type(load->type.dtype), start) : NULL;
}

/* ---- Rules. Each passes NULL on. ---- */

static lks_value *both(const prover *p, lks_value *x, lks_value *y) {
    return x && y ? lks_binary(p->b, LKS_OP_AND, x, y) : NULL;
}

static lks_value *either(const prover *p, lks_value *x, lks_value *y) {
    return x && y ? lks_binary(p->b, LKS_OP_OR, x, y) : x ? x : y;
}

/* A subnormal may count as zero. */
static lks_value *if_positive(const prover *p, const facts *x) {
    return x->least ? lks_with_number(p->b, LKS_OP_GT, x->least, FLT_MIN) : NULL;
}

static lks_value *pick(const prover *p, lks_value *condition, lks_value *x, lks_value *y, bool one_will_do) {
    if (one_will_do ? !x && !y : !x || !y) return NULL;
    const lks_dtype dtype = (x ? x : y)->type.dtype;
    lks_value *nothing = lks_number(p->b, dtype, dtype == LKS_BOOL ? 0 : -INFINITY);
    return lks_where(p->b, condition, x ? x : nothing, y ? y : nothing);
}

/* A condition that the gradient has no part in, such as `finite`, mostly takes the side of the update. So a fact about
 * the other side alone is of no use. */
static facts choose(const prover *p, const lks_node *where, lks_value *condition, const facts *x, const facts *y) {
    if (!condition)
        return (facts){.least = x->least && y->least ? lks_binary(p->b, LKS_OP_MINIMUM, x->least, y->least) : NULL,
                       .if_zero = both(p, x->if_zero, y->if_zero),
                       .if_finite = both(p, x->if_finite, y->if_finite),
                       .if_unchanged = both(p, x->if_unchanged, y->if_unchanged)};
    const bool by_gradient = p->s->roles[where->operands[0]->id].touched;
    return (facts){.least = pick(p, condition, x->least, y->least, by_gradient),
                   .if_zero = pick(p, condition, x->if_zero, y->if_zero, by_gradient),
                   .if_finite = pick(p, condition, x->if_finite, y->if_finite, by_gradient),
                   .if_unchanged = pick(p, condition, x->if_unchanged, y->if_unchanged, by_gradient)};
}

static facts convert(const prover *p, const facts *x, lks_dtype to) {
    const lks_dtype own = p->s->loads[p->variable]->type.dtype;
    const bool is_exact = to == own || (lks_is_float(own) && lks_dtype_bytes(to) > lks_dtype_bytes(own));
    return (facts){.least = x->least ? lks_cast(p->b, x->least, to) : NULL,
                   .if_zero = x->if_zero,
                   .if_unchanged = is_exact ? x->if_unchanged : NULL};
}

static facts divide(const prover *p, const facts *x, const facts *y) {
    lks_value *largest = x->element && y->least ? lks_binary(p->b, LKS_OP_DIV, x->element, y->least) : NULL;
    return (facts){.if_zero = both(p, x->if_zero, if_positive(p, y)),
                   .if_finite = largest ? both(p, if_positive(p, y), lks_unary(p->b, LKS_OP_ISFINITE, largest)) : NULL};
}

/* For an op with an operand that is not one number. */
static facts derive(const prover *p, const lks_node *node, const facts *const *operands) {
    const facts *x = operands[0], *y = operands[node->operand_count > 1];
    if (node->op == LKS_OP_WHERE) return choose(p, node, x->element, y, operands[2]);
    if (node->op == LKS_OP_RESHAPE || node->op == LKS_OP_SCATTER_ADD) return *x;
    if (!lks_is_float(node->operands[0]->type.dtype) || !lks_is_float(node->results[0]->type.dtype))
        return (facts){.if_unchanged = node->op == LKS_OP_ADD ? both(p, x->if_unchanged, y->if_zero) : NULL};
    lks_value *all_zero = both(p, x->if_zero, y->if_zero), *nothing_added = both(p, x->if_unchanged, y->if_zero);
    switch (node->op) {
    case LKS_OP_BROADCAST: return (facts){.least = x->least, .if_zero = x->if_zero, .if_finite = x->if_finite};
    case LKS_OP_CAST: return convert(p, x, node->attrs.dtype);
    case LKS_OP_NEG: return (facts){.if_zero = x->if_zero, .if_finite = x->if_finite};
    case LKS_OP_SQRT: return (facts){.least = x->least ? lks_unary(p->b, LKS_OP_SQRT, x->least) : NULL};
    case LKS_OP_RSQRT: return (facts){.if_finite = if_positive(p, x)};
    case LKS_OP_ADD:
        return (facts){.least = x->least && y->least ? lks_binary(p->b, LKS_OP_ADD, x->least, y->least) : NULL,
                       .if_zero = all_zero,
                       .if_unchanged = either(p, nothing_added, both(p, x->if_zero, y->if_unchanged))};
    case LKS_OP_SUB: return (facts){.if_zero = all_zero, .if_unchanged = nothing_added};
    case LKS_OP_MUL: {
        lks_value *zero_first = both(p, x->if_zero, either(p, y->if_finite, y->if_zero));
        return (facts){.if_zero = either(p, zero_first, both(p, x->if_finite, y->if_zero))};
    }
    case LKS_OP_DIV: return divide(p, x, y);
    case LKS_OP_CHAIN_MUL:
    case LKS_OP_CHAIN_DIV: return (facts){.if_zero = x->if_zero};
    default: return (facts){0};
    }
}

static facts of_element(const prover *p, lks_value *element) {
    if (!lks_is_float(element->type.dtype))
        return (facts){element, .if_zero = lks_with_number(p->b, LKS_OP_EQ, element, 0)};
    return (facts){element, element, .if_zero = lks_with_number(p->b, LKS_OP_EQ, element, 0),
                   .if_finite = lks_unary(p->b, LKS_OP_ISFINITE, element)};
}

/* The op itself, on one number for each operand. */
static lks_value *apply(const prover *p, const lks_node *node, lks_value *const *elements) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_ELEMENTWISE)
        return lks_emit_node(p->b, node->op, elements, node->operand_count, &node->attrs)->results[0];
    if (op_class != LKS_CLASS_REDUCTION) return elements[0];
    lks_type reduced = {.rank = node->attrs.axes.count};
    for (int i = 0; i < reduced.rank; i++) reduced.dims[i] = node->operands[0]->type.dims[node->attrs.axes.at[i]];
    const bool picks = node->op == LKS_OP_MAX || node->op == LKS_OP_MIN;
    if (picks && lks_is_fixed(&reduced) && lks_element_count(&reduced, NULL) > 0) return elements[0];
    lks_attrs attrs = node->attrs;
    attrs.axes = lks_axis_range(0, reduced.rank);
    return lks_emit(p->b, node->op, lks_splat(p->b, elements[0], reduced), NULL, NULL, &attrs);
}

static const facts *facts_of(prover *p, const lks_value *old);

static facts find_facts(prover *p, const lks_value *old) {
    const lks_node *node = old->node;
    if (lks_made_by(old, LKS_OP_LOAD) && p->variable >= 0)
        return node->attrs.index == p->variable ? (facts){.if_unchanged = lks_integer(p->b, LKS_BOOL, 1)}
                                                : (facts){.least = accumulator_start(p, node->attrs.index)};
    if (!p->s->roles[old->id].by_rows) return (facts){0};
    const lks_value *next = p->variable >= 0 ? before_comparing(old, p->s->loads[p->variable]) : old;
    if (next != old) return (facts){.if_unchanged = facts_of(p, next)->if_unchanged};
    if (node->op == LKS_OP_SPARSE_DOT_T) return of_element(p, lks_number(p->b, old->type.dtype, 0));
    if (node->op == LKS_OP_BROADCAST && !lks_takes_rows(node, 0))
        return node->attrs.axes.count == 0 ? of_element(p, lks_mapped(&p->s->r, node->operands[0])) : (facts){0};
    static const facts nothing;
    const facts *operands[3] = {&nothing, &nothing, &nothing};
    lks_value *elements[3] = {NULL};
    bool is_one_number = true;
    for (int k = 0; k < node->operand_count; k++) {
        if (!lks_takes_rows(node, k)) continue;
        operands[k] = facts_of(p, node->operands[k]);
        elements[k] = operands[k]->element;
        is_one_number &= elements[k] != NULL;
    }
    if (is_one_number) return of_element(p, apply(p, node, elements));
    return p->variable >= 0 ? derive(p, node, operands) : (facts){0};
}

static const facts *facts_of(prover *p, const lks_value *old) {
    facts *known = lks_map_get(&p->known, &old->id, sizeof old->id);
    if (known) return known;
    known = lks_duplicate(p->b->arena, (facts[]){find_facts(p, old)}, 1, sizeof *known);
    lks_map_put(&p->known, &old->id, sizeof old->id, known);
    return known;
}

lks_value *lks_untouched_element(lks_sparsity *s, const lks_value *old) {
    return facts_of(&(prover){s, &s->r.b, -1, .known.arena = s->r.b.arena}, old)->element;
}

static bool keeps_every_bit(const lks_value *stored, const lks_value *load) {
    while (guard_of(stored, load)) stored = stored->node->operands[1];
    return !lks_is_float(load->type.dtype) || before_comparing(stored, load) != stored;
}

lks_value *lks_keeps_untouched(lks_sparsity *s, int variable) {
    if (!s->loads[variable] || (s->keeps_bits && !keeps_every_bit(s->stored[variable], s->loads[variable])))
        return NULL;
    return facts_of(&(prover){s, &s->r.b, variable, .known.arena = s->r.b.arena}, s->stored[variable])->if_unchanged;
}
