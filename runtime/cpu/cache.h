/* Object files on disk, one for each kernel, named by a hash of all that decides their code. The cache is only ever
 * a short cut: a missing, damaged or unwritable one costs time, and is never an error. */
#ifndef LKS_RUNTIME_CPU_CACHE_H
#define LKS_RUNTIME_CPU_CACHE_H

#include "backends/llvm/generator.h"

typedef struct lks_cache_key {
    uint64_t high, low;
} lks_cache_key;

/* `text` is a kernel's or a step's. The key also covers this build. */
lks_cache_key lks_cache_key_of(const lks_target *target, const char *text);
bool lks_cache_get(const char *folder, lks_cache_key key, lks_blob *object);
void lks_cache_put(const char *folder, lks_cache_key key, const lks_blob *object);

#endif
