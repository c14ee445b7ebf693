#include "runtime/device/cuda/gpu.h"

#include "runtime/device/cuda/calls.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { HALF_BYTES = 1 << 20, LEAST_BYTES = 256, HIGHEST_PRIORITY = -100 };

void lks_gpu_log(const lks_gpu *gpu, const char *what, int code) {
    if (gpu->log) (void)fprintf(gpu->log, "gpu:%d %s %d\n", gpu->ordinal, what, code);
}

/* By lines, so that it is whole after a crash, and several GPUs can share the file. */
static void open_log(lks_gpu *gpu) {
    const char *path = secure_getenv("LOCKSTEP_GPU_LOG");
    if (!path || !*path) return;
    gpu->log = fopen(path, "ae");
    if (gpu->log)
        (void)setvbuf(gpu->log, NULL, _IOLBF, 0);
    else
        lks_set_error(&gpu->error, LKS_INVALID, "can't write LOCKSTEP_GPU_LOG, %s: %s", path, strerror(errno));
}

void lks_gpu_note(lks_gpu *gpu, const char *function, int code) {
    lks_gpu_log(gpu, function, code);
    if (code != 0 && lks_gpu_ok(gpu)) lks_fail_nvidia(gpu->api, function, code, &gpu->error);
}

void lks_gpu_do_without(lks_gpu *gpu, const char *what) {
    const size_t used = strlen(gpu->group.note);
    snprintf(gpu->group.note + used, sizeof gpu->group.note - used,
             "%sgpu:%d goes on without %s, which is slower: %.200s", used ? "; " : "", gpu->ordinal, what,
             gpu->error.message);
    gpu->error.status = LKS_OK;
}

void lks_gpu_enter(lks_gpu *gpu) {
    LKS_CU(gpu, cuCtxPushCurrent_v2, gpu->context);
    gpu->entered = lks_gpu_ok(gpu);
}

lks_status lks_gpu_leave(lks_gpu *gpu, lks_error *err) {
    void *popped = NULL;
    if (gpu->entered) lks_gpu_note(gpu, "cuCtxPopCurrent_v2", gpu->api->cuCtxPopCurrent_v2(&popped));
    const lks_status status = gpu->error.status;
    if (status != LKS_OK) {
        lks_pass_error(err, &gpu->error);
        lks_add_context(err, "gpu:%d", gpu->ordinal);
    }
    gpu->entered = false;
    gpu->error.status = LKS_OK;
    return status;
}

uint64_t lks_gpu_allocate(lks_gpu *gpu, size_t bytes, const char *purpose) {
    uint64_t address = 0;
    size_t available = 0, total = 0;
    const int code = lks_gpu_ok(gpu) ? gpu->api->cuMemAlloc_v2(&address, bytes > LEAST_BYTES ? bytes : LEAST_BYTES) : 0;
    if (code == LKS_CUDA_ERROR_OUT_OF_MEMORY) LKS_CU(gpu, cuMemGetInfo_v2, &available, &total);
    if (code == LKS_CUDA_ERROR_OUT_OF_MEMORY && lks_gpu_ok(gpu))
        lks_set_error(&gpu->error, LKS_NO_MEMORY,
                      "out of memory: %s needs %.1f MB, and %.1f MB of %.1f are free; use a smaller batch or model",
                      purpose, (double)bytes / 1e6, (double)available / 1e6, (double)total / 1e6);
    lks_gpu_note(gpu, "cuMemAlloc_v2", code);
    return code == 0 ? address : 0;
}

void lks_gpu_reserve(lks_gpu *gpu, lks_gpu_buffer *room, size_t bytes, const char *purpose) {
    if (room->address && bytes <= room->bytes) return;
    if (room->address) lks_gpu_wait(gpu);
    if (!lks_gpu_ok(gpu)) return;
    LKS_CU_FREE(gpu, cuMemFree_v2, room->address);
    room->bytes = bytes > 2 * room->bytes ? bytes : 2 * room->bytes;
    room->address = lks_gpu_allocate(gpu, room->bytes, purpose);
    gpu->generation++;
}

void *lks_gpu_event(lks_gpu *gpu, bool timed) {
    void *event = NULL;
    LKS_CU(gpu, cuEventCreate, &event, timed ? 0 : LKS_CU_EVENT_DISABLE_TIMING);
    return event;
}

static char *free_staging(const lks_gpu *gpu) {
    return gpu->staging + (size_t)gpu->half * HALF_BYTES + gpu->staged;
}

