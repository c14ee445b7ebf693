/* In exact mode a weight's gradient is a sum over the whole batch. As one product it would have each core read the
 * other cores' rows. So where a row has many terms, as an image or a sentence has, it makes a product of its own.
 * The batch is cut into a fixed number of parts. A part's rows are added up one by one, and the parts in pairs, the
 * pairs in pairs and so on. Each replica takes the parts that lie about where its own rows do. */
#include "passes/lower/sum_rows.h"

#include "ir/loop.h"
#include "ir/rewrite.h"
#include "passes/analysis/axis_labels.h"
#include "passes/analysis/placement.h"
#include "passes/lower/expand.h"
#include "passes/lower/winograd_cost.h"

/* Chosen, not tuned. To change any is to change exact results. */
enum {
    PARTS = 8,
    STRETCH_ROWS = 64,           /* a part adds up the sums of so many in f64 */
    LEAST_TERMS = 16,            /* of one image, which pay for adding its product to the part */
    LEAST_DOT_TERMS = 64,        /* the same of a `dot`, which has no windows to keep in the cache */
    MOST_ELEMENTS = 160000,      /* of a part, which stays in the cache; enough for Winograd with 64 channels */
    MOST_DOT_ELEMENTS = 1 << 17, /* a larger one may be an output layer, which is better taken by blocks */
};

bool lks_sums_by_rows(const lks_pass_options *options, lks_dim rows, int64_t terms, int64_t elements) {
    return options->keeps_bits && rows.symbol == LKS_BATCH && terms >= LEAST_TERMS && elements <= MOST_ELEMENTS;
}

/* One replica's work. */
typedef struct {
    lks_builder *b;
    lks_row_sum sum;
    lks_dim rows;      /* of the whole batch */
    lks_value *first;  /* of its parts */
    int count;         /* of those */
    lks_value *offset; /* the row that the factors begin with */
    bool parallel, is_long;
} share;

static lks_value *integer(lks_builder *b, int64_t number) {
    return lks_integer(b, LKS_I32, number);
}

static lks_for begin_loop(lks_builder *b, lks_value *begin, lks_value *end, bool parallel, lks_value *start) {
    return lks_begin_for(b, begin, end, (lks_attrs){.flag = parallel}, (lks_values){.items = &start, .count = 1});
}

static lks_value *end_loop(lks_builder *b, const lks_for *loop, lks_value *next) {
    loop->carried.items[0] = next;
    return lks_end_for(b, loop).items[0];
}

/* The first row starts the sum, which saves clearing it. */
static lks_value *one_by_one(const lks_row_part *part, lks_type type, lks_row_term_fn *term, const void *context) {
    lks_builder *b = part->b;
    const lks_for loop = begin_loop(b, part->begin, part->end, false, lks_empty(b, type));
    lks_value *row[2];
    for (int i = 0; i < 2; i++)
        row[i] = lks_emit(b, LKS_OP_DYNAMIC_SLICE, part->factors[i], loop.counter, NULL,
                          &(lks_attrs){.axis = part->axes[i], .size = lks_fixed(1)});
    lks_value *added = term(b, context, row[0], row[1]),
              *is_first = lks_binary(b, LKS_OP_EQ, loop.counter, part->begin);
    lks_value *before = lks_where(b, is_first, lks_number(b, type.dtype, 0), loop.carried.items[0]);
    lks_value *total = end_loop(b, &loop, lks_binary(b, LKS_OP_ADD, before, added));
    return lks_where(b, lks_binary(b, LKS_OP_LT, part->begin, part->end), total, lks_number(b, type.dtype, 0));
}

lks_value *lks_add_rows(const lks_row_part *part, lks_type type, lks_row_term_fn *term, const void *context) {
    if (!part->is_long) return one_by_one(part, type, term, context); /* a lone stretch has the same bits */
    lks_builder *b = part->b;
    lks_value *count =
        lks_with_number(b, LKS_OP_ADD, lks_binary(b, LKS_OP_SUB, part->end, part->begin), STRETCH_ROWS - 1);
    const lks_for loop = begin_loop(b, integer(b, 0), lks_with_number(b, LKS_OP_FLOOR_DIV, count, STRETCH_ROWS), false,
                                    lks_full(b, lks_with_dtype(type, LKS_F64), 0));
    lks_row_part stretch = *part;
    stretch.begin = lks_binary(b, LKS_OP_ADD, part->begin, lks_with_number(b, LKS_OP_MUL, loop.counter, STRETCH_ROWS));
    stretch.end = lks_binary(b, LKS_OP_MINIMUM, part->end, lks_with_number(b, LKS_OP_ADD, stretch.begin, STRETCH_ROWS));
    lks_value *added = lks_cast(b, one_by_one(&stretch, type, term, context), LKS_F64);
    return lks_cast(b, end_loop(b, &loop, lks_binary(b, LKS_OP_ADD, loop.carried.items[0], added)), type.dtype);
}

