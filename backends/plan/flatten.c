/* Writes the instructions. Every tensor starts in a slot of its own, and every hand-over is a copy: into and round a
 * loop, out of a branch, to a gathered tensor, a variable or an output. Coalescing then removes nearly all of them. */
#include "backends/plan/plan.h"

#include "passes/analysis/placement.h"

#include <limits.h>
#include <math.h>

/* Chosen, not tuned. */
enum {
    /* The replicas make one shared copy of a mirrored tensor that is this large, or this slow to compute. So they
     * do of one that goes straight to a variable. Anything else each computes for itself, which takes no barrier. */
    SHARED_BYTES = 32 << 10,
    SHARED_CYCLES = 10000,
    COPIED_BYTES_PER_THREAD = 32 << 10, /* fewer don't pay for a barrier */
    COPIES_PER_SORT = 32                /* what a sort costs */
};

enum { SORT_BYTES_PER_KEY = 32 }; /* of scratch */

/* A loop's body or a branch. */
struct lks_region {
    const struct lks_region *parent;
    bool is_loop, divergent;
    bool parallel;         /* it is, or is in, a parallel loop */
    int begin, else_begin; /* points; the second is 0 outside an `else` */
    LKS_LIST(lks_live_range *) captured;
};

typedef struct {
    lks_plan *plan;
    lks_live_range **ranges; /* by value id */
    bool *read;              /* by value id: something but a store needs it */
    lks_live_range **loads;  /* by variable */
    struct lks_region *region;
    int point;
} flattener;

static lks_live_range *range_in(flattener *f, lks_slot *slot, const lks_type *type) {
    lks_live_range *range = LKS_NEW(f->plan->arena, lks_live_range, 1);
    *range = (lks_live_range){.type = *type,
                              .slot = slot,
                              .born = f->point,
                              .dies = f->point,
                              .region = f->region,
                              .divergent = f->region->divergent};
    LKS_PUSH(f->plan->arena, slot->ranges, range);
    return range;
}

static lks_live_range *new_range(flattener *f, lks_space space, const lks_type *type) {
    lks_slot *slot = LKS_NEW(f->plan->arena, lks_slot, 1);
    slot->space = space == LKS_SPACE_PRIVATE && f->plan->replicas == 1 ? LKS_SPACE_SHARED : space;
    if (f->region->parallel && slot->space <= LKS_SPACE_SHARED) slot->space = LKS_SPACE_TRIP;
    slot->bytes = lks_byte_count(type, &f->plan->capacity);
    slot->read_only = space >= LKS_SPACE_THREAD && space != LKS_SPACE_OUTPUT;
    LKS_PUSH(f->plan->arena, f->plan->slots, slot);
    return range_in(f, slot, type);
}

static lks_live_range *define(flattener *f, const lks_value *value, lks_live_range *range) {
    range->value = value;
    return f->ranges[value->id] = range;
}

static bool is_worth_sharing(const flattener *f, const lks_value *value) {
    return value->placement == LKS_MIRRORED && lks_byte_count(&value->type, &f->plan->capacity) >= SHARED_BYTES;
}

static lks_live_range *home_for(flattener *f, const lks_value *value) {
    return new_range(f, is_worth_sharing(f, value) ? LKS_SPACE_SHARED : LKS_SPACE_PRIVATE, &value->type);
}

static bool encloses(const struct lks_region *outer, const struct lks_region *inner) {
    while (inner && inner != outer) inner = inner->parent;
    return inner != NULL;
}

/* Keeps the range alive until now, and to the end of any loop that it was defined outside. */
static lks_live_range *use(flattener *f, lks_live_range *range) {
    struct lks_region *outermost = NULL, *loop = NULL;
    for (struct lks_region *r = f->region; !encloses(r, range->region); r = (struct lks_region *)r->parent) {
        outermost = r;
        if (r->is_loop) loop = r;
    }
    if (loop) LKS_PUSH(f->plan->arena, loop->captured, range);
    if (!outermost || !outermost->else_begin) {
        range->hole_end = 0;
    } else if (range->dies < outermost->else_begin) {
        range->hole_begin = range->dies > outermost->begin ? range->dies : outermost->begin;
        range->hole_end = outermost->else_begin;
    }
    if (range->dies < f->point) range->dies = f->point;
    return range;
}

