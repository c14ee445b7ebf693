/* Branch-free f32 functions within 4 ulp. Each reduces its argument to a short interval and evaluates a minimax
 * polynomial there. sin, cos and pow work in f64, and leave their rare arguments to a library, as f64 always does: C's,
 * or in exact mode support/portable_math.c. */
#include "backends/kernel/arithmetic.h"
#include "backends/kernel/notation.h"

#include <float.h>
#include <math.h>

#define POLYNOMIAL(x, ...) \
    polynomial(pool, (x), (const double[]){__VA_ARGS__}, (int)(sizeof((const double[]){__VA_ARGS__}) / sizeof(double)))

/* Adding these leaves a rounded integer in the low bits. */
static const double f32_rounder = 0x1.8p23, f64_rounder = 0x1.8p52;
/* The first part of ln 2 is short, so that a small multiple of it is exact. */
static const double ln2_head = 0.693359375, ln2_tail = -2.12194440e-4;

static lks_expr from_library(lks_exprs *pool, lks_math_function function, lks_expr x, lks_expr y) {
    return lks_call_function(pool, function, lks_int(pool, LKS_BOOL, 1), x, y);
}

/* The coefficients rise. */
static lks_expr polynomial(lks_exprs *pool, lks_expr x, const double *coefficients, int count) {
    lks_expr total = lks_real(pool, x->dtype, coefficients[count - 1]);
    for (int i = count - 1; i-- > 0;) total = FMA(total, x, lks_real(pool, x->dtype, coefficients[i]));
    return total;
}

/* Both keep NaN. */
static lks_expr at_most(lks_exprs *pool, lks_expr x, double limit) {
    const lks_expr bound = lks_real(pool, x->dtype, limit);
    return WHERE(BINARY(LT, bound, x), bound, x);
}

static lks_expr at_least(lks_exprs *pool, lks_expr x, double limit) {
    const lks_expr bound = lks_real(pool, x->dtype, limit);
    return WHERE(BINARY(LT, x, bound), bound, x);
}

/* `size` is not negative. */
static lks_expr with_sign_of(lks_exprs *pool, lks_expr size, lks_expr x) {
    return BITS(BINARY(OR, BITS(size, I32), BINARY(AND, BITS(x, I32), I32(INT32_MIN))), F32);
}

/* e^x = scale * growth, for x in -87.5..88.3. With `halved`, the scale is half of that, and x may reach 89.
 * `excess` is growth - 1. Times a small scale it is subnormal, and a machine without FMA would flush it. */
typedef struct {
    lks_expr scale, growth, excess;
} exponential;

static exponential split_exponential(lks_exprs *pool, lks_expr x, bool halved) {
    const lks_expr bias = F32(f32_rounder + (halved ? 126 : 127));
    const lks_expr biased = FMA(x, F32(M_LOG2E), bias), twos = BINARY(SUB, biased, bias);
    const lks_expr r = FMA(twos, F32(-ln2_tail), FMA(twos, F32(-ln2_head), x));
    const lks_expr curve = POLYNOMIAL(r, 0.499999981, 0.166665433, 0.041667201, 0.00836655732, 0.00138825143);
    return (exponential){.scale = BITS(BINARY(SHL, BITS(biased, I32), I32(23)), F32),
                         .growth = FMA(FMA(curve, r, F32(1)), r, F32(1)),
                         .excess = FMA(BINARY(MUL, r, curve), r, r)};
}

/* An exponent of at least -88, at which the scale's bits are all zeros. So is any whose power would be subnormal, which
 * is slow to compute with wherever it is not flushed. */
static lks_expr short_of_underflow(lks_exprs *pool, lks_expr x) {
    return WHERE(BINARY(LT, x, F32(pool->exact ? -87.33654 : -88)), F32(-88), x);
}

/* For a polynomial. The addend is too small to change that, and keeps a tiny square from being subnormal. */
static lks_expr square_of(lks_exprs *pool, lks_expr x) {
    return FMA(x, x, F32(0x1p-100));
}

/* For x that is not positive. */
static lks_expr decay(lks_exprs *pool, lks_expr x) {
    const exponential e = split_exponential(pool, short_of_underflow(pool, x), false);
    return BINARY(MUL, e.scale, e.growth);
}

