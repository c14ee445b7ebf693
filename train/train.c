/* The training loop. */
#include "train/training.h"

#include "model/steps/footprint.h"
#include "support/splitmix.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { DEFAULT_KEPT_CHECKPOINTS = 3 };

static lks_status split_rows(lks_training *t, lks_error *err) {
    const int64_t rows = t->train.rows.count;
    /* As Keras rounds, but 10 rows less 0.9 of them are 1, whatever binary fractions say. */
    const int64_t kept = (int64_t)floor((double)rows * (1 - t->config.validation_split) + 1e-6);
    if (kept < 1 || kept >= rows)
        return lks_fail(err, LKS_INVALID, "the validation split of %" PRId64 " rows leaves none %s", rows,
                        kept < 1 ? "to train on" : "to validate with");
    t->train.rows.count = kept;
    t->validate.rows = (lks_rows){.first = kept, .count = rows - kept};
    return LKS_OK;
}

static lks_status bind_validation(lks_training *t, const lks_data *data, const lks_data *validation, lks_error *err) {
    lks_entry *entry = NULL;
    if (validation && t->config.validation_split > 0)
        return lks_fail(err, LKS_MISUSE, "give either a validation split or validation data, not both");
    if (lks_find_entry(t->model, "evaluate", &entry, NULL) != LKS_OK)
        return lks_fail(err, LKS_INVALID,
                        "validation runs the step 'evaluate', which %s lacks: add one that returns the metrics and "
                        "changes no variable",
                        t->model->path);
    if (validation) LKS_TRY(lks_check_names(t->model, entry, validation, err));
    const lks_data *const constants[] = {data, &t->schedules.inputs, NULL};
    t->validate.recorded = true;
    LKS_TRY(lks_batch_loop_bind(&t->validate, t->model, entry, validation ? validation : data, constants, err));
    if (validation) return LKS_OK;
    if (t->validate.rows.count != t->train.rows.count)
        return lks_fail(err, LKS_INVALID,
                        "the inputs of 'evaluate' have %" PRId64 " rows, but those of '%s' have %" PRId64,
                        t->validate.rows.count, t->train.program->entry->name, t->train.rows.count);
    return split_rows(t, err);
}

static lks_status bind_rows(lks_training *t, const lks_data *data, const lks_data *validation,
                            const char *const *options, lks_error *err) {
    lks_entry *entry = NULL;
    LKS_TRY(lks_find_entry(t->model, t->config.step, &entry, err));
    LKS_TRY(lks_check_names(t->model, entry, data, err));
    LKS_TRY(lks_schedules_open(&t->schedules, options, entry, data, err));
    t->train.recorded = true;
    LKS_TRY(
        lks_batch_loop_bind(&t->train, t->model, entry, data, (const lks_data *[]){&t->schedules.inputs, NULL}, err));
    t->evaluates_training_rows = !validation && t->config.validation_split == 0 && t->model->settings.is_evaluator;
    if (t->evaluates_training_rows) validation = data;
    if (validation || t->config.validation_split > 0) LKS_TRY(bind_validation(t, data, validation, err));
    t->train.own_rows = t->config.sharding != LKS_SHARD_ROWS;
    t->validate.own_rows = validation ? t->config.sharding == LKS_SHARD_OFF : t->train.own_rows;
    t->model->current = t->train.program->elaboration;
    if (t->config.shuffle) LKS_TRY(lks_host_buffer_reserve(&t->order, t->train.rows.count, sizeof(int64_t), err));
    t->train.rows.order = t->order.bytes;
    return LKS_OK;
}

static lks_status copy_history(const lks_training *t, lks_data *history, lks_error *err) {
    LKS_TRY(lks_metrics_copy(&t->train.metrics, false, history, err));
    return lks_metrics_copy(&t->validate.metrics, false, history, err);
}

/* Only the first worker's folder counts. */
static lks_status agree_on_checkpoints(const lks_training *t, bool *has_any, lks_error *err) {
    lks_job *job = lks_job_of(t->model);
    if (job) LKS_TRY(lks_job_barrier(job, "is setting up", t->folder.path != NULL, 0, err));
    *has_any = job ? job->arrivals[0].values[0] != 0 : t->folder.path != NULL;
    return LKS_OK;
}

