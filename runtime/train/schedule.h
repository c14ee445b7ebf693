/* Scalar inputs that follow the training's progress. docs/training.md gives the forms. */
#ifndef LKS_RUNTIME_TRAIN_SCHEDULE_H
#define LKS_RUNTIME_TRAIN_SCHEDULE_H

#include "runtime/model/model.h"

/* All that a schedule depends on, so that a resumed run needs no state for it. */
typedef struct lks_clock {
    int64_t steps, epochs; /* finished */
    int64_t epoch_steps;   /* in a whole epoch */
    int64_t all_epochs;
} lks_clock;

/* Starts as {0}. */
typedef struct lks_schedules {
    lks_arena arena;
    LKS_LIST(struct lks_schedule *) list;
    lks_data inputs; /* the values, as of the last lks_schedules_set */
} lks_schedules;

/* Reads every option `schedule`, for the inputs of `entry` that `data` lacks. */
lks_status lks_schedules_open(lks_schedules *schedules, const char *const *options, const lks_entry *entry,
                              const lks_data *data, lks_error *err);
void lks_schedules_release(lks_schedules *schedules);

/* Fails if a value does not fit its input's type. */
lks_status lks_schedules_set(lks_schedules *schedules, const lks_clock *clock, lks_error *err);

#endif
