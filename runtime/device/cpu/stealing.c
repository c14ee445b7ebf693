#include "runtime/device/cpu/stealing.h"

#include <sched.h>

typedef struct {
    int first, end;
} pieces;

/* The owner takes the first pieces, and thieves the last. Each claim is a call of the kernel, which may pack a panel
 * again, so an owner that nobody waits for leaves only a quarter open. Gives false if none is left. */
static bool claim(lks_offer *offer, bool as_owner, bool contested, pieces *taken) {
    for (unsigned open = atomic_load(&offer->unclaimed); open != 0;) {
        const int first = __builtin_ctz(open), count = __builtin_popcount(open);
        const int wanted = count - count / (contested ? 2 : 4);
        *taken = as_owner ? (pieces){first, first + wanted} : (pieces){first + count - wanted, first + count};
        if (atomic_compare_exchange_weak(&offer->unclaimed, &open, open - (1U << taken->end) + (1U << taken->first)))
            return true;
    }
    return false;
}

/* As the owner would, but in the scratch of `runner`. */
static void run_pieces(const lks_offer *offer, pieces taken, const lks_thread *runner) {
    lks_thread thread = *offer->owner;
    thread.scratch = runner->scratch;
    thread.first_piece = taken.first;
    thread.end_piece = taken.end;
    offer->kernel(&thread, offer->buffers);
}

void lks_run_stealable(lks_offers *offers, lks_thread_pool *pool, int member, const lks_thread *thread,
                       lks_kernel_fn *kernel, void *const *buffers) {
    lks_offer *offer = &offers->by_member[member];
    offer->owner = thread;
    offer->kernel = kernel;
    offer->buffers = buffers;
    if (!lks_pool_can_help(pool)) {
        run_pieces(offer, (pieces){0, LKS_PIECES}, thread);
        return;
    }
    atomic_store(&offer->stolen, 0);
    atomic_store(&offer->unclaimed, (1U << LKS_PIECES) - 1);
    if (atomic_load(&offers->idle) > 0) lks_pool_rouse(pool);
    int done = 0;
    for (pieces taken; claim(offer, true, atomic_load(&offers->idle) > 0, &taken); done = taken.end)
        run_pieces(offer, taken, thread);
    while (done + atomic_load(&offer->stolen) < LKS_PIECES) sched_yield();
}

typedef struct {
    lks_offers *offers;
    const lks_thread *thread;
    bool counted; /* among the idle */
} thief;

static bool steal(void *context) {
    thief *self = context;
    lks_offers *offers = self->offers;
    if (!self->counted) atomic_fetch_add(&offers->idle, 1);
    self->counted = true;
    for (int i = 1; i <= offers->count; i++) {
        lks_offer *offer = &offers->by_member[(self->thread->in_group + i) % offers->count];
        pieces taken;
        if (!claim(offer, false, true, &taken)) continue;
        run_pieces(offer, taken, self->thread);
        atomic_fetch_add(&offer->stolen, taken.end - taken.first);
        return true;
    }
    return false;
}

bool lks_wait_stealing(lks_offers *offers, lks_thread_pool *pool, int replica, const lks_thread *thread) {
    thief self = {.offers = offers, .thread = thread};
    const bool went_on = lks_pool_wait(pool, replica, &(lks_chore){steal, &self});
    if (self.counted) atomic_fetch_sub(&offers->idle, 1);
    return went_on;
}
