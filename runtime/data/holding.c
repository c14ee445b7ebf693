#include "runtime/data/holding.h"

#include "runtime/data/spill.h"

#include <string.h>

lks_holding *lks_hold(lks_dataset *set, void (*release)(void *resource)) {
    lks_holding *holding = LKS_NEW(&set->arena, lks_holding, 1);
    *holding = (lks_holding){.next = set->holdings, .release = release};
    set->holdings = holding;
    return holding;
}

void lks_drop(lks_holding *holding) {
    if (!holding || !holding->resource) return;
    holding->release(holding->resource);
    holding->resource = NULL;
}

void lks_drop_since(lks_dataset *set, const lks_holding *mark) {
    for (; set->holdings != mark; set->holdings = set->holdings->next) lks_drop(set->holdings);
}

static void release_spill(void *spill) {
    lks_spill_release(spill);
}

char *lks_buffer_reserve(lks_buffer *buffer, size_t more) {
    if (buffer->bytes && more <= buffer->capacity - buffer->size) return buffer->bytes + buffer->size;
    if (!buffer->holding) buffer->holding = lks_hold(buffer->set, release_spill);
    if (!buffer->holding->resource) buffer->holding->resource = LKS_NEW(&buffer->set->arena, lks_spill, 1);
    lks_spill *spill = buffer->holding->resource;
    const size_t capacity = 2 * buffer->size + more + 64;
    if (more > PTRDIFF_MAX / 4 || !lks_spill_grow(spill, capacity, buffer->size))
        lks_raise(&buffer->set->arena, LKS_NO_MEMORY,
                  "out of memory after %zu bytes of data; for more than memory holds, set TMPDIR to a folder with room",
                  buffer->size);
    buffer->bytes = spill->bytes;
    buffer->capacity = capacity;
    return buffer->bytes + buffer->size;
}

void lks_buffer_append(lks_buffer *buffer, const void *bytes, size_t size) {
    memcpy(lks_buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

void *lks_bulk(lks_dataset *set, size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes)) bytes = SIZE_MAX;
    lks_buffer buffer = {.set = set};
    char *start = lks_buffer_reserve(&buffer, bytes);
    const lks_spill *spill = buffer.holding->resource;
    return spill->mapped ? start : memset(start, 0, bytes);
}
