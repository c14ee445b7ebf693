#include "tests/helpers/compiled.h"

#include <stdlib.h>

typedef struct {
    lks_executable *executable;
    lks_team *team;
} compiled_step;

static void close_step(test_run *run) {
    compiled_step *step = run->engine_state;
    if (step->team) lks_team_close(step->team);
    if (step->executable) lks_executable_close(step->executable);
    free(step);
    run->engine_state = NULL;
}

static lks_status open_step(test_run *run) {
    const test_way *way = &run->way;
    compiled_step *step = run->engine_state = calloc(1, sizeof *step);
    if (!step) return lks_fail(&run->err, LKS_NO_MEMORY, "out of memory");
    const lks_compile_options options = {
        .capacity = way->capacity, .threads = way->threads, .cpu = way->cpu, .cache = way->cache};
    lks_status status = lks_executable_open(run->step, &options, &step->executable, &run->err);
    if (status == LKS_OK) status = lks_team_open(way->replicas, way->threads, &step->team, &run->err);
    if (status != LKS_OK) close_step(run);
    return status;
}

static lks_status call_step(test_run *run, const lks_call *call) {
    const compiled_step *step = run->engine_state;
    return lks_executable_call(step->executable, step->team, call, &run->err);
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

lks_executable_info test_describe(const test_run *run) {
    return lks_executable_describe(((const compiled_step *)run->engine_state)->executable);
}
