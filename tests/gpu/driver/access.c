/* Checks each load and store of a kernel. The compiler's sanitizer passes put in the calls; the prelude sends them
 * here. */
#include "tests/gpu/driver/driver.h"

/* Who last used one byte of shared memory. Of its readers, one stands for those in other warps than the last one's. */
typedef struct {
    sim_moment write, read, other_read;
} history;

/* In the shared state space, the __shared__ arrays come after the dynamic memory. */
_Alignas(1024) char sim_dynamic_shared[SIM_MOST_SHARED_BYTES];
size_t sim_shared_address(uintptr_t pointer);

static size_t dynamic_bytes;
static sim_extent extent;
static history *histories;
static size_t history_count;

/* Its address in that space is as aligned as the pointer. */
static uintptr_t static_origin(void) {
    return extent.shared / 1024 * 1024 - SIM_MOST_SHARED_BYTES;
}

void sim_watch(const sim_kernel *kernel) {
    extent = kernel->extent;
    dynamic_bytes = kernel->dynamic_shared_bytes;
    if (extent.end - static_origin() <= history_count) return;
    free(histories);
    history_count = extent.end - static_origin();
    histories = sim_zeroed(history_count * sizeof *histories);
}

static bool is_concurrent(sim_moment earlier) {
    const sim_moment now = sim_moment_now;
    return earlier.barriers == now.barriers && earlier.thread != now.thread &&
           (earlier.thread / 32 != now.thread / 32 || earlier.warp_barriers == now.warp_barriers);
}

static void forbid_race(sim_moment earlier, const char *verb, const char *earlier_verb) {
    if (is_concurrent(earlier) && !sim_knobs.allow_races)
        sim_trap(CUDA_ERROR_LAUNCH_FAILED, "it %s shared memory that thread %d %s, with no barrier between", verb,
                 earlier.thread, earlier_verb);
}

static bool is_static_shared(uintptr_t pointer, size_t bytes) {
    return pointer >= extent.shared && pointer < extent.end && bytes <= extent.end - pointer;
}

size_t sim_shared_address(uintptr_t pointer) {
    if (pointer - (uintptr_t)sim_dynamic_shared < SIM_MOST_SHARED_BYTES) return pointer - (uintptr_t)sim_dynamic_shared;
    if (!is_static_shared(pointer, 1)) sim_trap(CUDA_ERROR_ILLEGAL_ADDRESS, "%p is not shared memory", (void *)pointer);
    return pointer - static_origin();
}

void *sim_use_shared(uint32_t address, size_t bytes, bool writes) {
    const bool is_dynamic = address < SIM_MOST_SHARED_BYTES;
    const uintptr_t start = (is_dynamic ? (uintptr_t)sim_dynamic_shared : static_origin()) + address;
    if (is_dynamic ? address + bytes > dynamic_bytes : !is_static_shared(start, bytes))
        sim_trap(CUDA_ERROR_ILLEGAL_ADDRESS, "an access passes the bounds of shared memory");
    for (uintptr_t at = start; at < start + bytes; at++) {
        history *byte = &histories[address + (at - start)];
        forbid_race(byte->write, writes ? "writes" : "reads", "wrote");
        if (writes) {
            forbid_race(byte->read, "writes", "read");
            forbid_race(byte->other_read, "writes", "read");
            byte->write = sim_moment_now;
            continue;
        }
        if (byte->write.barriers < sim_block_began) sim_poison((void *)at, 1);
        if (is_concurrent(byte->read) &&
            !(is_concurrent(byte->other_read) && byte->read.thread / 32 == sim_moment_now.thread / 32))
            byte->other_read = byte->read;
        byte->read = sim_moment_now;
    }
    return (void *)start;
}

static void use_nonlocal(uintptr_t address, size_t bytes, bool writes) {
    if (address - (uintptr_t)sim_dynamic_shared < SIM_MOST_SHARED_BYTES || is_static_shared(address, bytes)) {
        sim_use_shared((uint32_t)sim_shared_address(address), bytes, writes);
    } else if (!sim_can_reach(sim_running->context, address, bytes) &&
               (writes || address < extent.start || address >= extent.shared)) {
        const char *problem = sim_range_problem(address, bytes);
        sim_trap(CUDA_ERROR_ILLEGAL_ADDRESS, "a %s of %zu bytes at %p %s", writes ? "store" : "load", bytes,
                 (void *)address, problem ? problem : "lies on another device");
    }
}

static inline void use(uintptr_t address, size_t bytes, bool writes) {
    if (address - (uintptr_t)sim_local_memory >= SIM_LOCAL_BYTES) use_nonlocal(address, bytes, writes);
}

#define HOOK(name, parameters, body) \
    void sim_##name parameters;      \
    void sim_##name parameters {     \
        body;                        \
    }
#define HOOKS(bytes)                                                   \
    HOOK(read##bytes, (uintptr_t address), use(address, bytes, false)) \
    HOOK(write##bytes, (uintptr_t address), use(address, bytes, true))

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HOOK(read_range, (uintptr_t address, size_t bytes), use(address, bytes, false))
HOOK(write_range, (uintptr_t address, size_t bytes), use(address, bytes, true))
HOOK(ignore, (void), (void)0)

/* The start of what UBSan tells its handlers. */
typedef struct {
    const char *file;
    unsigned line;
} source_place;

HOOK(misaligned, (const source_place *place, const void *address),
     sim_trap(CUDA_ERROR_MISALIGNED_ADDRESS, "line %u uses the misaligned address %p", place->line, address))
HOOK(out_of_bounds, (const source_place *place),
     sim_trap(CUDA_ERROR_ILLEGAL_ADDRESS, "line %u indexes past the bounds of an array", place->line))
