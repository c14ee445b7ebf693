#include "passes/memory/wide_rows.h"

#include "ir/loop.h"
#include "passes/analysis/axis_labels.h"
#include "passes/exact/orders.h"
#include "passes/memory/running_sum.h"
#include "passes/sum_order.h"

#include <math.h>
#include <string.h>

/* Chosen, not tuned. */
enum {
    LEAST_GROWTH = 4,               /* wide is more than so many times narrow, which an MLP's hidden layer is not */
    LEAST_REPEATED_GROWTH = 16,     /* a second loop costs a product, so it takes this growth */
    LEAST_REPEATED_BYTES = 1 << 26, /* and this size */
    LEAST_COMMON_WIDTH = 4096       /* elements of a row; a block of fewer stays in one core's cache */
};

typedef struct {
    const lks_node *product;
    int axis;
} origin;

typedef struct {
    const lks_graph *graph;
    lks_arena *arena;
    const lks_sizes *sizes;
    lks_values *inputs; /* by the id of a node with blocks */
    lks_wide_rows rows; /* that are being tried */
    LKS_LIST(origin) origins;
} tracer;

static double count_of(const tracer *t, const lks_value *value) {
    return (double)lks_element_count(&value->type, t->sizes);
}

static bool is_large(const tracer *t, const lks_value *value) {
    return LEAST_GROWTH * count_of(t, value) >= count_of(t, t->rows.product->results[0]);
}

static lks_block_role *role_of(const tracer *t, const lks_value *value) {
    return &t->rows.roles[value->id];
}

static int later(int a, int b) {
    return a > b ? a : b;
}

int64_t lks_items_per_row(lks_dim dim, lks_dim extent) {
    const int64_t items = extent.symbol ? dim.scale / extent.scale : dim.offset / extent.offset;
    return lks_dim_multiply(extent, lks_fixed(items), &extent) && lks_dim_equal(extent, dim) ? items : 0;
}

/* A reshape keeps the rows on an axis that has as many elements before it. */
static int label_of(const lks_wide_rows *rows, const lks_node *node, int position, int axis) {
    if (node->op != LKS_OP_RESHAPE) return lks_axis_label(node, position, axis);
    lks_type before = node->operands[0]->type, after = node->attrs.type;
    if (!lks_items_per_row(before.dims[axis], rows->extent)) return LKS_UNLABELLED;
    before.rank = axis;
    for (after.rank = 0; after.rank < node->attrs.type.rank; after.rank++)
        if (lks_items_per_row(after.dims[after.rank], rows->extent) && lks_same_count(&before, &after))
            return after.rank;
    return LKS_UNLABELLED;
}

static int labelled_axis(const lks_wide_rows *rows, const lks_node *node, int position, int label) {
    for (int axis = 0; axis < node->operands[position]->type.rank; axis++)
        if (label_of(rows, node, position, axis) == label) return axis;
    return -1;
}

int lks_operand_rows(const lks_wide_rows *rows, const lks_node *node, int position) {
    return labelled_axis(rows, node, position, rows->roles[node->results[0]->id].label);
}

bool lks_keeps_order_of(const lks_graph *graph, const lks_node *node, int label) {
    return graph->module->exact && label >= LKS_REDUCED && (node->op == LKS_OP_DOT || node->op == LKS_OP_SUM) &&
           lks_is_float(node->results[0]->type.dtype);
}

/* Whether a block of the op's result, or a block's part in it, takes only that block of its operands. */
static bool goes_by_rows(const tracer *t, const lks_node *node, int label) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (label == LKS_UNLABELLED || node->op == LKS_OP_CHECK || node->op == LKS_OP_LOCAL) return false;
    if (lks_keeps_order_of(t->graph, node, label)) return lks_can_run_along(node, label, t->sizes);
    if (node->op == LKS_OP_DOT || op_class == LKS_CLASS_REDUCTION) return true;
    if (label >= LKS_REDUCED) return false;
    if (node->op == LKS_OP_IOTA) return node->attrs.axis != label;
    if (node->op == LKS_OP_BROADCAST || node->op == LKS_OP_EMPTY) return true;
    for (int k = 0; k < node->operand_count && op_class >= LKS_CLASS_ELEMENTWISE && op_class <= LKS_CLASS_SEQUENCE; k++)
        if (labelled_axis(&t->rows, node, k, label) >= 0) return true;
    return false;
}

/* How many times as large a product is as the one factor that has its `axis`; 0 if both have it. */
static double growth_along(const tracer *t, const lks_node *dot, int axis) {
    const bool first = lks_axes_find(&dot->attrs.axes, axis) >= 0;
    if (first && lks_axes_find(&dot->attrs.other_axes, axis) >= 0) return 0;
    return count_of(t, dot->results[0]) / fmax(1, count_of(t, dot->operands[!first]));
}

