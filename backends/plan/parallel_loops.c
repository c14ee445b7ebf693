/* The trips of a parallel loop share what it carries, and each changes only its own parts of that. This holds only if
 * every update was made in place. Where a copy is left, one thread takes all the trips. */
#include "backends/plan/plan.h"

static bool writes_only_own_parts(const lks_instruction *at) {
    for (int i = 0; i < at->written; i++)
        if (at->operands.items[i]->slot->space != LKS_SPACE_TRIP && !(at->kernel && at->kernel->results[i].base))
            return false;
    return true;
}

void lks_settle_parallel_loops(lks_plan *plan) {
    lks_instruction *all = plan->instructions.items;
    for (int i = 0; i < plan->instructions.count; i++) {
        if (!all[i].parallel) continue;
        for (int k = i + 1; k <= all[i].partner; k++)
            if (!writes_only_own_parts(&all[k])) all[i].threads.count = 1;
        for (int k = i + 1; k <= all[i].partner; k++) all[k].in_parallel = all[i].threads.count;
    }
}
