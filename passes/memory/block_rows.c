/* Takes wide rows, such as an output layer's logits, a block at a time through all the ops that need them: the loss
 * and both gradients. passes/memory/wide_rows.h finds those. The loop stands where the last sink stood, so the ops
 * that need an earlier sink wait for it. */
#include "ir/loop.h"
#include "ir/rewrite.h"
#include "passes/analysis/axis_labels.h"
#include "passes/memory/running_sum.h"
#include "passes/memory/wide_rows.h"
#include "passes/passes.h"

#include <math.h>

enum { MOST_PRODUCTS = 8 }; /* each takes a copy of the graph; chosen, not tuned */

typedef LKS_LIST(const lks_node *) nodes;

typedef struct {
    lks_wide_rows rows;
    const lks_sizes *sizes;
    const lks_block *block;
    nodes waiting;
    int loops_done, sinks_left[LKS_MOST_ROW_LOOPS];
    /* In the loop that is being built. */
    lks_value *start;
    lks_dim length;
    lks_value **blocks; /* by old value id */
} blocker;

static const lks_block_role *role_of(const blocker *s, const lks_value *value) {
    return &s->rows.roles[value->id];
}

static bool is_in_loop(const blocker *s, const lks_value *value) {
    return role_of(s, value)->loops >> s->loops_done & 1;
}

static lks_dim length_along(const blocker *s, lks_dim whole) {
    lks_dim_multiply(s->length, lks_fixed(lks_items_per_row(whole, s->rows.extent)), &whole);
    return whole;
}

static lks_value *start_along(lks_builder *b, const blocker *s, lks_dim whole) {
    const int64_t items = lks_items_per_row(whole, s->rows.extent);
    return items == 1 ? s->start : lks_with_number(b, LKS_OP_MUL, lks_cast(b, s->start, LKS_I64), (double)items);
}

static lks_value *block_of(lks_rewriter *r, const blocker *s, const lks_value *old, int axis) {
    if (axis < 0) return lks_mapped(r, old);
    if (is_in_loop(s, old) && role_of(s, old)->label == axis) return s->blocks[old->id];
    const lks_dim whole = old->type.dims[axis];
    return lks_emit(&r->b, LKS_OP_DYNAMIC_SLICE, lks_mapped(r, old), start_along(&r->b, s, whole), NULL,
                    &(lks_attrs){.axis = axis, .size = length_along(s, whole)});
}

/* A half type would be rounded after each block. */
static lks_type carried_type(const blocker *s, const lks_value *sink) {
    const bool widens = role_of(s, sink)->label >= LKS_REDUCED && lks_is_half(sink->type.dtype);
    return widens ? lks_with_dtype(sink->type, LKS_F32) : sink->type;
}

static lks_value **blocks_of_operands(lks_rewriter *r, const blocker *s, const lks_node *node) {
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    r->b.where = node->where;
    for (int k = 0; k < node->operand_count; k++) {
        operands[k] = block_of(r, s, node->operands[k], lks_operand_rows(&s->rows, node, k));
        if (role_of(s, node->results[0])->label >= LKS_REDUCED) operands[k] = lks_widen(&r->b, operands[k]);
    }
    return operands;
}

static void compute_block(lks_rewriter *r, blocker *s, const lks_node *node) {
    const lks_value *result = node->results[0];
    const int label = role_of(s, result)->label;
    lks_value **operands = blocks_of_operands(r, s, node);
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_TYPE)) attrs.type.dims[label] = length_along(s, attrs.type.dims[label]);
    s->blocks[result->id] = lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0];
    s->blocks[result->id]->name = result->name;
}

static lks_value *first_value(lks_builder *b, const blocker *s, const lks_value *sink) {
    const lks_type type = carried_type(s, sink);
    if (role_of(s, sink)->label < LKS_REDUCED) return lks_empty(b, type);
    if (sink->node->op == LKS_OP_MAX && type.dtype != LKS_BOOL) return lks_full(b, type, -INFINITY);
    return lks_full(b, type, sink->node->op == LKS_OP_MIN ? INFINITY : 0);
}

static lks_value *next_value(lks_builder *b, const blocker *s, const lks_value *sink, lks_value *so_far) {
    const int axis = role_of(s, sink)->label;
    const lks_op op = sink->node->op;
    lks_value *part = s->blocks[sink->id];
    if (axis >= LKS_REDUCED)
        return lks_binary(b,
                          op == LKS_OP_MAX   ? LKS_OP_MAXIMUM
                          : op == LKS_OP_MIN ? LKS_OP_MINIMUM
                                             : LKS_OP_ADD,
                          so_far, part);
    return lks_emit(b, LKS_OP_UPDATE, so_far, part, start_along(b, s, sink->type.dims[axis]),
                    &(lks_attrs){.axis = axis});
}

static bool is_sink_of(const blocker *s, const lks_node *node, int loop) {
    const lks_block_role *role = node->result_count == 1 ? role_of(s, node->results[0]) : NULL;
    return role && role->kind == LKS_ROWS_SINK && role->loop == loop;
}

/* A sink, and where the loop carries it. */
typedef struct {
    const lks_node *node;
    int position;
    lks_running_sum running; /* unless its node is NULL */
} carried_sink;

