/* Makes an update of a table, and a norm or a finite check of its gradient, cost the rows that the batch touches. Each
 * becomes a branch, whose other side works on all rows; mostly the condition is a constant, and `simplify` drops it. */
#include "passes/sparse/sparse.h"

#include "passes/analysis/placement.h"
#include "passes/passes.h"

#include <math.h>

enum { MOST_DEPTH = 1024 }; /* bounds the recursion over a value's ops */

/* ---- Which values go by rows ---- */

static bool includes(const lks_touched *touched, const lks_node *source) {
    for (int i = 0; i < touched->sources.count; i++)
        if (touched->sources.items[i] == source) return true;
    return false;
}

/* Gives one of the two where it can, so that values with the same sources have the same `touched`. */
static lks_touched *unite(lks_arena *arena, lks_touched *a, lks_touched *b) {
    if (!a || !b || a == b) return a ? a : b;
    lks_touched *all = LKS_NEW(arena, lks_touched, 1);
    for (int i = 0; i < a->sources.count; i++) LKS_PUSH(arena, all->sources, a->sources.items[i]);
    for (int i = 0; i < b->sources.count; i++)
        if (!includes(a, b->sources.items[i])) LKS_PUSH(arena, all->sources, b->sources.items[i]);
    return all->sources.count == a->sources.count ? a : all->sources.count == b->sources.count ? b : all;
}

static bool has_rows(const lks_value *value) {
    return value->type.rank > 0 && !value->type.dims[0].symbol;
}

/* NULL unless the op adds to a few rows. Another worker's entries are out of reach, but in exact mode each has all. */
static lks_touched *touched_by(const lks_sparsity *s, const lks_node *node, const lks_target *target) {
    const bool has_entries = !target->has_workers || s->r.b.graph->module->exact;
    const bool adds = node->op == LKS_OP_SCATTER_ADD || (node->op == LKS_OP_SPARSE_DOT_T && has_entries);
    if (!adds || !has_rows(node->results[0])) return NULL;
    lks_touched *touched = LKS_NEW(s->r.b.arena, lks_touched, 1);
    LKS_PUSH(s->r.b.arena, touched->sources, node);
    return lks_touches_few(s, touched) ? touched : NULL;
}

static bool keeps_rows_apart(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_ELEMENTWISE) return !lks_op_is(node->op, LKS_TRAIT_IDENTITY);
    if (op_class == LKS_CLASS_REDUCTION) return lks_axes_find(&node->attrs.axes, 0) < 0;
    if (node->op != LKS_OP_RESHAPE) return node->op == LKS_OP_BROADCAST;
    return has_rows(node->operands[0]) && lks_dim_equal(node->operands[0]->type.dims[0], node->attrs.type.dims[0]);
}

static lks_row_role find_role(const lks_sparsity *s, const lks_node *node, const lks_target *target) {
    lks_row_role role = {.by_rows = true, .touched = touched_by(s, node, target)};
    if (!role.touched && (!has_rows(node->results[0]) || !keeps_rows_apart(node))) return (lks_row_role){0};
    for (int k = 0; k < node->operand_count; k++) {
        const lks_row_role *operand = &s->roles[node->operands[k]->id];
        if (!lks_takes_rows(node, k)) continue;
        role.touched = unite(s->r.b.arena, operand->touched, role.touched);
        if (operand->depth >= role.depth) role.depth = operand->depth + 1;
    }
    return role.depth < MOST_DEPTH ? role : (lks_row_role){0};
}

static bool reduces_touched_rows(const lks_sparsity *s, const lks_node *node) {
    if (node->op != LKS_OP_SUM && node->op != LKS_OP_MAX && node->op != LKS_OP_MIN) return false;
    const bool rounds = node->op == LKS_OP_SUM && lks_is_float(node->results[0]->type.dtype);
    if (rounds ? s->keeps_bits : s->settles) return false;
    const lks_touched *touched = s->roles[node->operands[0]->id].touched;
    return touched && lks_axes_find(&node->attrs.axes, 0) >= 0 && lks_touches_few(s, touched);
}

