#include "runtime/cpu/instance.h"

#include "runtime/cpu/builtins.h"
#include "runtime/cpu/compile.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE_BYTES = 4096, HUGE_PAGE_BYTES = 2 << 20 };

/* A thread of the team. Each is on cache lines of its own. */
struct lks_member {
    _Alignas(128) lks_thread thread;
    lks_instance *instance;
    lks_team *team;
    lks_sizes sizes;
    char *bases[LKS_SPACE_THREAD + 1];
    int stopped_at;
    int64_t launched_at;
};

struct lks_binding {
    int argument;
    const lks_slot *slot;
};

typedef struct {
    lks_instance *instance;
    lks_team *team;
    const lks_call *call;
} running;

static bool wait_for_others(lks_thread *thread, int32_t for_team) {
    return lks_team_wait(((struct lks_member *)thread)->team, for_team ? -1 : (int)thread->scalars[LKS_SCALAR_REPLICA]);
}

static void perform(lks_thread *thread, int32_t instruction) {
    const struct lks_member *member = (struct lks_member *)thread;
    const lks_plan *plan = member->instance->plan;
    lks_perform(plan, &plan->instructions.items[instruction], thread, &member->sizes);
}

static void clock_launch(lks_thread *thread, int32_t instruction) {
    struct lks_member *member = (struct lks_member *)thread;
    if (thread->in_team != 0) return;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
    if (instruction >= 0) {
        member->instance->times[instruction].launches++;
        member->instance->times[instruction].nanoseconds += now - member->launched_at;
    }
    member->launched_at = now;
}

static bool moves_with_call(const lks_slot *slot) {
    return slot->row_stride != 0 || (slot->space >= LKS_SPACE_FEED && slot->space <= LKS_SPACE_OUTPUT);
}

static char *own_part(char *start, const lks_slot *slot, const struct lks_member *member) {
    const int64_t *scalars = member->thread.scalars;
    const int64_t own =
        slot->replica_stride * scalars[LKS_SCALAR_REPLICA] + slot->row_stride * scalars[LKS_SCALAR_FIRST_ROW];
    return own ? start + own : start;
}

static char *planned_address(const lks_slot *slot, const struct lks_member *member) {
    if (slot->space == LKS_SPACE_CONSTANT) return (char *)slot->data;
    const lks_slot *placed = slot->whole ? slot->whole : slot;
    return own_part(member->bases[placed->space] + placed->offset, slot, member);
}

static char *address_in_call(const lks_slot *slot, const struct lks_member *member, const lks_call *call) {
    switch (slot->space) {
    case LKS_SPACE_FEED: return own_part((char *)call->feeds[slot->index], slot, member);
    case LKS_SPACE_VARIABLE: return call->variables[slot->index];
    case LKS_SPACE_OUTPUT: return call->outputs[slot->index];
    default: return planned_address(slot, member);
    }
}

static void work(void *context, int number) {
    const running *run = context;
    const lks_instance *instance = run->instance;
    struct lks_member *member = &instance->members[number];
    int64_t *scalars = member->thread.scalars;
    const int replicas = instance->plan->replicas, replica = (int)scalars[LKS_SCALAR_REPLICA];
    member->team = run->team;
    member->thread.failed = 0;
    member->sizes.of[LKS_BATCH] = scalars[LKS_SCALAR_BATCH] = run->call->batch;
    member->sizes.of[LKS_LOCAL_BATCH] = scalars[LKS_SCALAR_LOCAL_BATCH] =
        lks_row_count(run->call->batch, replicas, replica);
    scalars[LKS_SCALAR_FIRST_ROW] = lks_first_row(run->call->batch, replicas, replica);
    scalars[LKS_SCALAR_SEED] = (int64_t)run->call->seed;
    scalars[LKS_SCALAR_CALL_COUNT] = (int64_t)run->call->call_count;
    for (int i = 0; i < instance->bindings.count; i++) {
        const struct lks_binding *binding = &instance->bindings.items[i];
        member->thread.arguments[binding->argument] = address_in_call(binding->slot, member, run->call);
    }
    member->stopped_at = ((lks_step_fn *)instance->entries[instance->plan->codes.count])(&member->thread);
    if (member->thread.failed) lks_team_abandon(run->team);
}

lks_failure lks_instance_run(lks_instance *instance, lks_team *team, const lks_call *call) {
    const lks_plan *plan = instance->plan;
    lks_team_run(team, work, &(running){instance, team, call});
    const struct lks_member *first = NULL;
    for (const struct lks_member *m = instance->members;
         m < instance->members + (ptrdiff_t)plan->replicas * plan->options.threads; m++)
        if (m->thread.failed && (!first || m->stopped_at < first->stopped_at)) first = m;
    if (!first) return (lks_failure){0};
    return (lks_failure){plan->instructions.items[first->stopped_at].schedule->kernel->check, first->thread.culprit,
                         first->sizes};
}

static int64_t in_pages(int64_t bytes) {
    return lks_divide_up(bytes, PAGE_BYTES) * PAGE_BYTES;
}

static void fill_arguments(const lks_plan *plan, struct lks_member *member) {
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        for (int k = 0; k < at->cells.count; k++)
            if (!moves_with_call(at->cells.items[k]->slot))
                member->thread.arguments[at->first_argument + k] = planned_address(at->cells.items[k]->slot, member);
    }
}

