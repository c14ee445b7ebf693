/* The loops around a tile:
 *
 *     in parallel, for each place on the axes that every sink keeps, and each part of the rest:
 *         for each tile of that part, in order:
 *             for the columns that its rows see, and then for all if a premise has failed:
 *                 compute the tile, and add to the sinks
 *     add up the parts
 *
 * In exact mode a sum has no parts but the stretches of a product. */
#include "ir/loop.h"
#include "passes/bulk/bulk.h"
#include "passes/lower/expand.h"
#include "passes/sum_order.h"

#include <math.h>

enum { MOST_PART_ELEMENTS = 32 << 20 }; /* in all the parts of one sum, if it has more than two; chosen, not tuned */

typedef struct {
    lks_builder *b;
    lks_tile tile;
    lks_bulk_nodes sinks;
    /* The roles that are cut: leading ones that all the sinks have, those whose tiles are dealt to the parts, and the
     * rest. */
    lks_axes kept, dealt, rest;
    int parts;
    int stretch; /* a part has so many neighbouring tiles; or with 0, they are dealt in turn */
    lks_value *part;
    const lks_masking *masking; /* may be NULL */
    lks_value *seen[2];         /* for each row of the mask, its first column and the one after its last */
    lks_value *sound;           /* the premises hold that are about all columns */
} nest;

static lks_value *number(const nest *n, int64_t value) {
    return lks_integer(n->b, LKS_I32, value);
}

static lks_value *divide_up(const nest *n, lks_value *x, int64_t unit) {
    return lks_binary(n->b, LKS_OP_FLOOR_DIV, lks_binary(n->b, LKS_OP_ADD, x, number(n, unit - 1)), number(n, unit));
}

static lks_value *reduce_all(lks_builder *b, lks_op op, lks_value *x) {
    return lks_reduce(b, op, x, lks_axis_range(0, x->type.rank));
}

static lks_value *tiles_along(const nest *n, int role) {
    const lks_dim dim = n->tile.bulk->shape.dims[role];
    const int64_t size = n->tile.sizes[role].offset;
    if (!dim.symbol) return number(n, lks_divide_up(dim.offset, size));
    return divide_up(n, lks_binary(n->b, LKS_OP_MAXIMUM, lks_size(n->b, dim, LKS_I32), number(n, 0)), size);
}

static lks_value *count_tiles(const nest *n, const lks_axes *roles, int64_t times) {
    lks_value *count = number(n, times);
    for (int i = 0; i < roles->count; i++) count = lks_binary(n->b, LKS_OP_MUL, count, tiles_along(n, roles->at[i]));
    return count;
}

static int64_t most_tiles(const nest *n, const lks_axes *roles) {
    int64_t count = 1;
    for (int i = 0; i < roles->count; i++)
        count *= lks_divide_up(lks_dim_size(n->tile.bulk->shape.dims[roles->at[i]], &n->tile.all->sizes),
                               n->tile.sizes[roles->at[i]].offset);
    return count;
}

static void place_tile(nest *n, const lks_axes *roles, lks_value *ordinal) {
    for (int i = roles->count; i-- > 0;) {
        const int role = roles->at[i];
        lks_value *count = tiles_along(n, role),
                  *place = i > 0 ? lks_binary(n->b, LKS_OP_MOD, ordinal, count) : ordinal;
        n->tile.starts[role] = lks_binary(n->b, LKS_OP_MUL, place, number(n, n->tile.sizes[role].offset));
        ordinal = lks_binary(n->b, LKS_OP_FLOOR_DIV, ordinal, count);
    }
}

static bool lacks_any(const lks_axes *roles, const lks_axes *wanted) {
    for (int i = 0; i < wanted->count; i++)
        if (lks_axes_find(roles, wanted->at[i]) < 0) return true;
    return false;
}

/* How a sink's result is kept while the tiles add to it. */
typedef struct {
    lks_type type;
    lks_axes roles, order;
    bool accumulates; /* several tiles add to one place */
    bool has_parts;   /* and so would several trips, so each part has its own, on a new first axis */
} total;

