#include "passes/sum_order.h"

#include "executable/cuda.h"
#include "passes/exact/orders.h"
#include "support/parts.h"
#include "support/text.h"

#include <inttypes.h>
#include <math.h>

/* These keep a sum's error from growing with its length. They are chosen, not tuned. */
enum {
    LONG_SUM = LKS_EXACT_STRETCH, /* more terms of f32 are added up in f64 */
    RUN_TERMS = 1024,             /* which a tile still adds up in f32: equal ones are then off by 1e-5 */
    RUN_UNIT = 16,      /* of even runs, which err less than full ones and a rest; it suits any unrolling and vector */
    AMPLIFIED_RUNS = 8, /* to one other, where errors are amplified up to 7 times; this takes off half */
    MOST_AMPLIFIED_ROWS = 64,    /* whose parts of such a sum are added up in f32 */
    MOST_LIBRARY_TERMS = 1 << 20 /* cuBLAS may add them all in one f32 */
};

enum { MOST_TENSOR_CORE_TERMS = 1 << 16 }; /* in one f32, which rounds once for 16 of them; chosen, not tuned */
enum { MOST_UNROLLED_TERMS = 9 };          /* enough for a window of 3 by 3; chosen, not tuned */

/* No machine is asked for its cores, so all have one order. The last two are chosen, not tuned. */
enum {
    TILE_ROWS = 32,      /* on Zen 5, 64 was no faster for attention over 128 to 4,096 tokens */
    BUSY_TRIPS = 16,     /* of a parallel loop, that keep a CPU's cores busy */
    LEAST_PART_STEPS = 4 /* that pay for clearing a part and adding it up */
};

/* Each block reads the weight twice and adds to its gradient, which so many rows make up for. */
enum { LEAST_BLOCK_ROWS = 256, LEAST_BLOCK_ELEMENTS = 1 << 17 };

/* A GPU's are chosen for a card of some 100 multiprocessors, not tuned. No card is asked, so all have one order. */
enum {
    BUSY_BLOCKS = 512,
    BUSY_TILES = 256,
    LEAST_THREAD_STEPS = 4,       /* for which a thread is added to a sum */
    LONG_THREAD_STEPS = 16,       /* beyond which blocks are added */
    LEAST_BLOCKS = 4,             /* that pay for a second launch */
    LEAST_TILE_STEPS = 16,        /* that each block of a split product is left */
    MOST_SHARED_ACCUMULATORS = 16 /* that fit a block's shared memory */
};

/* Where blocks share an exact product, one thread adds up a result's pieces, and all results' lie in the scratch. */
enum { MOST_GPU_RUNS = 2048, MOST_KEPT_RUNS = 1 << 23, MOST_KEPT_STRETCHES = 1 << 27 };

lks_dtype lks_total_type(lks_dtype term, double terms) {
    return term == LKS_F32 && terms > LONG_SUM ? LKS_F64 : term;
}

bool lks_may_unroll_sum(int64_t terms) {
    return terms <= MOST_UNROLLED_TERMS;
}

bool lks_may_sum_by_rows(int64_t rows) {
    return rows <= LONG_SUM;
}

int64_t lks_tile_rows(int64_t rows) {
    return rows >= 2LL * TILE_ROWS ? TILE_ROWS : 0;
}

int lks_trip_parts(int64_t trips, int64_t steps) {
    return (int)fmax(1, fmin(BUSY_TRIPS / fmax(1, (double)trips), (double)steps / LEAST_PART_STEPS));
}

lks_dtype lks_total_type_by_rows(const lks_node *dot, int64_t rows) {
    return dot->attrs.flag && rows > MOST_AMPLIFIED_ROWS ? LKS_F64 : dot->results[0]->type.dtype;
}

