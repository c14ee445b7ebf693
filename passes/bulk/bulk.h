/* A product can be far larger than its factors, as attention's scores are. If it only passes through row-wise ops into
 * products that are small again, it is *bulk*, and is never stored whole: a parallel loop computes those small products
 * a tile at a time, in cache. Where it is wanted again much later, as by a gradient, another loop computes it again.
 *
 * A tile has one place on the leading axes, and perhaps only a block of the rows. If a mask hides some columns from all
 * of those rows, the tile leaves them out. find.c finds bulk and chooses its tiles, mask.c proves that hidden columns
 * add nothing, tile.c copies the ops for one tile, loops.c writes the loops, and slice_bulk.c puts them in their
 * places. In exact mode keep_order.c allows only the tiles that change no bit, and settle_bulk.c sees to it that
 * those are small. */
#ifndef LKS_PASSES_BULK_BULK_H
#define LKS_PASSES_BULK_BULK_H

#include "ir/rewrite.h"
#include "passes/passes.h"
#include "support/map.h"

typedef LKS_LIST(const lks_node *) lks_bulk_nodes;

/* Connected ops on bulk, and the sums that take it. */
typedef struct lks_bulk {
    struct lks_bulk *merged;
    lks_type shape; /* of its largest value. The last two axes are its rows and columns */
    int axes;       /* how many leading axes, not counting those of 1, all its values have; 0 if it is stored whole */
    bool grows;     /* it is several times as large as what it comes from */
    bool by_rows;   /* each value has that shape, or is one number for each row */
    lks_bulk_nodes members, sinks;
    const lks_node *mask; /* the first `where` that puts something in the place of some of it, or NULL */
    int cut;              /* a tile has one place on so many leading axes */
    int64_t rows;         /* and so many rows; or with 0, all */
} lks_bulk;

typedef struct lks_bulks {
    lks_bulk **of; /* by node id: for members and sinks */
    bool *is_sink; /* by node id */
    lks_sizes sizes;
    bool any, keeps_bits;
} lks_bulks;

lks_bulks lks_find_bulk(const lks_graph *graph, const lks_pass_options *options);

/* Adds to the ops that replicas do together, by node id: see lks_find_common_ops. `others` may be NULL. */
const bool *lks_add_common_bulk(const lks_graph *graph, const lks_pass_options *options, const bool *others);

static inline int lks_row_role(const lks_bulk *bulk) {
    return bulk->shape.rank - 2;
}
static inline int lks_column_role(const lks_bulk *bulk) {
    return bulk->shape.rank - 1;
}
/* NULL if the value is stored whole. */
static inline const lks_bulk *lks_bulk_of(const lks_bulks *all, const lks_value *value) {
    return value->node && !all->is_sink[value->node->id] ? all->of[value->node->id] : NULL;
}

/* A value, and for each of its axes its *role*: the axis of the bulk that it runs along, or -1. */
typedef struct lks_aligned {
    const lks_value *value;
    lks_axes roles;
} lks_aligned;

static inline bool lks_has_role(lks_aligned x, int role) {
    return lks_axes_find(&x.roles, role) >= 0;
}
/* For a value that is a member, or has the bulk's shape. */
lks_aligned lks_align(const lks_bulk *bulk, const lks_value *value);
lks_aligned lks_align_sink(const lks_bulks *all, const lks_node *sink);
/* Whether it only adds or drops axes of 1 before the last two. */
bool lks_only_nests(const lks_node *reshape);
/* An operand of the node that makes `x`, which is a member, a sink, or an op that a tile computes. */
lks_aligned lks_align_operand(const lks_bulks *all, lks_aligned x, int position);
/* What `x` is a broadcast of, or `x`. */
lks_aligned lks_before_broadcast(const lks_bulks *all, lks_aligned x);

/* How tiles divide a sink's terms. */
typedef enum lks_sum_division {
    LKS_SUM_IN_ONE_TILE,
    LKS_SUM_BY_TERMS, /* a tile has one term of a `sum` */
    LKS_SUM_BY_RUNS,  /* a tile has one run of a product, if it has so many rows */
    LKS_SUM_REORDERED
} lks_sum_division;

