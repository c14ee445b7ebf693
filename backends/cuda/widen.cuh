
// Makes numbers of a feed that came as bytes. As lks_cuda_widening in executable/cuda.h.
struct Widening {
  void *to;
  const u8 *from;
  i64 count;
  int bytes, is_float, is_bfloat;
};

// Every byte is exact in either half type, so nothing needs rounding.
INLINE u16 half_of_byte(u8 byte, bool is_bfloat) {
  const u32 bits = __float_as_uint((float)byte);
  return is_bfloat ? bits >> 16 : byte ? (bits >> 13) - ((127 - 15) << 10) : 0;
}

template <class T> INLINE T number_of_byte(const Widening &w, u8 byte) {
  return sizeof(T) == 2 ? (T)half_of_byte(byte, w.is_bfloat) : (T)byte;
}

template <class T> INLINE void widen_bytes(const Widening &w) {
  const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x, whole = w.count / 4 * 4;
  for (i64 at = 4 * thread; at < whole; at += 4 * (i64)gridDim.x * blockDim.x) {
    u8 bytes[4];
    T numbers[4];
    load<4>(bytes, w.from + at, true);
    EACH(4) numbers[l] = number_of_byte<T>(w, bytes[l]);
    store<4>((T *)w.to + at, numbers);
  }
  if (whole + thread < w.count) ((T *)w.to)[whole + thread] = number_of_byte<T>(w, w.from[whole + thread]);
}

extern "C" __global__ void __launch_bounds__(256) kernel_@(const Widening w) {
  if (w.bytes == 2) widen_bytes<u16>(w);
  else if (w.bytes == 4) w.is_float ? widen_bytes<float>(w) : widen_bytes<int>(w);
  else w.is_float ? widen_bytes<double>(w) : widen_bytes<i64>(w);
}
