#include "compiler/assembly.h"

#include "backends/cuda/program.h"
#include "compiler/cpu_code.h"
#include "compiler/cuda_code.h"
#include "compiler/driver.h"
#include "compiler/layers.h"
#include "ir/print.h"
#include "ir/sizes.h"
#include "passes/analysis/flops.h"
#include "passes/memory/prologue.h"
#include "support/thread.h"

#include <xxhash.h>

/* NVRTC takes one source on a core, so a step is cut into several. Chosen, not tuned. */
enum { KERNELS_PER_SOURCE = 20 };

static lks_result result_of(const lks_step *source, const lks_step *whole, const lks_step *lowered, int output) {
    const lks_type *type = &lowered->graph->body->yields.items[output]->type;
    const int axis = lks_find_axis(type, LKS_BATCH);
    const bool by_rows =
        whole->graph->body->yields.items[output]->placement == LKS_SHARDED && axis >= 0 && type->dims[axis].offset == 0;
    return (lks_result){.type = *type,
                        .stacked = type->rank > source->graph->body->yields.items[output]->type.rank,
                        .row_axis = by_rows ? axis : -1};
}

static uint64_t fingerprint_of(const lks_step *lowered) {
    lks_text printed = {.arena = lowered->graph->module->arena};
    lks_print_stage(&printed, lowered->graph->module, (lks_step *const *)&lowered, 1);
    return XXH3_64bits(printed.chars, printed.length);
}

lks_executable lks_begin_executable(const lks_step *source, const lks_step *whole, const lks_step *lowered,
                                    const lks_compile_options *options, const lks_target *target) {
    const lks_module *module = lowered->graph->module;
    const lks_block *body = lowered->graph->body;
    const lks_sizes sizes = lks_with_named(lks_batch_sizes(options->capacity), &options->named);
    lks_executable made = {.signature = lks_signature_of(source),
                           .variable_count = module->variables.count,
                           .capacity = options->capacity,
                           .trips = options->trips,
                           .named = options->named,
                           .fingerprint = target->has_workers ? fingerprint_of(lowered) : 0,
                           .flops = lks_count_flops(whole->graph, &sizes),
                           .interpreter_bytes = lks_widest_op_bytes(whole->graph->body, &sizes)};
    for (int i = 0; i < lowered->outputs.count; i++)
        LKS_PUSH(module->arena, made.results, result_of(source, whole, lowered, i));
    for (int i = 0; i < lowered->checks.count; i++)
        LKS_PUSH(module->arena, made.checks, lks_check_of(lowered->checks.items[i]));
    for (int i = 0; i < body->nodes.count; i++) {
        const lks_node *node = body->nodes.items[i];
        if (lks_ops[node->op].op_class != LKS_CLASS_VARIABLE) continue;
        LKS_PUSH(module->arena, made.uses,
                 (lks_variable_use){node->attrs.index, node->op == LKS_OP_STORE,
                                    .bytes = lks_byte_count(&module->variables.items[node->attrs.index].type, NULL)});
    }
    lks_list_layers(&made, source, whole);
    return made;
}

/* The spans of a sparse input point into the entries that came with them, so another worker's are of no use. */
static bool takes_whole_sparse_batch(const lks_block *block) {
    for (int i = 0; i < block->nodes.count; i++) {
        const lks_node *node = block->nodes.items[i];
        for (int k = 0; k < node->block_count; k++)
            if (takes_whole_sparse_batch(node->blocks[k])) return true;
        for (int k = 0; k < node->operand_count && lks_ops[node->op].op_class == LKS_CLASS_SPARSE; k++)
            if (node->operands[k]->type.dtype == LKS_I64 && lks_find_axis(&node->operands[k]->type, LKS_BATCH) >= 0)
                return true;
    }
    return false;
}

lks_plan *lks_plan_for(const lks_step *fused, const lks_request *request, const lks_group_target *group) {
    const lks_module *module = fused->graph->module;
    /* The driver may have made replicas of a lone device's threads. */
    const int replicas = request->target->distributed ? group->replicas : module->replicas;
    const lks_plan_options options = {.kind = group->kind,
                                      .cpu = group->cpu,
                                      .capacity = request->options.capacity,
                                      .trips = request->options.trips,
                                      .named = request->options.named,
                                      .replicas = replicas,
                                      .lone_rank = request->target->lone_rank,
                                      .threads = group->threads * group->replicas / replicas,
                                      .profile = request->options.profile,
                                      .own_rows = request->target->has_workers &&
                                                  !takes_whole_sparse_batch(fused->graph->body)};
    return lks_make_plan(module->arena, fused->graph, &options);
}

typedef struct {
    lks_executable *executable;
    const lks_request *request;
    lks_split_step parts;
    const lks_step *fused; /* one of those */
    lks_map objects;       /* by their bytes: programs for similar groups share most */
    const lks_group_target *group;
    const lks_plan *plan;
    const lks_cuda_program *cuda; /* NULL for a CPU */
    lks_build build;
} generation;

lks_cuda_options lks_cuda_options_for(const lks_request *request, const lks_group_target *group) {
    return (lks_cuda_options){.library_products = group->library_products,
                              .library_attention = request->target->library_convolutions,
                              .capability = group->capability,
                              .share_launches = request->options.mode != LKS_MODE_UNFUSED && !request->options.profile};
}

