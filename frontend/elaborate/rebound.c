#include "frontend/elaborate/rebound.h"

#include <string.h>

void lks_note_target(lks_elaborator *e, lks_rebound_names *found, const lks_expression *target, bool assigned) {
    if (target->kind == LKS_SYNTAX_LIST) {
        for (int i = 0; i < target->parts.count; i++) lks_note_target(e, found, target->parts.items[i], assigned);
        return;
    }
    const char *text = target->kind == LKS_SYNTAX_INDEX ? target->parts.items[0]->text : target->text;
    lks_rebound_name *name = lks_map_get(&found->seen, text, strlen(text));
    if (!name) {
        lks_spend(e, 16);
        name = LKS_NEW(e->arena, lks_rebound_name, 1);
        name->before = *lks_binding_of(e, text);
        lks_map_put(&found->seen, text, strlen(text), name);
        LKS_PUSH(e->arena, found->names, name);
    }
    name->assigned |= assigned;
}

static void note_statement(lks_elaborator *e, lks_rebound_names *found, const lks_statement *s) {
    lks_spend(e, 1);
    const bool assigns = s->kind == LKS_SYNTAX_ASSIGN || s->kind == LKS_SYNTAX_CONST;
    if (assigns || s->kind == LKS_SYNTAX_PARAM || s->kind == LKS_SYNTAX_STATE)
        lks_note_target(e, found, s->target, assigns);
    for (int i = 0; i < s->body.count; i++) note_statement(e, found, s->body.items[i]);
    for (int i = 0; i < s->otherwise.count; i++) note_statement(e, found, s->otherwise.items[i]);
}

lks_rebound_names lks_find_rebound(lks_elaborator *e, const lks_statement *s) {
    lks_rebound_names found = {.seen.arena = e->arena};
    note_statement(e, &found, s);
    return found;
}

void lks_restore_rebound(lks_elaborator *e, const lks_rebound_names *found) {
    for (int i = 0; i < found->names.count; i++) lks_restore_binding(e, &found->names.items[i]->before);
}

void lks_execute_at_run_time(lks_elaborator *e, const lks_statements *block) {
    e->frame->run_time_depth++;
    lks_execute(e, block);
    e->frame->run_time_depth--;
}

bool lks_is_scalar_or_tensor(lks_object x) {
    return lks_is_number(x) || x.kind == LKS_KIND_BOOL || x.kind == LKS_KIND_TENSOR;
}

/* Whether a tensor of this type can stand for `x`, a number or a tensor. */
static bool fits(const lks_elaborator *e, lks_object x, const lks_type *type) {
    if (x.kind == LKS_KIND_TENSOR && !lks_is_untyped(e, x)) return lks_same_type(&x.value->type, type);
    return type->rank == 0 && (x.kind == LKS_KIND_BOOL) == (type->dtype == LKS_BOOL);
}

bool lks_can_merge(lks_elaborator *e, lks_object a, lks_object b) {
    lks_spend(e, 1);
    if (lks_has_items(a) && a.kind == b.kind) {
        for (int i = 0; i < a.list.count && i < b.list.count; i++)
            if (!lks_can_merge(e, a.list.items[i], b.list.items[i])) return false;
        return a.list.count == b.list.count;
    }
    if (!lks_is_scalar_or_tensor(a) || !lks_is_scalar_or_tensor(b)) return lks_identical(e, a, b);
    if (a.kind == LKS_KIND_TENSOR && !lks_is_untyped(e, a)) return fits(e, b, &a.value->type);
    if (b.kind == LKS_KIND_TENSOR) return fits(e, a, &b.value->type);
    return (a.kind == LKS_KIND_BOOL) == (b.kind == LKS_KIND_BOOL);
}

lks_object lks_with_items(lks_elaborator *e, lks_object like, const lks_object *items) {
    lks_object result = lks_of_list(e, items, like.list.count);
    result.kind = like.kind;
    return result;
}

lks_object lks_fill_pattern(lks_elaborator *e, lks_object pattern, lks_value *const **values) {
    if (pattern.kind == LKS_KIND_TENSOR && !pattern.value) return lks_of_tensor(*(*values)++);
    if (!lks_has_items(pattern)) return pattern;
    lks_object *items = LKS_NEW(e->arena, lks_object, pattern.list.count);
    for (int i = 0; i < pattern.list.count; i++) items[i] = lks_fill_pattern(e, pattern.list.items[i], values);
    return lks_with_items(e, pattern, items);
}

lks_binding lks_spoiled(const lks_elaborator *e, const char *name, const char *problem) {
    return (lks_binding){name, LKS_SPOILED, {.kind = LKS_KIND_STRING, .text = problem}, e->b.where};
}
