/* Tensor types. A dimension is fixed, or affine in one size that is known only when the step runs. */
#ifndef LKS_SUPPORT_TYPE_H
#define LKS_SUPPORT_TYPE_H

#include "support/arena.h"
#include "support/dtype.h"
#include "support/limits.h"

/* NOLINTNEXTLINE(cert-int09-c,readability-enum-initial-value): it ends in two runs */
typedef enum lks_symbol {
    LKS_FIXED,
    LKS_BATCH,       /* rows in the whole call, at least 1 */
    LKS_LOCAL_BATCH, /* this replica's rows, perhaps 0 */
    LKS_TRIPS,       /* room on the tapes of loops of unknown length; only ever a first axis. See LKS_CHECK_TRIPS */
    LKS_ENTRIES,     /* the non-zeros of a sparse input; has no value, and only the sparse ops and `take` read them */
    /* In a `for` with a step: min(0, end - counter - step), so margin + step is the length of this trip's block. It is
     * 0 in every capacity. */
    LKS_MARGIN,
    LKS_NAMED, /* the named dimensions that vary: each is at least 1, and the same on every replica */
    LKS_LAST_NAMED = LKS_NAMED + LKS_MAX_NAMED - 1,
    LKS_FLAT, /* for each of those: `batch` times the size. None is left after the `unflatten` pass */
    LKS_LAST_FLAT = LKS_FLAT + LKS_MAX_NAMED - 1,
    LKS_SYMBOL_COUNT
} lks_symbol;

/* max(scale * symbol + offset, 0). `scale` is 0 exactly when `symbol` is LKS_FIXED. */
typedef struct lks_dim {
    lks_symbol symbol;
    int64_t scale, offset;
} lks_dim;

typedef struct lks_type {
    lks_dtype dtype;
    int rank;
    lks_dim dims[LKS_MAX_RANK];
} lks_type;

typedef enum lks_layout { LKS_DENSE, LKS_RAGGED, LKS_SPARSE } lks_layout;

/* A value for each symbol: the sizes of one call, or the capacities that buffers are planned for. */
typedef struct lks_sizes {
    int64_t of[LKS_SYMBOL_COUNT];
} lks_sizes;

/* The same for the symbols from LKS_NAMED on. */
typedef struct lks_named_sizes {
    int64_t of[LKS_MAX_NAMED];
} lks_named_sizes;

static inline int64_t lks_divide_up(int64_t x, int64_t unit) {
    return (x + unit - 1) / unit;
}
/* On one device. */
static inline lks_sizes lks_batch_sizes(int64_t batch) {
    return (lks_sizes){.of = {[LKS_BATCH] = batch, [LKS_LOCAL_BATCH] = batch}};
}
static inline lks_sizes lks_with_named(lks_sizes sizes, const lks_named_sizes *named) {
    for (int i = 0; i < LKS_MAX_NAMED; i++) sizes.of[LKS_NAMED + i] = named->of[i];
    return sizes;
}
/* For a guess, or a bound: every named size is `size`. */
static inline lks_sizes lks_with_all_named(lks_sizes sizes, int64_t size) {
    for (int i = 0; i < LKS_MAX_NAMED; i++) sizes.of[LKS_NAMED + i] = size;
    return sizes;
}
static inline bool lks_is_named(lks_symbol symbol) {
    return symbol >= LKS_NAMED && symbol <= LKS_LAST_NAMED;
}
static inline bool lks_counts_rows(lks_symbol symbol) {
    return symbol == LKS_BATCH || symbol == LKS_LOCAL_BATCH;
}
static inline lks_dim lks_fixed(int64_t size) {
    return (lks_dim){.offset = size};
}
static inline lks_dim lks_symbolic(lks_symbol symbol) {
    return (lks_dim){.symbol = symbol, .scale = 1};
}
static inline bool lks_dim_is(lks_dim dim, int64_t size) {
    return dim.symbol == LKS_FIXED && dim.offset == size;
}
static inline lks_type lks_scalar_type(lks_dtype dtype) {
    return (lks_type){.dtype = dtype};
}

bool lks_dim_equal(lks_dim a, lks_dim b);
/* These give false if the result is not affine in one symbol, or overflows. */
bool lks_dim_add(lks_dim a, lks_dim b, lks_dim *sum);
bool lks_dim_multiply(lks_dim a, lks_dim b, lks_dim *product);
int64_t lks_dim_size(lks_dim dim, const lks_sizes *sizes);

bool lks_same_shape(const lks_type *a, const lks_type *b);
bool lks_same_type(const lks_type *a, const lks_type *b);
/* Whether they hold as many elements for every value of the symbols. */
bool lks_same_count(const lks_type *a, const lks_type *b);
/* The first axis that depends on `symbol`, or -1. */
int lks_find_axis(const lks_type *type, lks_symbol symbol);
bool lks_is_fixed(const lks_type *type);
bool lks_has_named_size(const lks_type *type);
/* Whether it always has one element. */
bool lks_is_single(const lks_type *type);
/* Saturates at INT64_MAX. `sizes` may be NULL for a fixed type. */
int64_t lks_element_count(const lks_type *type, const lks_sizes *sizes);
int64_t lks_byte_count(const lks_type *type, const lks_sizes *sizes);

lks_type lks_with_dtype(lks_type type, lks_dtype dtype);
lks_type lks_with_dim(lks_type type, int axis, lks_dim dim);
/* With numbers for its named sizes. */
lks_type lks_resolve_named(lks_type type, const lks_named_sizes *named);
/* Past LKS_MAX_RANK the result is marked by a rank of -1, which the builder refuses. */
lks_type lks_insert_axis(lks_type type, int axis, lks_dim dim);
lks_type lks_remove_axis(lks_type type, int axis);

/* "2 * batch - 1" and "f32[batch, 100]". */
const char *lks_symbol_text(lks_symbol symbol);
char *lks_dim_text(lks_arena *arena, lks_dim dim);
char *lks_type_text(lks_arena *arena, const lks_type *type);
/* The same with the program's own names for its named sizes. One that is NULL is "size0" and so on. */
typedef struct lks_size_names {
    const char *of[LKS_MAX_NAMED];
} lks_size_names;
char *lks_dim_text_with(lks_arena *arena, lks_dim dim, lks_size_names names);
char *lks_type_text_with(lks_arena *arena, const lks_type *type, lks_size_names names);

/* The rows that a replica holds: the first `batch % replicas` replicas have one more than the others. */
int64_t lks_first_row(int64_t batch, int replicas, int replica);
int64_t lks_row_count(int64_t batch, int replicas, int replica);

#endif
