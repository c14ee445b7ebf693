// Attention and its gradients, a tile of scores at a time. A block owns some rows, which are queries or, for the
// gradients by keys and values, keys. It sweeps over the tiles of the other side that those rows see. Every sum is
// one thread's or one warp's, in a fixed order.
namespace attention {

// Strides count elements. `column` is only read for a mask or a bias, whose rows are queries and columns keys.
struct View {
  void *at;
  i64 batch, head, row, column;
};

struct Problem {
  View q, k, v, y, dy, dq, dk, dv, stats, mask, bias, dbias, deltas;
  int batch, queries, keys;
  float scale, rate;
  u64 key, tick;
  i64 first_row;
};

constexpr float LARGEST = 3.40282347e38f, LOG2_E = 1.44269504f, LN_2 = 0.693147181f;
INLINE float infinity() { return __uint_as_float(0x7F800000); }
INLINE bool is_finite(float x) { return fabsf(x) <= LARGEST; }

// Four lanes share a row.
INLINE float row_sum(float x) {
  EACH(2) x += __shfl_xor_sync(~0u, x, 1 << l);
  return x;
}
INLINE float row_max(float x) {
  EACH(2) x = fmaxf(x, __shfl_xor_sync(~0u, x, 1 << l));
  return x;
}

// As the op `uniform`.
INLINE float uniform(u64 key, u64 tick, u64 position) {
  u32 a = position, b = position >> 32, c = tick, d = tick >> 32;
  EACH(10) {
    const u64 first = a * 0xD2511F53ULL, second = c * 0xCD9E8D57ULL;
    a = (u32)(second >> 32) ^ b ^ ((u32)key + l * 0x9E3779B9u);
    c = (u32)(first >> 32) ^ d ^ ((u32)(key >> 32) + l * 0xBB67AE85u);
    b = second, d = first;
  }
  return (a >> 8) * 0x1p-24f;
}

template <class Half> struct Format {
  typedef float Element;
  static constexpr u32 EXPONENT = 0x7F800000;
};
template <> struct Format<BF16> {
  typedef u16 Element;
  static constexpr u32 EXPONENT = 0x7F80;
  INLINE float widen(u16 x) { return halves::from_bf16(x); }
  INLINE u32 pack(float low, float high) { return halves::pack_bf16(low, high); }
};
template <> struct Format<F16> {
  typedef u16 Element;
  static constexpr u32 EXPONENT = 0x7C00;
  INLINE float widen(u16 x) { return halves::from_f16(x); }
  INLINE u32 pack(float low, float high) { return halves::pack_f16(low, high); }
};

// attention.c writes C. A warp has 16 of the block's rows, and holds a matrix of them as multiply_add holds its sums:
// item i of a lane is in row `row_of(i)` and column `column_of(i)`.
template <class C> struct Kernel {
  typedef typename C::Half Half;
  typedef typename Format<Half>::Element T;
  static constexpr bool HALVES = sizeof(T) == 2, HIDES = C::MASKED || C::BIASED;
  static constexpr bool COPIES = C::ASYNCHRONOUS && C::ALIGNED;
  static constexpr int VECTOR = 16 / sizeof(T), THREADS = 32 * C::WARPS, ROWS = 16 * C::WARPS, TILE = C::TILE;
  static constexpr int ITEMS = TILE / 2, D = C::PADDED_DEPTH, E = C::PADDED_VALUES;

  // Rows are padded so that those which are read together lie in different banks.
  template <int N> struct Rows {
    T depths[N][D + VECTOR], values[N][E + VECTOR];
  };
  // A query's weights are power(score - top - rest). `top` is infinite if it sees no key.
  struct Query {
    float top, rest, delta;
  };
  struct Shared {
    Rows<ROWS> own;
    Rows<TILE> tiles[2];
    Query queries[2][TILE];
    int votes[C::WARPS];
  };
  static_assert(sizeof(Shared) <= C::SHARED_BYTES, "attention.c counts the bytes");
  INLINE Shared &shared() { return *(Shared *)shared_memory; }

  // A head of queries.
  struct Head {
    int batch, head;
  };
  template <class X = T> INLINE X *row(const View &x, Head h, int row) {
    return (X *)x.at + h.batch * x.batch + h.head * x.head + row * x.row;
  }
  INLINE Head group_of(Head h) { return {h.batch, h.head / C::GROUP}; }

  INLINE int lane() { return threadIdx.x % 32; }
  INLINE int warp_row() { return threadIdx.x / 32 * 16; }
  INLINE int row_of(int i) { return warp_row() + lane() / 4 + i % 4 / 2 * 8; }
  INLINE int column_of(int i) { return i / 4 * 8 + lane() % 4 * 2 + i % 2; }
  INLINE float widen(float x) { return x; }
  INLINE float widen(u16 x) { return Format<Half>::widen(x); }

  // Scores in base 2 save a multiplication each, but a bias near the lowest float would overflow.
  INLINE float power(float x) { return exp2f(C::PLAIN ? x : x * LOG2_E); }

  INLINE bool anyone(int vote) {
    EACH(5) vote |= __shfl_xor_sync(~0u, vote, 1 << l);
    if (lane() == 0) shared().votes[threadIdx.x / 32] = vote;
    __syncthreads();
    EACH(C::WARPS) vote |= shared().votes[l];
    __syncthreads();
    return vote;
  }

  INLINE u32 finite_part(u32 word) {
    constexpr u32 LOW = Format<Half>::EXPONENT, HIGH = LOW << 16;
    if ((word & LOW) == LOW) word &= HALVES ? 0xFFFF0000 : 0;
    return HALVES && (word & HIGH) == HIGH ? word & 0xFFFF : word;
  }

  // Starts to fill shared memory with the rows of `x` from `first` on, or with zeros where `wanted` says so. If it
  // CLEANS, zeros also replace what is not finite, and it gives whether this thread met any.
  template <int WIDTH, bool CLEANS, int N, int PITCH, class Wanted>
  INLINE bool stage(T (&to)[N][PITCH], const View &x, Head h, int first, Wanted wanted) {
    constexpr int PIECES = PITCH / VECTOR - 1;
    bool strays = false;
    _Pragma("unroll 2") for (int piece = threadIdx.x; piece < N * PIECES; piece += THREADS) {
      const int r = piece / PIECES, c = piece % PIECES * VECTOR;
      const bool is_there = c < WIDTH && wanted(first + r);
      const T *from = row(x, h, first + r) + c;
      if constexpr (COPIES && !CLEANS) {
        start_copy(&to[r][c], is_there ? from : x.at, is_there ? 16 : 0);
      } else {
        u32 words[4] = {};
        if constexpr (C::ALIGNED) {
          load<4>(words, (const u32 *)from, is_there);
        } else {
          EACH(VECTOR) if (is_there && c + l < WIDTH) {
            if constexpr (HALVES) words[l / 2] |= (u32)from[l] << l % 2 * 16;
            else words[l] = __float_as_uint(from[l]);
          }
        }
        if (CLEANS) EACH(4) strays |= finite_part(words[l]) != words[l], words[l] = finite_part(words[l]);
        store<4>((u32 *)&to[r][c], words);
      }
    }
    return strays;
  }

  template <int N> INLINE bool stage_keys(Rows<N> &to, const Problem &p, Head h, int first) {
    const auto exists = [&](int key) { return key < p.keys; };
    return stage<C::DEPTH, C::GUARDED>(to.depths, p.k, group_of(h), first, exists) |
           stage<C::VALUES, C::GUARDED>(to.values, p.v, group_of(h), first, exists);
  }

  // The cotangent of a query that sees no key counts for nothing, whatever it is.
  template <int N> INLINE void stage_queries(Rows<N> &to, const Problem &p, Head h, int first) {
    stage<C::DEPTH, C::GUARDED>(to.depths, p.q, h, first, [&](int query) { return query < p.queries; });
    stage<C::VALUES, false>(to.values, p.dy, h, first, [&](int query) {
      return query < p.queries && (!HIDES || *row<float>(p.stats, h, query) != infinity());
    });
  }

  INLINE void await_stages() {
    if constexpr (COPIES) group_copies(), await_copies<0>();
    __syncthreads();
  }

  // Visits each wanted step while the next is on its way.
  template <class Wanted, class Fetch, class Visit> INLINE void sweep(int steps, Wanted wanted, Fetch fetch, Visit visit) {
    ROLLED for (int step = -1, next = 0, side = 0;; step = next++, side ^= 1) {
      while (next < steps && !wanted(next)) next++;
      await_stages();
      if (next < steps) fetch(next, side ^ 1);
      if (step >= 0) visit(step, side);
      if (next >= steps) break;
    }
  }

  // The products of the warp's own rows with those of a tile.
  template <int PITCH> INLINE void compare(float *sums, const T (&own)[ROWS][PITCH], const T (&tile)[TILE][PITCH]) {
    EACH(ITEMS) sums[l] = 0;
    if constexpr (HALVES) {
      constexpr int AT_ONCE = D + E > 256 ? 4 : 8; // or the fragments that are loaded ahead would spill
      _Pragma("unroll AT_ONCE") for (int d = 0; d < PITCH - VECTOR; d += 16) {
        u32 a[4], b[4];
        load_matrices<false>(a, &own[warp_row() + lane() % 16][d + lane() / 16 * 8]);
        EVERY(8, ITEMS) {
          load_matrices<false>(b, &tile[2 * l + lane() / 16 * 8 + lane() % 8][d + (lane() & 8)]);
          multiply_add<Half>(sums + l, a, b);
          multiply_add<Half>(sums + l + 4, a, b + 2);
        }
      }
    } else {
      _Pragma("unroll 2") for (int d = 0; d < PITCH - VECTOR; d += 4) {
        float upper[4], lower[4], b[4];
        load<4>(upper, &own[row_of(0)][d], true);
        load<4>(lower, &own[row_of(2)][d], true);
        UNROLLED for (int n = 0; n < ITEMS / 2; n++) {
          const int i = n / 2 * 4 + n % 2;
          load<4>(b, &tile[column_of(i)][d], true);
          EACH(4) sums[i] = fmaf(upper[l], b[l], sums[i]), sums[i + 2] = fmaf(lower[l], b[l], sums[i + 2]);
        }
      }
    }
  }

  // Adds the rows of a tile to the sums, with those weights.
  template <int PITCH> INLINE void mix(float *sums, const float *weights, const T (&tile)[TILE][PITCH]) {
    constexpr int SUMS = (PITCH - VECTOR) / 2;
    if constexpr (HALVES) {
      UNROLLED for (int i = 0; i < ITEMS; i += 8) {
        u32 a[4], b[4];
        EACH(4) a[l] = Format<Half>::pack(weights[i + 2 * l], weights[i + 2 * l + 1]);
        EVERY(8, SUMS) {
          load_matrices<true>(b, &tile[2 * i + lane() % 16][2 * l + lane() / 16 * 8]);
          multiply_add<Half>(sums + l, a, b);
          multiply_add<Half>(sums + l + 4, a, b + 2);
        }
      }
    } else {
      ROLLED for (int holder = 0; holder < 4; holder++) {
        UNROLLED for (int n = 0; n < ITEMS / 2; n++) {
          const int i = n / 2 * 4 + n % 2;
          const float upper = __shfl_sync(~0u, weights[i], holder, 4), lower = __shfl_sync(~0u, weights[i + 2], holder, 4);
          EVERY(4, SUMS) {
            float b[2];
            load<2>(b, &tile[n / 2 * 8 + holder * 2 + n % 2][column_of(l)], true);
            sums[l] = fmaf(upper, b[0], sums[l]), sums[l + 1] = fmaf(upper, b[1], sums[l + 1]);
            sums[l + 2] = fmaf(lower, b[0], sums[l + 2]), sums[l + 3] = fmaf(lower, b[1], sums[l + 3]);
          }
        }
      }
    }
  }

  // Stores the block's rows. A gradient is 0 where the guards have replaced what it is the gradient `by`.
  template <int WIDTH, int SUMS>
  INLINE void put(const View &x, const View *by, Head h, int first, int end, const float (&sums)[SUMS], float factor) {
    UNROLLED for (int i = 0; i < SUMS; i += 2) {
      const int r = first + row_of(i), c = column_of(i);
      if (r >= end || c >= WIDTH) continue;
      float pair[2] = {sums[i] * factor, sums[i + 1] * factor};
      if (C::GUARDED && by) EACH(2) if (c + l < WIDTH && !is_finite(widen(row(*by, h, r)[c + l]))) pair[l] = 0;
      T *to = row(x, h, r) + c;
      if constexpr (HALVES) {
        const u32 word = Format<Half>::pack(pair[0], pair[1]);
        if (C::ALIGNED) *(u32 *)to = word;
        else EACH(2) if (c + l < WIDTH) to[l] = word >> 16 * l;
      } else {
        if (C::ALIGNED) store<2>(to, pair);
        else EACH(2) if (c + l < WIDTH) to[l] = pair[l];
      }
    }
  }

  // The block's rows by a tile's, of one head.
  template <bool OWNS_KEYS> struct Patch {
    const Problem &p;
    Head h;
    int own, other; // the first of each

    __device__ __forceinline__ int query(int i) const { return OWNS_KEYS ? other + column_of(i) : own + row_of(i); }
    __device__ __forceinline__ int key(int i) const { return OWNS_KEYS ? own + row_of(i) : other + column_of(i); }
    // The warp's share.
    __device__ __forceinline__ int first_query() const { return OWNS_KEYS ? other : own + warp_row(); }
    __device__ __forceinline__ int first_key() const { return OWNS_KEYS ? own + warp_row() : other; }
    static constexpr int QUERIES = OWNS_KEYS ? TILE : 16, KEYS = OWNS_KEYS ? 16 : TILE;

    // By the sizes and `causal` alone.
    __device__ __forceinline__ bool is_empty() const {
      return first_query() >= p.queries || first_key() >= p.keys || (C::CAUSAL && first_key() >= first_query() + QUERIES);
    }
    __device__ __forceinline__ bool is_full() const {
      return !HIDES && first_query() + QUERIES <= p.queries && first_key() + KEYS <= p.keys &&
             (!C::CAUSAL || first_key() + KEYS <= first_query() + 1);
    }

    // The whole block asks.
    __device__ __forceinline__ bool is_wanted() const {
      if (!HIDES) return true;
      bool any = false;
      PARTLY_UNROLLED for (int i = 0; i < ITEMS; i++) any |= sees(p, h, query(i), key(i));
      return anyone(any);
    }

    // Turns products into scores, which are -inf where hidden. Gives a bit for each of the lane's two rows that sees any.
    __device__ __forceinline__ int score(float *s) const {
      EACH(ITEMS) s[l] *= C::PLAIN ? p.scale * LOG2_E : p.scale;
      if (is_full()) return 3;
      int seeing = 0;
      EACH(ITEMS) {
        const bool seen = sees(p, h, query(l), key(l));
        if (C::BIASED && seen) s[l] += bias(p, h, query(l), key(l));
        if (!seen) s[l] = -infinity();
        seeing |= seen << l % 4 / 2;
      }
      return seeing;
    }

    // A bit for each item that dropout keeps.
    __device__ __forceinline__ u32 draw() const {
      u32 kept = 0;
      const i64 head = (p.first_row + h.batch) * C::HEADS + h.head;
      if (C::DROPS) _Pragma("unroll 2") for (int i = 0; i < ITEMS; i++)
        kept |= (u32)(uniform(p.key, p.tick, (head * p.queries + query(i)) * p.keys + key(i)) >= p.rate) << i;
      return kept;
    }
  };

  INLINE float bias(const Problem &p, Head h, int query, int key) {
    return widen(row<typename C::Bias>(p.bias, h, query)[key * p.bias.column]);
  }
  INLINE bool sees(const Problem &p, Head h, int query, int key) {
    return query < p.queries && key < p.keys && (!C::CAUSAL || key <= query) &&
           (!C::MASKED || row<bool>(p.mask, h, query)[key * p.mask.column]) &&
           (!C::BIASED || bias(p, h, query, key) != -infinity());
  }
  INLINE float drop(const Problem &p, float x, u32 kept, int i) {
    if (!C::DROPS) return x;
    const float share = p.rate >= 0 && p.rate <= 1 ? 1 - p.rate : infinity() - infinity();
    return kept >> i & 1 ? x * (1 / share) : 0 * share;
  }

  // The last queries come first, as they see the most.
  INLINE bool find_queries(const Problem &p, u32 block, Head &h, int &first) {
    h = {(int)(block / C::BLOCKS / C::HEADS), (int)(block / C::BLOCKS % C::HEADS)};
    first = (C::BLOCKS - 1 - block % C::BLOCKS) * ROWS;
    return h.batch < p.batch && first < p.queries;
  }
  INLINE int count_key_tiles(const Problem &p, int first) {
    return ((C::CAUSAL && first + ROWS < p.keys ? first + ROWS : p.keys) + TILE - 1) / TILE;
  }

  // What the guards took out of the products reaches the queries that see it.
  INLINE void add_strays(float *y, const Problem &p, Head h, int first) {
    UNROLLED for (int r = 0; r < 4; r += 2) {
      const int query = first + row_of(r);
      float poison = 0;
      ROLLED for (int c = lane() % 4; c < C::DEPTH && query < p.queries; c += 4) poison += 0 * widen(row(p.q, h, query)[c]);
      ROLLED for (int key = 0; key < p.keys; key++) {
        if (!sees(p, h, query, key)) continue;
        ROLLED for (int c = lane() % 4; c < C::DEPTH; c += 4) poison += 0 * widen(row(p.k, group_of(h), key)[c]);
        EACH(E / 2) if ((l & 2) == r && column_of(l) < C::VALUES) {
          const float value = widen(row(p.v, group_of(h), key)[column_of(l)]);
          if (!is_finite(value)) y[l] += value;
        }
      }
      poison = row_sum(poison);
      EACH(E / 2) if ((l & 2) == r) y[l] += poison;
    }
  }

  INLINE void forward(const Problem &p, u32 block) {
    Shared &m = shared();
    Head h;
    int first, seeing = 0;
    if (!find_queries(p, block, h, first)) return;
    bool strays = stage<C::DEPTH, C::GUARDED>(m.own.depths, p.q, h, first, [&](int query) { return query < p.queries; });
    float y[E / 2] = {}, tops[2] = {-LARGEST, -LARGEST}, totals[2] = {};
    sweep(count_key_tiles(p, first), [&](int step) { return Patch<false>{p, h, first, step * TILE}.is_wanted(); },
          [&](int step, int side) { strays |= stage_keys(m.tiles[side], p, h, step * TILE); },
          [&](int step, int side) {
      const Patch<false> patch = {p, h, first, step * TILE};
      if (patch.is_empty()) return;
      const u32 kept = patch.draw();
      float s[ITEMS];
      compare(s, m.own.depths, m.tiles[side].depths);
      seeing |= patch.score(s);
      UNROLLED for (int r = 0; r < 2; r++) {
        float top = tops[r];
        EACH(ITEMS) if (l % 4 / 2 == r) top = fmaxf(top, s[l]);
        top = row_max(top);
        if (top > LARGEST) { // infinite scores tie
          top = LARGEST;
          EACH(ITEMS) if (l % 4 / 2 == r && s[l] > LARGEST) s[l] = LARGEST;
        }
        const float fading = power(tops[r] - top);
        tops[r] = top;
        totals[r] *= fading;
        EACH(E / 2) if (l % 4 / 2 == r) y[l] *= fading;
        EACH(ITEMS) if (l % 4 / 2 == r) s[l] = power(s[l] - top), totals[r] += s[l], s[l] = drop(p, s[l], kept, l);
      }
      mix(y, s, m.tiles[side].values);
    });
    EACH(2) seeing |= __shfl_xor_sync(~0u, seeing, 1 << l), totals[l] = row_sum(totals[l]);
    const float shares[2] = {1 / totals[0], 1 / totals[1]};
    EACH(E / 2) y[l] *= shares[l % 4 / 2];
    if (C::GUARDED && anyone(strays)) add_strays(y, p, h, first);
    EACH(E / 2) if (!(seeing >> l % 4 / 2 & 1)) y[l] = 0;
    put<C::VALUES>(p.y, nullptr, h, first, p.queries, y, 1);
    EACH(2) if (C::KEEPS_STATS && lane() % 4 == 0 && first + row_of(2 * l) < p.queries) {
      float *stats = row<float>(p.stats, h, first + row_of(2 * l));
      const bool blind = !(seeing >> l & 1);
      if (C::PLAIN) stats[0] = blind ? infinity() : (tops[l] + log2f(totals[l])) * LN_2;
      else stats[0] = blind ? infinity() : tops[l], stats[1] = blind ? 0 : logf(totals[l]);
    }
  }

  template <bool WITH_DELTA> INLINE Query recall(const Problem &p, Head h, int query) {
    if (query >= p.queries) return {infinity(), 0, 0};
    const float *stats = row<float>(p.stats, h, query), delta = WITH_DELTA ? *row<float>(p.deltas, h, query) : 0;
    return C::PLAIN ? Query{stats[0] * LOG2_E, 0, delta} : Query{stats[0], stats[1], delta};
  }
  INLINE float weight_of(float score, const Query &q) {
    return power(C::PLAIN ? score - q.top : (score > LARGEST ? LARGEST : score) - q.top - q.rest);
  }
  // Of a score. None passes through a tie of infinities.
  INLINE float gradient_of(float weight, float cotangent, const Query &q) {
    return !C::PLAIN && (weight == 0 || q.top == LARGEST) ? 0 : weight * (cotangent - q.delta);
  }

  // For a block of queries: the weights of a tile, and their cotangents.
  INLINE void weigh(float *weights, float *cotangents, const Patch<false> &patch, const Query *queries, int side) {
    Shared &m = shared();
    const u32 kept = patch.draw();
    compare(weights, m.own.depths, m.tiles[side].depths);
    patch.score(weights);
    compare(cotangents, m.own.values, m.tiles[side].values);
    EACH(ITEMS) weights[l] = weight_of(weights[l], queries[l % 4 / 2]), cotangents[l] = drop(patch.p, cotangents[l], kept, l);
  }

  // It also leaves each query's delta, the weighted mean of its weights' cotangents, for the two kernels below.
  INLINE void by_queries(const Problem &p, u32 block) {
    Shared &m = shared();
    Head h;
    int first;
    if (!find_queries(p, block, h, first)) return;
    stage_queries(m.own, p, h, first);
    Query queries[2];
    EACH(2) {
      const int query = first + row_of(2 * l);
      queries[l] = recall<false>(p, h, query);
      PARTLY_UNROLLED for (int c = lane() % 4; c < C::VALUES; c += 4)
        if (query < p.queries) queries[l].delta = fmaf(widen(row(p.dy, h, query)[c]), widen(row(p.y, h, query)[c]), queries[l].delta);
    }
    // The result tells the deltas, unless the guards have added to it. Then it takes a sweep of their own.
    bool sums_deltas = C::GUARDED && anyone(!is_finite(queries[0].delta + queries[1].delta));
    float dq[D / 2] = {};
    ROLLED for (;; sums_deltas = false) {
      EACH(2) queries[l].delta = sums_deltas ? 0 : row_sum(queries[l].delta);
      sweep(C::BY_Q || sums_deltas ? count_key_tiles(p, first) : 0,
            [&](int step) { return Patch<false>{p, h, first, step * TILE}.is_wanted(); },
            [&](int step, int side) { stage_keys(m.tiles[side], p, h, step * TILE); },
            [&](int step, int side) {
        const Patch<false> patch = {p, h, first, step * TILE};
        if (patch.is_empty()) return;
        float s[ITEMS], ds[ITEMS];
        weigh(s, ds, patch, queries, side);
        if (sums_deltas) {
          EACH(ITEMS) queries[l % 4 / 2].delta = fmaf(s[l], ds[l], queries[l % 4 / 2].delta);
        } else {
          EACH(ITEMS) ds[l] = gradient_of(s[l], ds[l], queries[l % 4 / 2]);
          mix(dq, ds, m.tiles[side].depths);
        }
      });
      if (!sums_deltas) break;
    }
    if (C::BY_Q) put<C::DEPTH>(p.dq, &p.q, h, first, p.queries, dq, p.scale);
    EACH(2) if (lane() % 4 == 0 && first + row_of(2 * l) < p.queries) *row<float>(p.deltas, h, first + row_of(2 * l)) = queries[l].delta;
  }

  // A block sums over all the heads of queries that share its keys.
  INLINE void by_keys(const Problem &p, u32 block) {
    constexpr int GROUPS = C::HEADS / C::GROUP;
    Shared &m = shared();
    const Head group = {(int)(block / C::BLOCKS / GROUPS), (int)(block / C::BLOCKS % GROUPS)};
    const int first = block % C::BLOCKS * ROWS;
    if (group.batch >= p.batch || first >= p.keys) return;
    const int begin = C::CAUSAL ? first : 0, tiles = begin < p.queries ? (p.queries - begin + TILE - 1) / TILE : 0;
    const auto patch_at = [&](int step) {
      return Patch<true>{p, {group.batch, group.head * C::GROUP + step % C::GROUP}, first, begin + step / C::GROUP * TILE};
    };
    stage_keys(m.own, p, patch_at(0).h, first);
    float dk[C::BY_K ? D / 2 : 1] = {}, dv[C::BY_V ? E / 2 : 1] = {};
    sweep(tiles * C::GROUP, [&](int step) { return patch_at(step).is_wanted(); },
          [&](int step, int side) {
      const Patch<true> patch = patch_at(step);
      stage_queries(m.tiles[side], p, patch.h, patch.other);
      for (int i = threadIdx.x; i < TILE; i += THREADS) m.queries[side][i] = recall<true>(p, patch.h, patch.other + i);
    }, [&](int step, int side) {
      const Patch<true> patch = patch_at(step);
      if (patch.is_empty()) return;
      const u32 kept = patch.draw();
      float s[ITEMS], ds[ITEMS];
      compare(s, m.own.depths, m.tiles[side].depths);
      patch.score(s);
      if constexpr (C::BY_K) compare(ds, m.own.values, m.tiles[side].values);
      EACH(ITEMS) {
        const Query &query = m.queries[side][column_of(l)];
        const float weight = weight_of(s[l], query);
        if constexpr (C::BY_K) ds[l] = gradient_of(weight, drop(p, ds[l], kept, l), query);
        s[l] = drop(p, weight, kept, l);
      }
      if constexpr (C::BY_V) mix(dv, s, m.tiles[side].values);
      if constexpr (C::BY_K) mix(dk, ds, m.tiles[side].depths);
    });
    if constexpr (C::BY_K) put<C::DEPTH>(p.dk, &p.k, group, first, p.keys, dk, p.scale);
    if constexpr (C::BY_V) put<C::VALUES>(p.dv, &p.v, group, first, p.keys, dv, 1);
  }

  // A block has one patch of the bias, and sums over the rows and heads that share it.
  INLINE void by_bias(const Problem &p, u32 block) {
    Shared &m = shared();
    const int heads = p.dbias.head ? C::HEADS : 1, matrix = block / C::TILES / C::BLOCKS;
    const int first = block / C::TILES % C::BLOCKS * ROWS, first_key = block % C::TILES * TILE;
    const Head own = {matrix / heads, matrix % heads};
    if ((p.dbias.batch && own.batch >= p.batch) || first >= p.queries || first_key >= p.keys) return;
    const int sharing_heads = C::HEADS / heads, sharing = (p.dbias.batch ? 1 : p.batch) * sharing_heads;
    float sums[ITEMS] = {};
    ROLLED for (int n = 0; n < sharing; n++) {
      const Patch<false> patch = {p, {own.batch + n / sharing_heads, own.head + n % sharing_heads}, first, first_key};
      if (!patch.is_wanted()) continue; // its barriers also end the reads of the trip before
      stage_queries(m.own, p, patch.h, first);
      stage_keys(m.tiles[0], p, patch.h, first_key);
      const Query queries[2] = {recall<true>(p, patch.h, patch.query(0)), recall<true>(p, patch.h, patch.query(2))};
      await_stages();
      if (patch.is_empty()) continue;
      float s[ITEMS], ds[ITEMS];
      weigh(s, ds, patch, queries, 0);
      EACH(ITEMS) sums[l] += gradient_of(s[l], ds[l], queries[l % 4 / 2]);
    }
    EACH(ITEMS) if (first + row_of(l) < p.queries && first_key + column_of(l) < p.keys)
      row<float>(p.dbias, own, first + row_of(l))[first_key + column_of(l)] = sums[l];
  }
};

} // namespace attention