static lks_live_range *use_value(flattener *f, const lks_value *value) {
    return use(f, f->ranges[value->id]);
}

static lks_thread_set threads_for(const flattener *f, const lks_live_range *written) {
    if (f->region->parallel) return (lks_thread_set){.count = 1};
    const bool whole_group = written->slot->space != LKS_SPACE_PRIVATE;
    return (lks_thread_set){.count = f->plan->options.threads * (whole_group ? f->plan->replicas : 1),
                            .whole_group = whole_group};
}

static lks_instruction *emit(flattener *f, lks_action action, const lks_node *node, lks_live_range *const *ranges,
                             int count) {
    lks_plan *plan = f->plan;
    lks_instruction instruction = {.action = action, .node = node, .threads.count = plan->options.threads};
    for (int i = 0; i < count; i++) LKS_PUSH(plan->arena, instruction.operands, ranges[i]);
    if (action == LKS_DO_COPY || action == LKS_DO_CLEAR || action == LKS_DO_SORT || action == LKS_DO_ADD) {
        const int64_t written = ranges[0]->slot->bytes;
        const int64_t moved = action == LKS_DO_SORT ? ranges[1]->slot->bytes + COPIES_PER_SORT * written : written;
        const double worth = (double)moved / COPIED_BYTES_PER_THREAD;
        instruction.written = 1;
        instruction.threads = threads_for(f, ranges[0]);
        instruction.threads.count = (int)fmin(instruction.threads.count, fmax(1, worth));
    }
    LKS_PUSH(plan->arena, plan->instructions, instruction);
    return &plan->instructions.items[plan->instructions.count - 1];
}

static lks_live_range *copy(flattener *f, lks_live_range *to, lks_live_range *from) {
    to->undefined = from->undefined;
    if (from->undefined) return to;
    to->source = use(f, from);
    emit(f, LKS_DO_COPY, NULL, (lks_live_range *[]){to, from}, 2);
    return to;
}

static void reserve_scratch(lks_plan *plan, int64_t bytes) {
    if (plan->scratch_bytes < bytes) plan->scratch_bytes = bytes;
}

static void launch(flattener *f, const lks_node *fusion) {
    lks_plan *plan = f->plan;
    const lks_kernel *kernel =
        lks_lower_fusion(plan->arena, fusion, &plan->capacity, plan->exact, plan->options.kind == LKS_DEVICE_GPU);
    lks_schedule *schedule = plan->options.kind == LKS_DEVICE_CPU ? LKS_NEW(plan->arena, lks_schedule, 1) : NULL;
    if (schedule) *schedule = lks_schedule_kernel(kernel, &plan->options.cpu);
    bool mirrored = true, large = schedule && schedule->cycles >= SHARED_CYCLES, final = !f->region->parent;
    for (int i = 0; i < fusion->result_count; i++) {
        mirrored &= fusion->results[i]->placement == LKS_MIRRORED;
        large |= is_worth_sharing(f, fusion->results[i]);
        final &= !f->read[fusion->results[i]->id];
    }
    lks_live_range **ranges = LKS_NEW(plan->arena, lks_live_range *, kernel->buffers.count);
    for (int i = 0; i < fusion->result_count; i++) {
        const lks_value *result = fusion->results[i], *base = kernel->results[i].base;
        ranges[i] =
            define(f, result,
                   new_range(f, mirrored && (large || final) ? LKS_SPACE_SHARED : LKS_SPACE_PRIVATE, &result->type));
        if (base) copy(f, ranges[i], f->ranges[base->id])->undefined = false;
        if (kernel->results[i].cleared) emit(f, LKS_DO_CLEAR, fusion, &ranges[i], 1);
        ranges[i]->kernel = kernel;
        ranges[i]->result = i;
    }
    for (int i = fusion->result_count; i < kernel->buffers.count; i++)
        ranges[i] = use_value(f, kernel->buffers.items[i]);
    lks_instruction *instruction = emit(f, LKS_DO_LAUNCH, fusion, ranges, kernel->buffers.count);
    instruction->written = fusion->result_count;
    instruction->kernel = kernel;
    if (kernel->check) plan->last_check = f->point;
    if (!schedule) return;
    const lks_thread_set available = threads_for(f, ranges[0]);
    lks_share_work(schedule, available, available.whole_group ? plan->replicas : 1);
    if (plan->replicas * plan->options.threads > 1) lks_allow_stealing(schedule);
    reserve_scratch(plan, schedule->scratch_bytes);
    instruction->schedule = schedule;
    instruction->threads = schedule->threads;
}

