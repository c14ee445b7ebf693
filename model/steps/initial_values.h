/* Giving variables their first values, as executable/interface.h describes. */
#ifndef LKS_MODEL_STEPS_INITIAL_VALUES_H
#define LKS_MODEL_STEPS_INITIAL_VALUES_H

#include "model/model.h"

/* Declares the elaboration's variables, brings them home from the devices, and gives a value to each that has none. */
lks_status lks_initialize_variables(lks_model *model, lks_elaboration *elaboration, lks_error *err);
/* The same for those that the executable uses. The others wait until they are needed, unless it might by then have
 * changed what they are computed from. */
lks_status lks_initialize_used_variables(lks_model *model, lks_elaboration *elaboration,
                                         const lks_executable *executable, lks_error *err);
/* Before variables or the seed are set: ends that wait, for all whose value could depend on them. */
lks_status lks_compute_deferred_values(lks_model *model, lks_error *err);

/* For the formula that variable `index` is the first to have. It runs on one thread of the host, so that no value
 * depends on the model's devices. */
lks_request lks_formula_request(const lks_interface *interface, int index, const lks_target *host);

#endif
