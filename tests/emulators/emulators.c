/* The linker sends the library's calls of three functions here. */
#include "tests/emulators/emulators.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static const char *missing_for(const lks_cpu *cpu);

/* The names are the linker's. NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl51-cpp) */
#define WRAPPER(result, name, ...)     \
    result __real_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__)

WRAPPER(bool, lks_runs_here, const lks_cpu *cpu) {
    return !missing_for(cpu);
}

WRAPPER(lks_status, lks_open_cpu_group, lks_group_target target, lks_device_group **out, lks_error *err) {
    if (!__real_lks_runs_here(&target.cpu)) {
        if (lks_is_aarch64(&target.cpu)) return test_open_qemu_group(target, out, err);
        if (target.cpu.bf16 == LKS_BF16_AMX) test_emulate_amx();
    }
    return __real_lks_open_cpu_group(target, out, err);
}

/* The library's threads block every signal, and amx.c needs this one. */
WRAPPER(int, sigfillset, sigset_t *set) {
    return __real_sigfillset(set) || sigdelset(set, SIGILL);
}

static const char *missing_for(const lks_cpu *cpu) {
    if (__real_lks_runs_here(cpu)) return NULL;
    if (lks_is_aarch64(cpu)) return test_has_qemu() ? NULL : "QEMU and a cross compiler, which tools/test installs";
    if (cpu->bf16 != LKS_BF16_AMX) return "another CPU";
    return __real_lks_runs_here(lks_cpu_tuning("avx512_bf16", 0)) ? NULL : "a CPU with AVX-512 BF16";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl51-cpp) */

void test_skip_unless_runs(const char *cpu) {
    enum { SKIPPED = 77 };
    const char *missing = missing_for(lks_cpu_tuning(cpu, 0));
    if (!missing) return;
    printf("%s needs %s\n", cpu, missing);
    exit(SKIPPED);
}

const char *test_emulated_cpu(int position) {
    static const char *const names[] = {"neon", "neon_bf16", "amx"};
    return position < LKS_COUNT(names) ? names[position] : NULL;
}
