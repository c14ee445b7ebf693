/* In exact mode a sum over the batch takes every replica's rows, as that for the gradient of attention's bias does.
 * Gathering them would store the bulk whole. So replicas that share memory gather its factors, and share its tiles. */
#include "passes/analysis/axis_labels.h"
#include "passes/bulk/bulk.h"

/* Half of this was gathered about a fifth sooner than it was tiled in common, for four times the memory. */
enum { LEAST_BYTES = 128 << 20 };

static bool sums_batch(const lks_node *sink) {
    const lks_type *terms = &sink->operands[0]->type;
    for (int axis = 0; axis < terms->rank; axis++)
        if (terms->dims[axis].symbol == LKS_BATCH && lks_axis_label(sink, 0, axis) >= LKS_REDUCED)
            return lks_is_float(terms->dtype);
    return false;
}

/* With what is as large and goes into it, such as dropout's mask. */
static void mark(bool *common, const lks_bulk *bulk, const lks_node *node) {
    common[node->id] = true;
    for (int k = 0; k < node->operand_count; k++) {
        const lks_value *x = node->operands[k];
        if (x->node && !common[x->node->id] && lks_ops[x->node->op].op_class == LKS_CLASS_ELEMENTWISE &&
            lks_same_shape(&x->type, &bulk->shape))
            mark(common, bulk, x->node);
    }
}

const bool *lks_add_common_bulk(const lks_graph *graph, const lks_pass_options *options, const bool *others) {
    if (!options->keeps_bits) return others;
    lks_arena *arena = graph->module->arena;
    const lks_bulks all = lks_find_bulk(graph, options);
    bool *common = LKS_NEW(arena, bool, graph->node_count);
    for (int id = 0; id < graph->node_count; id++) {
        const lks_bulk *bulk = all.of[id];
        if (!bulk || bulk->members.items[0]->id != id || lks_byte_count(&bulk->shape, &all.sizes) < LEAST_BYTES)
            continue;
        bool is_common = false;
        for (int i = 0; i < bulk->sinks.count; i++) is_common |= sums_batch(bulk->sinks.items[i]);
        for (int i = 0; is_common && i < bulk->members.count; i++) mark(common, bulk, bulk->members.items[i]);
        for (int i = 0; is_common && i < bulk->sinks.count; i++) mark(common, bulk, bulk->sinks.items[i]);
    }
    for (int id = 0; others && id < graph->node_count; id++) common[id] |= others[id];
    return common;
}
