#include "runtime/build.h"

#include "runtime/team.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { MAX_COMPILERS = 32, COMPILER_STACK_BYTES = 16 << 20 };

typedef struct {
    const lks_build *build;
    const lks_compiler *compiler;
    atomic_int next;
    atomic_bool failed;
    lks_error error;
} queue;

static lks_cache_key key_of(const queue *q, int number) {
    return lks_cache_key_of(q->compiler->flavour, q->build->texts[number]);
}

static void *compile_some(void *argument) {
    queue *q = argument;
    const lks_build *build = q->build;
    lks_error err;
    for (int number = q->next++; number < build->count && !q->failed; number = q->next++) {
        if (build->blobs[number].bytes) continue;
        if (q->compiler->compile(q->compiler->context, number, &build->blobs[number], &err) != LKS_OK) {
            if (!atomic_exchange(&q->failed, true)) q->error = err;
        } else if (build->cache) {
            lks_cache_put(build->cache, key_of(q, number), &build->blobs[number]);
        }
    }
    return NULL;
}

lks_status lks_run_build(lks_build *build, const lks_compiler *compiler, lks_error *err) {
    queue q = {.build = build, .compiler = compiler};
    int missing = 0;
    for (int i = 0; i < build->count; i++)
        missing += !build->cache || !lks_cache_get(build->cache, key_of(&q, i), &build->blobs[i]);
    build->all_cached = missing == 0;
    if (missing == 0) return LKS_OK;
    if (compiler->start) LKS_TRY(compiler->start(compiler->context, err));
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

void lks_free_blobs(const lks_build *build) {
    for (int i = 0; build->blobs && i < build->count; i++) free(build->blobs[i].bytes);
}
