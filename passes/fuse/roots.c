#include "ir/casts.h"
#include "ir/reshape.h"
#include "passes/analysis/products.h"
#include "passes/fuse/fuse.h"

/* Chosen, not tuned. */
enum {
    MAX_INLINE_DEPTH = 64, /* bounds the recursion of everything that walks a kernel */
    LONG_ROW = 4096,       /* elements */
    MAX_TAPS = 16,         /* of a fold that computes its operand */
    MAX_RECOMPUTED = 6,    /* the longest chain of cheap ops that is computed again rather than stored */
    MAX_RECOMPUTED_ON_GPU = 12
};

/* What the users of a value ask of it. */
typedef struct {
    int uses, depth;
    const lks_node *owner; /* a root that would inline it */
    bool shared;           /* more than one root would */
    bool moved;            /* some use goes through a view that reorders the elements */
    bool repeated;         /* some use would compute an element many times */
    bool strided;          /* a product reads it in place */
    bool wide;             /* and a library would not take its factors as half types */
    bool buffered;
} demand;

typedef struct {
    lks_fusion *fusion;
    demand *demands;          /* by value id */
    int *recomputed;          /* by value id: the ops that make it from at most one stored tensor of its size, or -1 */
    const lks_value **origin; /* by value id: that tensor */
    const lks_value **second; /* by value id: on a GPU, two half tensors count as one */
    bool *reads_none;         /* by value id: it reads no more than scalars from memory */
} chooser;

bool lks_stands_alone(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (node->op == LKS_OP_CONSTANT) return lks_element_count(&node->attrs.type, NULL) != 1;
    return node->op == LKS_OP_EMPTY || op_class == LKS_CLASS_CONTROL || op_class == LKS_CLASS_VARIABLE ||
           op_class == LKS_CLASS_COLLECTIVE || op_class == LKS_CLASS_COMPOSITE;
}

bool lks_needs_buffer(const lks_node *user, int position) {
    return lks_stands_alone(user) || lks_is_sort(user) ||
           (lks_is_conv(user) && (position == 0 || user->op == LKS_OP_CONV_WEIGHT)) ||
           (lks_ops[user->op].op_class == LKS_CLASS_SCATTER && position == 0);
}

bool lks_picks_from_long_rows(const lks_node *node) {
    const int axis = node->attrs.axis;
    return node->op == LKS_OP_TAKE_ALONG && lks_dim_is(node->results[0]->type.dims[axis], 1) &&
           node->operands[0]->type.dims[axis].offset >= LONG_ROW;
}

int lks_contracted_operand(const lks_node *node) {
    const lks_type *type = &node->results[0]->type;
    if (node->op != LKS_OP_ADD || type->rank > 0 || (type->dtype != LKS_F32 && type->dtype != LKS_F64)) return -1;
    for (int k = 0; k < 2; k++)
        if (lks_made_by(node->operands[k], LKS_OP_MUL)) return k;
    return -1;
}

int lks_lanes_of(const lks_node *node) {
    if (node->op != LKS_OP_SUM || !lks_is_float(node->results[0]->type.dtype)) return 0;
    return node->attrs.step > 1 ? (int)node->attrs.step : 1;
}

/* These only change the address that is read. */
static bool is_strided_view(lks_op op) {
    return op == LKS_OP_BROADCAST || op == LKS_OP_RESHAPE || op == LKS_OP_TRANSPOSE || op == LKS_OP_SLICE ||
           op == LKS_OP_DYNAMIC_SLICE || op == LKS_OP_UNFOLD || op == LKS_OP_LOCAL;
}

static bool is_free_source(const lks_node *node) {
    return lks_ops[node->op].op_class == LKS_CLASS_SOURCE && node->op != LKS_OP_UNIFORM && !lks_stands_alone(node);
}

/* Random numbers are made whole and then divided, so it is the division that may be stored. */
static bool divides_random(const lks_node *node) {
    return node->op == LKS_OP_LOCAL && lks_made_by(node->operands[0], LKS_OP_UNIFORM);
}

static bool can_inline(const lks_node *node) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (node->op == LKS_OP_CHECK || node->op == LKS_OP_COPY || lks_stands_alone(node) || lks_turns_gradient(node))
        return false;
    return op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_VIEW || op_class == LKS_CLASS_SOURCE;
}

