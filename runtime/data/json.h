/* JSON values that a data set holds. */
#ifndef LKS_RUNTIME_DATA_JSON_H
#define LKS_RUNTIME_DATA_JSON_H

#include "runtime/data/reader.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

static inline void lks_release_json(void *value) {
    json_decref(value);
}

/* Gives false if memory ran out, which Jansson reports as a mistake in the text, or not at all. It tries twice,
 * as an allocation may leave `errno` set and yet succeed. */
static inline bool lks_parse_json(lks_span text, size_t flags, json_t **value, json_error_t *error) {
    for (int tries = 0; tries < 2; tries++) {
        errno = 0;
        *value = json_loadb(text.bytes, text.size, flags, error);
        if (errno != ENOMEM) return true;
        json_decref(*value);
    }
    *value = NULL;
    return false;
}

/* NULL if `value` is, or if memory runs out. The text is for free(), whatever allocator the host has given Jansson. */
static inline char *lks_dump_json(const json_t *value, size_t flags) {
    const size_t size = value ? json_dumpb(value, NULL, 0, flags) : 0;
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (!text || json_dumpb(value, text, size, flags) == size) return text;
    free(text);
    return NULL;
}

/* Parses an object into `holding`, in place of what that held. `what` names the text in errors. */
static inline json_t *lks_parse_object(lks_reader *reader, lks_holding *holding, lks_span text, const char *what) {
    json_error_t error;
    lks_drop(holding);
    json_t *value = NULL;
    if (!lks_parse_json(text, JSON_REJECT_DUPLICATES, &value, &error))
        lks_raise(&reader->set->arena, LKS_NO_MEMORY, "out of memory for %s", what);
    holding->resource = value;
    if (!value) lks_refuse(reader, "%s must be one JSON object, but at column %d: %s", what, error.column, error.text);
    if (!json_is_object(value)) lks_refuse(reader, "%s must be one JSON object, but this is a list", what);
    return value;
}

#endif
