/* Exporting a bundle: which steps, for which devices, and their code. */
#include "api/export/export.h"

#include "api/architecture.h"
#include "api/export/formats.h"
#include "model/inputs/inputs.h"
#include "model/steps/compiled.h"
#include "model/steps/initial_values.h"
#include "model/steps/named_sizes.h"
#include "support/nvidia/libraries.h"

#include <stdlib.h>
#include <string.h>

static void raise_unless_ok(lks_export *e, lks_status status, const lks_error *err) {
    if (status != LKS_OK) lks_raise_error(&e->arena, err);
}

static void choose_steps(lks_export *e) {
    const lks_model *model = e->model;
    bool *named = LKS_NEW(&e->arena, bool, model->entries.count), any = false;
    const char *name = NULL;
    lks_entry *entry = NULL;
    lks_error err;
    if (model->entries.count == 0) raise_unless_ok(e, lks_find_entry(model, NULL, &entry, &err), &err);
    for (int at = 0; (name = lks_next_option(e->options, "step", &at)); any = named[entry->position] = true)
        raise_unless_ok(e, lks_find_entry(model, name, &entry, &err), &err);
    for (int i = 0; i < model->entries.count; i++)
        if (named[i] || !any) LKS_PUSH(&e->arena, e->programs, &model->current->programs[i]);
}

static void add_capability(lks_export *e, int capability) {
    for (int i = 0; i < e->capabilities.count; i++)
        if (e->capabilities.items[i] == capability) return;
    LKS_PUSH(&e->arena, e->capabilities, capability);
}

static int capability_of(lks_export *e, int ordinal) {
    lks_nvidia api = {0};
    lks_card card;
    lks_error err;
    raise_unless_ok(e, lks_load_library(&api, LKS_DRIVER, &err), &err);
    raise_unless_ok(e, lks_describe_card(&api, ordinal, &card, &err), &err);
    return card.capability;
}

/* Only a GPU can say which convolutions cuDNN takes, so without one they are our own. */
static void assume_gpus(lks_export *e) {
    const lks_device_options *devices = &e->model->settings.devices;
    for (int i = 0; i < devices->count; i++) e->devices[i] = (lks_device){.is_gpu = true, .ordinal = i};
    e->target = (lks_target){.has_gpu = true, .distributed = true};
    e->target.overlaps = devices->count > 1;
    e->target.sums = devices->count > 1 && !devices->without[LKS_PART_NCCL];
    e->target.library_products = !devices->without[LKS_PART_CUBLAS];
}

static void choose_devices(lks_export *e) {
    const lks_device_options *devices = &e->model->settings.devices;
    e->devices = lks_duplicate(&e->arena, devices->list, (size_t)devices->count, sizeof *e->devices);
    e->target = *lks_devices_target(e->model->devices);
    for (int i = 0; i < devices->count; i++)
        if (e->devices[i].is_gpu) add_capability(e, capability_of(e, e->devices[i].ordinal));
    const bool has_gpus = e->capabilities.count > 0;
    const char *name = NULL;
    lks_error err;
    for (int at = 0, capability = 0; (name = lks_next_option(e->options, "arch", &at)); add_capability(e, capability))
        raise_unless_ok(e, lks_read_architecture(name, &capability, &err), &err);
    if (!has_gpus && e->capabilities.count > 0) assume_gpus(e);
}

/* A bundle has code for each tuning of its instruction set, and by name, so that it is the same from any machine. */
static void add_cpu_group(lks_export *e, lks_target *target, int replicas, int threads) {
    const lks_cpu *cpu = NULL;
    for (int i = 0; (cpu = lks_cpu_tuning(e->cpu_name, i)); i++)
        lks_add_group(&e->arena, target, (lks_group_target){LKS_DEVICE_CPU, replicas, *cpu, .threads = threads});
}

static bool has_bf16(const lks_model *model) {
    const lks_interface *interface = &model->current->interface;
    bool found = model->settings.precision == LKS_BF16;
    for (int i = 0; i < interface->variables.count; i++) found |= interface->variables.items[i].type.dtype == LKS_BF16;
    for (int i = 0; i < interface->steps.count; i++)
        for (int k = 0; k < interface->steps.items[i].feeds.count; k++)
            found |= interface->steps.items[i].feeds.items[k].type.dtype == LKS_BF16;
    return found;
}

