/* Where heads of queries share their keys, the keys' gradient is a sum over those heads and their rows. In exact mode
 * its runs would reach from one head into the next, which no tile does. So each head makes a product of its own, and
 * those are a second sum's terms. */
#include "ir/composite.h"
#include "passes/passes.h"

enum { LEAST_ROWS = 64, LONG_LENGTH = 4096 }; /* chosen, not tuned; to change either is to change exact results */

static lks_dim size_of_label(const lks_node *dot, int label) {
    return dot->operands[0]->type.dims[lks_axes_find(&dot->attrs.axes, label)];
}

/* The first of two summed labels, if the product is of that kind; or -1. */
static int label_of_heads(const lks_node *dot) {
    if (dot->op != LKS_OP_DOT || !lks_is_float(dot->results[0]->type.dtype) || dot->attrs.rank == LKS_MAX_RANK)
        return -1;
    const lks_attrs *attrs = &dot->attrs;
    lks_axes summed = {0};
    bool batched = false;
    for (int i = 0; i < attrs->axes.count; i++) {
        const int label = attrs->axes.at[i];
        batched |= label < attrs->rank && lks_axes_find(&attrs->other_axes, label) >= 0;
        if (label >= attrs->rank && !lks_dim_is(size_of_label(dot, label), 1)) summed.at[summed.count++] = label;
    }
    if (!batched || summed.count != 2) return -1;
    const bool rises = summed.at[0] < summed.at[1];
    const lks_dim heads = size_of_label(dot, summed.at[!rises]);
    const lks_sizes sizes = lks_with_all_named(lks_nominal_sizes(), LONG_LENGTH);
    const double parts = (double)heads.offset * (double)lks_element_count(&dot->results[0]->type, &sizes);
    const bool shrinks = parts <= (double)lks_element_count(&dot->operands[0]->type, &sizes) ||
                         parts <= (double)lks_element_count(&dot->operands[1]->type, &sizes);
    const bool is_long = lks_dim_size(size_of_label(dot, summed.at[rises]), &sizes) >= LEAST_ROWS;
    return !heads.symbol && shrinks && is_long ? summed.at[!rises] : -1;
}

/* The heads become the result's axis at `place`. */
static void keep_heads(lks_axes *labels, int heads, int place) {
    for (int i = 0; i < labels->count; i++) {
        const int label = labels->at[i];
        labels->at[i] = label == heads ? place : label + (label >= place && label < heads);
    }
}

static bool holds_heads(const lks_node *node, const void *unused) {
    return node->op == LKS_OP_COMPOSITE ? lks_any_node(node->attrs.composite->body->body, holds_heads, unused)
                                        : label_of_heads(node) >= 0;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    lks_builder *b = &r->b;
    if (!holds_heads(node, NULL)) return false;
    if (node->op == LKS_OP_COMPOSITE) {
        lks_replace_body(r, node, lks_rewrite(lks_body_of(b->graph, node), visit, NULL));
        return true;
    }
    lks_attrs attrs = node->attrs;
    const int heads = label_of_heads(node), place = attrs.rank > 2 ? attrs.rank - 2 : 0;
    keep_heads(&attrs.axes, heads, place);
    keep_heads(&attrs.other_axes, heads, place);
    attrs.rank++;
    lks_value *const *factors = lks_mapped_operands(r, node);
    lks_value *parts = lks_emit(b, LKS_OP_DOT, lks_widen(b, factors[0]), lks_widen(b, factors[1]), NULL, &attrs);
    lks_value *sum = lks_reduce(b, LKS_OP_SUM, parts, lks_axis_range(place, place + 1));
    lks_bind(r, node->results[0], lks_cast(b, sum, node->results[0]->type.dtype));
    return true;
}

lks_graph *lks_pass_split_heads(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    return graph->module->exact ? lks_rewrite_if(graph, holds_heads, visit, NULL) : (lks_graph *)graph;
}
