#include "runtime/data/holding.h"

#include <stdlib.h>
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

char *lks_buffer_reserve(lks_buffer *buffer, size_t more) {
    if (buffer->bytes && more <= buffer->capacity - buffer->size) return buffer->bytes + buffer->size;
    if (!buffer->holding) buffer->holding = lks_hold(buffer->set, free);
    const size_t capacity = 2 * buffer->size + more + 64;
    char *bytes = more <= PTRDIFF_MAX / 4 ? realloc(buffer->bytes, capacity) : NULL;
    if (!bytes) lks_raise(&buffer->set->arena, LKS_NO_MEMORY, "out of memory after %zu bytes of data", buffer->size);
    buffer->holding->resource = buffer->bytes = bytes;
    buffer->capacity = capacity;
    return bytes + buffer->size;
}

void lks_buffer_append(lks_buffer *buffer, const void *bytes, size_t size) {
    memcpy(lks_buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}
