/* Arithmetic on compile-time values: integers are exact, and floats are doubles. */
#include "frontend/elaborate/tensors.h"
#include "ir/elementwise.h"

#include <math.h>

static lks_object fold_floats(lks_op op, double a, double b) {
    const double result = lks_fold_float(op, a, b);
    return lks_op_is(op, LKS_TRAIT_PREDICATE) ? lks_of_bool(result != 0) : lks_of_float(result);
}

bool lks_fold_unary(lks_elaborator *e, lks_op op, lks_object x, lks_object *result) {
    if (lks_ops[op].accepts == LKS_ACCEPTS_BOOLEAN) {
        *result = lks_of_bool(x.kind == LKS_KIND_BOOL && lks_compute_integer(op, x.truth, 0));
        return x.kind == LKS_KIND_BOOL;
    }
    /* A product may hold `batch`, and is checked for overflow. */
    if (x.kind == LKS_KIND_INTEGER && (op == LKS_OP_NEG || (op == LKS_OP_ABS && !x.size.symbol && x.size.offset < 0)))
        return lks_fold_binary(e, LKS_OP_MUL, x, lks_of_integer(-1), result);
    if (!lks_is_known_number(x)) return false;
    if (x.kind == LKS_KIND_INTEGER && lks_op_is(op, LKS_TRAIT_ROUNDING))
        *result = x;
    else if (x.kind == LKS_KIND_INTEGER && lks_op_accepts(op, LKS_I64))
        *result = lks_of_integer(lks_compute_integer(op, x.size.offset, 0));
    else
        *result = fold_floats(op, lks_known_number(x), 0);
    return true;
}

/* These give false on overflow, and if the result is not affine. */
static bool integer_power(int64_t base, int64_t exponent, lks_dim *power) {
    *power = lks_fixed(1);
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(power->offset, base, &power->offset)) return false;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
    }
    return true;
}

static bool divide_size(lks_op op, lks_dim a, lks_dim b, lks_dim *result) {
    if (b.symbol || b.offset == 0) return false;
    if (b.offset == -1) return lks_dim_multiply(a, lks_fixed(op == LKS_OP_MOD ? 0 : -1), result);
    if (a.scale % b.offset != 0 || (lks_is_flat(a) && a.offset % b.offset != 0)) return false;
    const int64_t remainder = a.offset % b.offset;
    const bool rounded_up = remainder != 0 && (remainder < 0) != (b.offset < 0);
    if (op == LKS_OP_MOD)
        *result = lks_fixed(rounded_up ? remainder + b.offset : remainder);
    else
        *result = (lks_dim){a.symbol, a.scale / b.offset, a.offset / b.offset - rounded_up};
    return true;
}

bool lks_dim_subtract(lks_dim a, lks_dim b, lks_dim *difference) {
    return lks_dim_multiply(b, lks_fixed(-1), &b) && lks_dim_add(a, b, difference);
}

static bool pick_size(lks_elaborator *e, bool least, lks_dim a, lks_dim b, lks_dim *result) {
    *result = lks_always_at_most(e, a, b) == least ? a : b;
    return lks_always_at_most(e, a, b) || lks_always_at_most(e, b, a);
}

static bool compare(lks_elaborator *e, lks_op op, lks_dim a, lks_dim b) {
    if (op == LKS_OP_EQ || op == LKS_OP_NE) return lks_always_equal(e, a, b) == (op == LKS_OP_EQ);
    if (op == LKS_OP_LE || op == LKS_OP_GT) return lks_always_at_most(e, a, b) == (op == LKS_OP_LE);
    return lks_always_at_most(e, b, a) == (op == LKS_OP_GE);
}

static bool fold_integers(lks_elaborator *e, lks_op op, lks_dim a, lks_dim b, lks_object *result) {
    if (lks_op_is(op, LKS_TRAIT_PREDICATE) && lks_is_comparable(lks_of_size(a)) && lks_is_comparable(lks_of_size(b))) {
        *result = lks_of_bool(compare(e, op, a, b));
        return true;
    }
    if (lks_op_is(op, LKS_TRAIT_PREDICATE)) {
        *result = lks_of_bool(lks_compute_integer(op, a.offset, b.offset));
        return a.symbol == b.symbol && a.scale == b.scale && (!lks_is_flat(a) || a.offset == b.offset);
    }
    *result = lks_of_integer(0);
    lks_dim *size = &result->size;
    bool fits = false;
    switch (op) {
    case LKS_OP_ADD: fits = lks_dim_add(a, b, size); break;
    case LKS_OP_SUB: fits = lks_dim_subtract(a, b, size); break;
    case LKS_OP_MUL:
        fits = lks_dim_multiply(a, b, size) || lks_flatten_sizes(a, b, size) || lks_flatten_sizes(b, a, size);
        break;
    case LKS_OP_FLOOR_DIV:
    case LKS_OP_MOD: fits = divide_size(op, a, b, size); break;
    case LKS_OP_POW: fits = !a.symbol && !b.symbol && integer_power(a.offset, b.offset, size); break;
    case LKS_OP_MAXIMUM:
    case LKS_OP_MINIMUM: return pick_size(e, op == LKS_OP_MINIMUM, a, b, size);
    default: /* it is computed when the step runs, unless it is on the bits of two known numbers */
        if (lks_ops[op].accepts != LKS_ACCEPTS_INTEGER || a.symbol || b.symbol) return false;
        size->offset = lks_compute_integer(op, a.offset, b.offset);
        fits = op != LKS_OP_LEFT_SHIFT || b.offset < 0 ||
               lks_compute_integer(LKS_OP_RIGHT_SHIFT, size->offset, b.offset) == a.offset;
    }
    if (fits || a.symbol || b.symbol || lks_dim_is(b, 0)) return fits;
    lks_reject(e, "this integer does not fit in i64; add `.0` to a number to make it a float");
}

