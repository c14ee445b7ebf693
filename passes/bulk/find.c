/* Finds bulk, and chooses its tiles. Those change how sums are rounded, so all sizes here are the whole batch's. */
#include "ir/loop.h"
#include "passes/bulk/bulk.h"
#include "passes/simplify/simplify.h"
#include "passes/sum_order.h"

/* Chosen for an L2 cache of about 1 MiB, not tuned. */
enum {
    LEAST_GROWTH = 2,            /* of bulk over the factors that it comes from or goes into */
    TILE_BYTES = 256 << 10,      /* so that a few tiles fit the cache together */
    LEAST_TILE_BYTES = 32 << 10, /* with less, the kernels are too short */
    LEAST_BULK_BYTES = 1 << 20,  /* less stays in the cache anyway */
    RECOMPUTED_BYTES = 4 << 20   /* less than this is fetched sooner than all of it is computed again */
};

enum { MOST_ROUNDS = 4 }; /* in which tiles are computed; a second derivative takes so many */

typedef struct {
    lks_arena *arena;
    int node_count;
    lks_bulks all;
    bool *is_weight; /* by value id: it comes from variables and constants alone */
    bool *is_read;   /* by value id: an earlier node takes it */
    bool *is_summed; /* by value id: in exact mode, a `sum` takes it */
} finder;

static double bytes_of(const finder *f, const lks_type *type) {
    return (double)lks_byte_count(type, &f->all.sizes);
}

static lks_bulk *after_merges(lks_bulk *bulk) {
    while (bulk && bulk->merged) bulk = bulk->merged;
    return bulk;
}

static lks_bulk *bulk_of(const finder *f, const lks_value *value) {
    return after_merges((lks_bulk *)lks_bulk_of(&f->all, value));
}

/* Whether the node sums bulk up into something that is stored. A sum along the rows goes back into them, unless it is
 * the first stage of a longer one. */
static bool is_sink(const finder *f, const lks_node *node) {
    if (node->op != LKS_OP_SUM || node->attrs.axes.count == 0) return node->op == LKS_OP_DOT;
    return node->attrs.axes.at[0] < node->operands[0]->type.rank - 1 || f->is_summed[node->results[0]->id];
}

/* How many of the axes before `end` are not 1. The others don't count, as `simplify` drops some of them. */
static int count_long(const lks_type *type, int end) {
    int count = 0;
    for (int axis = 0; axis < end; axis++) count += !lks_dim_is(type->dims[axis], 1);
    return count;
}

/* How many leading long axes of a bulk operand can be cut. */
static int axes_kept(const finder *f, const lks_node *node, int position) {
    const lks_type *from = &node->operands[position]->type, *to = &node->attrs.type;
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_ELEMENTWISE || is_sink(f, node)) return node->op == LKS_OP_CHECK ? 0 : from->rank;
    if (op_class == LKS_CLASS_REDUCTION) return node->attrs.axes.count ? count_long(from, node->attrs.axes.at[0]) : 0;
    if (node->op != LKS_OP_BROADCAST && node->op != LKS_OP_RESHAPE) return 0;
    const lks_axes before = lks_long_axes(from), after = lks_long_axes(to);
    int kept = 0;
    while (kept < before.count && kept < after.count &&
           (node->op == LKS_OP_BROADCAST ? node->attrs.axes.at[before.at[kept]] == after.at[kept]
                                         : lks_dim_equal(from->dims[before.at[kept]], to->dims[after.at[kept]])))
        kept++;
    return kept;
}

static void limit(lks_bulk *bulk, int axes) {
    if (bulk->axes > axes) bulk->axes = axes;
}

static void reject_uses(const finder *f, lks_values values) {
    for (int i = 0; i < values.count; i++) {
        f->is_read[values.items[i]->id] = true;
        if (bulk_of(f, values.items[i])) limit(bulk_of(f, values.items[i]), 0);
    }
}

static lks_bulk *join(const finder *f, lks_bulk *bulk, lks_bulk *other) {
    if (!bulk || bulk == other) return other;
    other->merged = bulk;
    limit(bulk, other->axes);
    bulk->grows |= other->grows;
    if (bytes_of(f, &other->shape) > bytes_of(f, &bulk->shape)) bulk->shape = other->shape;
    return bulk;
}

/* Every tile would pack a weight again, and add to all of its gradient. */
static bool shares_weight(const finder *f, const lks_node *dot) {
    int first = 0;
    while (first < dot->attrs.rank - 1 && lks_dim_is(dot->results[0]->type.dims[first], 1)) first++;
    const bool batched =
        lks_axes_find(&dot->attrs.axes, first) >= 0 && lks_axes_find(&dot->attrs.other_axes, first) >= 0;
    return !batched && (f->is_weight[dot->operands[0]->id] || f->is_weight[dot->operands[1]->id]);
}

