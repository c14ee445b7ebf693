/* Exporting one step as ONNX. */
#include "api/export/formats.h"

#include "api/export/onnx_files.h"
#include "compiler/to_onnx.h"
#include "data/number.h"
#include "model/steps/initial_values.h"
#include "support/thread.h"

#include <string.h>

typedef struct {
    lks_arena arena;
    const lks_model *model;
    const lks_entry *entry;
    const char *const *options;
    int64_t trips;
    lks_onnx_export made;
} job;

static lks_status choose_step(const lks_model *model, const char *const *options, lks_entry **entry, lks_error *err) {
    int at = 0;
    const char *name = lks_next_option(options, "step", &at);
    if (name && lks_next_option(options, "step", &at))
        return lks_refuse_option(err, "step", "may be given once, since an ONNX model holds one step");
    return lks_find_entry(model, name || model->entries.count == 1 ? name : "predict", entry, err);
}

/* `text` is NAME=VALUE. */
static void read_constant(job *j, const lks_signature *step, const char *text, const void **constants) {
    for (int i = 0; i < step->inputs.count; i++) {
        const lks_input *input = &step->inputs.items[i];
        const char *value = lks_value_for(text, input->name);
        if (!value || input->type.rank > 0) continue;
        lks_number number = lks_integer_number(strcmp(value, "true") == 0);
        const bool is_word = strcmp(value, "true") == 0 || strcmp(value, "false") == 0;
        if (!(is_word || lks_parse_number(value, strlen(value), &number)) ||
            !lks_number_fits(number, input->type.dtype))
            lks_raise_by(&j->arena, LKS_MISUSE, lks_option_cause("constant"), "%s does not fit: %s", text,
                         lks_dtype_limits(input->type.dtype));
        void *element = LKS_NEW(&j->arena, int64_t, 1);
        lks_set_number(input->type.dtype, element, 0, number);
        constants[i] = element;
        return;
    }
    lks_raise_by(&j->arena, LKS_MISUSE, lks_option_cause("constant"),
                 "must be NAME=VALUE for a scalar input of step %s, not '%s'", step->name, text);
}

static void convert(void *context) {
    job *j = context;
    const lks_elaboration *current = j->model->current;
    const lks_signature *step = current->programs[j->entry->position].signature;
    void **variables = LKS_NEW(&j->arena, void *, current->interface.variables.count);
    for (int i = 0; i < current->interface.variables.count; i++) {
        lks_variable_slot *slot = NULL;
        lks_error err;
        if (lks_store_find_as_declared(&j->model->store, &current->interface.variables.items[i], &slot, &err) != LKS_OK)
            lks_raise_error(&j->arena, &err);
        variables[i] = lks_slot_values(slot);
    }
    const void **constants = LKS_NEW(&j->arena, const void *, step->inputs.count);
    const char *text = NULL;
    for (int at = 0; (text = lks_next_option(j->options, "constant", &at));) read_constant(j, step, text, constants);
    j->made = lks_compile_to_onnx(&j->arena, &current->source, &current->interface, j->entry->position,
                                  &(lks_onnx_options){j->model->settings.precision, j->trips, variables, constants});
}

static bool is_trained(const lks_store *store) {
    for (int i = 0; i < store->slots.count; i++)
        if (store->slots.items[i]->provenance != LKS_INITIAL) return true;
    return false;
}

static lks_status write_step(job *j, lks_onnx_destination to, lks_error *err) {
    LKS_TRY(lks_guard_sheltered(&j->arena, err, convert, j));
    LKS_TRY(lks_write_onnx_files(&j->arena, j->made.model, to, err));
    for (int i = 0; i < j->made.notes.count; i++) lks_note(j->model, "%s", j->made.notes.items[i]);
    return LKS_OK;
}

lks_status lks_export_onnx(lks_model *model, const char *path, const char *const *options, lks_error *err) {
    lks_onnx_destination to = {.path = path};
    int64_t trips = LKS_DEFAULT_TRIPS;
    const lks_option known[] = {
        {"external-data", .flag = &to.external_data},
        {"trips", .count = &trips, .least = 1, .most = INT32_MAX},
        {.name = "step"},
        {.name = "constant"},
        {.name = "as"},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    if (model->settings.frontend.exact)
        return lks_refuse_option(err, "exact", "can't hold for an ONNX file, whose runtime chooses how to round");
    lks_entry *entry = NULL;
    LKS_TRY(choose_step(model, options, &entry, err));
    for (const lks_named_dim *dim = model->dims.items; dim < model->dims.items + model->dims.count; dim++)
        if (dim->range.most)
            return lks_refuse_option(err, "dim", "gives %s a range, but an ONNX file takes one size", dim->name);
    LKS_TRY(lks_elaborate_as_given(model, entry, NULL, err));
    LKS_TRY(lks_initialize_variables(model, model->current, err));
    to.is_trained = is_trained(&model->store);
    job j = {.model = model, .entry = entry, .options = options, .trips = trips};
    const lks_status status = write_step(&j, to, err);
    lks_arena_release(&j.arena);
    return status;
}
