#include "model/steps/bundle.h"

#include "executable/bundle.h"
#include "executable/cpu.h"
#include "model/inputs/inputs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_model *model;
    const char *packed;
    size_t room;
    const char *const *options;
} adoption;

static const char *need(lks_arena *arena, const lks_archive *archive, lks_archive_entry_kind kind, const char *name) {
    const char *text = lks_archive_text(archive, kind, name);
    if (!text) lks_raise(arena, LKS_INVALID, "the bundle is damaged: it lacks '%s'; export it again", name);
    return text;
}

static void unpack(void *context) {
    adoption *job = context;
    lks_arena *arena = &job->model->arena;
    lks_bundled *bundle = job->model->bundle = LKS_NEW(arena, lks_bundled, 1);
    const lks_archive *archive = &bundle->archive;
    lks_unpack_archive(arena, job->packed, job->room, &bundle->archive);
    bundle->batch = strtoll(need(arena, archive, LKS_ARCHIVE_FACT, "batch"), NULL, 10);
    bundle->trips = strtoll(need(arena, archive, LKS_ARCHIVE_FACT, "trips"), NULL, 10);
    job->model->path = need(arena, archive, LKS_ARCHIVE_FACT, "model");
    job->model->text = need(arena, archive, LKS_ARCHIVE_SOURCE, job->model->path);
    job->model->length = strlen(job->model->text);
    LKS_LIST(const char *) options = {0};
    for (const lks_archive_entry *piece = archive->items; piece < archive->items + archive->count; piece++)
        if (piece->kind == LKS_ARCHIVE_OPTION) LKS_PUSH(arena, options, piece->bytes);
    for (const char *const *given = job->options; given && *given; given++) LKS_PUSH(arena, options, *given);
    LKS_PUSH(arena, options, NULL);
    job->options = options.items;
}

static lks_status check_cpu(const char *name, lks_error *err) {
    lks_cpu wanted, best;
    LKS_TRY(lks_find_cpu(name, &wanted, err));
    if (lks_runs_here(&wanted)) return LKS_OK;
    LKS_TRY(lks_find_cpu(NULL, &best, err));
    return lks_fail(err, LKS_UNAVAILABLE, "the bundle is for %s, which this CPU can't run; export it with --cpu %s",
                    wanted.name, best.name);
}

lks_status lks_adopt_bundle(lks_model *model, const char *packed, size_t room, const char *const **options,
                            lks_error *err) {
    adoption job = {model, packed, room, *options};
    LKS_TRY(lks_guard(&model->arena, err, unpack, &job));
    const lks_archive *archive = &model->bundle->archive;
    LKS_TRY(check_cpu(lks_archive_text(archive, LKS_ARCHIVE_FACT, "cpu"), err));
    model->vocabularies.bundle = archive;
    *options = job.options;
    return LKS_OK;
}

lks_status lks_check_bundled_exactness(const lks_model *model, lks_error *err) {
    const bool exact = lks_archive_text(&model->bundle->archive, LKS_ARCHIVE_FACT, "exact") != NULL;
    if (exact == model->settings.frontend.exact) return LKS_OK;
    return lks_refuse_option(err, "exact", "%s",
                             exact ? "can't be turned off, since the bundle was exported with it"
                                   : "needs a bundle that was exported with it, and this one was not; export it again");
}

lks_status lks_bundled_capacity(const lks_model *model, const lks_entry *entry, int64_t batch, int64_t *capacity,
                                lks_error *err) {
    const lks_archive *archive = &model->bundle->archive;
    if (!lks_archive_find(archive, LKS_ARCHIVE_STEP, entry->name)) {
        lks_names names = {0};
        for (const lks_archive_entry *piece = archive->items; piece < archive->items + archive->count; piece++)
            if (piece->kind == LKS_ARCHIVE_STEP) lks_names_add(&names, piece->name);
        return lks_fail(err, LKS_UNAVAILABLE, "the bundle was exported without the step '%s'; it has: %s", entry->name,
                        names.text);
    }
    *capacity = lks_takes_rows(entry) ? model->bundle->batch : 1;
    if (batch <= *capacity) return LKS_OK;
    return lks_fail(err, LKS_INVALID,
                    "the batch has %" PRId64 " rows, but the bundle takes at most %" PRId64
                    "; give fewer at a time, or export it with --batch %" PRId64,
                    batch, *capacity, batch);
}

static lks_dim_binding read_range(const char **text, const lks_dim_binding *dim) {
    char *end = NULL;
    const int64_t least = strtoll(*text, &end, 10), most = strtoll(end, &end, 10);
    *text = end;
    return (lks_dim_binding){dim->name, dim->size, least, most};
}

static bool has_sizes(const lks_model *model, const char *part, const lks_dim_binding *dims) {
    for (int dim = 0; dim < model->dims.count; dim++) {
        const lks_dim_binding range = read_range(&part, &dims[dim]);
        if (dims[dim].size < range.least || dims[dim].size > range.most) return false;
    }
    return true;
}

lks_status lks_bundled_ranges(const lks_model *model, lks_dim_binding *dims, lks_error *err) {
    for (int number = 0;; number++) {
        char name[32];
        snprintf(name, sizeof name, "sizes %d", number);
        const char *part = lks_archive_text(&model->bundle->archive, LKS_ARCHIVE_FACT, name);
        if (!part) break;
        if (!has_sizes(model, part, dims)) continue;
        for (int dim = 0; dim < model->dims.count; dim++) dims[dim] = read_range(&part, &dims[dim]);
        return LKS_OK;
    }
    for (int dim = 0; dim < model->dims.count; dim++) {
        const lks_bounds range = model->dims.items[dim].range;
        if (range.most && (dims[dim].size < range.least || dims[dim].size > range.most))
            return lks_fail(err, LKS_INVALID,
                            "%s is %" PRId64 ", but the bundle takes %" PRId64 " to %" PRId64
                            "; export it with a wider --dim %s",
                            dims[dim].name, dims[dim].size, range.least, range.most, dims[dim].name);
        dims[dim].least = dims[dim].most = 0;
    }
    return LKS_OK;
}
