#ifndef LKS_IR_COPY_H
#define LKS_IR_COPY_H

#include "ir/graph.h"

/* A copy that points to nothing of the old graph's but the front end's locations, and its module's lists. */
lks_graph *lks_copy_graph(const lks_graph *graph);

#endif
