#include "passes/fuse/fuse.h"

/* Chosen, not tuned. */
enum {
    MAX_GROUP_OPS = 256,     /* past this, a kernel runs out of registers and compiles slowly */
    MAX_GPU_GROUP_OPS = 512, /* a thread has more registers, and a second kernel reads all again */
    SEARCH_BUDGET = 4096,    /* groups visited in one search for a cycle; keeps the pass linear */
    SMALL_ELEMENTS = 4096,   /* of a root whose kernel would cost more to start than to run */
    RECENT_GROUPS = 8        /* how far back a small root looks for loops to share */
};

typedef struct {
    lks_fusion *fusion;
    const lks_block *block;
    lks_groups groups;
    int peak; /* the order of its group */
} grouper;

/* What one root reads from memory, and how many ops it inlines. */
typedef struct {
    lks_values values;
    int size;
    bool again; /* some are copies */
} reading;

static lks_fusion_role *role_of(const grouper *g, const lks_node *node) {
    return &g->fusion->roles[node->id];
}

/* The group in this block that computes `value`, if any. */
static lks_group *source_of(const grouper *g, const lks_value *value) {
    return value->node && value->block == g->block ? role_of(g, value->node)->group : NULL;
}

static void collect_reads(grouper *g, const lks_node *node, int mark, reading *read) {
    read->size++;
    read->again |= role_of(g, node)->again;
    for (int k = 0; k < node->operand_count; k++) {
        lks_value *operand = node->operands[k];
        if (!lks_inlines(g->fusion, node, k)) {
            LKS_PUSH(g->fusion->arena, read->values, operand);
        } else if (role_of(g, operand->node)->mark != mark) {
            role_of(g, operand->node)->mark = mark;
            collect_reads(g, operand->node, mark, read);
        }
    }
    for (int b = 0; b < node->block_count; b++) {
        const lks_block *block = node->blocks[b];
        for (int i = 0; i < block->nodes.count; i++)
            if (role_of(g, block->nodes.items[i])->root) collect_reads(g, block->nodes.items[i], mark, read);
        for (int i = 0; i < block->yields.count; i++) LKS_PUSH(g->fusion->arena, read->values, block->yields.items[i]);
    }
}

/* Whether a group that bears `target` must run after `from`. Says yes when it runs out of budget. */
static bool leads_to(lks_group *from, int target, int visited, int *budget) {
    for (int i = from->followers.count; i-- > 0;) {
        lks_group *next = from->followers.items[i];
        if (next->mark == target || --*budget < 0) return true;
        if (next->mark == visited) continue;
        next->mark = visited;
        if (leads_to(next, target, visited, budget)) return true;
    }
    return false;
}

static bool leads_to_marked(grouper *g, lks_group *from, int target) {
    int budget = SEARCH_BUDGET;
    return leads_to(from, target, ++g->fusion->marks, &budget);
}

static void order_before(grouper *g, lks_group *first, lks_group *second) {
    if (first->followers.count > 0 && first->followers.items[first->followers.count - 1] == second) return;
    LKS_PUSH(g->fusion->arena, first->followers, second);
    second->waiting++;
}

/* The axes from `*at` up to the next change between kept and reduced, skipping those of size 1. */
static lks_type next_run(const lks_type *shape, const lks_axes *reduced, int *at, bool *is_reduced) {
    lks_type run = {0};
    for (; *at < shape->rank; ++*at) {
        if (lks_dim_is(shape->dims[*at], 1)) continue;
        const bool here = lks_axes_find(reduced, *at) >= 0;
        if (run.rank > 0 && here != *is_reduced) break;
        *is_reduced = here;
        run.dims[run.rank++] = shape->dims[*at];
    }
    return run;
}

/* Whether reducing `shape` over `reduced` brings together the same row-major positions as the group's reduction. */
static bool reduces_alike(const lks_group *group, const lks_type *shape, const lks_axes *reduced) {
    int ours = 0, theirs = 0;
    while (ours < group->shape.rank || theirs < shape->rank) {
        bool we_reduce = false, they_reduce = false;
        const lks_type our_run = next_run(&group->shape, &group->reduced, &ours, &we_reduce);
        const lks_type their_run = next_run(shape, reduced, &theirs, &they_reduce);
        if (we_reduce != they_reduce || !lks_same_count(&our_run, &their_run)) return false;
    }
    return true;
}