/* The convolution of a fusion that has only that and the transpose of its filter, as `turn_filters` makes it. */
static const lks_node *library_convolution(const flattener *f, const lks_node *fusion) {
    const lks_block *body = fusion->blocks[0];
    if (f->plan->options.kind != LKS_DEVICE_GPU || body->nodes.count != 2 || fusion->result_count != 1) return NULL;
    const lks_node *first = body->nodes.items[0], *second = body->nodes.items[1];
    const bool for_filter = first->op == LKS_OP_CONV_WEIGHT;
    const lks_node *conv = for_filter ? first : second, *turn = for_filter ? second : first;
    if (!lks_is_conv(conv) || turn->op != LKS_OP_TRANSPOSE || body->yields.items[0]->node != second) return NULL;
    for (int i = 0; i < 4; i++)
        if (turn->attrs.axes.at[i] != (i + (for_filter ? 3 : 1)) % 4) return NULL;
    return second->operands[!for_filter]->node == first ? conv : NULL;
}

static void convolve(flattener *f, const lks_value *result, const lks_node *conv) {
    const lks_value *second = conv->op == LKS_OP_CONV_WEIGHT ? conv->operands[1] : conv->operands[1]->node->operands[0];
    lks_live_range *ranges[] = {define(f, result, home_for(f, result)), use_value(f, conv->operands[0]),
                                use_value(f, second)};
    emit(f, LKS_DO_CONVOLVE, conv, ranges, LKS_COUNT(ranges))->written = 1;
}

static void attend(flattener *f, const lks_node *composite) {
    const int results = composite->result_count, count = results + composite->operand_count;
    lks_live_range **ranges = LKS_NEW(f->plan->arena, lks_live_range *, count);
    for (int i = 0; i < count; i++)
        ranges[i] = i < results ? define(f, composite->results[i], home_for(f, composite->results[i]))
                                : use_value(f, composite->operands[i - results]);
    emit(f, LKS_DO_ATTEND, composite, ranges, count)->written = results;
}

static void sort(flattener *f, const lks_node *fusion, const lks_node *argsort) {
    const lks_value *keys = argsort->operands[0];
    const lks_type *type = &keys->type;
    if (argsort->attrs.axis != type->rank - 1)
        lks_raise_at(f->plan->arena, argsort->where, "a fused argsort must take the last axis");
    const lks_value *result = fusion->results[0];
    const bool shared = is_worth_sharing(f, result) || (result->placement == LKS_MIRRORED && is_worth_sharing(f, keys));
    lks_live_range *order =
        define(f, result, new_range(f, shared ? LKS_SPACE_SHARED : LKS_SPACE_PRIVATE, &result->type));
    emit(f, LKS_DO_SORT, argsort, (lks_live_range *[]){order, use_value(f, keys)}, 2);
    reserve_scratch(f->plan, SORT_BYTES_PER_KEY * lks_dim_size(type->dims[type->rank - 1], &f->plan->capacity));
}

