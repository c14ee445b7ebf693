/* Run-time branches and loops. A name that one rebinds becomes a result of its node: one result for a tensor or a
 * number, and one for each item of a list or a gradient set. */
#include "frontend/tensors.h"

#include <string.h>

typedef struct {
    lks_binding before;
    bool assigned;     /* by `=`, and not only declared */
    bool carried;      /* a loop passes it from trip to trip */
    lks_object outer;  /* its value before the loop; after a clash, as a trip begins */
    lks_object inner;  /* its value as a trip begins; later, the pattern of the loop's result */
    lks_binding clash; /* LKS_SPOILED if a trip leaves it with another type */
} rebound_name;

typedef struct {
    lks_map seen;
    LKS_LIST(rebound_name *) names;
} rebound_names;

static void note_target(lks_elaborator *e, rebound_names *found, const lks_expression *target, bool assigned) {
    if (target->kind == LKS_SYNTAX_LIST) {
        for (int i = 0; i < target->parts.count; i++) note_target(e, found, target->parts.items[i], assigned);
        return;
    }
    const char *text = target->kind == LKS_SYNTAX_INDEX ? target->parts.items[0]->text : target->text;
    rebound_name *name = lks_map_get(&found->seen, text, strlen(text));
    if (!name) {
        lks_spend(e, 16);
        name = LKS_NEW(e->arena, rebound_name, 1);
        name->before = *lks_binding_of(e, text);
        lks_map_put(&found->seen, text, strlen(text), name);
        LKS_PUSH(e->arena, found->names, name);
    }
    name->assigned |= assigned;
}

static void note_statement(lks_elaborator *e, rebound_names *found, const lks_statement *s) {
    lks_spend(e, 1);
    const bool assigns = s->kind == LKS_SYNTAX_ASSIGN || s->kind == LKS_SYNTAX_CONST;
    if (assigns || s->kind == LKS_SYNTAX_PARAM || s->kind == LKS_SYNTAX_STATE)
        note_target(e, found, s->target, assigns);
    for (int i = 0; i < s->body.count; i++) note_statement(e, found, s->body.items[i]);
    for (int i = 0; i < s->otherwise.count; i++) note_statement(e, found, s->otherwise.items[i]);
}

static rebound_names find_rebound(lks_elaborator *e, const lks_statement *s) {
    rebound_names found = {.seen.arena = e->arena};
    note_statement(e, &found, s);
    return found;
}

static void restore(lks_elaborator *e, const rebound_names *found) {
    for (int i = 0; i < found->names.count; i++) lks_restore_binding(e, &found->names.items[i]->before);
}

static void execute_at_run_time(lks_elaborator *e, const lks_statements *block) {
    e->frame->run_time_depth++;
    lks_execute(e, block);
    e->frame->run_time_depth--;
}

static bool is_scalar_or_tensor(lks_object x) {
    return lks_is_number(x) || x.kind == LKS_KIND_BOOL || x.kind == LKS_KIND_TENSOR;
}

/* Whether a tensor of this type can stand for `x`, a number or a tensor. */
static bool fits(const lks_elaborator *e, lks_object x, const lks_type *type) {
    if (x.kind == LKS_KIND_TENSOR && !lks_is_untyped(e, x)) return lks_same_type(&x.value->type, type);
    return type->rank == 0 && (x.kind == LKS_KIND_BOOL) == (type->dtype == LKS_BOOL);
}

/* Whether one run-time value can be either of them. */
static bool agree(lks_elaborator *e, lks_object a, lks_object b) {
    lks_spend(e, 1);
    if (lks_has_items(a) && a.kind == b.kind) {
        for (int i = 0; i < a.list.count && i < b.list.count; i++)
            if (!agree(e, a.list.items[i], b.list.items[i])) return false;
        return a.list.count == b.list.count;
    }
    if (!is_scalar_or_tensor(a) || !is_scalar_or_tensor(b)) return lks_identical(a, b);
    if (a.kind == LKS_KIND_TENSOR && !lks_is_untyped(e, a)) return fits(e, b, &a.value->type);
    if (b.kind == LKS_KIND_TENSOR) return fits(e, a, &b.value->type);
    return (a.kind == LKS_KIND_BOOL) == (b.kind == LKS_KIND_BOOL);
}