static lks_level operand_level(const lks_group *group, const lks_node *node, int position, lks_level level) {
    const lks_op_class op_class = lks_ops[node->op].op_class;
    if (op_class == LKS_CLASS_ELEMENTWISE || op_class == LKS_CLASS_REDUCTION || node->op == LKS_OP_RESHAPE)
        return level;
    if (node->op == LKS_OP_UPDATE && position == 1) return level;
    if (node->op != LKS_OP_BROADCAST || level != LKS_LEVEL_FULL || group->kind != LKS_GROUP_REDUCTION)
        return LKS_LEVEL_NONE;
    const lks_axes added = lks_other_axes(&node->attrs.axes, node->attrs.type.rank);
    return reduces_alike(group, &node->attrs.type, &added) ? LKS_LEVEL_OUTER : LKS_LEVEL_NONE;
}

/* Whether `node`, computed at `level`, needs the group's values only at the point where the group has them. A node is
 * visited once for each level, and `mark` is the first of three marks. */
static bool lines_up(grouper *g, const lks_group *group, const lks_group *form, const lks_node *node, lks_level level,
                     int mark) {
    for (int k = 0; k < node->operand_count; k++) {
        const lks_value *operand = node->operands[k];
        const lks_level wanted = operand_level(form, node, k, level);
        if (!lks_inlines(g->fusion, node, k)) {
            if (source_of(g, operand) == group &&
                (wanted == LKS_LEVEL_NONE || role_of(g, operand->node)->level != wanted))
                return false;
        } else if (role_of(g, operand->node)->mark != mark + (int)wanted) {
            role_of(g, operand->node)->mark = mark + (int)wanted;
            if (!lines_up(g, group, form, operand->node, wanted, mark)) return false;
        }
    }
    return true;
}

/* The group that `root` would make alone. */
static lks_group own_form(const lks_node *root) {
    if (lks_stands_alone(root)) return (lks_group){.kind = LKS_GROUP_STANDALONE};
    const lks_op_class op_class = lks_ops[root->op].op_class;
    lks_group form = {.kind = LKS_GROUP_MAP,
                      .shape = root->results[0]->type,
                      .mirrored = root->results[0]->placement == LKS_MIRRORED};
    if (op_class == LKS_CLASS_REDUCTION) {
        form.kind = LKS_GROUP_REDUCTION;
        form.shape = root->operands[0]->type;
        form.reduced = root->attrs.axes;
        form.lanes = lks_lanes_of(root);
    } else if (root->op == LKS_OP_DOT) {
        form.kind = LKS_GROUP_PRODUCT;
    } else if (root->op == LKS_OP_UPDATE) {
        form.shape = root->operands[1]->type;
    } else if (root->op == LKS_OP_CHECK || lks_is_conv(root) || lks_turns_gradient(root) ||
               op_class == LKS_CLASS_SCATTER || op_class == LKS_CLASS_SEQUENCE || op_class == LKS_CLASS_TRANSFORM ||
               op_class == LKS_CLASS_SPARSE || lks_picks_from_long_rows(root)) {
        form.kind = LKS_GROUP_CLOSED;
    }
    const lks_sizes ample = lks_with_all_named(
        (lks_sizes){.of = {[LKS_BATCH] = 1 << 20, [LKS_LOCAL_BATCH] = 1 << 20, [LKS_TRIPS] = 1, [LKS_ENTRIES] = 1}},
        1 << 20);
    const bool is_empty = lks_element_count(&form.shape, &ample) == 0;
    if (is_empty) form.kind = LKS_GROUP_CLOSED;
    return form;
}

static lks_type outer_shape(const lks_group *group) {
    lks_type shape = group->shape;
    for (int i = group->reduced.count; i-- > 0;) shape = lks_remove_axis(shape, group->reduced.at[i]);
    return shape;
}

