#include "model/steps/initial_values.h"

#include "model/steps/compiled.h"
#include "model/steps/footprint.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    lks_model *model;
    lks_elaboration *elaboration;
    lks_devices *host;       /* NULL until a formula needs it */
    lks_prepared **formulas; /* by variable */
    const void **feeds;
    const bool *wanted;   /* by variable */
    double scratch_bytes; /* of those formulas */
} initialization;

lks_request lks_formula_request(const lks_interface *interface, int index, const lks_target *host) {
    lks_request request = {true, index, {.precision = LKS_F32, .trips = LKS_DEFAULT_TRIPS}, host};
    for (int i = index; i < interface->variables.count; i++) {
        const lks_initial_value *initial = &interface->variables.items[i].initial;
        if (!initial->data && initial->formula == index && request.options.capacity < initial->batch)
            request.options.capacity = initial->batch;
    }
    return request;
}

/* By its instruction set's name, so that this machine's caches don't shape the code. */
static lks_status open_host(initialization *job, lks_error *err) {
    const char *name = job->model->settings.cpu;
    lks_cpu cpu;
    LKS_TRY(lks_find_cpu(name, &cpu, err));
    if (!lks_runs_here(&cpu)) LKS_TRY(lks_find_cpu(name = NULL, &cpu, err));
    const lks_device_options options = {&(lks_device){0}, .count = 1, .threads = 1, .cpu = name ? name : cpu.name};
    return lks_devices_open(&options, &job->host, err);
}

static lks_status prepare(initialization *job, const lks_request *request, lks_error *err) {
    lks_prepared **prepared = &job->formulas[request->index];
    lks_close_prepared(*prepared);
    *prepared = NULL;
    LKS_TRY(lks_obtain_executable(job->model, &job->elaboration->source, request, job->host, prepared, err));
    return lks_load_prepared(*prepared, job->host, NULL, err);
}

static lks_variable_slot *slot_at(const initialization *job, int index) {
    return lks_store_find(&job->model->store, job->elaboration->interface.variables.items[index].name);
}

static lks_status check_fit(const initialization *job, double scratch, lks_error *err) {
    double bytes = lks_store_bytes(&job->model->store);
    for (int i = 0; i < job->elaboration->interface.variables.count; i++)
        if (job->wanted[i] && !slot_at(job, i)->has_value)
            bytes += (double)lks_byte_count(&slot_at(job, i)->declared->type, NULL);
    return lks_check_variables_fit(bytes, scratch, err);
}

/* The interpreter stands in where there is no code for a CPU, as in a build for GPUs alone. */
static lks_status prepare_formula(initialization *job, int index, int64_t trips, lks_error *err) {
    const bool interpreted = job->model->settings.mode == LKS_MODE_INTERPRETED;
    const lks_interface *interface = &job->elaboration->interface;
    if (!job->host) LKS_TRY(open_host(job, err));
    lks_request request = lks_formula_request(interface, index, lks_devices_target(job->host));
    request.options.trips = trips;
    const lks_status status = interpreted ? LKS_UNAVAILABLE : prepare(job, &request, err);
    if (status == LKS_UNAVAILABLE && job->model->settings.frontend.exact) {
        lks_add_context(err,
                        "exact mode needs compiled code for initial values, as the interpreter rounds in its own way");
        return status;
    }
    request.options.mode = LKS_MODE_INTERPRETED;
    LKS_TRY(status == LKS_UNAVAILABLE && lks_has_compiler() ? prepare(job, &request, err) : status);
    const lks_prepared *prepared = job->formulas[index];
    if (!prepared->executor) {
        /* A variable's own memory is first touched when its value has been computed. */
        const double own = (double)lks_byte_count(&prepared->executable.results.items->type,
                                                  (lks_sizes[]){lks_batch_sizes(request.options.capacity)});
        return check_fit(job, fmax(prepared->executable.interpreter_bytes - own, own), err);
    }
    job->scratch_bytes += (double)lks_executor_describe(prepared->executor).host_bytes;
    return check_fit(job, job->scratch_bytes, err);
}

static lks_status compute(initialization *job, const lks_initial_value *initial, void *value, lks_error *err) {
    const lks_model *model = job->model;
    if (!job->formulas[initial->formula]) LKS_TRY(prepare_formula(job, initial->formula, LKS_DEFAULT_TRIPS, err));
    for (int i = 0; i < initial->arguments.count; i++) {
        const lks_formula_argument *argument = &initial->arguments.items[i];
        lks_variable_slot *slot = NULL;
        if (argument->variable >= 0)
            LKS_TRY(lks_store_find_as_declared(
                &model->store, &job->elaboration->interface.variables.items[argument->variable], &slot, err));
        if (slot && slot->file) LKS_TRY(lks_check_mapped_file(slot->file, err));
        job->feeds[i] = slot ? lks_slot_values(slot) : &argument->constant;
    }
    const lks_call call = {
        .batch = initial->batch, .seed = model->settings.seed, .feeds = job->feeds, .outputs = &value};
    for (int64_t more_trips = 0;;) {
        const lks_status status = lks_call_prepared(job->formulas[initial->formula], &call, &more_trips, err);
        if (!more_trips) return status;
        LKS_TRY(prepare_formula(job, initial->formula, more_trips, err));
    }
}

