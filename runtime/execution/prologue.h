/* An executable's prologue on a CPU group, and the values that it keeps from call to call. */
#ifndef LKS_RUNTIME_EXECUTION_PROLOGUE_H
#define LKS_RUNTIME_EXECUTION_PROLOGUE_H

#include "runtime/device/group.h"

typedef struct lks_prologue lks_prologue;

/* The one that goes with `program`. `*out` must be closed even on failure. */
lks_status lks_prologue_open(lks_device_group *group, const lks_executable *executable,
                             const lks_device_program *program, lks_prologue **out, lks_error *err);
/* Takes NULL. */
void lks_prologue_close(lks_prologue *prologue);
/* Runs it, unless its values still hold, and adds them to the call's variables. */
lks_status lks_prologue_supply(lks_prologue *prologue, lks_call *call, lks_error *err);
/* As lks_executor_trim. Takes NULL. */
int64_t lks_prologue_trim(lks_prologue *prologue, int64_t most);

int64_t lks_kept_bytes(const lks_executable *executable);

#endif
