#include "executable/extent.h"
#include "runtime/device/cuda/calls.h"
#include "runtime/device/cuda/step.h"

#include <string.h>

static int64_t first_row_of(const lks_gpu_step *step) {
    return lks_share_start(step->call, step->loaded.program->all_replicas, step->gpu->group.first_replica);
}

uint64_t lks_allocation_address(const lks_gpu_step *step, const lks_allocation *allocation) {
    if (allocation->whole)
        return lks_allocation_address(step, allocation->whole) +
               (uint64_t)lks_own_offset(allocation, step->gpu->group.first_replica, first_row_of(step));
    if (allocation->space == LKS_SPACE_VARIABLE) return (uintptr_t)step->call->variables[allocation->index];
    if (lks_is_cancellation(step, allocation)) return (uintptr_t)step->call->feeds[allocation->index];
    if (allocation->space == LKS_SPACE_FEED && step->entries[allocation->index].address)
        return step->entries[allocation->index].address;
    return (allocation->space == LKS_SPACE_THREAD ? step->counters : step->memory) + (uint64_t)allocation->offset;
}

static void launch(const lks_gpu_step *step, void *kernel, const lks_cuda_launch *shape, void *parameter) {
    LKS_CU(step->gpu, cuLaunchKernel, kernel, (unsigned)shape->blocks, 1, 1, (unsigned)shape->threads, 1, 1,
           (unsigned)shape->shared_bytes, step->gpu->stream, &parameter, NULL);
}

static void join(lks_gpu_step *step, int exchange) {
    if (exchange <= step->joined || exchange > step->started) return;
    lks_gpu *gpu = step->gpu;
    lks_communicator *communicator = gpu->group.communicator;
    step->joined = exchange;
    if (communicator->in_stream) {
        LKS_CU(gpu, cuStreamWaitEvent, gpu->stream, step->exchanged[exchange], 0);
        return;
    }
    lks_send_next_feeds(step); /* the host may be held up here for the rest of the step */
    if (lks_gpu_ok(gpu)) communicator->await(communicator, &gpu->group, exchange, &gpu->error);
}

/* The host's small exchanges are in the main stream already. */
void lks_join_for(lks_gpu_step *step, int command) {
    const lks_cuda_task *task = &step->loaded.program->commands.items[command].task;
    const lks_communicator *communicator = step->gpu->group.communicator;
    if (communicator) join(step, communicator->in_stream ? task->awaits : task->awaits_large);
}

void lks_join_exchanges(lks_gpu_step *step) {
    join(step, step->started);
    step->started = step->joined = -1;
}

static void exchange(lks_gpu_step *step, int command, const uint64_t *operands) {
    lks_gpu *gpu = step->gpu;
    lks_communicator *communicator = gpu->group.communicator;
    const lks_device_program *program = step->loaded.program;
    const lks_command *at = &program->commands.items[command];
    lks_exchange wanted = lks_describe_exchange(program, at, operands, step->call, step->buffers + at->first_argument);
    if (communicator->in_stream) {
        LKS_CU(gpu, cuEventRecord, gpu->fork, gpu->stream);
        LKS_CU(gpu, cuStreamWaitEvent, gpu->side_stream, gpu->fork, 0);
    } else if (wanted.awaited_later) {
        wanted.ready = step->exchanged[command];
        LKS_CU(gpu, cuEventRecord, wanted.ready, gpu->stream);
        step->started = command;
    }
    if (lks_gpu_ok(gpu)) communicator->exchange(communicator, &gpu->group, &wanted, &gpu->error);
    if (!communicator->in_stream) return;
    LKS_CU(gpu, cuEventRecord, step->exchanged[command], gpu->side_stream);
    step->started = command;
    if (!step->is_first) return;
    /* The libraries may yet allocate and load code. That waits for the GPU with the driver locked, and so would keep
     * another rank from starting the collective that the GPU is waiting in. */
    join(step, command);
    lks_gpu_wait(gpu);
}

static void compute(lks_gpu_step *step, int command, const uint64_t *operands) {
    lks_gpu *gpu = step->gpu;
    const lks_device_program *program = step->loaded.program;
    const lks_command *at = &program->commands.items[command];
    const lks_cuda_task *task = &step->loaded.program->commands.items[command].task;
    const size_t bytes = (size_t)lks_extent_bytes(at->operands.items[0].type, &step->sizes, &program->capacity);
    if (task->attention && lks_call_attention(gpu, task->attention, operands, step->scratch, &step->sizes)) return;
    for (int i = 0; i < task->launches.count; i++) {
        step->parameter->launch = i;
        launch(step, step->kernels[task->launches.items[i].kernel], &task->launches.items[i], step->parameter);
    }
    bool clears = at->action == LKS_DO_CLEAR;
    if (task->gemm) clears = !lks_call_gemm(gpu, task->gemm, operands, step->scratch, &step->sizes);
    if (at->action == LKS_DO_CONVOLVE) clears = !lks_call_convolution(gpu, at, operands, &step->sizes);
    if (clears && bytes > 0) LKS_CU(gpu, cuMemsetD8Async, operands[0], 0, bytes, gpu->stream);
    if (at->action == LKS_DO_COPY && bytes > 0)
        LKS_CU(gpu, cuMemcpyDtoDAsync_v2, operands[0], operands[1], bytes, gpu->stream);
}

