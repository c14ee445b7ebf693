/* Steps as a Graphviz drawing. Colours show placements, collectives stand out, a fusion is one box that names its
 * layers and variables, and a loop or a branch is a frame around its ops. */
#ifndef LKS_IR_DOT_H
#define LKS_IR_DOT_H

#include "ir/graph.h"

void lks_print_dot(lks_text *text, const lks_module *module, lks_step *const *steps, int count);

#endif
