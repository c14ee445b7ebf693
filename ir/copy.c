#include "ir/copy.h"

#include "ir/rewrite.h"

#include <string.h>

static void copy_name(lks_arena *arena, lks_value *value) {
    if (value->name) value->name = lks_duplicate(arena, value->name, strlen(value->name) + 1, 1);
}

static void copy_details(lks_arena *arena, const lks_block *block) {
    for (int i = 0; i < block->params.count; i++) copy_name(arena, block->params.items[i]);
    for (int i = 0; i < block->nodes.count; i++) {
        lks_node *node = block->nodes.items[i];
        if (node->where && node->where->gradient_of)
            node->where = lks_duplicate(arena, node->where, 1, sizeof *node->where);
        if (node->op == LKS_OP_CONSTANT)
            node->attrs.data =
                lks_duplicate(arena, node->attrs.data, (size_t)lks_byte_count(&node->attrs.type, NULL), 1);
        for (int k = 0; k < node->result_count; k++) copy_name(arena, node->results[k]);
        for (int k = 0; k < node->block_count; k++) copy_details(arena, node->blocks[k]);
    }
}

lks_graph *lks_copy_graph(const lks_graph *graph) {
    lks_arena *arena = graph->module->arena;
    lks_graph *copy = lks_rewrite(graph, NULL, NULL);
    copy->module = lks_duplicate(arena, graph->module, 1, sizeof(lks_module));
    copy_details(arena, copy->body);
    return copy;
}
