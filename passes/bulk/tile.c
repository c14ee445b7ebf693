/* Copies the ops on some bulk for one tile. */
#include "ir/casts.h"
#include "passes/bulk/bulk.h"

bool lks_overhangs(const lks_bulk *bulk) {
    const lks_dim rows = bulk->shape.dims[lks_row_role(bulk)];
    return bulk->rows > 0 && (rows.scale % bulk->rows != 0 || rows.offset % bulk->rows != 0);
}

lks_dim lks_padded_rows(const lks_bulk *bulk) {
    lks_dim rows = bulk->shape.dims[lks_row_role(bulk)];
    rows.offset = rows.symbol ? rows.offset + bulk->rows - 1 : lks_divide_up(rows.offset, bulk->rows) * bulk->rows;
    return rows;
}

static bool is_matrix(const lks_bulk *bulk, const lks_axes *roles) {
    return lks_axes_find(roles, lks_row_role(bulk)) >= 0 && lks_axes_find(roles, lks_column_role(bulk)) >= 0;
}

static bool is_random(const lks_value *value) {
    return lks_made_by(lks_made_by(value, LKS_OP_LOCAL) ? value->node->operands[0] : value, LKS_OP_UNIFORM);
}

/* Whether each tile computes its part of x. Besides the bulk, that is what would be as large if it were stored, such as
 * a mask, and the casts that a product makes as it reads. */
static bool is_computed(const lks_bulks *all, const lks_bulk *bulk, lks_aligned x) {
    const lks_node *node = x.value->node;
    if (!node || node->op == LKS_OP_CHECK) return false;
    if (lks_bulk_of(all, x.value) || node->op == LKS_OP_BROADCAST || lks_is_widening(x.value)) return true;
    if (node->op == LKS_OP_RESHAPE) return is_matrix(bulk, &x.roles) && lks_only_nests(node);
    return lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE &&
           (lks_same_shape(&x.value->type, &bulk->shape) ||
            (is_matrix(bulk, &x.roles) && lks_op_is(node->op, LKS_TRAIT_CHEAP)));
}

static bool reads_matrix(const lks_bulks *all, const lks_bulk *bulk, lks_aligned x, lks_map *seen) {
    if (!is_matrix(bulk, &x.roles) || lks_map_get(seen, &x.value->id, sizeof x.value->id)) return false;
    lks_map_put(seen, &x.value->id, sizeof x.value->id, seen);
    if (!is_computed(all, bulk, x)) return !is_random(x.value) && !lks_made_by(x.value, LKS_OP_IOTA);
    for (int k = 0; k < x.value->node->operand_count; k++)
        if (reads_matrix(all, bulk, lks_align_operand(all, x, k), seen)) return true;
    return false;
}

bool lks_reads_matrix(lks_arena *arena, const lks_bulks *all, const lks_bulk *bulk) {
    lks_map seen = {.arena = arena};
    for (int i = 0; i < bulk->members.count; i++)
        if (reads_matrix(all, bulk, lks_align(bulk, bulk->members.items[i]->results[0]), &seen)) return true;
    return false;
}

/* Where the tile keeps each axis. It is its own inverse. */
static lks_axes order_of(const lks_tile *t, const lks_axes *roles) {
    lks_axes order = lks_axis_range(0, roles->count);
    const int row = lks_axes_find(roles, lks_row_role(t->bulk)),
              column = lks_axes_find(roles, lks_column_role(t->bulk));
    if (t->transposed && row >= 0 && column > row) order.at[row] = column, order.at[column] = row;
    return order;
}

static bool is_cut(const lks_tile *t, int role) {
    return role >= 0 && t->starts[role];
}

static lks_type type_of(const lks_tile *t, lks_aligned x) {
    const lks_axes order = order_of(t, &x.roles);
    lks_type type = x.value->type;
    for (int i = 0; i < type.rank; i++)
        type.dims[order.at[i]] = is_cut(t, x.roles.at[i]) ? t->sizes[x.roles.at[i]] : x.value->type.dims[i];
    return type;
}

