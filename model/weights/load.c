/* Loading weights: whether some files together give the model all that it needs, and which of their records hold. */
#include "model/inputs/labels.h"
#include "model/weights/destination.h"
#include "model/weights/tuning.h"
#include "model/weights/variables.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* What `only-labels` has taken out of a pipe, for the load that follows. */
typedef struct lks_piped_weights {
    lks_snapshot file;
    struct lks_piped_weights *next;
    char path[];
} lks_piped_weights;

typedef struct {
    const char *path;
    lks_snapshot file;
    lks_data variables;
    lks_metadata records; /* those that hold for this model */
} source;

typedef struct {
    lks_model *model;
    lks_arena arena;
    source *sources;
    int count;
    bool partial, only_labels, with_random;
    lks_tuning tuning;
    LKS_LIST(const char *) lacking;
    bool lacks_needed;
    json_t *random;
} loading;

void lks_release_piped_weights(lks_model *model) {
    for (lks_piped_weights *kept = NULL; (kept = model->piped_weights); free(kept)) {
        model->piped_weights = kept->next;
        lks_snapshot_release(&kept->file);
    }
}

static lks_status read_source(const loading *l, source *s, lks_error *err) {
    lks_piped_weights **at = &l->model->piped_weights;
    while (*at && strcmp((*at)->path, s->path) != 0) at = &(*at)->next;
    lks_piped_weights *kept = *at;
    if (!kept) return lks_snapshot_read(&s->file, l->only_labels ? NULL : l->model, s->path, err);
    s->file = kept->file;
    *at = kept->next;
    free(kept);
    return LKS_OK;
}

static lks_status keep_if_piped(lks_model *model, source *s, lks_error *err) {
    struct stat info;
    if (stat(s->path, &info) != 0 || S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) return LKS_OK;
    const size_t size = strlen(s->path) + 1;
    lks_piped_weights *kept = malloc(sizeof *kept + size);
    if (!kept) return lks_no_memory(err);
    *kept = (lks_piped_weights){.file = s->file, .next = model->piped_weights};
    memcpy(kept->path, s->path, size);
    model->piped_weights = kept;
    s->file = (lks_snapshot){0};
    return LKS_OK;
}

static bool sets(const lks_model *model, const source *s, const lks_variable_interface *variable) {
    const lks_item *item = lks_data_item(&s->variables, variable->name);
    return item && lks_fits_variable(model, &item->array);
}

static int count_fitting(const lks_model *model, const source *s) {
    int count = 0;
    for (int i = 0; i < s->variables.count; i++) count += lks_fits_variable(model, &s->variables.items[i]->array);
    return count;
}

/* What an earlier call has set counts too. */
static bool is_supplied(const loading *l, const lks_variable_interface *variable) {
    bool supplied = lks_store_find(&l->model->store, variable->name)->was_set;
    for (int i = 0; !supplied && i < l->count; i++) supplied = sets(l->model, &l->sources[i], variable);
    return supplied;
}

static void find_lacking(void *context) {
    loading *l = context;
    const lks_interface *interface = &l->model->current->interface;
    for (int i = 0; i < interface->variables.count; i++) {
        const lks_variable_interface *variable = &interface->variables.items[i];
        if (is_supplied(l, variable) || variable->role == LKS_ROLE_OPTIMIZER ||
            lks_is_fresh_adapter(&l->tuning, variable->name))
            continue;
        LKS_PUSH(&l->arena, l->lacking, variable->name);
        l->lacks_needed |= variable->role == LKS_ROLE_NEEDED;
    }
}

/* Layers that were all renamed would still find the optimizer's count of steps. */
static void require_more_than_optimizer_state(void *context) {
    loading *l = context;
    const lks_interface *interface = &l->model->current->interface;
    for (int i = 0; i < interface->variables.count; i++)
        if (interface->variables.items[i].role != LKS_ROLE_OPTIMIZER && is_supplied(l, &interface->variables.items[i]))
            return;
    lks_raise(
        &l->arena, LKS_INVALID,
        "%s sets nothing but the optimizer's state; compare `lockstep inspect` with `lockstep summary --variables`",
        l->sources->path);
}

static lks_status refuse_lacking(const loading *l, lks_error *err) {
    lks_names files = {0}, names = {0};
    for (int i = 0; i < l->count; i++) lks_names_add(&files, l->sources[i].path);
    for (int i = 0; i < l->lacking.count; i++) lks_names_add(&names, l->lacking.items[i]);
    return lks_fail(
        err, LKS_INVALID,
        "%s: the weights lack %d of the model's variables: %s. Give the rest with another --weights, or add "
        "--weights-partial to leave them untrained",
        files.text, l->lacking.count, names.text);
}

static lks_status check_sources(loading *l, lks_error *err) {
    const lks_interface *interface = &l->model->current->interface;
    for (const source *s = l->sources; s < l->sources + l->count; s++) {
        LKS_TRY(lks_check_variables(l->model, &s->variables, l->partial, err));
        if (count_fitting(l->model, s) == 0 && (interface->variables.count > 0 || s->variables.count > 0))
            return lks_fail(err, LKS_INVALID,
                            "%s sets nothing: it has no tensor with the name and the shape of a variable; compare "
                            "`lockstep inspect` with `lockstep summary --variables`",
                            s->path);
    }
    if (!l->lacks_needed) return LKS_OK;
    return l->partial ? lks_guard(&l->arena, err, require_more_than_optimizer_state, l) : refuse_lacking(l, err);
}

/* Weights that fit only in part may be on their way to another task. What they say of an input then holds only if they
 * set a variable that it feeds. */