static lks_status set_up(lks_training *t, lks_error *err) {
    const bool writes = lks_is_first_worker(lks_job_of(t->model));
    if (t->config.checkpoint && writes) LKS_TRY(lks_folder_open(&t->folder, t->config.checkpoint, err));
    bool has_checkpoints = false;
    LKS_TRY(agree_on_checkpoints(t, &has_checkpoints, err));
    if (has_checkpoints) LKS_TRY(lks_sample_trained_rows(t, err));
    LKS_TRY(lks_batch_loop_prepare(&t->train, t->stream.supplier ? t->train.rows.count : t->config.batch, "", err));
    if (t->config.keep_best) LKS_TRY(lks_check_program_fits(t->model, t->train.program, 1, err));
    if (t->config.drop_remainder && (t->train.partition.rows < t->config.batch || lks_batches_after(t, 0) == 0))
        return lks_fail(err, LKS_INVALID,
                        "dropping the remainder leaves nothing: there are %" PRId64
                        " rows to train on, and the batch is %" PRId64,
                        t->train.rows.count, t->config.batch);
    if (t->validate.program) LKS_TRY(lks_batch_loop_prepare(&t->validate, t->config.batch, "val_", err));
    LKS_TRY(lks_metrics_show(&t->train.metrics, &t->live, err));
    LKS_TRY(lks_metrics_show(&t->train.metrics, &t->live_with_validation, err));
    LKS_TRY(lks_metrics_show(&t->validate.metrics, &t->live_with_validation, err));
    LKS_TRY(lks_choose_monitor(t, err));
    lks_find_loss(t);
    t->model->current = t->train.program->elaboration;
    t->pauses_validation =
        t->config.validation_events && t->validate.program && !t->validate.program->interface->stores;
    const int64_t epoch_steps = t->config.steps_per_epoch ? t->config.steps_per_epoch : lks_batches_after(t, 0);
    t->schedules.epoch_map =
        (lks_epoch_map){.epoch_steps = (double)epoch_steps, .all_epochs = (double)t->config.epochs};
    if (has_checkpoints) LKS_TRY(lks_make_record(t, err));
    if (has_checkpoints) LKS_TRY(lks_resume(t, err));
    LKS_TRY(lks_log_open(writes ? t->config.log_dir : NULL, &t->train.metrics, &t->validate.metrics, &t->log, err));
    return copy_history(t, &t->history, err);
}

/* Checkpoints name a place in this order, so it is part of their format. */
static void shuffle(int64_t *order, int64_t count, uint64_t seed, int64_t pass) {
    lks_random random = lks_random_start(seed, (uint64_t)pass);
    for (int64_t row = 0; row < count; row++) {
        const int64_t place = lks_random_below(&random, row + 1);
        order[row] = row;
        order[row] = order[place];
        order[place] = row;
    }
}

static lks_status set_schedules(lks_training *t, int64_t step, lks_error *err) {
    return lks_schedules_set(&t->schedules, step, t->at.epochs, err);
}

/* Counts a step that has run, as one of the `steps` of an epoch. */
static lks_status end_step(lks_training *t, int64_t steps, int64_t rows, lks_error *err) {
    bool counts = true;
    LKS_TRY(lks_check_loss(t, &counts, err));
    if (counts) lks_metrics_add(&t->train.metrics, t->train.program->outputs, rows);
    t->at.steps++;
    t->at.epoch_steps++;
    t->unsaved = true;
    return lks_notify(t, LKS_EVENT_STEP, steps, rows, err);
}

static lks_status run_streamed_step(lks_training *t, lks_error *err) {
    LKS_TRY(set_schedules(t, t->at.steps, err));
    LKS_TRY(lks_run_streamed_batch(t, err));
    return end_step(t, t->config.steps_per_epoch, t->train.rows.count, err);
}

