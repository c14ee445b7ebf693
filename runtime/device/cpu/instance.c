#include "runtime/device/cpu/instance.h"

#include "runtime/device/cpu/builtins.h"
#include "runtime/device/cpu/sort.h"
#include "runtime/device/cpu/stealing.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_BYTES = 4096 };

/* Numbers that threads claim. They go on counting from one loop to the next, so no thread need wait for a reset. */
typedef struct {
    _Alignas(128) _Atomic int64_t next; /* only the first thread's is used */
    _Alignas(128) int64_t first;        /* of the loop that this thread is in */
} tickets;

/* A thread of the pool. Each is on cache lines of its own. */
struct lks_member {
    _Alignas(128) lks_thread thread;
    lks_instance *instance;
    lks_thread_pool *pool;
    lks_sizes sizes;
    char *bases[LKS_SPACE_THREAD + 1];
    int replica; /* within the group */
    int stopped_at;
    int64_t launched_at;
    tickets tickets[2]; /* the device's and the group's */
};

struct lks_argument_binding {
    int argument;
    const lks_allocation *allocation;
};

typedef struct {
    lks_instance *instance;
    lks_thread_pool *pool;
    const lks_call *call;
} running;

static bool wait_for_others(lks_thread *thread, int32_t how) {
    const struct lks_member *member = (struct lks_member *)thread;
    const int replica = how & LKS_FOR_GROUP ? -1 : member->replica;
    if (how & LKS_MAY_STEAL) return lks_wait_stealing(member->instance->offers, member->pool, replica, thread);
    return lks_pool_wait(member->pool, replica, NULL);
}

static void launch_stealable(lks_thread *thread, void *const *buffers, lks_kernel_fn *kernel) {
    const struct lks_member *member = (struct lks_member *)thread;
    lks_instance *instance = member->instance;
    lks_run_stealable(instance->offers, member->pool, (int)(member - instance->members), thread, kernel, buffers);
}

static int64_t claim(lks_thread *thread, int32_t for_group, int64_t count) {
    struct lks_member *member = (struct lks_member *)thread;
    const lks_instance *instance = member->instance;
    const int leader = for_group ? 0 : member->replica * instance->loaded.program->threads;
    _Atomic int64_t *next = &instance->members[leader].tickets[for_group].next;
    int64_t *first = &member->tickets[for_group].first;
    for (int64_t ticket = atomic_load(next); ticket < *first + count;)
        if (atomic_compare_exchange_weak(next, &ticket, ticket + 1)) return ticket - *first;
    *first += count > 0 ? count : 0;
    return -1;
}

/* A call that failed may have left the threads at different loops. */
static void reset_tickets(lks_instance *instance) {
    for (int i = 0; i < instance->loaded.program->replicas * instance->loaded.program->threads; i++)
        memset(instance->members[i].tickets, 0, sizeof instance->members[i].tickets);
}

static bool exchange(struct lks_member *member, const lks_command *at) {
    lks_instance *instance = member->instance;
    lks_communicator *communicator = instance->group->communicator;
    uint64_t addresses[at->operands.count];
    for (int i = 0; i < at->operands.count; i++)
        addresses[i] = (uintptr_t)member->thread.arguments[at->first_argument + i];
    const lks_exchange wanted = lks_describe_exchange(instance->loaded.program, at, addresses, instance->call,
                                                      instance->buffers + at->first_argument);
    member->thread.failed = communicator->exchange(communicator, instance->group, &wanted, &instance->error) != LKS_OK;
    return !member->thread.failed;
}

static bool await_exchanges(struct lks_member *member) {
    lks_device_group *group = member->instance->group;
    lks_communicator *communicator = group->communicator;
    member->thread.failed = communicator->await(communicator, group, INT_MAX, &member->instance->error) != LKS_OK;
    return !member->thread.failed;
}

static bool perform(lks_thread *thread, int32_t command) {
    struct lks_member *member = (struct lks_member *)thread;
    const lks_device_program *program = member->instance->loaded.program;
    const lks_command *at = &program->commands.items[command];
    if (at->action == LKS_DO_EXCHANGE) return thread->in_group > 0 || exchange(member, at);
    if (at->action == LKS_DO_AWAIT) return thread->in_group > 0 || await_exchanges(member);
    if (at->action == LKS_DO_SORT) return lks_sort(program, at, thread, &member->sizes);
    lks_perform(program, at, thread, &member->sizes);
    return true;
}

