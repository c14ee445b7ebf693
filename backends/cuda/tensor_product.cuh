// A tile of a product of half types, by four warps in a square. The constants are as in tensor_product.c.
constexpr int TILE_THREADS = 128, TILE_DEPTH = 32, TILE_STAGES = 4, TILE_MARGIN = 8;

// SIZE rows or columns of a factor in shared memory, in lines that run as they do in global memory. A line's chunks of
// 16 bytes are shuffled, so that eight lines have the same chunk in different banks.
template <int SIZE_, bool ALONG_DEPTH> struct Factor {
  static constexpr int SIZE = SIZE_, LINE = ALONG_DEPTH ? TILE_DEPTH : SIZE, CHUNKS = LINE / 8;
  static constexpr int ACROSS = CHUNKS < 8 ? CHUNKS : 8; // threads that copy one line

  INLINE u32 place(u32 i, u32 k) {
    const u32 line = ALONG_DEPTH ? i : k, item = ALONG_DEPTH ? k : i;
    return line * LINE + (item ^ line / (8 / ACROSS) % ACROSS * 8);
  }
  // Where this thread's chunk number `part` starts.
  INLINE void chunk(int part, u32 &i, u32 &k) {
    const u32 line = threadIdx.x / ACROSS + part / (CHUNKS / ACROSS) * (TILE_THREADS / ACROSS);
    const u32 item = (threadIdx.x % ACROSS + part % (CHUNKS / ACROSS) * ACROSS) * 8;
    i = ALONG_DEPTH ? line : item, k = ALONG_DEPTH ? item : line;
  }
  // Each eight lanes name the corner of a square of 8.
  INLINE void load_squares(u32 *to, const u16 *tile, u32 i, u32 k) {
    const u32 line = threadIdx.x % 8;
    load_matrices<!ALONG_DEPTH>(to, tile + (ALONG_DEPTH ? place(i + line, k) : place(i, k + line)));
  }
};

// Sums the terms from `start` on, a TILE_DEPTH in every `stride`. `fetch` starts to fill a stage with the rows and then
// the columns at some depth; it runs three stages ahead. The sums are left in shared memory, in rows with a margin.
template <class Half, class Rows, class Columns, class Index, class Fetch>
INLINE void multiply_tiles(Index start, Index stride, Index end, Fetch fetch) {
  constexpr int DOWN = Rows::SIZE / 32, ACROSS = Columns::SIZE / 32; // a warp's squares of 16
  constexpr int STAGE = (Rows::SIZE + Columns::SIZE) * TILE_DEPTH, AHEAD = TILE_STAGES - 1;
  const u32 lane = threadIdx.x % 32, odd = lane / 8 % 2 * 8, late = lane / 16 * 8;
  const u32 top = threadIdx.x / 64 * (Rows::SIZE / 2), left = threadIdx.x / 32 % 2 * (Columns::SIZE / 2);
  u16 *const stages = (u16 *)shared_memory;
  float sums[DOWN][2 * ACROSS][4] = {};
  UNROLLED for (int i = 0; i < AHEAD; i++) {
    if (start + i * stride < end) fetch(stages + i * STAGE, start + i * stride);
    group_copies();
  }
  u32 turn = 0;
  ROLLED for (Index deep = start; deep < end; deep += stride, turn++) {
    await_copies<AHEAD - 1>();
    __syncthreads(); // this stage has arrived, and all are done with the one before
    const u16 *const rows = stages + turn % TILE_STAGES * STAGE, *const columns = rows + Rows::SIZE * TILE_DEPTH;
    UNROLLED for (int k = 0; k < TILE_DEPTH; k += 16) {
      u32 a[DOWN][4], b[ACROSS][4];
      EACH(DOWN) Rows::load_squares(a[l], rows, top + 16 * l + odd, k + late);
      EACH(ACROSS) Columns::load_squares(b[l], columns, left + 16 * l + late, k + odd);
      if (k == 0) {
        if (deep + AHEAD * stride < end) fetch(stages + (turn + AHEAD) % TILE_STAGES * STAGE, deep + AHEAD * stride);
        group_copies();
      }
      UNROLLED for (int i = 0; i < DOWN; i++) EACH(2 * ACROSS) multiply_add<Half>(sums[i][l], a[i], b[l / 2] + l % 2 * 2);
    }
  }
  __syncthreads();
  constexpr int PITCH = Columns::SIZE + TILE_MARGIN;
  float *const corner = (float *)shared_memory + (top + lane / 4) * PITCH + left + lane % 4 * 2;
  UNROLLED for (int i = 0; i < 2 * DOWN; i++) EACH(2 * ACROSS) store<2>(corner + 8 * i * PITCH + 8 * l, sums[i / 2][l] + i % 2 * 2);
  __syncthreads();
}
