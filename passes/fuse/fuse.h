/* Fusion has four steps. recompute.c copies cheap ops to their users in the backward pass.
 * roots.c chooses the values that are computed in one place, the roots; every other op
 * is inlined into each root that needs it. groups.c puts roots that can share their loops into groups, and orders
 * the groups. fuse.c makes each group a FUSION node. */
#ifndef LKS_PASSES_FUSE_FUSE_H
#define LKS_PASSES_FUSE_FUSE_H

#include "executable/cards.h"
#include "executable/target.h"
#include "ir/graph.h"

/* Where in a group's loops a value is computed: once for each element of the group's shape, or once for each element
 * left by its reduction. Either way, in row-major order. */
typedef enum lks_level { LKS_LEVEL_NONE, LKS_LEVEL_FULL, LKS_LEVEL_OUTER } lks_level;

typedef struct lks_group lks_group;

typedef struct lks_fusion_role {
    bool root;    /* it belongs to a group */
    bool inlined; /* the kernels that use it compute it; a view may be both */
    bool again;   /* it is a copy, which stays with its users */
    bool known;   /* it goes first: a variable, its cast, or a scalar from nothing but those and inputs */
    bool peak;    /* no copy may go before it */
    lks_group *group;
    lks_level level; /* NONE if nothing else in its group may use it */
    int mark;        /* scratch for walks */
} lks_fusion_role;

typedef LKS_LIST(lks_group *) lks_groups;

typedef enum lks_group_kind {
    LKS_GROUP_STANDALONE, /* one node that is not a kernel */
    LKS_GROUP_CLOSED,     /* one root whose loops nothing else can share */
    LKS_GROUP_MAP,
    LKS_GROUP_REDUCTION,
    LKS_GROUP_PRODUCT
} lks_group_kind;

struct lks_group {
    lks_group_kind kind;
    const lks_block *block;
    lks_type shape;
    lks_axes reduced;
    int lanes; /* that its sums of floats all have in exact mode, or 0 */
    bool mirrored;
    LKS_LIST(const lks_node *) roots;
    lks_groups followers; /* the groups that must come after it */
    int order, size, waiting, mark;
};

typedef struct lks_fusion {
    lks_arena *arena;
    const lks_graph *graph;
    bool enabled;          /* if not, only views are inlined, and each root has its own group */
    bool library_products; /* they read plain matrices, and take few epilogues */
    bool for_gpu;          /* where arithmetic is cheap, and no cache holds a tensor from one kernel to the next */
    bool overlaps;         /* collectives run beside the kernels, so each should start where it stands */
    const lks_card_rates *tensor_cores; /* NULL unless our kernels have them on every device */
    lks_sizes sizes;                    /* to tune for */
    lks_fusion_role *roles;             /* by node id */
    int *use_counts;                    /* by value id */
    bool *stored;                       /* by value id: something outside its group reads it */
    lks_groups *readers;                /* by value id */
    int marks;
} lks_fusion;

/* The new graph, and in it the results of the copies, and of the products at the peaks that they must stay behind. */
typedef struct lks_recomputed {
    const lks_graph *graph;
    lks_values copies, peaks;
} lks_recomputed;

lks_recomputed lks_recompute_late(const lks_graph *graph, const lks_sizes *sizes, bool for_gpu);
void lks_choose_roots(lks_fusion *fusion);
/* The block's groups, in an order in which they can run. Sets `stored` for what they read. */
lks_groups lks_group_block(lks_fusion *fusion, const lks_block *block);

/* epilogues.c */
bool lks_may_follow_product(const lks_fusion *fusion, const lks_group *product, const lks_node *root);
/* Whether it rounds the sum of a product of half types and a bias. */
bool lks_rounds_biased_product(const lks_node *node);
const lks_card_rates *lks_card_with_tensor_cores(const lks_target *target);

/* A library writes a filter's gradient transposed, so that and the convolution are a kernel. See turn_filters.c. */
static inline bool lks_turns_gradient(const lks_node *node) {
    return node->op == LKS_OP_TRANSPOSE && lks_made_by(node->operands[0], LKS_OP_CONV_WEIGHT);
}

bool lks_stands_alone(const lks_node *node);
/* Whether `user` takes this operand from memory, whatever computes it. */
bool lks_needs_buffer(const lks_node *user, int position);

/* Such an op has a kernel of its own, so that the one that sweeps the rows can overwrite them. */
bool lks_picks_from_long_rows(const lks_node *node);

/* The operand that a scalar sum takes as a product, without rounding it; or -1. A scalar loop is one chain of
 * latencies, which this shortens. Such a sum is computed in one place only, since a copy might find the product already
 * rounded. Exact mode rounds them all. */
int lks_contracted_operand(const lks_node *node);
/* To how many lanes a sum of floats deals its terms in exact mode; 0 for any other op. */
int lks_lanes_of(const lks_node *node);

static inline bool lks_inlines(const lks_fusion *fusion, const lks_node *user, int position) {
    const lks_node *source = user->operands[position]->node;
    return source && fusion->roles[source->id].inlined && !lks_needs_buffer(user, position);
}

#endif
