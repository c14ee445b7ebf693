#include "model/settings.h"

#include "runtime/cluster/job.h"
#include "runtime/device/thread_pool.h"
#include "runtime/execution/assign_gpus.h"
#include "support/cores.h"
#include "support/encoding.h"
#include "support/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_TIMEOUT = 600 };

typedef struct copying {
    lks_arena *arena;
    const char *const *options;
    lks_settings *settings;
} copying;

static lks_define split_pair(lks_arena *arena, const char *option, const char *text, const char *example) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        lks_raise_by(arena, LKS_MISUSE, lks_option_cause(option), "takes a name and a value, such as %s, not '%s'",
                     example, text);
    return (lks_define){lks_format(arena, "%.*s", (int)(equals - text), text), lks_format(arena, "%s", equals + 1)};
}

static int64_t read_size(lks_arena *arena, const char *name, const char *text) {
    int64_t size = 0;
    lks_error err;
    if (lks_parse_option(&(lks_option){name, .count = &size, .least = 1, .most = INT32_MAX}, text, &err) != LKS_OK)
        lks_raise_by(arena, err.status, lks_option_cause("dim"), "%s", err.message);
    return size;
}

static lks_dim_binding read_dim(lks_arena *arena, const char *text) {
    const lks_define pair = split_pair(arena, "dim", text, "T=16");
    const char *dots = strstr(pair.value, "..");
    if (!dots) return (lks_dim_binding){pair.name, .size = read_size(arena, pair.name, pair.value)};
    const int64_t least = read_size(arena, pair.name, lks_format(arena, "%.*s", (int)(dots - pair.value), pair.value));
    const int64_t most = read_size(arena, pair.name, dots + 2);
    if (most < least)
        lks_raise_by(arena, LKS_MISUSE, lks_option_cause("dim"), "takes the least size first, as in T=1..512, not '%s'",
                     text);
    return (lks_dim_binding){pair.name, most, least, most};
}

/* A privileged program must not run code from where its caller points. */
static const char *environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static const char *choose_cache(lks_arena *arena, const char *given) {
    if (given) return *given ? lks_format(arena, "%s", given) : NULL;
    const char *own = environment("LOCKSTEP_CACHE"), *shared = environment("XDG_CACHE_HOME");
    const char *home = environment("HOME");
    if (own) return lks_format(arena, "%s", own);
    if (shared && *shared == '/') return lks_format(arena, "%s/lockstep", shared);
    return home ? lks_format(arena, "%s/.cache/lockstep", home) : NULL;
}

static void copy_texts(void *context) {
    const copying *job = context;
    lks_arena *arena = job->arena;
    lks_settings *settings = job->settings;
    LKS_LIST(lks_define) defines = {0};
    LKS_LIST(const char *) paths = {0};
    LKS_LIST(lks_dim_binding) dims = {0};
    const char *value = NULL;
    for (int at = 0; (value = lks_next_option(job->options, "define", &at));)
        LKS_PUSH(arena, defines, split_pair(arena, "define", value, "WIDTH=512"));
    for (int at = 0; (value = lks_next_option(job->options, "import-path", &at));)
        LKS_PUSH(arena, paths, lks_format(arena, "%s", value));
    for (int at = 0; (value = lks_next_option(job->options, "dim", &at));)
        LKS_PUSH(arena, dims, read_dim(arena, value));
    LKS_LIST(const char *) given = {0};
    for (const char *const *option = job->options; option && *option; option++)
        LKS_PUSH(arena, given, lks_format(arena, "%s", *option));
    LKS_PUSH(arena, given, NULL);
    settings->given = given.items;
    settings->frontend.defines = defines.items;
    settings->frontend.define_count = defines.count;
    settings->frontend.import_paths = paths.items;
    settings->frontend.import_path_count = paths.count;
    settings->frontend.dims = dims.items;
    settings->frontend.dim_count = dims.count;
    settings->devices.list =
        lks_duplicate(arena, settings->devices.list, (size_t)settings->devices.count, sizeof(lks_device));
    if (settings->frontend.lora) settings->frontend.lora = lks_format(arena, "%s", settings->frontend.lora);
    if (settings->cpu) settings->cpu = lks_format(arena, "%s", settings->cpu);
    settings->devices.cpu = settings->cpu;
    settings->cache = choose_cache(arena, settings->cache);
}

static lks_status join_job(int communicator, lks_settings *settings, lks_error *err) {
    lks_cluster cluster = {.engine = LKS_ENGINE_MPI};
    lks_job **job = &settings->devices.job;
    lks_status status = communicator == LKS_NO_COMMUNICATOR ? lks_read_cluster(&cluster, err) : LKS_OK;
    if (status == LKS_OK && cluster.engine != LKS_ENGINE_NONE)
        status = lks_job_join(&cluster, communicator, settings->devices.timeout, job, err);
    settings->is_evaluator = cluster.is_evaluator;
    settings->note = cluster.note;
    lks_cluster_release(&cluster);
    if (status != LKS_OK || !*job || (*job)->workers > 1) return status;
    lks_job_close(*job);
    *job = NULL;
    return LKS_OK;
}

