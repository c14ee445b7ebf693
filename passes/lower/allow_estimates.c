/* Flags the ops that a GPU may leave to its special function unit, since a half type will drop the digits that this
 * gets wrong. It is decided in the graph, so that all the kernels that compute a value agree on its bits. */
#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
    bool mixed;
    /* By value id. */
    bool *precise;     /* some use needs all the digits of f32 */
    bool *from_halves; /* it is no better than a half tensor that it is made of */
} digits;

/* Whether a small error in an operand is as harmless as one in the result. Next to a jump, as in `floor`, or to the end
 * of a domain, as in `sqrt`, it is not. */
static bool is_smooth(const lks_node *node) {
    switch (node->op) {
    case LKS_OP_CAST: return lks_is_float(node->attrs.dtype);
    case LKS_OP_NEG:
    case LKS_OP_ABS:
    case LKS_OP_RELU:
    case LKS_OP_ADD:
    case LKS_OP_SUB:
    case LKS_OP_MUL:
    case LKS_OP_DIV:
    case LKS_OP_CHAIN_MUL:
    case LKS_OP_CHAIN_DIV:
    case LKS_OP_MAXIMUM:
    case LKS_OP_MINIMUM:
    case LKS_OP_WHERE:
    case LKS_OP_EXP:
    case LKS_OP_TANH:
    case LKS_OP_SIGMOID:
    case LKS_OP_ERF:
    case LKS_OP_SUM: return true;
    default: return lks_ops[node->op].op_class == LKS_CLASS_VIEW;
    }
}

static bool is_precise(const digits *d, const lks_value *value) {
    return !lks_is_half(value->type.dtype) && (value->type.dtype != LKS_F32 || d->precise[value->id]);
}

static void find_precise(const digits *d, const lks_block *block) {
    for (int i = 0; i < block->yields.count; i++) d->precise[block->yields.items[i]->id] = true;
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) find_precise(d, node->blocks[k]);
        const bool precise = !is_smooth(node) || is_precise(d, node->results[0]);
        for (int k = 0; k < node->operand_count; k++) d->precise[node->operands[k]->id] |= precise;
    }
}

static bool may_be_estimated(const lks_node *node, const void *unused) {
    (void)unused;
    return lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE && lks_op_has(node->op, LKS_ATTRIBUTE_FLAG);
}

/* The error of `exp` is like one in its operand's last place. So under mixed precision that of logits is flagged too.
 */
static bool visit(lks_rewriter *r, const lks_node *node) {
    const digits *d = r->context;
    if (!is_smooth(node) && !may_be_estimated(node, NULL)) return false;
    const lks_value *result = node->results[0];
    for (int k = 0; k < node->operand_count && node->op != LKS_OP_SUM; k++)
        d->from_halves[result->id] |=
            lks_is_half(node->operands[k]->type.dtype) || d->from_halves[node->operands[k]->id];
    if (!may_be_estimated(node, NULL) || result->type.dtype == LKS_F64) return false;
    if (is_precise(d, result) && !(d->mixed && node->op == LKS_OP_EXP && d->from_halves[result->id])) return false;
    lks_value **operands = lks_mapped_operands(r, node);
    lks_bind(r, result,
             lks_emit_node(&r->b, node->op, operands, node->operand_count, &(lks_attrs){.flag = true})->results[0]);
    return true;
}

lks_graph *lks_pass_allow_estimates(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->target.has_gpu || options->keeps_bits) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    digits d = {.mixed = lks_is_half(options->precision),
                .precise = LKS_NEW(arena, bool, graph->value_count),
                .from_halves = LKS_NEW(arena, bool, graph->value_count)};
    find_precise(&d, graph->body);
    return lks_rewrite_if(graph, may_be_estimated, visit, &d);
}
