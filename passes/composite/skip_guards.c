/* A composite that asks whether its operands are finite, as masked attention does, pays for the answer in every call,
 * though it is nearly always yes. So its body runs first with that taken for granted, and again as it is written only
 * if that proves wrong. A product's result shows whether its factors were finite, which may spare a pass over those. */
#include "ir/casts.h"
#include "ir/composite.h"
#include "passes/analysis/placement.h"
#include "passes/composite/inline.h"
#include "passes/passes.h"

enum { LEAST_GUARDED_BYTES = 16 << 10 }; /* fewer are guarded sooner than a branch is taken; chosen, not tuned */

/* The parameter that `x` has all the elements of, or NULL. */
static const lks_value *parameter_of(const lks_value *x) {
    while (lks_made_by(x, LKS_OP_RESHAPE) || lks_made_by(x, LKS_OP_TRANSPOSE) || lks_made_by(x, LKS_OP_BROADCAST) ||
           lks_is_widening(x))
        x = x->node->operands[0];
    return x->node ? NULL : x;
}

static const lks_value *guarded_by(const lks_node *node) {
    return node->op == LKS_OP_ISFINITE ? parameter_of(node->operands[0]) : NULL;
}

static bool guards(const lks_node *node, const void *parameter) {
    return guarded_by(node) == parameter;
}

static bool assume_finite(lks_rewriter *r, const lks_node *node) {
    if (guarded_by(node)) lks_bind(r, node->results[0], lks_full(&r->b, node->results[0]->type, 1));
    return guarded_by(node) != NULL;
}

static bool is_worth_it(const lks_node *node, const void *sizes) {
    if (node->op != LKS_OP_COMPOSITE) return false;
    const lks_block *body = node->attrs.composite->body->body;
    bool varies = false, large = false;
    for (int i = 0; i < node->operand_count; i++) {
        varies |= node->operands[i]->placement != LKS_MIRRORED;
        large |= lks_byte_count(&node->operands[i]->type, sizes) >= LEAST_GUARDED_BYTES &&
                 lks_any_node(body, guards, body->params.items[i]);
    }
    /* Each replica would take its own branch. */
    for (int i = 0; i < node->result_count; i++)
        if (varies && node->results[i]->placement == LKS_MIRRORED) return false;
    return large;
}

static bool may_vanish(const lks_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].offset + type->dims[i].scale <= 0) return true;
    return false;
}

/* The smallest value that is finite only if the parameter is. */
static const lks_value *witness_of(const lks_block *body, const lks_value *parameter, const lks_sizes *sizes) {
    const lks_value *best = parameter;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *dot = body->nodes.items[i];
        const lks_type *type = &dot->results[0]->type;
        if (dot->op == LKS_OP_DOT && !may_vanish(type) &&
            (parameter_of(dot->operands[0]) == parameter || parameter_of(dot->operands[1]) == parameter) &&
            lks_element_count(type, sizes) < lks_element_count(&best->type, sizes))
            best = dot->results[0];
    }
    return best;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const lks_pass_options *options = r->context;
    const lks_sizes sizes = lks_global_sizes(options);
    if (!is_worth_it(node, &sizes) || lks_is_taken(node, options)) return false;
    lks_builder *b = &r->b;
    const lks_graph *written = lks_body_of(b->graph, node);
    const lks_graph *plain = lks_pass_simplify(lks_rewrite(written, assume_finite, NULL), options);
    const lks_rewriter inlined = lks_inline_body(*b, plain, lks_mapped_operands(r, node));
    lks_value *finite = lks_integer(b, LKS_BOOL, 1);
    for (int i = 0; i < node->operand_count; i++) {
        if (!lks_any_node(written->body, guards, written->body->params.items[i])) continue;
        lks_value *x = lks_mapped(&inlined, witness_of(plain->body, plain->body->params.items[i], &sizes));
        x = lks_reduce(b, LKS_OP_MIN, lks_unary(b, LKS_OP_ISFINITE, x), lks_axis_range(0, x->type.rank));
        finite = lks_binary(b, LKS_OP_AND, finite, x);
    }
    lks_block *blocks[2];
    for (int k = 0; k < 2; k++) {
        blocks[k] = lks_begin_block(b);
        const lks_node *again = k ? lks_copy_node(r, node) : NULL;
        for (int i = 0; i < node->result_count; i++)
            lks_yield(b, again ? again->results[i] : lks_mapped(&inlined, plain->body->yields.items[i]));
        lks_end_block(b);
    }
    const lks_node *branch = lks_emit_control(b, LKS_OP_IF, &finite, 1, blocks[0], blocks[1]);
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], branch->results[i]);
    return true;
}

/* A GPU's host would have to wait for the answer. */
lks_graph *lks_pass_skip_guards(const lks_graph *graph, const lks_pass_options *options) {
    if (options->target.has_gpu) return (lks_graph *)graph;
    const lks_sizes sizes = lks_global_sizes(options);
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    return lks_any_node(graph->body, is_worth_it, &sizes) ? lks_rewrite(graph, visit, (void *)options)
                                                          : (lks_graph *)graph;
}