static lks_status run_step(lks_training *t, int64_t steps, lks_error *err) {
    lks_batch_loop *train = &t->train;
    lks_training_position *at = &t->at;
    if (t->config.shuffle && t->ordered_pass != at->pass)
        shuffle(t->order.bytes, train->rows.count, t->model->settings.seed, at->pass);
    t->ordered_pass = at->pass;
    const int64_t rows = lks_batch_loop_batch_rows(train, at->row);
    const bool ends_pass = lks_batches_after(t, at->row + rows) == 0;
    LKS_TRY(set_schedules(t, at->steps, err));
    LKS_TRY(lks_batch_loop_step(train, at->row, !ends_pass && at->epoch_steps + 1 < steps, err));
    at->pass += ends_pass;
    at->row = ends_pass ? 0 : at->row + rows;
    return end_step(t, steps, rows, err);
}

/* One that is interrupted leaves no trace, so that a resumed run does all of it. */
static lks_status validate(lks_training *t, int64_t steps, lks_error *err) {
    lks_batch_loop *loop = &t->validate;
    const uint64_t calls = loop->program->entry->calls;
    for (int64_t done = 0; done < loop->partition.rows && !t->stopped;) {
        LKS_TRY(lks_batch_loop_measure_batch(loop, &done, err));
        if (t->pauses_validation && done < loop->partition.rows)
            LKS_TRY(lks_notify(t, LKS_EVENT_VALIDATING, steps, 0, err));
    }
    if (t->stopped) loop->program->entry->calls = calls;
    return LKS_OK;
}

static lks_status end_epoch(lks_training *t, int64_t steps, lks_error *err) {
    if (lks_job_of(t->model)) LKS_TRY(lks_job_barrier(lks_job_of(t->model), "is ending an epoch", 0, 0, err));
    /* Validation sees the last step's values, also when a resumed run starts here. */
    LKS_TRY(set_schedules(t, t->at.steps - 1, err));
    if (t->validate.program) LKS_TRY(validate(t, steps, err));
    if (t->stopped) return lks_save_progress(t, err);
    LKS_TRY(lks_metrics_end_epoch(&t->train.metrics, err));
    t->at.epochs++;
    t->at.epoch_steps = 0;
    t->unsaved = true;
    LKS_TRY(lks_keep_if_best(t, err));
    LKS_TRY(copy_history(t, &t->history, err));
    LKS_TRY(lks_notify(t, LKS_EVENT_EPOCH, steps, 0, err));
    LKS_TRY(lks_save_progress(t, err));
    return lks_log_epoch(t->log, err);
}

/* If there is no batch, the steps so far are still sound, so they are saved. Workers could not agree on that. */
static lks_status fetch_batch(lks_training *t, lks_error *err) {
    const lks_status status = lks_advance_stream(t, err);
    lks_error saving;
    if (status != LKS_OK && t->unsaved && !lks_job_of(t->model) && lks_save_progress(t, &saving) != LKS_OK)
        lks_add_line(err, "%s", saving.message);
    return status;
}

static lks_status run_epoch(lks_training *t, lks_error *err) {
    const int64_t steps = lks_epoch_steps(t), every = t->config.checkpoint_every;
    if (t->at.epoch_steps == 0) lks_metrics_start_epoch(&t->train.metrics);
    while (t->at.epoch_steps < steps) {
        if (t->stream.supplier) LKS_TRY(fetch_batch(t, err));
        if (t->stream.ended) return end_epoch(t, t->at.epoch_steps, err);
        LKS_TRY(t->stream.supplier ? run_streamed_step(t, err) : run_step(t, steps, err));
        if (t->stopped) return lks_save_progress(t, err);
        if (every && t->at.steps % every == 0 && t->at.epoch_steps < steps) LKS_TRY(lks_save_progress(t, err));
    }
    return end_epoch(t, steps, err);
}

static lks_status run_training(lks_training *t, lks_data *history, lks_error *err) {
    LKS_TRY(set_up(t, err));
    while (t->at.epochs < t->config.epochs && !t->stopped && !lks_out_of_patience(t)) LKS_TRY(run_epoch(t, err));
    if (t->unsaved) LKS_TRY(lks_check_weights(t, err));
    LKS_TRY(lks_restore_best(t, err));
    LKS_TRY(copy_history(t, history, err));
    return lks_check_uninterrupted(t, err);
}

