/* From a path to named arrays: telling the format, and naming what its reader finds. */
#include "runtime/data/decode.h"
#include "runtime/data/formats.h"
#include "support/file.h"
#include "support/map.h"
#include "support/poison.h"
#include "support/text.h"
#include "support/thread.h"

#include <inttypes.h>
#include <string.h>

typedef void read_function(lks_reader *reader, lks_span content);

typedef struct {
    const char *extension;
    bool (*matches)(lks_span file);
    read_function *read;
    bool views_file;
} binary_format;

static const binary_format binary_formats[] = {
    {".npy", lks_is_npy, lks_read_npy, true},
    {".npz", lks_is_npz, lks_read_npz, false},
    {".safetensors", lks_is_safetensors, lks_read_safetensors, true},
    {".idx", lks_is_idx, lks_read_idx, true},
};

static const struct {
    const char *name, *extensions[4];
    read_function *read;
} text_formats[] = {
    {"tsv", {".tsv", ".tab"}, lks_read_tsv},
    {"csv", {".csv"}, lks_read_csv},
    {"jsonl", {".jsonl", ".ndjson", ".json"}, lks_read_jsonl},
    {"libsvm", {".libsvm", ".svm", ".svmlight"}, lks_read_libsvm},
    {"lines", {NULL}, lks_read_lines},
    {"bytes", {NULL}, lks_read_windows},
};

static bool is_named(const lks_reader *reader, const char *extension) {
    return lks_has_extension(reader->path, extension) ||
           lks_has_extension(reader->path, lks_format(reader->arena, "%s.gz", extension));
}

bool lks_has_data_extension(lks_arena *arena, const char *path) {
    const lks_reader named = {.arena = arena, .path = path};
    bool found = false;
    for (int i = 0; i < LKS_COUNT(binary_formats); i++) found |= is_named(&named, binary_formats[i].extension);
    for (int i = 0; i < LKS_COUNT(text_formats); i++)
        for (const char *const *extension = text_formats[i].extensions; *extension; extension++)
            found |= is_named(&named, *extension);
    return found;
}

static const binary_format *find_binary_format(const lks_reader *reader, lks_span file) {
    for (int i = 0; i < LKS_COUNT(binary_formats); i++)
        if (binary_formats[i].matches(file)) return &binary_formats[i];
    if (lks_span_starts(file, "version https://git-lfs"))
        lks_refuse(reader, "this is a Git LFS pointer, not the data; fetch that with `git lfs pull`");
    for (int i = 0; i < LKS_COUNT(binary_formats); i++)
        if (is_named(reader, binary_formats[i].extension))
            lks_refuse(reader, "it does not start as a %s file does: it is cut short, damaged or wrongly named",
                       binary_formats[i].extension);
    return NULL;
}

/* By the option or the extension, or NULL. */
static read_function *stated_text_format(const lks_reader *reader) {
    const char *name = reader->options->format;
    for (int i = 0; i < LKS_COUNT(text_formats); i++) {
        if (name && lks_same_name(lks_span_of(name), lks_span_of(text_formats[i].name))) return text_formats[i].read;
        for (const char *const *extension = text_formats[i].extensions; !name && *extension; extension++)
            if (is_named(reader, *extension)) return text_formats[i].read;
    }
    if (name) lks_refuse(reader, "there is no format '%s'; choose tsv, csv, lines, jsonl, libsvm or bytes", name);
    return NULL;
}

/* Whether all that follows the first line, which may be a header, could be numbers. */
static bool is_all_numbers(lks_span text) {
    lks_span body = text;
    lks_take_until(&body, '\n');
    body = lks_span_trim(lks_span_trim(body).size > 0 ? body : text);
    bool digits = false;
    for (size_t at = 0; at < body.size; at++) {
        if (!strchr("0123456789+-.,eE[]\" \t\n", body.bytes[at])) return false;
        digits |= body.bytes[at] >= '0' && body.bytes[at] <= '9';
    }
    return digits;
}

