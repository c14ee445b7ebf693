#include "support/type.h"

#include "support/text.h"

#include <inttypes.h>

bool lks_dim_equal(lks_dim a, lks_dim b) {
    return a.symbol == b.symbol && a.scale == b.scale && a.offset == b.offset;
}

static bool settle(lks_dim dim, lks_dim *result) {
    if (dim.scale == 0 && dim.symbol >= LKS_FLAT) dim = (lks_dim){LKS_BATCH, dim.offset, 0};
    if (dim.scale == 0) dim.symbol = LKS_FIXED;
    *result = dim;
    return true;
}

bool lks_dim_add(lks_dim a, lks_dim b, lks_dim *sum) {
    if (a.symbol && b.symbol && a.symbol != b.symbol) return false;
    /* The offset of a flat size is one for each row. */
    if ((a.symbol >= LKS_FLAT || b.symbol >= LKS_FLAT) && a.symbol != b.symbol && (a.symbol ? b : a).offset != 0)
        return false;
    lks_dim dim = {.symbol = a.symbol ? a.symbol : b.symbol};
    return !__builtin_add_overflow(a.scale, b.scale, &dim.scale) &&
           !__builtin_add_overflow(a.offset, b.offset, &dim.offset) && settle(dim, sum);
}

bool lks_dim_multiply(lks_dim a, lks_dim b, lks_dim *product) {
    if (a.symbol && b.symbol) return false;
    lks_dim dim = a.symbol ? a : b;
    const int64_t factor = a.symbol ? b.offset : a.offset;
    return !__builtin_mul_overflow(dim.scale, factor, &dim.scale) &&
           !__builtin_mul_overflow(dim.offset, factor, &dim.offset) && settle(dim, product);
}

int64_t lks_dim_size(lks_dim dim, const lks_sizes *sizes) {
    int64_t size = 0;
    if (dim.symbol >= LKS_FLAT) {
        dim.symbol -= LKS_FLAT - LKS_NAMED;
        return __builtin_mul_overflow(lks_dim_size(dim, sizes), sizes->of[LKS_BATCH], &size) ? INT64_MAX : size;
    }
    if (dim.symbol && __builtin_mul_overflow(dim.scale, sizes->of[dim.symbol], &size)) return INT64_MAX;
    if (__builtin_add_overflow(size, dim.offset, &size)) return INT64_MAX;
    return size < 0 ? 0 : size;
}

bool lks_same_shape(const lks_type *a, const lks_type *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (!lks_dim_equal(a->dims[i], b->dims[i])) return false;
    return true;
}

bool lks_same_type(const lks_type *a, const lks_type *b) {
    return a->dtype == b->dtype && lks_same_shape(a, b);
}

/* Scattered, so that no two symbols keep a distance from one point to the next. */
static uint64_t symbol_at(lks_symbol symbol, uint64_t point) {
    const uint64_t mixed = (point * LKS_SYMBOL_COUNT + symbol) * UINT64_C(0x9E3779B97F4A7C15);
    return mixed ^ mixed >> 29;
}

/* The element count is a polynomial in the symbols; this is its value, modulo 2^64, at one point. */
static uint64_t count_at(const lks_type *type, uint64_t point) {
    uint64_t count = 1;
    for (int i = 0; i < type->rank; i++) {
        const lks_dim dim = type->dims[i];
        const bool flat = dim.symbol >= LKS_FLAT;
        const lks_symbol symbol = flat ? dim.symbol - (LKS_FLAT - LKS_NAMED) : dim.symbol;
        count *= (uint64_t)dim.scale * symbol_at(symbol, point) + (uint64_t)dim.offset;
        if (flat) count *= symbol_at(LKS_BATCH, point);
    }
    return count;
}

bool lks_same_count(const lks_type *a, const lks_type *b) {
    for (uint64_t point = 0; point <= LKS_MAX_RANK; point++)
        if (count_at(a, point) != count_at(b, point)) return false;
    return true;
}

int lks_find_axis(const lks_type *type, lks_symbol symbol) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].symbol == symbol) return i;
    return -1;
}

bool lks_is_fixed(const lks_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].symbol) return false;
    return true;
}

bool lks_has_named_size(const lks_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (lks_is_named(type->dims[i].symbol)) return true;
    return false;
}

