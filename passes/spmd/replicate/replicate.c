/* Writes the one program that all replicas run, by the plan: each operand is converted to the form that its op wants.
 */
#include "ir/composite.h"
#include "passes/analysis/axis_labels.h"
#include "passes/bulk/bulk.h"
#include "passes/composite/inline.h"
#include "passes/memory/wide_rows.h"
#include "passes/passes.h"
#include "passes/spmd/replicate/plan.h"
#include "support/map.h"

enum { ALL_AXES = -1 };

typedef struct {
    lks_replica_plan plan;
    lks_map forms; /* from (old value's id, axis) to its share of that axis, or to all of it */
} replicator;

static const lks_replica_plan *plan_of(const lks_rewriter *r) {
    return &((const replicator *)r->context)->plan;
}

static int split_axis(lks_distribution holding) {
    return holding.kind == LKS_HELD_SPLIT ? holding.axis : ALL_AXES;
}

static lks_type share_type(lks_type type, int axis) {
    return axis == ALL_AXES ? type : lks_share_type(type, axis);
}

static lks_value *share_of(lks_rewriter *r, const lks_value *old, int axis);

/* Whether the op can make a share of its result as well as the whole. */
static bool makes_any_share(const lks_node *node, int axis) {
    return node->op == LKS_OP_IOTA ? node->attrs.axis != axis
                                   : node->op == LKS_OP_BROADCAST || node->op == LKS_OP_EMPTY;
}

static lks_value *make_share(lks_rewriter *r, lks_builder *b, const lks_value *old, int axis) {
    const lks_node *node = old->node;
    if (node && makes_any_share(node, axis)) {
        lks_attrs attrs = node->attrs;
        attrs.type = share_type(attrs.type, axis);
        lks_value *x = node->operand_count ? share_of(r, node->operands[0], lks_axes_find(&attrs.axes, axis)) : NULL;
        return lks_emit(b, node->op, x, NULL, NULL, &attrs);
    }
    if (node && axis == ALL_AXES && node->op == LKS_OP_CAST && lks_is_half(node->operands[0]->type.dtype))
        return lks_cast(b, share_of(r, node->operands[0], ALL_AXES), old->type.dtype); /* gathers fewer bytes */
    if (axis == ALL_AXES) return lks_unary(b, LKS_OP_ALL_GATHER, lks_mapped(r, old));
    return lks_emit(b, LKS_OP_LOCAL, share_of(r, old, ALL_AXES), NULL, NULL, &(lks_attrs){.axis = axis});
}

/* Each form is made once, in the block that defines the value, so no loop gathers the same rows in every trip. */
static lks_value *share_of(lks_rewriter *r, const lks_value *old, int axis) {
    replicator *rep = r->context;
    if (split_axis(lks_held(&rep->plan, old)) == axis) return lks_mapped(r, old);
    const int key[2] = {old->id, axis};
    lks_value *form = lks_map_get(&rep->forms, key, sizeof key);
    if (form) return form;
    lks_builder outside = r->b;
    outside.block = lks_mapped(r, old)->block;
    form = make_share(r, &outside, old, axis);
    lks_map_put(&rep->forms, key, sizeof key, form);
    return form;
}

/* A mirrored value as a partial sum: the first replica has it, and the others have zeros. */
static lks_value *counted_once(lks_builder *b, lks_value *x) {
    if (lks_is_splat_of(x, 0) || lks_made_by(x, LKS_OP_EMPTY)) return x;
    lks_value *first = lks_with_number(b, LKS_OP_EQ, lks_emit(b, LKS_OP_REPLICA_ID, NULL, NULL, NULL, NULL), 0);
    return lks_where(b, first, x, lks_number(b, x->type.dtype, 0));
}

static lks_value *convert(lks_rewriter *r, const lks_value *old, lks_distribution wanted) {
    lks_value *x = share_of(r, old, split_axis(wanted));
    const bool is_partial = lks_held(plan_of(r), old).kind == LKS_HELD_PARTIAL;
    return wanted.kind == LKS_HELD_PARTIAL && !is_partial ? counted_once(&r->b, x) : x;
}

static void bind_results(lks_rewriter *r, const lks_node *old, lks_value *const *results) {
    const lks_op reduction = old->op == LKS_OP_MAX || old->op == LKS_OP_MIN ? old->op : LKS_OP_SUM;
    for (int i = 0; i < old->result_count; i++) {
        const lks_value *result = old->results[i];
        lks_value *x = results[i];
        if (plan_of(r)->made[result->id].kind != lks_held(plan_of(r), result).kind)
            x = lks_emit(&r->b, LKS_OP_ALL_REDUCE, x, NULL, NULL, &(lks_attrs){.reduction = reduction});
        lks_bind(r, result, x);
    }
}

