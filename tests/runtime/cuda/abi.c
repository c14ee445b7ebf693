/* support/nvidia/abi.h against NVIDIA's headers and libraries. What is wrong in a type stops the build. */
#include "support/nvidia/abi.h"
#include "tests/helpers/suite.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <dlfcn.h>
#include <nccl.h>
#include <nvrtc.h>
#include <string.h>

/* NVIDIA's own front end still gives graphs and plans their handle in the way that is deprecated. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define SAME_CONSTANT(name, value) _Static_assert((int)(name) == (value), #name);
LKS_NVIDIA_CONSTANTS(SAME_CONSTANT)

#define SAME_SIZE(ours, theirs) \
    _Static_assert(sizeof(ours) == sizeof(theirs) && _Alignof(ours) == _Alignof(theirs), #ours)
#define SAME_FIELD(ours, field, theirs, their_field)                                                             \
    _Static_assert(offsetof(ours, field) == offsetof(theirs, their_field) &&                                     \
                       sizeof(__typeof__(((ours *)0)->field)) == sizeof(__typeof__(((theirs *)0)->their_field)), \
                   #ours "." #field)

SAME_SIZE(lks_uuid, CUuuid);
SAME_SIZE(lks_conditional_node, CUgraphNodeParams);
SAME_FIELD(lks_conditional_node, type, CUgraphNodeParams, type);
SAME_FIELD(lks_conditional_node, handle, CUgraphNodeParams, conditional.handle);
SAME_FIELD(lks_conditional_node, kind, CUgraphNodeParams, conditional.type);
SAME_FIELD(lks_conditional_node, bodies, CUgraphNodeParams, conditional.size);
SAME_FIELD(lks_conditional_node, graphs, CUgraphNodeParams, conditional.phGraph_out);
SAME_FIELD(lks_conditional_node, context, CUgraphNodeParams, conditional.ctx);

SAME_SIZE(lks_lt_choice, cublasLtMatmulHeuristicResult_t);
SAME_FIELD(lks_lt_choice, algorithm, cublasLtMatmulHeuristicResult_t, algo);
SAME_FIELD(lks_lt_choice, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize);
SAME_FIELD(lks_lt_choice, state, cublasLtMatmulHeuristicResult_t, state);

#define SAME_CHOICE(theirs)                                       \
    SAME_SIZE(lks_dnn_choice, theirs);                            \
    SAME_FIELD(lks_dnn_choice, algorithm, theirs, algo);          \
    SAME_FIELD(lks_dnn_choice, status, theirs, status);           \
    SAME_FIELD(lks_dnn_choice, workspace_bytes, theirs, memory);  \
    SAME_FIELD(lks_dnn_choice, determinism, theirs, determinism); \
    SAME_FIELD(lks_dnn_choice, math, theirs, mathType)
SAME_CHOICE(cudnnConvolutionFwdAlgoPerf_t);
SAME_CHOICE(cudnnConvolutionBwdDataAlgoPerf_t);
SAME_CHOICE(cudnnConvolutionBwdFilterAlgoPerf_t);

SAME_SIZE(lks_nccl_id, ncclUniqueId);
SAME_FIELD(lks_nccl_config, size, ncclConfig_t, size);
SAME_FIELD(lks_nccl_config, magic, ncclConfig_t, magic);
SAME_FIELD(lks_nccl_config, version, ncclConfig_t, version);
SAME_FIELD(lks_nccl_config, blocking, ncclConfig_t, blocking);
SAME_FIELD(lks_nccl_config, cluster_size, ncclConfig_t, cgaClusterSize);
SAME_FIELD(lks_nccl_config, least_blocks, ncclConfig_t, minCTAs);
SAME_FIELD(lks_nccl_config, most_blocks, ncclConfig_t, maxCTAs);
SAME_FIELD(lks_nccl_config, network, ncclConfig_t, netName);
_Static_assert(sizeof(lks_nccl_config) == offsetof(ncclConfig_t, splitShare), "the next field came after 2.17");

START_TEST(nccl_takes_our_configuration) {
    const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
    const lks_nccl_config ours = LKS_NCCL_CONFIG;
    ck_assert_uint_eq(ours.magic, theirs.magic);
    ck_assert_uint_eq(ours.version, NCCL_VERSION(2, 17, 0));
    ck_assert_int_eq(ours.cluster_size, theirs.cgaClusterSize);
    ck_assert_int_eq(ours.least_blocks, theirs.minCTAs);
    ck_assert_int_eq(ours.most_blocks, theirs.maxCTAs);
}

/* Each function as we spell it, and as the header's macros do. */
#define SPELLED(name) #name
#define NAMES(result, name, parameters) {#name, SPELLED(name)},
#define LIBRARY(file, list)                                \
    {                                                      \
        TOOLKIT "/lib64/" file, (const char *const[][2]) { \
            list(NAMES) {                                  \
                NULL, NULL                                 \
            }                                              \
        }                                                  \
    }

static const struct {
    const char *path, *const (*names)[2];
} libraries[] = {
    LIBRARY("stubs/libcuda.so", LKS_DRIVER_FUNCTIONS), LIBRARY("libnvrtc.so.13", LKS_NVRTC_FUNCTIONS),
    LIBRARY("libcublas.so.13", LKS_BLAS_FUNCTIONS),    LIBRARY("libcublasLt.so.13", LKS_LT_FUNCTIONS),
    LIBRARY("libcudnn.so.9", LKS_DNN_FUNCTIONS),       LIBRARY("libnccl.so.2", LKS_NCCL_FUNCTIONS),
};

START_TEST(the_libraries_export_our_names) {
    void *library = dlopen(libraries[_i].path, RTLD_LAZY | RTLD_NODELETE);
    ck_assert_msg(library, "%s", dlerror());
    for (const char *const(*names)[2] = libraries[_i].names; (*names)[0]; names++) {
        ck_assert_msg(dlsym(library, (*names)[0]), "%s is not exported", (*names)[0]);
        /* A name that the header replaces is an old interface. This one's successor is the same, but needs 12.8. */
        if (strcmp((*names)[0], "cuEventElapsedTime") != 0) ck_assert_str_eq((*names)[0], (*names)[1]);
    }
    dlclose(library);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("gpu_abi");
    TCase *all = tcase_create("abi");
    tcase_add_test(all, nccl_takes_our_configuration);
    tcase_add_loop_test(all, the_libraries_export_our_names, 0, sizeof libraries / sizeof *libraries);
    suite_add_tcase(suite, all);
    return suite;
}
