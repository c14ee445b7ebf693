/* Puts a barrier before an instruction only if it and another thread's earlier access touch the same memory, and one
 * of them writes. That is all that a collective is, and it also covers reused memory and the variables. */
#include "backends/plan/plan.h"

typedef struct {
    const lks_slot *slot; /* NULL for a check, which counts as reading every variable: none may change before it ends */
    lks_thread_set threads;
    bool writes, device_waited;
} slot_access;

/* Those that no barrier has yet ordered. */
typedef LKS_LIST(slot_access) slot_accesses;

static bool overlap(const lks_slot *a, const lks_slot *b) {
    if (!a || !b) return (a && a->space == LKS_SPACE_VARIABLE) || (b && b->space == LKS_SPACE_VARIABLE);
    return lks_slots_overlap(a, b);
}

static bool is_one_thread(const lks_plan *plan, lks_thread_set threads) {
    return threads.count == 1 && (threads.whole_group || plan->replicas == 1);
}

static lks_wait wait_between(const lks_plan *plan, const slot_access *earlier, const slot_access *later) {
    if ((!earlier->writes && !later->writes) || !overlap(earlier->slot, later->slot)) return LKS_WAIT_NONE;
    const lks_slot *a = earlier->slot, *b = later->slot;
    if (a && b && (a->whole || b->whole ? a == b : a->space == LKS_SPACE_PRIVATE)) {
        const bool first_thread = earlier->threads.count == 1 && later->threads.count == 1;
        return plan->options.threads == 1 || first_thread || earlier->device_waited ? LKS_WAIT_NONE : LKS_WAIT_DEVICE;
    }
    return is_one_thread(plan, earlier->threads) && is_one_thread(plan, later->threads) ? LKS_WAIT_NONE
                                                                                        : LKS_WAIT_GROUP;
}

static void add_access(const lks_plan *plan, slot_accesses *list, slot_access added) {
    for (int i = 0; i < list->count; i++) {
        slot_access *known = &list->items[i];
        if (known->slot != added.slot || known->writes != added.writes ||
            known->threads.whole_group != added.threads.whole_group || known->threads.count != added.threads.count)
            continue;
        known->device_waited &= added.device_waited;
        return;
    }
    LKS_PUSH(plan->arena, *list, added);
}

static void add_accesses(const lks_plan *plan, slot_accesses *list, const lks_instruction *at, lks_thread_set threads) {
    const bool may_be_cancelled = at->action == LKS_DO_END && at->operands.count > 0;
    if (may_be_cancelled || (at->kernel && at->kernel->check))
        add_access(plan, list, (slot_access){.threads = threads});
    for (int i = 0; i < at->operands.count; i++) {
        const lks_slot *slot = at->operands.items[i]->slot;
        const bool is_private = slot->space == LKS_SPACE_PRIVATE && !slot->whole;
        const bool is_own = slot->space == LKS_SPACE_TRIP || (is_private && plan->options.threads == 1);
        if (is_own || (slot->read_only && slot->space != LKS_SPACE_SHARED)) continue;
        add_access(plan, list, (slot_access){.slot = slot, .threads = threads, .writes = i < at->written});
    }
}

/* Any thread of a parallel loop may do all that is in it. */
static void add_accesses_of_run(const lks_plan *plan, slot_accesses *list, int first, int last) {
    const lks_instruction *all = plan->instructions.items;
    for (int i = first, loop = first; i <= last; i++) {
        if (!all[i].in_parallel) loop = i;
        add_accesses(plan, list, &all[i], all[loop].threads);
    }
}

/* Makes instruction `first` wait for whatever conflicts with the instructions up to `last`. */
static void guard(lks_plan *plan, slot_accesses *pending, int first, int last) {
    lks_instruction *at = &plan->instructions.items[first];
    slot_accesses coming = {0};
    add_accesses_of_run(plan, &coming, first, last);
    for (int i = 0; i < pending->count && at->wait != LKS_WAIT_GROUP; i++) {
        for (int k = 0; k < coming.count; k++) {
            const lks_wait wait = wait_between(plan, &pending->items[i], &coming.items[k]);
            if (wait > at->wait) at->wait = wait;
        }
    }
    const int count = at->wait == LKS_WAIT_GROUP ? 0 : pending->count;
    pending->count = 0;
    for (int i = 0; i < count; i++) {
        slot_access kept = pending->items[i];
        kept.device_waited |= at->wait == LKS_WAIT_DEVICE;
        if (!kept.device_waited || !kept.slot || kept.slot->space != LKS_SPACE_PRIVATE || kept.slot->whole)
            pending->items[pending->count++] = kept;
    }
    add_accesses_of_run(plan, pending, first, at->parallel ? last : first);
}

static void unite(const lks_plan *plan, slot_accesses *list, const slot_accesses *other) {
    for (int i = 0; i < other->count; i++) add_access(plan, list, other->items[i]);
}

static void walk(lks_plan *plan, slot_accesses *pending, int first, int last, bool again);

/* Runs the instructions from `first` to `last` after `before`, and adds what is then pending to `after`. */
static void walk_path(lks_plan *plan, const slot_accesses *before, int first, int last, bool again,
                      slot_accesses *after) {
    slot_accesses pending = {0};
    unite(plan, &pending, before);
    walk(plan, &pending, first, last, again);
    unite(plan, after, &pending);
}

/* What conflicts with a region is settled before it: once and not on each trip, and while the replicas still agree. */
static void walk(lks_plan *plan, slot_accesses *pending, int first, int last, bool again) {
    const lks_instruction *all = plan->instructions.items;
    for (int i = first; i <= last; i++) {
        const int partner = all[i].partner;
        if (all[i].parallel) {
            guard(plan, pending, i, partner);
            i = partner;
        } else if (all[i].action == LKS_DO_IF) {
            slot_accesses after = {0};
            guard(plan, pending, i, all[partner].partner);
            walk_path(plan, pending, i + 1, partner, again, &after);
            walk_path(plan, pending, partner + 1, all[partner].partner, again, &after);
            *pending = after;
            i = all[partner].partner;
        } else if (all[i].action == LKS_DO_FOR || all[i].action == LKS_DO_WHILE) {
            slot_accesses after = {0};
            guard(plan, pending, i, partner);
            walk_path(plan, pending, i + 1, partner, again, &after);
            /* A second trip meets what the first left pending. A third would meet nothing more, nor would an inner
             * loop's. */
            if (again)
                unite(plan, pending, &after);
            else
                walk_path(plan, &after, i + 1, partner, true, pending);
            i = partner;
        } else {
            guard(plan, pending, i, i);
        }
    }
}

void lks_insert_barriers(lks_plan *plan) {
    slot_accesses pending = {0};
    if (plan->replicas * plan->options.threads > 1) walk(plan, &pending, 0, plan->instructions.count - 1, false);
}