static read_function *guess_text_format(lks_reader *reader, lks_span text) {
    bool all_text = true;
    for (int i = 0; i < reader->wants.count; i++) all_text &= reader->wants.items[i]->form.is_text;
    if (lks_is_jsonl(text)) return lks_read_jsonl;
    if (!all_text && lks_is_libsvm(text)) return lks_read_libsvm;
    if (!lks_wants_windows(reader)) return lks_read_any_table;
    if (is_all_numbers(text))
        lks_refuse(reader, "the step could take this file's numbers or its bytes; choose with --format tsv, "
                           "--format csv or --format bytes");
    return lks_read_windows;
}

static void read_text(lks_reader *reader, lks_span file) {
    const lks_buffer decoded = lks_decode_text(reader, file);
    const lks_span text = lks_buffer_span(&decoded);
    if (reader->wants.count == 0)
        lks_refuse(reader, "a text file can only feed inputs that have a batch axis and no data yet; use .safetensors, "
                           ".npz or .npy here");
    read_function *read = stated_text_format(reader);
    if (!read) read = guess_text_format(reader, text);
    if (read != lks_read_windows) lks_require_utf8(reader, text);
    read(reader, text);
    lks_drop(decoded.holding);
}

static void close_file(void *file) {
    lks_file_close(file);
}

static void read_file(lks_reader *reader) {
    lks_file *file = LKS_NEW(reader->arena, lks_file, 1);
    lks_holding *holding = lks_hold(reader->set, close_file);
    lks_error err;
    if (lks_file_map(reader->path, file, &err) != LKS_OK) lks_raise(reader->arena, err.status, "%s", err.message);
    holding->resource = file;
    lks_span content = {file->bytes, file->size};
    if (!file->mapped) LKS_POISON(file->bytes + file->size, 1); /* the NUL, which a mapped file lacks */
    if (lks_is_gzip(content)) {
        const lks_buffer unpacked = lks_gunzip(reader, content);
        lks_drop(holding);
        holding = unpacked.holding;
        content = lks_buffer_span(&unpacked);
    }
    if (content.size == 0) lks_refuse(reader, "the file is empty");
    const binary_format *format = find_binary_format(reader, content);
    (format ? format->read : read_text)(reader, content);
    if (!format || !format->views_file) lks_drop(holding);
    reader->member = NULL;
    reader->line = 0;
}

static bool is_open(const lks_reader *reader, const lks_want *want) {
    const char *only = reader->options->only;
    return only ? strcmp(only, want->form.name) == 0 : !lks_dataset_find(reader->set, want->form.name);
}

static lks_array *find_found(const lks_reader *reader, const char *name) {
    for (int i = 0; i < reader->found.count; i++)
        if (reader->found.items[i].name && strcmp(reader->found.items[i].name, name) == 0)
            return &reader->found.items[i];
    return NULL;
}

static bool is_wanted(const lks_reader *reader, const char *name) {
    for (int i = 0; i < reader->options->want_count; i++)
        if (strcmp(reader->options->wants[i].form.name, name) == 0) return true;
    return false;
}

static void strip_padding(lks_reader *reader, lks_array *array, const lks_array *lengths) {
    reader->member = lengths->name;
    if (lengths->is_text || !lks_is_integer(lengths->dtype) || lengths->rank != 1 ||
        lengths->shape[0] != array->shape[0])
        lks_refuse(reader, "it must hold one integer for each row of '%s'", array->name);
    const size_t count = (size_t)lks_array_count(array), size = lks_array_element_bytes(array);
    array->layout = LKS_RAGGED;
    const size_t item = (size_t)lks_array_unit(array) * size;
    char *values = lks_bulk(reader->set, count, size);
    int64_t *offsets = LKS_BULK(reader->set, int64_t, array->shape[0] + 1);
    for (int64_t row = 0; row < array->shape[0]; row++) {
        const int64_t length = lks_get_integer(lengths->dtype, lengths->values, (size_t)row);
        if (length < 0 || length > array->shape[1])
            lks_refuse(reader, "row %" PRId64 " (from 0) has the length %" PRId64 ", outside 0 to %" PRId64, row,
                       length, array->shape[1]);
        memcpy(values + (size_t)offsets[row] * item,
               (const char *)array->values + (size_t)(row * array->shape[1]) * item, (size_t)length * item);
        offsets[row + 1] = offsets[row] + length;
    }
    array->values = values;
    array->offsets = offsets;
    reader->member = NULL;
}

