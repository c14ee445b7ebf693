/* The command that sorts rows, or finds some of their ranks. */
#ifndef LKS_RUNTIME_DEVICE_CPU_SORT_H
#define LKS_RUNTIME_DEVICE_CPU_SORT_H

#include "executable/program.h"

/* Does this thread's part, at this replica's `sizes`. Gives false if the call was abandoned. */
bool lks_sort(const lks_device_program *program, const lks_command *command, lks_thread *thread,
              const lks_sizes *sizes);

#endif
