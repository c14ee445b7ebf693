/* How workers that were started one by one find each other: the first listens until the others have said hello. */
#ifndef LKS_RUNTIME_WORKERS_GLOO_DOOR_H
#define LKS_RUNTIME_WORKERS_GLOO_DOOR_H

#include "runtime/workers/engine.h"

/* Returns once all are there, and nothing listens any more. `lines` has a socket for each worker, all -1. The first
 * worker gets one to each of the others, and they one to the first. */
lks_status lks_assemble(const lks_link_options *options, int *lines, lks_error *err);

#endif
