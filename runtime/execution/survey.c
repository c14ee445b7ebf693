#include "runtime/execution/survey.h"

#include "build_id.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/party.h"
#include "runtime/workers/job.h"

#include <gnu/libc-version.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

typedef struct {
    lks_platform platform; /* whose pointers mean nothing to the others */
    uint64_t gpus;         /* a bit for each ordinal */
    uint64_t rounding;     /* equal for parties that get the same bits from the same numbers */
    char kind[80];
    bool by_nccl;
} report;

static lks_status describe_party(const lks_party *party, const char *cpu, report *own, lks_error *err) {
    char details[400];
    if (lks_is_gpu(party)) {
        const lks_gpu *gpu = (const lks_gpu *)party;
        snprintf(own->kind, sizeof own->kind, "%.60s", gpu->card.name);
        snprintf(details, sizeof details, "%s %s %d %d %d", LKS_BUILD_ID, own->kind, gpu->api->driver_version,
                 gpu->blas != NULL, gpu->dnn != NULL);
    } else {
        lks_target target;
        LKS_TRY(lks_find_target(cpu, &target, err));
        snprintf(own->kind, sizeof own->kind, "%d x %d %s threads", party->replicas, party->threads, target.name);
        snprintf(details, sizeof details, "%s %s %" PRId64 " %s", LKS_BUILD_ID, own->kind, target.cache_bytes,
                 gnu_get_libc_version());
    }
    own->rounding = XXH3_64bits(details, strlen(details));
    return LKS_OK;
}

/* NCCL refuses two ranks on one GPU. */
static bool suit_nccl(const lks_job *job, const report *all) {
    for (int w = 0; w < job->workers; w++) {
        for (int other = 0; other < w; other++)
            if (job->peers[other].gpus == job->peers[w].gpus && (all[other].gpus & all[w].gpus)) return false;
        if (!all[w].by_nccl) return false;
    }
    return true;
}

/* As within a process, a GPU's platform serves the CPUs too. */
static void agree_on_platform(lks_devices *devices, const report *all) {
    const lks_job *job = devices->job;
    lks_platform agreed = all[0].platform;
    int unlike = 0;
    bool mixed = false;
    for (int w = job->workers; w-- > 0;) {
        if (all[w].gpus) agreed = all[w].platform;
        if (all[w].rounding != all[0].rounding) unlike = w;
        mixed |= unlike > 0 || all[w].platform.mixed;
    }
    agreed.apart = true;
    agreed.mixed = mixed;
    agreed.convolves = mixed ? NULL : devices->platform.convolves;
    agreed.context = devices->platform.context;
    devices->platform = agreed;
    if (unlike == 0) return;
    snprintf(devices->parties[0]->remark, sizeof devices->parties[0]->remark,
             "workers 0 (%s) and %d (%s) may round differently, so each step ends by sending the first one's "
             "variables to all, which is slower",
             all[0].kind, unlike, all[unlike].kind);
}

lks_status lks_survey_devices(lks_devices *devices, const lks_device_options *options, bool *by_nccl, lks_error *err) {
    lks_job *job = devices->job;
    report *all = calloc((size_t)job->workers, sizeof *all);
    if (!all) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    report *own = &all[job->worker];
    own->platform = devices->platform;
    own->by_nccl = *by_nccl;
    for (int i = 0; i < options->count; i++)
        if (options->list[i].is_gpu) own->gpus |= UINT64_C(1) << options->list[i].ordinal % 64;
    lks_status status = describe_party(devices->parties[0], options->cpu, own, err);
    if (status == LKS_OK) status = lks_job_gather(job, all, sizeof *all, err);
    if (status == LKS_OK) {
        agree_on_platform(devices, all);
        *by_nccl = suit_nccl(job, all);
    }
    free(all);
    return status;
}
