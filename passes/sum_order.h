/* The order of a sum: how its terms are grouped, and how the groups are combined. Rounding depends on it, so it is
 * chosen here alone. A pass or a scheduler says how it would like to divide a sum, and divides it as the answer says.
 * Other reductions are divided as sums are.
 *
 * Two divisions come before any choice: a sum over the batch is cut where the replicas' rows end, and one over a loop's
 * trips is added up trip by trip. Exact mode makes only the second, and has the orders of passes/exact/orders.h. */
#ifndef LKS_PASSES_SUM_ORDER_H
#define LKS_PASSES_SUM_ORDER_H

#include "executable/target.h"
#include "ir/graph.h"

/* In the graph. */

/* What so many terms of f32 or f64 are added up in. */
lks_dtype lks_total_type(lks_dtype term, double terms);
/* Whether so few terms may be written out as a chain of additions. */
bool lks_may_unroll_sum(int64_t terms);
/* Whether a loop may add up a sum's parts row by row, in their own type. */
bool lks_may_sum_by_rows(int64_t rows);
/* How many rows a tile of bulk takes, which is a run of a sum over them; or 0 for all. */
int64_t lks_tile_rows(int64_t rows);
/* Into how many parts a parallel loop of so many `trips` deals the `steps` of a sum, in turn, to have more trips. The
 * parts are a second sum's terms. */
int lks_trip_parts(int64_t trips, int64_t steps);
/* What a loop adds up that product's parts in. */
lks_dtype lks_total_type_by_rows(const lks_node *dot, int64_t rows);
/* How many `items` of an axis each trip takes, if a loop sums over it in blocks. An item has so many `rows` of that
 * `width`. All of them, if there is no point in a loop. */
int64_t lks_block_length(int64_t items, double rows, double width);
/* Up to how many ids, in one list or `in_pieces`, a table's gradient is taken on the touched rows alone. A sum over
 * the table, such as its norm, then has those rows for terms, in the order of their last ids. */
int64_t lks_most_touched_rows(int64_t rows, int64_t width, bool in_pieces);
/* Into how many equal ranges `threads` cut an axis of a product's depth. Their sums are a second sum's terms. */
int lks_depth_parts(lks_dtype dtype, int64_t extent, int threads);

typedef enum lks_replica_order {
    LKS_SUM_OF_ALL_ROWS,     /* the replicas gather the factors of their parts, and make one sum over the whole batch */
    LKS_SUM_OF_PARTS,        /* they gather the parts, which are a second sum's terms, in replica order */
    LKS_SUM_BY_COMMUNICATOR, /* it all-reduces the parts, in an order of its own; half types as f32 */
} lks_replica_order;

/* `part` has so many `elements`. Its `factors` have infinitely many if they can't be gathered. */
lks_replica_order lks_order_over_replicas(const lks_target *target, const lks_value *part, double elements,
                                          double factors);

/* In a kernel. */

enum { LKS_BUSY_THREADS = 32768 }; /* enough to keep a large GPU's memory busy; chosen, not tuned */

/* What is known of a kernel's sums, which all have one order. */
typedef struct lks_sum {
    uint32_t axes;              /* a bit for each of the kernel's axes that the terms run over */
    int64_t extents[32];        /* by axis, at the capacity */
    int64_t global_extents[32]; /* the same with every replica's rows */
    double terms;
    int accumulators;
    bool sequential; /* the total is used after every term, as by `cumsum` or a scatter */
    bool widened;    /* it is a product, whose total has a wider type than its terms */
    bool of_halves;  /* its terms are made of a half type's, so a GPU's thread may add up its share in f32 */
    int run;         /* of a product, in terms */
    bool amplified;  /* it is a product whose errors later ops amplify */
    bool exact;      /* it has the one order of passes/exact/orders.h: that of a `dot`, or of a `sum` in `lanes` */
    int lanes;       /* 0 if any order gives the same bits, as for integers and extremes */
} lks_sum;

/* The terms are in row-major order. Blocks, threads, lanes and runs each divide what those before them left, and every
 * last part adds its terms one by one to 0. A count of 1, or a length of 0, divides nothing. */
