/* A product of a few dozen rows spends much of its time on packing its weight. So a weight that several of them use, or
 * the trips of a loop, is packed once, in a layout that tiles read in place: [..., columns / width, depth..., width].
 * So is a frozen one, which the step's prologue then packs once for good. */
#include "ir/rewrite.h"
#include "passes/analysis/frozen.h"
#include "passes/passes.h"
#include "passes/sum_order.h"

/* Chosen, not tuned. */
enum {
    LEAST_ELEMENTS = 1 << 16, /* of a weight; a smaller one is packed from the cache */
    MOST_ROWS = 128,          /* with more, packing is too small a part of a product to spend memory on */
    LEAST_USES = 3,           /* that pay for writing the copy, and reading it again */
};

/* Of one weight, with one axis as its columns. */
typedef struct {
    int uses;
    lks_value *packed;
} layout;

typedef struct {
    lks_sizes sizes, global_sizes;
    const lks_constancy *constancy;
    layout (**layouts)[2]; /* by value id, by axis, and by whether it is in pairs */
    bool has_pairs;        /* the CPU multiplies bf16 two terms at a time, which it wants side by side */
    bool *streamed;        /* by value id: a product of a few rows reads it as it lies, and that is most of the step */
} packer;

/* A product's weight, as it lies in memory. */
typedef struct {
    int side, axis;
    const lks_value *value;
    int64_t width;
    int paired_axis; /* or -1 */
    double rows, global_rows;
} weight;

static const lks_axes *labels_of(const lks_node *dot, int side) {
    return side ? &dot->attrs.other_axes : &dot->attrs.axes;
}

static bool is_own_axis(const lks_node *dot, int side, int axis) {
    return lks_axes_find(labels_of(dot, !side), labels_of(dot, side)->at[axis]) < 0;
}

static double count_rows(const lks_node *dot, int side, const lks_sizes *sizes) {
    const lks_type *type = &dot->operands[side]->type;
    double rows = 1;
    for (int axis = 0; axis < type->rank; axis++)
        if (is_own_axis(dot, side, axis)) rows *= (double)lks_dim_size(type->dims[axis], sizes);
    return rows;
}

/* A product widens a half type in its registers. */
static const lks_value *in_memory(const lks_value *factor) {
    const bool widens = lks_made_by(factor, LKS_OP_CAST) && factor->type.dtype == LKS_F32 &&
                        lks_is_half(factor->node->operands[0]->type.dtype);
    return widens ? factor->node->operands[0] : factor;
}

/* Whole tiles of every instruction set, if the columns allow. */
static int64_t width_for(int64_t columns) {
    static const int widths[] = {64, 48, 32};
    for (int i = 0; i < LKS_COUNT(widths); i++)
        if (columns % widths[i] == 0) return widths[i];
    return 0;
}

static bool find_weight(const packer *p, const lks_node *dot, weight *w) {
    if (dot->op != LKS_OP_DOT || !lks_is_float(dot->results[0]->type.dtype)) return false;
    const int side = count_rows(dot, 1, &p->global_sizes) >= count_rows(dot, 0, &p->global_sizes);
    *w = (weight){.side = side,
                  .axis = -1,
                  .value = in_memory(dot->operands[side]),
                  .rows = count_rows(dot, !side, &p->sizes),
                  .global_rows = count_rows(dot, !side, &p->global_sizes)};
    const lks_type *type = &w->value->type;
    if (!lks_is_fixed(type) || lks_element_count(type, NULL) < LEAST_ELEMENTS) return false;
    for (int axis = 0; axis < type->rank; axis++)
        if (is_own_axis(dot, side, axis)) w->axis = axis;
    if (w->axis < 0) return false;
    w->width = width_for(type->dims[w->axis].offset);
    const int last = type->rank - 1 - (w->axis == type->rank - 1);
    const bool pairs =
        p->has_pairs && type->dtype == LKS_BF16 && in_memory(dot->operands[!side])->type.dtype == LKS_BF16;
    const bool is_depth = last >= 0 && labels_of(dot, side)->at[last] >= dot->attrs.rank;
    w->paired_axis = pairs && is_depth && type->dims[last].offset % 2 == 0 ? last : -1;
    return true;
}

static bool gains(const lks_node *dot, const weight *w) {
    const lks_type *type = &w->value->type;
    const bool has_room = type->rank + 1 < LKS_MAX_RANK && dot->operands[!w->side]->type.rank < LKS_MAX_RANK &&
                          dot->attrs.rank < LKS_MAX_RANK;
    return has_room && w->width > 0 && w->global_rows > LKS_SKINNY_ROWS && w->rows <= MOST_ROWS &&
           !(w->axis == type->rank - 1 && type->dims[w->axis].offset == w->width);
}

static int count_trips(const lks_block *block, const lks_block *home) {
    for (; block != home; block = block->parent) {
        const int64_t trips = lks_constant_trips(block->owner);
        if (lks_is_loop(block->owner)) return trips >= 0 && trips < LEAST_USES ? (int)trips : LEAST_USES;
    }
    return 1;
}

