/* Takes what `combine` has merged and starts it in buckets, each as soon as it is worth sending, so that it overlaps
 * the backward pass.
 *
 * A collective's result is urgent if work on the replica's rows waits for it, as for a batch norm's sums. The others,
 * gradients above all, leave the urgent ones that they were merged with. What needs them goes to the end of the step,
 * bucket by bucket, so the last bucket travels during the other buckets' updates. */
#include "ir/rewrite.h"
#include "passes/analysis/flops.h"
#include "passes/passes.h"
#include "passes/spmd/bucket_starts.h"

enum { FLOPS_PER_BYTE = 200 }; /* about what tensor cores do while a byte comes from memory */

typedef LKS_LIST(const lks_value *) results;

typedef struct {
    lks_arena *arena;
    const lks_block *body;
    lks_sizes sizes, global_sizes;
    int *positions; /* by node id */
    bool *copied;   /* likewise */
    /* By value id. */
    bool *urgent, *moved;
    bool *late;           /* it is, or follows from, a result that is not urgent */
    lks_node_load *loads; /* by position */
    results *starting;    /* likewise: after that node */
    int *awaited;         /* by value id: where the last bucket that it follows from starts */
} bucketing;

static bool is_collective(const lks_node *node) {
    return node->op == LKS_OP_ALL_REDUCE || node->op == LKS_OP_ALL_GATHER;
}

static const lks_value *operand_of(const lks_value *result) {
    return result->node->operands[result->position];
}

static bool works_on_rows(const lks_node *node, const void *unused) {
    for (int i = 0; i < node->operand_count; i++)
        if (lks_find_axis(&node->operands[i]->type, LKS_LOCAL_BATCH) >= 0) return true;
    for (int i = 0; i < node->result_count; i++)
        if (lks_find_axis(&node->results[i]->type, LKS_LOCAL_BATCH) >= 0) return true;
    for (int k = 0; k < node->block_count; k++)
        if (lks_any_node(node->blocks[k], works_on_rows, unused)) return true;
    return false;
}

static bool has_urgent_result(const bucketing *b, const lks_node *node) {
    for (int i = 0; i < node->result_count; i++)
        if (b->urgent[node->results[i]->id]) return true;
    return false;
}

static void find_urgent(const bucketing *b) {
    for (int p = b->body->nodes.count; p-- > 0;) {
        const lks_node *node = b->body->nodes.items[p];
        if (is_collective(node)) {
            for (int i = 0; i < node->result_count; i++)
                b->urgent[node->operands[i]->id] |= b->urgent[node->results[i]->id];
        } else if (has_urgent_result(b, node) || works_on_rows(node, NULL)) {
            const lks_values inputs = lks_node_inputs(b->arena, node);
            for (int i = 0; i < inputs.count; i++) b->urgent[inputs.items[i]->id] = true;
        }
    }
}

/* In bytes of memory traffic. Elementwise ops mostly fuse into these. */
static double work_of(const bucketing *b, const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_REDUCTION) return (double)lks_byte_count(&node->operands[0]->type, &b->sizes);
    if (op_class != LKS_CLASS_CONTRACTION && op_class != LKS_CLASS_SCATTER && op_class != LKS_CLASS_SPARSE &&
        node->op != LKS_OP_COMPOSITE && node->block_count == 0)
        return 0;
    double work = lks_node_flops(node, &b->sizes) / FLOPS_PER_BYTE;
    for (int i = 0; i < node->result_count; i++) work += (double)lks_byte_count(&node->results[i]->type, &b->sizes);
    return work;
}

/* A GPU's collectives share one queue, which is empty when a loop or a branch begins. The reductions between two larger
 * nodes tend to become one kernel, so their work counts where the first could stand. */
static void describe_nodes(const bucketing *b, bool has_gpu) {
    for (int p = 0, fused_from = 0; p < b->body->nodes.count; p++) {
        const lks_node *node = b->body->nodes.items[p];
        const bool drains = has_gpu && (node->block_count > 0 || (is_collective(node) && has_urgent_result(b, node)));
        const bool fuses = lks_ops[node->op].op_class == LKS_CLASS_REDUCTION;
        const double work = drains ? 0 : work_of(b, node);
        b->positions[node->id] = p;
        b->loads[p].drains = drains;
        b->loads[fuses ? fused_from : p].work += work;
        if (drains || (work > 0 && !fuses)) fused_from = p + 1;
    }
}