void lks_gpu_upload(lks_gpu *gpu, uint64_t to, const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes && lks_gpu_ok(gpu);) {
        const size_t part = bytes - done < HALF_BYTES - gpu->staged ? bytes - done : HALF_BYTES - gpu->staged;
        memcpy(free_staging(gpu), (const char *)from + done, part);
        LKS_CU(gpu, cuMemcpyHtoDAsync_v2, to + done, free_staging(gpu), part, gpu->stream);
        done += part;
        gpu->staged += (part + LEAST_BYTES - 1) / LEAST_BYTES * LEAST_BYTES;
        if (gpu->staged < HALF_BYTES) continue;
        LKS_CU(gpu, cuEventRecord, gpu->sent[gpu->half], gpu->stream);
        gpu->half = !gpu->half;
        gpu->staged = 0;
        lks_gpu_await(gpu, gpu->sent[gpu->half]);
    }
}

void lks_gpu_download(lks_gpu *gpu, void *to, uint64_t from, size_t bytes) {
    for (size_t done = 0; done < bytes && lks_gpu_ok(gpu); done += HALF_BYTES) {
        const size_t part = bytes - done < HALF_BYTES ? bytes - done : HALF_BYTES;
        LKS_CU(gpu, cuMemcpyDtoHAsync_v2, gpu->staging, from + done, part, gpu->stream);
        lks_gpu_wait(gpu);
        if (lks_gpu_ok(gpu)) memcpy((char *)to + done, gpu->staging, part);
    }
}

static void poll(lks_gpu *gpu, const char *name, int (*query)(void *), void *handle) {
    lks_communicator *communicator = gpu->group.communicator;
    int code = 0;
    for (lks_waiting waiting = {0}; lks_gpu_ok(gpu) && (code = query(handle)) == LKS_CUDA_ERROR_NOT_READY;)
        communicator->keep_waiting(communicator, &gpu->group, &waiting, &gpu->error);
    lks_gpu_note(gpu, name, code);
}

void lks_gpu_wait(lks_gpu *gpu) {
    if (gpu->group.communicator)
        poll(gpu, "cuStreamQuery", gpu->api->cuStreamQuery, gpu->stream);
    else
        LKS_CU(gpu, cuStreamSynchronize, gpu->stream);
    gpu->staged = 0;
}

void lks_gpu_await(lks_gpu *gpu, void *event) {
    if (gpu->group.communicator)
        poll(gpu, "cuEventQuery", gpu->api->cuEventQuery, event);
    else
        LKS_CU(gpu, cuEventSynchronize, event);
}

static void open_staging(lks_gpu *gpu) {
    LKS_CU(gpu, cuMemHostAlloc, (void **)&gpu->staging, (size_t)2 * HALF_BYTES + LEAST_BYTES,
           LKS_CU_MEMHOSTALLOC_PORTABLE);
    if (gpu->staging) gpu->pinned_word = gpu->staging + (size_t)2 * HALF_BYTES;
    for (int i = 0; i < 2; i++) gpu->sent[i] = lks_gpu_event(gpu, false);
}

static void close_staging(lks_gpu *gpu) {
    LKS_CU_FREE(gpu, cuMemFreeHost, gpu->staging);
    for (int i = 0; i < 2; i++) LKS_CU_FREE(gpu, cuEventDestroy_v2, gpu->sent[i]);
}

lks_status lks_gpu_open_twin(const lks_gpu *gpu, lks_gpu *twin, lks_error *err) {
    *twin = (lks_gpu){gpu->group, gpu->api, gpu->ordinal, .context = gpu->context, .stream = gpu->side_stream};
    lks_gpu_enter(twin);
    open_staging(twin);
    return lks_gpu_leave(twin, err);
}

void lks_gpu_close_twin(lks_gpu *twin) {
    lks_gpu_enter(twin);
    close_staging(twin);
    lks_gpu_leave(twin, NULL);
}

static void close_blas(lks_gpu *gpu) {
    LKS_CU_FREE(gpu, cublasLtDestroy, gpu->lt);
    LKS_CU_FREE(gpu, cublasDestroy_v2, gpu->blas);
    gpu->blas = gpu->lt = NULL;
}

