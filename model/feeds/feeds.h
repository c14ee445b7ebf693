/* From some rows of a step's inputs to the plain tensors that its graph takes. */
#ifndef LKS_MODEL_FEEDS_FEEDS_H
#define LKS_MODEL_FEEDS_FEEDS_H

#include "data/classes.h"
#include "data/tensors.h"
#include "executable/signature.h"
#include "model/feeds/tokens.h"

/* `count` rows from `order[first]` on, or from `first` on if `order` is NULL. */
typedef struct lks_rows {
    const int64_t *order;
    int64_t first, count;
    const int64_t *shares; /* as `first_rows` in lks_call */
    int64_t before, after; /* rows of the batch that only other workers have */
} lks_rows;

/* Starts as {0}, and keeps its memory from call to call. */
typedef struct lks_feeder {
    const lks_signature *step;
    const lks_class_lists *classes;
    const void **feeds, **spread;
    struct lks_feed_state *states; /* one for each feed */
    lks_batch *batches;            /* one for each input */
    const lks_array **arrays;      /* likewise: its rows in this call, or NULL */
} lks_feeder;

lks_status lks_feeder_open(lks_feeder *feeder, const lks_signature *step, lks_vocabularies *vocabularies,
                           const lks_class_lists *classes, lks_error *err);
void lks_feeder_release(lks_feeder *feeder);

/* Fails if a text has too many tokens, or is not UTF-8. */
lks_status lks_feeder_check_tokens(lks_feeder *feeder, const lks_item *const *items, lks_error *err);
/* Fills `feeds`. `items` has each input, or NULL where it takes its default. What overlaps `outputs` is copied. */
lks_status lks_feeder_fill(lks_feeder *feeder, const lks_item *const *items, lks_rows rows, const lks_data *outputs,
                           lks_error *err);

/* Fills that one of `spread`: the feed, of this type, with the strides of the capacity. */
lks_status lks_feeder_spread(lks_feeder *feeder, int feed, const lks_type *type, const lks_sizes *sizes,
                             const lks_sizes *capacity, lks_error *err);

static inline bool lks_has_rows(const lks_input *input) {
    return input->type.rank > 0 && input->type.dims[0].symbol != LKS_FIXED;
}

#endif
