/* One replica's hold on a GPU: its streams, library handles and staging memory.
 *
 * The first call that fails is kept in `error`, and later ones do nothing, so a run of calls needs one test at its end.
 * All are made between lks_gpu_enter and lks_gpu_leave. */
#ifndef LKS_RUNTIME_DEVICE_CUDA_GPU_H
#define LKS_RUNTIME_DEVICE_CUDA_GPU_H

#include "runtime/device/group.h"
#include "support/nvidia/libraries.h"

#include <stdio.h>

/* How much of a step goes into CUDA graphs. */
typedef enum lks_graphing { LKS_GRAPH_NOTHING, LKS_GRAPH_STRETCHES, LKS_GRAPH_LOOPS } lks_graphing;

enum { LKS_MOST_DNN_WORKSPACES = 64 };

typedef struct lks_ones {
    _Alignas(16) uint16_t f16;
    _Alignas(16) uint16_t bf16;
    _Alignas(16) float f32;
    _Alignas(16) double f64;
} lks_ones;

/* Device memory that grows. Starts as {0}. */
typedef struct lks_gpu_buffer {
    uint64_t address;
    size_t bytes;
} lks_gpu_buffer;

typedef struct lks_gpu {
    lks_device_group group;
    lks_nvidia *api;
    int ordinal;
    lks_card card;
    bool tf32, entered;
    _Atomic bool is_stuck; /* on work that never ends. Freeing anything would wait for that, so nothing is freed. */
    lks_error error;
    FILE *log; /* $LOCKSTEP_GPU_LOG, or NULL */

    void *context, *stream;
    void *side_stream, *fork; /* for collectives, and the event that they start after */
    void *blas, *lt, *dnn;    /* NULL without the library */
    int blas_version;
    lks_gpu_buffer blas_workspace;
    uint64_t ones; /* an lks_ones on the device, for cuBLAS */
    /* Each is at least twice the one before. Graphs keep the older ones in use: one rank can't capture again alone. */
    lks_gpu_buffer dnn_workspaces[LKS_MOST_DNN_WORKSPACES];
    int dnn_workspace;
    struct lks_attention_plan *attention_plans;
    struct lks_gpu_step *steps;          /* those that are loaded */
    lks_gpu_buffer workspace;            /* which they all share */
    const struct lks_gpu_step *resident; /* whose constants are in it, or NULL */
    /* For new graphs. The second is the least of all ranks' when they last compared, which only falls. */
    lks_graphing graphing, agreed_graphing;
    int agreed_generation;
    int generation;                     /* graphs of an earlier one hold stale addresses */
    void *steer_modules[2], *steers[2]; /* outside a graph, and inside */

    void *pinned_word; /* after the staging */
    char *staging;     /* pinned: two halves, one filled while the other is sent */
    void *sent[2];
    int half;
    size_t staged;
    struct lks_uploader *uploader; /* NULL until a feed is large */
} lks_gpu;

#define LKS_CU(gpu, function, ...) \
    ((gpu)->error.status == LKS_OK ? lks_gpu_note((gpu), #function, (gpu)->api->function(__VA_ARGS__)) : (void)0)
/* Frees a handle if there is one, even after a failure. */
#define LKS_CU_FREE(gpu, function, handle) \
    ((handle) && !(gpu)->is_stuck ? lks_gpu_note((gpu), #function, (gpu)->api->function(handle)) : (void)0)
void lks_gpu_note(lks_gpu *gpu, const char *function, int code);
/* Every noted call is in the log, and so is each path that no call would tell from the others. */
void lks_gpu_log(const lks_gpu *gpu, const char *what, int code);
static inline bool lks_gpu_ok(const lks_gpu *gpu) {
    return gpu->error.status == LKS_OK;
}

/* Clears the error, and tells the user that it has cost `what`. */
void lks_gpu_do_without(lks_gpu *gpu, const char *what);

/* The calling thread gets its own context back on leaving, and the error is handed over and cleared. */
void lks_gpu_enter(lks_gpu *gpu);
lks_status lks_gpu_leave(lks_gpu *gpu, lks_error *err);

/* `gpu` is zeroed but for `group`, `api`, `ordinal` and the choices. Close it even if this fails. */
lks_status lks_gpu_open(lks_gpu *gpu, lks_error *err);
void lks_gpu_close(lks_gpu *gpu);

/* A second hold on the GPU, for another thread's copies. It has staging of its own, and the side stream for its
 * stream. Close it even if this fails. */
lks_status lks_gpu_open_twin(const lks_gpu *gpu, lks_gpu *twin, lks_error *err);
void lks_gpu_close_twin(lks_gpu *twin);

/* `purpose` is for the error. */
uint64_t lks_gpu_allocate(lks_gpu *gpu, size_t bytes, const char *purpose);
void lks_gpu_reserve(lks_gpu *gpu, lks_gpu_buffer *room, size_t bytes, const char *purpose);
void *lks_gpu_event(lks_gpu *gpu, bool timed);

/* In the stream's order. `from` is free again on return. */
void lks_gpu_upload(lks_gpu *gpu, uint64_t to, const void *from, size_t bytes);
/* Both wait for all that is in the stream, within the communicator's deadline. */
void lks_gpu_download(lks_gpu *gpu, void *to, uint64_t from, size_t bytes);
void lks_gpu_wait(lks_gpu *gpu);
/* For an event, within the same deadline. */
void lks_gpu_await(lks_gpu *gpu, void *event);

#endif
