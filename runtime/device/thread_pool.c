#include "runtime/device/thread_pool.h"

#include "support/cores.h"
#include "support/float_mode.h"
#include "support/thread.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LINE = 128,        /* two cache lines, as they are fetched in pairs */
    SPINS = 1000,      /* some tens of microseconds */
    YIELDS = 2000,     /* about a millisecond; a sleeper takes tens of microseconds to wake */
    QUIET_SPINS = 100, /* a shorter wait is not worth a chore */
    CROWDED_YIELDS = 8,
    ABANDONED = 1, /* the low bit of a barrier's signal */
    TICK = 2
};

/* A word that threads wait on, until it changes. */
typedef struct {
    _Alignas(LINE) atomic_uint word;
    atomic_int sleepers;
} beacon;

typedef struct {
    beacon passed;
    _Alignas(LINE) atomic_int arrived;
} barrier;

typedef struct {
    lks_thread_pool *pool;
    pthread_t thread;
    int member, core; /* the core is -1 if it is not pinned */
} worker;

struct lks_thread_pool {
    beacon started;
    void (*work)(void *context, int member); /* NULL tells the workers to end */
    void *context;
    barrier finished;
    int replicas, threads, running;
    int callers_core;  /* the one that no worker is pinned to, or -1 if none is pinned */
    bool crowded;      /* more threads than cores */
    barrier *barriers; /* the whole pool's, then each replica's */
    worker *workers;
    pid_t process;
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

static void wake(beacon *b) {
    if (atomic_load(&b->sleepers) > 0) syscall(SYS_futex, &b->word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void advance(beacon *b) {
    atomic_fetch_add(&b->word, TICK);
    wake(b);
}

static unsigned await_change(const lks_thread_pool *pool, beacon *b, unsigned seen, const lks_chore *chore) {
    const int spins = pool->crowded ? 0 : SPINS, tries = spins + (pool->crowded ? CROWDED_YIELDS : YIELDS);
    for (int tried = 0;; tried += tried < tries) {
        const unsigned now = atomic_load_explicit(&b->word, memory_order_acquire);
        if (now != seen) return now;
        if (chore && tried >= QUIET_SPINS && chore->attempt(chore->context)) {
            tried = QUIET_SPINS;
        } else if (tried < spins) {
            relax();
        } else if (tried < tries) {
            sched_yield();
        } else {
            atomic_fetch_add(&b->sleepers, 1);
            syscall(SYS_futex, &b->word, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            atomic_fetch_sub(&b->sleepers, 1);
        }
    }
}

/* Gives true to the last of `count` threads, which has let the others pass. They wait for the word to change from
 * `seen`. A pair counts in the word itself, since every further access would move its line once more. */
static bool arrive(barrier *b, int count, unsigned *seen) {
    if (count == 2) {
        *seen = atomic_fetch_add(&b->passed.word, TICK) + TICK;
        if (*seen & TICK) return false;
        wake(&b->passed);
        return true;
    }
    *seen = atomic_load(&b->passed.word);
    if (atomic_fetch_add(&b->arrived, 1) != count - 1) return false;
    atomic_store_explicit(&b->arrived, 0, memory_order_relaxed);
    advance(&b->passed);
    return true;
}

void lks_pool_keep_subnormals(void) {
    lks_set_float_mode(LKS_KEEP_SUBNORMALS);
}

bool lks_pool_can_help(const lks_thread_pool *pool) {
    return !pool->crowded && pool->running > 0;
}

void lks_pool_rouse(lks_thread_pool *pool) {
    for (int i = 0; i <= pool->replicas; i++) wake(&pool->barriers[i].passed);
}

bool lks_pool_wait(lks_thread_pool *pool, int replica, const lks_chore *chore) {
    barrier *b = &pool->barriers[replica + 1];
    unsigned seen = 0;
    const bool last = arrive(b, replica < 0 ? pool->replicas * pool->threads : pool->threads, &seen);
    if (last || seen & ABANDONED) return !(seen & ABANDONED);
    return (await_change(pool, &b->passed, seen, lks_pool_can_help(pool) ? chore : NULL) & ~(unsigned)ABANDONED) !=
           seen;
}

static void reset_barriers(lks_thread_pool *pool) {
    for (int i = 0; i <= pool->replicas; i++) {
        atomic_store(&pool->barriers[i].arrived, 0);
        atomic_store(&pool->barriers[i].passed.word, 0);
    }
}

void lks_pool_regroup(lks_thread_pool *pool, int replicas) {
    if (replicas == pool->replicas) return;
    pool->threads = pool->threads * pool->replicas / replicas;
    pool->replicas = replicas;
    reset_barriers(pool);
}

void lks_pool_abandon(lks_thread_pool *pool) {
    for (int i = 0; i <= pool->replicas; i++) {
        atomic_fetch_or(&pool->barriers[i].passed.word, ABANDONED);
        wake(&pool->barriers[i].passed);
    }
}

static void *serve(void *argument) {
    const worker *self = argument;
    lks_thread_pool *pool = self->pool;
    for (unsigned seen = 0;;) {
        seen = await_change(pool, &pool->started, seen, NULL);
        if (!pool->work) return NULL;
        lks_set_float_mode(LKS_FLUSH_SUBNORMALS);
        pool->work(pool->context, self->member);
        arrive(&pool->finished, pool->running + 1, &(unsigned){0});
    }
}

/* It stays where it may run now if this is refused. */
static void pin(worker *w, int core) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    pthread_setaffinity_np(w->thread, sizeof cores, &cores);
    w->core = core;
}

/* The caller's thread is not ours to pin. If it has woken on a worker's core, that worker takes the one it left. */
static void make_way(lks_thread_pool *pool) {
    const int core = pool->callers_core < 0 ? -1 : sched_getcpu();
    if (core < 0 || core == pool->callers_core) return;
    for (int i = 0; i < pool->running; i++)
        if (pool->workers[i].core == core) pin(&pool->workers[i], pool->callers_core);
    pool->callers_core = core;
}

void lks_pool_run(lks_thread_pool *pool, void (*work)(void *context, int member), void *context) {
    unsigned seen = 0;
    make_way(pool);
    pool->work = work;
    pool->context = context;
    advance(&pool->started);
    const uint32_t mode = lks_float_mode();
    lks_set_float_mode(LKS_FLUSH_SUBNORMALS);
    work(context, 0);
    lks_set_float_mode(mode);
    if (!arrive(&pool->finished, pool->running + 1, &seen)) await_change(pool, &pool->finished.passed, seen, NULL);
    if (atomic_load(&pool->barriers[0].passed.word) & ABANDONED) reset_barriers(pool);
}

/* The workers take the cores after the caller's. */
static void choose_cores(lks_thread_pool *pool, int members, bool alone) {
    cpu_set_t allowed;
    int core = sched_getcpu();
    const bool pins = alone && !pool->crowded && core >= 0 && sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    pool->callers_core = pins && members > 1 ? core : -1;
    for (int member = 1; member < members; member++) {
        while (pins && !CPU_ISSET(core = (core + 1) % CPU_SETSIZE, &allowed)) {
        }
        pool->workers[member - 1] = (worker){.pool = pool, .member = member, .core = pins ? core : -1};
    }
}

static void *allocate_lines(size_t bytes) {
    void *memory = aligned_alloc(LINE, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

static int start_workers(lks_thread_pool *pool, int members) {
    pool->process = getpid();
    int problem = 0;
    while (problem == 0 && pool->running < members - 1) {
        worker *next = &pool->workers[pool->running];
        problem = lks_start_thread(&next->thread, serve, next);
        if (problem == 0 && next->core >= 0) pin(next, next->core);
        pool->running += problem == 0;
    }
    return problem;
}

lks_status lks_pool_open(int replicas, int threads, lks_thread_pool **out, lks_error *err) {
    return lks_pool_open_among(1, replicas, threads, out, err);
}

lks_status lks_pool_open_among(int processes, int replicas, int threads, lks_thread_pool **out, lks_error *err) {
    const int members = replicas * threads;
    lks_thread_pool *pool = allocate_lines(sizeof *pool);
    if (pool) {
        pool->barriers = allocate_lines(((size_t)members + 1) * sizeof(barrier));
        pool->workers = calloc((size_t)members, sizeof(worker));
    }
    if (!pool || !pool->barriers || !pool->workers) {
        lks_pool_close(pool);
        return lks_fail(err, LKS_NO_MEMORY, "out of memory for %d threads", members);
    }
    pool->replicas = replicas;
    pool->threads = threads;
    pool->crowded = processes * members > lks_usable_cores();
    choose_cores(pool, members, processes == 1);
    const int problem = start_workers(pool, members);
    if (problem != 0) {
        lks_pool_close(pool);
        return lks_fail(err, LKS_UNAVAILABLE, "can't start %d threads: %s; ask for fewer replicas or threads", members,
                        strerror(problem));
    }
    *out = pool;
    return LKS_OK;
}

bool lks_pool_is_lost(const lks_thread_pool *pool) {
    return pool->running > 0 && pool->process != getpid();
}

void lks_pool_close(lks_thread_pool *pool) {
    if (!pool) return;
    if (lks_pool_is_lost(pool)) pool->running = 0;
    pool->work = NULL;
    advance(&pool->started);
    for (int i = 0; i < pool->running; i++) pthread_join(pool->workers[i].thread, NULL);
    free(pool->workers);
    free(pool->barriers);
    free(pool);
}