/* Fills `list`, which has room for the most. */
static lks_status choose_devices(const char *names, int64_t asked, lks_device *list, lks_settings *settings,
                                 lks_error *err) {
    const bool interpreted = settings->mode == LKS_MODE_INTERPRETED;
    int *count = &settings->devices.count;
    int first = 0, gpus = 0;
    lks_job *job = settings->devices.job;
    if (job && interpreted)
        return lks_fail(err, LKS_MISUSE, "the interpreter can't work with other workers: compile, or give --alone");
    if (names) LKS_TRY(lks_read_devices(names, list, count, err));
    bool wants_gpus = !names && !asked && !interpreted;
    for (int i = 0; names && i < *count; i++) wants_gpus |= job && list[i].is_gpu;
    LKS_TRY(lks_assign_gpus(job, wants_gpus, &first, &gpus, err));
    if (!names) *count = asked ? (int)asked : gpus > 0 ? gpus : 1;
    for (int i = 0; !names && i < *count; i++) list[i] = (lks_device){.is_gpu = gpus > 0, .ordinal = first + i};
    if (asked && asked != *count)
        return lks_refuse_option(err, "replicas", "is %" PRId64 ", but devices names %d: give just one of the two",
                                 asked, *count);
    for (int i = 0; i < *count && interpreted; i++)
        if (list[i].is_gpu) return lks_fail(err, LKS_MISUSE, "the interpreter can't use a GPU: name CPU devices");
    settings->devices.list = list;
    if (job) LKS_TRY(lks_job_number_replicas(job, *count, err));
    settings->frontend.replicas = job ? job->first_replicas[job->workers] : *count;
    return LKS_OK;
}

static lks_status read_parts(const char *const *options, bool *without, lks_error *err) {
    static const char *const parts[] = {"cublas", "cudnn", "nccl", "graphs", "graph-loops", NULL};
    const char *value = NULL;
    for (int at = 0, part = 0; (value = lks_next_option(options, "without", &at)); without[part] = true)
        LKS_TRY(lks_parse_option(&(lks_option){"without", .choice = &part, .choices = parts}, value, err));
    return LKS_OK;
}

static lks_status check_exact(const lks_settings *settings, lks_error *err) {
    if (settings->mode == LKS_MODE_INTERPRETED)
        return lks_refuse_option(err, "exact", "needs compiled code, since the interpreter rounds in its own way");
    if (settings->devices.tf32)
        return lks_refuse_option(err, "exact",
                                 "can't go with the precision tf32, which rounds as each kind of GPU likes");
    return LKS_OK;
}

lks_status lks_read_settings(lks_arena *arena, const char *const *options, lks_settings *settings, lks_error *err) {
    static const char *const modes[] = {"fused", "unfused", "interpreted", NULL};
    static const char *const precisions[] = {"f32", "mixed_bf16", "mixed_f16", "tf32", NULL};
    static const lks_dtype precision_types[] = {LKS_F32, LKS_BF16, LKS_F16, LKS_F32};
    const char *devices = NULL;
    lks_device list[LKS_MAX_THREADS];
    int64_t replicas = 0, threads = 0, timeout = DEFAULT_TIMEOUT, communicator = LKS_NO_COMMUNICATOR;
    bool alone = false;
    int mode = LKS_MODE_FUSED, precision = 0;
    *settings = (lks_settings){0};
    const lks_option known[] = {
        {"devices", .text = &devices},
        {"replicas", .count = &replicas, .least = 1, .most = LKS_MAX_THREADS},
        {"threads", .count = &threads, .least = 1, .most = LKS_MAX_THREADS},
        {"mode", .choice = &mode, .choices = modes},
        {"precision", .choice = &precision, .choices = precisions},
        {"exact", .flag = &settings->frontend.exact},
        {"seed", .bits = &settings->seed},
        {.name = "define"},
        {.name = "import-path"},
        {.name = "dim"},
        {"lora", .text = &settings->frontend.lora},
        {.name = "labels"},
        {.name = "encoding"},
        {.name = "without"},
        {"timeout", .count = &timeout, .least = 1},
        {"alone", .flag = &alone},
        {"mpi-communicator", .count = &communicator, .most = INT32_MAX},
        {"profile", .flag = &settings->profile},
        {"trace", .flag = &settings->trace},
        {"check-numerics", .flag = &settings->check_numerics},
        {"cpu", .text = &settings->cpu},
        {"cache", .text = &settings->cache},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    LKS_TRY(lks_check_encodings(options, err));
    settings->mode = (lks_mode)mode;
    if (settings->trace && mode == LKS_MODE_INTERPRETED)
        return lks_fail(err, LKS_MISUSE, "the interpreter has no timeline: trace compiled code");
    settings->devices.tf32 = strcmp(precisions[precision], "tf32") == 0;
    if (settings->frontend.exact) LKS_TRY(check_exact(settings, err));
    settings->devices.timeout = (double)timeout;
    if (!alone) LKS_TRY(join_job((int)communicator, settings, err));
    LKS_TRY(choose_devices(devices, replicas, list, settings, err));
    LKS_TRY(read_parts(options, settings->devices.without, err));
    const int sharers = settings->devices.job ? settings->devices.job->local.count : 1;
    const int each = (threads ? (int)threads : lks_usable_cores() / sharers) / settings->devices.count;
    settings->devices.threads = each > 1 ? each : 1;
    settings->devices.exact = settings->frontend.exact;
    if (settings->devices.exact)
        settings->devices.without[LKS_PART_CUBLAS] = settings->devices.without[LKS_PART_CUDNN] = true;
    settings->precision = precision_types[precision];
    return lks_guard(arena, err, copy_texts, &(copying){arena, options, settings});
}
