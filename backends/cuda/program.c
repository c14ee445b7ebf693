#include "backends/cuda/program.h"

#include "backends/cuda/attention.h"
#include "backends/cuda/sort.h"
#include "backends/cuda/sources.h"

#include <string.h>

#define CALLABLE(name) " FUNCTION(" #name ")"
static const char prelude[] = LKS_CUDA_PRELUDE LKS_FUNCTIONS(CALLABLE) "\n";
#define PORTABLY_CALLABLE(name) " using portable::lks_" #name "; FUNCTION(lks_" #name ")"
static const char portable_math[] = "#define LOCAL INLINE\n#define PUBLIC INLINE\nnamespace portable {\n" LKS_CUDA_MATH
                                    "}" LKS_PORTABLE_FUNCTIONS(PORTABLY_CALLABLE) "\n";

/* What a source gets once a kernel has that word. Each may use the words of those before it. */
static const struct {
    const char *word, *text;
} supplements[] = {
    {"call_lks_", portable_math},
    {"multiply_add<", LKS_CUDA_TENSOR_CORES},
    {"multiply_tiles<", LKS_CUDA_TENSOR_PRODUCT},
    {"scanning::", LKS_CUDA_SCAN},
    {"sorting::", LKS_CUDA_SORT},
    {"scattering::", LKS_CUDA_SCATTER},
    {"halves::", LKS_CUDA_HALVES},
    {"attention::", LKS_CUDA_ATTENTION},
    {"estimate::", LKS_CUDA_ESTIMATES},
};

typedef struct {
    const lks_cuda_options *options;
    lks_cuda_program *program;
    lks_arena *arena;
    lks_cuda_parts *parts; /* by instruction */
    lks_map kernels;       /* by definition */
    lks_text source;
    int source_first;
    int awaited, awaited_large; /* the last exchanges that the tasks so far wait for, or -1 */
} assembler;

const char *lks_steering_source(bool in_graph) {
    return in_graph ? "#define IN_GRAPH\n" LKS_CUDA_STEER : LKS_CUDA_STEER;
}

static bool is_aligned(const lks_slot *slot) {
    return !slot->whole || (slot->row_stride | slot->replica_stride) % LKS_ACCESS_BYTES == 0;
}

static lks_cuda_parts write_kernel(const assembler *a, const lks_instruction *at, lks_cuda_task *task) {
    bool *aligned = LKS_NEW(a->arena, bool, at->operands.count);
    for (int i = 0; i < at->operands.count; i++) aligned[i] = is_aligned(at->operands.items[i]->slot);
    if (at->kernel->check) lks_raise(a->arena, LKS_INTERNAL, "a bug in Lockstep: a check reached the GPU");
    lks_cuda_writer w = lks_cuda_begin(a->arena, at->kernel, aligned);
    w.capability = a->options->capability;
    if (a->options->library_products) task->gemm = lks_find_gemm(&w);
    if (!task->gemm && !lks_cuda_product(&w) && !lks_cuda_scatter(&w) && !lks_cuda_scan(&w) && !lks_cuda_transpose(&w))
        lks_cuda_loops(&w);
    return w.parts;
}

static void end_source(assembler *a) {
    lks_cuda_program *program = a->program;
    if (a->source.length > 0)
        LKS_PUSH(a->arena, program->sources,
                 (lks_cuda_source){a->source.chars, a->source_first, program->kernel_count});
    a->source = (lks_text){.arena = a->arena};
    a->source_first = program->kernel_count;
}

static void supplement(assembler *a, const char *user, int count) {
    for (int i = 0; i < count; i++) {
        if (!strstr(user, supplements[i].word) || strstr(a->source.chars, supplements[i].text)) continue;
        supplement(a, supplements[i].text, i);
        lks_append(&a->source, "%s", supplements[i].text);
    }
}

/* The definition has "@" for the kernel's number. */
static int kernel_for(assembler *a, const lks_text *definition) {
    int *number = lks_map_get(&a->kernels, definition->chars, definition->length);
    if (number) return *number;
    number = lks_duplicate(a->arena, &a->program->kernel_count, 1, sizeof(int));
    lks_map_put(&a->kernels, definition->chars, definition->length, number);
    if (a->source.length == 0) lks_append(&a->source, "%s", prelude);
    supplement(a, definition->chars, LKS_COUNT(supplements));
    const char *rest = definition->chars;
    for (const char *mark = NULL; (mark = strchr(rest, '@')); rest = mark + 1)
        lks_append(&a->source, "%.*s%d", (int)(mark - rest), rest, *number);
    lks_append(&a->source, "%s", rest);
    if (++a->program->kernel_count - a->source_first == a->options->kernels_per_source) end_source(a);
    return *number;
}

