/* Joins slots whose cells are never alive together. That removes copies, and makes updates happen in place. */
#include "backends/plan/plan.h"

static bool is_alive(const lks_cell *cell, int moment) {
    const bool in_hole = moment > cell->hole_begin && moment < cell->hole_end;
    return moment >= cell->born && moment <= cell->dies && !in_hole;
}

/* Whether `heir` may be written over `cell` at the moment of its birth. */
static bool inherits(const lks_cell *heir, const lks_cell *cell) {
    if (cell->born == heir->born || is_alive(cell, heir->born + 1)) return false;
    if (heir->kernel) return cell->value && lks_may_overwrite(heir->kernel, heir->result, cell->value);
    return heir->source == cell;
}

/* In SSA form, two cells are alive together only if one is alive where the other is born. */
static bool clash(const lks_cell *a, const lks_cell *b) {
    return (is_alive(a, b->born) && !inherits(b, a)) || (is_alive(b, a->born) && !inherits(a, b));
}

static bool holds_alike(const lks_cell *a, const lks_cell *b) {
    if (lks_dtype_bytes(a->type.dtype) != lks_dtype_bytes(b->type.dtype)) return false;
    return lks_same_shape(&a->type, &b->type) ||
           (lks_same_count(&a->type, &b->type) && lks_is_compact(&a->type) && lks_is_compact(&b->type));
}

/* Whether `slot` can take in the cells of `other`, as far as their places go. */
static bool can_host(const lks_plan *plan, const lks_slot *slot, const lks_slot *other) {
    if (slot->read_only || other->read_only || other->whole) return false;
    const bool external = slot->space == LKS_SPACE_VARIABLE || slot->space == LKS_SPACE_OUTPUT;
    if (other->space > LKS_SPACE_SHARED || other->space != (external ? LKS_SPACE_SHARED : slot->space)) return false;
    for (int i = 0; i < other->cells.count; i++) {
        const lks_cell *cell = other->cells.items[i];
        if (slot->space == LKS_SPACE_VARIABLE && cell->born <= plan->last_check) return false;
        if (slot->space == LKS_SPACE_OUTPUT && !lks_is_compact(&cell->type)) return false;
        /* The others read a window from the gather on, and no barrier can guard it where the replicas diverge. */
        if (slot->whole && (cell->born > slot->cells.items[0]->born || cell->divergent)) return false;
    }
    return true;
}

/* A copy holds the same bits as its source, and nothing writes to a window later, so both may stay alive. */
static bool any_clash(const lks_slot *slot, const lks_slot *other) {
    for (int i = 0; i < slot->cells.count && !slot->whole; i++)
        for (int k = 0; k < other->cells.count; k++)
            if (clash(slot->cells.items[i], other->cells.items[k])) return true;
    return false;
}

static bool join(lks_plan *plan, const lks_cell *a, const lks_cell *b) {
    lks_slot *slot = a->slot, *other = b->slot;
    if (slot == other) return true;
    if (!holds_alike(a, b)) return false;
    if (!can_host(plan, slot, other)) {
        slot = b->slot;
        other = a->slot;
        if (slot->whole || !can_host(plan, slot, other)) return false;
    }
    if (any_clash(slot, other)) return false;
    for (int i = 0; i < other->cells.count; i++) {
        other->cells.items[i]->slot = slot;
        LKS_PUSH(plan->arena, slot->cells, other->cells.items[i]);
    }
    other->cells.count = 0;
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
            const lks_cell *to = at->cells.items[0];
            const bool is_window = to->slot->whole && to == to->slot->cells.items[0];
            if (is_window ? depth < 0 : depth == depths[i]) join(plan, to, at->cells.items[1]);
        }
    }
}

/* Writing where it has just read saves a kernel from fetching the lines that it writes. */
static void reuse_inputs(lks_plan *plan, const lks_instruction *launch) {
    for (int i = 0; i < launch->written; i++) {
        const lks_cell *result = launch->cells.items[i];
        for (int k = launch->written; k < launch->cells.count; k++) {
            const lks_cell *input = launch->cells.items[k];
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
        if (at.action != LKS_DO_COPY || at.cells.items[0]->slot != at.cells.items[1]->slot)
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
