/* One step for one binding: preparing it and calling it. */
#include "model/model.h"

#include "model/steps/advice.h"
#include "model/steps/bundle.h"
#include "model/steps/compiled.h"
#include "model/steps/footprint.h"
#include "model/steps/lending.h"
#include "model/steps/named_sizes.h"
#include "model/steps/numerics.h"
#include "model/workers/workers.h"

#include <inttypes.h>
#include <stdlib.h>

lks_request lks_request_for(const lks_model *model, const lks_program *program, int64_t capacity) {
    const lks_settings *settings = &model->settings;
    return (lks_request){.index = program->entry->position,
                         .options = {.mode = settings->mode,
                                     .precision = settings->precision,
                                     .capacity = capacity,
                                     .trips = model->bundle ? model->bundle->trips : LKS_DEFAULT_TRIPS,
                                     .profile = settings->profile || settings->trace,
                                     .named = lks_named_capacity(model, program, model->bundle != NULL)},
                         .target = lks_devices_target(model->devices)};
}

static void make_tables(void *context) {
    lks_program *program = context;
    lks_arena *arena = &program->elaboration->arena;
    program->variables = LKS_NEW(arena, void *, program->elaboration->interface.variables.count);
    program->slots = LKS_NEW(arena, lks_variable_slot *, program->elaboration->interface.variables.count);
    program->outputs = LKS_NEW(arena, void *, program->signature->outputs.count);
}

static lks_status compile(const lks_model *model, lks_program *program, const lks_request *request, lks_error *err) {
    lks_prepared *prepared = NULL;
    LKS_TRY(lks_devices_check_process(model->devices, err));
    LKS_TRY(lks_obtain_executable(model, lks_program_source(program), request, model->devices, &prepared, err));
    lks_status status = lks_compare_programs(model, program, &prepared->executable, err);
    if (status == LKS_OK) status = lks_load_prepared(prepared, model->devices, model->trace, err);
    lks_close_prepared(status == LKS_OK ? program->prepared : prepared);
    LKS_TRY(status);
    program->prepared = prepared;
    program->capacity = request->options.capacity;
    return LKS_OK;
}

static void specialise(void *context) {
    lks_program *program = context;
    lks_elaboration *elaboration = program->elaboration;
    const lks_compilation *general = &elaboration->source;
    lks_dim_binding *dims = LKS_NEW(&elaboration->arena, lks_dim_binding, general->options.dim_count);
    for (int dim = 0, count = 0; dim < general->options.dim_count; dim++) {
        const lks_dim_binding *own = &elaboration->dims[dim];
        dims[dim] = (lks_dim_binding){own->name, .size = lks_varies(own) ? program->named.of[count++] : own->size};
    }
    program->specialised = LKS_NEW(&elaboration->arena, lks_compilation, 1);
    *program->specialised = (lks_compilation){general->path, general->options, .cache = general->cache};
    program->specialised->options.dims = dims;
    program->capacity = 0; /* the general code is of no more use */
}

/* With no room for larger named sizes. */
static lks_request tight_request(const lks_model *model, const lks_program *program, int64_t capacity) {
    lks_request request = lks_request_for(model, program, capacity);
    if (!program->specialised) request.options.named = program->named;
    return request;
}

lks_status lks_program_settle_source(const lks_model *model, lks_program *program, int64_t capacity, lks_error *err) {
    if (!model->settings.frontend.exact || !program->named.of[0] || program->specialised) return LKS_OK;
    const lks_request request = tight_request(model, program, capacity);
    if (lks_check_step(&program->elaboration->source, &request, NULL) != LKS_INVALID) return LKS_OK;
    return lks_guard(&program->elaboration->arena, err, specialise, program);
}

/* Numbers may round unlike symbols, so exact mode takes them only if the program needs them, and never to save room. */
static lks_status compile_tightly(lks_model *model, lks_program *program, int64_t capacity, lks_error *err) {
    LKS_TRY(lks_program_settle_source(model, program, capacity, err));
    const lks_request request = tight_request(model, program, capacity);
    return compile(model, program, &request, err);
}

