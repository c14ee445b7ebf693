#include "data/array.h"

#include "data/input_file.h"
#include "data/number.h"
#include "support/float_mode.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum { CHUNK = 4096 }; /* elements that are read from a mapped file at a time */

size_t lks_array_element_bytes(const lks_array *array) {
    return array->is_text ? sizeof(const char *) : lks_dtype_bytes(array->dtype);
}

int64_t lks_array_unit(const lks_array *array) {
    int64_t count = 1;
    for (int axis = array->layout == LKS_DENSE ? 1 : 2; axis < array->rank; axis++) count *= array->shape[axis];
    return count;
}

int64_t lks_array_count(const lks_array *array) {
    if (array->rank == 0) return 1;
    return (array->layout == LKS_DENSE ? array->shape[0] : array->offsets[array->shape[0]]) * lks_array_unit(array);
}

bool lks_holds_one_value(const lks_array *form) {
    for (int axis = 1; axis < form->rank; axis++)
        if (form->shape[axis] != 1) return false;
    return form->layout == LKS_DENSE;
}

lks_array_label lks_array_describe(const lks_array *array) {
    static const char *const layouts[] = {[LKS_DENSE] = "", [LKS_RAGGED] = "ragged ", [LKS_SPARSE] = "sparse "};
    lks_array_label label;
    char *at = label.text, *const end = at + sizeof label.text;
    at += snprintf(at, sizeof label.text, "%s%s", layouts[array->layout],
                   array->is_text ? "str" : lks_dtype_text(array->dtype));
    for (int axis = 0; axis < array->rank; axis++) {
        char size[21] = "?";
        if (array->shape[axis] >= 0) snprintf(size, sizeof size, "%" PRId64, array->shape[axis]);
        at += snprintf(at, (size_t)(end - at), "%s%s%s", axis ? ", " : "[", size, axis + 1 == array->rank ? "]" : "");
    }
    return label;
}

static bool always_fits(lks_dtype from, lks_dtype to) {
    if (from == to) return true;
    if (!lks_is_float(to)) return from < to;
    if (to == LKS_F16) return from <= LKS_U8;
    return from < to;
}

static int64_t row_of(const lks_array *array, int64_t element) {
    const int64_t item = element / lks_array_unit(array);
    if (array->layout == LKS_DENSE) return item;
    int64_t row = 0;
    while (array->offsets[row + 1] <= item) row++;
    return row;
}

bool lks_array_is_mapped(const lks_array *array) {
    return lks_input_file_is_mapped(array->origin);
}

lks_status lks_array_confirm(const lks_array *array, lks_error *err) {
    for (int i = 0; i < lks_array_shard_count(array); i++)
        if (lks_array_is_mapped(lks_array_shard(array, i)))
            LKS_TRY(lks_input_file_check(lks_array_shard(array, i)->origin, err));
    return LKS_OK;
}

lks_status lks_array_read(const lks_array *array, int64_t first, int64_t count, lks_dtype dtype, void *out,
                          lks_error *err) {
    if (count == 0) return LKS_OK;
    const size_t size = lks_dtype_bytes(array->dtype), total = (size_t)count;
    const char *in = (const char *)array->values + (size_t)first * size;
    if (!lks_array_is_mapped(array)) {
        lks_convert(dtype, out, array->dtype, in, total);
        return LKS_OK;
    }
    if (dtype == array->dtype) LKS_TRY(lks_input_file_copy(out, array->origin, in, total * size, err));
    for (size_t at = 0; dtype != array->dtype && at < total; at += CHUNK) {
        int64_t chunk[CHUNK];
        const size_t part = total - at < CHUNK ? total - at : CHUNK;
        LKS_TRY(lks_input_file_copy(chunk, array->origin, in + at * size, part * size, err));
        lks_convert(dtype, (char *)out + at * lks_dtype_bytes(dtype), array->dtype, chunk, part);
    }
    return lks_input_file_check(array->origin, err);
}

uint64_t lks_array_digest(const lks_array *array, uint64_t seed) {
    uint64_t part[1024];
    const int64_t count = lks_array_count(array), most = (int64_t)(sizeof part / lks_dtype_bytes(array->dtype));
    for (int64_t first = 0; first < count; first += most) {
        const int64_t taken = count - first < most ? count - first : most;
        if (lks_array_read(array, first, taken, array->dtype, part, NULL) != LKS_OK) return 0;
        seed = XXH3_64bits_withSeed(part, (size_t)taken * lks_dtype_bytes(array->dtype), seed);
    }
    return seed;
}

lks_status lks_array_check_values(const lks_array *array, lks_dtype dtype, lks_error *err) {
    if (array->is_text || always_fits(array->dtype, dtype)) return LKS_OK;
    const int64_t count = lks_array_count(array);
    int64_t chunk[CHUNK];
    for (int64_t at = 0; at < count; at++) {
        if (at % CHUNK == 0)
            LKS_TRY(lks_array_read(array, at, count - at < CHUNK ? count - at : CHUNK, array->dtype, chunk, err));
        const lks_number number = lks_get_number(array->dtype, chunk, (size_t)(at % CHUNK));
        if (lks_number_fits(number, dtype)) continue;
        char row[64] = "";
        if (array->rank > 0) snprintf(row, sizeof row, "row %" PRId64 " (from 0) of ", row_of(array, at));
        return lks_fail(err, LKS_INVALID, "%s'%s' holds %s, but %s; mend the value or declare another type", row,
                        array->name ? array->name : "the array", lks_format_number(number, array->dtype).text,
                        lks_dtype_limits(dtype));
    }
    return LKS_OK;
}

/* The inner loop's fixed length lets compilers vectorise it at -O2. */
#define CONVERTER(name, to, from)                                                                 \
    static void name(void *restrict out, const void *restrict in, size_t count) {                 \
        size_t at = 0;                                                                            \
        for (; count - at >= 16; at += 16)                                                        \
            for (size_t i = 0; i < 16; i++) ((to *)out)[at + i] = (to)((const from *)in)[at + i]; \
        for (; at < count; at++) ((to *)out)[at] = (to)((const from *)in)[at];                    \
    }
CONVERTER(f32_from_u8, float, uint8_t)
CONVERTER(f32_from_f64, float, double)
CONVERTER(i32_from_u8, int32_t, uint8_t)
CONVERTER(i32_from_i64, int32_t, int64_t)

static void (*const converters[LKS_DTYPE_COUNT][LKS_DTYPE_COUNT])(void *, const void *, size_t) = {
    [LKS_F32] = {[LKS_U8] = f32_from_u8, [LKS_F64] = f32_from_f64},
    [LKS_I32] = {[LKS_U8] = i32_from_u8, [LKS_I64] = i32_from_i64},
};

void lks_convert(lks_dtype to, void *out, lks_dtype from, const void *in, size_t count) {
    if (count == 0) return;
    const uint32_t mode = lks_enter_ieee_mode();
    if (to == from)
        memcpy(out, in, count * lks_dtype_bytes(to));
    else if (converters[to][from])
        converters[to][from](out, in, count);
    else
        for (size_t at = 0; at < count; at++) lks_set_number(to, out, at, lks_get_number(from, in, at));
    lks_leave_ieee_mode(mode);
}