static bool goes_on(lks_thread *thread, int32_t command) {
    (void)command;
    thread->failed = lks_is_cancelled(((struct lks_member *)thread)->instance->call->cancellation);
    return !thread->failed;
}

static void record(const struct lks_member *member, const lks_activity *activity, int64_t begin) {
    lks_track_add(&member->instance->loaded.tracing.tracks[member->thread.in_group], activity, begin,
                  lks_nanoseconds());
}

static bool wait_and_record(lks_thread *thread, int32_t how) {
    const struct lks_member *member = (struct lks_member *)thread;
    const lks_device_program *program = member->instance->loaded.program;
    const int64_t begin = lks_nanoseconds();
    const bool went_on = wait_for_others(thread, how);
    if (how & LKS_FOR_GROUP && program->replicas > 1)
        record(member, &lks_waiting_for_replicas, begin);
    else if (program->threads > 1)
        record(member, &lks_waiting_for_threads, begin);
    return went_on;
}

static bool perform_and_record(lks_thread *thread, int32_t command) {
    const struct lks_member *member = (struct lks_member *)thread;
    const int64_t begin = lks_nanoseconds();
    const bool done = perform(thread, command);
    record(member, &member->instance->loaded.tracing.activities[command], begin);
    return done;
}

static void clock_launch(lks_thread *thread, int32_t command) {
    struct lks_member *member = (struct lks_member *)thread;
    const lks_loaded *loaded = &member->instance->loaded;
    if (thread->in_group != 0 && !loaded->tracing.tracks) return;
    if (command < 0) {
        member->launched_at = lks_nanoseconds();
        return;
    }
    if (loaded->tracing.tracks) record(member, &loaded->tracing.activities[command], member->launched_at);
    if (thread->in_group != 0) return;
    loaded->times[command].launches++;
    loaded->times[command].nanoseconds += lks_nanoseconds() - member->launched_at;
}

static bool moves_with_call(const lks_allocation *allocation) {
    return allocation->row_stride != 0 ||
           (allocation->space >= LKS_SPACE_FEED && allocation->space <= LKS_SPACE_OUTPUT);
}

static char *own_part(char *start, const lks_allocation *allocation, const struct lks_member *member) {
    const int64_t *scalars = member->thread.scalars;
    const int64_t unfed = allocation->space == LKS_SPACE_FEED ? member->instance->call->first_fed : 0;
    const int64_t own =
        lks_own_offset(allocation, allocation->within_group ? member->replica : (int)scalars[LKS_SCALAR_REPLICA],
                       scalars[LKS_SCALAR_FIRST_ROW] - unfed);
    return own ? start + own : start;
}

static char *planned_address(const lks_allocation *allocation, const struct lks_member *member) {
    if (allocation->space == LKS_SPACE_CONSTANT) return (char *)allocation->data;
    const lks_allocation *placed = allocation->whole ? allocation->whole : allocation;
    return own_part(member->bases[placed->space] + placed->offset, allocation, member);
}

static char *address_in_call(const lks_allocation *allocation, const struct lks_member *member, const lks_call *call) {
    switch (allocation->space) {
    case LKS_SPACE_FEED: return own_part((char *)call->feeds[allocation->index], allocation, member);
    case LKS_SPACE_VARIABLE: return call->variables[allocation->index];
    case LKS_SPACE_OUTPUT:
        return (member->instance->outputs ? member->instance->outputs : call->outputs)[allocation->index];
    default: return planned_address(allocation, member);
    }
}

