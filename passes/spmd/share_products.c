/* With few rows and a large weight, it is the weight that costs: each replica would read all of it, half of it fresh
 * from another core's cache. So replicas that share memory gather the rows instead, and share out one whole product.
 * A small weight is always divided along its first axis, so that each part stays with one core from step to step. */
#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"
#include "passes/spmd/gather.h"
#include "passes/sum_order.h"

/* In elements, and chosen, not tuned: 64 KiB of f32, which is past a core's L1 cache, and 512 KiB, which fits its L2.
 */
enum { LEAST_WEIGHT = 16384, MOST_KEPT = 131072 };

typedef struct {
    lks_sizes sizes;    /* with every replica's rows */
    lks_value **wholes; /* by old value id: every replica's rows of it, if they have been computed */
    int threads;
    bool divergent;
} sharing;

static double count_of(const sharing *s, const lks_value *value) {
    return (double)lks_element_count(&value->type, &s->sizes);
}

static lks_value *split(lks_builder *b, lks_value *x, lks_axes *labels, int label, int parts) {
    const int axis = lks_axes_find(labels, label);
    for (int i = labels->count++; i >= 0; i--) labels->at[i] = i == axis ? 0 : labels->at[i - (i > axis)] + 1;
    const lks_type inner = lks_with_dim(x->type, axis, lks_fixed(x->type.dims[axis].offset / parts));
    return lks_reshape(b, x, lks_insert_axis(inner, axis, lks_fixed(parts)));
}

/* In exact mode the parts must be the product's runs, within one stretch. Gives 1 if those don't suit. */
static int count_runs(const lks_node *dot, const lks_value *w, int threads) {
    const int64_t depth = w->type.dims[0].offset, run = lks_exact_run(dot);
    const bool suits =
        lks_is_plain_product(dot) && depth % run == 0 && depth <= LKS_EXACT_STRETCH && depth / run % threads == 0;
    return suits ? (int)(depth / run) : 1;
}

/* If the weight's first axis is summed over, there is one product for each part of it. */
static lks_value *multiply(lks_builder *b, const sharing *s, const lks_node *dot, lks_value *const *factors, int side) {
    const lks_value *w = dot->operands[side], *x = dot->operands[!side], *y = dot->results[0];
    lks_attrs attrs = dot->attrs;
    const int label = (side ? attrs.other_axes : attrs.axes).at[0];
    const bool has_room = x->type.rank < LKS_MAX_RANK && w->type.rank < LKS_MAX_RANK && y->type.rank < LKS_MAX_RANK;
    const int parts = b->graph->module->exact ? count_runs(dot, w, s->threads)
                                              : lks_depth_parts(y->type.dtype, w->type.dims[0].offset, s->threads);
    if (label < attrs.rank || !has_room || parts == 1 || count_of(s, w) < count_of(s, x) + parts * count_of(s, y) ||
        count_of(s, w) > s->threads * MOST_KEPT)
        return lks_emit(b, LKS_OP_DOT, factors[0], factors[1], NULL, &attrs);
    lks_value *first = split(b, factors[0], &attrs.axes, label, parts);
    lks_value *second = split(b, factors[1], &attrs.other_axes, label, parts);
    attrs.rank++;
    return lks_reduce(b, LKS_OP_SUM, lks_emit(b, LKS_OP_DOT, first, second, NULL, &attrs), lks_axis_range(0, 1));
}

static bool has_large_weight(const lks_node *node, const void *context) {
    if (node->op != LKS_OP_DOT && node->op != LKS_OP_CONV && node->op != LKS_OP_CONV_INPUT) return false;
    const lks_value *w = node->operands[lks_is_fixed(&node->operands[1]->type)];
    return w->placement == LKS_MIRRORED && lks_is_fixed(&w->type) && count_of(context, w) >= LEAST_WEIGHT;
}

static lks_value *share_product(lks_rewriter *r, const sharing *s, const lks_node *dot) {
    const int side = lks_is_fixed(&dot->operands[1]->type);
    const lks_value *w = dot->operands[side], *x = dot->operands[!side], *y = dot->results[0];
    const bool is_whole = y->placement == LKS_MIRRORED;
    if (count_of(s, w) < count_of(s, x) + count_of(s, y) ||
        (!is_whole && (!lks_has_plain_rows(&x->type) || !lks_has_plain_rows(&y->type))))
        return NULL;
    lks_value **factors = lks_mapped_operands(r, dot);
    if (!is_whole) factors[!side] = s->wholes[x->id] ? s->wholes[x->id] : lks_gather(&r->b, factors[!side]);
    if (dot->op == LKS_OP_DOT) return multiply(&r->b, s, dot, factors, side);
    lks_attrs attrs = dot->attrs;
    attrs.type.dims[0] = factors[0]->type.dims[0];
    return lks_emit(&r->b, dot->op, factors[0], factors[1], NULL, &attrs);
}

static bool spreads_mirrored(const lks_value *old) {
    return lks_made_by(old, LKS_OP_BROADCAST) && old->node->operands[0]->placement == LKS_MIRRORED;
}

/* What follows such a product is done on all the rows too, so that it fuses in, and needs no gathering again. */
static lks_value *share_elementwise(lks_rewriter *r, const sharing *s, const lks_node *node) {
    lks_value **operands = lks_mapped_operands(r, node);
    const lks_value *like = NULL;
    for (int i = 0; i < node->operand_count; i++) {
        if (s->wholes[node->operands[i]->id])
            like = s->wholes[node->operands[i]->id];
        else if (!spreads_mirrored(node->operands[i]))
            return NULL;
    }
    if (!like) return NULL;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_node *made = operands[i]->node;
        lks_value *whole = s->wholes[node->operands[i]->id];
        operands[i] = whole ? whole : lks_broadcast(&r->b, made->operands[0], like->type, made->attrs.axes);
    }
    return lks_emit_node(&r->b, node->op, operands, node->operand_count, &node->attrs)->results[0];
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    sharing *s = r->context;
    if (!s->divergent && lks_diverges(node)) {
        s->divergent = true;
        lks_copy_node(r, node);
        s->divergent = false;
        return true;
    }
    lks_value *shared = NULL;
    if (has_large_weight(node, s) && !s->divergent) shared = share_product(r, s, node);
    if (lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE && node->op != LKS_OP_CHECK && !s->divergent)
        shared = share_elementwise(r, s, node);
    if (!shared) return false;
    const lks_value *result = node->results[0];
    if (result->placement == LKS_MIRRORED) {
        lks_bind(r, result, shared);
        return true;
    }
    s->wholes[result->id] = shared;
    lks_bind(r, result,
             lks_emit(&r->b, LKS_OP_LOCAL, shared, NULL, NULL,
                      &(lks_attrs){.axis = lks_find_axis(&result->type, LKS_LOCAL_BATCH)}));
    return true;
}

lks_graph *lks_pass_share_products(const lks_graph *graph, const lks_pass_options *options) {
    const int threads = options->target.cpu_threads > 0 ? options->target.cpu_threads : graph->module->replicas;
    if (threads == 1 || options->target.distributed) return (lks_graph *)graph;
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    sharing s = {.threads = threads,
                 .sizes = lks_global_sizes(options),
                 .wholes = LKS_NEW(graph->module->arena, lks_value *, graph->value_count)};
    return lks_rewrite_if(graph, has_large_weight, visit, &s);
}