static void flatten_fusion(flattener *f, const lks_node *fusion) {
    const lks_block *body = fusion->blocks[0];
    if (fusion->result_count == 0) return;
    const lks_node *only = body->nodes.count == 1 && fusion->result_count == 1 ? body->yields.items[0]->node : NULL;
    if (only && only != body->nodes.items[0]) only = NULL;
    const lks_node *conv = library_convolution(f, fusion);
    if (only && lks_is_sort(only)) {
        sort(f, fusion, only);
    } else if (conv) {
        convolve(f, fusion->results[0], conv);
    } else if (only && only->op == LKS_OP_RESHAPE && lks_is_compact(&only->attrs.type) &&
               lks_is_compact(&only->operands[0]->type)) {
        copy(f, define(f, fusion->results[0], home_for(f, fusion->results[0])), f->ranges[only->operands[0]->id]);
    } else {
        launch(f, fusion);
    }
}

static int64_t bytes_per_row(const flattener *f, const lks_type *type) {
    const lks_type row = lks_with_dim(*type, 0, lks_fixed(type->dims[0].scale));
    return lks_byte_count(&row, &f->plan->capacity);
}

static bool is_sum(const lks_node *node) {
    return node->op == LKS_OP_ALL_REDUCE && node->attrs.reduction == LKS_OP_SUM;
}

/* Puts each replica's `part` in its place in the range that it gives. */
static lks_live_range *collect(flattener *f, lks_live_range *part, const lks_type *type, bool by_rows) {
    lks_live_range *whole = new_range(f, LKS_SPACE_SHARED, type);
    lks_live_range *window = copy(f, new_range(f, LKS_SPACE_PRIVATE, &part->type), part);
    whole->slot->read_only = true;
    whole->slot->window = window->slot;
    window->slot->whole = whole->slot;
    if (by_rows)
        window->slot->row_stride = bytes_per_row(f, &part->type);
    else
        window->slot->replica_stride = window->slot->bytes;
    return whole;
}

/* The parts of one group meet in its memory, and only their sum goes to the other groups. */
static void sum_within_group(flattener *f, const lks_node *node) {
    lks_live_range **parts = LKS_NEW(f->plan->arena, lks_live_range *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        lks_live_range *part = f->ranges[node->operands[i]->id];
        parts[i] = collect(f, part, &part->type, false);
        parts[i]->slot->bytes *= f->plan->replicas;
        ((lks_slot *)parts[i]->slot->window)->within_group = true;
    }
    f->point++;
    for (int i = 0; i < node->operand_count; i++) {
        lks_live_range *sum = define(f, node->results[i], new_range(f, LKS_SPACE_SHARED, &node->results[i]->type));
        emit(f, LKS_DO_ADD, node, (lks_live_range *[]){sum, use(f, parts[i])}, 2);
    }
}

/* Gives the range that the other groups must fill, if any. */
static lks_live_range *combine(flattener *f, const lks_node *node, int position) {
    lks_live_range *part = f->ranges[node->operands[position]->id];
    const lks_value *result = node->results[position];
    const int local_axis = lks_find_axis(&part->type, LKS_LOCAL_BATCH);
    if (is_sum(node))
        return f->plan->replicas > 1 ? f->ranges[result->id] : copy(f, define(f, result, home_for(f, result)), part);
    if (node->op != LKS_OP_ALL_GATHER || local_axis > 0 || f->region->divergent)
        lks_raise_at(f->plan->arena, node->where, "%s can't be run in this form", lks_ops[node->op].text);
    if (part->slot->space == LKS_SPACE_FEED && local_axis == 0 && !f->plan->options.own_rows) {
        define(f, result, new_range(f, LKS_SPACE_FEED, &result->type))->slot->index = part->slot->index;
        return NULL;
    }
    return define(f, result, collect(f, part, &result->type, local_axis == 0));
}

