/* Compiling, launching and running kernels. */
#include "tests/gpu/rules/rules.h"

#include <nvrtc.h>

static const char *const orders[] = {"forward", "backward"};

static float *counting(int count) {
    float values[4096];
    for (int i = 0; i < count; i++) values[i] = (float)i;
    return upload(values, (size_t)count * sizeof *values);
}

START_TEST(a_block_reduction_is_right_in_both_orders) {
    KNOB("ORDER", orders[_i]);
    start();
    float *out = allocate(3 * sizeof *out);
    OK(launch(stream, "block_sum", 3, 1024, out, counting(3072), 0));
    for (int block = 0; block < 3; block++) ck_assert_float_eq(fetch(out + block), 1024 * (1024 * block + 511.5));
    OK(launch(stream, "last_writer", 3, 70, out, NULL, 0));
    ck_assert_float_eq(fetch(out), _i ? 0 : 209);
}

START_TEST(a_dropped_barrier_is_a_race_in_both_orders) {
    KNOB("ORDER", orders[_i]);
    KNOB("DROP_BARRIER", _i ? "all" : "1");
    start();
    OK(launch(stream, "block_sum", 1, 128, allocate(4), counting(128), 0));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_FAILED, "no barrier between");
}

START_TEST(unreported_a_dropped_barrier_spoils_the_answer) {
    KNOB("DROP_BARRIER", "all");
    KNOB("RACES", "allow");
    start();
    float *out = allocate(4);
    OK(launch(stream, "block_sum", 1, 128, out, counting(128), 0));
    ck_assert_float_nan(fetch(out));
}

START_TEST(lanes_need_a_warp_barrier) {
    start();
    float *out = allocate(32 * sizeof *out), *in = counting(32);
    OK(launch(stream, "reverse_warp", 1, 32, out, in, 1));
    ck_assert_float_eq(fetch(out + 1), 30);
    OK(launch(stream, "reverse_warp", 1, 32, out, in, 0));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_FAILED, "no barrier between");
}

START_TEST(a_warp_barrier_does_not_order_other_warps) {
    start();
    OK(launch(stream, "overwrite_early", 1, 64, allocate(256), NULL, 0));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_LAUNCH_FAILED, "writes shared memory that thread 31 read");
}

START_TEST(each_block_finds_shared_memory_poisoned) {
    start();
    float *out = allocate(8), *in = FLOATS(5);
    OK(launch(stream, "read_shared", 2, 1, out, in, 0));
    ck_assert_float_eq(fetch(out), 5);
    ck_assert_float_nan(fetch(out + 1));
    OK(launch(stream, "read_shared", 1, 1, out, in, 8));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS, "past the bounds of an array");
}

START_TEST(a_shuffle_needs_every_lane) {
    start();
    float *out = allocate(128), *in = counting(32);
    OK(launch(stream, "shuffle_after_exit", 1, 32, out, in, 32));
    ck_assert_float_eq(fetch(out + 20), 3);
    OK(launch(stream, "shuffle_after_exit", 1, _i ? 31 : 32, out, in, 31));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_INSTRUCTION, "lane 31 of warp 0 never comes");
}

START_TEST(a_block_meets_at_one_barrier) {
    start();
    OK(launch(stream, "split_barrier", 1, 64, NULL, NULL, 32));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_INSTRUCTION, "split between the barriers");
}

START_TEST(a_stray_access_is_a_sticky_error) {
    static const char *const words[] = {"passes the bounds", "neither device nor pinned", "another device",
                                        "been freed"};
    start();
    float pageable[8] = {0}, *foreign = counting(8);
    use_device(1);
    float *freed = counting(8), *sources[] = {counting(7), pageable, foreign, freed};
    OK(cuMemFree(ADDRESS(freed)));
    OK(launch(stream, "add_one", 1, 32, allocate(32), sources[_i], 8));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS, words[_i]);
    ck_assert_int_eq(cuMemAlloc(&(CUdeviceptr){0}, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuDevicePrimaryCtxRelease(1));
    use_device(1);
    ck_assert_float_eq(fetch(FLOATS(2)), 2);
}

START_TEST(wide_accesses_must_be_aligned) {
    start();
    float *out = allocate(32), *in = counting(8);
    OK(launch(stream, "copy_four", 1, 1, out, in + 4, 0));
    ck_assert_float_eq(fetch(out + 3), 7);
    OK(launch(stream, "copy_four", 1, 1, _i ? out + 2 : out, _i ? in : in + 2, 0));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned");
}

