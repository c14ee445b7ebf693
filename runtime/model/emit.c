/* A step as text, at any stage of its way to machine code. */
#include "runtime/model/inputs.h"

#include "ir/dot.h"
#include "ir/print.h"
#include "support/file.h"

#include <stdlib.h>
#include <string.h>

typedef enum form { FORM_MIR, FORM_DOT, FORM_LISTING, FORM_CUDA } form;

typedef struct emission {
    const char *name;
    form form;
    lks_stage stage;
    lks_listing listing;
} emission;

static const emission emissions[] = {
    {"ir", FORM_MIR, .stage = LKS_STAGE_IR},
    {"replicated", FORM_MIR, .stage = LKS_STAGE_REPLICATED},
    {"fused", FORM_MIR, .stage = LKS_STAGE_FUSED},
    {"dot", FORM_DOT, .stage = LKS_STAGE_FUSED},
    {"kernels", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_KERNELS},
    {"llvm", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_LLVM},
    {"asm", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_ASM},
    {"cuda", .form = FORM_CUDA},
    {"ptx", .form = FORM_CUDA},
    {"cubin", .form = FORM_CUDA},
};

static lks_status find_emission(const char *name, const emission **found, lks_error *err) {
    lks_names names = {0};
    for (int i = 0; i < LKS_COUNT(emissions); i++) {
        *found = &emissions[i];
        const bool available = emissions[i].form != FORM_CUDA;
        if (strcmp(emissions[i].name, name) == 0)
            return available ? LKS_OK : lks_fail(err, LKS_UNAVAILABLE, "can't emit %s: " LKS_NO_CUDA, name);
        if (available) lks_names_add(&names, emissions[i].name);
    }
    return lks_fail(err, LKS_MISUSE, "there is no stage '%s'; the stages are: %s", name, names.text);
}

typedef struct printing {
    form form;
    lks_step *step;
    lks_text text;
} printing;

static void print(void *context) {
    printing *job = context;
    (job->form == FORM_DOT ? lks_print_dot : lks_print_stage)(&job->text, job->step->graph->module, &job->step, 1);
}

static lks_status make_text(const lks_model *model, const lks_step *source, const emission *wanted, int64_t batch,
                            char **text, lks_error *err) {
    if (source->stage > wanted->stage)
        return lks_fail(err, LKS_INVALID, "%s is past the stage '%s' already: emit that from the model's source",
                        model->path, wanted->name);
    lks_arena scratch = {0};
    printing job = {.form = wanted->form, .text = {.arena = &scratch}};
    LKS_TRY(lks_lower(model, source, wanted->stage, batch, &job.step, err));
    const lks_compile_options options = lks_compile_options_for(model, batch);
    if (wanted->form == FORM_LISTING) return lks_list_code(job.step, &options, wanted->listing, text, err);
    lks_status status = lks_guard(&scratch, err, print, &job);
    if (status == LKS_OK) *text = strdup(job.text.chars);
    if (status == LKS_OK && !*text) status = lks_no_memory(err);
    lks_arena_release(&scratch);
    return status;
}

lks_status lks_model_emit(lks_model *model, const char *step, const char *stage, const char *const *options,
                          char **text, lks_error *err) {
    if (text) *text = NULL;
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(stage, err);
    int64_t batch = LKS_DEFAULT_BATCH;
    const char *output = NULL;
    const lks_option known[] = {lks_batch_option(&batch), {"output", .text = &output}};
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    if (!output) LKS_REQUIRE(text, err);
    const emission *wanted = NULL;
    lks_entry *entry = NULL;
    char *made = NULL;
    LKS_TRY(find_emission(stage, &wanted, err));
    LKS_TRY(lks_find_entry(model, step, &entry, err));
    LKS_TRY(lks_elaborate(model, entry, NULL, err));
    const lks_step *source = model->current->programs[entry->position].source;
    LKS_TRY(make_text(model, source, wanted, lks_takes_rows(entry) ? batch : 1, &made, err));
    const lks_status status = output ? lks_file_write(output, made, strlen(made), err) : LKS_OK;
    if (status == LKS_OK && text)
        *text = made;
    else
        free(made);
    return status;
}
