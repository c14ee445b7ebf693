/* Elaborates a model's top-level definitions and steps. A step may use a variable that a later one declares, so one
 * that has not seen them all is elaborated again. */
#include "frontend/elaborate/lora.h"
#include "frontend/elaborate/named_sizes.h"
#include "frontend/stage/reader.h"
#include "frontend/syntax/source.h"
#include "frontend/syntax/units.h"
#include "ir/verify.h"

/* What a failed attempt counts as, so that the limit on work bounds their time too. Chosen, not tuned. */
enum { WORK_TO_FAIL = 256 << 10, WORK_TO_SUGGEST = 1024 /* a variable in place of a missing one */ };

typedef struct {
    lks_unit *unit;
    lks_definition *definition; /* or else */
    const lks_function *step;   /* or neither, for the settings of LoRA */
    lks_elaborator e;           /* as the last attempt left it */
    bool done;
} task;

typedef LKS_LIST(task) tasks;

static void elaborate(void *context) {
    task *t = context;
    lks_elaborator *e = &t->e;
    e->b = lks_new_graph(e->module);
    e->b.graph->is_early = true;
    e->b.where = t->step ? &t->step->where : t->definition ? &t->definition->where : NULL;
    e->frame = LKS_NEW(e->arena, lks_frame, 1);
    *e->frame = lks_new_frame(e, t->unit, t->step);
    if (t->step)
        lks_elaborate_step(e, t->step);
    else if (t->definition)
        lks_definition_value(e, t->unit, t->definition);
    else
        lks_set_up_lora(e, t->unit->lora);
}

static bool is_settled(const task *t, const lks_module *module) {
    return t->done && (t->e.params_seen < 0 || t->e.params_seen == lks_param_count(module));
}

static lks_status attempt(task *t, lks_module *module, lks_shared *shared, lks_error *err) {
    lks_arena *arena = module->arena;
    const bool training = t->e.training || t->e.takes_grads;
    t->e = lks_new_elaborator(module, shared);
    t->e.training = training;
    const lks_status status = lks_guard(arena, err, elaborate, t);
    t->done = status == LKS_OK;
    if (!t->done && !t->e.missed_variable && t->e.params_seen < 0) lks_raise_error(arena, err);
    if (!t->done) arena->work += WORK_TO_FAIL + (int64_t)WORK_TO_SUGGEST * module->variables.count;
    /* Only at its end does a step show that it trains. */
    if (t->done && t->e.takes_grads && !t->e.training && lks_lora_has_dropout(&t->e))
        return attempt(t, module, shared, err);
    return status;
}

static void run_tasks(const tasks *all, lks_module *module, lks_shared *shared) {
    lks_error *errors = LKS_NEW(module->arena, lks_error, 2); /* a round's first, and the rest */
    for (int known = -1; known != module->variables.count;) {
        known = module->variables.count;
        lks_status status = LKS_OK;
        for (int i = 0; i < all->count; i++) {
            if (is_settled(&all->items[i], module)) continue;
            const lks_status outcome = attempt(&all->items[i], module, shared, &errors[status != LKS_OK]);
            if (status == LKS_OK) status = outcome;
        }
        if (status != LKS_OK && known == module->variables.count) lks_raise_error(module->arena, &errors[0]);
    }
}

/* The first that has the line, so the model's own comes before an import's. */
static lks_unit *unit_for_lora(const lks_units *units) {
    for (int u = 0; u < units->count; u++)
        if (units->items[u]->lora) return units->items[u];
    return units->items[0];
}

static tasks list_tasks(lks_arena *arena, const lks_units *units, bool signatures_only) {
    tasks all = {0};
    if (!signatures_only) LKS_PUSH(arena, all, (task){.unit = unit_for_lora(units)});
    for (int u = 0; u < units->count && !signatures_only; u++) {
        lks_unit *unit = units->items[u];
        for (int i = 0; i < unit->definitions.count; i++)
            if (unit->definitions.items[i]->statement)
                LKS_PUSH(arena, all, (task){.unit = unit, .definition = unit->definitions.items[i]});
    }
    lks_unit *model = units->items[0];
    for (int i = 0; i < model->steps.count; i++)
        LKS_PUSH(arena, all, (task){.unit = model, .step = model->steps.items[i]});
    return all;
}

static lks_module *read_stage(lks_arena *arena, const lks_source *source, const lks_frontend_options *options) {
    lks_module *module = lks_read_stage(arena, source, options->replicas);
    if (options->exact && !module->exact)
        lks_raise_by(arena, LKS_MISUSE, lks_option_cause("exact"),
                     "needs a stage that was printed with it, and this one was not; print it again from its source");
    return module;
}

static lks_module *elaborate_source(lks_arena *arena, const lks_source *source, const lks_frontend_options *options) {
    const bool is_stage = lks_is_printed_stage(arena, source);
    if (is_stage && options->lora)
        lks_raise_by(arena, LKS_MISUSE, lks_option_cause("lora"), "needs the model's source, not a printed stage");
    if (is_stage) return read_stage(arena, source, options);
    lks_module *module = LKS_NEW(arena, lks_module, 1);
    *module = (lks_module){
        .arena = arena, .replicas = options->replicas > 0 ? options->replicas : 1, .exact = options->exact};
    lks_list_named_sizes(module, options);
    lks_shared shared = {
        .options = options, .variables.arena = arena, .builtins.arena = arena, .begun_at = arena->work};
    const lks_units units = lks_load_units(arena, source, options);
    module->default_batch = units.items[0]->default_batch;
    const tasks all = list_tasks(arena, &units, options->signatures_only);
    run_tasks(&all, module, &shared);
    if (shared.lora) lks_review_lora(&all.items[0].e);
    for (int i = 0; i < all.count; i++) {
        if (!all.items[i].step) continue;
        lks_verify_step(all.items[i].e.step);
        LKS_PUSH(arena, module->steps, all.items[i].e.step);
    }
    lks_review_training(module);
    return module;
}

lks_module *lks_read_module(lks_arena *arena, const char *path, const char *bytes, size_t length,
                            const lks_frontend_options *options) {
    return elaborate_source(arena, lks_decode_source(arena, path, bytes, length, options->encodings), options);
}

lks_module *lks_read_archived_module(lks_arena *arena, const char *path, const lks_frontend_options *options) {
    return elaborate_source(arena, lks_read_source(arena, path, options, NULL), options);
}