/* Such a node is made where its bucket starts, so a bucket's casts share a launch. */
static bool only_restates(const lks_node *node) {
    return node && node->operand_count == 1 &&
           (node->op == LKS_OP_CAST || lks_ops[node->op].op_class == LKS_CLASS_VIEW);
}

static lks_parcel parcel_of(const bucketing *b, const lks_value *result) {
    const lks_value *source = operand_of(result);
    while (only_restates(source->node)) source = source->node->operands[0];
    return (lks_parcel){.ready = source->node ? b->positions[source->node->id] : 0,
                        .bytes = (double)lks_byte_count(&result->type, &b->global_sizes)};
}

/* Gives whether they are worth buckets. */
static bool cut(const bucketing *b, const results *pool) {
    lks_parcel *parcels = LKS_NEW(b->arena, lks_parcel, pool->count);
    for (int i = 0; i < pool->count; i++) parcels[i] = parcel_of(b, pool->items[i]);
    if (!lks_choose_bucket_starts(b->arena, b->loads, parcels, pool->count)) return false;
    for (int i = 0; i < pool->count; i++) {
        b->moved[pool->items[i]->id] = true;
        b->awaited[pool->items[i]->id] = parcels[i].start;
        LKS_PUSH(b->arena, b->starting[parcels[i].start], pool->items[i]);
    }
    return true;
}

static bool may_move(const lks_node *node) {
    return node->op == LKS_OP_ALL_GATHER || (node->op == LKS_OP_ALL_REDUCE && node->attrs.reduction == LKS_OP_SUM);
}

/* Marks what is late, and lists the results that start it. */
static results find_patient(const bucketing *b) {
    results patient = {0};
    for (int p = 0; p < b->body->nodes.count; p++) {
        const lks_node *node = b->body->nodes.items[p];
        const lks_values inputs = lks_node_inputs(b->arena, node);
        bool late = false;
        for (int i = 0; i < inputs.count; i++) late |= b->late[inputs.items[i]->id];
        for (int i = 0; i < node->result_count; i++) {
            const lks_value *result = node->results[i];
            b->late[result->id] = is_collective(node) ? b->late[inputs.items[i]->id] : late;
            if (!may_move(node) || b->late[result->id] || b->urgent[result->id]) continue;
            b->late[result->id] = true;
            LKS_PUSH(b->arena, patient, result);
        }
    }
    return patient;
}

/* Gradients are urgent if the step goes on to use the updated variables, and yet most are made long before. */
static bool cut_urgent(const bucketing *b, const lks_node *node) {
    results pool = {0};
    for (int i = 0; i < node->result_count && may_move(node); i++)
        if (b->urgent[node->results[i]->id] && lks_is_fixed(&node->operands[i]->type))
            LKS_PUSH(b->arena, pool, node->results[i]);
    return cut(b, &pool);
}

static void copy_once(lks_rewriter *r, const lks_node *node) {
    const bucketing *b = r->context;
    if (b->copied[node->id]) return;
    b->copied[node->id] = true;
    if (only_restates(node) && only_restates(node->operands[0]->node)) copy_once(r, node->operands[0]->node);
    r->b.where = node->where;
    lks_copy_node(r, node);
}

static double total_bytes(const bucketing *b, const results *all) {
    double bytes = 0;
    for (int i = 0; i < all->count; i++) bytes += (double)lks_byte_count(&all->items[i]->type, &b->global_sizes);
    return bytes;
}

static void emit_collective(lks_rewriter *r, const results *alike) {
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, alike->count);
    for (int i = 0; i < alike->count; i++) {
        const lks_value *operand = operand_of(alike->items[i]);
        if (only_restates(operand->node)) copy_once(r, operand->node);
        operands[i] = lks_mapped(r, operand);
    }
    const lks_node *old = alike->items[0]->node;
    r->b.where = old->where;
    const lks_node *made = lks_emit_node(&r->b, old->op, operands, alike->count, &old->attrs);
    for (int i = 0; i < alike->count; i++) lks_bind(r, alike->items[i], made->results[i]);
}