static lks_status read_config(const lks_model *model, const char *const *options, lks_training_config *config,
                              lks_error *err) {
    static const char *const modes[] = {
        [LKS_MONITOR_AUTO] = "auto", [LKS_MONITOR_MIN] = "min", [LKS_MONITOR_MAX] = "max", NULL};
    *config = (lks_training_config){.epochs = 1, .shuffle = true};
    const lks_option known[] = {
        {"step", .text = &config->step},
        {"epochs", .count = &config->epochs, .most = INT32_MAX},
        lks_batch_option(&config->batch),
        lks_micro_batch_option(&config->micro_batch),
        {"steps-per-epoch", .count = &config->steps_per_epoch, .least = 1, .most = INT32_MAX},
        {"shuffle", .flag = &config->shuffle},
        {"drop-remainder", .flag = &config->drop_remainder},
        {"validation-split", .fraction = &config->validation_split},
        lks_shard_option(&config->sharding),
        {.name = "schedule"},
        {"monitor", .text = &config->monitor},
        {"monitor-mode", .choice = &config->monitor_mode, .choices = modes},
        {"min-delta", .amount = &config->min_delta},
        {"patience", .count = &config->patience, .least = 1},
        {"keep-best", .flag = &config->keep_best},
        {"allow-non-finite", .flag = &config->allow_non_finite},
        {"checkpoint", .text = &config->checkpoint},
        {"checkpoint-every", .count = &config->checkpoint_every, .least = 1},
        {"checkpoint-keep", .count = &config->checkpoint_keep, .least = 1},
        {"log-dir", .text = &config->log_dir},
        {"save-replicas", .flag = &config->save_replicas},
        {"validation-events", .flag = &config->validation_events},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    if (!config->checkpoint && (config->checkpoint_every || config->checkpoint_keep))
        return lks_fail(err, LKS_MISUSE, "checkpoints need a folder: give --checkpoint DIR");
    config->states_epochs = lks_next_option(options, "epochs", &(int){0}) != NULL;
    if (!config->checkpoint_keep) config->checkpoint_keep = DEFAULT_KEPT_CHECKPOINTS;
    return lks_choose_batch(model, &config->batch, config->micro_batch, err);
}

static lks_status train(lks_model *model, const lks_data *data, lks_stream stream, const lks_data *validation,
                        const char *const *options, lks_data *history, lks_error *err) {
    lks_training t = {.model = model, .stream = stream, .ordered_pass = -1};
    LKS_TRY(read_config(model, options, &t.config, err));
    LKS_TRY(lks_compare_options(model, "is training", options, err));
    lks_status status = stream.supplier ? lks_start_stream(&t, options, err) : LKS_OK;
    if (status == LKS_OK) status = bind_rows(&t, data ? data : &t.stream.batch, validation, options, err);
    if (status == LKS_OK) status = (model->settings.is_evaluator ? lks_run_evaluator : run_training)(&t, history, err);
    status = lks_log_close(t.log, status, err);
    lks_batch_loop_release(&t.train);
    lks_batch_loop_release(&t.validate);
    lks_schedules_release(&t.schedules);
    lks_folder_close(&t.folder);
    json_decref(t.record);
    free(t.trained.sample);
    lks_host_buffer_release(&t.order);
    lks_data_release(&t.best);
    lks_data_release(&t.live);
    lks_data_release(&t.live_with_validation);
    lks_data_release(&t.history);
    lks_data_release(&t.stream.batch);
    return status;
}

lks_status lks_model_train(lks_model *model, const lks_data *data, const lks_data *validation,
                           const char *const *options, lks_data *history, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(data, err);
    return train(model, data, (lks_stream){0}, validation, options, history, err);
}

lks_status lks_model_train_from(lks_model *model, lks_supplier *supplier, void *context, const lks_data *validation,
                                const char *const *options, lks_data *history, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(supplier, err);
    return train(model, NULL, (lks_stream){.supplier = supplier, .context = context}, validation, options, history,
                 err);
}
