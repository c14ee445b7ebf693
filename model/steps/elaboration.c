/* One interface for each binding of the named dimensions. */
#include "model/model.h"

#include "model/steps/compiled.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct request {
    lks_model *model;
    const int64_t *sizes;
    lks_elaboration *made;
} request;

static int64_t bound_size(const int64_t *sizes, int dim) {
    return sizes ? sizes[dim] : LKS_UNBOUND;
}

static bool agrees(const lks_model *model, const lks_elaboration *elaboration, const int64_t *sizes) {
    for (int dim = 0; dim < model->dims.count; dim++)
        if (bound_size(sizes, dim) != LKS_UNBOUND && sizes[dim] != elaboration->dims[dim].size) return false;
    return true;
}

/* LKS_UNBOUND where only the default is left. */
static int64_t chosen_size(const lks_model *model, const int64_t *sizes, int dim) {
    if (bound_size(sizes, dim) != LKS_UNBOUND) return sizes[dim];
    return model->current ? model->current->dims[dim].size : model->dims.items[dim].given;
}

static bool has_dim(const lks_entry *entry, int dim) {
    for (int i = 0; i < entry->port_count; i++)
        for (int axis = 0; axis < entry->ports[i].want.form.rank; axis++)
            if (entry->ports[i].dims[axis] == dim) return true;
    return false;
}

static void note_defaults(lks_model *model, const lks_entry *entry, const int64_t *sizes) {
    for (int i = 0; i < model->dims.count; i++) {
        lks_named_dim *dim = &model->dims.items[i];
        if (dim->noted || dim->given != LKS_UNBOUND) continue;
        dim->noted = bound_size(sizes, i) != LKS_UNBOUND;
        if (dim->noted || (entry && !has_dim(entry, i))) continue;
        dim->noted = true;
        lks_note(model, "nothing binds the dimension %s, so it is %d; --dim %s=N sets it", dim->name, LKS_DEFAULT_DIM,
                 dim->name);
    }
}

static void bind_dims(void *context) {
    const request *job = context;
    lks_model *model = job->model;
    lks_elaboration *made = job->made;
    made->dims = LKS_NEW(&made->arena, lks_dim_binding, model->dims.count);
    for (int dim = 0; dim < model->dims.count; dim++) {
        const int64_t size = chosen_size(model, job->sizes, dim);
        made->dims[dim] =
            (lks_dim_binding){model->dims.items[dim].name, .size = size == LKS_UNBOUND ? LKS_DEFAULT_DIM : size};
    }
    made->source = lks_source_of(model);
    made->source.options.dims = made->dims;
    made->source.options.dim_count = model->dims.count;
    made->programs = LKS_NEW(&made->arena, lks_program, model->entries.count);
}

static lks_status elaborate(lks_model *model, const int64_t *sizes, lks_elaboration *made, lks_error *err) {
    LKS_TRY(lks_guard(&made->arena, err, bind_dims, &(request){model, sizes, made}));
    LKS_TRY(lks_obtain_interface(model, made, err));
    made->source.options.probes = made->interface.probes;
    for (int s = 0; s < model->entries.count; s++) {
        const lks_step_interface *step = &made->interface.steps.items[s];
        made->programs[s] = (lks_program){&model->entries.items[s], made, step, .signature = &step->signature};
    }
    return LKS_OK;
}

static void append_sizes(const lks_model *model, const int64_t *sizes, lks_error *err) {
    for (int dim = 0; dim < model->dims.count; dim++) {
        const char *name = model->dims.items[dim].name;
        const int64_t size = chosen_size(model, sizes, dim);
        if (size == LKS_UNBOUND)
            lks_add_line(err, "with %s = %d by default; --dim %s=N sets it", name, LKS_DEFAULT_DIM, name);
        else
            lks_add_line(err, "with %s = %" PRId64, name, size);
    }
}

void lks_note_warnings(lks_model *model) {
    if (!model->observer || !model->current || model->warnings_noted) return;
    model->warnings_noted = true;
    const lks_interface *interface = &model->current->interface;
    for (int i = 0; i < interface->warnings.count; i++) lks_note(model, "%s", interface->warnings.items[i]);
}

static lks_status add_elaboration(lks_model *model, const int64_t *sizes, lks_error *err) {
    lks_elaboration *made = calloc(1, sizeof *made);
    if (!made) return lks_no_memory(err);
    const lks_status status = elaborate(model, sizes, made, err);
    if (status != LKS_OK) {
        append_sizes(model, sizes, err);
        made->interface.steps.count = 0;
        lks_elaboration_close(made);
        return status;
    }
    made->next = model->elaborations;
    model->current = model->elaborations = made;
    lks_note_warnings(model);
    return LKS_OK;
}

lks_status lks_elaborate(lks_model *model, const lks_entry *entry, const int64_t *sizes, lks_error *err) {
    lks_elaboration *found = model->current;
    if (found && !agrees(model, found, sizes))
        for (found = model->elaborations; found && !agrees(model, found, sizes);) found = found->next;
    if (found)
        model->current = found;
    else
        LKS_TRY(add_elaboration(model, sizes, err));
    note_defaults(model, entry, sizes);
    return LKS_OK;
}

void lks_elaboration_close(lks_elaboration *elaboration) {
    for (int s = 0; s < elaboration->interface.steps.count; s++) lks_program_release(&elaboration->programs[s]);
    lks_arena_release(&elaboration->source.arena);
    lks_arena_release(&elaboration->arena);
    free(elaboration);
}
