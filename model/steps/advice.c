#include "model/steps/advice.h"

#include "executable/cards.h"

#include <math.h>
#include <string.h>

enum { FIRST_WITH_TENSOR_CORES = 70, FIRST_WITH_TF32 = 80 };

static const double LEAST_SECONDS = 1e-3; /* a shorter step has little to gain */

static const lks_group_target *first_gpu(const lks_target *target) {
    for (int i = 0; i < target->groups.count; i++)
        if (target->groups.items[i].kind == LKS_DEVICE_GPU) return &target->groups.items[i];
    return NULL;
}

/* By a roofline, with one trip of each loop. */
static bool is_bound_by_products(const lks_device_program *program, const lks_card_rates *card) {
    double products = 0, others = 0;
    for (int i = 0; i < program->launches.count; i++) {
        const lks_launch *launch = &program->launches.items[i];
        const bool multiplies = strcmp(launch->kind, "product") == 0 || strcmp(launch->kind, "convolution") == 0 ||
                                strcmp(launch->kind, "attention") == 0;
        const double moving = launch->bytes / card->memory, computing = launch->flops / card->f32;
        if (multiplies && launch->dtype == LKS_F32 && computing > moving)
            products += computing;
        else
            others += moving;
    }
    return products >= fmax(others, LEAST_SECONDS * program->all_replicas);
}

void lks_advise_precision(lks_model *model, const lks_program *program) {
    const lks_settings *settings = &model->settings;
    const lks_group_target *gpu = first_gpu(lks_devices_target(model->devices));
    const lks_executable *executable = &program->prepared->executable;
    if (model->advised || !gpu || gpu->capability < FIRST_WITH_TENSOR_CORES || settings->precision != LKS_F32 ||
        settings->devices.tf32 || settings->frontend.exact || executable->programs.count == 0 ||
        !is_bound_by_products(executable->programs.items, lks_card_like(gpu->capability)))
        return;
    model->advised = true;
    lks_note(model,
             "step %s spends most of its time on products of f32, which leave the GPU's tensor cores idle; %s would "
             "use them",
             executable->signature.name,
             gpu->capability >= FIRST_WITH_TF32 ? "--precision mixed_bf16 or tf32" : "--precision mixed_f16");
}