/* The roles of a sink's summed axes that are not 1. An axis that no tile cuts may have -1. */
lks_axes lks_summed_roles(const lks_bulks *all, const lks_node *sink);
/* A `tiling` is a copy of a bulk, whose `cut` and `rows` are those of one loop. */
lks_sum_division lks_divide_sum(const lks_bulks *all, const lks_bulk *tiling, const lks_node *sink);
bool lks_divides_any_sum(const lks_bulks *all, const lks_bulk *tiling, lks_bulk_nodes sinks, lks_sum_division how);
static inline bool lks_is_one_stretch(const lks_bulk *bulk) {
    return bulk->shape.dtype == LKS_F64;
}
/* Enlarges the tiles until they keep the order of these sinks. False if that leaves only one tile. */
bool lks_tile_in_order(const lks_bulks *all, lks_bulk *tiling, lks_bulk_nodes sinks);
/* Whether the terms that remain would keep their lanes and runs, if they began at the column that the next gives. */
bool lks_may_leave_out_columns(const lks_bulks *all, lks_bulk_nodes sinks);
lks_value *lks_first_column_in_order(lks_builder *b, lks_value *first, lks_value *end);

typedef enum lks_premise_kind { LKS_IS_FINITE, LKS_IS_DIVISOR, LKS_IS_LOWEST } lks_premise_kind;

/* In exact mode a premise asks for more: that x, or a divisor's inverse, is at most this large. */
enum { LKS_MOST_PREMISED = 1 << 24 };

/* That all of x is finite; is neither 0 nor NaN; or is -inf. */
typedef struct lks_premise {
    lks_premise_kind kind;
    lks_aligned x;
} lks_premise;

/* Where `condition` equals `hides` in all of a tile's rows, a column adds nothing to any sum, given the premises. */
typedef struct lks_masking {
    lks_aligned condition;
    bool hides;
    LKS_LIST(lks_premise) premises;
} lks_masking;

/* NULL if that can't be shown for these sinks. */
const lks_masking *lks_find_masking(lks_arena *arena, const lks_bulks *all, lks_bulk_nodes sinks);

typedef struct lks_tile {
    lks_rewriter *r;
    const lks_bulks *all;
    const lks_bulk *bulk;
    lks_value *starts[LKS_MAX_RANK]; /* by role; NULL for an axis that it has whole */
    lks_dim sizes[LKS_MAX_RANK];
    bool transposed; /* what has rows and columns is kept with its columns first */
    lks_map made;
    /* All the tiles of one trip of the parallel loop, and its body. What they share is copied there. */
    struct lks_tile *trip;
    lks_block *block;
} lks_tile;

/* Whether the last block of rows may reach past the end. Such rows are read as zeros, and are left out of sums. */
bool lks_overhangs(const lks_bulk *bulk);
lks_dim lks_padded_rows(const lks_bulk *bulk);
/* Whether a tile reads anything from memory that has both rows and columns, as a bias does. */
bool lks_reads_matrix(lks_arena *arena, const lks_bulks *all, const lks_bulk *bulk);
/* The tile's part of a value of the new graph, and of one of the old. */
lks_value *lks_cut(const lks_tile *t, lks_value *x, const lks_axes *roles);
lks_value *lks_tile_of(lks_tile *t, lks_aligned x);
/* Where the tile keeps each axis of a sink's result. It is its own inverse. */
lks_axes lks_order_of_sum(const lks_tile *t, const lks_node *sink);
/* Computes what a sink takes from the tile; and then the tile's part of its sum, in f32 if that is a half type. */
lks_values lks_prepare_sink(lks_tile *t, const lks_node *sink);
lks_value *lks_sum_tile(const lks_tile *t, const lks_node *sink, lks_values operands);

/* Computes these sinks of one bulk, and binds their results. `shared` keeps what the loops of several may use. */
void lks_emit_tiled(lks_rewriter *r, const lks_bulks *all, lks_bulk_nodes sinks, lks_map *shared);

#endif
