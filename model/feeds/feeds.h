/* From some rows of a step's inputs to the plain tensors that its graph takes. */
#ifndef LKS_MODEL_FEEDS_FEEDS_H
#define LKS_MODEL_FEEDS_FEEDS_H

#include "data/classes.h"
#include "data/tensors.h"
#include "executable/call.h"
#include "executable/signature.h"
#include "model/feeds/tokens.h"

/* `count` rows from `order[first]` on, or from `first` on if `order` is NULL. */
typedef struct lks_rows {
    const int64_t *order;
    int64_t first, count;
    const int64_t *shares; /* as `first_rows` in lks_call */
    int64_t before, after; /* rows of the batch that only other workers have */
    lks_next_call *next;   /* these two as in lks_call */
    bool was_announced;
} lks_rows;

/* Starts as {0}, and keeps its memory from call to call. */
typedef struct lks_feeder {
    const lks_signature *step;
    const lks_class_lists *classes;
    const void **feeds, **spread;
    bool *as_bytes;                /* as in lks_call */
    struct lks_feed_state *states; /* one for each feed */
    lks_batch *batches;            /* one for each input */
    const lks_array **arrays;      /* likewise: its rows in this call, or NULL */
} lks_feeder;

lks_status lks_feeder_open(lks_feeder *feeder, const lks_signature *step, lks_vocabularies *vocabularies,
                           const lks_class_lists *classes, lks_error *err);
void lks_feeder_release(lks_feeder *feeder);

/* Fails if a text has too many tokens, or is not UTF-8. */
lks_status lks_feeder_check_tokens(lks_feeder *feeder, const lks_item *const *items, lks_error *err);
/* Fills `feeds`. `items` has each input, or NULL where it takes its default. What overlaps `outputs` is copied. Large
 * arrays of u8 stay so if the step `takes_bytes`. */
lks_status lks_feeder_fill(lks_feeder *feeder, const lks_item *const *items, lks_rows rows, const lks_data *outputs,
                           bool takes_bytes, lks_error *err);
/* The type in which so many rows of an input's array are best gathered. */
lks_dtype lks_gathered_type(const lks_signature *step, int input, const lks_array *array, int64_t rows,
                            bool takes_bytes);
/* Of gathered `items`, the feeds with rows that will be used where they lie; NULL for the others. */
void lks_preview_feeds(const lks_signature *step, const lks_item *const *items, bool takes_bytes, const void **feeds,
                       bool *as_bytes);

/* Fills that one of `spread`: the feed, of this type, with the strides of the capacity. */
lks_status lks_feeder_spread(lks_feeder *feeder, int feed, const lks_type *type, const lks_sizes *sizes,
                             const lks_sizes *capacity, lks_error *err);

static inline bool lks_has_rows(const lks_input *input) {
    return input->type.rank > 0 && input->type.dims[0].symbol != LKS_FIXED;
}

#endif
