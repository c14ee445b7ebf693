#include "runtime/executor.h"

#include "runtime/cpu/compile.h"
#include "runtime/cpu/instance.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_TRIPS = 64 };

struct lks_executable {
    const lks_step *step;
    char *cache;
    lks_instance *instance;
};

static lks_status plan_options_from(const lks_compile_options *options, lks_plan_options *planned, lks_error *err) {
    *planned = (lks_plan_options){
        .capacity = options->capacity, .trips = FIRST_TRIPS, .threads = options->threads, .profile = options->profile};
    return lks_find_target(options->cpu, &planned->target, err);
}

lks_status lks_executable_open(const lks_step *step, const lks_compile_options *options, lks_executable **out,
                               lks_error *err) {
    lks_plan_options planned;
    LKS_TRY(plan_options_from(options, &planned, err));
    if (!lks_runs_here(&planned.target))
        return lks_fail(err, LKS_UNAVAILABLE, "this machine can't run %s code; name another instruction set, or none",
                        planned.target.name);
    lks_executable *executable = calloc(1, sizeof *executable);
    if (executable)
        *executable = (lks_executable){.step = step, .cache = options->cache ? strdup(options->cache) : NULL};
    const lks_status status =
        executable ? lks_instance_open(step->graph, &planned, executable->cache, &executable->instance, err)
                   : lks_fail(err, LKS_NO_MEMORY, "out of memory");
    if (status == LKS_OK)
        *out = executable;
    else
        lks_executable_close(executable);
    return status;
}

void lks_executable_close(lks_executable *executable) {
    if (!executable) return;
    lks_instance_close(executable->instance);
    free(executable->cache);
    free(executable);
}

static lks_status lengthen_tapes(lks_executable *executable, int64_t trip, lks_error *err) {
    lks_plan_options planned = executable->instance->plan->options;
    do planned.trips *= 2;
    while (planned.trips <= trip);
    lks_instance *longer = NULL;
    LKS_TRY(lks_instance_open(executable->step->graph, &planned, executable->cache, &longer, err));
    lks_instance_close(executable->instance);
    executable->instance = longer;
    return LKS_OK;
}

lks_status lks_executable_call(lks_executable *executable, lks_team *team, const lks_call *call, lks_error *err) {
    for (;;) {
        const lks_failure failure = lks_instance_run(executable->instance, team, call);
        if (!failure.check) return LKS_OK;
        if (failure.check->attrs.check != LKS_CHECK_TRIPS || failure.culprit < 0 || failure.culprit > INT32_MAX)
            return lks_fail_check(err, failure.check, failure.culprit, &failure.sizes);
        LKS_TRY(lengthen_tapes(executable, failure.culprit, err));
    }
}

lks_executable_info lks_executable_describe(const lks_executable *executable) {
    const lks_plan *plan = executable->instance->plan;
    return (lks_executable_info){
        .kernels = plan->launches.count,
        .collectives = plan->collectives,
        .arena_bytes =
            plan->shared_bytes + plan->replicas * (plan->private_bytes + plan->options.threads * plan->scratch_bytes),
        .from_cache = executable->instance->from_cache};
}

lks_kernel_profile lks_executable_profile(const lks_executable *executable, int kernel) {
    const lks_plan *plan = executable->instance->plan;
    const lks_launch *launch = &plan->launches.items[kernel];
    const lks_launch_time *time = &executable->instance->times[launch->instruction];
    return (lks_kernel_profile){.ops = launch->ops,
                                .where = launch->where,
                                .launches = time->launches,
                                .seconds = 1e-9 * (double)time->nanoseconds,
                                .flops = launch->flops,
                                .bytes = launch->bytes};
}

typedef struct {
    lks_arena arena;
    const lks_step *step;
    lks_plan_options planned;
    lks_compilation compilation;
    lks_text text;
} listing_job;

static void plan_listing(void *context) {
    listing_job *job = context;
    job->compilation.plan = lks_make_plan(&job->arena, job->step->graph, &job->planned);
    job->compilation.blobs = LKS_NEW(&job->arena, lks_blob, job->compilation.plan->codes.count + 1);
}

/* Each part has the compiled text if there is one, and else the plan's own. */
static void write_listing(void *context) {
    listing_job *job = context;
    const lks_plan *plan = job->compilation.plan;
    const lks_blob *blobs = job->compilation.blobs;
    const char *comment = job->compilation.format == LKS_CODE_LLVM ? ";" : "#";
    for (int code = 0; code < plan->codes.count; code++)
        lks_append(&job->text, "%s kernel %d\n%s\n", comment, code,
                   blobs[code].bytes ? blobs[code].bytes : plan->codes.items[code].text);
    lks_append(&job->text, "%s ", comment);
    if (blobs[plan->codes.count].bytes)
        lks_append(&job->text, "step\n%s", blobs[plan->codes.count].bytes);
    else
        lks_print_plan(&job->text, plan, true);
}

static lks_status list(listing_job *job, lks_listing listing, char **text, lks_error *err) {
    LKS_TRY(lks_guard(&job->arena, err, plan_listing, job));
    if (listing != LKS_LISTING_KERNELS) LKS_TRY(lks_compile_plan(&job->compilation, err));
    LKS_TRY(lks_guard(&job->arena, err, write_listing, job));
    *text = strdup(job->text.chars);
    return *text ? LKS_OK : lks_fail(err, LKS_NO_MEMORY, "out of memory");
}

lks_status lks_list_code(const lks_step *step, const lks_compile_options *options, lks_listing listing, char **text,
                         lks_error *err) {
    listing_job job = {.step = step,
                       .compilation.format = listing == LKS_LISTING_LLVM ? LKS_CODE_LLVM : LKS_CODE_ASSEMBLY};
    job.text.arena = &job.arena;
    LKS_TRY(plan_options_from(options, &job.planned, err));
    const lks_status status = list(&job, listing, text, err);
    lks_free_blobs(&job.compilation);
    lks_arena_release(&job.arena);
    return status;
}

lks_status lks_describe_generator(char *text, size_t size, lks_error *err) {
    const lks_generator *generator = NULL;
    lks_target target;
    LKS_TRY(lks_find_target(NULL, &target, err));
    LKS_TRY(lks_load_generator(&generator, err));
    (void)snprintf(text, size, "%s, %s", generator->version, target.name);
    return LKS_OK;
}