/* The `copy` keeps a product, or several kernels, from having all of the padded tensor stored. */
lks_value *lks_cut(const lks_tile *t, lks_value *x, const lks_axes *roles) {
    lks_builder *b = &t->r->b;
    bool padded = false;
    for (int axis = 0; axis < roles->count; axis++) {
        const int role = roles->at[axis];
        if (!is_cut(t, role)) continue;
        if (role == lks_row_role(t->bulk) && lks_overhangs(t->bulk)) {
            x = lks_pad(b, x, 0, axis, lks_fixed(0), lks_padded_rows(t->bulk), 1);
            padded = true;
        }
        x = lks_emit(b, LKS_OP_DYNAMIC_SLICE, x, t->starts[role], NULL,
                     &(lks_attrs){.axis = axis, .size = t->sizes[role]});
    }
    x = lks_transpose(b, x, order_of(t, roles));
    return padded ? lks_unary(b, LKS_OP_COPY, x) : x;
}

/* Each number follows from its place, so only the tile's are drawn. */
static lks_value *draw(const lks_tile *t, const lks_value *old) {
    const lks_node *node = old->node;
    lks_value **operands = lks_mapped_operands(t->r, node);
    if (node->op == LKS_OP_LOCAL) operands[0] = draw(t, node->operands[0]);
    return lks_emit_node(&t->r->b, node->op, operands, node->operand_count, &node->attrs)->results[0];
}

/* The labels or places of an operand's axes, after both it and the result have been reordered. */
static lks_axes reordered(const lks_axes *labels, const lks_axes *operand, const lks_axes *result) {
    lks_axes moved = *labels;
    for (int i = 0; i < moved.count; i++)
        moved.at[operand->at[i]] = labels->at[i] < result->count ? result->at[labels->at[i]] : labels->at[i];
    return moved;
}

static lks_value *apply(const lks_tile *t, lks_aligned x, lks_axes to, lks_value *const *operands) {
    const lks_node *node = x.value->node;
    const lks_aligned first = lks_align_operand(t->all, x, 0),
                      last = lks_align_operand(t->all, x, node->operand_count - 1);
    const lks_axes from = order_of(t, &first.roles), other = order_of(t, &last.roles);
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_TYPE)) attrs.type = type_of(t, x);
    if (node->op == LKS_OP_BROADCAST || node->op == LKS_OP_DOT) attrs.axes = reordered(&attrs.axes, &from, &to);
    if (node->op == LKS_OP_DOT) attrs.other_axes = reordered(&attrs.other_axes, &other, &to);
    if (lks_ops[node->op].op_class == LKS_CLASS_REDUCTION) {
        attrs.axes.count = 0;
        for (int i = 0; i < from.count; i++)
            if (lks_axes_find(&node->attrs.axes, from.at[i]) >= 0) attrs.axes.at[attrs.axes.count++] = i;
    }
    t->r->b.where = node->where;
    return lks_emit_node(&t->r->b, node->op, operands, node->operand_count, &attrs)->results[0];
}

/* Whether x has a vector for each row or column, as a product's factor does. */
static bool holds_vectors(lks_aligned x) {
    for (int i = 0; i < x.roles.count; i++)
        if (x.roles.at[i] < 0 && !lks_dim_is(x.value->type.dims[i], 1)) return true;
    return false;
}

/* Whether the tiles of a trip differ only in which columns of x they read. */
static bool is_shared_in_trip(const lks_tile *trip, lks_aligned x) {
    for (int i = 0; i < x.roles.count; i++)
        if (x.roles.at[i] >= 0 && trip->sizes[x.roles.at[i]].offset > 0 && !is_cut(trip, x.roles.at[i])) return false;
    return lks_has_role(x, lks_column_role(trip->bulk));
}

static lks_value *cut_from_trip(const lks_tile *t, lks_aligned x) {
    lks_builder *b = &t->r->b;
    lks_block *own = b->block;
    b->block = t->trip->block;
    lks_value *all = lks_tile_of(t->trip, x);
    b->block = own;
    for (int i = 0; i < x.roles.count; i++)
        if (x.roles.at[i] != lks_column_role(t->bulk)) x.roles.at[i] = -1;
    return lks_cut(t, all, &x.roles);
}

/* A head's vectors often lie far apart. A copy fetches them faster than a product would, and they then fit the cache.
 */
