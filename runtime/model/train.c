/* The training and evaluation loops. */
#include "runtime/model/inputs.h"

#include "runtime/model/metrics.h"
#include "runtime/model/random.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One step over a run of a data set's rows, a batch at a time. */
typedef struct sweep {
    lks_program *program;
    const lks_item **items;
    lks_rows rows;
    int64_t batch;
    lks_data outputs;
    lks_metrics metrics;
} sweep;

typedef struct training {
    lks_model *model;
    const char *step;
    int64_t epochs, batch;
    int64_t steps_per_epoch; /* 0 for one pass over the rows */
    int64_t steps_done;      /* with the seed, it tells which rows come next */
    bool shuffle, drop_remainder, stopped;
    double validation_split;
    sweep train, validate;
    lks_room order;
    lks_data live, live_with_validation; /* the metrics that events show */
} training;

/* A file of data often holds more than a model needs, but a tensor that was put by name is meant to be used. */
static lks_status check_names(const lks_model *model, const lks_entry *entry, const lks_data *data, lks_error *err) {
    for (int i = 0; i < data->count; i++) {
        const lks_item *item = data->items[i];
        if (!item->file)
            LKS_TRY(lks_check_known(model, entry, item->name, err));
        else if (lks_check_known(model, entry, item->name, NULL) != LKS_OK)
            lks_note(model, "%s: no step takes '%s', so it is not used", item->file, item->name);
    }
    return LKS_OK;
}

/* Takes all the rows of `data`. An input without rows may come from `constants` instead. */
static lks_status bind_sweep(lks_model *model, const lks_entry *entry, const lks_data *data, const lks_data *constants,
                             sweep *s, lks_error *err) {
    if (!lks_takes_rows(entry))
        return lks_fail(err, LKS_INVALID, "step '%s' can't run over data: none of its inputs has a batch axis",
                        entry->name);
    s->items = (const lks_item **)calloc((size_t)entry->port_count, sizeof *s->items);
    if (!s->items) return lks_no_memory(err);
    lks_pick_inputs(entry, data, s->items);
    for (int i = 0; i < entry->port_count; i++)
        if (!s->items[i] && !entry->ports[i].want.has_rows)
            s->items[i] = lks_data_item(constants, entry->ports[i].want.form.name);
    LKS_TRY(lks_check_present(entry, s->items, err));
    LKS_TRY(lks_bind_inputs(model, entry, s->items, &s->program, &s->rows.count, err));
    return lks_check_inputs(model, s->program, s->items, err);
}

static lks_status prepare_sweep(lks_model *model, sweep *s, int64_t batch, const char *prefix, lks_error *err) {
    s->batch = batch < s->rows.count ? batch : s->rows.count;
    LKS_TRY(lks_program_prepare(model, s->program, s->batch, err));
    return lks_metrics_open(&s->metrics, s->program->lowered, prefix, err);
}

static void release_sweep(sweep *s) {
    free((void *)s->items);
    lks_data_release(&s->outputs);
    lks_metrics_release(&s->metrics);
}

static int64_t count_batches(const sweep *s) {
    return (s->rows.count + s->batch - 1) / s->batch;
}

static lks_status run_batch(lks_model *model, sweep *s, int64_t number, lks_error *err) {
    const int64_t done = number * s->batch, left = s->rows.count - done;
    const lks_rows rows = {s->rows.order, s->rows.first + done, left < s->batch ? left : s->batch};
    const lks_status status = lks_program_run(model, s->program, s->items, rows, &s->outputs, err);
    if (status == LKS_OK) lks_metrics_add(&s->metrics, s->program->outputs, rows.count);
    if (status == LKS_FAILED && err) {
        const size_t used = strlen(err->message);
        snprintf(err->message + used, sizeof err->message - used,
                 "\n  in batch %" PRId64 " of %" PRId64 " of step '%s'", number + 1, count_batches(s),
                 s->program->entry->name);
    }
    return status;
}

