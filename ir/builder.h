/* Appends typed nodes to a graph. Every call checks its operands, and raises at `where` if they don't fit. */
#ifndef LKS_IR_BUILDER_H
#define LKS_IR_BUILDER_H

#include "ir/graph.h"

typedef struct lks_builder {
    lks_arena *arena;
    lks_graph *graph;
    lks_block *block;          /* where nodes go; may be pointed at any block that is still open */
    const lks_location *where; /* carried onto new nodes */
} lks_builder;

/* A builder at the start of a new, empty graph. */
lks_builder lks_new_graph(lks_module *module);

/* Blocks: begin one, add its parameters, nodes and yields, end it, then hand it to lks_emit_control. */
lks_block *lks_begin_block(lks_builder *b);
lks_value *lks_param(lks_builder *b, lks_type type);
void lks_yield(lks_builder *b, lks_value *value);
void lks_end_block(lks_builder *b);

/* `attrs` may be NULL. */
lks_node *lks_emit_node(lks_builder *b, lks_op op, lks_value *const *operands, int count, const lks_attrs *attrs);
lks_node *lks_emit_control(lks_builder *b, lks_op op, lks_value *const *operands, int count, lks_block *first,
                           lks_block *second);
/* With the op and the attributes of `like`. */
lks_node *lks_emit_control_like(lks_builder *b, const lks_node *like, lks_value *const *operands, int count,
                                lks_block *const blocks[2]);
/* The first result of a node with up to three operands; unused ones are NULL. */
lks_value *lks_emit(lks_builder *b, lks_op op, lks_value *x, lks_value *y, lks_value *z, const lks_attrs *attrs);

/* Shorthands. Those that would change nothing give back their operand. */
lks_value *lks_constant(lks_builder *b, lks_type type, const void *data); /* copies the data */
lks_value *lks_number(lks_builder *b, lks_dtype dtype, double number);
lks_value *lks_integer(lks_builder *b, lks_dtype dtype, int64_t number);
lks_value *lks_full(lks_builder *b, lks_type type, double number);
lks_value *lks_empty(lks_builder *b, lks_type type);
lks_value *lks_iota(lks_builder *b, lks_type type, int axis);
lks_value *lks_size(lks_builder *b, lks_dim dim, lks_dtype dtype);
/* How many elements the `axes` of `type` span, as a scalar. */
lks_value *lks_count(lks_builder *b, const lks_type *type, lks_axes axes, lks_dtype dtype);

lks_value *lks_unary(lks_builder *b, lks_op op, lks_value *x);
/* In these three, a scalar operand is broadcast to the others' shape. */
lks_value *lks_binary(lks_builder *b, lks_op op, lks_value *x, lks_value *y);
lks_value *lks_with_number(lks_builder *b, lks_op op, lks_value *x, double y);
lks_value *lks_where(lks_builder *b, lks_value *condition, lks_value *x, lks_value *y);
lks_value *lks_cast(lks_builder *b, lks_value *x, lks_dtype dtype);
/* A half type as f32. The entries of a sparse matrix stay as they are, since no kernel can loop over them alone. */
lks_value *lks_widen(lks_builder *b, lks_value *x);

/* These take the shape from `shape` and the element type from `x`. */
lks_value *lks_broadcast(lks_builder *b, lks_value *x, lks_type shape, lks_axes kept);
lks_value *lks_splat(lks_builder *b, lks_value *scalar, lks_type shape);
lks_value *lks_reshape(lks_builder *b, lks_value *x, lks_type shape);

lks_value *lks_transpose(lks_builder *b, lks_value *x, lks_axes order);
lks_value *lks_move_axis(lks_builder *b, lks_value *x, int from, int to);
lks_value *lks_slice(lks_builder *b, lks_value *x, int axis, lks_dim start, lks_dim size, int64_t step);
lks_value *lks_pad(lks_builder *b, lks_value *x, double fill, int axis, lks_dim start, lks_dim size, int64_t step);
/* x at one run-time index of `axis`, without that axis; and a copy of x with that slice replaced. */
lks_value *lks_index(lks_builder *b, lks_value *x, int axis, lks_value *index);
lks_value *lks_update_index(lks_builder *b, lks_value *x, int axis, lks_value *index, lks_value *slice);
lks_value *lks_take_rows(lks_builder *b, lks_value *table, lks_value *ids);
/* For each of ids[n], which are below `end`, the position of the last that is equal to it. It takes no sort. */
lks_value *lks_last_occurrences(lks_builder *b, lks_value *ids, lks_dim end);
lks_value *lks_reduce(lks_builder *b, lks_op op, lks_value *x, lks_axes axes);
lks_value *lks_dot(lks_builder *b, lks_value *x, lks_axes x_labels, lks_value *y, lks_axes y_labels, int rank);

#endif