/* The binary formats hold a ragged input as the padded array NAME beside NAME_lengths. */
static void join_lengths(lks_reader *reader, const lks_want *want) {
    lks_array *array = find_found(reader, want->form.name);
    lks_array *lengths = find_found(reader, lks_format(reader->arena, "%s_lengths", want->form.name));
    if (want->form.layout != LKS_RAGGED || !array || !lengths || array->layout != LKS_DENSE || array->rank < 2) return;
    strip_padding(reader, array, lengths);
    if (is_wanted(reader, lengths->name)) return;
    const lks_array *last = &reader->found.items[--reader->found.count];
    memmove(lengths, lengths + 1, (size_t)(last - lengths) * sizeof *lengths);
}

static void keep_only(lks_reader *reader, const char *name) {
    const lks_array *array = find_found(reader, name);
    if (!array && reader->found.count != 1) {
        lks_text names = {.arena = reader->arena};
        lks_append(&names, "%s", reader->found.count ? "" : "none");
        for (int i = 0; i < reader->found.count; i++)
            lks_append(&names, "%s%s", i ? ", " : "", reader->found.items[i].name);
        lks_refuse(reader, "it has no array '%s'; its arrays are: %s", name, names.chars);
    }
    if (array) reader->found.items[0] = *array;
    reader->found.items[0].name = name;
    reader->found.count = 1;
}

/* The one open input of the array's layout, or failing that the one open input. Those with defaults don't count. */
static const char *choose_name(const lks_reader *reader, const lks_array *array) {
    for (int any_layout = 0; any_layout <= 1; any_layout++) {
        const char *name = NULL;
        int count = 0;
        for (int i = 0; i < reader->options->want_count; i++) {
            const lks_want *want = &reader->options->wants[i];
            if (want->optional || !is_open(reader, want) || (!any_layout && want->form.layout != array->layout))
                continue;
            name = want->form.name;
            count++;
        }
        if (count == 1) return name;
    }
    if (!reader->options->wants) lks_refuse(reader, "its array has no name, as one in a .safetensors or .npz file has");
    lks_refuse(reader, "its array has no name; say which input it is for, as NAME=%s", reader->path);
}

static void name_arrays(lks_reader *reader) {
    if (reader->options->only) keep_only(reader, reader->options->only);
    lks_map seen = {.arena = reader->arena};
    for (int i = 0; i < reader->set->arrays.count; i++) {
        const char *name = reader->set->arrays.items[i].name;
        lks_map_put(&seen, name, strlen(name), reader);
    }
    for (int i = 0; i < reader->found.count; i++) {
        lks_array *array = &reader->found.items[i];
        const lks_span name = lks_span_of(array->name ? array->name : choose_name(reader, array));
        if (lks_map_get(&seen, name.bytes, name.size))
            lks_refuse(reader, "%s is given twice; give each array once", lks_span_quote(reader->arena, name));
        lks_map_put(&seen, name.bytes, name.size, reader);
        array->name = lks_span_copy(reader->arena, name);
        array->file = lks_span_copy(reader->arena, lks_span_of(reader->path));
    }
}

static void read_arrays(void *context) {
    lks_reader *reader = context;
    for (int i = 0; i < reader->options->want_count; i++) {
        const lks_want *want = &reader->options->wants[i];
        if (want->has_rows && is_open(reader, want)) LKS_PUSH(reader->arena, reader->wants, want);
    }
    read_file(reader);
    for (int i = 0; i < reader->wants.count; i++) join_lengths(reader, reader->wants.items[i]);
    name_arrays(reader);
    for (int i = 0; i < reader->found.count; i++) LKS_PUSH(reader->arena, reader->set->arrays, reader->found.items[i]);
}

lks_status lks_dataset_read(lks_dataset *set, const char *path, const lks_read_options *options, lks_error *err) {
    const lks_read_options defaults = {0};
    lks_reader reader = {.set = set, .arena = &set->arena, .path = path, .options = options ? options : &defaults};
    const lks_holding *mark = set->holdings;
    const int count = set->arrays.count, remarks = set->metadata.count;
    const lks_status status = lks_guard_sheltered(&set->arena, err, read_arrays, &reader);
    if (status == LKS_OK) return LKS_OK;
    lks_drop_since(set, mark);
    set->arrays.count = count;
    set->metadata.count = remarks;
    return status;
}
