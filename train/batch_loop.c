#include "train/batch_loop.h"

#include "model/inputs/windows.h"
#include "runtime/device/thread_pool.h"
#include "support/cores.h"

#include <inttypes.h>
#include <stdlib.h>

lks_status lks_choose_batch(const lks_model *model, int64_t *batch, int64_t micro_batch, lks_error *err) {
    if (*batch && micro_batch) return lks_fail(err, LKS_MISUSE, "give either a batch or a micro-batch, not both");
    if (micro_batch && model->settings.frontend.exact)
        return lks_refuse_option(err, "micro-batch",
                                 "can't be exact, since the batch would follow the number of replicas; give the whole "
                                 "batch, which here is %" PRId64,
                                 micro_batch * model->settings.frontend.replicas);
    if (!*batch) *batch = micro_batch ? micro_batch * model->settings.frontend.replicas : lks_default_batch(model);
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

static lks_status check_dealt(const lks_model *model, const lks_data *data, lks_error *err) {
    const int *dealt = data->dealt.bytes;
    const lks_job *job = lks_job_of(model);
    for (size_t i = 0; job && i < data->dealt.size / sizeof *dealt; i++)
        if (dealt[i] > 0 && dealt[i] < job->workers)
            return lks_fail(err, LKS_INVALID,
                            "--shard files needs a file for each of the %d workers, but there %s %d; use --shard rows",
                            job->workers, dealt[i] == 1 ? "is" : "are", dealt[i]);
    return LKS_OK;
}

lks_status lks_batch_loop_hold(lks_batch_loop *loop, const lks_entry *entry, bool as_given, lks_error *err) {
    if (loop->program) loop->program->holders--;
    const lks_status status = (as_given ? lks_bind_inputs_as_given : lks_bind_inputs)(
        loop->model, entry, loop->items, &loop->program, &loop->rows.count, err);
    if (loop->program) loop->program->holders++;
    return status;
}

lks_status lks_batch_loop_bind(lks_batch_loop *loop, lks_model *model, const lks_entry *entry, const lks_data *data,
                               const lks_data *const *others, lks_error *err) {
    if (!lks_takes_rows(entry))
        return lks_fail(err, LKS_INVALID, "step '%s' can't run over data: none of its inputs has a batch axis",
                        entry->name);
    LKS_TRY(check_dealt(model, data, err));
    LKS_TRY(lks_devices_check_process(model->devices, err));
    loop->model = model;
    const lks_item **items = loop->items = (const lks_item **)calloc((size_t)entry->port_count, sizeof *items);
    if (!items) return lks_no_memory(err);
    lks_pick_inputs(entry, data, items);
    for (; others && *others; others++)
        for (int i = 0; i < entry->port_count; i++)
            if (!items[i] && !entry->ports[i].want.has_rows)
                items[i] = lks_data_item(*others, entry->ports[i].want.form.name);
    LKS_TRY(lks_check_present(entry, items, err));
    LKS_TRY(lks_batch_loop_hold(loop, entry, loop->recorded, err));
    LKS_TRY(lks_cut_items_into_windows(model, loop->program, items, &loop->windows, &loop->rows.count, err));
    return lks_check_inputs(model, loop->program, items, err);
}

/* A GPU keeps one thread of the host busy. */
static bool has_free_core(const lks_model *model) {
    const lks_device_options *devices = &model->settings.devices;
    int busy = 0;
    for (int i = 0; i < devices->count; i++) busy += devices->list[i].is_gpu ? 1 : devices->threads;
    return busy * (devices->job ? devices->job->local.count : 1) < lks_usable_cores();
}

/* The search for a NaN repeats the whole batch on each worker. */
static bool feeds_own_rows(const lks_batch_loop *loop) {
    return lks_job_of(loop->model) && !loop->model->settings.check_numerics &&
           lks_executor_describe(loop->program->prepared->executor).own_rows;
}

/* The first worker's classes replace this one's, so the labels are checked again. */
static lks_status join_workers(lks_batch_loop *loop, lks_error *err) {
    if (loop->own_rows && !feeds_own_rows(loop))
        return lks_fail(err, LKS_INVALID, "%s needs every row on each worker; use --shard rows",
                        loop->model->settings.check_numerics ? "--check-numerics" : "this use of a sparse input");
    loop->model->current = loop->program->elaboration;
    LKS_TRY(lks_model_follow_first(loop->model, NULL, err));
    return lks_check_inputs(loop->model, loop->program, loop->items, err);
}

/* Each feeds its part of every batch, which is part of one batch only if all have the same rows. */
static lks_status check_common_rows(lks_batch_loop *loop, lks_error *err) {
    const lks_signature *step = loop->program->signature;
    if (!loop->digest.inputs) LKS_TRY(lks_digest_rows(step, loop->items, loop->rows, NULL, &loop->digest, err));
    return lks_compare_rows(loop->model, step, &loop->digest, err);
}

lks_status lks_batch_loop_prepare(lks_batch_loop *loop, int64_t batch, const char *prefix, lks_error *err) {
    lks_job *job = lks_job_of(loop->model);
    if (job && loop->own_rows && loop->model->settings.frontend.exact)
        return lks_refuse_option(err, "shard",
                                 "must be rows in exact mode, since with rows of their own the workers' batches depend "
                                 "on their number");
    LKS_TRY(lks_compare_inputs(loop->model, loop->program, loop->items, loop->own_rows, err));
    LKS_TRY(lks_partition_open(&loop->partition, loop->own_rows ? job : NULL, loop->rows.count, batch, err));
    LKS_TRY(lks_program_prepare(loop->model, loop->program, loop->partition.batch, err));
    if (job && !loop->own_rows) LKS_TRY(check_common_rows(loop, err));
    if (job) LKS_TRY(join_workers(loop, err));
    LKS_TRY(lks_prefetcher_open(loop->program->signature, loop->items, has_free_core(loop->model),
                                lks_program_uploads(loop->model, loop->program), &loop->prefetcher, err));
    return lks_metrics_open(&loop->metrics, &loop->program->prepared->executable, prefix, err);
}

lks_status lks_batch_loop_open(lks_batch_loop *loop, lks_model *model, const char *step, const lks_data *data,
                               int64_t batch, lks_error *err) {
    lks_entry *entry = NULL;
    LKS_TRY(lks_find_entry(model, step, &entry, err));
    LKS_TRY(lks_check_names(model, entry, data, err));
    LKS_TRY(lks_batch_loop_bind(loop, model, entry, data, NULL, err));
    return lks_batch_loop_prepare(loop, batch, "", err);
}

void lks_batch_loop_release(lks_batch_loop *loop) {
    lks_prefetcher_close(loop->prefetcher);
    if (loop->program) loop->program->holders--;
    lks_partition_release(&loop->partition);
    lks_digest_release(&loop->digest);
    free((void *)loop->items);
    lks_data_release(&loop->windows);
    lks_data_release(&loop->outputs);
    lks_metrics_release(&loop->metrics);
}

lks_status lks_batch_loop_add_up(const lks_batch_loop *loop, uint64_t *value, lks_error *err) {
    lks_job *job = lks_job_of(loop->model);
    if (!job || !loop->own_rows) return LKS_OK;
    LKS_TRY(lks_job_barrier(job, "is adding up digests", *value, 0, err));
    *value = 0;
    for (int w = 0; w < job->workers; w++) *value += job->arrivals[w].values[0];
    return LKS_OK;
}

lks_status lks_batch_loop_confirm(const lks_batch_loop *loop, lks_error *err) {
    for (int i = 0; i < loop->program->entry->port_count; i++)
        if (loop->items[i]) LKS_TRY(lks_array_confirm(&loop->items[i]->array, err));
    return LKS_OK;
}

int64_t lks_batch_loop_batch_rows(const lks_batch_loop *loop, int64_t done) {
    return lks_batch_rows(&loop->partition, done);
}

/* Where this worker's rows begin in the batch, or with `past` 1 where they end. */
static int64_t own_edge(const lks_batch_loop *loop, const lks_call *whole, int past) {
    const lks_job *job = lks_job_of(loop->model);
    if (!feeds_own_rows(loop)) return past * whole->batch;
    return lks_share_start(whole, job->first_replicas[job->workers], job->first_replicas[job->worker + past]);
}

/* Those that this worker feeds. */
static lks_rows batch_after(const lks_batch_loop *loop, int64_t done) {
    const lks_call whole = {.batch = lks_batch_loop_batch_rows(loop, done)};
    const int64_t begin = own_edge(loop, &whole, 0);
    const lks_rows own = loop->partition.job
                             ? lks_own_rows(&loop->partition, done)
                             : (lks_rows){.first = done + begin, .count = own_edge(loop, &whole, 1) - begin};
    return (lks_rows){.order = loop->rows.order, .first = loop->rows.first + own.first, .count = own.count};
}

static lks_next_call *expect(const lks_batch_loop *loop, int64_t done) {
    lks_call whole = lks_cut_batch(&loop->partition, done);
    whole.first_fed = own_edge(loop, &whole, 0);
    return lks_prefetcher_expect(loop->prefetcher, batch_after(loop, done), whole);
}

lks_status lks_batch_loop_step(lks_batch_loop *loop, int64_t done, bool more, lks_error *err) {
    const lks_rows rows = batch_after(loop, done);
    const lks_call whole = lks_cut_batch(&loop->partition, done);
    const int64_t before = own_edge(loop, &whole, 0);
    lks_rows fed = {
        .count = rows.count, .shares = whole.first_rows, .before = before, .after = whole.batch - before - rows.count};
    const lks_item *const *items = NULL;
    LKS_TRY(lks_prefetcher_take(loop->prefetcher, rows, &items, &fed.was_announced, err));
    if (more) fed.next = expect(loop, done + whole.batch);
    const lks_status status = lks_program_run(loop->model, loop->program, items, fed, &loop->outputs, err);
    lks_prefetcher_wait(loop->prefetcher);
    if (status == LKS_FAILED) {
        const int64_t batches = lks_count_batches(&loop->partition, 0, false);
        lks_add_line(err, "in batch %" PRId64 " of %" PRId64 " of step '%s'",
                     batches - lks_count_batches(&loop->partition, done, false) + 1, batches,
                     loop->program->entry->name);
    }
    return status != LKS_OK || more ? status : lks_batch_loop_confirm(loop, err);
}

lks_status lks_batch_loop_measure_batch(lks_batch_loop *loop, int64_t *done, lks_error *err) {
    if (*done == 0) lks_metrics_start_epoch(&loop->metrics);
    const int64_t rows = lks_batch_loop_batch_rows(loop, *done);
    const bool more = *done + rows < loop->partition.rows;
    LKS_TRY(lks_batch_loop_step(loop, *done, more, err));
    lks_metrics_add(&loop->metrics, loop->program->outputs, rows);
    *done += rows;
    return more ? LKS_OK : lks_metrics_end_epoch(&loop->metrics, err);
}

lks_status lks_batch_loop_measure(lks_batch_loop *loop, lks_error *err) {
    for (int64_t done = 0; done < loop->partition.rows;) LKS_TRY(lks_batch_loop_measure_batch(loop, &done, err));
    return LKS_OK;
}
