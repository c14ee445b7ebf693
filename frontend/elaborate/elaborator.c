#include "frontend/elaborate/elaborator.h"

/* The bytes of the arena's work that an effort of 1 counts as. Chosen, not tuned, as are the efforts. */
enum { WORK_PER_EFFORT = 48 };

lks_elaborator lks_new_elaborator(lks_module *module, lks_shared *shared) {
    lks_arena *arena = module->arena;
    return (lks_elaborator){.arena = arena,
                            .module = module,
                            .shared = shared,
                            .last_store = -1,
                            .param_name = "",
                            .unnamed_calls.arena = arena,
                            .constants.arena = arena,
                            .untyped.arena = arena,
                            .quantities.arena = arena,
                            .adapted.arena = arena,
                            .params_seen = -1};
}

void lks_reject(lks_elaborator *e, const char *format, ...) {
    lks_text message = {.arena = e->arena};
    if (e->frame && e->frame->title && e->frame->unit->source->built_in) lks_append(&message, "%s: ", e->frame->title);
    va_list args;
    va_start(args, format);
    lks_append_list(&message, format, args);
    va_end(args);
    lks_raise_at(e->arena, e->b.where, "%s", message.chars);
}

void lks_spend(lks_elaborator *e, int64_t effort) {
    const int64_t step_end = e->b.graph->begun_at + LKS_MAX_WORK, model_end = e->shared->begun_at + LKS_MAX_MODEL_WORK;
    if (effort > ((step_end < model_end ? step_end : model_end) - e->arena->work) / WORK_PER_EFFORT)
        lks_reject(e,
                   "the program is too large once its calls are inlined and its lists unrolled; use `for t in a..b`, "
                   "which is not unrolled");
    e->arena->work += effort * WORK_PER_EFFORT;
}

void lks_descend(lks_elaborator *e) {
    lks_spend(e, 1);
    if (++e->depth > LKS_MAX_DEPTH)
        lks_reject(e, "expressions and calls are nested too deeply here; give the parts names");
}

const lks_location *lks_locate(lks_elaborator *e, const lks_location *place) {
    e->b.where = place;
    if (!e->frame->call) return place;
    lks_location *inlined = lks_duplicate(e->arena, place, 1, sizeof *place);
    inlined->function = e->frame->title;
    inlined->caller = e->frame->call;
    inlined->layer = e->frame->layer;
    e->b.where = inlined;
    return inlined;
}

lks_frame lks_new_frame(lks_elaborator *e, lks_unit *unit, const lks_function *function) {
    lks_spend(e, 16);
    return (lks_frame){.id = ++e->frame_count,
                       .unit = unit,
                       .function = function,
                       .named = true,
                       .scope = unit->prefix,
                       .by_name.arena = e->arena};
}
