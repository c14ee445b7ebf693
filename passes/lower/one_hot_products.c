/* A product with a one-hot matrix picks rows, and its gradient adds to them. But its zeros make NaN of any infinity in
 * the other factor, so that factor is checked first, which takes one pass in place of one for each id. */
#include "ir/rewrite.h"
#include "passes/analysis/placement.h"
#include "passes/passes.h"

enum { LEAST_CLASSES = 256, LEAST_IDS = 64 }; /* with fewer, a product is as fast as that pass; chosen, not tuned */

typedef struct {
    const lks_value *ids;
    int side;
    bool picks; /* the sum is over the classes; else over the ids */
} one_hot_product;

/* The ids of a `one_hot`, whose classes are its last axis; or NULL. */
static const lks_value *hot_ids(const lks_value *x) {
    if (!lks_made_by(x, LKS_OP_CAST) || !lks_made_by(x->node->operands[0], LKS_OP_EQ)) return NULL;
    lks_value *const *sides = x->node->operands[0]->node->operands;
    if (!lks_made_by(sides[0], LKS_OP_BROADCAST) || !lks_made_by(sides[1], LKS_OP_IOTA)) return NULL;
    const lks_value *ids = sides[0]->node->operands[0];
    const int last = x->type.rank - 1;
    const bool is_index = ids->type.dtype == LKS_I32 || ids->type.dtype == LKS_I64;
    const bool has_the_rest = ids->type.rank == last && lks_axes_find(&sides[0]->node->attrs.axes, last) < 0;
    return is_index && has_the_rest && sides[1]->node->attrs.axis == last ? ids : NULL;
}

static const lks_axes *labels_of(const lks_node *dot, int side) {
    return side ? &dot->attrs.other_axes : &dot->attrs.axes;
}

/* The factors share the classes and no other axis, or all the others. */
static one_hot_product match(const lks_node *dot, const lks_sizes *sizes) {
    for (int side = 0; dot->op == LKS_OP_DOT && side < 2; side++) {
        const lks_value *hot = dot->operands[side], *ids = hot_ids(hot);
        if (!ids || !lks_is_float(hot->type.dtype)) continue;
        const lks_dim classes = hot->type.dims[ids->type.rank];
        const lks_axes *own = labels_of(dot, side);
        const bool picks = own->at[ids->type.rank] >= dot->attrs.rank;
        bool fits = !classes.symbol && classes.offset >= LEAST_CLASSES && classes.offset <= INT32_MAX &&
                    lks_element_count(&ids->type, sizes) >= LEAST_IDS;
        for (int i = 0; i < own->count; i++) {
            const bool summed = (i == ids->type.rank) == picks;
            fits &= summed ? own->at[i] >= dot->attrs.rank : lks_axes_find(labels_of(dot, !side), own->at[i]) < 0;
        }
        if (fits) return (one_hot_product){ids, side, picks};
    }
    return (one_hot_product){0};
}

static lks_value *pick_or_add_rows(lks_rewriter *r, const lks_node *dot, one_hot_product found) {
    lks_builder *b = &r->b;
    const lks_axes *own = labels_of(dot, found.side), *others = labels_of(dot, !found.side);
    const int id_axes = found.ids->type.rank;
    const lks_dim classes = dot->operands[found.side]->type.dims[id_axes];
    lks_axes summed_first = {0}, made = {0}, order = {.count = dot->attrs.rank};
    for (int i = 0; i < own->count; i++) {
        if (own->at[i] < dot->attrs.rank)
            made.at[made.count++] = own->at[i];
        else
            summed_first.at[summed_first.count++] = lks_axes_find(others, own->at[i]);
    }
    for (int i = 0; i < others->count; i++) {
        if (others->at[i] >= dot->attrs.rank) continue;
        made.at[made.count++] = others->at[i];
        summed_first.at[summed_first.count++] = i;
    }
    for (int i = 0; i < order.count; i++) order.at[i] = lks_axes_find(&made, i);

    /* An id that is out of range has a row of zeros. */
    lks_value *given = lks_mapped(r, found.ids), *ids = lks_with_number(b, LKS_OP_MAXIMUM, given, 0);
    ids = lks_with_number(b, LKS_OP_MINIMUM, ids, (double)classes.offset - 1);
    lks_value *rows = lks_transpose(b, lks_mapped(r, dot->operands[!found.side]), summed_first);
    if (found.picks) rows = lks_take_rows(b, rows, ids);
    lks_value *in_range =
        lks_broadcast(b, lks_binary(b, LKS_OP_EQ, ids, given), rows->type, lks_axis_range(0, id_axes));
    rows = lks_where(b, in_range, rows, lks_number(b, rows->type.dtype, 0));
    if (found.picks) return lks_transpose(b, rows, order);
    lks_type table = rows->type;
    for (int i = 0; i < id_axes; i++) table = lks_remove_axis(table, 0);
    lks_value *zeros = lks_full(b, lks_insert_axis(table, 0, classes), 0);
    return lks_transpose(b, lks_emit(b, LKS_OP_SCATTER_ADD, zeros, rows, ids, NULL), order);
}

/* The one-hot matrix is made anew, so that only this side of the branch needs it. */
static lks_value *multiply(lks_rewriter *r, const lks_node *dot, int side) {
    lks_value **factors = lks_mapped_operands(r, dot);
    lks_value *const *compared = factors[side]->node->operands[0]->node->operands;
    factors[side] = lks_cast(&r->b, lks_binary(&r->b, LKS_OP_EQ, compared[0], compared[1]), factors[side]->type.dtype);
    return lks_emit(&r->b, LKS_OP_DOT, factors[0], factors[1], NULL, &dot->attrs);
}

static bool is_one_hot_product(const lks_node *node, const void *sizes) {
    return match(node, sizes).ids != NULL;
}

static bool visit(lks_rewriter *r, const lks_node *dot) {
    if (!is_one_hot_product(dot, r->context)) return false;
    lks_builder *b = &r->b;
    const one_hot_product found = match(dot, r->context);
    lks_value *finite = lks_unary(b, LKS_OP_ISFINITE, lks_mapped(r, dot->operands[!found.side]));
    finite = lks_reduce(b, LKS_OP_MIN, finite, lks_axis_range(0, finite->type.rank));
    lks_block *sides[2];
    for (int i = 0; i < 2; i++) {
        sides[i] = lks_begin_block(b);
        lks_yield(b, i == 0 ? pick_or_add_rows(r, dot, found) : multiply(r, dot, found.side));
        lks_end_block(b);
    }
    lks_bind(r, dot->results[0], lks_emit_control(b, LKS_OP_IF, &finite, 1, sides[0], sides[1])->results[0]);
    return true;
}

lks_graph *lks_pass_one_hot_products(const lks_graph *graph, const lks_pass_options *options) {
    lks_sizes sizes = lks_rounding_sizes(graph, options);
    /* Replicas that have parted could not agree on the check. */
    if (!lks_any_node(graph->body, is_one_hot_product, &sizes) || lks_any_node(graph->body, lks_sees_replicas, NULL))
        return (lks_graph *)graph;
    return lks_pass_remove_dead(lks_rewrite(graph, visit, &sizes), options);
}
