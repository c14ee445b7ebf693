/* The working memory of a CPU group. Its steps run one at a time and keep nothing there, so they all share it. */
#ifndef LKS_RUNTIME_DEVICE_CPU_WORKSPACE_H
#define LKS_RUNTIME_DEVICE_CPU_WORKSPACE_H

#include "support/error.h"

#include <stdint.h>

/* Starts as {0}. */
typedef struct lks_workspace {
    char *start, *mapping;
    size_t bytes, mapped_bytes;
    int64_t generation; /* addresses from an earlier one are stale */
} lks_workspace;

/* Growing loses the contents. If it fails, the workspace stays as it was. */
lks_status lks_workspace_reserve(lks_workspace *workspace, double bytes, lks_error *err);
void lks_workspace_release(lks_workspace *workspace);

#endif
