#include "runtime/execution/target.h"

#include "generator_id.h"
#include "runtime/cluster/job.h"
#include "runtime/device/cuda/group.h"

#include <gnu/libc-version.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    lks_target target; /* without its groups */
    uint64_t rounding; /* equal for groups that get the same bits from the same numbers */
    char kind[80];
    bool has_gpu;
} worker_target;

#define ROUNDING_NOTE \
    "may round differently, so each step ends by sending the first one's variables to all, which is slower"

/* Gives whether there is a GPU. */
static bool compare_groups(lks_devices *devices, bool exact) {
    lks_target *target = &devices->target;
    const lks_device_group *first = NULL, *unlike = NULL;
    bool all_have_dnn = true;
    for (int i = 0; i < devices->count; i++) {
        const lks_device_group *group = devices->groups[i];
        all_have_dnn &= lks_gpu_has(group, LKS_DNN);
        if (lks_is_gpu(group) && !first) first = group;
        if (exact) continue;
        target->mixed |= group->kind != devices->groups[0]->kind;
        if (lks_is_gpu(group) && lks_gpu_rounding(group) != lks_gpu_rounding(first)) unlike = group;
    }
    if (!first) return false;
    target->cpu_threads = 0;
    target->library_products = lks_gpu_has(first, LKS_BLAS);
    target->library_convolutions = all_have_dnn;
    target->has_gpu = true;
    target->mixed |= unlike != NULL;
    if (unlike && !devices->job)
        lks_devices_add_note(devices, "replicas %d (%.60s) and %d (%.60s) " ROUNDING_NOTE, first->first_replica,
                             lks_card_of(first)->name, unlike->first_replica, lks_card_of(unlike)->name);
    return true;
}

/* Its math functions change between releases. */
static int64_t nvrtc_version(lks_devices *devices) {
    int major = 0, minor = 0;
    if (lks_load_library(&devices->nvidia, LKS_NVRTC, NULL) == LKS_OK) devices->nvidia.nvrtcVersion(&major, &minor);
    return (int64_t)major << 32 | minor;
}

static void describe_first_group(lks_devices *devices, bool exact, worker_target *own) {
    const lks_device_group *group = devices->groups[0];
    char details[400];
    if (lks_is_gpu(group)) {
        snprintf(own->kind, sizeof own->kind, "%.60s", lks_card_of(group)->name);
        snprintf(details, sizeof details, "%s %" PRIx64 " %" PRIx64, LKS_GENERATOR_ID, lks_gpu_rounding(group),
                 (uint64_t)nvrtc_version(devices));
    } else {
        const lks_cpu target = group->target.cpu;
        snprintf(own->kind, sizeof own->kind, "%d x %d %s threads", group->replicas, group->target.threads,
                 target.name);
        snprintf(details, sizeof details, "%s %s %" PRId64 " %s", LKS_GENERATOR_ID, own->kind, target.cache_bytes,
                 gnu_get_libc_version());
    }
    /* In exact mode only another build of Lockstep might round otherwise. */
    const char *decisive = exact ? LKS_GENERATOR_ID : details;
    own->rounding = XXH3_64bits(decisive, strlen(decisive));
}

/* As within a process, a GPU's target serves the CPUs too. */
static void agree_on_target(lks_devices *devices, const worker_target *all) {
    const lks_job *job = devices->job;
    lks_target agreed = all[0].target;
    int unlike = 0;
    bool mixed = false;
    for (int w = job->workers; w-- > 0;) {
        if (all[w].has_gpu) agreed = all[w].target;
        if (all[w].rounding != all[0].rounding) unlike = w;
        mixed |= unlike > 0 || all[w].target.mixed;
    }
    agreed.distributed = agreed.has_workers = true;
    agreed.mixed = mixed;
    agreed.library_convolutions = !mixed && devices->target.library_convolutions;
    devices->target = agreed;
    if (unlike > 0)
        lks_devices_add_note(devices, "workers 0 (%s) and %d (%s) " ROUNDING_NOTE, all[0].kind, unlike,
                             all[unlike].kind);
    else if (mixed)
        lks_devices_add_note(devices, "the devices of one worker " ROUNDING_NOTE);
}

static lks_status compare_all(lks_devices *devices, bool exact, lks_error *err) {
    const bool has_gpu = compare_groups(devices, exact);
    lks_job *job = devices->job;
    if (!job) return LKS_OK;
    worker_target *all = calloc((size_t)job->workers, sizeof *all);
    if (!all) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    worker_target *own = &all[job->worker];
    own->target = devices->target;
    own->has_gpu = has_gpu;
    describe_first_group(devices, exact, own);
    const lks_status status = lks_job_all_gather(job, all, sizeof *all, err);
    if (status == LKS_OK) agree_on_target(devices, all);
    free(all);
    return status;
}

static void list_groups(void *context) {
    lks_devices *devices = context;
    for (int i = 0; i < devices->count; i++)
        lks_add_group(&devices->arena, &devices->target, devices->groups[i]->target);
}

lks_status lks_describe_target(lks_devices *devices, bool exact, lks_error *err) {
    LKS_TRY(compare_all(devices, exact, err));
    return lks_guard(&devices->arena, err, list_groups, devices);
}

typedef struct {
    lks_devices *devices;
    const lks_device_program *program; /* any will do: they all have the same convolutions */
} review;

static void ask_about_convolutions(void *context) {
    const review *r = context;
    lks_devices *devices = r->devices;
    for (int c = 0; c < r->program->commands.count; c++) {
        const lks_convolution *convolution = r->program->commands.items[c].convolution;
        bool taken = true;
        for (int i = 0; convolution && taken && i < devices->count; i++)
            taken = lks_gpu_convolves(devices->groups[i], convolution, &r->program->capacity);
        if (!taken) LKS_PUSH(&devices->arena, devices->target.declined, *convolution);
    }
}

lks_status lks_devices_review(lks_devices *devices, const lks_executable *executable, bool *declined, lks_error *err) {
    const int before = devices->target.declined.count;
    if (devices->target.library_convolutions)
        LKS_TRY(
            lks_guard(&devices->arena, err, ask_about_convolutions, &(review){devices, executable->programs.items}));
    *declined = devices->target.declined.count > before;
    return LKS_OK;
}
