/* One plan, with its code loaded and its memory in place. */
#ifndef LKS_RUNTIME_CPU_INSTANCE_H
#define LKS_RUNTIME_CPU_INSTANCE_H

#include "runtime/cpu/loader.h"
#include "runtime/party.h"
#include "runtime/team.h"

typedef struct lks_instance {
    lks_loaded loaded;
    lks_party *party;
    lks_loaded_code code;
    lks_entry_fn **entries; /* the kernels, then the step */
    char *memory;           /* one mapping, for all that the threads work on */
    size_t memory_bytes;
    struct lks_member *members;
    LKS_LIST(struct lks_binding) bindings; /* the arguments that move with the call */
    void **outputs;                        /* room of its own, unless it is the first party */
    const lks_call *call;                  /* that is under way */
    lks_parcel *parcels;
    lks_error error; /* of an exchange */
} lks_instance;

/* As lks_party_kind has them. */
lks_status lks_instance_open(lks_party *party, const lks_step *step, const lks_plan_options *options, const char *cache,
                             lks_loaded **out, lks_error *err);
void lks_instance_close(lks_party *party, lks_loaded *loaded);
lks_status lks_instance_run(lks_instance *instance, lks_team *team, const lks_call *call, lks_failure *failure,
                            lks_error *err);

#endif
