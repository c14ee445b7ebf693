/* Computes values on the touched rows alone. The gradients of equal ids are added up in the order of the batch, at the
 * last of those ids, so they are what the whole table would have held. */
#include "passes/sparse/sparse.h"

#include "passes/exact/orders.h"
#include "passes/lower/widen_scatters.h"
#include "passes/sum_order.h"

#include <math.h>

/* A trip takes so many of a sparse input's entries. Chosen, not tuned. */
enum { PIECE_PER_ROW = 8, MOST_PIECE = 4096 };

struct lks_row_index {
    lks_value *is_few;
    /* Where the ids make one list: that, and for each id the position of the last that is equal to it. */
    lks_value *ids, *lasts;
    /* Else a loop takes them in pieces. By row of the table, and defined only where that is touched: the gradient, and
     * the number of the last visit. */
    lks_value *trips, *sums, *last_visits;
    /* In exact mode the call may decide whether the sums are made in f64. Then these are those, and that says so. */
    lks_value *wide_sums, *is_long;
    /* A sparse input's entries are numbered through the batch: where each row's numbers end, what takes a number to
     * its place, and how many there are. */
    lks_value *ends, *shifts, *count;
};

static const lks_type *table_of(const lks_touched *touched) {
    return &touched->sources.items[0]->results[0]->type;
}

static lks_type line(lks_dtype dtype, lks_dim size) {
    return (lks_type){dtype, 1, {size}};
}

/* Of the ids' axes from `first` on. False if that is not one size. */
static bool count_ids(const lks_node *scatter, int first, lks_dim *count) {
    const lks_type *ids = &scatter->operands[2]->type;
    *count = lks_fixed(1);
    for (int i = first; i < ids->rank; i++)
        if (ids->dims[i].offset < 0 || !lks_dim_multiply(*count, ids->dims[i], count)) return false;
    return true;
}

/* The one source, if no list has its ids: those of a sparse input, or ids[batch, T]. Else NULL. */
static const lks_node *source_of_pieces(const lks_touched *touched) {
    const lks_node *source = touched->sources.items[0];
    lks_dim count;
    if (touched->sources.count > 1) return NULL;
    if (source->op == LKS_OP_SPARSE_DOT_T) return source;
    const bool by_rows = !count_ids(source, 0, &count) && count_ids(source, 1, &count);
    return by_rows && lks_is_splat_of(source->operands[0], 0) ? source : NULL;
}

/* The most terms that one row of the table can get. */
static int64_t count_terms(const lks_sparsity *s, const lks_node *source) {
    if (source->op == LKS_OP_SPARSE_DOT_T) return lks_dim_size(source->operands[0]->type.dims[0], &s->sizes);
    return lks_element_count(&source->operands[2]->type, &s->sizes);
}

static int64_t piece_size(const lks_sparsity *s, const lks_node *product) {
    const int64_t size = PIECE_PER_ROW * count_terms(s, product);
    return size < 1 ? 1 : size < MOST_PIECE ? size : MOST_PIECE;
}

static int64_t most_ids(const lks_sparsity *s, const lks_touched *touched) {
    const lks_type row = lks_remove_axis(*table_of(touched), 0);
    return lks_most_touched_rows(table_of(touched)->dims[0].offset, lks_element_count(&row, &s->sizes),
                                 source_of_pieces(touched) != NULL);
}

bool lks_touches_few(const lks_sparsity *s, const lks_touched *touched) {
    const lks_node *only = source_of_pieces(touched);
    if (only)
        return (only->op == LKS_OP_SPARSE_DOT_T ? piece_size(s, only) : count_terms(s, only)) <= most_ids(s, touched);
    lks_dim total = lks_fixed(0), count;
    for (int i = 0; i < touched->sources.count; i++) {
        const lks_node *source = touched->sources.items[i];
        if (source->op != LKS_OP_SCATTER_ADD || !count_ids(source, 0, &count) || !lks_dim_add(total, count, &total))
            return false;
    }
    return lks_dim_size(total, &s->sizes) <= most_ids(s, touched);
}

/* ---- One list ---- */

static void index_lookups(lks_sparsity *s, const lks_touched *touched) {
    lks_builder *b = &s->r.b;
    const lks_dim rows = table_of(touched)->dims[0];
    lks_values parts = {0};
    for (int i = 0; i < touched->sources.count; i++) {
        lks_dim count;
        count_ids(touched->sources.items[i], 0, &count);
        lks_value *ids = lks_mapped(&s->r, touched->sources.items[i]->operands[2]);
        ids = lks_cast(b, ids, rows.offset <= INT32_MAX ? LKS_I32 : LKS_I64);
        LKS_PUSH(b->arena, parts, lks_reshape(b, ids, line(LKS_I32, count)));
    }
    struct lks_row_index *index = touched->index;
    index->ids = lks_emit_node(b, LKS_OP_CONCAT, parts.items, parts.count, NULL)->results[0];
    index->lasts = lks_last_occurrences(b, index->ids, rows);
}

