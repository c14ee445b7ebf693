#include "tests/gpu/libraries/tensor.h"

#include <math.h>

size_t sim_count(const sim_tensor *tensor) {
    return (size_t)(tensor->size[0] * tensor->size[1] * tensor->size[2] * tensor->size[3]);
}

bool sim_reach_tensor(const char *what, const sim_tensor *tensor, size_t alignment) {
    const size_t element = lks_dtype_bytes(tensor->dtype);
    size_t span = 1;
    for (int axis = 0; axis < 4; axis++) span += (size_t)((tensor->size[axis] - 1) * tensor->stride[axis]);
    return !sim_count(tensor) ||
           sim_reach(what, tensor->address, span * element, alignment > element ? alignment : element);
}

bool sim_use_workspace(void *workspace, size_t bytes) {
    if (!sim_reach("the workspace", workspace, bytes, 16)) return false;
    sim_poison(workspace, bytes < 4096 ? bytes : 4096);
    return true;
}

static double round_operand(double value, sim_rounding rounding) {
    uint32_t bits = 0;
    if (rounding == SIM_TF32) {
        lks_set_float(LKS_F32, &bits, 0, value);
        if (isfinite(value)) bits = (bits + 0x1000) & ~0x1fffU;
        return lks_get_float(LKS_F32, &bits, 0);
    }
    const lks_dtype half = rounding == SIM_F16 ? LKS_F16 : LKS_BF16;
    lks_set_float(half, &bits, 0, value);
    return lks_get_float(half, &bits, 0);
}

/* Visits the elements in dense order, with `at` as each one's offset. */
#define EACH_ELEMENT(tensor, at)                                                                                      \
    for (int64_t i = 0; i < (tensor)->size[0]; i++)                                                                   \
        for (int64_t j = 0; j < (tensor)->size[1]; j++)                                                               \
            for (int64_t k = 0; k < (tensor)->size[2]; k++)                                                           \
                for (int64_t l = 0, at = i * (tensor)->stride[0] + j * (tensor)->stride[1] + k * (tensor)->stride[2]; \
                     l < (tensor)->size[3]; l++, at += (tensor)->stride[3])

double *sim_load(const sim_tensor *tensor, sim_rounding rounding) {
    double *values = sim_zeroed(sim_count(tensor) * sizeof *values), *next = values;
    const float *floats = tensor->dtype == LKS_F32 ? tensor->address : NULL;
    EACH_ELEMENT(tensor, at) *next++ = floats ? floats[at] : lks_get_float(tensor->dtype, tensor->address, (size_t)at);
    for (double *value = values; floats && rounding && value < next; value++) *value = round_operand(*value, rounding);
    return values;
}

void sim_store(const sim_tensor *tensor, const double *values) {
    EACH_ELEMENT(tensor, at) lks_set_float(tensor->dtype, (void *)tensor->address, (size_t)at, *values++);
}

void sim_blend(double *values, double alpha, double beta, const sim_tensor *prior) {
    double *old = beta != 0 ? sim_load(prior, SIM_EXACT) : NULL;
    for (size_t i = 0, count = sim_count(prior); i < count; i++)
        values[i] = old ? alpha * values[i] + beta * old[i] : alpha * values[i];
    free(old);
}

__attribute__((target_clones("avx2", "default"))) static void
add_rows(double *restrict c, const double *a, int64_t step, const double *b, int64_t n, int64_t k, bool single) {
    int64_t l = 0;
    for (; l + 4 <= k; l += 4, b += 4 * n) {
        const double a0 = a[l * step], a1 = a[(l + 1) * step], a2 = a[(l + 2) * step], a3 = a[(l + 3) * step];
        for (int64_t j = 0; j < n; j++) {
            const double sum = c[j] + (a0 * b[j] + a1 * b[n + j] + a2 * b[2 * n + j] + a3 * b[3 * n + j]);
            c[j] = single ? (float)sum : sum;
        }
    }
    for (; l < k; l++, b += n)
        for (int64_t j = 0; j < n; j++) c[j] = single ? (float)(c[j] + a[l * step] * b[j]) : c[j] + a[l * step] * b[j];
}

void sim_multiply(double *c, const double *a, const int64_t a_stride[2], const double *b, int64_t m, int64_t n,
                  int64_t k, bool single) {
    enum { DEPTH = 64 }; /* rows of b that stay in the cache */
    for (int64_t l = 0; l < k; l += DEPTH)
        for (int64_t i = 0; i < m; i++)
            add_rows(c + i * n, a + i * a_stride[0] + l * a_stride[1], a_stride[1], b + l * n, n,
                     k - l < DEPTH ? k - l : DEPTH, single);
}
