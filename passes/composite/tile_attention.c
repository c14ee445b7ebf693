/* Gives `nn.attention` and its gradient the form that GPUs run, which attention.h describes. The forward one gains a
 * result that the gradient takes, so either both change or neither does. The new bodies still say what they mean. */
#include "ir/composite.h"
#include "passes/composite/attention.h"
#include "passes/composite/heads.h"
#include "passes/composite/inline.h"

#include <string.h>

enum { LEAST_QUERIES = 16 }; /* a warp's share. Fewer, as in decoding, have few scores and would leave a GPU idle */

typedef struct {
    bool taken, has_gradient;
    lks_dtype dtype;
    lks_value *y, *stats; /* in the new graph; the first is [batch, heads, tokens, depth] */
} call;

typedef struct {
    const lks_pass_options *options;
    call *calls; /* by the id of a forward node */
} tiling;

static bool calls(const lks_node *node, const char *function) {
    return node && node->op == LKS_OP_COMPOSITE && strcmp(node->attrs.composite->function, function) == 0;
}

static bool is_forward(const lks_node *node, const void *unused) {
    (void)unused;
    return calls(node, "nn.attention");
}

/* NULL unless the node is the gradient of a call that is at hand. */
static const lks_node *forward_of(const lks_node *node) {
    const lks_value *result = calls(node, "nn.attention.gradient") ? lks_composite_operand(node, "result0") : NULL;
    return result && is_forward(result->node, NULL) ? result->node : NULL;
}

static const char *operand_name(const lks_node *node, int position) {
    return node->attrs.composite->body->body->params.items[position]->name;
}

static lks_attention_role role_of(const char *name) {
    if (strcmp(name, "result0") == 0) return LKS_ATTENTION_Y;
    if (strcmp(name, "cotangent0") == 0) return LKS_ATTENTION_DY;
    int role = 0;
    while (role < LKS_ATTENTION_ROLES && strcmp(name, lks_attention_roles[role].name) != 0) role++;
    return role;
}

/* As [batch, heads, rows, columns], when it broadcasts against `q`. Its rank is -1 if it has no such form. */
static lks_type in_four_axes(lks_type type, const lks_type *q) {
    const lks_type none = {.rank = -1};
    if (type.rank > q->rank) return none;
    while (type.rank < q->rank) type = lks_insert_axis(type, 0, lks_fixed(1));
    while (type.rank < 4) type = lks_insert_axis(type, type.rank - 2, lks_fixed(1));
    bool is_shared = true, is_whole = true;
    for (int i = 0; i < q->rank - 3; i++) {
        is_shared &= lks_dim_is(type.dims[i], 1);
        is_whole &= lks_dim_equal(type.dims[i], q->dims[i]);
    }
    for (; type.rank > 4; type = lks_remove_axis(type, 1))
        if (type.dims[1].symbol || !lks_dim_multiply(type.dims[0], type.dims[1], &type.dims[0])) return none;
    return is_shared || is_whole ? type : none;
}

static lks_type shape_of(const lks_node *node, const char *name) {
    return in_four_axes(lks_composite_operand(node, name)->type, &lks_composite_operand(node, "q")->type);
}

static bool is_product_in(const lks_node *node, const void *dtype) {
    return node->op == LKS_OP_DOT && node->results[0]->type.dtype == *(const lks_dtype *)dtype;
}

static lks_dtype choose_dtype(const lks_node *node, const lks_pass_options *options) {
    const lks_block *body = node->attrs.composite->body->body;
    if (lks_any_node(body, is_product_in, &(lks_dtype){LKS_F64})) return LKS_F64;
    lks_dtype dtype = lks_composite_operand(node, "q")->type.dtype;
    if (lks_composite_operand(node, "k")->type.dtype != dtype || lks_composite_operand(node, "v")->type.dtype != dtype)
        dtype = LKS_F32;
    if (dtype == LKS_F32 && lks_any_node(body, is_product_in, &options->precision)) dtype = options->precision;
    const int64_t depth = shape_of(node, "q").dims[3].offset, value_depth = shape_of(node, "v").dims[3].offset;
    return lks_tiles_attention(&options->target, dtype, depth, value_depth) ? dtype : LKS_F32;
}

/* Of the softmax, or NULL. */
static const lks_value *find_reduction(const lks_node *node, lks_op op) {
    const lks_block *body = node->attrs.composite->body->body;
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *part = body->nodes.items[i];
        if (part->op != op || part->results[0]->type.dtype != LKS_F32) continue;
        if (op == LKS_OP_MAX || lks_made_by(part->operands[0], LKS_OP_EXP)) return part->results[0];
    }
    return NULL;
}

