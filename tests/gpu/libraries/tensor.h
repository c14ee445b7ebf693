/* The arithmetic behind the stand-ins for cuBLAS and cuDNN. It works on dense copies in double precision. */
#ifndef TESTS_GPU_LIBRARIES_TENSOR_H
#define TESTS_GPU_LIBRARIES_TENSOR_H

#include "support/dtype.h"
#include "tests/gpu/sim.h"

/* Device memory seen as four axes. Strides count elements. */
typedef struct {
    const void *address;
    lks_dtype dtype;
    int64_t size[4], stride[4];
} sim_tensor;

/* What a tensor core rounds f32 operands to. */
typedef enum { SIM_EXACT, SIM_TF32, SIM_F16, SIM_BF16 } sim_rounding;

size_t sim_count(const sim_tensor *tensor);
bool sim_reach_tensor(const char *what, const sim_tensor *tensor, size_t alignment);
/* Overwrites the start of a workspace, as a library may. */
bool sim_use_workspace(void *workspace, size_t bytes);

/* The caller frees the result. */
double *sim_load(const sim_tensor *tensor, sim_rounding rounding);
void sim_store(const sim_tensor *tensor, const double *values);
/* values = alpha * values + beta * prior, where prior is not read if beta is 0. */
void sim_blend(double *values, double alpha, double beta, const sim_tensor *prior);

/* c[m, n] += a[m, k] b[k, n], summed in f32 if `single`. All are dense but `a`, which has strides. */
void sim_multiply(double *c, const double *a, const int64_t a_stride[2], const double *b, int64_t m, int64_t n,
                  int64_t k, bool single);

#endif
