#include "frontend/elaborate/tensors.h"

static lks_object evaluate_list(lks_elaborator *e, const lks_expression *x) {
    lks_object *items = LKS_NEW(e->arena, lks_object, x->parts.count);
    for (int i = 0; i < x->parts.count; i++) items[i] = lks_evaluate(e, x->parts.items[i]);
    lks_locate(e, &x->where);
    return lks_of_list(e, items, x->parts.count);
}

typedef struct {
    const lks_expression *syntax;
    lks_objects *items;
} comprehension;

static void add_item(lks_elaborator *e, const void *context) {
    const comprehension *c = context;
    const lks_expression *filter = c->syntax->parts.items[3];
    if (filter && !lks_to_bool(e, lks_evaluate_condition(e, filter), "the condition of a list")) return;
    LKS_PUSH(e->arena, *c->items, lks_evaluate(e, c->syntax->parts.items[0]));
}

static lks_object evaluate_comprehension(lks_elaborator *e, const lks_expression *x) {
    lks_objects items = {0};
    lks_unroll(e, x->parts.items[1], x->parts.items[2], add_item, &(comprehension){x, &items});
    return lks_of_list(e, items.items, items.count);
}

static lks_object evaluate_template(lks_elaborator *e, const lks_expression *x) {
    lks_text text = {.arena = e->arena};
    lks_append_bytes(&text, "", 0);
    for (int i = 0; i < x->parts.count; i++) {
        const lks_object piece = lks_evaluate(e, x->parts.items[i]);
        if (piece.kind != LKS_KIND_LIST && piece.kind != LKS_KIND_INTEGER && !lks_is_known(piece))
            lks_reject(e,
                       "a string can only hold compile-time values, not %s; to count at compile time, write "
                       "`for i in range(n)`",
                       lks_describe(e, piece));
        lks_append(&text, "%s", lks_object_text(e, piece));
        if (e->module->named.count > 0 && !lks_is_known(piece)) lks_append(&text, LKS_NAMED_MARK);
    }
    lks_locate(e, &x->where);
    return lks_of_string(e, text.chars);
}

static lks_object evaluate_binary(lks_elaborator *e, const lks_expression *x) {
    const lks_object a = lks_evaluate(e, x->parts.items[0]);
    if ((x->op == LKS_OP_AND || x->op == LKS_OP_OR) && a.kind == LKS_KIND_BOOL && a.truth == (x->op == LKS_OP_OR))
        return a;
    const lks_object b = lks_evaluate(e, x->parts.items[1]);
    lks_locate(e, &x->where);
    return lks_apply_binary(e, x->op, a, b);
}

static lks_object evaluate_test(lks_elaborator *e, const lks_expression *x) {
    const lks_object a = lks_evaluate(e, x->parts.items[0]), b = lks_evaluate(e, x->parts.items[1]);
    lks_locate(e, &x->where);
    if (lks_has_items(b)) lks_spend(e, b.list.total);
    if (x->kind == LKS_SYNTAX_IS) return lks_of_bool(lks_identical(e, a, b));
    const lks_list list = lks_to_list(e, b, "what follows `in`");
    if (!lks_is_known(a) || !lks_is_known(b))
        lks_reject(e, "`in` takes compile-time values; for tensors write any(x == y)");
    for (int i = 0; i < list.count; i++)
        if (lks_identical(e, a, list.items[i])) return lks_of_bool(true);
    return lks_of_bool(false);
}

lks_object lks_evaluate_condition(lks_elaborator *e, const lks_expression *x) {
    const lks_object condition = lks_evaluate(e, x);
    if (condition.kind == LKS_KIND_BOOL) return condition;
    if (lks_is_known_number(condition)) return lks_of_bool(lks_known_number(condition) != 0);
    if (condition.kind == LKS_KIND_NONE) return lks_of_bool(false);
    if (condition.kind != LKS_KIND_TENSOR || condition.value->type.dtype != LKS_BOOL)
        lks_reject(e, "a condition must be a bool scalar, not %s; compare it with something",
                   lks_describe(e, condition));
    if (condition.value->type.rank > 0)
        lks_reject(e,
                   "a condition must be a scalar, not %s; reduce it with any() or all(), or choose elements with "
                   "where()",
                   lks_type_of(e, condition.value));
    return condition;
}

static lks_object evaluate_choice(lks_elaborator *e, const lks_expression *x) {
    const lks_object condition = lks_evaluate_condition(e, x->parts.items[0]);
    if (condition.kind == LKS_KIND_TENSOR) return lks_run_time_choice(e, x, condition.value);
    return lks_evaluate(e, x->parts.items[condition.truth ? 1 : 2]);
}

static lks_object evaluate_on_operand(lks_elaborator *e, const lks_expression *x) {
    if (x->kind == LKS_SYNTAX_MEMBER) lks_refuse_foreign_member(e, x);
    const lks_object operand = lks_evaluate(e, x->parts.items[0]);
    lks_locate(e, &x->where);
    return x->kind == LKS_SYNTAX_MEMBER ? lks_look_up_member(e, operand, x->text) : lks_apply_unary(e, x->op, operand);
}

static lks_object dispatch(lks_elaborator *e, const lks_expression *x) {
    switch (x->kind) {
    case LKS_SYNTAX_INTEGER: return lks_of_integer(x->integer);
    case LKS_SYNTAX_FLOAT: return lks_of_float(x->number);
    case LKS_SYNTAX_STRING: return lks_of_string(e, x->text);
    case LKS_SYNTAX_TEMPLATE: return evaluate_template(e, x);
    case LKS_SYNTAX_NAME: return lks_look_up(e, x->text);
    case LKS_SYNTAX_MEMBER:
    case LKS_SYNTAX_UNARY: return evaluate_on_operand(e, x);
    case LKS_SYNTAX_LIST: return evaluate_list(e, x);
    case LKS_SYNTAX_COMPREHENSION: return evaluate_comprehension(e, x);
    case LKS_SYNTAX_BINARY: return evaluate_binary(e, x);
    case LKS_SYNTAX_IS:
    case LKS_SYNTAX_IN: return evaluate_test(e, x);
    case LKS_SYNTAX_CHOICE: return evaluate_choice(e, x);
    case LKS_SYNTAX_CALL: return lks_evaluate_call(e, x);
    case LKS_SYNTAX_INDEX: return lks_evaluate_index(e, x);
    default: lks_reject(e, "a range can only follow `for NAME in`; write a:b to slice, range(a, b) or arange(a, b)");
    }
}

lks_object lks_evaluate_place(lks_elaborator *e, const lks_expression *x) {
    const lks_location *where = lks_locate(e, &x->where);
    lks_descend(e);
    const lks_object result = dispatch(e, x);
    e->depth--;
    e->b.where = where;
    return result;
}

lks_object lks_evaluate(lks_elaborator *e, const lks_expression *x) {
    return lks_read(e, lks_evaluate_place(e, x));
}
