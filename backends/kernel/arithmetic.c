#include "backends/kernel/arithmetic.h"

#include "backends/kernel/notation.h"

#include <math.h>

enum { MOST_LOOKED_BACK = 6 }; /* expressions; keeps a long chain of selects from taking exponential time */

lks_expr lks_literal(lks_exprs *pool, lks_dtype dtype, const void *element) {
    if (lks_is_half(dtype)) return lks_int(pool, dtype, *(const uint16_t *)element);
    if (lks_is_float(dtype)) return lks_real(pool, dtype, lks_get_float(dtype, element, 0));
    return lks_int(pool, dtype, lks_get_integer(dtype, element, 0));
}

lks_expr lks_number_expr(lks_exprs *pool, lks_dtype dtype, double number) {
    union {
        double f64;
        float f32;
        int64_t i64;
        int32_t i32;
        uint16_t half;
    } element = {0};
    lks_set_float(dtype, &element, 0, number);
    return lks_literal(pool, dtype, &element);
}

static lks_expr is_nan(lks_exprs *pool, lks_expr x) {
    return lks_is_float(x->dtype) ? BINARY(NE, x, x) : lks_int(pool, LKS_BOOL, 0);
}

static lks_expr widening_formula(lks_exprs *pool, lks_expr x) {
    const lks_expr bits = BITS(x, I32);
    if (x->dtype == LKS_BF16) return BITS(BINARY(SHL, bits, I32(16)), F32);
    const lks_expr size = BINARY(AND, bits, I32(0x7FFF)), sign = BINARY(SHL, BINARY(XOR, bits, size), I32(16));
    const lks_expr rebias = WHERE(BINARY(LT, size, I32(0x7C00)), I32(112 << 23), I32(224 << 23));
    const lks_expr normal = BINARY(ADD, BINARY(SHL, size, I32(13)), rebias);
    const lks_expr subnormal = BITS(BINARY(MUL, CAST(size, F32), F32(0x1p-24)), I32);
    return BITS(BINARY(OR, WHERE(BINARY(LT, size, I32(0x400)), subnormal, normal), sign), F32);
}

/* Drops the low `count` bits, to the nearest, ties to even. */
static lks_expr round_off(lks_exprs *pool, lks_expr bits, int count) {
    const lks_expr odd = BINARY(AND, BINARY(SHR, bits, I32(count)), I32(1));
    return BINARY(SHR, BINARY(ADD, BINARY(ADD, bits, I32((1 << (count - 1)) - 1)), odd), I32(count));
}

static lks_expr narrowing_formula(lks_exprs *pool, lks_expr x, lks_dtype half) {
    const lks_expr bits = BITS(x, I32), top = BINARY(SHR, bits, I32(16));
    if (half == LKS_BF16)
        return BITS(WHERE(is_nan(pool, x), BINARY(OR, top, I32(0x40)), round_off(pool, bits, 16)), BF16);
    const lks_expr size = UNARY(ABS, x);
    /* The last place of 0.5 is the smallest f16, so adding it rounds a subnormal. */
    const lks_expr subnormal = BINARY(SUB, BITS(BINARY(ADD, size, F32(0.5)), I32), I32(0x3F000000));
    const lks_expr normal = round_off(pool, BINARY(SUB, BITS(size, I32), I32(112 << 23)), 13);
    const lks_expr finite = WHERE(BINARY(LT, size, F32(0x1p-14)), subnormal, normal);
    const lks_expr beyond = WHERE(is_nan(pool, x), I32(0x7E00), I32(0x7C00));
    return BITS(BINARY(OR, WHERE(BINARY(LT, size, F32(65520)), finite, beyond), BINARY(AND, top, I32(0x8000))), F16);
}

static lks_expr converted(lks_exprs *pool, lks_expr x, lks_expr formula) {
    const lks_expr args[] = {x, formula};
    return lks_intern(
        pool, (struct lks_expr_node){
                  .op = LKS_EXPR_CONVERT, .dtype = formula->dtype, .count = pool->for_gpu ? 1 : 2, .args = args});
}