/* Counts the axes first..end that are not 1; a run-time size after the first of them makes it -1. */
static int plain_axes(const lks_type *type, int first, int end) {
    int count = 0;
    for (int i = first; i < end; i++) {
        if (type->dims[i].symbol && count > 0) return -1;
        count += !lks_dim_is(type->dims[i], 1);
    }
    return count;
}

/* A reshape that only splits or only merges each group of axes keeps addresses linear in the loop counters. */
static bool keeps_strides(const lks_node *node) {
    if (node->op != LKS_OP_RESHAPE) return true;
    const lks_type *from = &node->operands[0]->type, *to = &node->results[0]->type;
    const lks_axis_groups groups = lks_group_axes(from, to);
    for (int g = 0; g < groups.count; g++) {
        const int before = plain_axes(from, groups.from[g], groups.from[g + 1]);
        const int after = plain_axes(to, groups.to[g], groups.to[g + 1]);
        if (before < 0 || after < 0 || (before > 1 && after > 1)) return false;
    }
    return true;
}

/* A library needs an address that the host knows, and one stride for each axis. */
static bool suits_library(const lks_node *view) {
    if (view->op == LKS_OP_DYNAMIC_SLICE || view->op == LKS_OP_LOCAL) return false;
    const lks_value *x = view->operands[0];
    const bool merges = view->op == LKS_OP_RESHAPE &&
                        plain_axes(&view->attrs.type, 0, view->attrs.type.rank) < plain_axes(&x->type, 0, x->type.rank);
    return !merges || !x->node || x->node->op == LKS_OP_RESHAPE || !is_strided_view(x->node->op);
}

static void count_uses(chooser *c, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->operand_count; k++) c->fusion->use_counts[node->operands[k]->id]++;
        for (int k = 0; k < node->block_count; k++) count_uses(c, node->blocks[k]);
    }
    for (int i = 0; i < block->yields.count; i++) c->fusion->use_counts[block->yields.items[i]->id]++;
}

/* The ops that give `value` again from something that is in memory anyway, or -1. */
static int distance_from_memory(const chooser *c, const lks_value *value) {
    if (!value->node || lks_stands_alone(value->node)) return 0;
    if (c->recomputed[value->id] >= 0) return c->recomputed[value->id];
    return c->fusion->use_counts[value->id] > 1 || (c->fusion->for_gpu && lks_is_widening(value)) ? 0 : -1;
}

/* Adds `from`, which may be NULL, to the tensors that a value is made of. False if they are too many. */
static bool add_origin(const chooser *c, const lks_value *origins[2], const lks_value *from) {
    if (!from || from == origins[0] || from == origins[1]) return true;
    const bool pairs =
        c->fusion->for_gpu && origins[0] && !origins[1] && lks_is_widening(origins[0]) && lks_is_widening(from);
    if (origins[0] && !pairs) return false;
    origins[pairs] = from;
    return true;
}

static void price_node(chooser *c, const lks_node *node) {
    const lks_value *result = node->results[0];
    const bool view = is_strided_view(node->op);
    bool reads_none = true;
    const lks_value *origins[2] = {NULL, NULL};
    int cost = !view && !is_free_source(node);
    for (int k = 0; k < node->operand_count && cost >= 0; k++) {
        const lks_value *operand = node->operands[k];
        const bool computed = c->reads_none[operand->id];
        reads_none &= computed || lks_is_single(&operand->type);
        if (computed) cost += c->recomputed[operand->id];
        if (computed || lks_is_single(&operand->type) || lks_made_by(operand, LKS_OP_BROADCAST)) continue;
        const int distance = distance_from_memory(c, operand);
        const lks_value *from = c->origin[operand->id] ? c->origin[operand->id] : operand;
        if (c->fusion->for_gpu && lks_is_widening(operand) && from == operand->node->operands[0]) from = operand;
        const bool few = add_origin(c, origins, from) && add_origin(c, origins, c->second[operand->id]);
        cost = distance < 0 || !few ? -1 : cost + distance;
    }
    const bool for_gpu = c->fusion->for_gpu;
    const bool cheap =
        view || lks_op_is(node->op, LKS_TRAIT_CHEAP) || is_free_source(node) || (for_gpu && node->op == LKS_OP_PAD);
    if (cost < 0 || cost > (for_gpu ? MAX_RECOMPUTED_ON_GPU : MAX_RECOMPUTED) || !cheap) return;
    c->recomputed[result->id] = cost;
    c->origin[result->id] = view ? NULL : origins[0];
    c->second[result->id] = view ? NULL : origins[1];
    c->reads_none[result->id] = reads_none;
}

