/* An `if`, or `a if c else b`, whose condition is known only when the step runs. */
#include "frontend/elaborate/rebound.h"

/* Has each block yield what differs between two objects that agree, and gives the pattern of the result. */
static lks_object yield_differences(lks_elaborator *e, lks_block *const *blocks, lks_object a, lks_object b) {
    if (lks_has_items(a)) {
        lks_object *items = LKS_NEW(e->arena, lks_object, a.list.count);
        for (int i = 0; i < a.list.count; i++)
            items[i] = yield_differences(e, blocks, a.list.items[i], b.list.items[i]);
        return lks_with_items(e, a, items);
    }
    if (a.kind == b.kind && lks_identical(e, a, b)) return a;
    const lks_object both[] = {a, b};
    const lks_dtype dtype = lks_common_dtype(e, both, 2);
    for (int k = 0; k < 2; k++) {
        e->b.block = blocks[k];
        lks_yield(&e->b, lks_coerce(e, both[k], dtype));
        lks_end_block(&e->b);
    }
    return lks_of_tensor(NULL);
}

static lks_value *const *emit_if(lks_elaborator *e, const lks_location *place, lks_value *condition,
                                 lks_block *const *blocks) {
    lks_locate(e, place);
    return lks_emit_control(&e->b, LKS_OP_IF, &condition, 1, blocks[0], blocks[1])->results;
}

lks_object lks_run_time_choice(lks_elaborator *e, const lks_expression *choice, lks_value *condition) {
    lks_block *blocks[2];
    lks_object values[2];
    for (int k = 0; k < 2; k++) {
        blocks[k] = lks_begin_block(&e->b);
        values[k] = lks_evaluate(e, choice->parts.items[1 + k]);
        lks_end_block(&e->b);
    }
    lks_locate(e, &choice->where);
    if (!lks_can_merge(e, values[0], values[1]))
        lks_reject(e, "a run-time choice is between %s and %s; give both one type", lks_describe(e, values[0]),
                   lks_describe(e, values[1]));
    const lks_object pattern = yield_differences(e, blocks, values[0], values[1]);
    lks_value *const *results = emit_if(e, &choice->where, condition, blocks);
    return lks_fill_pattern(e, pattern, &results);
}

/* What each name stands for as a branch ends. */
static lks_binding *elaborate_branch(lks_elaborator *e, const lks_statements *block, const lks_rebound_names *found) {
    lks_execute_at_run_time(e, block);
    lks_binding *ends = LKS_NEW(e->arena, lks_binding, found->names.count);
    for (int i = 0; i < found->names.count; i++) {
        const lks_rebound_name *name = found->names.items[i];
        ends[i] = *lks_binding_of(e, name->before.name);
        if (name->assigned && lks_find_value(e, ends[i].name, &ends[i].object)) {
            ends[i].object = lks_read(e, ends[i].object);
            ends[i].kind = LKS_ASSIGNED;
        }
    }
    lks_restore_rebound(e, found);
    return ends;
}

/* What a name stands for after both branches; its object is a pattern to fill. */
static lks_binding merge(lks_elaborator *e, lks_block *const *blocks, const lks_binding *before, const lks_binding *a,
                         const lks_binding *b) {
    const bool second = b->where && b->where != before->where && (lks_is_bound(b) || !lks_is_bound(a));
    lks_binding merged = second ? *b : *a;
    if (!lks_is_bound(a) || !lks_is_bound(b)) return (lks_binding){.name = before->name, .where = merged.where};
    if (merged.where) e->b.where = merged.where;
    if (lks_can_merge(e, a->object, b->object)) {
        merged.object = yield_differences(e, blocks, a->object, b->object);
        return merged;
    }
    const char *problem = lks_format(
        e->arena, "`%s` is %s if the condition holds, and %s if not; a run-time `if` must leave it with one type",
        before->name, lks_describe(e, a->object), lks_describe(e, b->object));
    if (lks_is_bound(before)) lks_reject(e, "%s", problem);
    return lks_spoiled(e, before->name, problem);
}

void lks_run_time_if(lks_elaborator *e, const lks_statement *s, lks_value *condition) {
    const lks_rebound_names found = lks_find_rebound(e, s);
    lks_block *blocks[2];
    lks_binding *ends[2];
    for (int k = 0; k < 2; k++) {
        blocks[k] = lks_begin_block(&e->b);
        ends[k] = elaborate_branch(e, k ? &s->otherwise : &s->body, &found);
        lks_end_block(&e->b);
    }
    lks_binding *merged = LKS_NEW(e->arena, lks_binding, found.names.count);
    for (int i = 0; i < found.names.count; i++)
        merged[i] = merge(e, blocks, &found.names.items[i]->before, &ends[0][i], &ends[1][i]);
    lks_value *const *results = emit_if(e, &s->where, condition, blocks);
    for (int i = 0; i < found.names.count; i++) {
        merged[i].object = lks_fill_pattern(e, merged[i].object, &results);
        *lks_binding_of(e, merged[i].name) = merged[i];
    }
}
