#include "plain.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { REPLACEMENT_CHARACTER = 0xFFFD };

typedef struct character {
    uint32_t code;
    int size;
    bool is_plain;
} character;

static character first_of(const char *text) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const character stray = {REPLACEMENT_CHARACTER, 1, false};
    const unsigned char lead = (unsigned char)*text;
    if (lead < 0x80) return (character){lead, 1, lead >= ' ' && lead != 0x7F};
    const int size = 2 + (lead >= 0xE0) + (lead >= 0xF0);
    uint32_t code = lead & (0xFFU >> size);
    for (int i = 1; i < size; i++) {
        if ((text[i] & 0xC0) != 0x80) return stray;
        code = code << 6 | (text[i] & 0x3F);
    }
    if (lead < 0xC0 || code < lowest[size] || code > 0x10FFFF || code >> 11 == 0xD800 >> 11) return stray;
    const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return (character){code, size, code >= 0xA0 && (code | 1) != 0xFFFF && !reorders};
}

static void replace_unplain(char *text, bool keeps_lines) {
    while (*text) {
        const character c = first_of(text);
        const bool stays = c.is_plain || (keeps_lines && (*text == '\n' || *text == '\t'));
        if (!stays) *text = '?';
        text += stays ? c.size : 1;
    }
}

plain_text plain(const char *text) {
    plain_text result;
    snprintf(result.text, sizeof result.text, "%s", text);
    replace_unplain(result.text, false);
    return result;
}

void make_message_plain(char *message) {
    replace_unplain(message, true);
}

void print_string(const char *text) {
    putchar('"');
    while (*text) {
        const character c = first_of(text);
        if (c.is_plain && *text != '"' && *text != '\\')
            printf("%.*s", c.size, text);
        else
            printf("\\u%04x", c.code);
        text += c.size;
    }
    putchar('"');
}
