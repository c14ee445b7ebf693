#include "ir/elementwise.h"

#include "support/portable_math.h"

#include <math.h>

/* The remainder takes the divisor's sign. */
static double float_mod(double a, double b) {
    const double rest = fmod(a, b);
    if (rest == 0) return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* By way of the exact remainder, since a / b can round up to a whole number. */
static double float_floor_div(double a, double b) {
    if (b == 0) return a / b;
    const double rest = fmod(a, b);
    const double quotient = nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return quotient == 0 ? copysign(0, a / b) : quotient;
}

double lks_compute_float(lks_op op, double a, double b) {
    switch ((lks_arithmetic_op)op) {
    case LKS_OP_STOP_GRADIENT:
    case LKS_OP_READ:
    case LKS_OP_COPY:
    case LKS_OP_CAST: return a;
    case LKS_OP_NEG: return -a;
    case LKS_OP_ABS: return fabs(a);
    case LKS_OP_SIGN: return isnan(a) ? a : (double)((a > 0) - (a < 0));
    case LKS_OP_RELU: return a < 0 ? 0 : a;
    case LKS_OP_FLOOR: return floor(a);
    case LKS_OP_CEIL: return ceil(a);
    case LKS_OP_ROUND: return nearbyint(a);
    case LKS_OP_SQRT: return sqrt(a);
    case LKS_OP_RSQRT: return 1 / sqrt(a);
    case LKS_OP_ISFINITE: return isfinite(a) != 0;
    case LKS_OP_ISNAN: return isnan(a) != 0;
    case LKS_OP_ADD: return a + b;
    case LKS_OP_SUB: return a - b;
    case LKS_OP_MUL: return a * b;
    case LKS_OP_DIV: return a / b;
    case LKS_OP_FLOOR_DIV: return float_floor_div(a, b);
    case LKS_OP_MOD: return float_mod(a, b);
    case LKS_OP_CHAIN_MUL: return a == 0 ? 0 : a * b;
    case LKS_OP_CHAIN_DIV: return a == 0 ? 0 : a / b;
    case LKS_OP_MAXIMUM: return isnan(a) || a >= b ? a : b;
    case LKS_OP_MINIMUM: return isnan(a) || a <= b ? a : b;
    case LKS_OP_EQ: return a == b;
    case LKS_OP_NE: return a != b;
    case LKS_OP_LT: return a < b;
    case LKS_OP_LE: return a <= b;
    case LKS_OP_GT: return a > b;
    case LKS_OP_GE: return a >= b;
    case LKS_OP_POW: return pow(a, b);
    /* These take no floats, or take three operands. */
    case LKS_OP_CHECK:
    case LKS_OP_NOT:
    case LKS_OP_AND:
    case LKS_OP_OR:
    case LKS_OP_WHERE: break;
    }
    switch ((lks_math_op)op) {
    case LKS_OP_EXP: return exp(a);
    case LKS_OP_EXPM1: return expm1(a);
    case LKS_OP_LOG: return log(a);
    case LKS_OP_LOG1P: return log1p(a);
    case LKS_OP_SIN: return sin(a);
    case LKS_OP_COS: return cos(a);
    case LKS_OP_ATAN: return atan(a);
    case LKS_OP_TANH: return tanh(a);
    case LKS_OP_SIGMOID: return 1 / (1 + exp(-a));
    case LKS_OP_ERF: return erf(a);
    }
    __builtin_unreachable();
}

static double compute_portably(lks_op op, double a, double b) {
    switch ((lks_math_op)op) {
    case LKS_OP_EXP: return lks_exp(a);
    case LKS_OP_EXPM1: return lks_expm1(a);
    case LKS_OP_LOG: return lks_log(a);
    case LKS_OP_LOG1P: return lks_log1p(a);
    case LKS_OP_SIN: return lks_sin(a);
    case LKS_OP_COS: return lks_cos(a);
    case LKS_OP_ATAN: return lks_atan(a);
    case LKS_OP_TANH: return lks_tanh(a);
    case LKS_OP_SIGMOID: return 1 / (1 + lks_exp(-a));
    case LKS_OP_ERF: return lks_erf(a);
    }
    return op == LKS_OP_POW ? lks_pow(a, b) : lks_compute_float(op, a, b);
}

double lks_fold_float(lks_op op, double a, double b) {
    const double result = compute_portably(op, a, b);
    return isnan(result) ? NAN : result;
}

static int64_t negate(int64_t a) {
    return (int64_t)-(uint64_t)a;
}

static int64_t integer_mod(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return 0;
    const int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t integer_floor_div(int64_t a, int64_t b) {
    if (b == 0) return 0;
    if (b == -1) return negate(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t integer_pow(int64_t a, int64_t b) {
    if (b < 0 && a != 1 && a != -1) return 0;
    uint64_t power = 1, square = (uint64_t)a;
    for (uint64_t bits = (uint64_t)b; bits; bits >>= 1) {
        if (bits & 1) power *= square;
        square *= square;
    }
    return (int64_t)power;
}

int64_t lks_compute_integer(lks_op op, int64_t a, int64_t b) {
    switch ((lks_arithmetic_op)op) {
    case LKS_OP_STOP_GRADIENT:
    case LKS_OP_READ:
    case LKS_OP_COPY:
    case LKS_OP_CHECK:
    case LKS_OP_CAST: return a;
    case LKS_OP_NEG: return negate(a);
    case LKS_OP_ABS: return a < 0 ? negate(a) : a;
    case LKS_OP_SIGN: return (a > 0) - (a < 0);
    case LKS_OP_RELU: return a < 0 ? 0 : a;
    case LKS_OP_NOT: return !a;
    case LKS_OP_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case LKS_OP_SUB: return (int64_t)((uint64_t)a - (uint64_t)b);
    case LKS_OP_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case LKS_OP_FLOOR_DIV: return integer_floor_div(a, b);
    case LKS_OP_MOD: return integer_mod(a, b);
    case LKS_OP_MAXIMUM: return a > b ? a : b;
    case LKS_OP_MINIMUM: return a < b ? a : b;
    case LKS_OP_AND: return a && b;
    case LKS_OP_OR: return a || b;
    case LKS_OP_EQ: return a == b;
    case LKS_OP_NE: return a != b;
    case LKS_OP_LT: return a < b;
    case LKS_OP_LE: return a <= b;
    case LKS_OP_GT: return a > b;
    case LKS_OP_GE: return a >= b;
    case LKS_OP_POW: return integer_pow(a, b);
    /* These take only floats, or take three operands. */
    case LKS_OP_FLOOR:
    case LKS_OP_CEIL:
    case LKS_OP_ROUND:
    case LKS_OP_SQRT:
    case LKS_OP_RSQRT:
    case LKS_OP_ISFINITE:
    case LKS_OP_ISNAN:
    case LKS_OP_DIV:
    case LKS_OP_CHAIN_MUL:
    case LKS_OP_CHAIN_DIV:
    case LKS_OP_WHERE: break;
    }
    const bool shifts_all_out = b < 0 || b > 63;
    switch ((lks_bit_op)op) {
    case LKS_OP_BITWISE_AND: return a & b;
    case LKS_OP_BITWISE_OR: return a | b;
    case LKS_OP_BITWISE_XOR: return a ^ b;
    case LKS_OP_LEFT_SHIFT: return shifts_all_out ? 0 : (int64_t)((uint64_t)a << b);
    case LKS_OP_RIGHT_SHIFT: return a >> (shifts_all_out ? 63 : b);
    case LKS_OP_BITCAST: break; /* it works on an element's bytes, not on its value */
    }
    __builtin_unreachable();
}
