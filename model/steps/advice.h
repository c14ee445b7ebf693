/* What a compiled step shows about the options that it was given. */
#ifndef LKS_MODEL_STEPS_ADVICE_H
#define LKS_MODEL_STEPS_ADVICE_H

#include "model/model.h"

/* Notes, once for a model, that a step spends most of its time on f32 products that tensor cores could take. */
void lks_advise_precision(lks_model *model, const lks_program *program);

#endif
