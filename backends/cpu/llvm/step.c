/* The function that runs a whole step on one thread: its loops, branches, barriers and launches. */
#include "backends/cpu/llvm/emit.h"

typedef struct {
    lks_writer *w;
    const lks_instruction *instructions;
    bool profile;
    bool feeds_change; /* among several groups, the last is the cancellation */
    lks_ll arguments, kernels;
    lks_ll *held; /* by argument: the variable that stands in for a scalar during an inlined loop, or NULL */
} stepper;

static lks_ll entry(const stepper *s, lks_ll table, int position) {
    return lks_ll_advance(s->w, s->w->pointer, table, lks_ll_index(s->w, position));
}

static lks_ll address_of(const stepper *s, int instruction, int range) {
    lks_ll held = s->held[s->instructions[instruction].first_argument + range];
    if (held) return held;
    return LLVMBuildLoad2(s->w->b, s->w->pointer,
                          entry(s, s->arguments, s->instructions[instruction].first_argument + range), "");
}

static lks_ll read_condition(const stepper *s, int instruction, int range) {
    return LLVMBuildIsNotNull(s->w->b, LLVMBuildLoad2(s->w->b, s->w->i8, address_of(s, instruction, range), ""), "");
}

static lks_ll read_bound(const stepper *s, int instruction, int range) {
    return LLVMBuildSExt(s->w->b, LLVMBuildLoad2(s->w->b, s->w->i32, address_of(s, instruction, range), ""), s->w->i64,
                         "");
}

static void stop_unless(const stepper *s, lks_ll condition, int instruction) {
    lks_return_unless(s->w, condition, LLVMConstInt(s->w->i32, (unsigned)instruction, false));
}

static void wait_before(const stepper *s, int instruction) {
    const lks_wait wait = s->instructions[instruction].wait;
    if (wait == LKS_WAIT_NONE) return;
    const int how = LKS_MAY_STEAL | (wait == LKS_WAIT_GROUP ? LKS_FOR_GROUP : 0);
    stop_unless(s, lks_ll_call_back(s->w, offsetof(lks_thread, wait), s->w->i1, how), instruction);
}

static void launch(const stepper *s, int instruction) {
    lks_writer *w = s->w;
    const lks_instruction *at = &s->instructions[instruction];
    LLVMTypeRef nothing = LLVMVoidTypeInContext(w->context), pointers[] = {w->pointer, w->pointer, w->pointer};
    if (s->profile) lks_ll_call_back(w, offsetof(lks_thread, clock), nothing, -1);
    lks_ll kernel = LLVMBuildLoad2(w->b, w->pointer, entry(s, s->kernels, at->code), "");
    lks_ll args[] = {w->thread, entry(s, s->arguments, at->first_argument), kernel};
    if (at->schedule->stealable)
        LLVMBuildCall2(w->b, LLVMFunctionType(nothing, pointers, 3, false),
                       LKS_THREAD_FIELD(w, w->pointer, launch_stealable), args, 3, "");
    else
        stop_unless(s, LLVMBuildCall2(w->b, LLVMFunctionType(w->i1, pointers, 2, false), kernel, args, 2, ""),
                    instruction);
    if (s->profile) lks_ll_call_back(w, offsetof(lks_thread, clock), nothing, instruction);
}

static void copy_scalar(const stepper *s, lks_ll to, lks_ll from, lks_dtype dtype) {
    LLVMTypeRef bits = LLVMIntTypeInContext(s->w->context, 8 * (unsigned)lks_dtype_bytes(dtype));
    lks_ll_store(s->w, lks_ll_load(s->w, bits, from, NULL), to, NULL);
}

static void write_inline(const stepper *s, int instruction) {
    lks_writer *w = s->w;
    const lks_instruction *at = &s->instructions[instruction];
    if (!at->kernel) {
        copy_scalar(s, address_of(s, instruction, 0), address_of(s, instruction, 1), at->operands.items[0]->type.dtype);
        return;
    }
    const lks_walk outer = w->walk;
    lks_begin_kernel(w, at->schedule);
    w->zeros = LKS_THREAD_FIELD(w, w->pointer, zeros);
    for (int i = 0; i < at->operands.count; i++) w->buffers[i] = address_of(s, instruction, i);
    lks_emit_stores(w, 0);
    w->walk = outer;
}

/* A scalar's place in memory, and the variable that holds it meanwhile. */
typedef struct {
    const lks_slot *slot;
    lks_dtype dtype;
    lks_ll home, variable;
    bool written;
} holding;

typedef LKS_LIST(holding) holdings;

