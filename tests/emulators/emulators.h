/* A program that is linked with these runs steps on instruction sets that its machine lacks. See README.md. */
#ifndef TESTS_EMULATORS_EMULATORS_H
#define TESTS_EMULATORS_EMULATORS_H

#include "runtime/device/group.h"

/* "neon", "neon_bf16" and "amx"; NULL past the last. */
const char *test_emulated_cpu(int position);
/* Unless the instruction set runs here, natively or not, says what is missing and exits as a skipped test does. */
void test_skip_unless_runs(const char *cpu);

/* aarch64.c */
bool test_has_qemu(void);
lks_status test_open_qemu_group(lks_group_target target, lks_device_group **out, lks_error *err);

/* amx.c: from now on, the process's tile instructions are emulated. */
void test_emulate_amx(void);

#endif
