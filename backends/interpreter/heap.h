/* The interpreter's memory: shared buffers that go with their last holder, and scratch that goes after each op. The
 * heap knows all of it, so a call that fails by a raise leaks nothing. */
#ifndef LKS_BACKENDS_INTERPRETER_HEAP_H
#define LKS_BACKENDS_INTERPRETER_HEAP_H

#include "support/arena.h"

typedef struct lks_heap_buffer {
    struct lks_heap_buffer *next, **link;
    size_t mapped; /* its bytes, if it has a mapping of its own */
    int holders;
    bool borrowed;                         /* the data is the caller's or the graph's, and is never written */
    const struct lks_suspect *suspects[2]; /* see suspects.h */
    void *data;
} lks_heap_buffer;

/* Starts as {.arena = ...}, and raises LKS_NO_MEMORY there. */
typedef struct lks_heap {
    lks_arena *arena;
    lks_heap_buffer *buffers, *scratch;
} lks_heap;

/* A new buffer has one holder. */
lks_heap_buffer *lks_heap_new(lks_heap *heap, int64_t bytes);
lks_heap_buffer *lks_heap_borrow(lks_heap *heap, const void *data);
lks_heap_buffer *lks_heap_hold(lks_heap_buffer *buffer);
/* Lets go of `*slot`, if it holds anything, and empties it. */
void lks_heap_drop(lks_heap_buffer **slot);

/* Zeroed. */
void *lks_heap_scratch(lks_heap *heap, int64_t count, size_t size);
void lks_heap_release_scratch(lks_heap *heap);
void lks_heap_release(lks_heap *heap);

#endif