static lks_value *scatter_to_lasts(lks_visit *visit, const lks_node *scatter) {
    lks_builder *b = &visit->s->r.b;
    lks_dim start = lks_fixed(0), count = start;
    for (const lks_node *const *source = visit->touched->sources.items;; source++) {
        lks_dim_add(start, count, &start);
        count_ids(*source, 0, &count);
        if (*source == scatter) break;
    }
    lks_value *before = lks_visited_rows(visit, scatter->operands[0]);
    lks_value *added = lks_mapped(&visit->s->r, scatter->operands[1]);
    return lks_emit(b, LKS_OP_SCATTER_ADD, before, lks_reshape(b, added, lks_with_dim(before->type, 0, count)),
                    lks_slice(b, visit->touched->index->lasts, 0, start, count, 1), NULL);
}

/* ---- Pieces ---- */

/* Beside one trip's ids: a number for each visit, which rises, and what it adds to its row, as a `term`. */
typedef struct {
    lks_value *numbers, *terms;
} piece;

static piece piece_of_lookup(lks_visit *visit, const lks_node *scatter, lks_value *trip, lks_dtype term) {
    lks_builder *b = &visit->s->r.b;
    lks_value **operands = lks_mapped_operands(&visit->s->r, scatter);
    lks_dim count;
    count_ids(scatter, 1, &count);
    const lks_type lanes = line(LKS_I64, count);
    visit->ids = lks_reshape(b, lks_index(b, operands[2], 0, trip), lanes);
    lks_value *first = lks_binary(b, LKS_OP_MUL, trip, lks_size(b, count, LKS_I64));
    lks_value *terms = lks_reshape(b, lks_index(b, operands[1], 0, trip), lks_with_dim(operands[0]->type, 0, count));
    return (piece){lks_binary(b, LKS_OP_ADD, lks_iota(b, lanes, 0), first), lks_cast(b, terms, term)};
}

/* For each of `size` entries from number `first` on, its row: how many have ended before it. */
static lks_value *rows_of_entries(lks_builder *b, lks_value *ends, lks_value *first, int64_t size) {
    ends = lks_with_number(b, LKS_OP_MAXIMUM, lks_binary(b, LKS_OP_SUB, ends, first), 0);
    ends = lks_with_number(b, LKS_OP_MINIMUM, ends, (double)size);
    lks_value *none = lks_full(b, line(LKS_I32, lks_fixed(size + 1)), 0);
    lks_value *ones = lks_full(b, lks_with_dtype(ends->type, LKS_I32), 1);
    return lks_unary(b, LKS_OP_CUMSUM, lks_emit(b, LKS_OP_SCATTER_ADD, none, ones, ends, NULL));
}

/* Lanes past the last entry visit the trip's first again, and add nothing. */
static piece piece_of_product(lks_visit *visit, const lks_node *product, lks_value *trip, lks_dtype term) {
    lks_builder *b = &visit->s->r.b;
    lks_value **operands = lks_mapped_operands(&visit->s->r, product);
    const struct lks_row_index *index = visit->touched->index;
    const int64_t size = piece_size(visit->s, product);
    lks_value *first = lks_with_number(b, LKS_OP_MUL, trip, (double)size);
    lks_value *lanes = lks_iota(b, line(LKS_I64, lks_fixed(size)), 0),
              *numbers = lks_binary(b, LKS_OP_ADD, lanes, first);
    lks_value *is_real = lks_binary(b, LKS_OP_LT, numbers, index->count);
    lanes = lks_where(b, is_real, lanes, lks_integer(b, LKS_I64, 0));
    lks_value *rows = lks_take_rows(b, rows_of_entries(b, index->ends, first, size), lanes);
    lks_value *entries = lks_binary(b, LKS_OP_ADD, lanes, first);
    lks_value *places = lks_binary(b, LKS_OP_ADD, entries, lks_take_rows(b, index->shifts, rows));
    visit->ids = lks_take_rows(b, operands[1], places);

    const lks_axes by_lane = lks_axis_range(0, 1);
    lks_value *factors = lks_cast(b, lks_take_rows(b, operands[3], rows), term);
    lks_value *values = lks_cast(b, lks_take_rows(b, operands[2], places), factors->type.dtype);
    lks_value *terms = lks_binary(b, LKS_OP_MUL, lks_broadcast(b, values, factors->type, by_lane), factors);
    is_real = lks_broadcast(b, is_real, terms->type, by_lane);
    return (piece){numbers, lks_where(b, is_real, terms, lks_number(b, terms->type.dtype, 0))};
}