static void repeat(char *to, size_t bytes, const void *pattern, size_t pattern_bytes) {
    if (bytes > 0) memcpy(to, pattern, pattern_bytes);
    for (size_t done = pattern_bytes; done < bytes; done *= 2)
        memcpy(to + done, to, done < bytes - done ? done : bytes - done);
}

static lks_status initialize_all(initialization *job, lks_error *err) {
    const lks_interface *interface = &job->elaboration->interface;
    LKS_TRY(check_fit(job, 0, err));
    for (int i = 0; i < interface->variables.count; i++) {
        const lks_variable_interface *variable = &interface->variables.items[i];
        const lks_initial_value *initial = &variable->initial;
        lks_variable_slot *slot = slot_at(job, i);
        if (!job->wanted[i]) continue;
        LKS_TRY(lks_slot_reserve(&job->model->store, slot, err));
        if (initial->data)
            repeat(slot->buffer.bytes, (size_t)lks_byte_count(&variable->type, NULL), initial->data,
                   (size_t)initial->data_bytes);
        else
            LKS_TRY(compute(job, initial, slot->buffer.bytes, err));
        slot->has_value = true;
    }
    return LKS_OK;
}

static bool follows_variables(const lks_initial_value *initial) {
    for (int i = 0; i < initial->arguments.count; i++)
        if (initial->arguments.items[i].variable >= 0) return true;
    return false;
}

/* Drops those that have a value, and adds what the others are computed from. Gives the most arguments that one has, or
 * -1 if none is left. */
static int complete_wanted(const initialization *job, bool *wanted) {
    int most_arguments = -1;
    for (int i = job->elaboration->interface.variables.count; i-- > 0;) {
        const lks_initial_value *initial = &job->elaboration->interface.variables.items[i].initial;
        const bool lacks_value = !slot_at(job, i)->has_value;
        wanted[i] &= lacks_value;
        if (!wanted[i]) continue;
        if (most_arguments < initial->arguments.count) most_arguments = initial->arguments.count;
        for (int k = 0; k < initial->arguments.count; k++)
            if (initial->arguments.items[k].variable >= 0) wanted[initial->arguments.items[k].variable] = true;
    }
    return most_arguments;
}

/* Frees `wanted`, which is NULL if memory ran out. */
static lks_status initialize(lks_model *model, lks_elaboration *elaboration, bool *wanted, lks_error *err) {
    const int count = elaboration->interface.variables.count;
    initialization job = {model, elaboration, .wanted = wanted};
    lks_status status = wanted ? lks_devices_fetch(model->devices, err) : lks_no_memory(err);
    if (status == LKS_OK) status = lks_store_declare(&model->store, &elaboration->interface, err);
    const int most_arguments = status == LKS_OK ? complete_wanted(&job, wanted) : -1;
    if (most_arguments >= 0) {
        job.formulas = (lks_prepared **)calloc((size_t)count + 1, sizeof(lks_prepared *));
        job.feeds = (const void **)calloc((size_t)most_arguments + 1, sizeof(void *));
        status = job.formulas && job.feeds ? initialize_all(&job, err) : lks_no_memory(err);
    }
    for (int i = 0; job.formulas && i < count; i++) lks_close_prepared(job.formulas[i]);
    lks_devices_close(job.host);
    free((void *)job.formulas);
    free((void *)job.feeds);
    free(wanted);
    return status;
}

/* A flag for each variable: whether its initial value passes the test. */
static bool *choose(const lks_elaboration *elaboration, bool (*test)(const lks_initial_value *initial)) {
    const lks_interface *interface = &elaboration->interface;
    bool *chosen = calloc((size_t)interface->variables.count + 1, sizeof *chosen);
    for (int i = 0; chosen && test && i < interface->variables.count; i++)
        chosen[i] = test(&interface->variables.items[i].initial);
    return chosen;
}

static bool is_any(const lks_initial_value *initial) {
    (void)initial;
    return true;
}

static bool has_formula(const lks_initial_value *initial) {
    return !initial->data;
}

lks_status lks_initialize_variables(lks_model *model, lks_elaboration *elaboration, lks_error *err) {
    LKS_TRY(lks_store_check_files(&model->store, err));
    return initialize(model, elaboration, choose(elaboration, is_any), err);
}

lks_status lks_initialize_used_variables(lks_model *model, lks_elaboration *elaboration,
                                         const lks_executable *executable, lks_error *err) {
    bool stores = false;
    for (int i = 0; i < executable->uses.count; i++) stores |= executable->uses.items[i].stored;
    bool *wanted = choose(elaboration, stores ? follows_variables : NULL);
    for (int i = 0; wanted && i < executable->uses.count; i++) wanted[executable->uses.items[i].index] = true;
    LKS_TRY(initialize(model, elaboration, wanted, err));
    model->store.defers = true;
    return LKS_OK;
}

lks_status lks_compute_deferred_values(lks_model *model, lks_error *err) {
    if (model->store.defers) LKS_TRY(initialize(model, model->current, choose(model->current, has_formula), err));
    model->store.defers = false;
    return LKS_OK;
}
