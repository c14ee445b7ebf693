/* How the replicas hold each value, and how each op wants its operands held. */
#ifndef LKS_PASSES_SPMD_REPLICATE_PLAN_H
#define LKS_PASSES_SPMD_REPLICATE_PLAN_H

#include "ir/graph.h"

/* Where a loop or a branch joins two of these, the later one wins. */
typedef enum lks_distribution_kind {
    LKS_HELD_WHOLE,   /* each has all of it, and they agree */
    LKS_HELD_PARTIAL, /* it is the sum of what they have */
    LKS_HELD_SPLIT,   /* each has its share of one axis */
    LKS_HELD_OWN      /* each has all of its own */
} lks_distribution_kind;

typedef struct lks_distribution {
    lks_distribution_kind kind;
    int axis; /* that is split; else 0 */
} lks_distribution;

typedef struct lks_replica_plan {
    lks_distribution *made;    /* by value: as its op, or its loop, gives it */
    bool *settled;             /* by value: if it is made partial, it is all-reduced at once */
    lks_distribution **wanted; /* by node and operand */
} lks_replica_plan;

/* A step yields its outputs whole. The body of a composite yields each result as lks_held_by_body says. The
 * ops that are `common`, by node id, work on whole values; it may be NULL. */
lks_replica_plan lks_plan_replicas(const lks_graph *graph, bool is_body, const bool *common);
lks_distribution lks_held_by_body(const lks_replica_plan *plan, const lks_value *yield);

/* As its users find it. */
static inline lks_distribution lks_held(const lks_replica_plan *plan, const lks_value *value) {
    const lks_distribution made = plan->made[value->id];
    return made.kind == LKS_HELD_PARTIAL && plan->settled[value->id] ? (lks_distribution){0} : made;
}

/* What it takes for an op on partial sums to be worth doing before the all-reduce. Each includes those before it. */
typedef enum lks_payoff {
    LKS_PAYOFF_NONE,
    LKS_PAYOFF_SUM,  /* the result goes on to be added to something, which may save an all-reduce */
    LKS_PAYOFF_CARRY /* it goes on to a loop's carried value, which saves one in each trip */
} lks_payoff;

/* Whether the op is linear in the operands for which this holds, taken together. */
bool lks_is_linear_in(const lks_node *node, int position);
lks_payoff lks_payoff_needed(const lks_node *node);
/* Fills `payoffs`, by value. A carried value that is `settled` pays nothing, and what the graph yields pays `at_end`.
 */
void lks_find_payoffs(const lks_graph *graph, const bool *settled, lks_payoff at_end, lks_payoff *payoffs);

/* Whether each replica can call the composite on its own rows, and need not know which those are. */
bool lks_composite_can_split(const lks_graph *graph, const lks_node *node, const void *unused);
lks_graph *lks_replicate_body(const lks_graph *graph, const lks_node *composite);

/* The program of a lone replica. */
lks_graph *lks_replicate_alone(const lks_graph *graph);

#endif
