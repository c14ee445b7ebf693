#include "model/steps/lending.h"

#include "model/steps/footprint.h"
#include "model/steps/initial_values.h"
#include "model/workers/workers.h"
#include "support/memory.h"

enum { MOST_KEPT_SOURCE_BYTES = 32 << 20 }; /* chosen, not tuned */

/* All that the step needs has been compiled, and its working memory is not touched yet. The graphs of a large model
 * would add to the peak, so they are elaborated again if another step needs them. */
static void drop_large_source(const lks_model *model, lks_compilation *source) {
    if (model->settings.mode == LKS_MODE_INTERPRETED || source->arena.work <= MOST_KEPT_SOURCE_BYTES) return;
    lks_arena_release(&source->arena);
    source->arena = (lks_arena){0};
    source->module = NULL;
    lks_trim_heap();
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
        drop_large_source(model, &program->elaboration->source);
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
