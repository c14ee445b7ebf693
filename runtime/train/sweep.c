#include "runtime/train/sweep.h"

#include "runtime/team.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

lks_status lks_choose_batch(const lks_model *model, int64_t *batch, int64_t micro_batch, lks_error *err) {
    if (*batch && micro_batch) return lks_fail(err, LKS_MISUSE, "give either a batch or a micro-batch, not both");
    if (!*batch) *batch = micro_batch ? micro_batch * model->settings.devices.count : lks_default_batch(model);
    return LKS_OK;
}

/* A file of data often holds more than a model needs, but a tensor that was put by name is meant to be used. */
lks_status lks_check_names(const lks_model *model, const lks_entry *entry, const lks_data *data, lks_error *err) {
    for (int i = 0; i < data->count; i++) {
        const lks_item *item = data->items[i];
        if (!item->file)
            LKS_TRY(lks_check_known(model, entry, item->name, err));
        else if (lks_check_known(model, entry, item->name, NULL) != LKS_OK)
            lks_note(model, "%s: no step takes '%s', so it is not used", item->file, item->name);
    }
    return LKS_OK;
}

lks_status lks_sweep_bind(lks_sweep *sweep, lks_model *model, const lks_entry *entry, const lks_data *data,
                          const lks_data *const *others, lks_error *err) {
    if (!lks_takes_rows(entry))
        return lks_fail(err, LKS_INVALID, "step '%s' can't run over data: none of its inputs has a batch axis",
                        entry->name);
    sweep->model = model;
    const lks_item **items = sweep->items = (const lks_item **)calloc((size_t)entry->port_count, sizeof *items);
    if (!items) return lks_no_memory(err);
    lks_pick_inputs(entry, data, items);
    for (; others && *others; others++)
        for (int i = 0; i < entry->port_count; i++)
            if (!items[i] && !entry->ports[i].want.has_rows)
                items[i] = lks_data_item(*others, entry->ports[i].want.form.name);
    LKS_TRY(lks_check_present(entry, items, err));
    LKS_TRY(lks_bind_inputs(model, entry, items, &sweep->program, &sweep->rows.count, err));
    return lks_check_inputs(model, sweep->program, items, err);
}

/* A GPU keeps one thread of the host busy. */
static bool has_free_core(const lks_model *model) {
    const lks_device_options *devices = &model->settings.devices;
    int busy = 0;
    for (int i = 0; i < devices->count; i++) busy += devices->list[i].is_gpu ? 1 : devices->threads;
    return busy < lks_usable_cores();
}

lks_status lks_sweep_prepare(lks_sweep *sweep, int64_t batch, const char *prefix, lks_error *err) {
    sweep->batch = batch < sweep->rows.count ? batch : sweep->rows.count;
    LKS_TRY(lks_program_prepare(sweep->model, sweep->program, sweep->batch, err));
    LKS_TRY(
        lks_gatherer_open(sweep->program->source, sweep->items, has_free_core(sweep->model), &sweep->gatherer, err));
    return lks_metrics_open(&sweep->metrics, sweep->program->lowered, prefix, err);
}

lks_status lks_sweep_open(lks_sweep *sweep, lks_model *model, const char *step, const lks_data *data, int64_t batch,
                          lks_error *err) {
    lks_entry *entry = NULL;
    LKS_TRY(lks_find_entry(model, step, &entry, err));
    LKS_TRY(lks_check_names(model, entry, data, err));
    LKS_TRY(lks_sweep_bind(sweep, model, entry, data, NULL, err));
    return lks_sweep_prepare(sweep, batch, "", err);
}

void lks_sweep_release(lks_sweep *sweep) {
    lks_gatherer_close(sweep->gatherer);
    free((void *)sweep->items);
    lks_data_release(&sweep->outputs);
    lks_metrics_release(&sweep->metrics);
}

int64_t lks_sweep_batch_rows(const lks_sweep *sweep, int64_t done) {
    const int64_t left = sweep->rows.count - done;
    return left < sweep->batch ? left : sweep->batch;
}

static lks_rows batch_after(const lks_sweep *sweep, int64_t done) {
    return (lks_rows){
        .order = sweep->rows.order, .first = sweep->rows.first + done, .count = lks_sweep_batch_rows(sweep, done)};
}

lks_status lks_sweep_step(lks_sweep *sweep, int64_t done, bool more, lks_error *err) {
    const lks_rows rows = batch_after(sweep, done);
    const lks_item *const *items = NULL;
    LKS_TRY(lks_gatherer_take(sweep->gatherer, rows, &items, err));
    if (more) lks_gatherer_expect(sweep->gatherer, batch_after(sweep, done + rows.count));
    const lks_status status =
        lks_program_run(sweep->model, sweep->program, items, (lks_rows){.count = rows.count}, &sweep->outputs, err);
    lks_gatherer_wait(sweep->gatherer);
    if (status == LKS_FAILED && err) {
        const size_t used = strlen(err->message);
        snprintf(err->message + used, sizeof err->message - used,
                 "\n  in batch %" PRId64 " of %" PRId64 " of step '%s'", done / sweep->batch + 1,
                 (sweep->rows.count + sweep->batch - 1) / sweep->batch, sweep->program->entry->name);
    }
    return status;
}

lks_status lks_sweep_measure(lks_sweep *sweep, lks_error *err) {
    lks_metrics_start_epoch(&sweep->metrics);
    for (int64_t done = 0; done < sweep->rows.count; done += sweep->batch) {
        LKS_TRY(lks_sweep_step(sweep, done, done + sweep->batch < sweep->rows.count, err));
        lks_metrics_add(&sweep->metrics, sweep->program->outputs, lks_sweep_batch_rows(sweep, done));
    }
    return lks_metrics_end_epoch(&sweep->metrics, err);
}
