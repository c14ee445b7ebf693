/* A random program as one with a named size. */
#ifndef TESTS_RANDOM_NAMED_H
#define TESTS_RANDOM_NAMED_H

#include "ir/graph.h"

typedef struct named_step {
    const lks_step *step; /* NULL if no size of an input can vary */
    lks_named_sizes sizes, capacity;
} named_step;

/* Writes T for the largest size of the inputs that can vary, wherever the program has that number. With T at that size
 * it means what `source` does, but is compiled with `room` for more, if the program allows so much. */
named_step name_a_size(const char *program, const lks_step *source, int room);

#endif