static void flatten_collective(flattener *f, const lks_node *node) {
    lks_live_range **ranges = LKS_NEW(f->plan->arena, lks_live_range *, node->operand_count);
    int count = 0;
    if (is_sum(node) && f->plan->replicas > 1) sum_within_group(f, node);
    for (int i = 0; i < node->operand_count; i++) {
        ranges[count] = combine(f, node, i);
        count += ranges[count] != NULL;
    }
    f->plan->collectives++;
    if (count == 0 || (f->plan->replicas == f->plan->all_replicas && !f->plan->options.lone_rank)) return;
    lks_instruction *exchange = emit(f, LKS_DO_EXCHANGE, node, ranges, count);
    exchange->written = count;
    exchange->threads = (lks_thread_set){.count = 1, .whole_group = true};
}

static void flatten_block(flattener *f, const lks_block *block);

static bool must_keep_order(const lks_node *node, const void *unused) {
    (void)unused;
    return node->op == LKS_OP_CHECK || node->op == LKS_OP_WHILE || lks_ops[node->op].op_class == LKS_CLASS_COLLECTIVE;
}

/* Whether its trips are to be shared out. */
static bool is_parallel(const flattener *f, const lks_node *node) {
    return node->op == LKS_OP_FOR && node->attrs.flag && node->result_count > 0 && !f->region->parallel &&
           f->plan->options.kind == LKS_DEVICE_CPU && !lks_any_node(node->blocks[0], must_keep_order, NULL);
}

static void enter(flattener *f, const lks_node *node, int begin, int else_begin) {
    struct lks_region *region = LKS_NEW(f->plan->arena, struct lks_region, 1);
    *region = (struct lks_region){.parent = f->region,
                                  .is_loop = lks_is_loop(node),
                                  .divergent = f->region->divergent || (f->plan->replicas > 1 && lks_diverges(node)),
                                  .parallel = f->region->parallel || is_parallel(f, node),
                                  .begin = begin,
                                  .else_begin = else_begin};
    f->region = region;
}

/* Ends the region that began at instruction `opening`. */
static int leave(flattener *f, int opening, lks_action action, lks_live_range *go) {
    struct lks_region *region = f->region;
    f->point++;
    for (int i = 0; i < region->captured.count; i++)
        if (region->captured.items[i]->dies < f->point) region->captured.items[i]->dies = f->point;
    if (region->is_loop && f->plan->last_check > region->begin) f->plan->last_check = f->point;
    f->region = (struct lks_region *)region->parent;
    f->plan->instructions.items[opening].partner = f->plan->instructions.count;
    emit(f, action, NULL, &go, go != NULL);
    return f->plan->instructions.count - 1;
}

/* Copies all of `from` to `slots` at one point. A source in one of those slots is set aside first. */
static lks_live_range **hand_over(flattener *f, lks_slot *const *slots, lks_value *const *from, int count) {
    lks_live_range **ranges = LKS_NEW(f->plan->arena, lks_live_range *, count);
    f->point++;
    for (int i = 0; i < count; i++) {
        ranges[i] = f->ranges[from[i]->id];
        for (int k = 0; k < count; k++)
            if (k != i && ranges[i]->slot == slots[k]) ranges[i] = copy(f, home_for(f, from[i]), ranges[i]);
    }
    f->point++;
    for (int i = 0; i < count; i++) {
        ranges[i] = copy(f, range_in(f, slots[i], &from[i]->type), ranges[i]);
        ranges[i]->undefined = false;
    }
    return ranges;
}

static lks_slot *new_home(flattener *f, const lks_value *value) {
    lks_slot *slot = home_for(f, value)->slot;
    slot->ranges.count = 0;
    return slot;
}

/* Either the group runs a parallel loop once, or each replica runs it. So all that it carries is in one space. */
static void share_homes(const flattener *f, const lks_node *loop, lks_slot *const *homes) {
    bool mirrored = true;
    for (int i = 0; i < loop->result_count; i++) mirrored &= loop->results[i]->placement == LKS_MIRRORED;
    for (int i = 0; i < loop->result_count; i++) {
        homes[i]->space = mirrored || f->plan->replicas == 1 ? LKS_SPACE_SHARED : LKS_SPACE_PRIVATE;
        homes[i]->carried = true;
    }
}