/* The sums make one collective and the gathers another. The smaller goes first, as it loses more by queueing. */
static void start(lks_rewriter *r, results all) {
    results kinds[2] = {0};
    for (int i = 0; i < all.count; i++)
        LKS_PUSH(r->b.arena, kinds[all.items[i]->node->op == LKS_OP_ALL_GATHER], all.items[i]);
    const bool gathers_first = total_bytes(r->context, &kinds[1]) < total_bytes(r->context, &kinds[0]);
    if (kinds[gathers_first].count > 0) emit_collective(r, &kinds[gathers_first]);
    if (kinds[!gathers_first].count > 0) emit_collective(r, &kinds[!gathers_first]);
}

/* The node, or of a collective the results that stay with it, if they are as `late` as that. */
static void copy_part(lks_rewriter *r, const lks_node *node, bool late) {
    const bucketing *b = r->context;
    if (!is_collective(node)) {
        copy_once(r, node);
        return;
    }
    results staying = {0};
    for (int i = 0; i < node->result_count; i++)
        if (!b->moved[node->results[i]->id] && b->late[node->results[i]->id] == late)
            LKS_PUSH(b->arena, staying, node->results[i]);
    start(r, staying);
}

/* Gives where the last bucket that it needs starts, or -1 if it need not be put off. */
static int find_awaited(const bucketing *b, const lks_node *node) {
    const lks_values inputs = lks_node_inputs(b->arena, node);
    int last = -1;
    for (int i = 0; i < inputs.count; i++)
        if (b->late[inputs.items[i]->id] && last < b->awaited[inputs.items[i]->id])
            last = b->awaited[inputs.items[i]->id];
    for (int i = 0; i < node->result_count; i++)
        if (!b->moved[node->results[i]->id]) b->awaited[node->results[i]->id] = last;
    return last;
}

static lks_graph *rewrite(const lks_graph *graph, bucketing *b) {
    const int count = b->body->nodes.count;
    typedef LKS_LIST(const lks_node *) nodes;
    nodes *put_off = LKS_NEW(b->arena, nodes, count); /* by where the last bucket that they need starts */
    lks_rewriter r = lks_new_rewriter(graph, NULL, b);
    lks_copy_params(&r, b->body);
    for (int p = 0; p < count; p++) {
        const lks_node *node = b->body->nodes.items[p];
        const int awaited = find_awaited(b, node);
        if (awaited >= 0) LKS_PUSH(b->arena, put_off[awaited], node);
        if (awaited < 0 || is_collective(node)) copy_part(&r, node, false);
        start(&r, b->starting[p]);
    }
    for (int p = 0; p < count; p++)
        for (int i = 0; i < put_off[p].count; i++) copy_part(&r, put_off[p].items[i], true);
    lks_copy_yields(&r, b->body);
    return r.b.graph;
}

/* Exact mode has no all-reduce, and keeps its gathers where they free the most. */
lks_graph *lks_pass_bucket(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->target.overlaps || lks_is_alone(graph, options) || graph->module->exact) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    bucketing b = {.arena = arena,
                   .body = graph->body,
                   .sizes = lks_tuning_sizes(graph, options),
                   .global_sizes = lks_global_sizes(options),
                   .positions = LKS_NEW(arena, int, graph->node_count),
                   .copied = LKS_NEW(arena, bool, graph->node_count),
                   .urgent = LKS_NEW(arena, bool, graph->value_count),
                   .moved = LKS_NEW(arena, bool, graph->value_count),
                   .late = LKS_NEW(arena, bool, graph->value_count),
                   .loads = LKS_NEW(arena, lks_node_load, graph->body->nodes.count),
                   .starting = LKS_NEW(arena, results, graph->body->nodes.count),
                   .awaited = LKS_NEW(arena, int, graph->value_count)};
    find_urgent(&b);
    describe_nodes(&b, options->target.has_gpu);
    const results patient = find_patient(&b);
    bool any = cut(&b, &patient);
    if (!any) b.late = LKS_NEW(arena, bool, graph->value_count);
    for (int p = 0; p < graph->body->nodes.count; p++) any |= cut_urgent(&b, graph->body->nodes.items[p]);
    return any ? rewrite(graph, &b) : (lks_graph *)graph;
}
