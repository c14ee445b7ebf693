/* An error depends on the values that an op works on, never on which node it is. So a value that is computed twice
 * still equals itself, as it must in compiled code. */
#include "tests/end_to_end/random/shake.h"

#include "backends/interpreter/evaluation.h"
#include "passes/lower/winograd_cost.h"
#include "tests/end_to_end/random/inputs.h"
#include "tests/end_to_end/random/trial.h"
#include "tests/helpers/op_tables.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { FUNCTION_ULPS = 4, LEAST_TERMS = 4, FEW_TERMS = 64 };

static const struct {
    double ulp, smallest; /* of 1; the smallest that is never flushed to zero */
} formats[LKS_DTYPE_COUNT] = {[LKS_F16] = {0x1p-10, 0},
                              [LKS_BF16] = {0x1p-7, FLT_MIN},
                              [LKS_F32] = {FLT_EPSILON, FLT_MIN},
                              [LKS_F64] = {DBL_EPSILON, DBL_MIN}};

static int shaking;
static allowances allowed;
static bool met_infinite_filter;

bool may_give_infinity_for_nan(void) {
    return met_infinite_filter;
}

void allow(allowances these) {
    allowed = these;
}

int set_shaking(int number) {
    const int before = shaking;
    shaking = number;
    return before;
}

static uint64_t chance(uint64_t salt, double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return scramble(salt << 8 | (uint64_t)shaking, bits);
}

/* A NaN that may or may not appear does so in every other run, since it would hide all other errors downstream. */
static bool takes_worst(void) {
    return shaking % 2;
}

static double get(const lks_strided *x, int64_t at) {
    return lks_get_float(x->dtype, x->data, (size_t)at);
}

static lks_strided result_of(const lks_evaluation *e, int position) {
    return lks_strided_of(&e->node->results[position]->type, &e->sizes, e->results[position]->data);
}

/* Moves an element by up to `reach`. A zero may have either sign, and a subnormal may be flushed. */
static void disturb(const lks_strided *x, int64_t at, double reach, uint64_t bits) {
    double value = get(x, at);
    if (!isfinite(value)) return;
    /* Terms that nearly cancel often do so exactly, and a quotient by their sum is then infinite. */
    if (reach > 0) value = reach > fabs(value) && shaking % 4 == 0 ? 0 : value + reach * signed_fraction(bits);
    if (fabs(value) < formats[x->dtype].smallest || value == 0) value = bits & 1 ? value : bits & 2 ? 0.0 : -0.0;
    lks_set_float(x->dtype, x->data, (size_t)at, value);
}

/* A sum on the brink may overflow where the interpreter's does not, and the other way round. */
static void tip_overflow(const lks_strided *x, int64_t at) {
    static const double outcomes[] = {0, INFINITY, -INFINITY};
    if (shaking % 4 == 1)
        lks_set_float(x->dtype, x->data, (size_t)at, NAN);
    else if (!isfinite(get(x, at)) || shaking % 8 == 7)
        lks_set_float(x->dtype, x->data, (size_t)at,
                      shaking == 3 ? 0 : outcomes[chance((uint64_t)at, 0) % LKS_COUNT(outcomes)]);
}

/* The spacing of numbers near `value`. Subnormals of f16 are never flushed, and are no closer than its smallest
 * normals. */
static double ulp_at(lks_dtype dtype, double value) {
    return formats[dtype].ulp * fmax(fabs(value), dtype == LKS_F16 ? 0x1p-14 : 0);
}

/* An exact result is the same however it is computed, with a fused multiply-add too. */
static double ulps_allowed(lks_op op, double a, double b, double result) {
    switch (op) {
    case LKS_OP_CAST: return result != a;
    case LKS_OP_ADD: return result - a != b || result - b != a;
    case LKS_OP_SUB: return a - result != b || result + b != a;
    case LKS_OP_MUL:
    case LKS_OP_CHAIN_MUL: return fma(a, b, -result) != 0;
    case LKS_OP_DIV:
    case LKS_OP_CHAIN_DIV: return fma(result, b, -a) != 0;
    case LKS_OP_SQRT: return fma(result, result, -a) != 0;
    default: return test_is_approximate(op) ? FUNCTION_ULPS : 0;
    }
}

