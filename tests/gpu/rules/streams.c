/* Memory, copies, streams and events, and the knobs that act on any call. */
#include "tests/gpu/rules/rules.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static float *pinned(float value) {
    void *address = NULL;
    OK(cuMemHostAlloc(&address, sizeof value, 0));
    return memcpy(address, &value, sizeof value);
}

START_TEST(the_host_cannot_touch_device_memory) {
    while (_i && pkey_alloc(0, 0) >= 0) continue; /* leaves the simulator no protection key */
    start();
    const volatile float *value = FLOATS(1);
    ck_assert_float_eq(fetch((const float *)value), 1);
    signal(SIGSEGV, SIG_DFL);
    ck_abort_msg("read %g", *value);
}

START_TEST(memory_is_poisoned_and_finite) {
    KNOB("MEMORY", "1M");
    start();
    size_t available = 0, total = 0;
    float *most = allocate(3 << 18);
    ck_assert_float_nan(fetch(most + 100001));
    OK(cuMemGetInfo(&available, &total));
    ck_assert_uint_eq(available, 1 << 18);
    ck_assert_int_eq(cuMemAlloc(&(CUdeviceptr){0}, 1 << 19), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree(ADDRESS(most)));
    REFUSED(cuMemFree(ADDRESS(most)), CUDA_ERROR_INVALID_VALUE, "no live allocation");
    allocate(1 << 19);
}

START_TEST(copies_are_checked) {
    start();
    const CUdeviceptr device = ADDRESS(allocate(16));
    char host[32] = "";
    REFUSED(cuMemcpyHtoDAsync(device, host, 17, stream), CUDA_ERROR_INVALID_VALUE, "passes the bounds");
    REFUSED(cuMemcpyDtoDAsync(device, ADDRESS(host), 4, stream), CUDA_ERROR_INVALID_VALUE, "neither device nor pinned");
    REFUSED(cuMemcpyAsync(device, device + 4, 8, stream), CUDA_ERROR_INVALID_VALUE, "overlap");
    OK(cuCtxSetCurrent(NULL));
    REFUSED(cuMemcpyAsync(device, ADDRESS(host), 8, stream), CUDA_ERROR_INVALID_CONTEXT, "no current context");
}

START_TEST(pinned_memory_is_used_late_and_pageable_memory_at_once) {
    KNOB("STREAMS", _i ? "eager" : "lazy");
    start();
    float *device = allocate(8), *host = pinned(1), pageable = 1, *result = pinned(0);
    OK(cuMemcpyAsync(ADDRESS(device), ADDRESS(host), 4, stream));
    OK(cuMemcpyAsync(ADDRESS(device + 1), ADDRESS(&pageable), 4, stream));
    OK(cuMemcpyAsync(ADDRESS(result), ADDRESS(device + 1), 4, stream));
    *host = pageable = 2;
    ck_assert_float_eq(*result, _i);
    ck_assert_float_eq(fetch(device), _i ? 1 : 2);
    ck_assert_float_eq(*result, 1);
}

/* Without the first wait the side stream runs too early, and without the second too late. */
START_TEST(each_missing_wait_gives_a_wrong_answer) {
    KNOB("DROP_WAIT", ((const char *[]){"0", "1", "2", "all"})[_i]);
    start();
    float *x = FLOATS(0, NAN, NAN, NAN);
    add_one(stream, x + 1, x);
    follow(side, stream);
    add_one(side, x + 2, x + 1);
    add_one(stream, x, x);
    follow(stream, side);
    add_one(stream, x + 3, x + 2);
    ck_assert_int_eq(fetch(x + 3) == 3, _i == 0);
}

START_TEST(the_backward_order_overwrites_what_a_side_stream_still_reads) {
    KNOB("ORDER", _i ? "backward" : "forward");
    start();
    float *x = FLOATS(5, 0);
    add_one(side, x + 1, x);
    OK(cuMemsetD8Async(ADDRESS(x), 0, 4, stream));
    follow(stream, side);
    ck_assert_float_eq(fetch(x + 1), _i ? 1 : 6);
}

START_TEST(events_reach_across_devices) {
    start();
    CUcontext first = context;
    CUevent ready = event;
    float *x = FLOATS(1);
    add_one(stream, x, x);
    OK(cuEventRecord(ready, stream));
    use_device(1);
    float *y = allocate(4);
    REFUSED(cuEventRecord(ready, stream), CUDA_ERROR_INVALID_HANDLE, "different contexts");
    REFUSED(cuMemcpyPeerAsync(ADDRESS(y), first, ADDRESS(x), context, 4, stream), CUDA_ERROR_INVALID_VALUE,
            "does not belong");
    OK(cuStreamWaitEvent(stream, ready, 0));
    OK(cuMemcpyPeerAsync(ADDRESS(y), context, ADDRESS(x), first, 4, stream));
    ck_assert_float_eq(fetch(y), 2);
}