/* To compute it again would keep its operand, which is twice as large. */
static bool rounds_to_half(const lks_node *node) {
    return node->op == LKS_OP_CAST && lks_is_half(node->attrs.dtype) && !lks_is_fixed(&node->results[0]->type);
}

static bool widens_bytes(const lks_node *node) {
    return node->op == LKS_OP_CAST && node->operands[0]->type.dtype == LKS_U8 && node->attrs.dtype != LKS_BOOL;
}

static void price_block(chooser *c, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) price_block(c, node->blocks[k]);
        if (can_inline(node) && lks_contracted_operand(node) < 0 && !rounds_to_half(node)) price_node(c, node);
    }
}

static bool should_inline(const chooser *c, const lks_node *node, const demand *asked) {
    const lks_value *result = node->results[0];
    if (node->op == LKS_OP_CONV_WEIGHT) return true;
    if (!can_inline(node)) return false;
    if (is_free_source(node)) return !asked->strided;
    if (node->op == LKS_OP_UNIFORM && asked->owner && asked->uses == 1 && divides_random(asked->owner)) return true;
    if (asked->depth > MAX_INLINE_DEPTH) return false;
    if (is_strided_view(node->op) && !divides_random(node))
        return !asked->strided || (keeps_strides(node) && (!c->fusion->library_products || suits_library(node)));
    /* Any kernel of ours widens a half type as it reads it, so only the half is ever stored. */
    if (lks_is_widening(node->results[0]) && c->fusion->enabled) return !asked->wide || !c->fusion->library_products;
    if (!c->fusion->enabled || asked->buffered || asked->strided) return false;
    if (c->reads_none[result->id] || (c->fusion->for_gpu && widens_bytes(node))) return true;
    /* A transform has code for each point of its window, and only those at the edge test for padding. */
    if (node->op == LKS_OP_PAD && asked->owner && asked->owner->op == LKS_OP_TRANSFORM) return true;
    if (lks_picks_from_long_rows(node)) return false;
    /* As the product's epilogue it halves what is stored. */
    if (rounds_to_half(node) && lks_made_by(node->operands[0], LKS_OP_DOT)) return false;
    if (c->fusion->library_products && lks_rounds_biased_product(node)) return false;
    /* A kernel computes a scalar once, before its loops. */
    if (asked->repeated && !lks_is_single(&result->type)) return false;
    if ((asked->shared && !c->fusion->roles[node->id].again) || (asked->moved && asked->uses > 1))
        return c->recomputed[result->id] >= 0 && !lks_is_single(&result->type) &&
               (!c->second[result->id] || result->type.dtype == LKS_F32);
    return true;
}

/* A fold reads each element once, but its kernel has a copy of the operand's code for each tap. */
static double count_taps(const lks_node *fold) {
    const lks_value *x = fold->operands[0];
    const int64_t size = x->type.dims[fold->attrs.axis + 1].offset;
    const int64_t taps = fold->attrs.dilation == 1 ? lks_divide_up(size, fold->attrs.step) : size;
    return (double)taps * (lks_made_by(x, LKS_OP_FOLD) ? count_taps(x->node) : 1);
}

/* On a GPU, windows may overlap by half. A use through them is `moved`, so it takes only a few cheap ops. */
static bool repeats_operand(const lks_fusion *fusion, const lks_node *node, int position) {
    switch ((lks_view_op)node->op) {
    case LKS_OP_BROADCAST:
    case LKS_OP_TAKE: return true;
    case LKS_OP_UNFOLD:
        return node->attrs.step * (1 + fusion->for_gpu) < node->attrs.size.offset * node->attrs.dilation;
    case LKS_OP_FOLD: return count_taps(node) > MAX_TAPS;
    case LKS_OP_RESHAPE:
    case LKS_OP_TRANSPOSE:
    case LKS_OP_SLICE:
    case LKS_OP_PAD:
    case LKS_OP_CONCAT:
    case LKS_OP_DYNAMIC_SLICE:
    case LKS_OP_TAKE_ALONG:
    case LKS_OP_LOCAL: return false;
    }
    return lks_ops[node->op].op_class == LKS_CLASS_SPARSE ||
           ((node->op == LKS_OP_SCATTER_ADD || node->op == LKS_OP_SCATTER_SET) && position == 2);
}