/* A `training` that is known only at run time leaves the call a composite only if there is nothing to drop. */
static bool is_idle(const lks_node *node, int position) {
    return strcmp(operand_name(node, position), "training") == 0 && !lks_composite_operand(node, "key");
}

static bool operand_fits(const lks_node *node, int position, const lks_type *scores) {
    const lks_attention_role role = role_of(operand_name(node, position));
    const lks_type *own = &node->operands[position]->type;
    if (is_idle(node, position)) return true;
    if (role >= LKS_ATTENTION_KEY) return role < LKS_ATTENTION_ROLES && own->rank == 0;
    if (role != LKS_ATTENTION_MASK && role != LKS_ATTENTION_BIAS) return lks_is_float(own->dtype);
    const lks_type type = shape_of(node, lks_attention_roles[role].name);
    for (int i = 0; i < type.rank; i++)
        if (!lks_dim_is(type.dims[i], 1) && !lks_dim_equal(type.dims[i], scores->dims[i])) return false;
    return type.rank == 4 && (role == LKS_ATTENTION_MASK ? own->dtype == LKS_BOOL : lks_is_float(own->dtype));
}

static bool arguments_fit(const lks_node *node) {
    const lks_composite *composite = node->attrs.composite;
    for (int i = 0; i < composite->arguments.count; i++)
        if (composite->arguments.items[i].text) return false;
    const lks_argument *mask = lks_composite_argument(node, "mask");
    return (!mask || mask->number != 0) && !lks_composite_argument(node, "bias");
}

static bool forward_fits(const lks_node *node, const lks_sizes *sizes) {
    if (!lks_composite_operand(node, "q") || !lks_composite_operand(node, "k") || !lks_composite_operand(node, "v") ||
        lks_composite_operand(node, "q")->type.rank < 2 || !arguments_fit(node))
        return false;
    const lks_type q = shape_of(node, "q"), k = shape_of(node, "k"), v = shape_of(node, "v");
    if (q.rank < 0 || k.rank < 0 || v.rank < 0 || q.dims[1].symbol || k.dims[1].symbol || q.dims[3].symbol ||
        v.dims[3].symbol || k.dims[1].offset < 1 || q.dims[1].offset % k.dims[1].offset != 0)
        return false;
    const lks_type scores = lks_with_dim(q, 3, k.dims[2]), rows = lks_remove_axis(q, 3),
                   as_k = lks_with_dim(v, 3, q.dims[3]);
    const lks_type keys = lks_remove_axis(k, 3);
    if (!lks_dim_equal(q.dims[0], k.dims[0]) || !lks_same_shape(&k, &as_k) || lks_element_count(&scores, sizes) == 0 ||
        lks_element_count(&rows, sizes) > INT32_MAX / 2 || lks_element_count(&keys, sizes) > INT32_MAX / 2 ||
        (!q.dims[2].symbol && q.dims[2].offset < LEAST_QUERIES))
        return false;
    for (int i = 0; i < node->operand_count; i++)
        if (!operand_fits(node, i, &scores)) return false;
    const lks_value *top = find_reduction(node, LKS_OP_MAX), *total = find_reduction(node, LKS_OP_SUM);
    return top && total && lks_same_count(&top->type, &rows) && lks_same_count(&total->type, &rows);
}

static bool gradient_fits(const lks_node *node) {
    for (int i = 0; i < node->result_count; i++) {
        const lks_attention_role role = role_of(operand_name(node, node->attrs.composite->gradient_by.items[i]));
        if (role <= LKS_ATTENTION_V) continue;
        if (role != LKS_ATTENTION_BIAS) return false;
        const lks_type bias = shape_of(node, "bias");
        if (!lks_dim_equal(bias.dims[2], shape_of(node, "q").dims[2]) ||
            !lks_dim_equal(bias.dims[3], shape_of(node, "k").dims[2]))
            return false;
    }
    return true;
}

static void choose(const tiling *t, const lks_block *block, const lks_sizes *sizes) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i], *forward = forward_of(node);
        for (int k = 0; k < node->block_count; k++) choose(t, node->blocks[k], sizes);
        if (forward) {
            call *c = &t->calls[forward->id];
            c->has_gradient = true;
            c->taken = c->taken && gradient_fits(node);
        } else if (is_forward(node, NULL) && forward_fits(node, sizes)) {
            call *c = &t->calls[node->id];
            c->dtype = choose_dtype(node, t->options);
            c->taken = lks_tiles_attention(&t->options->target, c->dtype, shape_of(node, "q").dims[3].offset,
                                           shape_of(node, "v").dims[3].offset);
        }
    }
}

