// A merge sort of rows. An item is a key and its place in the row, so no two are equal, and the sort is stable.
namespace sorting {

using scanning::divide_up;
using scanning::least;

// As in sort.c. A thread's OWN items are neighbours, and a gap after them spreads a warp over the memory's banks.
enum { THREADS = 256, WARP = 32, OWN = 8, TILE = THREADS * OWN, TILE_SPACE = TILE + TILE / OWN };
INLINE u32 spread(u32 i) { return i + i / OWN; }

struct alignas(16) Wide { u64 key, place; };
INLINE u64 item_of(u32 key, u32 place) { return (u64)key << 32 | place; }
INLINE Wide item_of(u64 key, u32 place) { return {key, place}; }
INLINE u32 key_of(u64 item) { return item >> 32; }
INLINE u32 place_of(u64 item) { return (u32)item; }
INLINE u32 place_of(Wide item) { return (u32)item.place; }
INLINE bool precedes(u64 x, u64 y) { return x < y; }
INLINE bool precedes(Wide x, Wide y) { return x.key < y.key || (x.key == y.key && x.place < y.place); }
INLINE u64 pick(bool first, u64 x, u64 y) { return first ? x : y; }
INLINE Wide pick(bool first, Wide x, Wide y) { return {pick(first, x.key, y.key), pick(first, x.place, y.place)}; }
// What fills a gap, and comes after any item. The argument only gives the type.
INLINE u64 padding(u64) { return ~0ULL; }
INLINE Wide padding(Wide) { return {~0ULL, ~0ULL}; }

// Unsigned order is the order of the values, with the two zeros equal, and NaN last. Integers have no `infinity`.
template <class Key, class T> INLINE Key ordered(T bits, Key infinity) {
  const Key middle = (Key)1 << (8 * sizeof(Key) - 1), sign = (Key)1 << (8 * sizeof(T) - 1), size = (Key)bits & (sign - 1);
  if (!infinity) return (Key)bits ^ middle;
  return size > infinity ? ~(Key)0 : (Key)bits & sign ? middle - size : middle + size;
}

// The OWN items from rank `skip` on, of two sorted runs that meet at `middle`.
template <class Item> INLINE void merge(Item *own, const Item *tile, u32 begin, u32 middle, u32 end, u32 skip) {
  u32 low = skip > end - middle ? skip - (end - middle) : 0, high = least(skip, middle - begin);
  while (low < high) {
    const u32 taken = (low + high) / 2;
    if (precedes(tile[spread(middle + skip - 1 - taken)], tile[spread(begin + taken)])) high = taken;
    else low = taken + 1;
  }
  u32 i = begin + low, k = middle + skip - low;
  Item x = padding(Item()), y = x;
  if (i < middle) x = tile[spread(i)];
  if (k < end) y = tile[spread(k)];
  EACH(OWN) {
    const bool second = precedes(y, x);
    own[l] = pick(second, y, x);
    i += !second, k += second;
    Item next = padding(Item());
    if (second ? k < end : i < middle) next = tile[spread(second ? k : i)];
    x = pick(second, x, next), y = pick(second, next, y);
  }
}

// Sorts each ROOM items of the tile, which is a power of 2. It begins and ends with a barrier.
template <int ROOM, class Item> INLINE void sort_tile(Item *tile) {
  const u32 first = threadIdx.x * OWN;
  Item own[OWN];
  __syncthreads();
  EACH(OWN) own[l] = tile[spread(first + l)];
  UNROLLED for (int round = 0; round < (ROOM < OWN ? ROOM : OWN); round++) {
    EACH(OWN - 1) {
      if (l % 2 != round % 2 || (l + 1) % ROOM == 0) continue;
      const Item x = own[l], y = own[l + 1];
      own[l] = pick(precedes(y, x), y, x), own[l + 1] = pick(precedes(y, x), x, y);
    }
  }
  ROLLED for (u32 run = OWN;; run *= 2) {
    EACH(OWN) tile[spread(first + l)] = own[l];
    __syncthreads();
    if (run >= ROOM) return;
    const u32 begin = first & ~(2 * run - 1);
    merge(own, tile, begin, begin + run, begin + 2 * run, first - begin);
    __syncthreads();
  }
}

template <class Item> INLINE void sort_first(Item *tile, u32 count) {
  for (u32 i = count + threadIdx.x; i < TILE; i += THREADS) tile[spread(i)] = padding(Item());
  sort_tile<TILE>(tile);
}

// Makes sorted runs of ROOM items, and puts the first `keep` of each one after another. Short rows share a tile.
template <class Item, int ROOM, class Get, class Put>
INLINE void sort_runs(u32 block, u32 blocks, u64 rows, u32 length, u32 keep, Get get, Put put) {
  __shared__ Item tile[TILE_SPACE];
  const u32 runs = ROOM < TILE ? 1 : divide_up<u32>(length, ROOM), kept = least<u32>(keep, ROOM);
  ROLLED for (u64 first = (u64)block * (TILE / ROOM); first < rows * runs; first += (u64)blocks * (TILE / ROOM)) {
    const u64 first_row = first / runs;
    const u32 run = first % runs;
    EACH(OWN) {
      const u32 i = l * THREADS + threadIdx.x, at = run * ROOM + i % ROOM;
      Item item = padding(Item());
      if (first_row + i / ROOM < rows && at < length) item = get(first_row + i / ROOM, at);
      tile[spread(i)] = item;
    }
    sort_tile<ROOM>(tile);
    for (u32 i = threadIdx.x; i < TILE; i += THREADS)
      if (first_row + i / ROOM < rows && run * ROOM + i % ROOM < length && i % ROOM < kept)
        put(first_row + i / ROOM, run * kept + i % ROOM, tile[spread(i)]);
  }
}

// How many of the first `rank` items of two sorted runs are the first's. A warp tries 32 answers at a time.
template <class Item> INLINE u32 find_cut(const Item *x, u32 x_count, const Item *y, u32 y_count, u32 rank) {
  u32 low = rank > y_count ? rank - y_count : 0, high = least(rank, x_count), before;
  while (low < high) {
    const u32 step = divide_up<u32>(high - low, WARP), taken = low + (threadIdx.x % WARP + 1) * step - 1;
    low += step * scanning::add_up<WARP, 1, u32>(taken < high && precedes(x[taken], y[rank - 1 - taken]), before);
    high = least(high, low + step - 1);
  }
  return low;
}

// Merges pairs of runs. Each stands for `span` items of a row, and holds the first `keep` of those. A block makes a
// tile of the result, so all blocks have as much work, however long the runs are.
template <class Item, class Put>
INLINE void merge_runs(u32 block, u32 blocks, u64 rows, u32 length, u32 keep, u32 span, const Item *runs, u32 stride, Put put) {
  __shared__ Item tile[TILE_SPACE];
  __shared__ u32 cuts[2];
  const u32 kept = least(span, keep), merged = least(2 * span, keep);
  const u32 pairs = divide_up(length, 2 * span), tiles = divide_up<u32>(least(merged, length), TILE);
  ROLLED for (u64 at = block; at < rows * pairs * tiles; at += blocks) {
    const u64 row = at / (pairs * tiles);
    const u32 within = at % (pairs * tiles), pair = within / tiles, begin = within % tiles * TILE;
    const u32 rest = length - 2 * pair * span, x_count = least(rest, kept), y_count = rest > span ? least(rest - span, kept) : 0;
    const u32 end = least(begin + TILE, least(x_count + y_count, merged));
    if (begin >= end) continue;
    const Item *x = runs + row * stride + 2 * pair * kept, *y = x + kept;
    if (threadIdx.x < 2 * WARP) {
      const u32 cut = find_cut(x, x_count, y, y_count, threadIdx.x < WARP ? begin : end);
      if (threadIdx.x % WARP == 0) cuts[threadIdx.x / WARP] = cut;
    }
    __syncthreads();
    const u32 cut = cuts[0], middle = cuts[1] - cut, count = end - begin;
    EACH(OWN) {
      const u32 i = l * THREADS + threadIdx.x;
      if (i < count) tile[spread(i)] = *(i < middle ? x + (cut + i) : y + (begin - cut + i - middle));
    }
    __syncthreads();
    Item own[OWN];
    merge(own, tile, 0, middle, count, threadIdx.x * OWN);
    __syncthreads();
    EACH(OWN) tile[spread(threadIdx.x * OWN + l)] = own[l];
    __syncthreads();
    for (u32 i = threadIdx.x; i < count; i += THREADS) put(row, pair * merged + begin + i, tile[spread(i)]);
  }
}

// Puts the first `keep` items of each `span` of a row, in order and padded. A block reads its span once, and collects
// only what precedes the last of the best so far. It sorts when those fill half of its tile, which soon becomes rare.
template <class Item, class Get, class Put>
INLINE void select(u32 block, u32 blocks, u64 rows, u32 length, u32 keep, u32 span, Get get, Put put) {
  __shared__ Item tile[TILE_SPACE];
  const u32 pieces = divide_up(length, span);
  ROLLED for (u64 at = block; at < rows * pieces; at += blocks) {
    const u64 row = at / pieces;
    const u32 piece = at % pieces, end = least((piece + 1) * span, length);
    Item bound = padding(Item());
    ROLLED for (u32 first = piece * span, filled = 0; first < end; first += TILE / 2) {
      Item own[OWN / 2];
      u32 count = 0, before;
      EACH(OWN / 2) {
        const u32 i = first + l * THREADS + threadIdx.x;
        own[l] = padding(Item());
        if (i < end) own[l] = get(row, i);
      }
      EACH(OWN / 2) count += precedes(own[l], bound);
      count = scanning::add_up<THREADS, 1>(count, before);
      EACH(OWN / 2) if (precedes(own[l], bound)) tile[spread(filled + before++)] = own[l];
      filled += count;
      if (filled <= TILE / 2 && first + TILE / 2 < end) continue;
      sort_first(tile, filled);
      filled = least(filled, keep);
      bound = tile[spread(keep - 1)];
    }
    for (u32 i = threadIdx.x; i < keep; i += THREADS) put(row, piece * keep + i, tile[spread(i)]);
  }
}

} // namespace sorting
