/* These use only operations that IEEE 754 defines to the last bit, and no FMA. Each reduces its argument to a short
 * interval, keeping the leading terms as sums of two f64, and evaluates a polynomial there: Taylor's, or for atan and
 * erf the one that interpolates at Chebyshev's nodes.
 *
 * This text is also compiled as CUDA C++, after definitions of these two macros. So it needs no header there. */
#ifndef LOCAL
#include "support/portable_math.h"

#include <math.h>
#include <stdbool.h>

#define LOCAL static inline
#define PUBLIC
#endif

#define POLYNOMIAL(x, terms) polynomial((x), (terms), (int)(sizeof(terms) / sizeof(double)))

/* A small multiple of the first part is exact. */
#define LN2_HEAD 0x1.62E42FEFA2p-1
#define LN2_TAIL 0x1.9EF35793C7673p-41
#define HALF_PI pair(0x1.921FB54442D18p0, 0x1.1A62633145C07p-54)
#define ENDLESS from_bits(0x7FFULL << 52)
#define UNDEFINED from_bits(0xFFFULL << 51)

/* ---- Bits ---- */

typedef unsigned long long word;

typedef union {
    double number;
    word bits;
} either;

LOCAL word bits_of(double x) {
    either both;
    both.number = x;
    return both.bits;
}

LOCAL double from_bits(word bits) {
    either both;
    both.bits = bits;
    return both.number;
}

LOCAL bool has_sign(double x) {
    return bits_of(x) >> 63;
}

LOCAL double two_to(int power) {
    return from_bits((word)(power + 1023) << 52);
}

/* For x of less than 2^51 in size. */
LOCAL double nearest_whole(double x) {
    return (x + 0x1.8p52) - 0x1.8p52;
}

/* The terms rise, and their count is even. Two chains take half as long as one. */
LOCAL double polynomial(double x, const double *terms, int count) {
    const double square = x * x;
    double even = terms[count - 2], odd = terms[count - 1];
    for (int i = count - 4; i >= 0; i -= 2) {
        even = even * square + terms[i];
        odd = odd * square + terms[i + 1];
    }
    return even + odd * x;
}

/* ---- Numbers of about twice the precision ---- */

typedef struct {
    double head, tail;
} wide;

LOCAL wide pair(double head, double tail) {
    const wide x = {head, tail};
    return x;
}

/* Knuth's and Dekker's exact sums. In the second, `a` is 0 or no smaller in size than `b`. */
LOCAL wide sum_of(double a, double b) {
    const double head = a + b, from_b = head - a;
    return pair(head, (a - (head - from_b)) + (b - from_b));
}

LOCAL wide ordered_sum(double a, double b) {
    const double head = a + b;
    return pair(head, b - (head - a));
}

/* Dekker's too: the product of two upper halves is exact. */
LOCAL wide product_of(double a, double b) {
    const double a_high = from_bits(bits_of(a) >> 27 << 27), a_low = a - a_high;
    const double b_high = from_bits(bits_of(b) >> 27 << 27), b_low = b - b_high, head = a * b;
    return pair(head, a_high * b_high - head + a_high * b_low + a_low * b_high + a_low * b_low);
}

LOCAL wide times(wide a, wide b) {
    const wide heads = product_of(a.head, b.head);
    return pair(heads.head, heads.tail + (a.head * b.tail + a.tail * b.head));
}

LOCAL wide over(wide a, wide b) {
    const double head = a.head / b.head;
    const wide back = product_of(head, b.head);
    return pair(head, (a.head - back.head - back.tail + a.tail - head * b.tail) / b.head);
}

/* ---- Exponentials ---- */

