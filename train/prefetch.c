#include "train/prefetch.h"

#include "runtime/device/trace.h"
#include "support/thread.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Chosen, not tuned. */
enum {
    SLOW_NANOSECONDS = 30000, /* a few times the cost of waking a thread */
    FULL_CREDIT = 8           /* one slow batch, as after a preemption, earns no thread; a run of them does */
};

typedef struct buffer {
    lks_batch *batches;
    const lks_item **items;
    lks_data shown;
} buffer;

struct lks_prefetcher {
    lks_next_call announcement;
    const lks_signature *step;
    const lks_item *const *sources;
    buffer buffers[2];
    int next; /* the buffer that no step is reading */
    bool has_free_core, busy, ready, closing;
    int credit;
    lks_rows expected;
    pthread_t thread;
    pid_t thread_in; /* the process that has it, or 0 */
    sem_t asked, answered;

    lks_uploads uploads;
    pthread_mutex_t lock; /* among the GPUs' threads */
    lks_call expected_call;
    const void **feeds;
    bool *as_bytes;
};

static long count_disk_waits(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_majflt : 0;
}

static lks_status fill_buffer(const lks_prefetcher *p, buffer *to, lks_rows rows, lks_error *err) {
    for (int i = 0; i < p->step->inputs.count; i++) {
        const lks_input *input = &p->step->inputs.items[i];
        const lks_item *source = to->items[i] = p->sources[i];
        if (!source || !lks_has_rows(input)) continue;
        lks_batch *batch = &to->batches[i];
        const lks_dtype dtype = lks_gathered_type(p->step, i, &source->array, rows.count, p->uploads.as_bytes);
        LKS_TRY(lks_batch_gather(batch, &source->array, dtype, rows.order, rows.first, rows.count, err));
        LKS_TRY(lks_data_show(&to->shown, &batch->array, NULL, err));
        to->items[i] = lks_data_item(&to->shown, source->name);
    }
    return LKS_OK;
}

static lks_status gather(lks_prefetcher *p, lks_rows rows, lks_error *err) {
    /* Asking the system costs as much as a tiny batch, so only a slow batch makes the next one ask. */
    const bool asks = !p->has_free_core && p->credit > 0;
    const long waits = asks ? count_disk_waits() : 0;
    const int64_t start = lks_nanoseconds();
    LKS_TRY(fill_buffer(p, &p->buffers[p->next], rows, err));
    const bool slow = lks_nanoseconds() - start > SLOW_NANOSECONDS;
    const bool earned = slow && (!asks || count_disk_waits() > waits);
    p->credit += earned ? p->credit < FULL_CREDIT : -(p->credit > 0);
    return LKS_OK;
}

static void await(sem_t *signal) {
    while (sem_wait(signal) != 0) continue;
}

/* A failure is left for the take to run into again, and to report. */
static void *serve(void *context) {
    lks_prefetcher *p = context;
    for (await(&p->asked); !p->closing; await(&p->asked)) {
        p->ready = gather(p, p->expected, NULL) == LKS_OK;
        if (p->ready && p->uploads.ahead)
            lks_preview_feeds(p->step, p->buffers[p->next].items, p->uploads.as_bytes, p->feeds, p->as_bytes);
        sem_post(&p->answered);
    }
    return NULL;
}

/* An observer may fork, and leave the thread behind. */
static bool has_thread(const lks_prefetcher *p) {
    return p->thread_in == getpid();
}

static bool start_thread(lks_prefetcher *p) {
    if (lks_start_thread(&p->thread, serve, p) == 0) p->thread_in = getpid();
    return has_thread(p);
}

static const lks_call *await_expected(lks_next_call *next) {
    lks_prefetcher *p = (lks_prefetcher *)next;
    pthread_mutex_lock(&p->lock);
    lks_prefetcher_wait(p);
    pthread_mutex_unlock(&p->lock);
    return p->ready ? &p->expected_call : NULL;
}

lks_status lks_prefetcher_open(const lks_signature *step, const lks_item *const *sources, bool has_free_core,
                               lks_uploads uploads, lks_prefetcher **out, lks_error *err) {
    lks_prefetcher *p = *out = calloc(1, sizeof *p);
    if (!p) return lks_no_memory(err);
    *p = (lks_prefetcher){{await_expected},
                          step,
                          sources,
                          .has_free_core = has_free_core,
                          .uploads = uploads,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .feeds = (const void **)calloc((size_t)step->feeds.count + 1, sizeof *p->feeds),
                          .as_bytes = calloc((size_t)step->feeds.count + 1, sizeof *p->as_bytes)};
    sem_init(&p->asked, 0, 0);
    sem_init(&p->answered, 0, 0);
    if (!p->feeds || !p->as_bytes) return lks_no_memory(err);
    for (buffer *b = p->buffers; b < p->buffers + LKS_COUNT(p->buffers); b++) {
        b->batches = calloc((size_t)step->inputs.count, sizeof *b->batches);
        b->items = (const lks_item **)calloc((size_t)step->inputs.count, sizeof *b->items);
        if (!b->batches || !b->items) return lks_no_memory(err);
    }
    return LKS_OK;
}

void lks_prefetcher_close(lks_prefetcher *prefetcher) {
    if (!prefetcher) return;
    lks_prefetcher_wait(prefetcher);
    prefetcher->closing = true;
    sem_post(&prefetcher->asked);
    if (has_thread(prefetcher)) pthread_join(prefetcher->thread, NULL);
    sem_destroy(&prefetcher->asked);
    sem_destroy(&prefetcher->answered);
    for (buffer *b = prefetcher->buffers; b < prefetcher->buffers + LKS_COUNT(prefetcher->buffers); b++) {
        for (int i = 0; b->batches && i < prefetcher->step->inputs.count; i++) lks_batch_release(&b->batches[i]);
        free(b->batches);
        free((void *)b->items);
        lks_data_release(&b->shown);
    }
    free((void *)prefetcher->feeds);
    free(prefetcher->as_bytes);
    free(prefetcher);
}

lks_status lks_prefetcher_take(lks_prefetcher *prefetcher, lks_rows rows, const lks_item *const **items,
                               bool *was_announced, lks_error *err) {
    lks_prefetcher_wait(prefetcher);
    const bool ready = prefetcher->ready && prefetcher->expected.first == rows.first;
    prefetcher->ready = false;
    *was_announced = ready;
    if (!ready) LKS_TRY(gather(prefetcher, rows, err));
    *items = prefetcher->buffers[prefetcher->next].items;
    return LKS_OK;
}

lks_next_call *lks_prefetcher_expect(lks_prefetcher *prefetcher, lks_rows rows, lks_call split) {
    const bool pays = prefetcher->uploads.ahead || prefetcher->credit >= FULL_CREDIT / 2;
    if (!pays || (!has_thread(prefetcher) && !start_thread(prefetcher))) return NULL;
    split.feeds = prefetcher->feeds;
    split.as_bytes = prefetcher->as_bytes;
    prefetcher->expected_call = split;
    prefetcher->next = !prefetcher->next;
    prefetcher->expected = rows;
    prefetcher->busy = true;
    sem_post(&prefetcher->asked);
    return prefetcher->uploads.ahead ? &prefetcher->announcement : NULL;
}

void lks_prefetcher_wait(lks_prefetcher *prefetcher) {
    if (prefetcher->busy) await(&prefetcher->answered);
    prefetcher->busy = false;
}
