#include "tests/helpers/compiled.h"

#include "model/settings.h"
#include "tests/helpers/loaded.h"

#include <check.h>
#include <stdlib.h>
#include <string.h>

static void close_step(test_run *run) {
    test_loaded *step = run->engine_state;
    test_unload(step);
    free(step);
    run->engine_state = NULL;
}

static lks_status load_step(test_run *run, test_loaded *step) {
    const test_way *way = &run->way;
    lks_device list[LKS_MAX_THREADS] = {0};
    lks_device_options devices = {.list = list,
                                  .count = way->replicas,
                                  .threads = way->threads,
                                  .timeout = 60,
                                  .cpu = way->cpu,
                                  .exact = way->exact};
    for (int part = 0; part < LKS_PART_COUNT; part++) devices.without[part] = way->without >> part & 1;
    if (way->devices) LKS_TRY(lks_read_devices(way->devices, list, &devices.count, &run->err));
    LKS_TRY(lks_devices_open(&devices, &step->devices, &run->err));
    step->source = run->step;
    step->options = (lks_compile_options){way->unfused ? LKS_MODE_UNFUSED : LKS_MODE_FUSED, way->precision,
                                          .capacity = way->capacity};
    step->folds = way->folded;
    step->cache = way->cache ? way->cache : getenv("LOCKSTEP_CACHE");
    LKS_TRY(test_load(step, &run->err));
    run->step = step->fused;
    return LKS_OK;
}

static lks_status open_step(test_run *run) {
    test_loaded *step = run->engine_state = calloc(1, sizeof *step);
    if (!step) return lks_fail(&run->err, LKS_NO_MEMORY, "out of memory");
    const lks_status status = load_step(run, step);
    if (status != LKS_OK) close_step(run);
    return status;
}

static void assert_copies_equal(const test_run *run, const lks_devices *devices, const test_tensor *variable) {
    const size_t bytes = (size_t)lks_byte_count(&variable->type, NULL);
    char *copy = malloc(bytes + 1);
    for (int replica = 1; copy && replica < run->way.replicas; replica++) {
        ck_assert_int_eq(lks_devices_read(devices, replica, variable->data, bytes, copy, NULL), LKS_OK);
        ck_assert_msg(memcmp(copy, variable->data, bytes) == 0, "replica %d has other bits of %s", replica,
                      variable->name);
    }
    free(copy);
}

/* A test reads and sets the variables at their homes. */
static lks_status call_step(test_run *run, const lks_call *call) {
    test_loaded *step = run->engine_state;
    for (int i = 0; i < run->variables.count; i++) lks_devices_changed(step->devices, run->variables.items[i].data);
    const lks_status status = test_call_loaded(step, call, &run->err);
    if (!lks_devices_target(step->devices)->distributed || (status != LKS_OK && status != LKS_FAILED)) return status;
    LKS_TRY(lks_devices_fetch(step->devices, &run->err));
    for (int i = 0; i < run->variables.count; i++) assert_copies_equal(run, step->devices, &run->variables.items[i]);
    char remark[LKS_NOTE_BYTES];
    ck_assert_msg(!lks_devices_take_note(step->devices, remark), "%s", remark);
    return status;
}

const test_engine test_compiled = {.open = open_step, .call = call_step, .close = close_step};

const char *test_cpu(int position) {
    const char *names[4] = {NULL};
    int count = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        names[count++] = "avx512";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names[count++] = "avx2";
#elif defined(__aarch64__)
    names[count++] = "neon";
#endif
    names[count++] = "sse2";
    return position < count ? names[position] : NULL;
}

lks_executor_info test_describe(const test_run *run) {
    return lks_executor_describe(((const test_loaded *)run->engine_state)->executor);
}

bool test_is_from_cache(const test_run *run) {
    return ((const test_loaded *)run->engine_state)->from_cache;
}
