#ifndef LKS_RUNTIME_COLLECTIVE_COPIES_COPIES_H
#define LKS_RUNTIME_COLLECTIVE_COPIES_COPIES_H

#include "runtime/device/group.h"

/* For any groups of one process. The `cancellation` is that of their calls. */
lks_status lks_open_copies(lks_device_group *const *groups, int count, double timeout, lks_cancellation *cancellation,
                           lks_communicator **out, lks_error *err);

#endif
