/* The inside of the simulated libcuda. */
#ifndef TESTS_GPU_DRIVER_DRIVER_H
#define TESTS_GPU_DRIVER_DRIVER_H

#include "tests/gpu/image.h"
#include "tests/gpu/sim.h"

#pragma GCC visibility push(hidden)

#define ENTER(stream)                              \
    SIM_ENTER("cuda", stream, CUDA_ERROR_UNKNOWN); \
    REQUIRE(sim_initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called")
#define REQUIRE_VALUE(condition, ...) REQUIRE(condition, CUDA_ERROR_INVALID_VALUE, __VA_ARGS__)

typedef struct {
    sim_work **at;
    int count;
} sim_works;

/* One piece of a stream's work, which is counted by reference, or a node, which its graph owns. */
struct CUgraphNode_st {
    sim_job job;
    CUcontext context;
    int stream;
    sim_works after; /* its stream's own earlier work comes first */
    CUgraph graph;   /* that owns it */
    int index;       /* in that graph */
    CUgraph *bodies; /* of a conditional node or a graph launch */
    int body_count;
    int references;
    bool started, done, queried;
    uint64_t visit;
    double finished_at;
    _Alignas(16) char data[];
};

struct CUctx_st {
    int device, retained;
    CUresult fault;
    size_t used;
    CUstream streams, null_stream;
    sim_works abandoned; /* by destroyed streams */
    struct sim_setup *setups;
};

typedef struct sim_capture sim_capture;

struct CUstream_st {
    sim_object object;
    CUstream next;
    int number;
    bool blocking;
    sim_works frontier; /* what its next work comes after */
    unsigned issued;
    sim_work *checkpoint;
    sim_capture *capture;
    sim_works captured; /* the frontier in the capture's graph */
};

struct CUevent_st {
    sim_object object;
    bool timed;
    sim_work *record;
    sim_capture *capture; /* in which it was last recorded */
    sim_works captured;
};

struct CUgraph_st {
    sim_object object;
    sim_works nodes;
    CUgraph parent; /* of a body */
    struct sim_condition *conditions;
    int references, captures, instances;
    bool lost_body; /* one at any depth has been freed under its node */
};

/* calls.c */
void sim_lock(void);
void sim_unlock(void);
bool sim_is_absent(const char *library);
void sim_say(const char *who, const char *message);
void sim_log(const char *verb, const char *name, int device, int stream);
sim_object *sim_newest_object(void);

/* context.c */
extern bool sim_initialized;
CUcontext sim_current_or_null(void);
bool sim_is_active(CUcontext context);

/* memory.c */
typedef struct {
    sim_object object;
    uintptr_t start;
    size_t bytes;
    bool pinned;
} sim_allocation;

/* The allocation, live or freed, at or near an address. Null for pageable memory. */
const sim_allocation *sim_allocation_at(uintptr_t address);
/* Null if the range lies in one live allocation, else what is wrong with it. */
const char *sim_range_problem(uintptr_t address, size_t bytes);
bool sim_can_reach(CUcontext context, uintptr_t address, size_t bytes);
/* Device memory is mapped only while jobs run. */
void sim_expose_memory(bool exposed);

/* work.c */
extern sim_work *sim_running;
sim_work *sim_new_work(sim_job job, CUcontext context, int stream);
sim_work *sim_retain(sim_work *work);
void sim_release(sim_work *work);
void sim_add(sim_works *list, sim_work *work);
void sim_add_all(sim_works *list, sim_works more);
void sim_hold_all(sim_works *list, sim_works more);
void sim_release_all(sim_works *list);
void sim_clear(sim_works *list);
bool sim_advance(sim_work *work);
CUresult sim_query(sim_work *work);
void sim_offer_to_peers(sim_work *work);

/* stream.c */
CUstream sim_new_stream(CUcontext context, bool blocking);
CUresult sim_submit(CUstream stream, sim_work *work);
CUresult sim_finish_stream(CUstream stream);
CUresult sim_finish_context(CUcontext context);

/* capture.c */
CUresult sim_capture_work(CUstream stream, sim_work *work);
CUresult sim_capture_record(CUstream stream, CUevent event);
CUresult sim_capture_wait(CUstream stream, CUevent event);
void sim_abandon_capture(CUstream stream);
/* Invalidates the capture, if there is one, and then returns `status`. */
CUresult sim_break_capture(sim_capture *capture, CUresult status, const char *why);

/* graph.c */
void sim_lose_body(CUgraph body);
CUgraph sim_new_graph(CUgraph parent);
void sim_release_graph(CUgraph graph);
void sim_add_node(CUgraph graph, sim_work *node);
CUresult sim_check_nodes(CUgraph graph, const CUgraphNode *nodes, const CUgraphEdgeData *edges, size_t count);
void sim_rewind(CUgraph graph);
bool sim_advance_graph(CUgraph graph);

/* conditional.c */
CUresult sim_new_conditional(sim_work **node, CUgraph graph, CUDA_CONDITIONAL_NODE_PARAMS *parameters);
CUresult sim_check_conditionals(CUgraph graph, CUcontext body_context);
void sim_reset_conditions(CUgraph graph);
bool sim_set_condition(CUgraphConditionalHandle handle, unsigned value);

/* block.c */
typedef struct {
    unsigned x, y, z;
} sim_dim;

typedef struct {
    void (*entry)(const void *parameter);
    sim_extent extent;
    sim_dim grid, block;
    size_t parameter_bytes, dynamic_shared_bytes;
} sim_kernel;

/* How far a thread has come. Two accesses are ordered only if a barrier lies between them. */
typedef struct {
    uint32_t barriers;      /* counted over all blocks ever run */
    uint16_t warp_barriers; /* of its warp */
    uint16_t thread;
} sim_moment;

extern sim_moment sim_moment_now;
extern uint32_t sim_block_began; /* at this count of barriers */

/* The threads' stacks, and the kernel's parameter at their start. */
enum { SIM_STACK_BYTES = 256 << 10, SIM_LOCAL_BYTES = 1025 * SIM_STACK_BYTES };
extern char *sim_local_memory;

void sim_run_kernel(const sim_kernel *kernel, const void *parameter);
/* Waits until all 32 lanes have come with this instruction, which then gets their operands. */
typedef void sim_warp_instruction(void *const *operands);
void sim_meet_warp(sim_warp_instruction *instruction, void *operands);
/* Ends the kernel with a sticky error that names the running thread. */
__attribute__((format(printf, 2, 3))) _Noreturn void sim_trap(CUresult status, const char *format, ...);

/* access.c */
enum { SIM_MOST_SHARED_BYTES = 227 << 10 };
void sim_watch(const sim_kernel *kernel);
/* Checks an access by its address in the shared state space. */
void *sim_use_shared(uint32_t address, size_t bytes, bool writes);

#pragma GCC visibility pop

#endif
