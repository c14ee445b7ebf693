/* Tensor cores, asynchronous copies and dynamic shared memory. */
#include "tests/gpu/rules/rules.h"

#include <nvrtc.h>
#include <stdio.h>

enum { NONE, NO_WAIT, NO_BARRIER, LOST_LANE, MISALIGNED_ROW, MISALIGNED_COPY };
enum { ITEMS = 256, SHARED_BYTES = 4 * ITEMS };

static CUfunction load(const char *name) {
    static const char *const paths[] = {"backends/cuda/prelude.cuh", "backends/cuda/tensor_cores.cuh",
                                        "tests/gpu/rules/matrices.cu"};
    static char source[1 << 16];
    size_t size = 0;
    for (int i = 0; i < 3; i++) {
        FILE *file = fopen(paths[i], "r");
        ck_assert_ptr_nonnull(file);
        size += fread(source + size, 1, sizeof source - 1 - size, file);
        fclose(file);
    }
    nvrtcProgram program = NULL;
    OK(nvrtcCreateProgram(&program, source, "matrices.cu", 0, NULL, NULL));
    OK(nvrtcCompileProgram(program, 1, (const char *[]){"-arch=compute_80"}));
    OK(nvrtcGetPTXSize(program, &size));
    char *image = malloc(size);
    OK(nvrtcGetPTX(program, image));
    OK(nvrtcDestroyProgram(&program));
    CUmodule module = NULL;
    CUfunction function = NULL;
    OK(cuModuleLoadData(&module, image));
    free(image);
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

/* Whole numbers that both types hold, in no pattern that a wrong layout would keep. */
static int item(int at) {
    return at * at % 251 % 31 - 15;
}

static CUresult multiply(CUfunction function, bool is_bf16, int fault, unsigned shared_bytes, float **c) {
    uint16_t factors[2 * ITEMS + 1];
    for (int i = 0; i <= 2 * ITEMS; i++) {
        const float value = (float)item(i);
        uint32_t bits = 0;
        memcpy(&bits, &value, sizeof bits);
        const uint32_t f16 = (bits >> 16 & 0x8000) | ((bits >> 13 & 0x3FFFF) - (112 << 10));
        factors[i] = (uint16_t)(is_bf16 || !bits ? bits >> 16 : f16);
    }
    struct {
        float *c;
        void *factors;
        int fault;
    } arguments = { *c = allocate(ITEMS * sizeof **c), upload(factors, sizeof factors), fault};
    const CUresult status =
        cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, shared_bytes, stream, (void *[]){&arguments}, NULL);
    return status ? status : cuStreamSynchronize(stream);
}

START_TEST(a_warp_multiplies_matrices) {
    KNOB("ORDER", _i ? "backward" : "forward");
    start();
    float *c = NULL, found[ITEMS];
    OK(multiply(load(_i ? "of_bf16" : "of_f16"), _i, NONE, SHARED_BYTES, &c));
    download(found, c, sizeof found);
    for (int at = 0; at < ITEMS; at++) {
        int sum = 1;
        for (int k = 0; k < 16; k++)
            if (k * 16 + at % 16 < ITEMS - 3) sum += item(at / 16 * 16 + k) * item(ITEMS + k * 16 + at % 16);
        ck_assert_float_eq(found[at], sum);
    }
}

START_TEST(a_copy_arrives_only_when_it_is_awaited) {
    start();
    float *c = NULL;
    OK(multiply(load("of_bf16"), true, NO_WAIT, SHARED_BYTES, &c));
    ck_assert_float_nan(fetch(c));
}

START_TEST(a_misuse_is_a_fault) {
    static const struct {
        int fault, shared_bytes;
        CUresult status;
        const char *words;
    } cases[] = {{NO_BARRIER, SHARED_BYTES, CUDA_ERROR_LAUNCH_FAILED, "no barrier between"},
                 {LOST_LANE, SHARED_BYTES, CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane 5 of warp 0 never comes"},
                 {MISALIGNED_ROW, SHARED_BYTES, CUDA_ERROR_MISALIGNED_ADDRESS, "ldmatrix"},
                 {MISALIGNED_COPY, SHARED_BYTES, CUDA_ERROR_MISALIGNED_ADDRESS, "cp.async"},
                 {NONE, SHARED_BYTES - 1, CUDA_ERROR_ILLEGAL_ADDRESS, "bounds of shared memory"}};
    start();
    float *c = NULL;
    REFUSED(multiply(load("of_bf16"), true, cases[_i].fault, cases[_i].shared_bytes, &c), cases[_i].status,
            cases[_i].words);
}

START_TEST(much_shared_memory_must_be_asked_for) {
    const CUfunction_attribute most = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    KNOB("CAPABILITY", "8.6");
    start();
    float *c = NULL;
    CUfunction function = load("of_bf16");
    REFUSED(multiply(function, true, NONE, 99 << 10, &c), CUDA_ERROR_INVALID_VALUE, "only 49152 bytes");
    REFUSED(cuFuncSetAttribute(function, most, 100 << 10), CUDA_ERROR_INVALID_VALUE, "can't have 102400");
    OK(cuFuncSetAttribute(function, most, 99 << 10));
    OK(multiply(function, true, NONE, 99 << 10, &c));
}

TCase *matrix_rules(void) {
    TCase *rules = tcase_create("matrices");
    tcase_add_loop_test(rules, a_warp_multiplies_matrices, 0, 2);
    tcase_add_test(rules, a_copy_arrives_only_when_it_is_awaited);
    tcase_add_loop_test(rules, a_misuse_is_a_fault, 0, 5);
    tcase_add_test(rules, much_shared_memory_must_be_asked_for);
    return rules;
}