/* Whether the half type holds `x` exactly, as it does what `abs`, `relu` or `maximum` make of its values. */
static bool fits(lks_expr x, lks_dtype half, int budget) {
    if (x->op == LKS_EXPR_CONVERT) return x->args[0]->dtype == half;
    if (budget == 0) return false;
    if (x->op == LKS_EXPR_NEG || x->op == LKS_EXPR_ABS) return fits(x->args[0], half, budget - 1);
    if (x->op == LKS_EXPR_WHERE) return fits(x->args[1], half, budget - 1) && fits(x->args[2], half, budget - 1);
    return lks_is_int(x, 0);
}

static lks_expr widen(lks_exprs *pool, lks_expr x) {
    if (!lks_is_half(x->dtype)) return x;
    if (x->op == LKS_EXPR_CONVERT && fits(x->args[0], x->dtype, MOST_LOOKED_BACK)) return x->args[0];
    return converted(pool, x, widening_formula(pool, x));
}

static lks_expr narrow(lks_exprs *pool, lks_expr x, lks_dtype half) {
    if (half == LKS_BF16 && fits(x, half, MOST_LOOKED_BACK))
        return converted(pool, x, BITS(BINARY(SHR, BITS(x, I32), I32(16)), BF16));
    return converted(pool, x, narrowing_formula(pool, x, half));
}

lks_expr lks_settled(lks_exprs *pool, lks_expr x) {
    return pool->exact ? WHERE(is_nan(pool, widen(pool, x)), lks_number_expr(pool, x->dtype, NAN), x) : x;
}

static lks_expr saturate(lks_exprs *pool, lks_expr x, lks_dtype dtype) {
    const int bits = dtype == LKS_U8 ? 8 : 8 * (int)lks_dtype_bytes(dtype) - 1;
    const double end = ldexp(1, bits), start = dtype == LKS_U8 ? 0 : -end;
    const lks_expr zero = lks_real(pool, x->dtype, 0), low = lks_real(pool, x->dtype, start);
    const lks_expr high = BINARY(LE, lks_real(pool, x->dtype, end), x);
    const lks_expr safe = WHERE(BINARY(OR, high, is_nan(pool, x)), zero, WHERE(BINARY(LT, x, low), low, x));
    return WHERE(high, lks_number_expr(pool, dtype, INFINITY), lks_retype(pool, LKS_EXPR_CAST, safe, dtype));
}

lks_expr lks_cast_expr(lks_exprs *pool, lks_expr x, lks_dtype dtype) {
    if (x->dtype == dtype) return x;
    x = widen(pool, x);
    if (dtype == LKS_BOOL) return BINARY(NE, x, lks_number_expr(pool, x->dtype, 0));
    if (lks_is_half(dtype)) return narrow(pool, CAST(x, F32), dtype);
    if (lks_is_float(x->dtype) && !lks_is_float(dtype)) return saturate(pool, x, dtype);
    return lks_retype(pool, LKS_EXPR_CAST, x, dtype);
}

/* The remainder takes the divisor's sign. */
static lks_expr divide_integers(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y) {
    if (x->dtype == LKS_U8) return CAST(divide_integers(pool, op, CAST(x, I32), CAST(y, I32)), U8);
    const lks_expr zero = lks_int(pool, x->dtype, 0), one = lks_int(pool, x->dtype, 1);
    const lks_expr traps = BINARY(OR, BINARY(EQ, y, zero), BINARY(EQ, y, lks_int(pool, x->dtype, -1)));
    const lks_expr divisor = WHERE(traps, one, y), rest = BINARY(REM, x, divisor);
    const lks_expr overshot = BINARY(AND, BINARY(NE, rest, zero), BINARY(LT, BINARY(XOR, rest, y), zero));
    if (op == LKS_OP_MOD) return WHERE(overshot, BINARY(ADD, rest, y), rest);
    return WHERE(traps, BINARY(MUL, x, y), BINARY(SUB, BINARY(DIV, x, divisor), WHERE(overshot, one, zero)));
}

static lks_expr zero_signed_like(lks_exprs *pool, lks_expr x) {
    return BITS(BINARY(AND, BITS(x, I64), I64(INT64_MIN)), F64);
}

