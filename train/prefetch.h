/* Gathering the rows of a batch, ahead of its step where that pays.
 *
 * A second thread that takes a core from the step stalls every thread of the step at its next barrier, and waking it
 * costs more than gathering a small batch. So it works only while gathering is slow, and either a core is free or the
 * time goes into waiting for the disk. It always works for GPUs that upload the next batch during a step. The batches
 * are the same either way. */
#ifndef LKS_TRAIN_PREFETCH_H
#define LKS_TRAIN_PREFETCH_H

#include "model/feeds/feeds.h"
#include "runtime/execution/executor.h"

typedef struct lks_prefetcher lks_prefetcher;

/* `sources` has an item or NULL for each input of the step, and must outlive the prefetcher. */
lks_status lks_prefetcher_open(const lks_signature *step, const lks_item *const *sources, bool has_free_core,
                               lks_uploads uploads, lks_prefetcher **out, lks_error *err);
void lks_prefetcher_close(lks_prefetcher *prefetcher);

/* Gives the inputs with just these rows, which last until the next take. `*was_announced` says whether they
 * are what the last `lks_next_call` gave. */
lks_status lks_prefetcher_take(lks_prefetcher *prefetcher, lks_rows rows, const lks_item *const **items,
                               bool *was_announced, lks_error *err);
/* Names the rows of the next take. The sources and the order must not change until lks_prefetcher_wait has returned.
 * Gives NULL, or for the call until then the `next` one, which is `split` as that says. */
lks_next_call *lks_prefetcher_expect(lks_prefetcher *prefetcher, lks_rows rows, lks_call split);
void lks_prefetcher_wait(lks_prefetcher *prefetcher);

#endif
