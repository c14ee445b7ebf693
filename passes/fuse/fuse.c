#include "passes/fuse/fuse.h"

#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"

typedef struct {
    lks_fusion fusion;
    lks_rewriter outside; /* maps the values that are in memory */
    lks_value **inside;   /* by old value id: its copy in the fusion being built, if its node bears the current mark */
} writer;

static lks_value *copy_inside(writer *w, const lks_group *group, const lks_node *node, int mark) {
    lks_builder *b = &w->outside.b;
    const lks_value *result = node->results[0];
    if (w->fusion.roles[node->id].mark == mark) return w->inside[result->id];
    lks_value **operands = LKS_NEW(b->arena, lks_value *, node->operand_count);
    for (int k = 0; k < node->operand_count; k++) {
        const lks_value *operand = node->operands[k];
        const bool computed =
            lks_inlines(&w->fusion, node, k) || (operand->node && w->fusion.roles[operand->node->id].group == group);
        operands[k] = computed ? copy_inside(w, group, operand->node, mark) : lks_mapped(&w->outside, operand);
    }
    b->where = node->where;
    lks_value *copy = lks_emit_node(b, node->op, operands, node->operand_count, &node->attrs)->results[0];
    copy->name = result->name;
    w->fusion.roles[node->id].mark = mark;
    w->inside[result->id] = copy;
    return copy;
}

static void write_kernel(writer *w, const lks_group *group) {
    lks_builder *b = &w->outside.b;
    const int mark = ++w->fusion.marks;
    lks_block *body = lks_begin_block(b);
    for (int i = 0; i < group->roots.count; i++) {
        lks_value *copy = copy_inside(w, group, group->roots.items[i], mark);
        if (w->fusion.stored[group->roots.items[i]->results[0]->id]) lks_yield(b, copy);
    }
    lks_end_block(b);
    b->where = group->roots.items[0]->where;
    lks_value *const *results = lks_emit_control(b, LKS_OP_FUSION, NULL, 0, body, NULL)->results;
    for (int i = 0; i < group->roots.count; i++) {
        const lks_value *result = group->roots.items[i]->results[0];
        if (w->fusion.stored[result->id]) lks_bind(&w->outside, result, *results++);
    }
}

static void write_block(writer *w, const lks_block *block);

static void write_standalone(writer *w, const lks_node *node) {
    lks_builder *b = &w->outside.b;
    if (node->block_count == 0) {
        lks_copy_node(&w->outside, node);
        return;
    }
    lks_block *blocks[2] = {NULL, NULL};
    for (int k = 0; k < node->block_count; k++) {
        blocks[k] = lks_begin_block(b);
        write_block(w, node->blocks[k]);
        lks_end_block(b);
    }
    b->where = node->where;
    const lks_node *copy =
        lks_emit_control_like(b, node, lks_mapped_operands(&w->outside, node), node->operand_count, blocks);
    for (int i = 0; i < node->result_count; i++) lks_bind(&w->outside, node->results[i], copy->results[i]);
}

static void write_block(writer *w, const lks_block *block) {
    const lks_groups groups = lks_group_block(&w->fusion, block);
    lks_copy_params(&w->outside, block);
    for (int i = 0; i < groups.count; i++) {
        if (groups.items[i]->kind == LKS_GROUP_STANDALONE)
            write_standalone(w, groups.items[i]->roots.items[0]);
        else
            write_kernel(w, groups.items[i]);
    }
    lks_copy_yields(&w->outside, block);
}

lks_graph *lks_pass_fuse(const lks_graph *graph, const lks_pass_options *options) {
    lks_arena *arena = graph->module->arena;
    const lks_sizes sizes = lks_tuning_sizes(graph, options);
    const lks_recomputed late =
        options->fuse ? lks_recompute_late(graph, &sizes, options->target.has_gpu) : (lks_recomputed){.graph = graph};
    graph = late.graph;
    writer w = {.fusion = {.arena = arena,
                           .graph = graph,
                           .enabled = options->fuse,
                           .library_products = options->target.library_products,
                           .for_gpu = options->target.has_gpu,
                           .tensor_cores = lks_card_with_tensor_cores(&options->target),
                           .sizes = sizes,
                           .overlaps = options->target.overlaps && !lks_is_alone(graph, options),
                           .roles = LKS_NEW(arena, lks_fusion_role, graph->node_count),
                           .use_counts = LKS_NEW(arena, int, graph->value_count),
                           .stored = LKS_NEW(arena, bool, graph->value_count),
                           .readers = LKS_NEW(arena, lks_groups, graph->value_count)},
                .outside = lks_new_rewriter(graph, NULL, NULL),
                .inside = LKS_NEW(arena, lks_value *, graph->value_count)};
    for (int i = 0; i < late.copies.count; i++) w.fusion.roles[late.copies.items[i]->node->id].again = true;
    for (int i = 0; i < late.peaks.count; i++) w.fusion.roles[late.peaks.items[i]->node->id].peak = true;
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    lks_choose_roots(&w.fusion);
    write_block(&w, graph->body);
    return w.outside.b.graph;
}
