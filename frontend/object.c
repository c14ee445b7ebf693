#include "frontend/elaborator.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DESCRIBED_LENGTH = 80, EFFORT_TO_PRINT_FLOAT = 64 };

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

bool lks_identical(lks_object a, lks_object b) {
    if (a.kind != b.kind)
        return lks_is_known_number(a) && lks_is_known_number(b) && lks_known_number(a) == lks_known_number(b);
    switch (a.kind) {
    case LKS_KIND_NONE: return true;
    case LKS_KIND_BOOL: return a.truth == b.truth;
    case LKS_KIND_INTEGER: return lks_dim_equal(a.size, b.size);
    case LKS_KIND_FLOAT: return a.number == b.number;
    case LKS_KIND_STRING: return strcmp(a.text, b.text) == 0;
    case LKS_KIND_DTYPE: return a.dtype == b.dtype;
    case LKS_KIND_LIST:
    case LKS_KIND_SET:
        for (int i = 0; i < a.list.count && i < b.list.count; i++)
            if (!lks_identical(a.list.items[i], b.list.items[i])) return false;
        return a.list.count == b.list.count;
    case LKS_KIND_QUANTITY:
    case LKS_KIND_TENSOR: return a.value == b.value;
    case LKS_KIND_FUNCTION: return a.function == b.function;
    case LKS_KIND_MODULE: return a.unit == b.unit;
    default: return a.index == b.index;
    }
}

/* Never like an integer. */
static const char *float_text(lks_elaborator *e, double number) {
    lks_spend(e, EFFORT_TO_PRINT_FLOAT);
    if (isnan(number)) return "nan";
    return lks_format(e->arena, number == floor(number) && fabs(number) < 1e15 ? "%.1f" : "%.15g", number);
}

static const char *list_text(lks_elaborator *e, lks_list list) {
    lks_text text = {.arena = e->arena};
    lks_append(&text, "[");
    for (int i = 0; i < list.count; i++) {
        const bool cut = text.length > DESCRIBED_LENGTH;
        lks_append(&text, "%s%s", i ? ", " : "", cut ? "..." : lks_object_text(e, list.items[i]));
        if (cut) break;
    }
    lks_append(&text, "]");
    return text.chars;
}

const char *lks_type_of(lks_elaborator *e, const lks_value *value) {
    return lks_type_text(e->arena, &value->type);
}

const char *lks_object_text(lks_elaborator *e, lks_object x) {
    switch (x.kind) {
    case LKS_KIND_NONE: return "None";
    case LKS_KIND_BOOL: return x.truth ? "true" : "false";
    case LKS_KIND_INTEGER: return lks_dim_text(e->arena, x.size);
    case LKS_KIND_FLOAT: return float_text(e, x.number);
    case LKS_KIND_QUANTITY: return "a run-time number";
    case LKS_KIND_STRING: return x.text;
    case LKS_KIND_DTYPE: return lks_dtype_text(x.dtype);
    case LKS_KIND_LIST: return list_text(e, x.list);
    case LKS_KIND_SET: return "a gradient set";
    case LKS_KIND_TENSOR: return lks_type_of(e, x.value);
    case LKS_KIND_VARIABLE: return e->module->variables.items[x.index].name;
    case LKS_KIND_SPARSE: return "a sparse input";
    case LKS_KIND_TEXT: return "a str input";
    case LKS_KIND_FUNCTION: return x.function->name;
    default: return x.unit->source->path;
    }
}

const char *lks_describe(lks_elaborator *e, lks_object x) {
    const char *text = lks_object_text(e, x);
    switch (x.kind) {
    case LKS_KIND_STRING: return lks_format(e->arena, "the string \"%.*s\"", DESCRIBED_LENGTH, text);
    case LKS_KIND_DTYPE: return lks_format(e->arena, "the type %s", text);
    case LKS_KIND_LIST: return lks_format(e->arena, "the list %s", text);
    case LKS_KIND_SET: return lks_format(e->arena, "a gradient set of %d", x.list.count);
    case LKS_KIND_TENSOR: return lks_format(e->arena, "a run-time %s", text);
    case LKS_KIND_VARIABLE: return lks_format(e->arena, "the variable `%s`", text);
    case LKS_KIND_FUNCTION: return lks_format(e->arena, "the function `%s`", text);
    case LKS_KIND_MODULE: return lks_format(e->arena, "the module %s", text);
    default: return text;
    }
}

