/* Numbers and lists have no element type until they meet a tensor. */
#include "frontend/elaborate/tensors.h"

#include <math.h>

/* `untyped` holds the loop parameters whose element type may still change, because no node uses them yet. */
void lks_leave_untyped(lks_elaborator *e, lks_value *param) {
    lks_map_put(&e->untyped, &param->id, sizeof param->id, param);
}

bool lks_is_untyped(const lks_elaborator *e, lks_object x) {
    return x.kind == LKS_KIND_TENSOR && !x.value->node && lks_map_get(&e->untyped, &x.value->id, sizeof x.value->id);
}

static _Noreturn void refuse_kind(lks_elaborator *e, lks_object x) {
    const char *advice = "";
    if (x.kind == LKS_KIND_SPARSE) advice = "; write `x @ w`, or to_dense(x)";
    if (x.kind == LKS_KIND_TEXT)
        advice = "; turn it into numbers with hash_bucket(s, n), lookup(s, \"vocab.txt\") or tokenize(s, "
                 "\"tokenizer.json\", n)";
    if (x.kind == LKS_KIND_SET) advice = "; take its entries with `for p, g in set`";
    if (x.kind == LKS_KIND_NONE) advice = "; is a `return` missing?";
    if (x.kind == LKS_KIND_FUNCTION) advice = "; call it";
    lks_reject(e, "a tensor or a number is needed here, not %s%s", lks_describe(e, x), advice);
}

static _Noreturn void refuse_mixing(lks_elaborator *e, const lks_value *a, const lks_value *b) {
    const lks_value *narrow = a->type.dtype < b->type.dtype ? a : b, *wide = narrow == a ? b : a;
    const char *advice = lks_format(e->arena, "cast one, as in %s(x)", lks_dtype_text(wide->type.dtype));
    if (lks_made_by(narrow, LKS_OP_LOAD) && narrow->type.dtype == LKS_I32 && wide->type.dtype == LKS_F32)
        advice = lks_format(e->arena, "give `%s` a float initial value, such as 0.0, or %s",
                            e->module->variables.items[narrow->node->attrs.index].name, advice);
    lks_reject(e, "%s and %s have different element types, which never mix; %s", lks_type_of(e, a), lks_type_of(e, b),
               advice);
}

typedef struct {
    const lks_value *tensor;
    bool fraction, integer, truth;
} meeting;

static void meet(lks_elaborator *e, meeting *m, lks_object x) {
    lks_spend(e, 1);
    x = lks_read(e, x);
    if (x.kind == LKS_KIND_LIST) {
        for (int i = 0; i < x.list.count; i++) meet(e, m, x.list.items[i]);
    } else if (x.kind == LKS_KIND_QUANTITY || lks_is_untyped(e, x)) {
        *(lks_is_float(x.value->type.dtype) ? &m->fraction : &m->integer) = true;
    } else if (x.kind == LKS_KIND_TENSOR) {
        if (m->tensor && m->tensor->type.dtype != x.value->type.dtype) refuse_mixing(e, m->tensor, x.value);
        m->tensor = x.value;
    } else if (x.kind == LKS_KIND_BOOL) {
        m->truth = true;
    } else {
        if (!lks_is_number(x)) refuse_kind(e, x);
        *(x.kind == LKS_KIND_FLOAT ? &m->fraction : &m->integer) = true;
    }
}

lks_dtype lks_common_dtype(lks_elaborator *e, const lks_object *objects, int count) {
    meeting m = {0};
    for (int i = 0; i < count; i++) meet(e, &m, objects[i]);
    if (m.tensor) return m.tensor->type.dtype;
    if (m.fraction) return LKS_F32;
    if (m.integer) return LKS_I32;
    return m.truth ? LKS_BOOL : LKS_F32;
}

