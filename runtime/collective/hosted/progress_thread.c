#include "runtime/collective/hosted/progress_thread.h"

#include "support/thread.h"

#include <stdlib.h>

enum { QUEUE_LENGTH = 64 }; /* chosen, not tuned */

struct lks_progress_thread {
    lks_exchange_function *run;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t posted, done;
    bool closing, failed; /* `error` may be read once it has */
    lks_exchange queue[QUEUE_LENGTH];
    lks_error error;
};

static void *serve(void *argument) {
    lks_progress_thread *t = argument;
    pthread_mutex_lock(&t->lock);
    while (!t->closing) {
        if (t->done == t->posted) {
            pthread_cond_wait(&t->changed, &t->lock);
            continue;
        }
        pthread_mutex_unlock(&t->lock);
        if (t->error.status == LKS_OK) t->run(t->context, &t->queue[t->done % QUEUE_LENGTH], &t->error);
        pthread_mutex_lock(&t->lock);
        t->failed = t->error.status != LKS_OK;
        t->done++;
        pthread_cond_broadcast(&t->changed);
    }
    pthread_mutex_unlock(&t->lock);
    return NULL;
}

lks_progress_thread *lks_progress_thread_start(lks_exchange_function *run, void *context) {
    lks_progress_thread *t = malloc(sizeof *t);
    if (!t) return NULL;
    *t = (lks_progress_thread){
        .run = run, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (lks_start_thread(&t->thread, serve, t) == 0) return t;
    free(t);
    return NULL;
}

void lks_progress_thread_stop(lks_progress_thread *progress) {
    if (!progress) return;
    pthread_mutex_lock(&progress->lock);
    progress->closing = true;
    pthread_cond_broadcast(&progress->changed);
    pthread_mutex_unlock(&progress->lock);
    pthread_join(progress->thread, NULL);
    free(progress);
}

void lks_progress_thread_post(lks_progress_thread *progress, const lks_exchange *exchange) {
    pthread_mutex_lock(&progress->lock);
    while (progress->posted - progress->done == QUEUE_LENGTH) pthread_cond_wait(&progress->changed, &progress->lock);
    progress->queue[progress->posted++ % QUEUE_LENGTH] = *exchange;
    pthread_mutex_unlock(&progress->lock);
    pthread_cond_broadcast(&progress->changed);
}

lks_status lks_progress_thread_wait(lks_progress_thread *progress, int last, lks_error *err) {
    pthread_mutex_lock(&progress->lock);
    while (progress->done < progress->posted && progress->queue[progress->done % QUEUE_LENGTH].command <= last)
        pthread_cond_wait(&progress->changed, &progress->lock);
    const bool failed = progress->failed;
    pthread_mutex_unlock(&progress->lock);
    return failed ? lks_pass_error(err, &progress->error) : LKS_OK;
}