static carried_sink begin_sink(lks_builder *b, const blocker *s, const lks_node *node, lks_values *starts) {
    carried_sink sink = {node, starts->count, {0}};
    const int label = role_of(s, node->results[0])->label;
    if (lks_keeps_order_of(b->graph, node, label)) {
        const lks_dim whole = node->operands[0]->type.dims[lks_operand_rows(&s->rows, node, 0)];
        sink.running = lks_begin_running_sum(b, node, label, length_along(s, whole), s->sizes, starts);
    } else {
        LKS_PUSH(b->arena, *starts, first_value(b, s, node->results[0]));
    }
    return sink;
}

static void add_to_sink(lks_rewriter *r, blocker *s, const carried_sink *sink, lks_value **carried) {
    if (sink->running.node) {
        lks_add_block(&r->b, &sink->running, blocks_of_operands(r, s, sink->node), carried);
        return;
    }
    compute_block(r, s, sink->node);
    *carried = next_value(&r->b, s, sink->node->results[0], *carried);
}

static void emit_loop(lks_rewriter *r, blocker *s) {
    lks_builder *b = &r->b;
    const lks_block *block = s->block;
    LKS_LIST(carried_sink) sinks = {0};
    lks_values starts = {0};
    b->where = s->rows.product->where;
    for (int i = 0; i < block->nodes.count; i++)
        if (is_sink_of(s, block->nodes.items[i], s->loops_done))
            LKS_PUSH(b->arena, sinks, begin_sink(b, s, block->nodes.items[i], &starts));
    lks_value *end = lks_size(b, s->rows.extent, LKS_I32);
    const lks_for loop = lks_begin_for(b, lks_integer(b, LKS_I32, 0), end, (lks_attrs){.step = s->rows.length}, starts);
    s->start = loop.counter;
    for (int i = 0, next = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (next < sinks.count && node == sinks.items[next].node) {
            add_to_sink(r, s, &sinks.items[next], loop.carried.items + sinks.items[next].position);
            next++;
        } else if (node->result_count == 1 && is_in_loop(s, node->results[0])) {
            compute_block(r, s, node);
        }
    }
    b->where = s->rows.product->where;
    const lks_values results = lks_end_for(b, &loop);
    for (int i = 0; i < sinks.count; i++) {
        const carried_sink *sink = &sinks.items[i];
        lks_value **last = results.items + sink->position;
        lks_value *whole = sink->running.node ? lks_end_running_sum(b, &sink->running, last) : *last;
        lks_bind(r, sink->node->results[0], lks_cast(b, whole, sink->node->results[0]->type.dtype));
    }
    s->loops_done++;
}

/* A store goes where its operand does. */
static const lks_value *subject_of(const lks_node *node) {
    return node->result_count > 0 ? node->results[0] : node->operands[0];
}

static void emit_or_hold(lks_rewriter *r, blocker *s, const lks_node *node) {
    if (role_of(s, subject_of(node))->after > s->loops_done)
        LKS_PUSH(r->b.arena, s->waiting, node);
    else
        lks_copy_node(r, node);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    blocker *s = r->context;
    if (subject_of(node)->block != s->block) return false;
    const lks_block_role *role = role_of(s, subject_of(node));
    if (role->kind == LKS_ROWS_NARROW || node->result_count == 0)
        emit_or_hold(r, s, node);
    else if (role->kind == LKS_ROWS_SINK)
        s->sinks_left[role->loop]--;
    while (s->loops_done < s->rows.loop_count && s->sinks_left[s->loops_done] == 0) {
        emit_loop(r, s);
        const nodes waiting = s->waiting;
        s->waiting = (nodes){0};
        for (int i = 0; i < waiting.count; i++) emit_or_hold(r, s, waiting.items[i]);
    }
    return true;
}

static lks_graph *block_rows(const lks_graph *graph, lks_wide_rows rows, const lks_sizes *sizes) {
    const bool is_even = rows.extent.scale % rows.length == 0 && rows.extent.offset % rows.length == 0;
    blocker s = {.rows = rows,
                 .sizes = sizes,
                 .block = rows.product->results[0]->block,
                 .length = is_even ? lks_fixed(rows.length) : (lks_dim){LKS_MARGIN, 1, rows.length},
                 .blocks = LKS_NEW(graph->module->arena, lks_value *, graph->value_count)};
    for (int i = 0; i < s.block->nodes.count; i++)
        for (int loop = 0; loop < rows.loop_count; loop++)
            s.sinks_left[loop] += is_sink_of(&s, s.block->nodes.items[i], loop);
    return lks_rewrite(graph, visit, &s);
}

lks_graph *lks_pass_block_rows(const lks_graph *graph, const lks_pass_options *options) {
    const lks_sizes sizes = lks_tuning_sizes(graph, options);
    for (int i = 0; i < MOST_PRODUCTS && options->fuse && !options->target.has_gpu; i++) {
        const lks_wide_rows rows = lks_find_wide_rows(graph, &sizes);
        if (!rows.product) break;
        graph = lks_pass_remove_dead(block_rows(graph, rows, &sizes), options);
    }
    return (lks_graph *)graph;
}
