/* A large variable whose update needs nothing else is updated as soon as its gradient is there, which frees that. In
 * shared memory a gather costs only a barrier, so the gradient's parts need not wait for the step's last one either. */
#include "ir/rewrite.h"
#include "passes/passes.h"

/* Chosen, not tuned: the size of a gradient that is worth a barrier of its own, and a bound on the recursion. */
enum { LARGE_BYTES = 1 << 20, MOST_DEPTH = 64 };

typedef struct {
    const lks_node *gather; /* the step's last, or NULL */
    lks_values *after;      /* by node id: the new values of variables that can follow that node */
    lks_sizes sizes;
} hoisting;

/* Whether a value may be made earlier than its place, given its operands. */
static bool can_move(const hoisting *h, const lks_value *value) {
    const lks_node *node = value->node;
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (node == h->gather) return lks_byte_count(&value->type, &h->sizes) >= LARGE_BYTES;
    if (op_class == LKS_CLASS_SOURCE || op_class == LKS_CLASS_VIEW || node->op == LKS_OP_LOAD) return true;
    if (op_class == LKS_CLASS_ELEMENTWISE && lks_is_fixed(&value->type)) return true;
    return h->gather && node->id > h->gather->id && node->block_count == 0 && op_class != LKS_CLASS_COLLECTIVE;
}

/* When a value can be made, as the id of a node; those of a block rise. */
typedef struct {
    int earliest, depth;
    bool gathers;
} timing;

static timing time_value(const hoisting *h, const timing *known, const lks_value *value) {
    const lks_node *node = value->node;
    timing own = {.gathers = node->op == LKS_OP_ALL_GATHER && node == h->gather};
    for (int i = 0; i < node->operand_count; i++) {
        const timing *operand = &known[node->operands[i]->id];
        if (node == h->gather && i != value->position) continue;
        own.earliest = operand->earliest > own.earliest ? operand->earliest : own.earliest;
        own.depth = operand->depth >= own.depth ? operand->depth + 1 : own.depth;
        own.gathers |= operand->gathers;
    }
    return can_move(h, value) && own.depth < MOST_DEPTH ? own : (timing){.earliest = node->id};
}

static void make(lks_rewriter *r, const hoisting *h, const lks_value *value) {
    const lks_node *node = value->node;
    if (lks_mapped(r, value)) return;
    for (int i = 0; i < node->operand_count; i++)
        if (node != h->gather || i == value->position) make(r, h, node->operands[i]);
    r->b.where = node->where;
    if (node == h->gather)
        lks_bind(r, value, lks_unary(&r->b, LKS_OP_ALL_GATHER, lks_mapped(r, node->operands[value->position])));
    else
        lks_copy_node(r, node);
}

static void gather_the_rest(lks_rewriter *r, const lks_node *gather) {
    lks_values rest = {0};
    for (int i = 0; i < gather->operand_count; i++)
        if (!lks_mapped(r, gather->results[i])) LKS_PUSH(r->b.arena, rest, lks_mapped(r, gather->operands[i]));
    if (rest.count == 0) return;
    lks_value *const *results = lks_emit_node(&r->b, LKS_OP_ALL_GATHER, rest.items, rest.count, NULL)->results;
    for (int i = 0; i < gather->operand_count; i++)
        if (!lks_mapped(r, gather->results[i])) lks_bind(r, gather->results[i], *results++);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const hoisting *h = r->context;
    if (node == h->gather)
        gather_the_rest(r, node);
    else if (node->result_count == 0 || !lks_mapped(r, node->results[0]))
        lks_copy_node(r, node);
    for (int i = 0; i < h->after[node->id].count; i++) make(r, h, h->after[node->id].items[i]);
    return true;
}

lks_graph *lks_pass_update_early(const lks_graph *graph, const lks_pass_options *options) {
    lks_arena *arena = graph->module->arena;
    const lks_block *body = graph->body;
    hoisting h = {.sizes = lks_global_sizes(options)};
    h.sizes.of[LKS_LOCAL_BATCH] = 0;
    int last_check = 0; /* no variable may change before it */
    for (int i = 0; i < body->nodes.count; i++) {
        if (body->nodes.items[i]->op == LKS_OP_ALL_GATHER) h.gather = body->nodes.items[i];
        if (lks_holds_check(body->nodes.items[i])) last_check = body->nodes.items[i]->id;
    }
    if (options->target.distributed) return (lks_graph *)graph;
    h.after = LKS_NEW(arena, lks_values, graph->node_count);
    timing *known = LKS_NEW(arena, timing, graph->value_count);
    bool any = false;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        for (int k = 0; k < node->result_count; k++)
            known[node->results[k]->id] = time_value(&h, known, node->results[k]);
        if (node->op != LKS_OP_STORE) continue;
        const timing *stored = &known[node->operands[0]->id];
        const int place = stored->earliest > last_check ? stored->earliest : last_check;
        lks_value *value = node->operands[0];
        const bool is_large = stored->gathers || lks_byte_count(&value->type, &h.sizes) >= LARGE_BYTES;
        if (!is_large || !value->node || place >= (h.gather ? h.gather : value->node)->id) continue;
        LKS_PUSH(arena, h.after[place], value);
        any = true;
    }
    return any ? lks_rewrite(graph, visit, &h) : (lks_graph *)graph;
}
