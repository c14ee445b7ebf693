/* One step over a run of a data set's rows, a batch at a time: what training, evaluating and predicting share. */
#ifndef LKS_TRAIN_BATCH_LOOP_H
#define LKS_TRAIN_BATCH_LOOP_H

#include "model/inputs/inputs.h"
#include "train/digest.h"
#include "train/metrics.h"
#include "train/partition.h"
#include "train/prefetch.h"

/* Starts as {0}. */
typedef struct lks_batch_loop {
    lks_model *model;
    lks_program *program;
    const lks_item **items;
    lks_data windows; /* of long texts, if `items` has those */
    lks_rows rows;
    bool own_rows; /* in a job, each worker has its own. Set it before preparing. */
    bool recorded; /* in checkpoints, whose digests must not depend on earlier calls. Set it before binding. */
    lks_partition partition;
    lks_digest digest; /* of this worker's rows; made only where it is needed */
    lks_prefetcher *prefetcher;
    lks_data outputs;
    lks_metrics metrics;
} lks_batch_loop;

static inline lks_option lks_micro_batch_option(int64_t *rows) {
    return (lks_option){"micro-batch", .count = rows, .least = 1, .most = LKS_MAX_BATCH};
}
/* Settles `*batch` from the two options, each of which is 0 if it was not given. */
lks_status lks_choose_batch(const lks_model *model, int64_t *batch, int64_t micro_batch, lks_error *err);

/* Fails on a tensor that no step takes, or notes it if it came in a file. */
lks_status lks_check_names(const lks_model *model, const lks_entry *entry, const lks_data *data, lks_error *err);
/* Takes all the rows of `data`. An input without rows may come from one of `others` instead, a list that ends with
 * NULL. */
lks_status lks_batch_loop_bind(lks_batch_loop *loop, lks_model *model, const lks_entry *entry, const lks_data *data,
                               const lks_data *const *others, lks_error *err);
/* Binds `items`, and holds the program for them in place of its last. */
lks_status lks_batch_loop_hold(lks_batch_loop *loop, const lks_entry *entry, bool as_given, lks_error *err);
/* Compiles the step. `prefix` goes before the names of its metrics. */
lks_status lks_batch_loop_prepare(lks_batch_loop *loop, int64_t batch, const char *prefix, lks_error *err);
/* Both, for a step that runs by itself. */
lks_status lks_batch_loop_open(lks_batch_loop *loop, lks_model *model, const char *step, const lks_data *data,
                               int64_t batch, lks_error *err);
void lks_batch_loop_release(lks_batch_loop *loop);

/* Where workers have rows of their own, a collective that makes `*value` the sum of theirs. */
lks_status lks_batch_loop_add_up(const lks_batch_loop *loop, uint64_t *value, lks_error *err);

/* Fails if a mapped file of the rows has changed, which a batch may not have noticed yet. */
lks_status lks_batch_loop_confirm(const lks_batch_loop *loop, lks_error *err);

/* The rows in the batch that starts after `done` of them. */
int64_t lks_batch_loop_batch_rows(const lks_batch_loop *loop, int64_t done);
/* Runs that batch. `more` says that the one after it comes next, with its rows as they are now. */
lks_status lks_batch_loop_step(lks_batch_loop *loop, int64_t done, bool more, lks_error *err);
/* Runs the batch after `*done` rows into the metrics, and moves `*done` on. The first batch starts an epoch of them,
 * and the last ends it. */
lks_status lks_batch_loop_measure_batch(lks_batch_loop *loop, int64_t *done, lks_error *err);
/* Runs every batch so. */
lks_status lks_batch_loop_measure(lks_batch_loop *loop, lks_error *err);

#endif
