#include "runtime/device/cuda/group.h"

#include "runtime/device/cuda/calls.h"
#include "runtime/device/cuda/step.h"
#include "runtime/device/cuda/uploader.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static void close_group(lks_device_group *group) {
    lks_uploader_close((lks_gpu *)group);
    lks_gpu_close((lks_gpu *)group);
    free(group);
}

static lks_status allocate(lks_device_group *group, size_t bytes, void **address, lks_error *err) {
    lks_gpu *gpu = (lks_gpu *)group;
    lks_gpu_enter(gpu);
    *address = lks_as_pointer(lks_gpu_allocate(gpu, bytes, "a variable"));
    return lks_gpu_leave(gpu, err);
}

static void release(lks_device_group *group, void *address) {
    lks_gpu *gpu = (lks_gpu *)group;
    lks_gpu_enter(gpu);
    LKS_CU_FREE(gpu, cuMemFree_v2, (uintptr_t)address);
    lks_gpu_leave(gpu, NULL);
}

static lks_status write_variable(lks_device_group *group, void *to, const void *from, size_t bytes, lks_error *err) {
    lks_gpu *gpu = (lks_gpu *)group;
    lks_gpu_enter(gpu);
    lks_gpu_upload(gpu, (uintptr_t)to, from, bytes);
    return lks_gpu_leave(gpu, err);
}

static lks_status read_variable(lks_device_group *group, void *to, const void *from, size_t bytes, lks_error *err) {
    lks_gpu *gpu = (lks_gpu *)group;
    lks_gpu_enter(gpu);
    lks_gpu_download(gpu, to, (uintptr_t)from, bytes);
    return lks_gpu_leave(gpu, err);
}

static const lks_device_group_kind gpu_kind = {.close = close_group,
                                               .allocate = allocate,
                                               .release = release,
                                               .write = write_variable,
                                               .read = read_variable,
                                               .load = lks_gpu_load,
                                               .unload = lks_gpu_unload,
                                               .call = lks_gpu_call};

bool lks_is_gpu(const lks_device_group *group) {
    return group->kind == &gpu_kind;
}

void *lks_pinned_word(lks_device_group *group) {
    return ((lks_gpu *)group)->pinned_word;
}

lks_status lks_open_gpu_group(lks_nvidia *api, int ordinal, const lks_device_options *options, lks_device_group **out,
                              lks_error *err) {
    lks_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    gpu->group.kind = &gpu_kind;
    gpu->group.replicas = 1;
    gpu->api = api;
    gpu->ordinal = ordinal;
    gpu->tf32 = options->tf32;
    gpu->graphing = options->without[LKS_PART_GRAPH_LOOPS] ? LKS_GRAPH_STRETCHES : LKS_GRAPH_LOOPS;
    if (options->without[LKS_PART_GRAPHS]) gpu->graphing = LKS_GRAPH_NOTHING;
    gpu->agreed_graphing = LKS_GRAPH_LOOPS;
    const lks_status status = lks_gpu_open(gpu, err);
    gpu->group.target = (lks_group_target){LKS_DEVICE_GPU, .replicas = 1, .capability = gpu->card.capability,
                                           .library_products = gpu->blas != NULL};
    if (status == LKS_OK)
        *out = &gpu->group;
    else
        close_group(&gpu->group);
    return status;
}

const lks_card *lks_card_of(const lks_device_group *group) {
    return &((const lks_gpu *)group)->card;
}

bool lks_gpu_has(const lks_device_group *group, lks_library library) {
    const lks_gpu *gpu = (const lks_gpu *)group;
    return lks_is_gpu(group) && (library == LKS_DNN ? gpu->dnn : gpu->blas);
}

bool lks_gpu_convolves(lks_device_group *group, const lks_convolution *conv, const lks_sizes *sizes) {
    lks_gpu *gpu = (lks_gpu *)group;
    lks_gpu_enter(gpu);
    const bool taken = lks_dnn_takes(gpu, conv, sizes);
    return lks_gpu_leave(gpu, NULL) == LKS_OK && taken;
}

/* NVIDIA promises the same bits only from one release, on one architecture with as many multiprocessors. */
uint64_t lks_gpu_rounding(const lks_device_group *group) {
    static const char *const settings[] = {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION",
                                           "CUBLAS_EMULATE_DOUBLE_PRECISION", "CUBLAS_EMULATION_STRATEGY"};
    const lks_gpu *gpu = (const lks_gpu *)group;
    const int64_t traits[] = {gpu->card.capability,
                              gpu->card.multiprocessors,
                              gpu->api->driver_version,
                              gpu->blas ? gpu->blas_version : -1,
                              gpu->lt ? (int64_t)gpu->api->cublasLtGetVersion() : -1,
                              gpu->dnn ? (int64_t)gpu->api->cudnnGetVersion() : -1};
    uint64_t hash = XXH3_64bits_withSeed(gpu->card.name, strlen(gpu->card.name), XXH3_64bits(traits, sizeof traits));
    for (int i = 0; i < LKS_COUNT(settings); i++) {
        const char *value = getenv(settings[i]);
        hash = XXH3_64bits_withSeed(value ? value : "", value ? strlen(value) : 0, hash);
    }
    return hash;
}