static void find_whole_uses(const lks_sparsity *s, const lks_block *body) {
    for (int i = 0; i < body->yields.count; i++) s->roles[body->yields.items[i]->id].needed_whole = true;
    for (int i = body->nodes.count; i-- > 0;) {
        const lks_node *node = body->nodes.items[i];
        if (node->op == LKS_OP_STORE || reduces_touched_rows(s, node)) continue;
        const lks_row_role *role = node->result_count == 1 ? &s->roles[node->results[0]->id] : NULL;
        if (role && role->by_rows && !role->needed_whole) continue;
        const lks_values inputs = lks_node_inputs(s->r.b.arena, node);
        for (int k = 0; k < inputs.count; k++) s->roles[inputs.items[k]->id].needed_whole = true;
    }
}

/* Gives whether any value has touched rows. */
static bool survey(const lks_sparsity *s, const lks_block *body, const lks_target *target) {
    bool any = false;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        if (node->op == LKS_OP_LOAD) s->loads[node->attrs.index] = node->results[0];
        if (node->op == LKS_OP_STORE) s->stored[node->attrs.index] = node->operands[0];
        if (node->result_count != 1) continue;
        s->roles[node->results[0]->id] = find_role(s, node, target);
        any |= s->roles[node->results[0]->id].touched != NULL;
    }
    return any;
}

/* ---- Rewriting ---- */

static lks_block *end_side(lks_builder *b, lks_values results) {
    lks_block *side = b->block;
    for (int i = 0; i < results.count; i++) lks_yield(b, results.items[i]);
    lks_end_block(b);
    return side;
}

static lks_value *where_last(const lks_visit *visit, lks_value *rows, lks_value *otherwise) {
    lks_builder *b = &visit->s->r.b;
    return lks_where(b, lks_broadcast(b, visit->is_last, rows->type, lks_axis_range(0, 1)), rows, otherwise);
}

/* The rest of a reduction: that of so many rows, all of whose elements are one. */
static lks_value *reduce_untouched(lks_builder *b, const lks_node *node, lks_value *element, lks_value *rows,
                                   lks_value *identity) {
    lks_axes others = node->attrs.axes;
    others.at[0] = others.at[--others.count];
    lks_value *count = lks_binary(b, LKS_OP_MUL, rows, lks_count(b, &node->operands[0]->type, others, LKS_I64));
    element = lks_cast(b, element, identity->type.dtype);
    if (node->op == LKS_OP_SUM) element = lks_binary(b, LKS_OP_MUL, element, lks_cast(b, count, element->type.dtype));
    return lks_where(b, lks_with_number(b, LKS_OP_GT, count, 0), element, identity);
}

static lks_value *reduce_by_rows(lks_sparsity *s, const lks_node *node, lks_value *element) {
    lks_builder *b = &s->r.b;
    const lks_value *x = node->operands[0];
    const lks_op combine = node->op == LKS_OP_SUM   ? LKS_OP_ADD
                           : node->op == LKS_OP_MAX ? LKS_OP_MAXIMUM
                                                    : LKS_OP_MINIMUM;
    const lks_dtype dtype = x->type.dtype, wide = lks_is_float(dtype) ? LKS_F64 : dtype;
    const double lowest = dtype == LKS_BOOL ? 0 : -INFINITY;
    const double start = node->op == LKS_OP_SUM ? 0 : node->op == LKS_OP_MAX ? lowest : INFINITY;
    lks_value *identity = lks_number(b, wide, start), *total = lks_splat(b, identity, node->results[0]->type);
    lks_value *totals[] = {total, lks_integer(b, LKS_I64, x->type.dims[0].offset)};
    const lks_values carried = {totals, .count = LKS_COUNT(totals)};
    lks_visit visit = lks_begin_visit(s, s->roles[x->id].touched, carried);
    lks_value *rows = lks_widen(b, lks_visited_rows(&visit, x));
    rows = where_last(&visit, rows, lks_number(b, rows->type.dtype, start));
    totals[0] = lks_binary(b, combine, totals[0], lks_cast(b, lks_reduce(b, node->op, rows, node->attrs.axes), wide));
    lks_value *met = lks_reduce(b, LKS_OP_SUM, lks_cast(b, visit.is_last, LKS_I64), lks_axis_range(0, 1));
    totals[1] = lks_binary(b, LKS_OP_SUB, totals[1], met);
    lks_end_visit(&visit, carried);
    return lks_cast(b, lks_binary(b, combine, totals[0], reduce_untouched(b, node, element, totals[1], identity)),
                    dtype);
}

