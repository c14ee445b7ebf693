#include "passes/analysis/flops.h"

#include "ir/composite.h"

#include <math.h>

/* The sum, the centred squares, and the scale and shift. */
enum { BATCH_NORM_FLOPS = 7 };

static double count_block(const lks_block *block, const lks_sizes *sizes);

static double elements(const lks_value *value, const lks_sizes *sizes) {
    return lks_is_float(value->type.dtype) ? (double)lks_element_count(&value->type, sizes) : 0;
}

static double count_dot(const lks_node *node, const lks_sizes *sizes) {
    const lks_type *left = &node->operands[0]->type;
    double flops = 2 * elements(node->results[0], sizes);
    for (int axis = 0; axis < left->rank; axis++)
        if (node->attrs.axes.at[axis] >= node->attrs.rank) flops *= (double)lks_dim_size(left->dims[axis], sizes);
    return flops;
}

static double count_conv(const lks_value *y, const lks_value *w, const lks_sizes *sizes) {
    const lks_type window = lks_remove_axis(w->type, 3);
    return 2 * elements(y, sizes) * (double)lks_element_count(&window, sizes);
}

static double count_trips(const lks_node *node) {
    const int64_t trips = lks_constant_trips(node);
    return trips < 0 ? 1 : (double)trips;
}

/* What the gradient of a composite computes again is there already once the two are inlined, and counts only once. */
static bool is_recomputed(const lks_node *composite, const lks_node *part) {
    return composite->where && composite->where->gradient_of && !(part->where && part->where->gradient_of);
}

static double count_composite(const lks_node *node, const lks_sizes *sizes) {
    const lks_block *body = node->attrs.composite->body->body;
    double flops = 0;
    for (int n = 0; n < body->nodes.count; n++)
        if (!is_recomputed(node, body->nodes.items[n])) flops += lks_node_flops(body->nodes.items[n], sizes);
    return flops;
}

double lks_node_flops(const lks_node *node, const lks_sizes *sizes) {
    switch ((lks_contraction_op)node->op) {
    case LKS_OP_DOT: return count_dot(node, sizes);
    case LKS_OP_CONV: return count_conv(node->results[0], node->operands[1], sizes);
    case LKS_OP_CONV_INPUT: return count_conv(node->operands[0], node->operands[1], sizes);
    case LKS_OP_CONV_WEIGHT: return count_conv(node->operands[1], node->results[0], sizes);
    }
    switch ((lks_sparse_op)node->op) {
    case LKS_OP_SPARSE_DOT: return 2 * elements(node->results[0], sizes);
    case LKS_OP_SPARSE_DOT_T: return 2 * elements(node->operands[3], sizes);
    case LKS_OP_SPARSE_DENSE: return 0;
    }
    switch ((lks_scatter_op)node->op) {
    case LKS_OP_UPDATE:
    case LKS_OP_SCATTER_SET: return 0;
    case LKS_OP_SCATTER_ADD:
    case LKS_OP_SCATTER_ALONG: return elements(node->operands[1], sizes);
    }
    switch ((lks_norm_op)(node->op == LKS_OP_CROSS_REPLICA_BATCH_NORM ? LKS_OP_BATCH_NORM : node->op)) {
    case LKS_OP_BATCH_NORM: return BATCH_NORM_FLOPS * elements(node->operands[0], sizes);
    }
    switch ((lks_control_op)node->op) {
    case LKS_OP_IF: return fmax(count_block(node->blocks[0], sizes), count_block(node->blocks[1], sizes));
    case LKS_OP_FOR:
    case LKS_OP_WHILE:
    case LKS_OP_FUSION: return count_trips(node) * count_block(node->blocks[0], sizes);
    }
    if (node->op == LKS_OP_COMPOSITE) return count_composite(node, sizes);
    /* The rest do one operation for each element, or only move or make up numbers. */
    const lks_op_class op_class = lks_ops[node->op].op_class;
    const bool is_arithmetic = op_class == LKS_CLASS_ELEMENTWISE && node->op != LKS_OP_COPY && node->op != LKS_OP_CAST;
    const bool combines = op_class == LKS_CLASS_REDUCTION || op_class == LKS_CLASS_SEQUENCE;
    return is_arithmetic || combines ? elements(node->operands[0], sizes) : 0;
}

static double count_block(const lks_block *block, const lks_sizes *sizes) {
    double flops = 0;
    for (int n = 0; n < block->nodes.count; n++) flops += lks_node_flops(block->nodes.items[n], sizes);
    return flops;
}

double lks_count_flops(const lks_graph *graph, const lks_sizes *sizes) {
    return count_block(graph->body, sizes);
}

static void itemize(const lks_block *block, const lks_sizes *sizes, double trips, lks_flops_fn *take, void *context) {
    for (int n = 0; n < block->nodes.count; n++) {
        const lks_node *node = block->nodes.items[n];
        const bool second =
            node->op == LKS_OP_IF && count_block(node->blocks[1], sizes) > count_block(node->blocks[0], sizes);
        if (node->block_count > 0)
            itemize(node->blocks[second], sizes, trips * count_trips(node), take, context);
        else
            take(context, node, trips * lks_node_flops(node, sizes));
    }
}

void lks_itemize_flops(const lks_graph *graph, const lks_sizes *sizes, lks_flops_fn *take, void *context) {
    itemize(graph->body, sizes, 1, take, context);
}
