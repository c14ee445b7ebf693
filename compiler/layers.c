#include "compiler/layers.h"

#include "passes/analysis/flops.h"
#include "support/map.h"

#include <string.h>

typedef struct {
    lks_arena *arena;
    lks_sizes sizes;
    lks_size_names names;
    LKS_LIST(lks_layer_row *) rows;
    lks_map by_layer, by_name;
    lks_layer_row *rest;
    bool *used; /* by variable */
} census;

static const lks_layer *layer_at(const lks_location *where) {
    return where ? where->layer : NULL;
}

static lks_layer_row *row_at(census *c, const lks_location *where) {
    const uintptr_t key = (uintptr_t)layer_at(where);
    if (!key) return c->rest;
    lks_layer_row *row = lks_map_get(&c->by_layer, &key, sizeof key);
    if (row) return row;
    const char *name = where->layer->name;
    row = LKS_NEW(c->arena, lks_layer_row, 1);
    const lks_location *call = where;
    while (call->layer == where->layer && call->caller) call = call->caller;
    *row = (lks_layer_row){.name = name, .function = where->layer->function, .line = call->line};
    lks_map_put(&c->by_layer, &key, sizeof key, row);
    if (!lks_map_get(&c->by_name, name, strlen(name))) lks_map_put(&c->by_name, name, strlen(name), row);
    LKS_PUSH(c->arena, c->rows, row);
    return row;
}

static void note_use(census *c, const lks_value *value, const lks_location *user) {
    if (!value->node || layer_at(value->node->where) == layer_at(user)) return;
    /* The node of a load is where the variable is read, and a gradient is the optimizer's affair. */
    if (lks_made_by(value, LKS_OP_LOAD) || lks_made_by(value, LKS_OP_GRAD)) return;
    lks_layer_row *row = row_at(c, value->node->where);
    const int64_t bytes = lks_byte_count(&value->type, &c->sizes);
    if (row == c->rest || bytes < row->output_bytes) return;
    row->output = lks_type_text_with(c->arena, &value->type, c->names);
    row->output_bytes = bytes;
}

static void visit(census *c, const lks_block *block) {
    for (int n = 0; n < block->nodes.count; n++) {
        const lks_node *node = block->nodes.items[n];
        row_at(c, node->where);
        if (lks_ops[node->op].op_class == LKS_CLASS_VARIABLE) c->used[node->attrs.index] = true;
        for (int i = 0; i < node->operand_count; i++) note_use(c, node->operands[i], node->where);
        for (int k = 0; k < node->block_count; k++) visit(c, node->blocks[k]);
    }
    for (int i = 0; i < block->yields.count; i++)
        note_use(c, block->yields.items[i], block->owner ? block->owner->where : NULL);
}

/* Another step may have declared it, so its layer is found by name. */
static void add_variable(census *c, const lks_variable *variable) {
    const lks_layer *layer = layer_at(variable->where);
    lks_layer_row *row = layer ? lks_map_get(&c->by_name, layer->name, strlen(layer->name)) : NULL;
    if (!row) row = c->rest;
    *(variable->trained ? &row->parameters : &row->state) += lks_element_count(&variable->type, NULL);
    row->variable_bytes += lks_byte_count(&variable->type, NULL);
}

/* A load stands where its variable was declared, which may be in a layer of another step. */
static void add_flops(void *context, const lks_node *node, double flops) {
    if (flops > 0) row_at(context, node->where)->flops += flops;
}

void lks_list_layers(lks_executable *executable, const lks_step *source, const lks_step *differentiated) {
    const lks_module *module = source->graph->module;
    lks_arena *arena = module->arena;
    census c = {.arena = arena,
                .sizes = lks_with_named(lks_batch_sizes(executable->capacity), &executable->named),
                .names = lks_names_of_sizes(module),
                .by_layer.arena = arena,
                .by_name.arena = arena,
                .rest = LKS_NEW(arena, lks_layer_row, 1),
                .used = LKS_NEW(arena, bool, module->variables.count)};
    visit(&c, source->graph->body);
    for (int i = 0; i < module->variables.count; i++)
        if (c.used[i]) add_variable(&c, &module->variables.items[i]);
    lks_itemize_flops(differentiated->graph, &c.sizes, add_flops, &c);
    LKS_PUSH(arena, c.rows, c.rest);
    for (int i = 0; i < c.rows.count; i++) LKS_PUSH(arena, executable->layers, *c.rows.items[i]);
}
