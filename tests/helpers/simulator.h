/* A test's hold on the simulated GPU of tests/gpu. It reads its knobs once in a process, and each test is one. */
#ifndef TESTS_HELPERS_SIMULATOR_H
#define TESTS_HELPERS_SIMULATOR_H

/* Sets LOCKSTEP_SIM_name, for this test and the commands that it runs. */
void test_knob(const char *name, const char *value);
/* Makes the commands that this test runs miss a library, such as "nccl". */
void test_hide_library(const char *name);

/* These two need test_command_begin. Each reading gives what is new in the log. */
void test_start_log(void);
const char *test_read_log(void);

/* How many times `words` occurs. */
int test_occurrences(const char *text, const char *words);

#endif
