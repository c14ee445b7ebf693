/* Compiles a fused step for a party that need not exist on this machine, and shelves the code. */
#ifndef LKS_RUNTIME_BUNDLE_CODE_H
#define LKS_RUNTIME_BUNDLE_CODE_H

#include "runtime/execution/executor.h"
#include "support/shelf.h"

typedef struct lks_party_form {
    int replicas, threads; /* in each device, or 0 for a GPU */
    int capability;        /* of a GPU */
    bool library_products;
} lks_party_form;

/* `arena` is the shelf's. Needs no guard. */
lks_status lks_shelve_step(lks_arena *arena, lks_shelf *shelf, const lks_step *step, const lks_compile_options *options,
                           const lks_party_form *party, lks_error *err);

#endif
