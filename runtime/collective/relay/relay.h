/* The communicator through a job's engine, for any mix of groups. */
#ifndef LKS_RUNTIME_COLLECTIVE_RELAY_RELAY_H
#define LKS_RUNTIME_COLLECTIVE_RELAY_RELAY_H

#include "runtime/cluster/job.h"
#include "runtime/device/group.h"

/* For this worker's groups. The `cancellation` is that of their calls. */
lks_status lks_open_relay(lks_job *job, lks_device_group *const *groups, int count, lks_cancellation *cancellation,
                          lks_communicator **out, lks_error *err);

#endif
