/* JSON values that a data set holds. */
#ifndef LKS_RUNTIME_DATA_JSON_H
#define LKS_RUNTIME_DATA_JSON_H

#include "runtime/data/reader.h"

#include <jansson.h>

static inline void lks_release_json(void *value) {
    json_decref(value);
}

/* Parses an object into `holding`, in place of what that held. `what` names the text in errors. */
static inline json_t *lks_parse_object(lks_reader *reader, lks_holding *holding, lks_span text, const char *what) {
    json_error_t error;
    lks_drop(holding);
    json_t *value = json_loadb(text.bytes, text.size, JSON_REJECT_DUPLICATES, &error);
    holding->resource = value;
    if (!value) lks_refuse(reader, "%s must be one JSON object, but at column %d: %s", what, error.column, error.text);
    if (!json_is_object(value)) lks_refuse(reader, "%s must be one JSON object, but this is a list", what);
    return value;
}

#endif
