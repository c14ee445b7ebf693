// What every generated program starts with. It needs no header, so NVRTC needs no include path.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define PARTLY_UNROLLED _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1") // where unrolling would only cost time to compile
#define EVERY(step, count) UNROLLED for (int l = 0; l < (count); l += (step))
#define EACH(count) EVERY(1, count)

// As lks_cuda_call in program.h.
struct Call {
  i64 batch, local_batch, trips, first_row, replica, size0, size1, size2, size3;
  const i64 *random;
  char *scratch;
  i64 launch;
};
template <int N> struct Arguments {
  Call call;
  void *buffers[N];
};

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };

template <int N, class T> INLINE void load(T *to, const T *from, bool wanted) {
  Pack<T, N> pack = {};
  if (wanted) pack = *(const Pack<T, N> *)from;
  EACH(N) to[l] = pack.at[l];
}
template <int N, class T, class U> INLINE void store(T *to, const U *from) {
  Pack<T, N> pack;
  EACH(N) pack.at[l] = from[l];
  *(Pack<T, N> *)to = pack;
}
template <int N, class T, class U> INLINE void fill(T *to, U value) {
  Pack<T, N> pack;
  EACH(N) pack.at[l] = value;
  *(Pack<T, N> *)to = pack;
}
template <class T> INLINE T at_least_one(T count) { return count > 0 ? count : 1; }

// Of two threads `apart`, both end with the earlier one's value in `own`, and get the later one's.
template <class T> INLINE T trade(T &own, int apart) {
  const T mine = own, other = __shfl_xor_sync(0xFFFFFFFF, +own, apart);
  const bool is_later = threadIdx.x & apart;
  own = is_later ? other : mine;
  return is_later ? mine : other;
}

// Rarely called, and too long to be inlined for every lane. program.c names the functions after this prelude.
#define FUNCTION(name) template <class... X> static __device__ __noinline__ double call_##name(X... x) { return name((double)x...); }
