// Running totals that a block's threads make together, always in one order.
namespace scanning {

enum { THREADS = 256, WARP = 32, OWN = 8 }; // as in scan.c

template <class T> INLINE T least(T x, T y) { return y < x ? y : x; }
template <class T> INLINE T divide_up(T x, T y) { return (x + y - 1) / y; }

// A group is GROUP threads that lie APART, by at most a warp. Gives the sum of their values, and in `before` that of
// the earlier ones'. A group that spans warps meets at barriers.
template <int GROUP, int APART, class T> INLINE T add_up(T value, T &before) {
  before = 0;
  UNROLLED for (int apart = APART; apart < GROUP * APART && apart < WARP; apart *= 2) {
    const T later = trade(value, apart);
    if (threadIdx.x & apart) before = value + before;
    value += later;
  }
  if (GROUP == 1 || GROUP * APART <= WARP) return value;
  enum { PARTS = (GROUP * APART + WARP - 1) / WARP };
  __shared__ T parts[THREADS / WARP][APART];
  const u32 own = threadIdx.x / WARP;
  if (threadIdx.x % WARP < APART) parts[own][threadIdx.x % APART] = value;
  __syncthreads();
  value = 0;
  UNROLLED for (u32 k = 0; k < PARTS; k++) {
    if (k == own % PARTS) before = value + before;
    value += parts[own / PARTS * PARTS + k][threadIdx.x % APART];
  }
  __syncthreads();
  return value;
}

// Each of the rows is cut into `pieces` of `span` terms, and a group takes each piece. Where there are several, a first
// launch leaves their `sums`, and a second that FINISHES starts each from the sums before it.
template <class T, int GROUP, int APART, bool FINISHES, class Count, class Get, class Put>
INLINE void run_totals(u32 block, u32 blocks, Count rows, Count length, u32 pieces, Count span, T *sums, Get get, Put put) {
  const u32 member = threadIdx.x / APART % GROUP, piece = block % pieces, across = THREADS / GROUP;
  const Count begin = piece * span, end = least(begin + span, length);
  ROLLED for (Count first_row = block / pieces * across; first_row < rows; first_row += blocks / pieces * across) {
    const Count row = first_row + (APART == 1 ? threadIdx.x / GROUP : threadIdx.x % APART);
    const bool on = row < rows;
    T carry = 0, before;
    if (!FINISHES) {
      PARTLY_UNROLLED for (Count i = begin + member; on && i < end; i += GROUP) carry += get(row, i);
      carry = add_up<GROUP, APART>(carry, before);
      if (on && member == 0) sums[row * pieces + piece] = carry;
      continue;
    }
    if (pieces > 1) {
      for (u32 k = member; on && k < piece; k += GROUP) carry += sums[row * pieces + k];
      carry = add_up<GROUP, APART>(carry, before);
    }
    ROLLED for (Count first = begin; first < end; first += GROUP * OWN) {
      const Count own = first + member * OWN;
      T terms[OWN], sum = 0;
      EACH(OWN) terms[l] = on && own + l < end ? get(row, own + l) : 0;
      EACH(OWN) sum += terms[l];
      sum = add_up<GROUP, APART>(sum, before);
      T total = GROUP == 1 ? carry : carry + before;
      EACH(OWN) {
        total += terms[l];
        if (on && own + l < end) put(row, own + l, total);
      }
      carry = GROUP == 1 ? total : carry + sum; // so a lone thread adds one by one
    }
  }
}

} // namespace scanning
