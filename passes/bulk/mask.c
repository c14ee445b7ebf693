/* Works out what each value is in a column that the mask hides: in attention -inf, then 0. If that leaves every sum as
 * it is, the column need not be computed. But 0 * x is 0 only for a finite x, so the proof has premises, which are
 * tested as the step runs. It takes for granted only that sums and products of finite numbers don't overflow there.
 * In exact mode it proves that too, from bounds on the premises. */
#include "ir/casts.h"
#include "passes/bulk/bulk.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef struct {
    lks_arena *arena;
    const lks_bulks *all;
    const lks_bulk *bulk;
    const lks_value *fill;
    lks_masking masking;
    lks_map numbers, bounds, visited; /* by value id */
} prover;

static double hidden_number(prover *p, lks_aligned x);

static bool has_columns(const prover *p, lks_aligned x) {
    return lks_has_role(x, lks_column_role(p->bulk));
}

static bool assume(prover *p, lks_premise_kind kind, lks_aligned x) {
    x = lks_before_broadcast(p->all, x);
    if (has_columns(p, x) && (kind != LKS_IS_FINITE || lks_bulk_of(p->all, x.value))) return false;
    for (int i = 0; i < p->masking.premises.count; i++) {
        const lks_premise *known = &p->masking.premises.items[i];
        if (known->kind == kind && known->x.value == x.value && !memcmp(&known->x.roles, &x.roles, sizeof x.roles))
            return true;
    }
    LKS_PUSH(p->arena, p->masking.premises, (lks_premise){kind, x});
    return true;
}

static bool is_divisor(prover *p, lks_aligned x) {
    const double known = hidden_number(p, x);
    return isnan(known) ? assume(p, LKS_IS_DIVISOR, x) : known != 0;
}

/* Whether it is where(isfinite(x), x, 0). */
static bool is_finite_part(const lks_value *value) {
    if (!lks_made_by(value, LKS_OP_WHERE)) return false;
    lks_value *const *operands = value->node->operands;
    return lks_made_by(operands[0], LKS_OP_ISFINITE) && operands[0]->node->operands[0] == operands[1] &&
           lks_is_splat_of(operands[2], 0);
}

static double bound_of(prover *p, lks_aligned x);

static double bound_of_result(prover *p, lks_aligned x) {
    const lks_node *node = x.value->node;
    if (node->op == LKS_OP_DIV || node->op == LKS_OP_CHAIN_DIV) {
        const lks_aligned divisor = lks_align_operand(p->all, x, 1);
        const double dividend = bound_of(p, lks_align_operand(p->all, x, 0));
        if (isinf(dividend) || !is_divisor(p, divisor)) return INFINITY;
        return dividend * fmax(LKS_MOST_PREMISED, 1 / fabs(hidden_number(p, divisor)));
    }
    if (node->op != LKS_OP_DOT && node->op != LKS_OP_BROADCAST && !lks_op_is(node->op, LKS_TRAIT_CHEAP))
        return INFINITY;
    const bool multiplies = node->op == LKS_OP_DOT || node->op == LKS_OP_MUL || node->op == LKS_OP_CHAIN_MUL;
    double bound = multiplies;
    for (int k = 0; k < node->operand_count && !isinf(bound); k++) {
        const double operand = fmax(1, bound_of(p, lks_align_operand(p->all, x, k)));
        bound = multiplies ? bound * operand : bound + operand;
    }
    for (int i = 0; node->op == LKS_OP_DOT && i < node->attrs.axes.count; i++)
        if (node->attrs.axes.at[i] >= node->attrs.rank)
            bound *= fmax(1, (double)lks_dim_size(node->operands[0]->type.dims[i], &p->all->sizes));
    return node->op == LKS_OP_BITCAST ? INFINITY : bound;
}

/* Half of the type's largest number leaves room for rounding. */
static double unless_overflowing(const prover *p, double bound, lks_dtype dtype) {
    enum { MOST_F16 = 65504 };
    if (!p->all->keeps_bits) return isinf(bound) ? bound : 1;
    return 2 * bound <= (dtype == LKS_F64 ? DBL_MAX : dtype == LKS_F16 ? MOST_F16 : FLT_MAX) ? bound : INFINITY;
}

/* On the size of x in a hidden column; infinite unless x is finite there. Only exact mode heeds how large it is. */
static double bound_of(prover *p, lks_aligned x) {
    x = lks_before_broadcast(p->all, x);
    const int id = x.value->id;
    const lks_dtype dtype = x.value->type.dtype;
    if (!lks_is_float(dtype)) return dtype == LKS_BOOL ? 1 : (double)INT64_MAX;
    if (is_finite_part(x.value) && !p->all->keeps_bits) return 1;
    const double *found = lks_map_get(&p->bounds, &id, sizeof id), known = hidden_number(p, x);
    if (found) return *found;
    if (!isnan(known)) return fabs(known);
    if (!lks_is_widening(x.value) && !(lks_bulk_of(p->all, x.value) && has_columns(p, x)))
        return assume(p, LKS_IS_FINITE, x) ? LKS_MOST_PREMISED : INFINITY;
    const double bound = unless_overflowing(p, bound_of_result(p, x), dtype);
    /* Any other value may come again with other roles. */
    if (lks_bulk_of(p->all, x.value))
        lks_map_put(&p->bounds, &id, sizeof id, lks_duplicate(p->arena, &bound, 1, sizeof bound));
    return bound;
}

static bool is_finite(prover *p, lks_aligned x) {
    return !isinf(bound_of(p, x));
}

