/* Walks a graph op by op, with all its replicas in step on one thread. Replicas that would compute the same value
 * share one buffer, so a mirrored value costs the same on any number of them. */
#include "backends/interpreter/interpreter.h"

#include "backends/interpreter/evaluation.h"
#include "backends/interpreter/lifetimes.h"
#include "backends/interpreter/suspects.h"
#include "ir/composite.h"
#include "support/thread.h"

#include <string.h>

enum { FIRST_TRIPS = 16 };

/* The replicas that run a block together: all of them, or one that went its own way. */
typedef struct {
    int first, end;
} group;

/* The trips that a replica has yet to make. A branch is taken if there is one. */
typedef struct {
    int64_t next, end;
} range;

/* The values of the step's graph, or of a composite's body. */
typedef struct {
    const lks_last_uses *last_uses;
    lks_heap_buffer **values; /* by id, then by replica */
} scope;

typedef struct {
    const lks_graph *graph;
    const lks_call *call;
    int replicas;
    int64_t trips;
    lks_arena arena;
    lks_heap heap;
    scope scope, *bodies;        /* the current one, and by the id of a composite node */
    lks_evaluation *evaluations; /* by replica */
    int room;                    /* in each one's operands and results */
    lks_heap_buffer **variables; /* by index, then by replica */
    range **ranges;              /* by the id of a control node, then by replica */
    const lks_victim *victim;    /* NULL, unless the call is only an inquiry */
    lks_inquiry inquiry;
} machine;

static lks_heap_buffer **value_slot(const machine *m, const lks_value *value, int replica) {
    return &m->scope.values[(size_t)value->id * (size_t)m->replicas + (size_t)replica];
}

static lks_heap_buffer **variable_slot(const machine *m, int index, int replica) {
    return &m->variables[(size_t)index * (size_t)m->replicas + (size_t)replica];
}

static void move(lks_heap_buffer **to, lks_heap_buffer **from) {
    lks_heap_drop(to);
    *to = *from;
    *from = NULL;
}

static void drop_values(const machine *m, const lks_values *values, group g) {
    for (int i = 0; i < values->count; i++)
        for (int r = g.first; r < g.end; r++) lks_heap_drop(value_slot(m, values->items[i], r));
}

/* Has each replica's evaluation hold `values` as its operands. */
static void take_operands(machine *m, const lks_node *node, lks_value *const *values, int count, group g) {
    const int needed = count > node->result_count ? count : node->result_count;
    if (needed > m->room) {
        m->room = 2 * needed;
        for (int r = 0; r < m->replicas; r++) {
            m->evaluations[r].operands = LKS_NEW(&m->arena, lks_heap_buffer *, m->room);
            m->evaluations[r].results = LKS_NEW(&m->arena, lks_heap_buffer *, m->room);
        }
    }
    for (int r = g.first; r < g.end; r++) {
        lks_evaluation *e = &m->evaluations[r];
        e->node = node;
        for (int i = 0; i < count; i++) e->operands[i] = lks_heap_hold(*value_slot(m, values[i], r));
    }
}

static void drop_operands(lks_evaluation *e, int count) {
    for (int i = 0; i < count; i++) lks_heap_drop(&e->operands[i]);
}

static void load_variable(machine *m, lks_evaluation *e) {
    const int index = e->node->attrs.index;
    lks_heap_buffer **slot = variable_slot(m, index, e->replica);
    if (!*slot) {
        lks_heap_buffer *before = lks_heap_borrow(&m->heap, m->call->variables[index]);
        for (int r = 0; r < m->replicas; r++)
            if (!*variable_slot(m, index, r)) *variable_slot(m, index, r) = lks_heap_hold(before);
        lks_heap_drop(&before);
    }
    e->results[0] = lks_heap_hold(*slot);
}