static void shake_elementwise(lks_evaluation *e) {
    const lks_op op = e->node->op;
    const lks_strided x = lks_eval_operand(e, 0), y = lks_eval_operand(e, e->node->operand_count - 1);
    const lks_strided result = result_of(e, 0);
    const bool multiplies = op == LKS_OP_MUL || op == LKS_OP_CHAIN_MUL;
    if (op == LKS_OP_WHERE || op == LKS_OP_ABS || !lks_is_float(x.dtype)) return;
    for (int64_t i = 0, count = lks_strided_count(&result); i < count; i++) {
        const double a = get(&x, i), b = get(&y, i), value = get(&result, i);
        const uint64_t bits = chance(chance(op, a), b);
        double ulps = ulps_allowed(op, a, b, value);
        /* Halves are computed in f32. */
        if (lks_is_half(result.dtype) && ulps > 1) ulps = 1;
        disturb(&result, i, ulps * ulp_at(result.dtype, value), bits);
        /* A product that is fused with an addition does not overflow. */
        if (multiplies && isinf(value) && isfinite(a) && isfinite(b) && bits & 1)
            lks_set_float(result.dtype, result.data, (size_t)i, copysign(largest_number(result.dtype), value));
    }
}

static double count_of(const lks_evaluation *e, const lks_value *value) {
    return (double)lks_element_count(&value->type, &e->sizes);
}

/* About how many terms each element adds up. */
static double term_count(const lks_evaluation *e) {
    const lks_node *node = e->node;
    const lks_type *first = &node->operands[0]->type;
    double terms = count_of(e, node->operands[0]);
    if (node->op == LKS_OP_CUMSUM) return (double)lks_dim_size(first->dims[node->attrs.axis], &e->sizes);
    if (node->op == LKS_OP_DOT) {
        const lks_type *second = &node->operands[1]->type;
        for (int i = 0; i < second->rank; i++)
            if (lks_axes_find(&node->attrs.axes, node->attrs.other_axes.at[i]) < 0)
                terms *= (double)lks_dim_size(second->dims[i], &e->sizes);
    } else if (lks_is_conv(node)) {
        const lks_conv_types conv = lks_types_of_conv(node);
        terms = (double)lks_element_count(conv.y, &e->sizes) * (double)lks_element_count(conv.w, &e->sizes) /
                (double)conv.w->dims[3].offset;
    } else if (lks_ops[node->op].op_class == LKS_CLASS_SCATTER) {
        terms = count_of(e, node->operands[1]);
    }
    return fmax(terms / count_of(e, node->results[0]), LEAST_TERMS);
}

static lks_dtype summed_in(lks_dtype dtype) {
    return lks_is_half(dtype) ? LKS_F32 : dtype;
}

/* In any order, the error of a sum grows with the root of its length, and with the sizes of its terms. */
static double sum_error(lks_dtype dtype, double terms, double sizes, double sum) {
    const bool half = lks_is_half(dtype);
    return (1 + sqrt(terms) / 2) * formats[summed_in(dtype)].ulp * sizes +
           (half && sizes > 0 ? ulp_at(dtype, allowed.half_parts ? sizes : sum) : 0);
}

/* Whether a few values make up the operand. Its zeros count only in a norm, where they are equal deviations. */
static bool is_repetitive(const lks_evaluation *e, int position) {
    const lks_strided x = lks_eval_operand(e, position);
    const int64_t count = lks_strided_count(&x);
    bool *seen = lks_heap_scratch(e->heap, count, sizeof *seen);
    const bool normalises = e->node->op == LKS_OP_BATCH_NORM || e->node->op == LKS_OP_CROSS_REPLICA_BATCH_NORM;
    int64_t values = 0, distinct = 0;
    for (int64_t i = 0; i < count; i++) {
        if (get(&x, i) == 0) continue;
        /* Shaken copies of a value differ in their last bits. */
        int exponent = 0;
        const double leading = rint(ldexp(frexp(get(&x, i), &exponent), 17));
        bool *slot = &seen[chance((uint64_t)exponent, leading) % (uint64_t)count];
        values++;
        distinct += !*slot;
        *slot = true;
    }
    return 4 * distinct < values || (normalises && 4 * values < 3 * count);
}