static int64_t times_elements(int64_t count, const lks_type *type, const lks_sizes *sizes) {
    for (int i = 0; i < type->rank; i++)
        if (__builtin_mul_overflow(count, lks_dim_size(type->dims[i], sizes), &count)) count = INT64_MAX;
    return count;
}

int64_t lks_element_count(const lks_type *type, const lks_sizes *sizes) {
    return times_elements(1, type, sizes);
}

int64_t lks_byte_count(const lks_type *type, const lks_sizes *sizes) {
    return times_elements((int64_t)lks_dtype_bytes(type->dtype), type, sizes);
}

lks_type lks_with_dtype(lks_type type, lks_dtype dtype) {
    type.dtype = dtype;
    return type;
}

lks_type lks_with_dim(lks_type type, int axis, lks_dim dim) {
    type.dims[axis] = dim;
    return type;
}

lks_type lks_resolve_named(lks_type type, const lks_named_sizes *named) {
    const lks_sizes sizes = lks_with_named((lks_sizes){0}, named);
    for (int i = 0; i < type.rank; i++)
        if (lks_is_named(type.dims[i].symbol)) type.dims[i] = lks_fixed(lks_dim_size(type.dims[i], &sizes));
    return type;
}

lks_type lks_insert_axis(lks_type type, int axis, lks_dim dim) {
    if (type.rank < 0 || type.rank == LKS_MAX_RANK) return (lks_type){.dtype = type.dtype, .rank = -1};
    for (int i = type.rank++; i > axis; i--) type.dims[i] = type.dims[i - 1];
    type.dims[axis] = dim;
    return type;
}

lks_type lks_remove_axis(lks_type type, int axis) {
    for (int i = axis + 1; i < type.rank; i++) type.dims[i - 1] = type.dims[i];
    type.dims[--type.rank] = lks_fixed(0);
    return type;
}

const char *lks_symbol_text(lks_symbol symbol) {
    static const char *const texts[LKS_SYMBOL_COUNT] = {"",       "batch", "local_batch", "trips", "entries",
                                                        "margin", "size0", "size1",       "size2", "size3",
                                                        "flat0",  "flat1", "flat2",       "flat3"};
    return texts[symbol];
}

char *lks_dim_text_with(lks_arena *arena, lks_dim dim, lks_size_names names) {
    if (!dim.symbol) return lks_format(arena, "%" PRId64, dim.offset);
    lks_text text = {.arena = arena};
    if (dim.scale != 1) lks_append(&text, "%" PRId64 " * ", dim.scale);
    const char *name = lks_is_named(dim.symbol) ? names.of[dim.symbol - LKS_NAMED] : NULL;
    lks_append(&text, "%s", name ? name : lks_symbol_text(dim.symbol));
    if (dim.offset > 0) lks_append(&text, " + %" PRId64, dim.offset);
    if (dim.offset < 0) lks_append(&text, " - %" PRIu64, -(uint64_t)dim.offset);
    return text.chars;
}

char *lks_type_text_with(lks_arena *arena, const lks_type *type, lks_size_names names) {
    lks_text text = {.arena = arena};
    lks_append(&text, "%s", lks_dtype_text(type->dtype));
    for (int i = 0; i < type->rank; i++)
        lks_append(&text, "%s%s", i ? ", " : "[", lks_dim_text_with(arena, type->dims[i], names));
    if (type->rank > 0) lks_append(&text, "]");
    return text.chars;
}

char *lks_dim_text(lks_arena *arena, lks_dim dim) {
    return lks_dim_text_with(arena, dim, (lks_size_names){0});
}

char *lks_type_text(lks_arena *arena, const lks_type *type) {
    return lks_type_text_with(arena, type, (lks_size_names){0});
}

int64_t lks_first_row(int64_t batch, int replicas, int replica) {
    const int64_t longer = batch % replicas;
    return replica * (batch / replicas) + (replica < longer ? replica : longer);
}

int64_t lks_row_count(int64_t batch, int replicas, int replica) {
    return batch / replicas + (replica < batch % replicas);
}

bool lks_is_single(const lks_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].symbol || type->dims[i].offset != 1) return false;
    return true;
}
