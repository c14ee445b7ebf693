/* Builds each op once, and outside the loops that it doesn't depend on. */
#include "ir/infer.h"
#include "passes/simplify/simplify.h"

#include <string.h>
#include <xxhash.h>

enum { KEY_WORDS = 8 * LKS_MAX_RANK };

/* Attributes, without the padding and the unused items that make their bytes unfit to compare. */
typedef struct {
    size_t count;
    int64_t words[KEY_WORDS];
} key;

static void add_word(key *k, int64_t word) {
    k->words[k->count++] = word;
}

static void add_dim(key *k, lks_dim dim) {
    add_word(k, dim.symbol);
    add_word(k, dim.scale);
    add_word(k, dim.offset);
}

static void add_type(key *k, lks_type type) {
    add_word(k, type.dtype);
    add_word(k, type.rank);
    for (int i = 0; i < type.rank; i++) add_dim(k, type.dims[i]);
}

static void add_axes(key *k, lks_axes axes) {
    add_word(k, axes.count);
    for (int i = 0; i < axes.count; i++) add_word(k, axes.at[i]);
}

static void add_window(key *k, lks_window window) {
    memcpy(k->words + k->count, &window, sizeof window);
    k->count += sizeof window / sizeof(int64_t);
}

static void add_data(key *k, const lks_attrs *attrs) {
    const XXH128_hash_t hash = XXH3_128bits(attrs->data, (size_t)lks_byte_count(&attrs->type, NULL));
    add_word(k, (int64_t)hash.low64);
    add_word(k, (int64_t)hash.high64);
}