/* The rounding errors of equal terms don't cancel: they add up like those of this many unequal ones. */
static double with_repeats(const lks_evaluation *e, double terms, int operands) {
    for (int k = 0; k < operands && terms > FEW_TERMS; k++)
        if (!is_repetitive(e, k)) return terms;
    return fmax(terms, terms * terms / FEW_TERMS);
}

/* Winograd's algorithm mixes the pixels of a tile, and the taps of a filter. So each counts as the largest of them. */
static void mix_sizes(const lks_evaluation *e, const lks_type *type, void *data) {
    if (!lks_is_conv(e->node) || !lks_winograd_tile(&(lks_target){0}, e->node,
                                                    &(lks_sizes){.of = {[LKS_BATCH] = 1000, [LKS_LOCAL_BATCH] = 1000}}))
        return;
    const lks_strided x = lks_strided_of(type, &e->sizes, data);
    const int first = type == lks_types_of_conv(e->node).w ? 0 : 1;
    const int64_t places = lks_strided_span(&x, first, first + 2), stride = x.strides[first + 1];
    for (int64_t n = 0; n < lks_strided_span(&x, 0, first) * stride; n++) {
        const int64_t start = n / stride * places * stride + n % stride;
        double largest = 0;
        for (int64_t at = start; at < start + places * stride; at += stride)
            if (isfinite(get(&x, at))) largest = fmax(largest, get(&x, at));
        for (int64_t at = start; at < start + places * stride; at += stride)
            lks_set_float(x.dtype, data, (size_t)at, fmax(largest, get(&x, at)));
    }
}

/* The op on its operands' absolute values. The caller drops the result. */
static lks_heap_buffer *sizes_of_terms(const lks_evaluation *e, void (*evaluate)(lks_evaluation *)) {
    lks_heap_buffer *operands[4] = {NULL}, *result = NULL;
    lks_evaluation absolute = *e;
    absolute.operands = operands;
    absolute.results = &result;
    for (int k = 0; k < e->node->operand_count; k++) {
        const lks_type *type = &e->node->operands[k]->type;
        const bool sparse = lks_find_axis(type, LKS_ENTRIES) >= 0;
        const lks_strided x = lks_eval_operand(e, k);
        if (!lks_is_float(x.dtype)) {
            operands[k] = lks_heap_hold(e->operands[k]);
            continue;
        }
        const int64_t *spans = e->operands[0]->data, rows = sparse ? lks_eval_operand(e, 0).dims[0] : 0;
        const int64_t count = sparse ? (rows ? spans[2 * rows - 1] : 0) : lks_strided_count(&x);
        operands[k] = lks_heap_new(e->heap, count * (int64_t)lks_dtype_bytes(x.dtype));
        for (int64_t i = 0; i < count; i++) lks_set_float(x.dtype, operands[k]->data, (size_t)i, fabs(get(&x, i)));
        mix_sizes(e, type, operands[k]->data);
    }
    evaluate(&absolute);
    mix_sizes(e, &e->node->results[0]->type, result->data);
    for (int k = 0; k < e->node->operand_count; k++) lks_heap_drop(&operands[k]);
    return result;
}

static bool is_finite(const lks_evaluation *e, int position) {
    const lks_strided x = lks_eval_operand(e, position);
    for (int64_t i = lks_strided_count(&x); i-- > 0;)
        if (!isfinite(get(&x, i))) return false;
    return true;
}

