#include "ir/sizes.h"

#include "ir/composite.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    lks_arena *arena;
    const lks_sizes *sizes;
    lks_size_names names;
} measure;

/* An empty axis counts as 1, since strides are still worked out for the others. */
static bool is_too_large(const lks_type *type, const lks_sizes *sizes) {
    double count = 1;
    for (int axis = 0; axis < type->rank; axis++) count *= fmax((double)lks_dim_size(type->dims[axis], sizes), 1);
    return count > (double)LKS_MAX_ELEMENTS;
}

static void check_values(const measure *m, lks_value *const *values, int count, const lks_location *where) {
    for (int i = 0; i < count; i++) {
        const lks_type *type = &values[i]->type;
        if (!is_too_large(type, m->sizes)) continue;
        const bool taped = lks_find_axis(type, LKS_TRIPS) >= 0 && m->sizes->of[LKS_TRIPS] > 1;
        lks_raise_at(m->arena, where, "%s has more than 2^40 elements for a batch of %" PRId64 "%s; use %s",
                     lks_type_text_with(m->arena, type, m->names), m->sizes->of[LKS_BATCH],
                     taped ? lks_format(m->arena, " and %" PRId64 " trips", m->sizes->of[LKS_TRIPS]) : "",
                     taped ? "fewer trips" : "a smaller batch");
    }
}

static void check_block(const measure *m, const lks_block *block) {
    check_values(m, block->params.items, block->params.count, block->owner ? block->owner->where : NULL);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        check_values(m, node->results, node->result_count, node->where);
        for (int k = 0; k < node->block_count; k++) check_block(m, node->blocks[k]);
        if (node->op == LKS_OP_COMPOSITE) check_block(m, node->attrs.composite->body->body);
    }
}

void lks_check_sizes(lks_arena *arena, const lks_graph *graph, const lks_sizes *sizes) {
    check_block(&(measure){arena, sizes, lks_names_of_sizes(graph->module)}, graph->body);
}

static double own_bytes(const lks_value *value, const lks_sizes *sizes) {
    return !value->node || lks_made_by(value, LKS_OP_LOAD) ? 0 : (double)lks_byte_count(&value->type, sizes);
}

double lks_widest_op_bytes(const lks_block *block, const lks_sizes *sizes) {
    double widest = 0;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        double bytes = 0;
        for (int k = 0; k < node->result_count; k++) bytes += own_bytes(node->results[k], sizes);
        for (int k = 0; k < node->operand_count; k++)
            if (k == 0 || node->operands[k] != node->operands[k - 1]) bytes += own_bytes(node->operands[k], sizes);
        if (node->block_count > 0) bytes = 0;
        for (int k = 0; k < node->block_count; k++) bytes = fmax(bytes, lks_widest_op_bytes(node->blocks[k], sizes));
        if (node->op == LKS_OP_COMPOSITE) bytes = lks_widest_op_bytes(node->attrs.composite->body->body, sizes);
        widest = fmax(widest, bytes);
    }
    return widest;
}
