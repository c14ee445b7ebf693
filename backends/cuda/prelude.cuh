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

// Unsigned order is the order of the values, with the two zeros equal, and NaN last. Integers have no `infinity`.
template <class T> INLINE u64 sort_key(T bits, u64 infinity) {
  const u64 middle = 1ULL << 63, sign = 1ULL << (8 * sizeof(T) - 1), size = (u64)bits & (sign - 1);
  if (!infinity) return (u64)(i64)bits ^ middle;
  return size > infinity ? ~0ULL : (u64)bits & sign ? middle - size : middle + size;
}

// One block's bitonic sort of a row. ROOM is a power of 2; the positions break ties, so the sort is stable.
// `order` gets `size` positions, from rank `first` on.
template <int ROOM, class T>
INLINE void sort_row(int *order, i64 first, int size, const T *row, int length, u64 infinity, u64 flip, u64 *keys, int *places) {
  for (int i = threadIdx.x; i < ROOM; i += blockDim.x) {
    keys[i] = i < length ? sort_key(row[i], infinity) ^ flip : ~0ULL;
    places[i] = i;
  }
  __syncthreads();
  for (u32 run = 2; run <= ROOM; run *= 2) {
    for (u32 apart = run / 2; apart > 0; apart /= 2) {
      for (u32 pair = threadIdx.x; pair < ROOM / 2; pair += blockDim.x) {
        const u32 i = 2 * pair - (pair & (apart - 1)), k = i + apart;
        const u64 key = keys[i], next = keys[k];
        const int place = places[i], other = places[k];
        if ((key > next || (key == next && place > other)) != !(i & run)) continue;
        keys[i] = next, keys[k] = key;
        places[i] = other, places[k] = place;
      }
      __syncthreads();
    }
  }
  for (int i = threadIdx.x; i < size; i += blockDim.x) order[i] = first + i < length ? places[first + i] : 0;
  __syncthreads();
}
