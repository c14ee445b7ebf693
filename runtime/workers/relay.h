/* The transport through a job's engine, for any mix of parties. */
#ifndef LKS_RUNTIME_WORKERS_RELAY_H
#define LKS_RUNTIME_WORKERS_RELAY_H

#include "runtime/party.h"
#include "runtime/team.h"
#include "runtime/workers/job.h"

/* `hosts` has a thread for each of this worker's `parties`. */
lks_status lks_open_relay(lks_job *job, int parties, lks_team *hosts, lks_transport **out, lks_error *err);

#endif
