/* Refuses a model that can't fit in host memory, before it touches any: the system would grant the memory, and then
 * kill the process. Each failure is LKS_NO_MEMORY, and lists the sizes. */
#ifndef LKS_MODEL_STEPS_FOOTPRINT_H
#define LKS_MODEL_STEPS_FOOTPRINT_H

#include "model/model.h"

/* So many `bytes` of variables, and `scratch` bytes to compute an initial value. */
lks_status lks_check_variables_fit(double bytes, double scratch, lks_error *err);
/* A step's inputs and outputs. */
lks_status lks_check_batch_fits(const lks_program *program, int64_t batch, lks_error *err);
/* All that a prepared program needs, and `copies` more of the variables. */
lks_status lks_check_program_fits(const lks_model *model, const lks_program *program, int copies, lks_error *err);

#endif
