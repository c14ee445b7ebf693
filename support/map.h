/* A hash map in an arena, from byte strings to pointers. It can't be walked, so no output depends on its order. */
#ifndef LKS_SUPPORT_MAP_H
#define LKS_SUPPORT_MAP_H

#include "support/arena.h"

/* Starts as {.arena = ...}. */
typedef struct lks_map {
    lks_arena *arena;
    struct lks_map_entry *entries;
    size_t count, capacity;
} lks_map;

/* NULL if the key is absent. */
void *lks_map_get(const lks_map *map, const void *key, size_t length);
/* Copies the key, and replaces what it mapped to. */
void lks_map_put(lks_map *map, const void *key, size_t length, void *value);

#endif
