/* What the tests of the simulated GPU share. Each test is its own process, so it can set knobs before start(). */
#ifndef TESTS_GPU_RULES_RULES_H
#define TESTS_GPU_RULES_RULES_H

#include "tests/helpers/suite.h"

#include <cuda.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) ck_assert_int_eq(call, 0)
/* The call returns this status, and the simulator has said these words. */
#define REFUSED(call, status, words)                                          \
    do {                                                                      \
        ck_assert_int_eq(call, status);                                       \
        ck_assert_msg(strstr(complaints(), words), "said: %s", complaints()); \
    } while (0)
#define KNOB(name, value) setenv("LOCKSTEP_SIM_" name, value, 1)
#define ADDRESS(pointer) ((CUdeviceptr)(uintptr_t)(pointer))
#define FLOATS(...) upload((float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}))

/* Of the device that this thread uses. */
extern _Thread_local CUcontext context;
extern _Thread_local CUstream stream, side;
extern _Thread_local CUevent event;

/* Begins to collect complaints, and uses device 0. */
void start(void);
void use_device(int device);
const char *complaints(void);

/* The image of kernels.cu, from malloc. */
char *compile_kernels(const char *architecture_option);
/* A launch does this itself, but a capture forbids it. */
void load_kernels(void);
CUresult launch(CUstream where, const char *kernel, unsigned blocks, unsigned threads, float *out, const float *in,
                long long n);
void add_one(CUstream where, float *out, const float *in);
/* `waiter` waits for what `other` holds so far. */
void follow(CUstream waiter, CUstream other);

void *allocate(size_t bytes);
void *upload(const void *values, size_t bytes);
void download(void *values, const void *from, size_t bytes);
float fetch(const float *from);

CUgraphExec end_capture(void);
/* Appends a conditional node to what `where` captures, and returns its bodies. */
CUgraph *add_conditional(CUstream where, CUgraphConditionalHandle handle, CUgraphConditionalNodeType type,
                         unsigned bodies);
CUgraphConditionalHandle new_handle(CUstream where, unsigned initial, unsigned flags);
/* Captures `body(side)` as that of an IF node, and tries to instantiate the graph. */
CUresult instantiate_as_body(void (*body)(void));

TCase *kernel_rules(void), *stream_rules(void), *graph_rules(void), *library_rules(void), *collective_rules(void);
TCase *matrix_rules(void);

#endif
