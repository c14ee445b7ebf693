/* The commands that need no generated code and no other group: copies, clears and sums. */
#ifndef LKS_RUNTIME_DEVICE_CPU_BUILTINS_H
#define LKS_RUNTIME_DEVICE_CPU_BUILTINS_H

#include "executable/program.h"
#include "executable/thread.h"

/* Does this thread's part, at this replica's `sizes`. */
void lks_perform(const lks_device_program *program, const lks_command *command, const lks_thread *thread,
                 const lks_sizes *sizes);

#endif