/* The mapping holds zeros and the members, the shared memory, each replica's, and each thread's. */
static lks_status map_memory(lks_instance *instance, lks_error *err) {
    const lks_plan *plan = instance->plan;
    const int threads = plan->options.threads, members = plan->replicas * threads;
    const int64_t table = in_pages(plan->counter_bytes + plan->argument_count * (int64_t)sizeof(void *));
    const int64_t head = in_pages(LKS_ZERO_BYTES + members * (int64_t)sizeof(struct lks_member));
    const int64_t shared = in_pages(plan->shared_bytes), each_replica = in_pages(plan->private_bytes),
                  each_thread = table + in_pages(plan->scratch_bytes);
    const double wanted =
        (double)head + (double)shared + (double)each_replica * plan->replicas + (double)each_thread * members;
    const size_t slack = wanted >= HUGE_PAGE_BYTES / 4.0 ? 2 * HUGE_PAGE_BYTES : 0;
    char *memory = wanted < 0x1p47
                       ? mmap(NULL, (size_t)wanted + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                       : MAP_FAILED;
    if (memory == MAP_FAILED)
        return lks_fail(err, LKS_NO_MEMORY, "out of memory: the step needs %.0f MB; use a smaller batch or model",
                        wanted / 1e6);
    instance->memory = memory;
    instance->memory_bytes = (size_t)wanted + slack;
    if (slack) {
        /* Huge pages spare the TLB, and spread the memory evenly over the cache's sets. */
        madvise(memory, instance->memory_bytes, MADV_HUGEPAGE);
        memory += -(uintptr_t)memory % HUGE_PAGE_BYTES;
    }
    instance->members = (struct lks_member *)(memory + LKS_ZERO_BYTES);
    for (int i = 0; i < members; i++) {
        char *own = memory + head + shared + each_replica * plan->replicas + each_thread * i;
        instance->members[i] = (struct lks_member){
            .thread = {.scalars = {[LKS_SCALAR_TRIPS] = plan->options.trips, [LKS_SCALAR_REPLICA] = i / threads},
                       .in_device = i % threads,
                       .in_team = i,
                       .arguments = (void **)(own + plan->counter_bytes),
                       .kernels = (lks_kernel_fn *const *)instance->entries,
                       .scratch = own + table,
                       .scratch_stride = each_thread,
                       .zeros = memory,
                       .wait = wait_for_others,
                       .perform = perform,
                       .clock = clock_launch},
            .instance = instance,
            .sizes = plan->capacity,
            .bases = {[LKS_SPACE_PRIVATE] = memory + head + shared + each_replica * (i / threads),
                      [LKS_SPACE_SHARED] = memory + head,
                      [LKS_SPACE_THREAD] = own}};
        fill_arguments(plan, &instance->members[i]);
    }
    return LKS_OK;
}

typedef struct {
    lks_instance *instance;
    const lks_graph *graph;
    const lks_plan_options *options;
    lks_compilation compilation;
} opening;

static void make_plan(void *context) {
    opening *o = context;
    lks_instance *instance = o->instance;
    lks_arena *arena = &instance->arena;
    const lks_plan *plan = instance->plan = o->compilation.plan = lks_make_plan(arena, o->graph, o->options);
    lks_text text = {.arena = arena};
    lks_print_plan(&text, plan, false);
    o->compilation.step_text = text.chars;
    o->compilation.blobs = LKS_NEW(arena, lks_blob, plan->codes.count + 1);
    instance->entries = LKS_NEW(arena, lks_entry_fn *, plan->codes.count + 1);
    instance->times = LKS_NEW(arena, lks_launch_time, plan->instructions.count);
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        for (int k = 0; k < at->cells.count; k++)
            if (moves_with_call(at->cells.items[k]->slot))
                LKS_PUSH(arena, instance->bindings,
                         (struct lks_binding){at->first_argument + k, at->cells.items[k]->slot});
    }
}

static lks_status prepare(opening *o, lks_error *err) {
    lks_instance *instance = o->instance;
    LKS_TRY(lks_guard(&instance->arena, err, make_plan, o));
    LKS_TRY(map_memory(instance, err));
    LKS_TRY(lks_compile_plan(&o->compilation, err));
    instance->from_cache = o->compilation.all_cached;
    return lks_load_objects(o->compilation.blobs, instance->plan->codes.count + 1, &instance->code, instance->entries,
                            err);
}

lks_status lks_instance_open(const lks_graph *graph, const lks_plan_options *options, const char *cache,
                             lks_instance **out, lks_error *err) {
    opening o = {.instance = calloc(1, sizeof(lks_instance)),
                 .graph = graph,
                 .options = options,
                 .compilation = {.format = LKS_CODE_OBJECT, .cache = cache}};
    if (!o.instance) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    const lks_status status = prepare(&o, err);
    lks_free_blobs(&o.compilation);
    if (status == LKS_OK)
        *out = o.instance;
    else
        lks_instance_close(o.instance);
    return status;
}

void lks_instance_close(lks_instance *instance) {
    if (!instance) return;
    if (instance->memory) munmap(instance->memory, instance->memory_bytes);
    lks_unload_code(&instance->code);
    lks_arena_release(&instance->arena);
    free(instance);
}
