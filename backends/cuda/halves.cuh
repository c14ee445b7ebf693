// Conversions of the half types, which are kept as their bits. All round to the nearest, ties to even, and keep
// subnormal numbers. A NaN may lose its sign and payload.
namespace halves {
INLINE float from_bf16(u16 x) { return __uint_as_float((u32)x << 16); }
INLINE float from_f16(u16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
INLINE u16 to_f16(float x) {
  u16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
INLINE u16 to_bf16_by_integers(float x) {
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// The rest needs sm_80.
INLINE u16 to_bf16(float x) {
  u16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
INLINE u32 pack_bf16(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
INLINE u32 pack_f16(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
INLINE void unpack(u16 *to, u32 pair) { to[0] = pair, to[1] = pair >> 16; }
INLINE void pair_to_bf16(u16 *to, const float *from) { unpack(to, pack_bf16(from[0], from[1])); }
INLINE void pair_to_f16(u16 *to, const float *from) { unpack(to, pack_f16(from[0], from[1])); }
}
