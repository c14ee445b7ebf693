/* Algebra. It leaves `x * 0`, `x - x` and `x / x` alone, since they pass a NaN on. */
#include "passes/simplify/simplify.h"

#include <math.h>

/* NaN, which equals nothing, unless the value is one constant throughout. */
static double constant_of(const lks_value *value) {
    const void *element = NULL;
    return lks_is_splat(value, &element) ? lks_get_float(value->type.dtype, element, 0) : NAN;
}

static lks_value *source_of(const lks_value *value) {
    return value->node->operands[0];
}

static lks_value *unary(lks_simplifier *s, lks_op op, lks_value *x) {
    return lks_make(s, op, x, NULL, NULL, NULL);
}

static lks_value *with_operands(lks_simplifier *s, const lks_draft *d, lks_value *const operands[3]) {
    return lks_make(s, d->op, operands[0], operands[1], operands[2], &d->attrs);
}

/* Works on only the axes that some operand really has. */
static lks_value *before_broadcast(lks_simplifier *s, const lks_draft *d) {
    bool real[LKS_MAX_RANK] = {false};
    for (int i = 0; i < d->operand_count; i++) {
        if (!lks_made_by(d->operands[i], LKS_OP_BROADCAST)) return NULL;
        const lks_axes *kept = &d->operands[i]->node->attrs.axes;
        for (int k = 0; k < kept->count; k++) real[kept->at[k]] = true;
    }
    lks_axes axes = {0};
    for (int axis = 0; axis < d->type.rank; axis++)
        if (real[axis]) axes.at[axes.count++] = axis;
    if (axes.count == d->type.rank) return NULL;
    lks_value *operands[3] = {NULL};
    for (int i = 0; i < d->operand_count; i++) {
        lks_axes kept = d->operands[i]->node->attrs.axes;
        for (int k = 0; k < kept.count; k++) kept.at[k] = lks_axes_find(&axes, kept.at[k]);
        operands[i] = lks_make_broadcast(s, source_of(d->operands[i]), lks_pick_axes(&d->type, axes), kept);
    }
    return lks_make_broadcast(s, with_operands(s, d, operands), d->type, axes);
}

/* Works without the axes of size 1 that `keepdims` adds, so that they cancel with the reshape that drops them. */
static lks_value *before_unit_axes(lks_simplifier *s, const lks_draft *d) {
    const lks_type shape = lks_pick_axes(&d->type, lks_long_axes(&d->type));
    if (shape.rank == d->type.rank) return NULL;
    for (int i = 0; i < d->operand_count; i++) {
        const lks_value *x = d->operands[i];
        if (!lks_made_by(x, LKS_OP_BROADCAST) &&
            !(lks_made_by(x, LKS_OP_RESHAPE) && lks_same_shape(&source_of(x)->type, &shape)))
            return NULL;
    }
    lks_value *operands[3] = {NULL};
    for (int i = 0; i < d->operand_count; i++) operands[i] = lks_make_reshape(s, d->operands[i], shape);
    return lks_make_reshape(s, with_operands(s, d, operands), d->type);
}

/* Whether a cast keeps every value, and so can't change what a second cast gives. */
static bool is_exact(lks_dtype from, lks_dtype to) {
    return from == LKS_BOOL || (lks_is_float(from) == lks_is_float(to) && lks_dtype_bytes(to) > lks_dtype_bytes(from));
}

static lks_value *cast(lks_simplifier *s, const lks_draft *d, lks_value *x) {
    if (x->type.dtype == d->type.dtype) return x;
    /* A weight is then converted once and in its own order, and a product absorbs the transpose. */
    if (lks_made_by(x, LKS_OP_TRANSPOSE))
        return lks_make_transpose(s, lks_make(s, LKS_OP_CAST, source_of(x), NULL, NULL, &d->attrs),
                                  x->node->attrs.axes);
    if (!lks_made_by(x, LKS_OP_CAST) || !is_exact(source_of(x)->type.dtype, x->type.dtype)) return NULL;
    return lks_make(s, LKS_OP_CAST, source_of(x), NULL, NULL, &d->attrs);
}

static lks_value *add(lks_simplifier *s, lks_op op, lks_value *x, lks_value *y) {
    if (constant_of(y) == 0 && lks_may_round_anew(s, x)) return x; /* -0 + 0 is 0 */
    if (lks_made_by(y, LKS_OP_NEG))
        return lks_make_binary(s, op == LKS_OP_ADD ? LKS_OP_SUB : LKS_OP_ADD, x, source_of(y));
    return op == LKS_OP_ADD && lks_made_by(x, LKS_OP_NEG) ? lks_make_binary(s, LKS_OP_SUB, y, source_of(x)) : NULL;
}

static lks_value *multiply(lks_simplifier *s, lks_value *x, const lks_value *y) {
    if (constant_of(y) == 1) return x;
    return constant_of(y) == -1 ? unary(s, LKS_OP_NEG, x) : NULL;
}

/* Only a power of two has an exact reciprocal, and every float type holds these. */
static lks_value *divide(lks_simplifier *s, lks_value *x, double divisor) {
    int exponent = 0;
    const int limit = x->type.dtype == LKS_F16 ? 14 : 126;
    if (fabs(frexp(divisor, &exponent)) != 0.5 || exponent > limit || exponent < -limit + 2) return NULL;
    return lks_make_binary(s, LKS_OP_MUL, x, lks_make_full(s, x->type, 1 / divisor));
}

