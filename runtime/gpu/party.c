#include "runtime/gpu/party.h"

#include "runtime/gpu/calls.h"
#include "runtime/gpu/step.h"

#include <stdlib.h>

static void close_party(lks_party *party) {
    lks_gpu_close((lks_gpu *)party);
    free(party);
}

static lks_status allocate(lks_party *party, size_t bytes, void **address, lks_error *err) {
    lks_gpu *gpu = (lks_gpu *)party;
    lks_gpu_enter(gpu);
    *address = lks_as_pointer(lks_gpu_allocate(gpu, bytes, "a variable"));
    return lks_gpu_leave(gpu, err);
}

static void release(lks_party *party, void *address) {
    lks_gpu *gpu = (lks_gpu *)party;
    lks_gpu_enter(gpu);
    LKS_CU_FREE(gpu, cuMemFree_v2, (uintptr_t)address);
    lks_gpu_leave(gpu, NULL);
}

static lks_status write_variable(lks_party *party, void *to, const void *from, size_t bytes, lks_error *err) {
    lks_gpu *gpu = (lks_gpu *)party;
    lks_gpu_enter(gpu);
    lks_gpu_upload(gpu, (uintptr_t)to, from, bytes);
    return lks_gpu_leave(gpu, err);
}

static lks_status read_variable(lks_party *party, void *to, const void *from, size_t bytes, lks_error *err) {
    lks_gpu *gpu = (lks_gpu *)party;
    lks_gpu_enter(gpu);
    lks_gpu_download(gpu, to, (uintptr_t)from, bytes);
    return lks_gpu_leave(gpu, err);
}

static const lks_party_kind gpu_kind = {.close = close_party,
                                        .allocate = allocate,
                                        .release = release,
                                        .write = write_variable,
                                        .read = read_variable,
                                        .load = lks_gpu_load,
                                        .unload = lks_gpu_unload,
                                        .call = lks_gpu_call};

bool lks_is_gpu(const lks_party *party) {
    return party->kind == &gpu_kind;
}

void *lks_pinned_word(lks_party *party) {
    return ((lks_gpu *)party)->pinned_word;
}

lks_status lks_open_gpu_party(lks_nvidia *api, int ordinal, const lks_device_options *options, lks_party **out,
                              lks_error *err) {
    lks_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) return lks_fail(err, LKS_NO_MEMORY, "out of memory");
    gpu->party.kind = &gpu_kind;
    gpu->party.replicas = 1;
    gpu->api = api;
    gpu->ordinal = ordinal;
    gpu->tf32 = options->tf32;
    gpu->graphing = options->without[LKS_PART_GRAPH_LOOPS] ? LKS_GRAPH_STRETCHES : LKS_GRAPH_LOOPS;
    if (options->without[LKS_PART_GRAPHS]) gpu->graphing = LKS_GRAPH_NOTHING;
    const lks_status status = lks_gpu_open(gpu, err);
    if (status == LKS_OK)
        *out = &gpu->party;
    else
        close_party(&gpu->party);
    return status;
}

static bool convolves(void *context, const lks_node *conv, int64_t rows) {
    lks_gpu *gpu = context;
    lks_gpu_enter(gpu);
    const bool taken = lks_dnn_takes(gpu, conv, &(lks_sizes){.of = {[LKS_BATCH] = rows, [LKS_LOCAL_BATCH] = rows}});
    return lks_gpu_leave(gpu, NULL) == LKS_OK && taken;
}

void lks_describe_gpu_platform(lks_party *party, lks_platform *platform) {
    lks_gpu *gpu = (lks_gpu *)party;
    platform->workers = 0;
    platform->library_products = gpu->blas != NULL;
    /* All the parties run one graph, and a CPU has no convolution but ours. */
    platform->convolves = gpu->dnn && !platform->mixed ? convolves : NULL;
    platform->context = gpu;
}
