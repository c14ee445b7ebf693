#include "runtime/workers/job.h"

#include "runtime/module.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { MANY_WORKERS = 8, FEW_BYTES = 1 << 20 };

lks_status lks_load_engine(lks_engine_kind kind, const lks_engine **engine, lks_error *err) {
    const bool mpi = kind == LKS_ENGINE_MPI;
    const char *file = mpi ? "liblockstep-mpi.so" : "liblockstep-gloo.so";
    const void *found = NULL;
    lks_error missing;
    if (lks_load_module(file, LKS_ENGINE_SYMBOL, &found, &missing) != LKS_OK)
        return lks_fail(err, LKS_UNAVAILABLE, "%s; install %s, and build Lockstep again", missing.message,
                        mpi ? "libopenmpi-dev" : "libgloo-dev");
    *engine = found;
    if (strcmp((*engine)->version, LKS_VERSION) == 0) return LKS_OK;
    return lks_fail(err, LKS_UNAVAILABLE, "%s is from another build of Lockstep; build or install both again", file);
}

lks_worker_name lks_name_worker(const lks_job *job, int worker) {
    lks_worker_name name;
    const lks_endpoint *at = job->cluster.engine == LKS_ENGINE_GLOO ? &job->cluster.endpoints[worker] : NULL;
    if (at)
        snprintf(name.text, sizeof name.text, "worker %d (%s:%s)", worker, at->host, at->port);
    else if (*job->peers[worker].host)
        snprintf(name.text, sizeof name.text, "worker %d (%.64s)", worker, job->peers[worker].host);
    else
        snprintf(name.text, sizeof name.text, "worker %d", worker);
    return name;
}

static void blame(lks_job *job) {
    int worst = job->worker, alike = 0;
    job->presences[job->worker] = LKS_HERE;
    for (int w = 0; w < job->workers; w++)
        if (job->presences[w] > job->presences[worst]) worst = w;
    for (int w = 0; w < job->workers; w++) alike += job->presences[w] == job->presences[worst];
    char others[40] = "";
    if (alike > 1) snprintf(others, sizeof others, ", like %d more", alike - 1);
    if (job->presences[worst] == LKS_GONE)
        lks_set_error(&job->broken, LKS_UNAVAILABLE, "%s has left the job%s: it was killed, or its own error says why",
                      lks_name_worker(job, worst).text, others);
    if (job->presences[worst] == LKS_SILENT)
        lks_set_error(&job->broken, LKS_UNAVAILABLE,
                      "%s does not answer%s; if it is only slow, raise --timeout, which is %g s",
                      lks_name_worker(job, worst).text, others, job->timeout);
}

lks_status lks_job_give_up(lks_job *job, lks_error *err) {
    if (job->broken.status == LKS_OK) {
        job->broken = *err;
        job->engine->interrupt(job->link);
        job->engine->call_roll(job->link, job->presences);
        blame(job);
    }
    *err = job->broken;
    return err->status;
}

static lks_status settle(lks_job *job, lks_error *failure, lks_error *err) {
    if (failure->status == LKS_OK) return LKS_OK;
    const lks_status status = lks_job_give_up(job, failure);
    return lks_fail(err, status, "%s", failure->message);
}

/* The engines gather in as many hops as there are workers, but sum in a tree. So a small gather among many is a sum, to
 * which each brings zeros for the others' parts. */
lks_status lks_job_swap_parts(const lks_job *job, void *all, lks_error *err) {
    const size_t *own = &job->starts[job->worker], bytes = job->starts[job->workers];
    if (bytes == 0) return LKS_OK;
    if (job->workers < MANY_WORKERS || bytes > FEW_BYTES) return job->engine->gather(job->link, all, job->starts, err);
    memset(all, 0, own[0]);
    memset((char *)all + own[1], 0, bytes - own[1]);
    return job->engine->sum(job->link, LKS_LANE_QUICK, all, LKS_U8, bytes, err);
}

lks_status lks_job_gather_parts(lks_job *job, void *all, lks_error *err) {
    lks_error failure = job->broken;
    if (failure.status == LKS_OK) lks_job_swap_parts(job, all, &failure);
    return settle(job, &failure, err);
}

lks_status lks_job_gather(lks_job *job, void *all, size_t bytes, lks_error *err) {
    for (int w = 0; w <= job->workers; w++) job->starts[w] = (size_t)w * bytes;
    return lks_job_gather_parts(job, all, err);
}