/* Of the share's part number `own`. It is rounded up, as the end of the first replica's rows is. Parts past the last
 * are empty. */
static lks_value *first_row(const share *s, lks_value *own) {
    lks_builder *b = s->b;
    lks_value *part = lks_with_number(b, LKS_OP_MINIMUM, lks_binary(b, LKS_OP_ADD, s->first, own), PARTS);
    lks_value *scaled = lks_binary(b, LKS_OP_MUL, lks_size(b, s->rows, LKS_I64), lks_cast(b, part, LKS_I64));
    return lks_cast(b, lks_with_number(b, LKS_OP_FLOOR_DIV, lks_with_number(b, LKS_OP_ADD, scaled, PARTS - 1), PARTS),
                    LKS_I32);
}

static lks_value *in_pairs(lks_builder *b, lks_value *each, int first, int count) {
    if (count == 1)
        return lks_reshape(b, lks_slice(b, each, 0, lks_fixed(first), lks_fixed(1), 1), lks_remove_axis(each->type, 0));
    lks_value *lower = in_pairs(b, each, first, count / 2);
    return lks_binary(b, LKS_OP_ADD, lower, in_pairs(b, each, first + count / 2, count / 2));
}

/* Their sum if they are a branch of the tree, and else [count, ...]. */
static lks_value *sum_parts(const share *s) {
    lks_builder *b = s->b;
    const lks_for loop = begin_loop(b, integer(b, 0), integer(b, s->count), s->parallel,
                                    lks_empty(b, lks_insert_axis(s->sum.type, 0, lks_fixed(s->count))));
    const lks_row_sum *sum = &s->sum;
    lks_row_part part = {b, {sum->factors[0], sum->factors[1]}, {sum->axes[0], sum->axes[1]}, .is_long = s->is_long};
    part.begin = lks_binary(b, LKS_OP_SUB, first_row(s, loop.counter), s->offset);
    part.end = lks_binary(b, LKS_OP_SUB, first_row(s, lks_with_number(b, LKS_OP_ADD, loop.counter, 1)), s->offset);
    lks_value *added = sum->of_part(&part, sum->context);
    lks_value *each = end_loop(b, &loop, lks_update_index(b, loop.carried.items[0], 0, loop.counter, added));
    return PARTS % s->count == 0 ? in_pairs(b, each, 0, s->count) : each;
}

/* This replica's rows of a factor, which is best not gathered at all. */
static lks_value *own_rows(lks_builder *b, lks_value *x, int axis) {
    if (lks_made_by(x, LKS_OP_CAST)) return lks_cast(b, own_rows(b, x->node->operands[0], axis), x->type.dtype);
    lks_value *own = lks_made_by(x, LKS_OP_ALL_GATHER) ? x->node->operands[x->position] : NULL;
    if (own && lks_find_axis(&own->type, LKS_LOCAL_BATCH) == axis) return own;
    return lks_emit(b, LKS_OP_LOCAL, x, NULL, NULL, &(lks_attrs){.axis = axis});
}

static lks_value *all_rows(lks_builder *b, lks_value *x) {
    if (lks_made_by(x, LKS_OP_CAST)) return lks_cast(b, all_rows(b, x->node->operands[0]), x->type.dtype);
    return lks_made_by(x, LKS_OP_ALL_GATHER) ? lks_unary(b, LKS_OP_ALL_GATHER, x->node->operands[x->position]) : x;
}

/* Mostly each replica has just the rows of its parts, and then none gathers the factors. */
static lks_value *sum_parts_in_place(const share *s) {
    lks_builder *b = s->b;
    share own = *s, all = *s;
    own.offset = first_row(s, integer(b, 0));
    lks_value *wanted = lks_binary(b, LKS_OP_SUB, first_row(s, integer(b, s->count)), own.offset);
    lks_value *fits =
        lks_binary(b, LKS_OP_EQ, wanted, lks_size(b, (lks_dim){LKS_LOCAL_BATCH, s->rows.scale, 0}, LKS_I32));
    fits = lks_reduce(b, LKS_OP_MIN, lks_unary(b, LKS_OP_ALL_GATHER, fits), lks_axis_range(0, 1));
    lks_block *in_place = lks_begin_block(b);
    for (int i = 0; i < 2; i++) own.sum.factors[i] = own_rows(b, s->sum.factors[i], s->sum.axes[i]);
    lks_yield(b, sum_parts(&own));
    lks_end_block(b);
    lks_block *gathered = lks_begin_block(b);
    for (int i = 0; i < 2; i++) all.sum.factors[i] = all_rows(b, s->sum.factors[i]);
    lks_yield(b, sum_parts(&all));
    lks_end_block(b);
    return lks_emit_control(b, LKS_OP_IF, &fits, 1, in_place, gathered)->results[0];
}

