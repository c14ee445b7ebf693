/* Our own math functions against the C library's of long double, which has 11 more bits at least. */
#include "support/portable_math.h"
#include "tests/helpers/suite.h"
#include "tests/helpers/tensor.h"

#include <float.h>
#include <math.h>

enum { POINTS = 70000 };

static const struct {
    double (*own)(double);
    long double (*truth)(long double);
    double most_ulp;
} functions[] = {{lks_exp, expl, 1},     {lks_expm1, expm1l, 1}, {lks_log, logl, 1},
                 {lks_log1p, log1pl, 1}, {lks_sin, sinl, 1},     {lks_cos, cosl, 1},
                 {lks_atan, atanl, 1},   {lks_tanh, tanhl, 1},   {lks_erf, erfl, 2}};

/* With both signs. The last is the f64 that is nearest to a multiple of pi / 2. */
static const double extremes[] = {
    0,     DBL_TRUE_MIN, DBL_MIN,    0.5,    1,       2,        3,   709.78,
    745.1, 0x1p20,       0x1p53 - 1, 0x1p53, DBL_MAX, INFINITY, NAN, 0x1.6ac5b262ca1ffp+849};
enum { EXTREMES = 2 * LKS_COUNT(extremes) };

/* The extremes, and then in turn: any number, the span where exp is finite, two usual spans, near 1 or -1, near a zero
 * of sin or cos, near 0. */
static double point(int64_t at) {
    if (at < EXTREMES) return at % 2 ? -extremes[at / 2] : extremes[at / 2];
    const double u = test_random("size", at), sign = test_random("sign", at) < 0.5 ? -1 : 1;
    switch (at % 7) {
    case 0: return sign * exp2(-1074 + 2098 * u);
    case 1: return sign * 750 * u;
    case 2: return sign * 6 * u;
    case 3: return sign * u;
    case 4: return sign * (1 + (test_random("side", at) - 0.5) * exp2(-53 * u));
    case 5: return sign * M_PI_2 * floor(exp2(40 * u));
    default: return sign * exp2(-60 * u);
    }
}

static double ulps_off(double got, long double truth) {
    const double rounded = (double)truth;
    if (isnan(got) || isnan(rounded)) return isnan(got) && isnan(rounded) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(rounded)) return INFINITY;
    if (isinf(rounded)) return isinf(got) ? 0 : INFINITY;
    return (double)(fabsl(got - truth) / ldexpl(DBL_EPSILON, ilogb(fmax(fabs(rounded), DBL_MIN))));
}

START_TEST(a_function_is_accurate) {
    for (int64_t at = 0; at < POINTS; at++) {
        const double x = point(at), off = ulps_off(functions[_i].own(x), functions[_i].truth(x));
        if (off > functions[_i].most_ulp) ck_abort_msg("%.3g ulp off at %a", off, x);
    }
}

static void assert_power(double x, double y) {
    const double off = ulps_off(lks_pow(x, y), powl(x, y));
    if (off > 1) ck_abort_msg("%a ** %a is %.3g ulp off", x, y, off);
}

START_TEST(a_power_is_accurate) {
    for (int at = 0; at < EXTREMES * EXTREMES; at++) assert_power(point(at / EXTREMES), point(at % EXTREMES));
    for (int64_t at = 0; at < POINTS; at++) {
        const double x = point(at), y = 2 * test_random("exponent", at) - 1;
        assert_power(x, round(20 * y));
        assert_power(fabs(x), 750 * y / log(fabs(x)));
    }
}

START_TEST(a_power_that_f64_holds_is_exact) {
    for (int base = 2; base < 100; base++) {
        int64_t power = 1;
        for (int exponent = 0; power < INT64_C(1) << 53; exponent++, power *= base)
            ck_assert(lks_pow(base, exponent) == (double)power);
        ck_assert(lks_pow(base * base, 0.5) == base);
    }
}

Suite *test_suite(void) {
    Suite *suite = suite_create("portable_math");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, a_function_is_accurate, 0, LKS_COUNT(functions));
    tcase_add_test(all, a_power_is_accurate);
    tcase_add_test(all, a_power_that_f64_holds_is_exact);
    suite_add_tcase(suite, all);
    return suite;
}
