/* Collectives for replicas that share memory. An all-gather costs them only a barrier, because each replica computes
 * its part straight into the common buffer. So an all-reduce becomes an all-gather and a reduction, which fuses into
 * whatever uses it. passes/sum_order.h says when a sum is made in another way. */
#include "passes/spmd/gather.h"
#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"
#include "passes/sum_order.h"

#include <math.h>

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

/* Of an op that sums over the rows, or -1. */
static int first_factor(const lks_node *node) {
    if (node->op == LKS_OP_SCATTER_ADD && lks_is_splat_of(node->operands[0], 0) &&
        node->operands[0]->placement == LKS_MIRRORED)
        return 1;
    return node->op == LKS_OP_DOT || node->op == LKS_OP_CONV_WEIGHT || node->op == LKS_OP_SPARSE_DOT_T ? 0 : -1;
}

/* Infinity if it has no factors that can be gathered. */
static double count_factors(const lks_value *partial, const lks_sizes *sizes) {
    const lks_node *node = partial->node;
    double factors = 0;
    if (!node || first_factor(node) < 0) return INFINITY;
    for (int i = first_factor(node); i < node->operand_count; i++) {
        const lks_type *type = &node->operands[i]->type;
        if (lks_find_axis(type, LKS_ENTRIES) >= 0 && node->operands[i]->placement == LKS_MIRRORED) continue;
        if (!lks_has_plain_rows(type)) return INFINITY;
        factors += (double)lks_element_count(type, sizes);
    }
    return factors;
}

/* `old` is in the graph that is being rewritten, whose placements are known. */
static lks_value *gather_old(lks_rewriter *r, const lks_value *old) {
    const lks_value *whole = lks_made_by(old, LKS_OP_LOCAL) ? old->node->operands[0] : NULL;
    return whole && whole->placement == LKS_MIRRORED ? lks_mapped(r, whole) : lks_gather(&r->b, lks_mapped(r, old));
}

static lks_value *reduce_replicas(lks_rewriter *r, lks_op reduction, const lks_value *old) {
    const lks_pass_options *options = r->context;
    lks_builder *b = &r->b;
    lks_value *partial = lks_mapped(r, old);
    const lks_sizes sizes = lks_global_sizes(options);
    const double elements = (double)lks_element_count(&old->type, &sizes);
    /* A communicator's maxima lose NaNs. */
    const lks_value *sum = lks_made_by(old, LKS_OP_TRANSPOSE) ? old->node->operands[0] : old;
    const lks_replica_order order =
        reduction == LKS_OP_SUM ? lks_order_over_replicas(&options->target, sum, elements, count_factors(sum, &sizes))
                                : LKS_SUM_OF_PARTS;
    const lks_node *node = sum->node;
    if (node && order == LKS_SUM_OF_ALL_ROWS) {
        lks_value **operands = lks_mapped_operands(r, node);
        for (int i = 0; i < node->operand_count; i++)
            if (lks_has_plain_rows(&node->operands[i]->type)) operands[i] = gather_old(r, node->operands[i]);
        lks_value *whole = lks_emit_node(b, node->op, operands, node->operand_count, &node->attrs)->results[0];
        return sum == old ? whole : lks_transpose(b, whole, old->node->attrs.axes);
    }
    if (order == LKS_SUM_BY_COMMUNICATOR)
        return lks_emit(b, LKS_OP_ALL_REDUCE, partial, NULL, NULL, &(lks_attrs){.reduction = reduction});
    return lks_reduce(b, reduction, lks_gather(b, partial), lks_axis_range(0, 1));
}

static bool is_exchange(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_ALL_REDUCE || node->op == LKS_OP_ALL_GATHER;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!is_exchange(node, NULL)) return false;
    for (int i = 0; i < node->operand_count; i++) {
        const lks_value *x = node->operands[i];
        /* A combined collective has one place, and each of its parts has a better one. */
        if (x->node && x->node->where) r->b.where = x->node->where;
        lks_bind(r, node->results[i],
                 node->op == LKS_OP_ALL_GATHER ? gather_old(r, x) : reduce_replicas(r, node->attrs.reduction, x));
    }
    return true;
}

lks_graph *lks_pass_gather(const lks_graph *graph, const lks_pass_options *options) {
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    return lks_rewrite_if(graph, is_exchange, visit, (void *)options);
}