/* The level at which a root of this form would take its operands in `group`. */
static lks_level fit(const lks_group *group, const lks_group *form) {
    if (group->kind < LKS_GROUP_MAP || group->mirrored != form->mirrored) return LKS_LEVEL_NONE;
    const bool same_count = lks_same_count(&group->shape, &form->shape);
    if (form->kind == LKS_GROUP_REDUCTION) {
        if (group->kind == LKS_GROUP_MAP) return same_count ? LKS_LEVEL_FULL : LKS_LEVEL_NONE;
        const bool alike = group->kind == LKS_GROUP_REDUCTION && reduces_alike(group, &form->shape, &form->reduced);
        return alike && (!group->lanes || !form->lanes || group->lanes == form->lanes) ? LKS_LEVEL_FULL
                                                                                       : LKS_LEVEL_NONE;
    }
    if (form->kind != LKS_GROUP_MAP) return LKS_LEVEL_NONE;
    if (same_count) return LKS_LEVEL_FULL;
    const lks_type outer = outer_shape(group);
    return group->kind == LKS_GROUP_REDUCTION && lks_same_count(&outer, &form->shape) ? LKS_LEVEL_OUTER
                                                                                      : LKS_LEVEL_NONE;
}

/* Whether waiting for `source` would move the group past a collective. That would hold the collective up, or have the
 * group wait for it at once. */
static bool would_pass_collective(const grouper *g, const lks_group *group, const lks_group *source) {
    for (int order = source->order; g->fusion->overlaps && source->block == g->block && order > group->order; order--)
        if (lks_ops[g->groups.items[order]->roots.items[0]->op].op_class == LKS_CLASS_COLLECTIVE) return true;
    return false;
}

static bool can_join(grouper *g, lks_group *group, const lks_node *root, const lks_group *form, const reading *read) {
    const lks_level level = group ? fit(group, form) : LKS_LEVEL_NONE;
    if (level == LKS_LEVEL_NONE) return false;
    const bool sweeps_on_gpu = g->fusion->for_gpu && group->kind == LKS_GROUP_REDUCTION;
    if (group->size + read->size > (sweeps_on_gpu ? MAX_GPU_GROUP_OPS : MAX_GROUP_OPS)) return false;
    if (read->again && group->order < g->peak) return false;
    if (group->kind == LKS_GROUP_PRODUCT && !lks_may_follow_product(g->fusion, group, root)) return false;
    const int mark = g->fusion->marks + 1;
    g->fusion->marks += 3;
    if (!lines_up(g, group, form->kind == LKS_GROUP_REDUCTION ? form : group, root, level, mark)) return false;
    const int needed = ++g->fusion->marks;
    for (int i = 0; i < read->values.count; i++) {
        lks_group *source = source_of(g, read->values.items[i]);
        if (!source || source == group) continue;
        if (would_pass_collective(g, group, source)) return false;
        /* One scalar saves too little to hold up what already follows the group. */
        if (source->order > group->order && group->followers.count > 0 && form->kind == LKS_GROUP_MAP &&
            lks_is_single(&form->shape))
            return false;
        source->mark = needed;
    }
    return !leads_to_marked(g, group, needed);
}

static bool is_small(const lks_type *shape) {
    return lks_is_fixed(shape) && lks_element_count(shape, NULL) <= SMALL_ELEMENTS;
}

/* Whether the root reads a product that is stored anyway, and something as large besides. As an epilogue it would only
 * add to what is stored, while on its own it may share the loops of its users. */
static bool is_better_late(const grouper *g, const lks_node *root, const lks_group *form, const reading *read) {
    bool product = false, other = false;
    for (int i = 0; i < read->values.count; i++) {
        const lks_value *value = read->values.items[i];
        const lks_group *source = source_of(g, value);
        if (!lks_same_count(&value->type, &form->shape)) continue;
        if (source && source->kind >= LKS_GROUP_MAP && !g->fusion->stored[value->id]) return false;
        *(source && source->kind == LKS_GROUP_PRODUCT ? &product : &other) = true;
    }
    return product && other && form->kind == LKS_GROUP_MAP && g->fusion->use_counts[root->results[0]->id] > 1 &&
           !is_small(&form->shape);
}