/* Only these come out alike in every type. */
static double if_exact(double number) {
    return number == 0 || isinf(number) ? number : NAN;
}

static double evaluate(prover *p, lks_aligned x) {
    const lks_node *node = x.value->node;
    lks_aligned operands[3] = {x, x, x};
    double known[3] = {NAN, NAN, NAN};
    if (node->op != LKS_OP_BROADCAST && lks_ops[node->op].op_class != LKS_CLASS_ELEMENTWISE) return NAN;
    for (int k = 0; k < node->operand_count; k++)
        known[k] = hidden_number(p, operands[k] = lks_align_operand(p->all, x, k));
    const double a = known[0], b = node->op == LKS_OP_SUB ? -known[1] : known[1];
    switch (node->op) {
    case LKS_OP_BROADCAST: return a;
    case LKS_OP_CAST: return a == 0 || lks_is_float(x.value->type.dtype) ? if_exact(a) : NAN;
    case LKS_OP_NEG: return if_exact(-a);
    case LKS_OP_EXP: return a == -INFINITY ? 0 : NAN;
    case LKS_OP_NOT: return 1 - a;
    case LKS_OP_EQ: return isnan(a) || isnan(b) ? NAN : (double)(a == b);
    case LKS_OP_WHERE: return !isnan(a) ? known[a != 0 ? 1 : 2] : b == known[2] ? b : NAN;
    case LKS_OP_ADD:
    case LKS_OP_SUB:
        if (isinf(a) && isnan(b) && is_finite(p, operands[1])) return a;
        return isinf(b) && isnan(a) && is_finite(p, operands[0]) ? b : a == 0 || isinf(a) ? if_exact(a + b) : NAN;
    case LKS_OP_MUL:
    case LKS_OP_CHAIN_MUL:
        if (a == 0) return node->op == LKS_OP_CHAIN_MUL || is_finite(p, operands[1]) ? 0 : NAN;
        return b == 0 && is_finite(p, operands[0]) ? 0 : if_exact(a * b);
    case LKS_OP_DIV:
    case LKS_OP_CHAIN_DIV:
        if (a == 0) return node->op == LKS_OP_CHAIN_DIV || is_divisor(p, operands[1]) ? 0 : NAN;
        return isinf(a) && b != 0 ? a / b : NAN;
    default: return NAN;
    }
}

/* NaN if it is not known. */
static double hidden_number(prover *p, lks_aligned x) {
    const lks_value *value = x.value;
    const void *element = NULL;
    if (lks_is_splat(value, &element)) return lks_get_float(value->type.dtype, element, 0);
    if (value == p->bulk->mask->operands[0]) return p->masking.hides;
    if (!value->node || (value->type.rank > 0 && !lks_same_shape(&value->type, &p->bulk->shape))) return NAN;
    double *known = lks_map_get(&p->numbers, &value->id, sizeof value->id);
    if (known) return *known;
    const double number = value != p->fill ? evaluate(p, x) : assume(p, LKS_IS_LOWEST, x) ? -INFINITY : NAN;
    lks_map_put(&p->numbers, &value->id, sizeof value->id, lks_duplicate(p->arena, &number, 1, sizeof number));
    return number;
}

/* Whether hidden columns change no sum or maximum that goes into x. */
static bool ignores_hidden(prover *p, lks_aligned x) {
    const lks_node *node = x.value->node;
    if (lks_map_get(&p->visited, &x.value->id, sizeof x.value->id)) return true;
    lks_map_put(&p->visited, &x.value->id, sizeof x.value->id, p);
    for (int k = 0; k < node->operand_count; k++) {
        if (!lks_bulk_of(p->all, node->operands[k])) continue;
        const lks_aligned operand = lks_align_operand(p->all, x, k);
        if (!ignores_hidden(p, operand)) return false;
        if (node->op == LKS_OP_DOT && !is_finite(p, lks_align_operand(p->all, x, !k))) return false;
        if (node->op != LKS_OP_DOT && lks_ops[node->op].op_class != LKS_CLASS_REDUCTION) continue;
        const bool adds = node->op == LKS_OP_DOT || node->op == LKS_OP_SUM;
        if (!has_columns(p, operand) || (!adds && node->op != LKS_OP_MAX) ||
            hidden_number(p, operand) != (adds ? 0 : -INFINITY))
            return false;
    }
    return true;
}

const lks_masking *lks_find_masking(lks_arena *arena, const lks_bulks *all, lks_bulk_nodes sinks) {
    const lks_bulk *bulk = all->of[sinks.items[0]->id];
    const lks_node *mask = bulk->mask;
    if (!mask) return NULL;
    const bool hides = lks_bulk_of(all, mask->operands[2]) != NULL;
    prover p = {.arena = arena,
                .all = all,
                .bulk = bulk,
                .fill = mask->operands[hides ? 1 : 2],
                .masking = {.condition = lks_before_broadcast(all, lks_align(bulk, mask->operands[0])), .hides = hides},
                .numbers.arena = arena,
                .bounds.arena = arena,
                .visited.arena = arena};
    if (!has_columns(&p, p.masking.condition) || !lks_is_float(p.fill->type.dtype)) return NULL;
    for (int i = 0; i < sinks.count; i++)
        if (!ignores_hidden(&p, lks_align_sink(all, sinks.items[i]))) return NULL;
    /* Else the sinks come before the mask, which may be yet to be computed. */
    if (!lks_map_get(&p.visited, &mask->results[0]->id, sizeof(int))) return NULL;
    return lks_duplicate(arena, &p.masking, 1, sizeof p.masking);
}
