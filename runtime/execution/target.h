#ifndef LKS_RUNTIME_EXECUTION_TARGET_H
#define LKS_RUNTIME_EXECUTION_TARGET_H

#include "runtime/execution/groups.h"

/* Compares the open groups with each other and with the other workers', and gives all one target, since they must
 * run one graph. */
lks_status lks_describe_target(lks_devices *devices, bool exact, lks_error *err);

#endif
