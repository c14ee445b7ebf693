#include "ir/copy.h"

#include "ir/composite.h"

#include <string.h>

static void copy_name(lks_arena *arena, lks_value *value) {
    if (value->name) value->name = lks_duplicate(arena, value->name, strlen(value->name) + 1, 1);
}

/* The texts in its arguments are the front end's or literals, and last. */
static const lks_composite *copy_composite(const lks_graph *outer, const lks_node *node) {
    lks_arena *arena = outer->module->arena;
    lks_composite *copy = lks_duplicate(arena, node->attrs.composite, 1, sizeof *copy);
    copy->function = lks_format(arena, "%s", copy->function);
    copy->arguments.capacity = copy->arguments.count;
    copy->arguments.items =
        lks_duplicate(arena, copy->arguments.items, (size_t)copy->arguments.count, sizeof(lks_argument));
    copy->gradient_by.capacity = copy->gradient_by.count;
    copy->gradient_by.items =
        lks_duplicate(arena, copy->gradient_by.items, (size_t)copy->gradient_by.count, sizeof(int));
    copy->body = lks_copy_graph(lks_body_of(outer, node));
    return copy;
}

static void copy_details(const lks_graph *graph, const lks_block *block) {
    lks_arena *arena = graph->module->arena;
    for (int i = 0; i < block->params.count; i++) copy_name(arena, block->params.items[i]);
    for (int i = 0; i < block->nodes.count; i++) {
        lks_node *node = block->nodes.items[i];
        if (node->where && node->where->gradient_of)
            node->where = lks_duplicate(arena, node->where, 1, sizeof *node->where);
        if (lks_op_has(node->op, LKS_ATTRIBUTE_DATA))
            node->attrs.data =
                lks_duplicate(arena, node->attrs.data, (size_t)lks_byte_count(&node->attrs.type, NULL), 1);
        if (node->op == LKS_OP_COMPOSITE) node->attrs.composite = copy_composite(graph, node);
        for (int k = 0; k < node->result_count; k++) copy_name(arena, node->results[k]);
        for (int k = 0; k < node->block_count; k++) copy_details(graph, node->blocks[k]);
    }
}

lks_graph *lks_copy_graph(const lks_graph *graph) {
    lks_arena *arena = graph->module->arena;
    lks_graph *copy = lks_rewrite(graph, NULL, NULL);
    copy->module = lks_duplicate(arena, graph->module, 1, sizeof(lks_module));
    copy_details(copy, copy->body);
    return copy;
}
