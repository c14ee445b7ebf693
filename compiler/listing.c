#include "compiler/listing.h"

#include "backends/cuda/program.h"
#include "compiler/assembly.h"
#include "compiler/cpu_code.h"
#include "compiler/cuda_code.h"
#include "compiler/driver.h"
#include "passes/memory/prologue.h"
#include "support/thread.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_arena *arena;
    const lks_step *step;
    const lks_request *request;
    lks_listing listing;
    lks_split_step parts;
    const lks_plan *plan;
    lks_build build;
    lks_text text;
} job;

static void plan_listing(void *context) {
    job *j = context;
    j->plan = lks_plan_for(j->step, j->request, j->request->target->groups.items);
    if (j->listing < LKS_LISTING_CUDA) {
        j->build = lks_build_for(j->plan, NULL);
        return;
    }
    const lks_cuda_options options = lks_cuda_options_for(j->request, j->request->target->groups.items);
    const lks_cuda_program *program = lks_make_cuda_program(j->plan, &options);
    const char **text = LKS_NEW(j->arena, const char *, 1);
    *text = lks_format(j->arena, "%s\n%s", program->sources.count ? program->sources.items[0].text : "",
                       lks_steering_source(true));
    j->build = (lks_build){.texts = text, .count = 1, .blobs = LKS_NEW(j->arena, lks_blob, 1)};
}

/* Each part has the compiled text if there is one, and else the plan's own. */
static void write_listing(void *context) {
    job *j = context;
    const lks_blob *blobs = j->build.blobs;
    const int kernels = j->build.count - 1;
    const char *comment = j->listing == LKS_LISTING_LLVM ? ";" : "#";
    if (j->parts.prologue)
        lks_append(&j->text, "%s %s\n", comment,
                   j->step == j->parts.prologue ? "the prologue, which runs again when its variables change"
                                                : "each call");
    for (int i = 0; i < kernels; i++)
        lks_append(&j->text, "%s kernel %d\n%s\n", comment, i, blobs[i].bytes ? blobs[i].bytes : j->build.texts[i]);
    if (j->listing < LKS_LISTING_CUDA) lks_append(&j->text, "%s %s", comment, blobs[kernels].bytes ? "step\n" : "");
    if (blobs[kernels].bytes)
        lks_append_bytes(&j->text, blobs[kernels].bytes, blobs[kernels].size);
    else if (j->listing == LKS_LISTING_CUDA)
        lks_append(&j->text, "%s", j->build.texts[0]);
    else
        lks_print_plan(&j->text, j->plan, true);
}

static lks_status compile(job *j, lks_error *err) {
    const int capability = j->request->target->groups.items->capability;
    switch (j->listing) {
    case LKS_LISTING_LLVM: return lks_compile_plan(j->plan, LKS_CODE_LLVM, &j->build, err);
    case LKS_LISTING_ASM: return lks_compile_plan(j->plan, LKS_CODE_ASSEMBLY, &j->build, err);
    case LKS_LISTING_PTX: return lks_compile_cuda(capability, j->plan->exact, LKS_NVRTC_PTX, &j->build, err);
    case LKS_LISTING_CUBIN: return lks_compile_cuda(capability, j->plan->exact, LKS_NVRTC_CUBIN, &j->build, err);
    case LKS_LISTING_REGISTERS: return lks_compile_cuda(capability, j->plan->exact, LKS_NVRTC_REPORT, &j->build, err);
    case LKS_LISTING_KERNELS:
    case LKS_LISTING_CUDA: break;
    }
    return LKS_OK;
}

static void split(void *context) {
    job *j = context;
    const lks_pass_options options = lks_pass_options_for(j->request);
    j->parts = lks_split_off_prologue(j->step, &options);
}

static lks_status list_part(job *j, const lks_step *part, lks_error *err) {
    lks_free_blobs(&j->build);
    j->build = (lks_build){0};
    j->step = part;
    LKS_TRY(lks_guard_sheltered(j->arena, err, plan_listing, j));
    LKS_TRY(compile(j, err));
    return lks_guard_sheltered(j->arena, err, write_listing, j);
}

static lks_status list(job *j, lks_blob *out, lks_error *err) {
    LKS_TRY(lks_guard_sheltered(j->arena, err, split, j));
    if (j->parts.prologue) LKS_TRY(list_part(j, j->parts.prologue, err));
    LKS_TRY(list_part(j, j->parts.body, err));
    *out = (lks_blob){.bytes = malloc(j->text.length + 1), .size = j->text.length};
    if (!out->bytes) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    memcpy(out->bytes, j->text.chars, j->text.length + 1);
    return LKS_OK;
}

lks_status lks_list_code(const lks_step *fused, const lks_request *request, lks_listing listing, lks_blob *out,
                         lks_error *err) {
    lks_arena *arena = fused->graph->module->arena;
    job j = {arena, fused, request, listing, .text.arena = arena};
    const lks_status status = list(&j, out, err);
    lks_free_blobs(&j.build);
    return status;
}