static lks_bulk *new_bulk(const finder *f, const lks_value *first, bool grows) {
    const lks_bulk bulk = {
        .shape = first->type, .axes = count_long(&first->type, first->type.rank - 1), .grows = grows};
    return lks_duplicate(f->arena, &bulk, 1, sizeof bulk);
}

/* NULL if the node makes none. */
static lks_bulk *bulk_made_by(const finder *f, const lks_node *node) {
    if (node->op != LKS_OP_DOT || node->attrs.rank < 2) return NULL;
    const double bytes = bytes_of(f, &node->results[0]->type);
    const double factors = bytes_of(f, &node->operands[0]->type) + bytes_of(f, &node->operands[1]->type);
    if (bytes < LEAST_BULK_BYTES || bytes < factors || shares_weight(f, node)) return NULL;
    return new_bulk(f, node->results[0], bytes >= LEAST_GROWTH * factors);
}

/* A mask that is a product's factor, as numbers, is as large as the scores that it is for. */
static void find_mask_factors(const finder *f, const lks_node *dot) {
    for (int k = 0; k < 2; k++) {
        const lks_value *x = dot->operands[k];
        const lks_value *cast = lks_made_by(x, LKS_OP_RESHAPE) && lks_only_nests(x->node) ? x->node->operands[0] : x;
        if (lks_made_by(cast, LKS_OP_CAST) && cast->node->operands[0]->type.dtype == LKS_BOOL && x->type.rank >= 2 &&
            x->block == dot->results[0]->block && !f->is_read[x->id] && !f->all.of[x->node->id] &&
            !f->is_weight[dot->operands[!k]->id] && bytes_of(f, &x->type) >= RECOMPUTED_BYTES)
            f->all.of[x->node->id] = new_bulk(f, x, true);
    }
}

static void classify(finder *f, const lks_node *node) {
    lks_bulk *bulk = NULL;
    bool is_weight = node->block_count == 0;
    if (node->op == LKS_OP_DOT) find_mask_factors(f, node);
    for (int i = 0; i < node->operand_count; i++) {
        is_weight &= f->is_weight[node->operands[i]->id];
        f->is_read[node->operands[i]->id] = true;
        lks_bulk *other = bulk_of(f, node->operands[i]);
        if (!other) continue;
        limit(other, node->op == LKS_OP_DOT && bulk ? 0 : axes_kept(f, node, i));
        if (other->axes > 0) bulk = join(f, bulk, other);
    }
    for (int i = 0; i < node->result_count; i++) f->is_weight[node->results[i]->id] = is_weight;
    f->all.is_sink[node->id] = bulk && is_sink(f, node);
    if (bulk && node->op == LKS_OP_DOT &&
        LEAST_GROWTH * bytes_of(f, &node->results[0]->type) > bytes_of(f, &bulk->shape))
        limit(bulk, 0);
    f->all.of[node->id] = bulk ? bulk : bulk_made_by(f, node);
}

static bool goes_by_rows(const lks_bulk *bulk) {
    const lks_type one_each = lks_remove_axis(bulk->shape, lks_column_role(bulk));
    for (int i = 0; i < bulk->members.count; i++) {
        const lks_type *type = &bulk->members.items[i]->results[0]->type;
        if (!lks_same_shape(type, &bulk->shape) && !lks_same_count(type, &one_each)) return false;
    }
    return bulk->axes == count_long(&one_each, one_each.rank) &&
           !lks_dim_is(bulk->shape.dims[lks_column_role(bulk)], 1);
}

static const lks_node *find_mask(const finder *f, const lks_bulk *bulk) {
    for (int i = 0; i < bulk->members.count; i++) {
        const lks_node *node = bulk->members.items[i];
        if (node->op == LKS_OP_WHERE && lks_same_shape(&node->results[0]->type, &bulk->shape) &&
            bulk_of(f, node->operands[0]) != bulk &&
            (bulk_of(f, node->operands[1]) == bulk) != (bulk_of(f, node->operands[2]) == bulk))
            return node;
    }
    return NULL;
}

/* Such a mask, as a causal one, is sure to spare work. One for padding may hide nothing. */
static bool is_masked_by_row(const finder *f, const lks_bulk *bulk) {
    return bulk->mask &&
           lks_has_role(lks_before_broadcast(&f->all, lks_align(bulk, bulk->mask->operands[0])), lks_row_role(bulk));
}

/* A sink that needs another's result starts a new round, as each product of an iterative method does. A mask costs
 * nothing to compute again. */
