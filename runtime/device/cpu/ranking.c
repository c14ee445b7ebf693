/* The row is read once. An item is kept only if its key is below the last of the best so far, which few are, so most
 * blocks cost only a vectorised comparison. Selection and sorting go by the keys' digits, so no input makes them slow.
 */
#include "runtime/device/cpu/ranking.h"

#include <string.h>

/* Chosen, not tuned. */
enum { BLOCK = 64, FEW = 24 /* items, which are sorted by insertion */, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

#define INLINE static inline __attribute__((always_inline))

INLINE int32_t float_key(int32_t bits, int32_t infinity) {
    const int32_t size = bits & INT32_MAX, sign = -(bits < 0);
    return size > infinity ? INT32_MAX : (size ^ sign) - sign;
}

INLINE bool is_narrow(lks_dtype dtype) {
    return dtype != LKS_I64 && dtype != LKS_F64;
}

INLINE int64_t position_at(lks_sort_row row, int64_t turn) {
    return row.backward ? row.end - 1 - turn : row.begin + turn;
}

INLINE int32_t narrow_key(lks_dtype dtype, const void *data, int64_t at) {
    if (dtype == LKS_BOOL || dtype == LKS_U8) return ((const uint8_t *)data)[at];
    if (dtype == LKS_F16 || dtype == LKS_BF16)
        return float_key((int32_t)((uint32_t)((const uint16_t *)data)[at] << 16),
                         dtype == LKS_F16 ? 0x7C000000 : 0x7F800000);
    int32_t bits = 0;
    memcpy(&bits, (const char *)data + at * 4, sizeof bits);
    return dtype == LKS_F32 ? float_key(bits, 0x7F800000) : bits;
}

INLINE int64_t key_at(lks_dtype dtype, const void *data, int64_t at) {
    if (is_narrow(dtype)) return narrow_key(dtype, data, at);
    int64_t bits = 0;
    memcpy(&bits, (const char *)data + at * 8, sizeof bits);
    if (dtype == LKS_I64) return bits;
    const int64_t size = bits & INT64_MAX, sign = -(bits < 0);
    return size > INT64_C(0x7FF) << 52 ? INT64_MAX : (size ^ sign) - sign;
}

/* Baseline vectors can't compare 8 bytes, so wide keys are tested one by one anyway. */
INLINE bool may_hold_key_below(lks_dtype dtype, const void *data, int64_t first, int32_t flip, int64_t bound) {
    if (!is_narrow(dtype)) return true;
    int32_t any = 0;
    for (int i = 0; i < BLOCK; i++) any |= -((narrow_key(dtype, data, first + i) ^ flip) < (int32_t)bound);
    return any;
}

INLINE void insert(lks_sort_item *sorted, int64_t count, lks_sort_item item) {
    for (; count > 0 && item.key < sorted[count - 1].key; count--) sorted[count] = sorted[count - 1];
    sorted[count] = item;
}

/* The keys' distances from the least of them have so many bits. */
typedef struct {
    uint64_t least;
    int bits;
} key_range;

static key_range range_of(const lks_sort_item *items, int64_t count) {
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        least = items[i].key < least ? items[i].key : least;
        most = items[i].key > most ? items[i].key : most;
    }
    return (key_range){(uint64_t)least, least == most ? 0 : 64 - __builtin_clzll((uint64_t)most - (uint64_t)least)};
}

INLINE unsigned digit_of(lks_sort_item item, key_range range, int shift) {
    return (unsigned)(((uint64_t)item.key - range.least) >> shift) % DIGITS;
}

static void count_digits(const lks_sort_item *items, int64_t count, key_range range, int shift, uint32_t *counts) {
    memset(counts, 0, DIGITS * sizeof *counts);
    for (int64_t i = 0; i < count; i++) counts[digit_of(items[i], range, shift)]++;
}

/* Gives the array that holds the result. */
static const lks_sort_item *sort(lks_sort_item *items, int64_t count, lks_sort_item *spare) {
    if (count <= FEW) {
        for (int64_t i = 1; i < count; i++) insert(items, i, items[i]);
        return items;
    }
    const key_range range = range_of(items, count);
    for (int shift = 0; shift < range.bits; shift += DIGIT_BITS) {
        uint32_t places[DIGITS];
        count_digits(items, count, range, shift, places);
        if (places[digit_of(items[0], range, shift)] == count) continue;
        for (uint32_t digit = 0, before = 0; digit < DIGITS; digit++) {
            before += places[digit];
            places[digit] = before - places[digit];
        }
        for (int64_t i = 0; i < count; i++) spare[places[digit_of(items[i], range, shift)]++] = items[i];
        lks_sort_item *dealt = spare;
        spare = items;
        items = dealt;
    }
    return items;
}

/* The item of some rank has this key, and so many earlier items have it too. */
typedef struct {
    int64_t key, ties;
} boundary;

static boundary find_rank(const lks_sort_item *items, int64_t count, int64_t rank, lks_sort_item *spare) {
    for (key_range range = range_of(items, count); range.bits > 0; range = range_of(items, count)) {
        const int shift = range.bits > DIGIT_BITS ? range.bits - DIGIT_BITS : 0;
        uint32_t counts[DIGITS];
        count_digits(items, count, range, shift, counts);
        unsigned digit = 0;
        while (rank >= counts[digit]) rank -= counts[digit++];
        const int64_t before = count;
        count = 0;
        for (int64_t i = 0; i < before; i++) {
            const lks_sort_item item = spare[count] = items[i];
            count += digit_of(item, range, shift) == digit;
        }
        items = spare;
    }
    return (boundary){items->key, rank};
}

