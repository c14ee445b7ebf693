#include "support/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *text;
    size_t bytes;
} dtypes[LKS_DTYPE_COUNT] = {{"bool", 1}, {"u8", 1},   {"i32", 4}, {"i64", 8},
                             {"f16", 2},  {"bf16", 2}, {"f32", 4}, {"f64", 8}};

const char *lks_dtype_text(lks_dtype dtype) {
    return dtypes[dtype].text;
}

size_t lks_dtype_bytes(lks_dtype dtype) {
    return dtypes[dtype].bytes;
}

bool lks_dtype_parse(const char *text, size_t length, lks_dtype *dtype) {
    for (int i = 0; i < LKS_DTYPE_COUNT; i++) {
        if (strlen(dtypes[i].text) != length || memcmp(dtypes[i].text, text, length) != 0) continue;
        *dtype = (lks_dtype)i;
        return true;
    }
    return false;
}

typedef union {
    float number;
    uint32_t bits;
} word;

static float from_f16(uint16_t bits) {
    const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    float size = ldexpf((float)(exponent ? fraction + 1024 : fraction), (exponent ? exponent : 1) - 25);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static uint16_t to_f16(float number) {
    const unsigned sign = signbit(number) ? 0x8000 : 0;
    const float size = fabsf(number);
    if (isnan(size)) return (uint16_t)(sign | 0x7E00);
    if (size >= 65520.0F) return (uint16_t)(sign | 0x7C00);
    const int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
    /* The leading one, and a carry out of the fraction, both add to the exponent field. */
    return (uint16_t)(sign | (((unsigned)(exponent + 14) << 10) + (unsigned)nearbyintf(ldexpf(size, 10 - exponent))));
}

static uint16_t to_bf16(float number) {
    const uint32_t bits = (word){.number = number}.bits;
    return (uint16_t)(isnan(number) ? (bits >> 16) | 0x40 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

static int64_t saturate(double value, int64_t low, int64_t high) {
    if (isnan(value)) return 0;
    if (value <= (double)low) return low;
    return value >= (double)high ? high : (int64_t)value;
}

double lks_get_float(lks_dtype dtype, const void *data, size_t at) {
    switch (dtype) {
    case LKS_F16: return from_f16(((const uint16_t *)data)[at]);
    case LKS_BF16: return (word){.bits = (uint32_t)((const uint16_t *)data)[at] << 16}.number;
    case LKS_F32: return ((const float *)data)[at];
    case LKS_F64: return ((const double *)data)[at];
    case LKS_I64: return (double)((const int64_t *)data)[at];
    case LKS_I32: return ((const int32_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
    }
}

int64_t lks_get_integer(lks_dtype dtype, const void *data, size_t at) {
    if (dtype == LKS_I64) return ((const int64_t *)data)[at];
    return saturate(lks_get_float(dtype, data, at), INT64_MIN, INT64_MAX);
}

void lks_set_float(lks_dtype dtype, void *data, size_t at, double value) {
    switch (dtype) {
    case LKS_BOOL: ((uint8_t *)data)[at] = value != 0; break;
    case LKS_U8: ((uint8_t *)data)[at] = (uint8_t)saturate(value, 0, UINT8_MAX); break;
    case LKS_I32: ((int32_t *)data)[at] = (int32_t)saturate(value, INT32_MIN, INT32_MAX); break;
    case LKS_I64: ((int64_t *)data)[at] = saturate(value, INT64_MIN, INT64_MAX); break;
    case LKS_F16: ((uint16_t *)data)[at] = to_f16((float)value); break;
    case LKS_BF16: ((uint16_t *)data)[at] = to_bf16((float)value); break;
    case LKS_F32: ((float *)data)[at] = (float)value; break;
    case LKS_F64: ((double *)data)[at] = value; break;
    }
}

void lks_set_integer(lks_dtype dtype, void *data, size_t at, int64_t value) {
    switch (dtype) {
    case LKS_U8: ((uint8_t *)data)[at] = (uint8_t)value; break;
    case LKS_I32: ((int32_t *)data)[at] = (int32_t)(uint32_t)value; break;
    case LKS_I64: ((int64_t *)data)[at] = value; break;
    case LKS_F64: ((double *)data)[at] = (double)value; break;
    default: lks_set_float(dtype, data, at, (float)value); break;
    }
}