static void require(lks_elaborator *e, bool holds, lks_object x, const char *what, const char *wanted) {
    if (!holds) lks_reject(e, "%s must be %s, not %s", what, wanted, lks_describe(e, x));
}

bool lks_to_bool(lks_elaborator *e, lks_object x, const char *what) {
    require(e, x.kind == LKS_KIND_BOOL, x, what, "true or false");
    return x.truth;
}

lks_dim lks_to_size(lks_elaborator *e, lks_object x, const char *what) {
    /* So that i32(0.75 * WIDTH) is a size. */
    if (x.kind == LKS_KIND_TENSOR && lks_made_by(x.value, LKS_OP_CONSTANT) && x.value->type.rank == 0 &&
        lks_is_integer(x.value->type.dtype))
        x = lks_of_integer(lks_get_integer(x.value->type.dtype, x.value->node->attrs.data, 0));
    if (x.kind == LKS_KIND_FLOAT)
        lks_reject(e, "%s must be an integer, not %s; divide with `//`, or round down with i32(...)", what,
                   lks_describe(e, x));
    require(e, x.kind == LKS_KIND_INTEGER, x, what, "a compile-time integer, or of the form a * batch + b");
    const int64_t most = LKS_MAX_ELEMENTS;
    require(e, x.size.offset <= most && x.size.offset >= -most && x.size.scale <= most && x.size.scale >= -most, x,
            what, "at most 2^40");
    return x.size;
}

int64_t lks_to_integer(lks_elaborator *e, lks_object x, const char *what) {
    const bool constant = x.kind == LKS_KIND_TENSOR && lks_made_by(x.value, LKS_OP_CONSTANT);
    require(e, lks_is_known_number(x) || constant, x, what, "a compile-time integer");
    return lks_to_size(e, x, what).offset;
}

int64_t lks_to_positive(lks_elaborator *e, lks_object x, const char *what) {
    const int64_t integer = lks_to_integer(e, x, what);
    require(e, integer > 0, x, what, "at least 1");
    require(e, integer <= INT32_MAX, x, what, "below 2^31");
    return integer;
}

const char *lks_to_string(lks_elaborator *e, lks_object x, const char *what) {
    require(e, x.kind == LKS_KIND_STRING, x, what, "a string");
    return x.text;
}

lks_dtype lks_to_dtype(lks_elaborator *e, lks_object x, const char *what) {
    require(e, x.kind == LKS_KIND_DTYPE, x, what, "one of bool, u8, i32, i64, f16, bf16, f32 and f64");
    return x.dtype;
}

lks_list lks_to_list(lks_elaborator *e, lks_object x, const char *what) {
    require(e, x.kind == LKS_KIND_LIST, x, what, "a list");
    return x.list;
}

lks_list lks_one_or_many(lks_elaborator *e, lks_object x) {
    return x.kind == LKS_KIND_LIST ? x.list : lks_of_list(e, &x, 1).list;
}

int lks_to_axis(lks_elaborator *e, lks_object x, const lks_type *type, int extra) {
    const int64_t axis = lks_to_integer(e, x, "an axis");
    const int rank = type->rank + extra;
    if (rank == 0) lks_reject(e, "%s is a scalar, so it has no axis %" PRId64, lks_type_text(e->arena, type), axis);
    if (axis < -rank || axis >= rank)
        lks_reject(e, "%s has no axis %" PRId64 "; give one from %d to %d", lks_type_text(e->arena, type), axis, -rank,
                   rank - 1);
    return (int)(axis < 0 ? axis + rank : axis);
}

lks_type lks_to_shape(lks_elaborator *e, lks_object x, lks_dtype dtype) {
    const lks_list sizes = lks_one_or_many(e, x);
    if (sizes.count > LKS_MAX_RANK) lks_reject(e, "a tensor has at most %d axes; merge some", LKS_MAX_RANK);
    lks_type type = {.dtype = dtype, .rank = sizes.count};
    double count = 1;
    for (int i = 0; i < sizes.count; i++) {
        const lks_dim dim = lks_to_size(e, sizes.items[i], "a size");
        require(e, dim.symbol ? dim.scale > 0 : dim.offset >= 0, sizes.items[i], "a size", "0 or more");
        count *= fmax((double)dim.scale + fabs((double)dim.offset), 1);
        type.dims[i] = dim;
    }
    if (count > (double)LKS_MAX_ELEMENTS)
        lks_reject(e, "%s has more than 2^40 elements; make it smaller", lks_type_text(e->arena, &type));
    return type;
}
