/* NVIDIA's own cuDNN on our graphs of attention. Given a description of a GPU in place of a handle, it matches graphs
 * and ranks engines without one. */
#include "executable/attention.h"
#include "runtime/device/cuda/calls.h"
#include "tests/helpers/suite.h"

#include <cudnn.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static lks_nvidia real;
static void *device;
static int engines;
static int64_t workspace_bytes; /* of the best */

static int set_attribute(void *descriptor, int name, int type, int64_t count, const void *values) {
    if (name == LKS_CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return 0;
    if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
        ck_assert_int_eq(real.cudnnBackendSetAttribute(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&device),
                         0);
    if (name != CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
        return real.cudnnBackendSetAttribute(descriptor, name, type, count, values);
    if (engines++ == 0)
        ck_assert_int_eq(real.cudnnBackendGetAttribute(*(void *const *)values, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
                                                       CUDNN_TYPE_INT64, 1, &count, &workspace_bytes),
                         0);
    return CUDNN_STATUS_NOT_SUPPORTED; /* a plan would load its kernels */
}

static void load(void) {
    ck_assert(dlopen(TOOLKIT "/lib64/stubs/libcuda.so", RTLD_LAZY) &&
              dlopen(TOOLKIT "/lib64/libnvrtc.so.13", RTLD_LAZY));
    void *library = dlopen(TOOLKIT "/lib64/libcudnn.so.9", RTLD_LAZY);
    ck_assert_msg(library, "%s", dlerror());
#define FIND(result, name, parameters) *(void **)&real.name = dlsym(library, #name);
    LKS_DNN_FUNCTIONS(FIND)
}

static void describe_device(int capability) {
    char json[800];
    snprintf(
        json, sizeof json,
        "{\"deviceVer\": %d, \"driverVer\": 13000, \"cudaDeviceId\": 0, \"maxGridSize\": [2147483647, 65535, 65535],"
        "\"maxBlockSize\": [1024, 1024, 64], \"regsPerBlock\": 65536, \"multiProcessorCount\": 132, \"warpSize\": 32,"
        "\"maxSharedMemoryPerBlock\": 49152, \"maxSharedMemoryPerBlockOptin\": %d, \"maxCtasPerSM\": 32,"
        "\"reservedSharedMemoryPerBlock\": 1024, \"maxRegistersPerSM\": 65536, \"maxThreadsPerBlock\": 1024,"
        "\"maxThreadsPerSM\": 2048, \"pciDeviceId\": 0, \"isTccDriver\": 0, \"supportCoopLaunch\": 1,"
        "\"smClockRateKHz\": 1980000, \"memClockRateKHz\": 2619000, \"l2CacheSize\": 52428800,"
        "\"totalGlobalMem\": 85000000000, \"deviceName\": \"a GPU\"}",
        10 * capability, (capability < 90 ? 163 : 227) << 10);
    ck_assert_int_eq(real.cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device), 0);
    ck_assert_int_eq(real.cudnnBackendSetAttribute(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                                   (int64_t)strlen(json) + 1, json),
                     0);
    ck_assert_int_eq(real.cudnnBackendFinalize(device), 0);
}

enum { BATCH = 8, HEADS = 12, FORWARD = 1 << LKS_ATTENTION_DY, BACKWARD = 2 << LKS_ATTENTION_STATS };
#define INFERS (FORWARD - 1)
#define TRAINS (INFERS | 1 << LKS_ATTENTION_STATS)

static const struct {
    int capability, roles, tokens, groups, depth;
    bool causal, is_served;
} cases[] = {
    {90, TRAINS, 1024, 12, 64, true, true},      {80, INFERS, 197, 4, 128, false, true},
    {90, BACKWARD - 1, 512, 12, 64, true, true}, {90, BACKWARD - 1, 256, 4, 128, false, true},
    {75, TRAINS, 1024, 12, 64, true, false},     {90, TRAINS, 1024, 12, 12, true, false},
};

/* The heads lie in one projection's result. */
START_TEST(cudnn_knows_our_graphs) {
    const int64_t tokens = cases[_i].tokens, depth = cases[_i].depth, width = 3 * depth * HEADS;
    lks_attention attention = {
        LKS_BF16, lks_fixed(BATCH),          lks_fixed(tokens), lks_fixed(tokens), HEADS, cases[_i].groups, depth,
        depth,    .causal = cases[_i].causal};
    for (int role = 0; role < LKS_ATTENTION_ROLES; role++) {
        attention.views[role] = role == LKS_ATTENTION_STATS
                                    ? (lks_attention_view){0, 0, HEADS * tokens, tokens, 1, 1}
                                    : (lks_attention_view){0, 0, tokens * width, depth, width, 1};
        if (!(cases[_i].roles >> role & 1)) attention.views[role].buffer = -1;
    }
    load();
    describe_device(cases[_i].capability);
    lks_nvidia api = real;
    api.cudnnBackendSetAttribute = set_attribute;
    lks_gpu gpu = {.api = &api, .dnn = device};
    ck_assert(!lks_call_attention(&gpu, &attention, NULL, 0, &(lks_sizes){0}));
    lks_forget_attention_plans(&gpu);
    real.cudnnBackendDestroyDescriptor(device);
    ck_assert_int_eq(engines > 0, cases[_i].is_served);
    /* Should this fail, cuDNN has a deterministic gradient that stores no scores, and long texts could have it too. */
    if (lks_attention_has(&attention, LKS_ATTENTION_DY))
        ck_assert_int_ge(workspace_bytes, 2 * tokens * tokens * BATCH * HEADS);
    else
        ck_assert_int_le(workspace_bytes, 4096);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_real_dnn");
    TCase *all = tcase_create("attention");
    tcase_add_loop_test(all, cudnn_knows_our_graphs, 0, LKS_COUNT(cases));
    suite_add_tcase(suite, all);
    return suite;
}