/* A library that is installed may yet refuse this GPU, or this driver. */
static void open_blas(lks_gpu *gpu) {
    void *blas = NULL, *lt = NULL;
    LKS_CU(gpu, cublasCreate_v2, &blas);
    if (lks_gpu_ok(gpu)) gpu->blas = blas;
    LKS_CU(gpu, cublasLtCreate, &lt);
    if (!lks_gpu_ok(gpu)) {
        close_blas(gpu);
        lks_gpu_do_without(gpu, "cuBLAS");
        return;
    }
    gpu->lt = lt;
    LKS_CU(gpu, cublasGetVersion_v2, gpu->blas, &gpu->blas_version);
    LKS_CU(gpu, cublasSetStream_v2, gpu->blas, gpu->stream);
    LKS_CU(gpu, cublasSetMathMode, gpu->blas, LKS_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    /* Setting the stream resets the workspace, and without one a graph would get allocation nodes. */
    lks_gpu_reserve(gpu, &gpu->blas_workspace, gpu->card.capability >= 90 ? 32 << 20 : 4 << 20, "cuBLAS");
    LKS_CU(gpu, cublasSetWorkspace_v2, gpu->blas, gpu->blas_workspace.address, gpu->blas_workspace.bytes);
    static const lks_ones ones = {0x3C00, 0x3F80, 1, 1};
    gpu->ones = lks_gpu_allocate(gpu, sizeof ones, "cuBLAS");
    lks_gpu_upload(gpu, gpu->ones, &ones, sizeof ones);
}

static void open_dnn(lks_gpu *gpu) {
    void *dnn = NULL;
    LKS_CU(gpu, cudnnCreate, &dnn);
    if (!lks_gpu_ok(gpu)) {
        lks_gpu_do_without(gpu, "cuDNN");
        return;
    }
    gpu->dnn = dnn;
    LKS_CU(gpu, cudnnSetStream, gpu->dnn, gpu->stream);
}

lks_status lks_gpu_open(lks_gpu *gpu, lks_error *err) {
    open_log(gpu);
    if (lks_gpu_ok(gpu) && lks_describe_card(gpu->api, gpu->ordinal, &gpu->card, &gpu->error) == LKS_OK &&
        gpu->card.capability < LKS_LEAST_CAPABILITY)
        lks_set_error(&gpu->error, LKS_UNAVAILABLE, "the %s is too old: its compute capability must be 7.0 or more",
                      gpu->card.name);
    LKS_CU(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->card.device);
    lks_gpu_enter(gpu);
    LKS_CU(gpu, cuStreamCreateWithPriority, &gpu->stream, LKS_CU_STREAM_NON_BLOCKING, 0);
    LKS_CU(gpu, cuStreamCreateWithPriority, &gpu->side_stream, LKS_CU_STREAM_NON_BLOCKING, HIGHEST_PRIORITY);
    open_staging(gpu);
    gpu->fork = lks_gpu_event(gpu, false);
    if (lks_gpu_ok(gpu) && gpu->api->has[LKS_BLAS] && gpu->api->has[LKS_LT]) open_blas(gpu);
    if (lks_gpu_ok(gpu) && gpu->api->has[LKS_DNN]) open_dnn(gpu);
    return lks_gpu_leave(gpu, err);
}

static void close_context(lks_gpu *gpu) {
    lks_gpu_enter(gpu);
    lks_forget_attention_plans(gpu);
    LKS_CU_FREE(gpu, cudnnDestroy, gpu->dnn);
    close_blas(gpu);
    LKS_CU_FREE(gpu, cuMemFree_v2, gpu->ones);
    LKS_CU_FREE(gpu, cuMemFree_v2, gpu->workspace.address);
    LKS_CU_FREE(gpu, cuMemFree_v2, gpu->blas_workspace.address);
    for (int i = 0; i <= gpu->dnn_workspace; i++) LKS_CU_FREE(gpu, cuMemFree_v2, gpu->dnn_workspaces[i].address);
    close_staging(gpu);
    for (int i = 0; i < 2; i++) LKS_CU_FREE(gpu, cuModuleUnload, gpu->steer_modules[i]);
    LKS_CU_FREE(gpu, cuEventDestroy_v2, gpu->fork);
    LKS_CU_FREE(gpu, cuStreamDestroy_v2, gpu->side_stream);
    LKS_CU_FREE(gpu, cuStreamDestroy_v2, gpu->stream);
    lks_gpu_leave(gpu, NULL);
    if (gpu->is_stuck) return;
    lks_gpu_note(gpu, "cuDevicePrimaryCtxRelease_v2", gpu->api->cuDevicePrimaryCtxRelease_v2(gpu->card.device));
}

void lks_gpu_close(lks_gpu *gpu) {
    if (gpu->context) close_context(gpu);
    if (gpu->log) (void)fclose(gpu->log);
}
