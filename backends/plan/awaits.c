/* Lets a group go on during a large exchange, up to the first instruction that needs the result or its memory. An
 * exchange never outlasts its straight run of instructions. A GPU's tasks say themselves what they wait for. */
#include "backends/plan/plan.h"

#include <string.h>

static bool is_large_exchange(const lks_plan *plan, const lks_instruction *at) {
    if (at->action != LKS_DO_EXCHANGE || plan->exact) return false;
    int64_t bytes = 0;
    for (int i = 0; i < at->operands.count; i++) bytes += at->operands.items[i]->slot->bytes;
    return bytes >= LKS_OVERLAPPED_BYTES;
}

/* `next` is NULL at the end of the step. */
static bool must_end_before(const lks_instruction *exchanges, const lks_instruction *next) {
    return !next || next->action >= LKS_DO_FOR || lks_instructions_conflict(exchanges, next);
}

static void mark_for_gpu(const lks_plan *plan) {
    lks_instruction *all = plan->instructions.items;
    for (int i = 0; i + 1 < plan->instructions.count; i++)
        all[i].awaited_later = is_large_exchange(plan, &all[i]) && !must_end_before(&all[i], &all[i + 1]);
}

void lks_insert_awaits(lks_plan *plan) {
    if (plan->options.kind == LKS_DEVICE_GPU) mark_for_gpu(plan);
    if (plan->options.kind == LKS_DEVICE_GPU || plan->replicas == plan->all_replicas) return;
    const lks_instruction idle = {.action = LKS_DO_AWAIT, .threads = {.count = 1, .whole_group = true}};
    const lks_instruction *old = plan->instructions.items;
    const int count = plan->instructions.count;
    int *moved_to = LKS_NEW(plan->arena, int, count + 1);
    lks_instruction await = idle;
    memset(&plan->instructions, 0, sizeof plan->instructions);
    for (int i = 0; i <= count; i++) {
        if (await.written > 0 && must_end_before(&await, i < count ? &old[i] : NULL)) {
            LKS_PUSH(plan->arena, plan->instructions, await);
            await = idle;
        }
        if (i == count) break;
        lks_instruction at = old[i];
        at.awaited_later = is_large_exchange(plan, &at) && !must_end_before(&at, i + 1 < count ? &old[i + 1] : NULL);
        for (int k = 0; k < at.operands.count && at.awaited_later; k++)
            LKS_PUSH(plan->arena, await.operands, at.operands.items[k]);
        await.written = await.operands.count;
        moved_to[i] = plan->instructions.count;
        LKS_PUSH(plan->arena, plan->instructions, at);
    }
    for (int i = 0; i < count; i++) plan->instructions.items[moved_to[i]].partner = moved_to[old[i].partner];
}