static void ask(chooser *c, const lks_node *node, const demand *from) {
    const bool in_place = lks_ops[node->op].op_class != LKS_CLASS_VIEW || node->op == LKS_OP_RESHAPE;
    for (int k = 0; k < node->operand_count; k++) {
        const lks_value *operand = node->operands[k];
        demand *to = &c->demands[operand->id];
        if (lks_needs_buffer(node, k)) {
            to->buffered = true;
            continue;
        }
        const bool crosses_block = operand->block != node->results[0]->block;
        to->shared |= from->shared || crosses_block || (to->owner && to->owner != from->owner);
        to->moved |= from->moved || !in_place;
        to->repeated |= from->repeated || crosses_block || repeats_operand(c->fusion, node, k);
        to->strided |= node->op == LKS_OP_DOT || (from->strided && k == 0);
        to->wide |= node->op == LKS_OP_DOT ? !lks_is_half(lks_factor_type(node)) : from->wide && k == 0;
        to->owner = from->owner;
        to->uses += from->moved && from->uses > 1 ? 2 : 1;
        if (to->depth <= from->depth) to->depth = from->depth + 1;
    }
}

/* Whether inlining `value` into `update` would read the updated tensor anywhere but at the slice being replaced. */
static bool reads_elsewhere(const lks_node *update, const lks_value *value, int *budget) {
    const lks_node *node = value->node;
    if (value == update->operands[0]) return true;
    if (!node || !can_inline(node) || --*budget < 0) return false;
    if (node->op == LKS_OP_DYNAMIC_SLICE && update->op == LKS_OP_UPDATE && node->operands[0] == update->operands[0])
        return node->operands[1] != update->operands[2] || node->attrs.axis != update->attrs.axis;
    for (int k = 0; k < node->operand_count; k++)
        if (reads_elsewhere(update, node->operands[k], budget)) return true;
    return false;
}

static void choose_node(chooser *c, const lks_node *node) {
    lks_fusion_role *role = &c->fusion->roles[node->id];
    if (lks_stands_alone(node)) {
        role->root = true;
        ask(c, node, NULL);
        return;
    }
    const demand *asked = &c->demands[node->results[0]->id];
    role->inlined = should_inline(c, node, asked);
    role->root = asked->buffered || !role->inlined;
    if (role->inlined && asked->uses > 0) {
        demand through = *asked;
        if (divides_random(node)) through.owner = node;
        ask(c, node, &through);
    }
    if (role->root) ask(c, node, &(demand){.owner = node});
    /* Storing the new slice first lets the update stay in place. */
    int budget = MAX_INLINE_DEPTH;
    if (lks_ops[node->op].op_class == LKS_CLASS_SCATTER && reads_elsewhere(node, node->operands[1], &budget))
        c->demands[node->operands[1]->id].depth = MAX_INLINE_DEPTH + 1;
}

static void choose_block(chooser *c, const lks_block *block) {
    for (int i = 0; i < block->yields.count; i++) c->demands[block->yields.items[i]->id].buffered = true;
    for (int i = block->nodes.count; i-- > 0;) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) choose_block(c, node->blocks[k]);
        choose_node(c, node);
    }
}

void lks_choose_roots(lks_fusion *fusion) {
    const int values = fusion->graph->value_count;
    chooser c = {.fusion = fusion,
                 .demands = LKS_NEW(fusion->arena, demand, values),
                 .recomputed = LKS_NEW(fusion->arena, int, values),
                 .origin = LKS_NEW(fusion->arena, const lks_value *, values),
                 .second = LKS_NEW(fusion->arena, const lks_value *, values),
                 .reads_none = LKS_NEW(fusion->arena, bool, values)};
    for (int id = 0; id < values; id++) c.recomputed[id] = -1;
    count_uses(&c, fusion->graph->body);
    price_block(&c, fusion->graph->body);
    choose_block(&c, fusion->graph->body);
}