/* Keeps the items up to and with that rank, or else those after it, in the order that they had. Gives its key. */
static int64_t cut(lks_sort_item *items, int64_t count, int64_t rank, bool keeps_lower, lks_sort_item *spare) {
    boundary last = find_rank(items, count, rank, spare);
    for (int64_t i = 0, kept = 0; i < count; i++) {
        const lks_sort_item item = items[kept] = items[i];
        const bool is_lower = (item.key < last.key) | ((item.key == last.key) & (last.ties >= 0));
        last.ties -= item.key == last.key;
        kept += is_lower == keeps_lower;
    }
    return last.key;
}

/* Leaves the first `wanted` of the order in `items`: sorted if they are few, and else as they came. */
INLINE void collect(lks_dtype dtype, lks_sort_row row, int64_t wanted, lks_sort_item *items, lks_sort_item *spare) {
    const int64_t length = row.end - row.begin, step = row.backward ? -1 : 1;
    const int32_t flip = -(int32_t)row.descends;
    int64_t at = position_at(row, 0);
    for (int64_t i = 0; i < wanted; i++, at += step) items[i] = (lks_sort_item){key_at(dtype, row.data, at) ^ flip, at};
    if (wanted == length) return;
    int64_t count = wanted, bound = (wanted <= FEW ? sort(items, count, spare)[count - 1].key
                                                   : find_rank(items, count, count - 1, spare).key);
    for (int64_t left = length - wanted; left > 0; left -= BLOCK, at += step * BLOCK) {
        if (left >= BLOCK && !may_hold_key_below(dtype, row.data, row.backward ? at + 1 - BLOCK : at, flip, bound))
            continue;
        for (int64_t i = 0; i < BLOCK && i < left; i++) {
            const lks_sort_item item = {key_at(dtype, row.data, at + step * i) ^ flip, at + step * i};
            if (wanted > FEW) {
                items[count] = item;
                count += item.key < bound;
            } else if (item.key < bound) {
                insert(items, wanted - 1, item);
                bound = items[wanted - 1].key;
            }
        }
        if (count < 2 * wanted + DIGITS) continue;
        bound = cut(items, count, wanted - 1, true, spare);
        count = wanted;
    }
    if (count > wanted) cut(items, count, wanted - 1, true, spare);
}

/* A short row is sorted with no branch on its keys: an item's rank is the count of smaller ones. */
INLINE void rank_by_counting(lks_dtype dtype, lks_sort_row row, lks_sort_item *items) {
    typedef int32_t quad __attribute__((vector_size(16)));
    enum { LANES = 16 };
    const int length = (int)(row.end - row.begin);
    int32_t keys[BLOCK] = {0};
    uint8_t ties[BLOCK] = {0};
    for (int i = 0; i < length; i++)
        keys[i] = narrow_key(dtype, row.data, position_at(row, i)) ^ -(int32_t)row.descends;
    for (int first = 0; first < length; first += LANES) {
        quad own[LANES / 4], counts[LANES / 4] = {{0}};
        memcpy(own, keys + first, sizeof own);
        for (int other = 0; other < length; other++)
#pragma GCC unroll 4
            for (int i = 0; i < LANES / 4; i++) counts[i] -= keys[other] < own[i];
        int32_t smaller[LANES];
        memcpy(smaller, counts, sizeof smaller);
        for (int i = 0; i < LANES && first + i < length; i++)
            items[smaller[i] + ties[smaller[i]]++] = (lks_sort_item){keys[first + i], position_at(row, first + i)};
    }
}

INLINE const lks_sort_item *rank_row(lks_dtype dtype, lks_sort_row row, int64_t first, int64_t end,
                                     lks_sort_item *room) {
    if (is_narrow(dtype) && row.end - row.begin <= BLOCK) {
        rank_by_counting(dtype, row, room);
        return room + first;
    }
    lks_sort_item *spare = room + (row.end - row.begin);
    collect(dtype, row, end, room, spare);
    if (first == 0 || end <= FEW) return sort(room, end, spare) + first;
    cut(room, end, first - 1, false, spare);
    return sort(room, end - first, spare);
}

/* Each type has its own copy of the loops. */
const lks_sort_item *lks_rank(const lks_sort_row *row, int64_t first, int64_t end, lks_sort_item *room) {
    switch (row->dtype) {
    case LKS_BOOL:
    case LKS_U8: return rank_row(LKS_U8, *row, first, end, room);
    case LKS_I32: return rank_row(LKS_I32, *row, first, end, room);
    case LKS_I64: return rank_row(LKS_I64, *row, first, end, room);
    case LKS_F16: return rank_row(LKS_F16, *row, first, end, room);
    case LKS_BF16: return rank_row(LKS_BF16, *row, first, end, room);
    case LKS_F32: return rank_row(LKS_F32, *row, first, end, room);
    default: return rank_row(LKS_F64, *row, first, end, room);
    }
}
