/* Where a row of the batch is large beside the weights, as an image is, kernel after kernel over the whole batch would
 * take every activation from memory. So a run of such kernels becomes a loop that takes one row through all of them.
 * What they pass to each other then stays in the cache, and unless it is wanted later, only one row of it is stored. */
#include "passes/memory/row_kernel.h"
#include "passes/passes.h"
#include "passes/sum_order.h"

/* Chosen for an L2 cache of about 1 MiB, not tuned. */
enum {
    LEAST_ROW_BYTES = 32 << 10,    /* that a kernel touches; with less, its loops are too short */
    SHARED_ROW_BYTES = 256 << 10,  /* the same for each thread, if several must meet after every kernel */
    LEAST_PASSED_BYTES = 1 << 20,  /* less stays in the cache anyway */
    MOST_MATRIX_BYTES = 512 << 10, /* of a weight that stays in the cache from row to row */
    NEGLIGIBLE = 16,               /* weights that are so many times smaller than a row don't count */
    LEAST_USES = 200,              /* of each weight by one row */
    LEAST_USES_BY_LARGE_ROW = 32   /* which saves as much memory traffic as the weights add to the cache's */
};

typedef LKS_LIST(const lks_node *) nodes;

/* Neighbours in a block. The others among the members go before the loop if it needs them, and else after it. */
typedef struct {
    const lks_node *const *nodes;
    int count;
    nodes members;
    double passed_bytes; /* from one member to another, for each row */
} run;

typedef struct {
    const run *run;
    bool is_member, follows, is_needed;
} role;

typedef struct {
    lks_arena *arena;
    const lks_module *module;
    int64_t rows;
    double least_row_bytes;
    role *roles;  /* by node id */
    int *readers; /* by value id: the nodes and blocks that take it, but for the members of its own run */
    bool any;
} slicer;

static const lks_sizes one_row = {.of = {0, 1, 1, 1, 1}};

static double row_bytes(const lks_value *value) {
    return (double)lks_byte_count(&value->type, &one_row);
}

static const lks_node *product_of(const lks_node *kernel) {
    for (int i = 0; kernel->op == LKS_OP_FUSION && i < kernel->blocks[0]->nodes.count; i++)
        if (kernel->blocks[0]->nodes.items[i]->op == LKS_OP_DOT) return kernel->blocks[0]->nodes.items[i];
    return NULL;
}

/* The bytes of all the terms that a kernel's product sums for one row, or 0 if it has none. */
static double term_bytes(const lks_node *kernel) {
    const lks_node *dot = product_of(kernel);
    if (!dot) return 0;
    lks_type summed = dot->operands[0]->type;
    for (int axis = summed.rank; axis-- > 0;)
        if (dot->attrs.axes.at[axis] < dot->attrs.rank) summed = lks_remove_axis(summed, axis);
    return row_bytes(dot->results[0]) * (double)lks_element_count(&summed, &one_row);
}

/* What the rows have in common, a weight or its gradient, is read and perhaps packed again for each. */
static bool is_worth_slicing(const slicer *s, const lks_node *fusion, lks_values inputs) {
    double own = 0, common = 0;
    for (int i = 0; i < inputs.count + fusion->result_count; i++) {
        const lks_value *value = i < inputs.count ? inputs.items[i] : fusion->results[i - inputs.count];
        const bool has_rows = lks_row_axis(s->module, value) >= 0;
        if (!has_rows && value->type.rank == 2 && row_bytes(value) > MOST_MATRIX_BYTES && product_of(fusion))
            return false;
        *(has_rows ? &own : &common) += row_bytes(value);
    }
    const double least_uses = 2 * own >= common ? LEAST_USES_BY_LARGE_ROW : LEAST_USES;
    return own >= s->least_row_bytes && (own >= NEGLIGIBLE * common || term_bytes(fusion) >= least_uses * common) &&
           lks_goes_by_rows(s->module, fusion);
}

