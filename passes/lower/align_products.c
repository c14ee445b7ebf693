/* Tensor cores want each line of a matrix to be a multiple of 16 bytes, so a GPU's product of half types is made on
 * padded axes. The padding stays on from there to the next products and reductions, as through a loss and its gradient,
 * so that those ops still share one kernel. It holds anything, and is masked where it would count. All other users get
 * a slice, so no variable, input or output changes its shape. */
#include "ir/reshape.h"
#include "ir/rewrite.h"
#include "passes/analysis/products.h"
#include "passes/passes.h"

#include <math.h>

/* All but the first are chosen, not tuned. */
enum {
    UNIT = 8,
    LONG_AXIS = 4096,
    LONG_UNIT = 64,  /* a line of the cache, where that costs little */
    LEAST_SIDE = 64, /* of a product that is worth the copies */
    MOST_REMADE = 4  /* the depth of ops on broadcasts that are made again rather than padded */
};

typedef uint32_t axis_set;

typedef struct {
    axis_set axes;     /* that it can be computed with padding on */
    bool wanted;       /* and that is of use */
    bool is_factor;    /* so its padding is to hold zeros */
    lks_value *padded; /* in the new graph */
} form;

typedef struct {
    lks_sizes sizes;
    form *forms; /* by value id */
} aligner;

static int64_t padded_size(int64_t size) {
    const int64_t unit = size >= LONG_AXIS ? LONG_UNIT : UNIT;
    return lks_divide_up(size, unit) * unit;
}

static lks_type padded_type(lks_type type, axis_set axes) {
    for (int i = 0; i < type.rank; i++)
        if (axes >> i & 1) type.dims[i] = lks_fixed(padded_size(type.dims[i].offset));
    return type;
}

/* Has bit i if `set` has bit picks[i]. */
static axis_set pick(axis_set set, const lks_axes *picks) {
    axis_set picked = 0;
    for (int i = 0; i < picks->count; i++) picked |= (set >> picks->at[i] & 1) << i;
    return picked;
}

static bool is_unaligned(const lks_type *type) {
    const lks_dim last = type->rank > 0 ? type->dims[type->rank - 1] : lks_fixed(0);
    return !last.symbol && last.offset >= LEAST_SIDE && last.offset % UNIT != 0;
}

/* Those that are the last axis of a factor or of the result. */
static axis_set labels_to_pad(const aligner *a, const lks_node *dot) {
    if (dot->op != LKS_OP_DOT) return 0;
    const lks_type *result = &dot->results[0]->type;
    if (!lks_is_half(result->dtype)) return 0;
    const lks_product_sizes sizes = lks_measure_product(dot, &a->sizes);
    if (fmin(sizes.depth, fmin(sizes.rows, sizes.columns)) < LEAST_SIDE) return 0;
    axis_set labels = is_unaligned(result) ? 1U << (result->rank - 1) : 0;
    for (int k = 0; k < 2; k++) {
        const lks_axes *own = k ? &dot->attrs.other_axes : &dot->attrs.axes;
        if (is_unaligned(&dot->operands[k]->type)) labels |= 1U << own->at[own->count - 1];
    }
    return labels;
}

static bool is_plainly_elementwise(const lks_node *node) {
    return lks_ops[node->op].op_class == LKS_CLASS_ELEMENTWISE && node->op != LKS_OP_CHECK;
}

/* Of its first operand. A search counts positions along one axis only. */
static bool reduces_padded(const aligner *a, const lks_node *node) {
    if (lks_ops[node->op].op_class != LKS_CLASS_REDUCTION) return false;
    const lks_value *x = node->operands[0];
    const bool searches = node->op == LKS_OP_ARGMAX || node->op == LKS_OP_ARGMIN;
    return a->forms[x->id].axes && lks_is_float(x->type.dtype) && (!searches || node->attrs.axes.count == 1);
}