/* A `while` carries its condition too, as the first of its operands and yields. */
static void flatten_loop(flattener *f, const lks_node *loop) {
    const lks_block *body = loop->blocks[0];
    const int extra = lks_loop_yields(loop), count = body->yields.count, bounds = loop->operand_count - count;
    if (loop->attrs.step && f->plan->options.kind != LKS_DEVICE_CPU)
        lks_raise_at(f->plan->arena, loop->where, "only a CPU runs a `for` with a step");
    lks_slot **homes = LKS_NEW(f->plan->arena, lks_slot *, count);
    for (int i = 0; i < count; i++) homes[i] = new_home(f, i < extra ? loop->operands[0] : loop->results[i - extra]);
    const bool parallel = is_parallel(f, loop);
    if (parallel) share_homes(f, loop, homes);
    lks_live_range **entering = hand_over(f, homes, loop->operands + bounds, count);
    f->point++;
    lks_live_range *ranges[3] = {
        define(f, body->params.items[0], new_range(f, LKS_SPACE_THREAD, &body->params.items[0]->type))};
    for (int i = 0; i < bounds; i++) ranges[1 + i] = use_value(f, loop->operands[i]);
    for (int i = 0; i < count; i++) use(f, entering[i]);
    if (extra) ranges[1] = entering[0];
    const int opening = f->plan->instructions.count;
    lks_instruction *head = emit(f, extra ? LKS_DO_WHILE : LKS_DO_FOR, loop, ranges, 3 - extra);
    head->parallel = parallel;
    if (parallel) head->threads = threads_for(f, entering[0]);
    enter(f, loop, f->point, 0);
    for (int i = extra; i < count; i++) define(f, body->params.items[1 + i - extra], entering[i])->region = f->region;
    flatten_block(f, body);
    lks_live_range **leaving = hand_over(f, homes, body->yields.items, count);
    if (extra) f->plan->last_check = f->point; /* it may be cancelled */
    leave(f, opening, LKS_DO_END, extra ? leaving[0] : NULL);
    for (int i = 0; i < count; i++) {
        leaving[i]->region = f->region;
        leaving[i]->dies = f->point;
        if (i >= extra) define(f, loop->results[i - extra], leaving[i]);
    }
}

static void flatten_branches(flattener *f, const lks_node *node) {
    lks_slot **homes = LKS_NEW(f->plan->arena, lks_slot *, node->result_count);
    for (int i = 0; i < node->result_count; i++) homes[i] = new_home(f, node->results[i]);
    const int begin = f->point;
    int opening = f->plan->instructions.count;
    emit(f, LKS_DO_IF, node, (lks_live_range *[]){use_value(f, node->operands[0])}, 1);
    for (int k = 0; k < 2; k++) {
        enter(f, node, begin, k ? f->point : 0);
        flatten_block(f, node->blocks[k]);
        lks_live_range **results = hand_over(f, homes, node->blocks[k]->yields.items, node->result_count);
        opening = leave(f, opening, k ? LKS_DO_END : LKS_DO_ELSE, NULL);
        for (int i = 0; i < node->result_count; i++) define(f, node->results[i], results[i])->region = f->region;
    }
}

static void load_variable(flattener *f, const lks_node *load) {
    const lks_value *result = load->results[0];
    lks_live_range *range = f->loads[load->attrs.index] =
        define(f, result, new_range(f, LKS_SPACE_VARIABLE, &result->type));
    range->slot->index = load->attrs.index;
    range->born = 0;
}

