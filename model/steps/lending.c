#include "model/steps/lending.h"

#include "model/steps/footprint.h"
#include "model/steps/initial_values.h"
#include "model/workers/workers.h"

enum { LARGE_SOURCE_BYTES = 32 << 20, LARGE_STEP_BYTES = 64 << 20 }; /* chosen, not tuned */

/* All that the step needs has been compiled, and its working memory is not touched yet. The compiler would add to a
 * large model's peak, and takes little of its time to come back if another step needs it. */
static void make_room(const lks_program *program) {
    lks_compilation *source = &program->elaboration->source;
    const lks_executor *executor = program->prepared->executor;
    if (executor &&
        (source->arena.work > LARGE_SOURCE_BYTES || lks_executor_describe(executor).host_bytes > LARGE_STEP_BYTES))
        lks_release_compiler(source);
}

lks_status lks_lend_variables(lks_model *model, lks_program *program, lks_error *err) {
    const lks_interface *interface = &program->elaboration->interface;
    const lks_executable *executable = &program->prepared->executable;
    LKS_TRY(lks_store_check_files(&model->store, err));
    if (program->has_variables && program->moves == model->store.moves) return LKS_OK;
    if (!program->has_variables) {
        LKS_TRY(lks_check_program_fits(model, program, model->settings.check_numerics, err));
        LKS_TRY(lks_initialize_used_variables(model, program->elaboration, executable, err));
        LKS_TRY(lks_follow_first(model, interface, false, err));
        make_room(program);
    }
    LKS_TRY(lks_store_lend(&model->store, interface, executable, program->variables, err));
    for (const lks_variable_use *use = executable->uses.items; use < executable->uses.items + executable->uses.count;
         use++)
        program->slots[use->index] = lks_store_find(&model->store, interface->variables.items[use->index].name);
    program->has_variables = true;
    program->moves = model->store.moves;
    return LKS_OK;
}

uint64_t lks_advance_versions(const lks_program *program) {
    const lks_executable *executable = &program->prepared->executable;
    uint64_t frozen = 1;
    for (int i = 0; i < executable->uses.count; i++) {
        const lks_variable_use *use = &executable->uses.items[i];
        if (use->stored) program->slots[use->index]->version++;
        if (use->in_prologue) frozen += program->slots[use->index]->version;
    }
    return frozen;
}