START_TEST(launches_have_limits) {
    start();
    REFUSED(launch(stream, "add_one", 0, 32, NULL, NULL, 0), CUDA_ERROR_INVALID_VALUE, "grid of 0");
    REFUSED(launch(stream, "add_one", 1, 257, NULL, NULL, 0), CUDA_ERROR_INVALID_VALUE, "bound is 256");
    REFUSED(launch(stream, "block_sum", 1, 1025, NULL, NULL, 0), CUDA_ERROR_INVALID_VALUE, "bound is 1024");
    CUstream foreign = stream;
    use_device(1);
    REFUSED(launch(foreign, "add_one", 1, 32, NULL, NULL, 0), CUDA_ERROR_INVALID_HANDLE, "current context");
}

START_TEST(arithmetic_follows_the_options) {
    start();
    float *out = allocate(16);
    OK(launch(stream, "arithmetic", 1, 1, out, FLOATS(1 + 0x1p-12F, 1 + 0x1p-11F, 0x1p-126F), 0));
    ck_assert_float_eq(fetch(out), 0);
    ck_assert_float_eq(fetch(out + 1), 0x1p-24F);
    ck_assert_float_eq(fetch(out + 2), 0);
    ck_assert_float_eq(fetch(out + 3), (float)exp(1 + 0x1p-12));
}

START_TEST(an_image_must_suit_the_device) {
    static const struct {
        const char *option;
        CUresult status;
    } cases[] = {{"-arch=sm_80", CUDA_SUCCESS},
                 {"-arch=sm_89", CUDA_ERROR_NO_BINARY_FOR_GPU},
                 {"-arch=sm_75", CUDA_ERROR_NO_BINARY_FOR_GPU},
                 {"-arch=compute_75", CUDA_SUCCESS},
                 {"-arch=compute_90", CUDA_ERROR_INVALID_PTX}};
    KNOB("CAPABILITY", "8.6");
    start();
    CUmodule module = NULL;
    char *image = compile_kernels(cases[_i].option);
    ck_assert_int_eq(cuModuleLoadData(&module, image), cases[_i].status);
    image[1000] ^= 1;
    REFUSED(cuModuleLoadData(&module, image), CUDA_ERROR_INVALID_IMAGE, "damaged");
    free(image);
}

START_TEST(the_log_says_what_does_not_compile) {
    nvrtcProgram program = NULL;
    char log[4096];
    size_t size = 0;
    OK(nvrtcCreateProgram(&program, "struct A { char b[32765]; };\nextern \"C\" __global__ void k(const A a) {}",
                          "k.cu", 0, NULL, NULL));
    ck_assert_int_eq(nvrtcCompileProgram(program, 1, (const char *[]){"-arch=sm_70"}), NVRTC_ERROR_INVALID_OPTION);
    ck_assert_int_eq(nvrtcCompileProgram(program, 0, NULL), NVRTC_ERROR_COMPILATION);
    OK(nvrtcGetProgramLogSize(program, &size));
    ck_assert_uint_le(size, sizeof log);
    OK(nvrtcGetProgramLog(program, log));
    ck_assert_ptr_nonnull(strstr(log, "at most 32764 bytes"));
}

TCase *kernel_rules(void) {
    TCase *rules = tcase_create("kernels");
    tcase_add_loop_test(rules, a_block_reduction_is_right_in_both_orders, 0, 2);
    tcase_add_loop_test(rules, a_dropped_barrier_is_a_race_in_both_orders, 0, 2);
    tcase_add_test(rules, unreported_a_dropped_barrier_spoils_the_answer);
    tcase_add_test(rules, lanes_need_a_warp_barrier);
    tcase_add_test(rules, a_warp_barrier_does_not_order_other_warps);
    tcase_add_test(rules, each_block_finds_shared_memory_poisoned);
    tcase_add_loop_test(rules, a_shuffle_needs_every_lane, 0, 2);
    tcase_add_test(rules, a_block_meets_at_one_barrier);
    tcase_add_loop_test(rules, a_stray_access_is_a_sticky_error, 0, 4);
    tcase_add_loop_test(rules, wide_accesses_must_be_aligned, 0, 2);
    tcase_add_test(rules, launches_have_limits);
    tcase_add_test(rules, arithmetic_follows_the_options);
    tcase_add_loop_test(rules, an_image_must_suit_the_device, 0, 5);
    tcase_add_test(rules, the_log_says_what_does_not_compile);
    return rules;
}
