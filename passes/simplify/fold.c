/* Constant folding. A constant whose elements are all one becomes a broadcast scalar, the form that the rules know. */
#include "ir/elementwise.h"
#include "passes/simplify/simplify.h"

#include <string.h>

typedef struct {
    const void *data;
    size_t stride; /* 0 for a splat */
} elements;

static bool find_elements(const lks_value *value, elements *found) {
    if (lks_is_splat(value, &found->data)) return true;
    if (!lks_made_by(value, LKS_OP_CONSTANT)) return false;
    *found = (elements){value->node->attrs.data, 1};
    return true;
}

static void fold_element(const lks_draft *d, elements x, elements y, void *data, size_t at) {
    const lks_dtype from = d->operands[0]->type.dtype;
    if (lks_is_float(from)) {
        const double a = lks_get_float(from, x.data, at * x.stride), b = lks_get_float(from, y.data, at * y.stride);
        lks_set_float(d->type.dtype, data, at, lks_fold_float(d->op, a, b));
    } else {
        const int64_t a = lks_get_integer(from, x.data, at * x.stride);
        const int64_t b = lks_get_integer(from, y.data, at * y.stride);
        lks_set_integer(d->type.dtype, data, at, lks_compute_integer(d->op, a, b));
    }
}

static lks_value *make_constant(lks_simplifier *s, lks_type type, const void *data) {
    return lks_make(s, LKS_OP_CONSTANT, NULL, NULL, NULL, &(lks_attrs){.type = type, .data = data});
}

/* An op on splats alone gets here once it has been moved before their broadcasts. */
static lks_value *fold_elementwise(lks_simplifier *s, const lks_draft *d) {
    elements x = {0}, y = {0};
    if (d->operand_count > 2 || !find_elements(d->operands[0], &x) ||
        !find_elements(d->operands[d->operand_count - 1], &y) || (d->type.rank > 0 && x.stride + y.stride == 0))
        return NULL;
    const size_t count = (size_t)lks_element_count(&d->type, NULL);
    void *data = lks_alloc(s->r.b.arena, count, lks_dtype_bytes(d->type.dtype));
    for (size_t at = 0; at < count; at++) fold_element(d, x, y, data, at);
    return count > 0 ? make_constant(s, d->type, data) : NULL;
}

static lks_value *fold_constant(lks_simplifier *s, const lks_draft *d) {
    const size_t bytes = (size_t)lks_byte_count(&d->type, NULL), one = lks_dtype_bytes(d->type.dtype);
    const char *data = d->attrs.data;
    if (d->type.rank == 0 || bytes == 0 || memcmp(data, data + one, bytes - one) != 0) return NULL;
    return lks_make_broadcast(s, make_constant(s, lks_scalar_type(d->type.dtype), data), d->type, (lks_axes){0});
}

lks_value *lks_fold(lks_simplifier *s, const lks_draft *d) {
    if (d->op == LKS_OP_CONSTANT) return fold_constant(s, d);
    if (d->op == LKS_OP_SIZE && !d->attrs.size.symbol) return lks_make_full(s, d->type, (double)d->attrs.size.offset);
    if (d->op == LKS_OP_IOTA && lks_dim_is(d->type.dims[d->attrs.axis], 1)) return lks_make_full(s, d->type, 0);
    if (d->op == LKS_OP_BITCAST) return NULL; /* a NaN's bits would not survive as a number */
    if (d->op == LKS_OP_RESHAPE && lks_made_by(d->operands[0], LKS_OP_CONSTANT) && d->operands[0]->type.rank > 0 &&
        lks_is_fixed(&d->type))
        return make_constant(s, d->type, d->operands[0]->node->attrs.data);
    const bool computes = lks_ops[d->op].op_class == LKS_CLASS_ELEMENTWISE && !lks_op_is(d->op, LKS_TRAIT_IDENTITY);
    if (computes && !lks_op_is(d->op, LKS_TRAIT_CHEAP) && !lks_may_round_anew(s, d->operands[0])) return NULL;
    return computes ? fold_elementwise(s, d) : NULL;
}
