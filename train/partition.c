#include "train/partition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int all_replicas(const lks_job *job) {
    return job->first_replicas[job->workers];
}

/* A worker's rows in a full batch. */
static int64_t quota(const lks_partition *p, int worker) {
    const int *first = &p->job->first_replicas[worker], replicas = all_replicas(p->job);
    return lks_first_row(p->batch, replicas, first[1]) - lks_first_row(p->batch, replicas, first[0]);
}

static int64_t taken(const lks_partition *p, int worker, int64_t batches) {
    return least(batches * quota(p, worker), p->counts[worker]);
}

static int64_t taken_by_all(const lks_partition *p, int64_t batches) {
    int64_t done = 0;
    for (int w = 0; w < p->job->workers; w++) done += taken(p, w, batches);
    return done;
}

static int64_t batches_until(const lks_partition *p, int64_t done) {
    int64_t low = 0, high = done;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (taken_by_all(p, middle) < done)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

lks_status lks_partition_open(lks_partition *partition, lks_job *job, int64_t rows, int64_t batch, lks_error *err) {
    *partition = (lks_partition){.rows = rows, .batch = least(batch, rows)};
    if (!job) return LKS_OK;
    *partition = (lks_partition){.job = job,
                                 .counts = calloc((size_t)job->workers, sizeof(int64_t)),
                                 .first_rows = calloc(2 * ((size_t)all_replicas(job) + 1), sizeof(int64_t))};
    if (!partition->counts || !partition->first_rows) return lks_no_memory(err);
    LKS_TRY(lks_job_barrier(job, "is counting rows", (uint64_t)rows, 0, err));
    int64_t most = 0;
    for (int w = 0; w < job->workers; w++) {
        partition->rows += partition->counts[w] = (int64_t)job->arrivals[w].values[0];
        if (most < partition->counts[w]) most = partition->counts[w];
    }
    partition->batch = least(batch, most * all_replicas(job));
    if (quota(partition, job->workers - 1) > 0) return LKS_OK;
    return lks_fail(err, LKS_INVALID,
                    "a batch of %" PRId64 " has no room for the rows of %s, since there are %d replicas; raise --batch",
                    batch, lks_name_worker(job, job->workers - 1).text, all_replicas(job));
}

void lks_partition_release(lks_partition *partition) {
    free(partition->counts);
    free(partition->first_rows);
}

int64_t lks_batch_rows(const lks_partition *partition, int64_t done) {
    if (!partition->job) return least(partition->batch, partition->rows - done);
    return taken_by_all(partition, batches_until(partition, done) + 1) - done;
}

int64_t lks_count_batches(const lks_partition *partition, int64_t done, bool only_full) {
    if (!partition->job) return (partition->rows - done + (only_full ? 0 : partition->batch - 1)) / partition->batch;
    const int64_t before = batches_until(partition, done);
    int64_t batches = batches_until(partition, partition->rows);
    for (int w = 0; only_full && w < partition->job->workers; w++)
        batches = least(batches, partition->counts[w] / quota(partition, w));
    return batches > before ? batches - before : 0;
}

lks_rows lks_own_rows(const lks_partition *partition, int64_t done) {
    const int64_t batches = batches_until(partition, done), first = taken(partition, partition->job->worker, batches);
    return (lks_rows){.first = first, .count = taken(partition, partition->job->worker, batches + 1) - first};
}

lks_call lks_cut_batch(const lks_partition *partition, int64_t done) {
    const lks_job *job = partition->job;
    if (!job) return (lks_call){.batch = lks_batch_rows(partition, done)};
    const int64_t batches = batches_until(partition, done);
    int64_t *first_rows = partition->first_rows + batches % 2 * (all_replicas(job) + 1);
    for (int w = 0; w < job->workers; w++) {
        const int replicas = job->first_replicas[w + 1] - job->first_replicas[w];
        const int64_t rows = taken(partition, w, batches + 1) - taken(partition, w, batches);
        int64_t *first = &first_rows[job->first_replicas[w]];
        for (int i = 1; i <= replicas; i++) first[i] = first[0] + lks_first_row(rows, replicas, i);
    }
    return (lks_call){.batch = first_rows[all_replicas(job)], .first_rows = first_rows};
}

uint32_t lks_partition_digest(const lks_partition *partition) {
    uint32_t digest = 0;
    for (int w = 0; partition->job && w < partition->job->workers; w++)
        digest = XXH32((const int64_t[]){partition->counts[w], quota(partition, w)}, 2 * sizeof(int64_t), digest);
    return partition->job ? digest | 1 : 0;
}