static lks_object with_items(lks_elaborator *e, lks_object like, const lks_object *items) {
    lks_object result = lks_of_list(e, items, like.list.count);
    result.kind = like.kind;
    return result;
}

/* `pattern`, with the next of `values` in place of each tensor that has no value. */
static lks_object fill(lks_elaborator *e, lks_object pattern, lks_value *const **values) {
    if (pattern.kind == LKS_KIND_TENSOR && !pattern.value) return lks_of_tensor(*(*values)++);
    if (!lks_has_items(pattern)) return pattern;
    lks_object *items = LKS_NEW(e->arena, lks_object, pattern.list.count);
    for (int i = 0; i < pattern.list.count; i++) items[i] = fill(e, pattern.list.items[i], values);
    return with_items(e, pattern, items);
}

/* Has each block yield what differs between two objects that agree, and gives the pattern of the result. */
static lks_object yield_differences(lks_elaborator *e, lks_block *const *blocks, lks_object a, lks_object b) {
    if (lks_has_items(a)) {
        lks_object *items = LKS_NEW(e->arena, lks_object, a.list.count);
        for (int i = 0; i < a.list.count; i++)
            items[i] = yield_differences(e, blocks, a.list.items[i], b.list.items[i]);
        return with_items(e, a, items);
    }
    if (a.kind == b.kind && lks_identical(a, b)) return a;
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
    if (!agree(e, values[0], values[1]))
        lks_reject(e, "a run-time choice is between %s and %s; give both one type", lks_describe(e, values[0]),
                   lks_describe(e, values[1]));
    const lks_object pattern = yield_differences(e, blocks, values[0], values[1]);
    lks_value *const *results = emit_if(e, &choice->where, condition, blocks);
    return fill(e, pattern, &results);
}

/* What each name stands for as a branch ends. */
static lks_binding *elaborate_branch(lks_elaborator *e, const lks_statements *block, const rebound_names *found) {
    execute_at_run_time(e, block);
    lks_binding *ends = LKS_NEW(e->arena, lks_binding, found->names.count);
    for (int i = 0; i < found->names.count; i++) {
        const rebound_name *name = found->names.items[i];
        ends[i] = *lks_binding_of(e, name->before.name);
        if (name->assigned && lks_find_value(e, ends[i].name, &ends[i].object)) {
            ends[i].object = lks_read(e, ends[i].object);
            ends[i].kind = LKS_ASSIGNED;
        }
    }
    restore(e, found);
    return ends;
}

/* What a name stands for after both branches; its object is a pattern to fill. */
static lks_binding merge(lks_elaborator *e, lks_block *const *blocks, const lks_binding *before, const lks_binding *a,
                         const lks_binding *b) {
    const bool second = b->where && b->where != before->where && (lks_is_bound(b) || !lks_is_bound(a));
    lks_binding merged = second ? *b : *a;
    if (!lks_is_bound(a) || !lks_is_bound(b)) return (lks_binding){.name = before->name, .where = merged.where};
    if (merged.where) e->b.where = merged.where;
    if (agree(e, a->object, b->object)) {
        merged.object = yield_differences(e, blocks, a->object, b->object);
        return merged;
    }
    const char *problem = lks_format(
        e->arena, "`%s` is %s if the condition holds, and %s if not; a run-time `if` must leave it with one type",
        before->name, lks_describe(e, a->object), lks_describe(e, b->object));
    if (lks_is_bound(before)) lks_reject(e, "%s", problem);
    return (lks_binding){before->name, LKS_SPOILED, {.kind = LKS_KIND_STRING, .text = problem}, e->b.where};
}

void lks_run_time_if(lks_elaborator *e, const lks_statement *s, lks_value *condition) {
    const rebound_names found = find_rebound(e, s);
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
        merged[i].object = fill(e, merged[i].object, &results);
        *lks_binding_of(e, merged[i].name) = merged[i];
    }
}