static void flatten_node(flattener *f, const lks_node *node) {
    switch ((lks_control_op)node->op) {
    case LKS_OP_FUSION: flatten_fusion(f, node); return;
    case LKS_OP_IF: flatten_branches(f, node); return;
    case LKS_OP_FOR:
    case LKS_OP_WHILE: flatten_loop(f, node); return;
    }
    switch ((lks_collective_op)node->op) {
    case LKS_OP_ALL_REDUCE:
    case LKS_OP_ALL_GATHER: flatten_collective(f, node); return;
    case LKS_OP_CROSS_REPLICA_BATCH_NORM: break; /* the `expand` pass leaves none */
    }
    switch ((lks_variable_op)node->op) {
    case LKS_OP_LOAD: load_variable(f, node); return;
    case LKS_OP_STORE: return; /* the stores come last, once every check has passed */
    case LKS_OP_VARIABLE: break;
    }
    if (node->op == LKS_OP_COMPOSITE && f->plan->options.kind == LKS_DEVICE_GPU) {
        attend(f, node);
        return;
    }
    if (node->op != LKS_OP_CONSTANT && node->op != LKS_OP_EMPTY)
        lks_raise_at(f->plan->arena, node->where, "%s can't be run in this form", lks_ops[node->op].text);
    const lks_value *result = node->results[0];
    if (node->op == LKS_OP_CONSTANT)
        define(f, result, new_range(f, LKS_SPACE_CONSTANT, &result->type))->slot->data = node->attrs.data;
    else
        define(f, result, home_for(f, result))->undefined = true;
}

static void flatten_block(flattener *f, const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        f->point++;
        flatten_node(f, block->nodes.items[i]);
    }
}

static lks_slot *new_destination(flattener *f, lks_space space, int index, const lks_value *value) {
    lks_slot *slot = new_range(f, space, &value->type)->slot;
    slot->index = index;
    slot->ranges.count = 0;
    return slot;
}

/* The outputs and the stores take effect together, at the end. */
static void deliver(flattener *f, const lks_block *body) {
    LKS_LIST(lks_slot *) slots = {0};
    lks_values values = {0};
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *store = body->nodes.items[i];
        if (store->op != LKS_OP_STORE) continue;
        const lks_live_range *loaded = f->loads[store->attrs.index];
        lks_slot *slot =
            loaded ? loaded->slot : new_destination(f, LKS_SPACE_VARIABLE, store->attrs.index, store->operands[0]);
        slot->read_only = false;
        LKS_PUSH(f->plan->arena, slots, slot);
        LKS_PUSH(f->plan->arena, values, store->operands[0]);
    }
    for (int i = 0; i < body->yields.count; i++) {
        LKS_PUSH(f->plan->arena, slots, new_destination(f, LKS_SPACE_OUTPUT, i, body->yields.items[i]));
        LKS_PUSH(f->plan->arena, values, body->yields.items[i]);
    }
    for (int i = 0; i < values.count; i++)
        if (f->plan->replicas > 1 && values.items[i]->placement != LKS_MIRRORED)
            lks_raise(f->plan->arena, LKS_INVALID, "a fused step's outputs and stores must be mirrored");
    hand_over(f, slots.items, values.items, values.count);
}

void lks_flatten(lks_plan *plan, const lks_graph *graph) {
    flattener f = {.plan = plan,
                   .ranges = LKS_NEW(plan->arena, lks_live_range *, graph->value_count),
                   .read = LKS_NEW(plan->arena, bool, graph->value_count),
                   .loads = LKS_NEW(plan->arena, lks_live_range *, graph->module->variables.count),
                   .region = LKS_NEW(plan->arena, struct lks_region, 1)};
    for (int i = 0; i < graph->body->params.count; i++) {
        const lks_value *param = graph->body->params.items[i];
        lks_slot *slot = define(&f, param, new_range(&f, LKS_SPACE_FEED, &param->type))->slot;
        slot->index = i;
        if (lks_find_axis(&param->type, LKS_LOCAL_BATCH) == 0) slot->row_stride = bytes_per_row(&f, &param->type);
    }
    for (int i = 0; i < graph->body->nodes.count; i++) {
        const lks_node *node = graph->body->nodes.items[i];
        const lks_values inputs = node->op == LKS_OP_STORE ? (lks_values){0} : lks_node_inputs(plan->arena, node);
        for (int k = 0; k < inputs.count; k++) f.read[inputs.items[k]->id] = true;
    }
    flatten_block(&f, graph->body);
    deliver(&f, graph->body);
}
