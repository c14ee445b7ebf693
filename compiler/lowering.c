#include "compiler/lowering.h"

#include "ir/sizes.h"
#include "passes/analysis/placement.h"

#include <inttypes.h>

enum { MOST_REPLICAS = 8, LEAST_ROWS = 4, LEAST_UNEVEN_ROWS = 16 };

static bool divides_well(int64_t rows, int replicas) {
    return rows / replicas >= (rows % replicas ? LEAST_UNEVEN_ROWS : LEAST_ROWS);
}

/* A device's threads share out each kernel, and meet after it. Replicas keep their rows to themselves from layer to
 * layer, which is faster. A step without replica ops can't tell the difference, so a lone device's threads become
 * replicas: only a few, since each has its own gradients. */
static int choose_replicas(const lks_step *step, const lks_pass_options *options) {
    const int asked = step->graph->module->replicas;
    if (asked > 1 || options->target.distributed || !options->optimize || step->stage > LKS_STAGE_IR) return asked;
    int replicas = MOST_REPLICAS;
    while (replicas > 1 && (options->target.cpu_threads % replicas != 0 || !divides_well(options->capacity, replicas)))
        replicas--;
    return replicas > 1 && lks_any_node(step->graph->body, lks_sees_replicas, NULL) ? 1 : replicas;
}

lks_step *lks_lower_step(const lks_step *step, lks_stage stage, const lks_pass_options *options) {
    const lks_sizes sizes = lks_with_named(lks_batch_sizes(options->capacity), &options->named);
    const lks_module *module = step->graph->module;
    if (module->most_batch && options->capacity > module->most_batch)
        lks_raise(module->arena, LKS_INVALID,
                  "this stage was printed for up to %" PRId64 " rows, and would not be exact for %" PRId64
                  "; print it again with a larger --batch",
                  module->most_batch, options->capacity);
    lks_check_sizes(module->arena, step->graph, &sizes);
    return lks_run_passes(step, stage, options);
}

lks_step *lks_lower_for_devices(const lks_step *differentiated, const lks_pass_options *options) {
    lks_step step = *differentiated;
    lks_arena *arena = step.graph->module->arena;
    const int replicas = choose_replicas(&step, options);
    if (replicas != step.graph->module->replicas) {
        step.graph = lks_duplicate(arena, step.graph, 1, sizeof *step.graph);
        step.graph->module = lks_duplicate(arena, step.graph->module, 1, sizeof(lks_module));
        step.graph->module->replicas = replicas;
    }
    return lks_lower_step(&step, LKS_STAGE_FUSED, options);
}
