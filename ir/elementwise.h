/* What each elementwise op gives for one element. The interpreter and constant folding both go by it. */
#ifndef LKS_IR_ELEMENTWISE_H
#define LKS_IR_ELEMENTWISE_H

#include "ir/op.h"

/* For an op of one or two operands that accepts such numbers; one of one operand ignores `b`. A truth is 0 or 1.
 * The caller rounds or wraps the result to its element type, which is all that a cast does. */
double lks_compute_float(lks_op op, double a, double b);
/* The same for a constant that the compiler makes, which has the same bits on every host. */
double lks_fold_float(lks_op op, double a, double b);
int64_t lks_compute_integer(lks_op op, int64_t a, int64_t b);

#endif