/* e^x = 2^twos * (1 + the result), for x of at most 800 in size. */
LOCAL wide excess_of(wide x, int *twos) {
    static const double terms[] = {1.0 / 6,        1.0 / 24,        1.0 / 120,        1.0 / 720,
                                   1.0 / 5040,     1.0 / 40320,     1.0 / 362880,     1.0 / 3628800,
                                   1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800, 1.0 / 87178291200};
    const double whole = nearest_whole(x.head * 0x1.71547652B82FEp0);
    const wide r = sum_of(x.head - whole * LN2_HEAD, x.tail - whole * LN2_TAIL), square = product_of(r.head, r.head);
    const wide lead = ordered_sum(r.head, square.head / 2);
    const double cubic = square.head * r.head * POLYNOMIAL(r.head, terms);
    *twos = (int)whole;
    return pair(lead.head, lead.tail + square.tail / 2 + r.tail * (1 + lead.head) + cubic);
}

LOCAL double exp_of(wide x) {
    if (!(fabs(x.head) < 800)) return x.head < 0 ? 0 : x.head * ENDLESS;
    int twos = 0;
    const wide excess = excess_of(x, &twos), growth = ordered_sum(1, excess.head);
    return (growth.head + (growth.tail + excess.tail)) * two_to(twos / 2) * two_to(twos - twos / 2);
}

/* For x of at most 50 in size. */
LOCAL wide expm1_of(double x) {
    int twos = 0;
    const wide excess = excess_of(pair(x, 0), &twos), rest = sum_of(1, -two_to(-twos));
    const wide lead = sum_of(rest.head, excess.head);
    return ordered_sum(lead.head * two_to(twos), (lead.tail + rest.tail + excess.tail) * two_to(twos));
}

PUBLIC double lks_exp(double x) {
    return exp_of(pair(x, 0));
}

PUBLIC double lks_expm1(double x) {
    if (!(fabs(x) < 50)) return lks_exp(x) - 1;
    return fabs(x) < 0x1p-54 ? x : expm1_of(x).head;
}

PUBLIC double lks_tanh(double x) {
    if (!(fabs(x) > 0x1p-27)) return x;
    const wide rise = expm1_of(fabs(x) < 20 ? 2 * fabs(x) : 40), below = sum_of(rise.head, 2);
    const wide size = over(rise, pair(below.head, below.tail + rise.tail));
    return x < 0 ? -size.head - size.tail : size.head + size.tail;
}

PUBLIC double lks_erf(double x) {
    /* erf(x) / x - 1, in x^2 up to 1. */
    static const double near[] = {0.12837916709551256,     -0.37612638903183543,   0.11283791670945006,
                                  -0.02686617064323777,    0.0052239776071164225,  -0.0008548325975389692,
                                  0.00012055294904839707,  -1.492473690741966e-05, 1.6447424703317362e-06,
                                  -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10};
    /* (1 - erf(x)) * e^(x^2), in (x - 2.5) / (x + 2.5) for x from 1 to 6. */
    static const double far[] = {
        0.21080636406114356,    -0.3717367339489732,     0.251713193217456,       -0.12503305237885554,
        0.0399225390747838,     -0.0039937011641469865,  -0.002642365927759658,   0.0008759154019168855,
        0.00022837955896605415, -0.00012887649615317198, -3.4172229273553035e-05, 1.8609712314617464e-05,
        7.48480117852628e-06,   -2.2842173094341345e-06, -1.5625258507743158e-06, 8.134380709229634e-08};
    if (!(fabs(x) > 1)) return x + x * POLYNOMIAL(x * x, near);
    const double size = fabs(x) < 6 ? fabs(x) : 6;
    const double shortfall = exp_of(product_of(-size, size)) * POLYNOMIAL((size - 2.5) / (size + 2.5), far);
    return x < 0 ? shortfall - 1 : 1 - shortfall;
}

/* ---- Logarithms and powers ---- */

/* For a finite x above 0. With m near 1, log(m) = 2 (s + s^3 / 3 + s^5 / 5 ...), where s = (m - 1) / (m + 1). A power
 * magnifies the error up to 745 times, so for that the second term is taken `finely` too. */