static total total_of(const nest *n, int sink) {
    const lks_bulk *bulk = n->tile.bulk;
    const lks_aligned sum = lks_align_sink(n->tile.all, n->sinks.items[sink]);
    total t = {sum.value->type, sum.roles, lks_order_of_sum(&n->tile, sum.value->node),
               lacks_any(&sum.roles, &n->dealt) || lacks_any(&sum.roles, &n->rest), lacks_any(&sum.roles, &n->dealt)};
    if (lks_is_half(t.type.dtype)) t.type.dtype = LKS_F32;
    if (t.accumulates && sum.value->node->op == LKS_OP_SUM && sum.value->node->attrs.flag) t.type.dtype = LKS_F64;
    for (int i = 0; i < t.type.rank; i++) {
        t.roles.at[i] = sum.roles.at[t.order.at[i]];
        const bool is_padded = t.roles.at[i] == lks_row_role(bulk) && lks_overhangs(bulk);
        t.type.dims[i] = is_padded ? lks_padded_rows(bulk) : sum.value->type.dims[t.order.at[i]];
    }
    if (t.has_parts) t.type = lks_insert_axis(t.type, 0, lks_fixed(n->parts));
    return t;
}

static bool starts_at_zero(const nest *n, total t) {
    return t.accumulates || (n->masking && lks_axes_find(&t.roles, lks_column_role(n->tile.bulk)) >= 0);
}

/* A trip clears its own piece if it has one, which is then in its cache. */
static bool is_cleared_by_trips(const nest *n, total t) {
    return starts_at_zero(n, t) && (n->parts == 1 || t.has_parts);
}

static lks_value *start_total(const nest *n, total t) {
    if (starts_at_zero(n, t) && !is_cleared_by_trips(n, t)) return lks_full(n->b, t.type, 0);
    return lks_empty(n->b, t.type);
}

/* Adds to the tile's piece of a total, or sets it. With no addend, clears it. */
static lks_value *write_piece(const nest *n, total t, lks_value *whole, lks_value *addend) {
    lks_builder *b = n->b;
    lks_value *operands[2 + LKS_MAX_RANK] = {whole}, **starts = operands + 2, *piece = whole;
    for (int axis = 0; axis < t.type.rank; axis++) {
        const int role = axis < t.has_parts ? -1 : t.roles.at[axis - t.has_parts];
        const bool is_cut = role >= 0 && n->tile.starts[role];
        const lks_dim size = is_cut ? n->tile.sizes[role] : axis < t.has_parts ? lks_fixed(1) : t.type.dims[axis];
        starts[axis] = is_cut ? n->tile.starts[role] : axis < t.has_parts ? n->part : number(n, 0);
        piece = lks_emit(b, LKS_OP_DYNAMIC_SLICE, piece, starts[axis], NULL, &(lks_attrs){.axis = axis, .size = size});
    }
    operands[1] = addend ? lks_reshape(b, lks_cast(b, addend, t.type.dtype), piece->type) : lks_full(b, piece->type, 0);
    if (addend && t.accumulates) operands[1] = lks_binary(b, LKS_OP_ADD, piece, operands[1]);
    return t.type.rank == 0 ? operands[1]
                            : lks_emit_node(b, LKS_OP_UPDATE, operands, 2 + t.type.rank, NULL)->results[0];
}

static lks_value *finish_total(const nest *n, total t, lks_value *whole, const lks_type *wanted) {
    const int row = lks_axes_find(&t.roles, lks_row_role(n->tile.bulk));
    const lks_attrs parts = {.axes = lks_axis_range(0, 1), .flag = true};
    if (t.has_parts)
        whole = n->stretch ? lks_emit(n->b, LKS_OP_SUM, whole, NULL, NULL, &parts)
                           : lks_expand_reduction(n->b, LKS_OP_SUM, whole, parts.axes);
    if (row >= 0) whole = lks_slice(n->b, whole, row, lks_fixed(0), wanted->dims[t.order.at[row]], 1);
    return lks_cast(n->b, lks_transpose(n->b, whole, t.order), wanted->dtype);
}

static lks_value *satisfies(const nest *n, lks_premise_kind kind, lks_value *x) {
    lks_builder *b = n->b;
    const bool bounded = n->tile.all->keeps_bits;
    if (kind == LKS_IS_LOWEST) return lks_with_number(b, LKS_OP_EQ, x, -INFINITY);
    if (kind == LKS_IS_FINITE && !bounded) return lks_unary(b, LKS_OP_ISFINITE, x);
    lks_value *size = lks_unary(b, LKS_OP_ABS, bounded ? lks_widen(b, x) : x);
    return kind == LKS_IS_FINITE ? lks_with_number(b, LKS_OP_LE, size, LKS_MOST_PREMISED)
                                 : lks_with_number(b, LKS_OP_GT, size, bounded ? 1.0 / LKS_MOST_PREMISED : 0);
}