static void add_attributes(key *k, lks_op op, const lks_attrs *attrs) {
#define ADD_TYPE(value) add_type(k, value)
#define ADD_AXES(value) add_axes(k, value)
#define ADD_DIM(value) add_dim(k, value)
#define ADD_WINDOW(value) add_window(k, value)
#define ADD_DATA(value) add_data(k, attrs)
#define ADD_COMPOSITE(value) add_word(k, (intptr_t)(value))
#define ADD_INT(value) add_word(k, value)
#define ADD_INT64 ADD_INT
#define ADD_DTYPE ADD_INT
#define ADD_BOOL ADD_INT
#define ADD_CHECK ADD_INT
#define ADD_OP ADD_INT
#define ADD_ATTRIBUTE(id, field, c_type, kind) \
    if (lks_op_has(op, LKS_ATTRIBUTE_##id)) ADD_##kind(attrs->field);
    LKS_ATTRIBUTES(ADD_ATTRIBUTE)
}

/* Gives false if the operands don't fit in the key. */
static bool find_key(key *k, const lks_draft *d) {
    add_word(k, d->op);
    add_attributes(k, d->op, &d->attrs);
    if (k->count + (size_t)d->operand_count > KEY_WORDS) return false;
    const bool swapped = lks_op_is(d->op, LKS_TRAIT_COMMUTATIVE) && d->operands[0]->id > d->operands[1]->id;
    for (int i = 0; i < d->operand_count; i++) add_word(k, d->operands[swapped ? 1 - i : i]->id);
    return true;
}

/* These stand for a buffer or an effect, not just for a value. */
static bool is_unique(lks_op op) {
    return op == LKS_OP_COPY || op == LKS_OP_EMPTY || lks_ops[op].op_class == LKS_CLASS_VARIABLE;
}

/* A check stays, since the loop may make no trip, and so the ops that it guards stay too. */
static lks_block *home_of(const lks_simplifier *s, const lks_draft *d) {
    lks_block *block = s->r.b.block;
    if (is_unique(d->op) || d->op == LKS_OP_CHECK) return block;
    for (; block->parent && block->params.count > 0; block = block->parent)
        for (int i = 0; i < d->operand_count; i++)
            if (d->operands[i]->block == block) return block;
    return block;
}

const lks_node *lks_make_node(lks_simplifier *s, const lks_draft *d) {
    key k = {0};
    /* A transform's result is larger than its operand, and is sooner computed again than kept. */
    const bool shared = !is_unique(d->op) && d->op != LKS_OP_TRANSFORM && find_key(&k, d);
    lks_node *node = shared ? lks_map_get(&s->made, k.words, k.count * sizeof *k.words) : NULL;
    lks_builder b = s->r.b;
    b.block = home_of(s, d);
    /* A branch makes these for itself. Else they would be stored for it, even if it is not taken. */
    const bool repeats = d->op == LKS_OP_PAD || d->op == LKS_OP_ISFINITE;
    if (node &&
        (repeats ? node->results[0]->block == b.block : lks_block_within(s->r.b.block, node->results[0]->block)))
        return node;
    node = lks_emit_node(&b, d->op, d->operands, d->operand_count, &d->attrs);
    if (shared && node->result_count > 0) lks_map_put(&s->made, k.words, k.count * sizeof *k.words, node);
    if (node->result_count == 1) lks_note_range(s, node->results[0]);
    return node;
}

static lks_rules_fn *rules_for(lks_op op) {
    if (op == LKS_OP_DOT) return lks_simplify_product;
    switch (lks_ops[op].op_class) {
    case LKS_CLASS_ELEMENTWISE: return op == LKS_OP_COPY ? NULL : lks_simplify_elementwise;
    case LKS_CLASS_VIEW: return lks_simplify_view;
    case LKS_CLASS_REDUCTION: return lks_simplify_reduction;
    case LKS_CLASS_SCATTER: return lks_simplify_scatter;
    default: return NULL;
    }
}

lks_value *lks_make_draft(lks_simplifier *s, const lks_draft *d) {
    lks_rules_fn *rules = rules_for(d->op);
    lks_value *result = lks_fold(s, d);
    if (!result && rules) result = rules(s, d);
    return result ? result : lks_make_node(s, d)->results[0];
}

lks_value *lks_make(lks_simplifier *s, lks_op op, lks_value *x, lks_value *y, lks_value *z, const lks_attrs *attrs) {
    lks_value *operands[] = {x, y, z};
    lks_node node = {.op = op, .operands = operands, .operand_count = !!x + !!y + !!z, .where = s->r.b.where};
    if (attrs) node.attrs = *attrs;
    return lks_make_draft(s, &(lks_draft){.op = op,
                                          .attrs = node.attrs,
                                          .operands = operands,
                                          .operand_count = node.operand_count,
                                          .type = lks_infer(s->r.b.graph->module, &node, &(lks_type){0}).items[0]});
}

lks_value *lks_make_binary(lks_simplifier *s, lks_op op, lks_value *x, lks_value *y) {
    return lks_make(s, op, x, y, NULL, NULL);
}

lks_value *lks_make_full(lks_simplifier *s, lks_type type, double number) {
    void *data = LKS_NEW(s->r.b.arena, int64_t, 1);
    lks_set_float(type.dtype, data, 0, number);
    const lks_attrs attrs = {.type = lks_scalar_type(type.dtype), .data = data};
    return lks_make_broadcast(s, lks_make(s, LKS_OP_CONSTANT, NULL, NULL, NULL, &attrs), type, (lks_axes){0});
}

lks_value *lks_make_broadcast(lks_simplifier *s, lks_value *x, lks_type shape, lks_axes kept) {
    lks_attrs attrs = {.type = lks_with_dtype(shape, x->type.dtype)};
    lks_axes order = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        const int from = lks_axes_find(&kept, axis);
        if (from < 0) continue;
        order.at[order.count++] = from;
        attrs.axes.at[attrs.axes.count++] = axis;
    }
    x = lks_make_transpose(s, x, order);
    return kept.count == shape.rank ? x : lks_make(s, LKS_OP_BROADCAST, x, NULL, NULL, &attrs);
}

lks_value *lks_make_reshape(lks_simplifier *s, lks_value *x, lks_type shape) {
    if (lks_same_shape(&x->type, &shape)) return x;
    return lks_make(s, LKS_OP_RESHAPE, x, NULL, NULL, &(lks_attrs){.type = lks_with_dtype(shape, x->type.dtype)});
}

lks_value *lks_make_transpose(lks_simplifier *s, lks_value *x, lks_axes order) {
    for (int i = 0; i < order.count; i++)
        if (order.at[i] != i) return lks_make(s, LKS_OP_TRANSPOSE, x, NULL, NULL, &(lks_attrs){.axes = order});
    return x;
}
