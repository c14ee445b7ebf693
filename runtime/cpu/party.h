#ifndef LKS_RUNTIME_CPU_PARTY_H
#define LKS_RUNTIME_CPU_PARTY_H

#include "runtime/party.h"

/* Its threads start with the first call. */
lks_status lks_open_cpu_party(int replicas, int threads, lks_party **out, lks_error *err);

#endif