/* Moving a kernel past these could change which check fails, or where replicas wait. */
static bool ends_runs(const lks_node *node) {
    if (node->op == LKS_OP_FUSION) return lks_holds_check(node);
    if (!lks_repaired_by(node)) return node->op != LKS_OP_CONSTANT && node->op != LKS_OP_EMPTY;
    for (int i = 0; i < node->blocks[0]->nodes.count; i++)
        if (ends_runs(node->blocks[0]->nodes.items[i])) return true;
    return false;
}

static role *source_in(const slicer *s, const run *r, const lks_value *value) {
    return value->node && s->roles[value->node->id].run == r ? &s->roles[value->node->id] : NULL;
}

static bool is_member(const slicer *s, const run *r, const lks_node *node, lks_values inputs) {
    if (node->op == LKS_OP_FUSION) return is_worth_slicing(s, node, inputs);
    if (!lks_goes_by_rows(s->module, node)) return false;
    const role *maker = source_in(s, r, lks_repaired_by(node)), *test = source_in(s, r, node->operands[0]);
    return maker && maker->is_member && test && test->is_member;
}

/* Gives false if the node belongs in a loop, but needs this one's end. */
static bool extend(slicer *s, run *r, const lks_node *node) {
    const lks_values inputs = lks_node_inputs(s->arena, node);
    role added = {.run = r, .is_member = is_member(s, r, node, inputs)};
    double passed = 0;
    for (int i = 0; i < inputs.count; i++) {
        const role *source = source_in(s, r, inputs.items[i]);
        const bool is_own_test = added.is_member && i < node->operand_count; /* of a repair */
        if (!source || is_own_test) continue;
        if (source->is_member && added.is_member && lks_row_axis(s->module, inputs.items[i]) >= 0)
            passed += row_bytes(inputs.items[i]);
        else
            added.follows |= source->is_member || source->follows;
    }
    if (added.is_member && added.follows) return false;
    s->roles[node->id] = added;
    r->count++;
    r->passed_bytes += passed;
    if (added.is_member) LKS_PUSH(s->arena, r->members, node);
    return true;
}

static void settle(slicer *s, const run *r) {
    const bool pays = r->passed_bytes * (double)s->rows >= LEAST_PASSED_BYTES;
    s->any |= pays;
    for (int i = r->count; i-- > 0;) {
        role *own = &s->roles[r->nodes[i]->id];
        if (!pays) *own = (role){0};
        if (!own->is_member && !own->is_needed) continue;
        const lks_values inputs = lks_node_inputs(s->arena, r->nodes[i]);
        for (int k = 0; k < inputs.count; k++) {
            role *source = source_in(s, r, inputs.items[k]);
            if (source) source->is_needed = true;
            if (source && source->is_member) s->readers[inputs.items[k]->id]--;
        }
    }
}

/* A value from outside the block has been counted for the block's owner. */
static void count_readers(slicer *s, const lks_block *block, lks_values read) {
    for (int i = 0; i < read.count; i++) s->readers[read.items[i]->id] += read.items[i]->block == block;
}

static void survey(slicer *s, const lks_block *block) {
    const lks_node *const *all = (const lks_node *const *)block->nodes.items;
    count_readers(s, block, block->yields);
    for (int i = 0; i < block->nodes.count; i++) {
        count_readers(s, block, lks_node_inputs(s->arena, all[i]));
        for (int k = 0; k < all[i]->block_count && all[i]->op != LKS_OP_FUSION; k++) survey(s, all[i]->blocks[k]);
    }
    for (int i = 0; i < block->nodes.count;) {
        run *r = lks_duplicate(s->arena, &(run){.nodes = all + i}, 1, sizeof *r);
        while (i < block->nodes.count && !ends_runs(all[i]) && extend(s, r, all[i])) i++;
        settle(s, r);
        i += r->count == 0;
    }
}

/* Ends the block as a kernel that gives `value`. */
static lks_value *as_kernel(lks_builder *b, lks_block *body, lks_value *value) {
    lks_yield(b, value);
    lks_end_block(b);
    return lks_emit_control(b, LKS_OP_FUSION, NULL, 0, body, NULL)->results[0];
}

