/* Heap memory aligned to 64 bytes, kept for the next use. */
#ifndef LKS_RUNTIME_MODEL_ROOM_H
#define LKS_RUNTIME_MODEL_ROOM_H

#include "support/error.h"

#include <stdint.h>

/* Starts as {0}. */
typedef struct lks_room {
    void *bytes;
    size_t size;
} lks_room;

/* Growing loses the contents. */
lks_status lks_room_reserve(lks_room *room, int64_t count, size_t size, lks_error *err);
void lks_room_release(lks_room *room);

#endif