static void hold_scalar(const stepper *s, holdings *all, int instruction, int position) {
    const lks_instruction *at = &s->instructions[instruction];
    const lks_live_range *range = at->operands.items[position];
    if (range->slot->space == LKS_SPACE_FEED && s->feeds_change) return;
    int k = 0;
    while (k < all->count &&
           (range->slot->whole || all->items[k].slot->whole || !lks_slots_overlap(all->items[k].slot, range->slot)))
        k++;
    if (k == all->count)
        LKS_PUSH(s->w->arena, *all,
                 (holding){range->slot, range->type.dtype, address_of(s, instruction, position),
                           lks_ll_variable(s->w, s->w->i64), false});
    holding *held = &all->items[k];
    if (lks_dtype_bytes(range->type.dtype) > lks_dtype_bytes(held->dtype)) held->dtype = range->type.dtype;
    held->written |= position < at->written;
    s->held[at->first_argument + position] = held->variable;
}

static void run(const stepper *s, int first, int end);

/* Runs what follows `opening`, up to and with the barrier before its partner. */
static void run_region(const stepper *s, int opening) {
    run(s, opening + 1, s->instructions[opening].partner);
    wait_before(s, s->instructions[opening].partner);
}

static bool has_short_trips(const stepper *s, int opening) {
    for (int i = opening + 1; i < s->instructions[opening].partner; i++)
        if (s->instructions[i].action == LKS_DO_FOR) return false;
    return s->instructions[opening].inlined;
}

/* A trip of a scalar loop costs less than the question would. */
static void stop_if_cancelled(const stepper *s, int opening, lks_ll trip) {
    enum { SCALAR_TRIPS_UNASKED = 1023 }; /* a mask; chosen, not tuned */
    lks_writer *w = s->w;
    lks_ll mask = lks_ll_index(w, has_short_trips(s, opening) ? SCALAR_TRIPS_UNASKED : 0);
    LLVMBasicBlockRef unasked =
        lks_begin_if(w, LLVMBuildICmp(w->b, LLVMIntEQ, LLVMBuildAnd(w->b, trip, mask, ""), mask, ""));
    stop_unless(s, lks_ll_call_back(w, offsetof(lks_thread, goes_on), w->i1, opening), opening);
    lks_end_if(w, unasked);
}

static void run_trip(const stepper *s, int opening, lks_ll counter, lks_ll end) {
    lks_writer *w = s->w;
    const int64_t step = s->instructions[opening].node->attrs.step;
    lks_ll margin = lks_ll_field(w, offsetof(lks_thread, scalars[LKS_SCALAR_MARGIN]));
    lks_ll outer = step ? LLVMBuildLoad2(w->b, w->i64, margin, "") : NULL;
    if (step) {
        lks_ll beyond = lks_ll_sub(w, end, lks_ll_add(w, counter, lks_ll_index(w, step)));
        LLVMBuildStore(w->b, lks_ll_min(w, beyond, lks_ll_index(w, 0)), margin);
    }
    LLVMBuildStore(w->b, LLVMBuildTrunc(w->b, counter, w->i32, ""), address_of(s, opening, 0));
    run_region(s, opening);
    if (step) LLVMBuildStore(w->b, outer, margin);
}

static void run_loop(const stepper *s, int opening) {
    lks_writer *w = s->w;
    const lks_instruction *at = &s->instructions[opening];
    const bool counted = at->action == LKS_DO_FOR;
    lks_ll zero = lks_ll_index(w, 0), forever = lks_ll_index(w, INT64_MAX);
    lks_ll end =
        counted ? read_bound(s, opening, 2) : LLVMBuildSelect(w->b, read_condition(s, opening, 1), forever, zero, "");
    lks_ll_loop loop = lks_begin_loop(w, counted ? read_bound(s, opening, 1) : zero, end, lks_loop_step(at->node));
    run_trip(s, opening, loop.counter, end);
    if (!counted) {
        stop_if_cancelled(s, opening, loop.counter);
        loop.end = LLVMBuildSelect(w->b, read_condition(s, at->partner, 0), forever, zero, "");
    }
    lks_end_loop(w, &loop);
}

