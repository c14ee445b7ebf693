/* What a bundle holds besides what is compiled: the options to open it with, its vocabularies, tokenizers and sources.
 */
#include "api/export/export.h"

#include <inttypes.h>
#include <string.h>

static void add_text(lks_export *e, lks_archive_entry_kind kind, const char *name, const char *text) {
    lks_archive_add_text(&e->arena, &e->bundle.archive, kind, name, text);
}

/* As seen from the model's folder, so that where that lies leaves no trace. */
static const char *bundled_path(const lks_export *e, const char *path) {
    const char *slash = strrchr(e->model->path, '/');
    const size_t length = slash ? (size_t)(slash + 1 - e->model->path) : 0;
    return strncmp(path, e->model->path, length) == 0 ? path + length : path;
}

static void add_sources(lks_export *e) {
    const lks_archive *sources = &e->model->manifest.sources;
    add_text(e, LKS_ARCHIVE_FACT, "model", bundled_path(e, e->model->path));
    for (const lks_archive_entry *entry = sources->items; entry < sources->items + sources->count; entry++)
        add_text(e, entry->kind, bundled_path(e, entry->name),
                 entry->kind == LKS_ARCHIVE_IMPORT ? bundled_path(e, entry->bytes) : entry->bytes);
}

static void add_file(lks_export *e, const lks_file_use *use) {
    const char *path = use->file->path;
    const lks_vocabulary *vocabulary = NULL;
    lks_tokenizer *tokenizer = NULL;
    lks_error err;
    if ((use->is_tokenizer ? lks_vocabularies_find_tokenizer(&e->model->vocabularies, path, &tokenizer, &err)
                           : lks_vocabularies_find(&e->model->vocabularies, path, &vocabulary, &err)) != LKS_OK)
        lks_raise_error(&e->arena, &err);
    add_text(e, LKS_ARCHIVE_WORDS, use->file->beside_source ? bundled_path(e, path) : path,
             tokenizer ? lks_tokenizer_text(tokenizer) : lks_vocabulary_text(&e->arena, vocabulary));
}

static void add_step(lks_export *e, const lks_signature *step) {
    add_text(e, LKS_ARCHIVE_STEP, step->name, "");
    lks_file_use use;
    for (int at = 0; lks_next_file_use(step, &at, &use);) add_file(e, &use);
}

static void add_option(lks_export *e, lks_text *summary, const char *option) {
    add_text(e, LKS_ARCHIVE_OPTION, lks_format(&e->arena, "%d", e->bundle.archive.count), option);
    if (summary) lks_append(summary, "%s%s", summary->length ? ", " : "", option);
}

/* Those that are about this machine, or that add_options settles. */
static bool is_left_behind(const char *option) {
    static const char *const names[] = {"import-path", "cache", "devices", "replicas", "threads",
                                        "cpu",         "dim",   "alone",   "encoding"};
    for (int i = 0; i < LKS_COUNT(names); i++)
        if (lks_option_value(option, names[i])) return true;
    return false;
}

static void add_device_options(lks_export *e, lks_text *summary) {
    const lks_device_options *devices = &e->model->settings.devices;
    lks_text list = {.arena = &e->arena};
    bool has_cpus = false;
    for (int i = 0; i < devices->count; i++) {
        lks_append(&list, "%s%s:%d", i ? "," : "devices=", e->devices[i].is_gpu ? "gpu" : "cpu", e->devices[i].ordinal);
        has_cpus |= !e->devices[i].is_gpu;
    }
    const bool has_gpus = e->capabilities.count > 0;
    add_option(e, summary, has_gpus ? list.chars : lks_format(&e->arena, "replicas=%d", devices->count));
    add_option(e, has_cpus ? summary : NULL, lks_format(&e->arena, "threads=%d", devices->threads * devices->count));
    if (has_cpus) add_text(e, LKS_ARCHIVE_FACT, "cpu", e->cpu_name);
    add_option(e, has_cpus ? summary : NULL, lks_format(&e->arena, "cpu=%s", e->cpu_name));
    if (!has_gpus) return;
    for (int i = 0; i < e->capabilities.count; i++) lks_append(summary, ", sm_%d", e->capabilities.items[i]);
    const struct {
        const char *name;
        bool used;
    } libraries[] = {
        {"cublas", e->target.library_products}, {"cudnn", e->target.library_convolutions}, {"nccl", e->target.sums}};
    for (int i = 0; i < LKS_COUNT(libraries); i++)
        if (libraries[i].used)
            lks_append(summary, ", with %s", libraries[i].name);
        else
            add_option(e, NULL, lks_format(&e->arena, "without=%s", libraries[i].name));
}

static void add_options(lks_export *e) {
    const lks_model *model = e->model;
    lks_text summary = {.arena = &e->arena};
    add_device_options(e, &summary);
    for (int i = 0; i < model->dims.count; i++) {
        const lks_dim_binding dim = lks_exported_dim(e, i);
        add_option(e, &summary, lks_format(&e->arena, "dim=%s=%s", dim.name, lks_binding_text(&e->arena, &dim)));
    }
    for (const char *const *option = model->settings.given; *option; option++)
        if (!is_left_behind(*option)) add_option(e, &summary, *option);
    add_text(e, LKS_ARCHIVE_FACT, "summary", summary.chars);
}

void lks_archive_contents(lks_export *e) {
    add_text(e, LKS_ARCHIVE_FACT, "batch", lks_format(&e->arena, "%" PRId64, e->bundle.batch));
    add_text(e, LKS_ARCHIVE_FACT, "trips", lks_format(&e->arena, "%" PRId64, e->bundle.trips));
    if (e->model->settings.frontend.exact) add_text(e, LKS_ARCHIVE_FACT, "exact", "true");
    add_options(e);
    add_sources(e);
    for (int part = 0; part < e->parts.count; part++)
        for (int i = 0; i < e->programs.count; i++)
            add_step(e, e->parts.items[part]->programs[e->programs.items[i]->entry->position].signature);
}
