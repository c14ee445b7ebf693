/* Merges collectives by scheduling each block in rounds, as many as its longest chain of collectives. A round starts
 * with at most one collective of each kind. One is put off until its chain can wait no longer, and then takes along
 * all of its kind that can be ready. The other nodes keep their order as far as that allows. */
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <stdlib.h>

enum { LARGE_BYTES = 256 << 10 }; /* chosen, not tuned */

typedef enum { SUMS, MAXIMA, MINIMA, GATHERS, PLAIN } kind;

typedef struct task {
    const lks_node *node;
    int position; /* in the old block */
    kind kind;
    LKS_LIST(struct task *) inputs;
    int chain; /* the most collectives on a path from here, this one included */
    int round, last_round;
    bool from_sizes; /* it follows from nothing but the sizes and the replica's number */
    bool hurries;    /* it frees large operands, so it runs as soon as it can */
} task;

typedef LKS_LIST(int) round_list;

typedef struct {
    task *by_node;
    lks_sizes sizes;
    bool for_gpu;
} combining;

static kind kind_of(const lks_node *node) {
    if (node->op == LKS_OP_ALL_GATHER) return GATHERS;
    if (node->op != LKS_OP_ALL_REDUCE) return PLAIN;
    return node->attrs.reduction == LKS_OP_SUM ? SUMS : node->attrs.reduction == LKS_OP_MAX ? MAXIMA : MINIMA;
}

static int larger(int a, int b) {
    return a > b ? a : b;
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

/* Exact mode gathers the factors of a weight's gradient, or first asks whether it must. Merged with others, either
 * would hold all the factors in memory until the end of the backward pass. */
static void keep_in_place(task *t, const lks_sizes *sizes) {
    const lks_node *node = t->node;
    t->from_sizes = node->block_count == 0 && node->op != LKS_OP_LOAD && t->inputs.count == node->operand_count;
    for (int k = 0; k < t->inputs.count; k++) {
        const task *input = t->inputs.items[k];
        t->from_sizes &= input->from_sizes;
        t->hurries |= input->hurries && (!lks_computes(input->node) || input->node->op == LKS_OP_ALL_GATHER ||
                                         input->node->op == LKS_OP_CAST);
    }
    const lks_type *rows = t->kind == GATHERS && node->operand_count == 1 ? &node->operands[0]->type : NULL;
    const bool is_large =
        rows && lks_find_axis(rows, LKS_LOCAL_BATCH) >= 0 && lks_byte_count(rows, sizes) >= LARGE_BYTES;
    t->hurries |= is_large;
    if (is_large || t->from_sizes) t->kind = PLAIN;
}

static task **list_tasks(const lks_rewriter *r, const lks_block *block) {
    lks_arena *arena = r->b.arena;
    const combining *c = r->context;
    task *by_node = c->by_node;
    task **tasks = LKS_NEW(arena, task *, block->nodes.count);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        task *t = tasks[i] = &by_node[node->id];
        *t = (task){.node = node, .position = i, .kind = kind_of(node)};
        const lks_values inputs = lks_node_inputs(arena, node);
        for (int k = 0; k < inputs.count; k++)
            if (inputs.items[k]->node && inputs.items[k]->block == block)
                LKS_PUSH(arena, t->inputs, &by_node[inputs.items[k]->node->id]);
        if (r->b.graph->module->exact) keep_in_place(t, &c->sizes);
    }
    return tasks;
}

/* Gives the longest. */
static int measure_chains(task *const *tasks, int count) {
    int longest = 0;
    for (int i = count; i-- > 0;) {
        task *t = tasks[i];
        t->chain += t->kind != PLAIN;
        longest = larger(longest, t->chain);
        for (int k = 0; k < t->inputs.count; k++)
            t->inputs.items[k]->chain = larger(t->inputs.items[k]->chain, t->chain);
    }
    return longest;
}

static int ready_round(const task *t) {
    int round = 0;
    for (int k = 0; k < t->inputs.count; k++) round = larger(round, t->inputs.items[k]->round);
    return round;
}

/* The first of the rising `rounds` after `ready`. If there is none, `deadline` is added as one. */
static int join_round(lks_arena *arena, round_list *rounds, int ready, int deadline) {
    int low = 0, high = rounds->count;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (rounds->items[middle] > ready)
            high = middle;
        else
            low = middle + 1;
    }
    if (low == rounds->count) LKS_PUSH(arena, *rounds, deadline);
    return rounds->items[low];
}

static int by_urgency(const void *first, const void *second) {
    const task *a = *(task *const *)first, *b = *(task *const *)second;
    if (a->chain != b->chain) return b->chain - a->chain;
    return (a->kind == PLAIN) != (b->kind == PLAIN) ? (int)b->kind - (int)a->kind : a->position - b->position;
}