static lks_value *visible_edge(lks_builder *b, const lks_masking *masking, lks_value *condition, int axis, bool end) {
    lks_value *places = lks_iota(b, lks_with_dtype(condition->type, LKS_I32), axis);
    lks_value *choices[] = {lks_with_number(b, LKS_OP_ADD, places, end), lks_integer(b, LKS_I32, end ? 0 : INT32_MAX)};
    lks_value *marks = lks_where(b, condition, choices[masking->hides], choices[!masking->hides]);
    return lks_reduce(b, end ? LKS_OP_MAX : LKS_OP_MIN, marks, lks_axis_range(axis, axis + 1));
}

/* Layers often have one mask, and a gradient has its forward pass's. */
static lks_value *edges_of_rows(const nest *n, lks_map *shared, bool end) {
    const lks_aligned x = n->masking->condition;
    const int axis = lks_axes_find(&x.roles, lks_column_role(n->tile.bulk));
    const int key[] = {x.value->id, axis, n->masking->hides, end};
    lks_value *edges = lks_map_get(shared, key, sizeof key);
    if (!edges || !lks_block_within(n->b->block, edges->block))
        edges = visible_edge(n->b, n->masking, lks_mapped(n->tile.r, x.value), axis, end);
    lks_map_put(shared, key, sizeof key, edges);
    return edges;
}

/* Those about columns are tested for all of them, once in each trip, and the others in each tile. */
static lks_value *test_premises(const nest *n, lks_tile *tile, lks_value *sound) {
    for (int i = 0; i < n->masking->premises.count; i++) {
        const lks_premise *premise = &n->masking->premises.items[i];
        if (lks_has_role(premise->x, lks_column_role(tile->bulk)) != (tile == n->tile.trip)) continue;
        lks_value *holds = satisfies(n, premise->kind, lks_tile_of(tile, premise->x));
        sound = lks_binary(n->b, LKS_OP_AND, sound, reduce_all(n->b, LKS_OP_MIN, holds));
    }
    return sound;
}

/* Adds the tile to the totals if it is `whole`, which may be NULL for true, or the premises hold. Gives whether so. */
static lks_value *add_tile(nest *n, lks_values totals, lks_value *whole) {
    lks_builder *b = n->b;
    lks_values *operands = LKS_NEW(b->arena, lks_values, n->sinks.count);
    for (int i = 0; i < n->sinks.count; i++) operands[i] = lks_prepare_sink(&n->tile, n->sinks.items[i]);
    lks_value *counts = whole ? lks_binary(b, LKS_OP_OR, whole, test_premises(n, &n->tile, n->sound)) : NULL;
    lks_for once = {.carried = totals};
    if (whole) once = lks_begin_for(b, number(n, 0), lks_cast(b, counts, LKS_I32), (lks_attrs){0}, totals);
    for (int i = 0; i < n->sinks.count; i++)
        once.carried.items[i] = write_piece(n, total_of(n, i), once.carried.items[i],
                                            lks_sum_tile(&n->tile, n->sinks.items[i], operands[i]));
    const lks_values added = whole ? lks_end_for(b, &once) : totals;
    for (int i = 0; i < totals.count; i++) totals.items[i] = added.items[i];
    return counts;
}

static lks_value *edge_of_tile(const nest *n, bool end) {
    lks_axes roles = {0};
    for (int i = 0; i < n->masking->condition.roles.count; i++)
        if (n->masking->condition.roles.at[i] != lks_column_role(n->tile.bulk))
            roles.at[roles.count++] = n->masking->condition.roles.at[i];
    return reduce_all(n->b, end ? LKS_OP_MAX : LKS_OP_MIN, lks_cut(&n->tile, n->seen[end], &roles));
}

/* Two attempts carry the columns that are yet to be done: those seen, of which there is at least one, and then all or
 * none. The loop over those has one trip, which gives the tile its width. */
