/* The part of an executable that one device group runs: a flat list of commands, a place for each tensor, and the
 * machine code. It is what is left of a plan (backends/plan) once the graph and the kernels are no longer needed. */
#ifndef LKS_EXECUTABLE_PROGRAM_H
#define LKS_EXECUTABLE_PROGRAM_H

#include "executable/call.h"
#include "executable/check.h"
#include "executable/convolution.h"
#include "executable/cuda.h"
#include "executable/serializer.h"
#include "executable/thread.h"

typedef enum lks_space {
    LKS_SPACE_TRIP,    /* each thread has its own, for what lasts only one trip of a parallel loop */
    LKS_SPACE_PRIVATE, /* each replica has its own */
    LKS_SPACE_SHARED,
    LKS_SPACE_THREAD, /* loop counters */
    LKS_SPACE_FEED,
    LKS_SPACE_VARIABLE,
    LKS_SPACE_OUTPUT,
    LKS_SPACE_CONSTANT
} lks_space;

/* Memory that holds one tensor after another. */
typedef struct lks_allocation {
    lks_space space;
    int index;        /* of a feed, variable or output */
    const void *data; /* of a constant */
    int64_t offset, bytes;
    /* A replica finds its own part this much further on, for each replica and for each row before it. */
    int64_t replica_stride, row_stride;
    const struct lks_allocation *whole;  /* if it is a replica's window on a gathered tensor; that one has the offset */
    const struct lks_allocation *window; /* if it is a gathered tensor */
    bool within_group;                   /* a window on the parts of this group alone */
} lks_allocation;

typedef struct lks_operand {
    const lks_type *type;
    const lks_allocation *allocation;
} lks_operand;

typedef enum lks_action {
    LKS_DO_LAUNCH,   /* the kernel's buffers */
    LKS_DO_COPY,     /* (to, from) */
    LKS_DO_CLEAR,    /* (to) */
    LKS_DO_SORT,     /* (order, keys) */
    LKS_DO_CONVOLVE, /* (result, first, second), by a library */
    LKS_DO_ATTEND,   /* as passes/composite/attention.h says, on a GPU */
    LKS_DO_EXCHANGE, /* with the other groups: each range is summed in place, or gets their parts */
    LKS_DO_ADD,      /* (sum, the part of each replica in the group) */
    LKS_DO_AWAIT,    /* the ranges of the exchanges that are under way */
    LKS_DO_FOR,      /* (counter, begin, end) */
    LKS_DO_WHILE,    /* (counter, go) */
    LKS_DO_IF,       /* (condition) */
    LKS_DO_ELSE,
    LKS_DO_END /* (go), if it ends a `while` */
} lks_action;

/* A group computes while its host exchanges this much. */
enum { LKS_OVERLAPPED_BYTES = 64 << 10 };

typedef struct lks_command {
    lks_action action;
    LKS_LIST(lks_operand) operands;
    int written;        /* the first operands */
    int first_argument; /* where its operands' addresses are in a thread's table */
    int partner;        /* of a FOR, WHILE or IF: its ELSE or END; of an ELSE: its END */
    lks_thread_set threads;
    bool sums, awaited_later; /* of an exchange: it is no gather; it is large, and may go on until it is awaited */
    bool descends;            /* of a sort */
    int64_t first_rank;       /* of a sort: where in the whole order its result begins */
    const int32_t *bounds[2]; /* of a FOR, where they are constants */
    const lks_check *check;   /* that a launch or a WHILE can fail, or NULL */
    const lks_convolution *convolution;
    lks_cuda_task task;        /* on a GPU */
    const lks_location *where; /* unless it is a launch; may be NULL */
} lks_command;

typedef struct lks_launch {
    int instruction;                /* its position */
    const char *ops, *kind, *shape; /* such as "dot add relu", "product" and "f32[8, 4] @ [4, 2]" */
    lks_dtype dtype;                /* that it multiplies in */
    const lks_location *where;
    double flops, bytes; /* on all replicas together, at the capacity */
} lks_launch;

/* An ELF object for a CPU. For a GPU, a module that has the kernels from `first_kernel` up to `end_kernel`. */
typedef struct lks_code_object {
    const void *bytes;
    size_t size;
    int first_kernel, end_kernel;
} lks_code_object;

typedef struct lks_device_program {
    const char *group;          /* the kind that it is for, as lks_group_text gives it */
    int replicas, all_replicas; /* in the group, and in the job */
    bool exact;
    int threads; /* for each replica on a CPU */
    lks_sizes capacity;
    bool profile;
    bool own_rows; /* the feeds may lack the rows of other groups */
    LKS_LIST(lks_command) commands;
    LKS_LIST(lks_launch) launches;
    /* On a CPU, the kernels and then the function that runs the commands. On a GPU, the kernels' modules and then, if
     * there is control flow, the two that steer it: outside a graph, and inside. */
    LKS_LIST(const lks_code_object *) objects;
    int argument_count, collectives, kernel_launches;

    int64_t private_bytes, shared_bytes, trip_bytes, counter_bytes, scratch_bytes; /* on a CPU */

    int kernel_count;    /* on a GPU */
    int widening_kernel; /* that makes a feed's numbers of bytes, or -1 if no feed is large */
    lks_cuda_memory memory;
    LKS_LIST(lks_operand) transfers; /* the constants, feeds and outputs */
} lks_device_program;

void lks_serialize_device_program(lks_serializer *s, lks_device_program *program);
void lks_serialize_check(lks_serializer *s, lks_check *check);
void lks_serialize_convolution(lks_serializer *s, lks_convolution *convolution);

/* The sizes of one replica in one call. */
static inline lks_sizes lks_replica_sizes(const lks_device_program *program, const lks_call *call, int replica) {
    const lks_sizes sizes = {.of = {[LKS_BATCH] = call->batch,
                                    [LKS_LOCAL_BATCH] = lks_share_rows(call, program->all_replicas, replica),
                                    [LKS_TRIPS] = program->capacity.of[LKS_TRIPS]}};
    return lks_with_named(sizes, &call->named);
}

/* Where a replica's part begins. */
static inline int64_t lks_own_offset(const lks_allocation *allocation, int replica, int64_t first_row) {
    return allocation->replica_stride * replica + allocation->row_stride * first_row;
}

#endif
