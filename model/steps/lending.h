/* The variables of a program's calls. */
#ifndef LKS_MODEL_STEPS_LENDING_H
#define LKS_MODEL_STEPS_LENDING_H

#include "model/model.h"

/* Before each call: gives a value to those that the program uses, and puts their addresses in its `variables`. */
lks_status lks_lend_variables(lks_model *model, lks_program *program, lks_error *err);
/* Notes that the call is about to change those that it stores, and gives its `frozen_version`. */
uint64_t lks_advance_versions(const lks_program *program);

#endif