static void work(void *context, int number) {
    const running *run = context;
    const lks_instance *instance = run->instance;
    struct lks_member *member = &instance->members[number];
    int64_t *scalars = member->thread.scalars;
    const int replicas = instance->loaded.program->all_replicas, replica = (int)scalars[LKS_SCALAR_REPLICA];
    if (instance->loaded.program->exact) lks_pool_keep_subnormals();
    member->pool = run->pool;
    member->thread.failed = 0;
    member->thread.in_device = number % instance->loaded.program->threads;
    if (instance->loaded.tracing.tracks) {
        member->thread.wait = wait_and_record;
        member->thread.perform = perform_and_record;
    }
    member->sizes.of[LKS_BATCH] = scalars[LKS_SCALAR_BATCH] = run->call->batch;
    member->sizes.of[LKS_LOCAL_BATCH] = scalars[LKS_SCALAR_LOCAL_BATCH] = lks_share_rows(run->call, replicas, replica);
    for (int i = 0; i < LKS_MAX_NAMED; i++)
        member->sizes.of[LKS_NAMED + i] = scalars[LKS_SCALAR_NAMED + i] = run->call->named.of[i];
    scalars[LKS_SCALAR_FIRST_ROW] = lks_share_start(run->call, replicas, replica);
    scalars[LKS_SCALAR_SEED] = (int64_t)run->call->seed;
    scalars[LKS_SCALAR_CALL_COUNT] = (int64_t)run->call->call_count;
    for (int i = 0; i < instance->bindings.count; i++) {
        const struct lks_argument_binding *binding = &instance->bindings.items[i];
        member->thread.arguments[binding->argument] = address_in_call(binding->allocation, member, run->call);
    }
    member->stopped_at =
        ((lks_step_fn *)instance->entries[instance->loaded.program->objects.count - 1])(&member->thread);
    if (member->thread.failed) lks_pool_abandon(run->pool);
}

static int64_t in_pages(int64_t bytes) {
    return lks_divide_up(bytes, PAGE_BYTES) * PAGE_BYTES;
}

static void fill_arguments(const lks_device_program *program, struct lks_member *member) {
    for (int i = 0; i < program->commands.count; i++) {
        const lks_command *at = &program->commands.items[i];
        for (int k = 0; k < at->operands.count; k++)
            if (!moves_with_call(at->operands.items[k].allocation))
                member->thread.arguments[at->first_argument + k] =
                    planned_address(at->operands.items[k].allocation, member);
    }
}

static int64_t thread_bytes(const lks_device_program *program) {
    return in_pages(program->scratch_bytes) + in_pages(program->trip_bytes);
}

/* The workspace holds zeros, the shared memory, each replica's, and each thread's. No step writes the zeros. */
static double workspace_bytes(const lks_device_program *program) {
    return (double)in_pages(LKS_ZERO_BYTES) + (double)in_pages(program->shared_bytes) +
           program->replicas *
               ((double)in_pages(program->private_bytes) + (double)thread_bytes(program) * program->threads);
}

static void move_into_workspace(lks_instance *instance) {
    const lks_device_program *program = instance->loaded.program;
    char *shared = instance->workspace->start + in_pages(LKS_ZERO_BYTES);
    char *replicas = shared + in_pages(program->shared_bytes);
    char *scratch = replicas + in_pages(program->private_bytes) * program->replicas;
    for (int i = 0; i < program->replicas * program->threads; i++) {
        struct lks_member *member = &instance->members[i];
        member->thread.zeros = instance->workspace->start;
        member->thread.scratch_stride = thread_bytes(program);
        member->thread.scratch = scratch + member->thread.scratch_stride * i;
        member->bases[LKS_SPACE_TRIP] = member->thread.scratch + in_pages(program->scratch_bytes);
        member->bases[LKS_SPACE_SHARED] = shared;
        member->bases[LKS_SPACE_PRIVATE] = replicas + in_pages(program->private_bytes) * member->replica;
        fill_arguments(program, member);
    }
    instance->generation = instance->workspace->generation;
}

lks_status lks_instance_run(lks_instance *instance, lks_thread_pool *pool, const lks_call *call, lks_failure *failure,
                            lks_error *err) {
    const lks_device_program *program = instance->loaded.program;
    if (instance->generation != instance->workspace->generation) move_into_workspace(instance);
    lks_pool_regroup(pool, program->replicas);
    instance->call = call;
    lks_pool_run(pool, work, &(running){instance, pool, call});
    const struct lks_member *first = NULL;
    for (const struct lks_member *m = instance->members;
         m < instance->members + (ptrdiff_t)program->replicas * program->threads; m++)
        if (m->thread.failed && (!first || m->stopped_at < first->stopped_at)) first = m;
    if (!first) return LKS_OK;
    reset_tickets(instance);
    const lks_command *at = &program->commands.items[first->stopped_at];
    if (!at->check) return lks_pass_error(err, &instance->error);
    *failure = (lks_failure){at->check, first->thread.culprit, first->sizes};
    if (at->check->is_loop) return lks_fail_check(err, *at->check, 0, NULL);
    return LKS_OK;
}