int64_t lks_block_length(int64_t items, double rows, double width) {
    const double wanted = fmax(LEAST_BLOCK_ROWS, LEAST_BLOCK_ELEMENTS / width);
    const int64_t blocks = (int64_t)fmin(fmin((double)items * rows / wanted, (double)items), LONG_SUM);
    return blocks > 1 ? lks_divide_up(items, blocks) : items;
}

/* The costs are in elements of a dense update. Chosen, not tuned. */
int64_t lks_most_touched_rows(int64_t rows, int64_t width, bool in_pieces) {
    enum { FIXED_COST = 8192, ELEMENT_COST = 8, ID_COST = 32, ID_IN_PIECE_COST = 128 };
    const int64_t spare = rows * width - FIXED_COST;
    return spare < 0 ? -1 : spare / (ELEMENT_COST * width + (in_pieces ? ID_IN_PIECE_COST : ID_COST));
}

/* A half type would be rounded in each part. */
int lks_depth_parts(lks_dtype dtype, int64_t extent, int threads) {
    return extent % threads == 0 && !lks_is_half(dtype) ? threads : 1;
}

/* For a small batch a weight's gradient is larger than its factors, and an embedding's than its rows. Up to this ratio
 * of their sizes (chosen, not tuned) the factors are gathered, and replicas that share memory then share out the one
 * sum. Distributed devices each do all of that work, and workers may have only their own sparse entries. */
static double most_factor_ratio(const lks_target *target, const lks_value *part) {
    if (!target->distributed) return 1.5;
    if (lks_made_by(part, LKS_OP_SCATTER_ADD) || lks_made_by(part, LKS_OP_ADD)) return 0.25;
    if (lks_made_by(part, LKS_OP_SPARSE_DOT_T)) return target->has_workers ? 0 : 0.25;
    return lks_made_by(part, LKS_OP_DOT) && !target->sums ? 1 : 0;
}

lks_replica_order lks_order_over_replicas(const lks_target *target, const lks_value *part, double elements,
                                          double factors) {
    const double ratio = most_factor_ratio(target, part);
    if (ratio > 0 && factors <= ratio * elements) return LKS_SUM_OF_ALL_ROWS;
    return target->sums ? LKS_SUM_BY_COMMUNICATOR : LKS_SUM_OF_PARTS;
}

lks_sum_order lks_sequential_order(void) {
    return (lks_sum_order){.blocks = {.count = 1, .unit = 1},
                           .threads = {.count = 1, .axis = -1, .tree = 1, .unit = 1},
                           .lanes = {.count = 1, .axis = -1},
                           .runs.axis = -1};
}

static bool may_divide(const lks_sum *sum, int axis) {
    return !sum->sequential && !lks_has_fixed_order(sum) && axis >= 0 && sum->axes >> axis & 1;
}

lks_sum_order lks_order_of_product(const lks_sum *sum) {
    lks_sum_order order = lks_sequential_order();
    order.contracted = true;
    const bool may_be_even = !sum->exact && !sum->widened && __builtin_popcount(sum->axes) == 1;
    if (sum->terms > sum->run)
        order.runs.length = may_be_even ? lks_even_part((int64_t)sum->terms, sum->run, RUN_UNIT) : sum->run;
    order.stretch = sum->widened ? LKS_EXACT_STRETCH : 0;
    return order;
}

lks_sum_order lks_order_for_lanes(const lks_sum *sum, int axis, int width) {
    lks_sum_order order = lks_sequential_order();
    const bool fixed = lks_has_fixed_order(sum);
    if (fixed ? sum->lanes == 1 : !may_divide(sum, axis)) return order;
    order.lanes.count = fixed ? sum->lanes : width;
    order.lanes.axis = fixed ? 31 - __builtin_clz(sum->axes) : axis;
    return order;
}

lks_sum_order lks_order_for_threads(const lks_sum *sum, lks_sum_order order, int axis, int count) {
    if (!may_divide(sum, axis)) return order;
    order.threads.count = count;
    order.threads.axis = axis;
    order.threads.unit = axis == order.lanes.axis ? order.lanes.count : 1;
    return order;
}

