#include "model/steps/named_sizes.h"

enum { LEAST_CAPACITY = 16 }; /* a vector of f32 */

bool lks_has_dim(const lks_entry *entry, int dim) {
    for (int i = 0; i < entry->port_count; i++)
        for (int axis = 0; axis < entry->ports[i].want.form.rank; axis++)
            if (entry->ports[i].dims[axis] == dim) return true;
    return false;
}

bool lks_has_symbols(const lks_model *model, const lks_program *program) {
    for (int dim = 0; dim < model->dims.count; dim++)
        if (lks_varies(&program->elaboration->dims[dim]) && lks_has_dim(program->entry, dim)) return true;
    return false;
}

/* The interpreter compiles nothing, and the tools that look into a step speak of its very sizes. */
static bool may_vary(const lks_model *model) {
    const lks_settings *settings = &model->settings;
    return !model->bundle && settings->mode != LKS_MODE_INTERPRETED && !settings->check_numerics && !settings->profile;
}

bool lks_is_new_to(const lks_model *model, const lks_entry *entry, int dim, int64_t size) {
    const lks_bounds seen = entry->seen[dim];
    return may_vary(model) && seen.most > 0 && (size != seen.least || size != seen.most);
}

void lks_note_sizes(const lks_model *model, const lks_program *program) {
    for (int dim = 0; dim < model->dims.count; dim++) {
        lks_bounds *seen = &program->entry->seen[dim];
        const int64_t size = program->elaboration->dims[dim].size;
        if (!lks_has_dim(program->entry, dim)) continue;
        if (size < seen->least || seen->most == 0) seen->least = size;
        if (size > seen->most) seen->most = size;
    }
}

#define DUPLICATE(arena, list) \
    ((list).items = lks_duplicate(arena, (list).items, (size_t)(list).count, sizeof *(list).items))

void lks_make_resizable(lks_program *program) {
    lks_arena *arena = &program->elaboration->arena;
    lks_step_interface *own = lks_duplicate(arena, program->interface, 1, sizeof *own);
    DUPLICATE(arena, own->signature.inputs);
    DUPLICATE(arena, own->feeds);
    DUPLICATE(arena, own->outputs);
    program->interface = own;
    program->signature = &own->signature;
}

lks_named_sizes lks_varying_sizes(const lks_model *model, const lks_elaboration *elaboration) {
    lks_named_sizes named = {0};
    for (int dim = 0, count = 0; dim < model->dims.count; dim++)
        if (lks_varies(&elaboration->dims[dim])) named.of[count++] = elaboration->dims[dim].size;
    return named;
}

void lks_resize_program(lks_program *program, lks_named_sizes named) {
    const lks_step_interface *general = &program->elaboration->interface.steps.items[program->entry->position];
    const lks_step_interface *own = program->interface;
    program->named = named;
    for (int i = 0; i < own->signature.inputs.count; i++)
        own->signature.inputs.items[i].type = lks_resolve_named(general->signature.inputs.items[i].type, &named);
    for (int i = 0; i < own->feeds.count; i++)
        own->feeds.items[i].type = lks_resolve_named(general->feeds.items[i].type, &named);
    for (int i = 0; i < own->outputs.count; i++)
        own->outputs.items[i].type = lks_resolve_named(general->outputs.items[i].type, &named);
}

bool lks_has_room(const lks_model *model, const lks_program *program) {
    for (int dim = 0, count = 0; dim < model->dims.count && !program->specialised; dim++) {
        if (!lks_varies(&program->elaboration->dims[dim])) continue;
        const bool fits = program->named.of[count] <= program->prepared->executable.named.of[count];
        if (!fits && lks_has_dim(program->entry, dim)) return false;
        count++;
    }
    return true;
}

/* The end of a range that was given. Else a power of two, so that growing sizes are compiled for only a few times. But
 * in exact mode a step's first size may well be its only one. */
static int64_t capacity_of(const lks_model *model, const lks_program *program, int dim, int64_t size) {
    const int64_t seen = program->entry->seen[dim].most, given = model->dims.items[dim].range.most;
    const int64_t most = program->elaboration->dims[dim].most;
    int64_t capacity = LEAST_CAPACITY;
    while (capacity < size || capacity < seen) capacity *= 2;
    if (model->settings.frontend.exact && !lks_is_new_to(model, program->entry, dim, size)) capacity = size;
    if (size <= given) capacity = given;
    return capacity < most ? capacity : most;
}

lks_named_sizes lks_named_capacity(const lks_model *model, const lks_program *program, bool bundled) {
    lks_named_sizes capacity = {0};
    for (int dim = 0, count = 0; dim < model->dims.count && !program->specialised; dim++) {
        const lks_dim_binding *own = &program->elaboration->dims[dim];
        if (!lks_varies(own)) continue;
        capacity.of[count] = !lks_has_dim(program->entry, dim) ? own->least
                             : bundled                         ? own->most
                                       : capacity_of(model, program, dim, program->named.of[count]);
        count++;
    }
    return capacity;
}
