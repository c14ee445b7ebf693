/* A step as text, at any stage of its way to machine code. */
#include "model/inputs/inputs.h"

#include "api/architecture.h"
#include "api/plan.h"
#include "compiler/driver.h"
#include "compiler/listing.h"
#include "compiler/lowering.h"
#include "ir/dot.h"
#include "ir/print.h"
#include "model/weights/destination.h"
#include "passes/pipeline.h"
#include "support/file.h"
#include "support/thread.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum form { FORM_MIR, FORM_DOT, FORM_LISTING, FORM_PLAN } form;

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
    {"cuda", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_CUDA},
    {"ptx", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_PTX},
    {"cubin", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_CUBIN},
    {"registers", FORM_LISTING, LKS_STAGE_FUSED, LKS_LISTING_REGISTERS},
    {"plan", FORM_PLAN, LKS_STAGE_FUSED, LKS_LISTING_CUDA},
};

static lks_status find_emission(const char *name, emission *found, lks_error *err) {
    lks_names names = {0};
    for (int i = 0; i < LKS_COUNT(emissions); i++) {
        *found = emissions[i];
        if (strcmp(emissions[i].name, name) == 0) return LKS_OK;
        lks_names_add(&names, emissions[i].name);
    }
    return lks_fail(err, LKS_MISUSE, "there is no stage '%s'; the stages are: %s", name, names.text);
}

typedef struct {
    lks_arena arena;
    const lks_model *model;
    const lks_step *source;
    const char *const *options;
    emission wanted;
    const char *last_pass; /* or NULL */
    lks_request request;
    lks_target target;
    lks_group_target group;
    lks_step *lowered;
    const lks_card_rates *card; /* of a plan */
    bool as_json;
    lks_blob made;
} job;

/* A GPU has the libraries that the model is not to do without. But only a plan leaves anything to cuDNN: the other
 * stages show our own kernels. */
static lks_status assume_target(job *j, int capability, lks_error *err) {
    const lks_device_options *devices = &j->model->settings.devices;
    const bool has_blas = !devices->without[LKS_PART_CUBLAS];
    if (j->wanted.listing >= LKS_LISTING_CUDA) {
        j->group = (lks_group_target){LKS_DEVICE_GPU, 1, .capability = capability, .library_products = has_blas};
        j->target =
            (lks_target){.has_gpu = true,
                         .distributed = true,
                         .sums = true,
                         .overlaps = true,
                         .library_products = has_blas,
                         .library_convolutions = j->wanted.form == FORM_PLAN && !devices->without[LKS_PART_CUDNN]};
    } else {
        j->group = (lks_group_target){LKS_DEVICE_CPU, devices->count, .threads = devices->threads};
        j->target = (lks_target){.cpu_threads = devices->count * devices->threads};
        LKS_TRY(lks_find_cpu(devices->cpu, &j->group.cpu, err));
    }
    j->target.groups.items = &j->group;
    j->target.groups.count = 1;
    j->request.target = &j->target;
    return LKS_OK;
}

static const char *const *list_skipped(job *j) {
    LKS_LIST(const char *) names = {0};
    const char *name = NULL;
    lks_error err;
    for (int at = 0; (name = lks_next_option(j->options, "skip-pass", &at));) {
        if (lks_check_skippable(name, &err) != LKS_OK) lks_raise_error(&j->arena, &err);
        if (j->source->graph->module->exact && lks_pass_changes_exact_bits(name))
            lks_raise_by(
                &j->arena, LKS_MISUSE, lks_option_cause("skip-pass"),
                "%s would change an exact step's bits; only the passes after fix_orders keep them, winograd aside",
                name);
        LKS_PUSH(&j->arena, names, name);
    }
    LKS_PUSH(&j->arena, names, NULL);
    return names.items;
}

/* A printed stage is for the replicas that were asked for, so that it can be run with the same flags. */
static void lower(void *context) {
    job *j = context;
    lks_pass_options options = lks_pass_options_for(&j->request);
    options.optimize |= j->wanted.stage == LKS_STAGE_FUSED;
    options.skipped = list_skipped(j);
    options.last_pass = j->last_pass;
    const lks_step *source = lks_step_in(&j->arena, j->source);
    j->lowered = j->wanted.form >= FORM_LISTING && j->wanted.stage == LKS_STAGE_FUSED
                     ? lks_lower_for_devices(lks_lower_step(source, LKS_STAGE_IR, &options), &options)
                     : lks_lower_step(source, j->wanted.stage, &options);
}

static void print(void *context) {
    job *j = context;
    lks_text text = {.arena = &j->arena};
    lks_module module = *j->lowered->graph->module;
    if (module.exact && j->wanted.stage == LKS_STAGE_FUSED) module.most_batch = j->request.options.capacity;
    (j->wanted.form == FORM_DOT ? lks_print_dot : lks_print_stage)(&text, &module, &j->lowered, 1);
    j->made.bytes = strdup(text.chars);
}