START_TEST(the_null_stream_waits_only_for_blocking_streams) {
    start();
    float *x = FLOATS(0), value = 0;
    OK(cuStreamCreate(&side, _i ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT));
    add_one(side, x, x);
    OK(cuMemcpyDtoHAsync(&value, ADDRESS(x), 4, NULL));
    ck_assert_float_eq(value, !_i);
}

START_TEST(polling_gets_work_done) {
    start();
    float *x = pinned(0), milliseconds = -1;
    CUevent timed = NULL;
    OK(cuEventCreate(&timed, 0));
    OK(cuEventRecord(timed, stream));
    for (int i = 0; i < 5000; i++) add_one(stream, x, x);
    ck_assert_int_eq(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    OK(cuStreamQuery(stream));
    ck_assert_float_eq(*x, 5000);
    OK(cuEventElapsedTime(&milliseconds, timed, timed));
    ck_assert_float_eq(milliseconds, 0);
    REFUSED(cuEventElapsedTime(&milliseconds, timed, event), CUDA_ERROR_INVALID_HANDLE, "must be timed");
}

START_TEST(a_destroyed_stream_finishes_its_work) {
    start();
    float *x = pinned(0);
    add_one(side, x, x);
    OK(cuStreamDestroy(side));
    REFUSED(cuStreamSynchronize(side), CUDA_ERROR_INVALID_HANDLE, "destroyed");
    OK(cuCtxSynchronize());
    ck_assert_float_eq(*x, 1);
}

START_TEST(leaks_can_be_reported) {
    KNOB("LEAKS", "report");
    start();
    OK(cuStreamDestroy(stream));
    OK(cuStreamDestroy(side));
    OK(cuEventDestroy(event));
    OK(cuDevicePrimaryCtxRelease(0));
    use_device(0);
    allocate(4);
    REFUSED(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_ILLEGAL_STATE, "leaks one allocation");
}

START_TEST(a_chosen_call_fails_once) {
    KNOB("FAIL", _i ? "8" : "cuMemAlloc:2");
    start();
    allocate(4);
    REFUSED(cuMemAlloc(&(CUdeviceptr){0}, 4), CUDA_ERROR_OUT_OF_MEMORY, "LOCKSTEP_SIM_FAIL");
    allocate(4);
}

START_TEST(the_log_has_calls_waits_and_work) {
    char path[64], text[4096] = "";
    const int file = memfd_create("log", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    KNOB("LOG", path);
    start();
    OK(launch(side, "add_one", 1, 1, NULL, NULL, 0));
    OK(cuStreamSynchronize(side));
    ck_assert_int_gt(read(file, text, sizeof text - 1), 0);
    ck_assert_ptr_nonnull(strstr(text, "call cuLaunchKernel gpu=0 stream=2\ncall cuStreamSynchronize gpu=0 stream=2\n"
                                       "wait host gpu=0 stream=2\nrun kernel add_one gpu=0 stream=2\n"));
}

START_TEST(the_devices_or_the_driver_can_be_missing) {
    if (_i)
        KNOB("DEVICES", "0");
    else
        KNOB("ABSENT", "nccl,cuda");
    ck_assert_int_eq(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

/* The loader reads LD_LIBRARY_PATH only when a program starts. */
START_TEST(a_library_can_be_made_unloadable) {
    char path[8192];
    const char *build = getenv("LOCKSTEP_BUILD");
    snprintf(path, sizeof path, "%s/tests/gpu/without/nccl:%s/tests/gpu", build, build);
    setenv("LD_LIBRARY_PATH", path, 1);
    setenv("LD_PRELOAD", "libnccl.so.2", 1);
    close(STDERR_FILENO);
    execlp("sh", "sh", "-c", "grep -q libnccl /proc/self/maps || exit 7", (char *)NULL);
}

TCase *stream_rules(void) {
    TCase *rules = tcase_create("streams");
    tcase_add_loop_test_raise_signal(rules, the_host_cannot_touch_device_memory, SIGSEGV, 0, 2);
    tcase_add_test(rules, memory_is_poisoned_and_finite);
    tcase_add_test(rules, copies_are_checked);
    tcase_add_loop_test(rules, pinned_memory_is_used_late_and_pageable_memory_at_once, 0, 2);
    tcase_add_loop_test(rules, each_missing_wait_gives_a_wrong_answer, 0, 4);
    tcase_add_loop_test(rules, the_backward_order_overwrites_what_a_side_stream_still_reads, 0, 2);
    tcase_add_test(rules, events_reach_across_devices);
    tcase_add_loop_test(rules, the_null_stream_waits_only_for_blocking_streams, 0, 2);
    tcase_add_test(rules, polling_gets_work_done);
    tcase_add_test(rules, a_destroyed_stream_finishes_its_work);
    tcase_add_test(rules, leaks_can_be_reported);
    tcase_add_loop_test(rules, a_chosen_call_fails_once, 0, 2);
    tcase_add_test(rules, the_log_has_calls_waits_and_work);
    tcase_add_loop_test(rules, the_devices_or_the_driver_can_be_missing, 0, 2);
    tcase_add_exit_test(rules, a_library_can_be_made_unloadable, 7);
    return rules;
}