/* This machine's, less what would only keep other machines from running the bundle. */
static const char *default_cpu(const lks_export *e) {
    const char *plain = lks_cpu_without_bf16(e->cpu.name);
    for (int i = 0; i < e->model->settings.devices.count; i++)
        if (!e->devices[i].is_gpu) return has_bf16(e->model) ? e->cpu.name : plain;
    /* For GPUs alone only the initial values need a CPU, and not every host of a GPU has AVX-512. */
    return strcmp(plain, "avx512") == 0 ? "avx2" : plain;
}

/* Neighbouring CPU devices make one group. */
static void choose_groups(lks_export *e) {
    const lks_settings *settings = &e->model->settings;
    const int count = settings->devices.count;
    memset(&e->target.groups, 0, sizeof e->target.groups);
    e->cpu_name = settings->cpu ? settings->cpu : default_cpu(e);
    for (int first = 0, cpus = 0; first < count; first += cpus + 1) {
        for (cpus = 0; first + cpus < count && !e->devices[first + cpus].is_gpu;) cpus++;
        if (cpus > 0) add_cpu_group(e, &e->target, cpus, settings->devices.threads);
    }
    for (int i = 0; i < e->capabilities.count; i++)
        lks_add_group(&e->arena, &e->target,
                      (lks_group_target){LKS_DEVICE_GPU, 1, .capability = e->capabilities.items[i],
                                         .library_products = e->target.library_products});
    e->host = (lks_target){.cpu_threads = 1};
    add_cpu_group(e, &e->host, 1, 1);
}

static void choose(void *context) {
    lks_export *e = context;
    choose_steps(e);
    choose_devices(e);
    choose_groups(e);
    lks_cover_ranges(e);
    lks_archive_contents(e);
    e->source = (lks_compilation){lks_archive_text(&e->bundle.archive, LKS_ARCHIVE_FACT, "model"),
                                  e->model->current->source.options, .cache = e->model->settings.cache};
    e->source.options.archive = &e->bundle.archive;
    e->source.options.archived_vocabularies = true;
    e->source.options.encodings = NULL;
    e->source.options.probes = (lks_probes){0};
}

typedef struct {
    lks_export *e;
    const char *name;
    lks_blob compiled;
} addition;

static void add_entry(void *context) {
    const addition *a = context;
    lks_archive_add(&a->e->arena, &a->e->bundle.archive,
                    (lks_archive_entry){LKS_ARCHIVE_COMPILED, a->name, a->compiled.bytes, a->compiled.size});
}

static void add_compiled(lks_export *e, const char *name, lks_blob compiled) {
    lks_error err;
    const lks_status status = lks_guard(&e->arena, &err, add_entry, &(addition){e, name, compiled});
    free(compiled.bytes);
    raise_unless_ok(e, status, &err);
}

static lks_status add_executable(lks_export *e, const lks_request *request, lks_error *err) {
    const char *name = lks_executable_name(&e->arena, &e->source.options, request);
    lks_blob compiled = {0};
    bool cached = false;
    LKS_TRY(lks_compile_executable(&e->source, request, &compiled, &cached, err));
    add_compiled(e, name, compiled);
    return LKS_OK;
}

static lks_status add_step(lks_export *e, const lks_program *program, lks_error *err) {
    lks_model *model = e->model;
    lks_request request = lks_request_for(model, program, lks_takes_rows(program->entry) ? e->bundle.batch : 1);
    request.options.trips = e->bundle.trips;
    request.options.named = lks_named_capacity(model, program, true);
    if (e->target.library_convolutions) { /* the GPUs that are here tell which ones cuDNN declines */
        lks_prepared *trial = NULL;
        LKS_TRY(lks_obtain_executable(model, &program->elaboration->source, &request, model->devices, &trial, err));
        lks_close_prepared(trial);
        e->target.declined = request.target->declined;
    }
    request.options.cubins_only = true;
    request.target = &e->target;
    return add_executable(e, &request, err);
}

