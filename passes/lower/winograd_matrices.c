#include "passes/lower/winograd_matrices.h"

#include "support/portable_math.h"

static lks_small_matrix transposed(const lks_small_matrix *m) {
    lks_small_matrix result = {.rows = m->columns, .columns = m->rows};
    for (int i = 0; i < m->rows; i++)
        for (int k = 0; k < m->columns; k++) result.at[k][i] = m->at[i][k];
    return result;
}

/* The last point is infinity. Those for tiles of 4 amplify rounding errors 4.8 times on average and 7.5 at most, which
 * is about the least possible; with 0, ±1 and ±2 it is 11 and 31 times. They are short, so that only the filter's
 * transform has rounded coefficients. */
lks_winograd_matrices lks_winograd_matrices_for(int side) {
    static const double for_2[] = {0, 1, -1}, for_4[] = {0, 0.6875, -0.6875, 1.5, -1.5};
    const double *finite = side == 2 ? for_2 : for_4;
    const int points = side + LKS_WINOGRAD_TAPS - 1, last = points - 1;
    lks_winograd_matrices a = {.side = side,
                               .points = points,
                               .from_x = {.rows = points, .columns = points},
                               .from_w = {.rows = points, .columns = LKS_WINOGRAD_TAPS},
                               .from_y = {.rows = points, .columns = side}};
    for (int i = 0; i < points; i++) {
        /* The polynomial that is 0 at all the other points, and its value at this one. */
        double *polynomial = a.from_x.at[i], value = 1;
        polynomial[0] = 1;
        for (int other = 0; other < last; other++) {
            if (other == i) continue;
            for (int k = last; k >= 0; k--) polynomial[k] = (k ? polynomial[k - 1] : 0) - finite[other] * polynomial[k];
            if (i < last) value *= finite[i] - finite[other];
        }
        for (int k = 0; k < LKS_WINOGRAD_TAPS; k++)
            a.from_w.at[i][k] = i < last ? lks_pow(finite[i], k) / value : k == LKS_WINOGRAD_TAPS - 1;
        for (int k = 0; k < side; k++) a.from_y.at[i][k] = i < last ? lks_pow(finite[i], k) : k == side - 1;
    }
    a.to_w = transposed(&a.from_w);
    a.to_y = transposed(&a.from_y);
    return a;
}