static void access_variable(machine *m, lks_evaluation *e) {
    switch ((lks_variable_op)e->node->op) {
    case LKS_OP_LOAD: load_variable(m, e); break;
    case LKS_OP_STORE: move(variable_slot(m, e->node->attrs.index, e->replica), &e->operands[0]); break;
    case LKS_OP_VARIABLE: break; /* refused, like the derivative that it serves */
    }
}

static bool gives_its_operand(lks_op op) {
    return lks_op_is(op, LKS_TRAIT_IDENTITY) && op != LKS_OP_CHECK;
}

static void apply_rule(lks_evaluation *e) {
    switch (lks_ops[e->node->op].op_class) {
    case LKS_CLASS_SOURCE: lks_eval_source(e); break;
    case LKS_CLASS_ELEMENTWISE: lks_eval_elementwise(e); break;
    case LKS_CLASS_VIEW: lks_eval_view(e); break;
    case LKS_CLASS_SCATTER: lks_eval_scatter(e); break;
    case LKS_CLASS_REDUCTION: lks_eval_reduction(e); break;
    case LKS_CLASS_SEQUENCE: lks_eval_sequence(e); break;
    case LKS_CLASS_TRANSFORM: lks_eval_transform(e); break;
    case LKS_CLASS_CONTRACTION: lks_eval_contraction(e); break;
    case LKS_CLASS_SPARSE: lks_eval_sparse(e); break;
    case LKS_CLASS_NORM:
        switch ((lks_norm_op)e->node->op) {
        case LKS_OP_BATCH_NORM: lks_eval_batch_norm(e, 1); break;
        }
        break;
    case LKS_CLASS_VARIABLE:
    case LKS_CLASS_DERIVATIVE:
    case LKS_CLASS_COLLECTIVE:
    case LKS_CLASS_PLACEMENT:
    case LKS_CLASS_CONTROL:
    case LKS_CLASS_COMPOSITE: lks_eval_fail(e, "one replica can't run this alone");
    }
}

static void evaluate(lks_evaluation *e) {
    const lks_node *node = e->node;
    if (gives_its_operand(node->op))
        lks_eval_forward(e);
    else if (node->result_count == 1 && lks_element_count(&node->results[0]->type, &e->sizes) == 0)
        lks_eval_result(e, 0);
    else
        apply_rule(e);
    lks_heap_release_scratch(e->heap);
}

static bool any_has(lks_value *const *values, int count, lks_symbol symbol) {
    for (int i = 0; i < count; i++)
        if (lks_find_axis(&values[i]->type, symbol) >= 0) return true;
    return false;
}

static bool replicas_agree(const machine *m, const lks_node *node, group g) {
    if (node->op == LKS_OP_REPLICA_ID || node->attrs.start.symbol == LKS_LOCAL_BATCH ||
        node->attrs.size.symbol == LKS_LOCAL_BATCH || any_has(node->operands, node->operand_count, LKS_LOCAL_BATCH) ||
        any_has(node->results, node->result_count, LKS_LOCAL_BATCH))
        return false;
    for (int r = g.first + 1; r < g.end; r++)
        for (int i = 0; i < node->operand_count; i++)
            if (m->evaluations[r].operands[i] != m->evaluations[g.first].operands[i]) return false;
    return true;
}

static void evaluate_once(machine *m, const lks_node *node, group g) {
    lks_evaluation *first = &m->evaluations[g.first];
    for (int r = g.first + 1; r < g.end; r++) drop_operands(&m->evaluations[r], node->operand_count);
    evaluate(first);
    for (int r = g.first + 1; r < g.end; r++)
        for (int i = 0; i < node->result_count; i++) m->evaluations[r].results[i] = lks_heap_hold(first->results[i]);
}

