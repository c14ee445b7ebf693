/* Single characters of UTF-8. */
#ifndef LKS_SUPPORT_UTF8_H
#define LKS_SUPPORT_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool lks_is_surrogate(uint32_t code) {
    return code >= 0xD800 && code <= 0xDFFF;
}

/* The length of the UTF-8 character that starts `bytes`, which goes in `code`; or 0 if they are not UTF-8. */
size_t lks_decode_character(const char *bytes, size_t length, uint32_t *code);
/* The length of the first character if it is plain, else 0. A plain one is UTF-8, and is neither a control character
 * nor one that reorders the text around it. */
size_t lks_plain_character(const char *text);

#endif