typedef struct lks_sum_order {
    /* They take `unit` terms in turn, which is a tile's depth or a unit for each thread. Their sums are dealt to the
     * threads one at a time, and added up again. */
    struct {
        int count;
        int64_t unit;
    } blocks;
    /* With an axis, each takes an even share of it, in whole units. With -1, they take `unit` terms in turn. The sums
     * of each `tree` neighbours are added in pairs, the pairs in pairs and so on, and what is left in order. */
    struct {
        int count, axis, tree;
        int64_t unit;
    } threads;
    /* They take the axis's items in turn, and it becomes the last. The upper half of them is added to the lower, until
     * one is left. */
    struct {
        int count, axis;
    } lanes;
    /* Each has `length` items of the axis with all of the later axes, or with -1 `length` terms. It is summed in the
     * terms' type, and then added to the total, which may be wider. */
    struct {
        int64_t length;
        int axis;
    } runs;
    int64_t depth_block; /* if not 0, a tile pauses after so much of the first axis, which ends a run along an axis */
    int at_once;         /* if not 0, an instruction takes so many terms of the last axis, in an order of its own */
    int64_t stretch;     /* if not 0, the runs of so many terms are added up in their own type first */
    bool contracted;     /* each term is multiplied and added by one FMA, if the device has one */
} lks_sum_order;

/* One by one. */
lks_sum_order lks_sequential_order(void);

/* That of passes/exact/orders.h, less the levels that so few terms don't reach. A CPU's FMAs take it in the default
 * mode too, but there a single axis of one stretch is cut into even runs. */
lks_sum_order lks_order_of_product(const lks_sum *sum);
/* Whether exact mode leaves no choice. */
static inline bool lks_has_fixed_order(const lks_sum *sum) {
    return sum->exact && sum->lanes > 0 && sum->axes && !sum->sequential;
}

/* For a CPU's loops that would like vectors of `width` along `axis`, and then `count` threads to share an axis. */
lks_sum_order lks_order_for_lanes(const lks_sum *sum, int axis, int width);
lks_sum_order lks_order_for_threads(const lks_sum *sum, lks_sum_order order, int axis, int count);
/* For a CPU's tiles that would like that `depth_block`. A trip of theirs has `unroll` steps, which each take so many
 * `terms` of the last axis. */
lks_sum_order lks_order_for_cpu_tiles(const lks_sum *sum, int64_t depth_block, int terms, int unroll);
/* For a CPU's product of a few rows, whose factors both have their terms side by side in memory. */
lks_sum_order lks_order_for_dots(const lks_sum *sum);
/* The lanes of such dot products, and the rows that are few for any matrix. Chosen, not tuned. */
enum { LKS_DOT_LANES = 16, LKS_SKINNY_ROWS = 8 };

/* For a GPU's loops over `points` such sums. If the terms are `contiguous` in memory, one sum's threads are neighbours,
 * and would like `width` terms at once. Else neighbours have different sums. Each lane of an exact sum is a thread.
 * The loops may ask for a number of `threads`, or leave it 0. */
lks_sum_order lks_order_for_gpu_loops(const lks_sum *sum, int64_t points, bool contiguous, int width, int threads);
/* For so many `tiles` on a GPU, which hold `tile_depth` terms at once. */
lks_sum_order lks_order_for_gpu_tiles(const lks_sum *sum, double tiles, int tile_depth);
/* The same on tensor cores, whose instruction takes so many `terms`. They have no runs. */
lks_sum_order lks_order_for_tensor_cores(const lks_sum *sum, double tiles, int tile_depth, int terms);
/* For an exact product of so many `points`, which fill so many `blocks`. If those are few, each takes just one run or
 * one stretch, which changes no bit. */
lks_sum_order lks_exact_order_for_gpu(const lks_sum *sum, double blocks, double points);
/* Whether cuBLAS may take a product of that type, in an order of its own. */
bool lks_library_may_sum(const lks_sum *sum, lks_dtype dtype);

const char *lks_sum_order_text(lks_arena *arena, const lks_sum_order *order);

#endif