/* Where the passes refuse sizes that vary, or their capacity is too large, the step may yet run with its very sizes. */
static lks_status compile_for(lks_model *model, lks_program *program, int64_t capacity, lks_error *err) {
    lks_request request = lks_request_for(model, program, capacity);
    if (!request.options.named.of[0] || model->bundle) return compile(model, program, &request, err);
    lks_error refusal;
    lks_status status = compile(model, program, &request, &refusal);
    if (status == LKS_OK && !lks_job_of(model)) status = lks_check_program_fits(model, program, 0, &refusal);
    if (status == LKS_OK) return LKS_OK;
    if (status != LKS_INVALID && status != LKS_INTERNAL && status != LKS_NO_MEMORY)
        return lks_pass_error(err, &refusal);
    if (model->settings.frontend.exact) return compile_tightly(model, program, capacity, err);
    if (status == LKS_INTERNAL) lks_note(model, "each size is compiled by itself, because of %s", refusal.message);
    LKS_TRY(lks_guard(&program->elaboration->arena, err, specialise, program));
    request = lks_request_for(model, program, capacity);
    LKS_TRY(compile(model, program, &request, err));
    program->entry->specialises |= status != LKS_NO_MEMORY;
    return LKS_OK;
}

lks_status lks_program_open_feeder(lks_model *model, lks_program *program, lks_error *err) {
    if (program->feeder.step) return LKS_OK;
    if (model->bundle) LKS_TRY(lks_bundled_capacity(model, program->entry, 1, &(int64_t){0}, err));
    LKS_TRY(lks_open_text_outputs(program->signature, &model->vocabularies, err));
    return lks_feeder_open(&program->feeder, program->signature, &model->vocabularies, &model->classes, err);
}

lks_status lks_program_prepare(lks_model *model, lks_program *program, int64_t batch, lks_error *err) {
    if (batch <= program->capacity && lks_has_room(model, program)) return LKS_OK;
    if (batch > LKS_MAX_BATCH)
        return lks_fail(err, LKS_INVALID, "the batch has %" PRId64 " rows, and the most is %d; give fewer at a time",
                        batch, LKS_MAX_BATCH);
    if (model->bundle) LKS_TRY(lks_bundled_capacity(model, program->entry, batch, &batch, err));
    if (!program->outputs) LKS_TRY(lks_guard(&program->elaboration->arena, err, make_tables, program));
    LKS_TRY(lks_program_open_feeder(model, program, err));
    /* Batches that creep upward would otherwise compile at every call. */
    const int64_t ahead = program->capacity + program->capacity / 2;
    const int64_t grown = batch > ahead || ahead > LKS_MAX_BATCH ? batch : ahead;
    program->has_variables = false;
    LKS_TRY(compile_for(model, program, batch <= program->capacity ? program->capacity : grown, err));
    lks_note_sizes(model, program);
    lks_advise_precision(model, program);
    return LKS_OK;
}

static lks_status reserve_outputs(lks_program *program, int64_t batch, lks_data *outputs, lks_error *err) {
    const lks_signature *step = program->signature;
    const lks_sizes sizes = lks_batch_sizes(batch);
    for (int i = 0; i < step->outputs.count; i++) {
        const lks_type type = lks_result_type(program, i);
        const lks_array form = lks_array_of_type(step->outputs.items[i], &type, &sizes);
        const bool is_text = lks_text_output_at(step, i) != NULL;
        if (is_text) LKS_TRY(lks_data_check_text_room(outputs, form.name, err));
        LKS_TRY(lks_data_reserve(is_text ? &program->text_writer.ids : outputs, &form, &program->outputs[i], err));
    }
    return LKS_OK;
}

static lks_status spread_feeds(lks_program *program, int64_t rows, lks_call *call, lks_error *err) {
    const lks_step_interface *general = &program->elaboration->interface.steps.items[program->entry->position];
    const lks_sizes sizes = lks_with_named(lks_batch_sizes(rows), &program->named);
    const lks_sizes capacity = lks_with_named(sizes, &program->prepared->executable.named);
    for (int f = 0; f < general->feeds.count; f++)
        LKS_TRY(lks_feeder_spread(&program->feeder, f, &general->feeds.items[f].type, &sizes, &capacity, err));
    call->feeds = program->feeder.spread;
    return LKS_OK;
}