static void run_claimed_trips(const stepper *s, int opening) {
    lks_writer *w = s->w;
    const lks_instruction *at = &s->instructions[opening];
    const int64_t step = lks_loop_step(at->node);
    lks_ll zero = lks_ll_index(w, 0), forever = lks_ll_index(w, INT64_MAX);
    lks_ll begin = read_bound(s, opening, 1), end = read_bound(s, opening, 2);
    lks_ll trips = lks_ll_divide_up(w, lks_ll_sub(w, end, lks_ll_min(w, begin, end)), step);
    lks_ll_loop loop = lks_begin_loop(w, zero, forever, 1);
    LLVMTypeRef type = LLVMFunctionType(w->i64, (LLVMTypeRef[]){w->pointer, w->i32, w->i64}, 3, false);
    lks_ll arguments[] = {w->thread, LLVMConstInt(w->i32, at->threads.whole_group, false), trips};
    lks_ll trip = LLVMBuildCall2(w->b, type, LKS_THREAD_FIELD(w, w->pointer, claim), arguments, 3, "");
    lks_ll claimed = lks_ll_less(w, lks_ll_index(w, -1), trip);
    LLVMBasicBlockRef none_left = lks_begin_if(w, claimed);
    run_trip(s, opening, lks_ll_add(w, begin, lks_ll_scale(w, trip, step)), end);
    lks_end_if(w, none_left);
    loop.end = LLVMBuildSelect(w->b, claimed, forever, zero, "");
    lks_end_loop(w, &loop);
}

/* The loop's kernels are for a device's first thread, so each thread takes that number meanwhile. */
static void run_parallel(const stepper *s, int opening) {
    lks_writer *w = s->w;
    const lks_thread_set threads = s->instructions[opening].threads;
    lks_ll in_device = LKS_THREAD_FIELD(w, w->i64, in_device);
    lks_ll own = threads.whole_group ? LKS_THREAD_FIELD(w, w->i64, in_group) : in_device;
    LLVMBasicBlockRef others = lks_begin_if(w, lks_ll_less(w, own, lks_ll_index(w, threads.count)));
    LLVMBuildStore(w->b, lks_ll_index(w, 0), lks_ll_field(w, offsetof(lks_thread, in_device)));
    (threads.count > 1 ? run_claimed_trips : run_loop)(s, opening);
    LLVMBuildStore(w->b, in_device, lks_ll_field(w, offsetof(lks_thread, in_device)));
    lks_end_if(w, others);
}

static void run_alone(const stepper *s, int opening) {
    const lks_instruction *loop = &s->instructions[opening];
    LLVMBasicBlockRef others =
        lks_begin_if(s->w, LLVMBuildIsNull(s->w->b, LKS_THREAD_FIELD(s->w, s->w->i64, in_device), ""));
    holdings all = {0};
    for (int i = opening; i <= loop->partner && loop->inlined; i++)
        for (int k = 0; k < s->instructions[i].operands.count; k++)
            if (lks_is_single(&s->instructions[i].operands.items[k]->type)) hold_scalar(s, &all, i, k);
    for (int i = 0; i < all.count; i++) copy_scalar(s, all.items[i].variable, all.items[i].home, all.items[i].dtype);
    run_loop(s, opening);
    for (int i = 0; i < all.count; i++)
        if (all.items[i].written) copy_scalar(s, all.items[i].home, all.items[i].variable, all.items[i].dtype);
    lks_end_if(s->w, others);
}

static void run(const stepper *s, int first, int end) {
    for (int i = first; i < end; i++) {
        const lks_instruction *at = &s->instructions[i];
        wait_before(s, i);
        if (at->inlined && at->action < LKS_DO_FOR) {
            write_inline(s, i);
        } else if (at->action == LKS_DO_LAUNCH) {
            launch(s, i);
        } else if (at->action == LKS_DO_IF) {
            LLVMBasicBlockRef skipped = lks_begin_if(s->w, read_condition(s, i, 0));
            run_region(s, i);
            skipped = lks_begin_else(s->w, skipped);
            run_region(s, at->partner);
            lks_end_if(s->w, skipped);
            i = s->instructions[at->partner].partner;
        } else if (at->action == LKS_DO_FOR || at->action == LKS_DO_WHILE) {
            (at->parallel ? run_parallel : at->alone ? run_alone : run_loop)(s, i);
            i = at->partner;
        } else {
            stop_unless(s, lks_ll_call_back(s->w, offsetof(lks_thread, perform), s->w->i1, i), i);
        }
    }
}

void lks_emit_step(lks_writer *w, const lks_plan *plan) {
    lks_begin_entry(w, w->i32, 1);
    stepper s = {.w = w, .instructions = plan->instructions.items, .profile = plan->options.profile};
    s.feeds_change = plan->replicas < plan->all_replicas;
    s.held = LKS_NEW(w->arena, lks_ll, plan->argument_count);
    s.arguments = LKS_THREAD_FIELD(w, w->pointer, arguments);
    s.kernels = LKS_THREAD_FIELD(w, w->pointer, kernels);
    run(&s, 0, plan->instructions.count);
    LLVMBuildRet(w->b, LLVMConstAllOnes(w->i32));
}
