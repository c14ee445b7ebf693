/* The passes, and the pipeline that runs them. A pass leaves its input as it was, and gives a new graph, or that same
 * one if it has nothing to do. */
#ifndef LKS_PASSES_PASSES_H
#define LKS_PASSES_PASSES_H

#include "executable/target.h"
#include "ir/graph.h"
#include "passes/exact/orders.h"

typedef struct lks_pass_options {
    bool optimize;         /* false for the interpreter: only the passes that give the program its meaning run */
    bool fuse;             /* false: one op a kernel */
    lks_dtype precision;   /* LKS_F32, or the half type of mixed precision */
    int64_t capacity;      /* the batch size to tune for; the result is right for any */
    lks_named_sizes named; /* likewise */
    lks_target target;
    /* Set by the pipeline: it is exact mode, and past `fix_orders`. Code that runs only there may as well ask whether
     * the module is `exact`. */
    bool keeps_bits;
    /* Whether the target has a kernel for this composite node, or for this gradient of one. NULL if it has none. */
    bool (*takes_composite)(const lks_target *target, const lks_node *node);
    /* For debugging, by the names of pipeline.h. Either may be NULL. */
    const char *const *skipped; /* ends with NULL */
    const char *last_pass;      /* none runs after it */
} lks_pass_options;

/* The sizes on the first replica at the capacity. */
static inline lks_sizes lks_tuning_sizes(const lks_graph *graph, const lks_pass_options *options) {
    const int64_t rows = lks_row_count(options->capacity, graph->module->replicas, 0);
    const lks_sizes sizes = {.of = {[LKS_BATCH] = options->capacity, [LKS_LOCAL_BATCH] = rows, [LKS_TRIPS] = 1}};
    return lks_with_named(sizes, &options->named);
}

/* The same with every replica's rows. */
static inline lks_sizes lks_global_sizes(const lks_pass_options *options) {
    lks_sizes sizes = lks_with_named(lks_batch_sizes(options->capacity), &options->named);
    sizes.of[LKS_TRIPS] = 1;
    return sizes;
}

/* Those by which a pass may choose between forms that round differently. */
static inline lks_sizes lks_rounding_sizes(const lks_graph *graph, const lks_pass_options *options) {
    return graph->module->exact ? lks_nominal_sizes() : lks_global_sizes(options);
}

/* Whether it needs no collectives. */
static inline bool lks_is_alone(const lks_graph *graph, const lks_pass_options *options) {
    return graph->module->replicas == 1 && !options->target.lone_rank;
}

typedef lks_graph *lks_pass_fn(const lks_graph *graph, const lks_pass_options *options);

/* A copy of the step, taken on to `stage` and verified after every pass, with its placements set. A step that is past
 * `stage` stays where it is. Raises LKS_INVALID if the model is at fault, and LKS_INTERNAL if a pass is. */
lks_step *lks_run_passes(const lks_step *step, lks_stage stage, const lks_pass_options *options);

/* Whether `inline_composites` would inline any. */
bool lks_holds_declined_composite(const lks_graph *graph, const lks_pass_options *options);
/* Takes a fused step back to LKS_STAGE_REPLICATED. */
void lks_dissolve_fusions(lks_step *step);
/* For devices that share no memory: moves the step's checks to its `checks`. */
void lks_defer_checks(lks_step *step, const lks_pass_options *options);

/* To LKS_STAGE_IR. */
lks_pass_fn lks_pass_check_placement; /* the drift and deadlock errors; changes nothing */
lks_pass_fn lks_pass_outline;         /* makes the composite nodes */
lks_pass_fn lks_pass_unflatten;       /* an axis of batch * T becomes two */
lks_pass_fn lks_pass_variables;       /* loads first, stores last, and pure code between */
lks_pass_fn lks_pass_sink_transposes; /* channels-first images stay channels-last between their layers */
lks_pass_fn lks_pass_precision;       /* mixed precision */
lks_pass_fn lks_pass_vary;            /* makes every step from mirrored or sharded to per-replica explicit */
lks_pass_fn lks_pass_differentiate;
lks_pass_fn lks_pass_remove_dead;
lks_pass_fn lks_pass_check_gradients; /* the deadlock errors again, for the collectives that gradients add */
lks_pass_fn lks_pass_excess_precision;
lks_pass_fn lks_pass_simplify; /* valid before and after replication; leaves no dead code */

/* To LKS_STAGE_REPLICATED. */
lks_pass_fn lks_pass_widen_sums;       /* half types add up over the replicas in f32 */
lks_pass_fn lks_pass_one_hot_products; /* become lookups */
lks_pass_fn lks_pass_partial_sorts;    /* only the ranks that are used get sorted */
lks_pass_fn lks_pass_settle_sparse;    /* in exact mode: what `sparse_updates` would round in its own way */
lks_pass_fn lks_pass_settle_bulk;      /* in exact mode: the order of the sums that `slice_bulk` divides */
lks_pass_fn lks_pass_fix_orders;       /* of the sums, in exact mode */
lks_pass_fn lks_pass_replicate;
lks_pass_fn lks_pass_combine;     /* merges independent collectives of one kind */
lks_pass_fn lks_pass_chunk_loops; /* so that a long `for` can be cancelled */

/* To LKS_STAGE_FUSED. */
lks_pass_fn lks_pass_skip_guards;
lks_pass_fn lks_pass_tile_attention;    /* for GPUs */
lks_pass_fn lks_pass_inline_composites; /* those that the target does not take */
lks_pass_fn lks_pass_sum_rows;          /* in exact mode, a weight's gradient row by row */
lks_pass_fn lks_pass_filters_first;     /* the gradients of filters that are stored that way */
lks_pass_fn lks_pass_winograd;          /* convolutions of 3 by 3 with fewer multiplications */
lks_pass_fn lks_pass_align_products;    /* so that tensor cores can read their rows */
lks_pass_fn lks_pass_expand;            /* batch norm, convolution and half arithmetic become plainer ops */
lks_pass_fn lks_pass_widen_scatters;    /* many additions to one place in memory are made in f64 */
lks_pass_fn lks_pass_gather;            /* in shared memory every collective is an all-gather */
lks_pass_fn lks_pass_sparse_updates;    /* an update costs the rows that its gradient touches */
lks_pass_fn lks_pass_share_products;
lks_pass_fn lks_pass_split_results; /* in exact mode, of the products that distributed replicas would each make */
lks_pass_fn lks_pass_block_rows;    /* an output layer's logits are never stored whole */
lks_pass_fn lks_pass_slice_bulk;
lks_pass_fn lks_pass_follow_first;
lks_pass_fn lks_pass_bucket;
lks_pass_fn lks_pass_update_early;
lks_pass_fn lks_pass_pair_trips;
lks_pass_fn lks_pass_pack_weights;
lks_pass_fn lks_pass_widen_products;  /* so that a library can add to them, or store them as f32 */
lks_pass_fn lks_pass_turn_filters;    /* into the layout of the library that convolves */
lks_pass_fn lks_pass_settle_nans;     /* so that they have the same bits on every device, in exact mode */
lks_pass_fn lks_pass_allow_estimates; /* by a GPU's special function unit */
lks_pass_fn lks_pass_fuse;
lks_pass_fn lks_pass_slice_rows;

#endif
