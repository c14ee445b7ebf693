/* A CPU without AMX traps its instructions. This handler then does what Intel's manual says of them, so the code
 * around them runs as it was compiled. Where the real instruction would fault, so does this. */
#include "tests/emulators/emulators.h"

#if defined(__x86_64__)
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xmmintrin.h>

enum { TILES = 8, MOST_ROWS = 16, ROW_BYTES = 64, ROW_WORDS = ROW_BYTES / 4 };

typedef struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} configuration;

typedef union {
    float f32[ROW_WORDS];
    uint16_t bf16[ROW_WORDS][2];
} tile_row;

static _Thread_local struct {
    configuration config;
    tile_row tiles[TILES][MOST_ROWS];
} unit;

static void require(bool condition, const char *fault) {
    if (condition) return;
    if (write(STDERR_FILENO, fault, strlen(fault)) > 0) abort();
    _exit(1);
}

static void load_configuration(const void *address) {
    configuration *c = &unit.config;
    memset(&unit, 0, sizeof unit);
    memcpy(c, address, sizeof *c);
    bool valid = c->palette == 1 && c->start_row == 0;
    for (int i = 0; i < LKS_COUNT(c->reserved); i++) valid &= c->reserved[i] == 0;
    for (int i = 0; i < LKS_COUNT(c->rows); i++)
        valid &= c->rows[i] <= (i < TILES ? MOST_ROWS : 0) && c->row_bytes[i] <= ROW_BYTES &&
                 !c->rows[i] == !c->row_bytes[i];
    require(valid, "ldtilecfg: the configuration is not valid\n");
}

static tile_row *tile(int number) {
    require(number < TILES && unit.config.rows[number] > 0 && unit.config.row_bytes[number] % 4 == 0,
            "AMX: the tile is not configured\n");
    return unit.tiles[number];
}

static void move_rows(int number, char *address, int64_t stride, bool stores) {
    tile_row *rows = tile(number);
    for (int r = 0; r < unit.config.rows[number]; r++, address += stride)
        memcpy(stores ? address : (char *)&rows[r], stores ? (char *)&rows[r] : address, unit.config.row_bytes[number]);
}

static float widen(uint16_t half) {
    const uint32_t bits = (uint32_t)half << 16;
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The even terms and the odd ones are added up apart, from 0, and their sum joins the total. */
__attribute__((target("fma"))) static void multiply(int to, int left, int right) {
    const configuration *c = &unit.config;
    tile_row *sums = tile(to), *x = tile(left), *y = tile(right);
    require(to != left && to != right && left != right && c->rows[to] == c->rows[left] &&
                c->row_bytes[to] == c->row_bytes[right] && c->row_bytes[left] == 4 * c->rows[right],
            "tdpbf16ps: the tiles don't fit together\n");
    _mm_setcsr(0x9FC0); /* to nearest, without subnormals; the handler's return restores it */
    for (int m = 0; m < c->rows[to]; m++) {
        for (int n = 0; n < c->row_bytes[to] / 4; n++) {
            float even = 0, odd = 0;
            for (int k = 0; k < c->rows[right]; k++) {
                even = fmaf(widen(x[m].bf16[k][0]), widen(y[k].bf16[n][0]), even);
                odd = fmaf(widen(x[m].bf16[k][1]), widen(y[k].bf16[n][1]), odd);
            }
            sums[m].f32[n] += even + odd;
        }
    }
}

typedef struct {
    int prefix, opcode;
    int reg, rm, third; /* registers' numbers */
    bool in_memory;
    int64_t base, index; /* the first with the displacement, and the second scaled */
} instruction;

static int64_t value_of(const greg_t *registers, int number) {
    static const int places[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    return registers[places[number]];
}

/* All of them have the three-byte VEX prefix, whose register fields are inverted. Steps over the instruction. */
static instruction decode(greg_t *registers) {
    const uint8_t *at = (const uint8_t *)registers[REG_RIP]; /* NOLINT(performance-no-int-to-ptr) */
    require(at[0] == 0xC4 && (at[1] & 0x1F) == 2 && !(at[2] & 0x84), "an illegal instruction that is not AMX's\n");
    const int high = ~at[1] >> 5, mode = at[4] >> 6;
    instruction i = {.prefix = at[2] & 3,
                     .opcode = at[3],
                     .reg = (high & 4) << 1 | (at[4] >> 3 & 7),
                     .rm = (high & 1) << 3 | (at[4] & 7),
                     .third = ~at[2] >> 3 & 15,
                     .in_memory = mode != 3};
    at += 5;
    if (i.in_memory) {
        const bool has_index = (i.rm & 7) == 4;
        if (has_index) {
            const int index = (high & 2) << 2 | (*at >> 3 & 7);
            i.index = index == 4 ? 0 : value_of(registers, index) * (1 << (*at >> 6));
            i.rm = (i.rm & 8) | (*at++ & 7);
        }
        const bool has_base = mode != 0 || (i.rm & 7) != 5;
        int32_t displacement = mode == 1 ? (int8_t)*at++ : 0;
        if (mode == 2 || !has_base) {
            memcpy(&displacement, at, sizeof displacement);
            at += sizeof displacement;
        }
        i.base = displacement + (has_base ? value_of(registers, i.rm) : has_index ? 0 : (intptr_t)at);
    }
    registers[REG_RIP] = (greg_t)at;
    return i;
}

static void emulate(int signal, siginfo_t *info, void *context) {
    enum { NONE, X66, XF3, XF2 };
    (void)signal, (void)info;
    const instruction i = decode(((ucontext_t *)context)->uc_mcontext.gregs);
    char *address = (char *)i.base; /* NOLINT(performance-no-int-to-ptr) */
    if (i.opcode == 0x49 && i.prefix == NONE && i.in_memory)
        load_configuration(address + i.index);
    else if (i.opcode == 0x49 && i.prefix == NONE) /* tilerelease */
        memset(&unit, 0, sizeof unit);
    else if (i.opcode == 0x49 && i.prefix == XF2) /* tilezero */
        memset(tile(i.reg), 0, sizeof unit.tiles[0]);
    else if (i.opcode == 0x4B && i.prefix != NONE) /* tileloadd, tileloaddt1 and tilestored */
        move_rows(i.reg, address, i.index, i.prefix == XF3);
    else if (i.opcode == 0x5C && i.prefix == XF3)
        multiply(i.reg, i.rm, i.third);
    else
        require(false, "an illegal instruction that is not emulated\n");
}

void test_emulate_amx(void) {
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
}
#else
void test_emulate_amx(void) {}
#endif
