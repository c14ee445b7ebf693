#include "support/error.h"

#include "support/c_locale.h"
#include "support/utf8.h"

#include <stdint.h>
#include <string.h>

void lks_write_message(char *message, size_t room, const char *format, va_list args) {
    lks_vsnprintf(message, room, format, args);
    for (char *at = message; *at;) {
        const size_t size = *at == '\n' || *at == '\t' ? 1 : lks_plain_character(at);
        if (size == 0) *at = '?';
        at += size > 0 ? size : 1;
    }
}

void lks_set_error(lks_error *err, lks_status status, const char *format, ...) {
    if (!err) return;
    va_list args;
    va_start(args, format);
    lks_write_message(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

void lks_add_context(lks_error *err, const char *format, ...) {
    if (!err) return;
    char context[1024];
    va_list args;
    va_start(args, format);
    lks_write_message(context, sizeof context, format, args);
    va_end(args);
    const lks_error cause = *err;
    lks_set_error(err, cause.status, "%s: %s", context, cause.message);
}

void lks_add_line(lks_error *err, const char *format, ...) {
    static const char start[] = "\n  ";
    const size_t used = err ? strlen(err->message) + strlen(start) : SIZE_MAX;
    if (used >= sizeof err->message) return;
    memcpy(err->message + used - strlen(start), start, sizeof start);
    va_list args;
    va_start(args, format);
    lks_write_message(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}