/* One kernel for part `position` of several instructions, each on blocks of its own. */
static lks_cuda_launch define_launch(assembler *a, int first, int position) {
    const lks_cuda_task *task = &a->program->tasks[first];
    const lks_instruction *all = a->program->plan->instructions.items;
    lks_text definition = {.arena = a->arena}, calls = {.arena = a->arena};
    lks_map functions = {.arena = a->arena};
    int blocks = 0;
    for (int i = first; i < first + task->instructions; i++) {
        const lks_cuda_part *part = &a->parts[i].list.items[position];
        const char *name = lks_map_get(&functions, part->body, strlen(part->body));
        if (!name) {
            name = lks_format(a->arena, "part_@_%d", (int)functions.count);
            lks_map_put(&functions, part->body, strlen(part->body), (void *)name);
            lks_append(&definition,
                       "\nINLINE void %s(const Call &call, void *const *b, u32 block, u32 blocks) {\n%s}\n", name,
                       part->body);
        }
        if (task->instructions == 1)
            lks_append(&calls, "  %s(a.call, a.buffers, blockIdx.x, gridDim.x);\n", name);
        else
            lks_append(&calls, "  if (blockIdx.x < %d) return %s(a.call, a.buffers + %d, blockIdx.x - %d, %d);\n",
                       blocks + part->blocks, name, all[i].first_argument - all[first].first_argument, blocks,
                       part->blocks);
        blocks += part->blocks;
    }
    const lks_cuda_block block = a->parts[first].list.items[position].block;
    const int threads = block.threads ? block.threads : LKS_BLOCK_THREADS;
    lks_append(
        &definition,
        "\nextern \"C\" __global__ void __launch_bounds__(%d%s) kernel_@(const __grid_constant__ Arguments<%d> a) "
        "{\n%s}\n",
        threads, block.resident ? lks_format(a->arena, ", %d", block.resident) : "", task->buffers, calls.chars);
    return (lks_cuda_launch){kernel_for(a, &definition), blocks, threads, block.shared_bytes};
}

/* The last exchange after `since` that the instruction conflicts with, or else `since`. */
static int last_conflict(const lks_instruction *all, int since, int instruction, bool only_large) {
    for (int k = instruction - 1; k > since; k--) {
        if (all[k].action != LKS_DO_EXCHANGE || (only_large && !all[k].awaited_later)) continue;
        if (all[instruction].action >= LKS_DO_FOR || lks_instructions_conflict(&all[k], &all[instruction])) return k;
    }
    return since;
}

/* Exchanges run in order, so a task waits only for the last one that it conflicts with. */
static int find_await(const lks_cuda_program *program, int first, int *awaited, bool only_large) {
    const int before = *awaited;
    for (int i = first; i < first + program->tasks[first].instructions; i++)
        *awaited = last_conflict(program->plan->instructions.items, *awaited, i, only_large);
    return *awaited > before ? *awaited : -1;
}

/* Elementwise kernels that follow each other and are independent, as an optimizer's are, make one launch. It ends
 * before one that needs a further bucket, which can then travel meanwhile. */
static void cover(assembler *a, int first) {
    const lks_plan *plan = a->program->plan;
    const lks_instruction *all = plan->instructions.items;
    lks_cuda_task *task = &a->program->tasks[first];
    task->instructions = 1;
    task->buffers = all[first].operands.count;
    if (!a->options->share_launches || !a->parts[first].shareable) return;
    const int bucket = last_conflict(all, a->awaited_large, first, true);
    for (int next = first + 1; next < plan->instructions.count && a->parts[next].shareable; next++) {
        if (last_conflict(all, bucket, next, true) > bucket) return;
        if (task->buffers + all[next].operands.count > LKS_MOST_BUFFERS) return;
        for (int i = first; i < next; i++)
            if (lks_instructions_conflict(&all[i], &all[next])) return;
        task->instructions++;
        task->buffers += all[next].operands.count;
    }
}

/* Whether a feed is worth uploading as bytes, should its data be those. */
static bool may_come_as_bytes(const lks_plan *plan) {
    for (int i = 0; i < plan->slots.count; i++) {
        const lks_slot *slot = plan->slots.items[i];
        if (slot->used && slot->space == LKS_SPACE_FEED && slot->bytes >= LKS_LARGE_FEED_BYTES &&
            lks_dtype_bytes(slot->ranges.items[0]->type.dtype) > 1)
            return true;
    }
    return false;
}

