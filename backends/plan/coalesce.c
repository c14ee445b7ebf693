/* Joins slots whose ranges are never alive together. That removes copies, and makes updates happen in place. */
#include "backends/plan/plan.h"

static bool is_alive(const lks_live_range *range, int point) {
    const bool in_hole = point > range->hole_begin && point < range->hole_end;
    return point >= range->born && point <= range->dies && !in_hole;
}

/* Whether `later` may be written over `range` at the point of its birth. */
static bool may_overwrite(const lks_live_range *later, const lks_live_range *range) {
    if (range->born == later->born || is_alive(range, later->born + 1)) return false;
    if (later->kernel) return range->value && lks_may_overwrite(later->kernel, later->result, range->value);
    return later->source == range;
}

/* In SSA form, two ranges are alive together only if one is alive where the other is born. */
static bool interfere(const lks_live_range *a, const lks_live_range *b) {
    return (is_alive(a, b->born) && !may_overwrite(b, a)) || (is_alive(b, a->born) && !may_overwrite(a, b));
}

static bool holds_alike(const lks_live_range *a, const lks_live_range *b) {
    if (lks_dtype_bytes(a->type.dtype) != lks_dtype_bytes(b->type.dtype)) return false;
    return lks_same_shape(&a->type, &b->type) ||
           (lks_same_count(&a->type, &b->type) && lks_is_compact(&a->type) && lks_is_compact(&b->type));
}

/* Whether `slot` can take in the ranges of `other`, as far as their places go. */
static bool can_host(const lks_plan *plan, const lks_slot *slot, const lks_slot *other) {
    if (slot->read_only || other->read_only || other->whole) return false;
    const bool external = slot->space == LKS_SPACE_VARIABLE || slot->space == LKS_SPACE_OUTPUT;
    /* What a parallel loop carries takes in the versions that a trip makes of it. */
    const lks_space space = external ? LKS_SPACE_SHARED : slot->space;
    if (other->space == LKS_SPACE_TRIP ? space != LKS_SPACE_TRIP && !slot->carried : other->space != space)
        return false;
    if (other->space > LKS_SPACE_SHARED) return false;
    for (int i = 0; i < other->ranges.count; i++) {
        const lks_live_range *range = other->ranges.items[i];
        if (slot->space == LKS_SPACE_VARIABLE && range->born <= plan->last_check) return false;
        if (slot->space == LKS_SPACE_OUTPUT && !lks_is_compact(&range->type)) return false;
        /* The others read a window from the gather on, and no barrier can guard it where the replicas diverge. */
        if (slot->whole && (range->born > slot->ranges.items[0]->born || range->divergent)) return false;
    }
    return true;
}

/* A copy holds the same bits as its source, and nothing writes to a window later, so both may stay alive. */
static bool any_interfere(const lks_slot *slot, const lks_slot *other) {
    for (int i = 0; i < slot->ranges.count && !slot->whole; i++)
        for (int k = 0; k < other->ranges.count; k++)
            if (interfere(slot->ranges.items[i], other->ranges.items[k])) return true;
    return false;
}

static bool join(lks_plan *plan, const lks_live_range *a, const lks_live_range *b) {
    lks_slot *slot = a->slot, *other = b->slot;
    if (slot == other) return true;
    if (!holds_alike(a, b)) return false;
    if (!can_host(plan, slot, other)) {
        slot = b->slot;
        other = a->slot;
        if (slot->whole || !can_host(plan, slot, other)) return false;
    }
    if (any_interfere(slot, other)) return false;
    for (int i = 0; i < other->ranges.count; i++) {
        other->ranges.items[i]->slot = slot;
        LKS_PUSH(plan->arena, slot->ranges, other->ranges.items[i]);
    }
    other->ranges.count = 0;
    return true;
}

/* Copies in deeper loops cost more, so they go first. Windows come last, as nothing may join them afterwards. */
static void join_copies(lks_plan *plan) {
    int deepest = 0;
    int *depths = LKS_NEW(plan->arena, int, plan->instructions.count);
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        for (int k = i; (at->action == LKS_DO_FOR || at->action == LKS_DO_WHILE) && k < at->partner; k++)
            if (++depths[k] > deepest) deepest = depths[k];
    }
    for (int depth = deepest; depth >= -1; depth--) {
        for (int i = 0; i < plan->instructions.count; i++) {
            const lks_instruction *at = &plan->instructions.items[i];
            if (at->action != LKS_DO_COPY) continue;
            const lks_live_range *to = at->operands.items[0];
            const bool is_window = to->slot->whole && to == to->slot->ranges.items[0];
            if (is_window ? depth < 0 : depth == depths[i]) join(plan, to, at->operands.items[1]);
        }
    }
}

/* Writing where it has just read saves a kernel from fetching the lines that it writes. */
static void reuse_inputs(lks_plan *plan, const lks_instruction *launch) {
    for (int i = 0; i < launch->written; i++) {
        const lks_live_range *result = launch->operands.items[i];
        for (int k = launch->written; k < launch->operands.count; k++) {
            const lks_live_range *input = launch->operands.items[k];
            const bool plain = !result->slot->whole && !input->slot->whole && result->slot->space == input->slot->space;
            if (plain && input->dies == result->born && join(plan, input, result)) break;
        }
    }
}

static void drop_idle_copies(lks_plan *plan) {
    const int count = plan->instructions.count;
    int *moved_to = LKS_NEW(plan->arena, int, count);
    plan->instructions.count = 0;
    for (int i = 0; i < count; i++) {
        const lks_instruction at = plan->instructions.items[i];
        moved_to[i] = plan->instructions.count;
        if (at.action != LKS_DO_COPY || at.operands.items[0]->slot != at.operands.items[1]->slot)
            plan->instructions.items[plan->instructions.count++] = at;
    }
    for (int i = 0; i < plan->instructions.count; i++)
        plan->instructions.items[i].partner = moved_to[plan->instructions.items[i].partner];
}

void lks_coalesce(lks_plan *plan) {
    join_copies(plan);
    for (int i = 0; i < plan->instructions.count; i++)
        if (plan->instructions.items[i].action == LKS_DO_LAUNCH) reuse_inputs(plan, &plan->instructions.items[i]);
    drop_idle_copies(plan);
}
