/* One call of lks_model_train, as the files of the loop share it. */
#ifndef LKS_RUNTIME_TRAIN_TRAINING_H
#define LKS_RUNTIME_TRAIN_TRAINING_H

#include "runtime/model/checkpoint_folder.h"
#include "runtime/train/log.h"
#include "runtime/train/schedule.h"
#include "runtime/train/sweep.h"

typedef enum lks_goal { LKS_GOAL_BY_NAME, LKS_GOAL_LEAST, LKS_GOAL_GREATEST } lks_goal;

/* The options. A count is 0 where it was not given. */
typedef struct lks_training_plan {
    const char *step, *monitor, *checkpoint, *log_dir;
    int64_t epochs, batch, micro_batch, steps_per_epoch, patience, checkpoint_every, checkpoint_keep;
    bool shuffle, drop_remainder, keep_best, allow_non_finite, save_replicas;
    double validation_split, min_delta;
    int goal, sharding;
} lks_training_plan;

/* How far it has come. With the variables, the metrics and the random state, this is what a checkpoint holds. */
typedef struct lks_position {
    int64_t steps, epochs; /* finished */
    int64_t epoch_steps;   /* finished in the epoch under way */
    int64_t pass, row;     /* the next batch starts after `row` rows of the order of pass `pass` */
    int64_t skipped;       /* steps in a row whose loss was not finite */
    int64_t best_epoch;    /* whose variables `best` holds, from 1; else 0 */
} lks_position;

/* Batches from a callback. */
typedef struct lks_stream {
    lks_supplier *supplier; /* NULL when the rows are all at hand */
    void *context;
    lks_data batch;
    int64_t epoch, step; /* that it was last asked for */
    bool ended;          /* it had none */
} lks_stream;

typedef struct lks_training {
    lks_model *model;
    lks_training_plan plan;
    lks_position at;
    lks_stream stream;
    lks_sweep train, validate;
    lks_schedules schedules;
    lks_log *log;
    lks_room order;
    int64_t ordered_pass; /* that `order` is for, or -1 */
    const lks_metric *loss, *monitored;
    bool guards_update, noted_skip, stopped, unsaved;
    lks_data best;
    lks_checkpoint_folder folder;
    lks_data live, live_with_validation, history; /* what events show */
} lks_training;

/* Batches in one pass over the rows, after the first `done` of them. */
static inline int64_t lks_batches_after(const lks_training *t, int64_t done) {
    return lks_count_batches(&t->train.shares, done, t->plan.drop_remainder);
}

/* best.c: early stopping, and the best epoch's variables. */
lks_status lks_choose_monitor(lks_training *t, lks_error *err);
/* Gives true, with a note, once the monitored metric has stopped improving. */
bool lks_out_of_patience(const lks_training *t);
lks_status lks_keep_if_best(lks_training *t, lks_error *err);
lks_status lks_return_to_best(lks_training *t, lks_error *err);

/* finite.c: the stop on a loss that is not finite. */
void lks_find_loss(lks_training *t);
/* After a step. `*counts` is false if the step left out its update, and so belongs in no metric. */
lks_status lks_check_loss(lks_training *t, bool *counts, lks_error *err);
/* Fails if a trained variable holds a NaN. */
lks_status lks_check_weights(const lks_training *t, lks_error *err);

/* stream.c: batches from a callback. The first refuses the options that need all the rows, and takes a first batch. */
lks_status lks_start_stream(lks_training *t, const char *const *options, lks_error *err);
/* Takes the batch for the next step, or sets `ended`. */
lks_status lks_advance_stream(lks_training *t, lks_error *err);
lks_status lks_run_streamed_batch(lks_training *t, lks_error *err);

/* follow.c: in place of training, evaluates each checkpoint that the training workers write. */
lks_status lks_follow_checkpoints(lks_training *t, lks_data *history, lks_error *err);

/* resume.c: the training to and from its folder. */
lks_status lks_resume(lks_training *t, lks_error *err);
lks_status lks_save_progress(lks_training *t, lks_error *err);

#endif