static lks_status run_sweep(lks_model *model, sweep *s, lks_error *err) {
    lks_metrics_start_epoch(&s->metrics);
    for (int64_t number = 0; number < count_batches(s); number++) LKS_TRY(run_batch(model, s, number, err));
    return lks_metrics_end_epoch(&s->metrics, err);
}

static lks_status split_rows(training *t, lks_error *err) {
    const int64_t rows = t->train.rows.count;
    /* As Keras rounds, but 10 rows less 0.9 of them are 1, whatever binary fractions say. */
    const int64_t kept = (int64_t)floor((double)rows * (1 - t->validation_split) + 1e-6);
    if (kept < 1 || kept >= rows)
        return lks_fail(err, LKS_INVALID, "the validation split of %" PRId64 " rows leaves none %s", rows,
                        kept < 1 ? "to train on" : "to validate with");
    t->train.rows.count = kept;
    t->validate.rows = (lks_rows){.first = kept, .count = rows - kept};
    return LKS_OK;
}

static lks_status bind_validation(training *t, const lks_data *data, const lks_data *validation, lks_error *err) {
    lks_entry *entry = NULL;
    if (validation && t->validation_split > 0)
        return lks_fail(err, LKS_MISUSE, "give either a validation split or validation data, not both");
    if (lks_find_entry(t->model, "evaluate", &entry, NULL) != LKS_OK)
        return lks_fail(err, LKS_INVALID,
                        "validation runs the step 'evaluate', which %s lacks: add one that returns the metrics and "
                        "changes no variable",
                        t->model->path);
    if (validation) LKS_TRY(check_names(t->model, entry, validation, err));
    LKS_TRY(bind_sweep(t->model, entry, validation ? validation : data, data, &t->validate, err));
    if (validation) return LKS_OK;
    if (t->validate.rows.count != t->train.rows.count)
        return lks_fail(err, LKS_INVALID,
                        "the inputs of 'evaluate' have %" PRId64 " rows, but those of '%s' have %" PRId64,
                        t->validate.rows.count, t->train.program->entry->name, t->train.rows.count);
    return split_rows(t, err);
}

static lks_status set_up(training *t, const lks_data *data, const lks_data *validation, lks_error *err) {
    lks_entry *entry = NULL;
    LKS_TRY(lks_find_entry(t->model, t->step, &entry, err));
    LKS_TRY(check_names(t->model, entry, data, err));
    LKS_TRY(bind_sweep(t->model, entry, data, NULL, &t->train, err));
    if (validation || t->validation_split > 0) LKS_TRY(bind_validation(t, data, validation, err));
    t->model->current = t->train.program->elaboration;
    if (t->drop_remainder && t->train.rows.count < t->batch)
        return lks_fail(err, LKS_INVALID,
                        "dropping the remainder leaves nothing: there are %" PRId64
                        " rows to train on, and the batch is %" PRId64,
                        t->train.rows.count, t->batch);
    if (t->shuffle) LKS_TRY(lks_room_reserve(&t->order, t->train.rows.count, sizeof(int64_t), err));
    t->train.rows.order = t->order.bytes;
    LKS_TRY(prepare_sweep(t->model, &t->train, t->batch, "", err));
    if (t->validate.program) LKS_TRY(prepare_sweep(t->model, &t->validate, t->batch, "val_", err));
    LKS_TRY(lks_metrics_show(&t->train.metrics, &t->live, err));
    LKS_TRY(lks_metrics_show(&t->train.metrics, &t->live_with_validation, err));
    return lks_metrics_show(&t->validate.metrics, &t->live_with_validation, err);
}

static void shuffle(int64_t *order, int64_t count, uint64_t seed, int64_t pass) {
    lks_random random = lks_random_start(seed, (uint64_t)pass);
    for (int64_t row = 0; row < count; row++) {
        const int64_t place = lks_random_below(&random, row + 1);
        order[row] = row;
        order[row] = order[place];
        order[place] = row;
    }
}

static void announce(training *t, const lks_event *event) {
    const lks_model *model = t->model;
    if (model->observer && model->observer(model->observer_context, event) != 0) t->stopped = true;
}

