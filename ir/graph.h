/* Graphs in SSA form, and the module that holds a program's variables and steps. A pass does not edit a graph: it
 * builds a new one (see rewrite.h), so there are no use lists to keep fresh. */
#ifndef LKS_IR_GRAPH_H
#define LKS_IR_GRAPH_H

#include "executable/request.h"
#include "executable/signature.h"
#include "ir/op.h"
#include "support/location.h"

typedef struct lks_node lks_node;
typedef struct lks_block lks_block;

/* Before replication, a sharded value is one with a batch axis. After it, batch axes belong to mirrored values, a
 * sharded value is one with a local_batch axis, and per-replica covers the partial sums too. */
typedef enum lks_placement { LKS_MIRRORED, LKS_SHARDED, LKS_PER_REPLICA } lks_placement;

typedef struct lks_value {
    int id; /* below the graph's value_count, for a pass's scratch arrays */
    lks_type type;
    lks_placement placement; /* as of the last lks_infer_placements */
    lks_node *node;          /* NULL for a block's parameter */
    lks_block *block;        /* where it is defined */
    int position;            /* among the node's results or the block's parameters */
    const char *name;        /* a hint for printing, or NULL */
} lks_value;

typedef LKS_LIST(lks_value *) lks_values;

struct lks_node {
    int id; /* below the graph's node_count */
    lks_op op;
    lks_attrs attrs;
    lks_value **operands, **results;
    int operand_count, result_count, block_count;
    lks_block *blocks[2];
    const lks_location *where; /* may be NULL */
};

struct lks_block {
    lks_values params, yields;
    LKS_LIST(lks_node *) nodes;
    lks_block *parent; /* NULL for the outermost */
    lks_node *owner;   /* NULL for the outermost, and while the block is being built */
};

typedef struct lks_module lks_module;

/* The ops that make `results` mean the same as a composite node would, on these operands. */
typedef struct lks_composite_call {
    const lks_composite *composite;
    lks_values operands, results;
    const lks_location *where;
} lks_composite_call;

typedef struct lks_graph {
    lks_module *module;
    lks_block *body;
    int value_count, node_count;
    int op_count;     /* as the limit counts them */
    bool is_early;    /* it has yet to be differentiated, or is being: the limits on its size are the strict ones */
    int64_t begun_at; /* its arena's work */
    LKS_LIST(lks_composite_call) calls; /* only as elaborated: no pass copies them */
} lks_graph;

typedef struct lks_variable {
    const char *name;
    lks_type type; /* fixed */
    bool trained;
    lks_graph *initializer; /* takes nothing, yields the value, and loads only variables before this one */
    const lks_location *where;
} lks_variable;

/* How far down the pipeline a step has come. */
typedef enum lks_stage {
    LKS_STAGE_SOURCE,     /* as elaborated */
    LKS_STAGE_IR,         /* pure and differentiated, for one device */
    LKS_STAGE_REPLICATED, /* one replica's program: batch inputs bring local_batch rows, and every output is mirrored */
    LKS_STAGE_FUSED       /* only fusions, collectives, variables and control flow */
} lks_stage;

typedef struct lks_step {
    const char *name;
    lks_stage stage;
    LKS_LIST(lks_input) inputs;
    LKS_LIST(lks_feed) feeds;
    LKS_LIST(const char *) outputs; /* a name for each value that the graph yields */
    LKS_LIST(lks_text_output) texts;
    /* If there are any, the graph holds none, and yields two more i64: the number of the first that failed, or
     * LKS_NO_FAILURE, and the value that it met. After the feeds it then takes the call's lks_cancellation. */
    LKS_LIST(const lks_node *) checks;
    lks_graph *graph;
    const lks_location *where;
} lks_step;

struct lks_module {
    lks_arena *arena; /* owns the module and all that it points to */
    int replicas;
    bool exact;            /* see passes/exact/orders.h */
    int64_t default_batch; /* or 0 */
    int64_t most_batch;    /* or 0: an exact stage that was lowered for a capacity has its source's bits up to that */
    LKS_LIST(lks_variable) variables;
    LKS_LIST(lks_step *) steps;
    LKS_LIST(const char *) warnings; /* notes on likely mistakes, each as "FILE:LINE:COLUMN: TEXT" */
    lks_probes probes;               /* that decided what it is */
    /* The named dimensions that vary, by symbol. Each range is what the module holds for. */
    LKS_LIST(lks_dim_binding) named;
};

static inline lks_size_names lks_names_of_sizes(const lks_module *module) {
    lks_size_names names = {0};
    for (int i = 0; i < module->named.count; i++) names.of[i] = module->named.items[i].name;
    return names;
}

/* A loop's operands before its carried ones, and its block's yields before the carried ones. */
static inline int lks_loop_operands(const lks_node *loop) {
    return loop->op == LKS_OP_FOR ? 2 : 1;
}
static inline int lks_loop_yields(const lks_node *loop) {
    return loop->op == LKS_OP_FOR ? 0 : 1;
}
static inline int64_t lks_loop_step(const lks_node *loop) {
    return loop->attrs.step > 0 ? loop->attrs.step : 1;
}
/* Rather than moving elements, or making up simple ones. */
static inline bool lks_computes(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    return node->op == LKS_OP_UNIFORM || (op_class != LKS_CLASS_VIEW && op_class != LKS_CLASS_SOURCE);
}
/* Whether the test holds for some node of the block, at any depth but within composites. */
typedef bool lks_node_test(const lks_node *node, const void *context);
bool lks_any_node(const lks_block *block, lks_node_test *test, const void *context);
/* Whether it is a check, or has one in its blocks. */
bool lks_holds_check(const lks_node *node);
static inline bool lks_is_loop(const lks_node *node) {
    return node->op == LKS_OP_FOR || node->op == LKS_OP_WHILE;
}
/* Of a `check` or a `while`. */
static inline lks_check lks_check_of(const lks_node *node) {
    return (lks_check){lks_is_loop(node), node->attrs.check, node->attrs.size, node->where};
}
static inline bool lks_is_in_loop(const lks_block *block) {
    return block->owner && (lks_is_loop(block->owner) || lks_is_in_loop(block->parent));
}
static inline bool lks_made_by(const lks_value *value, lks_op op) {
    return value->node && value->node->op == op;
}

/* The image, the filter and the output of any of the three convolutions. */
typedef struct lks_conv_types {
    const lks_type *x, *w, *y;
} lks_conv_types;
lks_conv_types lks_types_of_conv(const lks_node *conv);
lks_convolution lks_convolution_of(const lks_node *conv);
static inline bool lks_is_conv(const lks_node *node) {
    return lks_op_has(node->op, LKS_ATTRIBUTE_WINDOW);
}

static inline bool lks_is_sort(const lks_node *node) {
    return node->op == LKS_OP_ARGSORT || node->op == LKS_OP_PARTIAL_ARGSORT;
}

/* Of a `for` whose bounds are constants; -1 for any other node. */
int64_t lks_constant_trips(const lks_node *node);

/* Whether `inner` is `outer` or lies within it. */
bool lks_block_within(const lks_block *inner, const lks_block *outer);

/* Its operands, then each outer value that its blocks use at any depth, once, in order of first use. */
lks_values lks_node_inputs(lks_arena *arena, const lks_node *node);

/* If every element of `value` is one constant, points `element` at it. */
bool lks_is_splat(const lks_value *value, const void **element);
bool lks_is_splat_of(const lks_value *value, double number);

#endif
