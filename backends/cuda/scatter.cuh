// Scatters of items that are sorted by their ids. Equal ids make a segment, in which the items keep their order, and
// only one thread at a time has a segment's place. A column is L neighbouring elements of a row.
//
//     place(list, column, item)    the address that an item goes to
//     term(list, column, i, to)    evaluates item number i
//     add(total, term)
namespace scattering {

using namespace sorting;

enum { SLICE = 16, STAGE_BYTES = 8192, ENTRIES_EACH = 16 }; // the first is as in scatter.c

// Where the segment ends that holds `first`, or `limit` if that is sooner.
template <class At> INLINE u32 segment_end(At at, u32 first, u32 limit) {
  const u32 id = key_of(at(first));
  u32 end = first + 1, reach = 1;
  for (; reach <= limit - end && key_of(at(end + reach - 1)) == id; reach *= 2) end += reach;
  for (reach /= 2; reach > 0; reach /= 2)
    if (reach <= limit - end && key_of(at(end + reach - 1)) == id) end += reach;
  return end;
}

// Whether a segment goes on at `i`, a multiple of `run`, for the first time.
template <class At> INLINE bool first_goes_on(At at, u32 i, u32 run) {
  const u32 id = key_of(at(i));
  return key_of(at(i - 1)) == id && (i == run || key_of(at(i - run - 1)) != id);
}

// Nothing is stored on the way, so the loads of several terms are under way at once.
template <int L, class T, class Term, class Add> INLINE void add_alone(T *to, bool resumes, u32 first, u32 end, Term term, Add add) {
  T total[L];
  load<L>(total, to, resumes);
  PARTLY_UNROLLED for (u32 i = first; i < end; i++) {
    T next[L];
    term(i, next);
    EACH(L) total[l] = add(total[l], next[l]);
  }
  store<L>(to, total);
}

// The same bits for up to WIDTH columns, from a block: all its threads fetch the terms, and one for each column adds.
template <class T, int L, int WIDTH, class Place, class Term, class Add>
INLINE void add_together(u32 columns, u32 first, u32 end, Place place, Term term, Add add) {
  enum { PACKS = STAGE_BYTES / (L * sizeof(T) < 4 ? 4 : L * sizeof(T)), DEPTH = PACKS / WIDTH };
  __shared__ Pack<T, L> stage[PACKS];
  const u32 column = threadIdx.x % WIDTH;
  const bool adds = threadIdx.x < columns;
  T total[L] = {}, *to = nullptr;
  if (adds) load<L>(total, to = place(column), true);
  ROLLED for (; first < end; first += DEPTH) {
    const u32 count = least<u32>(end - first, DEPTH);
    PARTLY_UNROLLED for (u32 i = threadIdx.x; i < PACKS; i += THREADS) {
      T next[L] = {};
      if (column < columns && i / WIDTH < count) term(column, first + i / WIDTH, next);
      store<L>(stage[i].at, next);
    }
    __syncthreads();
    PARTLY_UNROLLED for (u32 i = 0; i < (adds ? count : 0); i++) EACH(L) total[l] = add(total[l], stage[i * WIDTH + column].at[l]);
    __syncthreads();
  }
  if (adds) store<L>(to, total);
}

// Each of `count` lists has `length` sorted items, for so many columns.
template <class Count> struct Lists {
  const u64 *items;
  u32 stride, length;
  Count count, columns;
};

// Of equal ids, the last one's row stays.
template <class T, int L, class Count, class Place, class Term>
INLINE void set_last(u32 block, u32 blocks, Lists<Count> all, Place place, Term term) {
  ROLLED for (Count at = block * THREADS + threadIdx.x; at < all.count * all.length * all.columns; at += blocks * THREADS) {
    const Count column = at % all.columns, list = at / all.columns / all.length;
    const u32 i = at / all.columns % all.length;
    const u64 *item = all.items + (u64)list * all.stride + i;
    if (i + 1 < all.length && key_of(item[1]) == key_of(*item)) continue;
    T row[L];
    term(list, column, place_of(*item), row);
    store<L>(place(list, column, *item), row);
  }
}

// One level of a tree of sums. Its terms are cut into runs, and a thread adds up what a segment has of a run. If the
// segment begins there, that goes to its place. Otherwise it goes to the run's `sums`, which are the next level's terms,
// or, without those, is left to `finish_segments`. So term i stands at item i * apart, and is there only if the segment
// of that item began at least `back` before it.
template <class T, int L, class Count, class Place, class Term, class Add>
INLINE void add_runs(u32 block, u32 blocks, Lists<Count> all, u32 run, int level, T *sums, Place place, Term term, Add add) {
  u32 apart = 1, back = 0;
  for (int k = 0; k < level; k++) back += apart, apart *= run;
  const u32 count = divide_up(all.length, apart), runs = divide_up(all.stride, run);
  ROLLED for (Count at = block * THREADS + threadIdx.x; at < all.count * count * all.columns; at += blocks * THREADS) {
    const Count column = at % all.columns, list = at / all.columns / count;
    const u32 first = at / all.columns % count, position = first * apart;
    const u64 *items = all.items + (u64)list * all.stride, item = items[position];
    const auto reaches = [&](u32 far) { return far <= position && key_of(items[position - far]) == key_of(item); };
    const bool goes_on = reaches(back + apart);
    if (goes_on ? !sums || first % run : !reaches(back)) continue;
    const u32 end = segment_end([&](u32 i) { return items[i * apart]; }, first, least(first - first % run + run, count));
    T *to = goes_on ? sums + (((u64)list * runs + first / run) * all.columns + column) * L : place(list, column, item);
    add_alone<L>(to, !goes_on, first, end, [&](u32 i, T *next) { term(list, column, level ? i : place_of(items[i]), next); }, add);
  }
}

// What `add_runs` left of each segment, one by one. A block takes WIDTH columns.
template <class T, int L, int WIDTH, class Count, class Place, class Term, class Add>
INLINE void finish_segments(u32 block, u32 blocks, Lists<Count> all, u32 run, Place place, Term term, Add add) {
  const Count slices = divide_up<Count>(all.columns, WIDTH), runs = divide_up(all.length, run);
  ROLLED for (Count at = block; at < all.count * runs * slices; at += blocks) {
    const Count left = at % slices * WIDTH, list = at / slices / runs;
    const u32 first = at / slices % runs * run;
    const auto item = [&](u32 i) { return all.items[(u64)list * all.stride + i]; };
    if (first == 0 || !first_goes_on(item, first, run)) continue;
    add_together<T, L, WIDTH>(least<Count>(all.columns - left, WIDTH), first, segment_end(item, first, all.length),
                              [&](u32 column) { return place(list, left + column, item(first)); },
                              [&](u32 column, u32 i, T *next) { term(list, left + column, place_of(item(i)), next); }, add);
  }
}

// Adds a tile of sorted items, each place's one by one.
template <class T, int L, int WIDTH, class Place, class Term, class Add>
INLINE void add_tile(const u64 *tile, u32 count, u32 columns, Place place, Term term, Add add) {
  enum { RUN = 64 };
  const auto item = [&](u32 i) { return tile[spread(i)]; };
  const auto term_at = [&](u32 column, u32 i, T *next) { term(column, place_of(item(i)), next); };
  ROLLED for (u32 first = threadIdx.x / WIDTH, column = threadIdx.x % WIDTH; first < count; first += THREADS / WIDTH) {
    if (column >= columns || (first > 0 && key_of(item(first - 1)) == key_of(item(first)))) continue;
    const u32 end = segment_end(item, first, least<u32>(first - first % RUN + RUN, count));
    add_alone<L>(place(column, item(first)), true, first, end, [&](u32 i, T *next) { term_at(column, i, next); }, add);
  }
  __syncthreads();
  ROLLED for (u32 first = RUN; first < count; first += RUN)
    if (first_goes_on(item, first, RUN))
      add_together<T, L, WIDTH>(columns, first, segment_end(item, first, count),
                                [&](u32 column) { return place(column, item(first)); }, term_at, add);
  __syncthreads();
}

// A sparse matrix may have any number of entries, so there is no memory to sort them in. Instead a block owns every
// OWNERS-th id, for WIDTH columns. It reads all the ids in order, collects its own, and sorts and adds each full tile.
// Here `place` takes no list, and `term` takes (column, row, entry, to).
template <class T, int L, int WIDTH, u32 OWNERS, class Length, class Id, class Place, class Term, class Add>
INLINE void add_entries(u32 block, u32 rows, u32 all_columns, Length length_of, Id id_of, Place place, Term term, Add add) {
  __shared__ u64 tile[TILE_SPACE];
  __shared__ u32 tile_rows[TILE], tile_entries[TILE];
  __shared__ i64 starts[THREADS + 1];
  const u32 left = block / OWNERS * WIDTH;
  if (left >= all_columns) return;
  int filled = 0;
  ROLLED for (u32 top = 0; top < rows; top += THREADS) {
    i64 start;
    const i64 total = scanning::add_up<THREADS, 1, i64>(top + threadIdx.x < rows ? length_of(top + threadIdx.x) : 0, start);
    starts[threadIdx.x] = start;
    if (threadIdx.x == 0) starts[THREADS] = total;
    __syncthreads();
    ROLLED for (i64 done = 0; done == 0 || done < total; done += THREADS * ENTRIES_EACH) {
      const i64 first = done + threadIdx.x * ENTRIES_EACH;
      u32 row = 0, own_rows[ENTRIES_EACH], entries[ENTRIES_EACH], ids[ENTRIES_EACH], owned = 0;
      for (u32 step = THREADS / 2; step > 0; step /= 2) row += starts[row + step] <= first ? step : 0;
      EACH(ENTRIES_EACH) {
        ROLLED while (first + l < total && starts[row + 1] <= first + l) row++;
        own_rows[l] = top + row, entries[l] = first + l - starts[row];
      }
      EACH(ENTRIES_EACH) ids[l] = first + l < total ? id_of(own_rows[l], entries[l]) : 0;
      int count = 0, before;
      EACH(ENTRIES_EACH) if (first + l < total && ids[l] % OWNERS == block % OWNERS) owned |= 1 << l, count++;
      count = scanning::add_up<THREADS, 1>(count, before);
      const bool ends = top + THREADS >= rows && done + THREADS * ENTRIES_EACH >= total;
      before += filled, filled += count;
      ROLLED for (;; before -= TILE, filled -= TILE) {
        u32 slot = before;
        EACH(ENTRIES_EACH) {
          if (owned >> l & 1 && slot < TILE) tile[spread(slot)] = item_of(ids[l], slot), tile_rows[slot] = own_rows[l], tile_entries[slot] = entries[l];
          slot += owned >> l & 1;
        }
        if (ends ? filled <= 0 : filled < TILE) break;
        sort_first(tile, least<int>(filled, TILE));
        add_tile<T, L, WIDTH>(tile, least<int>(filled, TILE), least<u32>(all_columns - left, WIDTH),
                              [&](u32 column, u64 item) { return place(left + column, item); },
                              [&](u32 column, u32 i, T *next) { term(left + column, tile_rows[i], tile_entries[i], next); }, add);
      }
    }
  }
}

} // namespace scattering
