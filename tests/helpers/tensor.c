#include "tests/helpers/tensor.h"

#include <check.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <xxhash.h>

enum { ALIGNMENT = 64, GUARD_BYTES = 128, GUARD = 0xA5 };

test_tensor test_new_tensor(lks_arena *arena, const char *name, lks_type type, const lks_sizes *sizes) {
    for (int i = 0; i < type.rank; i++) type.dims[i] = lks_fixed(lks_dim_size(type.dims[i], sizes));
    const size_t bytes = (size_t)lks_byte_count(&type, NULL);
    unsigned char *data = LKS_NEW(arena, unsigned char, bytes + ALIGNMENT + GUARD_BYTES + GUARD_BYTES) + GUARD_BYTES;
    data += -(uintptr_t)data % ALIGNMENT;
    memset(data - GUARD_BYTES, GUARD, GUARD_BYTES);
    memset(data + bytes, GUARD, GUARD_BYTES);
    return (test_tensor){.name = name, .type = type, .count = lks_element_count(&type, NULL), .data = data};
}

void test_assert_guards(const test_tensor *tensor) {
    const unsigned char *start = tensor->data, *end = start + lks_byte_count(&tensor->type, NULL);
    for (int i = 0; i < GUARD_BYTES; i++)
        if (start[-1 - i] != GUARD || end[i] != GUARD) ck_abort_msg("something wrote outside %s", tensor->name);
}

static size_t position(const test_tensor *tensor, int64_t at) {
    if (at < 0 || at >= tensor->count) ck_abort_msg("%s has no element %" PRId64, tensor->name, at);
    return (size_t)at;
}

double test_get(const test_tensor *tensor, int64_t at) {
    return lks_get_float(tensor->type.dtype, tensor->data, position(tensor, at));
}

void test_put(const test_tensor *tensor, int64_t at, double number) {
    lks_set_float(tensor->type.dtype, tensor->data, position(tensor, at), number);
}

static void require_count(const test_tensor *tensor, int64_t count) {
    ck_assert_msg(count == tensor->count, "%s has %" PRId64 " elements, not %" PRId64, tensor->name, tensor->count,
                  count);
}

void test_set(const test_tensor *tensor, const double *numbers, int count) {
    require_count(tensor, count);
    for (int i = 0; i < count; i++) test_put(tensor, i, numbers[i]);
}

double test_random(const char *name, int64_t at) {
    return (double)(XXH3_64bits_withSeed(&at, sizeof at, XXH3_64bits(name, strlen(name))) >> 11) * 0x1p-53;
}

void test_fill(const test_tensor *tensor, double low, double high) {
    for (int64_t i = 0; i < tensor->count; i++) {
        const double number = low + (high - low) * test_random(tensor->name, i);
        test_put(tensor, i, lks_is_float(tensor->type.dtype) ? number : floor(number));
    }
}

static void assert_element(const test_tensor *tensor, int64_t at, double wanted, double tolerance) {
    const double got = test_get(tensor, at);
    if (got == wanted || (isnan(got) && isnan(wanted))) return;
    if (lks_is_float(tensor->type.dtype) && isfinite(wanted) && fabs(got - wanted) <= tolerance * (1 + fabs(wanted)))
        return;
    ck_abort_msg("%s[%" PRId64 "] is %.17g, not %.17g", tensor->name, at, got, wanted);
}

void test_assert_close(const test_tensor *got, const test_tensor *wanted, double tolerance) {
    ck_assert_msg(lks_same_type(&got->type, &wanted->type), "%s has the wrong type", got->name);
    for (int64_t i = 0; i < got->count; i++) assert_element(got, i, test_get(wanted, i), tolerance);
    /* A double can't tell large integers apart. */
    if (got->type.dtype == LKS_I64)
        ck_assert_msg(memcmp(got->data, wanted->data, (size_t)got->count * sizeof(int64_t)) == 0,
                      "%s differs in its low bits", got->name);
}

void test_assert_numbers(const test_tensor *got, double tolerance, const double *wanted, int count) {
    require_count(got, count);
    for (int i = 0; i < count; i++) assert_element(got, i, wanted[i], tolerance);
}
