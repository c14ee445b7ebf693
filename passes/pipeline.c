/* The passes in their order, and what runs, verifies, skips and stops them. */
#include "passes/pipeline.h"

#include "ir/copy.h"
#include "ir/effects.h"
#include "ir/verify.h"
#include "passes/analysis/placement.h"

#include <stdio.h>
#include <string.h>

/* Each pass leaves a dead graph behind, and freeing those takes a copy of the live one. Chosen, not tuned. */
enum { KEPT_GRAPHS = 3 };

typedef struct {
    const char *name;
    lks_pass_fn *run; /* NULL for `defer_checks`, which changes the step as well as its graph */
    lks_stage goal;   /* it runs on the way to this stage */
    lks_stage obeys;  /* its result is verified by the rules of this one */
    const char *need; /* why no step can do without it; NULL if it only optimizes */
    bool prunes;      /* it drops what nothing needs, checks and loops too */
    bool never_exact; /* exact mode does without it */
    bool rounds;      /* it comes after `fix_orders`, and yet is a part of what an exact result is */
} pass;

#define PASS(id, on_way_to, verified_as, ...) \
    {#id, lks_pass_##id, LKS_STAGE_##on_way_to, .obeys = LKS_STAGE_##verified_as, __VA_ARGS__}

static const pass pipeline[] = {
    /* First, so that its errors speak of the ops that were written. */
    PASS(check_placement, IR, SOURCE, .need = "it refuses steps whose replicas would drift apart or deadlock"),
    /* Before any pass copies the graph, since only the front end's knows where the calls are. */
    PASS(outline, IR, SOURCE),
    /* As soon as the graph may be copied. */
    PASS(unflatten, IR, SOURCE, .need = "no later pass knows a product of two sizes"),
    /* The passes after it may then treat a variable as any other value. */
    PASS(variables, IR, SOURCE, .need = "the later passes need one load and one store for each variable"),
    /* Before the derivatives, so that the backward pass has none of those transposes either. */
    PASS(sink_transposes, IR, SOURCE),
    /* Before the derivatives, so that the backward pass inherits its types. */
    PASS(precision, IR, SOURCE, .need = "it applies the precision that was asked for"),
    /* Before the derivatives, as the gradients of the ops that it adds are the collectives. */
    PASS(vary, IR, SOURCE, .need = "the gradients of per-replica values would be wrong"),
    /* On the one-device program, so that a gradient can't depend on the number of replicas. */
    PASS(differentiate, IR, IR, .need = "no device can run `grad` or `jvp`"),
    /* The next pass must not refuse a gradient that nothing uses. */
    PASS(remove_dead, IR, IR, .need = "a check that nothing uses could fail the call", .prunes = true),
    /* Before `simplify`, so that optimizing never decides whether a step is refused. */
    PASS(check_gradients, IR, IR, .need = "it refuses gradients whose collectives could deadlock"),
    /* Once the backward pass's uses are known, and before optimizing changes any. */
    PASS(excess_precision, IR, IR, .need = "it is a part of the precision that was asked for"),
    /* Before `replicate`, which would else gather and all-reduce each duplicate. */
    PASS(simplify, IR, IR, .prunes = true),

    /* After the derivatives, which are such products too, and while the batch is whole. */
    PASS(one_hot_products, REPLICATED, IR, .prunes = true),
    /* While its slices still follow a sort directly, with no gather or deferred check between. */
    PASS(partial_sorts, REPLICATED, IR),
    /* While a sum over the batch is still one op. */
    PASS(widen_sums, REPLICATED, IR, .need = "each replica would round its part of a half sum"),
    /* These two before `fix_orders`, which settles the order of the sums that they add. */
    PASS(settle_sparse, REPLICATED, IR, .prunes = true),
    PASS(settle_bulk, REPLICATED, IR),
    /* In exact mode, the last pass whose graph is the same on any devices: see passes/exact/orders.h. */
    PASS(fix_orders, REPLICATED, IR, .need = "an exact sum would have no order", .prunes = true),
    /* Every later pass works on one replica's shapes. */
    PASS(replicate, REPLICATED, REPLICATED, .need = "it shares the batch out among the replicas"),
    /* Moves each `local` toward its source, so that no replica makes all the rows. */
    PASS(simplify, REPLICATED, REPLICATED, .prunes = true),
    /* After `simplify` has dropped the collectives that are dead or repeated. Exact mode has yet to make most. */
    PASS(combine, REPLICATED, REPLICATED, .never_exact = true),
    /* Before `defer_checks`, which makes a `while` watch for cancellation. */
    PASS(chunk_loops, REPLICATED, REPLICATED),

    /* After the derivatives, which would keep what a branch computes, and `replicate`, so that each replica decides. */
    PASS(skip_guards, FUSED, REPLICATED),
    /* After the derivatives, as it hands the gradient more than the result, and once the views of q, k and v are final.
     */
    PASS(tile_attention, FUSED, REPLICATED, .prunes = true),
    /* Once a composite has one replica's shapes, and before the passes that optimize what this inlines. */
    PASS(inline_composites, FUSED, REPLICATED, .need = "the target has no kernel for them", .prunes = true),
    /* Early too, as it adds gathers and selects. */
    {"defer_checks", NULL, LKS_STAGE_FUSED, LKS_STAGE_REPLICATED, "a GPU or a worker can't stop half way",
     .prunes = true},
    /* Before `gather`, which can then take a gradient's factors from the rows that are gathered already. */
    PASS(share_products, FUSED, REPLICATED),
    /* Before `filters_first`, which would make one product of it, and only for CPUs. */
    PASS(sum_rows, FUSED, REPLICATED, .need = "it is a part of exact mode's order", .prunes = true),
    /* Before `gather`, while the sum of the replicas' gradients is one op. */
    PASS(filters_first, FUSED, REPLICATED),
    /* Before `expand`, while a gradient is still the one product or scatter that it looks for. */
    PASS(gather, FUSED, REPLICATED, .need = "replicas that share memory have no all-reduce"),
    /* Before `expand`, which makes the direct form that it falls back on. */
    PASS(winograd, FUSED, REPLICATED, .prunes = true, .rounds = true),
    /* After `gather` has brought every replica's ids together, and `defer_checks` has made the stores conditional. */
    PASS(sparse_updates, FUSED, REPLICATED, .prunes = true),
    /* While a product of half types is one op. */
    PASS(align_products, FUSED, REPLICATED),
    /* After `replicate`, which knows convolutions and norms as whole ops. */
    PASS(expand, FUSED, REPLICATED, .need = "convolutions and norms have no kernel form"),
    /* After `expand`, which has made the half scatters f32. */
    PASS(widen_scatters, FUSED, REPLICATED, .need = "the error of a long scatter would grow with its length"),
    /* After `expand`, which has made a product of each convolution. */
    PASS(split_results, FUSED, REPLICATED),
    /* Merges the views and casts that those leave. */
    PASS(simplify, FUSED, REPLICATED, .prunes = true),
    /* It has nothing to do, unless that `simplify` was skipped. */
    PASS(remove_dead, FUSED, REPLICATED, .need = "no kernel can be made of dead ops", .prunes = true),
    /* These two after the last `simplify`, which would hoist out of their loops what they are to compute again. */
    PASS(slice_bulk, FUSED, REPLICATED),
    PASS(block_rows, FUSED, REPLICATED), /* second, as it would take attention's scores too */
    /* After the last `simplify` too, as it guards against what that takes for granted: that mirrored values agree. */
    PASS(follow_first, FUSED, REPLICATED, .need = "devices of different kinds would drift apart"),
    /* Again, since `gather` takes collectives apart, and it and others add some. */
    PASS(combine, FUSED, REPLICATED),
    /* These two cut up what `combine` has merged: between device groups, and within one. */
    PASS(bucket, FUSED, REPLICATED),
    PASS(update_early, FUSED, REPLICATED),
    /* After `combine`, so that a loop's gathers count as one. */
    PASS(pair_trips, FUSED, REPLICATED),
    /* Once the products and their loops are final, and no `simplify` can undo its transposes. */
    PASS(pack_weights, FUSED, REPLICATED),
    /* These two when no `simplify` can undo their casts and transposes either. */
    PASS(widen_products, FUSED, REPLICATED),
    PASS(turn_filters, FUSED, REPLICATED, .need = "cuDNN takes filters in no other layout"),
    /* After every pass that looks for a pattern of ops, as this puts others between them. */
    PASS(settle_nans, FUSED, REPLICATED, .need = "an exact NaN would have the bits of the device that made it"),
    /* Before `fuse`, which copies ops. */
    PASS(allow_estimates, FUSED, REPLICATED),
    /* When the ops and their order are final. */
    PASS(fuse, FUSED, FUSED, .need = "code is made only for fusions"),
    /* It works on kernels, as only those show what goes through memory. */
    PASS(slice_rows, FUSED, FUSED),
};

static const pass *const pipeline_end = pipeline + LKS_COUNT(pipeline);

/* As "fuse", or as "simplify.2" for a pass that runs several times. */
typedef struct {
    char text[32];
} full_name;

static full_name name_of(const pass *p) {
    int ordinal = 0, total = 0;
    for (const pass *other = pipeline; other < pipeline_end; other++) {
        total += strcmp(other->name, p->name) == 0;
        if (other == p) ordinal = total;
    }
    full_name name;
    snprintf(name.text, sizeof name.text, total > 1 ? "%s.%d" : "%s", p->name, ordinal);
    return name;
}

static bool is_called(const pass *p, const char *name) {
    return strcmp(p->name, name) == 0 || strcmp(name_of(p).text, name) == 0;
}

lks_names lks_pass_names(void) {
    lks_names names = {0};
    for (const pass *p = pipeline; p < pipeline_end; p++) lks_names_add(&names, name_of(p).text);
    return names;
}

static const pass *last_called(const char *name) {
    for (const pass *p = pipeline_end; name && p > pipeline; p--)
        if (is_called(p - 1, name)) return p - 1;
    return NULL;
}

static lks_status refuse_name(const char *name, lks_error *err) {
    const lks_names names = lks_pass_names();
    return lks_fail(err, LKS_MISUSE, "there is no pass '%s'; the passes are: %s", name, names.text);
}

lks_status lks_stage_of_pass(const char *name, lks_stage *stage, lks_error *err) {
    const pass *p = last_called(name);
    if (!p) return refuse_name(name, err);
    *stage = p->goal;
    return LKS_OK;
}

lks_status lks_check_skippable(const char *name, lks_error *err) {
    if (!last_called(name)) return refuse_name(name, err);
    for (const pass *p = pipeline; p < pipeline_end; p++)
        if (p->need && is_called(p, name))
            return lks_fail(err, LKS_MISUSE, "the pass '%s' can't be skipped: %s", name_of(p).text, p->need);
    return LKS_OK;
}

bool lks_pass_changes_exact_bits(const char *name) {
    for (const pass *p = pipeline; p < pipeline_end; p++)
        if (is_called(p, name) && (p->obeys < LKS_STAGE_REPLICATED || p->rounds)) return true;
    return false;
}

static bool is_skipped(const pass *p, const lks_pass_options *options) {
    if (p->need) return false;
    for (const char *const *name = options->skipped; name && *name; name++)
        if (is_called(p, *name)) return true;
    return !options->optimize;
}

typedef struct {
    lks_step *step;
    const pass *current, *end;
    const lks_pass_options *options;
    lks_effects effects;    /* of the last graph that was verified */
    lks_arena lasting, old; /* what is older than the passes or must outlive them, and what is about to go */
} pipeline_run;

static void verify(void *context) {
    pipeline_run *run = context;
    const lks_step *step = run->step;
    lks_verify_step(step);
    const lks_effects effects = lks_find_effects(step->graph);
    lks_verify_effects(&run->effects, &effects, run->current->prunes);
    run->effects = effects;
    if (step->stage >= LKS_STAGE_REPLICATED) lks_check_placements(step->graph, step->stage);
}

static void run_pass(pipeline_run *run) {
    const pass *p = run->current;
    lks_step *step = run->step;
    const lks_graph *before = step->graph;
    lks_pass_options options = *run->options;
    options.keeps_bits = before->module->exact && p->obeys >= LKS_STAGE_REPLICATED;
    if (before->module->exact) /* libraries and communicators add up in orders of their own */
        options.target.library_products = options.target.library_convolutions = options.target.sums = false;
    if (p->run)
        step->graph = p->run(before, &options);
    else
        lks_defer_checks(step, &options);
    if (step->graph == before && p->obeys == step->stage) return;
    step->stage = p->obeys;
    lks_arena *arena = step->graph->module->arena;
    lks_error err;
    const lks_status status = lks_guard(arena, &err, verify, run);
    if (status == LKS_NO_MEMORY) lks_raise_error(arena, &err);
    if (status != LKS_OK)
        lks_raise(arena, LKS_INTERNAL, "a bug in Lockstep: the %s pass broke step %s:\n%s", name_of(p).text, step->name,
                  err.message);
}

/* The arena holds only what the passes have made, and of that only the last graph is still needed. */
static void drop_old_graphs(pipeline_run *run) {
    run->old = lks_take_memory(run->step->graph->module->arena);
    run->step->graph = lks_copy_graph(run->step->graph);
    lks_arena_release(&run->old);
}

static void run_all(void *context) {
    pipeline_run *run = context;
    int made = 0;
    for (run->effects = lks_find_effects(run->step->graph); run->current < run->end; run->current++) {
        const lks_graph *before = run->step->graph;
        if (is_skipped(run->current, run->options) || (run->current->never_exact && before->module->exact)) continue;
        run_pass(run);
        if (run->step->graph == before) continue;
        /* The step's deferred checks are nodes of the graph before. */
        if (!run->current->run) lks_give_memory(&run->lasting, before->module->arena);
        if (++made % KEPT_GRAPHS != 0) continue;
        drop_old_graphs(run);
        run->effects = lks_find_effects(run->step->graph);
    }
    if (made % KEPT_GRAPHS != 0) drop_old_graphs(run);
}

static const pass *first_after(lks_stage stage) {
    const pass *p = pipeline;
    while (p < pipeline_end && p->goal <= stage) p++;
    return p;
}

lks_step *lks_run_passes(const lks_step *step, lks_stage stage, const lks_pass_options *options) {
    lks_arena *arena = step->graph->module->arena;
    lks_step *result = lks_duplicate(arena, step, 1, sizeof *step);
    /* A printed stage may have been edited, and then it is at fault, not the first pass. */
    lks_verify_step(step);
    if (step->stage > LKS_STAGE_SOURCE) lks_check_placements(step->graph, step->stage);
    if (step->stage == LKS_STAGE_FUSED && stage == LKS_STAGE_FUSED &&
        (options->target.distributed || lks_holds_declined_composite(step->graph, options)))
        lks_dissolve_fusions(result);
    pipeline_run run = {result, first_after(result->stage), first_after(stage), .options = options};
    const pass *last = last_called(options->last_pass);
    if (last && last < run.current)
        lks_raise(arena, LKS_INVALID, "step %s is past the pass '%s' already: dump that from the model's source",
                  step->name, options->last_pass);
    if (last && last < run.end) run.end = last + 1;
    run.lasting = lks_take_memory(arena);
    lks_error err;
    const lks_status status = lks_guard(arena, &err, run_all, &run);
    lks_give_memory(arena, &run.lasting);
    lks_arena_release(&run.old);
    if (status != LKS_OK) lks_raise_error(arena, &err);
    lks_infer_placements(result->graph, result->stage);
    return result;
}
