/* What a model's steps take, before any named dimension is bound. */
#include "model/model.h"

#include "model/steps/compiled.h"

#include <string.h>

static int find_dim(const lks_model *model, const char *name) {
    for (int dim = 0; dim < model->dims.count; dim++)
        if (strcmp(model->dims.items[dim].name, name) == 0) return dim;
    return LKS_UNBOUND;
}

static lks_port make_port(lks_model *model, const lks_input *input) {
    lks_port port = {.want = lks_want_input(input)};
    for (int axis = 0; axis < input->type.rank; axis++) {
        const char *name = input->dim_names[axis];
        port.dims[axis] = LKS_UNBOUND;
        if (!name || strcmp(name, LKS_DERIVED_SIZE) == 0) continue;
        if (find_dim(model, name) == LKS_UNBOUND)
            LKS_PUSH(&model->arena, model->dims, (lks_named_dim){.name = name, .given = LKS_UNBOUND});
        port.dims[axis] = find_dim(model, name);
    }
    return port;
}

static void add_entry(lks_model *model, const lks_signature *step) {
    lks_entry entry = {.name = step->name, .position = model->entries.count, .port_count = step->inputs.count};
    entry.ports = LKS_NEW(&model->arena, lks_port, entry.port_count);
    entry.given = LKS_NEW(&model->arena, const lks_item *, entry.port_count);
    for (int i = 0; i < entry.port_count; i++) entry.ports[i] = make_port(model, &step->inputs.items[i]);
    LKS_PUSH(&model->arena, model->entries, entry);
}

static void list_entries(void *context) {
    lks_model *model = context;
    const lks_frontend_options *options = &model->settings.frontend;
    for (int i = 0; i < model->manifest.steps.count; i++) add_entry(model, &model->manifest.steps.items[i]);
    for (const lks_dim_binding *given = options->dims; given < options->dims + options->dim_count; given++) {
        const int dim = find_dim(model, given->name);
        if (dim == LKS_UNBOUND) continue;
        model->dims.items[dim].given = lks_varies(given) ? LKS_UNBOUND : given->size;
        model->dims.items[dim].range = lks_varies(given) ? (lks_bounds){given->least, given->most} : (lks_bounds){0};
    }
    for (int i = 0; i < model->entries.count; i++)
        model->entries.items[i].seen = LKS_NEW(&model->arena, lks_bounds, model->dims.count);
    model->sizes = LKS_NEW(&model->arena, int64_t, model->dims.count);
    model->wanted = LKS_NEW(&model->arena, lks_dim_binding, model->dims.count);
}

lks_status lks_read_entries(lks_model *model, lks_error *err) {
    lks_frontend_options *options = &model->settings.frontend;
    if (model->bundle) {
        options->archive = &model->bundle->archive;
        options->archived_vocabularies = true;
    }
    LKS_TRY(lks_obtain_manifest(model, err));
    if (!model->bundle) options->archive = &model->manifest.sources;
    return lks_guard(&model->arena, err, list_entries, model);
}
