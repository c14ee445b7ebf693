/* In exact mode, gives the products over the rows of bulk, such as the gradient of attention's keys, an order that
 * small tiles can keep: a run is a tile's rows. Where heads of queries share their keys, runs would reach from one head
 * into the next. So each head makes a product of its own, and those are a second sum's terms. */
#include "ir/composite.h"
#include "passes/bulk/bulk.h"

/* Chosen, not tuned. To change one, or what find.c takes for bulk at those sizes, is to change exact results. */
enum { RUN_ROWS = 32, LARGE_BATCH = 1024, LONG_LENGTH = 1024 };

/* The label of the summed axis before the rows, if the parts that it gives are no larger than the bulk; or -1. */
static int label_of_heads(const lks_bulks *all, const lks_node *dot) {
    int first = -1;
    for (int i = 0; i < dot->attrs.axes.count; i++) {
        const int label = dot->attrs.axes.at[i];
        if (label < dot->attrs.rank || lks_dim_is(dot->operands[0]->type.dims[i], 1)) continue;
        if (first < 0 || label < dot->attrs.axes.at[first]) first = i;
    }
    const lks_dim heads = dot->operands[0]->type.dims[first];
    const double parts = (double)heads.offset * (double)lks_element_count(&dot->results[0]->type, &all->sizes);
    const bool fits = parts <= (double)lks_element_count(&all->of[dot->id]->shape, &all->sizes);
    return !heads.symbol && fits && dot->attrs.rank < LKS_MAX_RANK ? dot->attrs.axes.at[first] : -1;
}

/* The heads become the result's axis at `place`. */
static void keep_heads(lks_axes *labels, int heads, int place) {
    for (int i = 0; i < labels->count; i++) {
        const int label = labels->at[i];
        labels->at[i] = label == heads ? place : label + (label >= place && label < heads);
    }
}

static lks_value *sum_heads(lks_builder *b, lks_value *const *factors, lks_attrs attrs, int heads) {
    const int place = attrs.rank > 2 ? attrs.rank - 2 : 0;
    keep_heads(&attrs.axes, heads, place);
    keep_heads(&attrs.other_axes, heads, place);
    attrs.rank++;
    lks_value *parts = lks_emit(b, LKS_OP_DOT, lks_widen(b, factors[0]), lks_widen(b, factors[1]), NULL, &attrs);
    return lks_cast(b, lks_reduce(b, LKS_OP_SUM, parts, lks_axis_range(place, place + 1)), factors[0]->type.dtype);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const lks_bulks *all = r->context;
    if (node->op == LKS_OP_COMPOSITE) {
        lks_replace_body(r, node, lks_pass_settle_bulk(lks_body_of(r->b.graph, node), NULL));
        return true;
    }
    const lks_bulk *bulk = all->of[node->id];
    if (node->op != LKS_OP_DOT || !bulk || !all->is_sink[node->id] || bulk->rows == 0 ||
        !lks_is_float(node->results[0]->type.dtype))
        return false;
    const lks_axes summed = lks_summed_roles(all, node);
    if (lks_axes_find(&summed, lks_row_role(bulk)) < 0 || summed.count > 2) return false;
    const int heads = summed.count == 2 ? label_of_heads(all, node) : -1;
    if (summed.count == 2 && heads < 0) return false;
    lks_attrs attrs = node->attrs;
    attrs.step = RUN_ROWS;
    lks_value *const *factors = lks_mapped_operands(r, node);
    lks_bind(r, node->results[0],
             heads < 0 ? lks_emit(&r->b, LKS_OP_DOT, factors[0], factors[1], NULL, &attrs)
                       : sum_heads(&r->b, factors, attrs, heads));
    return true;
}

lks_graph *lks_pass_settle_bulk(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    if (!graph->module->exact) return (lks_graph *)graph;
    lks_pass_options large = {.capacity = LARGE_BATCH};
    for (int i = 0; i < LKS_MAX_NAMED; i++) large.named.of[i] = LONG_LENGTH;
    lks_bulks all = lks_find_bulk(graph, &large);
    return lks_rewrite(graph, visit, &all);
}
