#include "executable/cpu.h"

#include <string.h>
#include <unistd.h>

#define X86_64 "x86_64-unknown-linux-gnu"
#define AARCH64 "aarch64-unknown-linux-gnu"
#define AVX512 X86_64, "x86-64-v4", "+prfchw"

/* The best comes first. AMD's third level is near, and its cores keep many misses under way; Intel's servers don't. */
static const lks_cpu cpus[] = {
    {"amx", NULL, AVX512 ",+avx512bf16,+amx-tile,+amx-bf16", 64, 32, true, true, true, 2048 << 10, LKS_BF16_AMX},
    {"avx512_bf16", "amd", AVX512 ",+avx512bf16", 64, 32, true, false, true, 1024 << 10, LKS_BF16_DOT},
    {"avx512_bf16", "intel", AVX512 ",+avx512bf16", 64, 32, true, true, true, 1024 << 10, LKS_BF16_DOT},
    {"avx512", "amd", AVX512, 64, 32, true, false, true, 1024 << 10, LKS_NO_BF16_UNIT},
    {"avx512", "intel", AVX512, 64, 32, true, true, true, 1024 << 10, LKS_NO_BF16_UNIT},
    {"avx2", NULL, X86_64, "x86-64-v3", "+prfchw", 32, 16, false, false, true, 512 << 10, LKS_NO_BF16_UNIT},
    {"sse2", NULL, X86_64, "x86-64", "", 16, 16, false, false, false, 256 << 10, LKS_NO_BF16_UNIT},
    {"neon_bf16", NULL, AARCH64, "generic", "+bf16", 16, 32, false, false, true, 1024 << 10, LKS_BF16_MMLA},
    {"neon", NULL, AARCH64, "generic", "", 16, 32, false, false, true, 512 << 10, LKS_NO_BF16_UNIT},
};

bool lks_is_aarch64(const lks_cpu *cpu) {
    return strcmp(cpu->triple, AARCH64) == 0;
}

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>

/* Linux refuses if it is older than 5.16, or if a thread's stack for signals is too small to hold the tiles. */
static bool obtain_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, FEATURE_LEAF = 7, AMX_BF16 = 1 << 22 };
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0 &&
           __get_cpuid_count(FEATURE_LEAF, 0, &eax, &ebx, &ecx, &edx) && edx & AMX_BF16;
}

bool lks_runs_here(const lks_cpu *cpu) {
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd");
    if (lks_is_aarch64(cpu)) return false;
    if (cpu->bf16) return avx512 && __builtin_cpu_supports("avx512bf16") && (cpu->bf16 != LKS_BF16_AMX || obtain_amx());
    return strcmp(cpu->name, "avx512") == 0 ? avx512 : strcmp(cpu->name, "avx2") != 0 || avx2;
}

static const char *own_vendor(void) {
    return __builtin_cpu_is("amd") ? "amd" : "intel";
}
#else
#include <sys/auxv.h>

bool lks_runs_here(const lks_cpu *cpu) {
    return lks_is_aarch64(cpu) && (!cpu->bf16 || getauxval(AT_HWCAP2) & HWCAP2_BF16);
}

static const char *own_vendor(void) {
    return "intel";
}
#endif

static bool is_called(const lks_cpu *cpu, const char *name) {
    const size_t length = strlen(cpu->name);
    if (strncmp(name, cpu->name, length) != 0) return false;
    return !name[length] || (cpu->vendor && name[length] == '-' && strcmp(name + length + 1, cpu->vendor) == 0);
}

const lks_cpu *lks_cpu_tuning(const char *name, int position) {
    for (const lks_cpu *cpu = cpus; cpu < cpus + LKS_COUNT(cpus); cpu++)
        if (is_called(cpu, name) && position-- == 0) return cpu;
    return NULL;
}

const char *lks_cpu_without_bf16(const char *name) {
    const lks_cpu *cpu = lks_cpu_tuning(name, 0);
    while (cpu->bf16) cpu++;
    return cpu->name;
}

lks_status lks_find_cpu(const char *name, lks_cpu *cpu, lks_error *err) {
    const lks_cpu *best = cpus;
    while (!name && !lks_runs_here(best)) best++;
    const lks_cpu *tuning = NULL, *chosen = NULL;
    for (int i = 0; (tuning = lks_cpu_tuning(name ? name : best->name, i)); i++)
        if (!chosen || strcmp(tuning->vendor, own_vendor()) == 0) chosen = tuning;
    if (!chosen)
        return lks_fail(err, LKS_INVALID,
                        "there is no instruction set '%s'; use amx, avx512_bf16, avx512, avx2, sse2, neon_bf16 or neon",
                        name ? name : "");
    *cpu = *chosen;
    const long cache_bytes = name ? 0 : sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (cache_bytes >= 128 << 10 && cache_bytes <= 4096 << 10) cpu->cache_bytes = cache_bytes;
    return LKS_OK;
}
