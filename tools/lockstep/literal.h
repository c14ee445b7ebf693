/* Tensors written on the command line: 0.5, true, [[1, 2], [3, 4]] or ["a", "b"]. */
#ifndef LOCKSTEP_LITERAL_H
#define LOCKSTEP_LITERAL_H

#include "arguments.h"

/* A list of the memory behind them. Starts as NULL. */
typedef struct literal literal;

/* Whether the text is meant as one, rather than as a path. */
bool is_literal(const char *text);
lks_status put_literal(literal **list, const char *name, const char *text, lks_data *data, lks_error *err);
void free_literals(literal *list);

#endif
