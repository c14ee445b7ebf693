/* Files as people save them, turned into clean text. */
#ifndef LKS_FRONTEND_SOURCE_H
#define LKS_FRONTEND_SOURCE_H

#include "support/location.h"

/* Takes UTF-8 or, after a BOM, UTF-16, with any kind of line end. A byte that is not UTF-8 counts as Latin-1. Copies
 * `path` and the text. Raises if the bytes are not text. */
lks_source *lks_decode_source(lks_arena *arena, const char *path, const char *bytes, size_t length);

/* The length of the UTF-8 character that starts `bytes`, which goes in `code`; or 0 if they are not UTF-8. */
size_t lks_decode_character(const char *bytes, size_t length, uint32_t *code);

#endif
