/* Errors as values, for code that holds files, threads or heap memory. The compiler raises instead: see arena.h. */
#ifndef LKS_SUPPORT_ERROR_H
#define LKS_SUPPORT_ERROR_H

#include "lockstep_types.h"

#include <stdarg.h>
#include <stddef.h>

#define LKS_PRINTF(format_at) __attribute__((format(printf, (format_at), (format_at) + 1)))
#define LKS_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define LKS_TRY(call)                        \
    do {                                     \
        const lks_status tried_ = (call);    \
        if (tried_ != LKS_OK) return tried_; \
    } while (0)

/* As vsnprintf in the C locale, and fit for a terminal: each byte that is not plain, a tab or a line end becomes '?'.
 */
void lks_write_message(char *message, size_t room, const char *format, va_list args);

/* Fills `err`, which may be NULL. */
LKS_PRINTF(3) void lks_set_error(lks_error *err, lks_status status, const char *format, ...);

/* Fills `err` and gives `status`: `return lks_fail(...)`. A macro, so that analysers see which status comes back. */
#define lks_fail(err, status, ...) (lks_set_error((err), (status), __VA_ARGS__), (status))

/* Puts "CONTEXT: " before the message that `err` holds. */
LKS_PRINTF(2) void lks_add_context(lks_error *err, const char *format, ...);
/* Puts an indented line after it. */
LKS_PRINTF(2) void lks_add_line(lks_error *err, const char *format, ...);

#endif
