/* A device's threads share out each kernel, and meet after it. Replicas keep their rows to themselves from layer to
 * layer, which is faster. A step without replica ops can't tell the difference, so a lone device's threads become
 * replicas: only a few, since each has its own gradients. */
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { MOST_REPLICAS = 8, LEAST_ROWS = 4, LEAST_UNEVEN_ROWS = 16 };

static bool sees_replicas(const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_op_class op_class = lks_ops[node->op].op_class;
        if (op_class == LKS_CLASS_COLLECTIVE || op_class == LKS_CLASS_PLACEMENT || node->op == LKS_OP_REPLICA_ID ||
            node->op == LKS_OP_LOCAL || node->attrs.size.symbol == LKS_LOCAL_BATCH ||
            lks_find_axis(&node->attrs.type, LKS_LOCAL_BATCH) >= 0)
            return true;
        for (int k = 0; k < node->block_count; k++)
            if (sees_replicas(node->blocks[k])) return true;
    }
    return false;
}

static bool divides_well(int64_t rows, int replicas) {
    return rows / replicas >= (rows % replicas ? LEAST_UNEVEN_ROWS : LEAST_ROWS);
}

lks_graph *lks_pass_fold_threads(const lks_graph *graph, const lks_pass_options *options) {
    const lks_platform *platform = &options->platform;
    int replicas = platform->folds && !platform->apart && graph->module->replicas == 1 ? MOST_REPLICAS : 1;
    while (replicas > 1 && (platform->workers % replicas != 0 || !divides_well(options->capacity, replicas)))
        replicas--;
    if (replicas == 1 || sees_replicas(graph->body)) return (lks_graph *)graph;
    lks_graph *folded = lks_rewrite(graph, NULL, NULL);
    folded->module = lks_duplicate(graph->module->arena, graph->module, 1, sizeof(lks_module));
    folded->module->replicas = replicas;
    return folded;
}
