/* Training on batches from a callback. Each is checked as the inputs of a call are, and may have a size of its own. */
#include "train/training.h"

#include <inttypes.h>

static lks_status ask(lks_stream *stream, int64_t epoch, int64_t step, lks_error *err) {
    if (stream->epoch == epoch && stream->step == step) return LKS_OK;
    const int answer = stream->supplier(stream->context, epoch, step, &stream->batch);
    stream->epoch = epoch;
    stream->step = step;
    stream->ended = answer == 0;
    if (answer < 0)
        return lks_fail(err, LKS_FAILED, "the data callback failed at step %" PRId64 " of epoch %" PRId64, step, epoch);
    if (answer == 0 && step == 1)
        return lks_fail(err, LKS_INVALID, "the data callback has no batch for epoch %" PRId64, epoch);
    return LKS_OK;
}

lks_status lks_start_stream(lks_training *t, const char *const *options, lks_error *err) {
    static const char *const refused[] = {"shuffle", "drop-remainder", "validation-split", "shard"};
    for (int i = 0; i < LKS_COUNT(refused); i++)
        if (lks_next_option(options, refused[i], &(int){0}))
            return lks_fail(err, LKS_MISUSE, "the option '%s' needs all the rows, so a data callback must see to it",
                            refused[i]);
    if (lks_next_option(options, "schedule", &(int){0}) && !t->config.steps_per_epoch)
        return lks_fail(err, LKS_MISUSE, "a schedule needs the length of an epoch: give the option 'steps-per-epoch'");
    t->config.shuffle = false;
    return ask(&t->stream, 1, 1, err);
}

lks_status lks_advance_stream(lks_training *t, lks_error *err) {
    return ask(&t->stream, t->at.epochs + 1, t->at.epoch_steps + 1, err);
}

static lks_status run_batch(lks_training *t, lks_error *err) {
    lks_batch_loop *train = &t->train;
    const lks_entry *entry = train->program->entry;
    const lks_data *batch = &t->stream.batch;
    for (int i = 0; i < batch->count; i++)
        if (!batch->items[i]->file) LKS_TRY(lks_check_known(t->model, entry, batch->items[i]->name, err));
    lks_pick_inputs(entry, batch, train->items);
    for (int i = 0; i < entry->port_count; i++)
        if (!train->items[i]) train->items[i] = lks_data_item(&t->schedules.inputs, entry->ports[i].want.form.name);
    LKS_TRY(lks_batch_loop_hold(train, entry, false, err));
    LKS_TRY(lks_check_inputs(t->model, train->program, train->items, err));
    LKS_TRY(lks_compare_call(t->model, train->program, train->items, err));
    if (lks_job_of(t->model)) {
        LKS_TRY(lks_digest_rows(train->program->signature, train->items, train->rows, NULL, &train->digest, err));
        LKS_TRY(lks_compare_rows(t->model, train->program->signature, &train->digest, err));
    }
    return lks_program_run(t->model, train->program, train->items, train->rows, &train->outputs, err);
}

lks_status lks_run_streamed_batch(lks_training *t, lks_error *err) {
    const lks_status status = run_batch(t, err);
    if (status == LKS_INVALID)
        lks_add_context(err, "step %" PRId64 " of epoch %" PRId64, t->stream.step, t->stream.epoch);
    return status;
}