/* Only half types come several `terms` at once, and their own rounding dwarfs a run's. Those runs take whole axes from
 * the last on, and an even part of the first one that is too long. */
lks_sum_order lks_order_for_cpu_tiles(const lks_sum *sum, int64_t depth_block, int terms, int unroll) {
    lks_sum_order order = terms == 1 ? lks_order_of_product(sum) : lks_sequential_order();
    order.contracted = true;
    order.depth_block = depth_block;
    if (terms == 1) return order;
    order.at_once = terms;
    int64_t most = sum->amplified ? RUN_TERMS / AMPLIFIED_RUNS : RUN_TERMS, unit = (int64_t)unroll * terms;
    if (sum->terms <= (double)most && !depth_block) return order;
    for (int axis = LKS_COUNT(sum->extents); axis-- > 0;) {
        if (!(sum->axes >> axis & 1)) continue;
        const int64_t length = depth_block && axis == __builtin_ctz(sum->axes) ? depth_block : sum->extents[axis];
        order.runs.axis = axis;
        order.runs.length = lks_even_part(length, most, unit);
        if (length > most) break;
        most /= length;
        unit = 1;
    }
    return order;
}

lks_sum_order lks_order_for_dots(const lks_sum *sum) {
    if (sum->exact) return lks_order_of_product(sum);
    const int axis = __builtin_ctz(sum->axes);
    lks_sum_order order = lks_order_for_lanes(sum, axis, LKS_DOT_LANES);
    order.contracted = true;
    if (sum->global_extents[axis] > (int64_t)LKS_EXACT_RUN * LKS_DOT_LANES) order.runs.length = LKS_EXACT_RUN;
    return order;
}

static int count_gpu_threads(const lks_sum *sum, int64_t points, bool contiguous, double steps) {
    const double idle = LKS_BUSY_THREADS / fmax(1, (double)points), worth = steps / LEAST_THREAD_STEPS;
    const bool may_span_warps = sum->accumulators <= MOST_SHARED_ACCUMULATORS;
    if (contiguous)
        return lks_power_of_2(fmin(steps, fmax(fmax(worth, LKS_WARP_THREADS), idle)),
                              may_span_warps ? LKS_BLOCK_THREADS : LKS_WARP_THREADS);
    const int neighbours = lks_power_of_2((double)points, LKS_WARP_THREADS);
    return may_span_warps ? lks_power_of_2(fmin(worth, idle), LKS_BLOCK_THREADS / neighbours) : 1;
}

lks_sum_order lks_order_for_gpu_loops(const lks_sum *sum, int64_t points, bool contiguous, int width, int threads) {
    lks_sum_order order = lks_sequential_order();
    if (sum->sequential || !sum->axes) return order;
    if (lks_has_fixed_order(sum) && sum->lanes > 1) return lks_order_for_lanes(sum, -1, 0);
    order.threads.unit = contiguous ? width : 1;
    if (lks_has_fixed_order(sum)) return order;
    const double steps = sum->terms / (double)order.threads.unit;
    if (!threads || sum->accumulators > MOST_SHARED_ACCUMULATORS)
        threads = count_gpu_threads(sum, points, contiguous, steps);
    order.threads.count = threads;
    /* Those that share a warp. */
    order.threads.tree =
        lks_power_of_2(contiguous ? threads : (double)threads * LKS_WARP_THREADS / LKS_BLOCK_THREADS, LKS_WARP_THREADS);
    const int64_t busy = lks_divide_up(points * threads, LKS_BLOCK_THREADS);
    int blocks = 1;
    while (busy * blocks < BUSY_BLOCKS && blocks < BUSY_BLOCKS && steps / threads / blocks > LONG_THREAD_STEPS)
        blocks *= 2;
    order.blocks.count = blocks >= LEAST_BLOCKS ? blocks : 1;
    order.blocks.unit = threads * order.threads.unit;
    const int64_t share = (int64_t)ceil(steps / threads / order.blocks.count) * order.threads.unit;
    if (sum->of_halves && !sum->exact && sum->terms > LONG_SUM && share <= RUN_TERMS) order.runs.length = share;
    return order;
}

