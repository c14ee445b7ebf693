/* Opening and closing a model. */
#include "model/model.h"

#include "executable/bundle.h"
#include "model/inputs/labels.h"
#include "model/steps/bundle.h"
#include "model/weights/variables.h"
#include "model/workers/workers.h"
#include "runtime/device/trace.h"
#include "support/file.h"

#include <stdlib.h>
#include <string.h>

const char *lks_version(void) {
    return LKS_VERSION;
}

lks_cause lks_error_cause(const lks_error *err) {
    return err ? lks_cause_of(err) : (lks_cause){0};
}

void lks_free(char *text) {
    free(text);
}

/* Until this has run, the path and the text are the caller's. */
static void keep_source(void *context) {
    lks_model *model = context;
    /* One byte past the limit is enough for the front end to refuse it. */
    if (model->length > LKS_MAX_STAGE_BYTES) model->length = LKS_MAX_STAGE_BYTES + 1;
    char *text = LKS_NEW(&model->arena, char, model->length + 1);
    memcpy(text, model->text, model->length);
    model->text = text;
    model->path = lks_format(&model->arena, "%s", model->path);
}

static lks_status read_file(lks_model *model, const char *const **options, lks_error *err) {
    const char *path = model->path;
    lks_file file = {0};
    LKS_TRY(lks_file_read_within(path, LKS_MAX_BUNDLE_BYTES, &file, err));
    model->is_from_file = true;
    model->text = file.bytes;
    model->length = file.size;
    const char *packed = lks_find_packed_archive(file.bytes, file.size);
    const lks_status status =
        packed ? lks_adopt_bundle(model, packed, file.size - (size_t)(packed - file.bytes), options, err)
               : lks_guard(&model->arena, err, keep_source, model);
    if (status != LKS_OK) lks_add_context(err, "%s", path);
    lks_file_close(&file);
    return status;
}

static lks_status set_up(lks_model *model, const lks_bundle *bundle, const char *const *options, lks_error *err) {
    if (bundle)
        LKS_TRY(lks_adopt_bundle(model, (const char *)bundle, SIZE_MAX, &options, err));
    else
        LKS_TRY(model->text ? lks_guard(&model->arena, err, keep_source, model) : read_file(model, &options, err));
    LKS_TRY(lks_read_settings(&model->arena, options, &model->settings, err));
    if (model->bundle) LKS_TRY(lks_check_bundled_exactness(model, err));
    LKS_TRY(lks_compare_settings(model, options, err));
    if (model->bundle && lks_job_of(model))
        return lks_fail(err, LKS_MISUSE,
                        "a bundle is compiled for one process: give workers the .mir file, or give --alone");
    if (!model->bundle) model->settings.frontend.encodings = model->vocabularies.encodings = model->settings.given;
    LKS_TRY(lks_read_entries(model, err));
    LKS_TRY(lks_read_labels(model, options, err));
    LKS_TRY(lks_devices_open(&model->settings.devices, &model->devices, err));
    if (model->settings.trace) LKS_TRY(lks_trace_open(&model->settings.devices, &model->trace, err));
    return model->dims.count == 0 ? lks_elaborate(model, NULL, NULL, err) : LKS_OK;
}

static lks_status open_model(const char *text, const char *path, const lks_bundle *bundle, const char *const *options,
                             lks_model **out, lks_error *err) {
    lks_model *model = calloc(1, sizeof *model);
    if (!model) return lks_no_memory(err);
    model->path = path;
    model->text = text;
    model->length = text ? strlen(text) : 0;
    const lks_status status = set_up(model, bundle, options, err);
    if (status == LKS_OK)
        *out = model;
    else
        lks_model_close(model);
    return status;
}

lks_status lks_model_open(const char *path, const char *const *options, lks_model **model, lks_error *err) {
    LKS_REQUIRE(model, err);
    *model = NULL;
    LKS_REQUIRE(path, err);
    return open_model(NULL, path, NULL, options, model, err);
}

lks_status lks_model_open_text(const char *text, const char *path, const char *const *options, lks_model **model,
                               lks_error *err) {
    LKS_REQUIRE(model, err);
    *model = NULL;
    LKS_REQUIRE(text, err);
    return open_model(text, path ? path : "model.mir", NULL, options, model, err);
}

lks_status lks_model_open_bundle(const lks_bundle *bundle, const char *const *options, lks_model **model,
                                 lks_error *err) {
    LKS_REQUIRE(model, err);
    *model = NULL;
    LKS_REQUIRE(bundle, err);
    return open_model(NULL, NULL, bundle, options, model, err);
}

void lks_model_close(lks_model *model) {
    if (!model) return;
    while (model->elaborations) {
        lks_elaboration *next = model->elaborations->next;
        lks_elaboration_close(model->elaborations);
        model->elaborations = next;
    }
    const bool inherited = model->devices && lks_devices_check_process(model->devices, NULL) != LKS_OK;
    lks_devices_close(model->devices);
    if (!inherited) lks_job_close(model->settings.devices.job);
    lks_trace_close(model->trace);
    lks_host_buffer_release(&model->kept_variables);
    lks_release_piped_weights(model);
    lks_vocabularies_close(&model->vocabularies);
    lks_store_release(&model->store);
    lks_data_release(&model->variables);
    lks_data_release(&model->unwanted_outputs);
    lks_arena_release(&model->arena);
    free(model);
}

lks_status lks_model_check(lks_model *model, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_TRY(lks_elaborate_as_given(model, NULL, NULL, err));
    for (int i = 0; i < model->entries.count; i++) {
        lks_program *program = &model->current->programs[i];
        LKS_TRY(lks_program_settle_source(model, program, lks_default_batch(model), err));
        const lks_request request = lks_request_for(model, program, lks_default_batch(model));
        LKS_TRY(lks_check_step(lks_program_source(program), &request, err));
    }
    return LKS_OK;
}

static void set_cancelled(const lks_model *model, bool cancelled) {
    if (model && lks_devices_check_process(model->devices, NULL) == LKS_OK)
        lks_set_cancelled(lks_devices_cancellation(model->devices), cancelled);
}

void lks_model_cancel(lks_model *model) {
    set_cancelled(model, true);
}

void lks_model_uncancel(lks_model *model) {
    set_cancelled(model, false);
}

void lks_model_observe(lks_model *model, lks_observer *observer, void *context) {
    if (!model) return;
    model->observer = observer;
    model->observer_context = context;
    lks_note_warnings(model);
    if (!observer || !model->settings.note) return;
    lks_note(model, "%s", model->settings.note);
    model->settings.note = NULL;
}