LOCAL wide log_of(double x, bool finely) {
    static const double terms[] = {2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13, 2.0 / 15,
                                   2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25, 2.0 / 27};
    const word root_half = 0x3FE6A09E667F3BCDULL;
    const int lift = x < 0x1p-1022 ? 52 : 0;
    const word shifted = bits_of(x * two_to(lift)) + (bits_of(1) - root_half);
    const double twos = (int)(shifted >> 52) - 1023 - lift, m = from_bits((shifted << 12 >> 12) + root_half);
    const wide s = over(pair(m - 1, 0), ordered_sum(1, m));
    const double square = s.head * s.head, rest = square * POLYNOMIAL(square, terms);
    wide cubic = pair(s.head * square * (2.0 / 3 + rest), 0);
    if (finely) {
        const wide factor = ordered_sum(2.0 / 3, rest);
        cubic = times(times(times(s, s), s), pair(factor.head, factor.tail + 0x1.5555555555555p-55));
    }
    const wide series = ordered_sum(2 * s.head, cubic.head), all = ordered_sum(twos * LN2_HEAD, series.head);
    return ordered_sum(all.head, all.tail + (series.tail + (2 * s.tail + cubic.tail) + twos * LN2_TAIL));
}

PUBLIC double lks_log(double x) {
    if (x <= 0) return x == 0 ? -ENDLESS : UNDEFINED;
    return x < ENDLESS ? log_of(x, false).head : x;
}

PUBLIC double lks_log1p(double x) {
    if (!(x > -1 && x < ENDLESS)) return lks_log(x + 1);
    if (fabs(x) < 0x1p-30) return x - x * x / 2;
    const wide grown = sum_of(1, x), rough = log_of(grown.head, false);
    return rough.head + (rough.tail + grown.tail / grown.head);
}

PUBLIC double lks_pow(double x, double y) {
    const double size = fabs(x);
    if (y == 0 || x == 1 || (size == 1 && fabs(y) == ENDLESS)) return 1;
    const bool is_ordinary = size > 0 && size < ENDLESS;
    const bool has_units = fabs(y) < 0x1p53, is_whole = !has_units || (double)(long long)y == y;
    if (x < 0 && is_ordinary && !is_whole) return UNDEFINED;
    const wide logarithm = is_ordinary ? log_of(size, true) : pair(lks_log(size), 0);
    const double power = exp_of(times(logarithm, pair(y, 0)));
    return has_sign(x) && has_units && is_whole && (long long)y % 2 != 0 ? -power : power;
}

/* ---- Angles ---- */

/* Payne and Hanek's reduction of a finite x of at least 2^20. Of the digits of 2 / pi, the early ones make whole turns
 * of x and the late ones nothing, so six of 32 bits are enough. */
LOCAL wide reduce_huge(double x, unsigned *quadrant) {
    enum { LIMBS = 6 };
    static const unsigned digits[] = {
        0,          0,          0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041,
        0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C, 0xFE1DEB1C, 0xB129A73E,
        0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639, 0x835339F4, 0x9C845F8B, 0xBDF9283B,
        0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D,
        0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08, 0x56033046};
    const int first = (int)(bits_of(x) >> 52) - 1075 + 62;
    const word whole = (bits_of(x) << 12 >> 12) | 1ULL << 52;
    unsigned quarters[LIMBS] = {0}; /* the lowest comes first, and the highest has 30 bits after the point */
    for (int half = 0; half < 2; half++) {
        word carry = 0;
        for (int i = 0; i + half < LIMBS; i++) {
            const unsigned *at = &digits[first / 32 + (LIMBS - 1 - i)];
            const word digit = ((word)at[0] << 32 | at[1]) << first % 32 >> 32;
            carry += digit * (unsigned)(whole >> 32 * half) + quarters[i + half];
            quarters[i + half] = (unsigned)carry;
            carry >>= 32;
        }
    }
    *quadrant = (quarters[LIMBS - 1] + (1U << 29)) >> 30;
    wide rest = pair((int)(quarters[LIMBS - 1] << 2) * 0x1p-32, 0);
    for (int i = LIMBS - 2; i >= 0; i--) {
        const wide more = sum_of(rest.head, quarters[i] * two_to(32 * i - 190));
        rest = pair(more.head, rest.tail + more.tail);
    }
    return times(rest, HALF_PI);
}