/* Finite throughout: a constant, or a cast of integers that all fit. */
static bool is_finite(const lks_value *value) {
    if (isfinite(constant_of(value))) return true;
    if (lks_made_by(value, LKS_OP_BROADCAST)) value = source_of(value);
    return lks_made_by(value, LKS_OP_CAST) && value->type.dtype != LKS_F16 &&
           !lks_is_float(source_of(value)->type.dtype);
}

/* The test for a zero goes where it can't matter. */
static lks_value *chain(lks_simplifier *s, lks_op op, lks_value *x, lks_value *y) {
    const double first = constant_of(x), second = constant_of(y);
    if (first == 0) return x;
    const bool plain = !isnan(first) || (op == LKS_OP_CHAIN_MUL ? is_finite(y) : isnormal(second));
    return plain ? lks_make_binary(s, op == LKS_OP_CHAIN_MUL ? LKS_OP_MUL : LKS_OP_DIV, x, y) : NULL;
}

/* `sqrt` gives NaN for -inf, and `pow` gives inf. */
static lks_value *half_power(lks_simplifier *s, lks_value *x) {
    lks_value *lowest = lks_make_binary(s, LKS_OP_EQ, x, lks_make_full(s, x->type, -INFINITY));
    lks_value *highest = lks_make_full(s, x->type, INFINITY);
    return lks_make(s, LKS_OP_WHERE, lowest, highest, unary(s, LKS_OP_SQRT, x), NULL);
}

static lks_value *power(lks_simplifier *s, lks_value *x, double exponent) {
    if (exponent == 0) return lks_make_full(s, x->type, 1);
    if (exponent == 1) return x;
    if (exponent == 0.5) return half_power(s, x);
    if (exponent == -1 && lks_is_float(x->type.dtype))
        return lks_make_binary(s, LKS_OP_DIV, lks_make_full(s, x->type, 1), x);
    if (exponent != 2 && exponent != 3 && exponent != 4) return NULL;
    lks_value *square = lks_make_binary(s, LKS_OP_MUL, x, x);
    return exponent == 2 ? square : lks_make_binary(s, LKS_OP_MUL, square, exponent == 3 ? x : square);
}

static lks_value *logic(lks_op op, lks_value *x, lks_value *y) {
    if (x == y) return x;
    if (isnan(constant_of(y))) return NULL;
    return (constant_of(y) != 0) == (op == LKS_OP_AND) ? x : y;
}

static lks_value *choose(lks_simplifier *s, lks_value *condition, lks_value *x, lks_value *y) {
    if (x == y || constant_of(condition) == 1) return x;
    if (constant_of(condition) == 0) return y;
    if (lks_made_by(condition, LKS_OP_NOT)) return lks_make(s, LKS_OP_WHERE, source_of(condition), y, x, NULL);
    if (lks_made_by(x, LKS_OP_WHERE) && source_of(x) == condition)
        return lks_make(s, LKS_OP_WHERE, condition, x->node->operands[1], y, NULL);
    if (lks_made_by(y, LKS_OP_WHERE) && source_of(y) == condition)
        return lks_make(s, LKS_OP_WHERE, condition, x, y->node->operands[2], NULL);
    return NULL;
}

/* The rules look for a constant on the right. */
static lks_value *algebra(lks_simplifier *s, const lks_draft *d) {
    const int first = lks_op_is(d->op, LKS_TRAIT_COMMUTATIVE) && !isnan(constant_of(d->operands[0]));
    lks_value *x = d->operands[first], *y = d->operands[d->operand_count > 1 ? 1 - first : 0];
    switch (d->op) {
    case LKS_OP_CAST: return cast(s, d, x);
    case LKS_OP_NEG:
    case LKS_OP_NOT: return lks_made_by(x, d->op) ? source_of(x) : NULL;
    case LKS_OP_ABS:
    case LKS_OP_RELU: return lks_made_by(x, d->op) ? x : NULL;
    case LKS_OP_ADD:
    case LKS_OP_SUB: return add(s, d->op, x, y);
    case LKS_OP_MUL: return multiply(s, x, y);
    case LKS_OP_DIV: return divide(s, x, constant_of(y));
    case LKS_OP_CHAIN_MUL:
    case LKS_OP_CHAIN_DIV: return lks_may_round_anew(s, x) ? chain(s, d->op, x, y) : NULL;
    case LKS_OP_POW: return lks_may_round_anew(s, x) ? power(s, x, constant_of(y)) : NULL;
    case LKS_OP_AND:
    case LKS_OP_OR: return logic(d->op, x, y);
    case LKS_OP_MAXIMUM:
    case LKS_OP_MINIMUM: return x == y ? x : NULL;
    case LKS_OP_WHERE: return choose(s, x, y, d->operands[2]);
    default: return NULL;
    }
}

lks_value *lks_simplify_elementwise(lks_simplifier *s, const lks_draft *d) {
    if (d->op == LKS_OP_CHECK) return lks_check_must_pass(s, d) ? d->operands[0] : NULL;
    lks_value *result = before_broadcast(s, d);
    if (!result) result = before_unit_axes(s, d);
    return result ? result : algebra(s, d);
}
