/* Math functions of f64 that give the same bits on every machine, as those of C libraries do not. Each is within 1 ulp,
 * or `erf` within 2, and treats zeros, infinities and NaN as its namesake does. */
#ifndef LKS_SUPPORT_PORTABLE_MATH_H
#define LKS_SUPPORT_PORTABLE_MATH_H

double lks_exp(double x);
double lks_expm1(double x);
double lks_log(double x);
double lks_log1p(double x);
double lks_pow(double x, double y);
double lks_sin(double x);
double lks_cos(double x);
double lks_atan(double x);
double lks_tanh(double x);
double lks_erf(double x);

#endif
