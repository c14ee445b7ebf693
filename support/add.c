#include "support/add.h"

#include <stdint.h>
#include <string.h>

/* In vectors, which a compiler would not dare by itself for arrays that may be the same. */
#define DEFINE_ADD(name, type)                                                \
    static void name(char *sum, const char *a, const char *b, size_t count) { \
        __attribute__((vector_size(16))) type x = {0}, y = {0};               \
        size_t left = count * sizeof(type);                                   \
        for (; left >= sizeof x; left -= sizeof x) {                          \
            memcpy(&x, a, sizeof x), memcpy(&y, b, sizeof x);                 \
            x += y;                                                           \
            memcpy(sum, &x, sizeof x);                                        \
            sum += sizeof x, a += sizeof x, b += sizeof x;                    \
        }                                                                     \
        if (left == 0) return;                                                \
        memcpy(&x, a, left), memcpy(&y, b, left);                             \
        x += y;                                                               \
        memcpy(sum, &x, left);                                                \
    }

DEFINE_ADD(add_bytes, uint8_t)
DEFINE_ADD(add_i32, uint32_t)
DEFINE_ADD(add_i64, uint64_t)
DEFINE_ADD(add_f32, float)
DEFINE_ADD(add_f64, double)

void lks_add_arrays(lks_dtype dtype, void *sum, const void *a, const void *b, size_t count) {
    switch (dtype) {
    case LKS_I32: add_i32(sum, a, b, count); break;
    case LKS_I64: add_i64(sum, a, b, count); break;
    case LKS_F32: add_f32(sum, a, b, count); break;
    case LKS_F64: add_f64(sum, a, b, count); break;
    default: add_bytes(sum, a, b, count);
    }
}
