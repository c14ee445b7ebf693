/* The transforms of Winograd's algorithm in one dimension, where * multiplies point by point:
 *
 *     y = to_y @ ((from_w @ w) * (from_x @ x))
 *     w's gradient = to_w @ ((from_y @ y's gradient) * (from_x @ x)) */
#ifndef LKS_PASSES_LOWER_WINOGRAD_MATRICES_H
#define LKS_PASSES_LOWER_WINOGRAD_MATRICES_H

enum { LKS_WINOGRAD_TAPS = 3, LKS_MOST_WINOGRAD_POINTS = 6 };

typedef struct lks_small_matrix {
    int rows, columns;
    double at[LKS_MOST_WINOGRAD_POINTS][LKS_MOST_WINOGRAD_POINTS];
} lks_small_matrix;

typedef struct lks_winograd_matrices {
    int side, points; /* the items of y, and of x */
    lks_small_matrix from_x, from_w, from_y, to_w, to_y;
} lks_winograd_matrices;

/* `side` is 2 or 4. */
lks_winograd_matrices lks_winograd_matrices_for(int side);

#endif