/* An integer that orders every size as the float does, where that stands on the `right` of the comparison or not. */
static lks_object bound_for(lks_op op, lks_object x, bool right) {
    if (x.kind != LKS_KIND_FLOAT || isnan(x.number) || op == LKS_OP_EQ || op == LKS_OP_NE) return x;
    const double bound = (op == LKS_OP_LE || op == LKS_OP_GT) == right ? floor(x.number) : ceil(x.number);
    return lks_of_integer((int64_t)fmax(fmin(bound, 0x1p62), -0x1p62));
}

static bool fold_numbers(lks_elaborator *e, lks_op op, lks_object a, lks_object b, lks_object *result) {
    if (lks_ops[op].accepts == LKS_ACCEPTS_BOOLEAN) return false;
    if (lks_op_is(op, LKS_TRAIT_PREDICATE) && lks_is_comparable(a) && a.size.symbol) b = bound_for(op, b, true);
    if (lks_op_is(op, LKS_TRAIT_PREDICATE) && lks_is_comparable(b) && b.size.symbol) a = bound_for(op, a, false);
    if (!lks_gives_fraction(op, a, b))
        return a.kind == LKS_KIND_INTEGER && b.kind == LKS_KIND_INTEGER && fold_integers(e, op, a.size, b.size, result);
    if (!lks_is_known_number(a) || !lks_is_known_number(b)) return false;
    *result = fold_floats(op, lks_known_number(a), lks_known_number(b));
    return true;
}

static lks_object join_lists(lks_elaborator *e, lks_list a, lks_list b) {
    lks_object *items = LKS_NEW(e->arena, lks_object, a.count + b.count);
    for (int i = 0; i < a.count + b.count; i++) items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
    return lks_of_list(e, items, a.count + b.count);
}

/* A list of sizes compares as a whole, as in Python; one that holds a tensor does not. */
static bool is_plain(lks_elaborator *e, lks_object x) {
    lks_spend(e, 1);
    for (int i = 0; x.kind == LKS_KIND_LIST && i < x.list.count; i++)
        if (!is_plain(e, x.list.items[i])) return false;
    return x.kind == LKS_KIND_LIST || x.kind == LKS_KIND_INTEGER || lks_is_known(x);
}

bool lks_fold_binary(lks_elaborator *e, lks_op op, lks_object a, lks_object b, lks_object *result) {
    if (lks_is_number(a) && lks_is_number(b)) return fold_numbers(e, op, a, b, result);
    const lks_kind both = a.kind == b.kind ? a.kind : LKS_KIND_NONE;
    const bool with_none = a.kind == LKS_KIND_NONE || b.kind == LKS_KIND_NONE;
    const bool truth_with_number =
        (a.kind == LKS_KIND_BOOL && lks_is_number(b)) || (b.kind == LKS_KIND_BOOL && lks_is_number(a));
    if ((op == LKS_OP_EQ || op == LKS_OP_NE) && !truth_with_number && (with_none || (is_plain(e, a) && is_plain(e, b))))
        *result = lks_of_bool(lks_identical(e, a, b) == (op == LKS_OP_EQ));
    else if (both == LKS_KIND_BOOL && lks_ops[op].accepts == LKS_ACCEPTS_BOOLEAN)
        *result = lks_of_bool(lks_compute_integer(op, a.truth, b.truth));
    else if (both == LKS_KIND_LIST && op == LKS_OP_ADD)
        *result = join_lists(e, a.list, b.list);
    else if (both == LKS_KIND_STRING && op == LKS_OP_ADD)
        *result = lks_of_string(e, lks_format(e->arena, "%s%s", a.text, b.text));
    else
        return false;
    return true;
}
