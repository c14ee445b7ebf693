/* One op on one replica, and the functions that say what each op computes. */
#ifndef LKS_BACKENDS_INTERPRETER_EVALUATION_H
#define LKS_BACKENDS_INTERPRETER_EVALUATION_H

#include "backends/interpreter/strided.h"
#include "executable/call.h"
#include "ir/graph.h"

typedef struct lks_evaluation {
    lks_heap *heap;
    const lks_call *call;
    int replica, replicas;
    lks_sizes sizes;
    const lks_node *node;
    lks_heap_buffer **operands, **results; /* it holds each of them */
} lks_evaluation;

lks_strided lks_eval_operand(const lks_evaluation *e, int position);
/* The value of an integer or bool scalar. */
int64_t lks_eval_scalar(const lks_evaluation *e, int position);
/* A dimension's value, not clamped at 0. */
int64_t lks_eval_dim(const lks_evaluation *e, lks_dim dim);

/* Three ways to make a result: unset; the first operand's own buffer; or its elements, free to be changed. */
lks_strided lks_eval_result(lks_evaluation *e, int position);
void lks_eval_forward(lks_evaluation *e);
lks_strided lks_eval_changed(lks_evaluation *e);

/* Fails the call at the node's place. */
_Noreturn void lks_eval_fail(const lks_evaluation *e, const char *problem);
/* Gives `index`, or fails the call unless it is in 0..end. */
int64_t lks_eval_index(const lks_evaluation *e, int64_t index, int64_t end);

/* By class of op. They are not called for a result without elements. */
void lks_eval_source(lks_evaluation *e);
void lks_eval_elementwise(lks_evaluation *e);
void lks_eval_view(lks_evaluation *e);
void lks_eval_scatter(lks_evaluation *e);
void lks_eval_reduction(lks_evaluation *e);
void lks_eval_sequence(lks_evaluation *e);
void lks_eval_transform(lks_evaluation *e);
void lks_eval_contraction(lks_evaluation *e);
void lks_eval_sparse(lks_evaluation *e);

/* These work on several replicas together: `e` is an array. */
void lks_eval_batch_norm(lks_evaluation *e, int count);
void lks_eval_all_reduce(lks_evaluation *e, int count);
void lks_eval_all_gather(lks_evaluation *e, int count);

/* Philox4x32-10: turns the counter in `words` into its four random words. */
void lks_eval_philox(uint32_t words[4], uint64_t key);

#endif