static void compute_and_time(lks_gpu_step *step, int command, const uint64_t *operands) {
    lks_gpu *gpu = step->gpu;
    const lks_tracing *tracing = &step->loaded.tracing;
    const int64_t issued = lks_nanoseconds();
    float milliseconds = 0;
    LKS_CU(gpu, cuEventRecord, step->clocks[0], gpu->stream);
    compute(step, command, operands);
    LKS_CU(gpu, cuEventRecord, step->clocks[1], gpu->stream);
    lks_gpu_wait(gpu);
    LKS_CU(gpu, cuEventElapsedTime, &milliseconds, step->clocks[0], step->clocks[1]);
    step->loaded.times[command].launches++;
    step->loaded.times[command].nanoseconds += (int64_t)(1e6 * milliseconds);
    if (!tracing->tracks) return;
    /* The GPU tells how long it took, and the host when it ended. */
    const int64_t end = lks_nanoseconds(), begin = end - (int64_t)(1e6 * milliseconds);
    lks_track_add(tracing->tracks, &tracing->activities[command], begin > issued ? begin : issued, end);
}

static void exchange_and_time(lks_gpu_step *step, int command, const uint64_t *operands) {
    const lks_tracing *tracing = &step->loaded.tracing;
    const int64_t begin = lks_nanoseconds();
    exchange(step, command, operands);
    join(step, command);
    lks_gpu_wait(step->gpu);
    lks_track_add(tracing->tracks, &tracing->activities[command], begin, lks_nanoseconds());
}

/* Gives the addresses of the operands, which are part of the parameter. */
static uint64_t *fill_parameter(lks_gpu_step *step, int command) {
    const lks_device_program *program = step->loaded.program;
    const lks_cuda_task *task = &step->loaded.program->commands.items[command].task;
    const lks_command *first = &program->commands.items[command];
    uint64_t *operands = (uint64_t *)(step->parameter + 1), *next = operands;
    *step->parameter = (lks_cuda_call){.batch = step->call->batch,
                                       .local_batch = step->sizes.of[LKS_LOCAL_BATCH],
                                       .trips = program->capacity.of[LKS_TRIPS],
                                       .first_row = first_row_of(step),
                                       .replica = step->gpu->group.first_replica,
                                       .named = step->call->named,
                                       .random = step->random,
                                       .scratch = step->scratch};
    for (const lks_command *at = first; at < first + task->instructions; at++)
        for (int i = 0; i < at->operands.count; i++)
            *next++ = lks_allocation_address(step, at->operands.items[i].allocation);
    return operands;
}

void lks_issue(lks_gpu_step *step, int command) {
    const lks_device_program *program = step->loaded.program;
    const uint64_t *operands = fill_parameter(step, command);
    lks_join_for(step, command);
    if (program->commands.items[command].action == LKS_DO_EXCHANGE)
        (step->loaded.tracing.tracks ? exchange_and_time : exchange)(step, command, operands);
    else
        (program->profile ? compute_and_time : compute)(step, command, operands);
}

void lks_rehearse(lks_gpu_step *step, int command) {
    enum { ALIGNMENT = 256 };
    lks_gpu *gpu = step->gpu;
    const lks_command *at = &step->loaded.program->commands.items[command];
    uint64_t *operands = fill_parameter(step, command);
    for (int i = 0; i < at->written; i++) {
        const lks_allocation *result = at->operands.items[i].allocation;
        const size_t bytes = (size_t)(result->whole ? result->whole : result)->bytes;
        /* A library picks its kernel by the alignment too. */
        operands[i] = lks_gpu_allocate(gpu, bytes + ALIGNMENT, "a trial of a library call") + operands[i] % ALIGNMENT;
    }
    compute(step, command, operands);
    LKS_CU(gpu, cuStreamSynchronize, gpu->stream);
    for (int i = 0; i < at->written; i++) LKS_CU_FREE(gpu, cuMemFree_v2, operands[i] - operands[i] % ALIGNMENT);
}

void lks_issue_steering(lks_gpu_step *step, int opening, bool starts, const uint64_t *handles, int handle_count) {
    const lks_command *all = step->loaded.program->commands.items, *at = &all[opening];
    uint64_t operands[3] = {0};
    for (int i = 0; i < at->operands.count; i++)
        operands[i] = lks_allocation_address(step, at->operands.items[i].allocation);
    lks_cuda_steering steering = {.handle_count = handle_count, .starts = starts};
    for (int i = 0; i < handle_count; i++) steering.handles[i] = handles[i];
    if (at->action == LKS_DO_IF) steering.go = operands[0];
    if (at->action != LKS_DO_IF) steering.counter = operands[0];
    if (at->action == LKS_DO_WHILE)
        steering.go =
            starts ? operands[1] : lks_allocation_address(step, all[at->partner].operands.items[0].allocation);
    if (at->action == LKS_DO_FOR && starts) {
        steering.begin = operands[1];
        steering.end = operands[2];
    }
    launch(step, step->gpu->steers[handle_count > 0], &(lks_cuda_launch){.blocks = 1, .threads = 1}, &steering);
}