static piece begin_loop(lks_visit *visit, lks_value *trips, lks_dtype term, lks_values carried) {
    lks_builder *b = &visit->s->r.b;
    const lks_node *source = source_of_pieces(visit->touched);
    LKS_PUSH(b->arena, visit->loop_operands, lks_integer(b, LKS_I32, 0));
    LKS_PUSH(b->arena, visit->loop_operands, trips);
    visit->loop = lks_begin_block(b);
    lks_value *trip = lks_cast(b, lks_param(b, lks_scalar_type(LKS_I32)), LKS_I64);
    for (int i = 0; i < carried.count; i++) {
        LKS_PUSH(b->arena, visit->loop_operands, carried.items[i]);
        carried.items[i] = lks_param(b, carried.items[i]->type);
    }
    return (source->op == LKS_OP_SPARSE_DOT_T ? piece_of_product : piece_of_lookup)(visit, source, trip, term);
}

static void number_entries(lks_sparsity *s, const lks_touched *touched, const lks_node *product) {
    lks_builder *b = &s->r.b;
    struct lks_row_index *index = touched->index;
    lks_value *spans = lks_mapped(&s->r, product->operands[0]), *sides[2];
    for (int i = 0; i < 2; i++) sides[i] = lks_index(b, spans, 1, lks_integer(b, LKS_I32, i));
    lks_value *lengths = lks_binary(b, LKS_OP_SUB, sides[1], sides[0]);
    index->ends = lks_unary(b, LKS_OP_CUMSUM, lengths);
    index->shifts = lks_binary(b, LKS_OP_SUB, sides[1], index->ends);
    index->count = lks_reduce(b, LKS_OP_SUM, lengths, lks_axis_range(0, 1));
    index->is_few = lks_with_number(b, LKS_OP_LE, index->count, (double)most_ids(s, touched));
    const double size = (double)piece_size(s, product);
    lks_value *trips =
        lks_with_number(b, LKS_OP_FLOOR_DIV, lks_with_number(b, LKS_OP_ADD, index->count, size - 1), size);
    index->trips = lks_where(b, index->is_few, lks_cast(b, trips, LKS_I32), lks_integer(b, LKS_I32, 0));
}

static lks_dtype term_type(const lks_touched *touched) {
    return lks_is_half(table_of(touched)->dtype) ? LKS_F32 : table_of(touched)->dtype;
}

/* One loop clears the touched rows, and a second adds to them. `last_visits` is updated too. */
static lks_value *add_up_in(lks_sparsity *s, const lks_touched *touched, lks_dtype dtype, lks_value *trips) {
    lks_builder *b = &s->r.b;
    const lks_type type = lks_with_dtype(*table_of(touched), dtype);
    lks_value *tables[] = {lks_empty(b, type), touched->index->last_visits};
    const lks_values both = {tables, .count = 2}, sums = {tables, .count = 1};

    lks_visit clearing = {s, .touched = touched}, adding = clearing;
    lks_value *numbers = begin_loop(&clearing, trips, dtype, both).numbers;
    lks_value *zeros = lks_full(b, lks_with_dim(type, 0, numbers->type.dims[0]), 0);
    tables[0] = lks_emit(b, LKS_OP_SCATTER_SET, tables[0], zeros, clearing.ids, NULL);
    tables[1] = lks_emit(b, LKS_OP_SCATTER_SET, tables[1], numbers, clearing.ids, NULL);
    lks_end_visit(&clearing, both);
    touched->index->last_visits = tables[1];

    lks_value *terms = begin_loop(&adding, trips, dtype, sums).terms;
    tables[0] = lks_emit(b, LKS_OP_SCATTER_ADD, tables[0], terms, adding.ids, NULL);
    lks_end_visit(&adding, sums);
    return tables[0];
}

/* In the type that `widen_scatters` would give the source. A pass that settles knows no capacity, so takes the wider.
 */
static void add_up_pieces(lks_sparsity *s, const lks_touched *touched, const lks_node *source) {
    lks_builder *b = &s->r.b;
    struct lks_row_index *index = touched->index;
    const lks_dtype term = term_type(touched);
    const int64_t terms = count_terms(s, source);
    index->last_visits = lks_empty(b, line(LKS_I64, table_of(touched)->dims[0]));
    if (!s->keeps_bits) {
        index->sums = add_up_in(s, touched, lks_total_type(term, s->settles ? INFINITY : (double)terms), index->trips);
    } else if (term != LKS_F32 || terms <= LKS_EXACT_STRETCH) {
        index->sums = add_up_in(s, touched, term, index->trips);
    } else {
        lks_value *none = lks_integer(b, LKS_I32, 0);
        index->is_long = lks_is_long_scatter(b, source);
        index->sums = add_up_in(s, touched, term, lks_where(b, index->is_long, none, index->trips));
        index->wide_sums = add_up_in(s, touched, LKS_F64, lks_where(b, index->is_long, index->trips, none));
    }
}

