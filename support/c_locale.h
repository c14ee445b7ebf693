/* Numbers and letter case as in the C locale, on this thread and for a moment, whatever locale the host has set. */
#ifndef LKS_SUPPORT_C_LOCALE_H
#define LKS_SUPPORT_C_LOCALE_H

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>

/* The C library has this locale built in, so making it costs nothing and can't fail. */
static inline locale_t lks_enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static inline void lks_leave_c_locale(locale_t before) {
    freelocale(uselocale(before));
}

static inline int lks_vsnprintf(char *text, size_t room, const char *format, va_list args) {
    locale_t before = lks_enter_c_locale();
    const int length = vsnprintf(text, room, format, args);
    lks_leave_c_locale(before);
    return length;
}

#endif
