/* Branches and loops. Whatever they no longer need is left for the removal of dead code. */
#include "passes/simplify/simplify.h"

/* Both are estimates: chosen, not tuned. */
enum {
    MAX_OPS_AN_ELEMENT = 32, /* about what a kernel computes in the time that it takes to move the element */
    FREE_WORK = 64           /* about what the launch of a kernel costs */
};

static void inline_block(lks_simplifier *s, const lks_node *node, const lks_block *block) {
    lks_rewrite_nodes(&s->r, block);
    const int first = block->yields.count - node->result_count;
    for (int i = 0; i < node->result_count; i++)
        lks_bind(&s->r, node->results[i], lks_mapped(&s->r, block->yields.items[first + i]));
}

static double typical_count(const lks_value *value) {
    const lks_sizes typical =
        lks_with_all_named((lks_sizes){{[LKS_BATCH] = 64, [LKS_LOCAL_BATCH] = 64, [LKS_TRIPS] = 16}}, 64);
    return (double)lks_element_count(&value->type, &typical);
}

/* Roughly the instructions that an op takes for each element, or -1 if it must not run when its branch doesn't. */
static double op_cost(lks_op op) {
    if (lks_op_is(op, LKS_TRAIT_TRANSCENDENTAL)) return MAX_OPS_AN_ELEMENT;
    switch (op) {
    case LKS_OP_CHECK:
    case LKS_OP_COPY: return -1;
    case LKS_OP_CONSTANT:
    case LKS_OP_SIZE:
    case LKS_OP_BROADCAST:
    case LKS_OP_RESHAPE: return 0;
    default:
        return lks_ops[op].op_class == LKS_CLASS_ELEMENTWISE || lks_ops[op].op_class == LKS_CLASS_REDUCTION ? 1 : -1;
    }
}

/* Takes the work of running both sides from `budget`. */
static bool fits(const lks_node *branch, double *budget) {
    for (int k = 0; k < branch->block_count; k++)
        for (int i = 0; i < branch->blocks[k]->nodes.count; i++) {
            const lks_node *node = branch->blocks[k]->nodes.items[i];
            if (node->op == LKS_OP_IF ? !fits(node, budget) : op_cost(node->op) < 0) return false;
            if (node->op == LKS_OP_IF) continue;
            const bool reduces = lks_ops[node->op].op_class == LKS_CLASS_REDUCTION;
            *budget -= op_cost(node->op) * typical_count(reduces ? node->operands[0] : node->results[0]);
        }
    return *budget >= 0;
}

static bool is_cheap(const lks_node *branch) {
    double budget = FREE_WORK;
    for (int i = 0; i < branch->result_count; i++) {
        const lks_type *type = &branch->results[i]->type;
        if (lks_find_axis(type, LKS_TRIPS) >= 0 || lks_find_axis(type, LKS_ENTRIES) >= 0) return false;
        budget += MAX_OPS_AN_ELEMENT * typical_count(branch->results[i]);
    }
    return fits(branch, &budget);
}

/* Both sides run, and a `where` picks: so an update under `if finite` fuses, and is made in place. */
static void select_results(lks_simplifier *s, const lks_node *branch, lks_value *condition) {
    for (int k = 0; k < 2; k++) lks_rewrite_nodes(&s->r, branch->blocks[k]);
    s->r.b.where = branch->where;
    for (int i = 0; i < branch->result_count; i++) {
        lks_value *x = lks_mapped(&s->r, branch->blocks[0]->yields.items[i]);
        lks_value *y = lks_mapped(&s->r, branch->blocks[1]->yields.items[i]);
        lks_value *mask = lks_make_broadcast(s, condition, x->type, (lks_axes){0});
        lks_bind(&s->r, branch->results[i], lks_make(s, LKS_OP_WHERE, mask, x, y, NULL));
    }
}

void lks_simplify_branch(lks_simplifier *s, const lks_node *branch) {
    lks_value *condition = lks_mapped(&s->r, branch->operands[0]);
    const void *element = NULL;
    if (lks_is_splat(condition, &element)) {
        inline_block(s, branch, branch->blocks[lks_is_splat_of(condition, 0)]);
    } else if (is_cheap(branch)) {
        select_results(s, branch, condition);
    } else {
        const lks_node *copy = lks_copy_node(&s->r, branch);
        for (int i = 0; i < branch->result_count; i++)
            if (copy->blocks[0]->yields.items[i] == copy->blocks[1]->yields.items[i])
                lks_bind(&s->r, branch->results[i], copy->blocks[0]->yields.items[i]);
    }
}

/* -1 if it is not known. */
static int64_t trip_count(const lks_node *loop, lks_value *const *operands) {
    if (loop->op == LKS_OP_WHILE) return lks_is_splat_of(operands[0], 0) ? 0 : -1;
    const void *begin = NULL, *end = NULL;
    if (!lks_is_splat(operands[0], &begin) || !lks_is_splat(operands[1], &end)) return -1;
    const int64_t count = lks_get_integer(LKS_I32, end, 0) - lks_get_integer(LKS_I32, begin, 0);
    return count > 0 ? count : 0;
}

static bool stays_as_it_starts(const lks_node *loop, int carried) {
    const lks_block *body = loop->blocks[0];
    const lks_value *next = body->yields.items[lks_loop_yields(loop) + carried];
    return next == body->params.items[carried + 1] || next == loop->operands[lks_loop_operands(loop) + carried];
}

static void keep_loop(lks_simplifier *s, const lks_node *loop, lks_value *const *operands) {
    lks_rewriter *r = &s->r;
    const lks_block *old = loop->blocks[0];
    lks_value *const *starts = operands + lks_loop_operands(loop);
    lks_block *body = lks_begin_block(&r->b);
    lks_copy_params(r, old);
    if (loop->op == LKS_OP_FOR) lks_note_counter(s, body->params.items[0], operands[0], operands[1]);
    for (int i = 0; i < loop->result_count; i++)
        if (stays_as_it_starts(loop, i)) lks_bind(r, old->params.items[i + 1], starts[i]);
    lks_rewrite_nodes(r, old);
    lks_copy_yields(r, old);
    lks_end_block(&r->b);
    r->b.where = loop->where;
    const lks_node *copy =
        lks_emit_control_like(&r->b, loop, operands, loop->operand_count, (lks_block *[]){body, NULL});
    for (int i = 0; i < loop->result_count; i++)
        lks_bind(r, loop->results[i], stays_as_it_starts(loop, i) ? starts[i] : copy->results[i]);
}

void lks_simplify_loop(lks_simplifier *s, const lks_node *loop) {
    lks_value **operands = lks_mapped_operands(&s->r, loop);
    lks_value *const *starts = operands + lks_loop_operands(loop);
    const lks_block *body = loop->blocks[0];
    const int64_t trips = trip_count(loop, operands);
    if (trips == 0) {
        for (int i = 0; i < loop->result_count; i++) lks_bind(&s->r, loop->results[i], starts[i]);
    } else if (trips == 1) {
        lks_bind(&s->r, body->params.items[0], operands[0]);
        for (int i = 0; i < loop->result_count; i++) lks_bind(&s->r, body->params.items[i + 1], starts[i]);
        inline_block(s, loop, body);
    } else {
        keep_loop(s, loop, operands);
    }
}