static lks_value *visited_sums(const lks_visit *visit) {
    lks_builder *b = &visit->s->r.b;
    const struct lks_row_index *index = visit->touched->index;
    lks_value *sums = lks_cast(b, lks_take_rows(b, index->sums, visit->ids), term_type(visit->touched));
    if (!index->wide_sums) return sums;
    return lks_where(b, index->is_long, lks_cast(b, lks_take_rows(b, index->wide_sums, visit->ids), LKS_F32), sums);
}

/* ---- Both ---- */

lks_value *lks_index_rows(lks_sparsity *s, lks_touched *touched) {
    if (touched->index) return touched->index->is_few;
    touched->index = LKS_NEW(s->r.b.arena, struct lks_row_index, 1);
    touched->index->is_few = lks_integer(&s->r.b, LKS_BOOL, 1);
    const lks_node *source = source_of_pieces(touched);
    if (!source)
        index_lookups(s, touched);
    else if (source->op == LKS_OP_SPARSE_DOT_T)
        number_entries(s, touched, source);
    else
        touched->index->trips = lks_size(&s->r.b, source->operands[2]->type.dims[0], LKS_I32);
    if (source) add_up_pieces(s, touched, source);
    return touched->index->is_few;
}

lks_visit lks_begin_visit(lks_sparsity *s, const lks_touched *touched, lks_values carried) {
    lks_builder *b = &s->r.b;
    lks_visit visit = {s, touched, .rows.arena = b->arena};
    if (!touched) return visit;
    const struct lks_row_index *index = touched->index;
    if (index->trips) {
        const piece p = begin_loop(&visit, index->trips, term_type(touched), carried);
        visit.is_last = lks_binary(b, LKS_OP_EQ, lks_take_rows(b, index->last_visits, visit.ids), p.numbers);
    } else {
        visit.ids = index->ids;
        visit.is_last = lks_binary(b, LKS_OP_EQ, index->lasts, lks_iota(b, index->lasts->type, 0));
    }
    return visit;
}

void lks_end_visit(const lks_visit *visit, lks_values carried) {
    lks_builder *b = &visit->s->r.b;
    if (!visit->loop) return;
    for (int i = 0; i < carried.count; i++) lks_yield(b, carried.items[i]);
    lks_end_block(b);
    const lks_values *operands = &visit->loop_operands;
    const lks_node *loop = lks_emit_control(b, LKS_OP_FOR, operands->items, operands->count, visit->loop, NULL);
    for (int i = 0; i < carried.count; i++) carried.items[i] = loop->results[i];
}

static lks_value *compute_rows(lks_visit *visit, const lks_value *old) {
    lks_rewriter *r = &visit->s->r;
    const lks_node *node = old->node;
    if (!visit->s->roles[old->id].by_rows)
        return visit->ids ? lks_take_rows(&r->b, lks_mapped(r, old), visit->ids) : lks_mapped(r, old);
    const bool is_source = visit->ids && (node->op == LKS_OP_SCATTER_ADD || node->op == LKS_OP_SPARSE_DOT_T);
    if (is_source && !visit->loop) return scatter_to_lasts(visit, node);
    if (is_source) return lks_cast(&r->b, visited_sums(visit), old->type.dtype);
    lks_value **operands = lks_mapped_operands(r, node);
    for (int k = 0; k < node->operand_count; k++)
        if (lks_takes_rows(node, k)) operands[k] = lks_visited_rows(visit, node->operands[k]);
    /* Else `simplify` would merge it with the product that a store still needs, and take that out of its branch. */
    if (visit->s->settles && node->op == LKS_OP_SPARSE_DOT_T) operands[3] = lks_unary(&r->b, LKS_OP_COPY, operands[3]);
    lks_attrs attrs = node->attrs;
    if (visit->ids && lks_op_has(node->op, LKS_ATTRIBUTE_TYPE)) attrs.type.dims[0] = visit->ids->type.dims[0];
    r->b.where = node->where;
    return lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0];
}

lks_value *lks_visited_rows(lks_visit *visit, const lks_value *old) {
    lks_value *rows = lks_map_get(&visit->rows, &old->id, sizeof old->id);
    if (!rows) lks_map_put(&visit->rows, &old->id, sizeof old->id, rows = compute_rows(visit, old));
    return rows;
}
