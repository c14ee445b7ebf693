/* Collectives for replicas that share memory. An all-gather costs them only a barrier, because each replica computes
 * its part straight into the common buffer. So an all-reduce becomes an all-gather and a reduction, which fuses into
 * whatever uses it. passes/sum_order.h says when a sum is made in another way. */
#include "passes/spmd/gather.h"
#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"
#include "passes/sum_order.h"

#include <math.h>

enum { MOST_LOOKUPS = 1024 }; /* of one table; bounds the recursion */

typedef struct {
    const lks_pass_options *options;
    lks_value **unrounded; /* by the old id of a half sum, or of a view of one */
} gathering;

/* With the rows first, each replica's part is one run of bytes. */
lks_value *lks_gather(lks_builder *b, lks_value *x) {
    const int axis = lks_find_axis(&x->type, LKS_LOCAL_BATCH);
    if (axis <= 0) return lks_unary(b, LKS_OP_ALL_GATHER, x);
    return lks_move_axis(b, lks_unary(b, LKS_OP_ALL_GATHER, lks_move_axis(b, x, axis, 0)), 0, axis);
}

bool lks_has_plain_rows(const lks_type *type) {
    const int axis = lks_find_axis(type, LKS_LOCAL_BATCH);
    if (axis < 0 || type->dims[axis].offset != 0) return false;
    const lks_type rest = lks_remove_axis(*type, axis);
    return lks_find_axis(&rest, LKS_LOCAL_BATCH) < 0;
}

/* What a part adds up to over the replicas, if that is a mirrored value: zeros, or one that only the first counts. */
static const lks_value *mirrored_sum(const lks_value *part) {
    if (lks_is_splat_of(part, 0)) return part->placement == LKS_MIRRORED ? part : NULL;
    if (!lks_made_by(part, LKS_OP_WHERE) || !lks_made_by(part->node->operands[0], LKS_OP_BROADCAST)) return NULL;
    lks_value *const *operands = part->node->operands;
    const lks_value *test = operands[0]->node->operands[0];
    const bool on_first = lks_made_by(test, LKS_OP_EQ) && lks_made_by(test->node->operands[0], LKS_OP_REPLICA_ID) &&
                          lks_is_splat_of(test->node->operands[1], 0);
    return on_first && lks_is_splat_of(operands[2], 0) && operands[1]->placement == LKS_MIRRORED ? operands[1] : NULL;
}

/* So many of an op's first operands are parts themselves, as where a table is looked up several times. */
static int count_parts(const lks_node *node) {
    return node->op == LKS_OP_ADD ? 2 : node->op == LKS_OP_SCATTER_ADD;
}

/* Infinity unless it is a sum over the rows whose factors can be gathered. A `base` is summed apart. */
static double count_factors(const lks_value *part, const lks_value *base, const lks_sizes *sizes, bool is_whole_sum,
                            int *budget) {
    const lks_node *node = part->node;
    if (part == base || (!is_whole_sum && mirrored_sum(part))) return 0;
    const bool is_product = is_whole_sum && (lks_made_by(part, LKS_OP_DOT) || lks_made_by(part, LKS_OP_CONV_WEIGHT) ||
                                             lks_made_by(part, LKS_OP_SPARSE_DOT_T));
    if (!node || (!is_product && count_parts(node) == 0) || --*budget < 0) return INFINITY;
    double factors = 0;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_value *x = node->operands[i];
        if (i < count_parts(node))
            factors += count_factors(x, base, sizes, false, budget);
        else if (lks_find_axis(&x->type, LKS_ENTRIES) < 0 || x->placement != LKS_MIRRORED)
            factors += lks_has_plain_rows(&x->type) ? (double)lks_element_count(&x->type, sizes) : INFINITY;
    }
    return factors;
}

/* `old` is in the graph that is being rewritten, whose placements are known. */
static lks_value *gather_old(lks_rewriter *r, const lks_value *old) {
    const lks_value *whole = lks_made_by(old, LKS_OP_LOCAL) ? old->node->operands[0] : NULL;
    return whole && whole->placement == LKS_MIRRORED ? lks_mapped(r, whole) : lks_gather(&r->b, lks_mapped(r, old));
}

static lks_value *reduce_replicas(lks_rewriter *r, lks_op reduction, const lks_value *old);

static lks_value *sum_all_rows(lks_rewriter *r, const lks_value *part, const lks_value *base) {
    const lks_node *node = part->node;
    if (part == base) return lks_cast(&r->b, reduce_replicas(r, LKS_OP_SUM, part), part->type.dtype);
    if (mirrored_sum(part)) return lks_mapped(r, mirrored_sum(part));
    lks_value **operands = lks_mapped_operands(r, node);
    for (int i = 0; i < node->operand_count; i++) {
        if (i < count_parts(node))
            operands[i] = sum_all_rows(r, node->operands[i], base);
        else if (lks_has_plain_rows(&node->operands[i]->type))
            operands[i] = gather_old(r, node->operands[i]);
    }
    return lks_emit_node(&r->b, node->op, operands, node->operand_count, &node->attrs)->results[0];
}

