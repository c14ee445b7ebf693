// The special function unit. By the PTX manual, each result is within about 2 ulp, and is right for zeros, infinities
// and NaN. The names are those of LKS_ESTIMATES in backends/kernel/expr.h.
namespace estimate {
INLINE float power_of_2(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
INLINE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
INLINE float quotient(float x, float y) {
  asm("div.full.ftz.f32 %0, %1, %2;" : "=f"(x) : "f"(x), "f"(y));
  return x;
}
INLINE float root(float x) {
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
INLINE float inverse_root(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
}
