/* mma.m16n8k16, ldmatrix and cp.async, as the PTX manual describes them. */
#include "tests/gpu/driver/driver.h"

enum { WARP = 32, MOST_THREADS = 1024, MOST_COPIES = 128, COPY_BYTES = 16 };

/* What ptx.hpp declares. */
void sim_mma(bool is_bf16, float *sums, const uint32_t *factors);
void sim_load_matrices(uint32_t *words, uint32_t address, bool transposed);
void sim_start_copy(uint32_t to, uintptr_t from, int size, uint32_t from_size);
void sim_commit_copies(void);
void sim_await_copies(int pending);

static void require_ampere(const char *instruction) {
    if (sim_knobs.architecture < 80) sim_trap(CUDA_ERROR_ILLEGAL_INSTRUCTION, "%s needs sm_80", instruction);
}

typedef struct {
    float *c;
    uint16_t a[8], b[4];
} fragments;

static float widen(uint16_t bits, bool is_bf16) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    uint32_t wide = (uint32_t)bits << 16;
    if (!is_bf16 && exponent == 0) return (bits >> 15 ? -0x1p-24F : 0x1p-24F) * (float)fraction;
    if (!is_bf16) wide = (wide & 1U << 31) | (exponent == 31 ? 255U : exponent + 112U) << 23 | (uint32_t)fraction << 13;
    float value = 0;
    memcpy(&value, &wide, sizeof value);
    return value;
}

/* The manual leaves the order and the rounding open. Here the 16 products are added first. */
static void multiply(void *const *lanes, bool is_bf16) {
    float a[16][16], b[16][8], products[16][8] = {0};
    for (int lane = 0; lane < WARP; lane++) {
        const fragments *own = lanes[lane];
        const int group = lane >> 2, member = lane % 4;
        for (int i = 0; i < 8; i++) {
            const int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
            a[row][member * 2 + (i & 1) + (i < 4 ? 0 : 8)] = widen(own->a[i], is_bf16);
        }
        for (int i = 0; i < 4; i++) b[member * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = widen(own->b[i], is_bf16);
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            for (int column = 0; column < 8; column++) products[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < WARP; lane++) {
        const fragments *own = lanes[lane];
        for (int i = 0; i < 4; i++) own->c[i] += products[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
    }
}

static void multiply_f16(void *const *lanes) {
    multiply(lanes, false);
}

static void multiply_bf16(void *const *lanes) {
    multiply(lanes, true);
}

void sim_mma(bool is_bf16, float *sums, const uint32_t *factors) {
    require_ampere("mma.m16n8k16");
    fragments own;
    own.c = sums;
    memcpy(own.a, factors, sizeof own.a);
    memcpy(own.b, factors + 4, sizeof own.b);
    sim_meet_warp(is_bf16 ? multiply_bf16 : multiply_f16, &own);
}

/* Lanes 0 to 7 name the rows of the first matrix, lanes 8 to 15 those of the second, and so on. A warp runs on until
 * it meets again, so one list serves all. */
static uint32_t row_addresses[WARP];

static void list_rows(void *const *lanes) {
    for (int lane = 0; lane < WARP; lane++) row_addresses[lane] = *(const uint32_t *)lanes[lane];
}

void sim_load_matrices(uint32_t *words, uint32_t address, bool transposed) {
    if (address % 16) sim_trap(CUDA_ERROR_MISALIGNED_ADDRESS, "a row of ldmatrix is misaligned");
    sim_meet_warp(list_rows, &address);
    const uint32_t lane = sim_moment_now.thread % WARP;
    for (uint32_t matrix = 0; matrix < 4; matrix++) {
        uint16_t pair[2];
        /* Four lanes that follow each other share a row, or a column if it is transposed. */
        for (uint32_t i = 0; i < 2; i++) {
            const uint32_t line = lane / 4, item = lane % 4 * 2 + i;
            const uint32_t row = transposed ? item : line, column = transposed ? line : item;
            memcpy(&pair[i], sim_use_shared(row_addresses[8 * matrix + row] + 2 * column, 2, false), 2);
        }
        memcpy(&words[matrix], pair, sizeof pair);
    }
}

typedef struct {
    uint32_t to, group;
    char bytes[COPY_BYTES];
} copy;

typedef struct {
    uint32_t block_began, groups;
    int count;
    copy pending[MOST_COPIES];
} copy_queue;

static copy_queue *own_copies(void) {
    static copy_queue queues[MOST_THREADS];
    copy_queue *own = &queues[sim_moment_now.thread];
    if (own->block_began != sim_block_began) own->block_began = sim_block_began, own->count = 0;
    return own;
}

/* The data may arrive at any time up to the wait, so the place counts as written both now and then. */
void sim_start_copy(uint32_t to, uintptr_t from, int size, uint32_t from_size) {
    require_ampere("cp.async");
    copy_queue *own = own_copies();
    if (size != COPY_BYTES || from_size > COPY_BYTES)
        sim_trap(CUDA_ERROR_ILLEGAL_INSTRUCTION, "cp.async.cg can't take %u of %d bytes", from_size, size);
    if ((to | from) % COPY_BYTES) sim_trap(CUDA_ERROR_MISALIGNED_ADDRESS, "an address of cp.async is misaligned");
    if (from_size && !sim_can_reach(sim_running->context, from, from_size))
        sim_trap(CUDA_ERROR_ILLEGAL_ADDRESS, "cp.async reads %p, which is not global memory", (void *)from);
    if (own->count == MOST_COPIES) sim_trap(CUDA_ERROR_LAUNCH_FAILED, "more copies are pending than are simulated");
    copy *added = &own->pending[own->count++];
    *added = (copy){.to = to, .group = own->groups};
    if (from_size) memcpy(added->bytes, (const void *)from, from_size);
    sim_poison(sim_use_shared(to, COPY_BYTES, true), COPY_BYTES);
}

void sim_commit_copies(void) {
    own_copies()->groups++;
}

void sim_await_copies(int pending) {
    copy_queue *own = own_copies();
    int done = 0;
    for (; done < own->count && own->groups - own->pending[done].group > (uint32_t)pending; done++)
        memcpy(sim_use_shared(own->pending[done].to, COPY_BYTES, true), own->pending[done].bytes, COPY_BYTES);
    own->count -= done;
    memmove(own->pending, own->pending + done, (size_t)own->count * sizeof(copy));
}
