/* Scalar expressions: what a kernel computes at one point of its loops. Equal expressions are one object, so a code
 * generator evaluates each once. They are pure and exact: nothing is reassociated, and only FMA may be contracted.
 * In exact mode it must be. */
#ifndef LKS_BACKENDS_KERNEL_EXPR_H
#define LKS_BACKENDS_KERNEL_EXPR_H

#include "executable/thread.h"
#include "support/map.h"
#include "support/type.h"

typedef enum lks_expr_op {
#define LKS_PRIMITIVE(id, ...) LKS_EXPR_##id,
#include "backends/kernel/primitives.def"
} lks_expr_op;

typedef enum lks_primitive_class {
    LKS_PRIMITIVE_LEAF,
    LKS_PRIMITIVE_MEMORY,
    LKS_PRIMITIVE_INDEXING, /* index.h makes these */
    LKS_PRIMITIVE_CONVERSION,
    LKS_PRIMITIVE_LIBRARY,
    LKS_PRIMITIVE_ARITHMETIC,
    LKS_PRIMITIVE_COMPARISON
} lks_primitive_class;

/* On a CPU. What memory or a library takes comes on top. */
typedef enum lks_primitive_cost { LKS_COST_FREE, LKS_COST_CHEAP, LKS_COST_SLOW } lks_primitive_cost;

typedef struct lks_primitive {
    const char *text;
    int arity;
    lks_primitive_class primitive_class;
    lks_primitive_cost cost;
} lks_primitive;

extern const lks_primitive lks_primitives[]; /* by lks_expr_op */

static inline lks_primitive_class lks_class_of(lks_expr_op op) {
    return lks_primitives[op].primitive_class;
}

typedef enum lks_math_function {
#define LKS_FUNCTION_ID(name) LKS_FUNCTION_##name,
    LKS_FUNCTIONS(LKS_FUNCTION_ID)
#undef LKS_FUNCTION_ID
} lks_math_function;

#define LKS_ESTIMATES(X) X(power_of_2) X(reciprocal) X(quotient) X(root) X(inverse_root)
typedef enum lks_estimate {
#define LKS_ESTIMATE_ID(name) LKS_ESTIMATE_##name,
    LKS_ESTIMATES(LKS_ESTIMATE_ID)
#undef LKS_ESTIMATE_ID
} lks_estimate;

enum { LKS_MAX_AXES = 30 };
#define LKS_AXIS_BIT(axis) (UINT32_C(1) << (axis))
#define LKS_RUNNING_BIT LKS_AXIS_BIT(LKS_MAX_AXES) /* it changes with every step of a sweep */
#define LKS_UNBOUNDED (INT64_C(1) << 60)

typedef const struct lks_expr_node *lks_expr;

struct lks_expr_node {
    lks_expr_op op;
    lks_dtype dtype;
    int count, id;
    int64_t number;
    const lks_expr *args;
    const int64_t *factors;
    int64_t low, high; /* the range of an index; ±LKS_UNBOUNDED for anything else */
    uint32_t axes;     /* those that it depends on */
    int sweeps;        /* how many must have ended before it is known */
    bool reads;        /* it depends on data, so its range holds only where its guard does */
};

/* Starts as {.known.arena = ...}. */
typedef struct lks_exprs {
    bool exact; /* every back end must give each expression the same bits */
    bool for_gpu;
    lks_map known;
    int count;
} lks_exprs;

typedef LKS_LIST(lks_expr) lks_expr_list;

/* The one copy of `shape`, whose `axes` and `sweeps` need only say what its arguments don't. */
lks_expr lks_intern(lks_exprs *pool, struct lks_expr_node shape);

lks_expr lks_int(lks_exprs *pool, lks_dtype dtype, int64_t number);
lks_expr lks_real(lks_exprs *pool, lks_dtype dtype, double number);
double lks_real_of(lks_expr constant);
static inline bool lks_is_int(lks_expr x, int64_t number) {
    return x->op == LKS_EXPR_CONSTANT && x->number == number;
}

/* Whether it works on data, and is no leaf, load or index. */
static inline bool lks_is_computed(lks_expr x) {
    return lks_class_of(x->op) > LKS_PRIMITIVE_INDEXING;
}

/* Arithmetic or a comparison; unused arguments are NULL. Folds what is known of conditions. */
lks_expr lks_calc(lks_exprs *pool, lks_expr_op op, lks_expr x, lks_expr y, lks_expr z);
/* CAST or BITS. */
lks_expr lks_retype(lks_exprs *pool, lks_expr_op op, lks_expr x, lks_dtype dtype);
lks_expr lks_not(lks_exprs *pool, lks_expr condition);
lks_expr lks_call_function(lks_exprs *pool, lks_math_function function, lks_expr wanted, lks_expr x, lks_expr y);
/* Arithmetic on unknown operands, in no pool: for a generator that has their values, and needs only the spelling. */
lks_expr lks_pattern(lks_arena *arena, lks_expr_op op, lks_dtype dtype);

/* Appends what `root` needs, each after its arguments, but nothing that is marked in `seen`, by id. */
void lks_collect(lks_arena *arena, lks_expr root, bool *seen, lks_expr_list *list);
/* The same list for one root, which is its last item. */
lks_expr_list lks_parts_of(const lks_exprs *pool, lks_expr root);

/* The name that code calls it by. */
const char *lks_function_text(const lks_exprs *pool, lks_math_function function);

#endif
