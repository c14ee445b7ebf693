/* Gives each slot an offset: the largest first, each in the lowest gap that is free for all its life. */
#include "backends/plan/plan.h"

#include <limits.h>
#include <stdlib.h>

/* Shared slots up to the first size are never reused, until they fill the second. Chosen, not tuned. */
enum { KEPT_BYTES = 64 << 10, MOST_KEPT_BYTES = 1 << 20 };

#define MAX_ARENA_BYTES (INT64_C(1) << 46) /* half of what an x86-64 process can address */

typedef struct {
    lks_slot *slot;
    int number, born, dies;
} lifetime;

static int larger_first(const void *left, const void *right) {
    const lifetime *a = left, *b = right;
    if (a->slot->bytes != b->slot->bytes) return a->slot->bytes > b->slot->bytes ? -1 : 1;
    return a->number - b->number;
}

static void cover(lifetime *t, const lks_slot *slot) {
    for (int i = 0; i < slot->ranges.count; i++) {
        const lks_live_range *range = slot->ranges.items[i];
        if (t->born > range->born) t->born = range->born;
        if (t->dies < range->dies) t->dies = range->dies;
    }
}

static int64_t end_of(const lks_plan *plan, const lks_slot *slot) {
    const int64_t unit = plan->options.kind == LKS_DEVICE_CPU ? LKS_LINE_BYTES : LKS_GPU_ALIGNMENT;
    return slot->offset + lks_divide_up(slot->bytes, unit) * unit;
}

static int64_t place_space(lks_plan *plan, lks_space space) {
    LKS_LIST(lifetime) all = {0};
    int64_t kept = 0;
    for (int i = 0; i < plan->slots.count; i++) {
        lks_slot *slot = plan->slots.items[i];
        if (slot->space != space || !slot->used || slot->whole) continue;
        lifetime t = {.slot = slot, .number = i, .born = INT_MAX};
        cover(&t, slot);
        if (slot->window) cover(&t, slot->window);
        /* Using shared memory again can take a barrier, and always moves it between caches. */
        const bool is_kept =
            space == LKS_SPACE_SHARED && plan->replicas > 1 && slot->bytes <= KEPT_BYTES && kept < MOST_KEPT_BYTES;
        kept += is_kept ? slot->bytes : 0;
        if (space == LKS_SPACE_THREAD || is_kept) t.born = 0, t.dies = INT_MAX;
        LKS_PUSH(plan->arena, all, t);
    }
    if (all.count > 0) qsort(all.items, (size_t)all.count, sizeof(lifetime), larger_first);
    int64_t total = 0;
    /* Those before `next` are placed, and kept in order of offset. */
    for (int next = 0; next < all.count; next++) {
        const lifetime t = all.items[next];
        if (t.slot->bytes > MAX_ARENA_BYTES - total)
            lks_raise(plan->arena, LKS_NO_MEMORY,
                      "the step needs more memory than any machine has; use a smaller batch");
        for (int i = 0; i < next && all.items[i].slot->offset < end_of(plan, t.slot); i++) {
            const lifetime *other = &all.items[i];
            if (other->born <= t.dies && t.born <= other->dies && end_of(plan, other->slot) > t.slot->offset)
                t.slot->offset = end_of(plan, other->slot);
        }
        int at = next;
        for (; at > 0 && all.items[at - 1].slot->offset > t.slot->offset; at--) all.items[at] = all.items[at - 1];
        all.items[at] = t;
        if (total < end_of(plan, t.slot)) total = end_of(plan, t.slot);
    }
    return total;
}

void lks_place_slots(lks_plan *plan) {
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        for (int k = 0; k < at->operands.count; k++) {
            lks_slot *slot = at->operands.items[k]->slot;
            (slot->whole ? slot->whole : slot)->used = true;
        }
    }
    plan->private_bytes = place_space(plan, LKS_SPACE_PRIVATE);
    plan->shared_bytes = place_space(plan, LKS_SPACE_SHARED);
    plan->trip_bytes = place_space(plan, LKS_SPACE_TRIP);
    plan->counter_bytes = place_space(plan, LKS_SPACE_THREAD);
}

bool lks_slots_overlap(const lks_slot *a, const lks_slot *b) {
    if (a->whole) a = a->whole;
    if (b->whole) b = b->whole;
    if (a->space != b->space || a->space > LKS_SPACE_SHARED) return a == b;
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

bool lks_instructions_conflict(const lks_instruction *earlier, const lks_instruction *later) {
    for (int i = 0; i < earlier->operands.count; i++)
        for (int k = 0; k < (i < earlier->written ? later->operands.count : later->written); k++)
            if (lks_slots_overlap(earlier->operands.items[i]->slot, later->operands.items[k]->slot)) return true;
    return false;
}
