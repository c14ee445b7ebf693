/* Which named dimensions vary at run time, and how much room they get. A step's first sizes are compiled exactly. A
 * dimension varies once the step meets a second size of it, or from the start if an option gives it a range. In
 * exact mode it always varies, so that no rounding depends on earlier calls. */
#ifndef LKS_MODEL_STEPS_NAMED_SIZES_H
#define LKS_MODEL_STEPS_NAMED_SIZES_H

#include "model/model.h"

bool lks_has_dim(const lks_entry *entry, int dim);
/* Whether a dimension of its step varies. */
bool lks_has_symbols(const lks_model *model, const lks_program *program);
/* Whether the step has been compiled for another size of the dimension. */
bool lks_is_new_to(const lks_model *model, const lks_entry *entry, int dim, int64_t size);
/* Notes that the program's step has been compiled for its sizes. */
void lks_note_sizes(const lks_model *model, const lks_program *program);

/* Gives the program an interface of its own, which lks_resize_program then keeps up. Raises on the elaboration's arena.
 */
void lks_make_resizable(lks_program *program);
/* The last sizes of the dimensions that vary. */
lks_named_sizes lks_varying_sizes(const lks_model *model, const lks_elaboration *elaboration);
void lks_resize_program(lks_program *program, lks_named_sizes named);

/* Whether its code takes its sizes; and what to compile it for, so that it does and is likely to take the next too.
 * `bundled` code takes its elaboration's whole range. */
bool lks_has_room(const lks_model *model, const lks_program *program);
lks_named_sizes lks_named_capacity(const lks_model *model, const lks_program *program, bool bundled);

#endif
