/* In exact mode a product over the whole batch takes gathered factors. Replicas that share memory share out that
 * kernel, but distributed ones would each do all of it. So where the sum is long, each makes a slice of the result, and
 * they gather those. */
#include "ir/loop.h"
#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"

/* Chosen, not tuned: the terms that cost about as much as sending their sum, and the multiplications that are worth
 * one more gather. */
enum { LEAST_TERMS = 512, LEAST_WORK = 1 << 24 };

static bool is_in_lowered_loop(const lks_block *block) {
    for (; block->owner; block = block->parent)
        if (lks_is_lowered_loop(block->owner)) return true;
    return false;
}

static int longest_axis(const lks_type *type) {
    int longest = 0;
    for (int axis = 1; axis < type->rank; axis++)
        if (type->dims[axis].offset > type->dims[longest].offset) longest = axis;
    return longest;
}

static bool is_worth_splitting(const lks_node *node, const void *sizes) {
    if (node->op != LKS_OP_DOT) return false;
    const lks_value *result = node->results[0];
    const lks_type *type = &result->type;
    lks_type summed = node->operands[0]->type;
    for (int axis = summed.rank; axis-- > 0;)
        if (node->attrs.axes.at[axis] < node->attrs.rank) summed = lks_remove_axis(summed, axis);
    const double terms = (double)lks_element_count(&summed, sizes);
    return result->placement == LKS_MIRRORED && lks_find_axis(&summed, LKS_BATCH) >= 0 && lks_is_fixed(type) &&
           type->rank > 0 && type->rank < LKS_MAX_RANK && terms >= LEAST_TERMS &&
           terms * (double)lks_element_count(type, NULL) >= LEAST_WORK && !is_in_lowered_loop(result->block);
}

static lks_value *own_slice(lks_builder *b, lks_value *x, int axis, int64_t length) {
    if (axis < 0) return x;
    const lks_dim all = lks_fixed(length * b->graph->module->replicas);
    lks_value *replica = lks_emit(b, LKS_OP_REPLICA_ID, NULL, NULL, NULL, NULL);
    return lks_emit(b, LKS_OP_DYNAMIC_SLICE, lks_pad(b, x, 0, axis, lks_fixed(0), all, 1),
                    lks_with_number(b, LKS_OP_MUL, replica, (double)length), NULL,
                    &(lks_attrs){.axis = axis, .size = lks_fixed(length)});
}

static bool visit(lks_rewriter *r, const lks_node *dot) {
    if (!is_worth_splitting(dot, r->context)) return false;
    lks_builder *b = &r->b;
    const lks_type *type = &dot->results[0]->type;
    const int axis = longest_axis(type), replicas = b->graph->module->replicas;
    const int64_t length = lks_divide_up(type->dims[axis].offset, replicas);
    lks_value *x = own_slice(b, lks_mapped(r, dot->operands[0]), lks_axes_find(&dot->attrs.axes, axis), length);
    lks_value *y = own_slice(b, lks_mapped(r, dot->operands[1]), lks_axes_find(&dot->attrs.other_axes, axis), length);
    lks_value *slices = lks_unary(b, LKS_OP_ALL_GATHER, lks_emit(b, LKS_OP_DOT, x, y, NULL, &dot->attrs));
    lks_value *padded =
        lks_reshape(b, lks_move_axis(b, slices, 0, axis), lks_with_dim(*type, axis, lks_fixed(length * replicas)));
    lks_bind(r, dot->results[0], lks_slice(b, padded, axis, lks_fixed(0), type->dims[axis], 1));
    return true;
}

lks_graph *lks_pass_split_results(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->keeps_bits || !options->target.distributed || graph->module->replicas == 1) return (lks_graph *)graph;
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    lks_sizes sizes = lks_global_sizes(options);
    return lks_rewrite_if(graph, is_worth_splitting, visit, &sizes);
}
