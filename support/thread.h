/* Keeping the library's work apart from the program that hosts it. */
#ifndef LKS_SUPPORT_THREAD_H
#define LKS_SUPPORT_THREAD_H

#include "support/arena.h"

#include <pthread.h>

/* As pthread_create, with a large stack. The thread blocks every signal, so that a host's handlers run on its own. */
int lks_start_thread(pthread_t *thread, void *(*run)(void *context), void *context);

/* Runs `work` in the C locale and the default floating-point mode, and leaves the caller's as they were. If little of
 * the caller's stack is left, it runs on another thread meanwhile, so it must not call the host back. Fails only if
 * that thread can't be had. */
lks_status lks_run_sheltered(void (*work)(void *context), void *context, lks_error *err);
/* The same around lks_guard: for work that recurses as deeply as its input nests, or that computes or prints floats. */
lks_status lks_guard_sheltered(lks_arena *arena, lks_error *err, void (*work)(void *context), void *context);

#endif
