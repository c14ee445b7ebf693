#ifndef LKS_IR_VERIFY_H
#define LKS_IR_VERIFY_H

#include "ir/graph.h"

/* Raises unless every value is defined before its uses and within their reach, every node obeys its shape rule, and
 * the graph holds only the ops that `stage` allows. */
void lks_verify_graph(const lks_graph *graph, lks_stage stage);

/* The same for a step's graph, which must also match its feeds and outputs. */
void lks_verify_step(const lks_step *step);

#endif
