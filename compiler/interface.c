/* Asks of a module, once, all that a model will want to know of it. */
#include "compiler/driver.h"

#include "compiler/formulas.h"
#include "passes/analysis/bounds.h"
#include "passes/analysis/digest.h"
#include "passes/analysis/roles.h"

#include <string.h>
#include <unistd.h>

lks_signature lks_signature_of(const lks_step *step) {
    return (lks_signature){.name = step->name,
                           .inputs = LKS_SAME_ITEMS(step->inputs),
                           .feeds = LKS_SAME_ITEMS(step->feeds),
                           .outputs = LKS_SAME_ITEMS(step->outputs),
                           .texts = LKS_SAME_ITEMS(step->texts),
                           .where = step->where};
}

typedef struct {
    int all, guarded_updates, bare_updates;
} store_count;

static void count_stores(const lks_module *module, const lks_block *block, bool guarded, store_count *count) {
    for (int n = 0; n < block->nodes.count; n++) {
        const lks_node *node = block->nodes.items[n];
        for (int b = 0; b < node->block_count; b++)
            count_stores(module, node->blocks[b], guarded || node->op == LKS_OP_IF, count);
        if (node->op != LKS_OP_STORE) continue;
        count->all++;
        *(guarded ? &count->guarded_updates : &count->bare_updates) +=
            module->variables.items[node->attrs.index].trained;
    }
}

static void describe_feeds(lks_arena *arena, const lks_step *step, lks_step_interface *made) {
    const lks_module *module = step->graph->module;
    lks_named_sizes named = {0}; /* an index that fits the least of each fits them all */
    for (int i = 0; i < module->named.count; i++) named.of[i] = module->named.items[i].least;
    const lks_sizes least = lks_with_named(lks_batch_sizes(1), &named),
                    most = lks_with_named(lks_batch_sizes(LKS_MAX_BATCH), &named);
    const lks_bounds *first = lks_find_bounds(arena, step->graph, &least),
                     *last = lks_find_bounds(arena, step->graph, &most);
    for (int i = 0; i < step->feeds.count; i++) {
        const lks_value *feed = step->graph->body->params.items[i];
        LKS_PUSH(arena, made->feeds, (lks_feed_interface){feed->type, {first[feed->id], last[feed->id]}});
    }
}

static lks_step_interface describe_step(lks_arena *arena, const lks_step *step) {
    const lks_program_digest digest = lks_digest_program(arena, step);
    store_count stores = {0};
    count_stores(step->graph->module, step->graph->body, false, &stores);
    lks_step_interface made = {
        .signature = lks_signature_of(step), .updates = digest.updates, .stores = stores.all > 0};
    /* A printed stage has its stores outside every `if`, so there only the variables can tell. */
    made.guards_update = stores.guarded_updates + stores.bare_updates > 0 &&
                         (stores.bare_updates == 0 || step->stage != LKS_STAGE_SOURCE);
    describe_feeds(arena, step, &made);
    for (int i = 0; i < step->outputs.count; i++)
        LKS_PUSH(arena, made.outputs,
                 (lks_output_interface){step->graph->body->yields.items[i]->type, digest.outputs[i]});
    return made;
}

static void add_input(lks_arena *arena, const lks_module *module, const char *input, lks_interface *made) {
    for (int i = 0; i < made->inputs.count; i++)
        if (strcmp(made->inputs.items[i].input, input) == 0) return;
    lks_fed_variables fed = {.input = input};
    const bool *meets = module->variables.count ? lks_find_fed_variables(arena, module, input) : NULL;
    for (int i = 0; i < module->variables.count; i++)
        if (meets[i]) LKS_PUSH(arena, fed.variables, i);
    LKS_PUSH(arena, made->inputs, fed);
}

lks_interface lks_make_interface(lks_arena *arena, const lks_module *module) {
    lks_interface made = {.warnings = LKS_SAME_ITEMS(module->warnings), .probes = module->probes};
    for (int i = 0; i < module->named.count; i++)
        made.named[i] = (lks_bounds){module->named.items[i].least, module->named.items[i].most};
    const lks_role *roles = lks_find_roles(arena, module);
    const lks_initial_value *initial = lks_plan_initial_values(arena, module);
    for (int i = 0; i < module->variables.count; i++) {
        const lks_variable *v = &module->variables.items[i];
        LKS_PUSH(arena, made.variables,
                 (lks_variable_interface){v->name, v->type, v->trained, roles[i], initial[i], v->where});
    }
    for (int s = 0; s < module->steps.count; s++) {
        const lks_step *step = module->steps.items[s];
        LKS_PUSH(arena, made.steps, describe_step(arena, step));
        for (int i = 0; i < step->inputs.count; i++) add_input(arena, module, step->inputs.items[i].name, &made);
    }
    return made;
}

bool lks_interface_is_current(const lks_interface *interface) {
    for (int i = 0; i < interface->probes.count; i++)
        if ((access(interface->probes.items[i].path, F_OK) == 0) != interface->probes.items[i].exists) return false;
    return true;
}