/* x less the nearest multiple of pi / 2, for a finite x that is not negative. Up to 2^20 that multiple is taken off in
 * four parts, as by Cody and Waite, of which three are exact. */
LOCAL wide reduce(double x, unsigned *quadrant) {
    if (x >= 0x1p20) return reduce_huge(x, quadrant);
    const double whole = nearest_whole(x * 0x1.45F306DC9C883p-1);
    const wide rough = sum_of(x - whole * 0x1.921FB544p0, whole * -0x1.0B4611A6p-34);
    const wide fine = sum_of(rough.head, whole * -0x1.3198A2Ep-69);
    *quadrant = (unsigned)whole;
    return pair(fine.head, rough.tail + fine.tail - whole * 0x1.B839A252049C1p-104);
}

/* sin(x + lead * pi / 2), for an x that is not negative. */
LOCAL double wave(double x, unsigned lead) {
    static const double odd[] = {-1.0 / 6,        1.0 / 120,        -1.0 / 5040,          1.0 / 362880,
                                 -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000, 1.0 / 355687428096000};
    static const double even[] = {1.0 / 24,        -1.0 / 720,         1.0 / 40320,          -1.0 / 3628800,
                                  1.0 / 479001600, -1.0 / 87178291200, 1.0 / 20922789888000, -1.0 / 6402373705728000};
    if (!(x < ENDLESS)) return UNDEFINED;
    unsigned quadrant = 0;
    const wide r = reduce(x, &quadrant), square = product_of(r.head, r.head), arc = ordered_sum(1, -square.head / 2);
    const double z = square.head;
    const double size = (quadrant + lead) % 2 == 0
                            ? r.head + (r.tail * arc.head + r.head * z * POLYNOMIAL(z, odd))
                            : arc.head + (arc.tail - square.tail / 2 - r.head * r.tail + z * z * POLYNOMIAL(z, even));
    return (quadrant + lead) % 4 < 2 ? size : -size;
}

PUBLIC double lks_sin(double x) {
    return wave(fabs(x), has_sign(x) ? 2 : 0);
}

PUBLIC double lks_cos(double x) {
    return wave(fabs(x), 1);
}

/* The angle is 0, pi / 4 or pi / 2, plus one whose tangent t is at most 0.415 in size. */
PUBLIC double lks_atan(double x) {
    /* (atan(t) / t - 1) / t^2, in t^2. */
    static const double terms[] = {-0.3333333333333333,  0.19999999999999793,  -0.14285714285657075,
                                   0.1111111110488793,   -0.09090908740224976, 0.07692295992224159,
                                   -0.06666418028802175, 0.058788503703122344, -0.05229876737928897,
                                   0.04548965899744923,  -0.03450317483371886, 0.01621127765462013};
    if (!(fabs(x) > 0x1p-27)) return x;
    const double size = fabs(x) < 0x1p60 ? fabs(x) : 0x1p60, share = size < 0.415 ? 0 : size < 2.41 ? 0.5 : 1;
    wide t = pair(size, 0);
    if (share > 0) t = share < 1 ? over(sum_of(size, -1), sum_of(size, 1)) : over(pair(-1, 0), t);
    const wide lead = ordered_sum(share * HALF_PI.head, t.head);
    const double z = t.head * t.head, rest = t.head * z * POLYNOMIAL(z, terms);
    const double angle = lead.head + (lead.tail + share * HALF_PI.tail + t.tail * (1 - z) + rest);
    return x < 0 ? -angle : angle;
}