/* Then it depends on the order, the width and the fusing of a sum whether it overflows. */
static bool has_huge_operand(const lks_evaluation *e) {
    for (int k = 0; k < e->node->operand_count; k++) {
        const lks_strided x = lks_eval_operand(e, k);
        if (!lks_is_float(x.dtype) || lks_find_axis(&e->node->operands[k]->type, LKS_ENTRIES) >= 0) continue;
        const double huge = sqrt(largest_number(x.dtype));
        for (int64_t i = lks_strided_count(&x); i-- > 0;)
            if (isfinite(get(&x, i)) && fabs(get(&x, i)) > huge) return true;
    }
    return false;
}

static void shake_sums(lks_evaluation *e, void (*evaluate)(lks_evaluation *), bool adds) {
    const lks_dtype dtype = e->node->results[0]->type.dtype;
    lks_heap_buffer *sizes = shaking && adds && lks_is_float(dtype) ? sizes_of_terms(e, evaluate) : NULL;
    evaluate(e);
    if (!sizes) return;
    const lks_strided result = result_of(e, 0);
    const lks_op_class op_class = lks_ops[e->node->op].op_class;
    const bool dense = op_class != LKS_CLASS_SCATTER && op_class != LKS_CLASS_SPARSE;
    const double terms = dense ? with_repeats(e, term_count(e), e->node->operand_count) : term_count(e);
    const bool rounds_parts =
        allowed.half_parts || (allowed.half_parts_in_loops && lks_is_in_loop(e->node->results[0]->block));
    const bool transposes = e->node->op == LKS_OP_CONV_INPUT, infinite_filter = transposes && !is_finite(e, 1);
    const bool spreads_nan = allowed.convolves_padding && transposes && !(is_finite(e, 0) && is_finite(e, 1));
    const bool overflows = (dtype != LKS_F16 || rounds_parts) && has_huge_operand(e);
    for (int64_t i = 0, count = lks_strided_count(&result); i < count; i++) {
        const double size = fmin(lks_get_float(dtype, sizes->data, (size_t)i), largest_number(dtype));
        const double sum = get(&result, i);
        const double flushed = size > 0 ? terms * formats[dtype].smallest : 0;
        disturb(&result, i, sum_error(dtype, terms, size, rounds_parts ? size : sum) + flushed,
                chance((uint64_t)i, sum));
        if (infinite_filter && isnan(sum)) {
            met_infinite_filter = true;
            if (takes_worst())
                lks_set_float(dtype, result.data, (size_t)i, signed_fraction(chance((uint64_t)i, 0)) * INFINITY);
        }
        if (takes_worst() && spreads_nan) lks_set_float(dtype, result.data, (size_t)i, NAN);
        if (takes_worst() && overflows && size == largest_number(dtype)) tip_overflow(&result, i);
    }
    lks_heap_drop(&sizes);
}

/* An error in the operand has the effect of a rounded mean. */
static void shake_operand(lks_evaluation *e) {
    lks_strided x = lks_eval_operand(e, 0);
    const int64_t bytes = lks_byte_count(&e->node->operands[0]->type, &e->sizes);
    lks_heap_buffer *copy = lks_heap_new(e->heap, bytes);
    if (bytes > 0) memcpy(copy->data, x.data, (size_t)bytes);
    x.data = copy->data;
    for (int64_t i = 0, count = lks_is_half(x.dtype) ? 0 : lks_strided_count(&x); i < count; i++)
        disturb(&x, i, 2 * formats[x.dtype].ulp * fabs(get(&x, i)), chance((uint64_t)i, get(&x, i)));
    lks_heap_drop(&e->operands[0]);
    e->operands[0] = copy;
}

/* By channel. */
static const bool *find_overflowing_sums(lks_evaluation *e, int count) {
    const int64_t channels = (int64_t)count_of(e, e->node->operands[1]);
    double *sizes = lks_heap_scratch(e->heap, channels, sizeof *sizes);
    bool *overflows = lks_heap_scratch(e->heap, channels, sizeof *overflows);
    for (int r = 0; r < count; r++) {
        const lks_strided x = lks_eval_operand(&e[r], 0);
        for (int64_t i = 0, all = lks_strided_count(&x); i < all; i++) {
            sizes[i % channels] += fabs(get(&x, i));
            overflows[i % channels] = takes_worst() && sizes[i % channels] >= largest_number(summed_in(x.dtype));
        }
    }
    return overflows;
}