bool lks_holds_number(lks_dtype dtype, lks_object x) {
    if (lks_is_float(dtype)) return true;
    if (x.kind == LKS_KIND_FLOAT && (x.number != floor(x.number) || fabs(x.number) >= 0x1p63)) return false;
    const int64_t integer = x.kind == LKS_KIND_FLOAT ? (int64_t)x.number : x.size.offset;
    int64_t element = 0;
    lks_set_integer(dtype, &element, 0, integer);
    return lks_get_integer(dtype, &element, 0) == integer;
}

static _Noreturn void refuse_number(lks_elaborator *e, lks_object x, lks_dtype dtype) {
    const char *text = lks_describe(e, x), *type = lks_dtype_text(dtype);
    if (x.kind == LKS_KIND_BOOL) lks_reject(e, "%s is not a number, and %s is needed here; write 0 or 1", text, type);
    if (lks_is_known_integer(x) && dtype != LKS_BOOL)
        lks_reject(e, "%s does not fit in %s; cast to a wider type, as in i64(x)", text, type);
    lks_reject(e, "%s can't become %s, as it would have to here; cast what it meets, as in f32(x)", text, type);
}

typedef struct {
    lks_type type;
    void *data;
    size_t filled;
    bool casting;
} literal;

static void fill_literal(lks_elaborator *e, literal *l, lks_object x, int axis) {
    const bool listed = x.kind == LKS_KIND_LIST;
    if (listed != (axis < l->type.rank) || (listed && x.list.count != l->type.dims[axis].offset))
        lks_reject(e, "a tensor's rows have one length, but %s does not fit the shape of the first, %s; even them out",
                   lks_describe(e, x), lks_type_text(e->arena, &l->type));
    if (listed) {
        for (int i = 0; i < x.list.count; i++) fill_literal(e, l, x.list.items[i], axis + 1);
        return;
    }
    if (x.kind != LKS_KIND_BOOL && !lks_is_known_number(x)) refuse_kind(e, x);
    const lks_dtype dtype = l->type.dtype;
    if (!l->casting && !(x.kind == LKS_KIND_BOOL ? dtype == LKS_BOOL : lks_holds_number(dtype, x)))
        refuse_number(e, x, dtype);
    if (x.kind == LKS_KIND_FLOAT)
        lks_set_float(dtype, l->data, l->filled++, x.number);
    else
        lks_set_integer(dtype, l->data, l->filled++, x.kind == LKS_KIND_BOOL ? x.truth : x.size.offset);
}

static lks_value *known_constant(lks_elaborator *e, lks_object x, lks_dtype dtype, bool casting) {
    literal l = {.type = lks_scalar_type(dtype), .casting = casting};
    for (lks_object row = x; row.kind == LKS_KIND_LIST; row = row.list.count ? row.list.items[0] : lks_none()) {
        if (l.type.rank == LKS_MAX_RANK) lks_reject(e, "a tensor has at most %d axes; merge some", LKS_MAX_RANK);
        l.type.dims[l.type.rank++] = lks_fixed(row.list.count);
    }
    const int room = x.kind == LKS_KIND_LIST ? x.list.total : 1;
    lks_spend(e, room);
    l.data = lks_alloc(e->arena, (size_t)room, lks_dtype_bytes(dtype));
    fill_literal(e, &l, x, 0);
    return lks_emit(&e->b, LKS_OP_CONSTANT, NULL, NULL, NULL, &(lks_attrs){.type = l.type, .data = l.data});
}

lks_value *lks_stack(lks_elaborator *e, lks_value *const *values, int count, int axis) {
    lks_value **slices = LKS_NEW(e->arena, lks_value *, count);
    for (int i = 0; i < count; i++) {
        if (!lks_same_shape(&values[i]->type, &values[0]->type))
            lks_reject(e, "%s and %s can't be stacked; give them one shape, or join them with concat()",
                       lks_type_of(e, values[0]), lks_type_of(e, values[i]));
        slices[i] = lks_reshape(&e->b, values[i], lks_insert_axis(values[i]->type, axis, lks_fixed(1)));
    }
    return lks_emit_node(&e->b, LKS_OP_CONCAT, slices, count, &(lks_attrs){.axis = axis})->results[0];
}

