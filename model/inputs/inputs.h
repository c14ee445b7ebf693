/* Matching the caller's tensors to a step's inputs. */
#ifndef LKS_MODEL_INPUTS_INPUTS_H
#define LKS_MODEL_INPUTS_INPUTS_H

#include "model/model.h"

/* NULL if the step has no such input. */
const lks_port *lks_find_port(const lks_entry *entry, const char *name);
/* Fails unless some step takes `name`, so that one set can serve `train` and `predict` but a slip is caught. */
lks_status lks_check_known(const lks_model *model, const lks_entry *entry, const char *name, lks_error *err);

/* Sets each of `items`, one for each port, to the tensor of its name or to NULL. Gives how many it found. */
int lks_pick_inputs(const lks_entry *entry, const lks_data *data, const lks_item **items);

/* Binds the named dimensions, finds the program for them, and checks the shapes of the items that are there. `rows`
 * gets their number of rows, or LKS_UNBOUND if none has any. */
lks_status lks_bind_inputs(lks_model *model, const lks_entry *entry, const lks_item *const *items,
                           lks_program **program, int64_t *rows, lks_error *err);

/* The same, by lks_elaborate_as_given. */
lks_status lks_bind_inputs_as_given(lks_model *model, const lks_entry *entry, const lks_item *const *items,
                                    lks_program **program, int64_t *rows, lks_error *err);
/* Fails if an input without a default is missing. */
lks_status lks_check_present(const lks_entry *entry, const lks_item *const *items, lks_error *err);
/* Checks that every row is within its capacity or width, and that every value survives conversion. An input
 * that has labels but no classes yet gets them here. */
lks_status lks_check_inputs(lks_model *model, lks_program *program, const lks_item *const *items, lks_error *err);

/* Fails if an array of text, without shards, has a NULL. */
lks_status lks_check_strings(const lks_array *array, lks_error *err);

/* Such as "ragged i32[batch, T]". */
lks_array_label lks_describe_input(const lks_input *input);
bool lks_takes_rows(const lks_entry *entry);
/* Whether it is `evaluate` or `predict`, whose data teaches a trained model nothing. */
bool lks_only_applies(const lks_entry *entry);

#endif