/* A build for GPUs alone can't compile these. Its bundle then needs the weights, or the full library. */
static lks_status add_formulas(lks_export *e, const lks_interface *interface, lks_error *err) {
    for (int i = 0; i < interface->variables.count; i++) {
        const lks_initial_value *initial = &interface->variables.items[i].initial;
        if (initial->data || initial->formula != i) continue;
        const lks_request request = lks_formula_request(interface, i, &e->host);
        const lks_status status = add_executable(e, &request, err);
        if (status != LKS_UNAVAILABLE) LKS_TRY(status);
    }
    return LKS_OK;
}

static void add_manifest(lks_export *e) {
    lks_dim_binding *dims = LKS_NEW(&e->arena, lks_dim_binding, e->model->dims.count);
    for (int dim = 0; dim < e->model->dims.count; dim++) dims[dim] = lks_exported_dim(e, dim);
    e->source.options.dims = dims;
    const char *name = lks_manifest_name(&e->arena, &e->source.options);
    const lks_archive_entry *model = lks_archive_find(&e->bundle.archive, LKS_ARCHIVE_SOURCE, e->source.path);
    lks_blob compiled = {0};
    lks_error err;
    raise_unless_ok(
        e, lks_compile_manifest(&e->source, (lks_blob){(char *)model->bytes, model->size}, NULL, &compiled, &err),
        &err);
    add_compiled(e, name, compiled);
}

static void add_part(lks_export *e, const lks_elaboration *part) {
    lks_arena_release(&e->source.arena);
    e->source.module = NULL;
    e->source.options.dims = part->source.options.dims;
    const char *name = lks_interface_name(&e->arena, &e->source.options);
    lks_blob compiled = {0};
    lks_error err;
    raise_unless_ok(e, lks_compile_interface(&e->source, &compiled, &err), &err);
    add_compiled(e, name, compiled);
    for (int i = 0; i < e->programs.count; i++)
        raise_unless_ok(e, add_step(e, &part->programs[e->programs.items[i]->entry->position], &err), &err);
    raise_unless_ok(e, add_formulas(e, &part->interface, &err), &err);
}

static void compile_all(void *context) {
    lks_export *e = context;
    add_manifest(e);
    for (int i = 0; i < e->parts.count; i++) add_part(e, e->parts.items[i]);
}

static lks_status export_model(lks_export *e, lks_error *err) {
    lks_model *model = e->model;
    if (model->settings.mode == LKS_MODE_INTERPRETED)
        return lks_fail(err, LKS_MISUSE, "a bundle holds compiled code, so it can't be exported for the interpreter");
    LKS_TRY(lks_find_cpu(model->settings.cpu, &e->cpu, err));
    LKS_TRY(lks_elaborate_as_given(model, NULL, NULL, err));
    LKS_TRY(lks_guard(&e->arena, err, choose, e));
    LKS_TRY(lks_check_export_files(e, err));
    LKS_TRY(lks_guard(&e->arena, err, compile_all, e));
    return lks_write_export_files(e, err);
}

lks_status lks_export_bundle(lks_model *model, const char *folder, const char *const *options, lks_error *err) {
    lks_export e = {.model = model,
                    .folder = folder,
                    .options = options,
                    .bundle = {.batch = lks_default_batch(model), .trips = LKS_DEFAULT_TRIPS}};
    const lks_option known[] = {
        {"name", .text = &e.name},
        lks_batch_option(&e.bundle.batch),
        {"trips", .count = &e.bundle.trips, .least = 1, .most = INT32_MAX},
        {.name = "step"},
        {.name = "arch"},
        {.name = "as"},
    };
    LKS_TRY(lks_parse_options(options, known, LKS_COUNT(known), err));
    const lks_status status = export_model(&e, err);
    for (int i = 0; i < e.parts.count; i++) lks_elaboration_close(e.parts.items[i]);
    lks_arena_release(&e.source.arena);
    lks_arena_release(&e.arena);
    return status;
}