/* A new composite in the making. */
typedef struct {
    lks_rewriter *r;
    const lks_node *old;
    call *call;
    lks_composite composite;
    lks_builder body;
    lks_values operands;
    lks_rewriter inlined;                    /* from the old body to the new */
    lks_value *tensors[LKS_ATTENTION_STATS]; /* outside, in four axes */
    lks_heads heads[LKS_ATTENTION_STATS];
} maker;

static void set(maker *m, const char *name, double number) {
    LKS_PUSH(m->body.arena, m->composite.arguments, (lks_argument){name, .number = number});
}

static void set_layout(maker *m, lks_attention_role role, const lks_heads *heads) {
    if (!heads->by_tokens) return;
    set(m, lks_attention_roles[role].column, (double)heads->column);
    set(m, lks_attention_roles[role].step, (double)heads->step);
}

static lks_value *pass_in(maker *m, lks_attention_role role, lks_value *buffer) {
    lks_value *param = lks_param(&m->body, buffer->type);
    param->name = lks_attention_roles[role].name;
    LKS_PUSH(m->body.arena, m->operands, buffer);
    return param;
}

/* These three give what stands for `x` in the body. */
static lks_value *pass_heads(maker *m, lks_attention_role role, lks_value *x, lks_type shape) {
    lks_builder *b = &m->r->b;
    m->tensors[role] = role == LKS_ATTENTION_Y ? m->call->y : lks_reshape(b, lks_uncast(b, x, m->call->dtype), shape);
    const lks_heads *heads = &m->heads[role];
    m->heads[role] = lks_find_heads(m->tensors[role]);
    set_layout(m, role, heads);
    lks_value *inside = lks_view_alike(&m->body, m->tensors[role], heads->buffer, pass_in(m, role, heads->buffer));
    return lks_cast(&m->body, lks_reshape(&m->body, inside, x->type), x->type.dtype);
}

/* A broadcast stays a stride of 0. */
static lks_value *pass_grid(maker *m, lks_attention_role role, lks_value *x) {
    lks_builder *b = &m->r->b;
    const lks_type *q = &lks_composite_operand(m->old, "q")->type;
    lks_value *source = x;
    lks_type shape = x->type;
    if (lks_made_by(x, LKS_OP_BROADCAST) && q->rank <= 4) {
        source = x->node->operands[0];
        for (int i = 0; i < shape.rank; i++)
            if (lks_axes_find(&x->node->attrs.axes, i) < 0) shape.dims[i] = lks_fixed(1);
    }
    const bool widens = role == LKS_ATTENTION_BIAS && x->type.dtype != m->call->dtype;
    lks_value *buffer = lks_reshape(b, widens ? lks_cast(b, source, LKS_F32) : source, in_four_axes(shape, q));
    lks_value *inside =
        lks_cast(&m->body, lks_reshape(&m->body, pass_in(m, role, buffer), source->type), x->type.dtype);
    return source == x ? inside : lks_broadcast(&m->body, inside, x->type, x->node->attrs.axes);
}

static lks_value *pass_scalar(maker *m, lks_attention_role role, lks_value *x) {
    lks_value *wide = lks_cast(&m->r->b, x, role >= LKS_ATTENTION_SCALE ? LKS_F32 : LKS_I64);
    return lks_cast(&m->body, pass_in(m, role, wide), x->type.dtype);
}

static void set_arguments(maker *m) {
    static const char *const kept[] = {"causal", "scale", "dropout"};
    const lks_node *old = m->old;
    const lks_argument *trusts = lks_composite_argument(old, "assume_finite");
    const bool masks = lks_composite_operand(old, "mask") || lks_composite_argument(old, "mask");
    set(m, "heads", (double)shape_of(old, "q").dims[1].offset);
    set(m, "groups", (double)shape_of(old, "k").dims[1].offset);
    set(m, "depth", (double)shape_of(old, "q").dims[3].offset);
    set(m, "value_depth", (double)shape_of(old, "v").dims[3].offset);
    if (masks && !(trusts && trusts->number != 0)) set(m, "guarded", 1);
    for (int i = 0; i < LKS_COUNT(kept); i++) {
        const lks_argument *argument = lks_composite_argument(old, kept[i]);
        if (argument) set(m, kept[i], i == 0 ? argument->number != 0 : argument->number);
    }
}

