#include "compiler/cpu_code.h"

#include "compiler/compiler.h"
#include "generator_id.h"
#include "support/module.h"

#include <string.h>

lks_status lks_load_generator(const lks_generator **generator, lks_error *err) {
    const void *found = NULL;
    lks_error missing;
    if (lks_load_module(LKS_GENERATOR_FILE, LKS_GENERATOR_SYMBOL, &found, &missing) != LKS_OK)
        return lks_fail(err, LKS_UNAVAILABLE,
                        "can't load the CPU code generator: %s; build again, or use the interpreter", missing.message);
    *generator = found;
    if (strcmp((*generator)->build, LKS_GENERATOR_ID) != 0)
        return lks_fail(err, LKS_UNAVAILABLE, "%s is from another build of Lockstep; build or install both again",
                        LKS_GENERATOR_FILE);
    return LKS_OK;
}

lks_status lks_generator_version(const char **version, lks_error *err) {
    const lks_generator *generator = NULL;
    LKS_TRY(lks_load_generator(&generator, err));
    *version = generator->version;
    return LKS_OK;
}

lks_build lks_build_for(const lks_plan *plan, const char *cache) {
    const int count = plan->codes.count + 1;
    const char **texts = LKS_NEW(plan->arena, const char *, count);
    lks_text step = {.arena = plan->arena};
    lks_print_plan(&step, plan, false);
    for (int i = 0; i < count; i++) texts[i] = i < plan->codes.count ? plan->codes.items[i].text : step.chars;
    return (lks_build){.texts = texts, .count = count, .cache = cache, .blobs = LKS_NEW(plan->arena, lks_blob, count)};
}

typedef struct {
    const lks_plan *plan;
    lks_code_format format;
    const lks_generator *generator;
} job;

static lks_status start(void *context, lks_error *err) {
    return lks_load_generator(&((job *)context)->generator, err);
}

static lks_status compile(void *context, int number, lks_blob *out, lks_error *err) {
    const job *j = context;
    return j->generator->compile(j->plan, number, j->format, out, err);
}

lks_status lks_compile_plan(const lks_plan *plan, lks_code_format format, lks_build *build, lks_error *err) {
    job j = {.plan = plan, .format = format};
    return lks_run_build(build, &(lks_object_compiler){plan->options.cpu.name, start, compile, &j}, err);
}
