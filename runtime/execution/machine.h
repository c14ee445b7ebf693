/* What this machine offers, and why something is missing. */
#ifndef LKS_RUNTIME_EXECUTION_MACHINE_H
#define LKS_RUNTIME_EXECUTION_MACHINE_H

#include "runtime/gpu/libraries.h"

/* 0 without a working driver. */
int lks_count_gpus(void);

typedef struct lks_offer {
    const char *name;
    bool available;
    char detail[400];
} lks_offer;

enum { LKS_OFFER_COUNT = 9 };

/* The back ends, and the libraries that serve them. Loads each into `api`, which starts as {0}. */
void lks_list_offers(lks_nvidia *api, lks_offer offers[LKS_OFFER_COUNT]);

#endif
