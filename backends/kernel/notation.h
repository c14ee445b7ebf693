/* Shorthand for the files that write formulas. Each macro expects `pool` in scope. */
#ifndef LKS_BACKENDS_KERNEL_NOTATION_H
#define LKS_BACKENDS_KERNEL_NOTATION_H

#include "backends/kernel/expr.h"

#define UNARY(op, x) lks_calc(pool, LKS_EXPR_##op, (x), NULL, NULL)
#define BINARY(op, x, y) lks_calc(pool, LKS_EXPR_##op, (x), (y), NULL)
#define FMA(x, y, z) lks_calc(pool, LKS_EXPR_FMA, (x), (y), (z))
#define WHERE(condition, x, y) lks_calc(pool, LKS_EXPR_WHERE, (condition), (x), (y))
#define CAST(x, dtype) lks_retype(pool, LKS_EXPR_CAST, (x), LKS_##dtype)
#define BITS(x, dtype) lks_retype(pool, LKS_EXPR_BITS, (x), LKS_##dtype)
#define I32(number) lks_int(pool, LKS_I32, (number))
#define I64(number) lks_int(pool, LKS_I64, (number))
#define F32(number) lks_real(pool, LKS_F32, (number))
#define F64(number) lks_real(pool, LKS_F64, (number))

#endif
