#include "runtime/execution/executor.h"

#include "runtime/cluster/job.h"
#include "runtime/device/cuda/group.h"
#include "runtime/execution/groups.h"
#include "runtime/execution/prologue.h"
#include "support/cores.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* One group's program, and how its part of a call went. */
typedef struct {
    const lks_device_program *program;
    lks_loaded *loaded;
    lks_prologue *prologue; /* may be NULL */
    void **variables;       /* its copies */
    lks_failure failure;
    lks_error error;
} group_state;

struct lks_executor {
    lks_arena arena;
    lks_devices *devices;
    const lks_executable *executable;
    lks_trace *trace;
    group_state *groups;

    /* Only for devices that share no memory. */
    lks_mirror **mirrors; /* by use of a variable; each is NULL until the first call */
    const void **feeds;   /* the caller's, then the cancellation */
    void **outputs;       /* the caller's, then those two */
    int64_t failed_check, culprit;
    const lks_call *call;
    lks_uploads uploads;
    int copying_threads; /* for each GPU's feeds */
};

lks_status lks_check_runs_here(const lks_target *target, lks_error *err) {
    for (const lks_group_target *g = target->groups.items; g < target->groups.items + target->groups.count; g++)
        if (g->kind == LKS_DEVICE_CPU && !lks_runs_here(&g->cpu))
            return lks_fail(err, LKS_UNAVAILABLE,
                            "this machine can't run %s code; name another instruction set, or none", g->cpu.name);
    return LKS_OK;
}

static const lks_device_program *program_for(const lks_executable *executable, const char *group) {
    for (int i = 0; i < executable->programs.count; i++)
        if (strcmp(executable->programs.items[i].group, group) == 0) return &executable->programs.items[i];
    return NULL;
}

const char *lks_find_unserved_group(lks_arena *arena, const lks_executable *executable, const lks_target *target) {
    for (int i = 0; i < target->groups.count; i++) {
        const char *group = lks_group_text(arena, &target->groups.items[i]);
        if (!program_for(executable, group)) return group;
    }
    return NULL;
}

static void make_tables(void *context) {
    lks_executor *e = context;
    const lks_executable *executable = e->executable;
    const int feeds = executable->signature.feeds.count, outputs = executable->results.count;
    e->groups = LKS_NEW(&e->arena, group_state, e->devices->count);
    for (int i = 0; i < e->devices->count; i++) {
        const char *group = lks_group_text(&e->arena, &e->devices->groups[i]->target);
        e->groups[i].program = program_for(executable, group);
        if (!e->groups[i].program) lks_raise(&e->arena, LKS_UNAVAILABLE, "the step was not compiled for %s", group);
    }
    if (!e->devices->target.distributed) return;
    for (int i = 0; i < e->devices->count; i++)
        e->groups[i].variables = LKS_NEW(&e->arena, void *, executable->variable_count);
    e->mirrors = LKS_NEW(&e->arena, lks_mirror *, executable->uses.count);
    e->feeds = LKS_NEW(&e->arena, const void *, feeds + 1);
    e->feeds[feeds] = (const void *)e->devices->cancellation;
    e->outputs = LKS_NEW(&e->arena, void *, outputs + LKS_FAILURE_OUTPUTS);
    e->outputs[outputs] = &e->failed_check;
    e->outputs[outputs + 1] = &e->culprit;
}

/* A feed with named sizes has gaps, which the caller makes only when its turn comes. */
static void choose_uploads(lks_executor *e) {
    const lks_devices *devices = e->devices;
    if (!devices->target.has_gpu) return;
    const int sharing = devices->count * (devices->job ? devices->job->local.count : 1);
    e->copying_threads = lks_usable_cores() / sharing;
    e->uploads.as_bytes = !e->executable->named.of[0];
    for (int i = 0; i < devices->count && !e->executable->named.of[0]; i++) {
        const bool is_gpu = lks_is_gpu(devices->groups[i]);
        e->uploads.ahead |= is_gpu && lks_has_large_rows(e->groups[i].program);
        e->uploads.as_bytes &= is_gpu && e->groups[i].program->widening_kernel >= 0;
    }
}