static bool takes_many_rounds(const finder *f, const lks_bulk *bulk) {
    if (bulk->sinks.count <= MOST_ROUNDS || bulk->members.items[0]->op != LKS_OP_DOT) return false;
    const lks_block *block = bulk->sinks.items[0]->results[0]->block;
    int *rounds = LKS_NEW(f->arena, int, f->node_count);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        const lks_values inputs = lks_node_inputs(f->arena, node);
        int *own = &rounds[node->id];
        for (int k = 0; k < inputs.count; k++)
            if (inputs.items[k]->node && *own < rounds[inputs.items[k]->node->id])
                *own = rounds[inputs.items[k]->node->id];
        *own += f->all.is_sink[node->id] && f->all.of[node->id] == bulk;
        if (*own > MOST_ROUNDS) return true;
    }
    return false;
}

/* As few axes as bring a tile into the cache. Rows are also cut where that may let a tile leave out columns. */
static bool choose_tile(const finder *f, lks_bulk *bulk) {
    lks_type tile = bulk->shape;
    const int row = lks_row_role(bulk);
    bulk->by_rows = goes_by_rows(bulk);
    bulk->mask = bulk->by_rows ? find_mask(f, bulk) : NULL;
    const bool pays = bulk->grows && (bulk->sinks.count == 1 || bytes_of(f, &tile) >= RECOMPUTED_BYTES);
    if ((!pays && !is_masked_by_row(f, bulk)) || takes_many_rounds(f, bulk)) return false;
    while (count_long(&bulk->shape, bulk->cut) < bulk->axes && bulk->cut < row && bytes_of(f, &tile) > TILE_BYTES)
        tile.dims[bulk->cut++] = lks_fixed(1);
    if (bytes_of(f, &tile) < LEAST_TILE_BYTES) return false;
    if (bulk->by_rows && (bulk->mask || bytes_of(f, &tile) > TILE_BYTES))
        bulk->rows = lks_tile_rows(lks_dim_size(tile.dims[row], &f->all.sizes));
    return count_long(&bulk->shape, bulk->cut) > 0 || bulk->rows > 0;
}

static void survey(finder *f, const lks_block *block) {
    for (int i = 0; i < block->nodes.count && f->all.keeps_bits; i++)
        if (block->nodes.items[i]->op == LKS_OP_SUM) f->is_summed[block->nodes.items[i]->operands[0]->id] = true;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        classify(f, node);
        for (int k = 0; k < node->block_count && !lks_is_lowered_loop(node); k++) survey(f, node->blocks[k]);
        if (node->block_count > 0) reject_uses(f, lks_node_inputs(f->arena, node));
    }
    reject_uses(f, block->yields);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        lks_bulk *bulk = f->all.of[node->id] = after_merges(f->all.of[node->id]);
        if (bulk && f->all.is_sink[node->id]) LKS_PUSH(f->arena, bulk->sinks, node);
        if (bulk && !f->all.is_sink[node->id]) LKS_PUSH(f->arena, bulk->members, node);
    }
}

static void drop_rejected(finder *f) {
    f->all.any = false;
    for (int id = 0; id < f->node_count; id++) {
        if (f->all.of[id] && f->all.of[id]->axes == 0) f->all.of[id] = NULL;
        f->all.any |= f->all.of[id] != NULL;
    }
}

lks_bulks lks_find_bulk(const lks_graph *graph, const lks_pass_options *options) {
    lks_arena *arena = graph->module->arena;
    finder f = {.arena = arena,
                .node_count = graph->node_count,
                .all = {.of = LKS_NEW(arena, lks_bulk *, graph->node_count),
                        .is_sink = LKS_NEW(arena, bool, graph->node_count),
                        .sizes = lks_global_sizes(options),
                        .keeps_bits = options->keeps_bits},
                .is_weight = LKS_NEW(arena, bool, graph->value_count),
                .is_read = LKS_NEW(arena, bool, graph->value_count),
                .is_summed = LKS_NEW(arena, bool, graph->value_count)};
    survey(&f, graph->body);
    for (int id = 0; id < graph->node_count; id++) {
        lks_bulk *bulk = f.all.of[id];
        if (bulk && bulk->axes > 0 && bulk->members.items[0]->id == id && !choose_tile(&f, bulk)) bulk->axes = 0;
    }
    drop_rejected(&f);
    for (int id = 0; id < graph->node_count && options->keeps_bits; id++) {
        lks_bulk *bulk = f.all.of[id];
        if (!bulk || bulk->members.items[0]->id != id) continue;
        lks_bulk tiling = *bulk;
        if (!lks_tile_in_order(&f.all, &tiling, bulk->sinks)) bulk->axes = 0;
    }
    drop_rejected(&f);
    return f.all;
}
