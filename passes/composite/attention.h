/* The composite that a GPU runs as one command, for `nn.attention` or its gradient. Its operands are whole buffers, and
 * its arguments say where the heads lie in those.
 *
 * An operand has the name of its role. An argument of a role's name gives the position of the result that has it. A
 * tensor of heads is [batch, heads, tokens, depth], unless there are the arguments ROLE_column and ROLE_step: then its
 * buffer is [batch, tokens, ...], and in a token's row head h begins at column + h * step. */
#ifndef LKS_PASSES_COMPOSITE_ATTENTION_H
#define LKS_PASSES_COMPOSITE_ATTENTION_H

#include "executable/attention.h"
#include "executable/target.h"
#include "ir/graph.h"

#define LKS_TILED_ATTENTION "gpu.attention"

typedef struct lks_attention_names {
    const char *name, *column, *step;
} lks_attention_names;
extern const lks_attention_names lks_attention_roles[LKS_ATTENTION_ROLES];

/* Whether the target is all GPUs, and each has a kernel for that type and those sizes of a head. */
bool lks_tiles_attention(const lks_target *target, lks_dtype dtype, int64_t depth, int64_t value_depth);
/* As `takes_composite` in passes.h. */
bool lks_takes_attention(const lks_target *target, const lks_node *composite);

/* The buffers are the node's results and then its operands. Raises if the arguments do not fit them. */
lks_attention lks_attention_of(lks_arena *arena, const lks_node *composite, const lks_sizes *capacity);

#endif
