/* Puts loops over tiles in the place of bulk: see bulk.h. Sinks share their loops with later ones that could run now.
 */
#include "passes/analysis/placement.h"
#include "passes/bulk/bulk.h"

typedef struct {
    lks_bulks all;
    bool *done; /* by node id */
    lks_map shared;
} slicer;

/* Whether all that `node` needs has been emitted, or is a view of that; with `emit`, it emits those views. */
static bool gets_ready(lks_rewriter *r, const slicer *s, const lks_node *node, bool emit, lks_map *seen) {
    if (lks_map_get(seen, &node->id, sizeof node->id)) return true;
    lks_map_put(seen, &node->id, sizeof node->id, r);
    for (int k = 0; k < node->operand_count; k++) {
        const lks_value *operand = node->operands[k];
        if (lks_mapped(r, operand)) continue;
        const lks_op_class op_class = lks_ops[operand->node->op].op_class;
        const bool is_bulk = lks_bulk_of(&s->all, operand);
        const bool is_plain =
            op_class == LKS_CLASS_VIEW || op_class == LKS_CLASS_SOURCE || op_class == LKS_CLASS_ELEMENTWISE;
        if ((!is_bulk && !is_plain) || !gets_ready(r, s, operand->node, emit, seen)) return false;
        if (!emit || is_bulk || s->done[operand->node->id]) continue;
        lks_copy_node(r, operand->node);
        s->done[operand->node->id] = true;
    }
    return true;
}

static bool is_mirrored(const lks_node *node) {
    return node->results[0]->placement == LKS_MIRRORED;
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    slicer *s = r->context;
    const lks_bulk *bulk = s->all.of[node->id];
    if (s->done[node->id] || !bulk) return s->done[node->id];
    if (!s->all.is_sink[node->id]) return true;
    lks_bulk_nodes sinks = {0};
    for (int i = 0; i < bulk->sinks.count; i++) {
        const lks_node *sink = bulk->sinks.items[i];
        if (s->done[sink->id]) continue;
        if (is_mirrored(sink) != is_mirrored(node) || !gets_ready(r, s, sink, false, &(lks_map){.arena = r->b.arena}))
            break;
        gets_ready(r, s, sink, true, &(lks_map){.arena = r->b.arena});
        LKS_PUSH(r->b.arena, sinks, sink);
        s->done[sink->id] = true;
    }
    r->b.where = node->where;
    lks_emit_tiled(r, &s->all, sinks, &s->shared);
    return true;
}

lks_graph *lks_pass_slice_bulk(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->fuse || options->target.has_gpu) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    slicer s = {lks_find_bulk(graph, options), LKS_NEW(arena, bool, graph->node_count), {.arena = arena}};
    if (!s.all.any) return (lks_graph *)graph;
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    return lks_pass_remove_dead(lks_rewrite(graph, visit, &s), options);
}
