/* Which rows of each batch are this worker's.
 *
 * Workers with the same data take the even split of the same batches. Workers with rows of their own each fill their
 * part of the even split for as long as they can, and then have empty shares until all are done. A place in a pass is
 * the number of rows that all workers together have done. */
#ifndef LKS_TRAIN_PARTITION_H
#define LKS_TRAIN_PARTITION_H

#include "model/workers/workers.h"

/* Starts as {0}. */
typedef struct lks_partition {
    const lks_job *job;  /* NULL unless each worker has rows of its own */
    int64_t rows, batch; /* in a pass and in a full batch, over all workers */
    int64_t *counts;     /* each worker's own rows */
    int64_t *first_rows; /* of the last even batch that was cut, and then of the last odd one */
} lks_partition;

/* `job` is NULL unless the `rows` are this worker's own. Then this is a collective. */
lks_status lks_partition_open(lks_partition *partition, lks_job *job, int64_t rows, int64_t batch, lks_error *err);
void lks_partition_release(lks_partition *partition);

/* The rows of the batch that starts after `done`, and how many batches there are from there on. */
int64_t lks_batch_rows(const lks_partition *partition, int64_t done);
int64_t lks_count_batches(const lks_partition *partition, int64_t done, bool only_full);
/* Among rows of its own, the first and the count of this worker's in that batch. */
lks_rows lks_own_rows(const lks_partition *partition, int64_t done);
/* That batch, with each replica's share if the workers have rows of their own. The one after it may be cut too. */
lks_call lks_cut_batch(const lks_partition *partition, int64_t done);
/* Equal where a place in a pass means the same rows. 0 for common data, where it always does. */
uint32_t lks_partition_digest(const lks_partition *partition);

#endif