static void evaluate_collective(machine *m, const lks_node *node, group g) {
    if (g.end - g.first < m->replicas)
        lks_eval_fail(&m->evaluations[g.first], "not every replica gets here, because a condition or a loop's bound "
                                                "differs between them; move it out of that branch or loop");
    switch ((lks_collective_op)node->op) {
    case LKS_OP_CROSS_REPLICA_BATCH_NORM: lks_eval_batch_norm(m->evaluations, m->replicas); break;
    case LKS_OP_ALL_REDUCE: lks_eval_all_reduce(m->evaluations, m->replicas); break;
    case LKS_OP_ALL_GATHER: lks_eval_all_gather(m->evaluations, m->replicas); break;
    }
    switch ((lks_placement_op)node->op) {
    case LKS_OP_SHARDED: lks_eval_all_gather(m->evaluations, m->replicas); break;
    case LKS_OP_VARY: break; /* it gives its operand */
    }
    lks_heap_release_scratch(&m->heap);
}

static void evaluate_op(machine *m, const lks_node *node, group g) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_DERIVATIVE || node->op == LKS_OP_VARIABLE)
        lks_raise_at(&m->arena, node->where, "%s can't be run before the step has been differentiated",
                     lks_ops[node->op].text);
    if (!gives_its_operand(node->op) && any_has(node->results, node->result_count, LKS_ENTRIES))
        lks_eval_fail(&m->evaluations[g.first], "only a sparse input has an axis of `entries`");

    if (op_class == LKS_CLASS_VARIABLE)
        for (int r = g.first; r < g.end; r++) access_variable(m, &m->evaluations[r]);
    else if (op_class == LKS_CLASS_COLLECTIVE || node->op == LKS_OP_SHARDED)
        evaluate_collective(m, node, g);
    else if (g.end - g.first > 1 && replicas_agree(m, node, g))
        evaluate_once(m, node, g);
    else
        for (int r = g.first; r < g.end; r++) evaluate(&m->evaluations[r]);
}

/* Holding the operands keeps the op from working in place. */
static void evaluate_and_inspect(machine *m, const lks_node *node, group g) {
    const int each = node->operand_count, replicas = g.end - g.first;
    const bool together = lks_ops[node->op].op_class == LKS_CLASS_COLLECTIVE;
    lks_heap_buffer *list = lks_heap_new(&m->heap, (int64_t)each * replicas * (int64_t)sizeof(lks_heap_buffer *));
    lks_heap_buffer **operands = (lks_heap_buffer **)list->data;
    for (int i = 0; i < each * replicas; i++)
        operands[i] = lks_heap_hold(m->evaluations[g.first + i / each].operands[i % each]);
    evaluate_op(m, node, g);
    for (int r = 0; r < replicas; r++)
        lks_inspect_results(&m->inquiry, &m->evaluations[g.first + r],
                            together ? operands : operands + (ptrdiff_t)r * each, together ? replicas : 1);
    for (int i = 0; i < each * replicas; i++) lks_heap_drop(&operands[i]);
    lks_heap_drop(&list);
}

static void run_op(machine *m, const lks_node *node, group g) {
    (m->victim ? evaluate_and_inspect : evaluate_op)(m, node, g);
    for (int r = g.first; r < g.end; r++) {
        lks_evaluation *e = &m->evaluations[r];
        drop_operands(e, node->operand_count);
        for (int i = 0; i < node->result_count; i++) move(value_slot(m, node->results[i], r), &e->results[i]);
    }
}

static void run_nodes(machine *m, const lks_block *block, group g);

/* Leaves the yields as the evaluations' operands, and nothing else of the block. */
static void run_block(machine *m, const lks_node *node, const lks_block *block, group g) {
    run_nodes(m, block, g);
    take_operands(m, node, block->yields.items, block->yields.count, g);
    drop_values(m, &block->params, g);
    for (int i = 0; i < block->yields.count; i++) {
        const lks_value *value = block->yields.items[i];
        for (int r = g.first; r < g.end && value->block == block; r++) lks_heap_drop(value_slot(m, value, r));
    }
}