static lks_status load(lks_executor *e, lks_error *err) {
    for (int i = 0; i < e->devices->count; i++) e->devices->groups[i]->may_have_moved = true;
    LKS_TRY(lks_guard(&e->arena, err, make_tables, e));
    choose_uploads(e);
    for (int i = 0; i < e->devices->count; i++) {
        lks_device_group *group = e->devices->groups[i];
        group_state *own = &e->groups[i];
        LKS_TRY(group->kind->load(group, e->executable, own->program, &own->loaded, err));
        if (e->executable->prologues.count > 0)
            LKS_TRY(lks_prologue_open(group, e->executable, own->program, &own->prologue, err));
        if (e->trace)
            LKS_TRY(lks_trace_attach(e->trace, &e->executable->signature, own->program,
                                     group->first_replica - e->devices->groups[0]->first_replica, &own->loaded->tracing,
                                     err));
    }
    return LKS_OK;
}

lks_status lks_executor_open(lks_devices *devices, const lks_executable *executable, lks_trace *trace,
                             lks_executor **out, lks_error *err) {
    LKS_TRY(lks_check_runs_here(&devices->target, err));
    lks_executor *e = calloc(1, sizeof *e);
    if (!e) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    *e = (lks_executor){.devices = devices, .executable = executable, .trace = trace};
    const lks_status status = load(e, err);
    if (status == LKS_OK)
        *out = e;
    else
        lks_executor_close(e);
    return status;
}

void lks_executor_close(lks_executor *executor) {
    if (!executor || lks_devices_check_process(executor->devices, NULL) != LKS_OK) return;
    for (int i = 0; executor->groups && i < executor->devices->count; i++) {
        lks_device_group *group = executor->devices->groups[i];
        lks_prologue_close(executor->groups[i].prologue);
        if (executor->groups[i].loaded) group->kind->unload(group, executor->groups[i].loaded);
    }
    lks_arena_release(&executor->arena);
    free(executor);
}

static lks_status send_variables(lks_executor *e, const lks_call *call, lks_error *err) {
    for (int k = 0; k < e->executable->uses.count; k++) {
        const lks_variable_use *use = &e->executable->uses.items[k];
        if (!e->mirrors[k])
            LKS_TRY(lks_find_mirror(e->devices, call->variables[use->index], (size_t)use->bytes, &e->mirrors[k], err));
        LKS_TRY(lks_send_mirror(e->devices, e->mirrors[k], err));
        e->mirrors[k]->ahead |= use->stored;
        for (int i = 0; i < e->devices->count; i++) e->groups[i].variables[use->index] = e->mirrors[k]->copies[i];
    }
    return LKS_OK;
}

static lks_status run_on(const lks_executor *e, int number, lks_call call, lks_failure *failure, lks_error *err) {
    lks_device_group *group = e->devices->groups[number];
    if (e->groups[number].prologue) LKS_TRY(lks_prologue_supply(e->groups[number].prologue, &call, err));
    return group->kind->call(group, e->groups[number].loaded, &call, failure, err);
}

static void call_group(void *context, int number) {
    const lks_executor *e = context;
    group_state *own = &e->groups[number];
    lks_call call = *e->call;
    call.variables = own->variables;
    call.feeds = e->feeds;
    call.outputs = e->outputs;
    call.cancellation = NULL; /* no group may stop alone */
    own->error.status = run_on(e, number, call, &own->failure, &own->error);
}

static lks_status call_distributed(lks_executor *e, const lks_call *call, lks_failure *failure, lks_error *err) {
    lks_devices *devices = e->devices;
    if (devices->broken.status != LKS_OK)
        return lks_fail(err, devices->broken.status, "a device has failed, so open the model again: %s",
                        devices->broken.message);
    LKS_TRY(send_variables(e, call, err));
    for (int i = 0; i < devices->count; i++)
        if (lks_is_gpu(devices->groups[i]))
            LKS_TRY(lks_gpu_make_room(e->groups[i].loaded, call, e->copying_threads, err));
    for (int i = 0; i < e->executable->signature.feeds.count; i++) e->feeds[i] = call->feeds[i];
    for (int i = 0; i < e->executable->results.count; i++) e->outputs[i] = call->outputs[i];
    e->failed_check = LKS_NO_FAILURE;
    e->call = call;
    if (devices->hosts)
        lks_pool_run(devices->hosts, call_group, e);
    else
        call_group(e, 0);
    const lks_error *cause = NULL;
    for (int i = 0; i < devices->count; i++) cause = lks_likelier_cause(cause, &e->groups[i].error);
    if (cause) {
        devices->broken = *cause;
        lks_set_cancelled(devices->cancellation, false); /* which a communicator sets to end the groups' loops */
        if (devices->job) lks_job_abort(devices->job, &devices->broken);
        lks_error told = devices->broken; /* which now names any worker that has left */
        told.status = cause->status;
        return lks_pass_error(err, &told);
    }
    if (e->failed_check >= 0 && e->failed_check < e->executable->checks.count)
        *failure = (lks_failure){&e->executable->checks.items[e->failed_check], e->culprit,
                                 lks_replica_sizes(e->groups[0].loaded->program, call, 0)};
    return LKS_OK;
}