static lks_build gpu_build(generation *g) {
    lks_cuda_options options = lks_cuda_options_for(g->request, g->group);
    options.kernels_per_source = KERNELS_PER_SOURCE;
    g->cuda = lks_make_cuda_program(g->plan, &options);
    bool steers = false;
    for (int i = 0; i < g->plan->instructions.count; i++) steers |= g->plan->instructions.items[i].action >= LKS_DO_FOR;
    const int sources = g->cuda->sources.count, count = sources + (steers ? 2 : 0);
    const char **texts = LKS_NEW(g->plan->arena, const char *, count);
    for (int i = 0; i < count; i++)
        texts[i] = i < sources ? g->cuda->sources.items[i].text : lks_steering_source(i > sources);
    return (lks_build){.texts = texts, .count = count, .blobs = LKS_NEW(g->plan->arena, lks_blob, count)};
}

static void plan(void *context) {
    generation *g = context;
    g->plan = lks_plan_for(g->fused, g->request, g->group);
    g->build = g->group->kind == LKS_DEVICE_GPU ? gpu_build(g) : lks_build_for(g->plan, NULL);
}

static const lks_code_object *object_of(generation *g, int number) {
    const lks_blob *blob = &g->build.blobs[number];
    lks_code_object *object = lks_map_get(&g->objects, blob->bytes, blob->size);
    if (object) return object;
    object = LKS_NEW(g->plan->arena, lks_code_object, 1);
    object->bytes = lks_duplicate(g->plan->arena, blob->bytes, blob->size + 1, 1);
    object->size = blob->size;
    if (g->cuda && number < g->cuda->sources.count) {
        object->first_kernel = g->cuda->sources.items[number].first;
        object->end_kernel = g->cuda->sources.items[number].end;
    }
    lks_map_put(&g->objects, blob->bytes, blob->size, object);
    return object;
}

static void add_program(void *context) {
    generation *g = context;
    lks_arena *arena = g->plan->arena;
    lks_device_program program = g->cuda ? lks_export_cuda_program(g->cuda) : lks_export_plan(g->plan);
    program.group = lks_group_text(arena, g->group);
    for (int i = 0; i < g->build.count; i++) LKS_PUSH(arena, program.objects, object_of(g, i));
    if (g->fused == g->parts.body)
        LKS_PUSH(arena, g->executable->programs, program);
    else
        LKS_PUSH(arena, g->executable->prologues, program);
}

static lks_status generate(generation *g, const char *cache, lks_error *err) {
    lks_arena *arena = g->fused->graph->module->arena;
    const lks_nvrtc_product product = g->request->options.cubins_only ? LKS_NVRTC_CUBIN : LKS_NVRTC_MODULE;
    LKS_TRY(lks_guard_sheltered(arena, err, plan, g));
    g->build.cache = cache;
    LKS_TRY(g->cuda ? lks_compile_cuda(g->group->capability, g->plan->exact, product, &g->build, err)
                    : lks_compile_plan(g->plan, LKS_CODE_OBJECT, &g->build, err));
    return lks_guard(arena, err, add_program, g);
}

static void split(void *context) {
    generation *g = context;
    lks_executable *executable = g->executable;
    const lks_pass_options options = lks_pass_options_for(g->request);
    g->parts = lks_split_off_prologue(g->fused, &options);
    if (!g->parts.prologue) return;
    const lks_graph *prologue = g->parts.prologue->graph;
    lks_arena *arena = prologue->module->arena;
    bool *loaded = LKS_NEW(arena, bool, executable->variable_count);
    for (int i = 0; i < prologue->body->nodes.count; i++) {
        const lks_node *node = prologue->body->nodes.items[i];
        if (node->op == LKS_OP_LOAD) loaded[node->attrs.index] = true;
        if (node->op == LKS_OP_STORE)
            LKS_PUSH(arena, executable->kept_bytes, lks_byte_count(&node->operands[0]->type, NULL));
    }
    for (int i = 0; i < executable->uses.count; i++)
        executable->uses.items[i].in_prologue = loaded[executable->uses.items[i].index];
}

lks_status lks_add_programs(lks_executable *executable, const lks_step *fused, const lks_request *request,
                            const char *cache, bool *cached, lks_error *err) {
    lks_arena *arena = fused->graph->module->arena;
    generation all = {executable, request, .fused = fused, .objects.arena = arena};
    LKS_TRY(lks_guard_sheltered(arena, err, split, &all));
    const lks_step *const parts[] = {all.parts.body, all.parts.prologue};
    *cached = true;
    for (int k = 0; k < LKS_COUNT(parts) && parts[k]; k++) {
        for (int i = 0; i < request->target->groups.count; i++) {
            generation g = all;
            g.fused = parts[k];
            g.group = &request->target->groups.items[i];
            const lks_status status = generate(&g, cache, err);
            lks_free_blobs(&g.build);
            LKS_TRY(status);
            *cached &= g.build.all_cached;
            all.objects = g.objects;
        }
    }
    return LKS_OK;
}