/* By way of the exact remainder, since x / y can round up to a whole number. */
static lks_expr divide_floats(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y) {
    if (x->dtype == LKS_F32) return CAST(divide_floats(pool, op, CAST(x, F64), CAST(y, F64)), F32);
    const lks_expr zero = F64(0), rest = lks_call_function(pool, LKS_FUNCTION_fmod, lks_int(pool, LKS_BOOL, 1), x, y);
    const lks_expr exact = BINARY(EQ, rest, zero), ratio = BINARY(DIV, x, y);
    const lks_expr overshot =
        BINARY(AND, lks_not(pool, exact), BINARY(XOR, BINARY(LT, rest, zero), BINARY(LT, y, zero)));
    if (op == LKS_OP_MOD) return WHERE(exact, zero_signed_like(pool, y), WHERE(overshot, BINARY(ADD, rest, y), rest));
    const lks_expr whole =
        BINARY(SUB, UNARY(ROUND, BINARY(DIV, BINARY(SUB, x, rest), y)), WHERE(overshot, F64(1), zero));
    return WHERE(BINARY(EQ, y, zero), ratio, WHERE(BINARY(EQ, whole, zero), zero_signed_like(pool, ratio), whole));
}

static lks_expr integer_power(lks_exprs *pool, lks_expr x, lks_expr y) {
    const lks_dtype dtype = x->dtype;
    const lks_expr zero = lks_int(pool, dtype, 0), one = lks_int(pool, dtype, 1);
    const int bits = 8 * (int)lks_dtype_bytes(dtype);
    lks_expr power = one, square = x;
    for (int bit = 0; bit < bits && !(y->op == LKS_EXPR_CONSTANT && y->number >> bit == 0); bit++) {
        const lks_expr set = BINARY(NE, BINARY(AND, BINARY(SHR, y, lks_int(pool, dtype, bit)), one), zero);
        power = WHERE(set, BINARY(MUL, power, square), power);
        square = BINARY(MUL, square, square);
    }
    if (dtype == LKS_U8) return power;
    const lks_expr is_unit = BINARY(OR, BINARY(EQ, x, one), BINARY(EQ, x, lks_int(pool, dtype, -1)));
    return WHERE(BINARY(OR, BINARY(LE, zero, y), is_unit), power, zero);
}

/* A primitive's count must be below the width, and SHR brings in zeros, so a negative x is inverted around it. */
static lks_expr shift(lks_exprs *pool, lks_op op, lks_expr x, lks_expr count) {
    const lks_dtype dtype = x->dtype;
    const lks_expr zero = lks_int(pool, dtype, 0), last = lks_int(pool, dtype, 8 * (int64_t)lks_dtype_bytes(dtype) - 1);
    const lks_expr within = BINARY(AND, count, last), fits = BINARY(EQ, within, count);
    if (op == LKS_OP_LEFT_SHIFT) return WHERE(fits, BINARY(SHL, x, within), zero);
    const lks_expr sign = dtype == LKS_U8 ? zero : BINARY(SUB, zero, BINARY(SHR, x, last));
    return WHERE(fits, BINARY(XOR, BINARY(SHR, BINARY(XOR, x, sign), within), sign), sign);
}

