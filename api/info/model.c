/* Describes a model: its variables, and its steps with their layers and kernels. */
#include "api/info/info.h"
#include "model/inputs/inputs.h"

#include <math.h>

/* The trips of nested loops can multiply to infinity, which JSON lacks. */
static double finite_count(double count) {
    return isnan(count) ? 0 : fmin(count, 1e300);
}

/* A size that follows the batch is -1. */
static lks_array form_of(const char *name, const lks_type *type) {
    lks_array form = {.name = name, .dtype = type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        form.shape[axis] = type->dims[axis].symbol == LKS_FIXED ? type->dims[axis].offset : -1;
    return form;
}

static lks_tensor_info describe_variable(lks_arena *arena, const lks_variable_interface *variable) {
    const lks_array form = form_of(variable->name, &variable->type);
    lks_tensor_info tensor = lks_array_info(arena, &form);
    tensor.elements = lks_element_count(&variable->type, NULL);
    tensor.bytes = lks_byte_count(&variable->type, NULL);
    tensor.trained = variable->trained;
    return tensor;
}

static lks_tensor_info describe_input(lks_arena *arena, const lks_input *input) {
    lks_array form = form_of(input->name, &input->type);
    form.layout = input->layout;
    form.is_text = input->is_text;
    lks_tensor_info tensor = lks_array_info(arena, &form);
    tensor.type = lks_copy_text(arena, lks_describe_input(input).text);
    tensor.optional = input->default_data != NULL;
    return tensor;
}

static lks_layer_info describe_layer(lks_arena *arena, const lks_layer_row *row) {
    return (lks_layer_info){.name = lks_copy_text(arena, row->name),
                            .function = lks_copy_text(arena, row->function),
                            .line = row->name ? row->line : 0,
                            .output = lks_copy_text(arena, row->output),
                            .parameters = row->parameters,
                            .state = row->state,
                            .variable_bytes = row->variable_bytes,
                            .output_bytes = row->output_bytes,
                            .flops = finite_count(row->flops)};
}

static void link_kernels(lks_arena *arena, const lks_executor *executor, lks_kernel_info **end) {
    lks_kernel_profile kernel;
    for (int i = 0; lks_executor_profile(executor, i, &kernel); i++) {
        const lks_launch *launch = kernel.launch;
        const lks_location *where = lks_user_location(launch->where);
        const lks_layer *layer = where ? launch->where->layer : NULL;
        LKS_LINK(arena, end,
                 (lks_kernel_info){.ops = lks_copy_text(arena, launch->ops),
                                   .file = where ? lks_copy_text(arena, where->source->path) : NULL,
                                   .line = where ? where->line : 0,
                                   .launches = (int64_t)kernel.launches,
                                   .seconds = kernel.seconds,
                                   .flops = launch->flops,
                                   .bytes = launch->bytes,
                                   .kind = lks_copy_text(arena, launch->kind),
                                   .shape = lks_copy_text(arena, launch->shape),
                                   .dtype = launch->dtype,
                                   .layer = layer ? lks_copy_text(arena, layer->name) : NULL,
                                   .backward = where && launch->where->gradient_of});
    }
}

static void add_code(lks_arena *arena, const lks_prepared *prepared, bool profiled, lks_step_info *step) {
    const lks_executor_info code = lks_executor_describe(prepared->executor);
    step->compiled = true;
    step->from_cache = prepared->from_cache;
    step->kernels = code.kernels;
    step->collectives = code.collectives;
    step->arena_bytes = code.arena_bytes;
    step->profiled = profiled;
    if (profiled) link_kernels(arena, prepared->executor, &step->profile);
}

static lks_step_info describe_step(lks_arena *arena, const lks_model *model, const lks_program *program) {
    const lks_signature *signature = program->signature;
    lks_step_info step = {.name = lks_copy_text(arena, signature->name),
                          .outputs = LKS_NEW(arena, const char *, signature->outputs.count + 1),
                          .calls = (int64_t)program->entry->calls};
    lks_tensor_info **inputs = &step.inputs;
    for (int i = 0; i < signature->inputs.count; i++)
        LKS_LINK(arena, inputs, describe_input(arena, &signature->inputs.items[i]));
    for (int i = 0; i < signature->outputs.count; i++)
        step.outputs[i] = lks_copy_text(arena, signature->outputs.items[i]);
    if (!program->prepared) return step;

    const lks_executable *executable = &program->prepared->executable;
    step.prepared = true;
    step.capacity = lks_takes_rows(program->entry) ? program->capacity : 0;
    step.flops = finite_count(executable->flops);
    lks_layer_info **layers = &step.layers;
    for (int i = 0; i < executable->layers.count; i++)
        LKS_LINK(arena, layers, describe_layer(arena, &executable->layers.items[i]));
    if (program->prepared->executor) add_code(arena, program->prepared, model->settings.profile, &step);
    return step;
}

static void fill_model(lks_info *info, const void *subject) {
    const lks_model *model = subject;
    const lks_elaboration *current = model->current;
    lks_arena *arena = &info->arena;
    info->model.replicas = model->settings.frontend.replicas;
    info->model.threads = model->settings.devices.threads;
    info->model.exact = model->settings.frontend.exact;
    lks_dim_info **dims = &info->model.dims;
    for (int i = 0; i < model->dims.count; i++)
        LKS_LINK(arena, dims,
                 (lks_dim_info){.name = lks_copy_text(arena, current->dims[i].name), .size = current->dims[i].size});
    lks_tensor_info **variables = &info->model.variables;
    for (int i = 0; i < current->interface.variables.count; i++)
        LKS_LINK(arena, variables, describe_variable(arena, &current->interface.variables.items[i]));
    lks_step_info **steps = &info->model.steps;
    for (int i = 0; i < model->entries.count; i++)
        LKS_LINK(arena, steps, describe_step(arena, model, &current->programs[i]));
}

static lks_step_info describe_signature(lks_arena *arena, const lks_entry *entry) {
    lks_step_info step = {.name = lks_copy_text(arena, entry->name), .outputs = LKS_NEW(arena, const char *, 1)};
    lks_tensor_info **inputs = &step.inputs;
    for (const lks_port *port = entry->ports; port < entry->ports + entry->port_count; port++) {
        lks_tensor_info input = lks_array_info(arena, &port->want.form);
        input.optional = port->want.optional;
        LKS_LINK(arena, inputs, input);
    }
    return step;
}

static void fill_signatures(lks_info *info, const void *subject) {
    const lks_model *model = subject;
    lks_step_info **steps = &info->model.steps;
    for (int i = 0; i < model->entries.count; i++)
        LKS_LINK(&info->arena, steps, describe_signature(&info->arena, &model->entries.items[i]));
}

lks_status lks_model_query(lks_model *model, const char *const *options, lks_model_info **info, lks_error *err) {
    LKS_REQUIRE(info, err);
    *info = NULL;
    LKS_REQUIRE(model, err);
    bool signatures = false;
    LKS_TRY(lks_parse_options(options, &(lks_option){"signatures", .flag = &signatures}, 1, err));
    if (!signatures && !model->current) LKS_TRY(lks_elaborate(model, NULL, NULL, err));
    lks_info *made = NULL;
    const lks_status status = signatures ? lks_make_info(LKS_INFO_SIGNATURES, fill_signatures, model, &made, err)
                                         : lks_make_info(LKS_INFO_MODEL, fill_model, model, &made, err);
    *info = (lks_model_info *)made;
    return status;
}