static axis_set axes_of_result(const aligner *a, const lks_node *node) {
    if (node->result_count != 1 || node->operand_count == 0) return 0;
    const lks_type *from = &node->operands[0]->type, *to = &node->results[0]->type;
    axis_set axes = a->forms[node->operands[0]->id].axes;
    if (node->op == LKS_OP_DOT) return labels_to_pad(a, node) & ((1U << to->rank) - 1);
    if (node->op == LKS_OP_SCATTER_ADD) return axes == 1 ? axes : 0;
    if (node->op == LKS_OP_RESHAPE) {
        const bool keeps_last = axes && to->rank > 0 && axes == 1U << (from->rank - 1) &&
                                lks_dim_equal(from->dims[from->rank - 1], to->dims[to->rank - 1]);
        return keeps_last ? 1U << (to->rank - 1) : 0;
    }
    if (reduces_padded(a, node)) {
        const lks_axes kept = lks_other_axes(&node->attrs.axes, from->rank);
        return pick(axes, &kept);
    }
    for (int k = 1; k < node->operand_count; k++) axes |= a->forms[node->operands[k]->id].axes;
    return is_plainly_elementwise(node) ? axes : 0;
}

static bool spread_padding(const aligner *a, const lks_block *block) {
    bool any = false;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) any |= spread_padding(a, node->blocks[k]);
        if (node->result_count == 1) a->forms[node->results[0]->id].axes = axes_of_result(a, node);
        for (int k = 0; node->op == LKS_OP_ALL_REDUCE && k < node->result_count; k++)
            a->forms[node->results[k]->id].axes = a->forms[node->operands[k]->id].axes;
        any |= labels_to_pad(a, node) != 0;
    }
    return any;
}

static bool is_made_padded(const aligner *a, const lks_node *node) {
    if (node->result_count != 1) return false;
    const form *result = &a->forms[node->results[0]->id];
    return labels_to_pad(a, node) || reduces_padded(a, node) ||
           (result->axes && (result->wanted || node->op == LKS_OP_SCATTER_ADD));
}

static void find_wanted(const aligner *a, const lks_block *block) {
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) find_wanted(a, node->blocks[k]);
        for (int k = 0; node->op == LKS_OP_ALL_REDUCE && k < node->result_count; k++)
            a->forms[node->operands[k]->id].wanted = true;
        if (node->op == LKS_OP_ALL_REDUCE || !is_made_padded(a, node)) continue;
        for (int k = 0; k < (node->op == LKS_OP_SCATTER_ADD ? 1 : node->operand_count); k++) {
            a->forms[node->operands[k]->id].wanted = true;
            a->forms[node->operands[k]->id].is_factor |= node->op == LKS_OP_DOT;
        }
    }
}

/* `x` is the padded form of a value of that type. */
static lks_value *fill_padding(lks_builder *b, lks_value *x, const lks_type *type, axis_set axes, double filler) {
    for (int i = 0; i < type->rank; i++) {
        if (!(axes >> i & 1)) continue;
        lks_value *places = lks_iota(b, lks_with_dtype(x->type, LKS_I32), i);
        lks_value *inside = lks_with_number(b, LKS_OP_LT, places, (double)type->dims[i].offset);
        x = lks_where(b, inside, x, lks_number(b, x->type.dtype, filler));
    }
    return x;
}

static bool can_remake(const lks_value *old, int depth) {
    if (lks_made_by(old, LKS_OP_BROADCAST) || lks_made_by(old, LKS_OP_IOTA)) return true;
    if (!old->node || !is_plainly_elementwise(old->node) || depth == 0) return false;
    for (int k = 0; k < old->node->operand_count; k++)
        if (!can_remake(old->node->operands[k], depth - 1)) return false;
    return true;
}

static lks_value *pad_with_zeros(lks_builder *b, lks_value *x, axis_set axes) {
    const lks_type type = padded_type(x->type, axes);
    for (int i = 0; i < type.rank; i++)
        if (axes >> i & 1) x = lks_pad(b, x, 0, i, lks_fixed(0), type.dims[i], 1);
    return x;
}

static lks_value *emit_padded(lks_rewriter *r, const lks_node *node, axis_set axes);

static lks_value *as_padded(lks_rewriter *r, const lks_value *old, axis_set axes, bool with_zeros) {
    const form *own = &((const aligner *)r->context)->forms[old->id];
    if (own->padded && own->axes == axes) return own->padded;
    if (axes && !with_zeros && can_remake(old, MOST_REMADE)) return emit_padded(r, old->node, axes);
    return pad_with_zeros(&r->b, lks_mapped(r, old), axes);
}

