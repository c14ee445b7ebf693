/* A sort of which only slices are used, as by `top_k` or a median, need only find the ranks that those span. */
#include "ir/rewrite.h"
#include "passes/passes.h"

/* Of a value: the items that are used, along its op's axis. */
typedef struct {
    int64_t first, end;
    bool all;
} demand;

/* A slice of a run-time axis has a known start too, which it takes from the check of its end. */
static bool is_known(const lks_value *value, int64_t *number) {
    const void *element = NULL;
    int64_t less = 0;
    if (lks_is_splat(value, &element)) {
        *number = lks_get_integer(value->type.dtype, element, 0);
        return *number >= 0 && *number <= INT32_MAX;
    }
    if (lks_made_by(value, LKS_OP_CHECK)) return is_known(value->node->operands[0], number);
    if (!lks_made_by(value, LKS_OP_SUB) || !is_known(value->node->operands[0], number) ||
        !is_known(value->node->operands[1], &less))
        return false;
    return (*number -= less) >= 0;
}

static demand asked_by(const lks_node *user, int axis) {
    const lks_attrs *attrs = &user->attrs;
    int64_t first = attrs->start.offset;
    const bool starts_at_a_known_rank = user->op == LKS_OP_SLICE
                                            ? !attrs->start.symbol
                                            : user->op == LKS_OP_DYNAMIC_SLICE && is_known(user->operands[1], &first);
    if (!starts_at_a_known_rank || attrs->axis != axis || attrs->size.symbol || attrs->size.offset == 0)
        return (demand){.all = true};
    const int64_t last = first + (attrs->size.offset - 1) * (user->op == LKS_OP_SLICE ? attrs->step : 1);
    return (demand){.first = first < last ? first : last, .end = (first < last ? last : first) + 1};
}

static void find_demands(demand *demands, const lks_block *block) {
    for (int i = 0; i < block->yields.count; i++) demands[block->yields.items[i]->id].all = true;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *user = block->nodes.items[i];
        for (int k = 0; k < user->block_count; k++) find_demands(demands, user->blocks[k]);
        for (int k = 0; k < user->operand_count; k++) {
            if (!lks_made_by(user->operands[k], LKS_OP_ARGSORT)) continue;
            const demand asked = asked_by(user, user->operands[k]->node->attrs.axis);
            demand *total = &demands[user->operands[k]->id];
            if (total->end == 0 || asked.first < total->first) total->first = asked.first;
            if (asked.end > total->end) total->end = asked.end;
            total->all |= asked.all;
        }
    }
}

static bool is_argsort(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_ARGSORT;
}

static const demand *partial_demand(const lks_rewriter *r, const lks_value *order) {
    const demand *used = (const demand *)r->context + order->id;
    if (!lks_made_by(order, LKS_OP_ARGSORT) || used->all || used->first < 0 || used->end > INT32_MAX) return NULL;
    return lks_dim_is(order->type.dims[order->node->attrs.axis], used->end - used->first) ? NULL : used;
}

/* The sort gives only its part, so the slices start that much earlier. */
static bool visit(lks_rewriter *r, const lks_node *node) {
    const bool cuts = node->op == LKS_OP_SLICE || node->op == LKS_OP_DYNAMIC_SLICE;
    if (!cuts && node->op != LKS_OP_ARGSORT) return false;
    const demand *used = partial_demand(r, cuts ? node->operands[0] : node->results[0]);
    if (!used) return false;
    lks_value **operands = lks_mapped_operands(r, node);
    lks_attrs attrs = node->attrs;
    if (node->op == LKS_OP_ARGSORT) {
        attrs.start = lks_fixed(used->first);
        attrs.size = lks_fixed(used->end - used->first);
    } else if (node->op == LKS_OP_SLICE) {
        attrs.start.offset -= used->first;
    } else {
        /* A check that fails may give 0, and the call go on for a while. */
        lks_value *start = lks_with_number(&r->b, LKS_OP_SUB, operands[1], (double)used->first);
        operands[1] = lks_with_number(&r->b, LKS_OP_MAXIMUM, start, 0);
    }
    const lks_op op = cuts ? node->op : LKS_OP_PARTIAL_ARGSORT;
    lks_bind(r, node->results[0], lks_emit_node(&r->b, op, operands, node->operand_count, &attrs)->results[0]);
    return true;
}

lks_graph *lks_pass_partial_sorts(const lks_graph *graph, const lks_pass_options *options) {
    (void)options;
    if (!lks_any_node(graph->body, is_argsort, NULL)) return (lks_graph *)graph;
    demand *demands = LKS_NEW(graph->module->arena, demand, graph->value_count);
    find_demands(demands, graph->body);
    return lks_rewrite(graph, visit, demands);
}
