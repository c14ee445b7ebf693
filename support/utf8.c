#include "support/utf8.h"

#include <string.h>

size_t lks_decode_character(const char *bytes, size_t length, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char first = (unsigned char)bytes[0];
    *code = first;
    if (first < 0x80) return 1;
    const size_t size = 2 + (size_t)(first >= 0xE0) + (size_t)(first >= 0xF0);
    if (first < 0xC0 || first > 0xF4 || size > length) return 0;
    *code = first & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    return *code < lowest[size] || *code > 0x10FFFF || lks_is_surrogate(*code) ? 0 : size;
}

size_t lks_plain_character(const char *text) {
    uint32_t code = 0;
    const size_t size = lks_decode_character(text, strnlen(text, 4), &code);
    const bool controls = code < ' ' || (code >= 0x7F && code < 0xA0) || code == 0xFFFE || code == 0xFFFF;
    const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return controls || reorders ? 0 : size;
}