static bool holds(loading *l, const source *s, const char *key) {
    const lks_model *model = l->model;
    if (!l->partial) return true;
    /* Nothing can be known to fit yet. Columns that are wrongly kept give an error, but wrongly dropped a wrong result.
     */
    if (!model->current) return strncmp(key, LKS_COLUMNS_PREFIX, strlen(LKS_COLUMNS_PREFIX)) == 0;
    if (count_fitting(model, s) == s->variables.count) return true;
    const char *dot = strchr(key, '.');
    if (!dot) return false;
    const lks_interface *interface = &model->current->interface;
    for (const lks_fed_variables *fed = interface->inputs.items;
         fed < interface->inputs.items + interface->inputs.count; fed++)
        for (int i = 0; strcmp(fed->input, dot + 1) == 0 && i < fed->variables.count; i++)
            if (sets(model, s, &interface->variables.items[fed->variables.items[i]])) return true;
    bool sets_all = true;
    for (int i = 0; i < interface->variables.count; i++)
        sets_all &=
            sets(model, s, &interface->variables.items[i]) || interface->variables.items[i].role != LKS_ROLE_NEEDED;
    return sets_all;
}

static void choose_records(void *context) {
    loading *l = context;
    for (source *s = l->sources; s < l->sources + l->count; s++)
        for (const lks_backing *part = s->file.tensors.backings; part; part = part->next)
            for (int i = 0; i < part->set.metadata.count; i++)
                if (holds(l, s, part->set.metadata.items[i].key))
                    LKS_PUSH(&l->arena, s->records, part->set.metadata.items[i]);
}

static lks_status find_random_state(loading *l, lks_error *err) {
    const lks_snapshot *file = &l->sources->file;
    uint64_t seed = 0;
    LKS_TRY(lks_snapshot_json(file, lks_snapshot_text(file, LKS_RANDOM_KEY) ? LKS_RANDOM_KEY : LKS_TRAINING_KEY,
                              &l->random, err));
    if (lks_read_seed(l->random, &seed)) return LKS_OK;
    return lks_fail(err, LKS_INVALID, "%s has no random state: save it with the option `random-state`",
                    l->sources->path);
}

static bool are_dims_given(const lks_model *model) {
    for (int i = 0; i < model->dims.count; i++)
        if (model->dims.items[i].given == LKS_UNBOUND && !model->dims.items[i].range.most) return false;
    return true;
}

static lks_status fit_adapters(loading *l, lks_error *err) {
    source *end = l->sources + l->count;
    for (const source *s = l->sources; s < end; s++)
        for (int i = 0; i < s->variables.count; i++)
            LKS_TRY(lks_data_show(&l->tuning.given, &s->variables.items[i]->array, NULL, err));
    LKS_TRY(lks_compare_adapters(&l->tuning, err));
    for (source *s = l->sources; s < end; s++) LKS_TRY(lks_fit_to_adapters(&l->tuning, &s->variables, err));
    return LKS_OK;
}

static lks_status load(loading *l, lks_error *err) {
    lks_model *model = l->model;
    source *end = l->sources + l->count;
    for (source *s = l->sources; s < end; s++) {
        LKS_TRY(read_source(l, s, err));
        LKS_TRY(lks_snapshot_variables(&s->file, &s->variables, err));
    }
    if (l->with_random) LKS_TRY(find_random_state(l, err));
    if (!l->only_labels || (l->partial && (model->current || are_dims_given(model))))
        LKS_TRY(lks_declare_variables(model, err));
    if (!l->only_labels) {
        LKS_TRY(fit_adapters(l, err));
        LKS_TRY(lks_guard(&l->arena, err, find_lacking, l));
        LKS_TRY(check_sources(l, err));
    }
    LKS_TRY(lks_guard(&l->arena, err, choose_records, l));
    for (const source *s = l->sources; s < end; s++)
        LKS_TRY(lks_model_check_metadata(model, &s->records, s->path, err));
    for (const source *s = l->sources; !l->only_labels && s < end; s++)
        LKS_TRY(lks_copy_variables(model, &s->variables,
                                   lks_holds_initial_values(&s->file, &s->variables) ? LKS_INITIAL : LKS_GIVEN, err));
    if (!l->only_labels) LKS_TRY(lks_finish_tuning(&l->tuning, err));
    for (int i = 0; i < l->lacking.count; i++)
        lks_note(model, "the weights do not set '%s', so it stays untrained", l->lacking.items[i]);
    for (const source *s = l->sources; s < end; s++) LKS_TRY(lks_model_take_metadata(model, &s->records, s->path, err));
    for (source *s = l->sources; l->only_labels && s < end; s++) LKS_TRY(keep_if_piped(model, s, err));
    if (l->random) lks_restore_random_state(model, l->random);
    return LKS_OK;
}

lks_status lks_model_load(lks_model *model, const char *path, const char *const *options, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(path, err);
    loading l = {.model = model, .count = 1, .tuning.model = model};
    const lks_option known[] = {
        {"partial", .flag = &l.partial},
        {"only-labels", .flag = &l.only_labels},
        {"random-state", .flag = &l.with_random},
        {.name = "also"},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    for (int at = 0; lks_next_option(options, "also", &at);) l.count++;
    source *sources = l.sources = calloc((size_t)l.count, sizeof *sources);
    if (!sources) return lks_no_memory(err);
    for (int i = 0, at = 0; i < l.count; i++) l.sources[i].path = i ? lks_next_option(options, "also", &at) : path;
    const lks_status status = load(&l, err);
    for (int i = 0; i < l.count; i++) {
        lks_data_release(&l.sources[i].variables);
        lks_snapshot_release(&l.sources[i].file);
    }
    free(sources);
    lks_tuning_release(&l.tuning);
    json_decref(l.random);
    lks_arena_release(&l.arena);
    return status;
}