static bool visit_reduction(lks_sparsity *s, const lks_node *node) {
    lks_builder *b = &s->r.b;
    lks_value *element = lks_untouched_element(s, node->operands[0]), *result = NULL;
    if (!element) return false;
    lks_value *is_few = lks_index_rows(s, s->roles[node->operands[0]->id].touched);
    const lks_values results = {&result, .count = 1};
    lks_begin_block(b);
    result = reduce_by_rows(s, node, element);
    lks_block *sparse = end_side(b, results);
    lks_begin_block(b);
    lks_visit whole = lks_begin_visit(s, NULL, results);
    result = lks_reduce(b, node->op, lks_visited_rows(&whole, node->operands[0]), node->attrs.axes);
    lks_block *dense = end_side(b, results);
    lks_bind(&s->r, node->results[0], lks_emit_control(b, LKS_OP_IF, &is_few, 1, sparse, dense)->results[0]);
    return true;
}

typedef LKS_LIST(int) variables;

/* All the new rows are stored before any table changes, so that each can change in place. */
static lks_block *update_by_rows(lks_sparsity *s, const lks_touched *touched, variables updated) {
    lks_builder *b = &s->r.b;
    lks_values tables = {0}, rows = {0};
    lks_begin_block(b);
    for (int i = 0; i < updated.count; i++) LKS_PUSH(b->arena, tables, lks_mapped(&s->r, s->loads[updated.items[i]]));
    lks_visit visit = lks_begin_visit(s, touched, tables);
    for (int i = 0; i < updated.count; i++) {
        LKS_PUSH(b->arena, rows, lks_take_rows(b, tables.items[i], visit.ids));
        lks_map_put(&visit.rows, &s->loads[updated.items[i]]->id, sizeof(int), rows.items[i]);
    }
    for (int i = 0; i < updated.count; i++) {
        lks_value *next = lks_visited_rows(&visit, s->stored[updated.items[i]]);
        /* A later trip must find the row as it was. Within one, the last of equal ids is written last. */
        rows.items[i] = lks_unary(b, LKS_OP_COPY, visit.loop ? where_last(&visit, next, rows.items[i]) : next);
    }
    for (int i = 0; i < updated.count; i++)
        tables.items[i] = lks_emit(b, LKS_OP_SCATTER_SET, tables.items[i], rows.items[i], visit.ids, NULL);
    lks_end_visit(&visit, tables);
    return end_side(b, tables);
}

static lks_block *update_whole(lks_sparsity *s, variables updated) {
    lks_values tables = {0};
    lks_begin_block(&s->r.b);
    lks_visit whole = lks_begin_visit(s, NULL, tables);
    for (int i = 0; i < updated.count; i++)
        LKS_PUSH(s->r.b.arena, tables, lks_visited_rows(&whole, s->stored[updated.items[i]]));
    return end_side(&s->r.b, tables);
}

/* It is in place already. */
static bool is_bare_scatter(const lks_sparsity *s, int variable) {
    const lks_value *stored = s->stored[variable];
    return lks_made_by(stored, LKS_OP_SCATTER_ADD) && stored->node->operands[0] == s->loads[variable];
}

