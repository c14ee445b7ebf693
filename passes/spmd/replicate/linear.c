/* Which ops can work on partial sums, and where that pays. */
#include "passes/spmd/replicate/plan.h"

#include <math.h>
#include <string.h>

/* The integer that `value` is a cast of, to a float type that holds any; or NULL. */
static const lks_value *integer_under(const lks_value *value) {
    if (lks_made_by(value, LKS_OP_BROADCAST)) value = value->node->operands[0];
    if (!lks_made_by(value, LKS_OP_CAST) || value->type.dtype < LKS_BF16) return NULL;
    return lks_is_float(value->node->operands[0]->type.dtype) ? NULL : value->node->operands[0];
}

/* An empty share's sum is 0, and must stay 0 when it is scaled: so a divisor must not be 0, nor a factor infinite. */
static bool is_plain_divisor(const lks_value *value) {
    const void *element = NULL;
    if (lks_is_splat(value, &element)) return isnormal(lks_get_float(value->type.dtype, element, 0));
    const lks_value *size = integer_under(value);
    return size && lks_made_by(size, LKS_OP_SIZE) && size->node->attrs.size.symbol == LKS_BATCH &&
           size->node->attrs.size.scale > 0 && size->node->attrs.size.offset >= 0;
}

static bool is_plain_factor(const lks_value *value) {
    return is_plain_divisor(value) || integer_under(value);
}

static bool widens_a_float(const lks_node *cast) {
    const lks_dtype from = cast->operands[0]->type.dtype, to = cast->attrs.dtype;
    return lks_is_float(from) && lks_is_float(to) && lks_dtype_bytes(to) > lks_dtype_bytes(from);
}

/* To leave an op out is always right, and costs at most an all-reduce. So is asking for the highest payoff, below. */
bool lks_is_linear_in(const lks_node *node, int position) {
    switch (node->op) {
    case LKS_OP_ADD:
    case LKS_OP_SUB:
    case LKS_OP_NEG:
    case LKS_OP_SUM:
    case LKS_OP_RESHAPE:
    case LKS_OP_TRANSPOSE:
    case LKS_OP_SLICE:
    case LKS_OP_PAD:
    case LKS_OP_CONCAT:
    case LKS_OP_FOLD: return true;
    case LKS_OP_CAST: return widens_a_float(node);
    case LKS_OP_MUL: return is_plain_factor(node->operands[1 - position]) && !is_plain_factor(node->operands[position]);
    case LKS_OP_DIV: return position == 0 && is_plain_divisor(node->operands[1]);
    case LKS_OP_DYNAMIC_SLICE: return position == 0;
    case LKS_OP_WHERE: return position > 0;
    default: return lks_ops[node->op].op_class == LKS_CLASS_SCATTER && position < 2;
    }
}

lks_payoff lks_payoff_needed(const lks_node *node) {
    switch (node->op) {
    case LKS_OP_ADD:
    case LKS_OP_SUB:
    case LKS_OP_SUM: return LKS_PAYOFF_NONE;
    case LKS_OP_NEG:
    case LKS_OP_CAST:
    case LKS_OP_RESHAPE:
    case LKS_OP_TRANSPOSE: return LKS_PAYOFF_SUM;
    default: return LKS_PAYOFF_CARRY;
    }
}

typedef struct {
    const bool *settled;
    lks_payoff *payoffs;
} search;

static void offer(const search *s, const lks_value *value, lks_payoff payoff) {
    if (payoff > s->payoffs[value->id]) s->payoffs[value->id] = payoff;
}

static void search_block(const search *s, const lks_block *block);

static void search_control(const search *s, const lks_node *node) {
    for (int k = 0; k < node->block_count; k++) {
        const lks_block *block = node->blocks[k];
        for (int i = 0; i < node->result_count; i++) {
            const lks_payoff after = s->payoffs[node->results[i]->id];
            if (!lks_is_loop(node)) {
                offer(s, block->yields.items[i], after);
            } else if (!s->settled[block->params.items[i + 1]->id]) {
                offer(s, block->yields.items[lks_loop_yields(node) + i], LKS_PAYOFF_CARRY);
                offer(s, node->operands[lks_loop_operands(node) + i], after);
            }
        }
        search_block(s, block);
    }
}

static void search_op(const search *s, const lks_node *node) {
    const lks_payoff after = s->payoffs[node->results[0]->id];
    for (int i = 0; i < node->operand_count; i++) {
        if (!lks_is_linear_in(node, i)) continue;
        if (node->op == LKS_OP_ADD || node->op == LKS_OP_SUB || (node->op == LKS_OP_SCATTER_ADD && i == 0))
            offer(s, node->operands[i], LKS_PAYOFF_SUM);
        if (after >= lks_payoff_needed(node)) offer(s, node->operands[i], after);
    }
}

static void search_block(const search *s, const lks_block *block) {
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        if (node->block_count > 0)
            search_control(s, node);
        else if (node->result_count == 1)
            search_op(s, node);
    }
}

void lks_find_payoffs(const lks_graph *graph, const bool *settled, lks_payoff at_end, lks_payoff *payoffs) {
    memset(payoffs, 0, (size_t)graph->value_count * sizeof *payoffs);
    for (int i = 0; i < graph->body->yields.count; i++) payoffs[graph->body->yields.items[i]->id] = at_end;
    search_block(&(search){.settled = settled, .payoffs = payoffs}, graph->body);
}
