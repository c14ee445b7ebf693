#include "runtime/device/cuda/step.h"

#include "executable/extent.h"

#include <stdio.h>
#include <stdlib.h>

static void make_tables(void *context) {
    lks_gpu_step *step = context;
    lks_arena *arena = &step->loaded.arena;
    const lks_device_program *program = step->loaded.program;
    step->loaded.times = LKS_NEW(arena, lks_launch_time, program->commands.count);
    step->modules = LKS_NEW(arena, void *, program->objects.count);
    step->entries = LKS_NEW(arena, lks_gpu_buffer, step->loaded.executable->signature.feeds.count);
    step->landings = LKS_NEW(arena, lks_landing, program->transfers.count);
    step->exchanged = LKS_NEW(arena, void *, program->commands.count);
    step->parameter = lks_alloc(arena, 1, sizeof(lks_cuda_call) + (size_t)program->argument_count * sizeof(uint64_t));
    step->buffers = LKS_NEW(arena, lks_exchange_buffer, program->argument_count);
    for (int i = 0; i < LKS_KEPT_BATCHES; i++) {
        step->sets[i].graphs = LKS_NEW(arena, void *, program->commands.count);
        step->sets[i].ends = LKS_NEW(arena, int, program->commands.count);
        step->sets[i].has_run = LKS_NEW(arena, bool, program->commands.count);
    }
    step->kernels = LKS_NEW(arena, void *, program->kernel_count);
    step->next = step->gpu->steps;
    step->gpu->steps = step;
}

/* The GPU keeps those, for all its steps. */
static void load_steering(lks_gpu *gpu, const lks_code_object *const *objects) {
    for (int in_graph = gpu->graphing == LKS_GRAPH_LOOPS; in_graph >= 0; in_graph--) {
        if (!gpu->steer_modules[in_graph])
            LKS_CU(gpu, cuModuleLoadData, &gpu->steer_modules[in_graph], objects[in_graph]->bytes);
        LKS_CU(gpu, cuModuleGetFunction, &gpu->steers[in_graph], gpu->steer_modules[in_graph], "steer");
    }
}

/* Beyond 48 KB a kernel has to ask. */
static void allow_shared_memory(const lks_gpu_step *step, const lks_cuda_task *task) {
    for (int i = 0; i < task->launches.count; i++) {
        const lks_cuda_launch *launch = &task->launches.items[i];
        if (launch->shared_bytes > 0)
            LKS_CU(step->gpu, cuFuncSetAttribute, step->kernels[launch->kernel],
                   LKS_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, launch->shared_bytes);
    }
}

static void load_code(const lks_gpu_step *step) {
    const lks_device_program *program = step->loaded.program;
    lks_gpu *gpu = step->gpu;
    int i = 0;
    for (; i < program->objects.count && program->objects.items[i]->end_kernel > 0; i++) {
        const lks_code_object *object = program->objects.items[i];
        LKS_CU(gpu, cuModuleLoadData, &step->modules[i], object->bytes);
        for (int kernel = object->first_kernel; kernel < object->end_kernel; kernel++) {
            char name[32];
            snprintf(name, sizeof name, "kernel_%d", kernel);
            LKS_CU(gpu, cuModuleGetFunction, &step->kernels[kernel], step->modules[i], name);
        }
    }
    for (int k = 0; k < program->commands.count; k++) allow_shared_memory(step, &program->commands.items[k].task);
    if (i < program->objects.count && !gpu->steers[0]) load_steering(gpu, &program->objects.items[i]);
}

/* The old one goes first, since the GPU may have no room for both. */
static void reserve_workspace(lks_gpu *gpu, size_t bytes) {
    if (gpu->workspace.address && bytes <= gpu->workspace.bytes) return;
    LKS_CU_FREE(gpu, cuMemFree_v2, gpu->workspace.address);
    gpu->workspace = (lks_gpu_buffer){.address = lks_gpu_allocate(gpu, bytes, "the step"), .bytes = bytes};
    gpu->resident = NULL;
    gpu->generation++;
}

static void move_into_workspace(lks_gpu_step *step) {
    lks_gpu *gpu = step->gpu;
    const lks_device_program *program = step->loaded.program;
    const lks_cuda_memory *layout = &program->memory;
    reserve_workspace(gpu, (size_t)layout->bytes); /* which is gone if a larger step could not be loaded */
    step->memory = gpu->workspace.address;
    step->counters = step->memory + (uint64_t)layout->counters;
    step->scratch = step->memory + (uint64_t)layout->scratch;
    step->random = step->memory + (uint64_t)layout->random;
    for (int i = 0; i < program->transfers.count; i++) {
        const lks_allocation *constant = program->transfers.items[i].allocation;
        if (constant->space == LKS_SPACE_CONSTANT)
            lks_gpu_upload(gpu, step->memory + (uint64_t)constant->offset, constant->data, (size_t)constant->bytes);
    }
    gpu->resident = lks_gpu_ok(gpu) ? step : NULL;
}

static void set_up_memory(lks_gpu_step *step) {
    lks_gpu *gpu = step->gpu;
    const lks_device_program *program = step->loaded.program;
    const lks_cuda_memory *layout = &program->memory;
    step->loaded.bytes = layout->bytes;
    move_into_workspace(step);
    if (layout->bytes > layout->first_output && gpu->group.number == 0)
        LKS_CU(gpu, cuMemHostAlloc, (void **)&step->outputs, (size_t)(layout->bytes - layout->first_output), 0);
    for (int i = 0; i < program->commands.count; i++)
        if (program->commands.items[i].action == LKS_DO_EXCHANGE) step->exchanged[i] = lks_gpu_event(gpu, false);
    for (int i = 0; i < 2 && program->profile; i++) step->clocks[i] = lks_gpu_event(gpu, true);
    lks_gpu_wait(gpu);
}

