/* Takes an object as a size, an axis, a shape and so on, or says why it is none. */
#include "frontend/elaborate/elaborator.h"
#include "frontend/elaborate/named_sizes.h"

#include <inttypes.h>
#include <math.h>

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
    lks_specialise_for(e, x);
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