static void add_visible(nest *n, lks_values totals) {
    lks_builder *b = n->b;
    const int column = lks_column_role(n->tile.bulk), count = totals.count;
    const int64_t capacity = lks_dim_size(n->tile.bulk->shape.dims[column], &n->tile.all->sizes);
    lks_value *all = lks_size(b, n->tile.bulk->shape.dims[column], LKS_I32);
    lks_value *end = lks_binary(b, LKS_OP_MAXIMUM, edge_of_tile(n, true), number(n, 1));
    lks_value *first = lks_binary(b, LKS_OP_MINIMUM, edge_of_tile(n, false), lks_with_number(b, LKS_OP_SUB, end, 1));
    if (n->tile.all->keeps_bits) first = lks_first_column_in_order(b, first, end);
    lks_values carried = {0};
    for (int i = 0; i < count; i++) LKS_PUSH(b->arena, carried, totals.items[i]);
    LKS_PUSH(b->arena, carried, first);
    LKS_PUSH(b->arena, carried, end);
    lks_for attempt = lks_begin_for(b, number(n, 0), number(n, 2), (lks_attrs){0}, carried);
    lks_value *const *bounds = attempt.carried.items + count;
    lks_value *whole = lks_binary(b, LKS_OP_EQ, lks_binary(b, LKS_OP_SUB, bounds[1], bounds[0]), all);
    lks_for span = lks_begin_for(b, bounds[0], bounds[1], (lks_attrs){.step = capacity}, attempt.carried);
    n->tile.starts[column] = span.counter;
    n->tile.sizes[column] = (lks_dim){LKS_MARGIN, 1, capacity};
    lks_value *done = add_tile(n, (lks_values){.items = span.carried.items, .count = count}, whole);
    span.carried.items[count] = number(n, 0);
    span.carried.items[count + 1] = lks_where(b, done, number(n, 0), all);
    attempt.carried = lks_end_for(b, &span);
    const lks_values results = lks_end_for(b, &attempt);
    for (int i = 0; i < count; i++) totals.items[i] = results.items[i];
}

/* How many of the `dealt` tiles the part has. The last has what a batch past the capacity would add. */
static lks_value *count_share(const nest *n, lks_value *dealt) {
    lks_builder *b = n->b;
    if (!n->stretch) return divide_up(n, lks_binary(b, LKS_OP_SUB, dealt, n->part), n->parts);
    lks_value *left = lks_binary(b, LKS_OP_SUB, dealt, lks_with_number(b, LKS_OP_MUL, n->part, n->stretch));
    lks_value *is_last = lks_with_number(b, LKS_OP_EQ, n->part, n->parts - 1);
    return lks_where(b, is_last, left, lks_with_number(b, LKS_OP_MINIMUM, left, n->stretch));
}

static lks_value *dealt_tile(const nest *n, lks_value *round) {
    lks_builder *b = n->b;
    return n->stretch ? lks_binary(b, LKS_OP_ADD, lks_with_number(b, LKS_OP_MUL, n->part, n->stretch), round)
                      : lks_binary(b, LKS_OP_ADD, lks_with_number(b, LKS_OP_MUL, round, n->parts), n->part);
}

static lks_values run_loops(nest *n, lks_values totals) {
    lks_builder *b = n->b;
    lks_value *dealt = count_tiles(n, &n->dealt, 1), *rest = count_tiles(n, &n->rest, 1), *parts = number(n, n->parts);
    lks_for trips =
        lks_begin_for(b, number(n, 0), count_tiles(n, &n->kept, n->parts), (lks_attrs){.flag = true}, totals);
    place_tile(n, &n->kept, lks_binary(b, LKS_OP_FLOOR_DIV, trips.counter, parts));
    n->part = lks_binary(b, LKS_OP_MOD, trips.counter, parts);
    lks_tile trip = n->tile;
    trip.block = b->block;
    n->tile.trip = &trip;
    if (n->masking) n->sound = test_premises(n, &trip, lks_integer(b, LKS_BOOL, 1));
    for (int i = 0; i < n->sinks.count; i++)
        if (is_cleared_by_trips(n, total_of(n, i)))
            trips.carried.items[i] = write_piece(n, total_of(n, i), trips.carried.items[i], NULL);
    lks_value *share = count_share(n, dealt);
    lks_for turns =
        lks_begin_for(b, number(n, 0), lks_binary(b, LKS_OP_MUL, share, rest), (lks_attrs){0}, trips.carried);
    lks_value *round = lks_binary(b, LKS_OP_FLOOR_DIV, turns.counter, rest);
    place_tile(n, &n->dealt, dealt_tile(n, round));
    place_tile(n, &n->rest, lks_binary(b, LKS_OP_MOD, turns.counter, rest));
    if (n->masking)
        add_visible(n, turns.carried);
    else
        add_tile(n, turns.carried, NULL);
    trips.carried = lks_end_for(b, &turns);
    n->tile.trip = NULL;
    return lks_end_for(b, &trips);
}

