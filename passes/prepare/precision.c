/* Mixed precision. Products run in the half type, and so does safe arithmetic on the way from one product to the next.
 * Every such result is also cast back, and all other ops take that f32 form; the casts that nothing uses are dead. */
#include "ir/composite.h"
#include "passes/passes.h"

#include <math.h>

typedef enum {
    WIDE,    /* needs the range or the digits of f32 */
    PRODUCT, /* runs in the half type, whatever its operands */
    EXACT,   /* loses nothing in the half type, so it follows its operand */
    SAFE     /* may run in the half type */
} op_kind;

enum { FEEDS_PRODUCT = 1, FEEDS_STORE = 2, DIFFERENTIATED = 4, FEEDS_EXP = 8 };

typedef struct lowering {
    lks_arena *arena;
    lks_dtype dtype;
    struct lowering **bodies; /* by the id of a composite node */
    /* By the old value's id. */
    uint8_t *uses;
    bool *adapts;     /* a weight or a constant, which takes the type of what it meets */
    bool *normalised; /* a batch norm has made it of a half value, whose digits are all that it has */
    lks_value **half;
} lowering;

static lowering *new_lowering(lks_arena *arena, lks_dtype dtype, const lks_graph *graph) {
    const lowering low = {.arena = arena,
                          .dtype = dtype,
                          .bodies = LKS_NEW(arena, lowering *, graph->node_count),
                          .uses = LKS_NEW(arena, uint8_t, graph->value_count),
                          .adapts = LKS_NEW(arena, bool, graph->value_count),
                          .normalised = LKS_NEW(arena, bool, graph->value_count),
                          .half = LKS_NEW(arena, lks_value *, graph->value_count)};
    return lks_duplicate(arena, &low, 1, sizeof low);
}

static op_kind kind_of(lks_op op) {
    if (lks_ops[op].op_class == LKS_CLASS_CONTRACTION) return PRODUCT;
    if (lks_op_is(op, LKS_TRAIT_HALF_EXACT)) return EXACT;
    return lks_op_is(op, LKS_TRAIT_HALF_SAFE) ? SAFE : WIDE;
}

/* What a node's operands inherit from it. */
static unsigned passed_uses(const lowering *low, const lks_node *node) {
    if (node->op == LKS_OP_STORE) return FEEDS_STORE;
    const op_kind kind = kind_of(node->op);
    if (kind == PRODUCT) return FEEDS_PRODUCT;
    return kind == WIDE ? 0 : low->uses[node->results[0]->id] & (FEEDS_PRODUCT | FEEDS_STORE);
}

/* Whether the node's operands reach an `exp` before any product, as scores reach their softmax. */
static bool leads_to_exp(const lowering *low, const lks_node *node) {
    if (node->op == LKS_OP_EXP) return true;
    const lks_op_class op_class = lks_ops[node->op].op_class;
    return (op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_VIEW) &&
           low->uses[node->results[0]->id] & FEEDS_EXP;
}

static void find_uses(lowering *low, const lks_block *block);

static void find_uses_in_body(lowering *low, const lks_node *node) {
    const lks_graph *graph = node->attrs.composite->body;
    const lks_block *body = graph->body;
    lowering *inner = low->bodies[node->id] = new_lowering(low->arena, low->dtype, graph);
    for (int i = 0; i < node->result_count; i++)
        inner->uses[body->yields.items[i]->id] |= low->uses[node->results[i]->id];
    find_uses(inner, body);
    for (int i = 0; i < node->operand_count; i++)
        low->uses[node->operands[i]->id] |= inner->uses[body->params.items[i]->id];
}

static void find_uses(lowering *low, const lks_block *block) {
    /* What a loop or a branch yields may be a variable's next value. */
    for (int i = 0; block->parent && i < block->yields.count; i++) low->uses[block->yields.items[i]->id] |= FEEDS_STORE;
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) find_uses(low, node->blocks[k]);
        if (node->op == LKS_OP_COMPOSITE) find_uses_in_body(low, node);
        const bool derivative = lks_ops[node->op].op_class == LKS_CLASS_DERIVATIVE;
        const unsigned uses =
            (derivative ? DIFFERENTIATED : passed_uses(low, node)) | (leads_to_exp(low, node) ? FEEDS_EXP : 0);
        for (int k = 0; k < node->operand_count; k++) low->uses[node->operands[k]->id] |= uses;
    }
}

/* Whether no element overflows or turns subnormal, as an epsilon or a large mask would in f16. */
static bool constant_fits(const lks_node *constant, lks_dtype dtype) {
    const int64_t count = lks_element_count(&constant->attrs.type, NULL);
    for (int64_t i = 0; dtype == LKS_F16 && i < count; i++) {
        const double size = fabs(lks_get_float(LKS_F32, constant->attrs.data, (size_t)i));
        if (isfinite(size) && size != 0 && (size < 0x1p-14 || size > 65504)) return false;
    }
    return true;
}

static bool adapts(const lowering *low, const lks_module *module, const lks_node *node) {
    if (node->op == LKS_OP_CONSTANT) return constant_fits(node, low->dtype);
    if (node->op == LKS_OP_LOAD) return module->variables.items[node->attrs.index].trained;
    if (node->op == LKS_OP_READ) return low->adapts[node->operands[1]->id];
    return kind_of(node->op) == EXACT && low->adapts[node->operands[0]->id];
}