static void print_plan(void *context) {
    job *j = context;
    const lks_timeline timeline = lks_make_timeline(j->lowered, &j->request, j->card, j->model->settings.devices.tf32);
    lks_text text = {.arena = &j->arena};
    if (!j->as_json) lks_print_timeline(&text, &timeline, j->card);
    j->made.bytes = j->as_json ? lks_timeline_json(&j->arena, &timeline, j->card) : strdup(text.chars);
}

static lks_status emit(job *j, lks_blob *out, lks_error *err) {
    if (j->source->stage > j->wanted.stage)
        return lks_fail(err, LKS_INVALID, "%s is past the %s '%s' already: emit that from the model's source",
                        j->model->path, j->last_pass ? "pass" : "stage", j->last_pass ? j->last_pass : j->wanted.name);
    LKS_TRY(lks_guard_sheltered(&j->arena, err, lower, j));
    if (j->wanted.form == FORM_LISTING && !j->last_pass)
        return lks_list_code(j->lowered, &j->request, j->wanted.listing, out, err);
    LKS_TRY(lks_guard_sheltered(&j->arena, err, j->wanted.form == FORM_PLAN && !j->last_pass ? print_plan : print, j));
    if (!j->made.bytes) return lks_no_memory(err);
    *out = (lks_blob){j->made.bytes, strlen(j->made.bytes)};
    return LKS_OK;
}

/* Either the card or the architecture may follow from the other. */
static lks_status choose_gpu(job *j, const char *architecture, const char *card, int *capability, lks_error *err) {
    if ((card || j->as_json) && (j->wanted.form != FORM_PLAN || j->last_pass))
        return lks_refuse_option(err, card ? "card" : "json", "is only for the stage 'plan'");
    lks_names names = {0};
    for (const lks_card_rates *known = lks_cards; card && known->name; known++) {
        if (strcasecmp(known->name, card) == 0) j->card = known;
        lks_names_add(&names, known->name);
    }
    if (card && !j->card) return lks_refuse_option(err, "card", "takes one of %s, not '%s'", names.text, card);
    *capability = (j->card ? j->card : lks_cards)->capability;
    if (architecture) LKS_TRY(lks_read_architecture(architecture, capability, err));
    if (!j->card) j->card = lks_card_like(*capability);
    return LKS_OK;
}

static lks_status choose_step(job *j, lks_model *model, const char *step, int64_t batch, lks_error *err) {
    lks_entry *entry = NULL;
    LKS_TRY(lks_find_entry(model, step, &entry, err));
    LKS_TRY(lks_elaborate_as_given(model, entry, NULL, err));
    lks_program *program = &model->current->programs[entry->position];
    const int64_t capacity = lks_takes_rows(entry) ? batch : 1;
    LKS_TRY(lks_program_settle_source(model, program, capacity, err));
    LKS_TRY(lks_elaborate_source(lks_program_source(program), err));
    j->source = lks_program_source(program)->module->steps.items[entry->position];
    j->request = lks_request_for(model, program, capacity);
    return LKS_OK;
}

lks_status lks_model_emit(lks_model *model, const char *step, const char *stage, const char *const *options,
                          char **text, lks_error *err) {
    if (text) *text = NULL;
    LKS_REQUIRE(model, err);
    LKS_REQUIRE(stage, err);
    job j = {.model = model, .options = options};
    int64_t batch = lks_default_batch(model);
    const char *output = NULL, *architecture = NULL, *card = NULL;
    const lks_option known[] = {
        lks_batch_option(&batch),        {"output", .text = &output},
        {"arch", .text = &architecture}, {"dump-after", .text = &j.last_pass},
        {.name = "skip-pass"},           {"card", .text = &card},
        {"json", .flag = &j.as_json},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    if (!output) LKS_REQUIRE(text, err);
    int capability = 0;
    LKS_TRY(find_emission(stage, &j.wanted, err));
    LKS_TRY(choose_gpu(&j, architecture, card, &capability, err));
    if (j.last_pass) LKS_TRY(lks_stage_of_pass(j.last_pass, &j.wanted.stage, err));
    if (j.wanted.listing == LKS_LISTING_CUBIN && !j.last_pass && (!output || text))
        return lks_fail(err, LKS_MISUSE, "a cubin is not text: write it to a file, as with -o step.cubin");
    LKS_TRY(choose_step(&j, model, step, batch, err));
    LKS_TRY(assume_target(&j, capability, err));
    if (output) LKS_TRY(lks_check_destination(model, NULL, output, LKS_CONTENT_LISTING, err));
    lks_blob made = {0};
    lks_status status = emit(&j, &made, err);
    lks_arena_release(&j.arena);
    if (status == LKS_OK && output) status = lks_file_write(output, made.bytes, made.size, err);
    if (status == LKS_OK && text)
        *text = made.bytes;
    else
        free(made.bytes);
    return status;
}
