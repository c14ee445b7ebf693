#include "support/map.h"

#include <string.h>
#include <xxhash.h>

typedef struct lks_map_entry {
    uint64_t hash;
    const void *key;
    size_t length;
    void *value;
} entry;

static entry *probe(const lks_map *map, uint64_t hash, const void *key, size_t length) {
    for (size_t at = hash;; at++) {
        entry *slot = &map->entries[at & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && slot->length == length && memcmp(slot->key, key, length) == 0))
            return slot;
    }
}

void *lks_map_get(const lks_map *map, const void *key, size_t length) {
    return map->count ? probe(map, XXH3_64bits(key, length), key, length)->value : NULL;
}

static void grow(lks_map *map) {
    lks_map grown = *map;
    grown.capacity = map->capacity ? 2 * map->capacity : 16;
    grown.entries = LKS_NEW(map->arena, entry, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *old = &map->entries[i];
        if (old->key) *probe(&grown, old->hash, old->key, old->length) = *old;
    }
    *map = grown;
}

void lks_map_put(lks_map *map, const void *key, size_t length, void *value) {
    if (2 * map->count >= map->capacity) grow(map);
    const uint64_t hash = XXH3_64bits(key, length);
    entry *slot = probe(map, hash, key, length);
    if (!slot->key) {
        *slot = (entry){.hash = hash, .key = lks_duplicate(map->arena, key, length, 1), .length = length};
        map->count++;
    }
    slot->value = value;
}
