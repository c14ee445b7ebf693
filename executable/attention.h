/* Attention, or its gradient, by its sizes and by where its tensors lie in a command's operands. */
#ifndef LKS_EXECUTABLE_ATTENTION_H
#define LKS_EXECUTABLE_ATTENTION_H

#include "support/type.h"

typedef enum lks_attention_role {
    LKS_ATTENTION_Q,
    LKS_ATTENTION_K,
    LKS_ATTENTION_V,
    LKS_ATTENTION_Y,
    LKS_ATTENTION_DY,
    LKS_ATTENTION_DQ,
    LKS_ATTENTION_DK,
    LKS_ATTENTION_DV,
    /* For each query, in f32: its largest score, and the logarithm of the sum of the powers of its scores less that.
     * A plain attention has only the sum of those two, as cuDNN does. */
    LKS_ATTENTION_STATS,
    LKS_ATTENTION_MASK,
    LKS_ATTENTION_BIAS,
    LKS_ATTENTION_DBIAS,
    /* Scalars. */
    LKS_ATTENTION_KEY,
    LKS_ATTENTION_TICK,
    LKS_ATTENTION_SCALE,
    LKS_ATTENTION_DROPOUT,
    LKS_ATTENTION_ROLES
} lks_attention_role;

/* A tensor [batch, head, row, column]. A stride of 0 broadcasts. */
typedef struct lks_attention_view {
    int buffer;                               /* -1 if there is no such tensor */
    int64_t offset, batch, head, row, column; /* in elements */
} lks_attention_view;

typedef struct lks_attention {
    lks_dtype dtype;
    lks_dim batch, queries, keys;
    int64_t heads, groups;      /* of queries, and of keys and values */
    int64_t depth, value_depth; /* of a head */
    double scale, dropout;      /* unless they are tensors */
    bool causal, guarded;
    bool plain;              /* of a half type, and without a mask, a bias, guards or dropout */
    int64_t workspace_bytes; /* of the scratch, for cuDNN */
    lks_attention_view views[LKS_ATTENTION_ROLES];
} lks_attention;

static inline bool lks_attention_has(const lks_attention *attention, lks_attention_role role) {
    return attention->views[role].buffer >= 0;
}

/* These two take the roles before LKS_ATTENTION_STATS. */
static inline bool lks_is_of_keys(lks_attention_role role) {
    return role == LKS_ATTENTION_K || role == LKS_ATTENTION_V || role == LKS_ATTENTION_DK || role == LKS_ATTENTION_DV;
}
static inline int64_t lks_depth_of(const lks_attention *attention, lks_attention_role role) {
    const bool is_compared = role <= LKS_ATTENTION_K || role == LKS_ATTENTION_DQ || role == LKS_ATTENTION_DK;
    return is_compared ? attention->depth : attention->value_depth;
}

/* How many scores it has, without those that `causal` hides. */
static inline double lks_attention_scores(const lks_attention *attention, const lks_sizes *sizes) {
    const double queries = (double)lks_dim_size(attention->queries, sizes);
    const double keys = (double)lks_dim_size(attention->keys, sizes), square = queries < keys ? queries : keys;
    const double each = attention->causal ? square * (square + 1) / 2 + (queries - square) * keys : queries * keys;
    return each * (double)(lks_dim_size(attention->batch, sizes) * attention->heads);
}

#endif