/* `x` and `y` are not of a half type, and `y` is `x` for an op of one operand. */
static lks_expr apply_wide(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y) {
    const bool real = lks_is_float(x->dtype);
    const lks_expr zero = lks_number_expr(pool, x->dtype, 0), one = lks_number_expr(pool, x->dtype, 1);
    switch ((lks_arithmetic_op)op) {
    case LKS_OP_NEG: return real ? UNARY(NEG, x) : BINARY(SUB, zero, x);
    case LKS_OP_ABS: return real ? UNARY(ABS, x) : WHERE(BINARY(LT, x, zero), BINARY(SUB, zero, x), x);
    case LKS_OP_SIGN: return WHERE(BINARY(LT, zero, x), one, WHERE(BINARY(LT, x, zero), BINARY(SUB, zero, one), x));
    case LKS_OP_RELU: return WHERE(BINARY(LT, x, zero), zero, x);
    case LKS_OP_FLOOR: return UNARY(FLOOR, x);
    case LKS_OP_CEIL: return UNARY(CEIL, x);
    case LKS_OP_ROUND: return UNARY(ROUND, x);
    case LKS_OP_SQRT: return UNARY(SQRT, x);
    case LKS_OP_RSQRT: return BINARY(DIV, one, UNARY(SQRT, x));
    case LKS_OP_ISFINITE: return BINARY(LT, UNARY(ABS, x), lks_real(pool, x->dtype, INFINITY));
    case LKS_OP_ISNAN: return is_nan(pool, x);
    case LKS_OP_NOT: return lks_not(pool, x);
    case LKS_OP_ADD: return x->dtype == LKS_BOOL ? BINARY(OR, x, y) : BINARY(ADD, x, y);
    case LKS_OP_SUB: return BINARY(SUB, x, y);
    case LKS_OP_MUL: return BINARY(MUL, x, y);
    case LKS_OP_DIV: return BINARY(DIV, x, y);
    case LKS_OP_FLOOR_DIV:
    case LKS_OP_MOD: return real ? divide_floats(pool, op, x, y) : divide_integers(pool, op, x, y);
    case LKS_OP_CHAIN_MUL: return WHERE(BINARY(EQ, x, zero), zero, BINARY(MUL, x, y));
    case LKS_OP_CHAIN_DIV: return WHERE(BINARY(EQ, x, zero), zero, BINARY(DIV, x, y));
    case LKS_OP_MAXIMUM: return WHERE(is_nan(pool, y), y, WHERE(BINARY(LT, x, y), y, x));
    case LKS_OP_MINIMUM: return WHERE(is_nan(pool, y), y, WHERE(BINARY(LT, y, x), y, x));
    case LKS_OP_AND: return BINARY(AND, x, y);
    case LKS_OP_OR: return BINARY(OR, x, y);
    case LKS_OP_EQ: return BINARY(EQ, x, y);
    case LKS_OP_NE: return BINARY(NE, x, y);
    case LKS_OP_LT: return BINARY(LT, x, y);
    case LKS_OP_LE: return BINARY(LE, x, y);
    case LKS_OP_GT: return BINARY(LT, y, x);
    case LKS_OP_GE: return BINARY(LE, y, x);
    case LKS_OP_POW: return real ? lks_apply_math(pool, op, x, y) : integer_power(pool, x, y);
    /* These only pass elements on, or convert them. */
    case LKS_OP_STOP_GRADIENT:
    case LKS_OP_READ:
    case LKS_OP_COPY:
    case LKS_OP_CHECK:
    case LKS_OP_WHERE:
    case LKS_OP_CAST: __builtin_unreachable();
    }
    switch ((lks_bit_op)op) {
    case LKS_OP_BITWISE_AND: return BINARY(AND, x, y);
    case LKS_OP_BITWISE_OR: return BINARY(OR, x, y);
    case LKS_OP_BITWISE_XOR: return BINARY(XOR, x, y);
    case LKS_OP_LEFT_SHIFT:
    case LKS_OP_RIGHT_SHIFT: return shift(pool, op, x, y);
    case LKS_OP_BITCAST: __builtin_unreachable(); /* a conversion too */
    }
    return lks_apply_math(pool, op, x, lks_ops[op].operand_count == 2 ? y : NULL);
}

lks_expr lks_apply_estimated(lks_exprs *pool, lks_op op, const lks_expr *operands) {
    const lks_expr x = widen(pool, operands[0]), y = widen(pool, operands[lks_ops[op].operand_count - 1]);
    if (x->dtype != LKS_F32) return lks_apply(pool, op, operands);
    return lks_cast_expr(pool, lks_estimate_math(pool, op, x, y), operands[0]->dtype);
}

lks_expr lks_apply(lks_exprs *pool, lks_op op, const lks_expr *operands) {
    if (lks_op_is(op, LKS_TRAIT_IDENTITY)) return operands[0];
    if (op == LKS_OP_WHERE) return WHERE(operands[0], operands[1], operands[2]);
    const lks_expr x = widen(pool, operands[0]), y = widen(pool, operands[lks_ops[op].operand_count - 1]);
    const lks_expr result = apply_wide(pool, op, x, y);
    return result->dtype == LKS_BOOL ? result : lks_cast_expr(pool, result, operands[0]->dtype);
}
