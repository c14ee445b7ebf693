/* A step on one GPU. step.c loads it and fetches its outputs, feeds.c sends its inputs, issue.c puts single commands
 * in the stream, and drive.c runs them all, as graphs wherever it can. */
#ifndef LKS_RUNTIME_DEVICE_CUDA_STEP_H
#define LKS_RUNTIME_DEVICE_CUDA_STEP_H

#include "runtime/device/cuda/gpu.h"

enum { LKS_KEPT_BATCHES = 4 };

/* A graph holds its sizes, so other sizes, or another uneven split of a batch, have graphs of their own. */
typedef struct lks_graph_set {
    uint64_t split;
    int64_t last_call;
    int generation;
    void **graphs; /* by the command that each starts with */
    int *ends;     /* likewise: the command after its last */
    bool *has_run; /* by command: outside a graph, so that its library has set itself up */
} lks_graph_set;

/* Some of a feed, in host memory. */
typedef struct lks_feed_part {
    const void *from;
    size_t bytes;
    bool as_bytes;
} lks_feed_part;

/* Where a feed waits on the device, if it comes early or as bytes. */
typedef struct lks_landing {
    lks_gpu_buffer room;
    lks_feed_part held;
} lks_landing;

typedef struct lks_gpu_step {
    lks_loaded loaded;
    lks_gpu *gpu;
    struct lks_gpu_step *next;
    void **modules, **kernels;                  /* NULL until it has its tables */
    uint64_t memory, counters, scratch, random; /* the GPU's workspace, and places in it */
    lks_gpu_buffer *entries;                    /* by feed: those of sparse inputs */
    lks_landing *landings;                      /* by transfer */
    bool lacks_room_ahead;
    char *outputs;    /* pinned, and laid out as on the device, from the first */
    void **exchanged; /* by command: the event after an exchange, or before one by the host */
    void *clocks[2];
    lks_graph_set sets[LKS_KEPT_BATCHES];
    int64_t calls;

    /* Of the call that is running. */
    const lks_call *call;
    lks_sizes sizes;
    lks_next_call *next_call; /* until its feeds have been sent */
    bool is_first;            /* time that these commands run at this batch size */
    int started, joined;      /* the last exchange on the side stream, and the last that the main one has waited for */
    lks_cuda_call *parameter; /* with room for any task's buffers after it */
    lks_exchange_buffer *buffers;
} lks_gpu_step;

/* The one feed that is read where it lies, in pinned memory. */
static inline bool lks_is_cancellation(const lks_gpu_step *step, const lks_allocation *allocation) {
    return allocation->space == LKS_SPACE_FEED && allocation->index == step->loaded.executable->signature.feeds.count;
}

/* step.c */
lks_status lks_gpu_load(lks_device_group *group, const lks_executable *executable, const lks_device_program *program,
                        lks_loaded **out, lks_error *err);
void lks_gpu_unload(lks_device_group *group, lks_loaded *loaded);
lks_status lks_gpu_call(lks_device_group *group, lks_loaded *loaded, const lks_call *call, lks_failure *failure,
                        lks_error *err);

/* feeds.c */
void lks_send_feeds(lks_gpu_step *step);
/* Once the GPU has work to go on with. Does nothing the second time. */
void lks_send_next_feeds(lks_gpu_step *step);

/* issue.c */
uint64_t lks_allocation_address(const lks_gpu_step *step, const lks_allocation *allocation);
/* Any command but those of control flow. */
void lks_issue(lks_gpu_step *step, int command);
/* Makes a command's call of cuBLAS or cuDNN on whatever its operands hold, waits, and throws the result away. */
void lks_rehearse(lks_gpu_step *step, int command);
/* Before a command of control flow, or at the end of a loop's body. `handles` may be none. */
void lks_issue_steering(lks_gpu_step *step, int opening, bool starts, const uint64_t *handles, int handle_count);
/* Makes the main stream wait for the exchanges that a command needs. */
void lks_join_for(lks_gpu_step *step, int command);
/* Makes the main stream wait for every exchange. */
void lks_join_exchanges(lks_gpu_step *step);

/* drive.c */
void lks_drive(lks_gpu_step *step);
void lks_drop_graphs(lks_gpu_step *step, lks_graph_set *set);

#endif
