/* A model's devices, as groups with a communicator between them.
 *
 * The caller keeps the variables in host memory, and CPU devices that make one group work on that. Otherwise each group
 * has a copy, which is sent when a step first needs it and fetched back only on request. */
#ifndef LKS_RUNTIME_DEVICE_DEVICES_H
#define LKS_RUNTIME_DEVICE_DEVICES_H

#include "executable/call.h"
#include "executable/executable.h"
#include "executable/target.h"

typedef struct lks_device {
    bool is_gpu;
    int ordinal;
} lks_device;

/* What a GPU can do without. */
typedef enum lks_part {
    LKS_PART_CUBLAS,
    LKS_PART_CUDNN,
    LKS_PART_NCCL,
    LKS_PART_GRAPHS,
    LKS_PART_GRAPH_LOOPS,
    LKS_PART_COUNT
} lks_part;

typedef struct lks_device_options {
    const lks_device *list;
    int count;
    int threads;    /* in each CPU device */
    double timeout; /* seconds that one replica waits for the others */
    bool tf32, without[LKS_PART_COUNT];
    bool exact;          /* steps will be compiled in exact mode, in which all devices round alike */
    const char *cpu;     /* the instruction set that steps will be compiled for, or NULL for this machine's */
    struct lks_job *job; /* NULL unless other workers have devices too. Its replicas have been numbered. */
} lks_device_options;

typedef struct lks_devices lks_devices;

lks_status lks_devices_open(const lks_device_options *options, lks_devices **out, lks_error *err);
/* After every executable that uses them. */
void lks_devices_close(lks_devices *devices);

/* What to compile for. */
const lks_target *lks_devices_target(const lks_devices *devices);
/* Asks the GPUs about each convolution that the executable leaves to cuDNN. Any that one declines joins the target's
 * list, and `declined` is set: the step must then be compiled again. */
lks_status lks_devices_review(lks_devices *devices, const lks_executable *executable, bool *declined, lks_error *err);
/* Fails in the child of a fork, unless they are CPU devices of one process. The others belong to the parent: closing
 * them, or their executables, then does nothing. */
lks_status lks_devices_check_process(const lks_devices *devices, lks_error *err);
/* What every call on these devices must be given. */
lks_cancellation *lks_devices_cancellation(const lks_devices *devices);
/* Takes something that the user should hear, or gives false. */
enum { LKS_NOTE_BYTES = 320 };
bool lks_devices_take_note(const lks_devices *devices, char note[LKS_NOTE_BYTES]);

/* Brings every variable's home up to date. */
lks_status lks_devices_fetch(lks_devices *devices, lks_error *err);
/* Says that the caller has changed the variable at `home`. */
void lks_devices_changed(const lks_devices *devices, const void *home);
/* One replica's own copy of a variable. */
lks_status lks_devices_read(const lks_devices *devices, int replica, const void *home, size_t bytes, void *to,
                            lks_error *err);

#endif
