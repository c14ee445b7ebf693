/* Checks derivatives against finite differences. */
#ifndef TESTS_HELPERS_DIFFERENCES_H
#define TESTS_HELPERS_DIFFERENCES_H

#include <stdbool.h>

/* `body` is that of a function of x: f64[batch, 4], w: f64[4, 4] and s: sparse f64[batch, 4], and may call
 * `image(x, w)` for an f64[batch, 4, 4, 2] and store to `v`, an f64[4, 4]. Checks its derivatives by x and w in both
 * modes, up to the third order, on one device and on replicas with uneven and empty shares. */
void test_derivatives(const char *body);
/* Compares the compiled first derivatives with the interpreted ones, on two replicas. */
void test_compiled_derivatives(const char *body);
/* Sets seen[op] for the ops of the function and its first derivatives, which test_derivatives differentiates. */
void test_mark_differentiated_ops(const char *body, bool *seen);

#endif
