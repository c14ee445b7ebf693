/* Times a loop of nothing but multiply-adds, in the widest vectors that this CPU has. */
#include "bench.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { CHAINS = 12, ROUNDS = 1 << 20, TRIES = 12 }; /* enough chains to hide the latency; a try takes 2 ms or so */

/* Defines a function that runs the loop, and gives the operations of one `step`. */
#define LOOP(name, features, vector, step, operations)                                  \
    __attribute__((target(features))) static int name(float *kept) {                    \
        const vector k = (vector){0} + *kept;                                           \
        vector sums[CHAINS];                                                            \
        for (int i = 0; i < CHAINS; i++) sums[i] = k * (float)i;                        \
        for (int round = 0; round < ROUNDS; round++) {                                  \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) sums[i] = (step); \
        }                                                                               \
        for (int i = 0; i < CHAINS; i++) *kept += sums[i][0];                           \
        return (operations);                                                            \
    }

typedef int loop_fn(float *kept);

#if defined(__x86_64__)
#include <immintrin.h>

LOOP(in_bf16, "avx512f,avx512bf16", __m512, _mm512_dpbf16_ps(sums[i], (__m512bh)k, (__m512bh)k), 64)
LOOP(in_avx512, "avx512f", __m512, _mm512_fmadd_ps(sums[i], k, k), 32)
LOOP(in_avx2, "avx2,fma", __m256, _mm256_fmadd_ps(sums[i], k, k), 16)
LOOP(in_sse2, "sse2", __m128, _mm_add_ps(_mm_mul_ps(sums[i], k), k), 8)

static loop_fn *best_loop(lks_dtype dtype) {
    if (dtype == LKS_BF16 && __builtin_cpu_supports("avx512bf16")) return in_bf16;
    if (__builtin_cpu_supports("avx512f")) return in_avx512;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? in_avx2 : in_sse2;
}
#else
#include <arm_neon.h>

LOOP(in_neon, "+simd", float32x4_t, vfmaq_f32(sums[i], k, k), 8)

static loop_fn *best_loop(lks_dtype dtype) {
    (void)dtype;
    return in_neon;
}
#endif

typedef struct runner {
    pthread_t thread;
    loop_fn *loop;
    float kept; /* so that the compiler can neither foresee nor drop the work */
    double gflops[TRIES];
} runner;

static void *run_tries(void *argument) {
    runner *r = argument;
    for (int i = 0; i < TRIES; i++) {
        const double start = now_seconds();
        r->kept = 0.5F;
        const double operations = (double)r->loop(&r->kept) * CHAINS * ROUNDS;
        r->gflops[i] = 1e-9 * operations / (now_seconds() - start);
    }
    return NULL;
}

double fma_peak(lks_dtype dtype, int cores) {
    runner *runners = calloc((size_t)cores, sizeof *runners);
    int started = 0;
    for (; runners && started < cores; started++) {
        runners[started].loop = best_loop(dtype);
        if (pthread_create(&runners[started].thread, NULL, run_tries, &runners[started]) != 0) break;
    }
    for (int k = 0; k < started; k++) pthread_join(runners[k].thread, NULL);
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double together = 0;
        for (int k = 0; k < started; k++) together += runners[k].gflops[i];
        best = fmax(best, together);
    }
    free(runners);
    return best;
}
