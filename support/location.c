#include "support/location.h"

#include <string.h>

enum { MESSAGE_BYTES = 1536, SHOWN_BEFORE = 100, SHOWN_AFTER = 60 };

LKS_PRINTF(2) static void add(lks_error *err, const char *format, ...) {
    const size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    lks_write_message(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

static const char *skip_characters(const char *at, int count) {
    for (; count > 0 && *at && *at != '\n'; count--) {
        do at++;
        while ((*at & 0xC0) == 0x80);
    }
    return at;
}

static void add_line_and_caret(lks_error *err, const lks_location *where) {
    const char *line = where->source->text;
    for (int number = 1; line && number < where->line; number++) {
        line = strchr(line, '\n');
        if (line) line++;
    }
    if (!line) return;
    const char *first = skip_characters(line, where->column - 1 - SHOWN_BEFORE);
    const char *caret = skip_characters(line, where->column - 1);
    add(err, "\n  %.*s\n  ", (int)(skip_characters(caret, SHOWN_AFTER) - first), first);
    for (const char *at = first; at < caret; at = skip_characters(at, 1)) add(err, "%c", *at == '\t' ? '\t' : ' ');
    add(err, "^");
}

const lks_location *lks_user_location(const lks_location *where) {
    while (where && where->source->built_in && where->caller) where = where->caller;
    return where;
}

const char *lks_owner_text(lks_arena *arena, const lks_location *where) {
    const char *layer = where && where->layer ? where->layer->name : "";
    return where && where->gradient_of ? lks_format(arena, "gradient%s%s", *layer ? " of " : "", layer) : layer;
}

static void describe(lks_error *err, const lks_location *where, const char *format, va_list args) {
    char message[MESSAGE_BYTES];
    lks_write_message(message, sizeof message, format, args);
    err->message[0] = '\0';
    const lks_location *shown = lks_user_location(where);
    if (!shown) {
        add(err, "%s", message);
        return;
    }
    add(err, "%s:%d:%d: error: %s", shown->source->path, shown->line, shown->column, message);
    add_line_and_caret(err, shown);
    for (const lks_location *at = where; at->caller; at = at->caller)
        add(err, "\n  in %s, called at %s:%d:%d", at->function ? at->function : "a function", at->caller->source->path,
            at->caller->line, at->caller->column);
}

lks_status lks_fail_at(lks_error *err, lks_status status, const lks_location *where, const char *format, ...) {
    if (!err) return status;
    va_list args;
    va_start(args, format);
    describe(err, where, format, args);
    va_end(args);
    err->status = status;
    return status;
}

void lks_raise_at(lks_arena *arena, const lks_location *where, const char *format, ...) {
    lks_error described;
    va_list args;
    va_start(args, format);
    describe(&described, where, format, args);
    va_end(args);
    lks_raise(arena, LKS_INVALID, "%s", described.message);
}