static lks_value *operand_of_reduction(lks_rewriter *r, const lks_node *node) {
    const lks_value *x = node->operands[0];
    const axis_set axes = ((const aligner *)r->context)->forms[x->id].axes;
    axis_set reduced = 0;
    for (int i = 0; i < node->attrs.axes.count; i++) reduced |= 1U << node->attrs.axes.at[i];
    const bool seeks_largest = node->op == LKS_OP_MAX || node->op == LKS_OP_ARGMAX;
    const double neutral = node->op == LKS_OP_SUM ? 0 : seeks_largest ? -INFINITY : INFINITY;
    return fill_padding(&r->b, as_padded(r, x, axes, false), &x->type, axes & reduced, neutral);
}

static lks_value *padded_operand(lks_rewriter *r, const lks_node *node, int k, axis_set axes) {
    const aligner *a = r->context;
    const lks_value *x = node->operands[k];
    if (lks_ops[node->op].op_class == LKS_CLASS_REDUCTION) return operand_of_reduction(r, node);
    if (node->op == LKS_OP_DOT) axes = pick(labels_to_pad(a, node), k ? &node->attrs.other_axes : &node->attrs.axes);
    if (node->op == LKS_OP_BROADCAST) axes = pick(axes, &node->attrs.axes);
    if (node->op == LKS_OP_RESHAPE) axes = a->forms[x->id].axes;
    if (node->op == LKS_OP_SCATTER_ADD && k > 0) axes = 0;
    return as_padded(r, x, axes, node->op == LKS_OP_DOT);
}

/* With padding on those axes of its result. */
static lks_value *emit_padded(lks_rewriter *r, const lks_node *node, axis_set axes) {
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    for (int k = 0; k < node->operand_count; k++) operands[k] = padded_operand(r, node, k, axes);
    lks_attrs attrs = node->attrs;
    if (lks_op_has(node->op, LKS_ATTRIBUTE_TYPE)) attrs.type = padded_type(attrs.type, axes);
    return lks_emit_node(&r->b, node->op, operands, node->operand_count, &attrs)->results[0];
}

static void bind_padded(lks_rewriter *r, const lks_value *old, lks_value *x) {
    form *own = &((const aligner *)r->context)->forms[old->id];
    own->padded = x = own->is_factor ? fill_padding(&r->b, x, &old->type, own->axes, 0) : x;
    for (int i = 0; i < old->type.rank; i++)
        if (own->axes >> i & 1) x = lks_slice(&r->b, x, i, lks_fixed(0), old->type.dims[i], 1);
    lks_bind(r, old, x);
}

/* It keeps any padding, since a slice would have to be copied for it. */
static void all_reduce(lks_rewriter *r, const lks_node *node) {
    const form *forms = ((const aligner *)r->context)->forms;
    lks_value **operands = LKS_NEW(r->b.arena, lks_value *, node->operand_count);
    for (int k = 0; k < node->operand_count; k++)
        operands[k] = as_padded(r, node->operands[k], forms[node->results[k]->id].axes, false);
    lks_value *const *sums = lks_emit_node(&r->b, node->op, operands, node->operand_count, &node->attrs)->results;
    for (int k = 0; k < node->result_count; k++) bind_padded(r, node->results[k], sums[k]);
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const aligner *a = r->context;
    if (node->op == LKS_OP_ALL_REDUCE)
        all_reduce(r, node);
    else if (is_made_padded(a, node))
        bind_padded(r, node->results[0], emit_padded(r, node, a->forms[node->results[0]->id].axes));
    else
        return false;
    return true;
}

lks_graph *lks_pass_align_products(const lks_graph *graph, const lks_pass_options *options) {
    if (!options->target.has_gpu || options->keeps_bits) return (lks_graph *)graph;
    aligner a = {lks_tuning_sizes(graph, options), LKS_NEW(graph->module->arena, form, graph->value_count)};
    if (!spread_padding(&a, graph->body)) return (lks_graph *)graph;
    find_wanted(&a, graph->body);
    return lks_rewrite(graph, visit, &a);
}