/* Or whole but for its padding. */
static bool is_read_whole(const grouper *g, const lks_type *type, const lks_type *shape) {
    if (lks_same_count(type, shape)) return true;
    if (!g->fusion->for_gpu || type->rank != shape->rank) return false;
    for (int i = 0; i < type->rank; i++) {
        const int64_t spare = type->dims[i].offset - shape->dims[i].offset;
        if (type->dims[i].symbol != shape->dims[i].symbol || spare < 0 || 8 * spare > shape->dims[i].offset)
            return false;
    }
    return true;
}

/* Best is the latest group that computes an operand; next, one that reads the same memory; last, any small one. */
static lks_group *find_group(grouper *g, const lks_node *root, const lks_group *form, const reading *read) {
    lks_group *best = NULL;
    const bool late = !g->fusion->library_products && is_better_late(g, root, form, read);
    for (int i = 0; i < read->values.count; i++) {
        lks_group *source = source_of(g, read->values.items[i]);
        if (!source || (late && source->kind != LKS_GROUP_REDUCTION)) continue;
        if ((!best || source->order > best->order) && can_join(g, source, root, form, read)) best = source;
    }
    if (late) return best;
    for (int i = 0; i < read->values.count && !best; i++) {
        const lks_value *value = read->values.items[i];
        const lks_groups readers = g->fusion->readers[value->id];
        if (readers.count == 0 || !is_read_whole(g, &value->type, &form->shape)) continue;
        lks_group *sibling = readers.items[readers.count - 1];
        if (sibling->kind < LKS_GROUP_MAP || sibling->kind == LKS_GROUP_PRODUCT) continue;
        if (sibling->block == g->block && can_join(g, sibling, root, form, read)) best = sibling;
    }
    for (int back = 1; !best && is_small(&form->shape) && back <= RECENT_GROUPS && back <= g->groups.count; back++) {
        lks_group *recent = g->groups.items[g->groups.count - back];
        if (recent->kind != LKS_GROUP_PRODUCT && can_join(g, recent, root, form, read)) best = recent;
    }
    return best;
}

static void place_root(grouper *g, const lks_node *root) {
    lks_fusion *fusion = g->fusion;
    const lks_group form = own_form(root);
    reading read = {0};
    collect_reads(g, root, ++fusion->marks, &read);
    lks_group *group = fusion->enabled && form.kind >= LKS_GROUP_MAP ? find_group(g, root, &form, &read) : NULL;
    if (!group) {
        group = lks_duplicate(fusion->arena, &form, 1, sizeof form);
        group->block = g->block;
        group->order = g->groups.count;
        if (role_of(g, root)->peak) g->peak = group->order;
        LKS_PUSH(fusion->arena, g->groups, group);
    }
    lks_fusion_role *role = role_of(g, root);
    role->group = group;
    role->level = form.kind == LKS_GROUP_PRODUCT ? LKS_LEVEL_FULL : fit(group, &form);
    if (root->op == LKS_OP_UPDATE) role->level = LKS_LEVEL_NONE;
    if (form.kind == LKS_GROUP_REDUCTION) {
        role->level = LKS_LEVEL_OUTER;
        group->kind = form.kind;
        group->shape = form.shape;
        group->reduced = form.reduced;
        if (form.lanes) group->lanes = form.lanes;
    }
    group->size += read.size;
    LKS_PUSH(fusion->arena, group->roots, root);
    for (int i = 0; i < read.values.count; i++) {
        const lks_value *value = read.values.items[i];
        lks_group *source = source_of(g, value);
        if (source == group || (value->block != g->block && lks_block_within(value->block, g->block))) continue;
        if (source) order_before(g, source, group);
        fusion->stored[value->id] = true;
        LKS_PUSH(fusion->arena, fusion->readers[value->id], group);
    }
}

/* `successor` may take the buffer of `old` once nothing else reads that, so the other readers go first if they can. */
static void overwrite_last(grouper *g, const lks_value *old, const lks_value *successor) {
    lks_group *writer = source_of(g, successor);
    const lks_groups readers = g->fusion->readers[old->id];
    for (int i = 0; writer && old->block == g->block && i < readers.count; i++) {
        lks_group *reader = readers.items[i];
        if (reader == writer || reader->block != g->block) continue;
        reader->mark = ++g->fusion->marks;
        if (!leads_to_marked(g, writer, reader->mark)) order_before(g, reader, writer);
    }
}