static void shake_norm(lks_evaluation *e, double rows, const bool *overflows) {
    const lks_strided y = result_of(e, 0), mean = result_of(e, 1), variance = result_of(e, 2),
                      gamma = lks_eval_operand(e, 1), beta = lks_eval_operand(e, 2);
    const int64_t channels = lks_strided_count(&mean);
    const double terms = with_repeats(e, rows, 1);
    for (int64_t i = 0, count = lks_strided_count(&y); i < count; i++) {
        const double value = get(&y, i), size = fabs(value) + fabs(get(&beta, i % channels));
        const double off_centre = sum_error(y.dtype, 1, fabs(get(&gamma, i % channels)), 0);
        disturb(&y, i, sum_error(y.dtype, terms, size, value) + off_centre, chance((uint64_t)i, value));
        if (overflows[i % channels]) tip_overflow(&y, i);
    }
    for (int64_t c = 0; c < channels; c++) {
        const double centre = get(&mean, c), spread = get(&variance, c);
        disturb(&mean, c, sum_error(y.dtype, terms, fabs(centre) + sqrt(spread), centre), chance((uint64_t)c, centre));
        if (overflows[c]) tip_overflow(&mean, c);
        if (overflows[c]) tip_overflow(&variance, c);
        disturb(&variance, c, sum_error(y.dtype, terms, spread, spread), chance((uint64_t)c, spread));
    }
}

/* The names are the linker's. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl51-cpp) */
#define WRAPPER(name, ...)                    \
    void __real_lks_eval_##name(__VA_ARGS__); \
    void __wrap_lks_eval_##name(__VA_ARGS__); \
    void __wrap_lks_eval_##name(__VA_ARGS__)

#define SUMS_IF(name, adds)                            \
    WRAPPER(name, lks_evaluation *e) {                 \
        shake_sums(e, __real_lks_eval_##name, (adds)); \
    }

SUMS_IF(view, e->node->op == LKS_OP_FOLD)
SUMS_IF(scatter, e->node->op == LKS_OP_SCATTER_ADD || e->node->op == LKS_OP_SCATTER_ALONG)
SUMS_IF(reduction, e->node->op == LKS_OP_SUM)
SUMS_IF(sequence, true)
SUMS_IF(contraction, true)
SUMS_IF(sparse, true)

WRAPPER(elementwise, lks_evaluation *e) {
    __real_lks_eval_elementwise(e);
    if (shaking && lks_is_float(e->node->results[0]->type.dtype)) shake_elementwise(e);
}

WRAPPER(batch_norm, lks_evaluation *e, int count) {
    const bool *overflows = find_overflowing_sums(e, count);
    for (int r = 0; shaking && r < count; r++) shake_operand(&e[r]);
    __real_lks_eval_batch_norm(e, count);
    double rows = 0;
    for (int r = 0; r < count; r++) rows += count_of(&e[r], e->node->operands[0]) / count_of(e, e->node->operands[1]);
    for (int r = 0; shaking && r < count; r++) shake_norm(&e[r], rows, overflows);
}

WRAPPER(all_reduce, lks_evaluation *e, int count) {
    __real_lks_eval_all_reduce(e, count);
    for (int k = 0; shaking && e->node->attrs.reduction == LKS_OP_SUM && k < e->node->operand_count; k++) {
        const lks_strided result = result_of(e, k);
        for (int64_t i = 0; lks_is_float(result.dtype) && i < lks_strided_count(&result); i++) {
            double size = 0;
            for (int r = 0; r < count; r++)
                size += fabs(lks_get_float(result.dtype, e[r].operands[k]->data, (size_t)i));
            disturb(&result, i, sum_error(result.dtype, count, size, get(&result, i)), chance((uint64_t)i, size));
        }
    }
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl51-cpp) */
