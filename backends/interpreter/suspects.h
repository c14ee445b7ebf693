/* Follows NaN and infinity through an interpreted call. Each buffer that holds one knows where it began, so a NaN that
 * a later op drops, as `where` may, is not blamed. */
#ifndef LKS_BACKENDS_INTERPRETER_SUSPECTS_H
#define LKS_BACKENDS_INTERPRETER_SUSPECTS_H

#include "backends/interpreter/evaluation.h"

/* Starts as {.arena = ..., .step = ...}. */
typedef struct lks_inquiry {
    lks_arena *arena;
    const lks_step *step;
    int64_t suspects; /* so far */
} lks_inquiry;

/* Marks a feed of the step. */
void lks_inspect_feed(lks_inquiry *inquiry, int feed, lks_heap_buffer *buffer, const lks_evaluation *e);
/* Marks the results of an op. `operands` has those of each of the `count` replicas that took part, unchanged. */
void lks_inspect_results(lks_inquiry *inquiry, const lks_evaluation *e, lks_heap_buffer *const *operands, int count);
/* Raises LKS_FAILED with the story of the buffer's NaN, else of its infinity, if it has one. `victim` names it. */
void lks_accuse(const lks_inquiry *inquiry, const lks_heap_buffer *buffer, const char *victim);

#endif
