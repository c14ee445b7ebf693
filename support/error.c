#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>

void lks_set_error(lks_error *err, lks_status status, const char *format, ...) {
    if (!err) return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

void lks_add_context(lks_error *err, const char *format, ...) {
    if (!err) return;
    char context[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    const lks_error cause = *err;
    lks_set_error(err, cause.status, "%s: %s", context, cause.message);
}