lks_value *lks_sum_rows(lks_builder *b, const lks_node *old, const lks_row_sum *sum, const lks_pass_options *options) {
    const int replicas = old->results[0]->placement == LKS_MIRRORED ? b->graph->module->replicas : 1;
    const lks_sizes capacity = lks_global_sizes(options);
    share s = {.b = b,
               .sum = *sum,
               .rows = sum->factors[0]->type.dims[sum->axes[0]],
               .first = integer(b, 0),
               .count = (int)lks_divide_up(PARTS, replicas),
               .offset = integer(b, 0)};
    s.parallel = options->target.cpu_threads / replicas <= s.count;
    s.is_long = lks_dim_size(s.rows, &capacity) > (int64_t)PARTS * STRETCH_ROWS;
    if (replicas == 1) return sum_parts(&s);
    s.first = lks_with_number(b, LKS_OP_MUL, lks_emit(b, LKS_OP_REPLICA_ID, NULL, NULL, NULL, NULL), s.count);
    lks_value *own = PARTS % replicas == 0 && lks_is_shareable(s.rows) ? sum_parts_in_place(&s) : sum_parts(&s);
    lks_value *all = lks_unary(b, LKS_OP_ALL_GATHER, own);
    if (PARTS % s.count == 0) return in_pairs(b, all, 0, PARTS / s.count);
    return in_pairs(b, lks_reshape(b, all, lks_with_dim(own->type, 0, lks_fixed((int64_t)replicas * s.count))), 0,
                    PARTS);
}

/* Where the first factor of a `dot` has rows that are summed over, or -1. */
static int summed_rows(const lks_node *dot) {
    const lks_type *x = &dot->operands[0]->type;
    for (int axis = 0; axis < x->rank; axis++)
        if (x->dims[axis].symbol == LKS_BATCH && dot->attrs.axes.at[axis] >= dot->attrs.rank) return axis;
    return -1;
}

static bool dot_goes_by_rows(const lks_node *dot, const lks_pass_options *options) {
    const lks_type *x = &dot->operands[0]->type, *result = &dot->results[0]->type;
    const int axis = summed_rows(dot);
    if (axis < 0 || !lks_is_float(x->dtype) || !lks_is_fixed(result) || result->rank + 2 > LKS_MAX_RANK) return false;
    lks_type row = lks_with_dim(*x, axis, lks_fixed(1));
    for (int i = 0; i < x->rank; i++)
        if (dot->attrs.axes.at[i] < dot->attrs.rank) row.dims[i] = lks_fixed(1);
    const lks_sizes nominal = lks_nominal_sizes();
    const int64_t terms = lks_element_count(&row, &nominal);
    const int64_t elements = lks_element_count(result, NULL);
    return terms >= LEAST_DOT_TERMS && elements <= MOST_DOT_ELEMENTS &&
           lks_sums_by_rows(options, x->dims[axis], terms, elements);
}

static bool goes_by_rows(const lks_node *node, const void *options) {
    if (node->op == LKS_OP_DOT) return dot_goes_by_rows(node, options);
    if (node->op != LKS_OP_CONV_WEIGHT || lks_winograd_side(options, node)) return false;
    const lks_dim *dims = node->operands[1]->type.dims;
    return lks_sums_by_rows(options, dims[0], dims[1].offset * dims[2].offset,
                            lks_element_count(&node->attrs.type, NULL));
}

static lks_value *multiply_row(lks_builder *b, const void *context, lks_value *x, lks_value *y) {
    const lks_node *node = context;
    if (node->op == LKS_OP_CONV_WEIGHT) return lks_expand_conv(b, node, x, y, true);
    return lks_emit(b, LKS_OP_DOT, lks_widen(b, x), lks_widen(b, y), NULL, &node->attrs);
}

static lks_type total_type(const lks_node *product) {
    const lks_type *type = &product->results[0]->type;
    return lks_is_half(type->dtype) ? lks_with_dtype(*type, LKS_F32) : *type;
}

static lks_value *multiply_part(const lks_row_part *part, const void *product) {
    return lks_add_rows(part, total_type(product), multiply_row, product);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    if (!goes_by_rows(node, r->context)) return false;
    const lks_type *type = &node->results[0]->type;
    lks_row_sum sum = {.factors = {lks_mapped(r, node->operands[0]), lks_mapped(r, node->operands[1])},
                       .type = total_type(node),
                       .of_part = multiply_part,
                       .context = node};
    if (node->op == LKS_OP_DOT) {
        sum.axes[0] = summed_rows(node);
        sum.axes[1] = lks_axes_find(&node->attrs.other_axes, node->attrs.axes.at[sum.axes[0]]);
    }
    lks_bind(r, node->results[0], lks_cast(&r->b, lks_sum_rows(&r->b, node, &sum, r->context), type->dtype));
    return true;
}

lks_graph *lks_pass_sum_rows(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->keeps_bits) return (lks_graph *)graph;
    lks_infer_placements(graph, LKS_STAGE_REPLICATED);
    return lks_pass_remove_dead(lks_rewrite_if(graph, goes_by_rows, visit, (void *)options), options);
}