static void replicate_params(lks_rewriter *r, const lks_block *old) {
    for (int i = 0; i < old->params.count; i++) {
        const lks_value *param = old->params.items[i];
        lks_bind(r, param, lks_param(&r->b, share_type(param->type, split_axis(lks_held(plan_of(r), param)))));
    }
}

static lks_block *replicate_block(lks_rewriter *r, const lks_node *node, const lks_block *old) {
    lks_block *block = lks_begin_block(&r->b);
    replicate_params(r, old);
    lks_rewrite_nodes(r, old);
    r->b.where = node->where;
    const int first = old->yields.count - node->result_count;
    for (int i = 0; i < old->yields.count; i++) {
        const lks_distribution wanted =
            i < first ? (lks_distribution){0} : plan_of(r)->made[node->results[i - first]->id];
        lks_yield(&r->b, convert(r, old->yields.items[i], wanted));
    }
    lks_end_block(&r->b);
    return block;
}

/* These ops only say how their operands are to be seen, and the plan has taken that in. */
static bool only_restates(const lks_node *node) {
    return node->op == LKS_OP_LOCAL || lks_ops[node->op].op_class == LKS_CLASS_PLACEMENT ||
           (node->op == LKS_OP_ALL_REDUCE && node->attrs.reduction == LKS_OP_SUM);
}

static lks_node *replicate_op(lks_rewriter *r, const lks_node *node, lks_value *const *operands) {
    const int axis = node->result_count > 0 ? split_axis(plan_of(r)->made[node->results[0]->id]) : ALL_AXES;
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_TYPE)) attrs.type = share_type(attrs.type, axis);
    const lks_op op = node->op == LKS_OP_BATCH_NORM && axis != ALL_AXES ? LKS_OP_CROSS_REPLICA_BATCH_NORM : node->op;
    return lks_emit_node(&r->b, op, operands, node->operand_count, &attrs);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = convert(r, node->operands[i], plan_of(r)->wanted[node->id][i]);
    if (node->block_count > 0) {
        lks_block *blocks[2] = {NULL, NULL};
        for (int k = 0; k < node->block_count; k++) blocks[k] = replicate_block(r, node, node->blocks[k]);
        bind_results(r, node,
                     lks_emit_control(&r->b, node->op, operands, node->operand_count, blocks[0], blocks[1])->results);
    } else if (node->op == LKS_OP_COMPOSITE && plan_of(r)->made[node->results[0]->id].kind != LKS_HELD_OWN) {
        const lks_graph *body = lks_replicate_body(r->b.graph, node);
        bind_results(r, node, lks_emit_composite(&r->b, node->attrs.composite, body, operands)->results);
    } else {
        bind_results(r, node, only_restates(node) ? operands : replicate_op(r, node, operands)->results);
    }
    return true;
}

static lks_graph *replicate(const lks_graph *graph, bool is_body, const bool *common) {
    replicator rep = {.plan = lks_plan_replicas(graph, is_body, common), .forms.arena = graph->module->arena};
    lks_rewriter r = lks_new_rewriter(graph, visit, &rep);
    replicate_params(&r, graph->body);
    lks_rewrite_nodes(&r, graph->body);
    for (int i = 0; i < graph->body->yields.count; i++) {
        const lks_value *output = graph->body->yields.items[i];
        if (output->node) r.b.where = output->node->where;
        lks_yield(&r.b, convert(&r, output, is_body ? lks_held_by_body(&rep.plan, output) : (lks_distribution){0}));
    }
    return r.b.graph;
}

lks_graph *lks_replicate_body(const lks_graph *graph, const lks_node *composite) {
    return lks_pass_remove_dead(replicate(lks_body_of(graph, composite), true, NULL), NULL);
}

lks_graph *lks_pass_replicate(const lks_graph *graph, const lks_pass_options *options) {
    if (lks_is_alone(graph, options)) return lks_replicate_alone(graph);
    graph = lks_inline_composites(graph, lks_composite_can_split, NULL);
    const lks_sizes sizes = lks_global_sizes(options);
    const bool blocks_rows = options->optimize && options->fuse && !options->target.has_gpu;
    if (!blocks_rows || options->target.distributed) return replicate(graph, false, NULL);
    return replicate(graph, false, lks_add_common_bulk(graph, options, lks_find_common_ops(graph, &sizes)));
}
