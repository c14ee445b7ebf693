/* Element types, and single elements in memory. */
#ifndef LKS_SUPPORT_DTYPE_H
#define LKS_SUPPORT_DTYPE_H

#include "lockstep_types.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LKS_DTYPE_COUNT = LKS_F64 + 1 };

const char *lks_dtype_text(lks_dtype dtype);
bool lks_dtype_parse(const char *text, size_t length, lks_dtype *dtype);
size_t lks_dtype_bytes(lks_dtype dtype);

static inline bool lks_is_float(lks_dtype dtype) {
    return dtype >= LKS_F16;
}
static inline bool lks_is_half(lks_dtype dtype) {
    return dtype == LKS_F16 || dtype == LKS_BF16;
}
static inline bool lks_is_integer(lks_dtype dtype) {
    return dtype >= LKS_U8 && dtype <= LKS_I64;
}

/* Element `at` of an array, converted as the `cast` op converts: to the nearest float, ties to even (to a half type
 * by way of f32); from a float to an integer toward zero, saturating, NaN as 0; between integers wrapping; to bool
 * by comparing with zero. */
double lks_get_float(lks_dtype dtype, const void *data, size_t at);
int64_t lks_get_integer(lks_dtype dtype, const void *data, size_t at);
void lks_set_float(lks_dtype dtype, void *data, size_t at, double value);
void lks_set_integer(lks_dtype dtype, void *data, size_t at, int64_t value);

#endif
