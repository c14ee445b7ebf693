/* Where Jansson lacks memory, it may blame the text, or leave a part out and go on. These notice. */
#include "runtime/data/json.h"

#include <errno.h>
#include <stdlib.h>

typedef struct {
    lks_span rest;
    bool starved;
} feed;

/* One at a time, since reading a number clears `errno`. */
static size_t give_byte(void *to, size_t room, void *context) {
    feed *f = context;
    f->starved |= errno == ENOMEM;
    if (f->starved || room == 0 || f->rest.size == 0) return 0;
    *(char *)to = *f->rest.bytes++;
    f->rest.size--;
    return 1;
}

/* It tries twice, as an allocation may set `errno` and yet succeed. */
bool lks_parse_json(lks_span text, size_t flags, json_t **value, json_error_t *error) {
    for (int tries = 0; tries < 2; tries++) {
        feed f = {.rest = text};
        errno = 0;
        *value = json_load_callback(give_byte, &f, flags, error);
        if (!f.starved && errno != ENOMEM) return true;
        json_decref(*value);
    }
    *value = NULL;
    return false;
}

char *lks_dump_json(const json_t *value, size_t flags) {
    const size_t size = value ? json_dumpb(value, NULL, 0, flags) : 0;
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (!text || json_dumpb(value, text, size, flags) == size) return text;
    free(text);
    return NULL;
}
