/* What the simulated driver lends to the stand-ins for the other libraries. One lock guards all of it. */
#ifndef TESTS_GPU_SIM_H
#define TESTS_GPU_SIM_H

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Calls */

enum { SIM_EVERY = -1, SIM_MOST_DEVICES = 16 };

typedef struct {
    int devices, architecture;
    int first_device, slices, small_device;
    size_t memory;
    bool backward, eager, allow_races, report_leaks, wrong_leading_dimension;
    int heuristic_status; /* with which cuBLASLt finds no algorithm, or -1 */
    int refused_convolution, refused_attention;
    int dnn_version;                    /* or 0 for that of the headers */
    long drop_barrier, drop_wait;       /* which one, from 1; 0 for none, or SIM_EVERY */
    long stalled_device, stalled_after; /* its kernels never end, once it has run so many */
    long stalled_rank, stalled_from, delayed_rank;
    double delay, patience;
} sim_settings;

/* The LOCKSTEP_SIM_* variables, read at the first call. */
extern sim_settings sim_knobs;

/* Whether the library plays an earlier release of itself. */
bool sim_is_older(const char *library);

/* Opens an API function: holds the lock until it returns, logs the call, and fails it where a knob says so. */
#define SIM_ENTER(library, stream, failure)                                                         \
    __attribute__((cleanup(sim_leave))) const bool admitted = sim_enter(library, __func__, stream); \
    if (!admitted) return failure
bool sim_enter(const char *library, const char *function, CUstream stream);
void sim_leave(const bool *admitted);

/* Lets other threads call for a moment. Returns false once `since` lies more than `seconds` back. */
bool sim_pause(double since, double seconds);
double sim_now(void);

/* Says which rule the current call breaks, and returns `status`. */
__attribute__((format(printf, 2, 3))) int sim_refuse(int status, const char *format, ...);
const char *sim_last_refusal(void);

#define REQUIRE(condition, status, ...)                                   \
    do {                                                                  \
        if (!(condition)) return sim_refuse(status, __VA_ARGS__), status; \
    } while (0)
#define TRY(call)                       \
    do {                                \
        const int failed = (int)(call); \
        if (failed) return failed;      \
    } while (0)

/* Handles. Each starts with this header and is never freed, so that a stale one is recognised. */

typedef struct sim_object {
    const char *kind;  /* null once destroyed */
    CUcontext context; /* which destroys it with itself; may be null */
    void (*release)(void *object);
    struct sim_object *older;
} sim_object;

void *sim_zeroed(size_t bytes);
void *sim_create(const char *kind, CUcontext context, size_t bytes);
void sim_destroy(void *object);
bool sim_is(const void *object, const char *kind);

#define REQUIRE_LIVE(object, kind, status) REQUIRE(sim_is(object, kind), status, "the %s is null or destroyed", kind)

/* Contexts and streams */

/* These return the context's sticky error, if it has one. A null stream becomes the current context's own. */
CUresult sim_current(CUcontext *context);
CUresult sim_resolve(CUstream *stream);
bool sim_is_capturing(CUstream stream);
CUcontext sim_context_of(const void *object);
/* The machine's number for the card that it is, or is a slice of. */
int sim_card_of(CUcontext context);
/* Whether the library's sums round otherwise than usual in the current context. */
bool sim_rounds_otherwise(const char *library);

/* For calls that allocate or wait, which an unfinished capture forbids. */
CUresult sim_unsafe_call(void);
/* A library loads code and allocates when a context first meets each kind of work, which `traits` tell apart. */
CUresult sim_set_up(const char *library, const int64_t *traits, int count);

/* Work */

typedef struct CUgraphNode_st sim_work;

/* Ties together the work that meets other ranks. It runs in the order of issue, and as soon as a peer waits for it. */
typedef struct sim_link {
    bool (*awaited)(const struct sim_link *link);
    sim_work *last, *last_captured;
    uint64_t last_capture;
    int graph_nodes;
} sim_link;

typedef struct {
    const char *kind, *name;
    bool (*run)(void *data); /* false if it has to wait, and is to be called again */
    const void *data;        /* copied */
    size_t bytes;
    const char *unfit_for_body; /* what it brings that the body of a conditional node may not hold */
    sim_link *link;
} sim_job;

/* Defers the job, or captures it. The stream has been resolved. */
CUresult sim_enqueue(CUstream stream, sim_job job);
/* Runs this work and what it depends on, but nothing else. sim_wait() gives up with a sticky error. */
bool sim_poll(sim_work *work);
CUresult sim_wait(sim_work *work);
/* Says that a job which has to wait got further. */
void sim_progress(void);

/* For running jobs: gives the context a sticky error, and returns false. */
__attribute__((format(printf, 2, 3))) bool sim_fault(CUresult status, const char *format, ...);
/* For running jobs: whether the device can use this memory. Faults if not. */
bool sim_reach(const char *what, const void *address, size_t bytes, size_t alignment);
/* Fills memory with NaN of every float type, which is also a large integer. */
void sim_poison(void *address, size_t bytes);

#endif