static lks_status call_once(lks_executor *e, const lks_call *call, lks_failure *failure, lks_error *err) {
    lks_loaded *loaded = e->groups[0].loaded;
    const int64_t begin = e->trace ? lks_nanoseconds() : 0;
    const lks_status status =
        e->devices->target.distributed ? call_distributed(e, call, failure, err) : run_on(e, 0, *call, failure, err);
    if (loaded->tracing.activities)
        lks_trace_call(e->trace, &loaded->tracing.activities[loaded->program->commands.count], begin);
    return status;
}

lks_status lks_executor_call(lks_executor *executor, const lks_call *call, int64_t *more_trips, lks_error *err) {
    lks_failure failure = {0};
    *more_trips = 0;
    LKS_TRY(call_once(executor, call, &failure, err));
    if (!failure.check) return LKS_OK;
    if (failure.check->is_loop || failure.check->kind != LKS_CHECK_TRIPS || failure.culprit < 0 ||
        failure.culprit > INT32_MAX)
        return lks_fail_check(err, *failure.check, failure.culprit, &failure.sizes);
    const int64_t trips = executor->executable->trips;
    for (*more_trips = 2 * trips; *more_trips <= failure.culprit;) *more_trips *= 2;
    /* Only a bundle can't be compiled again. */
    return lks_fail_at(err, LKS_FAILED, failure.check->where,
                       "a differentiated loop makes more than the %" PRId64
                       " trips that the bundle has room for; export it with more --trips",
                       trips);
}

int64_t lks_executor_trim(lks_executor *executor, int64_t most) {
    int64_t kept = 0;
    for (int i = 0; i < executor->devices->count; i++) kept += lks_prologue_trim(executor->groups[i].prologue, most);
    return kept;
}

lks_uploads lks_executor_uploads(const lks_executor *executor) {
    return executor->uploads;
}

lks_executor_info lks_executor_describe(const lks_executor *executor) {
    const lks_device_program *first = executor->groups[0].program;
    lks_executor_info info = {
        .kernels = first->kernel_launches, .collectives = first->collectives, .own_rows = first->own_rows};
    if (first->replicas > executor->devices->groups[0]->replicas) info.collectives = 0; /* they are its threads */
    int64_t loaded_bytes = 0;
    for (int i = 0; executor->mirrors && i < executor->executable->uses.count; i++)
        if (!executor->executable->uses.items[i].stored) loaded_bytes += executor->executable->uses.items[i].bytes;
    for (int i = 0; i < executor->devices->count; i++) {
        info.arena_bytes += executor->groups[i].loaded->bytes;
        if (lks_is_gpu(executor->devices->groups[i])) continue;
        info.host_bytes += executor->groups[i].loaded->bytes;
        info.host_copy_bytes += loaded_bytes;
    }
    info.arena_bytes += lks_kept_bytes(executor->executable);
    info.host_bytes += lks_kept_bytes(executor->executable);
    return info;
}

bool lks_executor_profile(const lks_executor *executor, int kernel, lks_kernel_profile *profile) {
    const lks_loaded *first = executor->groups[0].loaded;
    if (kernel >= first->program->launches.count) return false;
    const lks_launch *launch = &first->program->launches.items[kernel];
    const lks_launch_time *time = &first->times[launch->instruction];
    *profile = (lks_kernel_profile){launch, time->launches, 1e-9 * (double)time->nanoseconds};
    return true;
}
