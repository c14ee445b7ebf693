#ifndef LKS_RUNTIME_EXECUTION_SURVEY_H
#define LKS_RUNTIME_EXECUTION_SURVEY_H

#include "runtime/execution/parties.h"

/* Compares the open parties with the other workers', and gives all one platform, since they must run one graph.
 * `*by_nccl` says whether NCCL could join this worker's devices, and then whether it can join all. */
lks_status lks_survey_devices(lks_devices *devices, const lks_device_options *options, bool *by_nccl, lks_error *err);

#endif