/* The label that the op gives the rows of its first operand that has any. */
static int incoming_label(const tracer *t, const lks_node *node) {
    for (int i = 0; i < t->origins.count; i++)
        if (t->origins.items[i].product == node) return t->origins.items[i].axis;
    int label = LKS_UNLABELLED;
    for (int k = node->operand_count; k-- > 0 && node->block_count == 0 && node->result_count == 1;) {
        const lks_block_role *from = role_of(t, node->operands[k]);
        if (from->follows && (from->kind == LKS_ROWS_WIDE || label == LKS_UNLABELLED))
            label = label_of(&t->rows, node, k, from->label);
    }
    return label;
}

static bool is_origin(const tracer *t, const lks_node *node) {
    for (int i = 0; i < t->origins.count; i++)
        if (t->origins.items[i].product == node) return true;
    return false;
}

static lks_values inputs_of(tracer *t, const lks_node *node) {
    if (node->block_count == 0) return (lks_values){.items = node->operands, .count = node->operand_count};
    if (!t->inputs[node->id].items) t->inputs[node->id] = lks_node_inputs(t->arena, node);
    return t->inputs[node->id];
}

/* Gives false if the node needs all the wide rows at once. */
static bool follow_node(tracer *t, const lks_node *node) {
    const lks_values inputs = inputs_of(t, node);
    lks_block_role own = {.label = incoming_label(t, node)};
    const bool by_rows = goes_by_rows(t, node, own.label);
    bool takes_wide = is_origin(t, node);
    for (int k = 0; k < inputs.count; k++) {
        const lks_block_role *from = role_of(t, inputs.items[k]);
        const bool in_blocks = by_rows && from->follows && label_of(&t->rows, node, k, from->label) == own.label;
        if (from->kind == LKS_ROWS_WIDE && !in_blocks) return false;
        takes_wide |= from->kind == LKS_ROWS_WIDE;
        own.loop = later(own.loop, in_blocks ? from->loop : from->after);
        own.after = later(own.after, from->after);
    }
    /* A loop computes narrow values again that are also wanted outside it, which no product is cheap enough for. */
    own.follows = by_rows && own.label < LKS_REDUCED && (takes_wide || node->op != LKS_OP_DOT);
    if (takes_wide) own.kind = own.follows && is_large(t, node->results[0]) ? LKS_ROWS_WIDE : LKS_ROWS_SINK;
    if (own.kind == LKS_ROWS_SINK) {
        if (own.loop >= LKS_MOST_ROW_LOOPS) return false;
        own.loops = 1U << own.loop;
        own.after = own.loop + 1;
        t->rows.loop_count = later(t->rows.loop_count, own.after);
    }
    for (int i = 0; i < node->result_count; i++) *role_of(t, node->results[i]) = own;
    return true;
}

/* A loop wants a block of `value`. Anything large is made there too, such as the logits of a second model. */
static void demand(tracer *t, const lks_value *value, int axis, int loop) {
    lks_block_role *role = role_of(t, value);
    const lks_node *node = value->node;
    if (!node || value->block != t->rows.product->results[0]->block || node->result_count != 1) return;
    if ((role->follows || role->loops) && role->label != axis) return;
    if (role->kind == LKS_ROWS_SINK) return;
    if (role->kind == LKS_ROWS_WIDE || role->after > loop) {
        role->loops |= 1U << loop;
    } else if (node->op == LKS_OP_DOT) {
        if (is_large(t, value) && growth_along(t, node, axis) > LEAST_GROWTH)
            LKS_PUSH(t->arena, t->origins, (origin){node, axis});
    } else if (is_large(t, value) && goes_by_rows(t, node, axis)) {
        role->label = axis;
        role->loops |= 1U << loop;
    }
}

static bool trace(tracer *t) {
    const lks_block *block = t->rows.product->results[0]->block;
    memset(t->rows.roles, 0, (size_t)t->graph->value_count * sizeof *t->rows.roles);
    t->rows.loop_count = 0;
    for (int i = 0; i < block->nodes.count; i++)
        if (!follow_node(t, block->nodes.items[i])) return false;
    for (int i = 0; i < block->yields.count; i++)
        if (role_of(t, block->yields.items[i])->kind == LKS_ROWS_WIDE) return false;
    const int origins = t->origins.count;
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        for (int loop = 0; loop < t->rows.loop_count && node->result_count == 1; loop++) {
            for (int k = 0; k < node->operand_count && role_of(t, node->results[0])->loops >> loop & 1; k++) {
                const int axis = lks_operand_rows(&t->rows, node, k);
                if (axis >= 0) demand(t, node->operands[k], axis, loop);
            }
        }
    }
    return t->origins.count == origins || trace(t);
}

