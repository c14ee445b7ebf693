/* What the op table, ops.def, says of each op, and the attributes that an op can carry. */
#ifndef LKS_IR_OP_H
#define LKS_IR_OP_H

#include "executable/check.h"
#include "executable/convolution.h"

typedef enum lks_op {
#define LKS_OP(id, ...) LKS_OP_##id,
#include "ir/ops.def"
    LKS_OP_COUNT
} lks_op;

/* An enum for each group of the table, as in `switch ((lks_view_op)op) { case LKS_OP_SLICE: ...`. An op of the group
 * that has no case fails the build, with or without -Werror. An op of another group passes the switch by. */
#pragma GCC diagnostic error "-Wswitch"
#define LKS_GROUP(name, ...) typedef enum lks_##name##_op{__VA_ARGS__} lks_##name##_op;
#define LKS_OP(id, ...) LKS_RULE_FOR_##id = LKS_OP_##id,
#include "ir/ops.def"

typedef enum lks_op_class {
    LKS_CLASS_SOURCE,
    LKS_CLASS_VARIABLE,
    LKS_CLASS_DERIVATIVE,
    LKS_CLASS_ELEMENTWISE,
    LKS_CLASS_VIEW,
    LKS_CLASS_SCATTER,
    LKS_CLASS_REDUCTION,
    LKS_CLASS_SEQUENCE,
    LKS_CLASS_TRANSFORM,
    LKS_CLASS_CONTRACTION,
    LKS_CLASS_SPARSE,
    LKS_CLASS_NORM,
    LKS_CLASS_COLLECTIVE,
    LKS_CLASS_PLACEMENT,
    LKS_CLASS_CONTROL,
    LKS_CLASS_COMPOSITE
} lks_op_class;

/* The element types that an op's first operand may have. */
typedef enum lks_accepts {
    LKS_ACCEPTS_ANY,
    LKS_ACCEPTS_NUMBER,
    LKS_ACCEPTS_FLOAT,
    LKS_ACCEPTS_INTEGER,
    LKS_ACCEPTS_BOOLEAN
} lks_accepts;

/* What an op's row may say of it. An op with no trait is treated with care: it runs in f32 under mixed precision, is
 * computed once, and passes derivatives to all its operands. */
/* clang-format off */
#define LKS_TRAITS(X)                                                                                          \
    X(BUILTIN)          /* the language has it as a function of this name, with parameters (x) or (a, b) */    \
    X(IDENTITY)         /* it gives its first operand, and is there for an effect, so it is never folded */    \
    X(PREDICATE)        /* it gives bool from numbers */                                                       \
    X(ROUNDING)         /* it gives a whole number, so the language lets integers pass through it */           \
    X(COMMUTATIVE)      /* its operands may change places, even two zeros of unlike sign */                    \
    X(CHEAP)            /* about one instruction, so fusion may repeat it rather than store its result */      \
    X(TRANSCENDENTAL)   /* dozens of instructions, and within 4 ulp rather than exact */                       \
    X(HALF_EXACT)       /* it loses nothing in a half type, so under mixed precision it follows its operand */ \
    X(HALF_SAFE)        /* under mixed precision it may run in the half type, between two products */          \
    X(NO_GRADIENT)      /* no derivative passes through it */                                                  \
    X(GRADIENT_TO_LAST) /* derivatives pass through its last operand alone */
/* clang-format on */

typedef enum lks_trait {
#define LKS_TRAIT(id) LKS_TRAIT_##id,
    LKS_TRAITS(LKS_TRAIT)
#undef LKS_TRAIT
} lks_trait;

typedef struct lks_axes {
    int count;
    int at[LKS_MAX_RANK];
} lks_axes;

typedef struct lks_composite lks_composite;

/* LKS_ATTRIBUTE(id, field, C type, kind): printing, parsing and comparing attributes all go by this list. */
#define LKS_ATTRIBUTES(LKS_ATTRIBUTE)                     \
    LKS_ATTRIBUTE(TYPE, type, lks_type, TYPE)             \
    LKS_ATTRIBUTE(DTYPE, dtype, lks_dtype, DTYPE)         \
    LKS_ATTRIBUTE(INDEX, index, int, INT)                 \
    LKS_ATTRIBUTE(AXIS, axis, int, INT)                   \
    LKS_ATTRIBUTE(AXES, axes, lks_axes, AXES)             \
    LKS_ATTRIBUTE(OTHER_AXES, other_axes, lks_axes, AXES) \
    LKS_ATTRIBUTE(RANK, rank, int, INT)                   \
    LKS_ATTRIBUTE(START, start, lks_dim, DIM)             \
    LKS_ATTRIBUTE(SIZE, size, lks_dim, DIM)               \
    LKS_ATTRIBUTE(STEP, step, int64_t, INT64)             \
    LKS_ATTRIBUTE(DILATION, dilation, int64_t, INT64)     \
    LKS_ATTRIBUTE(WINDOW, window, lks_window, WINDOW)     \
    LKS_ATTRIBUTE(FLAG, flag, bool, BOOL)                 \
    LKS_ATTRIBUTE(CHECK, check, lks_check_kind, CHECK)    \
    LKS_ATTRIBUTE(REDUCTION, reduction, lks_op, OP)       \
    LKS_ATTRIBUTE(DATA, data, const void *, DATA)         \
    LKS_ATTRIBUTE(COMPOSITE, composite, const lks_composite *, COMPOSITE)

typedef enum lks_attribute {
#define LKS_ATTRIBUTE(id, ...) LKS_ATTRIBUTE_##id,
    LKS_ATTRIBUTES(LKS_ATTRIBUTE)
#undef LKS_ATTRIBUTE
        LKS_ATTRIBUTE_COUNT
} lks_attribute;

/* `reduction` is LKS_OP_SUM, LKS_OP_MAX or LKS_OP_MIN. `data` holds `type`'s elements, and outlives the graph. */
typedef struct lks_attrs {
#define LKS_ATTRIBUTE(id, field, c_type, kind) c_type field;
    LKS_ATTRIBUTES(LKS_ATTRIBUTE)
#undef LKS_ATTRIBUTE
} lks_attrs;

typedef struct lks_op_info {
    const char *text;
    int operand_count;
    lks_op_class op_class;
    lks_accepts accepts;
    unsigned attributes; /* a bit for each lks_attribute that it has */
    unsigned traits;     /* and for each lks_trait */
} lks_op_info;

extern const lks_op_info lks_ops[LKS_OP_COUNT];

static inline bool lks_op_has(lks_op op, lks_attribute attribute) {
    return (lks_ops[op].attributes >> attribute) & 1U;
}
static inline bool lks_op_is(lks_op op, lks_trait trait) {
    return (lks_ops[op].traits >> trait) & 1U;
}
bool lks_op_accepts(lks_op op, lks_dtype dtype);
/* Whether a derivative passes between the op's float results and its operand at `position`, if that is a float. */
bool lks_op_differentiable(lks_op op, int position);

/* first, first + 1, ..., end - 1. */
lks_axes lks_axis_range(int first, int end);
/* Where `axis` stands in `axes`, or -1. */
int lks_axes_find(const lks_axes *axes, int axis);
/* The axes below `rank` that are not in `axes`. */
lks_axes lks_other_axes(const lks_axes *axes, int rank);
/* The axes whose size is not 1. */
lks_axes lks_long_axes(const lks_type *type);
/* The type with only `axes`, in their order. */
lks_type lks_pick_axes(const lks_type *type, lks_axes axes);

#endif