/* After the members and their offers come the counters and the arguments of each, on pages of its own. */
static lks_status make_members(lks_instance *instance, lks_error *err) {
    const lks_device_program *program = instance->loaded.program;
    const int threads = program->threads, members = program->replicas * threads;
    const int64_t table = in_pages(program->counter_bytes + program->argument_count * (int64_t)sizeof(void *));
    const int64_t head =
        in_pages((int64_t)(sizeof(lks_offers) + (size_t)members * (sizeof(struct lks_member) + sizeof(lks_offer))));
    instance->members = aligned_alloc(PAGE_BYTES, (size_t)(head + table * members));
    if (!instance->members) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    memset(instance->members, 0, (size_t)(head + table * members));
    instance->offers = (lks_offers *)(instance->members + members);
    instance->offers->count = members;
    for (int i = 0; i < members; i++) {
        char *own = (char *)instance->members + head + table * i;
        instance->members[i] = (struct lks_member){
            .thread = {.scalars = {[LKS_SCALAR_TRIPS] = program->capacity.of[LKS_TRIPS],
                                   [LKS_SCALAR_REPLICA] = instance->group->first_replica + i / threads},
                       .in_group = i,
                       .arguments = (void **)(own + program->counter_bytes),
                       .kernels = (lks_kernel_fn *const *)instance->entries,
                       .wait = wait_for_others,
                       .perform = perform,
                       .clock = clock_launch,
                       .goes_on = goes_on,
                       .launch_stealable = launch_stealable,
                       .claim = claim},
            .instance = instance,
            .replica = i / threads,
            .sizes = program->capacity,
            .bases = {[LKS_SPACE_THREAD] = own}};
    }
    return LKS_OK;
}

static void make_tables(void *context) {
    lks_instance *instance = context;
    lks_arena *arena = &instance->loaded.arena;
    const lks_device_program *program = instance->loaded.program;
    const lks_executable *executable = instance->loaded.executable;
    instance->loaded.times = LKS_NEW(arena, lks_launch_time, program->commands.count);
    instance->entries = LKS_NEW(arena, lks_entry_fn *, program->objects.count);
    for (int i = 0; i < program->commands.count; i++) {
        const lks_command *at = &program->commands.items[i];
        for (int k = 0; k < at->operands.count; k++)
            if (moves_with_call(at->operands.items[k].allocation))
                LKS_PUSH(arena, instance->bindings,
                         (struct lks_argument_binding){at->first_argument + k, at->operands.items[k].allocation});
    }
    if (instance->group->communicator) instance->buffers = LKS_NEW(arena, lks_exchange_buffer, program->argument_count);
    if (instance->group->number == 0) return;
    instance->outputs = LKS_NEW(arena, void *, executable->results.count + LKS_FAILURE_OUTPUTS);
    for (int i = 0; i < executable->results.count; i++)
        instance->outputs[i] =
            LKS_NEW(arena, char, lks_byte_count(&executable->results.items[i].type, &program->capacity));
    for (int i = 0; i < LKS_FAILURE_OUTPUTS; i++)
        instance->outputs[executable->results.count + i] = LKS_NEW(arena, int64_t, 1);
}

static lks_status prepare(lks_instance *instance, lks_error *err) {
    const lks_device_program *program = instance->loaded.program;
    LKS_TRY(lks_guard(&instance->loaded.arena, err, make_tables, instance));
    LKS_TRY(lks_workspace_reserve(instance->workspace, workspace_bytes(program), err));
    LKS_TRY(make_members(instance, err));
    instance->loaded.bytes =
        program->shared_bytes + program->replicas * (program->private_bytes +
                                                     program->threads * (program->scratch_bytes + program->trip_bytes));
    return lks_load_objects(program->objects.items, program->objects.count, &instance->code, instance->entries, err);
}

lks_status lks_instance_open(lks_device_group *group, lks_workspace *workspace, const lks_executable *executable,
                             const lks_device_program *program, lks_loaded **out, lks_error *err) {
    lks_instance *instance = calloc(1, sizeof *instance);
    if (!instance) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    *instance = (lks_instance){
        .loaded = {.executable = executable, .program = program}, .group = group, .workspace = workspace};
    const lks_status status = prepare(instance, err);
    if (status == LKS_OK)
        *out = &instance->loaded;
    else
        lks_instance_close(group, &instance->loaded);
    return status;
}

void lks_instance_close(lks_device_group *group, lks_loaded *loaded) {
    lks_instance *instance = (lks_instance *)loaded;
    (void)group;
    free(instance->members);
    lks_unload_code(&instance->code);
    lks_arena_release(&loaded->arena);
    free(instance);
}
