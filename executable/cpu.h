/* What scheduling needs to know of a CPU. A new instruction set, or a new tuning of one, is a row of the table in
 * cpu.c. */
#ifndef LKS_EXECUTABLE_CPU_H
#define LKS_EXECUTABLE_CPU_H

#include "support/error.h"

#include <stdbool.h>
#include <stdint.h>

/* The instruction that multiplies bf16 and adds the products to f32. */
typedef enum lks_bf16_unit {
    LKS_NO_BF16_UNIT,
    LKS_BF16_DOT,  /* AVX-512's vdpbf16ps: two terms for each lane */
    LKS_BF16_MMLA, /* Arm's bfmmla: four terms for each of 2 by 2 sums in a register */
    LKS_BF16_AMX   /* tdpbf16ps: 32 terms for each of 16 by 16 sums in a tile register */
} lks_bf16_unit;

typedef struct lks_cpu {
    const char *name;                    /* of its instruction set */
    const char *vendor;                  /* whose CPUs it is tuned for, or NULL if the instruction set has one tuning */
    const char *triple, *cpu, *features; /* as LLVM knows them */
    int vector_bytes, registers;
    bool cheap_masks;    /* a masked load or store costs no more than a plain one */
    bool slow_misses;    /* few lines can be on their way to the second level at once, and each takes long */
    bool converts_f16;   /* to f32 and back, a vector at a time */
    int64_t cache_bytes; /* a core's second level */
    lks_bf16_unit bf16;
} lks_cpu;

/* `name` is an instruction set, such as "avx512", which gets the tuning that suits this machine; or one tuning, such as
 * "avx512-amd"; or NULL for the best that this machine runs, with this machine's cache. */
lks_status lks_find_cpu(const char *name, lks_cpu *cpu, lks_error *err);
/* Each tuning that `name` may mean on some machine, by `position` from 0; then NULL. */
const lks_cpu *lks_cpu_tuning(const char *name, int position);
/* The name of the instruction set that `name` adds a bf16 unit to, or else of `name`'s own. It must exist. */
const char *lks_cpu_without_bf16(const char *name);
bool lks_is_aarch64(const lks_cpu *cpu);
/* For AMX this asks Linux to let the process use the tile registers, which lasts. */
bool lks_runs_here(const lks_cpu *cpu);

#endif