lks_status lks_job_broadcast(lks_job *job, void *data, size_t bytes, lks_error *err) {
    lks_error failure = job->broken;
    if (failure.status == LKS_OK && bytes > 0) job->engine->broadcast(job->link, data, bytes, &failure);
    return settle(job, &failure, err);
}

lks_status lks_job_meet(lks_job *job, const char *purpose, uint64_t first, uint64_t second, lks_error *err) {
    lks_ballot *all = job->ballots;
    all[job->worker] = (lks_ballot){.values = {first, second}};
    snprintf(all[job->worker].purpose, sizeof all->purpose, "%s", purpose);
    LKS_TRY(lks_job_gather(job, all, sizeof *all, err));
    for (int w = 1; w < job->workers; w++)
        if (memcmp(all[w].purpose, all->purpose, sizeof all->purpose) != 0)
            return lks_fail(err, LKS_INVALID, "the workers must all do the same, but %s %.23s, and %s %.23s",
                            lks_name_worker(job, 0).text, all->purpose, lks_name_worker(job, w).text, all[w].purpose);
    return LKS_OK;
}

lks_status lks_job_number_replicas(lks_job *job, int own, lks_error *err) {
    LKS_TRY(lks_job_meet(job, "is counting devices", (uint64_t)own, 0, err));
    for (int w = 0; w < job->workers; w++)
        job->first_replicas[w + 1] = job->first_replicas[w] + (int)job->ballots[w].values[0];
    return LKS_OK;
}

/* Containers on one machine have names of their own, and their own limits and GPUs. */
static lks_peer describe_self(void) {
    lks_peer self = {0};
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    sched_getaffinity(0, sizeof allowed, &allowed);
    gethostname(self.host, sizeof self.host - 1);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const uint64_t host = XXH3_64bits(self.host, sizeof self.host);
    self.cores = XXH3_64bits_withSeed(&allowed, sizeof allowed, host);
    self.gpus = visible ? XXH3_64bits_withSeed(visible, strlen(visible), host) : host;
    return self;
}

static void count_sharer(lks_sharers *sharers, bool shares, bool is_earlier) {
    sharers->count += shares;
    sharers->position += shares && is_earlier;
}

static lks_status introduce(lks_job *job, lks_error *err) {
    const size_t count = (size_t)job->workers + 1;
    job->peers = calloc(count, sizeof *job->peers);
    job->first_replicas = calloc(count, sizeof *job->first_replicas);
    job->ballots = calloc(count, sizeof *job->ballots);
    job->starts = calloc(count, sizeof *job->starts);
    job->presences = calloc(count, 1);
    if (!job->peers || !job->first_replicas || !job->ballots || !job->starts || !job->presences)
        return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    /* Every release must start with this, in this form. */
    LKS_TRY(lks_job_compare(job, "is joining", "the version of Lockstep\t" LKS_VERSION "\n", err));
    const lks_peer self = job->peers[job->worker] = describe_self();
    LKS_TRY(lks_job_gather(job, job->peers, sizeof self, err));
    for (int w = 0; w < job->workers; w++) {
        count_sharer(&job->on_cores, job->peers[w].cores == self.cores, w < job->worker);
        count_sharer(&job->on_gpus, job->peers[w].gpus == self.gpus, w < job->worker);
    }
    return LKS_OK;
}

lks_status lks_job_join(lks_cluster *cluster, int communicator, double timeout, lks_job **out, lks_error *err) {
    lks_job *job = *out = calloc(1, sizeof *job);
    if (!job) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    const double grace = fmin(2, timeout / 6);
    *job = (lks_job){.cluster = *cluster, .timeout = timeout, .patience = timeout - 2 * grace};
    cluster->endpoints = NULL;
    if (lks_load_engine(cluster->engine, &job->engine, err) != LKS_OK) {
        lks_add_context(err, "can't join the other workers");
        return LKS_UNAVAILABLE;
    }
    const char *token = getenv("LOCKSTEP_TOKEN");
    const lks_link_options options = {.worker = cluster->worker,
                                      .workers = cluster->workers,
                                      .endpoints = job->cluster.endpoints,
                                      .token = token ? token : "",
                                      .communicator = communicator,
                                      .patience = job->patience,
                                      .grace = grace};
    LKS_TRY(job->engine->open(&options, &job->link, err));
    job->worker = job->link->worker;
    job->workers = job->link->workers;
    return introduce(job, err);
}

void lks_job_close(lks_job *job) {
    if (!job) return;
    if (job->link) job->engine->close(job->link);
    lks_cluster_release(&job->cluster);
    free(job->peers);
    free(job->first_replicas);
    free(job->ballots);
    free(job->starts);
    free(job->presences);
    free(job);
}