/* A call changes nothing until its checks have passed, so one whose tape was too short can start over. */
static lks_status launch(lks_model *model, lks_program *program, const lks_call *call, lks_error *err) {
    for (int64_t more_trips = 0;;) {
        const lks_status status = lks_call_prepared(program->prepared, call, &more_trips, err);
        for (char note[LKS_NOTE_BYTES]; lks_devices_take_note(model->devices, note);) lks_note(model, "%s", note);
        if (!more_trips || model->bundle) return status;
        lks_request request = lks_request_for(model, program, program->capacity);
        request.options.named = program->prepared->executable.named;
        request.options.trips = more_trips;
        LKS_TRY(compile(model, program, &request, err));
    }
}

/* The other workers have gone on into the step, and must not wait for this one. */
static lks_status refuse_cancelled(const lks_model *model, lks_error *err) {
    lks_error cause = {LKS_UNAVAILABLE, "a call was cancelled, which ends the job"};
    if (lks_job_of(model)) lks_job_abort(lks_job_of(model), &cause);
    return lks_fail(err, LKS_CANCELLED, "cancelled");
}

/* What is learned from made-up inputs is worth no more than an initial value. */
static void mark_stores(lks_model *model, lks_program *program, const lks_item *const *items) {
    for (int i = 0; i < program->entry->port_count; i++)
        if (items[i] && items[i]->is_made_up) return;
    lks_store_mark(&model->store, &program->elaboration->interface, &program->prepared->executable);
    program->marked_until = model->store.revision + 1;
}

/* The search for a NaN reads the same feeds on the host. */
lks_uploads lks_program_uploads(const lks_model *model, const lks_program *program) {
    const lks_executor *executor = program->prepared->executor;
    return executor && !model->settings.check_numerics ? lks_executor_uploads(executor) : (lks_uploads){0};
}

lks_status lks_program_run(lks_model *model, lks_program *program, const lks_item *const *items, lks_rows rows,
                           lks_data *outputs, lks_error *err) {
    LKS_TRY(lks_devices_check_process(model->devices, err));
    const lks_cancellation *cancellation = lks_devices_cancellation(model->devices);
    const int64_t batch = rows.before + rows.count + rows.after;
    if (lks_is_cancelled(cancellation)) return refuse_cancelled(model, err);
    LKS_TRY(lks_program_prepare(model, program, lks_capacity_for_rows(model, rows), err));
    LKS_TRY(lks_lend_variables(model, program, err));
    const lks_uploads uploads = lks_program_uploads(model, program);
    LKS_TRY(lks_feeder_fill(&program->feeder, items, rows, outputs, uploads.as_bytes, err));
    LKS_TRY(reserve_outputs(program, batch, outputs, err));
    const lks_call call = {.batch = batch,
                           .seed = model->settings.seed,
                           .call_count = program->entry->calls,
                           .feeds = program->feeder.feeds,
                           .variables = program->variables,
                           .outputs = program->outputs,
                           .first_rows = rows.shares,
                           .first_fed = rows.before,
                           .frozen_version = lks_advance_versions(program),
                           .cancellation = cancellation,
                           .named = program->named,
                           .as_bytes = program->feeder.as_bytes,
                           .next = uploads.ahead ? rows.next : NULL,
                           .was_announced = rows.was_announced};
    if (model->settings.check_numerics) LKS_TRY(lks_keep_variables(model, program, err));
    lks_call planned = call;
    if (program->prepared->executor && program->prepared->executable.named.of[0])
        LKS_TRY(spread_feeds(program, rows.count, &planned, err));
    LKS_TRY(launch(model, program, &planned, err));
    LKS_TRY(lks_store_check_files(&model->store, err));
    if (model->settings.check_numerics) LKS_TRY(lks_check_numerics(model, program, &call, err));
    program->entry->calls++;
    if (program->marked_until <= model->store.revision) mark_stores(model, program, items);
    return lks_write_texts(&program->text_writer, program->signature, &model->vocabularies, outputs, err);
}

void lks_program_release(lks_program *program) {
    lks_close_prepared(program->prepared);
    if (program->specialised) lks_arena_release(&program->specialised->arena);
    lks_feeder_release(&program->feeder);
    lks_text_writer_release(&program->text_writer);
}