static void begin(maker *m) {
    const lks_node *old = m->old;
    lks_value **operands = lks_mapped_operands(m->r, old);
    m->r->b.where = old->where;
    m->body = lks_new_graph(m->r->b.graph->module);
    m->body.where = old->where;
    m->composite.function = LKS_TILED_ATTENTION;
    set_arguments(m);
    for (int i = 0; i < old->operand_count; i++) {
        const char *name = operand_name(old, i);
        const lks_attention_role role = role_of(name);
        operands[i] = is_idle(old, i)              ? lks_full(&m->body, operands[i]->type, 0)
                      : role < LKS_ATTENTION_STATS ? pass_heads(m, role, operands[i], shape_of(old, name))
                      : role < LKS_ATTENTION_KEY   ? pass_grid(m, role, operands[i])
                                                   : pass_scalar(m, role, operands[i]);
    }
    m->inlined = lks_inline_body(m->body, old->attrs.composite->body, operands);
}

static lks_value *old_result(maker *m, int position, lks_type shape, lks_dtype dtype) {
    lks_value *x = lks_mapped(&m->inlined, m->old->attrs.composite->body->body->yields.items[position]);
    return lks_cast(&m->body, lks_reshape(&m->body, x, shape), dtype);
}

static void bind(maker *m, int position, lks_value *x) {
    const lks_value *old = m->old->results[position];
    lks_bind(m->r, old, lks_cast(&m->r->b, lks_reshape(&m->r->b, x, old->type), old->type.dtype));
}

/* The next thing to be yielded has that role. */
static int announce(maker *m, lks_attention_role role) {
    const int position = m->body.block->yields.count;
    set(m, lks_attention_roles[role].name, position);
    return position;
}

static lks_value *swap_heads_and_tokens(lks_builder *b, lks_value *x) {
    return lks_transpose(b, x, (lks_axes){4, {0, 2, 1, 3}});
}

static int yield_heads(maker *m, lks_attention_role role, lks_value *x, bool by_tokens) {
    const int position = announce(m, role);
    set_layout(m, role, &(lks_heads){.by_tokens = by_tokens, .step = x->type.dims[3].offset});
    lks_yield(&m->body, by_tokens ? swap_heads_and_tokens(&m->body, x) : x);
    return position;
}

static lks_value *const *end(maker *m) {
    m->r->b.where = m->old->where;
    return lks_emit_composite(&m->r->b, &m->composite, m->body.graph, m->operands.items)->results;
}

static lks_value *make_stats(maker *m) {
    lks_builder *b = &m->body;
    const lks_type column = lks_with_dim(m->tensors[LKS_ATTENTION_Q]->type, 3, lks_fixed(1));
    lks_value *parts[] = {lks_reshape(b, lks_mapped(&m->inlined, find_reduction(m->old, LKS_OP_MAX)), column),
                          lks_reshape(b, lks_mapped(&m->inlined, find_reduction(m->old, LKS_OP_SUM)), column)};
    parts[1] = lks_unary(b, LKS_OP_LOG, parts[1]);
    const lks_argument *trusts = lks_composite_argument(m->old, "assume_finite");
    const bool is_plain = lks_is_half(m->call->dtype) && !lks_composite_operand(m->old, "mask") &&
                          (!lks_composite_argument(m->old, "mask") || (trusts && trusts->number != 0)) &&
                          !lks_composite_operand(m->old, "bias") && !lks_composite_operand(m->old, "key");
    if (is_plain) return lks_binary(b, LKS_OP_ADD, parts[0], parts[1]);
    return lks_emit_node(b, LKS_OP_CONCAT, parts, 2, &(lks_attrs){.axis = 3})->results[0];
}

/* A token's heads lie side by side in the result, as the layer after it takes them. */
static void make_forward(maker *m) {
    begin(m);
    const lks_type shape = lks_with_dim(shape_of(m->old, "q"), 3, shape_of(m->old, "v").dims[3]);
    yield_heads(m, LKS_ATTENTION_Y, old_result(m, 0, shape, m->call->dtype), true);
    if (m->call->has_gradient) {
        announce(m, LKS_ATTENTION_STATS);
        lks_yield(&m->body, make_stats(m));
    }
    lks_value *const *results = end(m);
    m->call->y = swap_heads_and_tokens(&m->r->b, results[0]);
    m->call->stats = m->call->has_gradient ? results[1] : NULL;
    bind(m, 0, m->call->y);
}

/* By Q, K and V. */
typedef struct {
    lks_value *inside; /* NULL if it is not wanted */
    int old_position, position;
    bool is_packed;
} gradient;

