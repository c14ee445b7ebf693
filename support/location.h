/* Places in a source text, and errors that point at them. */
#ifndef LKS_SUPPORT_LOCATION_H
#define LKS_SUPPORT_LOCATION_H

#include "support/text.h"

typedef struct lks_source {
    const char *path;
    const char *text; /* UTF-8 without a BOM, NUL-terminated, lines ended by \n */
    bool built_in;    /* part of the library: errors point at the user's call instead */
} lks_source;

/* One call of a library function, or of a function that has a name or variables of its own. */
typedef struct lks_layer {
    const char *name, *function; /* such as "block0.d1" and "nn.dense" */
} lks_layer;

typedef struct lks_location {
    const lks_source *source;
    int line, column;                  /* from 1; the column counts characters */
    const char *function;              /* the function that holds this place, or NULL in a step or at top level */
    const struct lks_location *caller; /* the call that led here, or NULL */
    const lks_layer *layer;            /* the innermost that holds this place, or NULL */
    const char *gradient_of;           /* the op that was written here, if this is a part of its gradient */
} lks_location;

/* The innermost place in the chain that the user wrote. NULL for NULL. */
const lks_location *lks_user_location(const lks_location *where);

/* What a place belongs to, as "d1" or "gradient of d1"; else "gradient" or "". `where` may be NULL. */
const char *lks_owner_text(lks_arena *arena, const lks_location *where);

/* Writes "FILE:LINE:COLUMN: error: MESSAGE", the line, a caret and the calls that led there. `where` may be NULL. */
LKS_PRINTF(4)
lks_status lks_fail_at(lks_error *err, lks_status status, const lks_location *where, const char *format, ...);

/* The same, raised as LKS_INVALID. */
LKS_PRINTF(3) _Noreturn void lks_raise_at(lks_arena *arena, const lks_location *where, const char *format, ...);

#endif