/* Adds a parameter to the loop's block for each number and tensor in `outer`, and notes that in `initial`. */
static lks_object carry(lks_elaborator *e, lks_object outer, lks_objects *initial) {
    if (lks_has_items(outer)) {
        lks_object *items = LKS_NEW(e->arena, lks_object, outer.list.count);
        for (int i = 0; i < outer.list.count; i++) items[i] = carry(e, outer.list.items[i], initial);
        return with_items(e, outer, items);
    }
    if (!is_scalar_or_tensor(outer)) return outer;
    lks_spend(e, 32);
    LKS_PUSH(e->arena, *initial, outer);
    lks_value *param = lks_param(
        &e->b, outer.kind == LKS_KIND_TENSOR ? outer.value->type : lks_scalar_type(lks_common_dtype(e, &outer, 1)));
    if (lks_is_number(outer) || lks_is_untyped(e, outer)) lks_leave_untyped(e, param);
    return lks_of_tensor(param);
}

/* Yields what the next trip gets for each parameter in `inner`, and gives the pattern of the result. */
static lks_object yield_carried(lks_elaborator *e, lks_object inner, lks_object next) {
    if (lks_has_items(inner)) {
        lks_object *items = LKS_NEW(e->arena, lks_object, inner.list.count);
        for (int i = 0; i < inner.list.count; i++) items[i] = yield_carried(e, inner.list.items[i], next.list.items[i]);
        return with_items(e, inner, items);
    }
    if (inner.kind != LKS_KIND_TENSOR) return inner;
    const lks_dtype dtype = lks_common_dtype(e, (lks_object[]){inner, next}, 2);
    lks_coerce(e, inner, dtype);
    lks_yield(&e->b, lks_coerce(e, next, dtype));
    return lks_of_tensor(NULL);
}

static void end_trip(lks_elaborator *e, rebound_name *name) {
    const lks_binding *end = lks_binding_of(e, name->before.name);
    if (end->where) e->b.where = end->where;
    const lks_object next = lks_read(e, lks_look_up(e, end->name));
    if (agree(e, name->inner, next)) {
        name->inner = yield_carried(e, name->inner, next);
        return;
    }
    const char *problem =
        lks_format(e->arena,
                   "`%s` enters this loop as %s, but here it becomes %s; a run-time loop keeps a "
                   "name's type, so %s",
                   end->name, lks_describe(e, name->inner), lks_describe(e, next),
                   next.kind == LKS_KIND_LIST ? "fill a tensor with update(), or unroll it with `for t in range(n)`"
                                              : "start it with that one");
    if (lks_is_bound(&name->before)) lks_reject(e, "%s", problem);
    /* It hides a top-level name, which is no fault unless a trip reads that first. */
    name->clash = (lks_binding){end->name, LKS_SPOILED, {.kind = LKS_KIND_STRING, .text = problem}, e->b.where};
    name->outer = name->inner;
    name->inner = yield_carried(e, name->inner, name->inner);
}

/* Whether the loop's block does more with a carried object than pass it on to the next trip. */
static bool is_read(lks_elaborator *e, lks_object inner) {
    for (int i = 0; lks_has_items(inner) && i < inner.list.count; i++)
        if (is_read(e, inner.list.items[i])) return true;
    if (inner.kind != LKS_KIND_TENSOR) return false;
    const lks_block *body = e->b.block;
    int uses = 0;
    lks_spend(e, body->nodes.count);
    for (int i = 0; i < body->yields.count; i++) uses += body->yields.items[i] == inner.value;
    for (int n = 0; n < body->nodes.count; n++) {
        const lks_values inputs = lks_node_inputs(e->arena, body->nodes.items[n]);
        for (int i = 0; i < inputs.count; i++) uses += inputs.items[i] == inner.value;
    }
    return uses > 1;
}

static void bind_carried(lks_elaborator *e, const rebound_names *found, lks_value *const *values) {
    restore(e, found);
    for (int i = 0; i < found->names.count; i++) {
        const rebound_name *name = found->names.items[i];
        if (name->carried) lks_bind_name(e, name->before.name, fill(e, name->inner, &values), LKS_ASSIGNED);
        if (name->clash.kind == LKS_SPOILED) *lks_binding_of(e, name->before.name) = name->clash;
    }
}

