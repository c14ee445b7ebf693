/* Expands `grad` and `jvp` in program order. Each is taken in the new graph, where the earlier ones are plain ops
 * already, so they nest in any order. The rules are in passes/autodiff/. */
#include "ir/composite.h"
#include "passes/analysis/placement.h"
#include "passes/autodiff/derivative.h"
#include "passes/autodiff/flow.h"
#include "passes/passes.h"

typedef struct {
    lks_differentiation shared;
    const lks_graph *old;
    const bool *wanted; /* during a replay: the old values that it is for */
} expansion;

static bool is_derivative(const lks_node *node, const void *unused) {
    (void)unused;
    return lks_ops[node->op].op_class == LKS_CLASS_DERIVATIVE;
}

static bool is_conversion(lks_op op) {
    return op == LKS_OP_CAST || op == LKS_OP_RESHAPE || op == LKS_OP_TRANSPOSE || op == LKS_OP_SLICE ||
           op == LKS_OP_VARY;
}

static bool has_operand_from(const lks_rewriter *r, const lks_node *node, const lks_block *block) {
    for (int i = 0; i < node->operand_count; i++)
        if (lks_mapped(r, node->operands[i])->block == block) return true;
    return false;
}

/* Takes a conversion or a product of outer values out of the loops around it. Its gradient then adds up over the trips
 * and passes through the op once. A product stays in a loop that may not run, as a zero gradient could turn NaN. */
static bool hoist(lks_rewriter *r, const lks_node *node) {
    const bool product = lks_ops[node->op].op_class == LKS_CLASS_CONTRACTION;
    if (!product && !is_conversion(node->op)) return false;
    lks_block *const home = r->b.block;
    for (const lks_block *old = node->results[0]->block; old->owner && lks_is_loop(old->owner); old = old->parent) {
        if (!r->b.block->parent || has_operand_from(r, node, r->b.block)) break;
        if (product && lks_constant_trips(old->owner) <= 0) break;
        r->b.block = r->b.block->parent;
    }
    lks_copy_node(r, node);
    r->b.block = home;
    return true;
}

/* `derivative` is NULL for zero. It may be a value that the program already has, and a later derivative by the one is
 * not by the other, so a `read` tells them apart. */
static void bind_derivative(lks_rewriter *r, const lks_value *old, lks_value *derivative) {
    if (derivative) {
        lks_bind(r, old, lks_binary(&r->b, LKS_OP_READ, derivative, derivative));
        return;
    }
    lks_value *zero = lks_number(&r->b, old->type.dtype, 0);
    if (old->placement == LKS_PER_REPLICA) zero = lks_unary(&r->b, LKS_OP_VARY, zero);
    lks_bind(r, old, lks_splat(&r->b, zero, old->type));
}

/* The value to differentiate, computed again if it depends on x through earlier trips of a loop around `node`. */
static lks_value *subject(lks_rewriter *r, const lks_node *node) {
    const expansion *outer = r->context;
    const lks_node *loop = lks_loop_to_replay(outer->old, node);
    if (!loop) return lks_mapped(r, node->operands[0]);
    expansion inner = *outer;
    inner.wanted = lks_values_to_replay(outer->old, loop, node);
    lks_rewriter replay = *r;
    replay.context = &inner;
    replay.map = (lks_value **)lks_duplicate(r->b.arena, (const void *)r->map, (size_t)outer->old->value_count,
                                             sizeof(lks_value *));
    lks_replay(&replay, loop, node);
    return lks_mapped(&replay, node->operands[0]);
}

static bool is_wanted(const expansion *pass, const lks_node *node) {
    bool wanted = !pass->wanted;
    for (int i = 0; i < node->result_count && !wanted; i++) wanted = pass->wanted[node->results[i]->id];
    return wanted;
}

static void take_gradients(lks_rewriter *r, lks_value *y, const lks_values *xs, lks_value **gradients) {
    lks_value *one = lks_number(&r->b, y->type.dtype, 1);
    lks_pull_back(&((const expansion *)r->context)->shared, r->b, &(lks_values){&y, .count = 1}, &one, xs, gradients);
}

static bool expand(lks_rewriter *r, const lks_node *node) {
    if (!is_derivative(node, NULL)) return hoist(r, node);
    const expansion *pass = r->context;
    if (node->op == LKS_OP_GRAD && node->operands[0]->placement != LKS_MIRRORED)
        lks_raise_at(r->b.arena, node->where,
                     "grad needs a mirrored scalar, and this one differs between replicas; all_reduce it first");
    lks_value **derivatives = LKS_NEW(r->b.arena, lks_value *, node->result_count);
    if (is_wanted(pass, node)) {
        lks_value **operands = lks_mapped_operands(r, node);
        lks_value *y = subject(r, node);
        switch ((lks_derivative_op)node->op) {
        case LKS_OP_GRAD:
            take_gradients(r, y, &(lks_values){operands + 1, .count = node->result_count}, derivatives);
            break;
        case LKS_OP_JVP: derivatives[0] = lks_tangent(r->b, y, operands[1], operands[2]); break;
        }
    }
    for (int i = 0; i < node->result_count; i++) bind_derivative(r, node->results[i], derivatives[i]);
    return true;
}

static bool is_marker(const lks_node *node) {
    return node && (node->op == LKS_OP_READ || node->op == LKS_OP_STOP_GRADIENT);
}

static void pass_over_markers(lks_value **values, int count) {
    for (int i = 0; i < count; i++)
        if (is_marker(values[i]->node)) values[i] = values[i]->node->operands[0];
}

/* In place, since the graph is this pass's own, and the largest of the pipeline. */
static void strip_markers(const lks_graph *graph, lks_block *block) {
    int kept = 0;
    for (int i = 0; i < block->nodes.count; i++) {
        lks_node *node = block->nodes.items[i];
        pass_over_markers(node->operands, node->operand_count);
        for (int k = 0; k < node->block_count; k++) strip_markers(graph, node->blocks[k]);
        if (node->op == LKS_OP_COMPOSITE) {
            lks_graph *body = lks_rewrite(lks_body_of(graph, node), NULL, NULL);
            strip_markers(body, body->body);
            node->attrs.composite = lks_with_body(graph->module->arena, node->attrs.composite, body);
        }
        if (!is_marker(node))
            block->nodes.items[kept++] = node;
        else if (!node->operands[0]->name)
            node->operands[0]->name = node->results[0]->name;
    }
    block->nodes.count = kept;
    pass_over_markers(block->yields.items, block->yields.count);
}

lks_graph *lks_pass_differentiate(const lks_graph *graph, const lks_pass_options *options) {
    const bool derives = lks_any_node(graph->body, is_derivative, NULL);
    if (derives) lks_infer_placements(graph, LKS_STAGE_SOURCE);
    lks_map tapes = {.arena = graph->module->arena};
    expansion pass = {.old = graph, .shared.tapes = &tapes};
    const lks_sizes sizes = lks_rounding_sizes(graph, options);
    const int64_t rows = sizes.of[LKS_BATCH] > 0 ? sizes.of[LKS_BATCH] : 1;
    for (int symbol = 0; symbol < LKS_SYMBOL_COUNT; symbol++)
        pass.shared.typical.of[symbol] = lks_is_named(symbol) ? sizes.of[symbol] : rows;
    lks_graph *result = lks_rewrite(graph, derives ? expand : NULL, &pass);
    strip_markers(result, result->body);
    result->is_early = false;
    return result;
}
