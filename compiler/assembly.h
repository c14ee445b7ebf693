/* From a lowered step to an executable. All of it lies in the arena of the step's module. */
#ifndef LKS_COMPILER_ASSEMBLY_H
#define LKS_COMPILER_ASSEMBLY_H

#include "backends/cuda/program.h"
#include "executable/executable.h"
#include "executable/request.h"

/* All but its programs, from the step as it was elaborated, differentiated and lowered. Raises. */
lks_executable lks_begin_executable(const lks_step *source, const lks_step *whole, const lks_step *lowered,
                                    const lks_compile_options *options, const lks_target *target);

/* Plans the fused step for each of the target's groups, and generates its code. `cached` says whether the cache, which
 * may be NULL, had all of that. Needs no guard. */
lks_status lks_add_programs(lks_executable *executable, const lks_step *fused, const lks_request *request,
                            const char *cache, bool *cached, lks_error *err);

/* The first of those steps. Raises. */
lks_plan *lks_plan_for(const lks_step *fused, const lks_request *request, const lks_group_target *group);
/* With all the kernels in one source. */
lks_cuda_options lks_cuda_options_for(const lks_request *request, const lks_group_target *group);

#endif
