/* Device and pinned memory. Each is cut from its own span of addresses, none of which is ever used twice. */
#include "tests/gpu/driver/driver.h"

#include <sys/mman.h>

#define SPAN ((size_t)1 << 38)
enum { GRANULE = 1 << 16, ALIGNMENT = 256 };

static char *spans; /* device memory, then pinned memory */
static size_t taken[2];
static sim_allocation **owners; /* by granule */
static bool is_exposed;
/* A protection key hides device memory at no cost. Without one, each change goes through all of its pages. */
static int key = -1;

static void *map(void *address, size_t bytes, int protection) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *memory = mmap(address, bytes, protection, flags, -1, 0);
    if (memory == MAP_FAILED) abort();
    return memory;
}

void sim_expose_memory(bool exposed) {
    if (exposed == is_exposed) return;
    is_exposed = exposed;
    if (spans && (key >= 0 ? pkey_set(key, exposed ? 0 : PKEY_DISABLE_ACCESS)
                           : mprotect(spans, taken[0], exposed ? PROT_READ | PROT_WRITE : PROT_NONE)))
        abort();
}

void sim_poison(void *address, size_t bytes) {
    unsigned char *start = address;
    const size_t seed = bytes < 64 ? bytes : 64;
    for (size_t i = 0; i < seed; i++) start[i] = ((uintptr_t)start + i) % 2 ? 0x7f : 0xff;
    for (size_t done = seed; done < bytes; done *= 2)
        memcpy(start + done, start, done < bytes - done ? done : bytes - done);
}

const sim_allocation *sim_allocation_at(uintptr_t address) {
    const uintptr_t offset = address - (uintptr_t)spans;
    return spans && offset < 2 * SPAN ? owners[offset / GRANULE] : NULL;
}

static bool holds(const sim_allocation *allocation, uintptr_t address, size_t bytes) {
    return bytes <= allocation->bytes && address - allocation->start <= allocation->bytes - bytes;
}

const char *sim_range_problem(uintptr_t address, size_t bytes) {
    const sim_allocation *allocation = sim_allocation_at(address);
    if (!allocation) return "is neither device nor pinned memory";
    if (!allocation->object.kind) return "has been freed";
    return holds(allocation, address, bytes) ? NULL : "passes the bounds of its allocation";
}

bool sim_can_reach(CUcontext context, uintptr_t address, size_t bytes) {
    const sim_allocation *allocation = sim_allocation_at(address);
    return allocation && allocation->object.kind && holds(allocation, address, bytes) &&
           (allocation->object.context == context || allocation->pinned);
}

bool sim_reach(const char *what, const void *address, size_t bytes, size_t alignment) {
    if (bytes && !sim_can_reach(sim_running->context, (uintptr_t)address, bytes)) {
        const char *problem = sim_range_problem((uintptr_t)address, bytes);
        return sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "%s (%zu bytes at %p) %s", what, bytes, address,
                         problem ? problem : "lies on another device");
    }
    return !bytes || (uintptr_t)address % alignment == 0 ||
           sim_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "%s at %p is not aligned to %zu bytes", what, address, alignment);
}

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static size_t room_for(size_t bytes) {
    return round_up(ALIGNMENT + bytes + 4096, GRANULE);
}

static void give_back(void *object) {
    const sim_allocation *allocation = object;
    map((char *)allocation->start - ALIGNMENT, room_for(allocation->bytes), PROT_NONE);
    if (!allocation->pinned) allocation->object.context->used -= round_up(allocation->bytes, ALIGNMENT);
}

static CUresult allocate(uintptr_t *address, size_t bytes, bool pinned) {
    CUcontext context = NULL;
    TRY(sim_current(&context));
    TRY(sim_unsafe_call());
    REQUIRE_VALUE(bytes, "it asks for 0 bytes");
    if (bytes > SPAN || room_for(bytes) > SPAN - taken[pinned]) return CUDA_ERROR_OUT_OF_MEMORY;
    if (!pinned && context->used + bytes > sim_knobs.memory) return CUDA_ERROR_OUT_OF_MEMORY;
    sim_expose_memory(false);
    if (!spans) {
        key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
        spans = map(NULL, 2 * SPAN, PROT_NONE);
        owners = map(NULL, 2 * SPAN / GRANULE * sizeof *owners, PROT_READ | PROT_WRITE);
    }
    const size_t offset = pinned * SPAN + taken[pinned], room = room_for(bytes);
    char *memory = map(spans + offset, room, PROT_READ | PROT_WRITE);
    sim_poison(memory + ALIGNMENT, bytes);
    if (!pinned &&
        (key >= 0 ? pkey_mprotect(memory, room, PROT_READ | PROT_WRITE, key) : mprotect(memory, room, PROT_NONE)))
        abort();
    taken[pinned] += room;
    if (!pinned) context->used += round_up(bytes, ALIGNMENT);

    sim_allocation *allocation = sim_create(pinned ? "pinned allocation" : "allocation", context, sizeof *allocation);
    allocation->object.release = give_back;
    allocation->start = *address = (uintptr_t)memory + ALIGNMENT; /* aligned as promised, and no better */
    allocation->bytes = bytes;
    allocation->pinned = pinned;
    for (size_t at = offset; at < offset + room; at += GRANULE) owners[at / GRANULE] = allocation;
    return CUDA_SUCCESS;
}

/* As on hardware, freeing waits for the whole device. */
static CUresult release(uintptr_t address, const char *kind) {
    if (!address) return CUDA_SUCCESS;
    CUcontext context = NULL;
    TRY(sim_current(&context));
    TRY(sim_unsafe_call());
    sim_allocation *allocation = (sim_allocation *)sim_allocation_at(address);
    REQUIRE_VALUE(sim_is(allocation, kind) && allocation->start == address, "%p starts no live %s", (void *)address,
                  kind);
    TRY(sim_finish_context(allocation->object.context));
    sim_destroy(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    SIM_ENTER("cuda", NULL, CUDA_ERROR_OUT_OF_MEMORY);
    uintptr_t start = 0;
    TRY(allocate(&start, bytes, false));
    *address = start;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    SIM_ENTER("cuda", NULL, CUDA_ERROR_OUT_OF_MEMORY);
    REQUIRE_VALUE(flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, "unknown flags %#x", flags);
    uintptr_t start = 0;
    TRY(allocate(&start, bytes, true));
    *address = (void *)start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(NULL);
    return release(address, "allocation");
}

CUresult cuMemFreeHost(void *address) {
    ENTER(NULL);
    return release((uintptr_t)address, "pinned allocation");
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    ENTER(NULL);
    CUcontext context = NULL;
    TRY(sim_current(&context));
    *available = context->used < sim_knobs.memory ? sim_knobs.memory - context->used : 0;
    *total = sim_knobs.memory;
    return CUDA_SUCCESS;
}