/* In mixed precision each replica has rounded its part of a gradient, as one device would the whole. To round their
 * sum too, only to widen it for the update, would add an error that one device does not make. */
static bool keeps_excess(const lks_pass_options *options) {
    return lks_is_half(options->precision) && options->target.distributed && !options->keeps_bits;
}

/* What a chain of lookups adds its rows to, if that is a sum of its own: the output layer's share of a tied table. */
static const lks_value *dense_base(const lks_value *part) {
    const lks_value *base = part;
    for (int i = 0; i < MOST_LOOKUPS && lks_made_by(base, LKS_OP_SCATTER_ADD); i++) base = base->node->operands[0];
    return base != part && !mirrored_sum(base) && (!base->node || count_parts(base->node) == 0) ? base : NULL;
}

/* A sum of half types may come back in f32. A communicator would round one after each replica's term. */
static lks_value *reduce_replicas(lks_rewriter *r, lks_op reduction, const lks_value *old) {
    const lks_pass_options *options = ((const gathering *)r->context)->options;
    lks_builder *b = &r->b;
    lks_value *partial = lks_mapped(r, old);
    const lks_sizes sizes = lks_global_sizes(options);
    const double elements = (double)lks_element_count(&old->type, &sizes);
    const lks_value *sum = lks_made_by(old, LKS_OP_TRANSPOSE) ? old->node->operands[0] : old;
    int budget = MOST_LOOKUPS;
    /* The base can travel during the backward pass, which leaves only the rows for its end. */
    const lks_value *base = options->target.overlaps && !options->keeps_bits ? dense_base(sum) : NULL;
    const double factors = count_factors(sum, base, &sizes, true, &budget);
    /* A communicator's maxima lose NaNs. */
    const lks_replica_order order =
        reduction == LKS_OP_SUM ? lks_order_over_replicas(&options->target, sum, elements, factors) : LKS_SUM_OF_PARTS;
    if (sum->node && order == LKS_SUM_OF_ALL_ROWS)
        return sum == old ? sum_all_rows(r, sum, base)
                          : lks_transpose(b, sum_all_rows(r, sum, base), old->node->attrs.axes);
    if (order == LKS_SUM_BY_COMMUNICATOR)
        return lks_emit(b, LKS_OP_ALL_REDUCE, lks_widen(b, partial), NULL, NULL, &(lks_attrs){.reduction = reduction});
    lks_value *parts = lks_gather(b, partial);
    const bool widens = reduction == LKS_OP_SUM && keeps_excess(options);
    return lks_reduce(b, reduction, widens ? lks_widen(b, parts) : parts, lks_axis_range(0, 1));
}

static bool is_exchange(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_ALL_REDUCE || node->op == LKS_OP_ALL_GATHER;
}

static bool follow_unrounded(lks_rewriter *r, const gathering *g, const lks_node *node) {
    lks_value *sum = node->operand_count == 1 ? g->unrounded[node->operands[0]->id] : NULL;
    if (!sum || node->result_count != 1) return false;
    const lks_value *result = node->results[0];
    if (node->op == LKS_OP_TRANSPOSE) g->unrounded[result->id] = lks_transpose(&r->b, sum, node->attrs.axes);
    if (node->op == LKS_OP_RESHAPE) g->unrounded[result->id] = lks_reshape(&r->b, sum, result->type);
    if (node->op != LKS_OP_CAST || result->type.dtype != LKS_F32) return false;
    lks_bind(r, result, sum);
    return true;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const gathering *g = r->context;
    if (!is_exchange(node, NULL)) return follow_unrounded(r, g, node);
    for (int i = 0; i < node->operand_count; i++) {
        const lks_value *x = node->operands[i];
        /* A combined collective has one place, and each of its parts has a better one. */
        if (x->node && x->node->where) r->b.where = x->node->where;
        lks_value *made =
            node->op == LKS_OP_ALL_GATHER ? gather_old(r, x) : reduce_replicas(r, node->attrs.reduction, x);
        if (made->type.dtype != x->type.dtype && keeps_excess(g->options)) g->unrounded[node->results[i]->id] = made;
        lks_bind(r, node->results[i], lks_cast(&r->b, made, x->type.dtype));
    }
    return true;
}

lks_graph *lks_pass_gather(const lks_graph *graph, const lks_pass_options *options) {
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    gathering g = {options, LKS_NEW(graph->module->arena, lks_value *, graph->value_count)};
    return lks_rewrite_if(graph, is_exchange, visit, &g);
}
