/* Finds a tensor of heads in the buffer that it is a view of, so that a kernel can read it there. */
#ifndef LKS_PASSES_COMPOSITE_HEADS_H
#define LKS_PASSES_COMPOSITE_HEADS_H

#include "ir/builder.h"

/* Unless it is `by_tokens`, the buffer is the tensor itself. Else it is [batch, tokens, ...], and in a token's row head
 * h begins at column + h * step. */
typedef struct lks_heads {
    lks_value *buffer;
    bool by_tokens;
    int64_t column, step;
} lks_heads;

/* `x` is [batch, heads, tokens, depth]. */
lks_heads lks_find_heads(lks_value *x);

/* Takes of `other` the views that `x` is of `buffer`. */
lks_value *lks_view_alike(lks_builder *b, const lks_value *x, const lks_value *buffer, lks_value *other);

/* `x` in that type. If it is a view of something that was cast from that type, it gives the same view of that. */
lks_value *lks_uncast(lks_builder *b, lks_value *x, lks_dtype dtype);

#endif