/* Those on the product's result that only the factor with `axis` has. */
static double count_rows(const tracer *t, const lks_node *dot, int axis) {
    const lks_axes *other = lks_axes_find(&dot->attrs.axes, axis) >= 0 ? &dot->attrs.other_axes : &dot->attrs.axes;
    double rows = 1;
    for (int i = 0; i < dot->attrs.rank; i++)
        if (lks_axes_find(other, i) < 0) rows *= (double)lks_dim_size(dot->results[0]->type.dims[i], t->sizes);
    return rows;
}

/* Leaves the outcome in `rows`, and gives how many rows a block has, or 0 if the axis won't do. */
static double try_axis(tracer *t, origin from) {
    const lks_value *result = from.product->results[0];
    const double growth = growth_along(t, from.product, from.axis), rows = count_rows(t, from.product, from.axis);
    const int64_t items = lks_dim_size(result->type.dims[from.axis], t->sizes);
    if (growth <= LEAST_GROWTH || from.axis == result->type.rank - 1) return 0;
    t->rows.product = from.product;
    t->rows.extent = result->type.dims[from.axis];
    t->rows.length = lks_block_length(items, rows / (double)items, count_of(t, result) / rows);
    /* A block that is one run need not wait in a ring. */
    if (t->graph->module->exact && t->rows.length < items && fmod(LKS_EXACT_RUN, rows / (double)items) == 0)
        t->rows.length = (int64_t)(LKS_EXACT_RUN / (rows / (double)items));
    t->origins.count = 0;
    LKS_PUSH(t->arena, t->origins, from);
    if (t->rows.length >= items || items > INT32_MAX || !trace(t) || t->rows.loop_count == 0) return 0;
    const bool may_repeat =
        growth >= LEAST_REPEATED_GROWTH && lks_byte_count(&result->type, t->sizes) >= LEAST_REPEATED_BYTES;
    return t->rows.loop_count == 1 || may_repeat ? rows / (double)items * (double)t->rows.length : 0;
}

/* Fewer loops are best. A later axis has its blocks in many pieces, so they must be much smaller. */
static int best_axis(tracer *t, const lks_node *dot) {
    int best = -1, fewest_loops = LKS_MOST_ROW_LOOPS;
    double least_rows = INFINITY;
    for (int axis = 0; axis < dot->attrs.rank; axis++) {
        const double rows = try_axis(t, (origin){dot, axis});
        if (rows == 0 || t->rows.loop_count > fewest_loops) continue;
        if (t->rows.loop_count == fewest_loops && 2 * rows > least_rows) continue;
        best = axis;
        fewest_loops = t->rows.loop_count;
        least_rows = rows;
    }
    return best;
}

static void search(tracer *t, const lks_block *block, origin *best) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count && !lks_is_lowered_loop(node); k++) search(t, node->blocks[k], best);
        if (node->op != LKS_OP_DOT) continue;
        if (best->product && count_of(t, node->results[0]) <= count_of(t, best->product->results[0])) continue;
        const int axis = best_axis(t, node);
        if (axis >= 0) *best = (origin){node, axis};
    }
}

lks_wide_rows lks_find_wide_rows(const lks_graph *graph, const lks_sizes *sizes) {
    lks_arena *arena = graph->module->arena;
    tracer t = {.graph = graph,
                .arena = arena,
                .sizes = sizes,
                .inputs = LKS_NEW(arena, lks_values, graph->node_count),
                .rows.roles = LKS_NEW(arena, lks_block_role, graph->value_count)};
    origin best = {0};
    search(&t, graph->body, &best);
    return best.product && try_axis(&t, best) > 0 ? t.rows : (lks_wide_rows){0};
}

/* A tied embedding's rows are added to that one sum too. */
static bool adds_to_sum(const lks_wide_rows *rows, const lks_node *node) {
    const lks_value *table = node->op == LKS_OP_SCATTER_ADD ? node->operands[0] : NULL;
    while (table && (lks_made_by(table, LKS_OP_CAST) || lks_made_by(table, LKS_OP_TRANSPOSE)))
        table = table->node->operands[0];
    return table && rows->roles[table->id].kind == LKS_ROWS_SINK;
}

const bool *lks_find_common_ops(const lks_graph *graph, const lks_sizes *sizes) {
    const lks_wide_rows rows = lks_find_wide_rows(graph, sizes);
    if (!rows.product) return NULL;
    const lks_value *wide = rows.product->results[0];
    if (lks_dim_size(wide->type.dims[wide->type.rank - 1], sizes) < LEAST_COMMON_WIDTH) return NULL;
    bool *common = LKS_NEW(graph->module->arena, bool, graph->node_count);
    for (int i = 0; i < wide->block->nodes.count; i++) {
        const lks_node *node = wide->block->nodes.items[i];
        common[node->id] =
            node->result_count == 1 && (rows.roles[node->results[0]->id].loops || adds_to_sum(&rows, node));
    }
    return common;
}