/* Attention's scores grow with the square of the activations, and soon pass the largest f16. */
static bool gives_scores(const lowering *low, const lks_node *product) {
    return product->op == LKS_OP_DOT && low->uses[product->results[0]->id] & FEEDS_EXP &&
           !low->adapts[product->operands[0]->id] && !low->adapts[product->operands[1]->id];
}

static bool runs_in_half(const lowering *low, const lks_node *node) {
    const op_kind kind = kind_of(node->op);
    if (kind == WIDE) return false;
    if (kind == PRODUCT) return low->dtype != LKS_F16 || !gives_scores(low, node);
    if (kind == SAFE && passed_uses(low, node) != FEEDS_PRODUCT) return false;
    bool follows = false;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_value *operand = node->operands[i];
        if (low->half[operand->id])
            follows = true;
        else if (operand->type.dtype == LKS_F32 && !low->adapts[operand->id])
            return false;
    }
    return follows;
}

static bool keeps_normalised(const lowering *low, const lks_node *node) {
    const bool picks = kind_of(node->op) == EXACT || node->op == LKS_OP_PAD || node->op == LKS_OP_MAX ||
                       node->op == LKS_OP_READ || node->op == LKS_OP_SHARDED;
    return picks && low->normalised[node->operands[0]->id];
}

/* It is made in f32 and then rounded, so that a stream between residual blocks is stored once, in the half type. */
static bool is_residual_sum(const lowering *low, const lks_node *node) {
    if (node->op != LKS_OP_ADD || passed_uses(low, node) != FEEDS_PRODUCT) return false;
    const int x = node->operands[0]->id, y = node->operands[1]->id;
    return (low->normalised[x] && (low->normalised[y] || low->half[y])) || (low->normalised[y] && low->half[x]);
}

/* Each use has a cast of its own, so that the gradients of a value's uses add up in f32. */
static lks_value *emit_in_half(lks_rewriter *r, const lks_node *node) {
    const lowering *low = r->context;
    lks_value **operands = lks_mapped_operands(r, node);
    for (int i = 0; i < node->operand_count; i++) {
        lks_value *half = low->half[node->operands[i]->id];
        if (operands[i]->type.dtype == LKS_F32) operands[i] = half ? half : lks_cast(&r->b, operands[i], low->dtype);
    }
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_TYPE)) attrs.type.dtype = low->dtype;
    return lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0];
}

/* Its body is treated as if it were inlined. An operand or a result that has a half form is passed as that. */
static bool lower_composite(lks_rewriter *r, const lks_node *node) {
    const lowering *low = r->context;
    lowering *inner = low->bodies[node->id];
    const lks_graph *graph = lks_body_of(r->b.graph, node);
    const lks_block *body = graph->body;
    lks_rewriter inside = lks_new_rewriter(graph, r->visit, inner);
    inside.b.where = node->where;
    lks_value **operands = lks_mapped_operands(r, node);
    for (int i = 0; i < node->operand_count; i++) {
        const lks_value *old = body->params.items[i];
        lks_value *half = low->half[node->operands[i]->id];
        if (half) operands[i] = half;
        lks_value *param = lks_param(&inside.b, operands[i]->type);
        param->name = old->name;
        inside.map[old->id] = lks_cast(&inside.b, param, old->type.dtype);
        inner->half[old->id] = half ? param : NULL;
        inner->adapts[old->id] = low->adapts[node->operands[i]->id];
    }
    lks_rewrite_nodes(&inside, body);
    for (int i = 0; i < node->result_count; i++) {
        const lks_value *old = body->yields.items[i];
        lks_yield(&inside.b, inner->half[old->id] ? inner->half[old->id] : lks_mapped(&inside, old));
    }
    lks_value *const *results = lks_emit_composite(&r->b, node->attrs.composite, inside.b.graph, operands)->results;
    for (int i = 0; i < node->result_count; i++) {
        const lks_value *old = node->results[i], *yield = body->yields.items[i];
        lks_bind(r, old, lks_cast(&r->b, results[i], old->type.dtype));
        low->half[old->id] = inner->half[yield->id] ? results[i] : NULL;
        low->adapts[old->id] = inner->adapts[yield->id];
    }
    return true;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const lowering *low = r->context;
    if (node->op == LKS_OP_COMPOSITE) return lower_composite(r, node);
    if (node->op == LKS_OP_BATCH_NORM) low->normalised[node->results[0]->id] = low->half[node->operands[0]->id];
    if (node->result_count != 1 || node->results[0]->type.dtype != LKS_F32) return false;
    const lks_value *result = node->results[0];
    low->adapts[result->id] = adapts(low, r->b.graph->module, node);
    low->normalised[result->id] = keeps_normalised(low, node);
    const bool in_half = runs_in_half(low, node);
    if (!in_half && !is_residual_sum(low, node)) return false;
    lks_value *half = in_half ? emit_in_half(r, node) : lks_cast(&r->b, lks_copy_node(r, node)->results[0], low->dtype);
    lks_bind(r, result, lks_cast(&r->b, half, LKS_F32));
    /* A derivative by this value must see all its uses, so none may bypass the f32 form. */
    if (!(low->uses[result->id] & DIFFERENTIATED)) low->half[result->id] = half;
    return true;
}

lks_graph *lks_pass_precision(const lks_graph *graph, const lks_pass_options *options) {
    if (!lks_is_half(options->precision)) return (lks_graph *)graph;
    lowering *low = new_lowering(graph->module->arena, options->precision, graph);
    find_uses(low, graph->body);
    return lks_rewrite(graph, visit, low);
}