static void count_uses(packer *p, lks_arena *arena, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++) count_uses(p, arena, node->blocks[k]);
        weight w;
        if (!find_weight(p, node, &w)) continue;
        p->streamed[w.value->id] |= w.global_rows <= LKS_SKINNY_ROWS;
        if (!gains(node, &w)) continue;
        if (!p->layouts[w.value->id]) p->layouts[w.value->id] = lks_alloc(arena, LKS_MAX_RANK, sizeof(layout[2]));
        p->layouts[w.value->id][w.axis][w.paired_axis >= 0].uses +=
            p->constancy[w.value->id] == LKS_FROZEN ? LEAST_USES : count_trips(block, w.value->block);
    }
}

static layout *layout_for(const packer *p, const lks_node *dot, weight *w) {
    if (!find_weight(p, dot, w) || !gains(dot, w) || p->streamed[w->value->id]) return NULL;
    layout *found = &p->layouts[w->value->id][w->axis][w->paired_axis >= 0];
    return found->uses >= LEAST_USES ? found : NULL;
}

static bool is_packed(const lks_node *node, const void *context) {
    return layout_for(context, node, &(weight){0}) != NULL;
}

/* An operand of a product. */
typedef struct {
    lks_value *value;
    lks_axes labels;
} factor;

/* Makes two axes of the one with that label. The second gets `size` and the `added` label. */
static void split(lks_builder *b, factor *f, int label, int64_t size, int added) {
    const int axis = lks_axes_find(&f->labels, label);
    for (int i = f->labels.count++; i > axis; i--) f->labels.at[i] = i == axis + 1 ? added : f->labels.at[i - 1];
    const lks_type *type = &f->value->type;
    const lks_dim parts = lks_fixed(type->dims[axis].offset / size);
    f->value = lks_reshape(b, f->value, lks_insert_axis(lks_with_dim(*type, axis, lks_fixed(size)), axis, parts));
}

static void move(lks_builder *b, factor *f, int label, int to) {
    int at = lks_axes_find(&f->labels, label);
    f->value = lks_move_axis(b, f->value, at, to);
    for (; at != to; at += at < to ? 1 : -1) f->labels.at[at] = f->labels.at[at < to ? at + 1 : at - 1];
    f->labels.at[to] = label;
}

static bool visit(lks_rewriter *r, const lks_node *dot) {
    weight w;
    layout *shared = layout_for(r->context, dot, &w);
    if (!shared) return false;
    /* The label after the columns' is made free for a tile's, and one after all others is for the terms of a pair. */
    const int columns = labels_of(dot, w.side)->at[w.axis];
    int pair = 0;
    factor factors[2], *own = &factors[w.side];
    for (int side = 0; side < 2; side++) {
        factors[side] = (factor){lks_mapped(r, in_memory(dot->operands[side])), *labels_of(dot, side)};
        for (int *label = factors[side].labels.at; label < factors[side].labels.at + factors[side].labels.count;
             label++) {
            *label += *label > columns;
            if (pair <= *label) pair = *label + 1;
        }
    }
    lks_builder home = r->b;
    home.block = own->value->block;
    const int depth = w.paired_axis < 0 ? -1 : own->labels.at[w.paired_axis];
    split(&home, own, columns, w.width, columns + 1);
    move(&home, own, columns, 0);
    move(&home, own, columns + 1, own->labels.count - 1);
    if (depth >= 0) {
        split(&r->b, &factors[!w.side], depth, 2, pair);
        split(&home, own, depth, 2, pair);
        move(&home, own, pair, own->labels.count - 1);
    }
    if (!shared->packed) shared->packed = lks_unary(&home, LKS_OP_COPY, own->value);
    own->value = shared->packed;
    const lks_type *type = &dot->results[0]->type;
    for (int side = 0; side < 2; side++) factors[side].value = lks_cast(&r->b, factors[side].value, type->dtype);
    lks_attrs attrs = dot->attrs;
    attrs.axes = factors[0].labels;
    attrs.other_axes = factors[1].labels;
    attrs.rank++;
    lks_value *product = lks_emit(&r->b, LKS_OP_DOT, factors[0].value, factors[1].value, NULL, &attrs);
    lks_bind(r, dot->results[0], lks_reshape(&r->b, product, *type));
    return true;
}

/* Workers must run one graph, whatever their CPUs. */
static bool multiplies_pairs(const lks_target *target) {
    return !target->has_workers && target->groups.count > 0 && target->groups.items[0].cpu.bf16 == LKS_BF16_DOT;
}

lks_graph *lks_pass_pack_weights(const lks_graph *graph, const lks_pass_options *options) {
    if (options->target.has_gpu || !options->fuse) return (lks_graph *)graph;
    lks_arena *arena = graph->module->arena;
    packer p = {.sizes = lks_tuning_sizes(graph, options),
                .constancy = lks_find_constancy(graph, NULL),
                .layouts = lks_alloc(arena, (size_t)graph->value_count, sizeof *p.layouts),
                .has_pairs = !options->keeps_bits && multiplies_pairs(&options->target),
                .streamed = LKS_NEW(arena, bool, graph->value_count)};
    p.global_sizes = p.sizes;
    p.global_sizes.of[LKS_LOCAL_BATCH] = p.sizes.of[LKS_BATCH];
    count_uses(&p, arena, graph->body);
    lks_graph *packed = lks_rewrite_if(graph, is_packed, visit, &p);
    return packed == graph ? packed : lks_pass_remove_dead(packed, options);
}
