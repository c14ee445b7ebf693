/* Work stealing. A thread's share of a long kernel is cut into pieces, and a thread that waits at a barrier takes those
 * that have not been begun, even of another replica. The owner goes on only when all are done, so the barriers need not
 * know. Who computes a piece changes none of its values. */
#ifndef LKS_RUNTIME_DEVICE_CPU_STEALING_H
#define LKS_RUNTIME_DEVICE_CPU_STEALING_H

#include "executable/thread.h"
#include "runtime/device/thread_pool.h"

#include <stdatomic.h>

/* The share that a thread is working on. */
typedef struct lks_offer {
    _Alignas(128) atomic_uint unclaimed; /* a bit for each piece; they are neighbours */
    atomic_int stolen;                   /* pieces that others have finished */
    const lks_thread *owner;
    lks_kernel_fn *kernel;
    void *const *buffers;
} lks_offer;

/* All but `count` starts as zeros. */
typedef struct lks_offers {
    atomic_int idle; /* threads that look for work */
    int count;
    lks_offer by_member[];
} lks_offers;

/* Runs the share of `thread`, which is that member of the pool. */
void lks_run_stealable(lks_offers *offers, lks_thread_pool *pool, int member, const lks_thread *thread,
                       lks_kernel_fn *kernel, void *const *buffers);
/* As lks_pool_wait, stealing meanwhile. */
bool lks_wait_stealing(lks_offers *offers, lks_thread_pool *pool, int replica, const lks_thread *thread);

#endif
