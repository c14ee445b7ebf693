/* Reads a model's files once and for all, and finds what its steps take before any named dimension is bound. */
#include "compiler/driver.h"

#include "frontend/frontend.h"
#include "frontend/stage/reader.h"
#include "frontend/syntax/units.h"
#include "support/file.h"
#include "support/options.h"

#include <string.h>

/* ---- The sources ---- */

static void add_unit(lks_arena *arena, lks_archive *sources, const lks_unit *unit) {
    lks_archive_add_text(arena, sources, LKS_ARCHIVE_SOURCE, unit->source->path, unit->source->text);
    for (int i = 0; i < unit->definitions.count; i++) {
        const lks_definition *import = unit->definitions.items[i];
        if (import->imported)
            lks_archive_add_text(arena, sources, LKS_ARCHIVE_IMPORT,
                                 lks_format(arena, "%s:%s", unit->source->path, import->name),
                                 import->imported->source->built_in ? "" : import->imported->source->path);
    }
}

static lks_archive read_sources(lks_arena *arena, const lks_source *model, const lks_frontend_options *options) {
    lks_archive sources = {0};
    lks_archive_add_text(arena, &sources, LKS_ARCHIVE_SOURCE, model->path, model->text);
    const lks_units units = lks_is_printed_stage(arena, model) ? (lks_units){0} : lks_load_units(arena, model, options);
    for (int u = 0; u < units.count; u++)
        if (!units.items[u]->source->built_in) add_unit(arena, &sources, units.items[u]);
    return sources;
}

typedef struct {
    lks_arena *arena;
    const lks_archive *sources;
    const lks_frontend_options *options;
    bool same;
} comparison;

/* A file is read from the path of its first import, and finds its own imports beside that. Later imports share it by
 * being the same file. */
static bool is_same_import(const comparison *c, const lks_archive_entry *import) {
    const char *colon = strrchr(import->name, ':');
    const char *importer = lks_format(c->arena, "%.*s", (int)(colon - import->name), import->name);
    const char *found = lks_find_import(c->arena, colon + 1, importer, c->options);
    if (!found || !*import->bytes) return !found && !*import->bytes;
    for (const lks_archive_entry *earlier = c->sources->items; earlier < import; earlier++) {
        const char *read = earlier->kind == LKS_ARCHIVE_IMPORT ? earlier->bytes : earlier->name;
        if (lks_same_file(read, found)) return strcmp(read, import->bytes) == 0;
    }
    return strcmp(found, import->bytes) == 0;
}

/* The first entry is the model itself, which the cache's key covers. */
static void compare_sources(void *context) {
    comparison *c = context;
    for (int i = 1; c->same && i < c->sources->count; i++) {
        const lks_archive_entry *entry = &c->sources->items[i];
        c->same = entry->kind == LKS_ARCHIVE_IMPORT
                      ? is_same_import(c, entry)
                      : strcmp(lks_read_source(c->arena, entry->name, c->options, NULL)->text, entry->bytes) == 0;
    }
}

bool lks_manifest_is_current(lks_arena *arena, const lks_manifest *manifest, const lks_frontend_options *options) {
    comparison c = {arena, &manifest->sources, options, true};
    return lks_guard(arena, NULL, compare_sources, &c) == LKS_OK && c.same;
}

/* ---- The steps ---- */

typedef struct {
    lks_arena *arena;
    const char *path;
    lks_frontend_options options;
    const lks_module *module;
    LKS_LIST(lks_dim_binding) dims; /* that the inputs name */
} survey;

static lks_dim_binding *find_dim(const survey *s, const char *name) {
    for (int i = 0; i < s->dims.count; i++)
        if (strcmp(s->dims.items[i].name, name) == 0) return &s->dims.items[i];
    return NULL;
}

static void collect_dims(survey *s, const lks_step *step) {
    for (lks_input *input = step->inputs.items; input < step->inputs.items + step->inputs.count; input++) {
        for (int axis = 0; axis < input->type.rank; axis++) {
            if (step->stage != LKS_STAGE_SOURCE) input->dim_names[axis] = NULL; /* it has its sizes for good */
            if (input->dim_names[axis] && !find_dim(s, input->dim_names[axis]))
                LKS_PUSH(s->arena, s->dims, (lks_dim_binding){input->dim_names[axis], .size = LKS_DEFAULT_DIM});
        }
    }
}

static void take_given_dims(const survey *s) {
    lks_names names = {0};
    for (int i = 0; i < s->dims.count; i++) lks_names_add(&names, s->dims.items[i].name);
    for (int i = 0; i < s->options.dim_count; i++) {
        lks_dim_binding *dim = find_dim(s, s->options.dims[i].name);
        if (!dim)
            lks_raise(s->arena, LKS_INVALID, "%s has no dimension named '%s'; its named dimensions are: %s", s->path,
                      s->options.dims[i].name, lks_names_text(&names));
        dim->size = s->options.dims[i].size;
    }
}

/* A size such as T + 1 shows itself only by changing with T. */
static void mark_derived_sizes(void *context) {
    survey *s = context;
    for (int i = 0; i < s->dims.count; i++) s->dims.items[i].size *= i + 2;
    s->options.dims = s->dims.items;
    s->options.dim_count = s->dims.count;
    const lks_module *other = lks_read_archived_module(s->arena, s->path, &s->options);
    for (int step = 0; step < other->steps.count; step++) {
        for (int i = 0; i < other->steps.items[step]->inputs.count; i++) {
            lks_input *input = &s->module->steps.items[step]->inputs.items[i];
            const lks_type *type = &other->steps.items[step]->inputs.items[i].type;
            for (int axis = 0; axis < input->type.rank; axis++)
                if (!input->dim_names[axis] && !lks_dim_equal(type->dims[axis], input->type.dims[axis]))
                    input->dim_names[axis] = LKS_DERIVED_SIZE;
        }
    }
}

lks_manifest lks_make_manifest(lks_arena *arena, const lks_source *model, const lks_frontend_options *options) {
    lks_manifest manifest = {.sources = options->archive ? (lks_archive){0} : read_sources(arena, model, options)};
    survey s = {arena, model->path, .options = *options};
    if (!options->archive) s.options.archive = &manifest.sources;
    s.options.signatures_only = true;
    s.module = lks_read_archived_module(arena, model->path, &s.options);
    manifest.default_batch = s.module->default_batch;
    for (int i = 0; i < s.module->steps.count; i++) {
        const lks_step *step = s.module->steps.items[i];
        collect_dims(&s, step);
        LKS_PUSH(arena, manifest.steps, (lks_signature){.name = step->name, .inputs = LKS_SAME_ITEMS(step->inputs)});
    }
    if (s.module->steps.count == 0 || s.module->steps.items[0]->stage == LKS_STAGE_SOURCE) take_given_dims(&s);
    /* A signature may hold for one size alone, as with a list for a default; then it has no derived size to find. */
    lks_error err;
    if (s.dims.count > 0 && lks_guard(arena, &err, mark_derived_sizes, &s) == LKS_NO_MEMORY)
        lks_raise_error(arena, &err);
    return manifest;
}
