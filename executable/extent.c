#include "executable/extent.h"

#include <string.h>

bool lks_is_compact(const lks_type *type) {
    bool leading = true;
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i].symbol && !leading) return false;
        leading &= lks_dim_is(type->dims[i], 1);
    }
    return true;
}

int64_t lks_extent(const lks_type *type, const lks_sizes *sizes, const lks_sizes *capacity) {
    int64_t span = 1;
    for (int i = 0; i < type->rank; i++) span *= lks_dim_size(type->dims[i], span == 1 ? sizes : capacity);
    return span;
}

int64_t lks_extent_bytes(const lks_type *type, const lks_sizes *sizes, const lks_sizes *capacity) {
    return lks_extent(type, sizes, capacity) * (int64_t)lks_dtype_bytes(type->dtype);
}

/* The bytes from one gap to the next. */
static int64_t run_bytes(const lks_type *type, const lks_sizes *sizes, const lks_sizes *capacity) {
    int64_t bytes = (int64_t)lks_dtype_bytes(type->dtype);
    for (int i = type->rank; i-- > 0;) {
        bytes *= lks_dim_size(type->dims[i], sizes);
        if (lks_dim_size(type->dims[i], sizes) != lks_dim_size(type->dims[i], capacity)) break;
    }
    return bytes;
}

/* Where a byte of the compact form lies among the gaps. */
static int64_t place_of(int64_t at, const lks_type *type, const lks_sizes *sizes, const lks_sizes *capacity) {
    int64_t stride = (int64_t)lks_dtype_bytes(type->dtype), place = at % stride;
    at /= stride;
    for (int i = type->rank; i-- > 0;) {
        place += at % lks_dim_size(type->dims[i], sizes) * stride;
        at /= lks_dim_size(type->dims[i], sizes);
        stride *= lks_dim_size(type->dims[i], capacity);
    }
    return place;
}

void lks_copy_part_compactly(char *to, const char *from, const lks_type *type, const lks_sizes *sizes,
                             const lks_sizes *capacity, int64_t begin, int64_t end) {
    const int64_t run = run_bytes(type, sizes, capacity);
    for (int64_t at = begin, next = 0; at < end; at = next) {
        next = (at / run + 1) * run;
        memcpy(to + at, from + place_of(at, type, sizes, capacity), (size_t)((next < end ? next : end) - at));
    }
}

void lks_copy_with_gaps(char *to, const char *from, const lks_type *type, const lks_sizes *sizes,
                        const lks_sizes *capacity) {
    const int64_t run = run_bytes(type, sizes, capacity), end = lks_byte_count(type, sizes);
    for (int64_t at = 0; at < end; at += run) memcpy(to + place_of(at, type, sizes, capacity), from + at, (size_t)run);
}

void lks_copy_compactly(char *to, const char *from, const lks_type *type, const lks_sizes *sizes,
                        const lks_sizes *capacity) {
    lks_copy_part_compactly(to, from, type, sizes, capacity, 0, lks_byte_count(type, sizes));
}