static lks_status prepare(lks_gpu_step *step, lks_error *err) {
    LKS_TRY(lks_guard(&step->loaded.arena, err, make_tables, step));
    if (step->loaded.program->profile) step->gpu->graphing = LKS_GRAPH_NOTHING;
    lks_gpu_enter(step->gpu);
    set_up_memory(step);
    load_code(step);
    return lks_gpu_leave(step->gpu, err);
}

lks_status lks_gpu_load(lks_device_group *group, const lks_executable *executable, const lks_device_program *program,
                        lks_loaded **out, lks_error *err) {
    lks_gpu_step *step = calloc(1, sizeof *step);
    if (!step) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    *step = (lks_gpu_step){.loaded = {.executable = executable, .program = program}, .gpu = (lks_gpu *)group};
    const lks_status status = prepare(step, err);
    if (status == LKS_OK)
        *out = &step->loaded;
    else
        lks_gpu_unload(group, &step->loaded);
    return status;
}

void lks_gpu_unload(lks_device_group *group, lks_loaded *loaded) {
    lks_gpu_step *step = (lks_gpu_step *)loaded;
    lks_gpu *gpu = (lks_gpu *)group;
    if (step->kernels) {
        lks_gpu_step **link = &gpu->steps;
        while (*link != step) link = &(*link)->next;
        *link = step->next;
        lks_gpu_enter(gpu);
        for (int i = 0; i < LKS_KEPT_BATCHES; i++) lks_drop_graphs(step, &step->sets[i]);
        for (int i = 0; i < loaded->program->objects.count; i++) LKS_CU_FREE(gpu, cuModuleUnload, step->modules[i]);
        for (int i = 0; i < loaded->program->commands.count; i++)
            LKS_CU_FREE(gpu, cuEventDestroy_v2, step->exchanged[i]);
        for (int i = 0; i < loaded->executable->signature.feeds.count; i++)
            LKS_CU_FREE(gpu, cuMemFree_v2, step->entries[i].address);
        for (int i = 0; i < loaded->program->transfers.count; i++)
            LKS_CU_FREE(gpu, cuMemFree_v2, step->landings[i].room.address);
        for (int i = 0; i < 2; i++) LKS_CU_FREE(gpu, cuEventDestroy_v2, step->clocks[i]);
        LKS_CU_FREE(gpu, cuMemFreeHost, step->outputs);
        if (gpu->resident == step) gpu->resident = NULL;
        lks_gpu_leave(gpu, NULL);
    }
    lks_arena_release(&loaded->arena);
    free(step);
}

/* Only the first group's are wanted. */
static void fetch_outputs(const lks_gpu_step *step) {
    lks_gpu *gpu = step->gpu;
    const lks_device_program *program = step->loaded.program;
    for (int i = 0; i < program->transfers.count && step->outputs; i++) {
        const lks_allocation *allocation = program->transfers.items[i].allocation;
        const lks_type *type = program->transfers.items[i].type;
        const int64_t bytes =
            allocation->space == LKS_SPACE_OUTPUT ? lks_extent_bytes(type, &step->sizes, &program->capacity) : 0;
        if (bytes > 0)
            LKS_CU(gpu, cuMemcpyDtoHAsync_v2, step->outputs + allocation->offset - program->memory.first_output,
                   lks_allocation_address(step, allocation), (size_t)bytes, gpu->stream);
    }
    lks_gpu_wait(gpu);
    for (int i = 0; i < program->transfers.count && step->outputs && lks_gpu_ok(gpu); i++) {
        const lks_allocation *allocation = program->transfers.items[i].allocation;
        const lks_type *type = program->transfers.items[i].type;
        if (allocation->space == LKS_SPACE_OUTPUT)
            lks_copy_compactly(step->call->outputs[allocation->index],
                               step->outputs + allocation->offset - program->memory.first_output, type, &step->sizes,
                               &program->capacity);
    }
}

/* NCCL's abort waits until no graph holds its work. */
static void abandon(lks_gpu *gpu) {
    for (lks_gpu_step *step = gpu->steps; step; step = step->next)
        for (int i = 0; i < LKS_KEPT_BATCHES; i++) lks_drop_graphs(step, &step->sets[i]);
    gpu->group.communicator->abandon(gpu->group.communicator, &gpu->group);
}

lks_status lks_gpu_call(lks_device_group *group, lks_loaded *loaded, const lks_call *call, lks_failure *failure,
                        lks_error *err) {
    lks_gpu_step *step = (lks_gpu_step *)loaded;
    (void)failure; /* its checks are deferred */
    step->call = call;
    step->sizes = lks_replica_sizes(loaded->program, call, group->first_replica);
    lks_gpu_enter(step->gpu);
    if (step->gpu->resident != step) move_into_workspace(step);
    lks_send_feeds(step);
    lks_drive(step);
    lks_send_next_feeds(step);
    fetch_outputs(step);
    if (!lks_gpu_ok(step->gpu) && group->communicator) abandon(step->gpu);
    return lks_gpu_leave(step->gpu, err);
}
