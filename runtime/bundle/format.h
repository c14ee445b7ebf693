/* A shelf as one run of bytes, which only the build that wrote it will read. */
#ifndef LKS_RUNTIME_BUNDLE_FORMAT_H
#define LKS_RUNTIME_BUNDLE_FORMAT_H

#include "support/shelf.h"
#include "support/text.h"

/* Raises on the text's arena. */
void lks_pack_shelf(lks_text *out, const lks_shelf *shelf);
/* Where a packed shelf starts in the bytes of a shared library, or NULL if they are anything else. */
const char *lks_find_packed_shelf(const char *file, size_t size);
/* Copies the pieces. `room` is how many bytes may be read, or SIZE_MAX if the caller can't know. Raises. */
void lks_unpack_shelf(lks_arena *arena, const char *packed, size_t room, lks_shelf *shelf);

#endif
