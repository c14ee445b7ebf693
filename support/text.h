/* Strings that live in an arena. */
#ifndef LKS_SUPPORT_TEXT_H
#define LKS_SUPPORT_TEXT_H

#include "support/arena.h"

/* Starts as {.arena = ...}. `chars` is NUL-terminated once anything, even "", has been appended. */
typedef struct lks_text {
    lks_arena *arena;
    char *chars;
    size_t length, capacity;
} lks_text;

void lks_append_bytes(lks_text *text, const void *bytes, size_t length);
LKS_PRINTF(2) void lks_append(lks_text *text, const char *format, ...);
void lks_append_list(lks_text *text, const char *format, va_list args);
LKS_PRINTF(2) char *lks_format(lks_arena *arena, const char *format, ...);

#endif
