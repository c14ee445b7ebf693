/* Runs one step of a model in a chosen way, and compares two ways. Each function fails the test, with the error's
 * message, if it can't do its job.
 *
 *     test_compare("step s(x: f32[batch, 3]) { y = sum(x); return y }", (test_way){.replicas = 3, .batch = 7}, 1e-6);
 *
 *     test_run *run = test_open(text, (test_way){.step = "train"});
 *     test_set(test_input(run, "x"), TEST_NUMBERS(1, 2, 3));
 *     test_call(run);
 *     test_assert_numbers(test_output(run, "y"), 1e-6, TEST_NUMBERS(6));
 *     test_close(run);
 */
#ifndef TESTS_HELPERS_RUN_H
#define TESTS_HELPERS_RUN_H

#include "executable/call.h"
#include "ir/graph.h"
#include "tests/helpers/tensor.h"

typedef struct test_run test_run;

/* A back end other than the interpreter. It takes the step from LKS_STAGE_IR on. */
typedef struct test_engine {
    lks_status (*open)(test_run *run);
    lks_status (*call)(test_run *run, const lks_call *call);
    void (*close)(test_run *run);
} test_engine;

/* {0} is the reference: the first step, not optimized, in the interpreter, on one device. */
typedef struct test_way {
    const char *step;
    int64_t batch; /* 5 if 0 */
    uint64_t seed;
    lks_dtype precision; /* a half type asks for mixed precision */
    bool exact;

    int replicas;              /* any count but 0 takes the step through replication */
    bool optimize;             /* always so with an engine */
    lks_stage stage;           /* takes the step at least this far */
    const test_engine *engine; /* see compiled.h */
    bool unfused, folded;      /* the second lets threads become replicas */
    int threads;               /* in each replica; 1 if 0 */
    const char *cpu;           /* NULL for this machine's instruction set */
    int64_t capacity;          /* the batch if 0 */
    const char *devices;       /* as in "gpu:0,cpu:0", one for each replica; NULL for CPUs */
    unsigned without;          /* a bit for each lks_part */
    const char *cache;         /* a folder for compiled code, or NULL for $LOCKSTEP_CACHE */
} test_way;

typedef LKS_LIST(test_tensor) test_tensors;

struct test_run {
    lks_arena arena;
    test_way way; /* with its defaults filled in */
    lks_module *module;
    lks_step *step; /* after the passes */
    test_tensors feeds, variables, outputs;
    uint64_t call_count;
    lks_error err;
    void *engine_state;
};

/* Compiles the step, sets the variables to their initial values, and makes up the inputs from their names: floats
 * between 0.1 and 1 in size, integers from 0 to 2, and rows of varied lengths. An input with a default keeps it. */
test_run *test_open(const char *text, test_way way);
/* The same, but a model that is refused gives a run whose `err` says why. */
test_run *test_try_open(const char *text, test_way way);
/* The same for a module that `make` adds steps to. */
test_run *test_try_open_made(void (*make)(lks_module *module, const void *context), const void *context, test_way way);
void test_close(test_run *run);

/* An input's other feeds are named like "lengths(x)", "spans(x)" and "hash_bucket(x)". */
test_tensor *test_input(test_run *run, const char *name);
test_tensor *test_variable(test_run *run, const char *name);
test_tensor *test_output(test_run *run, const char *name);

/* Both check the guard bytes of every tensor. */
void test_call(test_run *run);
lks_status test_try_call(test_run *run);

/* Every output and variable. */
void test_assert_same(const test_run *got, const test_run *wanted, double tolerance);
/* To the bit, signs of zeros too. Any NaN matches any. */
void test_assert_same_bits(const test_run *got, const test_run *wanted);
/* The same step, batch, seed and precision, in the reference way. */
test_way test_reference(test_way way);
/* Calls the step twice in `way` and in its reference, and compares them each time. */
void test_compare(const char *text, test_way way, double tolerance);
/* Compiling the step, or else calling it, fails with an error that holds `words`. */
void test_assert_fails(const char *text, test_way way, const char *words);

/* How many such nodes the block holds, at any depth. */
int test_count_ops(const lks_block *block, lks_op op);

#endif
