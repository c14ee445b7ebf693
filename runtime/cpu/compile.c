#include "runtime/cpu/compile.h"

#include "build_id.h"
#include "runtime/cpu/cache.h"
#include "runtime/team.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_COMPILERS = 32, COMPILER_STACK_BYTES = 16 << 20 };

/* The generator's path beside the program or library that holds this code. */
static bool path_beside_us(char path[PATH_MAX]) {
    static const char anchor = 0;
    Dl_info info;
    struct link_map *holder = NULL;
    if (!dladdr1(&anchor, &info, (void **)&holder, RTLD_DL_LINKMAP) || !holder) return false;
    char *slash = realpath(holder->l_name[0] ? holder->l_name : "/proc/self/exe", path) ? strrchr(path, '/') : NULL;
    if (!slash || (size_t)(slash + 1 - path) + sizeof LKS_GENERATOR_FILE > PATH_MAX) return false;
    memcpy(slash + 1, LKS_GENERATOR_FILE, sizeof LKS_GENERATOR_FILE);
    return true;
}

lks_status lks_load_generator(const lks_generator **generator, lks_error *err) {
    char path[PATH_MAX];
    const bool beside = path_beside_us(path) && access(path, F_OK) == 0;
    void *module = dlopen(beside ? path : LKS_GENERATOR_FILE, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
    if (!module)
        return lks_fail(err, LKS_UNAVAILABLE,
                        "can't load the CPU code generator: %s; build again, or use the interpreter", dlerror());
    *generator = dlsym(module, LKS_GENERATOR_SYMBOL);
    dlclose(module);
    if (!*generator || strcmp((*generator)->build, LKS_BUILD_ID) != 0)
        return lks_fail(err, LKS_UNAVAILABLE, "%s is from another build of Lockstep; build or install both again",
                        beside ? path : LKS_GENERATOR_FILE);
    return LKS_OK;
}

typedef struct {
    const lks_compilation *compilation;
    const lks_generator *generator;
    atomic_int next;
    atomic_bool failed;
    lks_error error;
} queue;

static lks_cache_key key_of(const lks_compilation *c, int code) {
    return lks_cache_key_of(&c->plan->options.target,
                            code < c->plan->codes.count ? c->plan->codes.items[code].text : c->step_text);
}

static void *compile_some(void *argument) {
    queue *q = argument;
    const lks_compilation *c = q->compilation;
    lks_error err;
    for (int code = q->next++; code <= c->plan->codes.count && !q->failed; code = q->next++) {
        if (c->blobs[code].bytes) continue;
        if (q->generator->compile(c->plan, code, c->format, &c->blobs[code], &err) != LKS_OK) {
            if (!atomic_exchange(&q->failed, true)) q->error = err;
        } else if (c->cache) {
            lks_cache_put(c->cache, key_of(c, code), &c->blobs[code]);
        }
    }
    return NULL;
}

lks_status lks_compile_plan(lks_compilation *compilation, lks_error *err) {
    int missing = 0;
    for (int code = 0; code <= compilation->plan->codes.count; code++)
        missing += !compilation->cache ||
                   !lks_cache_get(compilation->cache, key_of(compilation, code), &compilation->blobs[code]);
    compilation->all_cached = missing == 0;
    if (missing == 0) return LKS_OK;
    queue q = {.compilation = compilation};
    LKS_TRY(lks_load_generator(&q.generator, err));
    pthread_t others[MAX_COMPILERS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, COMPILER_STACK_BYTES);
    int started = 0;
    for (const int cores = lks_usable_cores(); started + 1 < cores && started + 1 < missing && started < MAX_COMPILERS;
         started++)
        if (pthread_create(&others[started], &attributes, compile_some, &q) != 0) break;
    pthread_attr_destroy(&attributes);
    compile_some(&q);
    while (started-- > 0) pthread_join(others[started], NULL);
    return q.failed ? lks_fail(err, q.error.status, "%s", q.error.message) : LKS_OK;
}

void lks_free_blobs(const lks_compilation *compilation) {
    for (int code = 0; compilation->blobs && code <= compilation->plan->codes.count; code++)
        free(compilation->blobs[code].bytes);
}
