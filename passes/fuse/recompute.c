/* What the forward pass leaves for the backward one goes to memory and back, which takes longer than most elementwise
 * ops do. So where a block holds the most, it keeps only the smallest set of tensors from which elementwise ops and
 * views give the rest, and those ops are copied to their later users.
 *
 * That set is a minimum cut. Bytes flow from each value that is wanted later, through the operands, to the results that
 * can't be computed again, such as products; and each value lets through as many as it has.
 *
 * A GPU waits for its memory's speed rather than its size, so there nothing is computed again that would be stored
 * again. */
#include "ir/casts.h"
#include "ir/rewrite.h"
#include "passes/fuse/fuse.h"

/* Chosen, not tuned. */
enum {
    LEAST_BYTES = 128 << 10, /* less may well stay in the cache */
    MOST_STEPS = 32          /* of ops in a row; also bounds the recursion */
};

typedef struct pipe pipe;

/* One side of a value: the flow comes in from its users, and goes out to its operands. */
typedef struct {
    LKS_LIST(pipe *) pipes;
    pipe *reached_by;
    int search;
    bool drains;
} joint;

struct pipe {
    joint *to;
    pipe *back;
    int64_t room;
};

typedef struct {
    int born, last_use; /* places in its block */
    int products;       /* the most on a path to it */
    int steps;          /* from what can't be computed again; 0 for that */
    bool counts;
    bool multiplied; /* a product reads it before the peak */
    joint users, operands;
} tensor;

typedef struct {
    lks_arena *arena;
    const lks_sizes *sizes;
    tensor *tensors; /* by value id */
    int *past_peak;  /* by node id: 1 for its block's peak, and more after that */
    bool *again;     /* by value id: it is yet to be computed again */
    lks_recomputed result;
    LKS_LIST(joint *) queue;
    int searches;
    bool for_gpu, any;
} cutter;

static int64_t bytes_of(const cutter *c, const lks_value *value) {
    return lks_byte_count(&value->type, c->sizes);
}

static bool is_product(const lks_node *node) {
    return lks_ops[node->op].op_class == LKS_CLASS_CONTRACTION || node->block_count > 0;
}

static bool is_cheap(const cutter *c, const lks_node *node) {
    if (c->for_gpu && node->op == LKS_OP_UNFOLD) return false; /* a second pool would be a kernel of its own */
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (node->op == LKS_OP_CHECK || node->op == LKS_OP_COPY || node->op == LKS_OP_POW) return false;
    if (lks_op_is(node->op, LKS_TRAIT_TRANSCENDENTAL) && node->results[0]->type.dtype == LKS_F64) return false;
    return op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_VIEW;
}

/* Where unlike depths meet, as on a residual path, one sum would lead to all those before it. */
static void describe(cutter *c, const lks_node *node, lks_values inputs, int place) {
    tensor own = {.born = place, .last_use = place, .steps = is_cheap(c, node)};
    int depth = -1;
    for (int k = 0; k < inputs.count; k++) {
        const tensor *from = &c->tensors[inputs.items[k]->id];
        if (own.products < from->products) own.products = from->products;
        if (!from->counts || own.steps == 0) continue;
        if (own.steps <= from->steps) own.steps = from->steps + 1;
        if (lks_made_by(inputs.items[k], LKS_OP_BROADCAST)) continue;
        if (depth >= 0 && depth != from->products) own.steps = 0;
        depth = from->products;
    }
    own.products += is_product(node);
    if (own.steps > MOST_STEPS) own.steps = 0;
    for (int i = 0; i < node->result_count; i++) {
        /* A tensor of fixed size is a weight, or as good as one. */
        own.counts = !lks_is_fixed(&node->results[i]->type) && bytes_of(c, node->results[i]) >= LEAST_BYTES;
        c->tensors[node->results[i]->id] = own;
    }
}

/* The place of the product across which the most bytes live, or -1. Between products, values need not be stored. */
static int find_peak(cutter *c, const lks_block *block) {
    double *change = LKS_NEW(c->arena, double, block->nodes.count + 1), alive = 0, most = 0;
    int peak = -1;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_values inputs = lks_node_inputs(c->arena, node);
        for (int k = 0; k < inputs.count; k++)
            if (inputs.items[k]->block == block) c->tensors[inputs.items[k]->id].last_use = i;
        describe(c, node, inputs, i);
    }
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        alive += change[i];
        if (is_product(node) && alive > most) most = alive, peak = i;
        for (int k = 0; k < node->result_count && node->op != LKS_OP_BROADCAST; k++) {
            const tensor *own = &c->tensors[node->results[k]->id];
            if (!own->counts || own->last_use == i) continue;
            alive += (double)bytes_of(c, node->results[k]);
            change[own->last_use] -= (double)bytes_of(c, node->results[k]);
        }
    }
    return peak;
}

static void connect(const cutter *c, joint *from, joint *to, int64_t room) {
    pipe *pair = LKS_NEW(c->arena, pipe, 2);
    pair[0] = (pipe){to, &pair[1], room};
    pair[1] = (pipe){from, &pair[0], 0};
    LKS_PUSH(c->arena, from->pipes, &pair[0]);
    LKS_PUSH(c->arena, to->pipes, &pair[1]);
}

