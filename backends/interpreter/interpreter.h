/* The reference interpreter: it defines the right answer, and shares no kernel code with the compiled back ends. */
#ifndef LKS_BACKENDS_INTERPRETER_INTERPRETER_H
#define LKS_BACKENDS_INTERPRETER_INTERPRETER_H

#include "backends/call.h"

/* Runs a graph of any stage that holds no derivative op, on each of its module's replicas. Before replication every
 * replica sees whole batches. The outputs and the stored variables are replica 0's. Allocates nothing in the module's
 * arena, and needs no guard. */
lks_status lks_interpret(const lks_graph *graph, const lks_call *call, lks_error *err);

#endif
