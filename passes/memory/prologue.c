#include "passes/memory/prologue.h"

#include "ir/rewrite.h"
#include "passes/analysis/flops.h"
#include "passes/analysis/frozen.h"
#include "passes/analysis/placement.h"

/* Chosen, not tuned. */
enum {
    FLOPS_PER_BYTE = 32, /* that a core does in the time that it takes to read and write one */
    MOST_GROWTH = 8,     /* of a kernel's elements: Winograd's filters are within it, and a mere broadcast is not */
    LEAST_SAVING = 32    /* memory is spent only to save such a part of the step */
};

typedef struct {
    lks_arena *arena;
    lks_sizes sizes;
    const lks_constancy *constancy;
    bool *pinned;       /* by node id: it stays in the step */
    bool *for_prologue; /* by node id */
    bool *for_body;     /* by node id */
    bool *is_kept;      /* by value id */
    lks_values kept;
    double saved; /* in FLOPs */
} splitter;

static bool is_moved(const splitter *s, const lks_node *node) {
    return node->op == LKS_OP_FUSION && node->result_count > 0 && s->constancy[node->results[0]->id] == LKS_FROZEN;
}

static double count_elements(const splitter *s, lks_value *const *values, int count) {
    double elements = 0;
    for (int i = 0; i < count; i++) elements += (double)lks_element_count(&values[i]->type, &s->sizes);
    return elements;
}

/* With all that it needs. What goes straight to a result is the step's own work, and is done in each call. */
static void pin(splitter *s, const lks_node *node) {
    if (!node || !is_moved(s, node) || s->pinned[node->id]) return;
    s->pinned[node->id] = true;
    const lks_values inputs = lks_node_inputs(s->arena, node);
    for (int i = 0; i < inputs.count; i++) pin(s, inputs.items[i]->node);
}

static void pin_unfit(splitter *s, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count && node->op != LKS_OP_FUSION; k++) pin_unfit(s, node->blocks[k]);
        if (node->op == LKS_OP_STORE) pin(s, node->operands[0]->node);
        if (!is_moved(s, node)) continue;
        const lks_values inputs = lks_node_inputs(s->arena, node);
        s->pinned[node->id] |= count_elements(s, node->results, node->result_count) >
                               MOST_GROWTH * count_elements(s, inputs.items, inputs.count);
    }
    for (int i = 0; i < block->yields.count && !block->parent; i++) pin(s, block->yields.items[i]->node);
}

static void need(splitter *s, lks_value *value, bool in_prologue) {
    if (!value->node) return;
    const bool moved = is_moved(s, value->node);
    (in_prologue || moved ? s->for_prologue : s->for_body)[value->node->id] = true;
    if (in_prologue || !moved || s->is_kept[value->id]) return;
    LKS_PUSH(s->arena, s->kept, value);
    s->is_kept[value->id] = true;
}

/* A constant or a load may be in both parts. */
static void divide(splitter *s, const lks_block *block) {
    for (int i = 0; i < block->yields.count; i++) need(s, block->yields.items[i], false);
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        s->for_body[node->id] |= node->result_count == 0 || s->constancy[node->results[0]->id] == LKS_VARYING;
        const bool nests = node->block_count > 0 && node->op != LKS_OP_FUSION;
        for (int k = node->block_count; nests && k-- > 0;) divide(s, node->blocks[k]);
        const lks_values inputs = nests ? (lks_values){.items = node->operands, .count = node->operand_count}
                                        : lks_node_inputs(s->arena, node);
        for (int k = 0; k < inputs.count; k++) {
            if (s->for_prologue[node->id]) need(s, inputs.items[k], true);
            if (s->for_body[node->id]) need(s, inputs.items[k], false);
        }
        if (!is_moved(s, node)) continue;
        s->saved += lks_node_flops(node, &s->sizes);
        for (int k = 0; k < node->result_count; k++)
            s->saved += FLOPS_PER_BYTE * (double)lks_byte_count(&node->results[k]->type, NULL);
    }
}

static bool is_fused(const lks_node *node) {
    const lks_node *owner = node->result_count > 0 ? node->results[0]->block->owner : NULL;
    return owner && owner->op == LKS_OP_FUSION;
}

static bool leave_out_of_body(lks_rewriter *r, const lks_node *node) {
    const splitter *s = r->context;
    return !is_fused(node) && !s->for_body[node->id];
}

/* It takes its nodes out of their loops and branches. */
static void write_prologue(lks_rewriter *r, const splitter *s, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (s->for_prologue[node->id]) lks_copy_node(r, node);
        for (int k = 0; k < node->block_count && node->op != LKS_OP_FUSION; k++) write_prologue(r, s, node->blocks[k]);
    }
}

static const lks_step *step_of(const lks_step *fused, lks_graph *graph) {
    lks_step *step = lks_duplicate(graph->module->arena, fused, 1, sizeof *fused);
    step->graph = graph;
    lks_infer_placements(graph, LKS_STAGE_FUSED);
    return step;
}

static lks_split_step split(splitter *s, const lks_step *fused) {
    lks_graph old = *fused->graph;
    const lks_module *model = old.module;
    old.module = lks_duplicate(s->arena, model, 1, sizeof *model);
    old.module->variables.capacity = model->variables.count;
    for (int i = 0; i < s->kept.count; i++)
        LKS_PUSH(s->arena, old.module->variables, (lks_variable){.name = "kept", .type = s->kept.items[i]->type});
    lks_rewriter prologue = lks_new_rewriter(&old, NULL, NULL), body = lks_new_rewriter(&old, leave_out_of_body, s);
    write_prologue(&prologue, s, old.body);
    lks_copy_params(&body, old.body);
    for (int i = 0; i < s->kept.count; i++) {
        const lks_attrs variable = {.index = model->variables.count + i};
        lks_emit_node(&prologue.b, LKS_OP_STORE, (lks_value *[]){lks_mapped(&prologue, s->kept.items[i])}, 1,
                      &variable);
        lks_bind(&body, s->kept.items[i], lks_emit(&body.b, LKS_OP_LOAD, NULL, NULL, NULL, &variable));
    }
    lks_rewrite_nodes(&body, old.body);
    lks_copy_yields(&body, old.body);
    return (lks_split_step){step_of(fused, prologue.b.graph), step_of(fused, body.b.graph)};
}

lks_split_step lks_split_off_prologue(const lks_step *fused, const lks_pass_options *options) {
    const lks_graph *graph = fused->graph;
    lks_arena *arena = graph->module->arena;
    if (!options->fuse || options->target.has_gpu) return (lks_split_step){.body = fused};
    splitter s = {.arena = arena,
                  .sizes = lks_tuning_sizes(graph, options),
                  .constancy = lks_find_constancy(graph, NULL),
                  .pinned = LKS_NEW(arena, bool, graph->node_count),
                  .for_prologue = LKS_NEW(arena, bool, graph->node_count),
                  .for_body = LKS_NEW(arena, bool, graph->node_count),
                  .is_kept = LKS_NEW(arena, bool, graph->value_count)};
    pin_unfit(&s, graph->body);
    s.constancy = lks_find_constancy(graph, s.pinned);
    divide(&s, graph->body);
    const bool pays = s.kept.count > 0 && LEAST_SAVING * s.saved >= lks_count_flops(graph, &s.sizes);
    return pays ? split(&s, fused) : (lks_split_step){.body = fused};
}
