/* The parts of the generator. */
#ifndef LKS_BACKENDS_CPU_LLVM_EMIT_H
#define LKS_BACKENDS_CPU_LLVM_EMIT_H

#include "backends/cpu/llvm/writer.h"
#include "backends/plan/plan.h"

/* values.c. An expression is a vector if it depends on the vector axis, and else a scalar. */
lks_ll lks_emit_expr(lks_writer *w, lks_expr x);
/* An arithmetic primitive, on operands of one type and width. */
lks_ll lks_emit_arithmetic(lks_writer *w, lks_expr_op op, lks_dtype dtype, lks_ll *args);
/* Where a buffer has the element at `offset`: one address if the lanes are neighbours, else a vector of them. */
lks_ll lks_emit_address(lks_writer *w, int buffer, lks_expr offset);
/* All the values are computed before any is stored, so that a result may replace an input. */
void lks_emit_stores(lks_writer *w, int sweep);

/* halves.c: a CONVERT, and the `cast` op on a value that no expression stands for. */
lks_ll lks_emit_conversion(lks_writer *w, lks_expr x);
lks_ll lks_emit_cast(lks_writer *w, lks_ll value, lks_dtype from, lks_dtype to);

/* interleaved.c, for a vector of `addresses`. The first gives NULL if they are not close together. The second makes as
 * many of the kernel's stores from `first` on as fill the gaps between them, and gives how many, or 0. */
lks_ll lks_load_interleaved(lks_writer *w, lks_expr offset, LLVMTypeRef element, lks_ll addresses, lks_ll guard);
int lks_store_interleaved(lks_writer *w, int first, const lks_ll *values, lks_ll addresses);

/* multiply.c: AVX-512's vdpbf16ps. To each lane of `sums` it adds the products of that lane's two bf16 in x and y. */
lks_ll lks_emit_bf16_pairs(lks_writer *w, lks_ll sums, lks_ll x, lks_ll y);

/* library.c: the function on each lane of x and y, if any lane wants it. `y` may be NULL. */
lks_ll lks_emit_library_call(lks_writer *w, lks_math_function function, lks_ll wanted, lks_ll x, lks_ll y);

/* loops.c */
void lks_emit_kernel(lks_writer *w, const lks_schedule *schedule);
/* Readies the writer for a kernel's expressions, but for its `buffers`. Nothing will be hoisted above this point. */
void lks_begin_kernel(lks_writer *w, const lks_schedule *schedule);
/* This thread's part of `count` steps. */
void lks_emit_share(lks_writer *w, lks_ll count, lks_ll *begin, lks_ll *end);
/* How many points those axes have in this call. */
lks_ll lks_emit_point_count(lks_writer *w, uint32_t axes);

/* ordered_sums.c, for a sum in plain loops whose order is not that of the vectors' own lanes. The last gives its
 * result. */
typedef struct lks_ordered_sum {
    lks_ll lanes, stretch, total; /* variables; a product's run is its one lane */
} lks_ordered_sum;
bool lks_is_ordered_sum(const lks_writer *w, int accumulator);
lks_ordered_sum lks_begin_ordered_sum(lks_writer *w, int accumulator);
void lks_add_ordered_term(lks_writer *w, int accumulator, const lks_ordered_sum *sum);
lks_ll lks_end_ordered_sum(lks_writer *w, int accumulator, const lks_ordered_sum *sum);

/* pack.c */
void lks_transpose_square(lks_writer *w, lks_ll *rows, int lanes);

/* product.c */
void lks_emit_product(lks_writer *w);

/* skinny.c */
void lks_emit_skinny_product(lks_writer *w);

/* step.c */
void lks_emit_step(lks_writer *w, const lks_plan *plan);

#endif