static int by_round(const void *first, const void *second) {
    const task *a = *(task *const *)first, *b = *(task *const *)second;
    if (a->round != b->round) return a->round - b->round;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : a->position - b->position;
}

/* Equally urgent sums, such as those of batch norm's gradient, mostly read the same tensor. On a GPU, one that went
 * ahead of the others would cost a pass over it. */
static bool go_together(const combining *c, const task *a, const task *b) {
    return c->for_gpu && a->kind == SUMS && b->kind == SUMS && a->chain == b->chain && a->chain > 1;
}

static void place_collectives(const lks_rewriter *r, task *const *tasks, int count, int round_count) {
    lks_arena *arena = r->b.arena;
    task **urgent = (task **)lks_duplicate(arena, (const void *)tasks, (size_t)count, sizeof(task *));
    qsort((void *)urgent, (size_t)count, sizeof(task *), by_urgency);
    round_list rounds[PLAIN] = {0};
    for (int first = 0, end = 0; first < count; first = end) {
        const task *t = urgent[end++];
        int round = ready_round(t);
        while (end < count && go_together(r->context, t, urgent[end]))
            round = larger(round, ready_round(urgent[end++]));
        if (t->kind != PLAIN) round = join_round(arena, &rounds[t->kind], round, round_count - t->chain + 1);
        for (int i = first; i < end; i++) urgent[i]->round = round;
    }
}

/* A node stays after those before it, unless a collective needs it sooner. */
static void place_others(task *const *tasks, int count, int round_count) {
    for (int i = 0; i < count; i++) tasks[i]->last_round = round_count;
    for (int i = count; i-- > 0;) {
        const task *t = tasks[i];
        const int needed = t->kind == PLAIN ? t->last_round : t->round - 1;
        for (int k = 0; k < t->inputs.count; k++)
            t->inputs.items[k]->last_round = smaller(t->inputs.items[k]->last_round, needed);
    }
    for (int i = 0, reached = 0; i < count; i++) {
        task *t = tasks[i];
        if (t->kind != PLAIN) continue;
        t->round = t->hurries ? ready_round(t) : larger(ready_round(t), smaller(reached, t->last_round));
        reached = larger(reached, t->round);
    }
}

static void emit_merged(lks_rewriter *r, task *const *group, int count) {
    lks_values operands = {0};
    for (int i = 0; i < count; i++)
        for (int k = 0; k < group[i]->node->operand_count; k++)
            LKS_PUSH(r->b.arena, operands, lks_mapped(r, group[i]->node->operands[k]));
    const lks_node *first = group[0]->node;
    const lks_node *merged = lks_emit_node(&r->b, first->op, operands.items, operands.count, &first->attrs);
    for (int i = 0, next = 0; i < count; i++)
        for (int k = 0; k < group[i]->node->result_count; k++)
            lks_bind(r, group[i]->node->results[k], merged->results[next++]);
}

static void combine_block(lks_rewriter *r, const lks_block *block);

static void emit_plain(lks_rewriter *r, const lks_node *node) {
    if (node->block_count == 0) {
        lks_copy_node(r, node);
        return;
    }
    lks_block *blocks[2] = {NULL, NULL};
    for (int k = 0; k < node->block_count; k++) {
        blocks[k] = lks_begin_block(&r->b);
        combine_block(r, node->blocks[k]);
        lks_end_block(&r->b);
    }
    r->b.where = node->where;
    const lks_node *copy =
        lks_emit_control_like(&r->b, node, lks_mapped_operands(r, node), node->operand_count, blocks);
    for (int i = 0; i < node->result_count; i++) lks_bind(r, node->results[i], copy->results[i]);
}

static void combine_block(lks_rewriter *r, const lks_block *block) {
    const int count = block->nodes.count;
    task **tasks = list_tasks(r, block);
    const int round_count = measure_chains(tasks, count);
    place_collectives(r, tasks, count, round_count);
    place_others(tasks, count, round_count);
    qsort((void *)tasks, (size_t)count, sizeof(task *), by_round);
    lks_copy_params(r, block);
    for (int first = 0, end = 0; first < count; first = end) {
        const task *t = tasks[end++];
        r->b.where = t->node->where;
        if (t->kind == PLAIN) {
            emit_plain(r, t->node);
            continue;
        }
        while (end < count && tasks[end]->round == t->round && tasks[end]->kind == t->kind) end++;
        emit_merged(r, tasks + first, end - first);
    }
    lks_copy_yields(r, block);
}

lks_graph *lks_pass_combine(const lks_graph *graph, const lks_pass_options *options) {
    if (lks_is_alone(graph, options)) return (lks_graph *)graph;
    combining c = {LKS_NEW(graph->module->arena, task, graph->node_count), lks_global_sizes(options),
                   options->target.has_gpu};
    lks_rewriter r = lks_new_rewriter(graph, NULL, &c);
    combine_block(&r, graph->body);
    return r.b.graph;
}