static int define_widening(assembler *a) {
    lks_text definition = {.arena = a->arena};
    lks_append(&definition, "%s", LKS_CUDA_WIDEN);
    return kernel_for(a, &definition);
}

lks_cuda_program *lks_make_cuda_program(const lks_plan *plan, const lks_cuda_options *options) {
    lks_arena *arena = plan->arena;
    const int count = plan->instructions.count;
    lks_cuda_program *program = LKS_NEW(arena, lks_cuda_program, 1);
    *program = (lks_cuda_program){
        .plan = plan, .tasks = LKS_NEW(arena, lks_cuda_task, count), .costs = LKS_NEW(arena, lks_cuda_cost, count)};
    assembler a = {.options = options,
                   .program = program,
                   .arena = arena,
                   .parts = LKS_NEW(arena, lks_cuda_parts, count),
                   .kernels.arena = arena,
                   .source.arena = arena,
                   .awaited = -1,
                   .awaited_large = -1};
    for (int i = 0; i < count; i++) {
        const lks_instruction *at = &plan->instructions.items[i];
        if (at->action == LKS_DO_LAUNCH) a.parts[i] = write_kernel(&a, at, &program->tasks[i]);
        if (at->action == LKS_DO_SORT) a.parts[i] = lks_cuda_sort(plan, at);
        if (at->action == LKS_DO_ATTEND)
            a.parts[i] =
                lks_cuda_attention(plan, at, options->capability, options->library_attention, &program->tasks[i]);
        program->costs[i] = a.parts[i].cost;
        program->costs[i].extra_bytes += 2 * (double)a.parts[i].scratch_bytes;
        if (program->tasks[i].gemm) program->costs[i].library = "cuBLAS";
        if (at->action == LKS_DO_CONVOLVE) program->costs[i].library = "cuDNN";
        if (program->scratch_bytes < a.parts[i].scratch_bytes) program->scratch_bytes = a.parts[i].scratch_bytes;
    }
    for (int i = 0; i < count; i += program->tasks[i].instructions) {
        lks_cuda_task *task = &program->tasks[i];
        cover(&a, i);
        task->awaits = find_await(program, i, &a.awaited, false);
        task->awaits_large = find_await(program, i, &a.awaited_large, true);
        for (int k = 0; k < a.parts[i].list.count; k++) LKS_PUSH(arena, task->launches, define_launch(&a, i, k));
        program->launch_count +=
            task->launches.count + (task->gemm || plan->instructions.items[i].action == LKS_DO_CONVOLVE);
    }
    program->widening_kernel = may_come_as_bytes(plan) ? define_widening(&a) : -1;
    end_source(&a);
    return program;
}

static int64_t reserve(lks_cuda_memory *memory, int64_t bytes) {
    const int64_t offset = memory->bytes;
    memory->bytes += lks_divide_up(bytes > 0 ? bytes : 1, LKS_GPU_ALIGNMENT) * LKS_GPU_ALIGNMENT;
    return offset;
}

/* After the plan's own memory come the constants, the inputs and the outputs. */
static void lay_out(lks_device_program *program, int64_t scratch_bytes) {
    static const lks_space spaces[] = {LKS_SPACE_CONSTANT, LKS_SPACE_FEED, LKS_SPACE_OUTPUT};
    lks_cuda_memory *memory = &program->memory;
    reserve(memory, program->shared_bytes);
    memory->counters = reserve(memory, program->counter_bytes);
    memory->scratch = reserve(memory, scratch_bytes);
    memory->random = reserve(memory, 2 * sizeof(uint64_t));
    for (int k = 0; k < LKS_COUNT(spaces); k++) {
        memory->first_output = memory->bytes;
        for (int i = 0; i < program->transfers.count; i++) {
            lks_allocation *allocation = (lks_allocation *)program->transfers.items[i].allocation;
            if (allocation->space == spaces[k]) allocation->offset = reserve(memory, allocation->bytes);
        }
    }
}

lks_device_program lks_export_cuda_program(const lks_cuda_program *cuda) {
    lks_device_program program = lks_export_plan(cuda->plan);
    for (int i = 0; i < program.commands.count; i++) program.commands.items[i].task = cuda->tasks[i];
    program.kernel_count = cuda->kernel_count;
    program.widening_kernel = cuda->widening_kernel;
    program.kernel_launches = cuda->launch_count;
    lay_out(&program, cuda->scratch_bytes);
    return program;
}
