/* The loop-level form of a fusion, which every code generator starts from:
 *
 *     for each point of the outer axes, in any order or all at once:
 *         for each sweep:
 *             for each point of the inner axes: merge the sweep's items, then make the sweep's stores
 *         make the remaining stores
 *
 * An elementwise kernel has no sweep, a softmax has three, and a product is one sum whose epilogue is the remaining
 * stores. Buffers are row-major with the strides of their capacity, so every stride is a constant. */
#ifndef LKS_BACKENDS_KERNEL_KERNEL_H
#define LKS_BACKENDS_KERNEL_KERNEL_H

#include "backends/kernel/expr.h"
#include "ir/graph.h"
#include "passes/sum_order.h"
#include "support/text.h"

typedef struct lks_loop_axis {
    lks_dim size;    /* only a guess if the extent depends on data */
    lks_expr extent; /* may depend on earlier axes */
    int64_t capacity;
    bool inner;
} lks_loop_axis;

/* Starts at `start`. Merging an item, or another part of the same sweep, gives `merge`. */
typedef struct lks_accumulator {
    lks_expr start, item, merge;
    int sweep;
} lks_accumulator;

typedef struct lks_kernel_store {
    int buffer;
    lks_expr offset, value;
    int sweep; /* the kernel's sweep count for one of the remaining stores */
} lks_kernel_store;

/* Where a load or a store goes. */
typedef struct lks_access {
    int buffer;
    lks_expr offset;
} lks_access;

typedef LKS_LIST(lks_access) lks_accesses;

static inline lks_access lks_access_of(lks_expr load) {
    return (lks_access){(int)load->number, load->args[0]};
}

/* A result of the fusion, which is also buffer number `position`. */
typedef struct lks_kernel_result {
    const lks_value *base; /* it must start as a copy of this, if not NULL */
    bool cleared;          /* it must start as zeros */
} lks_kernel_result;

typedef struct lks_product lks_product;

typedef struct lks_kernel {
    lks_exprs *pool;
    const lks_node *fusion;
    lks_sizes capacity;
    LKS_LIST(const lks_value *) buffers; /* the results, then what it reads */
    lks_kernel_result *results;
    lks_loop_axis axes[LKS_MAX_AXES];
    int axis_count, sweep_count;
    LKS_LIST(lks_accumulator) accumulators;
    LKS_LIST(lks_kernel_store) stores; /* one for each result, but many for a transform's */
    bool ordered;                      /* the inner points must be taken one by one, in row-major order */
    lks_sum sum;
    const lks_product *product; /* NULL if it is none */
    /* A kernel with a `check` has no inner axes. It fails at the first point where `fails` holds. */
    const lks_node *check;
    lks_expr fails, culprit;
    /* The constants and sums of indices whose `number` is read from a table of i64, which follows the buffers. */
    lks_expr_list tabled;
} lks_kernel;

/* Raises if the fusion is not one that the `fuse` pass could have made. */
lks_kernel *lks_lower_fusion(lks_arena *arena, const lks_node *fusion, const lks_sizes *capacity, bool exact,
                             bool for_gpu);

/* Splits the axes that are divided, and merges neighbours that are only used together. */
void lks_normalise_axes(lks_kernel *kernel, const lks_sizes *capacity);

/* Its position in the table, or -1. */
int lks_place_in_table(const lks_kernel *kernel, lks_expr x);

/* Every expression that the kernel evaluates, each after its arguments. */
lks_expr_list lks_kernel_exprs(const lks_kernel *kernel);
/* Its loads, and then its stores. */
lks_accesses lks_kernel_accesses(const lks_kernel *kernel);
/* Whether the axis's extent is a multiple of `unit` in every call. */
bool lks_extent_divides(const lks_loop_axis *axis, int64_t unit);
/* A bit for each inner, or each outer, axis. */
uint32_t lks_axis_set(const lks_kernel *kernel, bool inner);
/* -1 if there is none. */
static inline int lks_last_axis(uint32_t axes) {
    return axes ? 31 - __builtin_clz(axes) : -1;
}
/* How many points those axes have at the capacity. */
double lks_point_count(const lks_kernel *kernel, uint32_t axes);
/* The same with every replica's rows. A choice that changes rounding goes by this. */
double lks_global_point_count(const lks_kernel *kernel, uint32_t axes);
/* Whether a result may take the memory of `input`: each element is read only just before it is replaced. */
bool lks_may_overwrite(const lks_kernel *kernel, int result, const lks_value *input);

/* All that decides the kernel's code, and nothing else: equal texts can share code. */
void lks_print_kernel(lks_text *text, const lks_kernel *kernel);

#endif