/* Gives each variable's load, or NULL. */
static const lks_node **order_loads_first(grouper *g) {
    const lks_block *block = g->block;
    const lks_node **loads =
        LKS_NEW(g->fusion->arena, const lks_node *, block->parent ? 0 : g->fusion->graph->module->variables.count);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (node->op == LKS_OP_LOAD) loads[node->attrs.index] = node;
        if (node->op == LKS_OP_STORE && loads[node->attrs.index])
            order_before(g, role_of(g, loads[node->attrs.index])->group, role_of(g, node)->group);
    }
    return loads;
}

/* These orders only save copies, and give way where they would close a cycle. So they come after all that must hold. */
static void order_overwrites(grouper *g, const lks_node *const *loads) {
    const lks_block *block = g->block;
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        if (lks_ops[node->op].op_class == LKS_CLASS_SCATTER) overwrite_last(g, node->operands[0], node->results[0]);
        if (node->op == LKS_OP_STORE && loads[node->attrs.index])
            overwrite_last(g, loads[node->attrs.index]->results[0], node->operands[0]);
    }
    for (int i = 1; block->owner && lks_is_loop(block->owner) && i < block->params.count; i++)
        overwrite_last(g, block->params.items[i], block->yields.items[lks_loop_yields(block->owner) + i - 1]);
}

/* Of the groups that are ready, the one that began first goes next. */
static lks_groups schedule(grouper *g) {
    lks_groups ordered = {0};
    for (int next = 0; next < g->groups.count;) {
        lks_group *group = g->groups.items[next++];
        if (group->waiting != 0) continue;
        group->waiting = -1;
        LKS_PUSH(g->fusion->arena, ordered, group);
        for (int i = 0; i < group->followers.count; i++) {
            lks_group *follower = group->followers.items[i];
            if (--follower->waiting == 0 && follower->order < next) next = follower->order;
        }
    }
    if (ordered.count < g->groups.count)
        lks_raise(g->fusion->arena, LKS_INTERNAL, "a bug in Lockstep: the fuse pass ordered its kernels in a cycle");
    return ordered;
}

/* An update that joins its gradient's product would else hold that up, and keep its factors, until the optimizer's
 * scalars have their turn. */
static void place_known_scalars(grouper *g) {
    for (int i = 0; i < g->block->nodes.count; i++) {
        const lks_node *node = g->block->nodes.items[i];
        lks_fusion_role *role = role_of(g, node);
        role->known = node->op == LKS_OP_LOAD ||
                      (!lks_stands_alone(node) && node->op != LKS_OP_CHECK && lks_is_single(&node->results[0]->type));
        for (int k = 0; k < node->operand_count && role->known; k++) {
            const lks_value *operand = node->operands[k];
            role->known = lks_is_single(&operand->type) && (!operand->node || role_of(g, operand->node)->known);
        }
        if (role->known && role->root) place_root(g, node);
    }
}

/* Side by side, the casts of the weights share a launch. That takes no more memory if each is kept for a second use. */
static void place_casts_of_weights(grouper *g) {
    for (int i = 0; i < g->block->nodes.count; i++) {
        const lks_node *node = g->block->nodes.items[i];
        lks_fusion_role *role = role_of(g, node);
        if (node->op != LKS_OP_CAST || !role->root || role->known || !lks_made_by(node->operands[0], LKS_OP_LOAD))
            continue;
        role->known = g->fusion->use_counts[node->results[0]->id] > 1 || is_small(&node->results[0]->type);
        if (role->known) place_root(g, node);
    }
}

lks_groups lks_group_block(lks_fusion *fusion, const lks_block *block) {
    grouper g = {.fusion = fusion, .block = block};
    if (!block->parent) place_known_scalars(&g);
    if (!block->parent && fusion->for_gpu) place_casts_of_weights(&g);
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_fusion_role *role = role_of(&g, block->nodes.items[i]);
        if (role->root && !role->known) place_root(&g, block->nodes.items[i]);
    }
    for (int i = 0; i < block->yields.count; i++) fusion->stored[block->yields.items[i]->id] = true;
    order_overwrites(&g, order_loads_first(&g));
    return schedule(&g);
}