/* Marks all that `start` reaches through pipes with room, up to a drain, which it gives. */
static joint *spread(cutter *c, joint *start) {
    c->queue.count = 0;
    start->search = c->searches;
    LKS_PUSH(c->arena, c->queue, start);
    for (int i = 0; i < c->queue.count; i++) {
        joint *at = c->queue.items[i];
        if (at->drains) return at;
        for (int k = 0; k < at->pipes.count; k++) {
            pipe *next = at->pipes.items[k];
            if (next->room == 0 || next->to->search == c->searches) continue;
            next->to->search = c->searches;
            next->to->reached_by = next;
            LKS_PUSH(c->arena, c->queue, next->to);
        }
    }
    return NULL;
}

static void saturate(cutter *c, joint *source) {
    for (const joint *drain; c->searches++, (drain = spread(c, source));) {
        int64_t flow = INT64_MAX;
        for (const joint *at = drain; at != source; at = at->reached_by->back->to)
            if (flow > at->reached_by->room) flow = at->reached_by->room;
        for (const joint *at = drain; at != source; at = at->reached_by->back->to) {
            at->reached_by->room -= flow;
            at->reached_by->back->room += flow;
        }
    }
}

/* These are in memory in any case. */
static void discount(const cutter *c, lks_values values) {
    for (int i = 0; i < values.count; i++) c->tensors[values.items[i]->id].counts = false;
}

/* What products or library calls read on both sides of the peak. */
static void discount_factors(const cutter *c, const lks_block *block, int peak) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->operand_count && (is_product(node) || lks_stands_alone(node)); k++) {
            const lks_value *factor = node->operands[k];
            while (lks_made_by(factor, LKS_OP_RESHAPE) || lks_made_by(factor, LKS_OP_TRANSPOSE) ||
                   lks_made_by(factor, LKS_OP_SLICE) || lks_made_by(factor, LKS_OP_UNFOLD) || lks_is_widening(factor))
                factor = factor->node->operands[0];
            tensor *own = &c->tensors[factor->id];
            own->multiplied |= i < peak;
            if (i > peak && own->multiplied) own->counts = false;
        }
    }
}

/* Of the cuts that are smallest, this is the one that computes least. */
static void cut_at(cutter *c, const lks_block *block, int peak) {
    lks_values kept = {0};
    discount(c, block->yields);
    discount(c, lks_node_inputs(c->arena, block->nodes.items[peak]));
    if (c->for_gpu) discount_factors(c, block, peak);
    for (int i = 0; i < peak; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->result_count; k++) {
            tensor *own = &c->tensors[node->results[k]->id];
            if (!own->counts) continue;
            /* What a product has stored only has to be read. */
            const int passes = c->for_gpu && own->steps > 0 ? 2 : 1;
            connect(c, &own->users, &own->operands, passes * bytes_of(c, node->results[k]));
            own->operands.drains = own->steps == 0;
            for (int n = 0; n < node->operand_count && own->steps > 0; n++) {
                tensor *from = &c->tensors[node->operands[n]->id];
                if (from->counts) connect(c, &own->operands, &from->users, INT64_MAX);
            }
            if (own->last_use > peak) LKS_PUSH(c->arena, kept, node->results[k]);
        }
    }
    for (int i = 0; i < kept.count; i++) saturate(c, &c->tensors[kept.items[i]->id].users);
    c->searches++;
    for (int i = 0; i < kept.count; i++) spread(c, &c->tensors[kept.items[i]->id].users);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        c->past_peak[node->id] = i - peak + 1;
        if (i >= peak || node->result_count != 1) continue;
        c->any |= c->again[node->results[0]->id] = c->tensors[node->results[0]->id].operands.search == c->searches;
    }
}

/* Inner blocks go first, when nothing around them counts yet. */
static void survey(cutter *c, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++)
        for (int k = 0; k < block->nodes.items[i]->block_count; k++) survey(c, block->nodes.items[i]->blocks[k]);
    const int peak = find_peak(c, block);
    if (peak >= 0) cut_at(c, block, peak);
}

static void compute_again(lks_rewriter *r, const lks_value *value, const lks_block *block) {
    cutter *c = r->context;
    if (!c->again[value->id] || value->block != block) return;
    c->again[value->id] = false;
    for (int k = 0; k < value->node->operand_count; k++) compute_again(r, value->node->operands[k], block);
    LKS_PUSH(c->arena, c->result.copies, lks_copy_node(r, value->node)->results[0]);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    cutter *c = r->context;
    if (c->past_peak[node->id] <= 0 || node->result_count == 0) return false;
    const lks_values inputs = lks_node_inputs(c->arena, node);
    for (int k = 0; k < inputs.count; k++) compute_again(r, inputs.items[k], node->results[0]->block);
    lks_value *result = lks_copy_node(r, node)->results[0];
    if (c->past_peak[node->id] == 1) LKS_PUSH(c->arena, c->result.peaks, result);
    return true;
}

lks_recomputed lks_recompute_late(const lks_graph *graph, const lks_sizes *sizes, bool for_gpu) {
    lks_arena *arena = graph->module->arena;
    cutter c = {.arena = arena,
                .sizes = sizes,
                .for_gpu = for_gpu,
                .tensors = LKS_NEW(arena, tensor, graph->value_count),
                .past_peak = LKS_NEW(arena, int, graph->node_count),
                .again = LKS_NEW(arena, bool, graph->value_count)};
    survey(&c, graph->body);
    c.result.graph = c.any ? lks_rewrite(graph, visit, &c) : graph;
    return c.result;
}
