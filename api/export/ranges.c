/* One elaboration may hold for only a part of a range, as where the model asks whether T > 1. A bundle has all the
 * parts. */
#include "api/export/export.h"

#include "compiler/compiler.h"
#include "model/steps/named_sizes.h"

#include <inttypes.h>

lks_dim_binding lks_exported_dim(const lks_export *e, int dim) {
    const lks_dim_binding *current = &e->model->current->dims[dim];
    const lks_bounds range = e->model->dims.items[dim].range;
    if (range.most) return (lks_dim_binding){current->name, range.most, range.least, range.most};
    return (lks_dim_binding){current->name, current->size, current->size, current->size};
}

static lks_dim_binding *copy_of(lks_export *e, const lks_dim_binding *dims) {
    return lks_duplicate(&e->arena, dims, (size_t)e->model->dims.count, sizeof *dims);
}

static _Noreturn void refuse_many_parts(lks_export *e, const lks_dim_binding *dims) {
    lks_elaboration *general = NULL;
    lks_error why = {0};
    const char *where = lks_elaboration_open(e->model, dims, &general, &why) == LKS_OK ? "" : why.message;
    lks_elaboration_close(general);
    lks_raise(&e->arena, LKS_INVALID,
              "the model needs a named size at compile time, so each size takes code of its own, and a bundle holds "
              "that for at most %d; give --dim a narrower range%s%s",
              LKS_MAX_ELABORATIONS, *where ? "\nwhile that size varies: " : "", where);
}

/* The passes may need a size that the front end does not. Then all of a part's steps get the number, which in exact
 * mode is right only if all need it. */
static bool passes_accept(lks_export *e, lks_elaboration *part) {
    const char *accepted = NULL, *refused = NULL;
    lks_error why;
    for (int i = 0; i < e->programs.count && (!refused || e->model->settings.frontend.exact); i++) {
        const lks_program *program = &part->programs[e->programs.items[i]->entry->position];
        const lks_request request = lks_request_for(e->model, program, e->bundle.batch);
        const lks_status status = lks_check_step(&part->source, &request, refused ? NULL : &why);
        if (status != LKS_OK && !refused) refused = program->entry->name;
        if (status == LKS_OK && lks_has_symbols(e->model, program)) accepted = program->entry->name;
    }
    if (accepted && refused && e->model->settings.frontend.exact)
        lks_raise(&e->arena, LKS_INVALID,
                  "an exact bundle can't hold both step '%s', whose named sizes vary, and step '%s'; export each with "
                  "its own --step\nwhile those sizes vary: %s",
                  accepted, refused, why.message);
    return !refused;
}

/* Exact mode elaborates for all sizes, and a part holds only those that were asked for. A symbol's range needs two. */
static void cut_to_ranges(lks_export *e, const lks_dim_binding *dims, lks_elaboration **part) {
    lks_dim_binding *cut = copy_of(e, (*part)->dims);
    for (int dim = 0; dim < e->model->dims.count; dim++) {
        if (!lks_varies(&cut[dim])) continue;
        const int64_t least = dims[dim].least < dims[dim].most ? dims[dim].least : dims[dim].most - 1;
        if (least > cut[dim].least) cut[dim].least = least;
        cut[dim].most = dims[dim].most > cut[dim].least ? dims[dim].most : dims[dim].most + 1;
    }
    lks_elaboration_close(*part);
    *part = NULL;
    lks_error err;
    if (lks_elaboration_open(e->model, cut, part, &err) != LKS_OK) lks_raise_error(&e->arena, &err);
}

static lks_elaboration *add_part(lks_export *e, const lks_dim_binding *dims) {
    if (e->parts.count == LKS_MAX_ELABORATIONS) refuse_many_parts(e, dims);
    lks_dim_binding *wanted = copy_of(e, dims);
    LKS_PUSH(&e->arena, e->parts, NULL);
    lks_elaboration **part = &e->parts.items[e->parts.count - 1];
    lks_error err;
    if (lks_elaborate_widely(e->model, wanted, part, &err) != LKS_OK) lks_raise_error(&e->arena, &err);
    if (*part && e->model->settings.frontend.exact) cut_to_ranges(e, dims, part);
    if (*part && passes_accept(e, *part)) return *part;
    lks_elaboration_close(*part);
    *part = NULL;
    for (int dim = 0; dim < e->model->dims.count; dim++) wanted[dim].least = wanted[dim].most = 0;
    if (lks_elaboration_open(e->model, wanted, part, &err) == LKS_OK) return *part;
    for (int dim = 0; dim < e->model->dims.count; dim++)
        lks_add_line(&err, "with %s = %" PRId64, dims[dim].name, dims[dim].size);
    lks_raise_error(&e->arena, &err);
}

/* A part holds for the largest sizes. What it leaves is cut off one dimension at a time. */
static void cover(lks_export *e, lks_dim_binding *dims) {
    const lks_elaboration *part = add_part(e, dims);
    const char *name = lks_format(&e->arena, "sizes %d", e->parts.count - 1);
    lks_text ranges = {.arena = &e->arena};
    for (int dim = 0; dim < e->model->dims.count; dim++) {
        const lks_dim_binding *own = &part->dims[dim];
        const int64_t least = lks_varies(own) ? own->least : dims[dim].most;
        lks_append(&ranges, "%" PRId64 " %" PRId64 " ", least, lks_varies(own) ? own->most : least);
        if (least <= dims[dim].least) continue;
        lks_dim_binding *rest = copy_of(e, dims);
        rest[dim].size = rest[dim].most = least - 1;
        cover(e, rest);
        dims[dim].least = least;
    }
    if (ranges.length) lks_archive_add_text(&e->arena, &e->bundle.archive, LKS_ARCHIVE_FACT, name, ranges.chars);
}

void lks_cover_ranges(lks_export *e) {
    lks_dim_binding *dims = LKS_NEW(&e->arena, lks_dim_binding, e->model->dims.count);
    for (int dim = 0; dim < e->model->dims.count; dim++) dims[dim] = lks_exported_dim(e, dim);
    cover(e, dims);
}