static lks_expr exp_of(lks_exprs *pool, lks_expr x) {
    /* 2^128 is no f32, though e^x may be. So a positive x borrows a factor of 2 from the scale. */
    const lks_expr positive = BINARY(LT, F32(1), x);
    const exponential e = split_exponential(pool, at_most(pool, short_of_underflow(pool, x), 89), false);
    const lks_expr scale = BITS(BINARY(SUB, BITS(e.scale, I32), WHERE(positive, I32(1 << 23), I32(0))), F32);
    const lks_expr result = BINARY(MUL, scale, e.growth);
    return WHERE(positive, BINARY(ADD, result, result), result);
}

/* For x in -20..89. */
static lks_expr half_expm1(lks_exprs *pool, lks_expr x) {
    const exponential e = split_exponential(pool, x, true);
    return FMA(e.scale, e.excess, BINARY(SUB, e.scale, F32(0.5)));
}

static lks_expr expm1_of(lks_exprs *pool, lks_expr x) {
    const lks_expr half = half_expm1(pool, at_most(pool, at_least(pool, x, -20), 89));
    return WHERE(BINARY(LT, UNARY(ABS, x), F32(0x1p-25)), x, BINARY(ADD, half, half));
}

static lks_expr tanh_of(lks_exprs *pool, lks_expr x) {
    const lks_expr size = at_most(pool, UNARY(ABS, x), 10), half = half_expm1(pool, BINARY(ADD, size, size));
    return with_sign_of(pool, BINARY(DIV, half, BINARY(ADD, half, F32(1))), x);
}

static lks_expr sigmoid_of(lks_exprs *pool, lks_expr x) {
    const lks_expr one = lks_real(pool, x->dtype, 1), falling = UNARY(NEG, UNARY(ABS, x));
    const lks_expr small =
        x->dtype == LKS_F32 ? decay(pool, falling) : from_library(pool, LKS_FUNCTION_exp, falling, NULL);
    return BINARY(DIV, WHERE(BINARY(LT, x, lks_real(pool, x->dtype, 0)), small, one), BINARY(ADD, one, small));
}

/* log(x) + correction, for an x whose exponent has that `bias`. The correction is far smaller than 1, or NULL. */
static lks_expr biased_log(lks_exprs *pool, lks_expr x, lks_expr bias, lks_expr correction) {
    const lks_expr root_half = I32(0x3F3504F3);
    const lks_expr shifted = BINARY(ADD, BITS(x, I32), I32(0x3F800000 - 0x3F3504F3));
    const lks_expr twos = CAST(BINARY(SUB, BINARY(SHR, shifted, I32(23)), bias), F32);
    const lks_expr f = BINARY(SUB, BITS(BINARY(ADD, BINARY(AND, shifted, I32(0x7FFFFF)), root_half), F32), F32(1));
    const lks_expr curve = POLYNOMIAL(f, -0.499999883, 0.333333255, -0.250015869, 0.200019887, -0.166089952,
                                      0.141814721, -0.132433846, 0.129069673, -0.0762395647);
    const lks_expr tail = correction ? FMA(twos, F32(ln2_tail), correction) : BINARY(MUL, twos, F32(ln2_tail));
    const lks_expr result = FMA(twos, F32(ln2_head), BINARY(ADD, f, FMA(BINARY(MUL, f, f), curve, tail)));
    const lks_expr outside = WHERE(BINARY(LT, UNARY(ABS, x), F32(FLT_MIN)), F32(-INFINITY), F32(NAN));
    return WHERE(BINARY(LE, F32(FLT_MIN), x), WHERE(BINARY(LT, x, F32(INFINITY)), result, x), outside);
}

/* Only in exact mode is a subnormal more than 0. */
static lks_expr log_of(lks_exprs *pool, lks_expr x) {
    const lks_expr tiny = pool->exact ? BINARY(LT, x, F32(FLT_MIN)) : lks_int(pool, LKS_BOOL, 0);
    return biased_log(pool, WHERE(tiny, BINARY(MUL, x, F32(0x1p23)), x), WHERE(tiny, I32(127 + 23), I32(127)), NULL);
}

static lks_expr log1p_of(lks_exprs *pool, lks_expr x) {
    const lks_expr rounded = BINARY(ADD, x, F32(1)), lost = BINARY(SUB, x, BINARY(SUB, rounded, F32(1)));
    return WHERE(BINARY(EQ, rounded, F32(1)), x, biased_log(pool, rounded, I32(127), BINARY(DIV, lost, rounded)));
}