static lks_value *loop_bound(lks_elaborator *e, lks_object bound) {
    lks_value *value = lks_to_tensor(e, bound);
    if (!lks_is_integer(value->type.dtype) || value->type.rank > 0)
        lks_reject(e, "a loop's bound must be an integer scalar, not %s; divide with `//`, or cast with i32(...)",
                   lks_describe(e, bound));
    return lks_cast(&e->b, value, LKS_I32);
}

static lks_values loop_head(lks_elaborator *e, const lks_statement *s) {
    lks_values operands = {0};
    if (s->kind == LKS_SYNTAX_WHILE) {
        LKS_PUSH(e->arena, operands, lks_to_tensor(e, lks_evaluate_condition(e, s->value)));
        return operands;
    }
    if (s->target->kind != LKS_SYNTAX_NAME) lks_reject(e, "a range gives one number a trip, so write one name");
    for (int k = 0; k < 2; k++) LKS_PUSH(e->arena, operands, loop_bound(e, lks_evaluate(e, s->value->parts.items[k])));
    return operands;
}

/* The condition is elaborated again, on the values that the trip ends with, and is yielded before them. */
static void yield_condition(lks_elaborator *e, const lks_statement *s, const rebound_names *found) {
    const lks_values carried = e->b.block->yields;
    bind_carried(e, found, carried.items);
    const bool repeating = e->repeating;
    e->repeating = true;
    lks_value *go = lks_to_tensor(e, lks_evaluate_condition(e, s->value));
    e->repeating = repeating;
    e->b.block->yields = (lks_values){0};
    lks_yield(&e->b, go);
    for (int i = 0; i < carried.count; i++) lks_yield(&e->b, carried.items[i]);
}

static void elaborate_body(lks_elaborator *e, const lks_statement *s, const rebound_names *found,
                           lks_objects *initial) {
    for (int i = 0; i < found->names.count; i++) {
        rebound_name *name = found->names.items[i];
        if (!name->carried) continue;
        name->inner = carry(e, name->outer, initial);
        lks_bind_name(e, name->before.name, name->inner, LKS_ASSIGNED);
    }
    if (s->target) lks_bind_name(e, s->target->text, lks_of_tensor(e->loop->counter), LKS_ASSIGNED);
    execute_at_run_time(e, &s->body);
    for (int i = 0; i < found->names.count; i++)
        if (found->names.items[i]->carried) end_trip(e, found->names.items[i]);
    for (int i = 0; i < found->names.count; i++) {
        const rebound_name *name = found->names.items[i];
        if (name->clash.kind == LKS_SPOILED && is_read(e, name->outer))
            lks_raise_at(e->arena, name->clash.where, "%s", name->clash.object.text);
    }
    if (s->kind == LKS_SYNTAX_WHILE) yield_condition(e, s, found);
}

void lks_run_time_loop(lks_elaborator *e, const lks_statement *s) {
    lks_open_loop loop = {.outer = e->loop};
    lks_values operands = loop_head(e, s);
    lks_locate(e, &s->where);
    rebound_names found = find_rebound(e, s);
    if (s->target) note_target(e, &found, s->target, false);
    for (int i = 0; i < found.names.count; i++) {
        rebound_name *name = found.names.items[i];
        const bool counts = s->target && strcmp(s->target->text, name->before.name) == 0;
        name->carried = name->assigned && !counts && lks_find_value(e, name->before.name, &name->outer);
        if (name->carried) name->outer = lks_read(e, name->outer);
    }
    lks_block *body = lks_begin_block(&e->b);
    loop.counter = lks_param(&e->b, lks_scalar_type(LKS_I32));
    e->loop = &loop;
    elaborate_body(e, s, &found, &loop.initial);
    e->loop = loop.outer;
    lks_end_block(&e->b);
    lks_locate(e, &s->where);
    for (int i = 0; i < loop.initial.count; i++)
        LKS_PUSH(e->arena, operands, lks_coerce(e, loop.initial.items[i], body->params.items[1 + i]->type.dtype));
    const lks_op op = s->kind == LKS_SYNTAX_WHILE ? LKS_OP_WHILE : LKS_OP_FOR;
    bind_carried(e, &found, lks_emit_control(&e->b, op, operands.items, operands.count, body, NULL)->results);
}
