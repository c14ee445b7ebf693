/* The passes by name, for those who dump or skip one. A pass that runs several times is "simplify.1", "simplify.2" and
 * so on, and "simplify" stands for all of those. Every failure is LKS_MISUSE. */
#ifndef LKS_PASSES_PIPELINE_H
#define LKS_PASSES_PIPELINE_H

#include "passes/passes.h"
#include "support/options.h"

/* In their order. */
lks_names lks_pass_names(void);
/* The stage to ask lks_run_passes for, with this name as its `last_pass`. */
lks_status lks_stage_of_pass(const char *name, lks_stage *stage, lks_error *err);
/* Fails, with the reason, unless the name may be among its `skipped`. */
lks_status lks_check_skippable(const char *name, lks_error *err);
/* Whether an exact step would round in another way without a pass of that name. */
bool lks_pass_changes_exact_bits(const char *name);

#endif
