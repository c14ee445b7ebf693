/* x[...] on tensors, lists, strings and gradient sets. */
#include "frontend/elaborate/tensors.h"
#include "support/utf8.h"

#include <inttypes.h>

static _Noreturn void refuse_index(lks_elaborator *e, int64_t index, int64_t size) {
    if (size == 0) lks_reject(e, "the index %" PRId64 " is out of range, since there are no items", index);
    lks_reject(e, "the index %" PRId64 " is out of range for %" PRId64 " items; give one from 0 to %" PRId64, index,
               size, size - 1);
}

/* Counts the negative literals in `ids` from the end. Clears `safe` if some index needs a check when the step runs. */
static lks_object resolve_literals(lks_elaborator *e, lks_object ids, lks_dim size, bool *safe) {
    if (ids.kind == LKS_KIND_LIST) {
        lks_object *items = LKS_NEW(e->arena, lks_object, ids.list.count);
        for (int i = 0; i < ids.list.count; i++) items[i] = resolve_literals(e, ids.list.items[i], size, safe);
        return lks_of_list(e, items, ids.list.count);
    }
    if (!lks_is_comparable(ids)) {
        lks_specialise_for(e, ids);
    } else {
        const bool from_end = lks_is_negative(e, ids);
        const lks_dim last = {size.symbol, size.scale, size.offset - 1};
        const lks_object index = from_end ? lks_apply_binary(e, LKS_OP_ADD, ids, lks_of_size(size)) : ids;
        if (lks_is_comparable(lks_of_size(size)) &&
            (!lks_is_comparable(index) || lks_is_negative(e, index) || !lks_always_at_most(e, index.size, last)))
            refuse_index(e, ids.size.offset, size.offset);
        ids = index;
    }
    size.offset--;
    *safe &= ids.kind == LKS_KIND_INTEGER && lks_always_at_most(e, lks_fixed(0), ids.size) &&
             lks_always_at_most(e, ids.size, size);
    return ids;
}

lks_value *lks_to_integers(lks_elaborator *e, lks_object ids) {
    const bool empty = ids.kind == LKS_KIND_LIST && ids.list.count == 0;
    const lks_dtype dtype = empty ? LKS_I32 : lks_common_dtype(e, &ids, 1);
    if (dtype == LKS_BOOL)
        lks_reject(e,
                   "an index must be an integer, not %s; a mask would make a size depend on the data, so use where()",
                   lks_describe(e, ids));
    if (!lks_is_integer(dtype))
        lks_reject(e, "an index must be an integer, not %s; divide with `//`, or cast with i32(...)",
                   lks_describe(e, ids));
    return lks_cast(&e->b, lks_coerce(e, ids, dtype), dtype == LKS_U8 ? LKS_I32 : dtype);
}

lks_value *lks_to_indices(lks_elaborator *e, lks_object ids, lks_dim size) {
    bool safe = true;
    lks_value *value = lks_to_integers(e, resolve_literals(e, ids, size, &safe));
    if (safe) return value;
    return lks_emit(&e->b, LKS_OP_CHECK, value, NULL, NULL, &(lks_attrs){.check = LKS_CHECK_INDEX, .size = size});
}

lks_value *lks_to_index(lks_elaborator *e, lks_object index, lks_dim size) {
    lks_value *value = lks_to_indices(e, index, size);
    if (value->type.rank > 0)
        lks_reject(e, "this takes one index, not %s; for many, use take() or scatter_add()", lks_type_of(e, value));
    return value;
}

lks_value *lks_pick(lks_elaborator *e, lks_value *x, int axis, lks_object index) {
    bool safe = true;
    const lks_object resolved = resolve_literals(e, index, x->type.dims[axis], &safe);
    if (!safe || resolved.kind != LKS_KIND_INTEGER)
        return lks_index(&e->b, x, axis, lks_to_index(e, index, x->type.dims[axis]));
    return lks_reshape(&e->b, lks_slice(&e->b, x, axis, resolved.size, lks_fixed(1), 1),
                       lks_remove_axis(x->type, axis));
}

/* Takes from the `axes` of x at once, with one tensor of indices each, and puts the new axes at `place`. */
static lks_value *take_many(lks_elaborator *e, lks_value *x, lks_axes axes, lks_value **ids, int place) {
    lks_byte_range_together(e, ids, axes.count);
    for (int i = 0; i < axes.count; i++) x = lks_move_axis(&e->b, x, axes.at[i], i);
    lks_value *flat = ids[0];
    for (int i = 1; i < axes.count; i++) {
        lks_type merged = lks_remove_axis(x->type, 1);
        if (!lks_dim_multiply(x->type.dims[0], x->type.dims[1], &merged.dims[0]))
            lks_reject(e, "two batch axes can't be indexed by tensors at once; use take_along_axis()");
        flat = lks_binary(&e->b, LKS_OP_MUL, lks_cast(&e->b, flat, LKS_I64), lks_size(&e->b, x->type.dims[1], LKS_I64));
        flat = lks_binary(&e->b, LKS_OP_ADD, flat, lks_cast(&e->b, ids[i], LKS_I64));
        x = lks_reshape(&e->b, x, merged);
    }
    x = lks_emit(&e->b, LKS_OP_TAKE, x, flat, NULL, NULL);
    for (int i = 0; i < place; i++) x = lks_move_axis(&e->b, x, flat->type.rank + i, i);
    return x;
}

lks_value *lks_take(lks_elaborator *e, lks_value *table, lks_object ids, int axis) {
    lks_value *indices = lks_to_indices(e, ids, table->type.dims[axis]);
    return take_many(e, table, lks_axis_range(axis, axis + 1), &indices, axis);
}

typedef enum { NEW_AXIS, ELLIPSIS, SLICE, ONE_INDEX, MANY_INDICES } subscript_kind;