static lks_expr erf_of(lks_exprs *pool, lks_expr x, lks_expr (*exp_below_0)(lks_exprs *, lks_expr)) {
    const lks_expr size = at_most(pool, UNARY(ABS, x), 4), beyond = BINARY(SUB, size, F32(1));
    const lks_expr near = POLYNOMIAL(square_of(pool, size), 1.128379166, -0.376126271, 0.112836002, -0.0268544446,
                                     0.00518953545, -0.000802084226, 7.88912282e-05);
    const lks_expr log_erfc = POLYNOMIAL(beyond, -1.84960552, -2.63896682, -0.843118336, -0.0415006884, 0.00989089223,
                                         -0.00182616346, 0.000185574071);
    const lks_expr far = BINARY(SUB, F32(1), exp_below_0(pool, log_erfc));
    return with_sign_of(pool, WHERE(BINARY(LT, F32(1), size), far, BINARY(MUL, size, near)), x);
}

/* Beyond 1, atan(x) = π / 2 - atan(1 / x). */
static lks_expr atan_of(lks_exprs *pool, lks_expr x) {
    const lks_expr size = UNARY(ABS, x), beyond = BINARY(LT, F32(1), size);
    const lks_expr r = WHERE(beyond, BINARY(DIV, F32(1), size), size), square = square_of(pool, r);
    const lks_expr curve = POLYNOMIAL(square, -0.333331527, 0.199937728, -0.142110552, 0.10666004, -0.075522128,
                                      0.0432118414, -0.0163679149, 0.00292068867);
    const lks_expr angle = BINARY(MUL, r, FMA(square, curve, F32(1)));
    return with_sign_of(pool, WHERE(beyond, BINARY(SUB, F32(M_PI_2), angle), angle), x);
}

static lks_expr unless_rare(lks_exprs *pool, lks_expr common, lks_expr result, lks_math_function function, lks_expr x,
                            lks_expr y) {
    return CAST(WHERE(common, result, lks_call_function(pool, function, lks_not(pool, common), x, y)), F32);
}

/* Both are ±sin(r), where r is x less a multiple of π / 2: even for sin, and odd for cos. */
static lks_expr wave(lks_exprs *pool, lks_math_function function, lks_expr x) {
    const double lead = function == LKS_FUNCTION_cos ? 0.5 : 0;
    const lks_expr biased = BINARY(ADD, FMA(x, F64(M_1_PI), F64(lead)), F64(f64_rounder));
    const lks_expr turns = BINARY(SUB, BINARY(SUB, biased, F64(f64_rounder)), F64(lead));
    const lks_expr r = FMA(turns, F64(-0x1.0B4611A626331p-33), FMA(turns, F64(-0x1.921FB544p1), x));
    const lks_expr series = POLYNOMIAL(BINARY(MUL, r, r), 1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880,
                                       -1.0 / 39916800, 1.0 / 6227020800);
    const lks_expr flip = BINARY(SHL, BITS(biased, I64), I64(63));
    const lks_expr result = BITS(BINARY(XOR, BITS(BINARY(MUL, r, series), I64), flip), F64);
    const lks_expr size = UNARY(ABS, x), common = BINARY(LT, size, F64(1e5));
    const lks_expr signed_zero = function == LKS_FUNCTION_sin ? WHERE(BINARY(EQ, size, F64(0)), x, result) : result;
    return unless_rare(pool, common, signed_zero, function, x, NULL);
}

static lks_expr pow_of(lks_exprs *pool, lks_expr x, lks_expr y) {
    const int64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000, fraction = (INT64_C(1) << 52) - 1;
    const lks_expr shifted = BINARY(ADD, BITS(x, I64), I64(one - root_half));
    const lks_expr twos = CAST(BINARY(SUB, CAST(BINARY(SHR, shifted, I64(52)), I32), I32(1023)), F64);
    const lks_expr m = BITS(BINARY(ADD, BINARY(AND, shifted, I64(fraction)), I64(root_half)), F64);
    const lks_expr s = BINARY(DIV, BINARY(SUB, m, F64(1)), BINARY(ADD, m, F64(1)));
    const lks_expr series = POLYNOMIAL(BINARY(MUL, s, s), 2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13);
    const lks_expr log2_x = FMA(BINARY(MUL, s, series), F64(M_LOG2E), twos);
    const lks_expr power = at_most(pool, at_least(pool, BINARY(MUL, y, log2_x), -200), 200);
    const lks_expr bias = F64(f64_rounder + 1023), biased = BINARY(ADD, power, bias);
    const lks_expr r = BINARY(MUL, BINARY(SUB, power, BINARY(SUB, biased, bias)), F64(M_LN2));
    const lks_expr rest =
        POLYNOMIAL(r, 1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320);
    const lks_expr result = BINARY(MUL, rest, BITS(BINARY(SHL, BITS(biased, I64), I64(52)), F64));
    const lks_expr finite = BINARY(LT, BINARY(ADD, x, UNARY(ABS, y)), F64(INFINITY));
    return unless_rare(pool, BINARY(AND, BINARY(LT, F64(0), x), finite), result, LKS_FUNCTION_pow, x, y);
}

