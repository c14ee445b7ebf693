/* A thread that carries out exchanges in order, while the step goes on. One other thread uses it. */
#ifndef LKS_RUNTIME_COLLECTIVE_HOSTED_PROGRESS_THREAD_H
#define LKS_RUNTIME_COLLECTIVE_HOSTED_PROGRESS_THREAD_H

#include "runtime/collective/communicator.h"

typedef struct lks_progress_thread lks_progress_thread;
typedef lks_status lks_exchange_function(void *context, const lks_exchange *exchange, lks_error *err);

/* The thread takes the caller's floating-point mode. NULL if it can't be started. */
lks_progress_thread *lks_progress_thread_start(lks_exchange_function *run, void *context);
void lks_progress_thread_stop(lks_progress_thread *progress);

/* The exchange's buffers and call must last until it has been waited for. */
void lks_progress_thread_post(lks_progress_thread *progress, const lks_exchange *exchange);
/* Until those up to the command `last` are done. After one failure nothing more is carried out. */
lks_status lks_progress_thread_wait(lks_progress_thread *progress, int last, lks_error *err);

#endif
