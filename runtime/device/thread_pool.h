/* The threads of a model's CPU devices. The caller's thread is the first of them. */
#ifndef LKS_RUNTIME_DEVICE_THREAD_POOL_H
#define LKS_RUNTIME_DEVICE_THREAD_POOL_H

#include "support/error.h"

#include <stdbool.h>

typedef struct lks_thread_pool lks_thread_pool;

/* `threads` is for each replica. */
lks_status lks_pool_open(int replicas, int threads, lks_thread_pool **out, lks_error *err);
/* The same where that many `processes` have the same cores. None of them knows which are free, so none pins a thread.
 */
lks_status lks_pool_open_among(int processes, int replicas, int threads, lks_thread_pool **out, lks_error *err);
void lks_pool_close(lks_thread_pool *pool);
/* Whether its threads stayed behind in a fork. Then it can only be closed. */
bool lks_pool_is_lost(const lks_thread_pool *pool);

/* Between runs: deals the same threads out to another number of replicas. */
void lks_pool_regroup(lks_thread_pool *pool, int replicas);

/* Runs `work` once on every thread, with subnormals flushed, and waits for them all. Thread `thread` of replica
 * `replica` is member `replica * threads + thread`. */
void lks_pool_run(lks_thread_pool *pool, void (*work)(void *context, int member), void *context);
/* Within a run: this thread flushes none for the rest of it. */
void lks_pool_keep_subnormals(void);

/* What a thread tries again and again while it waits. It gives whether it found something to do. */
typedef struct lks_chore {
    bool (*attempt)(void *context);
    void *context;
} lks_chore;

/* Within a run: waits for the threads of one replica, or of all if `replica` is -1. Gives false once the run has been
 * abandoned, which releases every thread that waits now or later. `chore` may be NULL. */
bool lks_pool_wait(lks_thread_pool *pool, int replica, const lks_chore *chore);
void lks_pool_abandon(lks_thread_pool *pool);
/* Whether a thread that waits tries its chore, which takes a core for each. */
bool lks_pool_can_help(const lks_thread_pool *pool);
/* Makes those that have gone to sleep try theirs. */
void lks_pool_rouse(lks_thread_pool *pool);

#endif