static lks_value *read(const lks_tile *t, lks_aligned x) {
    const bool is_factor = t->bulk->rows > 0 && holds_vectors(x);
    const bool is_shared = is_factor && is_shared_in_trip(t->trip ? t->trip : t, x);
    if (is_shared && t->trip) return cut_from_trip(t, x);
    lks_value *part = lks_cut(t, lks_mapped(t->r, x.value), &x.roles);
    const bool copies = is_shared || (is_factor && !lks_has_role(x, lks_column_role(t->bulk)));
    return copies && !lks_made_by(part, LKS_OP_COPY) ? lks_unary(&t->r->b, LKS_OP_COPY, part) : part;
}

static lks_value *make(lks_tile *t, lks_aligned x) {
    if (is_random(x.value)) return lks_unary(&t->r->b, LKS_OP_COPY, lks_cut(t, draw(t, x.value), &x.roles));
    if (!is_computed(t->all, t->bulk, x)) return read(t, x);
    lks_value *operands[3] = {NULL};
    for (int k = 0; k < x.value->node->operand_count; k++)
        operands[k] = lks_tile_of(t, lks_align_operand(t->all, x, k));
    return apply(t, x, order_of(t, &x.roles), operands);
}

lks_value *lks_tile_of(lks_tile *t, lks_aligned x) {
    int key[1 + LKS_MAX_RANK] = {x.value->id};
    for (int i = 0; i < x.roles.count; i++) key[1 + i] = x.roles.at[i];
    if (!lks_map_get(&t->made, key, sizeof key)) lks_map_put(&t->made, key, sizeof key, make(t, x));
    return lks_map_get(&t->made, key, sizeof key);
}

static lks_value *clear_overhang(lks_tile *t, lks_aligned x) {
    lks_builder *b = &t->r->b;
    const int row = lks_row_role(t->bulk);
    lks_value *part = lks_tile_of(t, x);
    lks_value *left = lks_binary(b, LKS_OP_SUB, lks_size(b, t->bulk->shape.dims[row], LKS_I32), t->starts[row]);
    lks_value *places =
        lks_iota(b, lks_with_dtype(part->type, LKS_I32), order_of(t, &x.roles).at[lks_axes_find(&x.roles, row)]);
    return lks_where(b, lks_binary(b, LKS_OP_LT, places, left), part, lks_number(b, part->type.dtype, 0));
}

/* A half type is left so, as the product reads it from memory and widens it. */
lks_values lks_prepare_sink(lks_tile *t, const lks_node *sink) {
    const lks_aligned sum = lks_align_sink(t->all, sink);
    const bool adds_overhang = lks_overhangs(t->bulk) && !lks_has_role(sum, lks_row_role(t->bulk));
    lks_values operands = {0};
    for (int k = 0; k < sink->operand_count; k++) {
        lks_aligned x = lks_align_operand(t->all, sum, k);
        if (lks_is_widening(x.value)) x = lks_align_operand(t->all, x, 0);
        lks_value *part = adds_overhang ? clear_overhang(t, x) : lks_tile_of(t, x);
        LKS_PUSH(t->r->b.arena, operands, part);
    }
    return operands;
}

/* Vectors should not run along the columns of a transposed tile. */
lks_axes lks_order_of_sum(const lks_tile *t, const lks_node *sink) {
    const lks_axes roles = lks_align_sink(t->all, sink).roles;
    lks_axes order = order_of(t, &roles);
    const int last = roles.count - 1;
    if (t->transposed && sink->op == LKS_OP_DOT && last > 0 && roles.at[last] == lks_column_role(t->bulk) &&
        roles.at[last - 1] < 0 && order.at[last] == last)
        order.at[last] = last - 1, order.at[last - 1] = last;
    return order;
}

lks_value *lks_sum_tile(const lks_tile *t, const lks_node *sink, lks_values operands) {
    lks_builder *b = &t->r->b;
    const lks_aligned sum = lks_align_sink(t->all, sink);
    lks_value *wide[2] = {NULL};
    for (int k = 0; k < sink->operand_count; k++) wide[k] = lks_widen(b, operands.items[k]);
    return apply(t, sum, lks_order_of_sum(t, sink), wide);
}
