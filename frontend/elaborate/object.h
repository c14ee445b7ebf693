/* What an expression stands for while a program is elaborated: a compile-time value, or part of the graph. */
#ifndef LKS_FRONTEND_ELABORATE_OBJECT_H
#define LKS_FRONTEND_ELABORATE_OBJECT_H

#include "frontend/syntax/syntax.h"

typedef struct lks_elaborator lks_elaborator;
typedef struct lks_object lks_object;

typedef enum lks_kind {
    LKS_KIND_NONE,
    LKS_KIND_BOOL,
    LKS_KIND_INTEGER, /* `size`, which may be affine in batch */
    LKS_KIND_FLOAT,
    LKS_KIND_QUANTITY, /* such as 1 / batch: an i64 or f64 `value` that takes the type of the tensor it meets */
    LKS_KIND_STRING,
    LKS_KIND_DTYPE,
    LKS_KIND_LIST,
    LKS_KIND_SET, /* a gradient set: `list` holds pairs of a variable and a tensor, in the variables' order */
    LKS_KIND_TENSOR,
    LKS_KIND_VARIABLE, /* `index`; each mention of it is a new read */
    LKS_KIND_SPARSE,   /* `index` of an input */
    LKS_KIND_TEXT,     /* likewise */
    LKS_KIND_FUNCTION,
    LKS_KIND_MODULE
} lks_kind;

typedef struct lks_list {
    const lks_object *items;
    int count;
    int depth, total; /* with the lists inside it; both are bounded, and so is every walk over it */
} lks_list;

struct lks_object {
    lks_kind kind;
    union {
        bool truth;
        lks_dim size;
        double number;
        const char *text;
        lks_dtype dtype;
        lks_list list;
        lks_value *value;
        int index;
        const lks_function *function;
        lks_unit *unit;
    };
};

typedef LKS_LIST(lks_object) lks_objects;

static inline lks_object lks_none(void) {
    return (lks_object){.kind = LKS_KIND_NONE};
}
static inline lks_object lks_of_bool(bool truth) {
    return (lks_object){.kind = LKS_KIND_BOOL, .truth = truth};
}
static inline lks_object lks_of_size(lks_dim size) {
    return (lks_object){.kind = LKS_KIND_INTEGER, .size = size};
}
static inline lks_object lks_of_integer(int64_t integer) {
    return lks_of_size(lks_fixed(integer));
}
static inline lks_object lks_of_float(double number) {
    return (lks_object){.kind = LKS_KIND_FLOAT, .number = number};
}
static inline lks_object lks_of_tensor(lks_value *value) {
    return (lks_object){.kind = LKS_KIND_TENSOR, .value = value};
}
static inline lks_object lks_of_variable(int index) {
    return (lks_object){.kind = LKS_KIND_VARIABLE, .index = index};
}
static inline lks_object lks_of_dtype(lks_dtype dtype) {
    return (lks_object){.kind = LKS_KIND_DTYPE, .dtype = dtype};
}
/* These copy what they are given. */
lks_object lks_of_string(lks_elaborator *e, const char *text);
lks_object lks_of_list(lks_elaborator *e, const lks_object *items, int count);
lks_object lks_of_values(lks_elaborator *e, lks_value *const *values, int count);

static inline bool lks_has_items(lks_object x) {
    return x.kind == LKS_KIND_LIST || x.kind == LKS_KIND_SET;
}
static inline bool lks_is_number(lks_object x) {
    return x.kind == LKS_KIND_INTEGER || x.kind == LKS_KIND_FLOAT || x.kind == LKS_KIND_QUANTITY;
}
static inline bool lks_is_fraction(lks_object x) {
    return x.kind == LKS_KIND_FLOAT || (x.kind == LKS_KIND_QUANTITY && lks_is_float(x.value->type.dtype));
}
static inline bool lks_is_known_integer(lks_object x) {
    return x.kind == LKS_KIND_INTEGER && !x.size.symbol;
}
static inline bool lks_is_known_number(lks_object x) {
    return lks_is_known_integer(x) || x.kind == LKS_KIND_FLOAT;
}
static inline double lks_known_number(lks_object x) {
    return x.kind == LKS_KIND_FLOAT ? x.number : (double)x.size.offset;
}
/* Whether nothing in it belongs to a step. */
bool lks_is_known(lks_object x);
/* Equal compile-time values, or the very same run-time one. */
bool lks_identical(lks_elaborator *e, lks_object a, lks_object b);

/* As a program would write it, and as an error names it: `same` and `the string "same"`. */
const char *lks_object_text(lks_elaborator *e, lks_object x);
const char *lks_describe(lks_elaborator *e, lks_object x);
const char *lks_type_of(lks_elaborator *e, const lks_value *value);

/* Each raises "WHAT must be ..., not ..." unless the object fits. */
bool lks_to_bool(lks_elaborator *e, lks_object x, const char *what);
lks_dim lks_to_size(lks_elaborator *e, lks_object x, const char *what);
int64_t lks_to_integer(lks_elaborator *e, lks_object x, const char *what);
int64_t lks_to_positive(lks_elaborator *e, lks_object x, const char *what);
const char *lks_to_string(lks_elaborator *e, lks_object x, const char *what);
lks_dtype lks_to_dtype(lks_elaborator *e, lks_object x, const char *what);
lks_list lks_to_list(lks_elaborator *e, lks_object x, const char *what);
/* A negative axis counts from the end. `extra` is how many axes the result has beyond `type`'s. */
int lks_to_axis(lks_elaborator *e, lks_object x, const lks_type *type, int extra);
/* A list of sizes, or one size. */
lks_type lks_to_shape(lks_elaborator *e, lks_object x, lks_dtype dtype);
/* A list as itself, and anything else as a list of one. */
lks_list lks_one_or_many(lks_elaborator *e, lks_object x);

#endif
