#include "support/text.h"

#include "support/c_locale.h"

#include <string.h>

static void reserve(lks_text *text, size_t more) {
    if (text->length + more < text->capacity) return;
    text->capacity = 2 * text->length + more + 1;
    char *moved = lks_alloc(text->arena, text->capacity, 1);
    if (text->chars) memcpy(moved, text->chars, text->length);
    text->chars = moved;
}

void lks_append_bytes(lks_text *text, const void *bytes, size_t length) {
    reserve(text, length);
    if (length > 0) memcpy(text->chars + text->length, bytes, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void lks_append_list(lks_text *text, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    const int needed = lks_vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (needed < 0) lks_raise(text->arena, LKS_NO_MEMORY, "out of memory: a text has grown too long");
    reserve(text, (size_t)needed);
    text->length += (size_t)lks_vsnprintf(text->chars + text->length, (size_t)needed + 1, format, args);
}

void lks_append(lks_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    lks_append_list(text, format, args);
    va_end(args);
}

char *lks_format(lks_arena *arena, const char *format, ...) {
    lks_text text = {.arena = arena};
    va_list args;
    va_start(args, format);
    lks_append_list(&text, format, args);
    va_end(args);
    return text.chars;
}
