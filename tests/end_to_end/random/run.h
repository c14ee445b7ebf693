/* Makes a trial's calls in one way, and records what each leaves. All of these raise on the arena. */
#ifndef TESTS_RANDOM_RUN_H
#define TESTS_RANDOM_RUN_H

#include "ir/graph.h"
#include "tests/end_to_end/random/record.h"

lks_step *read_step(lks_arena *arena, const char *text, int replicas, bool exact);
/* As little as gives the step a meaning. */
lks_step *reference_step(const trial *t, const lks_step *source);
/* Prints the step at a stage, and gives what is read back from that, having checked that it prints the same. */
lks_step *reprinted_step(const trial *t, const lks_step *source, lks_stage stage, bool optimize);

record interpret(const trial *t, const lks_step *step);
/* Takes a step as `interpret` does. */
record run_in_onnx_runtime(const trial *t, const lks_step *step);

/* `source` is for the configuration's replicas. If the trial has no other configuration to compare with, this makes the
 * calls twice over, and checks that they give the same bits. */
record run_compiled(const trial *t, const configuration *on, const lks_step *source);

#endif