static lks_value *starting_value(lks_builder *b, const slicer *s, const lks_value *old) {
    if (lks_row_axis(b->graph->module, old) >= 0) return lks_empty(b, old->type);
    const lks_node *dot = product_of(old->node);
    lks_block *body = lks_begin_block(b);
    return as_kernel(b, body,
                     lks_full(b, dot ? lks_with_dtype(old->type, lks_total_type_by_rows(dot, s->rows)) : old->type, 0));
}

static lks_value *final_value(lks_builder *b, lks_value *carried, const lks_value *old) {
    if (carried->type.dtype == old->type.dtype) return carried;
    lks_block *body = lks_begin_block(b);
    return as_kernel(b, body, lks_cast(b, carried, old->type.dtype));
}

static lks_value *bound(lks_builder *b, lks_dim size) {
    lks_block *body = lks_begin_block(b);
    return as_kernel(b, body, lks_size(b, size, LKS_I32));
}

static void emit_loop(lks_rewriter *r, const slicer *s, nodes members) {
    lks_builder *b = &r->b;
    lks_values kept = {0}, operands = {0};
    b->where = members.items[0]->where;
    LKS_PUSH(s->arena, operands, bound(b, lks_fixed(0)));
    LKS_PUSH(s->arena, operands, bound(b, lks_symbolic(lks_row_symbol(s->module))));
    for (int i = 0; i < members.count; i++) {
        for (int k = 0; k < members.items[i]->result_count; k++) {
            lks_value *result = members.items[i]->results[k];
            if (s->readers[result->id] == 0) continue;
            LKS_PUSH(s->arena, kept, result);
            LKS_PUSH(s->arena, operands, starting_value(b, s, result));
        }
    }
    lks_block *body = lks_begin_block(b);
    lks_value *row = lks_param(b, lks_scalar_type(LKS_I32));
    for (int i = 0; i < kept.count; i++) lks_bind(r, kept.items[i], lks_param(b, operands.items[2 + i]->type));
    for (int i = 0; i < members.count; i++) {
        const lks_node *member = members.items[i];
        lks_value **carried = LKS_NEW(s->arena, lks_value *, member->result_count);
        for (int k = 0; k < member->result_count; k++) carried[k] = lks_mapped(r, member->results[k]);
        lks_value *const *results = lks_emit_for_row(r, member, row, carried);
        for (int k = 0; k < member->result_count; k++) lks_bind(r, member->results[k], results[k]);
    }
    for (int i = 0; i < kept.count; i++) lks_yield(b, lks_mapped(r, kept.items[i]));
    lks_end_block(b);
    const lks_node *loop = lks_emit_control(b, LKS_OP_FOR, operands.items, operands.count, body, NULL);
    for (int i = 0; i < kept.count; i++) lks_bind(r, kept.items[i], final_value(b, loop->results[i], kept.items[i]));
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const slicer *s = r->context;
    const run *found = s->roles[node->id].run;
    if (!found) return false;
    if (node != found->members.items[0]) return true;
    for (int after = 0; after < 2; after++) {
        bool begun = false;
        for (int i = 0; i < found->count; i++) {
            const role *own = &s->roles[found->nodes[i]->id];
            begun |= own->is_member;
            if (!own->is_member && after == (begun && !own->is_needed)) lks_copy_node(r, found->nodes[i]);
        }
        if (!after) emit_loop(r, s, found->members);
    }
    return true;
}

lks_graph *lks_pass_slice_rows(const lks_graph *graph, const lks_pass_options *options) {
    lks_arena *arena = graph->module->arena;
    const int threads = options->target.cpu_threads / graph->module->replicas;
    slicer s = {.arena = arena,
                .module = graph->module,
                .rows = lks_row_count(options->capacity, graph->module->replicas, 0),
                .least_row_bytes = threads > 1 ? (double)SHARED_ROW_BYTES * threads : LEAST_ROW_BYTES};
    if (!options->fuse || options->target.has_gpu || s.rows < 2 || !lks_may_sum_by_rows(s.rows))
        return (lks_graph *)graph;
    s.roles = LKS_NEW(arena, role, graph->node_count);
    s.readers = LKS_NEW(arena, int, graph->value_count);
    survey(&s, graph->body);
    return s.any ? lks_rewrite(graph, visit, &s) : (lks_graph *)graph;
}
