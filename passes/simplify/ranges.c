/* Bounds on integers, which show that a check can't fail. A result that might wrap has no bounds but its type's. */
#include "passes/simplify/simplify.h"

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b) {
    return a > b ? a : b;
}

int64_t lks_least_size(lks_dim dim) {
    const lks_sizes smallest = lks_with_all_named((lks_sizes){.of = {[LKS_BATCH] = 1}}, 1);
    return lks_dim_size(dim, &smallest);
}

static lks_range between(int64_t low, int64_t high) {
    return (lks_range){.low = low, .high = high};
}

static lks_range type_range(lks_dtype dtype) {
    switch (dtype) {
    case LKS_BOOL: return between(0, 1);
    case LKS_U8: return between(0, UINT8_MAX);
    case LKS_I32: return between(INT32_MIN, INT32_MAX);
    default: return between(INT64_MIN, INT64_MAX);
    }
}

static lks_range unknown(void) {
    return type_range(LKS_I64);
}

static lks_range range_of(const lks_simplifier *s, const lks_value *value) {
    const lks_range *known = lks_map_get(&s->ranges, &value->id, sizeof value->id);
    return known ? *known : type_range(value->type.dtype);
}

static void note(lks_simplifier *s, const lks_value *value, lks_range range) {
    const lks_range whole = type_range(value->type.dtype);
    if (range.low < whole.low || range.high > whole.high || range.low > range.high) return;
    lks_map_put(&s->ranges, &value->id, sizeof value->id, lks_duplicate(s->ranges.arena, &range, 1, sizeof range));
}

static lks_range positions(lks_dim size, lks_dtype dtype) {
    if (!size.symbol) return between(0, size.offset - 1);
    return dtype == LKS_U8 ? unknown() : (lks_range){.high = type_range(dtype).high, .below = size};
}

static lks_range constant_range(const lks_attrs *attrs) {
    lks_range range = between(INT64_MAX, INT64_MIN);
    for (int64_t at = lks_element_count(&attrs->type, NULL); at-- > 0;) {
        const int64_t element = lks_get_integer(attrs->type.dtype, attrs->data, (size_t)at);
        range = between(least(range.low, element), most(range.high, element));
    }
    return range;
}

/* A search of nothing gives no position at all. */
static lks_range search_range(const lks_node *node) {
    const lks_type searched = lks_pick_axes(&node->operands[0]->type, node->attrs.axes);
    if (lks_is_fixed(&searched)) return between(0, lks_element_count(&searched, NULL) - 1);
    const bool one_axis = searched.rank == 1 && lks_least_size(searched.dims[0]) > 0;
    return one_axis ? positions(searched.dims[0], LKS_I32) : unknown();
}

static lks_range join(lks_range a, lks_range b) {
    return between(least(a.low, b.low), most(a.high, b.high));
}

/* Within these bounds, arithmetic on the bounds can't overflow. */
static bool is_modest(lks_range range) {
    return range.low >= INT32_MIN && range.high <= INT32_MAX;
}

static lks_range scaled(lks_range range, int64_t factor) {
    return between(least(range.low * factor, range.high * factor), most(range.low * factor, range.high * factor));
}

static lks_range binary_range(lks_op op, lks_range a, lks_range b) {
    if (op == LKS_OP_MAXIMUM) return between(most(a.low, b.low), most(a.high, b.high));
    if (op == LKS_OP_MINIMUM) return between(least(a.low, b.low), least(a.high, b.high));
    if (op == LKS_OP_MOD && b.low > 0) return between(0, b.high - 1);
    if (op == LKS_OP_FLOOR_DIV && a.low >= 0 && b.low > 0) return between(a.low / b.high, a.high / b.low);
    if (!is_modest(a) || !is_modest(b)) return unknown();
    switch (op) {
    case LKS_OP_ADD: return between(a.low + b.low, a.high + b.high);
    case LKS_OP_SUB: return between(a.low - b.high, a.high - b.low);
    case LKS_OP_MUL: return join(scaled(a, b.low), scaled(a, b.high));
    default: return unknown();
    }
}

static lks_range result_range(const lks_simplifier *s, const lks_node *node, lks_dtype dtype) {
    const lks_attrs *attrs = &node->attrs;
    lks_value *const *operands = node->operands;
    switch (node->op) {
    case LKS_OP_CONSTANT: return constant_range(attrs);
    case LKS_OP_IOTA: return positions(attrs->type.dims[attrs->axis], dtype);
    case LKS_OP_REPLICA_ID: return between(0, s->r.b.graph->module->replicas - 1);
    case LKS_OP_ARGMAX:
    case LKS_OP_ARGMIN: return search_range(node);
    case LKS_OP_ARGSORT: return positions(operands[0]->type.dims[attrs->axis], dtype);
    case LKS_OP_CHECK: return attrs->check == LKS_CHECK_INDEX ? positions(attrs->size, dtype) : unknown();
    case LKS_OP_CAST: return lks_is_float(operands[0]->type.dtype) ? unknown() : range_of(s, operands[0]);
    case LKS_OP_WHERE: return join(range_of(s, operands[1]), range_of(s, operands[2]));
    case LKS_OP_PAD:
    case LKS_OP_CONCAT: return unknown();
    default: break;
    }
    if (lks_ops[node->op].op_class == LKS_CLASS_VIEW) return range_of(s, operands[0]);
    if (lks_ops[node->op].op_class != LKS_CLASS_ELEMENTWISE || node->operand_count != 2) return unknown();
    return binary_range(node->op, range_of(s, operands[0]), range_of(s, operands[1]));
}

void lks_note_range(lks_simplifier *s, const lks_value *result) {
    if (lks_is_integer(result->type.dtype)) note(s, result, result_range(s, result->node, result->type.dtype));
}

void lks_note_counter(lks_simplifier *s, const lks_value *counter, const lks_value *begin, const lks_value *end) {
    lks_range range = between(range_of(s, begin).low, range_of(s, end).high - 1);
    if (lks_made_by(end, LKS_OP_CAST) && lks_made_by(end->node->operands[0], LKS_OP_SIZE))
        range.below = end->node->operands[0]->node->attrs.size;
    note(s, counter, range);
}

bool lks_check_must_pass(const lks_simplifier *s, const lks_draft *check) {
    const lks_range range = range_of(s, check->operands[0]);
    const lks_dim size = check->attrs.size, below = range.below;
    if (check->attrs.check == LKS_CHECK_DIVISOR) return range.low > 0 || range.high < 0;
    if (check->attrs.check != LKS_CHECK_INDEX || range.low < 0) return false;
    return range.high < lks_least_size(size) ||
           (size.symbol && below.symbol == size.symbol && below.scale <= size.scale && below.offset <= size.offset);
}
