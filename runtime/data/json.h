/* JSON values that a data set holds. */
#ifndef LKS_RUNTIME_DATA_JSON_H
#define LKS_RUNTIME_DATA_JSON_H

#include "runtime/data/reader.h"

#include <jansson.h>

static inline void lks_release_json(void *value) {
    json_decref(value);
}

/* Gives false if memory ran out. `error` may be NULL. */
bool lks_parse_json(lks_span text, size_t flags, json_t **value, json_error_t *error);
/* NULL if `value` is, or if memory runs out. The text is for free(), whatever allocator the host has given Jansson. */
char *lks_dump_json(const json_t *value, size_t flags);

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
