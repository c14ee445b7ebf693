/* Elementwise operators and functions, on whatever they are given. */
#include "frontend/elaborate/lora.h"
#include "frontend/elaborate/tensors.h"

static const char *op_title(lks_op op) {
    static const char *const symbols[LKS_OP_COUNT] = {
        [LKS_OP_NEG] = "`-`",  [LKS_OP_NOT] = "`not`", [LKS_OP_ADD] = "`+`",        [LKS_OP_SUB] = "`-`",
        [LKS_OP_MUL] = "`*`",  [LKS_OP_DIV] = "`/`",   [LKS_OP_FLOOR_DIV] = "`//`", [LKS_OP_MOD] = "`%`",
        [LKS_OP_POW] = "`**`", [LKS_OP_AND] = "`and`", [LKS_OP_OR] = "`or`",
    };
    return symbols[op] ? symbols[op] : lks_ops[op].text;
}

void lks_require_accepted(lks_elaborator *e, lks_op op, const lks_type *type) {
    if (lks_op_accepts(op, type->dtype)) return;
    const char *text = lks_type_text(e->arena, type);
    if (lks_ops[op].accepts == LKS_ACCEPTS_BOOLEAN)
        lks_reject(e, "%s takes bool, not %s; compare it with something", op_title(op), text);
    lks_reject(e, "%s takes %s, not %s; cast it, as in f32(x)%s", op_title(op),
               lks_ops[op].accepts == LKS_ACCEPTS_FLOAT ? "floats" : "numbers", text,
               op == LKS_OP_DIV && type->dtype != LKS_BOOL ? ", or round down with `//`" : "");
}

/* Arithmetic on numbers alone stays a number, even where it must wait for the step to run. */
static lks_object wrap(lks_value *value, bool from_numbers) {
    const bool number = from_numbers && value->type.dtype != LKS_BOOL;
    return (lks_object){.kind = number ? LKS_KIND_QUANTITY : LKS_KIND_TENSOR, .value = value};
}

lks_object lks_apply_unary(lks_elaborator *e, lks_op op, lks_object x) {
    lks_object folded;
    if (lks_fold_unary(e, op, x, &folded)) return folded;
    if (x.kind == LKS_KIND_SET && op == LKS_OP_NEG) return lks_set_arithmetic(e, LKS_OP_MUL, x, lks_of_integer(-1));
    const bool needs_float = lks_ops[op].accepts == LKS_ACCEPTS_FLOAT && !lks_op_is(op, LKS_TRAIT_ROUNDING);
    lks_dtype dtype = lks_common_dtype(e, &x, 1);
    if (lks_is_number(x))
        dtype = needs_float || lks_is_fraction(x) ? LKS_F64 : LKS_I64;
    else if (needs_float && x.kind == LKS_KIND_LIST)
        dtype = lks_common_float_dtype(e, &x, 1, op_title(op));
    if (lks_op_is(op, LKS_TRAIT_PREDICATE)) lks_specialise_for(e, x);
    lks_value *value = lks_coerce(e, x, dtype);
    if (lks_is_integer(dtype) && lks_op_is(op, LKS_TRAIT_ROUNDING))
        return lks_follows_named(e, x) && lks_is_number(x) ? x : wrap(value, lks_is_number(x));
    if (lks_is_integer(dtype) && (op == LKS_OP_ISFINITE || op == LKS_OP_ISNAN))
        return lks_of_tensor(lks_full(&e->b, lks_with_dtype(value->type, LKS_BOOL), op == LKS_OP_ISFINITE));
    lks_require_accepted(e, op, &value->type);
    const lks_object result = wrap(lks_unary(&e->b, op, value), lks_is_number(x));
    if (lks_is_number(x)) lks_note_quantity(e, result, op, x, lks_none());
    return result;
}

static lks_value *checked_divisor(lks_elaborator *e, lks_object divisor, lks_value *value) {
    if (lks_is_comparable(divisor) && !lks_always_equal(e, divisor.size, lks_fixed(0))) return value;
    lks_specialise_for(e, divisor);
    if (!lks_is_known_number(divisor))
        return lks_emit(&e->b, LKS_OP_CHECK, value, NULL, NULL, &(lks_attrs){.check = LKS_CHECK_DIVISOR});
    if (lks_known_number(divisor) == 0) lks_reject(e, "this divides an integer by zero; change the divisor");
    return value;
}

/* So that a u8 can be compared with -1. */
static bool needs_wider_type(lks_op op, lks_dtype dtype, lks_object x) {
    return lks_op_is(op, LKS_TRAIT_PREDICATE) && lks_is_integer(dtype) && lks_is_known_integer(x) &&
           !lks_holds_number(dtype, x);
}

static void refuse_list_arithmetic(lks_elaborator *e, lks_object list, lks_object other) {
    if (list.kind == LKS_KIND_LIST && other.kind != LKS_KIND_TENSOR)
        lks_reject(e, "%s is not a tensor, and a list only joins another with `+`; cast it, as in f32([1, 2])",
                   lks_describe(e, list));
}

lks_object lks_apply_binary(lks_elaborator *e, lks_op op, lks_object a, lks_object b) {
    if (op == LKS_OP_DOT) return lks_adapted_product(e, a, b);
    lks_object both[] = {a, b}, folded;
    if (lks_fold_binary(e, op, a, b, &folded)) return folded;
    if (a.kind == LKS_KIND_SET || b.kind == LKS_KIND_SET) return lks_set_arithmetic(e, op, a, b);
    lks_dtype dtype = lks_common_dtype(e, both, 2);
    for (int k = 0; k < 2 && !lks_op_is(op, LKS_TRAIT_BUILTIN); k++) refuse_list_arithmetic(e, both[k], both[!k]);
    const bool numbers = lks_is_number(a) && lks_is_number(b);
    if (numbers) dtype = lks_gives_fraction(op, a, b) ? LKS_F64 : LKS_I64;
    const bool widens = needs_wider_type(op, dtype, a) || needs_wider_type(op, dtype, b);
    const lks_object shown = a.kind == LKS_KIND_TENSOR ? a : b;
    const lks_type type =
        lks_with_dtype(shown.kind == LKS_KIND_TENSOR ? shown.value->type : lks_scalar_type(dtype), dtype);
    lks_require_accepted(e, op, &type);
    if (op == LKS_OP_POW && a.kind == LKS_KIND_FLOAT && !lks_is_float(dtype))
        lks_reject(e, "a float can't be raised to the power of %s; cast that, as in f32(x)", lks_describe(e, b));
    lks_value *values[2];
    for (int k = 0; k < 2; k++)
        values[k] = widens ? lks_cast_object(e, both[k], LKS_I64) : lks_coerce(e, both[k], dtype);
    if ((op == LKS_OP_FLOOR_DIV || op == LKS_OP_MOD) && lks_is_integer(dtype))
        values[1] = checked_divisor(e, b, values[1]);
    lks_byte_range_together(e, values, 2);
    const lks_object result = wrap(lks_binary(&e->b, op, values[0], values[1]), numbers);
    if (numbers) lks_note_quantity(e, result, op, a, b);
    return result;
}
