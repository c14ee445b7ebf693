#include "backends/interpreter/lifetimes.h"

/* Walks backward, so the first use that it meets is the last. */
typedef struct {
    lks_arena *arena;
    bool *needed; /* by value id */
    lks_last_uses *uses;
} walk;

static void note_uses(walk *w, lks_value *const *values, int count, lks_values *last) {
    for (int i = 0; i < count; i++) {
        if (w->needed[values[i]->id]) continue;
        w->needed[values[i]->id] = true;
        LKS_PUSH(w->arena, *last, values[i]);
    }
}

static void set_needed(walk *w, const lks_values *values, bool needed) {
    for (int i = 0; i < values->count; i++) w->needed[values->items[i]->id] = needed;
}

static void walk_block(walk *w, const lks_block *block);

/* An outer value may go within a block that runs once, but a loop needs it for the next trip. */
static void walk_blocks(walk *w, const lks_node *node, lks_values *last) {
    const lks_values inputs = lks_node_inputs(w->arena, node);
    for (int i = node->operand_count; i < inputs.count; i++) note_uses(w, &inputs.items[i], 1, last);
    for (int k = 0; k < node->block_count; k++) {
        set_needed(w, last, lks_is_loop(node));
        walk_block(w, node->blocks[k]);
    }
    set_needed(w, last, true);
}

static void walk_block(walk *w, const lks_block *block) {
    set_needed(w, &block->yields, true);
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        lks_last_uses *uses = &w->uses[node->id];
        if (node->block_count > 0) walk_blocks(w, node, &uses->on_exit);
        note_uses(w, node->results, node->result_count, &uses->on_exit);
        note_uses(w, node->operands, node->operand_count, &uses->on_entry);
    }
}

lks_last_uses *lks_eval_last_uses(lks_arena *arena, const lks_graph *graph) {
    walk w = {.arena = arena,
              .needed = LKS_NEW(arena, bool, graph->value_count),
              .uses = LKS_NEW(arena, lks_last_uses, graph->node_count)};
    walk_block(&w, graph->body);
    return w.uses;
}
