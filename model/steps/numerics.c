#include "model/steps/numerics.h"

#include "model/steps/compiled.h"
#include "model/steps/initial_values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The index of the next variable that the program stores, or -1. `*at` starts at 0. */
static int next_stored(const lks_program *program, int *at) {
    const lks_executable *executable = &program->prepared->executable;
    while (*at < executable->uses.count) {
        const lks_variable_use *use = &executable->uses.items[(*at)++];
        if (use->stored) return use->index;
    }
    return -1;
}

static const lks_variable_interface *variable_at(const lks_program *program, int index) {
    return &program->elaboration->interface.variables.items[index];
}

static void copy_variables(lks_model *model, const lks_program *program, bool back) {
    char *kept = model->kept_variables.bytes;
    for (int at = 0, index = 0; (index = next_stored(program, &at)) >= 0;) {
        const size_t bytes = (size_t)lks_byte_count(&variable_at(program, index)->type, NULL);
        void *home = program->variables[index];
        if (bytes == 0) continue;
        memcpy(back ? home : kept, back ? kept : home, bytes);
        if (back) lks_devices_changed(model->devices, home);
        kept += bytes;
    }
}

lks_status lks_keep_variables(lks_model *model, const lks_program *program, lks_error *err) {
    int64_t bytes = 0;
    for (int at = 0, index = 0; (index = next_stored(program, &at)) >= 0;)
        bytes += lks_byte_count(&variable_at(program, index)->type, NULL);
    LKS_TRY(lks_host_buffer_reserve(&model->kept_variables, bytes, 1, err));
    LKS_TRY(lks_devices_fetch(model->devices, err));
    copy_variables(model, program, false);
    return LKS_OK;
}

static bool is_spoiled(const void *data, const lks_type *type, const lks_sizes *sizes, bool must_be_finite) {
    const int64_t count = lks_is_float(type->dtype) ? lks_element_count(type, sizes) : 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = type->dtype == LKS_F32 ? ((const float *)data)[i] : lks_get_float(type->dtype, data, i);
        if (!isfinite(value) && (must_be_finite || isnan(value))) return true;
    }
    return false;
}

static bool find_victim(const lks_program *program, const lks_call *call, lks_victim *victim) {
    const lks_signature *step = program->signature;
    const lks_sizes sizes = lks_with_named(lks_batch_sizes(call->batch), &call->named);
    for (int i = 0; i < step->outputs.count; i++) {
        *victim = (lks_victim){.index = i, .name = step->outputs.items[i]};
        if (is_spoiled(call->outputs[i], &program->prepared->executable.results.items[i].type, &sizes,
                       strcmp(victim->name, "loss") == 0))
            return true;
    }
    for (int at = 0, index = 0; (index = next_stored(program, &at)) >= 0;) {
        const lks_variable_interface *variable = variable_at(program, index);
        *victim = (lks_victim){.is_variable = true, .index = index, .name = variable->name};
        if (is_spoiled(call->variables[index], &variable->type, NULL, variable->trained)) return true;
    }
    return false;
}

/* The interpreter's step is not optimized, so its ops are the ones that were written. */
static lks_status repeat(lks_model *model, const lks_program *program, lks_call call, const lks_victim *victim,
                         lks_error *err) {
    lks_elaboration *elaboration = program->elaboration;
    lks_request request = lks_request_for(model, program, program->capacity);
    if (!program->specialised) request.options.named = program->named;
    request.options.mode = LKS_MODE_INTERPRETED;
    request.target = &(lks_target){0};
    lks_prepared *plain = NULL;
    LKS_TRY(lks_obtain_executable(model, lks_program_source(program), &request, NULL, &plain, err));
    void **variables = (void **)calloc((size_t)elaboration->interface.variables.count + 1, sizeof *variables);
    lks_status status =
        variables ? lks_initialize_used_variables(model, elaboration, &plain->executable, err) : lks_no_memory(err);
    if (status == LKS_OK)
        status = lks_store_lend(&model->store, &elaboration->interface, &plain->executable, variables, err);
    call.variables = variables;
    if (status == LKS_OK) status = lks_trace_non_finite(&plain->executable, &call, victim, err);
    free((void *)variables);
    lks_close_prepared(plain);
    return status;
}

lks_status lks_check_numerics(lks_model *model, const lks_program *program, const lks_call *call, lks_error *err) {
    lks_victim victim;
    LKS_TRY(lks_devices_fetch(model->devices, err));
    if (!find_victim(program, call, &victim)) return LKS_OK;
    copy_variables(model, program, true);
    if (!lks_has_compiler())
        return lks_fail(err, LKS_FAILED,
                        "'%s' is not finite; liblockstep can find the op at fault, but this is liblockstep-runtime",
                        victim.name);
    LKS_TRY(repeat(model, program, *call, &victim, err));
    return lks_fail(err, LKS_FAILED,
                    "'%s' is not finite, though it is when the interpreter repeats the call, so the compiled code's "
                    "rounding or order of sums decides it: look for a value near overflow",
                    victim.name);
}
