/* Makes and compares the objects that names stand for. */
#include "frontend/elaborate/elaborator.h"
#include "frontend/elaborate/named_sizes.h"

#include <string.h>

lks_object lks_of_string(lks_elaborator *e, const char *text) {
    const size_t length = strlen(text);
    if (length > LKS_MAX_STRING_BYTES)
        lks_reject(e, "this string is longer than %d bytes; shorten it", LKS_MAX_STRING_BYTES);
    lks_spend(e, (int64_t)length / 16);
    return (lks_object){.kind = LKS_KIND_STRING, .text = lks_duplicate(e->arena, text, length + 1, 1)};
}

lks_object lks_of_list(lks_elaborator *e, const lks_object *items, int count) {
    lks_spend(e, count);
    lks_list list = {.count = count, .depth = 1};
    for (int i = 0; i < count; i++) {
        list.total += lks_has_items(items[i]) ? items[i].list.total + 1 : 1;
        if (lks_has_items(items[i]) && items[i].list.depth >= list.depth) list.depth = items[i].list.depth + 1;
        if (list.total > LKS_MAX_LIST_ITEMS || list.depth > LKS_MAX_LIST_DEPTH)
            lks_reject(e, "this list is too large or nested too deeply; use a tensor");
    }
    list.items = lks_duplicate(e->arena, items, (size_t)count, sizeof *items);
    return (lks_object){.kind = LKS_KIND_LIST, .list = list};
}

lks_object lks_of_values(lks_elaborator *e, lks_value *const *values, int count) {
    lks_object *items = LKS_NEW(e->arena, lks_object, count);
    for (int i = 0; i < count; i++) items[i] = lks_of_tensor(values[i]);
    return lks_of_list(e, items, count);
}

bool lks_is_known(lks_object x) {
    switch (x.kind) {
    case LKS_KIND_INTEGER: return !x.size.symbol;
    case LKS_KIND_LIST:
        for (int i = 0; i < x.list.count; i++)
            if (!lks_is_known(x.list.items[i])) return false;
        return true;
    case LKS_KIND_QUANTITY:
    case LKS_KIND_SET:
    case LKS_KIND_TENSOR:
    case LKS_KIND_VARIABLE:
    case LKS_KIND_SPARSE:
    case LKS_KIND_TEXT: return false;
    default: return true;
    }
}

bool lks_identical(lks_elaborator *e, lks_object a, lks_object b) {
    if (a.kind == LKS_KIND_INTEGER && b.kind == LKS_KIND_INTEGER) return lks_always_equal(e, a.size, b.size);
    if (lks_is_number(a) ? lks_is_number(b) : a.kind == LKS_KIND_STRING && b.kind == LKS_KIND_STRING) {
        lks_specialise_for(e, a);
        lks_specialise_for(e, b);
    }
    if (a.kind != b.kind)
        return lks_is_known_number(a) && lks_is_known_number(b) && lks_known_number(a) == lks_known_number(b);
    switch (a.kind) {
    case LKS_KIND_NONE: return true;
    case LKS_KIND_BOOL: return a.truth == b.truth;
    case LKS_KIND_FLOAT: return a.number == b.number;
    case LKS_KIND_STRING: return strcmp(a.text, b.text) == 0;
    case LKS_KIND_DTYPE: return a.dtype == b.dtype;
    case LKS_KIND_LIST:
    case LKS_KIND_SET:
        for (int i = 0; i < a.list.count && i < b.list.count; i++)
            if (!lks_identical(e, a.list.items[i], b.list.items[i])) return false;
        return a.list.count == b.list.count;
    case LKS_KIND_QUANTITY:
    case LKS_KIND_TENSOR: return a.value->id == b.value->id;
    case LKS_KIND_FUNCTION: return a.function == b.function;
    case LKS_KIND_MODULE: return a.unit == b.unit;
    default: return a.index == b.index;
    }
}