/* A table and its optimizer's state go together, since each may read the others' old rows. */
static void update_together(lks_sparsity *s, lks_touched *touched, lks_value **results) {
    lks_builder *b = &s->r.b;
    lks_value *condition = lks_integer(b, LKS_BOOL, 1);
    variables updated = {0};
    for (int i = 0; i < b->graph->module->variables.count; i++) {
        const lks_value *stored = s->stored[i];
        if (!stored || s->roles[stored->id].touched != touched || is_bare_scatter(s, i)) continue;
        lks_value *keeps = s->roles[stored->id].needed_whole ? NULL : lks_keeps_untouched(s, i);
        if (!keeps) return;
        condition = lks_binary(b, LKS_OP_AND, condition, keeps);
        LKS_PUSH(b->arena, updated, i);
    }
    if (updated.count == 0) return;
    condition = lks_binary(b, LKS_OP_AND, condition, lks_index_rows(s, touched));
    lks_block *sparse = update_by_rows(s, touched, updated), *dense = update_whole(s, updated);
    const lks_node *branch = lks_emit_control(b, LKS_OP_IF, &condition, 1, sparse, dense);
    for (int i = 0; i < updated.count; i++) results[updated.items[i]] = branch->results[i];
}

static void store_all(lks_sparsity *s, const lks_block *body) {
    lks_value **results = LKS_NEW(s->r.b.arena, lks_value *, s->r.b.graph->module->variables.count);
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *store = body->nodes.items[i];
        if (store->op != LKS_OP_STORE) continue;
        lks_touched *touched = s->roles[store->operands[0]->id].touched;
        lks_value *const *result = &results[store->attrs.index];
        s->r.b.where = store->where;
        if (!*result && touched && lks_touches_few(s, touched)) update_together(s, touched, results);
        s->r.b.where = store->where;
        lks_emit(&s->r.b, LKS_OP_STORE, *result ? *result : lks_mapped(&s->r, store->operands[0]), NULL, NULL,
                 &store->attrs);
    }
}

static void settle_stores(lks_sparsity *s, const lks_block *body) {
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *store = body->nodes.items[i];
        if (store->op != LKS_OP_STORE) continue;
        const int variable = store->attrs.index;
        lks_value *next = lks_mapped(&s->r, store->operands[0]);
        s->r.b.where = store->where;
        if (lks_is_float(next->type.dtype) && s->roles[store->operands[0]->id].touched &&
            !is_bare_scatter(s, variable) && lks_keeps_untouched(s, variable))
            next = lks_unless_equal(&s->r.b, next, lks_mapped(&s->r, s->loads[variable]));
        lks_emit(&s->r.b, LKS_OP_STORE, next, NULL, NULL, &store->attrs);
    }
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    lks_sparsity *s = r->context;
    return node->op == LKS_OP_STORE ||
           (!r->b.block->parent && reduces_touched_rows(s, node) && visit_reduction(s, node));
}

static lks_graph *rewrite(const lks_graph *graph, const lks_pass_options *options, bool settles) {
    lks_arena *arena = graph->module->arena;
    const int count = graph->module->variables.count;
    lks_sparsity s = {.sizes = settles ? lks_nominal_sizes() : lks_global_sizes(options),
                      .roles = LKS_NEW(arena, lks_row_role, graph->value_count),
                      .loads = LKS_NEW(arena, const lks_value *, count),
                      .stored = LKS_NEW(arena, const lks_value *, count),
                      .settles = settles,
                      .keeps_bits = options->keeps_bits};
    s.r = lks_new_rewriter(graph, visit, &s);
    if (!survey(&s, graph->body, &options->target)) return (lks_graph *)graph;
    find_whole_uses(&s, graph->body);
    lks_copy_params(&s.r, graph->body);
    lks_rewrite_nodes(&s.r, graph->body);
    (settles ? settle_stores : store_all)(&s, graph->body);
    lks_copy_yields(&s.r, graph->body);
    /* Else `simplify` would take the work on all rows out of its branch, for the equal ops that nothing needs now. */
    return lks_pass_remove_dead(s.r.b.graph, options);
}

lks_graph *lks_pass_sparse_updates(const lks_graph *graph, const lks_pass_options *options) {
    return rewrite(graph, options, false);
}

/* The replicas of a step that sees them may have rows of their own, which no table of positions could join. */
lks_graph *lks_pass_settle_sparse(const lks_graph *graph, const lks_pass_options *options) {
    if (!graph->module->exact || lks_any_node(graph->body, lks_sees_replicas, NULL)) return (lks_graph *)graph;
    return rewrite(graph, options, true);
}
