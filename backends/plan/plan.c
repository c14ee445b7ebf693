#include "backends/plan/plan.h"

#include "ir/sizes.h"

#include <inttypes.h>

lks_plan *lks_make_plan(lks_arena *arena, const lks_graph *graph, const lks_plan_options *options) {
    lks_plan *plan = LKS_NEW(arena, lks_plan, 1);
    plan->arena = arena;
    plan->options = *options;
    plan->replicas = options->replicas;
    plan->all_replicas = graph->module->replicas;
    plan->exact = graph->module->exact;
    plan->capacity = (lks_sizes){.of = {[LKS_BATCH] = options->capacity,
                                        [LKS_LOCAL_BATCH] = lks_row_count(options->capacity, plan->all_replicas, 0),
                                        [LKS_TRIPS] = options->trips}};
    plan->capacity = lks_with_named(plan->capacity, &options->named);
    lks_check_sizes(arena, graph, &plan->capacity);
    lks_flatten(plan, graph);
    lks_coalesce(plan);
    lks_place_slots(plan);
    lks_insert_awaits(plan);
    lks_settle_parallel_loops(plan);
    lks_find_small_loops(plan);
    lks_insert_barriers(plan);
    lks_describe_launches(plan);
    lks_find_codes(plan);
    for (int i = 0; i < plan->instructions.count; i++) {
        lks_instruction *at = &plan->instructions.items[i];
        at->first_argument = plan->argument_count;
        plan->argument_count += at->operands.count;
    }
    return plan;
}

static void print_range(lks_text *text, const lks_live_range *range) {
    static const char *const spaces[] = {"trip", "private",  "shared", "thread",
                                         "feed", "variable", "output", "constant"};
    const lks_slot *slot = range->slot->whole ? range->slot->whole : range->slot;
    lks_append(text, " %s@%s%s", lks_type_text(text->arena, &range->type), range->slot->whole ? "own " : "",
               spaces[slot->space]);
    lks_append(text, ":%" PRId64, slot->offset + slot->index);
}

void lks_print_plan(lks_text *text, const lks_plan *plan, bool places) {
    static const char *const actions[] = {"launch", "copy",  "clear", "sort",  "convolve", "attend", "exchange",
                                          "add",    "await", "for",   "while", "if",       "else",   "end"};
    _Static_assert(LKS_COUNT(actions) == LKS_DO_END + 1, "each action needs a word");
    lks_append(text, "step%s\n", plan->options.profile ? ", profiled" : "");
    for (int i = 0; i < plan->instructions.count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        if (at->wait) lks_append(text, "  wait for the %s\n", at->wait == LKS_WAIT_GROUP ? "group" : "device");
        lks_append(text, "  %s", actions[at->action]);
        if (at->action == LKS_DO_LAUNCH) lks_append(text, " kernel %d", at->code);
        if (at->schedule && at->schedule->stealable) lks_append(text, ", stealable,");
        if (at->action == LKS_DO_FOR && at->node->attrs.step) lks_append(text, " by %" PRId64, at->node->attrs.step);
        if (at->parallel)
            lks_append(text, ", in parallel on %d of the %s,", at->threads.count,
                       at->threads.whole_group ? "group" : "device");
        if (at->alone) lks_append(text, at->inlined ? ", inlined," : ", on one thread,");
        if (at->inlined && at->kernel && !places) lks_append(text, "\n%s", plan->codes.items[at->code].text);
        if (!places) lks_append(text, " with %d", at->operands.count);
        for (int k = 0; k < at->operands.count && (places || at->inlined); k++) {
            print_range(text, at->operands.items[k]);
            if (k + 1 == at->written) lks_append(text, " <-");
        }
        lks_append(text, "\n");
    }
}
