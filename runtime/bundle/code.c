#include "runtime/bundle/code.h"

#include "runtime/cpu/compile.h"
#include "runtime/gpu/nvrtc.h"
#include "runtime/gpu/step.h"
#include "support/thread.h"

typedef struct {
    lks_arena scratch, *arena;
    lks_shelf *shelf;
    const lks_step *step;
    const lks_party_form *party;
    lks_plan_options planned;
    const lks_plan *plan;
    lks_build build;
} job;

static void plan(void *context) {
    job *j = context;
    const lks_cuda_program *program = NULL;
    j->plan = lks_make_plan(&j->scratch, j->step->graph, &j->planned);
    j->build = j->party->threads ? lks_build_for(j->plan, NULL)
                                 : lks_gpu_build_for(j->plan, j->party->library_products, &program);
}

static void shelve(void *context) {
    const job *j = context;
    const char *target =
        j->party->threads ? j->planned.target.name : lks_format(j->arena, "sm_%d", j->party->capability);
    lks_shelve_build(j->arena, j->shelf, &j->build, target);
}

static lks_status compile(job *j, const char *cache, lks_error *err) {
    lks_nvidia api = {0};
    LKS_TRY(lks_guard_sheltered(&j->scratch, err, plan, j));
    j->build.cache = cache;
    LKS_TRY(j->party->threads ? lks_compile_plan(j->plan, LKS_CODE_OBJECT, &j->build, err)
                              : lks_compile_cuda(&api, j->party->capability, LKS_NVRTC_CUBIN, &j->build, err));
    return lks_guard(j->arena, err, shelve, j);
}

lks_status lks_shelve_step(lks_arena *arena, lks_shelf *shelf, const lks_step *step, const lks_compile_options *options,
                           const lks_party_form *party, lks_error *err) {
    job j = {.arena = arena, .shelf = shelf, .step = step, .party = party};
    LKS_TRY(lks_plan_options_from(options, &j.planned, err));
    j.planned.replicas = party->replicas;
    j.planned.threads = party->threads;
    const lks_status status = compile(&j, options->cache, err);
    lks_free_blobs(&j.build);
    lks_arena_release(&j.scratch);
    return status;
}
