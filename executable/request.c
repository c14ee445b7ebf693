#include "executable/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef LKS_LIST(lks_define) settings;

/* The last of a name counts. */
static void set(lks_arena *arena, settings *all, const char *name, const char *value) {
    int at = 0;
    while (at < all->count && strcmp(all->items[at].name, name) != 0) at++;
    if (at == all->count) LKS_PUSH(arena, *all, (lks_define){.name = name});
    all->items[at].value = value;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const lks_define *)a)->name, ((const lks_define *)b)->name);
}

/* The lengths keep a value from passing for another option. */
static void append_sorted(lks_text *text, const char *option, settings all) {
    if (all.count > 0) qsort(all.items, (size_t)all.count, sizeof *all.items, by_name);
    for (int i = 0; i < all.count; i++)
        lks_append(text, " %s %zu:%s=%zu:%s", option, strlen(all.items[i].name), all.items[i].name,
                   strlen(all.items[i].value), all.items[i].value);
}

const char *lks_binding_text(lks_arena *arena, const lks_dim_binding *dim) {
    return lks_varies(dim) ? lks_format(arena, "%" PRId64 "..%" PRId64, dim->least, dim->most)
                           : lks_format(arena, "%" PRId64, dim->size);
}

static const char *name_for(lks_arena *arena, const char *what, const lks_frontend_options *options) {
    lks_text name = {.arena = arena}, *text = &name;
    settings defines = {0}, dims = {0};
    for (int i = 0; i < options->define_count; i++)
        set(text->arena, &defines, options->defines[i].name, options->defines[i].value);
    for (int i = 0; i < options->dim_count; i++)
        set(text->arena, &dims, options->dims[i].name,
            lks_format(arena, "%" PRId64 " of %s", options->dims[i].size, lks_binding_text(arena, &options->dims[i])));
    lks_append(text, "%s, replicas %d%s", what, options->replicas, options->exact ? ", exact" : "");
    append_sorted(text, "define", defines);
    append_sorted(text, "dim", dims);
    if (options->lora) lks_append(text, " lora %s", options->lora);
    return name.chars;
}

const char *lks_manifest_name(lks_arena *arena, const lks_frontend_options *source) {
    return name_for(arena, "manifest", source);
}

const char *lks_interface_name(lks_arena *arena, const lks_frontend_options *source) {
    return name_for(arena, "interface", source);
}

const char *lks_executable_name(lks_arena *arena, const lks_frontend_options *source, const lks_request *request) {
    const lks_compile_options *options = &request->options;
    const lks_target *target = request->target;
    lks_text what = {.arena = arena};
    lks_append(&what, "%s %d, mode %d, %s, capacity %" PRId64 ", trips %" PRId64 ", profile %d",
               request->is_formula ? "formula" : "step", request->index, options->mode,
               lks_dtype_text(options->precision), options->capacity, options->trips, options->profile);
    for (int i = 0; i < LKS_MAX_NAMED && options->named.of[i]; i++)
        lks_append(&what, " by %" PRId64, options->named.of[i]);
    lks_append(&what, ", threads %d, target %d%d%d%d%d%d%d%d%d", target->cpu_threads, target->has_gpu,
               target->distributed, target->has_workers, target->lone_rank, target->mixed, target->sums,
               target->overlaps, target->library_products, target->library_convolutions);
    return name_for(arena, what.chars, source);
}
