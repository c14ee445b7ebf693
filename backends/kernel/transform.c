/* A transform is written out: one point of the loops stores a whole tile. Its coefficients are then constants, and what
 * the tile's elements have in common is computed once, since equal expressions are one. */
#include "backends/kernel/arithmetic.h"
#include "backends/kernel/element.h"
#include "backends/kernel/notation.h"

#include <math.h>

static lks_expr add_term(lks_exprs *pool, lks_expr sum, double coefficient, lks_expr item) {
    const lks_expr factor = lks_real(pool, item->dtype, coefficient);
    if (!sum) return coefficient == 1 ? item : BINARY(MUL, item, factor);
    if (fabs(coefficient) != 1) return FMA(item, factor, sum);
    return coefficient > 0 ? BINARY(ADD, sum, item) : BINARY(SUB, sum, item);
}

/* An element of the operand, transformed along so many of the axes. Terms that need no multiplication come first. */
static lks_expr transformed(lks_lowering *l, const lks_node *node, int axes, lks_position position) {
    lks_exprs *pool = l->pool;
    const lks_type *matrix = &node->attrs.type;
    if (axes == 0) return lks_cast_expr(pool, lks_element(l, node->operands[0], &position), matrix->dtype);
    lks_expr *at = &position.at[node->attrs.axes.at[axes - 1]], sum = NULL;
    const int64_t row = (*at)->number, columns = matrix->dims[1].offset;
    for (int ones = 1; ones >= 0; ones--) {
        for (int64_t column = 0; column < columns; column++) {
            const double coefficient = lks_get_float(matrix->dtype, node->attrs.data, (size_t)(row * columns + column));
            if (coefficient == 0 || (coefficient == 1) != ones) continue;
            *at = I64(column);
            sum = add_term(pool, sum, coefficient, transformed(l, node, axes - 1, position));
        }
    }
    return sum ? sum : lks_real(pool, matrix->dtype, 0);
}

static void store_tile(lks_lowering *l, const lks_node *node, int bound_axes, lks_position position) {
    const lks_axes *axes = &node->attrs.axes;
    if (bound_axes == axes->count) {
        const lks_kernel_store store = {.offset = lks_offset_of(l, &node->results[0]->type, &position),
                                        .value = transformed(l, node, axes->count, position)};
        LKS_PUSH(l->pool->known.arena, l->kernel->stores, store);
        return;
    }
    for (int64_t row = 0; row < node->attrs.type.dims[0].offset; row++) {
        position.at[axes->at[bound_axes]] = lks_int(l->pool, LKS_I64, row);
        store_tile(l, node, bound_axes + 1, position);
    }
}

void lks_store_transform(lks_lowering *l, const lks_node *transform, lks_position position) {
    store_tile(l, transform, 0, position);
}
