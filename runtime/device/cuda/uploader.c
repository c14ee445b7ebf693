#include "runtime/device/cuda/uploader.h"

#include "support/copy_crew.h"

#include <stdlib.h>

/* Chosen, not tuned. */
enum { PIECES = 3, PIECE_BYTES = 8 << 20, ALIGNMENT = 256 };

typedef struct lks_uploader {
    void *stream, *joined, *followed;
    char *pinned;
    void *sent[PIECES]; /* the event after which each is free again */
    int piece;          /* that is being filled */
    size_t filled;
    lks_copy_crew *crew;
} uploader;

static void release(lks_gpu *gpu, uploader *u) {
    lks_copy_crew_close(u->crew);
    LKS_CU_FREE(gpu, cuStreamSynchronize, u->stream);
    LKS_CU_FREE(gpu, cuMemFreeHost, u->pinned);
    for (int i = 0; i < PIECES; i++) LKS_CU_FREE(gpu, cuEventDestroy_v2, u->sent[i]);
    LKS_CU_FREE(gpu, cuEventDestroy_v2, u->joined);
    LKS_CU_FREE(gpu, cuEventDestroy_v2, u->followed);
    LKS_CU_FREE(gpu, cuStreamDestroy_v2, u->stream);
    free(u);
}

void lks_uploader_open(lks_gpu *gpu, int threads) {
    if (gpu->uploader || !lks_gpu_ok(gpu)) return;
    uploader *u = calloc(1, sizeof *u);
    if (!u) {
        lks_set_error(&gpu->error, LKS_NO_MEMORY, "out of memory");
        return;
    }
    LKS_CU(gpu, cuStreamCreateWithPriority, &u->stream, LKS_CU_STREAM_NON_BLOCKING, 0);
    LKS_CU(gpu, cuMemHostAlloc, (void **)&u->pinned, (size_t)PIECES * PIECE_BYTES, 0);
    for (int i = 0; i < PIECES; i++) u->sent[i] = lks_gpu_event(gpu, false);
    u->joined = lks_gpu_event(gpu, false);
    u->followed = lks_gpu_event(gpu, false);
    u->crew = lks_copy_crew_open(threads);
    if (lks_gpu_ok(gpu))
        gpu->uploader = u;
    else
        release(gpu, u);
}

void lks_uploader_close(lks_gpu *gpu) {
    if (!gpu->uploader) return;
    lks_gpu_enter(gpu);
    release(gpu, gpu->uploader);
    gpu->uploader = NULL;
    lks_gpu_leave(gpu, NULL);
}

void lks_uploader_send(lks_gpu *gpu, uint64_t to, const void *from, size_t bytes) {
    uploader *u = gpu->uploader;
    for (size_t done = 0; done < bytes && lks_gpu_ok(gpu);) {
        const size_t part = bytes - done < PIECE_BYTES - u->filled ? bytes - done : PIECE_BYTES - u->filled;
        char *staged = u->pinned + (size_t)u->piece * PIECE_BYTES + u->filled;
        lks_crew_copy(u->crew, staged, (const char *)from + done, part);
        LKS_CU(gpu, cuMemcpyHtoDAsync_v2, to + done, staged, part, u->stream);
        done += part;
        u->filled += (part + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if (u->filled < PIECE_BYTES) continue;
        LKS_CU(gpu, cuEventRecord, u->sent[u->piece], u->stream);
        u->piece = (u->piece + 1) % PIECES;
        u->filled = 0;
        lks_gpu_await(gpu, u->sent[u->piece]);
    }
}

void lks_uploader_join(lks_gpu *gpu) {
    LKS_CU(gpu, cuEventRecord, gpu->uploader->joined, gpu->uploader->stream);
    LKS_CU(gpu, cuStreamWaitEvent, gpu->stream, gpu->uploader->joined, 0);
}

void lks_uploader_follow(lks_gpu *gpu) {
    LKS_CU(gpu, cuEventRecord, gpu->uploader->followed, gpu->stream);
    LKS_CU(gpu, cuStreamWaitEvent, gpu->uploader->stream, gpu->uploader->followed, 0);
}
