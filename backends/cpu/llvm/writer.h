/* A thin layer over LLVM's builder: types, integer arithmetic, vectors, memory and structured control flow. */
#ifndef LKS_BACKENDS_CPU_LLVM_WRITER_H
#define LKS_BACKENDS_CPU_LLVM_WRITER_H

#include "backends/cpu/schedule.h"
#include "backends/kernel/walk.h"
#include "executable/thread.h"

#include <llvm-c/Core.h>

typedef LLVMValueRef lks_ll;

typedef struct lks_writer {
    lks_arena *arena;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef b;
    LLVMTypeRef i1, i8, i32, i64, pointer;
    lks_ll function, thread;
    lks_walk walk; /* a scope's landing is a block */

    /* Of a kernel. */
    const lks_schedule *schedule;
    const lks_kernel *kernel;
    lks_ll thread_id, scratch, zeros, *buffers, *table;
    lks_ll counters[LKS_MAX_AXES]; /* along the vector axis, the first lane's */
    int vector_axis, width;
    lks_ll mask;                      /* the lanes that are in range, or NULL for all */
    lks_ll *own, *incoming, *results; /* by accumulator */
} lks_writer;

/* How many terms of each sum a vector holds. */
static inline int lks_swept_lanes(const lks_writer *w) {
    return w->vector_axis >= 0 && w->kernel->axes[w->vector_axis].inner ? w->width : 1;
}

/* Starts the module's entry function, whose parameters are pointers, the thread first. */
void lks_begin_entry(lks_writer *w, LLVMTypeRef result, int parameters);
LLVMBasicBlockRef lks_new_block(lks_writer *w);
void lks_add_attribute(lks_writer *w, lks_ll function, const char *name);

LLVMTypeRef lks_ll_type(const lks_writer *w, lks_dtype dtype);
/* The type itself for a width of 1. */
LLVMTypeRef lks_ll_vector(LLVMTypeRef type, int width);
int lks_ll_width(lks_ll x);

/* On i64 that are not negative. */
lks_ll lks_ll_index(const lks_writer *w, int64_t number);
lks_ll lks_ll_add(lks_writer *w, lks_ll x, lks_ll y);
lks_ll lks_ll_sub(lks_writer *w, lks_ll x, lks_ll y);
lks_ll lks_ll_scale(lks_writer *w, lks_ll x, int64_t factor);
lks_ll lks_ll_less(lks_writer *w, lks_ll x, lks_ll y);
lks_ll lks_ll_min(lks_writer *w, lks_ll x, lks_ll y);
lks_ll lks_ll_divide_up(lks_writer *w, lks_ll x, int64_t unit);

/* The same value, of which LLVM knows nothing. Else it gives an outer loop a running sum for each address in the inner
 * ones, all of them on the stack. */
lks_ll lks_ll_opaque(lks_writer *w, lks_ll x);

/* Gives a vector back as it is. */
lks_ll lks_ll_splat(lks_writer *w, lks_ll x, int width);
/* first, first + step, ... */
lks_ll lks_ll_ramp(lks_writer *w, LLVMTypeRef type, int64_t first, int64_t step, int width);
/* So many lanes of x from `first` on; one is a scalar. */
lks_ll lks_ll_lanes(lks_writer *w, lks_ll x, int first, int count);
/* The mask of the first `count` lanes; `count` is not negative. */
lks_ll lks_ll_first_lanes(lks_writer *w, lks_ll count, int width);
lks_ll lks_ll_any(lks_writer *w, lks_ll mask);
lks_ll lks_ll_intrinsic(lks_writer *w, const char *name, LLVMTypeRef *overloads, int overload_count, lks_ll *args,
                        int count);

lks_ll lks_ll_variable(lks_writer *w, LLVMTypeRef type);
lks_ll lks_ll_advance(lks_writer *w, LLVMTypeRef element, lks_ll address, lks_ll count);
lks_ll lks_ll_field(lks_writer *w, size_t offset);
#define LKS_THREAD_FIELD(w, type, field) \
    LLVMBuildLoad2((w)->b, (type), lks_ll_field((w), offsetof(lks_thread, field)), "")
/* Calls one of the thread's functions, which take the thread and an i32. */
lks_ll lks_ll_call_back(lks_writer *w, size_t field, LLVMTypeRef result, int argument);
/* `address` is a vector for a gather or scatter. `mask` may be NULL; masked lanes load as 0. */
lks_ll lks_ll_load(lks_writer *w, LLVMTypeRef type, lks_ll address, lks_ll mask);
void lks_ll_store(lks_writer *w, lks_ll value, lks_ll address, lks_ll mask);
/* Into that level of the cache, 1 or 2. */
void lks_ll_prefetch(lks_writer *w, lks_ll address, bool writes, int level);

/* Each of these opens a scope, which its counterpart closes. */
void lks_open_scope(lks_writer *w);
void lks_close_scope(lks_writer *w);
void lks_bind_axis(lks_writer *w, int axis, lks_ll counter);

typedef struct lks_ll_loop {
    lks_ll counter, end;
    int64_t step;
    LLVMBasicBlockRef body, exit; /* NULL if it has exactly one trip */
} lks_ll_loop;
lks_ll_loop lks_begin_loop(lks_writer *w, lks_ll begin, lks_ll end, int64_t step);
void lks_end_loop(lks_writer *w, const lks_ll_loop *loop);

LLVMBasicBlockRef lks_begin_if(lks_writer *w, lks_ll condition);
LLVMBasicBlockRef lks_begin_else(lks_writer *w, LLVMBasicBlockRef skipped_to);
void lks_end_if(lks_writer *w, LLVMBasicBlockRef skipped_to);
void lks_return_unless(lks_writer *w, lks_ll condition, lks_ll result);

#endif
