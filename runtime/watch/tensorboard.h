/* Records of a TensorBoard event file, appended to `bytes`. These raise on its arena. `time` is in seconds from 1970.
 */
#ifndef LKS_RUNTIME_WATCH_TENSORBOARD_H
#define LKS_RUNTIME_WATCH_TENSORBOARD_H

#include "support/text.h"

/* The start of a file. It makes a reader drop what earlier files of the folder say of `step` and later. */
void lks_tensorboard_start(lks_text *bytes, double time, int64_t step);
void lks_tensorboard_scalar(lks_text *bytes, double time, int64_t step, const char *tag, double value);

#endif