/* Moves the operands after the first `skipped` into `values`. */
static void bind_operands(machine *m, int skipped, lks_value *const *values, int count, group g) {
    for (int r = g.first; r < g.end; r++) {
        lks_evaluation *e = &m->evaluations[r];
        drop_operands(e, skipped);
        for (int i = 0; i < count; i++) move(value_slot(m, values[i], r), &e->operands[skipped + i]);
    }
}

static _Noreturn void give_up(machine *m, const lks_node *loop) {
    lks_error err;
    lks_fail_check(&err, lks_check_of(loop), 0, NULL);
    lks_raise_error(&m->arena, &err);
}

static void run_trip(machine *m, const lks_node *loop, group g) {
    const lks_block *body = loop->blocks[0];
    range *ranges = m->ranges[loop->id];
    if (lks_is_cancelled(m->call->cancellation)) give_up(m, loop);
    lks_heap_buffer *counter = lks_heap_new(&m->heap, sizeof(int32_t));
    lks_set_integer(LKS_I32, counter->data, 0, ranges[g.first].next);
    for (int r = g.first; r < g.end; r++) *value_slot(m, body->params.items[0], r) = lks_heap_hold(counter);
    lks_heap_drop(&counter);
    const int64_t outer = m->evaluations[g.first].sizes.of[LKS_MARGIN], step = lks_loop_step(loop);
    const int64_t beyond = ranges[g.first].end - ranges[g.first].next - step;
    for (int r = g.first; r < g.end && loop->attrs.step; r++)
        m->evaluations[r].sizes.of[LKS_MARGIN] = beyond < 0 ? beyond : 0;
    run_block(m, loop, body, g);
    for (int r = g.first; r < g.end; r++) {
        m->evaluations[r].sizes.of[LKS_MARGIN] = outer;
        ranges[r].next += step;
        if (loop->op == LKS_OP_WHILE) ranges[r].end += lks_eval_scalar(&m->evaluations[r], 0) != 0;
    }
    bind_operands(m, lks_loop_yields(loop), body->params.items + 1, loop->result_count, g);
}

static bool ranges_agree(const range *ranges, group g) {
    for (int r = g.first + 1; r < g.end; r++)
        if (ranges[r].next != ranges[g.first].next || ranges[r].end != ranges[g.first].end) return false;
    return true;
}

/* Runs the rest of a branch or loop, with the replicas together for as long as they agree. */
static void run_region(machine *m, const lks_node *node, group g) {
    const range *ranges = m->ranges[node->id], *own = &ranges[g.first];
    while (lks_is_loop(node) && ranges_agree(ranges, g) && own->next < own->end) run_trip(m, node, g);
    if (!ranges_agree(ranges, g)) {
        for (int r = g.first; r < g.end; r++) run_region(m, node, (group){r, r + 1});
    } else if (lks_is_loop(node)) {
        for (int r = g.first; r < g.end; r++)
            for (int i = 0; i < node->result_count; i++)
                move(value_slot(m, node->results[i], r), value_slot(m, node->blocks[0]->params.items[1 + i], r));
    } else {
        run_block(m, node, node->blocks[own->next < own->end ? 0 : 1], g);
        bind_operands(m, 0, node->results, node->result_count, g);
    }
}

static range first_range(const lks_evaluation *e) {
    range first = {0, 1};
    switch ((lks_control_op)e->node->op) {
    case LKS_OP_FOR: first = (range){lks_eval_scalar(e, 0), lks_eval_scalar(e, 1)}; break;
    case LKS_OP_IF:
    case LKS_OP_WHILE: first.end = lks_eval_scalar(e, 0) != 0; break;
    case LKS_OP_FUSION: break;
    }
    return first;
}

static void run_control(machine *m, const lks_node *node, group g) {
    if (!m->ranges[node->id]) m->ranges[node->id] = LKS_NEW(&m->arena, range, m->replicas);
    for (int r = g.first; r < g.end; r++) m->ranges[node->id][r] = first_range(&m->evaluations[r]);
    if (lks_is_loop(node))
        bind_operands(m, lks_loop_operands(node), node->blocks[0]->params.items + 1, node->result_count, g);
    else
        bind_operands(m, node->operand_count, NULL, 0, g);
    run_region(m, node, g);
}

