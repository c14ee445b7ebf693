/* Runs a kernel one block at a time. Each warp goes as far as it can before the next one starts, and each lane too. */
#include "tests/gpu/driver/driver.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

enum { WARP = 32, MOST_THREADS = 1024 };

typedef enum { UNSTARTED, READY, AT_SHUFFLE, AT_WARP_BARRIER, AT_BARRIER, EXITED } thread_state;

typedef struct {
    thread_state state;
    sim_dim index;
    void *stack_pointer;
    int line;        /* of the barrier where it waits */
    long barriers;   /* that it has met */
    unsigned source; /* the lane whose value it asks for */
    uint64_t value;
    sim_warp_instruction *instruction; /* NULL at a shuffle */
    void *operands;
} thread;

/* What the prelude declares. */
sim_dim sim_thread_index, sim_block_index, sim_block_size, sim_grid_size;
void sim_barrier(int line);
void sim_warp_barrier(unsigned mask);
uint64_t sim_shuffle(unsigned mask, uint64_t value, unsigned lane, bool relative, unsigned width);
void cudaGraphSetConditional(unsigned long long handle, unsigned value);

sim_moment sim_moment_now;
uint32_t sim_block_began;
char *sim_local_memory;

static thread threads[MOST_THREADS], *current;
static uint16_t warp_barriers[MOST_THREADS / WARP];
static int thread_count, stacks_in_use;
static void (*entry)(const void *parameter);
static void *scheduler;

/* Saves the registers that a call preserves on this stack, and takes them from another. */
__attribute__((visibility("hidden"))) void sim_switch(void **save, void *resume);
__asm__(".pushsection .text\n"
        "sim_switch:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n"
        ".popsection");

static void suspend(thread_state state) {
    current->state = state;
    sim_switch(&current->stack_pointer, scheduler);
}

static _Noreturn void leave(void) {
    suspend(EXITED);
    abort();
}

static void enter(thread *next) {
    current = next;
    sim_thread_index = next->index;
    sim_moment_now.thread = (uint16_t)(next - threads);
    sim_moment_now.warp_barriers = warp_barriers[(next - threads) / WARP];
}

/* A stack passes from lane to lane until one has to wait, so a kernel without barriers needs only one. */
static _Noreturn void run_lanes(void) {
    const int step = sim_knobs.backward ? -1 : 1;
    for (;;) {
        entry(sim_local_memory);
        const int at = (int)(current - threads), next = at + step;
        if (next < 0 || next >= thread_count || next / WARP != at / WARP || threads[next].state != UNSTARTED) leave();
        current->state = EXITED;
        enter(&threads[next]);
    }
}

static void *fresh_stack(int number) {
    static int guarded;
    char *bottom = sim_local_memory + (size_t)(number + 1) * SIM_STACK_BYTES;
    if (number == guarded) guarded += mprotect(bottom, 4096, PROT_NONE) == 0;
    /* Staggered, or all stacks would share a few sets of the cache. */
    void **top = (void **)(bottom + SIM_STACK_BYTES - (size_t)(number % 128) * 320);
    top[-1] = NULL;
    top[-2] = (void *)run_lanes;
    return top - 8;
}

static void resume(thread *next) {
    const bool fresh = next->state == UNSTARTED;
    enter(next);
    sim_switch(&scheduler, fresh ? fresh_stack(stacks_in_use) : next->stack_pointer);
    stacks_in_use += fresh && current->state != EXITED;
}

static int in_order(int i, int count) {
    return sim_knobs.backward ? count - 1 - i : i;
}

static bool exchange(thread *lanes, int count, int warp) {
    uint64_t values[WARP];
    void *operands[WARP];
    for (int i = 0; i < WARP; i++) {
        if (i >= count || lanes[i].state != AT_SHUFFLE || lanes[i].instruction != lanes[0].instruction)
            return sim_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                             "lane %d of warp %d never comes to the instruction that the others wait in", i, warp);
        values[i] = lanes[i].value;
        operands[i] = lanes[i].operands;
    }
    if (lanes[0].instruction) lanes[0].instruction(operands);
    for (int i = 0; i < WARP; i++) lanes[i].value = values[lanes[i].source];
    return true;
}

