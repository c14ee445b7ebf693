/* Workers that differ would hang, or drift apart in silence, so they compare all that a step depends on. */
#include "model/workers/workers.h"

#include "support/text.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

typedef struct listing {
    lks_text facts;
    const lks_model *model;
    const char *const *options, *const *names;
    bool only_named;
    const lks_program *program;
    const lks_executable *executable;
    const lks_entry *entry;
    const lks_dim_binding *dims;
    const lks_item *const *items;
    bool own_rows;
    const int64_t *first_rows;
} listing;

static lks_status compare(listing l, const char *purpose, void (*list)(void *), lks_error *err) {
    if (!lks_job_of(l.model)) return LKS_OK;
    lks_arena arena = {0};
    l.facts.arena = &arena;
    lks_status status = lks_guard(&arena, err, list, &l);
    if (status == LKS_OK)
        status = lks_job_compare(lks_job_of(l.model), purpose, l.facts.chars ? l.facts.chars : "", err);
    lks_arena_release(&arena);
    return status;
}

static bool is_named(const char *const *names, const char *option, size_t length) {
    while (*names && (strlen(*names) != length || strncmp(*names, option, length) != 0)) names++;
    return *names != NULL;
}

/* An option such as "define=WIDTH=8" is a fact about WIDTH. */
static void list_options(void *context) {
    listing *l = context;
    for (const char *const *option = l->options; option && *option; option++) {
        const int length = (int)strcspn(*option, "=");
        if (is_named(l->names, *option, (size_t)length) != l->only_named) continue;
        const char *value = (*option)[length] ? *option + length + 1 : "true", *equals = strchr(value, '=');
        lks_append(&l->facts, "the option %.*s", length, *option);
        if (equals) lks_append(&l->facts, " %.*s", (int)(equals - value), value);
        lks_append(&l->facts, "\t%s\n", equals ? equals + 1 : value);
    }
}

static void list_settings(void *context) {
    listing *l = context;
    lks_append(&l->facts, "the seed\t%" PRIu64 "\n", l->model->settings.seed);
    lks_append(&l->facts, "the option exact\t%s\n", l->model->settings.frontend.exact ? "true" : "false");
    list_options(l);
}

lks_status lks_compare_settings(const lks_model *model, const char *const *options, lks_error *err) {
    static const char *const names[] = {"mode", "precision", "define", "lora", "dim", "labels", "check-numerics", NULL};
    return compare((listing){.model = model, .options = options, .names = names, .only_named = true},
                   "is opening a model", list_settings, err);
}

lks_status lks_compare_options(const lks_model *model, const char *purpose, const char *const *options,
                               lks_error *err) {
    static const char *const names[] = {"checkpoint",    "checkpoint-every", "checkpoint-keep",
                                        "save-replicas", "log-dir",          "output",
                                        "output-format", "as-labels",        NULL};
    return compare((listing){.model = model, .options = options, .names = names}, purpose, list_options, err);
}

static void list_program(void *context) {
    listing *l = context;
    const lks_interface *interface = &l->program->elaboration->interface;
    lks_append(&l->facts, "the step\t%s\nthe batch\t%" PRId64 "\n", l->executable->signature.name,
               l->executable->capacity);
    for (const lks_variable_interface *v = interface->variables.items;
         v < interface->variables.items + interface->variables.count; v++)
        lks_append(&l->facts, "the variable '%s'\t%s\n", v->name, lks_type_text(l->facts.arena, &v->type));
    lks_append(&l->facts, "the program of step '%s'\tone with the digest %016" PRIx64 "\n",
               l->executable->signature.name, l->executable->fingerprint);
}

lks_status lks_compare_programs(const lks_model *model, const lks_program *program, const lks_executable *executable,
                                lks_error *err) {
    return compare((listing){.model = model, .program = program, .executable = executable}, "is compiling",
                   list_program, err);
}

static uint64_t digest_values(const lks_array *array, uint64_t seed) {
    return array->is_text || array->shards ? seed : lks_array_digest(array, seed);
}

static void list_input(listing *l, const lks_array *array, bool has_rows) {
    lks_append(&l->facts, "the input '%s'\t%s\n", array->name, array->is_text ? "text" : "numbers");
    if (array->headings) lks_append(&l->facts, "the columns of '%s'\t%s\n", array->name, array->headings);
    if (has_rows && !l->own_rows)
        lks_append(&l->facts, "the size of the data in '%s'\t%" PRId64 " rows\n", array->name, array->shape[0]);
    if (has_rows) return;
    lks_append(&l->facts, "the value of '%s'\t", array->name);
    if (array->rank == 0 && !array->is_text)
        lks_append(&l->facts, "%.17g\n",
                   lks_is_float(array->dtype) ? lks_get_float(array->dtype, array->values, 0)
                                              : (double)lks_get_integer(array->dtype, array->values, 0));
    else
        lks_append(&l->facts, "one with the digest %016" PRIx64 "\n", digest_values(array, 0));
}

static void list_inputs(void *context) {
    listing *l = context;
    lks_append(&l->facts, "the step\t%s\n", l->entry->name);
    for (int i = 0; i < l->entry->port_count; i++)
        if (l->items[i]) list_input(l, &l->items[i]->array, l->entry->ports[i].want.has_rows);
    for (int i = 0; i < l->model->dims.count; i++)
        lks_append(&l->facts, "the dimension %s (--dim sets it)\t%" PRId64 "\n", l->model->dims.items[i].name,
                   l->dims[i].size);
}

lks_status lks_compare_inputs(const lks_model *model, const lks_program *program, const lks_item *const *items,
                              bool own_rows, lks_error *err) {
    return compare((listing){.model = model,
                             .entry = program->entry,
                             .dims = program->elaboration->dims,
                             .items = items,
                             .own_rows = own_rows},
                   "is comparing inputs", list_inputs, err);
}

lks_status lks_compare_call(const lks_model *model, const lks_program *program, const lks_item *const *items,
                            lks_error *err) {
    lks_job *job = lks_job_of(model);
    if (!job) return LKS_OK;
    const lks_entry *entry = program->entry;
    uint64_t digest = XXH3_64bits(entry->name, strlen(entry->name)), rows = 0;
    for (int i = 0; i < model->dims.count; i++)
        digest = XXH3_64bits_withSeed(&program->elaboration->dims[i].size, sizeof(int64_t), digest);
    for (int i = 0; i < entry->port_count; i++) {
        if (items[i] && entry->ports[i].want.has_rows) rows = (uint64_t)items[i]->array.shape[0];
        if (items[i] && !entry->ports[i].want.has_rows) digest = digest_values(&items[i]->array, digest);
    }
    LKS_TRY(lks_job_barrier(job, "is calling a step", digest, rows, err));
    for (int w = 1; w < job->workers; w++)
        if (memcmp(job->arrivals[w].values, job->arrivals[0].values, sizeof job->arrivals->values) != 0)
            return lks_compare_inputs(model, program, items, false, err);
    return LKS_OK;
}

static void list_shares(void *context) {
    listing *l = context;
    for (int r = 0; r < l->model->settings.frontend.replicas; r++)
        lks_append(&l->facts, "the rows of replica %d\t%" PRId64 "\n", r, l->first_rows[r + 1] - l->first_rows[r]);
}

lks_status lks_compare_shares(const lks_model *model, const int64_t *first_rows, lks_error *err) {
    return compare((listing){.model = model, .first_rows = first_rows}, "is calling replicas", list_shares, err);
}
