#include "tests/end_to_end/random/record.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

const test_tensor *counterpart(const record *got, int call, int position, const char *name) {
    for (int i = got->outputs; position >= got->outputs && i < got->count; i++)
        if (strcmp(got->tensors[call][i].name, name) == 0) position = i;
    return &got->tensors[call][position];
}

static size_t element_bytes(const test_tensor *tensor) {
    const lks_type element = lks_scalar_type(tensor->type.dtype);
    return (size_t)lks_byte_count(&element, NULL);
}

static uint64_t bits_at(const test_tensor *tensor, int64_t at) {
    const size_t bytes = element_bytes(tensor);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor->data + (size_t)at * bytes, bytes);
    return bits;
}

static const char *element_text(lks_arena *arena, const test_tensor *tensor, int64_t at) {
    return lks_format(arena, "%.9g (0x%" PRIx64 ")", test_get(tensor, at), bits_at(tensor, at));
}

static const char *tensor_difference(lks_arena *arena, const test_tensor *got, const test_tensor *wanted) {
    if (!lks_same_type(&got->type, &wanted->type))
        return lks_format(arena, "%s is %s, not %s", got->name, lks_type_text(arena, &got->type),
                          lks_type_text(arena, &wanted->type));
    if (memcmp(got->data, wanted->data, (size_t)got->count * element_bytes(got)) == 0) return NULL;
    int64_t at = 0;
    while (bits_at(got, at) == bits_at(wanted, at)) at++;
    return lks_format(arena, "%s[%" PRId64 "] is %s, not %s", got->name, at, element_text(arena, got, at),
                      element_text(arena, wanted, at));
}

const char *first_difference(lks_arena *arena, const record *got, const record *wanted) {
    if (got->count != wanted->count)
        return lks_format(arena, "there are %d outputs and variables, not %d", got->count, wanted->count);
    for (int call = 0; call < wanted->calls; call++) {
        if (got->failed[call] != wanted->failed[call])
            return lks_format(arena, "call %d does not %s", call + 1, wanted->failed[call] ? "fail" : "pass");
        for (int i = 0; i < wanted->count; i++) {
            const test_tensor *one = &wanted->tensors[call][i];
            const char *difference = tensor_difference(arena, counterpart(got, call, i, one->name), one);
            if (difference) return lks_format(arena, "in call %d, %s", call + 1, difference);
        }
    }
    return NULL;
}

uint64_t hash_of_record(const record *r) {
    uint64_t hash = XXH3_64bits(r->failed, sizeof r->failed);
    for (int call = 0; call < r->calls; call++)
        for (const test_tensor *tensor = r->tensors[call]; tensor < r->tensors[call] + r->count; tensor++)
            hash = XXH3_64bits_withSeed(tensor->data, (size_t)tensor->count * element_bytes(tensor), hash);
    return hash;
}