lks_sum_order lks_order_for_gpu_tiles(const lks_sum *sum, double tiles, int tile_depth) {
    lks_sum_order order = lks_sequential_order();
    int blocks = 1;
    while (2 * blocks * tiles <= BUSY_TILES && sum->terms / (2 * blocks) >= LEAST_TILE_STEPS * tile_depth) blocks *= 2;
    order.contracted = true;
    order.blocks.count = blocks;
    order.blocks.unit = tile_depth;
    if (sum->widened && sum->terms / blocks > RUN_TERMS) order.runs.length = RUN_TERMS;
    return order;
}

lks_sum_order lks_order_for_tensor_cores(const lks_sum *sum, double tiles, int tile_depth, int terms) {
    lks_sum_order order = lks_order_for_gpu_tiles(sum, tiles, tile_depth);
    while (sum->terms / order.blocks.count > MOST_TENSOR_CORE_TERMS) order.blocks.count *= 2;
    order.runs.length = 0;
    order.at_once = terms;
    return order;
}

lks_sum_order lks_exact_order_for_gpu(const lks_sum *sum, double blocks, double points) {
    lks_sum_order order = lks_order_of_product(sum);
    if (!order.runs.length || 2 * blocks > BUSY_TILES) return order;
    const double runs = sum->terms / (double)order.runs.length;
    const bool by_runs = !order.stretch || (runs <= MOST_GPU_RUNS && runs * points <= MOST_KEPT_RUNS);
    const int64_t unit = by_runs ? order.runs.length : order.stretch;
    const double pieces = ceil(sum->terms / (double)unit);
    if (pieces * fmax(1, points) > (by_runs ? MOST_KEPT_RUNS : MOST_KEPT_STRETCHES)) return order;
    order.blocks.count = (int)pieces;
    order.blocks.unit = unit;
    return order;
}

bool lks_library_may_sum(const lks_sum *sum, lks_dtype dtype) {
    return !sum->exact && (dtype == LKS_F64 || sum->terms <= MOST_LIBRARY_TERMS);
}

const char *lks_sum_order_text(lks_arena *arena, const lks_sum_order *order) {
    lks_text text = {.arena = arena};
    lks_append(&text, "sum order: ");
    if (order->blocks.count > 1)
        lks_append(&text, "%d blocks take %" PRId64 " in turn, ", order->blocks.count, order->blocks.unit);
    if (order->threads.axis >= 0)
        lks_append(&text, "%d threads share axis %d in units of %" PRId64 ", ", order->threads.count,
                   order->threads.axis, order->threads.unit);
    else if (order->threads.count > 1)
        lks_append(&text, "%d threads take %" PRId64 " in turn and merge in trees of %d, ", order->threads.count,
                   order->threads.unit, order->threads.tree);
    if (order->lanes.count > 1) lks_append(&text, "%d lanes along axis %d, ", order->lanes.count, order->lanes.axis);
    if (order->depth_block) lks_append(&text, "depth blocks of %" PRId64 ", ", order->depth_block);
    if (order->stretch) lks_append(&text, "stretches of %" PRId64 ", ", order->stretch);
    if (order->runs.axis >= 0)
        lks_append(&text, "runs of %" PRId64 " along axis %d, ", order->runs.length, order->runs.axis);
    else if (order->runs.length)
        lks_append(&text, "runs of %" PRId64 ", ", order->runs.length);
    if (order->at_once)
        lks_append(&text, "%d at once", order->at_once);
    else
        lks_append(&text, "one by one%s", order->contracted ? " with FMA" : "");
    return text.chars;
}