/* If those that are views of the buffer fill it, their gradients are one result of the same layout. */
static void pack_gradients(maker *m, gradient *gradients, const lks_value *buffer) {
    const lks_type row = lks_remove_axis(lks_remove_axis(buffer->type, 0), 0);
    int roles[3], count = 0;
    int64_t column = 0;
    for (int round = 0; round < 3; round++) {
        for (int role = 0; role < 3; role++) {
            const lks_heads *heads = &m->heads[role];
            const lks_dim *dims = m->tensors[role]->type.dims;
            if (!gradients[role].inside || gradients[role].is_packed || !heads->by_tokens || heads->buffer != buffer ||
                heads->column != column || heads->step != dims[3].offset)
                continue;
            roles[count++] = role;
            column += dims[1].offset * dims[3].offset;
        }
    }
    if (count < 2 || column != lks_element_count(&row, NULL)) return;
    lks_value *parts[3];
    for (int i = 0; i < count; i++) {
        gradient *g = &gradients[roles[i]];
        lks_value *x = swap_heads_and_tokens(&m->body, g->inside);
        const lks_dim width = lks_fixed(x->type.dims[2].offset * x->type.dims[3].offset);
        parts[i] = lks_reshape(&m->body, x, lks_with_dim(lks_remove_axis(x->type, 3), 2, width));
        g->position = announce(m, LKS_ATTENTION_DQ + roles[i]);
        g->is_packed = true;
        set_layout(m, LKS_ATTENTION_DQ + roles[i], &m->heads[roles[i]]);
    }
    lks_value *all = lks_emit_node(&m->body, LKS_OP_CONCAT, parts, count, &(lks_attrs){.axis = 2})->results[0];
    lks_yield(&m->body, lks_reshape(&m->body, all, buffer->type));
}

static void make_gradient(maker *m) {
    const lks_node *old = m->old;
    gradient gradients[3] = {0};
    int by_bias = -1;
    begin(m);
    pass_in(m, LKS_ATTENTION_STATS, m->call->stats);
    for (int i = 0; i < old->result_count; i++) {
        const lks_attention_role role = role_of(operand_name(old, old->attrs.composite->gradient_by.items[i]));
        if (role == LKS_ATTENTION_BIAS)
            by_bias = i;
        else
            gradients[role] = (gradient){old_result(m, i, m->tensors[role]->type, m->call->dtype), .old_position = i};
    }
    if (by_bias >= 0) {
        announce(m, LKS_ATTENTION_DBIAS);
        lks_yield(&m->body, old_result(m, by_bias, shape_of(old, "bias"), LKS_F32));
    }
    for (int role = 0; role < 3; role++) {
        gradient *g = &gradients[role];
        if (g->inside && m->heads[role].by_tokens) pack_gradients(m, gradients, m->heads[role].buffer);
        if (g->inside && !g->is_packed)
            g->position = yield_heads(m, LKS_ATTENTION_DQ + role, g->inside, m->heads[role].by_tokens);
    }
    lks_value *const *results = end(m);
    lks_builder *b = &m->r->b;
    if (by_bias >= 0) bind(m, by_bias, results[0]);
    for (int role = 0; role < 3; role++) {
        const gradient *g = &gradients[role];
        if (!g->inside) continue;
        lks_value *x = results[g->position];
        if (g->is_packed) /* `simplify` cancels these views against those of the backward pass */
            x = lks_view_alike(b, m->tensors[role], m->heads[role].buffer, x);
        else if (m->heads[role].by_tokens)
            x = swap_heads_and_tokens(b, x);
        bind(m, g->old_position, x);
    }
}

static bool visit(lks_rewriter *r, const lks_node *node) {
    const tiling *t = r->context;
    const lks_node *forward = forward_of(node);
    maker m = {r, node, .call = &t->calls[(forward ? forward : node)->id]};
    if (m.call->taken) (forward ? make_gradient : make_forward)(&m);
    return m.call->taken;
}

lks_graph *lks_pass_tile_attention(const lks_graph *graph, const lks_pass_options *options) {
    if (options->keeps_bits || !options->fuse || !options->target.has_gpu ||
        !lks_any_node(graph->body, is_forward, NULL))
        return (lks_graph *)graph;
    const lks_sizes sizes = lks_global_sizes(options);
    tiling t = {options, LKS_NEW(graph->module->arena, call, graph->node_count)};
    choose(&t, graph->body, &sizes);
    return lks_pass_simplify(lks_pass_remove_dead(lks_rewrite(graph, visit, &t), options), options);
}