static scope new_scope(machine *m, const lks_graph *graph) {
    return (scope){lks_eval_last_uses(&m->arena, graph),
                   LKS_NEW(&m->arena, lks_heap_buffer *, (size_t)graph->value_count * (size_t)m->replicas)};
}

static void run_composite(machine *m, const lks_node *node, group g) {
    const lks_graph *graph = node->attrs.composite->body;
    const scope outer = m->scope;
    if (!m->bodies[node->id].values) m->bodies[node->id] = new_scope(m, graph);
    m->scope = m->bodies[node->id];
    bind_operands(m, 0, graph->body->params.items, node->operand_count, g);
    run_block(m, node, graph->body, g);
    m->scope = outer;
    bind_operands(m, 0, node->results, node->result_count, g);
}

static void run_nodes(machine *m, const lks_block *block, group g) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        take_operands(m, node, node->operands, node->operand_count, g);
        drop_values(m, &m->scope.last_uses[node->id].on_entry, g);
        if (node->block_count > 0)
            run_control(m, node, g);
        else if (node->op == LKS_OP_COMPOSITE)
            run_composite(m, node, g);
        else
            run_op(m, node, g);
        drop_values(m, &m->scope.last_uses[node->id].on_exit, g);
    }
}

/* The caller can size a tensor only by `batch`. */
static void require_host_type(machine *m, const lks_type *type, int first_axis) {
    for (int i = first_axis; i < type->rank; i++)
        if (type->dims[i].symbol > LKS_BATCH && !lks_is_named(type->dims[i].symbol))
            lks_raise(&m->arena, LKS_INVALID, "a step can't take or give %s: its size may depend only on batch",
                      lks_type_text(&m->arena, type));
}

static void bind_feed(machine *m, const lks_value *param, const char *data) {
    const lks_type *type = &param->type;
    const lks_dim first = type->rank > 0 ? type->dims[0] : lks_fixed(1);
    const bool local = first.symbol == LKS_LOCAL_BATCH && first.offset == 0;
    require_host_type(m, type, local || first.symbol == LKS_ENTRIES);
    const lks_type row = lks_with_dim(*type, 0, lks_fixed(first.scale));
    for (int r = 0; r < m->replicas; r++) {
        const int64_t skipped = local ? lks_share_start(m->call, m->replicas, r) : 0;
        const int64_t offset = skipped * lks_byte_count(&row, &m->evaluations[r].sizes);
        *value_slot(m, param, r) = local || r == 0 ? lks_heap_borrow(&m->heap, data ? data + offset : NULL)
                                                   : lks_heap_hold(*value_slot(m, param, 0));
        if (m->victim) lks_inspect_feed(&m->inquiry, param->position, *value_slot(m, param, r), &m->evaluations[r]);
    }
}

/* Nothing fails once the caller's memory starts to change, and no variable is overwritten while another needs it. */
static void commit(machine *m) {
    const lks_module *module = m->graph->module;
    for (int i = 0; i < module->variables.count; i++) {
        lks_heap_buffer **slot = variable_slot(m, i, 0);
        if (*slot && (*slot)->data == m->call->variables[i]) lks_heap_drop(slot);
        if (!*slot || !(*slot)->borrowed) continue;
        const int64_t bytes = lks_byte_count(&module->variables.items[i].type, NULL);
        lks_heap_buffer *copy = lks_heap_new(&m->heap, bytes);
        memcpy(copy->data, (*slot)->data, (size_t)bytes);
        move(slot, &copy);
    }
    const lks_values *yields = &m->graph->body->yields;
    for (int i = 0; i < yields->count; i++) {
        const size_t bytes = (size_t)lks_byte_count(&yields->items[i]->type, &m->evaluations[0].sizes);
        if (bytes > 0) memmove(m->call->outputs[i], (*value_slot(m, yields->items[i], 0))->data, bytes);
    }
    for (int i = 0; i < module->variables.count; i++) {
        const lks_heap_buffer *stored = *variable_slot(m, i, 0);
        const size_t bytes = (size_t)lks_byte_count(&module->variables.items[i].type, NULL);
        if (stored && bytes > 0) memcpy(m->call->variables[i], stored->data, bytes);
    }
}