/* The fewer roles are dealt, the fewer sinks need parts. */
static void choose_parts(nest *n) {
    int64_t largest = 0;
    for (int i = 0; i < n->sinks.count; i++) {
        const lks_aligned sum = lks_align_sink(n->tile.all, n->sinks.items[i]);
        if (sum.roles.count == LKS_MAX_RANK) return;
        if (n->rest.count > 0 && !lks_has_role(sum, n->rest.at[0]))
            largest = (int64_t)fmax((double)largest, (double)lks_element_count(&sum.value->type, &n->tile.all->sizes));
    }
    n->parts = lks_trip_parts(most_tiles(n, &n->kept), most_tiles(n, &n->rest));
    n->parts = (int)fmin(n->parts, fmax(2, MOST_PART_ELEMENTS / fmax(1, (double)largest)));
    while (n->rest.count > 0 && most_tiles(n, &n->dealt) % n->parts != 0 && most_tiles(n, &n->dealt) < 4LL * n->parts) {
        n->dealt.at[n->dealt.count++] = n->rest.at[0];
        for (int i = 1; i < n->rest.count; i++) n->rest.at[i - 1] = n->rest.at[i];
        n->rest.count--;
    }
}

/* The rows are the last of the `rest`. */
static void choose_parts_in_order(nest *n) {
    const lks_bulks *all = n->tile.all;
    const lks_bulk *bulk = n->tile.bulk;
    const int64_t rows = lks_dim_size(bulk->shape.dims[lks_row_role(bulk)], &all->sizes);
    if (!lks_divides_any_sum(all, bulk, n->sinks, LKS_SUM_BY_RUNS)) {
        if (!lks_divides_any_sum(all, bulk, n->sinks, LKS_SUM_BY_TERMS)) choose_parts(n);
    } else if (rows > LKS_EXACT_STRETCH && !lks_is_one_stretch(bulk)) {
        n->stretch = (int)(LKS_EXACT_STRETCH / bulk->rows);
        n->parts = (int)lks_divide_up(rows, LKS_EXACT_STRETCH);
        n->dealt.at[n->dealt.count++] = n->rest.at[--n->rest.count];
    }
}

static void divide_axes(nest *n) {
    const lks_bulk *bulk = n->tile.bulk;
    for (int role = 0; role <= lks_row_role(bulk); role++) {
        const int64_t size = role == lks_row_role(bulk) ? bulk->rows : role < bulk->cut;
        if (size == 0 || lks_dim_is(bulk->shape.dims[role], 1)) continue;
        n->tile.sizes[role] = lks_fixed(size);
        lks_axes *list = role == lks_row_role(bulk) ? &n->rest : &n->kept;
        for (int i = 0; i < n->sinks.count; i++)
            if (!lks_has_role(lks_align_sink(n->tile.all, n->sinks.items[i]), role)) list = &n->rest;
        list->at[list->count++] = role;
    }
}

/* The step may be compiled for a larger batch than its passes were tuned for. */
static bool has_bounded_columns(const lks_bulk *bulk) {
    const lks_dim columns = bulk->shape.dims[lks_column_role(bulk)];
    return (!columns.symbol || lks_is_named(columns.symbol)) && columns.offset >= 0;
}

void lks_emit_tiled(lks_rewriter *r, const lks_bulks *all, lks_bulk_nodes sinks, lks_map *shared) {
    lks_arena *arena = r->b.arena;
    lks_bulk *bulk = lks_duplicate(arena, all->of[sinks.items[0]->id], 1, sizeof *bulk);
    if (all->keeps_bits) lks_tile_in_order(all, bulk, sinks);
    nest n = {.b = &r->b, .tile = {r, all, bulk, .made.arena = arena}, .sinks = sinks, .parts = 1};
    /* Then vectors run along the block of rows, which has a fixed size, and no product packs the columns' factors. */
    n.tile.transposed = bulk->rows > 0 && !lks_reads_matrix(arena, all, bulk);
    const bool may_skip = has_bounded_columns(bulk) && (!all->keeps_bits || lks_may_leave_out_columns(all, sinks));
    n.masking = may_skip ? lks_find_masking(arena, all, sinks) : NULL;
    divide_axes(&n);
    (all->keeps_bits ? choose_parts_in_order : choose_parts)(&n);
    for (int end = 0; end < 2 && n.masking; end++) n.seen[end] = edges_of_rows(&n, shared, end);
    lks_values totals = {0};
    for (int i = 0; i < sinks.count; i++) LKS_PUSH(arena, totals, start_total(&n, total_of(&n, i)));
    totals = run_loops(&n, totals);
    for (int i = 0; i < sinks.count; i++) {
        const lks_value *result = sinks.items[i]->results[0];
        lks_bind(r, result, finish_total(&n, total_of(&n, i), totals.items[i], &result->type));
    }
}