/* Until each lane has exited or waits for the block. */
static bool run_warp(int warp) {
    thread *lanes = &threads[(size_t)warp * WARP];
    const int count = thread_count - warp * WARP < WARP ? thread_count - warp * WARP : WARP;
    for (;;) {
        int waiting[EXITED + 1] = {0};
        for (int i = 0; i < count; i++) {
            thread *lane = &lanes[in_order(i, count)];
            if (lane->state <= READY) resume(lane);
            if (sim_running->context->fault) return false;
            waiting[lane->state]++;
        }
        if (!waiting[AT_SHUFFLE] && !waiting[AT_WARP_BARRIER]) return true;
        if (waiting[AT_SHUFFLE] && !exchange(lanes, count, warp)) return false;
        if (waiting[AT_BARRIER])
            return sim_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "warp %d is split between __syncwarp and __syncthreads",
                             warp);
        if (waiting[AT_WARP_BARRIER]) warp_barriers[warp]++;
        for (int i = 0; i < count; i++)
            if (lanes[i].state != EXITED) lanes[i].state = READY;
    }
}

static bool run_block(void) {
    const int warps = (thread_count + WARP - 1) / WARP;
    for (int i = 0; i < thread_count; i++) threads[i].state = UNSTARTED, threads[i].barriers = 0;
    stacks_in_use = 0;
    sim_block_began = sim_moment_now.barriers + 1;
    for (const thread *first = threads; first;) {
        sim_moment_now.barriers++;
        for (int i = 0; i < warps; i++)
            if (!run_warp(in_order(i, warps))) return false;
        first = NULL;
        for (thread *waiter = threads; waiter < threads + thread_count; waiter++) {
            if (waiter->state == EXITED) continue;
            if (!first) first = waiter;
            if (waiter->line != first->line)
                return sim_fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                 "the block is split between the barriers of lines %d and %d", first->line,
                                 waiter->line);
            waiter->state = READY;
        }
    }
    return true;
}

static sim_dim index_in(sim_dim size, uint64_t at) {
    return (sim_dim){(unsigned)(at % size.x), (unsigned)(at / size.x % size.y), (unsigned)(at / size.x / size.y)};
}

void sim_run_kernel(const sim_kernel *kernel, const void *parameter) {
    if (!sim_local_memory)
        sim_local_memory =
            mmap(NULL, SIM_LOCAL_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (sim_local_memory == MAP_FAILED) abort();
    memcpy(sim_local_memory, parameter, kernel->parameter_bytes);
    sim_watch(kernel);
    entry = kernel->entry;
    sim_grid_size = kernel->grid;
    sim_block_size = kernel->block;
    thread_count = (int)(kernel->block.x * kernel->block.y * kernel->block.z);
    for (int i = 0; i < thread_count; i++) threads[i].index = index_in(kernel->block, (uint64_t)i);
    const uint64_t blocks = (uint64_t)kernel->grid.x * kernel->grid.y * kernel->grid.z;
    for (uint64_t i = 0; i < blocks; i++) {
        sim_block_index = index_in(kernel->grid, sim_knobs.backward ? blocks - 1 - i : i);
        if (!run_block()) return;
    }
}

void sim_trap(CUresult status, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sim_fault(status, "thread %d of block (%u, %u, %u): %s", sim_moment_now.thread, sim_block_index.x,
              sim_block_index.y, sim_block_index.z, message);
    leave();
}

void sim_barrier(int line) {
    if (++current->barriers == sim_knobs.drop_barrier || sim_knobs.drop_barrier == SIM_EVERY) return;
    current->line = line;
    suspend(AT_BARRIER);
}

static void require_full(unsigned mask) {
    if (mask != UINT32_MAX) sim_trap(CUDA_ERROR_ILLEGAL_INSTRUCTION, "only full masks are simulated, not %#x", mask);
}

void sim_warp_barrier(unsigned mask) {
    require_full(mask);
    suspend(AT_WARP_BARRIER);
}

uint64_t sim_shuffle(unsigned mask, uint64_t value, unsigned lane, bool relative, unsigned width) {
    require_full(mask);
    if (!width || width > WARP || width & (width - 1))
        sim_trap(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a shuffle has width %u", width);
    const unsigned own = sim_moment_now.thread % WARP, first = own / width * width;
    const unsigned source = relative ? (own ^ lane) % WARP : first + lane % width;
    current->source = source < first + width ? source : own;
    current->value = value;
    current->instruction = NULL;
    suspend(AT_SHUFFLE);
    return current->value;
}

void sim_meet_warp(sim_warp_instruction *instruction, void *operands) {
    current->instruction = instruction;
    current->operands = operands;
    suspend(AT_SHUFFLE);
}

void cudaGraphSetConditional(unsigned long long handle, unsigned value) {
    if (!sim_set_condition(handle, value)) leave();
}