static void accuse(machine *m) {
    const lks_victim *victim = m->victim;
    const lks_heap_buffer *buffer = victim->is_variable
                                        ? *variable_slot(m, victim->index, 0)
                                        : *value_slot(m, m->graph->body->yields.items[victim->index], 0);
    const char *name = lks_format(&m->arena, "the %s '%s'", victim->is_variable ? "variable" : "output", victim->name);
    if (buffer) lks_accuse(&m->inquiry, buffer, name);
}

static void prepare(machine *m) {
    const size_t slots = (size_t)m->replicas * sizeof(lks_heap_buffer *);
    m->heap.arena = &m->arena;
    m->scope = new_scope(m, m->graph);
    m->bodies = LKS_NEW(&m->arena, scope, m->graph->node_count);
    m->variables = lks_alloc(&m->arena, (size_t)m->graph->module->variables.count, slots);
    m->ranges = LKS_NEW(&m->arena, range *, m->graph->node_count);
    m->evaluations = LKS_NEW(&m->arena, lks_evaluation, m->replicas);
    for (int r = 0; r < m->replicas; r++) {
        m->evaluations[r] = (lks_evaluation){.heap = &m->heap,
                                             .call = m->call,
                                             .replica = r,
                                             .replicas = m->replicas,
                                             .sizes.of = {[LKS_BATCH] = m->call->batch,
                                                          [LKS_LOCAL_BATCH] = lks_share_rows(m->call, m->replicas, r),
                                                          [LKS_TRIPS] = m->trips}};
        m->evaluations[r].sizes = lks_with_named(m->evaluations[r].sizes, &m->call->named);
    }
}

static void run_call(void *context) {
    machine *m = context;
    const lks_block *body = m->graph->body;
    prepare(m);
    for (int i = 0; i < body->yields.count; i++) require_host_type(m, &body->yields.items[i]->type, 0);
    for (int i = 0; i < body->params.count; i++) bind_feed(m, body->params.items[i], m->call->feeds[i]);
    run_nodes(m, body, (group){0, m->replicas});
    (m->victim ? accuse : commit)(m);
}

static int64_t trips_wanted(const machine *m) {
    int64_t trips = m->trips;
    for (int r = 0; m->evaluations && r < m->replicas; r++)
        if (m->evaluations[r].sizes.of[LKS_TRIPS] > trips) trips = m->evaluations[r].sizes.of[LKS_TRIPS];
    return trips;
}

static lks_status run_machine(const machine *start, lks_error *err) {
    for (int64_t trips = FIRST_TRIPS;;) {
        machine m = *start;
        m.replicas = m.graph->module->replicas;
        m.trips = trips;
        m.inquiry.arena = &m.arena;
        lks_error failure;
        const lks_status status = lks_guard_sheltered(&m.arena, &failure, run_call, &m);
        trips = trips_wanted(&m);
        lks_heap_release(&m.heap);
        lks_arena_release(&m.arena);
        if (status == LKS_OK) return LKS_OK;
        if (trips == m.trips) return lks_pass_error(err, &failure);
    }
}

lks_status lks_interpret(const lks_graph *graph, const lks_call *call, lks_error *err) {
    return run_machine(&(machine){.graph = graph, .call = call}, err);
}

lks_status lks_find_culprit(const lks_step *step, const lks_call *call, const lks_victim *victim, lks_error *err) {
    return run_machine(&(machine){.graph = step->graph, .call = call, .victim = victim, .inquiry.step = step}, err);
}
