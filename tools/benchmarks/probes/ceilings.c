/* What plain C gets from this machine on as many threads as its argument says: GFLOP/s of multiply-adds, GB/s of a
 * triad, and the milliseconds of the scalar loop in probes.mir. Each is the best of several tries. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 20 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

enum { TRIES = 7, ROUNDS = 20000000, ELEMENTS = 16000000, TRIPS = 10000000, MOST_THREADS = 1024 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

typedef struct {
    pthread_t thread;
    float *a, *b, *y;
    int count;
    volatile float kept; /* so that the compiler can neither foresee nor drop the work */
} share;

static void *multiply_add(void *argument) {
    share *own = argument;
    const lanes factor = (lanes){0} + own->kept;
    lanes sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 20
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    }
    for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    own->kept = sums[0][0] > 0 ? 0.5F : 0.25F;
    return NULL;
}

static void *triad(void *argument) {
    const share *own = argument;
    for (int i = 0; i < own->count; i++) own->y[i] = own->a[i] + 1.5F * own->b[i];
    return NULL;
}

static void *scalar_loop(void *argument) {
    share *own = argument;
    float x = own->kept;
    for (int i = 0; i < TRIPS; i++) x = x * 0.999F + 0.001F;
    own->kept = x / 2;
    return NULL;
}

static double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double best_seconds(void *(*work)(void *), share *shares, int threads) {
    double best = 1e9;
    for (int try = 0; try < TRIES; try++) {
        const double start = seconds_now();
        for (int i = 0; i < threads; i++)
            if (pthread_create(&shares[i].thread, NULL, work, &shares[i]) != 0) abort();
        for (int i = 0; i < threads; i++) pthread_join(shares[i].thread, NULL);
        const double spent = seconds_now() - start;
        if (spent < best) best = spent;
    }
    return best;
}

int main(int count, char **words) {
    static share shares[MOST_THREADS];
    static float a[ELEMENTS], b[ELEMENTS], y[ELEMENTS];
    const int threads = count == 2 ? (int)strtol(words[1], NULL, 10) : 0;
    if (threads < 1 || threads > MOST_THREADS) return 2;
    for (int i = 0; i < ELEMENTS; i++) a[i] = b[i] = 1;
    for (int i = 0, each = ELEMENTS / threads, at = 0; i < threads; i++, at += each)
        shares[i] = (share){.a = a + at, .b = b + at, .y = y + at, .count = each, .kept = 0.5F};
    printf("%g ", 2e-9 * threads * ROUNDS * CHAINS * LANES / best_seconds(multiply_add, shares, threads));
    printf("%g ", 3e-9 * sizeof(float) * ELEMENTS / best_seconds(triad, shares, threads));
    printf("%g\n", 1e3 * best_seconds(scalar_loop, shares, 1));
    return 0;
}
