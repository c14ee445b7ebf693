/* The graph's elementwise ops, spelled out in primitive expressions. */
#ifndef LKS_BACKENDS_KERNEL_ARITHMETIC_H
#define LKS_BACKENDS_KERNEL_ARITHMETIC_H

#include "backends/kernel/expr.h"
#include "ir/op.h"

/* Any elementwise op but `cast`. A half type is computed in f32, and rounded after each op. */
lks_expr lks_apply(lks_exprs *pool, lks_op op, const lks_expr *operands);
/* The same for an op that has its `flag`, on a GPU. */
lks_expr lks_apply_estimated(lks_exprs *pool, lks_op op, const lks_expr *operands);
/* As the `cast` op converts. */
lks_expr lks_cast_expr(lks_exprs *pool, lks_expr x, lks_dtype dtype);
/* `x`, but in exact mode with the one NaN of passes/lower/settle_nans.c for any other. */
lks_expr lks_settled(lks_exprs *pool, lks_expr x);
/* One element in memory, as a constant. */
lks_expr lks_literal(lks_exprs *pool, lks_dtype dtype, const void *element);
lks_expr lks_number_expr(lks_exprs *pool, lks_dtype dtype, double number);

/* functions.c: the op table's math functions, and `pow`, of f32 or f64. `y` is NULL for an op of one operand. */
lks_expr lks_apply_math(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y);
/* The same by a GPU's special function unit, within 2^-16, for the f32 ops that can have a `flag`. */
lks_expr lks_estimate_math(lks_exprs *pool, lks_op op, lks_expr x, lks_expr y);

/* random.c: the `uniform` op's element at `position`. */
lks_expr lks_uniform_at(lks_exprs *pool, lks_expr key, lks_expr tick, lks_expr position);

#endif
