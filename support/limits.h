/* How large a program, a tensor or a job may be. docs/limits.md lists the same; LKS_MAX_RANK is public. */
#ifndef LKS_SUPPORT_LIMITS_H
#define LKS_SUPPORT_LIMITS_H

#include <stdint.h>

enum {
    LKS_MAX_CACHE_BYTES = 512 << 20,
};

#endif