static lks_value *convert_tensor(lks_elaborator *e, lks_object x, lks_dtype dtype) {
    lks_value *value = x.value;
    if (lks_is_untyped(e, x)) {
        if (lks_is_float(dtype) || (lks_is_integer(dtype) && lks_is_integer(value->type.dtype)))
            value->type.dtype = dtype;
        lks_map_put(&e->untyped, &value->id, sizeof value->id, NULL);
    }
    if (value->type.dtype != dtype)
        lks_reject(e, "%s is needed here, not %s; cast it with %s(...)", lks_dtype_text(dtype), lks_type_of(e, value),
                   lks_dtype_text(dtype));
    return value;
}

static lks_value *convert(lks_elaborator *e, lks_object x, lks_dtype dtype, bool casting) {
    x = lks_read(e, x);
    if (lks_is_known(x)) return known_constant(e, x, dtype, casting);
    if (x.kind == LKS_KIND_TENSOR)
        return casting ? lks_cast(&e->b, lks_to_tensor(e, x), dtype) : convert_tensor(e, x, dtype);
    if (x.kind == LKS_KIND_LIST) {
        lks_value **items = LKS_NEW(e->arena, lks_value *, x.list.count);
        for (int i = 0; i < x.list.count; i++) {
            items[i] = convert(e, x.list.items[i], dtype, casting);
            if (!lks_same_shape(&items[i]->type, &items[0]->type))
                lks_reject(
                    e, "%s is not one tensor; if a call gave it, bind each result, as in `outputs, h = nn.gru(xs, 64)`",
                    lks_describe(e, x));
        }
        return lks_stack(e, items, x.list.count, 0);
    }
    if (!lks_is_number(x)) refuse_kind(e, x);
    if (!casting && (dtype == LKS_BOOL || (lks_is_fraction(x) && !lks_is_float(dtype)))) refuse_number(e, x, dtype);
    if (!casting && lks_is_integer(dtype)) lks_require_room(e, x, dtype);
    return x.kind == LKS_KIND_INTEGER ? lks_size(&e->b, x.size, dtype) : lks_cast(&e->b, x.value, dtype);
}

lks_value *lks_coerce(lks_elaborator *e, lks_object x, lks_dtype dtype) {
    return convert(e, x, dtype, false);
}

lks_value *lks_cast_object(lks_elaborator *e, lks_object x, lks_dtype dtype) {
    return convert(e, x, dtype, true);
}

lks_value *lks_coerce_to(lks_elaborator *e, lks_object x, const lks_type *type, const char *what) {
    return lks_byte_range(e, lks_coerce(e, x, type->dtype), type, what);
}

lks_value *lks_to_tensor(lks_elaborator *e, lks_object x) {
    return lks_coerce(e, x, lks_common_dtype(e, &x, 1));
}

lks_dtype lks_common_float_dtype(lks_elaborator *e, const lks_object *objects, int count, const char *what) {
    meeting m = {0};
    for (int i = 0; i < count; i++) meet(e, &m, objects[i]);
    if (m.tensor && !lks_is_float(m.tensor->type.dtype))
        lks_reject(e, "%s takes floats, not %s; cast it, as in f32(x)", what, lks_type_of(e, m.tensor));
    return m.tensor ? m.tensor->type.dtype : LKS_F32;
}

lks_value *lks_to_float_tensor(lks_elaborator *e, lks_object x, const char *what) {
    return lks_coerce(e, x, lks_common_float_dtype(e, &x, 1, what));
}

lks_type lks_object_type(lks_elaborator *e, lks_object x) {
    if (x.kind == LKS_KIND_SPARSE || x.kind == LKS_KIND_TEXT) return e->step->inputs.items[x.index].type;
    return lks_to_tensor(e, x)->type;
}
