/* Philox4x32-10. Each word sits in the low half of an i64, where one multiplication gives both halves of a product.
 * The high halves are left dirty, and cleared only on the way into a multiplication. */
#include "backends/kernel/arithmetic.h"
#include "backends/kernel/notation.h"

static lks_expr low_half(lks_exprs *pool, lks_expr x) {
    return BINARY(AND, x, I64(UINT32_MAX));
}

static lks_expr high_half(lks_exprs *pool, lks_expr x) {
    return BINARY(SHR, x, I64(32));
}

lks_expr lks_uniform_at(lks_exprs *pool, lks_expr key, lks_expr tick, lks_expr position) {
    const bool is_short = position->low >= 0 && position->high <= UINT32_MAX;
    lks_expr words[4] = {position, is_short ? I64(0) : high_half(pool, position), tick, high_half(pool, tick)};
    for (int64_t round = 0; round < 10; round++) {
        const lks_expr first = BINARY(MUL, low_half(pool, words[0]), I64(0xD2511F53));
        const lks_expr second = BINARY(MUL, low_half(pool, words[2]), I64(0xCD9E8D57));
        const lks_expr key_low = BINARY(ADD, key, I64(round * 0x9E3779B9));
        const lks_expr key_high = BINARY(ADD, high_half(pool, key), I64(round * 0xBB67AE85));
        words[0] = BINARY(XOR, high_half(pool, second), BINARY(XOR, words[1], key_low));
        words[2] = BINARY(XOR, high_half(pool, first), BINARY(XOR, words[3], key_high));
        words[1] = second;
        words[3] = first;
    }
    return BINARY(MUL, CAST(BINARY(SHR, CAST(words[0], I32), I32(8)), F32), F32(0x1p-24));
}
