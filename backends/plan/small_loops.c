/* A loop of small kernels would spend its time in barriers and calls. If no kernel of it is shared out, one thread
 * runs it while the others go on. If they are all scalar too, they are written into the loop itself. */
#include "backends/plan/plan.h"

static bool needs_one_thread(const lks_plan *plan, const lks_instruction *at) {
    if (at->parallel || at->in_parallel) return false;
    for (int i = 0; i < at->written; i++)
        if (at->operands.items[i]->slot->whole) return false;
    if (at->action >= LKS_DO_FOR) return true;
    return at->action <= LKS_DO_SORT && at->threads.count == 1 && at->threads.whole_group == (plan->replicas == 1);
}

static bool is_scalar(const lks_instruction *at) {
    if (at->action == LKS_DO_COPY) return lks_is_single(&at->operands.items[0]->type);
    return at->action >= LKS_DO_FOR ||
           (at->kernel && at->kernel->axis_count == 0 && at->kernel->sweep_count == 0 && !at->kernel->check);
}

void lks_find_small_loops(lks_plan *plan) {
    lks_instruction *all = plan->instructions.items;
    for (int i = 0; i < plan->instructions.count && plan->options.kind == LKS_DEVICE_CPU; i++) {
        if (all[i].action != LKS_DO_FOR && all[i].action != LKS_DO_WHILE) continue;
        bool alone = true, scalar = !plan->options.profile;
        for (int k = i; k <= all[i].partner && alone; k++) {
            alone = needs_one_thread(plan, &all[k]);
            scalar &= is_scalar(&all[k]);
        }
        if (!alone) continue;
        for (int k = i; k <= all[i].partner; k++) {
            all[k].threads = (lks_thread_set){.count = 1, .whole_group = plan->replicas == 1};
            all[k].inlined = scalar;
        }
        all[i].alone = true;
        plan->inlines |= scalar;
        if (scalar) i = all[i].partner;
    }
}