static lks_status run_epoch(training *t, int64_t epoch, lks_error *err) {
    sweep *train = &t->train;
    lks_event event = {.kind = LKS_EVENT_STEP, .epoch = epoch, .epochs = t->epochs, .metrics = &t->live};
    const int64_t batches = t->drop_remainder ? train->rows.count / train->batch : count_batches(train);
    event.steps = t->steps_per_epoch ? t->steps_per_epoch : batches;
    lks_metrics_start_epoch(&train->metrics);
    while (event.step < event.steps) {
        const int64_t pass = t->steps_done / batches, number = t->steps_done % batches;
        if (t->shuffle && number == 0) shuffle(t->order.bytes, train->rows.count, t->model->settings.seed, pass);
        LKS_TRY(run_batch(t->model, train, number, err));
        t->steps_done++;
        event.step++;
        announce(t, &event);
        if (t->stopped) return LKS_OK;
    }
    if (t->validate.program) LKS_TRY(run_sweep(t->model, &t->validate, err));
    LKS_TRY(lks_metrics_end_epoch(&train->metrics, err));
    event.kind = LKS_EVENT_EPOCH;
    event.metrics = &t->live_with_validation;
    announce(t, &event);
    return LKS_OK;
}

static lks_status run_training(training *t, const lks_data *data, const lks_data *validation, lks_data *history,
                               lks_error *err) {
    LKS_TRY(set_up(t, data, validation, err));
    for (int64_t epoch = 1; epoch <= t->epochs && !t->stopped; epoch++) LKS_TRY(run_epoch(t, epoch, err));
    LKS_TRY(lks_metrics_copy(&t->train.metrics, false, history, err));
    return lks_metrics_copy(&t->validate.metrics, false, history, err);
}

lks_status lks_model_train(lks_model *model, const lks_data *data, const lks_data *validation,
                           const char *const *options, lks_data *history, lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(data, err);
    training t = {.model = model, .epochs = 1, .batch = LKS_DEFAULT_BATCH, .shuffle = true};
    const lks_option known[] = {
        {"step", .text = &t.step},
        {"epochs", .count = &t.epochs, .most = INT32_MAX},
        lks_batch_option(&t.batch),
        {"steps-per-epoch", .count = &t.steps_per_epoch, .least = 1, .most = INT32_MAX},
        {"shuffle", .flag = &t.shuffle},
        {"drop-remainder", .flag = &t.drop_remainder},
        {"validation-split", .fraction = &t.validation_split},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    const lks_status status = run_training(&t, data, validation, history, err);
    release_sweep(&t.train);
    release_sweep(&t.validate);
    lks_room_release(&t.order);
    lks_data_release(&t.live);
    lks_data_release(&t.live_with_validation);
    return status;
}

static lks_status run_evaluation(lks_model *model, const char *step, const lks_data *data, int64_t batch, sweep *s,
                                 lks_error *err) {
    lks_entry *entry = NULL;
    LKS_TRY(lks_find_entry(model, step, &entry, err));
    LKS_TRY(check_names(model, entry, data, err));
    LKS_TRY(bind_sweep(model, entry, data, NULL, s, err));
    LKS_TRY(prepare_sweep(model, s, batch, "", err));
    if (s->metrics.count == 0)
        return lks_fail(err, LKS_INVALID, "step '%s' has no metric: it returns no scalar", entry->name);
    return run_sweep(model, s, err);
}

lks_status lks_model_evaluate(lks_model *model, const lks_data *data, const char *const *options, lks_data *metrics,
                              lks_error *err) {
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(data, err);
    const char *step = "evaluate";
    int64_t batch = LKS_DEFAULT_BATCH;
    const lks_option known[] = {{"step", .text = &step}, lks_batch_option(&batch)};
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    sweep s = {0};
    lks_status status = run_evaluation(model, step, data, batch, &s, err);
    if (status == LKS_OK) status = lks_metrics_copy(&s.metrics, true, metrics, err);
    release_sweep(&s);
    return status;
}