static lks_expr estimate(lks_exprs *pool, lks_estimate which, lks_expr x, lks_expr y) {
    const lks_expr args[] = {x, y};
    return lks_intern(
        pool, (struct lks_expr_node){
                  .op = LKS_EXPR_ESTIMATE, .dtype = LKS_F32, .number = which, .count = y ? 2 : 1, .args = args});
}

/* Of factor * x. Rounding that exponent, which is below 128, costs up to 2^-17. */
static lks_expr estimated_growth(lks_exprs *pool, double factor, lks_expr x) {
    return estimate(pool, LKS_ESTIMATE_power_of_2, BINARY(MUL, x, F32(factor * M_LOG2E)), NULL);
}

static lks_expr estimated_exp(lks_exprs *pool, lks_expr x) {
    return estimated_growth(pool, 1, x);
}

static lks_expr estimated_sigmoid(lks_exprs *pool, double factor, lks_expr x) {
    return estimate(pool, LKS_ESTIMATE_reciprocal, BINARY(ADD, estimated_growth(pool, -factor, x), F32(1)), NULL);
}

/* The unit's own tanh has only 11 bits. Near 0, where the difference would cancel, two terms of the series do. */
static lks_expr estimated_tanh(lks_exprs *pool, lks_expr x) {
    const lks_expr near = BINARY(MUL, x, FMA(BINARY(MUL, x, x), F32(-1.0 / 3), F32(1)));
    return WHERE(BINARY(LT, UNARY(ABS, x), F32(0x1p-4)), near, FMA(estimated_sigmoid(pool, 2, x), F32(2), F32(-1)));
}

lks_expr lks_estimate_math(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y) {
    switch (op) {
    case LKS_OP_SQRT: return estimate(pool, LKS_ESTIMATE_root, x, NULL);
    case LKS_OP_RSQRT: return estimate(pool, LKS_ESTIMATE_inverse_root, x, NULL);
    case LKS_OP_DIV: return estimate(pool, LKS_ESTIMATE_quotient, x, y);
    case LKS_OP_CHAIN_DIV: return WHERE(BINARY(EQ, x, F32(0)), F32(0), estimate(pool, LKS_ESTIMATE_quotient, x, y));
    case LKS_OP_EXP: return estimated_exp(pool, x);
    case LKS_OP_TANH: return estimated_tanh(pool, x);
    case LKS_OP_SIGMOID: return estimated_sigmoid(pool, 1, x);
    case LKS_OP_ERF: return erf_of(pool, x, estimated_exp);
    default: return lks_apply_math(pool, op, x, y);
    }
}

lks_expr lks_apply_math(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y) {
#define LIBRARY_OR(name, in_f32) (x->dtype == LKS_F64 ? from_library(pool, LKS_FUNCTION_##name, x, y) : (in_f32))
    if (op == LKS_OP_POW) return LIBRARY_OR(pow, pow_of(pool, CAST(x, F64), CAST(y, F64)));
    switch ((lks_math_op)op) {
    case LKS_OP_EXP: return LIBRARY_OR(exp, exp_of(pool, x));
    case LKS_OP_EXPM1: return LIBRARY_OR(expm1, expm1_of(pool, x));
    case LKS_OP_LOG: return LIBRARY_OR(log, log_of(pool, x));
    case LKS_OP_LOG1P: return LIBRARY_OR(log1p, log1p_of(pool, x));
    case LKS_OP_SIN: return LIBRARY_OR(sin, wave(pool, LKS_FUNCTION_sin, CAST(x, F64)));
    case LKS_OP_COS: return LIBRARY_OR(cos, wave(pool, LKS_FUNCTION_cos, CAST(x, F64)));
    case LKS_OP_ATAN: return LIBRARY_OR(atan, atan_of(pool, x));
    case LKS_OP_TANH: return LIBRARY_OR(tanh, tanh_of(pool, x));
    case LKS_OP_SIGMOID: return sigmoid_of(pool, x);
    case LKS_OP_ERF: return LIBRARY_OR(erf, erf_of(pool, x, decay));
    }
    __builtin_unreachable();
}