typedef struct {
    subscript_kind kind;
    lks_slice_bounds bounds; /* an index is in `start` */
} subscript;

static subscript evaluate_subscript(lks_elaborator *e, const lks_expression *x) {
    if (x->kind == LKS_SYNTAX_ELLIPSIS) return (subscript){.kind = ELLIPSIS};
    if (x->kind == LKS_SYNTAX_SLICE) {
        lks_object parts[3];
        for (int i = 0; i < 3; i++) parts[i] = x->parts.items[i] ? lks_evaluate(e, x->parts.items[i]) : lks_none();
        return (subscript){SLICE, {parts[0], parts[1], parts[2]}};
    }
    const lks_object index = lks_evaluate(e, x);
    if (index.kind == LKS_KIND_NONE) return (subscript){.kind = NEW_AXIS};
    const bool many = index.kind == LKS_KIND_LIST || (index.kind == LKS_KIND_TENSOR && index.value->type.rank > 0);
    return (subscript){many ? MANY_INDICES : ONE_INDEX, {.start = index}};
}

static int axes_left_out(lks_elaborator *e, const lks_value *x, const subscript *subscripts, int count) {
    int used = 0, ellipses = 0;
    for (int i = 0; i < count; i++) {
        used += subscripts[i].kind >= SLICE;
        ellipses += subscripts[i].kind == ELLIPSIS;
    }
    if (ellipses > 1) lks_reject(e, "an index can hold only one `...`; write `:` for each other axis");
    if (used > x->type.rank)
        lks_reject(e, "%s has %d ax%cs, but this indexes %d; leave some out", lks_type_of(e, x), x->type.rank,
                   x->type.rank == 1 ? 'i' : 'e', used);
    return x->type.rank - used;
}

/* As in NumPy, the axes of tensor indices stay in place if all the indices are neighbours, and else come first. */
static bool indices_are_neighbours(const subscript *subscripts, int count) {
    int runs = 0;
    for (int i = 0; i < count; i++)
        runs += subscripts[i].kind >= ONE_INDEX && (i == 0 || subscripts[i - 1].kind < ONE_INDEX);
    return runs == 1;
}

static lks_value *index_tensor(lks_elaborator *e, lks_value *x, const subscript *subscripts, int count) {
    const int skipped = axes_left_out(e, x, subscripts, count);
    lks_axes taken = {0};
    lks_value *ids[LKS_MAX_RANK];
    for (int i = 0, axis = 0; i < count; i++) {
        const lks_slice_bounds *bounds = &subscripts[i].bounds;
        switch (subscripts[i].kind) {
        case NEW_AXIS: x = lks_reshape(&e->b, x, lks_insert_axis(x->type, axis++, lks_fixed(1))); break;
        case ELLIPSIS: axis += skipped; break;
        case SLICE: x = lks_slice_axis(e, x, axis++, bounds); break;
        case ONE_INDEX: x = lks_pick(e, x, axis, bounds->start); break;
        case MANY_INDICES:
            ids[taken.count] = lks_to_indices(e, bounds->start, x->type.dims[axis]);
            taken.at[taken.count++] = axis++;
        }
    }
    return taken.count ? take_many(e, x, taken, ids, indices_are_neighbours(subscripts, count) ? taken.at[0] : 0) : x;
}

static lks_object list_item(lks_elaborator *e, lks_list list, int64_t index) {
    if (index >= list.count || index < -list.count) refuse_index(e, index, list.count);
    return list.items[index < 0 ? index + list.count : index];
}

lks_list lks_characters(lks_elaborator *e, const char *text) {
    lks_objects characters = {0};
    lks_specialise_for(e, (lks_object){.kind = LKS_KIND_STRING, .text = text});
    for (int length = 1; *text; text += length) {
        for (length = 1; lks_continues_character(text[length]);) length++;
        LKS_PUSH(e->arena, characters, lks_of_string(e, lks_format(e->arena, "%.*s", length, text)));
    }
    return lks_of_list(e, characters.items, characters.count).list;
}

static lks_object index_string(lks_elaborator *e, const char *text, const subscript *s) {
    const lks_list characters = lks_characters(e, text);
    if (s->kind != SLICE) return list_item(e, characters, lks_to_integer(e, s->bounds.start, "a string's index"));
    const lks_list picked = lks_slice_list(e, characters, &s->bounds).list;
    lks_text joined = {.arena = e->arena};
    for (int i = 0; i < picked.count; i++) lks_append(&joined, "%s", picked.items[i].text);
    return lks_of_string(e, picked.count ? joined.chars : "");
}

lks_object lks_evaluate_index(lks_elaborator *e, const lks_expression *index) {
    const lks_object x = lks_evaluate(e, index->parts.items[0]);
    const int count = index->parts.count - 1;
    subscript *subscripts = LKS_NEW(e->arena, subscript, count);
    for (int i = 0; i < count; i++) subscripts[i] = evaluate_subscript(e, index->parts.items[1 + i]);
    lks_locate(e, &index->where);
    const lks_slice_bounds *first = &subscripts[0].bounds;
    if (x.kind == LKS_KIND_SET)
        return lks_set_entry(e, x, count == 1 && subscripts[0].kind != SLICE ? first->start : lks_none());
    if (x.kind == LKS_KIND_STRING && count == 1) return index_string(e, x.text, subscripts);
    if (x.kind == LKS_KIND_LIST && count == 1) {
        if (subscripts[0].kind == SLICE) return lks_slice_list(e, x.list, first);
        if (lks_is_known_integer(first->start)) return list_item(e, x.list, first->start.size.offset);
        lks_specialise_for(e, first->start);
    }
    return lks_of_tensor(index_tensor(e, lks_to_tensor(e, x), subscripts, count));
}
