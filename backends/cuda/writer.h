/* Writes a kernel as CUDA C. A thread may work on several points at once, its lanes; what differs between
 * them is an array, which the compiler keeps in registers. */
#ifndef LKS_BACKENDS_CUDA_WRITER_H
#define LKS_BACKENDS_CUDA_WRITER_H

#include "backends/kernel/product.h"
#include "backends/kernel/walk.h"
#include "executable/cuda.h"

enum {
    LKS_MOST_BLOCKS = 4096,          /* of a grid, unless they share sums; chosen, not tuned */
    LKS_TENSOR_CORE_CAPABILITY = 80, /* the least for tensor_cores.cuh */
    LKS_ACCESS_BYTES = 16            /* of a thread's widest load or store */
};

/* Expects the writer `w` in scope. */
#define TEXT(...) lks_format(w->arena, __VA_ARGS__)

/* What a part asks for each block. Zeros mean LKS_BLOCK_THREADS, no dynamic shared memory and no cap on registers. */
typedef struct lks_cuda_block {
    int threads, shared_bytes;
    int resident; /* so many must fit into a multiprocessor's registers */
} lks_cuda_block;

/* The body of `void part(const Call &call, void *const *b, u32 block, u32 blocks)`. */
typedef struct lks_cuda_part {
    const char *body;
    int blocks;
    lks_cuda_block block;
} lks_cuda_part;

/* What a plan's estimate needs to know of a task, besides the bytes and FLOPs of its ops. */
typedef struct lks_cuda_cost {
    const char *library;                /* that is called, or NULL */
    bool tensor_cores;                  /* our own kernel multiplies with them */
    double extra_bytes;                 /* that it moves through the scratch, or more than once */
    double reread_bytes, between_reads; /* it reads so much again, from the cache if that holds what comes between */
    double extra_flops;                 /* that it computes more than once */
} lks_cuda_cost;

/* Launches that run one after another, and hand results on through the scratch. */
typedef struct lks_cuda_parts {
    LKS_LIST(lks_cuda_part) list;
    int64_t scratch_bytes;
    lks_cuda_cost cost; /* the scratch counts as written and read once, besides this */
    bool shareable;     /* it is one part whose threads never meet, so it can share a launch */
} lks_cuda_parts;

typedef struct lks_cuda_writer {
    lks_arena *arena;
    const lks_kernel *kernel;
    const bool *aligned; /* by buffer: it starts at a multiple of LKS_ACCESS_BYTES */
    int capability;
    lks_expr_list exprs;
    const char *counter_type; /* holds the number of any point */
    lks_cuda_parts parts;

    lks_text text;
    lks_cuda_block block;
    int *numbers; /* by expression id: that of its variable */
    lks_walk walk;
    int depth;
    uint32_t lane_axes;
    int lanes;
    int vector_axis, width;       /* each run of `width` lanes goes along this axis */
    bool wide_state;              /* each lane has accumulators of its own */
    const char *active, *lane_on; /* whether the thread, and lane `l`, has a point; NULL if it always has */
} lks_cuda_writer;

/* Of one block. */
int lks_most_shared_bytes(int capability);
/* A size in the call at hand. */
const char *lks_cuda_size(lks_arena *arena, lks_dim dim);

lks_cuda_writer lks_cuda_begin(lks_arena *arena, const lks_kernel *kernel, const bool *aligned);
/* Ends the text so far as a part, and starts the next with one lane. */
void lks_cuda_end_part(lks_cuda_writer *w, int64_t blocks);

LKS_PRINTF(2) void lks_cuda_line(lks_cuda_writer *w, const char *format, ...);
/* A line and a "{". What is evaluated within is forgotten at the close. */
LKS_PRINTF(2) void lks_cuda_open(lks_cuda_writer *w, const char *format, ...);
void lks_cuda_close(lks_cuda_writer *w);
void lks_cuda_close_lambda(lks_cuda_writer *w);

/* How many steps the axes have together, and the counters at step number `ordinal`, in row-major order. */
const char *lks_cuda_count(lks_cuda_writer *w, uint32_t axes);
void lks_cuda_bind(lks_cuda_writer *w, uint32_t axes, const char *ordinal);

/* values.c. The type in memory; a half type is its bits. */
const char *lks_cuda_type(lks_dtype dtype);
bool lks_cuda_is_wide(const lks_cuda_writer *w, lks_expr x);
/* Evaluates `x` if need be, and gives its name, as of lane `l`. */
const char *lks_cuda_value(lks_cuda_writer *w, lks_expr x);
/* An arithmetic primitive, on operands of one type. */
const char *lks_cuda_arithmetic(lks_cuda_writer *w, lks_expr_op op, lks_dtype dtype, const char *const *args);
const char *lks_cuda_address(lks_cuda_writer *w, lks_access access);
/* Says that `x`, which is not wide, is `text`. */
void lks_cuda_define(lks_cuda_writer *w, lks_expr x, const char *text);
/* Says that `x` lies at `address`. If `packed`, its lanes lie side by side. */
void lks_cuda_define_loaded(lks_cuda_writer *w, lks_expr x, const char *address, bool packed);
/* Evaluates the parts of `x` that need only those axes and that many sweeps. */
void lks_cuda_hoist(lks_cuda_writer *w, lks_expr x, uint32_t axes, int sweeps);
/* `condition` may be NULL. */
void lks_cuda_stores(lks_cuda_writer *w, int sweep, const char *condition);
/* Whether one access can move `width` elements along the axis. */
bool lks_cuda_is_packed(const lks_cuda_writer *w, lks_access access, int axis, int width);

/* The kernel's product with the result's last axis among the right factor's, so that stores are coalesced. NULL if it
 * is none, or its result is one number. */
const lks_product *lks_cuda_orient_product(const lks_kernel *kernel);

/* Each of these writes all the parts of a kernel. All but the first give false if it is not of their kind. */
void lks_cuda_loops(lks_cuda_writer *w);
bool lks_cuda_scatter(lks_cuda_writer *w);
bool lks_cuda_scan(lks_cuda_writer *w);
bool lks_cuda_transpose(lks_cuda_writer *w);
bool lks_cuda_product(lks_cuda_writer *w);

#endif
